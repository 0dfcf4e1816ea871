//! Generated logs, rules, commands and frames. The crates' own tests have the other parsers.

use std::fs;
use std::path::Path;

use biu_engine::{Environment, Resume, SessionOptions};
use biu_events::{Delivery, Entry, Event, LogReader, Op, SessionId, Submission, TurnEnd};
use biu_replay::agui::AgUi;
use biu_replay::frames::Frames;
use biu_replay::{Recording, Transcript};
use serde_json::{Value, json};

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

fn stored_logs() -> Vec<Vec<u8>> {
    let within = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let projects = within(&Path::new(FIXTURES).join("format-1/sessions"));
    let folders = projects.chain([Path::new(FIXTURES).join("older-format")]);
    let mut logs: Vec<_> =
        folders.flat_map(|folder| within(&folder)).map(|log| fs::read(log).unwrap()).collect();
    logs.sort();
    logs
}

#[tokio::test]
async fn fuzzed_logs_fold_and_resume_with_a_valid_request() {
    let (world, id) = (World::new(), SessionId::new("20260101-000000-00000000"));
    let env = Environment::new(world.home.clone(), &world.project, &world.env).unwrap();
    for log in biu_fuzz::inputs(&stored_logs()) {
        let path = world.write(world.home.join(format!(".biu/sessions/p/{id}.jsonl")), &log);
        let (mut frames, mut stream) = (Frames::new("a"), AgUi::new("a".into()));
        let (mut transcript, mut recording) = (Transcript::default(), Recording::default());
        for entry in LogReader::open(&path).unwrap().map_while(Result::ok) {
            let Entry::Record(record) = entry else { continue };
            drop((frames.apply(&record), stream.apply(&record), transcript.apply(&record)));
            recording.apply(&record);
        }

        let mut options = SessionOptions::default();
        (options.resume, options.no_log) = (Some(Resume::Session(id.clone())), true);
        options.model = Some(MODEL.to_owned());
        let Ok(handle) = biu_engine::open(env.clone(), &options) else { continue };
        let stored = handle.status().await.unwrap().last_seq;
        let mut biu = Frontend { updates: handle.follow(stored.next()), handle, daemon: None };
        for command in ["/cost --by-tool", "/context", "/rewind", "/export ../exported.json"] {
            let _ =
                biu.handle.op(Op::Submit(Submission::typed(command.into(), Delivery::Steer))).await;
        }
        world.model.script([]);
        let message = Op::Submit(Submission::typed("Go on.".into(), Delivery::Steer));
        if let Err(refusal) = biu.handle.op(message).await {
            // A damaged count can make the conversation too long for this model.
            assert_has(&refusal.message, &["/compact"]);
            continue;
        }
        biu.until(|event| matches!(event, Event::UserMessage { .. })).await;
        let end = biu.turn_end().await;
        // Recorded reasoning is signed for another server, which costs one refused request.
        let rejected = world.model.take_rejected();
        assert!(rejected.iter().all(|rule| rule.contains("bound to")), "{rejected:?}");
        assert_eq!(end, TurnEnd::Answered);
        biu.handle.op(Op::Close).await.unwrap();
    }
}

fn sample_commands() -> Vec<String> {
    let table = fs::read_to_string(format!("{FIXTURES}/shell-verdicts.txt")).unwrap();
    let rows = table.lines().filter_map(|line| line.split_once(' '));
    rows.filter(|(verdict, _)| ["allow", "ask", "deny"].contains(verdict))
        .map(|(_, command)| command.replace('⏎', "\n"))
        .collect()
}

#[tokio::test]
async fn fuzzed_commands_never_carry_a_denied_one_past_the_gate() {
    let world = World::new();
    world.settings(json!({"permissions": {"allow": ["Bash(git:*)", "Bash(cargo *)"], "deny": ["Bash(touch:*)", "Read(**/key.txt)"]}}));
    let biu = Frontend::open(&world, None);
    for command in biu_fuzz::texts(&sample_commands()) {
        let (verdict, why) = biu.explain(&format!("Bash(touch ran\n{command})")).await;
        assert_eq!(verdict, "deny", "{why:.300}");
        let text = format!("/permissions explain Bash({command})");
        let _ = biu.handle.op(Op::Submit(Submission::typed(text, Delivery::Steer))).await;
    }
}

#[tokio::test]
async fn fuzzed_rules_never_lift_a_denial() {
    let samples = [
        "Bash(git commit:*)",
        "Bash(a * b*)",
        "Read(~/.ssh/**)",
        "Edit(/src/**/*.{rs,[a-z]?})",
        "Read(//a/../b\\*)",
        "WebFetch(domain:*.example.com)",
        "mcp__a__*(b*)",
        "Agent(explore)",
    ];
    let calls = [
        "Bash(git commit -m é | a a b)",
        "Edit(src/aaaaaaaaaaaaaaaaaaaaaaaa/a/a/a/é.rs)",
        "WebFetch(https://a.example.com/)",
    ];
    let world = World::new();
    let biu = Frontend::open(&world, None);
    for rule in biu_fuzz::texts(&samples) {
        world.settings(
            json!({"permissions": {"allow": [rule], "ask": [rule], "deny": ["Read(secret)"]}}),
        );
        for call in calls {
            biu.explain(call).await;
        }
        let settings = json!({"permissions": {"allow": [rule], "deny": ["Read(secret)"]}});
        world.settings(settings);
        assert_eq!(biu.explain("Read(secret)").await.0, "deny");
    }
}

#[test]
fn fuzzed_frames_leave_each_socket_answering() {
    let control =
        |request: Value| json!({"type": "control_request", "request_id": "r", "request": request});
    let samples = [
        control(json!({"subtype": "set_permission_mode", "mode": "plan"})),
        control(json!({"subtype": "rewind_files", "user_message_id": "a", "dry_run": true})),
        json!({"type": "control_response", "response": {"subtype": "success", "request_id": "q", "response": {"behavior": "allow"}}}),
        json!({"id": 1, "request": {"op": {"type": "answer", "prompt": 7, "answer": "suggestion", "index": 0}}}),
        json!({"id": 1, "request": {"op": {"type": "upload", "name": "a", "media_type": "image/png", "bytes": "iVBORw0KGgo="}}}),
        json!({"id": 1, "request": {"query": {"type": "paths", "typed": "src/é"}}}),
        json!({"type": "code_request", "request_id": "r", "method": "fs.read", "params": {"path": "a", "max_bytes": 2}}),
        json!({"type": "code_request", "request_id": "r", "method": "fs.search", "params": {"query": "a", "limit": 2}}),
        json!({"type": "code_pty_resize", "pty_id": "t", "cols": 80, "rows": 24}),
    ];
    let world = World::new();
    world.write("a", "héllo");
    let daemon = world.serve(&["--tool-policy=readonly"]);
    let session = daemon.session();
    let mut sockets = [
        (
            format!("{session}/ws?follow=1"),
            merged(control(json!({"subtype": "interrupt"})), json!({"request_id": "probe"})),
            "probe",
        ),
        (
            format!("{session}/native"),
            json!({"id": 777_777, "request": {"query": {"type": "status"}}}),
            "777777",
        ),
        (
            "/v1/code/ws".to_owned(),
            json!({"type": "code_request", "request_id": "probe", "method": "pty.active"}),
            "probe",
        ),
    ]
    .map(|(path, probe, mark)| (daemon.socket(&path).unwrap(), probe, mark));
    for frame in biu_fuzz::texts(&samples.map(|sample| sample.to_string())) {
        for (socket, probe, mark) in &mut sockets {
            socket.send(&frame);
            socket.send(probe);
            assert!(socket.any(|answer| answer.to_string().contains(*mark)));
        }
    }
    assert_lacks(&daemon.stderr(), "panicked");
}
