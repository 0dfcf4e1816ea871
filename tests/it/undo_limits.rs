//! What undo does not cover, and that it says so.

use std::fs;

use crate::support::*;

fn sparse(world: &World, name: &str, bytes: u64) {
    fs::File::create(world.write(name, "")).unwrap().set_len(bytes).unwrap();
}

#[test]
fn what_was_not_captured_is_announced_and_never_taken_for_absent() {
    let world = World::new();
    world.write(".gitignore", "\u{feff}build/\r\n*.log\r\n.env\r\n");
    world.sh("mkdir build; touch build/out; echo secret > .env; echo small > small.log; git init -q nested");
    sparse(&world, "huge", 100_000_001);
    sparse(&world, "big.log", 2 << 20);
    world
        .model
        .script([bash("true; touch x"), bash("rm -r build huge big.log small.log .env nested")]);
    let done = world.go_on("Go.").exits(0);
    assert_has(
        &done.stderr,
        &["over 100 MB", "huge", "cannot bring it back: big.log, build, huge, nested/.git\n"],
    );
    assert_eq!(done.stderr.matches("over 100 MB").count(), 1);
    assert_has(
        &world.go_on("/undo").exits(1).stderr,
        &["not restored: big.log, build, huge, nested/.git."],
    );
    assert_eq!([world.read(".env"), world.read("small.log")], ["secret\n", "small\n"]);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["nothing to undo"]);
}

#[test]
fn a_change_of_the_ignore_rules_neither_hides_nor_invents_changes() {
    let world = World::new();
    world.sh("mkdir was-ignored now-ignored; echo old | tee was-ignored/f now-ignored/f; echo was-ignored > .gitignore");
    let before = world.tree();
    world.turn(
        "Go.",
        [bash("echo now-ignored > .gitignore; echo new > now-ignored/f"), bash("touch other")],
    );
    world.go_on("/undo").exits(0);
    assert_eq!(world.tree(), before);
}

#[test]
fn an_uncaptured_folder_that_was_made_stays_and_one_that_was_moved_goes_back() {
    let world = World::new();
    world.sh("mkdir data; echo only-copy > data/f; printf 'data\\nbuild\\n' > .gitignore");
    world.turn("Build.", [bash("mkdir build; touch build/out a")]);
    assert_has(
        &world.go_on("/undo").exits(0).stdout,
        &["Left as they are", "build", "does not cover"],
    );
    assert!(world.has("build/out") && !world.has("a"));

    world.sh("git init -q lib; touch lib/f");
    let before = world.tree();
    world.model.script([bash("mv data renamed; mv lib vendor")]);
    assert_lacks(&world.go_on("Move.").exits(0).stderr, "deleted");
    let after = world.tree();
    world.go_on("/undo").exits(0);
    assert!(world.tree() == before && world.has("lib/.git/HEAD"));
    world.go_on("/redo").exits(0);
    assert!(world.tree() == after && world.has("vendor/.git/HEAD"));
}

#[test]
fn the_only_copy_of_what_came_from_an_uncovered_place_is_never_removed() {
    let world = World::new();
    world.sh("mkdir data ../photos; touch data/x data/kept ../y ../photos/1; printf 'data\n*.db\n' > .gitignore; sleep 0.05");
    sparse(&world, "big.db", 2 << 20);
    world.model.script([
        bash("sleep 0.02; mv data/x ../y ../photos .; mv big.db once; touch ../made"),
        bash("mv once twice; mv y z; mv ../made .; mv data old; mkdir data"),
    ]);
    assert_has(&world.go_on("Go.").exits(0).stderr, &["changed an ignored folder", ": data\n"]);
    assert_has(
        &world.go_on("/undo").exits(1).stdout,
        &["brought back  y", "Left as", "big.db", "photos", "x "],
    );
    ["x", "y", "photos/1", "twice", "old/kept"]
        .iter()
        .for_each(|path| assert!(world.has(path), "{path}"));
    assert!(!world.has("z") && !world.has("made"));
}

#[test]
fn a_new_mode_of_an_uncaptured_file_is_named() {
    let world = World::new();
    sparse(&world, "huge", 100_000_001);
    world.turn("Go.", [bash("chmod 777 huge")]);
    assert_has(&world.go_on("/undo").exits(1).stderr, &["huge"]);
}

#[test]
fn in_a_home_folder_the_store_and_a_crowded_folder_are_left_out() {
    let mut world = World::new();
    world.project = world.home.clone();
    let (first, crowded) = (world.write("crowded/first", ""), world.home.join("crowded"));
    // Links are quicker to make than files, and a file can have only so many.
    let sources = [first, world.write("crowded/second", "")];
    (0..100_000).for_each(|n| fs::hard_link(&sources[n % 2], crowded.join(n.to_string())).unwrap());
    world.model.script([bash("echo new > a; rm crowded/7")]);
    assert_has(
        &world.go_on("Go.").exits(0).stderr,
        &["stopped at its limit", "does not cover", "crowded"],
    );
    let changed: Vec<_> =
        world.records("file_changed").iter().map(|change| change["path"].clone()).collect();
    assert_eq!(changed, [world.home.join("a").to_str().unwrap()]);
}

#[test]
fn a_command_is_not_run_when_the_files_cannot_be_saved() {
    let world = World::new();
    world.write("big", incompressible(200_000));
    world.model.script([bash("rm big"), bash("ls")]);
    let done = world.biu_with_file_limit(64, &["-p", "Go.", ALLOW]).exits(0);
    assert_has(&done.stderr, &["cannot be saved for undo"]);
    assert_eq!(world.model.last().results()[1].0, "big\n");
    world.sh(r#"left=$(find ~/.biu/blobs -type f); test -z "$left""#);
}

#[test]
fn what_a_command_did_is_undone_although_the_store_had_no_room_for_it() {
    let world = World::new();
    world.write("a", "small");
    world.write("../large", incompressible(200_000));
    world.model.script([bash("ln -f ../large a; touch new")]);
    world.biu_with_file_limit(64, &["-p", "Go.", ALLOW]).exits(0);
    world.go_on("/undo").exits(0);
    assert_eq!((&*world.read("a"), world.has("new")), ("small", false));
}

#[test]
fn the_temporary_file_of_an_edit_that_crashed_goes_at_the_next_resume() {
    let world = World::new();
    world.act([create("d/a")]);
    let log = world.read(world.log());
    world.write(
        world.log(),
        log.split_inclusive('\n')
            .take_while(|line| !line.contains("file_changed"))
            .collect::<String>(),
    );
    world.write("d/.biu-partial-x", "half");
    world.go_on("Go on.").exits(0);
    assert!(!world.has("d/.biu-partial-x"));
}

#[test]
fn the_temporary_file_of_another_sessions_edit_is_never_brought_back() {
    let world = World::new();
    world.write(".biu-partial-x", "half");
    world.turn("Go.", [bash("rm .biu-partial-x; touch made")]);
    world.go_on("/undo").exits(0);
    assert!(!world.has(".biu-partial-x") && !world.has("made"));
}

#[test]
fn a_damaged_blob_is_reported_and_an_emptied_store_fills_again() {
    let world = World::new();
    world.sh("echo old-a > a; echo old-b > b");
    world.turn("Go.", [bash("echo new > a; rm b")]);
    fs::write(
        world.blob(world.records("file_changed")[0]["before"]["hash"].as_str().unwrap()),
        "rot",
    )
    .unwrap();
    assert_has(&world.go_on("/undo").exits(1).stdout, &["a ", "missing or damaged"]);
    assert_eq!([world.read("a"), world.read("b")], ["new\n", "old-b\n"]);

    fs::remove_dir_all(world.home.join(".biu/blobs")).unwrap();
    world.turn("Again.", [bash("rm b")]);
    world.go_on("/undo").exits(0);
    assert_eq!(world.read("b"), "old-b\n");
}

#[test]
fn further_working_directories_are_covered_and_other_folders_are_not() {
    let world = World::new();
    world.sh("mkdir ../added ../outside");
    world.model.script([bash("touch ../added/f ../outside/f")]);
    world.ask("Go.", &[ALLOW, "--add-dir", "../added"]);
    world.go_on("/undo").exits(0);
    assert!(!world.has("../added/f") && world.has("../outside/f"));
}
