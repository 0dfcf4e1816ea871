//! What a restore does to the files, the conversation and the background tasks.

use std::fs;

use biu_events::{Op, RestoreAction, RestoreRequest, Submission};
use rustix::process::Signal;
use serde_json::json;

use super::{background, lines, open_session, say_to};
use crate::support::*;

#[test]
fn all_that_a_command_does_goes_and_comes_back_under_any_name() {
    for world in World::both_ways() {
        // The file systems of macOS refuse a name that is not UTF-8.
        let accent = if cfg!(target_os = "macos") { r"\303\251" } else { r"\351" };
        world.sh(&
        r#"mkdir -p gone/deep empty was-folder ro; for f in a b same gone/deep/f was-folder/f was-file ro/f; do echo 1234 > $f; done
        ln -s a link; chmod 700 gone/deep; printf '\0\377' > "$(printf 'caf\351\nx')"; cp -p same ../stamp"#.replace(r"\351", accent),
    );
        let before = world.tree();
        world.turn(
        "Wreck it.",
        [bash(
            r#"mv a moved; chmod 755 b; rm -r gone empty was-folder was-file caf*; ln -sfn b link; ln -s .. was-folder
            mkdir was-file; touch was-file/f ro/new; chmod 555 ro; echo 4321 > same; touch -r ../stamp same"#,
        )],
    );
        let after = world.tree();
        let done = world.go_on("/undo").exits(0);
        assert_has(&done.stdout, &["Wreck it.", r"caf\xe9\nx"]);
        assert_eq!(world.tree(), before);
        assert!(!world.has("../f"));
        world.go_on("/redo").exits(0);
        assert_eq!(world.tree(), after);
        world.sh("chmod 755 ro");
    }
}

#[test]
fn undo_goes_further_back_each_time_and_redo_retraces_it() {
    let (world, mut trees) = (World::new(), Vec::new());
    for replies in [bash("echo 1 > a"), create("new/b"), bash("echo 3 >> a; rm -r new")] {
        trees.push(world.tree());
        world.turn("Change.", [replies]);
        world.turn("Nothing is left of this.", [bash("touch tmp"), bash("rm tmp")]);
    }
    trees.push(world.tree());
    for (command, expected) in
        [2, 1, 0, 0].map(|n| ("/undo", n)).into_iter().chain([1, 2, 3, 3].map(|n| ("/redo", n)))
    {
        world.go_on(command).exits(0);
        assert_eq!(world.tree(), trees[expected], "{command} to {expected}");
    }
    world.go_on("/undo").exits(0);
    assert_eq!(world.tree(), trees[2]);
}

#[test]
fn a_turn_that_changed_nothing_touches_nothing_and_a_dry_run_leaves_no_log() {
    let world = World::new();
    let first = world.turn("first-question", [bash("touch early")]);
    let talk = world.turn("second-question", [bash("ls | wc -l")]);
    assert!(world.records("snapshot_taken").is_empty() && world.records("file_touched").is_empty());
    world.write("mine", "");
    assert_has(
        &world.go_on("/rewind").stdout,
        &[&first, "first-question", "early", &talk, "no changes"],
    );
    assert_has(
        &world.go_on(&format!("/rewind {talk}")).exits(0).stdout,
        &["no file has to change"],
    );
    assert_has(
        &world.go_on(&format!("/rewind {first} --dry-run")).exits(0).stdout,
        &["would remove", "early"],
    );
    assert_eq!((world.logs().len(), world.tree().len()), (2, 2));
    assert_has(&world.go_on("/rewind 0000").exits(1).stderr, &["no message 0000"]);
    world.go_on("/undo --conversation").exits(2);
    world.biu(&["--rewind-files", &first]).exits(2);
}

#[test]
fn the_users_edits_are_merged_and_a_conflict_waits_for_a_second_try() {
    for world in World::both_ways() {
        let crlf = |text: String| [b"\xe9\r\n", text.replace('\n', "\r\n").as_bytes()].concat();
        world.write("shared", crlf(lines()));
        world.write("contested", "old\n");
        world.turn("Go.", [bash("sed -i 's/line 2\r/agent\r/' shared; chmod +x shared; echo agent > contested; mkdir d; touch d/agents")]);
        world.sh(
        "sed -i 's/line 18/user/' shared; chmod o-r shared; echo user > contested; touch d/users",
    );
        let done = world.go_on("/undo").exits(1);
        assert_has(
            &done.stdout,
            &["merged", "shared", "Left as they are", "contested", "conflict", "d ", "other files"],
        );
        assert_has(&done.stderr, &["not restored: contested"]);
        assert_eq!(
            fs::read(world.project.join("shared")).unwrap(),
            crlf(lines().replace("line 18", "user"))
        );
        assert_eq!(world.tree()[std::path::Path::new("shared")].0 & 0o107, 0);
        assert!(
            world.read("contested") == "user\n" && world.has("d/users") && !world.has("d/agents")
        );

        world.write("contested", "agent\n");
        world.go_on("/undo").exits(0);
        assert_eq!(world.read("contested"), "old\n");
    }
}

#[test]
fn a_file_whose_old_place_is_taken_stays_where_it_was_moved() {
    for world in World::both_ways() {
        world.write("a", "precious\n");
        world.turn("Go.", [bash("mv a b; echo more >> b")]);
        assert_has(&world.go_on("/undo --keep a --dry-run").exits(1).stdout, &["moved here"]);
        world.write("a", "newer\n");
        assert_has(&world.go_on("/undo").exits(1).stdout, &["conflict", "moved here"]);
        assert_eq!([world.read("a"), world.read("b")], ["newer\n", "precious\nmore\n"]);
    }
}

#[test]
fn a_backup_that_was_made_by_renaming_goes() {
    for world in World::both_ways() {
        world.sh("mkdir d; echo old | tee a d/f; sleep 0.05");
        let before = world.tree();
        world.turn("Go.", [bash("sed -i.bak s/absent/x/ a; mv d d.old; cp -R d.old d")]);
        world.go_on("/undo").exits(0);
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn keep_leaves_a_path_out_and_a_misspelt_one_stops_the_restore() {
    let world = World::new();
    let uuid = world.turn("Go.", [bash("touch a 'my save'; mkdir d; touch d/f")]);
    let rewind = |kept: &str| {
        world.biu(&["--continue", "--rewind-files", &uuid, "--keep", kept, "--keep=./d/"])
    };
    assert_has(&rewind("my svae").exits(2).stderr, &["my svae"]);
    assert!(world.has("a"));
    rewind("my save").exits(0);
    assert!(!world.has("a") && world.has("my save") && world.has("d/f"));
    assert_has(&world.go_on("/undo").exits(0).stdout, &["nothing to undo"]);
}

#[test]
fn a_restore_never_writes_through_a_link_that_has_taken_a_folders_place() {
    for world in World::both_ways() {
        world.write("d/deleted", "ours");
        world.turn("Go.", [bash("rm d/deleted; echo agent > d/made")]);
        world.sh("mv d ../elsewhere; ln -s ../elsewhere d");
        assert_has(&world.go_on("/undo").exits(1).stderr, &["d/deleted"]);
        assert!(world.has("../elsewhere/made") && !world.has("../elsewhere/deleted"));
    }
}

#[test]
fn the_conversation_and_its_task_list_go_back_and_return_with_redo() {
    let world = World::new();
    let todo =
        |content| call("TodoWrite", json!({"todos": [{"content": content, "status": "pending"}]}));
    world.turn("kept-question", [todo("early-task").thinking("signed")]);
    let uuid = world
        .turn("regretted-question", [todo("late-task").thinking("signed too"), bash("touch a")]);
    world.go_on(&format!("/rewind {uuid} --conversation")).exits(0);
    assert_has(&world.go_on("/todo").stdout, &["early-task"]);
    world.go_on("/redo").exits(0);
    assert_has(&world.go_on("/todo").stdout, &["late-task"]);
    world.turn("Again.", []);
    assert_has(
        &world.model.last().text,
        &["kept-question", "regretted-question", "signed too", "Again."],
    );
    assert!(world.has("a"));

    world.go_on(&format!("/rewind {uuid} --conversation")).exits(0);
    world.turn("other-question", []);
    assert_has(&world.model.last().text, &["kept-question", "signed", "other-question"]);
    assert_lacks(&world.model.last().text, "regretted");
    assert_has(&world.go_on("/redo").exits(0).stdout, &["has gone on"]);
    world.turn("Last.", []);
    assert_has(&world.model.last().text, &["other-question", "brought back", ": a.", "Last."]);
}

#[tokio::test]
#[cfg_attr(not(native_linux), ignore = "it needs tracing")]
async fn a_live_session_restores_only_between_turns_and_stops_its_background_tasks_first() {
    let world = World::new();
    world.settings(json!({"permissions": {"allow": ["Bash", "Edit", "Write"]}}));
    world.write("a", "old\n");
    let command = "echo task >> a; echo $$ > pid; while :; do echo more >> log; sleep 0.01; done";
    let waiting = "until [ -e ../go ]; do sleep 0.01; done";
    world.model.script([
        call("Bash", json!({"command": command, "run_in_background": true})),
        bash(waiting),
        create("b"),
    ]);
    let mut frontend = Frontend::open(&world, None);
    frontend.submit("Go.", biu_events::Delivery::Steer).await;
    frontend.until(|event| matches!(event, biu_events::Event::TaskStarted { .. })).await;
    let undo =
        biu_events::Op::Submit(Submission::typed("/undo".into(), biu_events::Delivery::Steer));
    assert_has(&frontend.handle.op(undo).await.unwrap_err().message, &["until the turn has ended"]);
    let pid = world.wait_for_line("pid");
    world.write("../go", "");
    frontend.turn_end().await;
    assert_has(&frontend.command("/undo").await, &["were stopped first"]);
    assert!(!is_running(&pid));
    assert_eq!((world.tree().len(), world.read("a")), (1, "old\n".into()));
}

/// A crash between an edit's record and its rename leaves this, and so does an editor's own undo.
#[test]
fn earlier_changes_go_although_the_last_ones_are_not_in_the_file() {
    let version = |word: &str| lines().replace("line 2\n", &format!("{word}\n"));
    let write = |word| call("Write", json!({"file_path": "f", "content": version(word)}));
    let own_line = |text: String| text + "mine\n";
    for (left, expected) in [
        (version("third"), lines()),
        (version("second"), lines()),
        (own_line(version("third")), own_line(lines())),
    ] {
        let world = World::new();
        world.write("f", lines());
        world.turn("Go.", [read("f"), write("second"), write("third"), write("fourth")]);
        world.write("f", left);
        world.go_on("/undo").exits(0);
        assert_eq!(world.read("f"), expected);
    }
}

#[test]
fn a_restore_that_a_crash_cut_short_is_finished_by_the_next() {
    let world = World::new();
    world.sh("echo old | tee a b");
    world.turn("Go.", [bash("echo new | tee a b")]);
    world.go_on("/undo").exits(0);
    let log = world.read(world.log());
    world.write(
        world.log(),
        log.split_inclusive('\n')
            .take_while(|line| !line.contains("news_added"))
            .collect::<String>(),
    );
    world.write("b", "new\n");
    world.go_on("/undo").exits(0);
    assert_eq!([world.read("a"), world.read("b")], ["old\n", "old\n"]);
    (0..2).for_each(|_| drop(world.go_on("/redo").exits(0)));
    assert_eq!([world.read("a"), world.read("b")], ["new\n", "new\n"]);
}

#[test]
fn a_restore_that_is_killed_leaves_each_path_as_it_was_or_as_it_should_be() {
    let world = World::new();
    world.sh("for n in $(seq 300); do mkdir d$n; echo $n > d$n/f; echo $n > f$n; done");
    let before = world.tree();
    world.turn("Go.", [bash("rm -r d*; for f in f*; do ln -sf nowhere $f; done")]);
    // Without tracing, the changes of so slow a command are unsure.
    let running = world.start(&["--continue", "--prompt", "/undo --all"]);
    wait_until("it is under way", || world.has("d150"));
    running.crash();
    world.go_on("/undo --all").exits(0);
    assert_eq!(world.tree(), before);
}

#[test]
fn a_project_that_has_moved_is_not_made_anew_unasked() {
    let mut world = World::new();
    world.write("a", "old");
    world.turn("Go.", [bash("rm a")]);
    world.sh("mv ../project ../moved");
    let old = std::mem::replace(&mut world.project, world.home.join("../moved"));
    let done = world.biu(&["--resume", &world.session_id(), "-p", "/undo"]).exits(1);
    assert_has(&done.stderr, &["project", "is gone", "--force"]);
    assert!(!old.exists());
}

#[test]
fn a_rewind_that_needs_a_lost_record_refuses() {
    let world = World::new().scanned();
    let uuid = world.turn("Go.", [bash("touch a b")]);
    world.write(world.log(), world.read(world.log()).replacen("\"file_changed\"", "\0\0", 1));
    assert_has(&world.go_on(&format!("/rewind {uuid}")).exits(1).stderr, &["damaged", "--force"]);
    assert_eq!(world.tree().len(), 2);
    world.go_on(&format!("/rewind {uuid} --force")).exits(0);
    assert_eq!(world.tree().len(), 1);
}

#[test]
fn a_session_that_was_resumed_since_is_followed_to_its_tip() {
    let world = World::new();
    let (uuid, first) = (world.turn("One.", [bash("touch a")]), world.session_id());
    world.turn("Two.", [bash("touch b")]);
    let rewind = || world.biu(&["--rewind-files", &uuid, "--resume", &first]);
    assert_has(&rewind().exits(0).stdout, &["went on as"]);
    assert!(world.tree().is_empty());
    let tip = world.session_id();
    world.ask("Three.", &["--resume", &first]);
    let done = rewind().exits(1);
    [tip, world.session_id()]
        .iter()
        .for_each(|tip| assert_has(&done.stderr, &["several branches", tip]));
}

#[tokio::test]
async fn an_unlogged_session_can_undo_and_keeps_nothing() {
    let world = World::new();
    world.write("a", "old");
    world.settings(json!({"permissions": {"allow": ["Bash"]}}));
    world.model.script([bash("rm a")]);
    let mut frontend = Frontend::with(&world, |options| options.no_log = true);
    frontend.submit("Go.", biu_events::Delivery::Steer).await;
    frontend.turn_end().await;
    assert!(!world.has("a"));
    frontend.command("/undo").await;
    assert_eq!(world.read("a"), "old");
    assert!(world.logs().is_empty() && !world.has(world.home.join(".biu/blobs")));
}

#[tokio::test]
#[cfg_attr(not(native_linux), ignore = "it needs tracing")]
async fn a_restore_stops_only_the_tasks_that_wrote_its_files() {
    let world = World::new();
    let mut session = open_session(&world);
    let task =
        |name: &str, work: &str| background(&format!("{work}; echo $$ > ../{name}; sleep 600"));
    let first = say_to(&mut session, &world, vec![task("server", "echo up >> server.log")]).await;
    let server = world.wait_for_line("../server");
    let second = vec![task("builder", "touch built"), task("idler", "true"), create("b")];
    say_to(&mut session, &world, second).await;
    let (builder, idler) = (world.wait_for_line("../builder"), world.wait_for_line("../idler"));

    let request = RestoreRequest::new(RestoreAction::Undo, None);
    let reply = session.handle.op(Op::Restore(request)).await.unwrap();
    assert!(matches!(reply, biu_events::Reply::WorkStarted { .. }), "{reply:?}");
    assert_eq!(session.turn_end().await, biu_events::TurnEnd::Answered);
    assert!(!world.has("b") && !world.has("built") && world.has("server.log"));
    assert_eq!([&server, &builder, &idler].map(|pid| is_running(pid)), [true, false, true]);

    session.command(&format!("/undo {first}")).await;
    assert!(!world.has("server.log") && !is_running(&server));
    session.handle.op(Op::Close).await.unwrap();
}

#[test]
fn an_interrupted_restore_says_how_far_it_got_and_the_same_command_finishes_it() {
    let world = World::new();
    (0..6000).for_each(|n| drop(world.write(format!("tree/{}/{n}", n / 100), n.to_string())));
    let before = world.tree();
    world.turn("Go.", [bash("rm -r tree")]);
    let running = world.start_with("/undo", &["--continue"]);
    wait_until("it is under way", || world.has("tree/0/0"));
    running.signal(Signal::INT);
    let done = running.finish().exits(130);
    if world.tree() != before {
        assert_has(&done.stdout, &["Stopped after", "of 6061 paths", "`/undo` again"]);
        world.go_on("/undo").exits(0);
    }
    assert_eq!(world.tree(), before);
    assert_eq!(
        world.all_records("restore_started").len(),
        world.all_records("restore_ended").len()
    );
    world.go_on("/redo").exits(0);
    assert!(world.tree().is_empty());
}

#[test]
fn a_long_report_puts_source_files_first_and_sums_up_folders() {
    let world = World::new();
    world.write(".gitignore", "build\n");
    world.write("src/main.c", "old");
    let command =
        "mkdir build gen; for n in $(seq 300); do echo > build/$n.o; echo > gen/$n.c; done";
    world.turn("Go.", [bash(&format!("{command}; echo new > src/main.c"))]);
    let rows = ["gen/ (301 paths)", "src/main.c", "build/ (301 paths)"];
    assert_has(&world.go_on("/rewind").stdout, &rows);
    assert_eq!(world.go_on("/undo --dry-run --list").stdout.matches("would").count(), 603);
    let report = world.go_on("/undo").exits(0).stdout;
    assert_has(&report, &rows);
    assert_eq!(report.lines().count(), 5, "{report}");
}

#[test]
fn a_deep_tree_goes_and_comes_back() {
    let world = World::new();
    world.write(format!("{}f", "d/".repeat(800)), "deep");
    world.turn("Go.", [bash("mv d e"), bash("rm -r e")]);
    world.go_on("/undo").exits(0);
    assert_eq!(world.read(format!("{}f", "d/".repeat(800))), "deep");
    assert!(!world.has("e"));
}
