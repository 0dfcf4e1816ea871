//! The `Agent` tool, and the commands that use it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn two_at_once() -> Reply {
    delegate("general-purpose", "first").and("Agent", json!({"prompt": "second"}))
}

/// Ends only if the other one runs meanwhile.
fn meets(own: &str, other: &str) -> Reply {
    let command = format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done");
    call("Bash", json!({"command": command, "timeout_sec": 30}))
}

#[test]
fn they_run_side_by_side_on_the_bill_and_can_be_undone() {
    for api in Api::ALL {
        let world = World::on(api);
        world.model.script_for("first", [meets("a", "b").thinking("mine"), say("found-1")]);
        world.model.script_for("second", [meets("b", "a"), create("c"), say("found-2")]);
        let results = world.act([two_at_once()]);
        assert_eq!(
            [&results[0].0, &results[1].0],
            ["[general-purpose] found-1", "[general-purpose] found-2"]
        );
        let first = world.model.sent_for("first").pop().unwrap();
        assert_eq!(first.results()[0].0, "(no output)");
        ["Do it.", "second"].iter().for_each(|other| {
            assert_lacks(&first.text.replace("seconds", ""), &format!("\"{other}\""))
        });
        assert!(
            !first
                .tool_names()
                .iter()
                .any(|name| ["Agent", "EnterPlanMode", "ExitPlanMode"].contains(name))
        );

        let (id, sent) = (world.session_id(), world.model.sent());
        let ledger: Value =
            serde_json::from_str(&world.read(world.home.join(".biu/usage.jsonl"))).unwrap();
        assert_eq!((sent.len(), &ledger["output"]), (7, &json!(7 * 20)));
        for number in 1..=7 {
            let rebuilt = world.sessions(&["request", &id, &number.to_string()]);
            assert!(sent.iter().any(|sent| sent.text == rebuilt.trim_end()), "request {number}");
        }
        world.go_on("/undo").exits(0);
        assert!(world.tree().is_empty());
    }
}

#[test]
fn none_has_more_rights_than_its_parent() {
    let world = World::new().without_sandbox();
    let agent = |name: &str, keys: &str| {
        world.extend(
            &format!("agents/{name}.md"),
            format!("---\ndescription: x\n{keys}\n---\nBe {name}."),
        )
    };
    agent("wild", "permissionMode: bypassPermissions\ntools: Bash, Write, Read");
    agent("careful", "permissionMode: default\ndisallowedTools: Bash, Edit");
    let run = |name: &str, args: &[&str]| {
        world.model.script_for("task", [bash("touch ran"), create("made")]);
        world.outcomes([delegate(name, "task")], args)
    };
    assert_eq!(run("wild", &[]), "asked asked ok");
    assert_eq!(run("wild", &["--permission-mode=plan"]), "denied denied ok");
    assert_eq!(run("wild", &["--permission-mode=bypass", "--tools=Agent,Read"]), "error error ok");
    assert_eq!(world.model.sent_for("task")[0].tool_names(), ["Read"]);
    assert_eq!(run("careful", &["--permission-mode=bypass"]), "error asked ok");
    assert!(!world.model.sent_for("task").pop().unwrap().tool_names().contains(&"MultiEdit"));
    assert_eq!(run("Plan", &["--permission-mode=bypass"]), "denied error ok");
    assert!(world.tree().is_empty());
}

#[test]
fn each_must_read_a_file_for_itself_and_keeps_its_own_tasks() {
    let world = World::new();
    world.write("a", "old");
    let todo = call("TodoWrite", json!({"todos": [{"content": "its-own", "status": "pending"}]}));
    world.model.script_for("task", [create("a"), read("a"), create("a"), todo]);
    let overwrite = call("Write", json!({"file_path": "a", "content": "stale"}));
    let results = world.act([read("a"), delegate("general-purpose", "task"), overwrite]);
    assert_has(&world.model.sent_for("task").pop().unwrap().results()[0].0, &["Read it first"]);
    assert_has(&results[2].0, &["has changed since you read it"]);
    assert_eq!(
        (world.read("a"), world.go_on("/todo").stdout),
        ("new".into(), "The task list is empty.\n".into())
    );
}

#[test]
fn one_that_fails_or_says_nothing_is_an_error_and_the_turn_goes_on() {
    let world = World::new();
    world.extend("agents/brief.md", "---\ndescription: x\nmaxTurns: 2\n---\n");
    world.model.script_for("silent", vec![say(""); 3]);
    world.model.script_for(
        "endless",
        [bash("echo 1"), say("So far").and("Bash", json!({"command": "echo 2"})), bash("echo 3")],
    );
    world.model.script_for("refused", [Reply::error(401, "no such key")]);
    world.model.script_for("long", [say("Half ").stop("max_tokens"), say("and half.")]);
    let tasks = ["silent", "endless", "refused", "long"].map(|task| delegate("brief", task));
    let results = world.act(tasks.into_iter().chain([delegate("nobody", "x")]));
    let expected = [
        "reply was empty",
        "limit of 2 round trips.\nIts last message: So far",
        "no such key",
        "[brief] Half and half.",
        "Explore",
    ];
    for ((text, is_error), part) in results.iter().zip(expected) {
        assert_has(text, &[part]);
        assert_eq!(*is_error, !part.contains("Half"));
    }
    assert_has(&world.model.sent_for("silent")[0].text, &["You are biu"]);
}

#[test]
fn a_tier_picks_the_model_where_the_provider_has_tiers() {
    for (api, model) in [(Api::Anthropic, "claude-haiku-5-5"), (Api::Chat, MODEL)] {
        let world = World::on(api);
        world.act([delegate("Explore", "look")]);
        assert_eq!(world.model.sent_for("look")[0].body["model"], model);
        assert_eq!(world.model.last().body["model"], MODEL);
    }
}

#[test]
fn one_whose_window_fills_compacts_its_own_context() {
    let world = World::new();
    world.use_api(Api::Anthropic, &format!("[models.{MODEL}]\ncontext = 20000"));
    world.model.script_for(
        "task",
        [bash("seq 3000"), bash("echo b").prompt_tokens(17_000), say("its-gist")],
    );
    world.model.script([delegate("general-purpose", "task"), say("its-answer")]);
    world.ask("Do it.", &[ALLOW]);
    let sent = world.model.sent();
    assert_has(&sent[4].text, &["its-gist", "task"]);
    assert_lacks(&sent[4].text, "2999");
    assert_has(&sent[5].text, &["Do it.", "[general-purpose] its-answer"]);
    assert!(sent[5].parts().starts_with(&sent[0].parts()));
}

#[test]
fn an_interrupt_or_a_crash_leaves_one_result_for_each_call_and_closes_the_stream() {
    for crashes in [false, true] {
        let world = World::new();
        world.model.script_for("first", [bash("touch made; echo $$ > ../pid; sleep 600")]);
        world.model.script_for("second", [say("Thinking aloud").fault(Fault::Stall)]);
        world.model.script([two_at_once()]);
        let mut running = world.start(&[ALLOW]);
        running.read_until("aloud");
        let pid = world.wait_for_line("../pid");
        if crashes {
            running.crash();
        } else {
            running.signal(Signal::INT);
            let done = running.finish().exits(130);
            assert_eq!(done.closing()["outcome"]["type"], "cancelled");
            assert_eq!(done.events("SUBAGENT_STARTED").len(), done.events("SUBAGENT_ERROR").len());
            assert_eq!(done.events("TEXT_MESSAGE_END")[0]["subagentRunId"], "agent-2");
            assert_eq!(done.events("TOOL_CALL_RESULT").len(), 3);
        }
        wait_until("the command has ended", || !is_running(&pid));
        world.model.script([delegate("Explore", "third")]);
        world.go_on("Go on.").exits(0);
        let errors: Vec<_> =
            world.model.last().results().into_iter().map(|(_, is_error)| is_error).collect();
        assert_eq!(errors, [true, true, false]);
        assert_eq!(world.records("agent_started")[0]["agent"], "agent-3");
        world.go_on("/undo").exits(0);
        assert!(!world.has("made"));
    }
}

#[test]
fn hooks_see_its_start_its_calls_and_its_end() {
    let world = World::new().trusted();
    let noting =
        |matcher: &str| json!({"matcher": matcher, "hooks": [{"command": "cat >> ../seen"}]});
    let context = json!({"matcher": "Bash", "hooks": [{"command": r#"echo '{"additionalContext": "for-the-caller"}'"#}]});
    world.settings(json!({"hooks": {"SubagentStart": noting("Explore"), "PreToolUse": [noting("Bash"), context], "SubagentStop": noting("")}}));
    world.model.script_for("look", [bash("ls"), say("seen")]);
    world.act([delegate("Explore", "look")]);
    assert_has(
        &world.read("../seen"),
        &[
            "SubagentStart",
            "agent-1",
            "\"prompt\":\"look\"",
            "PreToolUse",
            "agent-1",
            "SubagentStop",
            "end_turn",
            "\"output\":\"seen\"",
            "elapsed_ms",
        ],
    );
    assert_has(&world.model.sent_for("look")[1].text, &["for-the-caller"]);
    assert_lacks(&world.model.last().text, "for-the-caller");
}

#[test]
fn review_and_verify_print_the_answer_and_the_conversation_has_it() {
    for (command, prompt) in [("/review src", "BLOCKER"), ("/verify", "VERDICT: PASS")] {
        let world = World::new();
        world.model.script([bash("ls"), say("the-findings")]);
        assert_eq!(world.ask(command, &[]).stdout, "the-findings\n");
        assert_eq!(world.model.sent().len(), 2);
        assert_has(&world.model.last().text, &[prompt]);
        assert_lacks(&world.go_on("/cost").stdout, "unknown");
        world.go_on("Fix them.").exits(0);
        assert_has(&world.model.last().text, &["the-findings", "Fix them."]);
        assert_has(&world.sessions(&["list"]), &[command]);
    }
}

#[test]
fn a_replay_plays_the_subagents_too() {
    let world = World::new();
    world.model.script_for("first", [create("a"), say("one")]);
    world.model.script_for("second", [bash("echo b"), say("two")]);
    world.act([two_at_once()]);
    assert_has(
        &world.biu(&["replay", &world.session_id(), ALLOW]).exits(0).stdout,
        &["match the recording: all 4"],
    );
    world.turn("/verify", [bash("touch verified"), say("VERDICT: PASS")]);
    assert_has(
        &world.biu(&["replay", &world.session_id(), ALLOW]).exits(0).stdout,
        &["match the recording: all 6"],
    );
}

#[test]
fn agents_lists_the_types_and_creates_one() {
    let world = World::new().trusted();
    world.ask("/agents create checker --scope project --from review", &[]);
    assert_has(&world.read(".biumind/agents/checker.md"), &["BLOCKER"]);
    assert_has(&world.ask("/agents", &[]).stdout, &["Explore", "built-in", "checker", "project"]);
    for (refused, why) in
        [("checker --scope project", "--force"), ("Explore", "built"), ("../x", "will not do")]
    {
        assert_has(
            &world.biu(&["-p", &format!("/agents create {refused}")]).exits(1).stderr,
            &[why],
        );
    }
}

#[test]
fn the_runs_limits_stop_a_command_that_runs_one() {
    for limit in ["--max-turns=2", "--max-cost=0.0009"] {
        let world = World::new();
        world.model.script(["ls", "ls .", "ls -a"].map(bash));
        world.biu(&["-p", "/review", "--model=claude-sonnet-4-6", limit]).exits(4);
        assert_eq!(world.model.sent().len(), 2);
    }
}
