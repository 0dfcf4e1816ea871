use serde_json::json;

use crate::support::*;

/// What a plain route and each kind of socket answer.
fn statuses(daemon: &Daemon, session: &str) -> Vec<u16> {
    let sockets =
        [format!("{session}/ws?follow=1"), format!("{session}/native"), "/v1/code/ws".into()];
    let sockets = sockets.map(|path| daemon.socket(&path).map_or_else(|status| status, |_| 200));
    let mut all = [&sockets[..], &[daemon.ask("GET /v1/code/sessions", "").0]].concat();
    all.dedup();
    all
}

#[test]
#[cfg_attr(not(native_linux), ignore = "only Linux serves without a token")]
fn without_a_token_only_loopback_is_bound() {
    let world = World::new();
    for command in ["bridge", "serve"] {
        let refused = world.biu(&[command, "--listen", "0.0.0.0:0"]).exits(1);
        assert_has(&refused.stderr, &["--auth-token"]);
    }
    let daemon = world.serve(&["--listen", ":0"]);
    wait_until("it says so", || daemon.stderr().contains("listening on 127.0.0.1:"));
}

#[test]
#[cfg_attr(not(native_linux), ignore = "only Linux serves without a token")]
fn a_foreign_origin_or_host_is_refused() {
    let world = World::new();
    let mut daemon = world.serve(&[]);
    let (session, port) = (daemon.session(), daemon.port());
    for (name, value, status) in [
        ("origin", "null".to_owned(), 403),
        ("origin", "https://example.com".to_owned(), 403),
        ("origin", "http://127.0.0.1:1".to_owned(), 403),
        ("origin", format!("http://localhost.example.com:{port}"), 403),
        ("host", format!("example.com:{port}"), 403),
        ("origin", format!("http://localhost:{port}"), 200),
        ("host", format!("localhost:{port}"), 200),
    ] {
        daemon.headers = vec![(name, value)];
        assert_eq!(statuses(&daemon, &session), [status], "{:?}", daemon.headers);
    }
}

#[test]
fn the_token_is_needed_for_every_route_and_reaches_no_log_or_command() {
    let mut world = World::new();
    world.env.extend([
        ("BIU_BRIDGE_TOKEN", "open-sesame".into()),
        ("BIUMIND_LOG_LEVEL", "debug".into()),
    ]);
    let mut daemon = world.serve(&["--permission-mode=bypass"]);
    let right = ("authorization", "Bearer open-sesame".to_owned());
    daemon.headers = vec![right.clone()];
    let session = daemon.session();
    world.model.script([bash("env")]);
    assert_has(&json!(daemon.turn(&session, "Go.")).to_string(), &["HOME="]);

    for wrong in ["", "Bearer ", "Bearer open-sesam", "Bearer open-sesame2", "open-sesame"] {
        daemon.headers = vec![("authorization", wrong.to_owned())];
        assert_eq!(statuses(&daemon, &session), [401], "{wrong}");
        assert_eq!(daemon.ask("POST /v1/agui", "{}"), (401, "unauthorized".to_owned()));
        assert_eq!(daemon.ask("GET /healthz", "").0, 200);
    }
    daemon.headers = vec![right.clone(), ("host", "example.com".to_owned())];
    assert_eq!(statuses(&daemon, &session), [200]);
    daemon.headers = vec![right, ("origin", "https://example.com".to_owned())];
    assert_eq!(statuses(&daemon, &session), [403]);

    let logged = world.read(world.home.join(".biu/logs/daemon.log"));
    assert_has(&logged, &["401"]);
    assert_lacks(&(logged + &daemon.stderr() + &world.read(world.log())), "open-sesame");
}
