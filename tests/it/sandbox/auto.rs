//! What the mode `auto` asks about, and what plan mode runs.

use serde_json::json;

use super::*;

#[tokio::test]
async fn what_is_confined_runs_and_what_needs_the_user_asks() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.sh("git init -q; git remote add origin git@example.test:a; mkdir ~/.aws ~/docs; touch ~/.aws/config a.key");
    world.settings(json!({"permissions": {"defaultMode": "auto", "ask": ["Bash(make deploy)"]}}));
    let biu = Frontend::open(&world, None);
    let allowed = "Edit(src/a.rs)⏎Read(~/docs/a)⏎Bash(rm -rf build; git reset --hard)⏎Bash(cat /etc/hosts > /tmp/a)⏎\
        Bash(f() { make; }; f)⏎Bash(git commit -m 'do not git push')⏎Bash(npm publish --dry-run)⏎\
        Bash(npm run publish)⏎Bash(git clone https://example.test/a)⏎Bash(gh --version)⏎KillBash(bg-1)";
    let asked = "Edit(.env)⏎Edit(~/a)⏎Read(~/.aws/config)⏎Grep(~/)⏎Read(/proc/self/environ)⏎Bash(echo a >> ~/.zshrc)⏎\
        Bash(cp a .env)⏎Bash(cp a.key b)⏎Bash(git -C . push)⏎Bash(make && git fetch)⏎Bash(bash -c 'gh pr merge')⏎\
        Bash(f() { git push; }; f)⏎Bash(f() { make deploy; }; f)⏎Bash(cargo publish)⏎Bash(pnpm -r publish)⏎\
        Bash(python -m twine upload a)⏎Bash(./gradlew publish)⏎Bash(sudo make)⏎Bash(docker ps)⏎\
        Bash(git clone git@example.test:a/b)";
    for (calls, expected) in [(allowed, "allow"), (asked, "ask")] {
        for call in calls.split('⏎') {
            let (verdict, why) = biu.explain(call).await;
            assert_eq!(verdict, expected, "{call}: {why}");
        }
    }
}

#[test]
fn a_push_asks_once_and_runs_outside_but_takes_nothing_else_along() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.commit_all();
    world.sh("git init -q --bare ~/remote; git remote add origin ~/remote; git init -q nested");
    world.settings(json!({"permissions": {"allow": ["Bash", "Bash(touch:*)"]}}));
    let pushes = [
        "git push -q origin main",
        "git push -q origin main:b",
        "touch ~/a && git push",
        "cd nested && git push",
    ];
    world.model.script(pushes.map(bash));
    let done = world
        .biu_with_input(&["-p", "Go.", AUTO, "--permission-policy=stdin"], "s\nd\nd\n")
        .exits(0);
    assert_has(&done.stderr, &["changes something remote, so all of it runs outside the sandbox"]);
    assert_eq!(reasons(&world).lines().count(), 3);
    world.sh("git -C ~/remote rev-parse main b; test ! -e ~/a");
}

#[test]
fn where_user_namespaces_are_restricted_it_says_why_and_asks_as_default_does() {
    let Some(mut world) = world_with_bubblewrap() else { return };
    world.wrapper = words("bwrap --unshare-user --disable-userns --uid 1000 --dev-bind / /");
    assert_eq!(
        world.outcomes([create("a"), bash("ls"), bash("touch b")], &[AUTO, ALLOW]),
        "ok ok asked"
    );
    assert_has(&reasons(&world), &["auto mode has no sandbox here"]);
    assert!(world.has("b"));
    world.model.script([bash("touch c")]);
    let done = world.biu(&["-p", "Go.", AUTO]).exits(3);
    assert_has(
        &done.stderr,
        &["auto mode cannot confine commands", "bubblewrap does not work", "allow them"],
    );
}

#[test]
fn in_plan_mode_any_command_runs_and_changes_nothing() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.write("a", "old");
    world.write(world.home.join("far"), "");
    let calls = [
        bash("python3 -c \"print(open('a').read())\" > /tmp/out; eval cat /tmp/out"),
        script(&world, "change.sh", "echo new > a"),
        bash("echo new > a"),
        bash("gh pr list"),
        bash("cat ~/far"),
    ];
    assert_eq!(world.outcomes(calls, &["--permission-mode=plan"]), "ok error denied denied asked");
    assert_has(&result(&world, 0), &["old"]);
    assert_has(&result(&world, 1), &["project/a", "Plan mode only reads"]);
    assert_eq!(world.read("a"), "old");
}

#[test]
fn a_plans_approvals_cover_each_spelling_and_a_push() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.commit_all();
    world.sh("git init -q --bare ~/remote; git remote add origin ~/remote; mkdir -p .venv/bin; ln -s /bin/true .venv/bin/pytest");
    let plan = |prefixes: &[&str]| {
        let prompts: Vec<_> =
            prefixes.iter().map(|it| json!({"tool": "Bash", "prompt": it})).collect();
        call("ExitPlanMode", json!({"plan": "Test.", "allowedPrompts": prompts}))
    };
    let calls = [
        plan(&["run the tests"]),
        plan(&["python -m pytest", "git push"]),
        bash(".venv/bin/pytest -q 2>&1 | tail -3"),
        bash("git push -q origin main"),
    ];
    assert_eq!(
        world.outcomes(calls, &["--permission-mode=plan", "--sandbox", ALLOW]),
        "error asked ok ok"
    );
}

#[test]
fn a_resume_says_what_it_has_not_restored() {
    let Some(world) = world_with_bubblewrap() else { return };
    for (flag, way_back) in [(AUTO, "/mode auto"), ("--sandbox", "--sandbox")] {
        world.outcomes([bash("ls")], &[flag]);
        assert_lacks(&world.ask("/mode", &["--continue", flag]).stderr, "does not restore");
        assert_has(&world.go_on("Again.").stderr, &["a resume does not restore", way_back]);
        assert_lacks(&world.go_on("Again.").stderr, "does not restore");
    }
}

#[test]
fn the_status_bar_says_that_commands_are_confined_and_names_their_ports() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.model.script([background("python3 -m http.server 0 -b 127.0.0.1")]);
    let terminal = world.repl(&[AUTO, "Go."]);
    terminal.expect("⏵⏵ Auto · confined :");
    let world = World::new().without_sandbox();
    world.repl(&[AUTO]).expect("⏵⏵ Auto · not confined");
}

#[test]
fn a_project_saves_and_removes_its_own_rules() {
    let world = World::new();
    world.write(
        ".claude/settings.json",
        json!({"permissions": {"deny": ["Bash(rmdir:*)"]}}).to_string(),
    );
    assert_has(
        &world.ask("/permissions allow Bash(touch:*)", &[]).stdout,
        &["settings.local.json", "/trust here"],
    );
    world.ask("/trust here", &[]);
    world.ask("/permissions ask Bash(touch b)", &[]);
    world.ask("/permissions deny \"Bash(touch c)\"", &[]);
    let calls = || ["touch a", "touch b", "touch c"].map(bash);
    assert_eq!(world.outcomes(calls(), &[]), "ok asked denied");
    world.ask("/permissions remove Bash(touch c)", &[]);
    assert_eq!(world.outcomes(calls(), &[]), "ok asked ok");
    assert_has(
        &world.ask("/permissions remove Bash(rmdir:*)", &[]).stdout,
        &[".claude", "by hand"],
    );
    assert_has(&world.biu(&["-p", "/permissions remove Bash(x)"]).stderr, &["there is no rule"]);
    assert_has(&world.biu(&["-p", "/permissions deny Bash(x"]).stderr, &["closing parenthesis"]);
}

#[test]
fn a_project_without_settings_of_its_own_is_trusted_with_its_first_allow_rule() {
    let world = World::new();
    world.ask("/permissions deny Bash(rmdir:*)", &[]);
    assert_has(&world.ask("/permissions allow Bash(touch:*)", &[]).stdout, &["now trusted"]);
    assert_eq!(world.outcomes([bash("touch a")], &[]), "ok");
    assert_has(&world.ask("/permissions remove bash(touch *)", &[]).stdout, &["Removed"]);
    assert_eq!(world.outcomes([bash("touch a")], &[]), "asked");

    let world = World::new();
    world.write(
        ".biumind/settings.local.json",
        json!({"permissions": {"allow": ["Bash"]}}).to_string(),
    );
    assert_has(&world.ask("/permissions allow Bash(ls:*)", &[]).stdout, &["/trust here"]);
}

#[test]
fn a_purge_works_after_a_cache_has_been_overlaid() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.sh("mkdir ~/.npm");
    world.model.script([bash("echo made-up-secret-1234 | tee ~/.npm/log")]);
    world.ask("Go.", &["--permission-mode=auto"]);
    world.biu_with_input(&["sessions", "purge"], "made-up-secret-1234\n").exits(0);
    world.sh("! grep -rqs made-up-secret-1234 ~/.biu");
}
