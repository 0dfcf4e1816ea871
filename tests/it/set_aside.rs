//! Setting old output aside, what survives a compaction, and the items of `/context`.

use biu_events::{Delivery, TurnEnd};
use serde_json::json;

use crate::support::*;

/// A command that prints 10 kB, among which is `marker-<number>`.
fn printing(number: usize) -> Reply {
    bash(&format!("echo marker-$(({number}))-end; seq 100000 101400"))
}

fn with_window(api: Api, tokens: u32, more: &str) -> World {
    let world = World::on(api);
    world.use_api(api, &format!("[models.{MODEL}]\ncontext = {tokens}\n{more}"));
    world
}

/// Ten steps, of which the last fills a window of 30,000 tokens.
fn filling() -> Vec<Reply> {
    let mut steps: Vec<_> = (1..10).map(|number| printing(number).thinking("signed")).collect();
    steps.push(printing(10).prompt_tokens(24_000));
    steps
}

#[test]
fn old_output_is_set_aside_before_a_summary_and_recall_brings_it_back() {
    for api in Api::ALL {
        let world = with_window(api, 30_000, "");
        world.turn("Go.", filling());
        assert!(world.records("compaction_started").is_empty());
        let [step] = &world.records("items_set_aside")[..] else { panic!("not one step") };
        let sent = world.model.last();
        assert_has(&sent.text, &["marker-$((1))", "bytes set aside", "marker-10-end"]);
        assert_lacks(&sent.text, "marker-1-end");

        let recall = |input| call("Recall", input);
        let first = json!({"id": step["items"][0]});
        world.turn(
            "More.",
            [recall(first), recall(json!({"query": "marker-2-end"})), recall(json!({"id": 1}))],
        );
        assert!(world.model.sent()[0].parts().starts_with(&sent.parts()));
        let results = world.model.last().results().split_off(10);
        assert_has(&results[0].0, &["marker-1-end", "101400"]);
        assert_has(&results[1].0, &["marker-2-end"]);
        assert_has(&results[2].0, &["Nothing with the id 1"]);
    }
}

#[test]
fn a_long_session_sets_output_aside_seldom_and_otherwise_extends_its_requests() {
    let world = World::new();
    let counted = |number| printing(number).prompt_tokens(30_000);
    world.turn("Go.", (1..=50).map(counted));
    let sent = world.model.sent();
    let breaks = sent.windows(2).filter(|pair| !pair[1].parts().starts_with(&pair[0].parts()));
    assert_eq!([breaks.count(), world.records("items_set_aside").len()], [2, 2]);
    assert_has(&world.model.last().text, &["marker-41-end", "marker-50-end"]);

    // This provider bills a few hundred tokens for it all, so nothing can be saved.
    let world = World::new();
    world.turn("Go.", (1..=50).map(printing));
    assert!(world.records("items_set_aside").is_empty());

    let world = with_window(Api::Anthropic, 1_000_000, "[compaction]\nset_aside = false");
    world.turn("Go.", (1..=30).map(counted));
    assert_has(&world.model.last().text, &["marker-1-end"]);
}

/// A planning agent runs these commands only in the sandbox.
#[test]
#[cfg_attr(not(native_linux), ignore = "it needs the sandbox")]
fn a_subagent_sets_its_own_output_aside() {
    let world = with_window(Api::Anthropic, 30_000, "");
    world.model.script_for("task", filling());
    world.act([delegate("Plan", "task")]);
    let sent = world.model.sent_for("task").pop().unwrap();
    assert!(sent.tool_names().contains(&"Recall"));
    assert_lacks(&sent.text, "marker-1-end");
    assert!(!world.model.last().tool_names().contains(&"Recall"));
}

#[test]
fn a_file_whose_text_has_left_the_context_is_not_replaced_from_memory() {
    let world = with_window(Api::Anthropic, 30_000, "");
    world.sh("seq 500 > long");
    let replace = || write("long", "new");
    let steps = [vec![read("long")], filling(), vec![replace(), read("long"), replace()]];
    assert_eq!(errors(&world.act(steps.concat())), [11]);
}

#[test]
fn the_context_is_compacted_before_the_models_prices_rise() {
    for (model, compactions) in [("claude-haiku-5-5", 1), ("claude-sonnet-5-6", 0)] {
        let world = World::new();
        world.model.script([say("old-answer").prompt_tokens(90_000), say("the-gist")]);
        world.ask("First.", &["--model", model]);
        world.ask("Second.", &["--continue"]);
        assert_eq!(world.records("context_compacted").len(), compactions);
    }
}

#[test]
fn skills_in_use_survive_a_compaction() {
    let world = World::new();
    for name in ["release", "audit", "deploy", "unused"] {
        world.extend(
            &format!("skills/{name}/SKILL.md"),
            format!("---\ndescription: A skill\n---\n{name}-steps"),
        );
    }
    let load = || call("Skill", json!({"skill": "release"}));
    let large = json!({"command": "echo marker-$((1))-end; seq 100000 104000"});
    let crowded = load().and("Skill", json!({"skill": "deploy"})).and("Bash", large);
    world.turn("Go.", [crowded, load(), printing(1)]);
    world.turn("/audit", []);
    for _ in 0..2 {
        world.turn("More.", [printing(2)]);
        world.model.script([say("the-gist")]);
        world.go_on("/compact").exits(0);
    }
    world.turn("Next.", []);
    let text = world.model.last().text;
    let parts = ["release-steps", "deploy-steps", "audit-steps", "unused-steps", "marker-1-end"];
    assert_eq!(parts.map(|part| text.contains(part)), [true, true, true, false, false]);
}

#[test]
fn the_user_drops_and_pins_items() {
    let world = with_window(Api::Anthropic, 30_000, "");
    world.turn("a-long-paste", [printing(101).thinking("signed"), printing(102)]);
    let [dropped, pinned] =
        [0, 1].map(|index| world.records("tool_finished")[index]["seq"].to_string());
    let message = world.records("user_message")[0]["seq"].to_string();
    world.go_on(&format!("/context pin {pinned}")).exits(0);
    assert_has(&world.go_on("/context").stdout, &[&pinned, "102", "pinned", &dropped, "101"]);
    assert_has(
        &world.go_on(&format!("/context drop {dropped} 9999")).exits(2).stderr,
        &["no item 9999"],
    );
    world.go_on(&format!("/context drop {dropped} {message}")).exits(0);
    assert_lacks(&world.go_on("/context all").stdout, "((101))");

    world.turn("Go on.", filling());
    assert_eq!(world.records("items_set_aside").len(), 1);
    for gone in ["a-long-paste", "marker-101-end"] {
        assert_lacks(&world.model.sent()[0].text, gone);
    }
    world.model.script([say("the-gist")]);
    world.go_on("/compact").exits(0);
    world.turn("Next.", []);
    assert_has(&world.model.last().text, &["the-gist", "marker-102-end"]);
}

#[tokio::test]
async fn only_the_conversation_with_a_person_is_cached_for_an_hour() {
    let world = World::new();
    world.ask("Headless.", &[]);
    assert_lacks(&world.model.last().text, "\"ttl\"");

    let first = delegate("Explore", "task").saying("Looking.").with_usage(0, 100_000, 0);
    world.model.script_for("task", []);
    world.model.script([first, Reply::error(400, "cache_control.ttl: not permitted")]);
    let mut frontend = Frontend::with(&world, |options| options.is_attended = true);
    frontend.submit("Go.", Delivery::Steer).await;
    assert_eq!(frontend.turn_end().await, TurnEnd::Answered);
    let marks: Vec<_> =
        world.model.sent().iter().map(|it| it.text.matches("\"ttl\":\"1h\"").count()).collect();
    assert_eq!(marks, [2, 0, 3, 0]);
    // Such a write costs twice the price of input, also if the server reports only the sum of the writes.
    assert_eq!(
        world.records("usage_reported").iter().filter(|usage| usage["usd"] == 0.6).count(),
        1
    );
}
