//! Imports of what Claude Code, Codex and pi really wrote against a scripted model. In the fixtures, their own
//! long texts are cut short.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

const CLAUDE_CODE: &str = include_str!("../../../fixtures/transcripts/claude-code.jsonl");
const CODEX: &str = include_str!("../../../fixtures/transcripts/codex.jsonl");
const PI: &str = include_str!("../../../fixtures/transcripts/pi.jsonl");

fn import(world: &World, transcript: &str) -> Done {
    let file = world.write(world.home.join("transcript.jsonl"), transcript);
    let done = world.biu(&["sessions", "import", file.to_str().unwrap()]);
    assert_eq!(world.read(&file), transcript);
    done
}

/// Returns the lines before the first that has `part`.
fn before<'a>(transcript: &'a str, part: &str) -> &'a str {
    &transcript[..=transcript[..transcript.find(part).unwrap()].rfind('\n').unwrap()]
}

#[test]
fn calls_images_and_interruptions_resume_on_every_api() {
    for api in Api::ALL {
        for transcript in [CLAUDE_CODE, CODEX, PI] {
            let world = World::on(api);
            assert_eq!(import(&world, before(transcript, "user-6")).exits(0).stderr, "");
            world.turn("new-question", []);
            let sent = world.model.last().text;
            let said = [
                "user-1",
                "preamble-1",
                "output-3",
                "output-4",
                "answer-1",
                "iVBOR",
                "sleep 40",
                "local-output-1",
                "user-11",
                "new-question",
            ];
            assert_has(&sent, &said);
            for unsent in
                ["thinking-1", "hidden-output-1", "<environment_context>", "[Request interrupted"]
            {
                assert_lacks(&sent, unsent);
            }
        }
    }
}

#[test]
fn a_summary_stands_in_and_what_it_replaced_can_still_be_found() {
    for api in Api::ALL {
        for (transcript, unknown_tool) in
            [(CLAUDE_CODE, "NoSuchTool"), (CODEX, "spawn_agent"), (PI, "no_such_tool")]
        {
            let world = World::on(api);
            import(&world, transcript).exits(0);
            let id = world.session_id();
            assert_has(&world.sessions(&["search", "preamble-1"]), &[&id]);
            assert_has(&world.sessions(&["export", &id]), &["user-1", "output-3", unknown_tool]);
            world.turn("new-question", []);
            let sent = world.model.last().text;
            assert_has(&sent, &["summary-1", "answer-7", "new-question"]);
            assert_lacks(&sent, "preamble-1");
            // In the other two, the user took that turn back.
            assert_eq!(sent.contains("answer-8"), transcript == CODEX);
        }
    }
}

fn add_transcripts(world: &World) -> [PathBuf; 3] {
    let project = world.project.to_str().unwrap();
    let dashed = project.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    [
        (format!(".claude/projects/{dashed}/one.jsonl"), CLAUDE_CODE),
        (".codex/sessions/2027/01/01/rollout-1-first.jsonl".to_owned(), CODEX),
        (format!(".pi/agent/sessions/-{}--/one.jsonl", project.replace('/', "-")), PI),
    ]
    .map(|(path, text)| world.write(world.home.join(path), text.replace("/tmp/project", project)))
}

#[test]
fn the_projects_transcripts_are_announced_listed_and_imported_once() {
    let world = World::new();
    add_transcripts(&world);
    world.write(world.home.join(".codex/sessions/2027/01/01/rollout-2-elsewhere.jsonl"), CODEX);
    assert_has(&world.ask("Hello.", &[]).stderr, &["3 conversations", "biu sessions import"]);
    let list = world.sessions(&["import"]);
    assert_eq!(list.lines().count(), 3);
    assert_has(&list, &["user-1", "rollout-1-first.jsonl"]);
    assert_eq!(world.logs().len(), 1);
    world.sessions(&["import", "--all"]);
    assert_has(&world.sessions(&["import", "--all"]), &["imported before"]);
    assert_eq!(world.logs().len(), 4);
    assert_has(&world.sessions(&["list"]), &["title-1"]);
}

#[test]
fn a_thread_of_codex_that_starts_in_a_compressed_file_is_joined() {
    let world = World::new();
    let folder = world.home.join(".codex/sessions/2027/01/01");
    world.write(
        folder.join("rollout-1-old.jsonl.zst"),
        zstd::encode_all(CODEX.as_bytes(), 1).unwrap(),
    );
    let base = json!({"thread_id": "old", "end_byte_offset": before(CODEX, "user-3").len()});
    let line = |kind, payload| {
        format!(
            "{}\n",
            json!({"timestamp": "2027-01-01T00:00:00Z", "type": kind, "payload": payload})
        )
    };
    let message = json!({"type": "message", "role": "user", "content": [{"text": "instead"}]});
    let lines = line("session_meta", json!({"id": "old", "history_base": base}))
        + &line("response_item", message);
    world.sessions(&[
        "import",
        world.write(folder.join("rollout-2-old_new.jsonl"), lines).to_str().unwrap(),
    ]);
    world.turn("Go on.", []);
    assert_has(&world.model.last().text, &["answer-2", "instead"]);
    assert_lacks(&world.model.last().text, "user-3");
}

#[test]
fn damage_is_named_and_the_rest_is_imported() {
    let world = World::new();
    world.write(".env", "API_TOKEN=tok-5fd1a09b77c3e2\n");
    let mut lines: Vec<_> = before(CLAUDE_CODE, "user-6").lines().map(str::to_owned).collect();
    let damaged = lines.iter().position(|line| line.contains("answer-2")).unwrap();
    lines[damaged].truncate(40);
    // JavaScript writes half of a surrogate pair where it has cut a text.
    let text = lines.join("\r\n").replace("answer-1\"", "tok-5fd1a09b77c3e2 cut \\ud83d\"");
    let done = import(&world, &format!("\u{feff}{text}\r\n{{\"type\":")).exits(0);
    assert_has(&done.stderr, &[&format!("line {}, line {}", damaged + 1, lines.len() + 1)]);
    assert_lacks(&world.read(world.log()), "tok-5fd1a09b77c3e2");
    world.turn("Go on.", []);
    assert_has(&world.model.last().text, &["user-1", "cut \u{fffd}", "user-11"]);
}

#[test]
fn what_cannot_be_imported_leaves_nothing() {
    let world = World::new();
    let newer = PI.replacen("\"version\":3", "\"version\":4", 1);
    for (text, cause) in [
        ("", "no transcript"),
        ("{}\n", "no transcript"),
        (&newer, "format 4"),
        (before(PI, "user-1"), "no message"),
    ] {
        assert_has(&import(&world, text).exits(1).stderr, &["transcript.jsonl", cause]);
    }
    let file = world.write(world.home.join("big.jsonl"), CLAUDE_CODE);
    world.biu_with_file_limit(8, &["sessions", "import", file.to_str().unwrap()]).exits(1);
    let names =
        fs::read_dir(world.home.join(".biu")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.collect::<Vec<_>>(), ["config.toml"]);
}

#[test]
fn an_unnumbered_log_says_how_to_import_it_and_then_resumes_on_every_api() {
    for api in Api::ALL {
        let world = World::on(api);
        let log = world.add_older_log("default");
        let stored = fs::read(&log).unwrap();
        let refusal = world.biu(&["-p", "Hello.", "--resume", OLDER_ID]).exits(1).stderr;
        assert_has(&refusal, &[&format!("biu sessions import {}", log.display())]);
        assert_has(&world.biu(&["sessions", "list", "--all"]).stderr, &["biu sessions import"]);
        world.sessions(&["import", "--all"]);
        world.ask("new-question", &["--resume", OLDER_ID]);
        let said = [
            "Looking.",
            "file_path",
            "buy milk",
            "1 notes.txt",
            "outcome unknown",
            "A shopping list.",
            "In words.",
            "new-question",
        ];
        assert_has(&world.model.last().text, &said);
        assert_lacks(&world.model.last().text, "stray");
        assert_has(&world.sessions(&["list"]), &["Shopping"]);
        world.ask("Instead.", &["--continue", "--at", "line-12"]);
        assert_lacks(&world.model.last().text, "Count again.");
        assert_eq!(fs::read(&log).unwrap(), stored);
    }
}

#[test]
fn a_log_that_goes_on_from_an_unnumbered_one_still_fits_after_the_import() {
    let world = World::new();
    world.add_older_log("default");
    let id = "20261225-100000-00000001";
    let ts = "2026-12-25T10:00:00.000Z";
    let header = json!({"seq": 16, "ts": ts, "type": "session_started", "format": 1, "id": id, "cwd": world.project,
        "parent": {"id": OLDER_ID, "seq": 15}});
    let compacted = json!({"seq": 17, "ts": ts, "type": "context_compacted", "summary": "the-summary", "kept_from": 13});
    world.write(
        world.home.join(format!(".biu/sessions/default/{id}.jsonl")),
        format!("{header}\n{compacted}\n"),
    );
    world.sessions(&["import", "--all"]);
    assert_eq!(world.ask("Go on.", &["--resume", id]).stderr.lines().count(), 1);
    assert_has(&world.model.last().text, &["the-summary", "In words.", "wc -w"]);
    assert_lacks(&world.model.last().text, "Count again.");
}
