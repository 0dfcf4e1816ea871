//! Where servers come from.

use super::*;

fn with_one_tool() -> McpServer {
    McpServer::start().offering(&["echo"], [])
}

#[test]
fn a_project_starts_servers_only_once_trusted_and_never_a_disabled_one() {
    let (own, shared) = (with_one_tool(), with_one_tool());
    let off = merged(shared.stdio_after("touch off"), json!({"disabled": true}));
    let mut world = World::new().with_servers(json!({
        "shared": shared.stdio_after("touch shared"),
        "own": shared.stdio_after("touch shadowed"),
        "off": off,
    }));
    let entry =
        format!("[[mcp_servers]]\nname = 'own'\ncommand = 'bash'\nargs = {}", own.stdio()["args"]);
    world.use_api(Api::Anthropic, &entry);
    world.env.remove("BIU_TRUST");
    world.ask("Hello.", &[ALLOW]);
    assert_eq!(offered(&world.model.last()), ["mcp__own__echo"]);
    assert_has(&world.biu(&["mcp", "list"]).stdout, &["shared (stdio)", "not trusted"]);
    world.biu(&["mcp", "probe", "shared"]).exits(1);
    assert!(!world.has("shared"));

    let world = world.trusted();
    world.ask("Hello.", &[]);
    assert_eq!(offered(&world.model.last()), ["mcp__own__echo", "mcp__shared__echo"]);
    assert_has(&world.biu(&["mcp", "list"]).exits(0).stdout, &["off (stdio): disabled"]);
    assert!(!world.has("off") && !world.has("shadowed"));
}

#[test]
fn variables_expand_and_a_bad_entry_is_named_and_skipped() {
    let env = json!({"A": "${SET}", "B": "${UNSET:-fallback}", "C": "${MISSING}"});
    let good = merged(with_one_tool().stdio_after("echo $A $B $C > seen"), json!({"env": env}));
    let mut world = World::new().with_servers(json!({
        "empty": {},
        "typo": {"command": "true", "args": 1},
        "absent": {"command": "no-such-program"},
        "x": good,
    }));
    world.env.insert("SET", "value".to_owned());
    let stderr = world.ask("Hello.", &[]).stderr;
    for named in ["empty", "typo", "no-such-program", "MISSING"] {
        assert_has(&stderr, &[named]);
    }
    assert_eq!(world.read("seen"), "value fallback ${MISSING}\n");
    assert_eq!(offered(&world.model.last()), ["mcp__x__echo"]);
    assert_has(&world.biu(&["mcp", "list"]).exits(1).stderr, &["not connected: absent"]);

    world.write(".mcp.json", "{,}");
    assert_has(&world.ask("Hello.", &[]).stderr, &[".mcp.json"]);
}

#[test]
fn a_plugin_brings_its_server_until_it_is_disabled() {
    let world = World::new();
    let entry = with_one_tool().stdio_after("touch ${CLAUDE_PLUGIN_ROOT}/started");
    world.extend("plugins/kit/plugin.json", r#"{"name": "kit"}"#);
    let file =
        world.extend("plugins/kit/.mcp.json", json!({"mcpServers": {"x": entry}}).to_string());
    assert_eq!(world.act([call("mcp__kit_x__echo", json!({}))])[0].0, "echo got {}");
    assert!(world.has(file.with_file_name("started")));
    world.biu(&["plugin", "disable", "kit"]).exits(0);
    world.ask("Hello.", &[]);
    assert_eq!(offered(&world.model.last()), [""; 0]);
}

#[test]
fn secrets_reach_their_server_and_are_shown_nowhere() {
    const SECRET: &str = "s3cr3t-0123456789";
    let http = Server::start(|asked| {
        let message = format!("refused {} at {}", asked.headers["authorization"], asked.path);
        Answer::json(200, json!({"jsonrpc": "2.0", "error": {"code": -1, "message": message}}))
    });
    let mut world = World::new().with_servers(json!({
        "local": {"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": SECRET}},
        "remote": {
            "url": format!("{}/?key=${{TOKEN}}", http.url),
            "headers": {"Authorization": "Bearer ${TOKEN}"},
        },
    }));
    world.env.insert("TOKEN", SECRET.to_owned());
    let commands: [&[&str]; 4] =
        [&["mcp", "list"], &["mcp", "probe", "local"], &["mcp", "probe", "remote"], &["-p", "Hi."]];
    let shown =
        commands.map(|args| world.biu(args)).map(|done| done.stdout + &done.stderr).concat();
    assert_has(&shown, &["bad key", "refused"]);
    for text in [shown, world.read(world.log()), world.model.last().text] {
        assert_lacks(&text, SECRET);
    }
}
