//! `biu sessions`, branches, and moving between conversations.

use biu_events::{Delivery, Event, Query, Request, Seq, Update};
use serde_json::Value;

use crate::support::*;

#[test]
fn a_chain_is_one_row_with_its_title_or_else_its_first_prompt() {
    let world = World::new();
    world.turn(&format!("first\n\x1b[2Jquestion {}", "é".repeat(200)), []);
    world.turn("second-question", []);
    let listed = world.sessions(&["list"]);
    assert_has(&listed, &[&world.session_id(), "kB", "first [2Jquestion éé", "…\n"]);
    assert_eq!(listed.lines().count(), 1);

    world.go_on("/rename  \"A title\" ").exits(0);
    world.turn("Long.", [say(&"word ".repeat(100_000))]);
    assert_has(&world.go_on("/sessions").stdout, &["#1 (this one)", "A title\n"]);
    world.go_on(&format!("/rename {}", "x".repeat(201))).exits(2);
    world.go_on("/rename clear").exits(0);
    world.ask("/model other", &[]);
    let rows: Vec<Value> = serde_json::from_str(&world.sessions(&["list", "--json"])).unwrap();
    assert_eq!(rows.len(), 1);
    assert!((95..=100).contains(&rows[0]["label"].as_str().unwrap().len()));
}

#[test]
fn a_session_that_died_in_mid_turn_is_listed_and_one_unreadable_log_hides_no_other() {
    let world = World::new();
    world.model.script([say("half").fault(Fault::Stall)]);
    let mut running = world.start(&[]);
    running.read_until("half");
    assert_has(
        &world.biu(&["sessions", "delete", &world.session_id()]).exits(1).stderr,
        &["still running"],
    );
    running.crash();
    let (id, log) = (world.session_id(), world.log());
    world.write(log.with_file_name("empty.jsonl"), "");
    world.write(log.with_file_name("future.jsonl"), "{\"format\":99}\n");
    let done = world.biu(&["sessions", "list"]).exits(0);
    assert_has(&done.stderr, &["future.jsonl", "format 99"]);
    assert!(done.stdout.starts_with(&id) && done.stdout.lines().count() == 1);
}

#[test]
fn a_branch_leaves_the_original_whole_and_cannot_be_orphaned() {
    let world = World::new();
    let (_, root) = (world.turn("root-question", []), world.session_id());
    let (uuid, trunk) = (world.turn("trunk-question", [bash("touch a")]), world.session_id());
    world.turn("later-question", []);
    let (tip, stored) = (world.session_id(), world.read(&world.logs()[1]));
    let done = world.ask("branch-question", &["--resume", &tip, "--at", &uuid]);
    let branch = world.session_id();
    assert_has(&done.stderr, &["files stay as they are"]);
    assert_has(&world.model.last().text, &["root-question", "branch-question"]);
    assert_lacks(&world.model.last().text, "trunk-question");
    assert_lacks(&world.sessions(&["show", &branch]), "trunk-question");
    assert_eq!(world.read(&world.logs()[1]), stored);
    assert_has(
        &world.sessions(&["list"]),
        &[&branch, "root-question (branch)\n", &tip, "root-question\n"],
    );
    let tree = [
        &root,
        "start",
        "↳ ",
        &trunk,
        "├─ ",
        &tip,
        "resume",
        "└─ ",
        &branch,
        "branch after",
        "branch-question",
    ];
    assert_has(&world.sessions(&["tree"]), &tree);
    world.biu(&["-p", "Go.", "--at", &uuid]).exits(2);
    assert_has(
        &world.biu(&["-p", "Go.", "--continue", "--at", &uuid]).exits(1).stderr,
        &["no message"],
    );

    assert_has(&world.biu(&["sessions", "delete", &trunk]).exits(1).stderr, &["orphan", &branch]);
    assert_has(&world.sessions(&["delete", &tip, "--chain"]), &["Deleted", &trunk, "stays"]);
    world.sessions(&["delete", &branch, "--chain"]);
    assert_eq!(world.logs().len(), 2);
    assert_has(
        &world.sessions(&["delete", &trunk]),
        &["Deleted", &format!("delete {root} --chain")],
    );
    assert_eq!(world.logs().len(), 1);
}

#[test]
fn gc_deletes_only_what_no_log_and_no_running_command_needs() {
    let world = World::new();
    world.sh("mkdir d; echo untouched > d/f; echo doomed > doomed");
    world.turn("First.", [bash("rm doomed; seq 20000")]);
    let (first, doomed) =
        (world.session_id(), world.records("file_changed")[0]["before"]["hash"].clone());
    world.write(world.home.join(".biu/blobs/partial-left-by-a-crash"), "x");
    assert_has(&world.sessions(&["gc"]), &["deleted: 1 (1 B)"]);

    world.model.script([bash("rm -r d; echo > ../started; sleep 100")]);
    let running = world.start(&[ALLOW]);
    world.wait_for_line("../started");
    world.sessions(&["delete", &first]);
    assert_has(&world.sessions(&["gc"]), &["running session"]);
    running.crash();
    assert!(world.blob(doomed.as_str().unwrap()).exists());
    world.sessions(&["gc"]);
    assert!(!world.blob(doomed.as_str().unwrap()).exists());
    world.go_on("/undo").exits(0);
    assert_eq!(world.read("d/f"), "untouched\n");

    world.sessions(&["delete", &world.session_id(), "--chain"]);
    world.sessions(&["gc"]);
    world.sh("test -z \"$(find ~/.biu/blobs ~/.biu/sessions ~/.biu/cache -type f)\"");
}

#[test]
fn every_request_is_rebuilt_byte_for_byte() {
    for api in Api::ALL {
        let (world, mut sent) = (World::on(api), Vec::new());
        image::RgbImage::new(2, 2).save(world.project.join("a.png")).unwrap();
        let uuid = world.turn(
            "One.",
            [read("a.png").thinking("signed"), Reply::error(503, "Busy"), bash("rm a.png")],
        );
        for prompt in [
            "/undo",
            "Two.",
            "/compact",
            "/break-cache",
            "Three.",
            &format!("/rewind {uuid} --conversation"),
            "Four.",
            "/redo",
        ] {
            sent.extend(world.model.sent());
            world.model.script([]);
            world.go_on(prompt).exits(0);
        }
        let id = world.session_id();
        assert_eq!(sent.len(), 8);
        for (request, number) in sent.iter().zip(1..) {
            assert_eq!(
                world.sessions(&["request", &id, &number.to_string()]),
                request.text,
                "{api:?} {number}"
            );
        }
        assert_has(&world.biu(&["sessions", "request", &id, "9"]).exits(1).stderr, &["has 8"]);
    }
}

#[test]
fn search_finds_text_as_it_was_said_and_not_as_it_is_stored() {
    let world = World::new();
    world.turn("Say \"Größe\" (twice).", [bash(r#"echo $((6 * 7))nd "C:\tmp""#)]);
    let id = world.session_id();
    for text in ["\"GRÖßE\" (tw", "42nd", r#"nd "C:\tmp"#] {
        assert_has(&world.sessions(&["search", text]), &[&id]);
    }
    for text in ["user_message", "coding agent", ".*"] {
        assert_eq!(world.sessions(&["search", text]), "");
    }
    world.biu(&["sessions", "search", " "]).exits(2);
    world.add_older_log("default");
    world.sessions(&["import", "--all"]);
    assert_eq!(world.sessions(&["search", "milk"]), "");
    assert_has(
        &world.sessions(&["search", "milk", "--all"]),
        &[OLDER_ID, "Shopping", "Read: buy milk"],
    );
}

#[test]
fn an_older_log_that_outgrows_the_window_is_compacted_before_the_first_request() {
    let world = World::new();
    world.use_api(Api::Anthropic, &format!("[models.{MODEL}]\ncontext = 20000"));
    let log = world.add_older_log("default");
    world.write(&log, world.read(&log).replace("A shopping list.", &"milk ".repeat(30_000)));
    world.sessions(&["import", "--all"]);
    world.ask("new-question", &["--resume", OLDER_ID]);
    assert!(world.model.sent().iter().all(|sent| sent.text.len() < 60_000));
    assert_has(&world.model.last().text, &["summary below", "new-question"]);
}

#[tokio::test]
async fn resume_switches_a_live_session_and_its_followers_start_again() {
    let world = World::new();
    world.ask("earlier-question", &["--model", "earlier-model"]);
    let mut frontend = Frontend::open(&world, None);
    frontend.submit("left-question", Delivery::Steer).await;
    frontend.turn_end().await;
    assert_has(
        &frontend.command("/resume").await,
        &["#1 (this one)", "left-question", "#2", "earlier-question"],
    );
    let listed = frontend.handle.request(Request::Query(Query::Sessions)).await.unwrap();
    assert!(
        matches!(listed, biu_events::Reply::Sessions(all) if all[1].label == "earlier-question")
    );
    assert_has(&frontend.command("/resume #2").await, &["Resumed"]);
    assert_eq!(frontend.next_update().await, Update::Restarted);
    assert_eq!(
        frontend.until(|event| matches!(event, Event::SessionStarted { .. })).await.seq,
        Seq::FIRST
    );
    frontend.turn_end().await;
    frontend.submit("next-question", Delivery::Steer).await;
    frontend.turn_end().await;
    assert_has(&world.model.last().text, &["earlier-model", "earlier-question", "next-question"]);
    assert_lacks(&world.model.last().text, "left-question");
    assert_has(&frontend.command("/resume latest").await, &["Resumed"]);
    assert_has(&frontend.command("/summary").await, &["left-question"]);
}
