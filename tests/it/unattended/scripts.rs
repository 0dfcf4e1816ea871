use serde_json::{Value, json};

use super::*;

#[test]
fn the_result_has_the_answer_the_cost_the_files_and_the_denied_calls() {
    let world = World::new();
    world.model.script([
        create("a/b").saying("I will write."),
        bash("mkdir no"),
        say("The ").stop("max_tokens"),
        say("answer."),
    ]);
    let done =
        world.biu(&["-p", "Go.", "--output-format", "json", "--allow", "Edit(./a/b)"]).exits(3);
    let result: Value = serde_json::from_str(&done.stdout).unwrap();
    for (field, expected) in [
        ("result", json!("The answer.")),
        ("is_error", json!(true)),
        ("subtype", json!("denied")),
        ("session_id", json!(world.session_id())),
        ("changed_files", json!(["a/b"])),
    ] {
        assert_eq!(result[field], expected, "{field}");
    }
    let billed: f64 = world
        .records("usage_reported")
        .iter()
        .map(|it| it["usd"].as_f64().unwrap())
        .fold(0.0, f64::max);
    assert!((result["total_cost_usd"].as_f64().unwrap() - 4.0 * billed).abs() < 1e-9);
    let denial = &result["permission_denials"][0];
    assert_eq!(
        (&denial["tool_input"]["command"], &denial["allow"]),
        (&json!("mkdir no"), &json!(["Bash(mkdir:*)"]))
    );
}

#[test]
fn the_advice_after_a_denial_is_all_that_the_next_run_needs() {
    let world = World::new();
    world.write(world.home.join("notes"), "x");
    let replies = || {
        [bash("touch \"it's\""), create("src/new"), bash("python3 -c 'print(1)'"), read("~/notes")]
    };
    world.model.script(replies());
    let done = world.biu(&["--json", "-p", "Go."]).exits(3);
    let closing = done.closing();
    assert_eq!(
        (&closing["outcome"]["type"], &closing["metadata"]["biu"]["deniedCalls"]),
        (&json!("cancelled"), &json!(4))
    );
    let flags = done.stderr.split_once("add: ").unwrap().1;
    world.model.script(replies());
    world.sh(&format!("{} -p Go. {flags}", env!("CARGO_BIN_EXE_biu")));
    assert!(world.has("src/new"));
}

#[test]
fn rules_and_settings_from_the_command_line_hold_for_that_run_alone() {
    let world = World::new();
    let file = world.write("ci.json", "\u{feff}{\"permissions\": {\"allow\": [\"Bash(touch:*)\"]}, \"env\": {\"WORD\": \"w\"}}\r\n");
    let calls = || [bash("touch a"), bash("touch secret"), write(file.to_str().unwrap(), "{}")];
    let flags =
        ["--settings=ci.json", "--deny=Bash(touch secret)", "--permission-mode=acceptEdits"];
    assert_eq!(world.outcomes(calls().into_iter().take(2), &flags), "ok denied");
    assert_eq!(world.outcomes([edit("ci.json", "touch", "rm")], &flags), "asked");
    assert_eq!(world.outcomes([bash("touch b")], &["-c"]), "asked");
    assert_has(&world.biu(&["-p", "Go.", "--settings=none.json"]).exits(2).stderr, &["none.json"]);
    for rule in ["Bash(rm", "Bsh(rm:*)", "Bash(rm:*),Bash(mv:*)", "Read(path:a)"] {
        assert_has(&world.biu(&["-p", "Go.", "--deny", rule]).exits(2).stderr, &["--deny"]);
    }
}

#[test]
fn a_usage_error_is_an_event_or_a_result() {
    let world = World::new();
    for wrong in [&["--no-such-flag"][..], &["-p", "/nonsense"], &["-p", "Go.", "--attempts=99"]] {
        let closing = world.biu(&[&["--json"], wrong].concat()).exits(2).closing();
        assert_eq!((&closing["type"], &closing["code"]), (&json!("RUN_ERROR"), &json!("usage")));
        let printed = world.biu(&[&["--output-format", "json"], wrong].concat()).exits(2).stdout;
        let result: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(result["is_error"], true);
        assert_eq!(
            result["error"].as_str().unwrap().lines().next(),
            closing["message"].as_str().unwrap().lines().next()
        );
    }
}

#[test]
fn an_answer_is_corrected_until_it_fits_its_schema_and_only_then_printed() {
    let world = World::new();
    let schema = json!({"type": "object", "properties": {"count": {"$ref": "#/$defs/n"}}, "required": ["count"], "$defs": {"n": {"type": "integer", "minimum": 1}}});
    world.write("schema.json", format!("\u{feff}{schema}"));
    let flag = "--output-schema=schema.json";
    world.model.script([
        say("It is three."),
        say(r#"{"count": 0}"#),
        say("```json\n{\"count\": 3}\n```"),
    ]);
    assert_eq!(world.ask("Count.", &[flag]).stdout, "{\"count\": 3}\n");
    assert_has(&world.model.last().text, &["minimum", "not JSON", "/count"]);

    world.model.script([say(r#"{"count": 2}"#)]);
    assert_eq!(summary(&world, "Count.", &[flag], 0)["structured_output"], json!({"count": 2}));
    world.model.script(vec![say("{}"); 9]);
    assert_eq!(world.biu(&["-p", "Count.", flag]).exits(1).stdout, "");
    assert_eq!(world.model.sent().len(), 4);

    for (text, problem) in [
        ("{", "not JSON"),
        (r#"{"type": 3}"#, "no usable"),
        (r#"{"$ref": "file:///etc/passwd"}"#, "no usable"),
    ] {
        world.write("schema.json", text);
        assert_has(&world.biu(&["-p", "Count.", flag]).exits(2).stderr, &["schema.json", problem]);
    }
}

#[test]
fn a_trajectory_has_every_step_with_its_cost_and_each_subagent() {
    let world = World::new();
    world.model.script([
        bash("seq 3000; echo GITHUB_TOKEN=ghp_0123456789abcdefghijABCDEFGHIJ012345"),
        agent("HELP", json!({})),
        say("The end."),
    ]);
    let total = summary(&world, "Go.", &["--until=true"], 0)["total_cost_usd"].as_f64().unwrap();
    let text = world.sessions(&["export", &world.session_id(), "--format", "atif"]);
    assert_lacks(&text, "ghp_0123");
    let trajectory: Value = serde_json::from_str(&text).unwrap();
    let steps = trajectory["steps"].as_array().unwrap();
    assert!(steps.iter().zip(1..).all(|(step, number)| step["step_id"] == number));
    let own: Vec<_> = steps.iter().filter(|step| step["source"] == "agent").collect();
    let results = |index: usize| &own[index]["observation"]["results"][0];
    assert_has(results(0)["content"].as_str().unwrap(), &["\n3000\n"]);
    let subagent = &trajectory["subagent_trajectories"][0];
    assert_eq!(
        results(1)["subagent_trajectory_ref"][0]["trajectory_id"],
        subagent["trajectory_id"]
    );
    assert_eq!(
        (&own[3]["tool_calls"][0]["function_name"], &own[3]["llm_call_count"]),
        (&json!("Check"), &json!(0))
    );
    let of_steps: f64 = own.iter().filter_map(|step| step["metrics"]["cost_usd"].as_f64()).sum();
    assert!(
        (of_steps + subagent["final_metrics"]["total_cost_usd"].as_f64().unwrap() - total).abs()
            < 1e-9
    );
    assert_eq!(trajectory["final_metrics"]["total_cost_usd"], total);
}
