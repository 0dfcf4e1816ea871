use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn many_calls(count: usize) -> Reply {
    (0..count).fold(say(""), |reply, _| reply.and("Glob", json!({"pattern": "*"})))
}

#[track_caller]
fn assert_numbered(frames: &[Value]) {
    assert!(frames.iter().zip(1..).all(|(frame, id)| frame["event_id"] == id), "{frames:#?}");
}

#[test]
fn any_cursor_gives_exactly_the_missed_frames_also_after_a_kill() {
    let world = World::new();
    world.model.script([many_calls(200)]);
    let mut daemon = world.serve(&[]);
    let session = daemon.session();
    let all = [daemon.turn(&session, "First."), daemon.turn(&session, "Second.")].concat();
    assert_numbered(&all);
    for _ in 0..2 {
        for behind in [0, 1, 255, 256, 257, all.len()] {
            assert_eq!(
                daemon.frames_after(&session, all.len() - behind),
                all[all.len() - behind..]
            );
        }
        for cursor in [&(all.len() + 1).to_string(), "-1", "soon", ""] {
            assert_eq!(
                daemon.socket(&format!("{session}/ws?last_event_id={cursor}")).err(),
                Some(400)
            );
        }
        daemon.stop(Signal::KILL);
        daemon = world.serve(&[]);
    }
}

#[test]
fn a_turn_that_a_kill_cut_short_gets_its_results() {
    let world = World::new();
    world.model.script([bash("echo $$ > pid; sleep 600")]);
    let mut daemon = world.serve(&["--permission-mode=bypass"]);
    let session = daemon.session();
    daemon.post(&session, "Go.");
    let command = world.wait_for_line("pid");
    daemon.stop(Signal::KILL);
    wait_until("the command has ended", || !is_running(&command));
    let frames = world.serve(&[]).frames_after(&session, 0);
    assert_eq!(kinds(&frames), "tool_progress tool_use_summary result");
    assert_eq!([&frames[1]["is_error"], &frames[2]["is_error"]], [true; 2]);
}

#[test]
fn a_client_that_does_not_read_holds_up_nobody() {
    let world = World::new();
    // Far more than the kernel buffers for a socket.
    let text = incompressible(4 << 20);
    world.model.script([(); 3].map(|()| say(&text).prompt_tokens(1)));
    let daemon = world.serve(&[]);
    let session = daemon.session();
    let mut stalled = daemon.follow(&session);
    let all = ["One.", "/clear", "Two.", "/clear", "Three."]
        .map(|text| daemon.turn(&session, text))
        .concat();
    assert_numbered(&all);
    assert_eq!(text_of(&all).matches(&text).count(), 3);
    // The server may have given up on it by now.
    let mut late: Vec<_> = stalled.by_ref().take(all.len()).collect();
    late.extend(daemon.frames_after(&session, late.len()));
    assert!(late == all);
}

/// It keeps its place by the number of its frames alone.
#[derive(Default)]
struct Client {
    frames: Vec<Value>,
    socket: Option<Socket>,
}

impl Client {
    fn read_to(&mut self, count: usize, daemon: &Daemon, session: &str) {
        let path = format!("{session}/ws?follow=1&last_event_id={}", self.frames.len());
        let socket = self.socket.get_or_insert_with(|| daemon.socket(&path).unwrap());
        self.frames.extend(socket.take(count.saturating_sub(self.frames.len())));
    }
}

fn random_turn(random: &mut fastrand::Rng) -> Vec<Reply> {
    let words = |random: &mut fastrand::Rng| say(&"wörd ".repeat(random.usize(1..40))).paced(3);
    let step = |_| match random.u8(..4) {
        0 => many_calls(random.usize(1..150)),
        1 => words(random).fault(Fault::Cut),
        2 => words(random).and("Bash", json!({"command": "sleep 0.02"})),
        _ => words(random).and("Glob", json!({"pattern": "*"})),
    };
    (0..2).map(step).chain([say("The end.")]).collect()
}

#[test]
fn clients_that_drop_at_random_get_the_frames_of_one_that_never_does() {
    let seeds = std::env::var("BIU_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let start = || world.serve(&["--permission-mode=bypass"]);
        let mut daemon = start();
        let session = daemon.session();
        let (mut steady, mut fickle) = (Client::default(), [(); 3].map(|()| Client::default()));
        for _ in 0..5 {
            world.model.script(random_turn(&mut random));
            daemon.post(&session, "Go.");
            let kill_at = steady.frames.len() + random.usize(1..40);
            loop {
                steady.read_to(steady.frames.len() + 1, &daemon, &session);
                let client = &mut fickle[random.usize(..3)];
                match random.u8(..8) {
                    0 => client.socket = None,
                    1 => client.read_to(random.usize(..=steady.frames.len()), &daemon, &session),
                    _ => {}
                }
                if steady.frames.last().unwrap()["type"] == "result" {
                    break;
                }
                if steady.frames.len() == kill_at {
                    daemon.stop(Signal::KILL);
                    daemon = start();
                    fickle.iter_mut().chain([&mut steady]).for_each(|client| client.socket = None);
                }
            }
        }
        assert_numbered(&steady.frames);
        assert_eq!(daemon.frames_after(&session, 0), steady.frames, "seed {seed}");
        for mut client in fickle {
            client.read_to(steady.frames.len(), &daemon, &session);
            assert_eq!(client.frames, steady.frames, "seed {seed}");
        }
    }
}
