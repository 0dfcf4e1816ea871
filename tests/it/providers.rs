//! The three APIs: what is sent, and what becomes of each way that a stream can go wrong.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_task_is_done_on_each_api_and_every_request_extends_the_last() {
    for api in Api::ALL {
        let world = World::on(api);
        world.write("sum.sh", "echo $((40 - 2))\n");
        world.model.script([
            read("sum.sh").thinking("Look first."),
            say("A sign is wrong ✓")
                .thinking("")
                .and("Edit", json!({"file_path": "sum.sh", "old_string": "-", "new_string": "+"})),
            say("Fixed.").thinking("Done now."),
            bash("sh sum.sh"),
        ]);
        assert_eq!(world.ask("Fix it.", &[ALLOW]).stdout, "A sign is wrong ✓\nFixed.\n");
        world.write("new-since-the-snapshot", "");
        world.ask("Run it.", &[ALLOW, "--continue"]);

        let sent = world.model.sent();
        assert_eq!((sent.len(), &*sent[4].results()[2].0), (5, "42\n"));
        assert_has(&sent[4].text, &["Look first.", "Done now."]);
        for pair in sent.windows(2) {
            assert!(pair[1].parts().starts_with(&pair[0].parts()), "{api:?}");
            // Only Anthropic's cache marks move.
            let earlier = pair[0].text.strip_suffix("]}").unwrap();
            assert!(api == Api::Anthropic || pair[1].text.starts_with(earlier));
        }
    }
}

#[tokio::test]
async fn the_first_request_with_every_tool_is_under_10_000_bytes() {
    for api in Api::ALL {
        let world = World::on(api);
        let search = Server::start(|_| Answer::new(404, ""));
        world.use_api(api, &format!("[search]\nsearxng_url = '{}'", search.url));
        world.extend("skills/release/SKILL.md", "---\ndescription: Cuts a release\n---\nTag it.");
        world.commit_all();
        let mut frontend = Frontend::with(&world, |options| options.answers_questions = true);
        frontend.submit("Hello.", biu_events::Delivery::Steer).await;
        frontend.turn_end().await;
        let first = world.model.last();
        assert_eq!(first.tool_names().len(), 21);
        assert!(first.text.len() < 10_000, "{} bytes", first.text.len());
    }
}

#[test]
fn the_first_request_is_small_and_describes_the_surroundings() {
    for api in Api::ALL {
        let world = World::on(api);
        world.sh("git init -qb trunk; mkdir src; touch a.txt");
        for n in 0..300 {
            world.write(format!("z-{n}-{}", "long".repeat(50)), "");
        }
        world.ask("Hello.", &["--system", "Speak French."]);
        let first = world.model.last();
        assert_eq!(first.body["tools"].as_array().unwrap().len(), 18);
        assert!(first.text.len() < 14_000, "{} bytes", first.text.len());
        let project = world.project.to_str().unwrap();
        assert_has(
            &first.text,
            &["Speak French.", "You are biu", project, "a.txt, src/", "on trunk", "?? a.txt"],
        );
    }
}

#[test]
fn the_snapshot_runs_no_program_that_the_repository_names() {
    let world = World::new();
    world.sh("git init -q; echo '* filter=x' > .gitattributes; echo a > a; git add .");
    world.sh("git config core.fsmonitor 'touch ran'");
    world.ask("Hello.", &[]);
    world.sh("git config filter.x.clean 'touch ran'; echo b > a");
    world.ask("Hello.", &[]);
    assert!(!world.has("ran"));
    world.sh("git status");
    assert!(world.has("ran"), "git itself does run them");
}

#[test]
fn cache_marks_end_the_system_prompt_the_last_request_and_this_one() {
    let world = World::new();
    world.act([bash("true"), bash("true")]);
    let body = world.model.last().body;
    let is_marked = |block: &serde_json::Value| block["cache_control"]["type"] == "ephemeral";
    let marks: Vec<_> =
        body["messages"].as_array().unwrap().iter().map(|m| is_marked(&m["content"][0])).collect();
    assert_eq!(marks, [false, false, true, false, true]);
    assert!(is_marked(&body["system"][0]));
}

#[test]
fn usage_is_counted_once_whichever_way_the_api_reports_cached_tokens() {
    for api in Api::ALL {
        let world = World::on(api);
        world.model.script([bash("true")]);
        let end = world.ask("Go.", &[ALLOW, "--json"]).closing();
        let counts =
            ["inputTokens", "cachedInputTokens", "outputTokens"].map(|key| &end["usage"][0][key]);
        assert_eq!(counts, [1400, 1200, 40]);
        let expected = 2.0 * (100.0 * 3.0 + 600.0 * 0.3 + 20.0 * 15.0) / 1e6;
        assert!((end["metadata"]["biu"]["costUsd"].as_f64().unwrap() - expected).abs() < 1e-12);
    }
}

#[test]
fn a_failed_attempt_is_paid_for_and_an_unknown_cost_is_never_zero() {
    let run = |api, args: &[&str]| {
        let world = World::on(api);
        world.model.script([say("Lost.").fault(Fault::Cut)]);
        world.ask("Go.", &[&["--json"], args].concat()).closing()
    };
    assert_eq!(run(Api::Anthropic, &[])["usage"][0]["inputTokens"], 1400);
    let partly_known = &run(Api::Chat, &[])["metadata"]["biu"];
    assert!(partly_known["costUsd"].as_f64() > Some(0.0) && partly_known["costIncomplete"] == true);
    assert_eq!(
        run(Api::Anthropic, &["--model=new"])["metadata"]["biu"],
        json!({"stopReason": "end_turn", "costIncomplete": true})
    );
}

#[test]
fn a_broken_stream_is_retried_visibly_and_repeats_no_text_and_no_call() {
    std::thread::scope(|scope| {
        for api in Api::ALL {
            for fault in [Fault::Cut, Fault::EarlyEnd, Fault::ErrorEvent, Fault::Stall] {
                scope.spawn(move || {
                    let world = World::on(api);
                    world.use_api(api, "idle_timeout_sec = 2");
                    let reply =
                        say("Counting now.").and("Bash", json!({"command": "echo ran >> count"}));
                    world.model.script([reply.clone().fault(fault), reply]);
                    let done = world.ask("Go.", &[ALLOW]);
                    assert_eq!(done.stdout, "Counting now.\ndone\n", "{api:?} {fault:?}");
                    assert_has(&done.stderr, &["retrying in"]);
                    assert_eq!(world.read("count"), "ran\n");
                    assert_eq!(world.model.sent()[0].text, world.model.sent()[1].text);
                });
            }
        }
    });
}

#[test]
fn the_wait_for_the_first_token_has_its_own_deadline() {
    let world = World::new();
    world.use_api(Api::Anthropic, "first_token_timeout_sec = 1\nmax_retries = 0");
    world.model.script([say("").fault(Fault::Stall)]);
    assert_has(&world.biu(&["-p", "Go."]).exits(1).stderr, &["sent nothing for 1 s"]);
}

#[test]
fn retries_are_bounded_and_final_errors_get_none() {
    let quota = r#"{"error":{"type":"insufficient_quota","message":"Top up"}}"#;
    for (reply, attempts, words) in [
        (
            Reply::error(529, "Overloaded"),
            17,
            &["after 17 attempts", "Overloaded", "/continue"][..],
        ),
        (Reply::error(500, "Oops"), 5, &["after 5 attempts", "Oops"]),
        (Reply::error(401, "Key revoked"), 1, &["Key revoked", "providers.anthropic.api_key"]),
        (Answer::new(429, quota).into(), 1, &["Top up", "credit"]),
        (
            Answer::new(403, "<html><h1>Blocked by policy</h1></html>").into(),
            1,
            &["403: Blocked by policy"],
        ),
        (
            Answer::new(200, "<html><p>Sign in to Wi-Fi</p></html>").into(),
            1,
            &["Sign in to Wi-Fi", "endpoint"],
        ),
        (Reply::error(500, "prompt is too long"), 1, &["does not fit"]),
        (Answer::new(429, "").header("retry-after", "3600").into(), 1, &["3600 s"]),
    ] {
        let world = World::new();
        world.model.script(vec![reply; 20]);
        assert_has(&world.biu(&["-p", "Go."]).exits(1).stderr, words);
        assert_eq!(world.model.sent().len(), attempts, "{words:?}");
    }
}

#[test]
fn the_wait_that_a_server_asks_for_is_shown_and_can_be_interrupted() {
    let world = World::new();
    world.model.script([Answer::new(429, "").header("retry-after", "100").into()]);
    let mut biu = world.start(&[]);
    assert_eq!(biu.read_until("biu.retry")["value"]["retryInMs"], 100_000);
    biu.signal(Signal::INT);
    assert_eq!(biu.finish().exits(130).closing()["outcome"]["type"], "cancelled");
    assert_eq!(world.model.sent().len(), 1);
}

#[test]
fn calls_that_are_cut_off_malformed_or_unknown_are_answered_and_never_run() {
    for api in Api::ALL {
        let world = World::on(api);
        let results = world.act([
            bash("touch whole").and("Bash", json!({"command": "touch cut"})).stop("max_tokens"),
            say("")
                .and("Bash", r#"{"command": "touch broken"#)
                .and("no such.tool", "")
                .and("Bash", "[]"),
            call("Bash", json!({"command": 7})),
        ]);
        let reasons = [
            "no output",
            "output limit",
            "valid JSON",
            "no tool",
            "valid JSON",
            "command: invalid type",
        ];
        assert_eq!(results.len(), reasons.len());
        results.iter().zip(reasons).for_each(|((text, _), reason)| assert_has(text, &[reason]));
        assert!(world.has("whole") && !world.has("cut") && !world.has("broken"));
    }
}

#[test]
fn text_that_is_cut_off_goes_on_a_few_times_and_no_more() {
    let world = World::new();
    world.model.script([say("In mid-sen").stop("max_tokens"), say("tence.")]);
    assert_eq!(world.ask("Go.", &[]).stdout, "In mid-sentence.\n");
    world.model.script(vec![say("On").stop("max_tokens"); 9]);
    assert_has(&world.biu(&["-p", "Go."]).exits(1).stderr, &["output limit"]);
    assert_eq!(world.model.sent().len(), 4);
}

#[test]
fn a_refusal_or_an_unknown_stop_runs_nothing_and_the_session_goes_on() {
    for api in Api::ALL {
        for (stop, words) in [("refusal", "refused"), ("server_timeout", "server_timeout")] {
            let world = World::on(api);
            world
                .model
                .script([say("Partial.").and("Bash", json!({"command": "touch ran"})).stop(stop)]);
            assert_has(&world.biu(&["-p", "Go.", ALLOW]).exits(1).stderr, &[words]);
            world.ask("Again.", &["--continue"]);
            assert_eq!(world.model.last().text.contains("Partial."), stop != "refusal");
            assert!(!world.has("ran"));
        }
    }
}

#[test]
fn calls_with_missing_reused_or_odd_ids_each_run_once() {
    for api in Api::ALL {
        let world = World::on(api);
        let twice = |id| {
            bash("echo 1 >> count").and("Bash", json!({"command": "echo 2 >> count"})).call_id(id)
        };
        world.act([twice("same"), twice("same"), twice(""), twice("functions.Bash:0")]);
        assert_eq!(world.read("count"), "1\n2\n".repeat(4), "{api:?}");
    }
}

#[test]
fn another_provider_gets_the_conversation_without_the_reasoning() {
    for (from, to) in Api::ALL.into_iter().flat_map(|from| Api::ALL.map(|to| (from, to))) {
        let world = World::on(from);
        let long_id = "an_id_of_fifty_characters_which_is_too_long_for_chat";
        world.act([say("Remark.")
            .thinking("Private.")
            .and("Bash", json!({"command": "echo hi"}))
            .call_id(long_id)]);
        world.use_api(to, "");
        world.ask("More.", &["--continue"]);
        assert_has(&world.model.last().text, &["Remark.", "echo hi", "More."]);
        assert_eq!(world.model.last().text.contains("Private."), from == to, "{from:?} to {to:?}");
    }
}

#[test]
fn another_model_keeps_claudes_reasoning_and_drops_openais_with_its_ids() {
    for (api, is_kept) in [(Api::Anthropic, true), (Api::Responses, false)] {
        let world = World::on(api);
        world.act([bash("true").thinking("Private.")]);
        world.ask("More.", &["--continue", "--model", "claude-opus-5-6"]);
        assert_eq!(world.model.last().text.contains("Private."), is_kept);
        assert_lacks(&world.model.last().text, "fc_");
    }
}

#[test]
fn reasoning_that_the_provider_refuses_is_dropped_once_and_on_record() {
    for api in [Api::Anthropic, Api::Responses] {
        let world = World::on(api);
        world.act([say("Answer.").thinking("Private.")]);
        world.write(world.log(), world.read(world.log()).replace("Do it.", "Edited."));
        assert_has(
            &world.ask("More.", &["--continue"]).stderr,
            &["without the model's earlier reasoning"],
        );
        assert_eq!(world.records("context_rebuilt")[0]["cause"], "reasoning_rejected");
        world.ask("And more.", &["--continue"]);
        assert_eq!(world.model.take_rejected().len(), 1);
        assert_has(&world.model.last().text, &["Answer."]);
    }
}

#[test]
fn a_conversation_that_the_new_model_cannot_hold_is_not_sent() {
    let world = World::new();
    world.act([say("Long.").prompt_tokens(500_000)]);
    let done = world.biu(&["-p", "More.", "--continue", "--model", "claude-haiku-4-5"]).exits(1);
    assert_has(&done.stderr, &["500620 tokens", "200000"]);
    assert_eq!(world.model.sent().len(), 1);
}

#[test]
fn a_server_that_silently_truncates_is_found_out() {
    let world = World::on(Api::Chat);
    let prompt = "many words ".repeat(9000);
    for (tokens, is_truncated) in [(3496, true), (20_000, false)] {
        world.model.script([say("Hm.").prompt_tokens(tokens)]);
        let stderr = world.ask(&prompt, &["--model", "small"]).stderr;
        assert_eq!(stderr.contains("only 4096 tokens"), is_truncated, "{stderr}");
    }
}

#[test]
fn a_model_that_repeats_one_failing_call_is_warned_and_then_stopped() {
    let world = World::new();
    world.model.script(vec![read("missing").and("Glob", json!({"pattern": "*"})); 20]);
    let done = world.biu(&["-p", "Go.", "--json"]).exits(1);
    assert_eq!(done.closing()["code"], "repeated_failure");
    assert_eq!(world.model.sent().len(), 5);
    assert_has(&world.model.sent()[3].text, &["Read call has failed 3 times"]);

    let edits_and_tests = (0..8).flat_map(|n| [bash(&format!("touch {n}")), bash("false")]);
    assert_eq!(world.act(edits_and_tests).len(), 16);
}

#[test]
fn hundreds_of_calls_at_once_each_get_one_result_in_order() {
    let world = World::new();
    let reply = (0..600).fold(say(""), |reply, n| {
        reply
            .and("Read", json!({"file_path": world.write(format!("{n}.txt"), format!("file-{n}"))}))
    });
    let results = world.act([reply]);
    assert_eq!(results.len(), 600);
    for (n, (text, _)) in results.iter().enumerate() {
        assert_has(
            text,
            &[&if n < 500 { format!("file-{n}\n") } else { "at most 500".to_owned() }],
        );
    }
}
