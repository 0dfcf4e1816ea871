//! A seeded campaign against the real binary. Each round is a healthy turn, one fault, and an audit.

mod audit;
mod strikes;
mod unattended;
mod work;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Mutex;

use fastrand::Rng;
use strikes::STRIKES;

use crate::support::*;

/// `BIU_TEST_SEEDS` tries more, and `BIU_TEST_SEED` only that one.
const SEEDS: u64 = 36;
const THREADS: usize = 4;

struct Round {
    world: World,
    random: Rng,
    /// The stream of each run that met the fault.
    shown: Vec<String>,
    /// How many the model server has had, up to its latest script.
    requests: usize,
}

impl Round {
    fn script(&mut self, replies: Vec<Reply>) {
        self.requests += self.world.model.sent().len();
        self.world.model.script(replies);
    }

    /// Nobody but the agent changes files in a round, so what a scan is unsure of must go too.
    fn rewind(&self, message: &str) -> String {
        format!("/rewind {message}{}", if self.world.is_traced { "" } else { " --all" })
    }
}

/// How undo learns of the commands' changes. The number of faults is odd, so each meets both.
fn way_of(seed: u64) -> &'static str {
    if seed.is_multiple_of(2) { "traced" } else { "scanned" }
}

/// Returns whether the fault came in time to matter.
fn play(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let api = Api::ALL[random.usize(..Api::ALL.len())];
    let mut round =
        Round { world: World::without_provider(), random, shown: Vec::new(), requests: 0 };
    if way_of(seed) == "scanned" {
        round.world = round.world.scanned();
    }
    round.world.use_api(api, "idle_timeout_sec = 1\nmax_retries = 1");
    round.world.sh(work::PROJECT);
    let (original, replies) = (round.world.tree(), work::first_turn(&mut round.random));
    let first_message = round.world.turn("Begin.", replies);
    let has_struck = STRIKES[seed as usize % STRIKES.len()].1(&mut round, &first_message);
    audit::all(&mut round, &first_message, &original);
    has_struck
}

#[test]
fn after_any_fault_the_session_resumes_rewinds_and_is_billed_once() {
    campaign(SEEDS, play, |seed| STRIKES[seed as usize % STRIKES.len()].0);
}

#[test]
fn after_any_kill_continue_ends_in_the_files_of_an_undisturbed_run() {
    campaign(unattended::SEEDS, unattended::play, unattended::name_of);
}

/// `play` plays the round of a seed, and `fault_of` names it for the report.
#[expect(clippy::print_stdout, reason = "the counts are a campaign's report")]
fn campaign(usual_seeds: u64, play: fn(u64) -> bool, fault_of: fn(u64) -> &'static str) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("BIU_TEST_SEED")
        .map_or(0..number("BIU_TEST_SEEDS").unwrap_or(usual_seeds), |seed| seed..seed + 1);
    let (seeds, ends) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for seed in std::iter::from_fn(|| seeds.lock().unwrap().next()) {
                    let end = catch_unwind(|| play(seed))
                        .inspect_err(|_| println!("that was seed {seed}"));
                    ends.lock().unwrap().push((seed, end.ok()));
                }
            });
        }
    });
    let (ends, mut counts) = (ends.into_inner().unwrap(), BTreeMap::<_, [usize; 2]>::new());
    for (seed, has_struck) in &ends {
        let fault = fault_of(*seed);
        let [rounds, struck] = counts.entry(format!("{}, {fault}", way_of(*seed))).or_default();
        (*rounds, *struck) = (*rounds + 1, *struck + usize::from(*has_struck == Some(true)));
    }
    counts
        .iter()
        .for_each(|(name, [rounds, struck])| println!("{name}: {rounds} rounds, {struck} struck"));
    let failed: Vec<_> =
        ends.iter().filter(|(_, end)| end.is_none()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
