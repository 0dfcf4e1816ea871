use serde_json::{Value, json};

use crate::support::*;

/// A turn that waits at its first prompt.
fn prompted(world: &World, args: &[&str]) -> (Daemon, String, Socket, Value) {
    let daemon = world.serve(args);
    let session = daemon.session();
    daemon.post(&session, "Go.");
    let mut socket = daemon.socket(&format!("{session}/ws?follow=1&last_event_id=0")).unwrap();
    let prompt = socket.first("control_request");
    (daemon, session, socket, prompt)
}

#[test]
fn only_allow_allows_whether_it_is_wrapped_or_bare() {
    let world = World::new();
    world.model.script(["a", "b", "c", "d", "e"].map(|name| bash(&format!("touch {name}"))));
    let (_daemon, _, mut socket, prompt) = prompted(&world, &[]);
    assert_eq!(prompt["request"]["input"], json!({"command": "touch a"}));
    socket.respond(&json!({"request_id": "unknown"}), json!({"behavior": "deny"}));
    socket.respond(&prompt, json!({"behavior": "allow"}));
    socket.first("control_request");
    socket.send(json!({"behavior": "allow", "kind": "ignored"}));
    for response in
        [json!({"behavior": "ALLOW"}), json!({"behavior": "deny", "message": "my-reason"})]
    {
        let prompt = socket.first("control_request");
        socket.respond(&prompt, response);
    }
    let id = socket.first("control_request")["request_id"].take();
    let failure = json!({"subtype": "error", "request_id": id, "response": {"behavior": "allow"}});
    socket.send(json!({"type": "control_response", "response": failure}));
    assert_eq!(socket.first("result")["permission_denials"].as_array().unwrap().len(), 3);
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|name| world.has(name)),
        [true, true, false, false, false]
    );
    assert_has(&world.model.last().text, &["my-reason"]);
}

#[test]
fn the_first_answer_wins_and_a_late_one_approves_nothing_else() {
    let world = World::new();
    world.model.script([bash("touch a"), bash("touch b")]);
    let (daemon, session, mut quick, prompt) = prompted(&world, &[]);
    let mut slow = daemon.follow(&session);
    assert_eq!(slow.first("control_request"), prompt);
    quick.respond(&prompt, json!({"behavior": "deny"}));
    let second = quick.first("control_request");
    slow.send(json!({"behavior": "allow"}));
    slow.respond(&prompt, json!({"behavior": "allow"}));
    slow.control(json!({"subtype": "set_model"}));
    quick.respond(&second, json!({"behavior": "deny"}));
    quick.first("result");
    assert!(!world.has("a") && !world.has("b"));
}

#[test]
fn silence_denies() {
    let world = World::new();
    world.model.script([bash("touch ran")]);
    let (_daemon, _, mut socket, _) = prompted(&world, &["--permission-timeout=0.2"]);
    assert_has(&socket.first("tool_use_summary").to_string(), &["nobody answered within 0.2 s"]);
    assert!(!world.has("ran"));
}

#[test]
fn the_loss_of_the_last_socket_denies_and_a_reconnect_shows_it() {
    let world = World::new();
    world.model.script([bash("touch a"), bash("touch b")]);
    let (daemon, session, first, prompt) = prompted(&world, &["--permission-timeout=3600"]);
    let mut second = daemon.follow(&session);
    drop(first);
    second.control(json!({"subtype": "set_model"}));
    second.respond(&prompt, json!({"behavior": "allow"}));
    wait_until("the next prompt", || world.records("permission_requested").len() == 2);
    second.control(json!({"subtype": "set_model"}));
    drop(second);
    wait_until("the turn's end", || !world.records("turn_ended").is_empty());
    assert_has(&json!(daemon.frames_after(&session, 0)).to_string(), &["touch b", "disconnected"]);
    assert!(world.has("a") && !world.has("b"));
}

#[test]
fn a_question_is_an_elicitation() {
    let world = World::new();
    let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": ""}));
    let question = json!({"question": "Which one?", "header": "Colour", "options": options});
    world.model.script([call("AskUserQuestion", json!({"questions": [question]}))]);
    let (_daemon, _, mut socket, asked) = prompted(&world, &[]);
    assert_eq!(
        asked["request"]["requested_schema"]["properties"]["answer"]["enum"],
        json!(["Red", "Blue"])
    );
    socket.respond(&asked, json!({"action": "accept", "content": {"answer": "Blue"}}));
    assert_has(&socket.first("tool_use_summary").to_string(), &["Which one? → Blue"]);
}

#[test]
fn a_client_interrupts_and_changes_the_mode_and_the_model_and_rewinds() {
    let world = World::new();
    world.model.script([bash("touch ran"), create("made")]);
    let (daemon, session, mut socket, _) = prompted(&world, &[]);
    let mut watcher = daemon.follow(&session);
    assert_eq!(socket.control(json!({"subtype": "interrupt"}))["subtype"], "success");
    assert_eq!(watcher.first("result")["stop_reason"], "interrupted");
    for (request, part) in [
        (json!({"subtype": "interrupt"}), "no turn in progress"),
        (json!({"subtype": "cancel_async_message"}), r#"{"cancelled":false}"#),
        (json!({"subtype": "set_permission_mode", "mode": "wild"}), r#""subtype":"error""#),
        (
            json!({"subtype": "set_permission_mode", "mode": "acceptEdits"}),
            r#"{"mode":"acceptEdits"}"#,
        ),
        (json!({"subtype": "set_model", "model": "claude-haiku-4-5"}), "success"),
        (json!({"subtype": "rewind_files", "user_message_id": "--force"}), "user_message_id"),
    ] {
        assert_has(&socket.control(request).to_string(), &[part]);
    }
    let message = daemon.turn(&session, "Again.").pop().unwrap()["user_message_id"].take();
    assert_eq!(world.model.last().body["model"], "claude-haiku-4-5");
    for is_dry_run in [true, false] {
        let request =
            json!({"subtype": "rewind_files", "user_message_id": message, "dry_run": is_dry_run});
        assert_eq!(socket.control(request)["response"]["paths"], json!(["made"]));
        assert_eq!(world.has("made"), is_dry_run);
    }
    assert!(!world.has("ran"));
}
