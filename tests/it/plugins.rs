//! Plugins, from their installation to their removal.

use serde_json::json;

use crate::support::*;

fn with_source() -> World {
    let world = World::new().trusted();
    world.write(".claude-plugin/plugin.json", r#"{"name": "greeter", "version": "1.2.0"}"#);
    world.write("commands/greet.md", "Greet $ARGUMENTS.");
    world.write("agents/host.md", "---\ndescription: hosts\n---\n");
    world.write("note.sh", "echo plugin-hook >> $HOME/ran");
    let hook =
        json!({"hooks": [{"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/note.sh"}]});
    world.write("hooks/hooks.json", json!({"hooks": {"UserPromptSubmit": [hook]}}).to_string());
    world
}

#[test]
fn one_from_a_git_url_works_until_it_is_disabled_or_uninstalled() {
    let world = with_source();
    world.commit_all();
    world.settings(json!({"kept": 1}));
    let plugin = |args: &[&str]| world.biu(&[&["plugin"], args].concat());
    plugin(&["install", &format!("file://{}", world.project.display())]).exits(0);
    assert_has(&plugin(&["install", "."]).exits(1).stderr, &["--force"]);
    assert_has(&plugin(&["list"]).stdout, &["greeter", "1.2.0", "enabled"]);
    assert_has(&plugin(&["show", "greeter"]).stdout, &["greet", "host"]);
    world.ask("/greet you", &[]);
    assert_has(&world.model.last().text, &["host: hosts", "Greet you."]);

    plugin(&["disable", "greeter"]).exits(0);
    assert_has(
        &world.read(world.home.join(".biumind/settings.json")),
        &["kept", "disabled", "greeter"],
    );
    world.biu(&["-p", "/greet you"]).exits(2);
    world.ask("Hello.", &[]);
    assert_eq!(world.read(world.home.join("ran")), "plugin-hook\n");
    plugin(&["enable", "greeter"]).exits(0);
    world.ask("/greeter:greet again", &[]);
    plugin(&["uninstall", "greeter"]).exits(0);
    for args in
        [["uninstall", "greeter"], ["uninstall", ".."], ["disable", "greeter"], ["show", "greeter"]]
    {
        plugin(&args).exits(1);
    }
}

#[test]
fn a_broken_one_is_named_and_replaces_nothing() {
    let world = with_source();
    world.biu(&["plugin", "validate", "."]).exits(0);
    world.biu(&["plugin", "install", "."]).exits(0);
    world.write(".claude-plugin/plugin.json", r#"{"name": "greeter",}"#);
    world.biu(&["plugin", "validate", "."]).exits(1);
    assert_has(
        &world.biu(&["plugin", "install", "--force", "."]).exits(1).stderr,
        &["plugin.json"],
    );
    world.extend("plugins/other/plugin.json", r#"{"name": "Not Valid"}"#);
    assert_has(&world.ask("/greet you", &[]).stderr, &["plugins/other is skipped", "Not Valid"]);
}
