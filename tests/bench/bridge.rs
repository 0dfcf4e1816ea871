//! Many sessions that stream at once through one daemon. Each word of a reply is the time at which
//! the model server sent it.

use std::time::{Duration, UNIX_EPOCH};

use crate::support::{Answer, Socket, World, say};
use crate::{memory_mb, percentile};

const SESSIONS: usize = 200;
const WORDS: usize = 400;
const PAUSE_MS: u64 = 25;

pub(crate) fn run() {
    let world = World::new();
    let reply = say(&format!("{} ", Answer::CLOCK).repeat(WORDS)).paced(PAUSE_MS);
    world.model.script(vec![reply; SESSIONS]);
    let daemon = world.serve(&[]);
    let sessions: Vec<_> = (0..SESSIONS).map(|_| daemon.session()).collect();
    let (mut most_at_once, mut delays) = (0.0_f64, Vec::new());
    std::thread::scope(|scope| {
        let start = |session: &String| {
            let socket = daemon.follow(session);
            let client = scope.spawn(|| delays_of_a_turn(socket));
            daemon.post(session, "Go.");
            client
        };
        let clients: Vec<_> = sessions.iter().map(start).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            most_at_once = most_at_once.max(daemon.metric("biu_turns_running").unwrap());
            std::thread::sleep(Duration::from_millis(500));
        }
        delays.extend(clients.into_iter().flat_map(|client| client.join().unwrap()));
    });
    let [median, p99] = [50, 99].map(|percent| percentile(&delays, percent));
    println!("\n{most_at_once} sessions streamed at once, and all {} words arrived", delays.len());
    println!(
        "{median:.1} ms from model to client at the median, {p99:.1} ms at the 99th percentile"
    );
    println!("{:.1} MB at the daemon's peak", memory_mb(daemon.pid(), "VmHWM"));
}

fn delays_of_a_turn(socket: Socket) -> Vec<Duration> {
    let mut delays = Vec::new();
    for (frame, id) in socket.zip(1..).take_while(|(frame, _)| frame["type"] != "result") {
        assert_eq!(frame["event_id"], id);
        let (now, words) = (UNIX_EPOCH.elapsed().unwrap(), frame["text"].as_str().unwrap());
        delays.extend(
            words.split_whitespace().map(|sent| now - Duration::from_micros(sent.parse().unwrap())),
        );
    }
    assert_eq!(delays.len(), WORDS);
    delays
}
