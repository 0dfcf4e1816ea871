//! The log, and resuming from it after anything.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_hundred_resumes_add_only_their_own_records() {
    let world = World::new();
    world.ask("question-0", &[]);
    let (first, first_bytes) = (world.log(), world.read(world.log()));
    for n in 1..=100 {
        let end = world
            .ask(&format!("question-{n}"), &["--continue", "--fork-session", "--json"])
            .closing();
        assert_eq!(end["usage"][0]["outputTokens"], 20);
    }
    assert_eq!(world.model.last().text.matches("question-").count(), 101);
    assert_eq!(world.read(&first), first_bytes);
    let mut next_seq = 1;
    for log in world.logs() {
        assert!(log == first || log.metadata().unwrap().len() < 2000);
        for line in world.read(log).lines() {
            assert!(line.starts_with(&format!("{{\"seq\":{next_seq},")), "{line}");
            next_seq += 1;
        }
    }
}

#[test]
fn logs_and_blobs_are_for_their_owner_only() {
    let world = World::new();
    world.act([call("Write", json!({"file_path": "a", "content": "secret"}))]);
    let hash = world.records("file_changed")[0]["after"]["hash"].as_str().unwrap().to_owned();
    for file in [world.log(), world.blob(&hash)] {
        let modes: Vec<_> = file
            .ancestors()
            .take(3)
            .map(|p| p.metadata().unwrap().permissions().mode() & 0o777)
            .collect();
        assert_eq!(modes, [0o600, 0o700, 0o700]);
    }
}

#[test]
fn continue_takes_exactly_this_folder_and_skips_logs_without_a_message() {
    let world = World::new();
    let in_folder = |folder: &str, args: &[&str]| {
        fs::create_dir_all(world.project.join(folder)).unwrap();
        let mut command = world.command(args);
        command.current_dir(world.project.join(folder));
        Done::of(command)
    };
    assert_has(
        &in_folder("a-b", &["-p", "x", "--continue"]).exits(1).stderr,
        &["no session to continue"],
    );
    in_folder("a-b", &["-p", "marker-mine"]).exits(0);
    in_folder("a_b", &["-p", "marker-lookalike"]).exits(0);
    in_folder("a-b", &["-p", "/model other"]).exits(0);
    in_folder("a-b", &["-p", "marker-unlogged", "--no-log"]).exits(0);
    in_folder("a-b", &["-p", "More.", "--continue"]).exits(0);
    let sent = world.model.last().text;
    assert_eq!((sent.matches("marker-").count(), sent.contains("marker-mine")), (1, true));
    assert_eq!(fs::read_dir(&world.env["TMPDIR"]).unwrap().count(), 0);
}

#[test]
fn a_resume_from_another_folder_tells_the_model_where_it_is() {
    let mut world = World::new();
    world.ask("First.", &[]);
    let (id, before) = (world.session_id(), world.model.last().parts());
    world.project = world.home.clone();
    world.ask("Second.", &["--resume", &id]);
    assert!(world.model.last().parts().starts_with(&before));
    assert_has(
        &world.model.last().text,
        &["Second.", &format!("working directory is {}", world.home.display())],
    );
}

#[test]
fn other_tools_rebuild_the_context_once_and_drop_the_reasoning() {
    let world = World::new();
    world.act([say("Answer.").thinking("Private.")]);
    world.ask("More.", &["--continue", "--tools", "grep, Read"]);
    assert_eq!(world.records("context_rebuilt")[0]["cause"], "tools_changed");
    assert_lacks(&world.model.last().text, "Private.");
    world.model.script([bash("touch ran")]);
    world.ask("More.", &["--continue", "--tools", "Read,Grep", ALLOW]);
    assert!(world.records("context_rebuilt").is_empty() && !world.has("ran"));
    assert_has(&world.model.last().results()[0].0, &["The tools are: Read, Grep."]);
}

#[test]
fn kill_9_in_mid_reply_keeps_what_was_shown_and_what_it_cost() {
    let world = World::new();
    world.model.script([say("All of this was shown").fault(Fault::Stall)]);
    let mut biu = world.start(&[]);
    biu.read_until("shown");
    biu.crash();
    assert_eq!(world.records("usage_reported")[0]["input"], 100);
    world.ask("Go on.", &["--continue"]);
    assert_has(&world.model.last().text, &["Do it.", "All of this was shown", "Go on."]);
    assert_eq!(world.records("turn_ended")[0]["reason"], "crashed");
}

#[test]
fn an_interrupt_keeps_the_text_and_runs_no_call_of_that_reply() {
    let world = World::new();
    world
        .model
        .script([say("Kept").and("Bash", json!({"command": "touch ran"})).fault(Fault::Stall)]);
    let mut biu = world.start(&[ALLOW]);
    biu.read_until("Kept");
    biu.signal(Signal::INT);
    assert_eq!(biu.finish().exits(130).events("TEXT_MESSAGE_END").len(), 1);
    world.ask("Go on.", &["--continue", ALLOW]);
    assert_has(&world.model.last().text, &["Kept", "Go on."]);
    assert!(!world.has("ran"));
}

#[test]
fn after_kill_9_among_calls_each_has_one_result_and_none_runs_again() {
    let world = World::new();
    let hanging = json!({"command": "echo ran >> count; sleep 600"});
    world.model.script([bash("echo first")
        .and("Bash", hanging)
        .and("Bash", json!({"command": "touch late"}))]);
    let biu = world.start(&[ALLOW]);
    world.wait_for_line("count");
    biu.crash();
    let done = world.ask("What happened?", &["--continue", ALLOW, "--json"]);
    assert!(done.events("TOOL_CALL_RESULT").is_empty());
    assert_eq!(done.closing()["outcome"]["type"], "success");
    let results = world.model.last().results();
    assert_has(
        &format!("{results:?}"),
        &["first", "false", "outcome unknown", "true", "did not run", "true"],
    );
    assert_eq!((world.read("count"), world.has("late")), ("ran\n".into(), false));
}

#[test]
fn a_running_session_is_branched_from_its_last_finished_turn() {
    let world = World::new();
    world.ask("finished-question", &[]);
    world.model.script([bash("echo > started; until [ -e go ]; do sleep 0.02; done")]);
    let running = world.start(&["--continue", ALLOW]);
    world.wait_for_line("started");
    let id = world.session_id();
    assert_has(&world.ask("branch-question", &["--continue"]).stderr, &[&id, "still running"]);
    assert_has(&world.model.last().text, &["finished-question", "branch-question"]);
    assert_lacks(&world.model.last().text, "Do it.");

    world.write("go", "");
    running.finish().exits(0);
    assert_has(&world.ask("trunk-question", &["--resume", &id]).stderr, &["resumed since"]);
    assert_has(&world.model.last().text, &["finished-question", "Do it.", "trunk-question"]);
    assert_lacks(&world.model.last().text, "branch-question");
}

#[test]
fn damage_and_newer_records_are_named_and_the_rest_loads() {
    let world = World::new();
    world.act([bash("echo early"), say("last-answer")]);
    let (log, text) = (world.log(), world.read(world.log()));
    let mut lines: Vec<_> = text.lines().map(|line| line.as_bytes().to_vec()).collect();
    lines[2].splice(..0, [0; 40]);
    lines.insert(4, b"\xff{ not a record".to_vec());
    lines.insert(5, br#"{"seq":4,"ts":"2027-01-01T00:00:00Z","type":"teleported"}"#.to_vec());
    let damaged = lines.join(&b'\n');
    world.write(&log, &damaged);
    let done = world.ask("Go on.", &["--continue"]);
    assert_has(&done.stderr, &["line 3 ", "line 5 is damaged", "line 6", "teleported"]);
    assert_has(&world.model.last().text, &["Do it.", "early", "last-answer"]);
    assert_eq!(fs::read(log).unwrap(), damaged);
}

#[test]
fn a_missing_parent_is_a_warning_and_a_newer_format_or_unknown_id_an_error() {
    let world = World::new();
    world.ask("lost-question", &[]);
    let (parent, parent_id) = (world.log(), world.session_id());
    world.ask("kept-question", &["--continue"]);
    fs::remove_file(parent).unwrap();
    assert_has(&world.ask("Go on.", &["--continue"]).stderr, &[&parent_id, "missing"]);
    assert_has(&world.model.last().text, &["You are biu", "kept-question"]);

    assert_has(
        &world.biu(&["-p", "x", "--resume", &parent_id]).exits(1).stderr,
        &[&parent_id, "--continue"],
    );
    world.write(world.log(), world.read(world.log()).replace("\"format\":1", "\"format\":99"));
    assert_has(&world.biu(&["-p", "x", "--continue"]).exits(1).stderr, &["format 99", "Upgrade"]);
}

#[test]
fn a_log_that_is_its_own_parent_does_not_hang() {
    let world = World::new();
    world.ask("First.", &[]);
    let parent = format!("\"parent\":{},\"biu\"", json!({"id": world.session_id(), "seq": 1}));
    world.write(world.log(), world.read(world.log()).replacen("\"biu\"", &parent, 1));
    world.ask("Second.", &["--continue"]);
    assert_eq!(world.model.last().text.matches("First.").count(), 1);
}

#[test]
fn a_full_disk_is_named_at_once_and_no_unrecorded_change_is_made() {
    let world = World::new();
    let write = json!({"file_path": "late.txt", "content": "x"});
    world.model.script([bash("seq 5000")
        .and("Write", write)
        .and("Bash", json!({"command": "touch late"}))]);
    let done = world.biu_with_file_limit(16, &["-p", "Do it.", ALLOW, "--json"]).exits(1);
    assert_has(&done.stderr, &["cannot write the session log", "Free some space"]);
    assert_eq!(done.closing()["type"], "RUN_ERROR");
    assert!(!world.has("late.txt") && !world.has("late"));
    assert_lacks(&world.ask("Go on.", &["--continue"]).stderr, "damaged");
    assert_eq!(world.model.last().results().len(), 3);
}

#[test]
fn wherever_the_disk_fills_the_run_ends_with_one_error_and_resumes() {
    for kib in 0..10 {
        let world = World::new();
        world.model.script(vec![say("Step.").and("Bash", json!({"command": "echo x"})); 30]);
        let done = world.biu_with_file_limit(kib, &["-p", "Do it.", ALLOW, "--json"]).exits(1);
        assert_has(done.closing()["message"].as_str().unwrap(), &["cannot write the session log"]);
        if kib == 0 {
            assert!(world.logs().is_empty());
            continue;
        }
        world.model.script([]);
        world.ask("Go on.", &["--continue"]);
        let shown = done.events("TEXT_MESSAGE_CONTENT").len();
        assert_eq!(world.model.last().text.matches("Step.").count(), shown);
    }
}

#[test]
fn no_loss_of_history_goes_unnamed() {
    let world = World::new();
    world.ask("an-older-conversation", &[]);
    world.ask("damaged-question", &[]);
    let first = world.log();
    world.write(&first, world.read(&first).replace("\"user_message\"", "?"));
    assert_has(&world.ask("Go on.", &["--continue"]).stderr, &["line 3 is damaged"]);
    assert_lacks(&world.model.last().text, "an-older-conversation");

    let tip = world.session_id();
    world.write(&first, world.read(&first).split_inclusive('\n').take(2).collect::<String>());
    assert_has(&world.ask("Go on.", &["--resume", &tip]).stderr, &["records 3 to", "missing"]);
}
