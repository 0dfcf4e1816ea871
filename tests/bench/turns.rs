//! Headless turns, each at its size and at ten times that. The server only hands out its script,
//! as the tests' own would take longer over a large request than biu does.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::median;
use crate::support::{
    ALLOW, Answer, Api, Done, MODEL, Reply, Server, World, bash, incompressible, say,
};

const RUNS: usize = 5;
const CALLS_PER_REPLY: usize = 10;

struct Track {
    world: World,
    state: Arc<Mutex<State>>,
    _server: Server,
}

#[derive(Default)]
struct State {
    script: VecDeque<Answer>,
    first_request: Option<Instant>,
    request_bytes: usize,
}

struct Figures {
    to_request: Duration,
    whole: Duration,
    peak_mb: f64,
    request_bytes: usize,
}

type Case = fn(&Track, usize) -> (Vec<Reply>, &'static str);

pub(crate) fn run() {
    let cases: [(&str, usize, Case); 4] = [
        ("kB of prompt", 1, prompt),
        ("shell calls", 100, calls),
        ("MB streamed", 1, stream),
        ("calls of 8 kB, resumed", 300, resume),
    ];
    println!("\nTo the first request, to the exit, peak memory, all requests, and the logs");
    for (unit, size, case) in cases {
        for size in [size, 10 * size] {
            let track = Track::new();
            let (replies, flag) = case(&track, size);
            let runs: Vec<_> = (0..RUNS).map(|_| track.turn(&replies, flag)).collect();
            let middle =
                |time: fn(&Figures) -> Duration| median(&runs.iter().map(time).collect::<Vec<_>>());
            let Figures { peak_mb, request_bytes, .. } = runs[0];
            let log = track.world.logs()[0].metadata().unwrap().len();
            println!(
                "{:7.1} ms {:7.1} ms {peak_mb:5.1} MB {:7.2} MB {:6.2} MB  {size} {unit}",
                middle(|run| run.to_request),
                middle(|run| run.whole),
                request_bytes as f64 / 1e6,
                log as f64 / 1e6
            );
        }
    }
}

fn prompt(track: &Track, kilobytes: usize) -> (Vec<Reply>, &'static str) {
    track.world.write("../prompt", "word ".repeat(200 * kilobytes));
    (vec![say("Finished.")], ALLOW)
}

fn calls(_: &Track, count: usize) -> (Vec<Reply>, &'static str) {
    (
        (0..count)
            .map(|number| bash(&format!("echo {number}")))
            .chain([say("Finished.")])
            .collect(),
        ALLOW,
    )
}

fn stream(_: &Track, megabytes: usize) -> (Vec<Reply>, &'static str) {
    (vec![say(&"twenty-letters-long ".repeat(50_000 * megabytes))], ALLOW)
}

fn resume(track: &Track, calls: usize) -> (Vec<Reply>, &'static str) {
    track.world.write("output", format!("{}\n", incompressible(63)).repeat(128));
    let reply = (0..CALLS_PER_REPLY)
        .fold(say(""), |reply, _| reply.and("Bash", json!({"command": "cat output"})));
    track.turn(&[vec![reply; calls / CALLS_PER_REPLY], vec![say("Finished.")]].concat(), ALLOW);
    (vec![say("Finished.")], "--continue")
}

impl Track {
    fn new() -> Self {
        let (world, state) = (World::without_provider(), Arc::new(Mutex::new(State::default())));
        let shared = state.clone();
        let server = Server::start(move |asked| {
            let mut state = shared.lock().unwrap();
            state.first_request.get_or_insert_with(Instant::now);
            state.request_bytes += asked.body.len();
            state.script.pop_front().unwrap()
        });
        // With a window that no case fills.
        world.configure(&format!(
            "default.model = '{MODEL}'\nmodels.{MODEL}.context = 100_000_000\n[providers.own]\napi = 'anthropic'\nendpoint = '{}'",
            server.url
        ));
        world.write("../prompt", "Go.");
        Self { world, state, _server: server }
    }

    /// The peak memory takes GNU time.
    fn turn(&self, replies: &[Reply], flag: &str) -> Figures {
        let script = replies
            .iter()
            .zip(1..)
            .map(|(reply, serial)| reply.answer(Api::Anthropic, serial, ""))
            .collect();
        *self.state.lock().unwrap() = State { script, ..State::default() };
        let prompt = self.world.read("../prompt");
        let mut command = self
            .world
            .program("time", &["-f", "%M", env!("CARGO_BIN_EXE_biu"), flag, "--prompt", &prompt]);
        command.stdout(Stdio::null());
        let started = Instant::now();
        let report = Done::of(command).exits(0).stderr;
        let (whole, state) = (started.elapsed(), self.state.lock().unwrap());
        assert!(state.script.is_empty());
        let kibibytes: f64 = report.lines().last().unwrap().parse().unwrap();
        Figures {
            to_request: state.first_request.unwrap() - started,
            whole,
            peak_mb: kibibytes * 1024.0 / 1e6,
            request_bytes: state.request_bytes,
        }
    }
}
