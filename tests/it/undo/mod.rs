//! `/undo`, `/rewind` and `/redo`.

mod at_once;
mod authors;
mod coverage;
mod databases;
mod git;
mod in_turns;
mod restores;
mod scans;
#[cfg(native_linux)]
mod system_calls;
#[cfg(native_linux)]
mod tracing;
#[cfg(native_linux)]
mod unusual;

use serde_json::json;

use crate::support::*;

/// The end of a command that goes on until the test calls [`let_go`].
const WAIT: &str = "echo > ../waiting; until [ -e ../go ]; do sleep 0.01; done";

fn lines() -> String {
    (1..=20).map(|n| format!("line {n}\n")).collect()
}

fn background(command: &str) -> Reply {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

/// Runs a turn with that command, and `meanwhile` once the command has got to its end.
fn during(world: &World, command: &str, meanwhile: impl FnOnce()) -> String {
    world.model.script([bash(&format!("{command}; {WAIT}"))]);
    let running = world.start(&[ALLOW]);
    world.wait_for_line("../waiting");
    let id = world.session_id();
    meanwhile();
    let_go(world);
    running.finish().exits(0);
    id
}

fn let_go(world: &World) {
    world.write("../go", "");
}

/// A session that stays open, so that its background tasks live on between turns.
fn open_session(world: &World) -> Frontend {
    world.settings(json!({"permissions": {"allow": ["Bash", "Edit", "Write"]}}));
    Frontend::with(world, |options| {
        options.permission_mode = Some(biu_events::PermissionMode::BypassPermissions)
    })
}

/// Returns the uuid of the message.
async fn say_to(session: &mut Frontend, world: &World, replies: Vec<Reply>) -> String {
    world.model.script(replies);
    let reply = session.submit("Go.", biu_events::Delivery::Steer).await;
    let biu_events::Reply::TurnStarted { uuid, turn } = reply else { panic!("{reply:?}") };
    session.updates = session.handle.follow(turn);
    session.turn_end().await;
    uuid.to_string()
}
