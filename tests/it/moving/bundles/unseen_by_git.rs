//! What a bundle does with files and modes that git does not report.

use super::*;

#[test]
fn a_hook_and_an_edit_to_a_dependency_that_is_missing_are_skipped() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    target.sh("git config core.hooksPath .hooks");
    source.write("out/lib.js", "old\n");
    let edit =
        call("Edit", json!({"file_path": "out/lib.js", "old_string": "old", "new_string": "new"}));
    source.turn(
        "Edit.",
        [edit, bash("mkdir .hooks; echo exit > .hooks/pre-commit; echo new > b.txt")],
    );
    assert_has(
        &import(&target, &export(&source)).exits(0).stderr,
        &[".hooks/pre-commit", "out/lib.js"],
    );
    assert_eq!([".hooks", "out", "b.txt"].map(|name| target.has(name)), [false, false, true]);
}

#[test]
fn of_files_that_git_is_told_not_to_watch_only_the_agents_changes_travel() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let source = with_commit(World::new());
        let target = clone_of(&source);
        source.sh(&format!("git update-index {flag} a.txt run.sh; echo mine >> run.sh"));
        source.turn("Edit.", [bash("sed -i 2s/2/agent/ a.txt")]);
        import(&target, &export(&source)).exits(0);
        assert_eq!(target.read("a.txt"), source.read("a.txt"));
        assert_eq!(target.read("run.sh"), "#\n");
    }
}

#[test]
fn the_models_work_in_ignored_files_travels_and_a_builds_output_is_named() {
    for source in World::both_ways().map(with_commit) {
        let target = clone_of(&source);
        let write = |path| call("Write", json!({"file_path": path, "content": path}));
        let commands = "echo local.cfg >> .gitignore; mv out/first out/second; mv a.txt out; cp run.sh out/built";
        source.turn("Edit.", [write("local.cfg"), write("out/first"), bash(commands)]);
        assert_has(&import(&target, &export(&source)).exits(0).stderr, &["ignored", "out/built"]);
        let names = ["local.cfg", "out/second", "out/a.txt", "out/first", "out/built", "a.txt"];
        assert_eq!(names.map(|name| target.has(name)), [true, true, true, false, false, false]);

        let edit = json!({"file_path": "local.cfg", "old_string": "cfg", "new_string": "again"});
        target.turn("Again.", [call("Edit", edit)]);
        import(&source, &export(&target)).exits(0);
        assert_eq!(source.read("local.cfg"), "local.again");
        assert!(source.has("out/built"));

        target.sh("git clean -fdxq; git checkout -q .");
        import(&target, &export(&source)).exits(0);
        assert_eq!(
            [target.read("local.cfg"), target.read("out/second")],
            ["local.again", "out/first"]
        );
    }
}

#[test]
fn modes_that_git_is_told_to_ignore_do_not_travel() {
    let source = World::new();
    source.sh("seq 3 > a.txt; echo x > gone; echo '#' > run.sh; chmod +x run.sh");
    source.commit_all();
    let target = clone_of(&source);
    let committed = target.tree();
    source.sh("git config core.fileMode false; chmod 777 a.txt gone; chmod 644 run.sh");
    source.turn("Edit.", [bash("echo 4 >> a.txt; echo ls >> run.sh; rm gone")]);
    import(&target, &export(&source)).exits(0);
    target.sh("test -x run.sh && test ! -x a.txt");
    target.go_on("/undo").exits(0);
    assert_eq!(target.tree(), committed);
}

#[test]
fn a_sparse_checkout_exports_and_is_told_what_it_lacks() {
    let source = with_commit(World::new());
    let sparse = clone_of(&source);
    sparse.sh("git sparse-checkout set --cone other");
    sparse.turn("Edit.", [bash("echo more >> a.txt")]);
    import(&source, &export(&sparse)).exits(0);
    assert!(source.has("gone/x"));

    source.turn("Again.", [bash("echo y >> gone/x")]);
    let bundle = export(&source);
    assert_has(&import(&sparse, &bundle).exits(1).stderr, &["gone/x", "sparse-checkout add"]);
    sparse.sh("git sparse-checkout add gone");
    import(&sparse, &bundle).exits(0);
    assert_eq!(sparse.read("gone/x"), "x\ny\n");
}

#[test]
fn an_unfinished_merge_and_the_work_in_other_folders_are_named() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.sh("git switch -qc side; echo s > s; git add s; git commit -qm s; git switch -q -");
    source.sh("git merge -q --no-ff --no-commit side; mkdir ../library");
    source.model.script([bash("echo x > ../library/added")]);
    source.ask("Edit.", &["--permission-policy=allow", "--add-dir", "../library"]).exits(0);
    let told = import(&target, &export(&source)).exits(0).stderr;
    assert_has(&told, &["a merge is under way", "other folders", "library/added"]);
}

#[test]
fn each_clone_keeps_its_own_lines_of_an_ignored_file() {
    let laptop = with_commit(World::new());
    let desktop = clone_of(&laptop);
    let settings = |host, debug| format!("host={host}\n\n\n\ndebug={debug}\n");
    let edit = |old: &str, new: &str| {
        call("Edit", json!({"file_path": "out/cfg", "old_string": old, "new_string": new}))
    };
    laptop.write("out/cfg", settings("laptop", 0));
    desktop.write("out/cfg", settings("desktop", 0));
    laptop.turn("Edit.", [edit("=0", "=1")]);
    import(&desktop, &export(&laptop)).exits(0);
    assert_eq!(desktop.read("out/cfg"), settings("desktop", 1));
    desktop.turn("Again.", [edit("=1", "=2")]);
    import(&laptop, &export(&desktop)).exits(0);
    assert_eq!(laptop.read("out/cfg"), settings("laptop", 2));
    laptop.go_on("/undo").exits(0);
    import(&desktop, &export(&laptop)).exits(0);
    assert_eq!(desktop.read("out/cfg"), settings("desktop", 1));
}

#[test]
fn without_git_the_agents_work_travels_and_what_the_user_filled_in_is_named() {
    let [source, target] = [World::new(), World::new()];
    source.turn("Begin.", [bash("mkdir -p src .claude; echo 1 > src/a; echo pin=FILL > cfg")]);
    source.write("src/a", "by hand\n");
    source.turn("Go on.", [bash("sed -i s/hand/agent/ src/a")]);
    source.write("cfg", "pin=4711\n");
    assert_has(&import(&target, &export(&source)).exits(0).stderr, &["what you did", "cfg"]);
    assert_eq!([target.read("src/a"), target.read("cfg")], ["by agent\n", "pin=FILL\n"]);

    target.turn("Again.", [bash("echo more >> src/a")]);
    import(&source, &export(&target)).exits(0);
    assert_eq!([source.read("src/a"), source.read("cfg")], ["by agent\nmore\n", "pin=4711\n"]);
}
