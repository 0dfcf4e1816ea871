//! Work that goes on while nobody watches.

mod attempts;
mod background;
mod checkouts;
mod continuing;
mod goals;
mod screens;
mod scripts;

use serde_json::{Value, json};

use crate::support::*;

/// A command that runs until the test lets it end with [`release`].
fn held(name: &str) -> String {
    format!("touch ~/{name}-began; until test -e ~/{name}-released; do sleep 0.02; done")
}

fn wait_for_hold(world: &World, name: &str) {
    wait_until(name, || world.home.join(format!("{name}-began")).exists());
}

fn release(world: &World, name: &str) {
    world.write(world.home.join(format!("{name}-released")), "");
}

fn agent(task: &str, more: Value) -> Reply {
    call("Agent", merged(json!({"prompt": task}), more))
}

/// Runs `prompt` with everything allowed, and returns the object of `--output-format json`.
#[track_caller]
fn summary(world: &World, prompt: &str, args: &[&str], code: i32) -> Value {
    let done = world
        .biu(&[&["--prompt", prompt, ALLOW, "--output-format=json"], args].concat())
        .exits(code);
    serde_json::from_str(&done.stdout).unwrap()
}
