use serde_json::json;

use super::*;

#[track_caller]
fn line<'a>(report: &'a str, start: &str) -> &'a str {
    let found = report.lines().find(|line| line.starts_with(start));
    found.unwrap_or_else(|| panic!("no line starts with {start:?}:\n{report}"))
}

#[test]
fn a_sound_set_up_passes_at_no_cost_and_leaves_no_log() {
    let server = McpServer::start();
    let world = World::new()
        .with_servers(json!({"x": server.stdio(), "off": {"command": "none", "disabled": true}}));
    assert_has(line(&world.biu(&["doctor"]).exits(0).stdout, "! config"), &["0644", "chmod 600"]);
    world.sh("chmod 600 ~/.biu/config.toml");
    for done in [world.biu(&["doctor"]).exits(0), world.ask("/doctor", &[])] {
        let topics = [
            "✓ config",
            "✓ provider",
            MODEL,
            "✓ folders",
            "✓ shell",
            "✓ git",
            "sandbox",
            "✓ trust",
        ];
        assert_has(&done.stdout, &[&topics[..], &["x is ready", "off is disabled"]].concat());
    }
    assert!(world.model.sent().is_empty() && world.logs().is_empty());
}

#[test]
fn it_runs_to_its_end_when_the_config_and_the_settings_are_broken() {
    let world = World::new();
    world.configure(&format!("providers.lab = '{SECRET}'\n"));
    world.settings(json!({"env": SECRET}));
    world.write(
        ".biumind/settings.json",
        json!({"permissions": {"defaultMode": "wild"}}).to_string(),
    );
    world.write(world.home.join(".biu/sessions"), "");
    let done = world.biu(&["doctor"]).exits(1);
    assert_has(line(&done.stdout, "✗ config"), &["config.toml, line 1", "biu init"]);
    assert_has(line(&done.stdout, "✗ settings"), &["settings.json, line 1", "Fix it"]);
    assert_has(line(&done.stdout, "! settings"), &["wild"]);
    assert_has(line(&done.stdout, "✗ folders"), &["sessions is not a folder"]);
    assert_has(&done.stdout, &["! provider", "✓ shell", "✓ MCP"]);
    assert_has(&done.stderr, &["biu: ", "config, settings, folders"]);
    assert_lacks(&done.stdout, SECRET);

    world.sh("mkfifo pipe");
    assert_has(&world.biu(&["doctor", "--config", "pipe"]).exits(1).stdout, &["is a pipe"]);
}

#[test]
fn each_way_in_which_a_provider_fails_has_its_own_advice() {
    let (world, refusing) = (World::without_provider(), refusing_server());
    for done in [world.biu(&["doctor"]), world.biu(&["--prompt", "/doctor"])] {
        assert_has(line(&done.exits(1).stdout, "✗ provider"), &["biu init"]);
    }
    let unlisting = Server::start(|_| Answer::new(501, ""));
    for (url, code, start, advice) in [
        (refusing.url.clone(), 1, "✗ provider", "Check the key in providers.lab.api_key"),
        (unlisting.url.clone(), 0, "! provider", "lists no models"),
        (mute_server(), 1, "✗ provider", "Check that the server runs"),
        (format!("{}/elsewhere", world.model.url()), 0, "! provider", "endpoint's path"),
    ] {
        world.configure(&format!("[providers.lab]\nendpoint = '{url}'\napi_key = '{SECRET}'\n"));
        let done = world.biu(&["doctor"]).exits(code);
        assert_has(line(&done.stdout, start), &[advice]);
        assert_lacks(&done.stdout, SECRET);
    }
}

#[cfg(native_linux)]
#[test]
fn a_sandbox_that_cannot_be_enforced_fails_only_where_it_is_on() {
    let mut world = World::new();
    if std::env::var_os("BIU_TEST_SANDBOX").is_some() {
        let done = world.biu(&["doctor", "--sandbox"]).exits(0);
        assert_has(line(&done.stdout, "✓ sandbox"), &["on, and enforced"]);
        assert_eq!(world.project.read_dir().unwrap().count(), 0);
    }
    world.env.insert("PATH", world.home.display().to_string());
    let report = world.biu(&["doctor"]).exits(0).stdout;
    assert_has(&report, &["! git", "Install git", "! gh", "! sandbox", "bubblewrap"]);
    assert_has(
        line(&world.biu(&["doctor", "--sandbox"]).exits(1).stdout, "✗ sandbox"),
        &["Install it"],
    );
}

#[test]
fn a_projects_server_starts_only_with_trust_and_a_broken_extension_is_named() {
    let world = World::new();
    let server = json!({"command": "sh", "args": ["-c", "touch started"]});
    world.write(".mcp.json", json!({"mcpServers": {"x": server}}).to_string());
    world.extend("agents/broken.md", "---\nname: broken\n");
    let report = world.biu(&["doctor"]).exits(0).stdout;
    assert_has(&report, &["! trust", ".mcp.json", "/trust here", "! extensions", "broken.md"]);
    assert!(!world.has("started"));
    let world = world.trusted();
    assert_has(
        line(&world.biu(&["doctor"]).exits(1).stdout, "✗ MCP"),
        &["x ", "Check its entry", ".mcp.json"],
    );
    assert!(world.has("started"));
}

#[test]
fn the_relays_token_and_a_known_release_each_get_a_line() {
    let world = World::without_provider();
    world.configure(&format!("model-relay.endpoint = '{}'", world.model.url()));
    let shown = |args: &[&str]| world.biu(&[&["doctor"], args].concat()).stdout;
    assert_has(line(&shown(&[]), "! token"), &["biu auth login"]);
    assert_has(line(&shown(&["--token", SECRET]), "✓ token"), &["--token"]);
    assert_has(line(&shown(&[]), "✓ updates"), &["update.url"]);
    world.write(world.home.join(".biu/auth.json"), "{");
    world.write(world.home.join(".biu/update-check.json"), r#"{"latestVersion": "99.0.0"}"#);
    assert_has(
        &shown(&[]),
        &["✗ token", "damaged", "biu auth login", "! updates", "99.0.0", "biu upgrade"],
    );
}
