//! Write, Edit and MultiEdit.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use biu_events::BlobStore;
use serde_json::{Value, json};

use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn write(path: &str, content: &str) -> Reply {
    call("Write", json!({"file_path": path, "content": content}))
}

fn errors(results: &[(String, bool)]) -> Vec<usize> {
    (0..results.len()).filter(|&n| results[n].1).collect()
}

#[test]
fn each_change_is_logged_with_what_is_needed_to_take_it_back() {
    let world = World::new();
    fs::set_permissions(world.write("a.txt", "one\n"), PermissionsExt::from_mode(0o640)).unwrap();
    let results = world.act([read("a.txt"), edit("a.txt", "one", "two"), write("new/b.txt", "é")]);
    assert_eq!(results[1].0, "Replaced 1 occurrence in a.txt.\n@@ -1 +1 @@\n-one\n+two");
    assert_eq!(results[2].0, "Wrote 2 bytes to new/b.txt.");

    let contents = |state: &Value| {
        let hash = state["hash"].as_str().unwrap();
        let stored = BlobStore::new(world.home.join(".biu/blobs")).get(hash.parse().unwrap());
        String::from_utf8(stored.unwrap()).unwrap()
    };
    let [edited, folder, created] = &world.records("file_changed")[..] else {
        panic!("not three changes")
    };
    assert_eq!(
        [contents(&edited["before"]), contents(&edited["after"]), contents(&created["after"])],
        ["one\n", "two\n", "é"]
    );
    assert_eq!([&edited["before"]["mode"], &edited["after"]["mode"]], [0o640, 0o640]);
    assert_eq!([&folder["after"]["kind"], &created["before"]["kind"]], ["directory", "absent"]);
    assert_eq!(created["path"], json!(world.project.join("new/b.txt")));
    assert_eq!(
        created["after"]["mode"],
        world.project.join("new/b.txt").metadata().unwrap().mode() & 0o777
    );
}

#[test]
fn other_encodings_keep_every_other_byte_or_are_refused() {
    let world = World::new();
    let utf16: Vec<u8> = "\u{feff}one\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (latin, wide) = (world.write("latin", b"caf\xe9 one\n"), world.write("wide", &utf16));
    let results = world.act([
        read("latin"),
        edit("latin", "one", "two"),
        write("latin", "caf\u{fffd} three\n"),
        read("wide"),
        edit("wide", "o", "x"),
    ]);
    assert_eq!(errors(&results), [2, 3, 4]);
    assert_eq!(
        [fs::read(latin).unwrap(), fs::read(wide).unwrap()],
        [b"caf\xe9 two\n".to_vec(), utf16]
    );
}

#[test]
fn a_whole_file_write_neither_adds_nor_drops_a_bom_or_crlf() {
    let world = World::new();
    world.write("windows", "\u{feff}a\r\n\tb\r\n");
    world.write("unix", "a\n");
    let results = world.act([
        read("windows"),
        write("windows", "c\n\td\n"),
        read("unix"),
        write("unix", "\u{feff}c\n"),
    ]);
    assert_eq!(results[0].0, "     1\ta\n     2\t\tb\n");
    assert_eq!([world.read("windows"), world.read("unix")], ["\u{feff}c\r\n\td\r\n", "c\n"]);
}

#[test]
fn links_mode_owner_and_attributes_survive() {
    let world = World::new();
    let file = world.write("real/run.sh", "one");
    world.sh("chmod 2750 real/run.sh; ln -s real/run.sh soft; echo one > first; ln first second");
    // These two take root, and a file system that has attributes.
    let _ = std::os::unix::fs::chown(&file, Some(1234), Some(5678));
    let _ = xattr::set(&file, "user.colour", b"blue");
    let facts = || {
        let metadata = file.metadata().unwrap();
        (metadata.mode(), metadata.uid(), metadata.gid(), xattr::get(&file, "user.colour").ok())
    };
    let before = facts();
    world.act([read("soft"), edit("soft", "one", "two"), read("first"), write("first", "2")]);
    assert_eq!([world.read(&file), world.read("second")], ["two", "2"]);
    assert_eq!(facts(), before);
    assert!(world.project.join("soft").is_symlink());
    assert_eq!(fs::read_dir(world.project.join("real")).unwrap().count(), 1);
}

#[test]
fn only_the_version_that_was_last_seen_is_changed_also_after_a_resume() {
    let world = World::new();
    world.write("a", "one\n");
    world.write("b", "one\n");
    let results = world.act([write("a", "blind"), read("a"), read("b")]);
    assert_has(&results[0].0, &["Read it first"]);
    world.sh("echo theirs >> a; touch -t 200101010000 b");
    world.model.script([edit("a", "one", "two"), edit("b", "one", "two")]);
    world.ask("Go on.", &["--continue", ALLOW]);
    assert_has(&world.model.last().results()[3].0, &["has changed since you read it"]);
    assert_eq!([world.read("a"), world.read("b")], ["one\ntheirs\n", "two\n"]);
}

#[test]
fn edits_apply_in_order_and_a_multi_edit_is_all_or_nothing() {
    let world = World::new();
    world.write("a", "1 1\n");
    let step = |old: &str, new: &str| json!({"file_path": "a", "old_string": old, "new_string": new, "replace_all": true});
    let results = world.act([
        read("a").and("Edit", step("1", "2")).and("Edit", step("2", "3")),
        call("MultiEdit", json!({"file_path": "a", "edits": [step("3", "4"), step("4", "5")]})),
        call(
            "MultiEdit",
            json!({"file_path": "a", "edits": [step("5", "6"), step("absent", "7")]}),
        ),
        edit("a", "", "8"),
        edit("missing", "a", "b"),
    ]);
    assert_eq!(errors(&results), [4, 5, 6]);
    assert_has(&results[3].0, &["4 occurrences"]);
    assert_has(&results[4].0, &["edit 2 of 2"]);
    assert_eq!(world.read("a"), "5 5\n");
}

#[test]
fn a_change_that_cannot_be_stored_is_not_made_and_the_user_is_told() {
    let world = World::new();
    let old = incompressible(200_000) + "\n-end-\n";
    world.write("big", &old);
    world.model.script([
        call("Read", json!({"file_path": "big", "limit": 1})),
        edit("big", "-end-", "new"),
    ]);
    let done = world.biu_with_file_limit(64, &["-p", "Go.", ALLOW]).exits(0);
    assert_has(&done.stderr, &["big was not changed", "cannot be stored"]);
    assert_eq!(world.read("big"), old);
    assert!(world.records("file_changed").is_empty());
}

#[test]
fn a_write_that_fails_leaves_the_old_contents_whole() {
    let world = World::new();
    let old = "x\n".repeat(100_000) + "end\n";
    let script =
        || [call("Read", json!({"file_path": "big", "limit": 1})), edit("big", "end", "new")];
    // The first run stores both blobs, so that in the second only the file's own write can fail.
    world.write("big", &old);
    world.act(script());
    world.write("big", &old);
    world.model.script(script());
    world.biu_with_file_limit(64, &["-p", "Go.", ALLOW]).exits(0);
    assert_has(&world.model.last().results()[1].0, &["big was not changed", "too large"]);
    assert_eq!(world.read("big"), old);
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 1);
}
