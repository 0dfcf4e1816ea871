//! The sandbox and auto mode, under the real bubblewrap and as an ordinary user.

mod auto;
mod copies;
mod files;
mod git;
mod network;
mod toolchains;

use std::path::Path;

use serde_json::json;

use crate::support::*;

const CONFINED: [&str; 2] = ["--sandbox", "--permission-mode=acceptEdits"];
const AUTO: &str = "--permission-mode=auto";

/// Where bubblewrap is missing or cannot work, all that is left to test is the refusal.
fn world_with_bubblewrap() -> Option<World> {
    let mut world = World::new();
    let trial =
        ["--ro-bind", "/", "/", "--unshare-pid", "--unshare-net", "--proc", "/proc", "true"];
    let trial = world.program("bwrap", &trial).output();
    if trial.as_ref().is_ok_and(|trial| trial.status.success()) {
        if rustix::process::geteuid().is_root() {
            world.wrapper = words("unshare --map-user=1000 --map-group=1000");
        }
        return Some(world);
    }
    assert!(std::env::var_os("BIU_TEST_SANDBOX").is_none(), "bubblewrap does not work: {trial:?}");
    assert_eq!(world.outcomes([bash("touch ran")], &CONFINED), "error");
    assert_has(&result(&world, 0), &["cannot be enforced"]);
    None
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

fn result(world: &World, index: usize) -> String {
    world.model.last().results().swap_remove(index).0
}

fn reasons(world: &World) -> String {
    let prompts = world.records("permission_requested");
    prompts.iter().map(|prompt| format!("{}\n", prompt["reason"].as_str().unwrap())).collect()
}

fn background(command: &str) -> Reply {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

/// Runs `text` as a script, so that the gate learns nothing from the command.
fn script(world: &World, name: &str, text: &str) -> Reply {
    world.write(name, text);
    bash(&format!("bash {name}"))
}

fn entries(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}
