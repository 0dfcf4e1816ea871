//! A session that travels to another clone.

mod line_endings;
mod secrets;
mod unseen_by_git;

use std::io::Read;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

fn with_commit(world: World) -> World {
    world.sh("seq 20 > a.txt; mkdir gone; echo x > gone/x; echo '#' > run.sh; printf '.env\\nout\\n' > .gitignore");
    world.commit_all();
    world
}

fn clone_of(source: &World) -> World {
    let world = World::new();
    world.sh(&format!("git clone -q '{}' .", source.project.display()));
    world
}

fn export(world: &World) -> PathBuf {
    let bundle = world.home.join("work.biu");
    world.sessions(&[
        "export",
        &world.session_id(),
        "--format",
        "bundle",
        "-o",
        bundle.to_str().unwrap(),
    ]);
    bundle
}

fn import(world: &World, bundle: &std::path::Path) -> Done {
    world.biu(&["sessions", "import", bundle.to_str().unwrap()])
}

fn entries(bundle: &std::path::Path) -> Vec<(String, Vec<u8>)> {
    let mut archive =
        tar::Archive::new(zstd::Decoder::new(std::fs::File::open(bundle).unwrap()).unwrap());
    let mut entries = Vec::new();
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents).unwrap();
        entries.push((entry.path().unwrap().display().to_string(), contents));
    }
    entries
}

/// Returns a copy of the bundle in which the text of the entry `name` is changed.
fn altered(bundle: &std::path::Path, name: &str, change: impl Fn(String) -> String) -> PathBuf {
    let mut archive = tar::Builder::new(Vec::new());
    for (own, mut contents) in entries(bundle) {
        if own.starts_with(name) {
            contents = change(String::from_utf8(contents).unwrap()).into_bytes();
        }
        let mut header = tar::Header::new_ustar();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, own, &contents[..]).unwrap();
    }
    let path = bundle.with_extension("altered");
    std::fs::write(&path, zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap())
        .unwrap();
    path
}

#[test]
fn the_conversation_the_files_and_each_undo_arrive() {
    for source in World::both_ways().map(with_commit) {
        let target = clone_of(&source);
        let committed = target.tree();
        source.turn(
            "first-question",
            [bash("sed -i 2s/.*/agent/ a.txt; rm -r gone; chmod +x run.sh"), say("first-answer")],
        );
        let after_first = source.tree();
        source.turn(
            "Second.",
            [bash("mkdir -p new/deep; printf '\\0\\1' > 'new/deep/é b'; ln -s a.txt link")],
        );
        source.write("mine.txt", "the user's\n");
        assert_eq!(import(&target, &export(&source)).exits(0).stderr, "");
        assert_eq!(target.tree(), source.tree());

        target.turn("Go on.", []);
        assert_has(&target.model.last().text, &["first-question", "first-answer", "has moved"]);
        assert_eq!(target.read("mine.txt"), "the user's\n");
        target.sh("rm mine.txt");
        target.go_on("/undo").exits(0);
        assert_eq!(target.tree(), after_first);
        target.go_on("/undo").exits(0);
        assert_eq!(target.tree(), committed);
        target.go_on("/redo").exits(0);
        assert_eq!(target.tree(), after_first);
    }
}

#[test]
fn local_changes_are_merged_and_a_conflict_changes_nothing() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.turn("Edit.", [bash("sed -i 2s/.*/agent/ a.txt; echo new > b.txt")]);
    let bundle = export(&source);
    target.sh("sed -i 2s/.*/mine/ a.txt");
    let before = target.tree();
    assert_has(&import(&target, &bundle).exits(1).stderr, &["a.txt", "conflict"]);
    assert_eq!((target.tree(), target.logs().len()), (before, 0));
    assert!(!target.home.join(".biu/blobs").exists());

    target.sh("git checkout -q a.txt; sed -i 19s/.*/mine/ a.txt; chmod 664 a.txt");
    import(&target, &bundle).exits(0);
    assert_has(&target.read("a.txt"), &["agent", "mine"]);
    target.go_on("/undo").exits(0);
    assert_has(&target.read("a.txt"), &["1\n2\n", "mine"]);
}

#[test]
fn a_clone_that_lacks_the_commit_is_told_so() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.sh("echo more > more.txt; git add .; git commit -qm more");
    source.turn("Edit.", [bash("echo new > b.txt")]);
    let bundle = export(&source);
    assert_has(&import(&target, &bundle).exits(1).stderr, &["not checked out", "--force"]);
    target.sessions(&["import", "--force", bundle.to_str().unwrap()]);
    assert!(target.has("b.txt"));
}

#[test]
fn a_bundle_grants_nothing_and_writes_nothing_elsewhere() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.turn("Edit.", [bash("echo new > b.txt")]);
    let bundle = export(&source);
    target.sh("mkdir shared; ln -s shared .claude; ln -s \"$HOME\" door");
    let before = target.tree();
    let outside = target.home.join("b.txt");
    for path in [
        "../home/b.txt",
        outside.to_str().unwrap(),
        ".git/hooks/pre-commit",
        ".Biumind/settings.json",
    ] {
        for entry in ["bundle.json", "log.jsonl"] {
            let bad =
                altered(&bundle, entry, |text| text.replace("\"b.txt\"", &json!(path).to_string()));
            assert_has(&import(&target, &bad).exits(1).stderr, &[entry, path]);
        }
    }
    import(&target, &altered(&bundle, "bundle.json", |text| text.replace("b.txt", "door/b.txt")))
        .exits(1);
    assert_eq!((target.tree(), outside.exists(), target.logs().len()), (before, false, 0));

    let linked =
        altered(&bundle, "bundle.json", |text| text.replace("b.txt", "shared/settings.json"));
    assert_has(
        &import(&target, &linked).exits(0).stderr,
        &["shared/settings.json is not imported"],
    );
    assert!(!target.has("shared/settings.json"));

    let grant = |log: String| {
        let mut last: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
        last = json!({"seq": last["seq"].as_u64().unwrap() + 1, "ts": last["ts"], "type": "mode_changed", "mode": "bypassPermissions", "chosen": true});
        format!("{log}{last}\n")
    };
    import(&target, &altered(&bundle, "log.jsonl", grant)).exits(0);
    assert_lacks(&target.read(target.log()), "bypass");
    assert_eq!(target.outcomes([bash("touch c")], &["--continue"]), "asked");
}

#[test]
fn a_damaged_or_newer_bundle_is_refused_with_the_place() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.turn("Edit.", [bash("echo new > b.txt")]);
    let bundle = export(&source);
    let refusal = |path: &std::path::Path| import(&target, path).exits(1).stderr;
    assert_has(&refusal(&altered(&bundle, "blobs/", |text| text + "x")), &["blobs/", "damaged"]);
    assert_has(
        &refusal(&altered(&bundle, "bundle.json", |text| {
            text.replace("\"format\":1", "\"format\":2")
        })),
        &["Upgrade biu"],
    );
    let whole = std::fs::read(&bundle).unwrap();
    for length in [5, whole.len() / 2, whole.len() - 1] {
        refusal(&source.write(source.home.join("cut"), &whole[..length]));
    }
    assert!(!target.has("b.txt") && target.logs().is_empty());
}

#[test]
fn after_a_rename_the_work_goes_on_with_or_without_git() {
    for mut world in [with_commit(World::new()), World::new()] {
        world.write("kept.txt", "before\n");
        world.write("id_rsa", "key\n");
        let before = world.tree();
        world.turn("old-question", [bash("echo after > kept.txt; echo new > b.txt; rm id_rsa")]);
        let id = world.session_id();
        let renamed = world.project.with_file_name("renamed");
        std::fs::rename(&world.project, &renamed).unwrap();
        world.project = world.project.with_file_name("unrelated");
        world.write("other.txt", "");
        assert_has(
            &world.biu(&["sessions", "export", &id, "-f", "bundle"]).exits(1).stderr,
            &["is gone"],
        );
        assert_has(&world.biu(&["sessions", "import", &id]).exits(1).stderr, &["--force"]);
        world.project = renamed;
        assert_has(&String::from_utf8_lossy(&entries(&export(&world))[0].1), &["b.txt"]);
        world.sessions(&["import", &id]);
        world.turn("Go on.", []);
        assert_has(&world.model.last().text, &["old-question"]);
        world.go_on("/undo").exits(0);
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn a_bundle_of_format_1_opens_whole() {
    let world = World::new();
    world.sessions(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1.bundle")]);
    assert_eq!(world.read("note.txt"), "hello\n");
    world.go_on("/undo").exits(0);
    assert!(!world.has("note.txt"));
}

#[test]
fn a_session_comes_back_to_the_clone_that_it_has_left() {
    let first = with_commit(World::new());
    let second = clone_of(&first);
    first.turn("Edit.", [bash("sed -i 2s/.*/one/ a.txt; echo junk > junk; echo '#!' > run.sh")]);
    import(&second, &export(&first)).exits(0);
    second.turn("Again.", [bash("sed -i 2s/.*/two/ a.txt; mv junk good; git checkout -q run.sh")]);
    import(&first, &export(&second)).exits(0);
    assert_eq!(first.tree(), second.tree());
}

#[test]
fn files_that_the_user_has_written_are_brought_up_to_date_but_never_back() {
    let first = with_commit(World::new());
    let second = clone_of(&first);
    first.turn("Hello.", []);
    first.sh("echo one > mine; echo scratch > scratch");
    let oldest = first.home.join("oldest.biu");
    std::fs::rename(export(&first), &oldest).unwrap();
    import(&second, &oldest).exits(0);
    first.write("mine", "two\n");
    import(&second, &export(&first)).exits(0);
    assert_eq!(second.read("mine"), "two\n");
    assert_has(&import(&second, &oldest).exits(1).stderr, &["mine", "conflict"]);

    second.sh("echo three > mine; rm scratch");
    let bundle = export(&second);
    first.write("mine", "not sent\n");
    import(&first, &bundle).exits(1);
    first.write("mine", "two\n");
    assert_has(&import(&first, &bundle).exits(0).stderr, &["stay as they are", "scratch"]);
    assert_eq!([first.read("mine"), first.read("scratch")], ["three\n", "scratch\n"]);
}

#[test]
fn another_conversations_bundle_is_merged_and_replaces_nothing() {
    let first = with_commit(World::new());
    let second = clone_of(&first);
    first.turn("Edit.", [bash("sed -i 2s/.*/one/ a.txt")]);
    import(&second, &export(&first)).exits(0);
    first.sh("git checkout -q a.txt");
    first.act([bash("sed -i 19s/.*/other/ a.txt")]);
    import(&second, &export(&first)).exits(0);
    assert_has(&second.read("a.txt"), &["one", "other"]);
}

#[test]
fn a_stash_in_the_other_clone_takes_nothing_from_this_one() {
    let first = with_commit(World::new());
    let second = clone_of(&first);
    first.turn("Edit.", [bash("sed -i 2s/.*/one/ a.txt; echo new > b.txt")]);
    let before = first.tree();
    import(&second, &export(&first)).exits(0);
    second.sh("git stash -qu");
    assert_has(&import(&first, &export(&second)).exits(0).stderr, &["stay", "a.txt", "b.txt"]);
    assert_eq!(first.tree(), before);
}

#[test]
fn a_local_revert_of_committed_work_stays() {
    let source = with_commit(World::new());
    source.turn("Edit.", [bash("sed -i 2s/.*/bad/ a.txt; git commit -qam bad; echo new > b.txt")]);
    let target = clone_of(&source);
    target.sh("git revert -n HEAD");
    import(&target, &export(&source)).exits(0);
    assert_lacks(&target.read("a.txt"), "bad");
}

#[test]
fn a_deleted_folder_of_settings_is_named_and_does_not_spoil_the_bundle() {
    let source = World::new();
    source.write(".claude/commands/a.md", "A.");
    source.commit_all();
    let target = clone_of(&source);
    source.turn("Tidy.", [bash("echo new > b.txt")]);
    source.sh("rm -r .claude");
    assert_has(&import(&target, &export(&source)).exits(0).stderr, &[".claude/commands/a.md"]);
    assert!(target.has("b.txt") && target.has(".claude/commands/a.md"));
}

#[test]
fn a_version_that_undo_cannot_bring_back_is_kept_when_it_is_replaced() {
    let first = with_commit(World::new());
    let second = clone_of(&first);
    first.write("b.txt", "1\n");
    first.turn("Edit.", [bash("sed -i 2s/.*/stashed/ a.txt")]);
    import(&second, &export(&first)).exits(0);
    second.sh("git stash -q");
    second.turn("Again.", [bash("sed -i 19s/.*/later/ a.txt; echo 2 >> b.txt; echo x > c.txt")]);
    let bundle = export(&second);
    let kept = || first.home.join(".biu/replaced").read_dir().unwrap().map(|it| it.unwrap().path());
    first.write("c.txt", "in the way\n");
    import(&first, &bundle).exits(1);
    assert_eq!(kept().count(), 0);

    first.sh("rm c.txt");
    assert_has(&import(&first, &bundle).exits(0).stderr, &["have replaced a.txt.", "replaced/"]);
    assert_eq!(first.tree(), second.tree());
    assert_has(&first.read(kept().next().unwrap().join("a.txt")), &["stashed"]);
}
