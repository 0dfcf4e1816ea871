//! What the model does in a round.

use fastrand::Rng;
use serde_json::json;

use crate::support::*;

pub(super) const PROJECT: &str =
    "mkdir -p d/e bulk; for f in a b d/a d/e/a; do (echo $f; seq 9) > $f; done
    for n in $(seq 12); do echo $n > bulk/$n; done";
const PATHS: [&str; 7] = ["a", "b", "c", "d", "d/a", "d/e", "d/e/a"];

/// Long enough to be worth a compaction, and with enough changes that a restore takes a while.
pub(super) fn first_turn(random: &mut Rng) -> Vec<Reply> {
    let bulk = "for f in bulk/*; do echo more >> $f; done; rm bulk/1; echo new > bulk/new";
    vec![
        bash(bulk),
        bash(&command(random)),
        say(&"long ".repeat(400).replace(' ', "_winded_").repeat(4)),
    ]
}

pub(super) fn turn(random: &mut Rng) -> Vec<Reply> {
    let steps: Vec<_> = (0..4).flat_map(|_| step(random)).collect();
    steps.into_iter().chain([words(random)]).collect()
}

/// No two are alike, so that each can be looked for.
pub(super) fn words(random: &mut Rng) -> Reply {
    let text: String = (0..6).map(|_| format!("w{} ", random.u32(..))).collect();
    let reply = say(&text).paced(random.u64(..4));
    if random.bool() { reply.thinking("Hm.") } else { reply }
}

fn step(random: &mut Rng) -> Vec<Reply> {
    let (path, content) =
        (PATHS[random.usize(..PATHS.len())], incompressible(1 << random.u8(4..15)));
    let run = |random: &mut Rng, input| words(random).and("Bash", input);
    match random.u8(..8) {
        0 | 1 => vec![
            read(path),
            words(random).and("Write", json!({"file_path": path, "content": content})),
        ],
        2 => vec![run(
            random,
            json!({"command": "sleep 600 & sleep 600", "run_in_background": true}),
        )],
        // The subagent takes the next two replies.
        3 => vec![delegate("general-purpose", "Help."), bash(&command(random)), words(random)],
        _ => {
            let script = [command(random), command(random)].join("; sleep 0.01; ");
            vec![run(random, json!({"command": script}))]
        }
    }
}

/// It may well fail.
fn command(random: &mut Rng) -> String {
    let [path, other] = [(); 2].map(|()| PATHS[random.usize(..PATHS.len())]);
    match random.u8(..8) {
        0 => format!("echo {} > {path}", random.u32(..)),
        1 => format!("seq {} >> {path}", 1 << random.u8(..14)),
        2 => format!("rm -r {path}"),
        3 => format!("mv {path} {other}"),
        4 => format!("chmod 700 {path}"),
        5 => format!("ln -sn nowhere {path}"),
        6 => format!("mkdir -p {path}"),
        _ => format!("seq {}", 1 << random.u8(..14)),
    }
}
