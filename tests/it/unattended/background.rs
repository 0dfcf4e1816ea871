use serde_json::json;

use super::*;

#[test]
fn a_subagent_works_in_the_background_gets_a_message_and_reports_back() {
    let world = World::new();
    world.model.script([
        agent("HELP", json!({"run_in_background": true, "description": "Count"})),
        bash("until test -e ~/helper-began; do sleep 0.02; done"),
        agent("Also count them.", json!({"resume": "agent-1"})),
        bash("touch ~/helper-released"),
        say("I wait."),
        agent("And once more.", json!({"resume": "Count"})),
        agent("Hello?", json!({"resume": "agent-9"})),
        say("Finished."),
    ]);
    world.model.script_for(
        "HELP",
        [bash(&format!("{}; sleep 1", held("helper"))), say("first-answer"), say("second-answer")],
    );
    assert_eq!(summary(&world, "Go.", &[], 0)["result"], "Finished.");
    let helper = world.model.sent_for("HELP");
    assert_has(&helper[1].text, &["Also count them."]);
    assert_has(&helper[2].text, &["first-answer", "And once more."]);
    assert_has(
        &world.model.last().text,
        &[
            "agent-1 is at work",
            "still at work",
            "I wait.",
            "first-answer",
            "second-answer",
            "no subagent agent-9",
        ],
    );
}

#[test]
fn an_isolated_subagent_is_merged_at_its_end_and_a_conflict_comes_as_a_patch() {
    for world in World::both_ways() {
        world.write("a", "1\n2\n3\n4\n5\n");
        world.write("b", "old\n");
        let before = world.tree();
        world.extend(
            "agents/apart.md",
            "---\ndescription: x\nisolation: worktree\nbackground: true\n---\n",
        );
        world.model.script([
            delegate("apart", "HELP"),
            bash("until test -e ~/helper-began; do sleep 0.02; done; ! test -e c && sed -i s/5/five/ a && echo main > b; touch ~/helper-released"),
        ]);
        world.model.script_for(
            "HELP",
            [bash(&format!("sed -i s/1/one/ a; echo helper > b; touch c; {}", held("helper")))],
        );
        let done = world.ask("Go.", &[ALLOW]);
        assert_eq!([world.read("a"), world.read("b")], ["one\n2\n3\n4\nfive\n", "main\n"]);
        assert_has(
            &world.model.last().text,
            &["Merged from its copy: a, c", "Not merged: b", "+helper"],
        );
        assert_has(&done.stderr, &["not merged"]);
        world.go_on("/undo --all").exits(0);
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn a_turn_that_fails_stops_its_subagents_and_continue_carries_them_on() {
    let world = World::new();
    world.model.script([
        agent("HELP", json!({"run_in_background": true, "isolation": "worktree"})),
        bash("until test -e ~/helper-began; do sleep 0.02; done"),
        Reply::error(401, "no"),
    ]);
    world.model.script_for(
        "HELP",
        [create("early"), bash(&held("helper")), create("late"), say("helper-answer")],
    );
    world.biu(&["-p", "Go.", ALLOW]).exits(1);
    assert!(world.tree().is_empty());
    world.go_on("/continue").exits(0);
    assert!(world.has("early") && world.has("late"));
    assert_has(&world.model.last().text, &["helper-answer"]);
}
