//! What must hold after any fault.

use std::collections::{HashMap, HashSet};
use std::fs;

use serde_json::Value;

use super::Round;
use crate::support::*;

/// What the scripted server reports for each request.
const CACHE_READ: u64 = 600;

pub(super) fn all(round: &mut Round, first_message: &str, original: &Tree) {
    wait_until("no process is left", || !has_processes(&round.world));
    all_that_was_shown_is_logged(round);
    round.script(Vec::new());
    for tip in tips(&round.world) {
        // The model server refuses a request that is not valid.
        assert_eq!(round.world.ask("Go on.", &["--resume", &tip]).stdout, "done\n");
        assert_has(&round.world.model.last().text, &["Go on."]);
    }
    let rewinds = tips(&round.world)
        .into_iter()
        .map(|tip| round.world.ask(&round.rewind(first_message), &["--resume", &tip]).stdout);
    let story: String = rewinds.collect();
    let tree = round.world.tree();
    let differing: HashSet<_> = tree
        .keys()
        .chain(original.keys())
        .filter(|path| tree.get(*path) != original.get(*path))
        .collect();
    assert!(differing.is_empty(), "{differing:?} are not back after\n{story}");
    spend_is_counted_once(round);
}

/// The logs that no other goes on from.
pub(super) fn tips(world: &World) -> Vec<String> {
    let listed: Value = serde_json::from_str(&world.sessions(&["list", "--json"])).unwrap();
    listed.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

pub(super) fn has_processes(world: &World) -> bool {
    let home = format!("HOME={}\0", world.home.display());
    let environments =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("environ")));
    environments.into_iter().any(|variables| String::from_utf8_lossy(&variables).contains(&home))
}

/// A line that a kill has torn is left out.
fn values(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().flat_map(serde_json::from_str)
}

pub(super) fn records(world: &World) -> Vec<Value> {
    world
        .logs()
        .iter()
        .flat_map(|log| {
            values(&String::from_utf8_lossy(&fs::read(log).unwrap())).collect::<Vec<_>>()
        })
        .collect()
}

fn all_that_was_shown_is_logged(round: &Round) {
    let records = records(&round.world);
    let is_logged = |kind, field, text: &str| {
        records.iter().any(|it| {
            it["type"] == kind && it[field].as_str().is_some_and(|logged| logged.contains(text))
        })
    };
    let is_report = |text: &str| {
        let mut reports = records.iter().filter(|it| it["type"] == "command_finished");
        reports.any(|it| it["output"]["sections"][0]["text"].as_str() == text.lines().next())
    };
    for event in round.shown.iter().flat_map(|stream| values(stream)) {
        let text = |field| event[field].as_str().unwrap();
        let holds = match text("type") {
            // A command that only looks leaves no log.
            "TEXT_MESSAGE_CONTENT" if text("messageId").starts_with("reply") => {
                is_logged("text_streamed", "text", text("delta")) || is_report(text("delta"))
            }
            "TOOL_CALL_RESULT" => is_logged("tool_finished", "output", text("content")),
            _ => true,
        };
        assert!(holds, "this was shown, and is not in a log: {event}");
    }
}

pub(super) fn spend_is_counted_once(round: &mut Round) {
    let (mut is_reported, mut reported, mut replies) = (HashMap::new(), 0, 0);
    for record in records(&round.world) {
        let agent = record["agent"].to_string();
        match record["type"].as_str().unwrap() {
            "model_requested" => drop(is_reported.insert(agent, false)),
            "usage_reported" => {
                reported += u64::from(is_reported.insert(agent, true) == Some(false))
            }
            // The answer of an applied attempt is logged again, and follows no request.
            "model_replied" if is_reported.remove(&agent).is_some() => replies += 1,
            _ => {}
        }
    }
    round.script(Vec::new());
    assert!(
        (replies..=round.requests as u64).contains(&reported),
        "{reported} of {}",
        round.requests
    );
    round.world.biu(&["usage"]).exits(0);
    let ledger = round.world.read(round.world.home.join(".biu/usage.jsonl"));
    let billed: u64 = values(&ledger).filter_map(|line| line["cache_read"].as_u64()).sum();
    assert_eq!(billed, reported * CACHE_READ, "{ledger}");
}
