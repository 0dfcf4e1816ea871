//! What the gate and the sandbox cost, measured through a session's handle: `cargo bench`.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use biu_engine::{Environment, Playback, PlaybackPlace, SessionOptions};
use biu_events::{CallOutcome, Delivery, Event, Op, Seq, Update};
use futures::StreamExt;
use serde_json::{Value, json};

const DECISIONS: usize = 2000;
const COMMANDS: usize = 200;
const CALLS: [&str; 5] = [
    "Read(src/main.rs)",
    "Edit(src/main.rs)",
    "Bash(cargo test --workspace)",
    "Bash(cd src && RUST_LOG=debug timeout 60 cargo test 2>&1 | grep -v ok | tail -n 40 > ../log)",
    "Bash(git status --short && grep -rn TODO src)",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let (project, settings) = (home.path().join("project"), home.path().join(".biumind"));
    for folder in [project.join("src"), settings.clone()] {
        fs::create_dir_all(folder)?;
    }
    fs::write(project.join("src/main.rs"), "")?;
    let env = Environment::new(home.path().into(), &project, [("PATH", std::env::var("PATH")?)])?;
    std::process::Command::new("git").args(["init", "-q"]).current_dir(&project).status()?;

    println!("  median       p99");
    let log = home.path().join("calls.jsonl");
    fs::write(&log, recording(&project))?;
    for sandbox in [false, true] {
        report(commands(&env, &log, sandbox).await?, &format!("Bash(true), sandbox {sandbox}"));
    }
    fs::write(settings.join("settings.json"), thousand_rules().to_string())?;
    let handle = biu_engine::open(env, &SessionOptions::default())?;
    for call in CALLS {
        let mut times = Vec::new();
        for _ in 0..DECISIONS {
            let (text, started) = (format!("/permissions explain {call}"), Instant::now());
            handle.op(Op::Submit { text, delivery: Delivery::Steer }).await?;
            times.push(started.elapsed());
        }
        report(times, &format!("1,000 rules, {call}"));
    }
    Ok(())
}

/// None matches, so each is tried.
fn thousand_rules() -> Value {
    let shapes = [
        "Bash(tool@ run:*)",
        "Bash(cargo * --only@)",
        "Read(**/*.key@)",
        "Edit(./part@/**)",
        "WebFetch(https://host@.test)",
    ];
    let rules = |numbers: std::ops::Range<usize>| {
        numbers.map(|n| shapes[n % shapes.len()].replace('@', &n.to_string())).collect::<Vec<_>>()
    };
    json!({"permissions": {"deny": rules(0..300), "ask": rules(300..500), "allow": rules(500..1000)}})
}

fn recording(project: &Path) -> String {
    let call = |n| json!({"type": "tool_call", "id": format!("c{n}"), "name": "Bash", "arguments": r#"{"command":"true"}"#});
    let events = [
        json!({"type": "session_started", "format": 1, "id": "calls", "cwd": project}),
        json!({"type": "turn_started"}),
        json!({"type": "user_message", "uuid": "1", "content": "Go."}),
        json!({"type": "model_replied", "stop": "tool_use", "blocks": (0..COMMANDS).map(call).collect::<Vec<_>>()}),
    ];
    let line = |(mut event, seq): (Value, u64)| {
        (event["seq"], event["ts"]) = (seq.into(), "2026-01-01T00:00:00.000Z".into());
        format!("{event}\n")
    };
    events.into_iter().zip(1..).map(line).collect()
}

/// From each call's result to the next one's.
async fn commands(
    env: &Environment,
    log: &Path,
    sandbox: bool,
) -> Result<Vec<Duration>, Box<dyn Error>> {
    let mut options = SessionOptions::default();
    options.sandbox = sandbox;
    let playback = Playback::open(env.clone(), log, PlaybackPlace::Here, &options)?;
    let (mut updates, mut ends) = (playback.handle().follow(Seq::FIRST), Vec::new());
    playback.handle().op(Op::Send { text: "Go.".into(), delivery: Delivery::Steer }).await?;
    while let Some(Update::Record(record)) = updates.next().await {
        match &record.event {
            Event::ToolFinished { outcome: CallOutcome::Ok, .. } => ends.push(Instant::now()),
            Event::ToolFinished { output, .. } => return Err(output.text.clone().into()),
            Event::TurnEnded { .. } => break,
            _ => {}
        }
    }
    playback.handle().op(Op::Close).await?;
    Ok(ends.windows(2).map(|pair| pair[1] - pair[0]).collect())
}

fn report(mut times: Vec<Duration>, what: &str) {
    times.sort();
    let [median, slow] =
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3);
    println!("{median:5.2} ms  {slow:5.2} ms  {what}");
}
