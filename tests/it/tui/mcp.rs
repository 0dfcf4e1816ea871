//! MCP servers in the status bar, and their forms.

use serde_json::json;

use super::*;
use crate::support::*;

#[test]
fn a_server_that_hangs_at_the_start_is_named_and_holds_nothing_up() {
    let server = McpServer::start();
    server.hold();
    let entry = server.stdio_after("echo $$ > ../pid; echo its-stderr >&2");
    let world = World::new().with_servers(json!({"x": entry}));
    let mut terminal = world.repl(&[BYPASS]);
    terminal.expect("mcp x starting");
    terminal.submit("Hello.");
    terminal.expect("done");
    terminal.expect("mcp x starting");

    server.release();
    terminal.wait("it is ready", |screen| !screen.contains("mcp x starting"));
    world.model.script([remote("echo")]);
    terminal.submit("Go.");
    terminal.settle_on("echo got {}");
    assert_lacks(&terminal.written(), "its-stderr");
    terminal.submit("/exit");
    assert_eq!(terminal.exit_code(), 0);
    wait_until("the server has ended", || !is_running(&world.read("../pid")));
}

#[test]
fn a_reconnect_replaces_the_process_and_keeps_the_cache() {
    let entry = McpServer::start().stdio_after("echo $$ >> ../pids");
    let world = World::new().with_servers(json!({"x": entry}));
    let mut terminal = world.repl(&["Hello.", BYPASS]);
    terminal.settle_on("done");
    terminal.submit("/mcp reconnect x");
    terminal.expect("Does echo");
    world.model.script([remote("echo")]);
    terminal.submit("Go.");
    terminal.settle_on("echo got {}");
    assert_eq!(world.read("../pids").lines().map(is_running).collect::<Vec<_>>(), [false, true]);
    assert_eq!(world.records("context_rebuilt").len(), 1);
}

#[test]
fn a_form_names_its_server_and_can_be_declined() {
    let world = World::new().with_servers(json!({"x": McpServer::start().stdio()}));
    world.model.script([remote("ask"), say("filled"), remote("ask")]);
    let mut terminal = world.repl(&["Go.", BYPASS]);
    terminal.expect("Who is it?");
    assert_has(&terminal.screen(), &["The MCP server x asks"]);
    terminal.press(&["A", "d", "a", ENTER, ENTER]);
    terminal.settle_on("filled");
    terminal.submit("Again.");
    terminal.expect("The MCP server x asks");
    terminal.press(&[ESC]);
    terminal.settle_on("done");
    let results = world.model.last().results();
    assert_has(&results[0].0, &["accept", "Ada", "30"]);
    assert_has(&results[1].0, &["decline"]);
}
