//! `biu replay` and `biu demo`.

use std::fs;

use serde_json::json;

use crate::support::*;

/// A session of two logs that edits, creates and runs, partly by absolute path.
fn recorded() -> World {
    let world = World::new();
    let (file, project) = (world.write("a.txt", "one\n"), world.project.display());
    world.act([
        read("a.txt"),
        call("Edit", json!({"file_path": file, "old_string": "one", "new_string": "two"})),
        call("Write", json!({"file_path": "new/b.txt", "content": "b"})),
    ]);
    world.model.script([bash(&format!("cd '{project}' && pwd && cat a.txt && echo x >> count"))
        .and("Bash", json!({"command": "seq 20000"}))]);
    world.ask("Run it.", &["--continue", ALLOW]);
    world.model.script([]);
    world
}

#[test]
fn a_replay_starts_from_the_sessions_start_in_a_copy_and_leaves_no_trace() {
    let world = recorded();
    for session in [world.session_id(), world.log().display().to_string()] {
        let done = world.biu(&["replay", &session, ALLOW]).exits(0);
        assert_has(&done.stdout, &["> Do it.", "Edit(", "> Run it.", "match the recording: all 5"]);
    }
    assert_eq!([world.read("a.txt"), world.read("count")], ["two\n", "x\n"]);
    assert_eq!((world.logs().len(), world.model.sent().len()), (2, 0));
    assert_eq!(fs::read_dir(&world.env["TMPDIR"]).unwrap().count(), 0);
}

#[test]
fn the_copy_starts_without_what_commands_changed() {
    let world = World::new();
    world.sh("mkdir old; echo kept > old/file");
    world.act([bash("ls; cat old/file; mv old new; ln -s new old; ls")]);
    let before = world.tree();
    let done = world.biu(&["replay", &world.session_id(), ALLOW]).exits(0);
    assert_has(&done.stdout, &["kept", "match the recording: all 1"]);
    assert_eq!(world.tree(), before);
}

#[test]
fn here_works_on_the_folder_as_it_is_and_reports_what_differs() {
    let world = recorded();
    let done = world.biu(&[ALLOW, "replay", &world.session_id(), "--here"]).exits(0);
    assert_has(
        &done.stdout,
        &[
            "Differs: Read(a.txt)",
            "-     1\tone\n+     1\ttwo",
            "differ from the recording: 3 of 5",
        ],
    );
    assert_eq!(world.read("count"), "x\nx\n");
}

#[test]
fn the_gate_applies_and_file_tools_cannot_write_outside() {
    let world = World::new();
    let outside = world.home.join("outside.txt");
    std::os::unix::fs::symlink(&world.home, world.project.join("door")).unwrap();
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "x"}));
    world.act([write(outside.to_str().unwrap()), write("door/other.txt"), bash("touch ran")]);
    world.sh("rm ran door/outside.txt door/other.txt");
    let id = world.session_id();
    assert_has(
        &world.biu(&["replay", &id, ALLOW]).exits(0).stdout,
        &["outside the project", "2 of 3"],
    );
    world.biu(&["replay", &id, "--here"]).exits(3);
    assert!(!outside.exists() && !world.has("door/other.txt") && !world.has("ran"));
}

#[test]
fn what_is_no_session_is_named() {
    let world = World::new();
    world.write("notes.txt", "Not a log.\n");
    for session in ["notes.txt", "missing.jsonl", "20260101-000000-00000000"] {
        assert_has(&world.biu(&["replay", session]).exits(1).stderr, &[session]);
    }
}

#[test]
fn the_demo_fixes_a_test_and_undoes_a_deletion_with_real_tools_and_leaves_nothing() {
    let world = World::without_provider();
    let done = world.biu(&["demo"]).exits(0);
    assert_has(&done.stderr, &["recorded", "tools are real"]);
    assert_has(
        &done.stdout,
        &[
            "FAIL  3725",
            "Edit(duration.sh)",
            "ok    3725",
            "Bash(rm *.txt",
            "> /undo",
            "brought back  notes.txt",
            "has no backup",
            "match the recording: all 7",
        ],
    );
    for folder in [&*world.home, &world.project, world.env["TMPDIR"].as_ref()] {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    }
}
