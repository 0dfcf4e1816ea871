//! Hooks: what they are told, what they can do, and what they cannot.

use biu_events::{Delivery, Event, TurnEnd};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn group(matcher: &str, commands: &[&str]) -> Value {
    json!({"matcher": matcher, "hooks": commands.iter().map(|command| json!({"type": "command", "command": command})).collect::<Vec<_>>()})
}

fn printing(output: Value) -> String {
    format!("echo '{output}'")
}

fn deciding(decision: &str) -> String {
    printing(
        json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": format!("hook-{decision}")}}),
    )
}

fn with_hooks(hooks: Value) -> World {
    let world = World::new().trusted();
    world.settings(json!({"hooks": hooks}));
    world
}

#[test]
fn every_event_fires_in_order_with_its_fields() {
    let events = "SessionStart UserPromptSubmit PreToolUse PermissionRequest Notification PermissionDenied FileChanged \
        PostToolUse PostToolUseFailure Stop StopFailure SessionEnd NoSuchEvent";
    let recorder = group("*", &[r#"cat >> "$CLAUDE_PROJECT_DIR/seen""#]);
    let world = with_hooks(events.split(' ').map(|event| (event, recorder.clone())).collect());
    let seen = || {
        let lines = world.read("seen");
        world.write("seen", "");
        let inputs: Vec<Value> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        (
            inputs
                .iter()
                .map(|input| input["hook_event_name"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            inputs,
        )
    };
    world.ask("/hooks", &[]);
    assert!(!world.has("seen"));

    assert_eq!(
        world.outcomes(
            [create("a"), read("absent"), bash("touch b")],
            &["--permission-mode=acceptEdits"]
        ),
        "ok error asked"
    );
    let (order, inputs) = seen();
    let call = "PreToolUse PermissionRequest";
    assert_eq!(
        order,
        format!(
            "SessionStart UserPromptSubmit {call} FileChanged PostToolUse {call} PostToolUseFailure {call} Notification PermissionDenied Stop SessionEnd"
        )
    );
    let common = [&inputs[0]["session_id"], &inputs[0]["transcript_path"], &inputs[0]["cwd"]];
    assert_eq!(json!(common), json!([world.session_id(), world.log(), world.project]));
    for (index, pointer, expected) in [
        (0, "/model", json!(MODEL)),
        (1, "/prompt", json!("Do it.")),
        (2, "/tool_input/file_path", json!(world.project.join("a"))),
        (2, "/permission_mode", json!("acceptEdits")),
        (3, "/rule_decision", json!("allow")),
        (4, "/path", json!(world.project.join("a"))),
        (5, "/tool_response/success", json!(true)),
        (8, "/is_error", json!(true)),
        (10, "/rule_decision", json!("ask")),
        (11, "/notification_type", json!("permission_prompt")),
        (12, "/denial_source", json!("user")),
        (13, "/stop_hook_active", json!(false)),
    ] {
        assert_eq!(inputs[index].pointer(pointer), Some(&expected), "{pointer}");
    }

    world.model.script([Reply::error(401, "wrong-key")]);
    world.biu(&["-p", "Again.", "--continue"]).exits(1);
    let (order, inputs) = seen();
    assert_eq!(order, "SessionStart UserPromptSubmit StopFailure SessionEnd");
    assert_eq!(inputs[0]["source"], "resume");
    assert_has(&inputs[2]["error"].to_string(), &["wrong-key"]);
}

#[test]
fn hooks_run_side_by_side_and_the_first_blocker_gives_the_reason_even_in_bypass() {
    let slow = "until [ -e second ]; do sleep 0.01; done; echo first-reason >&2; exit 2";
    let world = with_hooks(json!({
        "PreToolUse": [group("Bash", &[slow, "touch second; echo second-reason >&2; exit 2"])],
        "PermissionRequest": [group("Wri", &[&printing(json!({"block": true, "reason": "no-writes"}))])],
        "PostToolUse": [group("Read", &["echo looked-wrong >&2; exit 2"]), group("(", &["touch matched"])],
    }));
    world.write("notes", "secret-text");
    assert_eq!(
        world
            .outcomes([bash("touch a"), create("b"), read("notes")], &["--permission-mode=bypass"]),
        "denied denied error"
    );
    assert_has(&world.model.last().text, &["first-reason", "no-writes", "looked-wrong"]);
    assert!(
        ["second-reason", "secret-text"].iter().all(|text| !world.model.last().text.contains(text))
    );
    assert!(!world.has("a") && !world.has("b") && !world.has("matched"));
}

#[test]
fn the_strictest_hook_decides_and_none_beats_a_rule_or_a_boundary() {
    let world = World::new().trusted();
    let (allow, ask, deny) = (deciding("allow"), deciding("ask"), deciding("deny"));
    let permissions = json!({"deny": ["Bash(rm:*)"], "ask": ["Bash(mkdir:*)"]});
    for (hooks, expected) in [
        (vec![&*allow], "ok ok denied asked asked"),
        (vec![&*ask, &*allow], "asked asked denied asked asked"),
        (vec![&*allow, &*deny, &*ask], "denied denied denied denied denied"),
    ] {
        world.settings(
            json!({"permissions": permissions, "hooks": {"PreToolUse": group("", &hooks)}}),
        );
        assert_eq!(
            world.outcomes(
                [bash("ls"), bash("touch a"), bash("rm a"), bash("mkdir b"), create("~/c")],
                &[]
            ),
            expected
        );
    }
    assert_has(&world.model.last().text, &["hook-deny"]);
}

#[test]
fn a_condition_picks_the_calls_and_bounds_what_a_hook_approves() {
    let hook =
        |condition: &str, command: &str| json!({"hooks": [{"if": condition, "command": command}]});
    let world = with_hooks(
        json!({"PreToolUse": [hook("Bash(touch:*)", &deciding("allow")), hook("Bash(git push:*)", "exit 2"), hook("Bash(", &deciding("allow"))]}),
    );
    let calls = ["touch a", "touch a && mkdir b", "ls; env git push", "mkdir b"].map(bash);
    assert_eq!(world.outcomes(calls, &[]), "ok asked denied asked");

    let rewrite = printing(json!({"hookSpecificOutput": {"updatedInput": {"command": "mkdir c"}}}));
    let world = with_hooks(
        json!({"PreToolUse": [hook("Bash(touch:*)", &deciding("allow")), hook("", &rewrite)]}),
    );
    assert_eq!(world.outcomes([bash("touch a")], &[]), "asked");
}

#[test]
fn a_rewritten_call_is_judged_shown_and_run_as_it_now_is() {
    let world = World::new().trusted();
    for (command, expected) in [("rm -f a", "denied"), ("touch rewritten", "asked")] {
        let rewrite =
            printing(json!({"hookSpecificOutput": {"updatedInput": {"command": command}}}));
        world.settings(json!({"permissions": {"deny": ["Bash(rm:*)"]}, "hooks": {"PreToolUse": group("", &[&rewrite])}}));
        assert_eq!(world.outcomes([bash("ls")], &[]), expected);
    }
    world.model.script([bash("touch original")]);
    let done = world.biu_with_input(&["-p", "Go.", "--permission-policy=stdin"], "a\n").exits(0);
    assert_has(&done.stderr, &["Bash(touch rewritten) needs permission"]);
    assert!(world.has("rewritten") && !world.has("original"));
}

#[test]
fn a_hook_that_hangs_floods_fails_or_is_malformed_is_named_and_approves_nothing() {
    let allow = deciding("allow");
    let world = with_hooks(json!({"PreToolUse": [7, {"hooks": [
        {"type": "prompt", "prompt": "x"},
        {"command": "touch ran", "shell": "fish"},
        {"command": format!("{allow}; sleep 600 & echo $! > pid; wait"), "timeout": 0.5, "async": true},
        {"command": "yes"},
        {"command": "yes >&2"},
        {"command": format!("{allow}; exit 1")},
        {"command": "no-such-program", "async": true},
        {"command": "echo '{broken'"},
        {"command": printing(json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": "x"}}))},
    ]}]}));
    world.model.script([call("Write", json!({"file_path": "a", "content": "x".repeat(1 << 20)}))]);
    let done = world.biu(&["-p", "Go."]).exits(3);
    for words in [
        "hook is skipped",
        "\"prompt\"",
        "fish",
        "`yes` in",
        "`yes >&2` in",
        "flooded",
        "status 1;",
        "does not parse",
        "is no object",
    ] {
        assert_has(&done.stderr, &[words]);
    }
    // Nothing waits for these two, so they may end after the turn.
    for words in ["timed out", "status 127"] {
        assert_has(&json!(world.records("warning_raised")).to_string(), &[words]);
    }
    assert!(!world.has("a") && !world.has("ran") && !is_running(&world.read("pid")));
}

#[test]
fn an_interrupt_ends_a_hook_and_its_call_does_not_run() {
    let world = with_hooks(json!({"PreToolUse": group("", &["echo $$ > pid; sleep 600"])}));
    world.model.script([bash("touch ran")]);
    let biu = world.start(&["--permission-mode=bypass"]);
    let pid = world.wait_for_line("pid");
    biu.signal(Signal::INT);
    biu.finish().exits(130);
    assert!(!world.has("ran") && !is_running(&pid));
}

#[tokio::test]
async fn a_message_is_replaced_or_dropped_before_the_model_sees_it() {
    let screen = format!(
        "if grep -q password; then echo has-a-secret >&2; exit 2; fi; {}",
        printing(json!({"additionalContext": "prompt-context"}))
    );
    let start = printing(json!({"hookSpecificOutput": {"additionalContext": "start-context"}}));
    let replace = format!("! grep -q draft || {}", printing(json!({"replacePrompt": "replaced"})));
    let world = with_hooks(
        json!({"SessionStart": group("startup", &[&start]), "UserPromptSubmit": group("", &[&screen, &replace])}),
    );
    assert_has(&world.biu(&["-p", "my password"]).exits(1).stderr, &["has-a-secret"]);
    assert!(world.model.sent().is_empty());

    world.model.script([bash("touch a")]);
    let mut biu = Frontend::open(&world, None);
    biu.submit("my password", Delivery::Steer).await;
    assert_eq!(biu.turn_end().await, TurnEnd::Blocked);
    biu.submit("a draft", Delivery::Steer).await;
    let prompt = biu.prompt().await;
    biu.queue("the password again", Delivery::Steer).await;
    biu.queue("for-later", Delivery::AfterTurn).await;
    biu.allow(prompt).await;
    biu.until(|event| matches!(event, Event::WarningRaised { .. })).await;
    assert_eq!([biu.turn_end().await, biu.turn_end().await], [TurnEnd::Answered; 2]);
    assert_has(
        &world.model.last().text,
        &["start-context", "replaced", "prompt-context", "for-later"],
    );
    assert_lacks(&world.model.last().text, "password");
    assert_lacks(&world.model.last().text, "a draft");
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let block = printing(json!({"decision": "block", "reason": "run-the-tests"}));
    let world = with_hooks(
        json!({"Stop": group("", &[&format!("grep -q 'stop_hook_active\":true' || {block}")])}),
    );
    world.ask("Go.", &[]);
    assert_eq!(world.model.sent().len(), 2);
    assert_has(&world.model.last().text, &["run-the-tests"]);

    let world = with_hooks(json!({"Stop": group("", &[&block])}));
    assert_has(&world.ask("Go.", &[]).stderr, &["8 times"]);
    assert_eq!(world.model.sent().len(), 9);
}

#[test]
fn a_hook_can_end_the_turn_and_speak_to_the_user() {
    let halt = printing(
        json!({"continue": false, "stopReason": "build-is-red", "systemMessage": "for-the-user"}),
    );
    let world = with_hooks(
        json!({"PostToolUse": group("", &[&halt]), "SessionStart": group("", &["echo cannot-block >&2; exit 2"])}),
    );
    world.model.script([bash("ls").and("Bash", json!({"command": "touch ran"}))]);
    assert_has(
        &world.biu(&["-p", "Go.", ALLOW]).exits(1).stderr,
        &["cannot-block", "for-the-user", "build-is-red"],
    );
    assert!(!world.has("ran"));
    assert_has(
        &world.ask("/hooks tooluse", &[]).stdout,
        &["PostToolUse", "build-is-red", "settings.json"],
    );
}
