use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{job, set_up};
use crate::support::*;

fn offer() -> (&'static str, Answer) {
    (
        "pair/request",
        Answer::json(
            200,
            json!({"pairing_id": "p", "code": "12345678", "pairing_secret": "s3cret"}),
        ),
    )
}

#[test]
fn a_paired_machine_works_with_its_device_token() {
    let (world, scheduler) = set_up();
    let approval = Answer::json(200, json!({"status": "approved", "device_token": "biu_dev_1"}));
    let polls = [Answer::json(202, json!({"status": "pending"})), approval]
        .map(|answer| ("pair/poll", answer));
    scheduler.with(|state| state.faults.extend([offer()].into_iter().chain(polls)));
    let paired = world.biu(&["pair", "--name=lab-3"]).exits(0);
    assert_has(&paired.stderr, &["12345678", "paired"]);
    assert_lacks(&paired.stderr, "biu_dev_1");
    assert_eq!(world.home.join(".biu/device_token").metadata().unwrap().mode() & 0o777, 0o600);

    scheduler.with(|state| state.token = "biu_dev_1".into());
    let mut command = world.command(&["agent", "worker", "--machine-name=lab-3", "--pool-tag=gpu"]);
    let mut worker = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    let frames = scheduler.run("a", job(json!({})));
    kill_process(Pid::from_child(&worker), Signal::TERM).unwrap();
    assert_eq!((worker.wait().unwrap().code(), &*text_of(&frames)), (Some(0), "done"));
    assert_has(
        &scheduler.with(|state| state.registrations[0].to_string()),
        &["biu_daemon", "lab-3", "gpu"],
    );
}

#[test]
fn an_expired_code_ends_the_attempt() {
    let (world, scheduler) = set_up();
    scheduler.with(|state| {
        state.faults.extend([offer(), ("pair/poll", Scheduler::refusal(410, "pairing_expired"))])
    });
    assert_has(&world.biu(&["pair"]).exits(1).stderr, &["pairing_expired", "`biu pair` again"]);
    assert!(!world.has(world.home.join(".biu/device_token")));
}
