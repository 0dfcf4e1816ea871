//! Who may call which tool.

use super::*;

#[test]
fn aliases_are_stable_and_calls_and_rules_reach_their_tools() {
    let long = "long_".repeat(15);
    let names = [&format!("{long}one"), &format!("{long}two"), "a.b", "a b", "page.get"];
    let server = McpServer::start().offering(&names, []);
    let world = world_with(&server, json!({}));
    let aliases = || {
        world.ask("Hello.", &[]);
        let tools = world.model.last().body["tools"].as_array().unwrap().clone();
        names.map(|name| {
            let tool = tools.iter().find(|tool| tool["description"] == format!("Does {name}"));
            tool.unwrap()["name"].as_str().unwrap().to_owned()
        })
    };
    let first = aliases();
    let reversed: Vec<_> = names.into_iter().rev().collect();
    let server = server.offering(&reversed, []);
    assert_eq!((aliases(), &*first[4]), (first.clone(), "mcp__x__page_get"));

    let outcomes = |rules: Value| {
        world.settings(json!({"permissions": rules}));
        world.outcomes(first.iter().map(|alias| call(alias, json!({}))), &[])
    };
    // A name that two tools share forbids both, and allows neither.
    let (one, two, shared) =
        (format!("mcp__x__{long}one"), format!("mcp__x__{long}two"), "mcp__x__a_b");
    assert_eq!(outcomes(json!({"allow": [one, shared, first[3]]})), "ok asked asked ok asked");
    assert_eq!(
        outcomes(json!({"allow": ["mcp__x"], "deny": [two, shared]})),
        "ok denied denied denied ok"
    );
    assert_eq!(server.called(), format!("{long}one a b {long}one page.get"));
}

#[test]
fn a_pattern_is_tried_on_the_path_that_a_call_names() {
    let server = McpServer::start();
    let world = world_with(&server, json!({}));
    let rules = json!({"allow": ["mcp__x__echo(docs/**)"], "deny": ["mcp__x__echo(private/**)"]});
    world.settings(json!({"permissions": rules}));
    world.sh("mkdir docs private; ln -s ../private docs/link");
    let paths = ["docs/a", "other", "docs/../other", "private/a", "docs/link/a"];
    let calls = paths.map(|path| call("mcp__x__echo", json!({"path": path})));
    assert_eq!(world.outcomes(calls, &[]), "ok asked asked denied denied");
    assert_eq!(server.called(), "echo");
    for (path, verdict) in [
        ("docs/a", &["allow", "mcp__x__echo(docs/**)"][..]),
        ("private/a", &["deny", "mcp__x__echo(private/**)"]),
        ("other", &["ask"]),
    ] {
        let explained = world.biu(&["permissions", "explain", &format!("mcp__x__echo({path})")]);
        assert_has(&explained.exits(0).stdout, verdict);
    }
}

#[test]
fn the_tools_option_picks_a_server_or_a_tool_and_starts_none_in_vain() {
    let [x, y] = [(); 2].map(|()| McpServer::start().offering(&["a", "b"], []));
    let world = World::new().with_servers(json!({"x": x.stdio(), "y": y.stdio()}));
    world.ask("Hello.", &["--tools=Read"]);
    assert_eq!(x.received("initialize").len(), 0);
    for (option, expected) in [
        ("--tools=mcp__x", ["mcp__x__a", "mcp__x__b"]),
        ("--tools=Read,mcp__x__a", ["Read", "mcp__x__a"]),
    ] {
        let calls = [remote("a"), call("mcp__y__a", json!({}))];
        assert_eq!(world.outcomes(calls, &[option, BYPASS]), "ok error");
        assert_eq!(world.model.last().tool_names(), expected);
    }
    assert_eq!(y.called(), "");
}

#[test]
fn a_subagent_has_only_the_tools_on_its_list() {
    for is_deferred in [false, true] {
        let server = McpServer::start();
        let world = world_with(&server, json!({"defer_tools": is_deferred}));
        world.extend("agents/narrow.md", "---\ndescription: x\ntools: mcp__x__echo\n---\n");
        world.model.script_for("task", [remote("echo"), remote("image")]);
        assert_eq!(world.outcomes([delegate("narrow", "task")], &[BYPASS]), "ok error ok");
        assert_eq!(world.model.sent_for("task")[0].tool_names(), ["mcp__x__echo"]);
        assert_eq!(server.called(), "echo");
    }
}
