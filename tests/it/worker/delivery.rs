//! A job runs once and its frames arrive, whatever the server and the worker go through.

use rustix::process::Signal;
use serde_json::json;

use super::{job, register, set_up};
use crate::support::*;

const UNASKED: [&str; 2] = ["--tool-policy=full", "--permission-mode=bypass"];

#[test]
fn a_job_that_comes_again_is_not_run_again() {
    let (world, scheduler) = set_up();
    world.model.script([bash("echo ran >> runs; until [ -e go ]; do sleep 0.02; done")]);
    let mut daemon = register(&world, &UNASKED);
    scheduler.send("work", "a", job(json!({})));
    world.wait_for_line("runs");
    scheduler.restart();
    world.write("go", "");
    scheduler.wait("the second delivery's ack", |state| state.verdicts == ["ack"]);
    assert_eq!(daemon.stop(Signal::TERM), Some(0));
    assert_eq!(scheduler.with(|state| state.environment.clone()), None);

    let _daemon = register(&world, &UNASKED);
    scheduler.send("work", "a", job(json!({})));
    scheduler.wait("the third's", |state| state.verdicts == ["ack"; 2]);
    assert_eq!(
        kinds(&scheduler.frames_with("a", "result")),
        "tool_progress tool_use_summary streamlined_text result"
    );
    assert_eq!((&*world.read("runs"), world.model.sent().len()), ("ran\n", 2));
}

#[test]
fn a_job_that_a_crash_cut_short_gets_an_error_and_no_second_run() {
    let (world, scheduler) = set_up();
    world.model.script([bash("echo ran >> runs; sleep 600")]);
    let mut daemon = register(&world, &UNASKED);
    scheduler.send("work", "a", job(json!({})));
    world.wait_for_line("runs");
    daemon.stop(Signal::KILL);
    let _daemon = register(&world, &UNASKED);
    scheduler.restart();
    scheduler.wait("its ack", |state| state.verdicts == ["ack"]);
    assert_has(
        &scheduler.frames_with("a", "result").pop().unwrap().to_string(),
        &["error_during_execution", "not run again"],
    );
    assert_eq!(world.model.sent().len(), 1);
}

#[test]
fn frames_that_fail_are_sent_again_in_order_and_fit_the_limit() {
    let (world, scheduler) = set_up();
    let text = incompressible(100_000);
    world.model.script([say(&text).and("Write", json!({"file_path": "big", "content": text}))]);
    let _daemon = register(&world, &["--permission-mode=acceptEdits"]);
    let faults = [Scheduler::refusal(500, "internal"), Answer::new(404, "a proxy's page")];
    scheduler.with(|state| state.faults.extend(faults.map(|answer| ("publish", answer))));
    let frames = scheduler.run("a", job(json!({})));
    assert_eq!(text_of(&frames), text + "done");
    assert!(frames.iter().zip(1..).all(|(frame, id)| frame["event_id"] == id));
    assert_eq!(
        frames.iter().find(|frame| frame["type"] == "tool_progress").unwrap()["truncated"],
        true
    );
}

#[test]
fn a_session_that_is_gone_ends_its_job() {
    let (world, scheduler) = set_up();
    world.model.script([say("Half").fault(Fault::Stall)]);
    let _daemon = register(&world, &[]);
    scheduler
        .with(|state| state.faults.push_back(("publish", Scheduler::refusal(404, "not_found"))));
    scheduler.send("work", "a", job(json!({})));
    assert_eq!(text_of(&scheduler.run("b", job(json!({})))), "done");
}

#[test]
fn an_expired_token_is_replaced_while_the_job_goes_on() {
    let (world, scheduler) = set_up();
    world.model.script([bash("echo ran >> runs; until [ -e go ]; do sleep 0.02; done")]);
    let daemon = register(&world, &UNASKED);
    scheduler.send("work", "a", job(json!({})));
    scheduler.frames_with("a", "tool_progress");
    scheduler.with(|state| state.token = "second-token".into());
    world.write("go", "");
    scheduler.wait("a refusal", |state| state.seen.contains(&("publish".into(), 401)));
    for (body, answer) in [
        ("{", (400, "bad json")),
        ("{}", (400, "empty token")),
        (r#"{"token":"second-token"}"#, (200, "")),
    ] {
        assert_eq!(daemon.ask("POST /internal/token", body), (answer.0, answer.1.to_owned()));
    }
    assert_eq!(
        kinds(&scheduler.frames_with("a", "result")),
        "tool_progress tool_use_summary streamlined_text result"
    );
    assert_lacks(&(daemon.stderr() + &world.read(world.log())), "-token");
    assert_eq!(world.serve(&[]).ask("POST /internal/token", r#"{"token":"t"}"#).0, 404);
}

#[test]
fn a_new_token_reaches_the_running_jobs_next_request_to_the_relay() {
    let (world, scheduler) = set_up();
    let relay = world.model.url();
    world.configure(&format!(
        "[default]\nmodel = '{MODEL}'\n[model-relay]\nendpoint = '{relay}'\nvirtual_key = 'old'"
    ));
    world.model.script([bash("echo ran >> runs; until [ -e go ]; do sleep 0.02; done")]);
    let daemon = register(&world, &UNASKED);
    scheduler.send("work", "a", job(json!({})));
    world.wait_for_line("runs");
    scheduler.with(|state| state.token = "new".into());
    assert_eq!(daemon.ask("POST /internal/token", r#"{"token":"new"}"#).0, 200);
    world.write("go", "");
    scheduler.frames_with("a", "result");
    let bearers: Vec<_> =
        world.model.sent().iter().map(|sent| sent.headers["authorization"].clone()).collect();
    assert_eq!(bearers, ["Bearer old", "Bearer new"]);
}

#[test]
fn text_that_has_had_to_wait_goes_out_together() {
    let (world, scheduler) = set_up();
    let text = "word ".repeat(100);
    world.model.script([say(&text).paced(10)]);
    let _daemon = register(&world, &[]);
    scheduler.with(|state| {
        state.faults.extend([0, 1].map(|_| ("publish", Scheduler::refusal(500, "internal"))))
    });
    let frames = scheduler.run("a", job(json!({})));
    assert_eq!(text_of(&frames), text);
    assert!(frames.len() < world.records("text_streamed").len(), "{frames:?}");
}

#[test]
fn it_registers_again_only_when_the_server_has_forgotten_it() {
    let (world, scheduler) = set_up();
    let mut daemon = register(&world, &[]);
    scheduler.with(|state| {
        state.faults.push_back(("work/env-1/poll", Answer::new(404, "a proxy's page")))
    });
    scheduler.run("a", job(json!({})));
    assert_eq!(scheduler.with(|state| (state.faults.len(), state.registrations.len())), (0, 1));
    scheduler.with(|state| state.environment = None);
    assert_eq!(daemon.next_line(), "BIU_DAEMON_ENV_ID=env-2");
    assert_eq!(text_of(&scheduler.run("b", job(json!({})))), "done");
    assert!(scheduler.with(|state| state.seen.contains(&("heartbeat".into(), 200))));
}

#[test]
fn a_first_registration_that_fails_ends_it() {
    let (world, scheduler) = set_up();
    scheduler.with(|state| state.token = "another".into());
    for command in [&["agent", "worker"], &["serve", "--register"]] {
        assert_has(
            &world.biu(command).exits(1).stderr,
            &["cannot register", "invalid_token", "biu pair"],
        );
    }
}
