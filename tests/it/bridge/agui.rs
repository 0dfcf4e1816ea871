use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::*;

fn input(prompt: Value, resume: Value) -> Value {
    let messages = json!([
        {"id": "1", "role": "user", "content": "Earlier."},
        {"id": "2", "role": "assistant", "content": "Noted."},
        {"id": "3", "role": "user", "content": prompt},
    ]);
    json!({"threadId": "a thread/1", "runId": "run", "messages": messages, "resume": resume})
}

fn run(daemon: &Daemon, prompt: &str, resume: Value) -> Vec<Value> {
    let (status, stream) = daemon.ask("POST /v1/agui", input(json!(prompt), resume));
    assert_eq!(status, 200, "{stream}");
    let data = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

fn answer(events: &[Value], is_approved: bool) -> Value {
    let interrupt = &events.last().unwrap()["outcome"]["interrupts"][0];
    assert_eq!(interrupt["reason"], "tool_call", "{events:#?}");
    json!([{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": is_approved}}])
}

#[test]
fn a_prompt_ends_the_run_and_the_next_run_answers_it() {
    let world = World::new();
    world.model.script([bash("touch a"), bash("touch b"), say("Over.")]);
    let daemon = world.serve(&["--permission-timeout=0.01"]);
    let first = run(&daemon, "Go.", Value::Null);
    assert_eq!((&first[0]["threadId"], &first[0]["runId"]), (&json!("a thread/1"), &json!("run")));
    assert_eq!(kinds(&run(&daemon, "Something else.", Value::Null)), "RUN_ERROR");
    let second = run(&daemon, "Go.", answer(&first, true));
    assert_has(
        &kinds(&second),
        &["RUN_STARTED", "TOOL_CALL_RESULT", "TOOL_CALL_START", "RUN_FINISHED"],
    );
    assert_eq!(kinds(&run(&daemon, "Go.", answer(&first, true))), "RUN_ERROR");
    assert_has(
        &json!(run(&daemon, "Go.", answer(&second, false))).to_string(),
        &["Over.", "RUN_FINISHED"],
    );
    assert!(world.has("a") && !world.has("b"));

    drop(daemon);
    run(&world.serve(&[]), "After a restart.", Value::Null);
    assert_has(
        &world.model.last().text,
        &["Earlier.", "Noted.", "Go.", "Over.", "After a restart."],
    );
    assert_eq!(world.model.last().text.matches("Earlier.").count(), 1);
}

#[test]
fn hanging_up_cancels_the_run() {
    let world = World::new();
    world.model.script([say("Half").fault(Fault::Stall)]);
    let daemon = world.serve(&[]);
    let body = input(json!("Go."), Value::Null).to_string();
    let stream = BufReader::new(daemon.begin("POST /v1/agui", "application/json", body.as_bytes()));
    assert!(stream.lines().any(|line| line.unwrap().contains("Half")));
    wait_until("the turn's end", || {
        world.records("turn_ended").iter().any(|end| end["reason"] == "interrupted")
    });
}

#[test]
fn a_bad_request_starts_nothing() {
    let world = World::new();
    let daemon = world.serve(&[]);
    let by_url = json!([{"type": "text", "text": "See."}, {"type": "image", "source": {"type": "url", "value": world.model.url()}}]);
    for (body, reason) in [
        (json!({"threadId": "t"}), "runId"),
        (json!({"threadId": "", "runId": "r", "messages": []}), "threadId"),
        (input(json!(" "), Value::Null), "not blank"),
        (input(by_url, Value::Null), "base64"),
    ] {
        assert_has(&daemon.json(400, "POST /v1/agui", body).to_string(), &[reason]);
    }
    assert!(world.logs().is_empty());
}
