use serde_json::json;

use super::*;

const BYPASS: &str = "--permission-mode=bypassPermissions";

#[test]
fn the_terminal_offers_to_continue_after_a_crash() {
    let world = World::new();
    world.model.script([bash(&held("step")), say("Finished after all.")]);
    let running = world.start(&[ALLOW]);
    wait_for_hold(&world, "step");
    running.crash();
    let mut terminal = world.repl(&["-c"]);
    terminal.expect("/continue carries that work on.");
    terminal.submit("/continue");
    terminal.expect("Finished after all.");
    assert_eq!(terminal.history().matches("carries that work on").count(), 1);
}

#[test]
fn attempts_are_compared_opened_and_applied_in_the_terminal() {
    let world = World::new();
    world.model.script_for("a", [write("file", "from a\n")]);
    world.model.script_for("b", [write("file", "from b\n")]);
    let mut terminal = world.repl(&[BYPASS]);
    terminal.submit("/try 2 --models a,b Write it.");
    terminal.expect("Attempts ›");
    terminal.send("\r");
    terminal.expect("Changes of attempt-1");
    terminal.send("r");
    terminal.expect("not in your files");
    terminal.send("q");
    terminal.expect("Attempts ›");
    terminal.press(&["\x1b[B", "\r"]);
    terminal.expect("Changes of attempt-2");
    terminal.send("A");
    terminal.expect("Applied attempt-2");
    assert_eq!(world.read("file"), "from b\n");
}

#[test]
fn the_user_sees_steers_and_stops_a_subagent_in_the_background() {
    let world = World::new();
    let start = agent("HELP", json!({"run_in_background": true, "description": "Count things"}));
    world.model.script([start, say("I wait."), say("Still here."), say("It was stopped.")]);
    world.model.script_for("HELP", [bash(&held("one")), bash(&held("two"))]);
    let mut terminal = world.repl(&[BYPASS]);
    terminal.submit("Go.");
    terminal.expect("Waiting for subagents");
    wait_for_hold(&world, "one");
    terminal.submit("Are you there?");
    terminal.expect("Still here.");
    terminal.submit("/agents send agent-1 Count twice.");
    terminal.expect("before its next step");
    release(&world, "one");
    wait_for_hold(&world, "two");
    assert_has(&world.model.last().text, &["Count twice."]);
    terminal.submit("/agents");
    terminal.wait("the list", |_| terminal.history().contains("agent-1 (Count things)"));
    terminal.submit("/agents stop agent-1");
    terminal.expect("It was stopped.");
    assert_has(&world.model.last().text, &["the user has stopped it"]);
}
