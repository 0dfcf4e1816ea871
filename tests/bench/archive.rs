//! Many sessions and long ones, with the real binary from its start to its exit.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::{Done, Reply, World, incompressible, say};
use crate::{median, time};

const RUNS: usize = 11;
const SESSIONS: usize = 1000;
const READS_PER_REPLY: usize = 25;
const COMPACTIONS_PER_TURN: usize = 10;
const SHORT_TURNS: usize = 5;

pub(crate) fn run() {
    let world = many_sessions();
    assert_eq!(world.sessions(&["list"]).lines().count(), SESSIONS);
    let (times, _) = measure(&world, &["sessions", "list"]);
    println!("\n{:.1} ms to list {SESSIONS} sessions, {} MB", median(&times), logs_in_mb(&world));

    let (short, long) = (conversation(SHORT_TURNS), conversation(10 * SHORT_TURNS));
    println!("\nA conversation of {} MB, and one of {} MB", logs_in_mb(&short), logs_in_mb(&long));
    let ids = [short.session_id(), long.session_id()];
    for command in [
        "sessions search absent-text",
        "sessions export @ --format markdown",
        "sessions export @ --format json",
        "sessions export @ --format anthropic-replay",
        "--resume @ --prompt Hello.",
    ] {
        let [(short, short_mb), (long, long_mb)] =
            [(&short, &ids[0]), (&long, &ids[1])].map(|(world, id)| {
                let command = command.replace('@', id);
                let (times, megabytes) = measure(world, &command.split(' ').collect::<Vec<_>>());
                (median(&times), megabytes)
            });
        println!(
            "{short:6.1} ms {long:6.1} ms {:4.1}×  {short_mb:4.1} MB {long_mb:4.1} MB  {command}",
            long / short
        );
    }
}

fn with_source() -> World {
    let world = World::new();
    world.write("source.txt", format!("{}\n", incompressible(60)).repeat(50));
    world
}

fn reads() -> Reply {
    let read = |reply: Reply, _| reply.and("Read", json!({"file_path": "source.txt"}));
    (0..READS_PER_REPLY).fold(say("Reading on."), read)
}

fn many_sessions() -> World {
    let world = with_source();
    world.turn("Read it.", [reads()]);
    let (log, id) = (world.log(), world.session_id());
    let text = world.read(&log);
    for number in 1..SESSIONS {
        let copy = format!("20260101-000000-{number:08x}");
        world.write(log.with_file_name(format!("{copy}.jsonl")), text.replace(&id, &copy));
    }
    world
}

/// However long it is, compaction keeps its live context the same.
fn conversation(turns: usize) -> World {
    let world = with_source();
    for _ in 0..turns {
        let filling = |_| {
            [
                reads().prompt_tokens(2_000_000),
                say("The gist."),
                say("").and("Glob", json!({"pattern": "*"})),
            ]
        };
        world.turn("Read on.", (0..COMPACTIONS_PER_TURN).flat_map(filling));
        assert_eq!(world.records("context_compacted").len(), COMPACTIONS_PER_TURN);
    }
    world
}

fn logs_in_mb(world: &World) -> u64 {
    world.logs().iter().map(|log| fs::metadata(log).unwrap().len()).sum::<u64>() / 1_000_000
}

/// The times, and the peak memory in MB, which takes GNU time.
fn measure(world: &World, args: &[&str]) -> (Vec<Duration>, f64) {
    let run = |mut command: std::process::Command| {
        command.stdout(Stdio::null());
        Done::of(command).exits(0).stderr
    };
    let times = (0..RUNS).map(|_| time(|| drop(run(world.command(args))))).collect();
    let report =
        run(world.program("time", &[&["-f", "%M", env!("CARGO_BIN_EXE_biu")], args].concat()));
    let kibibytes: f64 = report.lines().last().unwrap().parse().unwrap();
    (times, kibibytes * 1024.0 / 1e6)
}
