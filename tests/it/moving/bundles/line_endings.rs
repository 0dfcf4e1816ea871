//! Bundles between clones whose line endings differ.

use super::*;

#[test]
fn a_file_that_a_clone_lacks_gets_the_endings_that_git_would_give_it() {
    let setups = [
        ("core.autocrlf=false", "core.autocrlf=true", ""),
        ("core.autocrlf=input", "core.autocrlf=true", ""),
        ("core.autocrlf=true", "core.autocrlf=input", ""),
        ("core.autocrlf=true", "core.autocrlf=false", ""),
        ("core.eol=lf", "core.eol=crlf", "* text=auto"),
        ("core.eol=lf", "core.autocrlf=true", "* eol=lf"),
        ("core.eol=lf", "core.autocrlf=true", "* -text"),
    ];
    for (there, here, attributes) in setups {
        let origin = World::new();
        origin.write(".gitattributes", attributes);
        let origin = with_commit(origin);
        let [source, target] = [there, here].map(|setting| {
            let world = World::new();
            world.sh(&format!("git clone -q -c {setting} '{}' .", origin.project.display()));
            world
        });
        let checked_out = target.read("a.txt");
        source.turn("Move.", [bash("mv a.txt b.txt")]);
        target.sh("rm a.txt");
        import(&target, &export(&source)).exits(0);
        assert_eq!(target.read("b.txt"), checked_out, "{there} {here} {attributes}");
        target.go_on("/undo").exits(0);
        assert_eq!(target.read("a.txt"), checked_out, "{there} {here} {attributes}");
    }
}

#[test]
fn each_clone_keeps_its_own_line_endings() {
    let source = with_commit(World::new());
    let target = World::new();
    target.sh(&format!("git clone -q -c core.autocrlf=true '{}' .", source.project.display()));
    let committed = [&source, &target].map(World::tree);
    source.turn("Edit.", [bash("sed -i 2s/2/first/ a.txt; rm gone/x")]);
    target.sh("sed -i 19s/19/mine/ a.txt");
    import(&target, &export(&source)).exits(0);
    assert_has(&target.read("a.txt"), &["1\r\nfirst\r\n3\r\n", "mine\r\n"]);
    assert!(!target.has("gone/x"));

    target.sh("sed -i 19s/mine/19/ a.txt");
    target.turn("Edit.", [bash("sed -i 5s/5/second/ a.txt; sed -i s/#/#!/ run.sh")]);
    import(&source, &export(&target)).exits(0);
    assert_has(&source.read("a.txt"), &["1\nfirst\n3\n4\nsecond\n"]);
    assert_eq!(source.read("run.sh"), "#!\n");
    for (world, committed) in [&source, &target].into_iter().zip(committed) {
        world.go_on("/undo").exits(0);
        world.go_on("/undo").exits(0);
        assert_eq!(world.tree(), committed);
    }
}

#[test]
fn endings_that_git_would_not_commit_do_not_travel() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.sh("git config core.autocrlf input; sed -i 's/$/\\r/' a.txt run.sh");
    source.turn(
        "Edit.",
        [bash("sed -i 2s/2/agent/ a.txt; echo 21 >> a.txt; git mv run.sh moved.sh")],
    );
    target.sh("sed -i 10s/10/mine/ a.txt");
    import(&target, &export(&source)).exits(0);
    assert_has(&target.read("a.txt"), &["1\nagent\n", "\nmine\n", "20\n21\n"]);
    assert_eq!(target.read("moved.sh"), "#\n");

    target.turn("Edit.", [bash("sed -i 20s/20/second/ a.txt")]);
    target.sh("sed -i 10s/mine/10/ a.txt");
    source.sh("git reset -q");
    import(&source, &export(&target)).exits(0);
    assert_has(&source.read("a.txt"), &["agent\r\n", "second\r\n"]);
}

#[test]
fn binary_files_and_files_with_new_attributes_keep_their_bytes() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    source.sh("git config core.autocrlf input");
    let binary = r"printf 'P5\n\377\r\n\001' > i.pgm; printf '1%%\r2%%\r\n' > progress";
    let unset = r"echo 'a.txt -text' > .gitattributes; sed -i 's/$/\r/' a.txt";
    let fixed = r"echo '*.bat eol=crlf' >> .gitattributes; printf 'rem\r\n' > r.bat";
    let converted = r"echo '*.sh eol=crlf' >> .gitattributes; sed -i 's/$/\r/' run.sh";
    source.turn("Edit.", [bash(&format!("{binary}; {unset}; {fixed}; {converted}"))]);
    import(&target, &export(&source)).exits(0);
    assert_eq!(target.tree(), source.tree());
}

#[test]
fn normalising_a_file_that_was_committed_with_crlf_is_a_change() {
    let source = World::new();
    source.write("dos.txt", "a\r\nb\r\n");
    source.commit_all();
    let target = clone_of(&source);
    source
        .turn("Convert.", [bash("echo '* text=auto' > .gitattributes; sed -i 's/\\r//' dos.txt")]);
    import(&target, &export(&source)).exits(0);
    assert_eq!(target.read("dos.txt"), "a\nb\n");
    target.go_on("/undo").exits(0);
    assert_eq!(target.read("dos.txt"), "a\r\nb\r\n");
}

#[test]
fn a_change_of_line_endings_travels_and_can_be_undone() {
    let source = with_commit(World::new());
    let target = clone_of(&source);
    let committed = source.tree();
    source.turn("Convert.", [bash("sed -i 's/$/\\r/' a.txt")]);
    import(&target, &export(&source)).exits(0);
    target.turn("Edit.", [bash("sed -i 2s/2/agent/ a.txt")]);
    import(&source, &export(&target)).exits(0);
    assert_has(&source.read("a.txt"), &["1\r\nagent\r\n"]);
    source.go_on("/undo").exits(0);
    source.go_on("/undo").exits(0);
    assert_eq!(source.tree(), committed);
}

#[test]
fn a_renamed_file_keeps_the_token_and_the_endings_that_it_was_committed_with() {
    let source = World::new();
    source.write("fixture", format!("ghp_{}\n", "a1B2".repeat(9)));
    source.write("dos.bat", "rem\r\n");
    source.commit_all();
    let target = clone_of(&source);
    source.sh("git config core.autocrlf true");
    source.turn("Rename.", [bash("git mv fixture sample; git mv dos.bat run.bat")]);
    import(&target, &export(&source)).exits(0);
    assert_eq!(target.tree(), source.tree());
}

#[test]
fn undoing_new_attributes_gives_back_this_clones_endings() {
    let target = with_commit(World::new());
    let source = World::new();
    source.sh(&format!("git clone -q -c core.autocrlf=true '{}' .", target.project.display()));
    let committed = target.tree();
    source.turn("Edit.", [bash("echo '* text=auto' > .gitattributes; sed -i 2s/2/agent/ a.txt")]);
    import(&target, &export(&source)).exits(0);
    target.go_on("/undo").exits(0);
    assert_eq!(target.tree(), committed);
}
