//! What is recorded and uploaded, and when nothing is.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::support::*;

const EVENTS: &str = ".biu/telemetry.jsonl";

/// It answers with a redirect, which must not be followed.
fn collector() -> (Server, Arc<Mutex<Vec<Asked>>>) {
    let posts = Arc::new(Mutex::new(Vec::new()));
    let seen = posts.clone();
    let server = Server::start(move |asked| {
        seen.lock().unwrap().push(asked);
        Answer::new(307, "").header("location", "/elsewhere")
    });
    (server, posts)
}

fn events(world: &World) -> Vec<Value> {
    let lines = world.read(world.home.join(EVENTS));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn last(world: &World) -> Value {
    events(world).pop().unwrap()
}

fn recording(mut world: World) -> World {
    world.env.insert("BIU_TELEMETRY_ENABLED", "1".into());
    world
}

#[test]
fn it_is_off_until_enabled_and_then_holds_only_counts_and_ids() {
    let (world, (server, posts)) = (World::new(), collector());
    world.use_api(Api::Anthropic, &format!("[telemetry]\nendpoint = '{}/config'", server.url));
    world.settings(json!({"env": {"BIU_TELEMETRY_ENABLED": "1"}}));
    assert_has(&world.ask("/telemetry", &[]).stdout, &["off"]);
    world.ask("a-private-prompt", &[]);
    assert!(!world.has(world.home.join(EVENTS)) && posts.lock().unwrap().is_empty());

    let shown = world.ask(&format!("/telemetry enable {}/given?key=secret", server.url), &[]);
    assert_lacks(&shown.stdout, "secret");
    world.ask("a-private-prompt", &[]);
    let (event, id) = (last(&world), state(&world, "telemetry.json")["install_id"].clone());
    let fields: Vec<_> = event.as_object().unwrap().keys().map(String::as_str).collect();
    let expected = "schema ts tool version commit os arch session_id install_id subcommand outcome \
                    duration_ms exit_code turns input_tokens output_tokens cache_read_tokens";
    assert_eq!(fields.join(" "), expected);
    assert_has(&event.to_string(), &["biu.telemetry.v1", VERSION, "(root)", "\"ok\"", "turns\":1"]);
    assert_lacks(&event.to_string(), &world.session_id());
    let ledger = world.read(world.home.join(".biu/usage.jsonl"));
    let billed: Value = serde_json::from_str(ledger.lines().last().unwrap()).unwrap();
    assert_eq!([&event["input_tokens"], &event["install_id"]], [&billed["input"], &id]);
    assert_eq!(id.as_str().unwrap().len(), 32);
    let posted = posts.lock().unwrap().clone();
    assert_eq!((posted.len(), &*posted[1].path), (2, "/given?key=secret"));
    assert_eq!(posted[1].body, event.to_string());
    for file in [EVENTS, ".biu/telemetry.json"] {
        assert_eq!(world.home.join(file).metadata().unwrap().mode() & 0o777, 0o600);
    }

    world.ask("/telemetry disable", &[]);
    world.ask("a-private-prompt", &[]);
    assert_eq!(state(&world, "telemetry.json")["install_id"], "");
    assert_eq!((events(&world).len(), posts.lock().unwrap().len()), (2, 2));
    world.ask("/telemetry enable", &[]);
    assert_ne!(last(&world)["install_id"], id);
    assert_eq!(posts.lock().unwrap()[2].path, "/config");
}

#[test]
fn variables_beat_the_switch_and_a_silent_endpoint_does_not_hold_biu() {
    let (mut world, (server, posts)) = (recording(World::without_provider()), collector());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.env.insert("BIU_TELEMETRY_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    world.biu(&["--no-log=false", "--model", "usage", "sessions", "search", "private"]);
    assert_eq!(last(&world)["subcommand"], "sessions");
    assert!(last(&world).get("turns").is_none());
    assert!(!world.has(world.home.join(".biu/telemetry.json")));
    world.env.insert("BIU_TELEMETRY_ENDPOINT", format!("{}/variable", server.url));
    world.ask(&format!("/telemetry enable {}/given", server.url), &[]);
    world.env.insert("BIU_TELEMETRY_DISABLED", "1".into());
    assert_has(&world.ask("/telemetry", &[]).stdout, &["off, by BIU_TELEMETRY_DISABLED"]);
    let paths: Vec<_> = posts.lock().unwrap().iter().map(|post| post.path.clone()).collect();
    assert_eq!((events(&world).len(), paths), (2, vec!["/variable".to_owned()]));
}

#[test]
fn a_failure_is_recorded_by_its_class_alone() {
    let world = recording(World::new());
    let class_of = |done: Done| {
        let event = last(&world);
        assert_eq!([&event["outcome"], &event["exit_code"]], [&json!("error"), &json!(done.code)]);
        assert_lacks(&event.to_string(), "private");
        event["error_class"].clone()
    };
    let run = || world.biu(&["--prompt", "Do it."]);
    world.model.script([Reply::error(400, "private words")]);
    assert_eq!(class_of(run()), "provider");
    world.model.script([bash("touch private")]);
    assert_eq!(class_of(run()), "permission");
    world.model.script([bash("sleep 60")]);
    let mut running = world.start(&[ALLOW]);
    running.read_until("TOOL_CALL_END");
    running.signal(Signal::INT);
    assert_eq!(class_of(running.finish()), "user_cancel");
    assert_eq!(class_of(world.biu(&["sessions", "show", "private"])), "unknown");
    for config in ["", "[private"] {
        world.configure(config);
        assert_eq!(class_of(run()), "config");
    }
}

#[test]
fn a_full_file_is_set_aside_and_tail_and_export_read_both() {
    let world = recording(World::without_provider());
    assert_has(&world.ask("/telemetry tail", &[]).stdout, &["No events"]);
    let full = format!("{{\"old\":\"{}\"}}\n{{\"last\":1}}\n", "x".repeat(10 << 20));
    world.write(world.home.join(EVENTS), &full);
    world.ask("/install", &[]);
    assert_eq!(events(&world).len(), 1);
    let tail = world.ask("/telemetry tail 2", &[]).stdout;
    assert!(tail.starts_with("{\"last\":1}\n{\"schema\"") && tail.lines().count() == 2);
    world.ask("/telemetry export \"out/my events.jsonl\"", &[]);
    assert_eq!(world.read("out/my events.jsonl").strip_prefix(&full).unwrap().lines().count(), 2);
    for (command, code, expected) in [
        ("/telemetry export ~/.biu/config.toml", 1, "its own files"),
        ("/telemetry export out", 1, "not a regular file"),
        ("/telemetry export", 2, "usage:"),
        ("/telemetry tail many", 2, "usage:"),
        ("/telemetry enable nowhere", 2, "not an http"),
    ] {
        assert_has(&world.biu(&["--prompt", command]).exits(code).stderr, &[expected]);
    }
}

#[test]
fn config_switches_telemetry() {
    let (world, (server, posts)) = (World::without_provider(), collector());
    let switch = |args: &[&str]| world.biu(&[&["config", "telemetry"], args].concat()).exits(0);
    assert_has(&switch(&["status"]).stdout, &["off"]);
    assert_has(&switch(&["on", "--endpoint", &server.url]).stdout, &["on", &server.url]);
    assert_eq!(last(&world)["subcommand"], "config");
    switch(&["off"]);
    let off = json!({"enabled": false, "install_id": "", "endpoint": null});
    assert_eq!((state(&world, "telemetry.json"), posts.lock().unwrap().len()), (off, 1));
}
