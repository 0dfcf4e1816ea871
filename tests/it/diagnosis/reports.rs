//! `/env`, `/ide` and `/onboarding`.

use serde_json::json;

use super::*;

#[test]
fn env_shows_what_bears_on_biu_and_masks_its_secrets() {
    let mut world = World::without_provider();
    world.settings(json!({"env": {"FROM_SETTINGS": SECRET}}));
    for name in ["BIUMIND_PAT", "BIU_BRIDGE_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "UNRELATED"] {
        world.env.insert(name, SECRET.to_owned());
    }
    world.env.insert("https_proxy", format!("http://me:{SECRET}@proxy.example:3128"));
    world.env.insert("EDITOR", "vi\x1b[2J".to_owned());
    let shown = world.ask("/env", &[]).stdout;
    assert_has(&shown, &["BIUMIND_PAT", "EDITOR", "vi", "FROM_SETTINGS", "@proxy.example:3128"]);
    ["hunter2", "UNRELATED", "\x1b"].iter().for_each(|part| assert_lacks(&shown, part));
    assert_eq!(world.ask("/env bridge", &[]).stdout, "BIU_BRIDGE_TOKEN  ****dden\n");
    assert_has(&world.ask("/env unrelated", &[]).stdout, &["No variable"]);
}

#[test]
fn ide_describes_the_bridge_that_the_variables_name() {
    let mut world = World::without_provider();
    assert_has(&world.ask("/ide", &[]).stdout, &["BIU_BRIDGE_URL is not set"]);
    world.env.insert("BIU_BRIDGE_URL", format!("{}/?token={SECRET}", world.model.url()));
    world.env.insert("BIU_BRIDGE_TOKEN", SECRET.to_owned());
    let shown = world.ask("/ide", &[]).stdout;
    assert_has(&shown, &[world.model.url(), "****", "bearer token"]);
    assert_lacks(&shown, "hunter2");
    world.env.insert("BIU_BRIDGE_URL", "8088".to_owned());
    assert_has(&world.biu(&["--prompt", "/ide"]).exits(1).stderr, &["Set it to a URL"]);
}

#[test]
fn onboarding_leaves_out_the_steps_that_are_done() {
    let world = World::without_provider();
    assert_has(&world.ask("/onboarding", &[]).stdout, &["/init", "/trust here", "/undo", "/help"]);
    world.write("BIUMIND.md", "Be brief.");
    let later = world.trusted().ask("/onboarding", &[]).stdout;
    ["/init", "/trust here"].iter().for_each(|step| assert_lacks(&later, step));
}

#[test]
fn secrets_in_rules_and_hooks_are_masked() {
    let world = World::new();
    let hooks = serde_json::json!({"Stop": [{"hooks": [{"type": "command", "command": "true --token hidden-1"}]}]});
    let rules = ["Bash(curl -H 'X-Api-Key: hidden-2':*)", "Bash(git commit -m 'a b':*)"];
    world.settings(serde_json::json!({"hooks": hooks, "permissions": {"allow": rules}}));
    let shown = [
        world.ask("/hooks", &[]),
        world.ask("/permissions", &[]),
        world.biu(&["config", "show", "--settings"]),
    ];
    let shown = shown.map(|done| done.stdout).concat();
    assert_has(&shown, &["--token", "curl -H", rules[1], "curl -H"]);
    assert_lacks(&shown, "hidden-");
}
