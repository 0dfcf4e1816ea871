//! The check at start-up, and what silences it.

use serde_json::json;

use super::releases::Releases;
use super::*;
use crate::support::*;

const FILE: &str = "update-check.json";

/// All that a session shows from its start to its end, with a turn between.
fn visit(world: &World) -> String {
    let mut terminal = world.repl(&[]);
    terminal.submit("Hello.");
    terminal.settle_on("done");
    terminal.submit("/quit");
    assert_eq!(terminal.exit_code(), 0);
    terminal.history()
}

fn age_the_check(world: &World) {
    let mut known = state(world, FILE);
    known["lastCheckedAt"] = json!("2020-01-01T00:00:00Z");
    world.write(world.home.join(".biu").join(FILE), format!("\u{feff}{known}\r\n"));
}

#[test]
fn the_terminal_checks_once_a_day_and_tells_of_each_version_once() {
    let world = World::new();
    let releases = Releases::of(&world);
    world.ask("A headless run does not check.", &[]);
    assert_eq!(releases.times_asked("/latest"), 0);
    world.repl(&[]).expect("biu 9.10.0 is available");
    assert_eq!(state(&world, FILE)["lastNotifiedVersion"], "9.10.0");
    releases.offer("9.11.0");
    assert_lacks(&visit(&world), "is available");
    assert_eq!(releases.times_asked("/latest"), 1);
    age_the_check(&world);
    world.repl(&[]).expect("biu 9.11.0 is available");
}

#[test]
fn a_skipped_version_is_silent_and_so_is_a_check_that_is_off() {
    let mut world = World::new();
    let releases = Releases::of(&world);
    world.biu(&["upgrade", "check"]).exits(0);
    assert_has(&world.ask("/upgrade check skip", &[]).stdout, &["9.10.0"]);
    assert_lacks(&visit(&world), "is available");
    world.biu(&["upgrade", "skip", "v9.9.0"]).exits(0);
    assert_eq!(state(&world, FILE)["skippedVersion"], "9.9.0");
    age_the_check(&world);
    world.ask("/upgrade check off", &[]);
    assert_lacks(&visit(&world), "is available");
    world.ask("/upgrade check on", &[]);
    world.env.insert("BIU_UPDATE_CHECK", "0".into());
    assert_lacks(&visit(&world), "is available");
    assert_eq!(releases.times_asked("/latest"), 1);
}

#[test]
fn config_switches_the_update_check() {
    let world = World::without_provider();
    let switch = |verb| world.biu(&["config", "update-check", verb]).exits(0).stdout;
    assert_has(&switch("status"), &["is on", "update.url"]);
    assert_has(&switch("off"), &["is off"]);
    assert_eq!(state(&world, FILE), json!({"enabled": false}));
    assert_has(&switch("on"), &["is on"]);
    assert!(world.logs().is_empty());
}
