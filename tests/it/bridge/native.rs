//! What only a handle in another process can meet. `handle.rs` has the rest.

use biu_bridge::Remote;
use biu_events::{Alias, Delivery, Event, Op, RefusalKind, Seq, TurnEnd, Update};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_prompt_waits_for_a_visitor_who_has_left() {
    let world = World::new();
    world.model.script([bash("touch ran")]);
    let daemon = world.serve(&["--permission-timeout=0.01"]);
    let remote = Remote::new(&daemon.address, world.env.get("BIU_BRIDGE_TOKEN").cloned()).unwrap();
    let alias = remote.create_session().await.unwrap();
    let mut visitor = Frontend::of(remote.visit(alias.clone()).await.unwrap());
    visitor.submit("Go.", Delivery::Steer).await;
    let prompt = visitor.prompt().await;
    visitor.handle.op(Op::Close).await.unwrap();
    daemon.follow(&format!("/v1/code/sessions/{alias}")).first("control_request");
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;

    let mut visitor = Frontend::of(remote.visit(alias).await.unwrap());
    visitor.allow(prompt).await;
    assert_eq!((visitor.turn_end().await, world.has("ran")), (TurnEnd::Answered, true));
}

#[tokio::test]
async fn a_follower_gets_each_record_once_across_a_kill() {
    let world = World::new();
    world.model.script([say("Half").fault(Fault::Stall)]);
    let mut biu = Frontend::at(Place::Daemon, &world).await;
    biu.submit("Go.", Delivery::Steer).await;
    let mut next = biu.until(|event| matches!(event, Event::TextStreamed { .. })).await.seq.next();
    let mut daemon = biu.daemon.take().unwrap();
    daemon.stop(Signal::KILL);
    assert_eq!(biu.handle.status().await.unwrap_err().kind, RefusalKind::Unreachable);

    let _daemon = world.serve(&["--port", &daemon.port()]);
    biu.submit("Again.", Delivery::Steer).await;
    let mut ends = Vec::new();
    while ends.len() < 2 {
        let Update::Record(record) = biu.next_update().await else { continue };
        assert_eq!(record.seq, next);
        next = next.next();
        if let Event::TurnEnded { reason, .. } = record.event {
            ends.push(reason);
        }
    }
    assert_eq!(ends, [TurnEnd::Crashed, TurnEnd::Answered]);
}

#[tokio::test]
async fn what_cannot_be_reached_says_why() {
    let world = World::new();
    let daemon = world.serve(&["--auth-token=right"]);
    for (url, token, reason) in [
        (&*daemon.address, "wrong", "wants its token"),
        (&daemon.address, "right", "no such session"),
        (world.model.url(), "right", "does not answer like biu's bridge"),
    ] {
        let remote = Remote::new(url, Some(token.to_owned())).unwrap();
        assert_has(&remote.open(Alias::new("none")).await.err().unwrap().message, &[reason]);
    }
}

#[test]
fn the_wire_is_as_the_manual_shows_it() {
    let world = World::new();
    let daemon = world.serve(&[]);
    let session = daemon.session();
    assert_eq!(daemon.socket(&format!("{session}/native?from=99")).err(), Some(400));
    let mut socket = daemon.socket(&format!("{session}/native?from=1")).unwrap();
    assert_eq!(socket.first("update")["update"]["record"]["seq"], json!(Seq::FIRST));
    socket.send(json!({"id": 1, "request": {"op": {"type": "novel"}}}));
    let refusal = socket.first("refusal");
    assert_eq!((&refusal["id"], &refusal["refusal"]["kind"]), (&json!(1), &json!("usage")));
    socket.send(
        json!({"id": 2, "request": {"op": {"type": "submit", "text": "Hi.", "delivery": "steer"}}}),
    );
    assert!(socket.first("reply")["reply"]["turn_started"]["turn"].is_u64());
}

#[test]
fn send_is_always_a_message_and_post_logs_a_commands_output() {
    let world = World::new();
    let daemon = world.serve(&[]);
    let mut socket = daemon.socket(&format!("{}/native", daemon.session())).unwrap();
    let send = json!({"type": "send", "text": "/todo", "delivery": "steer"});
    socket.send(json!({"id": 1, "request": {"op": send}}));
    assert!(socket.first("reply")["reply"]["turn_started"].is_object());
    socket.send(json!({"id": 2, "request": {"op": {"type": "post", "text": "/todo"}}}));
    assert!(socket.first("reply")["reply"]["work_started"].is_object());
}
