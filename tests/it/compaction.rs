//! Compaction, `Recall`, `/clear` and `/context`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// With a window of 20,000 tokens, and one turn behind it.
fn talked(api: Api) -> World {
    let world = World::on(api);
    world.use_api(api, &format!("[models.{MODEL}]\ncontext = 20000"));
    world.turn(
        "old-question",
        [
            bash("echo The locker code is $((4700 + 11)).; touch a").thinking("signed"),
            say("old-answer"),
        ],
    );
    world
}

fn overflow() -> Reply {
    Reply::error(400, "prompt is too long: 20001 tokens > 20000 maximum")
}

#[test]
fn compact_extends_the_cached_prefix_and_recall_finds_what_it_dropped() {
    for api in Api::ALL {
        let world = talked(api);
        let earlier = world.model.last();
        assert_lacks(&earlier.text, "Recall");
        world.model.script([say("the-gist")]);
        assert_eq!(world.go_on("/compact mind the lockers").exits(0).stdout, "");
        let asked = world.model.last();
        assert!(
            asked.parts().starts_with(&earlier.parts())
                && asked.body["tools"] == earlier.body["tools"]
        );
        assert_has(&asked.text, &["old-answer", "mind the lockers"]);

        world.turn("new-question", [call("Recall", json!({"query": "code of the LOCKER"}))]);
        let [first, second] = &world.model.sent()[..] else { panic!("not two requests") };
        assert_has(&first.text, &["the-gist", "new-question"]);
        ["old-question", "4711", "signed"].iter().for_each(|gone| assert_lacks(&first.text, gone));
        assert_has(&second.results()[0].0, &["[Bash] The locker code is 4711."]);
    }
}

#[test]
fn in_mid_turn_the_request_the_mode_the_tasks_and_the_last_step_survive() {
    let world = talked(Api::Anthropic);
    world.sh("seq 3000 > long");
    let todos = json!({"todos": [{"content": "open-task", "status": "pending"}]});
    world.model.script([
        call("TodoWrite", todos),
        bash("cat long"),
        bash("echo last-step").thinking("signed").prompt_tokens(17_000),
        say("the-gist"),
        say("answer"),
    ]);
    let args = ["--continue", "--permission-mode=plan", "--system=house-rules", ALLOW];
    assert_eq!(world.ask("current  request", &args).stdout, "answer\n");
    let last = world.model.last().text;
    assert_has(
        &last,
        &[
            "house-rules",
            "the-gist",
            "current  request",
            "last-step",
            "open-task",
            "Plan mode is on",
        ],
    );
    ["old-question", "2999", "signed"].iter().for_each(|gone| assert_lacks(&last, gone));
    assert_eq!(world.model.last().results().len(), 1);
}

#[test]
fn a_summary_that_fails_three_times_changes_nothing() {
    let world = talked(Api::Anthropic);
    world.model.script([
        bash("touch ran"),
        say(" "),
        say("half of a").stop("max_tokens"),
        say("too late"),
    ]);
    assert_has(
        &world.go_on("/compact").exits(1).stderr,
        &["changed nothing", "cut off", "takes the space"],
    );
    assert_eq!((world.model.sent().len(), world.has("ran")), (3, false));
    assert_has(&world.go_on("/summary").stdout, &["Said", "old-answer"]);
    world.turn("Go on.", []);
    assert_has(&world.model.last().text, &["old-question", "signed", "old-answer", "Go on."]);
    ["half of a", "Write a summary"]
        .iter()
        .for_each(|text| assert_lacks(&world.model.last().text, text));
}

#[test]
fn an_interrupted_or_killed_summary_changes_nothing() {
    let world = talked(Api::Anthropic);
    for signal in [Signal::INT, Signal::KILL] {
        world.model.script([say("half of a").fault(Fault::Stall)]);
        let running = world.start(&["--continue", "--prompt", "/compact"]);
        let is_streamed = |line: &str| line.contains("text_streamed") && line.contains("summary-");
        wait_until("it streams", || world.read(world.log()).lines().any(is_streamed));
        running.signal(signal);
        running.finish();
        world.turn("Go on.", []);
        assert_has(&world.model.last().text, &["old-question", "old-answer"]);
        assert_lacks(&world.model.last().text, "half");
    }
}

#[test]
fn a_failed_automatic_compaction_warns_once_and_the_turn_goes_on() {
    let world = talked(Api::Anthropic);
    let full = || bash("true").prompt_tokens(17_000);
    world.model.script([full(), say(""), say(""), say(""), full(), say("answer")]);
    let done = world.go_on("Go on.").exits(0);
    assert_has(&done.stderr, &["nearly full", "summary was empty"]);
    assert_eq!(done.stdout, "answer\n");
}

#[test]
fn a_history_that_no_request_holds_is_summarised_in_parts() {
    let world = talked(Api::Chat);
    let long = |name: &str| format!("{name}-start {} {name}-end", "word ".repeat(6000));
    world.turn("One.", [say(&long("first"))]);
    world.turn("Two.", [say(&long("second")).prompt_tokens(25_000)]);
    world.model.script([overflow()].into_iter().chain((1..=9).map(|n| say(&format!("gist-{n}")))));
    world.go_on("/compact").exits(0);
    let parts: Vec<_> = world.model.sent().into_iter().skip(1).map(|sent| sent.text).collect();
    assert!(parts.iter().all(|part| part.len() < 24_000));
    assert_has(
        &parts.concat(),
        &["old-question", "first-start", "gist-1", "first-end", "second-end"],
    );
    world.turn("Go on.", []);
    assert_has(&world.model.last().text, &[&format!("gist-{}", parts.len())]);
}

#[test]
fn the_parts_fit_the_window_that_a_refusal_names() {
    let world = World::new();
    world.turn("One.", [say(&"word ".repeat(20_000))]);
    let refusal = "maximum context length is 8192 tokens, but you asked for 26000 (25000 + 1000)";
    // Failures that are not in a row do not add up.
    world.model.script([Reply::error(400, refusal), say(""), say("1"), say(""), say("2"), say("")]);
    world.go_on("/compact").exits(0);
    assert!(world.model.sent()[1..].iter().all(|part| part.text.len() < 19_000));
}

#[test]
fn a_large_image_is_stored_once_however_often_the_context_is_compacted() {
    let world = talked(Api::Anthropic);
    let mut noise = fastrand::Rng::with_seed(1);
    let image = image::RgbImage::from_fn(500, 500, |_, _| [(); 3].map(|()| noise.u8(..)).into());
    image.save(world.project.join("../a.png")).unwrap();
    for _ in 0..5 {
        world.turn("Look.", [read("../a.png")]);
        assert_has(&world.model.last().text, &["image/png"]);
        world.go_on("/compact").exits(0);
    }
    world.sh("test $(find ~/.biu -type f -size +100k | wc -l) = 1");
}

#[test]
fn an_overflow_is_compacted_away_or_else_explained_within_three_tries() {
    let world = talked(Api::Anthropic);
    world.turn("current-question", [overflow(), say("the-gist"), say("answer")]);
    assert_has(&world.model.last().text, &["the-gist", "current-question"]);

    world.model.script([overflow(), say("gist"), overflow(), overflow(), overflow()]);
    let done = world.go_on(&"huge ".repeat(10_000)).exits(1);
    assert_has(
        &done.stderr,
        &["too long", "does not fit", "takes the space, in tokens: messages 125"],
    );
    assert_eq!(world.model.sent().len(), 3);
    world.turn("Something shorter.", [overflow(), say("gist"), say("answer")]);
    assert_lacks(&world.model.last().text, "huge");
}

#[test]
fn compactions_that_bring_no_relief_stop_after_three() {
    let world = talked(Api::Anthropic);
    let full = || bash("seq 3000").prompt_tokens(17_000);
    world.model.script([
        full(),
        say("1"),
        full(),
        say("2"),
        full(),
        say("3"),
        full(),
        full(),
        say("answer"),
    ]);
    assert_has(&world.go_on("Go on.").exits(0).stderr, &["would not help", "Bash results"]);
    assert_eq!(world.records("context_compacted").len(), 3);
}

#[test]
fn the_config_sets_the_threshold_or_turns_compaction_off() {
    for (table, count) in [("at_percent = 20", 1), ("at_percent = 20\nauto = false", 0), ("", 0)] {
        let world = World::new();
        world.use_api(
            Api::Anthropic,
            &format!("[models.{MODEL}]\ncontext = 20000\n[compaction]\n{table}"),
        );
        world.turn("Go.", [bash("seq 3000").prompt_tokens(5000)]);
        assert_eq!(world.records("context_compacted").len(), count, "{table}");
    }
    let world = World::new();
    world.use_api(Api::Anthropic, "[compaction]\nat_percent = 0.85");
    assert_has(&world.go_on("Go.").exits(1).stderr, &["config.toml, line", "from 1 to 100"]);
}

#[test]
fn hooks_see_a_compaction_and_can_cancel_it() {
    let world = talked(Api::Anthropic).trusted();
    let hook = |command: &str| json!([{"hooks": [{"command": command}]}]);
    world.settings(json!({"hooks": {"PreCompact": hook("echo not now >&2; exit 2")}}));
    assert_has(&world.go_on("/compact").exits(1).stderr, &["hook cancelled it: not now"]);
    let start = json!([{"matcher": "compact", "hooks": [{"command": r#"echo '{"additionalContext":"reminder"}'"#}]}]);
    world.settings(json!({"hooks": {"PreCompact": hook("cat > ../pre"), "PostCompact": hook("cat > ../post"), "SessionStart": start}}));
    world.model.script([say("the-gist")]);
    world.go_on("/compact").exits(0);
    assert_has(&world.read("../pre"), &[r#""reason":"manual","message_count":3"#]);
    assert_has(
        &world.read("../post"),
        &[r#""summary":"the-gist","original_count":3,"new_count":1"#],
    );
    world.turn("Go on.", []);
    assert_has(&world.model.last().text, &["the-gist", "reminder"]);
}

#[test]
fn search_export_and_rewind_reach_past_a_compaction_and_a_clear() {
    let world = talked(Api::Anthropic);
    let uuid = world.uuid();
    let second = world.turn("second-question", []);
    world.go_on("/compact").exits(0);
    world.go_on("/clear").exits(0);
    assert_has(&world.go_on("/compact").exits(0).stdout, &["nothing to compact"]);
    world.turn("fresh-question", []);
    ["old-", "Recall", "summary below"]
        .iter()
        .for_each(|gone| assert_lacks(&world.model.last().text, gone));
    world.go_on("/compact").exits(0);
    world.turn("Look.", [call("Recall", json!({"query": "locker"}))]);
    assert_has(&world.model.last().results()[0].0, &["Nothing matches"]);

    assert_has(&world.sessions(&["search", "LOCKER code"]), &["4711"]);
    assert_has(
        &world.sessions(&["export", &world.session_id()]),
        &["old-answer", "Compacted", "cleared", "fresh-question"],
    );
    world.go_on(&format!("/rewind {second} --conversation")).exits(0);
    world.turn("Back.", []);
    assert_has(&world.model.last().text, &["old-question", "signed", "old-answer", "Back."]);
    world.go_on(&format!("/undo {uuid}")).exits(0);
    assert!(!world.has("a"));
}

#[test]
fn context_names_what_fills_the_window() {
    let world = talked(Api::Anthropic);
    world.turn("Count.", [bash("seq 5000"), say("Done.").prompt_tokens(9380)]);
    let shown = world.go_on("/context").exits(0).stdout;
    assert_has(
        &shown,
        &[
            "10000 of 20000 tokens (50%)",
            "85%",
            "Bash results",
            "tool definitions",
            "system prompt",
        ],
    );
}
