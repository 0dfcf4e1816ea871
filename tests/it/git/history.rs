use super::*;

#[test]
fn branch_and_diff_describe_the_repository_and_leave_it_as_it_is() {
    let world = repository();
    world.sh("echo 1 > done; git add done; git commit -qm second; echo 1 > staged; git add staged; touch new");
    let before = world.git_folder();
    let facts = [
        "main",
        "origin/main, 1 ahead, 0 behind",
        "1 staged, 1 modified, 1 untracked",
        "second",
        "start",
    ];
    assert_has(&world.ask("/branch", &[]).stdout, &facts);
    for (command, files) in [
        ("/diff", "app.txt"),
        ("/diff staged", "staged"),
        ("/diff origin/main", "app.txt done staged"),
    ] {
        let shown = world.ask(command, &[]).stdout;
        let named: Vec<_> =
            shown.lines().filter_map(|line| Some(line.split_once('|')?.0.trim())).collect();
        assert_eq!(named.join(" "), files);
    }
    assert_has(&world.refused("/diff nowhere"), &["nowhere", "a branch, a tag"]);
    assert_eq!(world.git_folder(), before);
    assert!(world.logs().is_empty());
}

#[test]
fn tags_are_made_with_no_message_the_users_or_a_drafted_changelog() {
    let world = repository();
    assert_has(&world.ask("/tag", &[]).stdout, &["no tags"]);
    world.ask("/tag v0.9", &[]);
    world.git("commit -qam 'feat: older work'");
    world.ask(&format!("/tag v1.0 -m '{BAIT}'"), &[]);
    assert_has(&world.refused("/tag v1.1 --auto"), &["no commits since v1.0"]);
    world.git("commit -qm 'fix: newer work' --allow-empty");
    world.model.script([say("# Changes\n- newer")]);
    world.ask("/tag v1.1 --auto", &[]);
    assert_has(&world.model.last().text, &["since v1.0", "newer work"]);
    assert_lacks(&world.model.last().text, "older work");
    world.ask("/tag v1.2 --auto --from v0.9", &[]);
    assert_has(&world.model.last().text, &["older work", "newer work"]);

    assert_has(&world.git("tag -n9"), &["v0.9", "v1.0", BAIT, "v1.1", "# Changes", "- newer"]);
    assert_has(&world.ask("/tag", &[]).stdout, &["v1.2", "v1.1", "v1.0", "v0.9"]);
    for (command, problem) in [
        ("/tag v1.0 --auto", "exists"),
        ("/tag a..b", "cannot name"),
        ("/tag v2 --auto --from v0", "no tag or commit"),
    ] {
        assert_has(&world.refused(command), &[problem]);
    }
    assert_eq!((world.model.sent().len(), world.has("bait")), (2, false));
}
