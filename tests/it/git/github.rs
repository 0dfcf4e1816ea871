use super::*;

fn on_a_branch(answers: &str) -> World {
    let world = repository().with_gh(answers);
    world.write(".github/pull_request_template.md", "## Risk\n");
    world.sh("git switch -qc topic; git add -A; git commit -qm 'fix: a line' -m 'Its reason.'");
    world
}

#[test]
fn pr_pushes_and_hands_the_draft_to_gh_unless_it_is_a_dry_run() {
    let world = on_a_branch("");
    let (before, draft) = (world.git_state(), format!("# --web\n\nBody {BAIT}"));
    world.model.script([say(&draft), say(&draft)]);
    assert_has(
        &world.ask("/pr --dry-run", &[]).stdout,
        &["Would push topic to origin", "into main", "Body"],
    );
    assert_eq!((world.git_state(), world.gh_calls(&[]).len()), (before, 0));
    assert_has(
        &world.model.last().text,
        &["## Risk", "fix: a line", "Its reason.", "+changed line"],
    );

    assert_has(&world.ask("/pr --draft", &[]).stdout, &["Pushed topic to origin", "/pull/12"]);
    assert_eq!(world.git("--git-dir ~/remote.git rev-parse topic"), world.git("rev-parse HEAD"));
    let created = world.gh_calls(&["pr", "create"]).concat().join("|");
    assert_eq!(
        created.replace("|--web|", "|title|"),
        format!("pr|create|--base|main|--title|title|--body-file|-|--draft|Body {BAIT}")
    );
    assert!(!world.has("bait"));
}

#[test]
fn pr_takes_a_base_and_a_title_and_may_leave_the_push_out() {
    let world = on_a_branch("");
    world.git("branch release main");
    let before = world.git_state();
    world.model.script([say("Drafted\n\nBody")]);
    world.ask("/pr --no-push --base=release --title 'My title'", &[]);
    assert_eq!(world.git_state(), before);
    let created = world.gh_calls(&["pr", "create"]).concat().join("|");
    assert_eq!(
        created,
        "pr|create|--base|release|--title|My title|--body-file|-|--head|topic|Body"
    );
}

#[test]
fn pr_only_pushes_when_one_is_open_and_opens_none_when_the_push_fails() {
    let world =
        on_a_branch("'pr view'*) test -e ~/is-open && echo https://github.example/o/r/pull/3 ;;");
    world.git_hook("pre-push", "echo not today; exit 1");
    let before = world.git_state();
    assert_has(&world.refused("/pr"), &["not today"]);
    assert_eq!(world.git_state(), before);

    world.sh("rm .git/hooks/pre-push; touch ~/is-open");
    assert_has(&world.ask("/pr", &[]).stdout, &["Pushed", "open already", "/pull/3"]);
    assert_eq!((world.model.sent().len(), world.gh_calls(&["pr", "create"]).len()), (1, 0));
}

#[test]
fn what_is_missing_is_named_with_the_next_step_before_any_draft_or_push() {
    let mut world =
        on_a_branch("*) echo 'To get started, please run:  gh auth login' >&2; exit 4 ;;");
    let before = world.git_state();
    for command in ["/pr", "/issue", "/issue close 1", "/pr-comments"] {
        assert_has(&world.refused(command), &["not logged in", "gh auth login"]);
    }
    assert_has(&world.refused("/pr --base nowhere"), &["no branch \"nowhere\"", "git fetch"]);
    assert_has(&world.refused("/pr --base topic"), &["base branch itself"]);
    assert_eq!(world.git_state(), before);

    world.sh("rm ~/bin/gh; ln -s \"$(command -v git)\" \"$(command -v sh)\" ~/bin");
    world.env.insert("PATH", world.home.join("bin").display().to_string());
    assert_has(&world.refused("/pr"), &["gh is not on the PATH", "Install"]);
    world.git("remote remove origin");
    assert_has(&world.refused("/pr"), &["no remote", "git remote add"]);
    assert!(world.model.sent().is_empty());
}

#[test]
fn the_real_gh_without_a_login_is_understood() {
    if gh::real_gh().is_some() {
        assert_has(&repository().refused("/issue"), &["not logged in", "gh auth login"]);
    }
}

#[test]
fn issues_are_listed_shown_commented_on_and_closed() {
    let world = repository().with_gh(
        r"'issue list'*) printf '7\tOPEN\tIt \033[2Jbreaks\tbug\t2026\n' ;;
          *--comments) echo a comment ;;
          'issue view'*) echo its body ;;",
    );
    assert_has(&world.ask("/issue", &[]).stdout, &["#7", "breaks", "bug"]);
    assert_eq!(world.ask("/issue #7", &[]).stdout, "its body\n\na comment\n");
    world.ask(&format!("/issue comment 7 \"--web {BAIT}\""), &[]);
    world.ask("/issue comment 7 it's \"fixed\" in #8", &[]);
    let comments = world.gh_calls(&["issue", "comment", "7"]);
    assert_eq!(
        [&comments[0][5], &comments[1][5]],
        [&format!("--web {BAIT}"), "it's \"fixed\" in #8"]
    );
    world.ask("/issue close 7", &[]);
    assert_eq!(world.gh_calls(&["issue", "close", "7"]).len(), 1);
    assert!(!world.has("bait") && world.logs().is_empty());
}

#[test]
fn review_comments_are_those_of_the_branchs_request_or_of_the_one_named() {
    let world = on_a_branch(
        "'pr view --json number'*) test -e ~/is-open && echo 5 || { echo no pull requests found >&2; exit 1; } ;;
         'pr view 5 --comments') echo in general ;;
         'api repos/{owner}/{repo}/pulls/5/comments'*) echo on a line ;;",
    );
    assert_has(&world.refused("/pr-comments"), &["no pull requests", "/pr"]);
    assert_eq!(world.ask("/pr-comments 6", &[]).stdout, "#6 has no comments.\n");
    world.sh("touch ~/is-open");
    assert_eq!(world.ask("/pr-comments", &[]).stdout, "in general\n\non a line\n");
    assert_eq!(world.gh_calls(&["api"]).len(), 2);
}

#[test]
fn in_a_fork_a_branch_goes_to_origin_and_is_compared_with_upstream() {
    let world =
        repository().with_gh("'issue view 5 --json'*) echo https://github.example/o/r/pull/5 ;;");
    world.sh("git commit -qam theirs; git clone -q --bare . ~/upstream.git; git remote add upstream ~/upstream.git; git fetch -q upstream");
    world.sh("git switch -qc fix --track upstream/main; echo mine > app.txt; git commit -qam mine");
    assert_has(
        &world.ask("/pr --dry-run --base upstream/main", &[]).stdout,
        &["push fix to origin", "into main"],
    );
    assert_lacks(&world.model.last().text, "theirs");
    world.git("remote set-url origin git@github.example:me/r.git");
    world.ask("/pr --no-push", &[]);
    assert_has(&world.gh_calls(&["pr", "create"]).concat().join(" "), &["--head me:fix"]);
    assert_has(&world.refused("/issue close 5"), &["is a pull request"]);
    assert!(world.gh_calls(&["issue", "close"]).is_empty());
}
