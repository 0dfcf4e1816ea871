use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn metrics_count_turns_tokens_cost_calls_and_cancellations() {
    let world = World::new();
    world.model.script([
        call("Glob", json!({"pattern": "*"})),
        say("Done."),
        say("Half").fault(Fault::Stall),
    ]);
    let daemon = world.serve(&[]);
    assert_eq!(
        daemon.json(200, "GET /healthz", ""),
        json!({"ok": true, "service": "biu", "mode": "serve"})
    );
    let session = daemon.session();
    daemon.turn(&session, "First.");
    let mut socket = daemon.follow(&session);
    daemon.post(&session, "Second.");
    socket.first("streamlined_text");
    socket.send(json!({"type": "control_cancel_request", "request_id": "any"}));
    let cancellations = r#"agent_cancel_latency_seconds_count{mode="agent",service="biu_daemon"}"#;
    wait_until("it is counted", || daemon.metric(cancellations) == Some(1.0));
    for (series, value) in [
        ("biu_sessions", 1.0),
        ("biu_turns_running", 0.0),
        (r#"biu_turns_total{reason="answered"}"#, 1.0),
        (r#"biu_tokens_total{kind="input"}"#, 300.0),
        (r#"biu_tool_duration_seconds_count{tool="Glob"}"#, 1.0),
        (
            "biu_cost_usd_total",
            daemon.json(200, &format!("GET {session}/cost"), "")["usd"].as_f64().unwrap(),
        ),
    ] {
        assert!((daemon.metric(series).unwrap() - value).abs() < 1e-9, "{series}");
    }
}

#[test]
fn a_stop_ends_the_turn_and_tells_its_client() {
    let world = World::new();
    world.model.script([bash("echo $$ > command; sleep 600")]);
    let mut daemon = world.serve(&["--permission-mode=bypass", "--pid-file=run/biu.pid"]);
    assert_eq!(world.read("run/biu.pid"), format!("{}\n", daemon.pid()));
    let session = daemon.session();
    let mut socket = daemon.follow(&session);
    daemon.post(&session, "Go.");
    let command = world.wait_for_line("command");
    assert_eq!(daemon.stop(Signal::INT), Some(0));
    assert_eq!(socket.first("result")["stop_reason"], "interrupted");
    assert_eq!((socket.next(), socket.farewell.unwrap().0), (None, 1001));
    assert!(!is_running(&command) && !world.has("run/biu.pid"));
}

#[test]
fn a_daemon_takes_over_from_another_and_from_no_other_process() {
    let world = World::new();
    let mut first = world.serve(&["--pid-file=pid"]);
    let mut second = world.serve(&["--pid-file=pid", "--port", &first.port()]);
    assert_eq!(first.exit_code(), Some(0));
    assert_has(
        &world.biu(&["serve", "--port", &second.port()]).exits(1).stderr,
        &["cannot listen"],
    );
    second.stop(Signal::KILL);
    for stale in [world.read("pid"), "junk".into(), "-1".into(), "0".into()] {
        world.write("pid", stale);
        let daemon = world.serve(&["--pid-file=pid"]);
        assert_eq!(world.read("pid").trim(), daemon.pid().to_string());
    }

    let mut lookalike = world
        .program("sh", &["-c", "read line", "biu", "serve"])
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    world.write("pid", lookalike.id().to_string());
    assert_has(&world.biu(&["serve", "--pid-file=pid"]).exits(1).stderr, &["is no `biu serve`"]);
    assert_eq!(lookalike.wait().unwrap().code(), Some(1));
}

#[test]
fn with_a_pid_file_it_ends_with_its_parent() {
    let world = World::new();
    let script = "\"$0\" serve --pid-file=pid & wait";
    let mut parent =
        Daemon::start(&world, world.program("sh", &["-c", script, env!("CARGO_BIN_EXE_biu")]));
    let pid = world.read("pid");
    parent.stop(Signal::KILL);
    wait_until("it has ended", || !is_running(&pid));
    assert!(!world.has("pid"));
}

#[test]
fn a_full_log_keeps_its_end() {
    let world = World::new();
    let log = world.write(
        world.home.join(".biu/logs/daemon.log"),
        "an old line\n".repeat(900_000) + "the last one\n",
    );
    world.serve(&[]).stop(Signal::TERM);
    assert!(log.metadata().unwrap().len() < 2_000_000);
    assert!(world.read(&log).starts_with("an old line\n"));
    assert_has(&world.read(&log), &["the last one", "serve listening", "stopped"]);
}

#[test]
fn a_bad_configuration_ends_it_before_it_listens() {
    let world = World::new();
    for (flag, code, reason) in [
        ("--allowed-roots=missing", 1, "missing"),
        ("--register", 1, "--brain-url"),
        ("--tool-policy=most", 2, "workspace-write"),
        ("--permission-timeout=0", 2, "above 0"),
    ] {
        let done = world.biu(&["serve", flag]).exits(code);
        assert_eq!(done.stdout, "");
        assert_has(&done.stderr, &[reason]);
    }
    world.configure("default = [");
    assert_has(&world.biu(&["bridge", "--listen=:0"]).exits(1).stderr, &["config.toml"]);
}
