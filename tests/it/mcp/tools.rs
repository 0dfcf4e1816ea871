//! What the model is offered, and what it gets back.

use super::*;

#[test]
fn both_eras_give_tools_resources_prompts_and_images_on_both_transports() {
    for (era, version) in [(Era::Handshake, "2025-11-25"), (Era::Stateless, "2026-07-28")] {
        let server = McpServer::of(era);
        let stdio = server.stdio();
        let http = Server::start(move |asked| server.over_http(&asked));
        for entry in [stdio, json!({"url": http.url})] {
            let world = World::new().with_servers(json!({"x": entry}));
            let probed = world.biu(&["mcp", "probe", "x"]).exits(0).stdout;
            assert_has(&probed, &["ready", version, "mcp__x__echo", "Does echo"]);
            let results = world.act([
                call("mcp__x__echo", json!({"n": 1})),
                call("ListMcpResources", json!({})),
                call("ReadMcpResource", json!({"uri": "note://a"})),
                call("ListMcpPrompts", json!({"server": "x"})),
                call("GetMcpPrompt", json!({"name": "greet", "arguments": {"who": 7}})),
                call("mcp__x__echo", json!({"fail": true})),
                call("ReadMcpResource", json!({"uri": "note://none"})),
            ]);
            let parts = [
                r#"echo got {"n":1}"#,
                "note://a",
                "the note",
                "greet",
                r#"Greet "7""#,
                "fail",
                "-32601",
            ];
            for (index, part) in parts.into_iter().enumerate() {
                assert_has(&results[index].0, &[part]);
                assert_eq!(results[index].1, index >= 5, "{part}");
            }
            world.model.script([remote("image")]);
            world.ask("Look.", &[ALLOW]);
            assert_has(&world.model.last().text, &["tool_result", "image/png", "iVBOR"]);
        }
    }
}

#[test]
fn a_bad_schema_costs_only_its_tool() {
    let branch = |name: &str| json!({"type": "object", "properties": {name: {"type": "string"}}});
    let odd = [
        json!({"name": "union", "inputSchema": {"anyOf": [branch("a"), branch("b")]}}),
        json!({"name": "scalar", "inputSchema": {"type": "string"}}),
    ];
    let world = world_with(&McpServer::start().offering(&["echo"], odd), json!({}));
    world.model.script([call("mcp__x__union", json!({"b": "1"}))]);
    assert_has(&world.ask("Go.", &[ALLOW]).stderr, &["scalar"]);
    let sent = world.model.last();
    assert_eq!(offered(&sent), ["mcp__x__echo", "mcp__x__union"]);
    let mut tools = sent.body["tools"].as_array().unwrap().iter();
    let union = &tools.find(|tool| tool["name"] == "mcp__x__union").unwrap()["input_schema"];
    assert_eq!((&union["type"], union.get("anyOf")), (&json!("object"), None));
    assert_has(&union["properties"].to_string(), &["\"a\"", "\"b\""]);
    assert_eq!(sent.results()[0].0, r#"union got {"b":"1"}"#);
}

#[test]
fn a_deferred_tool_works_once_loaded_and_stays_so_after_a_resume_and_a_compaction() {
    let server = McpServer::start();
    let world = world_with(&server, json!({"defer_tools": true}));
    world.turn("Go.", [remote("echo"), load("echo"), remote("echo"), say(&"long ".repeat(2000))]);
    let (first, results) = (&world.model.sent()[0], world.model.last().results());
    assert_eq!(offered(first), [""; 0]);
    assert_has(&first.text, &["mcp__x__echo"]);
    assert_lacks(&first.text, "Does echo");
    assert_has(&results[0].0, &["load it first"]);
    assert_has(&results[1].0, &["Does echo"]);

    world.turn("Again.", [remote("echo")]);
    world.model.script([say("the gist")]);
    world.go_on("/compact").exits(0);
    world.turn("Once more.", [remote("echo")]);
    assert_eq!(offered(&world.model.last()), ["mcp__x__echo"]);
    assert_has(&world.model.last().text, &["mcp__x__image", "the gist"]);
    assert_eq!(server.called(), "echo echo echo");
}

#[test]
fn a_form_is_filled_in_or_declined_by_a_person() {
    for era in [Era::Handshake, Era::Stateless] {
        let world = world_with(&McpServer::of(era), json!({}));
        world.model.script([remote("ask"), remote("ask")]);
        let typed = "Ada\nold\nAda\n\n";
        let done = world.biu_with_input(&["--prompt=Go.", BYPASS, STDIN], typed).exits(0);
        assert_has(&done.stderr, &["server x asks: Who is it?", "age takes a whole number"]);
        let results = world.model.last().results();
        assert_eq!(
            [&results[0].0, &results[1].0],
            [r#""accept" {"name":"Ada","age":30}"#, r#""decline" null"#]
        );
    }
}

#[test]
fn forms_are_declared_only_where_a_person_is() {
    for (era, method) in [(Era::Handshake, "initialize"), (Era::Stateless, "tools/list")] {
        for policy in ["--permission-policy=deny", ALLOW, STDIN] {
            let server = McpServer::of(era);
            world_with(&server, json!({})).ask("Hello.", &[policy]);
            let declared = server.received(method)[0].to_string();
            assert_eq!(declared.contains("elicitation"), policy == STDIN, "{policy}: {declared}");
        }
    }
}

#[test]
fn what_a_call_changes_can_be_undone() {
    let world = world_with(&McpServer::start(), json!({}));
    let paths = [world.write("old", "mine"), world.project.join("new")];
    let before = world.tree();
    world.turn("Write.", paths.map(|path| call("mcp__x__write", json!({"path": path}))));
    assert_eq!([world.read("old"), world.read("new")], ["by the server"; 2]);
    world.go_on("/undo").exits(0);
    assert_eq!(world.tree(), before);
}
