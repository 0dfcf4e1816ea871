//! Undo without tracing: what a scan is sure of, and what it leaves to the user.

use std::fs;

use super::{background, during, open_session, say_to};
use crate::support::*;

#[test]
fn an_unsure_change_is_named_and_goes_only_when_it_is_asked_for() {
    let world = World::new().scanned();
    world.sh("echo old | tee mine other tested.py; mkdir gone; touch gone/f");
    let command = "rm -r gone; mkdir -p new/deep; sh -c : pytest tested.py; cat mine; sleep 1";
    during(&world, command, || world.sh("echo saved | tee mine other tested.py"));
    let report = world.go_on("/undo").exits(0).stdout;
    assert_has(
        &report,
        &["gone/f", "perhaps not by it", "mine", "other", "tested.py", "`/undo --all`"],
    );
    assert!(world.has("gone/f") && !world.has("new"));
    assert_eq!([world.read("mine"), world.read("tested.py")], ["saved\n", "saved\n"]);

    world.go_on("/undo --take other").exits(0);
    assert_eq!([world.read("mine"), world.read("other")], ["saved\n", "old\n"]);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["nothing to undo"]);
    world.go_on("/undo --all").exits(0);
    assert_eq!(world.read("mine"), "old\n");
}

#[test]
fn a_quick_command_is_no_longer_sure_while_another_session_is_at_work() {
    let world = World::new().scanned();
    during(&world, "true", || {
        world.model.script_for("Quick.", [bash("for f in unnamed; do touch $f; done")]);
        world.ask("Quick.", &[ALLOW]);
        assert_has(
            &world.go_on("/undo").exits(0).stdout,
            &["Quick.", "perhaps not by it", "unnamed"],
        );
    });
    assert!(world.has("unnamed"));
}

#[test]
fn half_of_a_move_is_not_taken_back() {
    let world = World::new().scanned();
    world.write("precious", "only copy");
    world.turn("Go.", [bash("f=precious; cp $f copy; rm $f; sleep 1")]);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["perhaps not by it", "copy", "precious"]);
    assert_eq!(world.read("copy"), "only copy");
}

#[tokio::test]
async fn edits_between_turns_survive_while_a_server_runs() {
    for world in World::both_ways() {
        world.write("mine", "old");
        let mut session = open_session(&world);
        let first =
            say_to(&mut session, &world, vec![background("sh -c 'sleep 600'; touch never")]).await;
        world.write("mine", "before the turn");
        say_to(&mut session, &world, vec![create("agents"), bash("touch commands")]).await;
        world.sh("echo after the turn > mine; touch new");
        session.command("/undo").await;
        session.command(&format!("/rewind {first}")).await;
        assert!(!world.has("agents") && !world.has("commands") && world.has("new"));
        assert_eq!(world.read("mine"), "after the turn\n");
        session.handle.op(biu_events::Op::Close).await.unwrap();
    }
}

#[test]
fn the_only_copy_of_what_came_from_an_uncovered_place_is_never_removed() {
    let world = World::new().scanned();
    world.sh("mkdir node_modules ../photos; touch node_modules/x ../y ../photos/1; sleep 0.05");
    world.turn("Go.", [bash("sleep 0.02; mv node_modules/x ../y ../photos .")]);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["Left as", "photos", "x ", "y "]);
    assert!(world.has("x") && world.has("y") && world.has("photos/1"));
}

#[test]
fn a_file_that_only_looks_old_is_removed_and_one_moved_in_under_a_new_name_is_not() {
    let world = World::new().scanned();
    world.sh("mkdir ../from; cd ../from; touch a b; tar cf all.tar a; sleep 0.05");
    world.turn("Go.", [bash("sleep 0.02; tar xf ../from/all.tar; cp -p ../from/a copy")]);
    world.go_on("/undo").exits(0);
    assert!(!world.has("a") && !world.has("copy"));
    world.turn("Go.", [bash("sleep 0.02; f=../from/b; mv $f renamed")]);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["Left as", "renamed"]);
    assert!(world.has("renamed"));
}

/// A mount gives the folder its old name as well, as a file system that ignores case would.
#[cfg(target_os = "linux")]
#[test]
fn a_folder_whose_old_name_still_leads_to_it_is_not_removed() {
    let mut world = World::new().scanned();
    world.write("src/a", "mine");
    world.turn("Go.", [bash("mv src Src")]);
    world.sh("mkdir src");
    let [new, old] = ["Src", "src"].map(|name| world.project.join(name).display().to_string());
    world.wrapper =
        ["bwrap", "--dev-bind", "/", "/", "--bind", &new, &old].map(str::to_owned).into();
    if !wrapper_works(&world) {
        return;
    }
    assert_has(&world.go_on("/undo").exits(1).stdout, &["the same file as"]);
    assert_eq!(world.read("Src/a"), "mine");
}

/// macOS has no `/proc`, and neither have some containers.
#[cfg(target_os = "linux")]
#[test]
fn without_proc_commands_run_end_and_are_undone() {
    let mut world = World::new();
    world.wrapper = "bwrap --dev-bind / / --tmpfs /proc".split(' ').map(str::to_owned).collect();
    if !wrapper_works(&world) {
        return;
    }
    world.write("old", "kept\n");
    let server = serde_json::json!({"command": "echo $$ > ../pid; exec sleep 600", "run_in_background": true});
    let results = world.act([
        bash("ls /proc; rm old; echo made > by-command"),
        create("by-tool"),
        call("Bash", server),
        bash("until [ -s ../pid ]; do sleep 0.01; done"),
    ]);
    assert!(results.iter().all(|(_, is_error)| !is_error), "{results:?}");
    assert_lacks(&results[0].0, "self");
    let status = format!("/proc/{}/status", world.read("../pid").trim());
    wait_until("the background task has ended", || {
        fs::read_to_string(&status).map_or(true, |status| status.contains("zombie"))
    });
    world.go_on("/undo").exits(0);
    assert_eq!(world.read("old"), "kept\n");
    assert!(!world.has("by-command") && !world.has("by-tool"));
    world.go_on("/redo").exits(0);
    assert!(!world.has("old") && world.has("by-command") && world.has("by-tool"));
}

#[test]
fn in_a_home_folder_the_store_and_a_crowded_folder_are_left_out() {
    let mut world = World::new().scanned();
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
    let world = World::new().scanned();
    world.write("big", incompressible(200_000));
    world.model.script([bash("rm big"), bash("ls")]);
    let done = world.biu_with_file_limit(64, &["-p", "Go.", ALLOW]).exits(0);
    assert_has(&done.stderr, &["cannot be saved for undo"]);
    assert_eq!(world.model.last().results()[1].0, "big\n");
    world.sh(r#"left=$(find ~/.biu/blobs -type f); test -z "$left""#);
}

/// Returns whether biu starts inside bubblewrap. Where the sandbox must be tested, it fails the test if not.
#[cfg(target_os = "linux")]
fn wrapper_works(world: &World) -> bool {
    let works = world.command(&["--version"]).output().is_ok_and(|trial| trial.status.success());
    assert!(works || std::env::var_os("BIU_TEST_SANDBOX").is_none(), "bubblewrap does not work");
    works
}
