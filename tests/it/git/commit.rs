use rustix::process::Signal;
use serde_json::json;

use super::*;

#[test]
fn a_draft_is_billed_used_word_for_word_and_kept_out_of_the_conversation() {
    let world = repository();
    world.ask("first-question", &[]);
    let draft = format!("fix: change a line\n\n# not a comment\n{BAIT}");
    world.model.script([say(&format!("```text\n{draft}\n```")).prompt_tokens(7000)]);
    assert_has(
        &world.ask("/commit", &["--continue"]).stdout,
        &["Committed", "fix: change a line", "app.txt"],
    );
    assert_eq!(world.git("log -1 --format=%B").trim_end(), draft);
    assert_eq!((&*world.git("status -s"), world.has("bait")), ("", false));
    let sent = world.model.last();
    assert_has(&sent.text, &["+changed line"]);
    assert_lacks(&sent.text, "first-question");
    assert!(sent.tool_names().is_empty());
    assert_eq!(world.sessions(&["request", &world.session_id(), "2"]), sent.text);

    assert_has(&world.read(world.home.join(".biu/usage.jsonl")), &["\"input\":7000"]);
    assert_has(&world.ask("/cost", &["--continue"]).stdout, &["7100 tokens"]);
    world.ask("Go on.", &["--continue"]);
    assert_has(&world.model.last().text, &["first-question"]);
    assert_lacks(&world.model.last().text, "change a line");
}

#[test]
fn it_stages_all_but_sensitive_paths_and_names_those() {
    let world = repository();
    world.write(".gitignore", "ignored\n");
    world.sh("echo 1 > gone; echo A=1 > .env.test; git add gone .env.test .gitignore; git commit -qm more; rm gone");
    for name in ["new/é -x*.txt", "ignored", ".env", ".env.test", "deep/.ssh/id_rsa"] {
        world.write(name, format!("contents of {name}\n"));
    }
    world.sh("git init -q nested; echo 1 > nested/file");
    let shown = world.ask("/commit", &[]).stdout;
    assert_has(
        &shown,
        &["Left out", ".env.test: a sensitive", ".env: a sensitive", "id_rsa", "nested"],
    );
    assert_eq!(
        world.git("-c core.quotePath=off show --name-only --format="),
        "app.txt\ngone\nnew/é -x*.txt\n"
    );
    assert_has(&world.refused("/commit"), &["nothing to commit", ".env"]);
    assert_lacks(&world.model.last().text, "contents of .");
}

#[test]
fn the_model_gets_only_the_names_of_secret_and_denied_files() {
    let world = repository();
    world.settings(json!({"permissions": {"deny": ["Read(private/**)"]}}));
    world.write(".env", "first-secret\n");
    world.write("private/notes", "second-secret\n");
    world.git("add .env");
    world.ask("/commit", &[]);
    assert_eq!(world.git("ls-files"), ".env\napp.txt\nprivate/notes\n");
    assert_has(&world.model.last().text, &[".env", "private/notes", "+changed line"]);
    assert_lacks(&world.model.last().text, "-secret");
}

#[test]
fn a_dry_run_changes_nothing_in_git_and_no_stage_commits_only_the_index() {
    let world = repository();
    world.sh("echo 1 > staged; git add staged; echo 2 > new");
    let before = world.git_folder();
    world.model.script([say("feat: drafted")]);
    assert_has(
        &world.ask("/commit --dry-run", &[]).stdout,
        &["Would commit", "feat: drafted", "app.txt", "new", "staged"],
    );
    assert_eq!(world.git_folder(), before);

    world.ask(&format!("/commit --no-stage -m \"it's #1 {BAIT}\""), &[]);
    assert_eq!(world.git("show --name-only --format=%s"), format!("it's #1 {BAIT}\n\nstaged\n"));
    assert_has(&world.refused("/commit --no-stage"), &["nothing to commit", "git add"]);
    assert_eq!((world.model.sent().len(), world.has("bait")), (1, false));
}

#[test]
fn a_failing_hook_or_draft_leaves_refs_and_index_as_they_were() {
    let world = repository();
    world.sh("echo 1 > half; git add half; echo 2 >> half; echo 3 > new");
    let before = world.git_state();
    for hook in ["pre-commit", "commit-msg"] {
        world.git_hook(hook, "git add -A; echo too long >&2; exit 1");
        assert_has(&world.refused("/commit"), &["too long", "index is as it was"]);
        assert_eq!(world.git_state(), before);
        world.sh(&format!("rm .git/hooks/{hook}"));
    }
    for reply in
        [Reply::error(400, "no"), say(""), say("fix: half").stop("max_tokens"), bash("touch bait")]
    {
        world.model.script([reply]);
        world.refused("/commit");
        assert_eq!(world.git_state(), before);
    }
}

#[test]
fn an_interrupt_stops_a_hook_and_puts_the_index_back() {
    let world = repository();
    world.git_hook("pre-commit", "echo $$ > ~/hook; sleep 600");
    let before = world.git_state();
    let running = world.start_with("/commit -m stopped", &[]);
    let hook = world.wait_for_line("../home/hook");
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert!(!is_running(&hook) && !world.has(".git/index.lock"));
    assert_eq!(world.git_state(), before);
}

#[test]
fn it_makes_a_first_commit_from_a_subfolder_and_refuses_an_open_conflict() {
    let mut world = World::new();
    world.commit_all();
    world.sh("rm -rf .git; git init -qb main; mkdir sub; echo 1 > top; echo 1 > sub/low");
    world.project.push("sub");
    world.ask("/commit -m first", &[]);
    world.project.pop();
    assert_eq!(world.git("ls-files"), "sub/low\ntop\n");

    world.sh("git switch -qc other; echo 2 > top; git commit -qam other; git switch -q main");
    world.sh("echo 3 > top; git commit -qam main; git merge other || true");
    assert_has(&world.refused("/commit -m merged"), &["top has a conflict"]);
    world.sh("echo 3 > top; git add top");
    world.ask("/commit -m merged", &[]);
    assert_eq!(world.git("log -1 --format=%p").split(' ').count(), 2);
}

#[test]
fn a_huge_diff_fits_the_window_and_still_shows_its_small_files() {
    let world = repository();
    world.use_api(Api::Anthropic, &format!("[models.'{MODEL}']\ncontext = 8000\n"));
    world.write("a-generated.txt", "a generated line of text\n".repeat(400_000));
    world.model.script([Reply::error(400, "prompt is too long"), say("chore: generate")]);
    world.ask("/commit", &[]);
    let [first, second] = &world.model.sent()[..] else { panic!("it did not try twice") };
    assert!(first.text.len() < 12_000 && second.text.len() < first.text.len() / 2);
    assert_has(&first.text, &["2 files changed", "more lines]", "+changed line"]);
    assert_eq!(world.git("log -1 --format=%s"), "chore: generate\n");
}

#[test]
fn a_stream_carries_the_result_and_the_cost_but_not_the_draft_as_a_reply() {
    let world = repository();
    let done = world.ask("/commit", &["--json"]);
    let said: Vec<_> = done.events("TEXT_MESSAGE_CONTENT");
    assert!(
        said.len() == 1 && said[0]["delta"].as_str().unwrap().starts_with("Committed"),
        "{said:?}"
    );
    assert!(done.closing()["metadata"]["biu"]["costUsd"].as_f64() > Some(0.0));
}

#[test]
fn credentials_a_renamed_secret_and_an_untracked_file_stay_out() {
    let world = repository();
    world.sh("echo hidden-1 > .env; echo own > local.conf; mkdir folder; touch folder/file; git add -A; git commit -qm more");
    world.sh(
        "git mv .env env.old; git rm -q --cached local.conf; rm -r folder; ln -s elsewhere folder",
    );
    world.sh("for name in .npmrc prod.env terraform.tfstate; do echo hidden-2 > $name; done");
    assert_has(
        &world.ask("/commit", &[]).stdout,
        &[".npmrc", "local.conf: its removal is staged", "prod.env"],
    );
    assert_eq!(world.git("ls-tree -r --name-only HEAD"), "app.txt\nenv.old\nfolder\n");
    assert_lacks(&world.model.last().text, "hidden-");
}

#[test]
fn it_knows_a_merge_and_a_detached_head_and_gives_back_a_refused_message() {
    let world = repository();
    world.sh("git switch -qc topic; git commit -qam one; git switch -q main; echo other > app.txt; git commit -qam two; ! git merge topic");
    assert_has(&world.ask("/branch", &[]).stdout, &["1 in conflict", "in progress", "merge"]);
    world.git("add -A");
    assert_has(&world.ask("/commit", &[]).stdout, &["Merge branch 'topic'"]);
    world.sh("git switch -q --detach; echo more > app.txt");
    assert_has(&world.ask("/commit -m loose", &[]).stdout, &["on no branch"]);
    world.sh("echo again > app.txt");
    world.git_hook("pre-commit", "exit 1");
    assert_has(&world.refused("/commit"), &["The message was:\n\ndone"]);
    assert_has(&world.ask("/tag list", &[]).stdout, &["no tags"]);
}
