//! Kills goals, attempts and background subagents, and carries them on with `/continue`.
//!
//! The scripted model goes by its request alone, and each of its commands checks before it acts.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::{Round, audit, way_of};
use crate::support::*;

pub(super) const SEEDS: u64 = 12;
const MAX_KILLS: usize = 3;
const CHECK: &str = "echo $(grep -c . list) of 3; grep -qx main3 list";

/// Each kind of work, with its flags and about the number of events in its stream.
const WORK: [(&str, &[&str], usize); 3] = [
    ("a goal", &["--until", CHECK], 36),
    ("attempts", &["--until", CHECK, "--models=large,small,lazy"], 130),
    ("background subagents", &[], 80),
];

pub(super) fn name_of(seed: u64) -> &'static str {
    WORK[seed as usize % WORK.len()].0
}

/// Returns the next of `worker`'s three steps that has no result yet.
fn next_step(sent: &Sent, worker: &str, file: &str) -> Option<Reply> {
    let results = sent.results();
    let number = (1..=3).find(|n| {
        !results.iter().any(|(text, _)| text.contains(&format!("{worker}{n} is done")))
    })?;
    let name = format!("{worker}{number}");
    Some(bash(&format!(
        "grep -sqx {name} {file} || echo {name} >> {file}; mkdir -p made; rm -f old-{name}
        test -e made/{name} || {{ echo {name} > {name}.part; mv {name}.part made/{name}; }}; echo {name} is done"
    )))
}

fn respond(sent: &Sent) -> Reply {
    let task = sent.first_message();
    let step = match (&*task, sent.model()) {
        ("background subagents", _) => {
            let helpers = [("shared", json!({})), ("apart", json!({"isolation": "worktree"}))];
            let is_known = |name: &str| {
                let calls = sent.text.matches(&format!("start {name}")).count();
                calls > 0
                    && sent.text.contains(if name == "shared" { "agent-1" } else { "agent-2" })
            };
            let missing = helpers.into_iter().find(|(name, _)| !is_known(name));
            let start = |(name, more)| {
                call(
                    "Agent",
                    merged(
                        json!({"prompt": name, "description": format!("start {name}"), "run_in_background": true}),
                        more,
                    ),
                )
            };
            missing.map(start).or_else(|| next_step(sent, "main", "list"))
        }
        ("shared" | "apart", _) => next_step(sent, &task, &task),
        (_, "lazy") => None,
        (_, "large") => {
            next_step(sent, "extra", "extra").or_else(|| next_step(sent, "main", "list"))
        }
        // The model gives up too early once, so that there is a second round.
        _ if sent.results().len() == 1 && !sent.text.contains("check has failed") => None,
        _ => next_step(sent, "main", "list"),
    };
    step.unwrap_or_else(|| say("That is all."))
}

fn new_world(seed: u64, api: Api) -> World {
    let world = if way_of(seed) == "scanned" { World::on(api).scanned() } else { World::on(api) };
    world.sh("git init -q; echo start > list; touch old-main1 old-main3 old-apart2 old-shared2");
    world.model.answer_with(respond);
    world
}

/// Returns whether a kill came in time to matter.
pub(super) fn play(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let api = Api::ALL[random.usize(..Api::ALL.len())];
    let (task, flags, events) = WORK[seed as usize % WORK.len()];
    let start = [&["--json", ALLOW, "--prompt", task], flags].concat();
    let undisturbed = new_world(seed, api);
    undisturbed.biu(&start).exits(0);
    assert!(undisturbed.has("made/main3"));

    let mut round = Round { world: new_world(seed, api), random, shown: Vec::new(), requests: 0 };
    // A run that is killed before its message is in the log has nothing to continue.
    let next_run = |world: &World| {
        let has_begun = audit::records(world).iter().any(|record| record["type"] == "user_message");
        if has_begun {
            vec!["--json", ALLOW, "--continue", "--prompt", "/continue"]
        } else {
            start.clone()
        }
    };
    let mut has_struck = false;
    for _ in 0..round.random.usize(1..=MAX_KILLS) {
        let child = round.spawn(&next_run(&round.world));
        let time = Duration::from_millis(1 << round.random.u8(..7));
        has_struck |= round.kill(child, events, time);
    }
    round.world.biu(&next_run(&round.world)).exits(0);

    wait_until("no copy or process is left", || {
        !round.world.has(".biumind") && !audit::has_processes(&round.world)
    });
    assert_eq!(round.world.tree(), undisturbed.tree());
    audit::spend_is_counted_once(&mut round);
    has_struck
}
