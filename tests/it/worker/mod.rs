//! The worker, against a double of the scheduler.

mod delivery;
mod jobs;
mod pairing;

use serde_json::{Value, json};

use crate::support::{Daemon, Scheduler, World, merged};

fn set_up() -> (World, Scheduler) {
    let (mut world, scheduler) = (World::new(), Scheduler::start("first-token"));
    world.env.extend([
        ("BIUMIND_PAT", "first-token".into()),
        ("BIUMIND_BRAIN_URL", scheduler.url().into()),
    ]);
    (world, scheduler)
}

fn register(world: &World, flags: &[&str]) -> Daemon {
    let mut daemon = world.serve(&[&["--register"], flags].concat());
    assert!(daemon.next_line().starts_with("BIU_DAEMON_ENV_ID=env-"), "{}", daemon.stderr());
    daemon
}

fn job(more: Value) -> Value {
    merged(json!({"user_id": "someone", "mode": "agent", "prompt": "Go."}), more)
}
