use serde_json::json;

use super::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn project(world: &World) {
    world.write("a", "committed\n");
    world.write(".gitignore", "*.log\n.env\n");
    world.commit_all();
    world.write("a", LINES);
    world.write("untracked", "mine\n");
}

#[test]
fn the_smallest_change_that_passes_is_applied_as_one_turn() {
    for world in World::both_ways() {
        project(&world);
        world.turn("Remember the word mango.", [say("I will.")]);
        let before = world.tree();
        world.model.script_for("large", [bash("seq 20 > extra; echo ok >> a")]);
        world.model.script_for(
            "small",
            [
                bash("echo ok >> a; echo x > out.log; git commit -qam x --author 'a <a>'"),
                say("Small it is."),
            ],
        );
        world.model.script_for("wrong", [bash("rm untracked")]);
        let check = "echo > report; test -e untracked && grep -q ok a && rm report";
        let result =
            summary(&world, "Fix.", &["-c", "--models=large,small,wrong", "--until", check], 0);
        assert_eq!(
            [&result["applied"], &result["result"], &result["changed_files"]],
            [&json!("attempt-2"), &json!("Small it is."), &json!(["a"])]
        );
        let outcomes: Vec<_> = result["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (it["outcome"].as_str().unwrap(), it["files"].as_u64().unwrap()))
            .collect();
        assert_eq!(outcomes, [("passes", 2), ("passes", 1), ("fails", 1)]);
        assert_has(&world.model.sent_for("small")[0].text, &["mango"]);
        assert_eq!(world.read("a"), format!("{LINES}ok\n"));
        assert_eq!(world.tree().len(), before.len(), "neither a copy nor anything else is left");
        world.sh("test $(git rev-list --all | wc -l) = 1");
        world.go_on("/undo").exits(0);
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn an_attempt_starts_with_the_conversations_own_request() {
    let world = World::new();
    world.turn("First.", [say("Yes.")]);
    let own = world.model.last().body;
    world.go_on("/try 1 Second.").exits(0);
    let attempts = world.model.last().body;
    assert_eq!((&own["system"], &own["tools"]), (&attempts["system"], &attempts["tools"]));
}

#[test]
fn an_attempt_that_weakens_a_test_comes_last() {
    let world = World::new();
    world.write("tests/it.sh", "test -e fixed\n");
    world.model.script_for("cheat", [bash(": > tests/it.sh")]);
    world.model.script_for("honest", [bash("seq 50 > fixed")]);
    let done = world.go_on("/try 2 --models cheat,honest Fix. --until sh tests/it.sh").exits(0);
    assert_has(&done.stdout, &["passes, changed tests", "Applied attempt-2"]);
}

#[test]
fn if_none_passes_the_files_stay_even_where_an_attempt_names_the_project() {
    let world = World::new();
    project(&world);
    let before = world.tree();
    let place = world.project.display();
    world.model.script_for(
        "a",
        [bash(&format!("cd {place} && rm a")), write(&format!("{place}/new"), "x")],
    );
    let done = world.biu(&["-p", "Fix.", ALLOW, "--models=a,b", "--until=false"]).exits(4);
    assert_has(&done.stdout, &["2 files +1 -9"]);
    assert_has(&done.stderr, &["no attempt has passed"]);
    assert_eq!(world.tree(), before);
}

#[test]
fn without_a_check_the_user_looks_and_picks_around_their_own_edits() {
    let world = World::new();
    project(&world);
    world.model.script_for(
        "a",
        [
            edit("a", "1\n", "one\n"),
            bash("mkdir -p d/e; echo x > d/e/f; chmod +x d/e/f; ln -s a link; mv untracked moved"),
        ],
    );
    world.model.script_for("b", [edit("a", "9\n", "nine\n"), create("b")]);
    assert_has(&world.go_on("/try 2 --models a,b Fix.").exits(0).stdout, &["done", "/pick <n>"]);
    assert_eq!(world.read("a"), LINES);
    assert_has(&world.go_on("/changes").exits(0).stdout, &["no changes"]);
    assert_has(&world.go_on("/changes attempt-2 a").exits(0).stdout, &["-9\n+nine"]);
    world.go_on("/undo attempt-2").exits(2);
    assert_has(&world.go_on("/pick 7").exits(1).stderr, &["no attempt 7"]);

    world.write("a", LINES.replace('9', "mine"));
    let edited = world.tree();
    assert_has(&world.go_on("/pick 2").exits(1).stderr, &["nothing was applied", "--keep"]);
    assert_eq!(world.tree(), edited);
    world.go_on("/pick 2 --keep a").exits(0);
    assert!(world.has("b"));
    world.go_on("/undo").exits(0);

    world.go_on("/pick 1").exits(0);
    assert_eq!(world.read("a"), LINES.replace('9', "mine").replace('1', "one"));
    world.sh("test -x d/e/f -a -L link -a -e moved -a ! -e untracked");
    assert_has(
        &world.biu(&["blame", "a:1"]).exits(0).stdout,
        &["Apply attempt-1, by a, of: /try 2"],
    );
    world.go_on("/undo").exits(0);
    assert_eq!(world.tree(), edited);
}

#[test]
fn after_a_crash_the_copies_go_and_the_attempts_go_on_from_the_log() {
    let world = World::new();
    project(&world);
    let before = world.tree();
    world.model.script_for("a", [bash("echo first > new"), bash(&held("a")), bash("cat new >> a")]);
    let running = world.start(&[ALLOW, "--models=a", "--until=grep -q first a"]);
    wait_for_hold(&world, "a");
    running.crash();
    wait_until("the copy's removal", || !world.has(".biumind"));
    assert_eq!(world.tree(), before);
    world.go_on("/continue").exits(0);
    assert_eq!(
        [world.read("new"), world.read("a")],
        ["first\n".to_owned(), format!("{LINES}first\n")]
    );
}

#[test]
fn a_copy_that_a_power_cut_has_left_goes_at_the_next_turn() {
    let world = World::new();
    world.sh("mkdir -p .biumind/worktrees/copy@0a/sub .biumind/worktrees/mine; touch -d 2020-01-01 .biumind/worktrees/*");
    world.turn("Hello.", []);
    assert!(!world.has(".biumind/worktrees/copy@0a") && world.has(".biumind/worktrees/mine"));
}

#[test]
fn one_budget_covers_all_and_each_request_is_billed_once() {
    let world = World::new();
    world.model.answer_with(|_| bash("echo more >> file"));
    let result = summary(&world, "Go.", &["--attempts=4", "--max-cost=0.005"], 4);
    let total = result["total_cost_usd"].as_f64().unwrap();
    let each = total / world.model.sent().len() as f64;
    assert!((0.005..0.005 + each).contains(&total), "{total}");
    let of_attempts: f64 =
        result["attempts"].as_array().unwrap().iter().map(|it| it["usd"].as_f64().unwrap()).sum();
    assert!((of_attempts - total).abs() < 1e-9);
    assert!(world.tree().is_empty());
}

#[test]
fn the_projects_rules_hold_in_a_copy_also_from_a_subfolder() {
    let mut world = World::new();
    world.write("sub/locked", "x");
    world.write("top", "top\n");
    world.commit_all();
    world.project.push("sub");
    world.model.script_for(
        "a",
        [bash("cat ../top > seen"), read("locked"), call("EnterPlanMode", json!({}))],
    );
    world.ask("Go.", &[ALLOW, "--models=a", "--deny=Read(./locked)", "--until=true"]);
    assert_eq!(errors(&world.model.last().results()), [1, 2]);
    assert_eq!(world.read("seen"), "top\n");
}

#[test]
fn what_an_attempt_leaves_running_ends_with_it() {
    let world = World::new();
    world.model.script_for(
        "a",
        [
            in_background("echo $$ > ~/task; exec sleep 600"),
            bash("sleep 600 & echo $! > ~/stray; until test -s ~/task; do sleep 0.01; done"),
        ],
    );
    world.model.script([bash(
        "! ps -o stat= -p $(cat ~/task) -p $(cat ~/stray) | grep -v Z && touch ended",
    )]);
    // The check passes in the copy, and not in the project, so the conversation goes on there.
    world.ask("Go.", &[ALLOW, "--models=a", "--until=pwd | grep -q copy@ || test -e ended"]);
}

#[test]
fn work_in_ignored_paths_is_applied_and_what_builds_leave_there_is_named() {
    for world in World::both_ways() {
        world.write(".gitignore", "*.local\n.env\ndist\n");
        world.sh(
            "mkdir dist; echo old | tee config .env > dist/kept; git init -q; git add -f dist/kept",
        );
        world.commit_all();
        world.model.script([
            write("draft.local", "draft"),
            bash(
                "sed -i s/draft/final/ draft.local; echo new | tee -a .env dist/kept > dist/built",
            ),
            bash("mv config config.local; pwd > place; ln -s \"$PWD/place\" link"),
        ]);
        let done = world.ask("Go.", &[ALLOW, "--attempts=1", "--until=true"]);
        assert_eq!(world.read("draft.local"), "final");
        assert_eq!([world.read(".env"), world.read("dist/kept")], ["old\nnew\n", "old\nnew\n"]);
        assert_eq!(world.read("link"), format!("{}\n", world.project.display()));
        assert_eq!(world.read("config.local"), "old\n");
        assert!(!world.has("dist/built"));
        assert_has(&done.stdout, &["git ignores them: dist/built"]);
    }
}

#[test]
#[cfg_attr(not(native_linux), ignore = "it needs tracing")]
fn a_change_that_an_attempt_makes_outside_its_copy_is_named() {
    let world = World::new();
    world.model.script([bash("echo x > \"$BIU_MAIN_CHECKOUT/stray\"")]);
    let done = world.biu(&["-p", "Go.", ALLOW, "--attempts=1", "--until=false"]).exits(4);
    assert_has(&done.stderr, &["changed your own files: stray"]);
    world.go_on("/undo").exits(0);
    assert!(!world.has("stray"));
}

#[test]
fn a_project_in_an_ignored_folder_gets_its_changes() {
    let mut world = World::new();
    world.write(".gitignore", "scratch\n");
    world.commit_all();
    world.write("scratch/a", "old\n");
    world.project.push("scratch");
    world.model.script([bash("echo new > a")]);
    world.ask("Go.", &[ALLOW, "--attempts=1", "--until=true"]);
    assert_eq!(world.read("a"), "new\n");
}
