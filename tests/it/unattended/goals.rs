use serde_json::json;

use super::*;

#[test]
fn a_failure_goes_back_to_the_model_and_the_check_needs_no_approval() {
    let world = World::new();
    world.model.script([say("Done."), create("it"), say("Now.")]);
    let done = world.ask(
        "/goal Make it. --until test -e it || { echo missing-$((6*7)); exit 1; }",
        &["--allow=Write"],
    );
    assert_has(&world.model.sent()[1].text, &["missing-42"]);
    assert_eq!(world.model.sent()[0].first_message(), "Make it.");
    assert_has(&done.stderr, &["passes, in round 2", "no change to an existing test"]);
}

#[test]
fn a_check_that_only_answers_no_has_not_passed() {
    let world = World::new();
    let result = summary(&world, "Go.", &["--until", "grep -q a /dev/null"], 4);
    assert_eq!(
        (&result["subtype"], &result["goal"]["passed"]),
        (&json!("no_progress"), &json!(false))
    );
    assert_eq!(world.model.sent().len(), 3);
}

#[test]
fn changes_that_make_no_difference_end_the_run_and_those_that_do_keep_it_going() {
    let world = World::new();
    let rounds = || (0..20).flat_map(|n| [bash(&format!("echo {n} >> lines")), say("Try that.")]);
    world.model.script(rounds());
    let result = summary(&world, "Go.", &["--until", "echo failed in 0.$RANDOM s; false"], 4);
    assert_eq!(result["goal"]["rounds"], 6);

    world.sh("rm lines");
    world.model.script(rounds());
    let result = summary(
        &world,
        "Go.",
        &["--until", "n=$(wc -l < lines); echo $((9 - n)) fail; test $n = 9"],
        0,
    );
    assert_eq!(result["goal"]["rounds"], 9);
}

#[test]
fn a_budget_ends_a_goal_with_exit_code_4() {
    let world = World::new();
    assert_eq!(
        summary(&world, "Go.", &["--until=false", "--max-cost=0.0001"], 4)["subtype"],
        "max_cost"
    );
}

#[test]
fn the_report_names_changes_to_the_tests_and_to_the_check() {
    let world = World::new();
    world.sh("mkdir tests; echo false > check.sh; echo a > tests/old.py; echo a > code.py; printf 'fn a() {}\\n#[cfg(test)]\\nassert\\n' | tee kept.rs > lib.rs");
    world.model.script([bash("echo true > check.sh; echo b | tee tests/old.py tests/new.py code.py; sed -i /assert/d lib.rs; echo more >> kept.rs")]);
    let done = world.ask("Go.", &[ALLOW, "--until", "sh check.sh"]);
    let report = "changed the check itself: check.sh. The agent changed tests: lib.rs, tests/old.py. The agent added tests: tests/new.py.";
    assert_has(&done.stderr, &[report]);
}

#[test]
fn a_check_from_a_log_runs_only_if_it_is_allowed_or_given_again() {
    let world = World::new();
    let check = "touch checked; test -e it";
    world.model.script([read("nothing")]);
    world.biu(&["-p", "Go.", "--until", check, "--max-turns=1"]).exits(4);
    assert_has(&world.biu(&["-c", "-p", "/continue"]).exits(1).stderr, &["give it again"]);
    assert!(!world.has("checked"));
    world.write("it", "");
    world.ask("/continue", &["-c", "--until", check]);
    assert!(world.has("checked"));
    // The goal has ended with its message.
    world.sh("rm checked");
    world.go_on("Something else.").exits(0);
    assert!(!world.has("checked"));
}

#[test]
fn a_goal_that_cannot_be_pursued_is_refused_before_anything_is_sent() {
    let world = World::new();
    for (args, problem) in [
        (&["-p", "/goal fix it"][..], "usage: /goal"),
        (&["-p", "/goal --until true"], "usage: /goal"),
        (&["-p", "Go.", "--until", " "], "needs a command"),
        (&["-p", "/try fix it"], "usage: /try"),
        (&["-p", "Go.", "--attempts=0"], "1 to 16"),
        (&["-p", "/try 17 fix it"], "1 to 16"),
        (&["-p", "Go.", "--attempts=1", "--models=a,b"], "at least as many"),
        (&["-p", "Go.", "--until=true", "--permission-mode=plan"], "plan mode"),
    ] {
        assert_has(&world.biu(args).exits(2).stderr, &[problem]);
    }
    assert!(world.logs().is_empty() && world.model.sent().is_empty());
}

#[test]
fn a_replay_plays_all_rounds_and_the_attempt_that_was_applied() {
    let world = World::new();
    world.model.script([say("Done."), create("it"), say("Now.")]);
    world.ask("Go.", &[ALLOW, "--until", "test -e it"]);
    world.model.script_for("a", [create("applied")]);
    world.model.script_for("b", [create("dropped")]);
    world.go_on("/try 2 --models a,b More. --until test -e applied").exits(0);
    world.sh("rm it applied");
    world.biu(&["replay", &world.session_id(), "--here", ALLOW]).exits(0);
    assert!(world.has("it") && world.has("applied") && !world.has("dropped"));
}

#[test]
fn no_run_succeeds_without_its_check_or_its_schema() {
    let world = World::new().trusted();
    world.write("schema.json", r#"{"type": "integer"}"#);
    world.write(".biumind/commands/apart.md", "---\ncontext: fork\n---\nLook.");
    world.turn("Hello.", [say("Hello.")]);
    for (prompt, flag, code) in [
        ("/cost", "--until=true", 2),
        ("/cost", "--output-schema=schema.json", 2),
        ("/continue", "--until=true", 0),
        ("/continue", "--until=false", 4),
        ("/apart", "--until=false", 4),
        ("/goal Go. --until true", "--until=false", 1),
    ] {
        world.biu(&["-c", "-p", prompt, flag]).exits(code);
    }
    world.turn("Count.", [say("Many.")]);
    let long = "123456789012345678901234567890";
    world.model.script([say(long)]);
    assert_eq!(world.ask("/continue", &["-c", "--output-schema=schema.json"]).stdout.trim(), long);
}

#[test]
fn a_script_of_the_check_is_found_however_it_is_run_and_its_own_files_are_not_the_agents() {
    for check in ["cd sub && sh verify", "bash -c 'sh ./sub/verify'", "python3 -B -m sub.gate"] {
        let world = World::new();
        world.sh("mkdir sub tests; echo 'exit(1)' | tee sub/verify tests/out > sub/gate.py");
        world.model.script([bash(": | tee sub/verify > sub/gate.py")]);
        let goal =
            &summary(&world, "Go.", &["--until", &format!("date > tests/out; {check}")], 0)["goal"];
        let script = if check.contains("gate") { "sub/gate.py" } else { "sub/verify" };
        assert_eq!((&goal["check_files"], &goal["changed_tests"]), (&json!([script]), &json!([])));
    }
}

#[test]
fn the_check_runs_again_if_a_stop_hook_has_changed_files() {
    let world = World::new().trusted();
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "rm -f it"}]}]});
    world.write(".biumind/settings.json", json!({"hooks": hooks}).to_string());
    world.write("it", "");
    assert_eq!(summary(&world, "Go.", &["--until=test -e it"], 4)["goal"]["passed"], false);
}
