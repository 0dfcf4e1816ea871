//! Prompts, policies, output and exit codes.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_prompt_comes_from_a_flag_from_stdin_or_from_both() {
    let world = World::new();
    for (args, expected) in [
        (&["--headless"][..], "piped"),
        (&["--headless", "--prompt", ""], "piped"),
        (&["--headless", "--prompt", "- a list"], "- a list"),
        (&["--headless", "words"], "words"),
        (&["-p", "/tmp/notes.txt is wrong", "--json=false"], "/tmp/notes.txt is wrong\n\npiped"),
        (&["--prompt", "/tmp is full"], "/tmp is full"),
    ] {
        assert_eq!(world.biu_with_input(args, "\u{feff}piped\r\n").exits(0).stdout, "done\n");
        assert_eq!(world.model.last().body["messages"][0]["content"][0]["text"], expected);
    }
}

#[test]
fn bad_usage_is_named_and_starts_nothing() {
    let world = World::new();
    let too_long = "x".repeat(9 << 20);
    for (args, input, words) in [
        (&["-p", "x", "--permission-policy", "maybe"][..], "", "stdin-json"),
        (&["-p", "x", "--mode", "sideways"], "", "byo_endpoint"),
        (&["-p", "x", "--max-turns", "0"], "", "--max-turns"),
        (&["-p", "x", "--tools", "Read,Raed"], "", "Raed"),
        (&["--permission-policy", "stdin"], "a prompt", "--prompt"),
        (&[], " \n", "empty"),
        (&[], &too_long, "8 MiB"),
    ] {
        let done = world.biu_with_input(&[args, &["--json"]].concat(), input).exits(2);
        assert_has(&done.stderr, &[words]);
        assert_eq!((done.stdout.lines().count(), &done.closing()["code"]), (1, &json!("usage")));
    }
    assert_has(&world.biu(&[]).exits(2).stderr, &["--headless"]);
    assert!(world.model.sent().is_empty() && world.logs().is_empty());
}

#[test]
fn the_json_stream_has_every_part_of_a_run_in_order() {
    let world = World::new();
    world.model.script([
        say("Lost").fault(Fault::Cut),
        say("Working").thinking("Hm").and("Bash", json!({"command": "expr 42"})),
    ]);
    let done = world.ask("Go.", &["--json", ALLOW]);
    let events = done.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let names: Vec<_> =
        events.map(|e| e["name"].as_str().or(e["type"].as_str()).unwrap().to_owned()).collect();
    let text = "TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END";
    let expected = format!(
        "RUN_STARTED {text} biu.discarded biu.retry REASONING_START REASONING_MESSAGE_START \
         REASONING_MESSAGE_CONTENT REASONING_MESSAGE_END REASONING_END {text} TOOL_CALL_START \
         TOOL_CALL_ARGS TOOL_CALL_END PERMISSION_ASK biu.decision TOOL_CALL_RESULT {text} RUN_FINISHED"
    );
    assert_eq!(names.join(" "), expected);
    assert_eq!(done.closing()["threadId"], world.session_id());
    assert_lacks(&done.stdout, "null");
}

#[test]
fn the_deny_policy_lets_only_reading_in_the_project_run() {
    let world = World::new();
    let outside = world.write(world.home.join("private.txt"), "private-text");
    world.write("notes.txt", "public-text");
    std::os::unix::fs::symlink(&outside, world.project.join("link")).unwrap();
    world.model.script([
        read("notes.txt").and("Grep", json!({"pattern": "-text"})),
        read("link").and("Read", json!({"file_path": "~/private.txt"})),
        call("Glob", json!({"pattern": "../home/*"}))
            .and("Grep", json!({"pattern": ".", "path": ".."})),
        bash("touch ran").and("Write", json!({"file_path": "ran", "content": ""})),
    ]);
    let done = world.biu(&["-p", "Go.", "--json"]).exits(3);
    assert_has(
        &done.stderr,
        &[
            "denied Read(link)",
            "private.txt, outside",
            "refused 6 calls",
            "--allow 'Bash(touch:*)' --allow 'Edit(./ran)'",
        ],
    );
    assert_eq!(done.closing()["outcome"]["type"], "cancelled");
    let errors: Vec<_> =
        world.model.last().results().iter().map(|(_, is_error)| *is_error).collect();
    assert_eq!(errors, [false, false, true, true, true, true, true, true]);
    assert_lacks(&world.model.last().text, "private-text");
    assert!(!world.has("ran"));
}

#[test]
fn a_person_answers_on_stdin_and_a_grant_ends_with_the_run() {
    let world = World::new();
    let note = |word: &str| bash(&format!("echo {word} >> ran"));
    let write = |path: &str| call("Write", json!({"file_path": path, "content": ""}));
    world.model.script([
        note("once"),
        note("once"),
        note("always"),
        note("always"),
        write("a"),
        write("b"),
        write(".git/config"),
        note("\x1b[2K"),
    ]);
    let done = world
        .biu_with_input(&["-p", "Go.", "--permission-policy", "stdin"], "a\r\nno\nS\nalways\n")
        .exits(0);
    assert_eq!(world.read("ran"), "once\nalways\nalways\n");
    assert!(world.has("b") && !world.has(".git"));
    assert_has(&done.stderr, &["s: allow Write(", "/project/ran)", r"echo \u{1b}[2K"]);

    world.model.script([note("always")]);
    world.biu(&["-p", "Again.", "--continue"]).exits(3);
}

#[test]
fn a_program_answers_on_stdin_and_stray_lines_are_passed_over() {
    let world = World::new();
    world.model.script([bash("touch granted"), bash("touch refused"), bash("touch unanswered")]);
    let mut biu = world.start(&["--permission-policy", "stdin-json"]);
    let ask = biu.read_until(r#""type":"PERMISSION_ASK""#);
    assert_eq!(
        [&ask["input"], &ask["suggestions"][1]["kind"]],
        [&json!({"command": "touch granted"}), &json!("setMode")]
    );
    biu.send("\nnot json\n{\"tool_use_id\":\"other\",\"decision\":\"deny\"}");
    biu.send(&json!({"tool_use_id": ask["tool_use_id"], "decision": "ALLOW_ONCE"}).to_string());
    biu.read_until(r#""type":"PERMISSION_ASK""#);
    biu.send("{}");
    biu.read_until(r#""type":"PERMISSION_ASK""#);
    biu.signal(Signal::TERM);
    assert_eq!(biu.finish().exits(143).events("TOOL_CALL_RESULT").len(), 3);
    assert_eq!(
        ["granted", "refused", "unanswered"].map(|name| world.has(name)),
        [true, false, false]
    );
}

#[test]
fn a_limit_or_a_failure_gives_its_code_its_reason_and_one_closing_event() {
    let world = World::new();
    world.model.script([Reply::error(503, "Busy"), bash("true"), bash("true"), bash("true")]);
    let done = world.biu(&["-p", "Go.", "--json", ALLOW, "--max-turns", "2"]).exits(4);
    assert_eq!((&done.closing()["code"], world.model.sent().len()), (&json!("max_turns"), 3));
    assert_has(&done.stderr, &["--max-turns 2"]);

    world.model.script([Reply::error(400, "No such thing")]);
    let done = world.biu(&["-p", "Go.", "--json", "--continue"]).exits(1);
    assert_has(done.closing()["message"].as_str().unwrap(), &["No such thing"]);
    assert_has(&done.stderr, &["No such thing"]);

    let done = world.biu(&["-p", "Go.", "--json", "--resume", "nowhere"]).exits(1);
    assert_eq!((done.stdout.lines().count(), &done.closing()["type"]), (1, &json!("RUN_ERROR")));
}

#[test]
fn a_slow_reader_gets_every_line_whole_and_holds_up_nothing() {
    let world = World::new();
    let long = "long-word-".repeat(100_000);
    world.model.script([say(&long)]);
    let biu = world.start(&[]);
    wait_until("the turn is logged", || {
        world.logs().first().is_some_and(|log| world.read(log).contains("turn_ended"))
    });
    let done = biu.finish().exits(0);
    assert_eq!(done.events("TEXT_MESSAGE_CONTENT")[0]["delta"], long);
    assert_eq!(done.closing()["type"], "RUN_FINISHED");
}

#[test]
fn a_closed_pipe_ends_the_run_and_its_commands() {
    let world = World::new();
    world.model.script([
        bash("sleep 600 & echo $! > pid; until [ -e go ]; do sleep 0.02; done"),
        bash("sleep 600"),
    ]);
    let mut biu = world.start(&[ALLOW]);
    let pid = world.wait_for_line("pid");
    biu.close_stdout();
    world.write("go", "");
    assert_has(&biu.finish().exits(1).stderr, &["stdout"]);
    assert!(!is_running(&pid));
}

#[test]
fn sigterm_stops_the_command_keeps_its_output_and_the_session_resumes() {
    let world = World::new();
    world.model.script([bash("echo so-far; sleep 600 & echo $! > pid; wait")
        .and("Bash", json!({"command": "touch late"}))]);
    let biu = world.start(&[ALLOW]);
    let pid = world.wait_for_line("pid");
    biu.signal(Signal::TERM);
    assert_eq!(biu.finish().exits(143).closing()["outcome"]["type"], "cancelled");
    assert!(!is_running(&pid) && !world.has("late"));
    world.ask("Go on.", &["--continue"]);
    assert_has(
        &format!("{:?}", world.model.last().results()),
        &["so-far", "Interrupted", "did not run"],
    );
}

#[test]
fn a_non_blocking_stdout_is_waited_for() {
    let world = World::new();
    let long = "long-word-".repeat(100_000);
    world.model.script([say(&long)]);
    let (reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let mut biu =
        world.command(&["-p", "Go."]).stdout(writer).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the turn is logged", || {
        world.logs().first().is_some_and(|log| world.read(log).contains("turn_ended"))
    });
    assert_eq!(std::io::read_to_string(reader).unwrap().len(), long.len() + 1);
    assert!(biu.wait().unwrap().success());
}

#[test]
fn a_signal_while_biu_looks_for_a_model_cancels_the_run() {
    let (asked, was_asked) = std::sync::mpsc::channel();
    let silent = Server::start(move |_| {
        asked.send(()).unwrap();
        std::thread::sleep(PATIENCE);
        Answer::new(500, "")
    });
    let mut world = World::without_provider();
    world.env.insert("OPENAI_BASE_URL", silent.url.clone());
    let biu = world.start(&[]);
    was_asked.recv_timeout(PATIENCE).unwrap();
    biu.signal(Signal::TERM);
    assert_eq!(biu.finish().exits(143).closing()["outcome"]["type"], "cancelled");
    assert!(world.logs().is_empty());
}
