//! The three export formats.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const FORMATS: [&str; 3] = ["markdown", "JSON", "anthropic-replay"];

#[test]
fn every_format_masks_secrets_before_it_cuts_and_the_log_keeps_them() {
    let (world, secret) = (World::new(), "Qx7".repeat(12));
    world.write("a", format!("padding sk-ant-{secret}\n-----BEGIN PRIVATE KEY-----\n{secret}\n"));
    let nested = call(
        "Unknown",
        json!({"headers": [{"Authorization": secret}], "body": format!("password: {secret}")}),
    );
    world.turn(&format!("Use sk-{secret}"), [read("a"), nested, say(&format!("Bearer {secret}"))]);
    let id = world.session_id();
    for format in FORMATS {
        for limit in ["0", "30"] {
            let export =
                world.sessions(&["export", &id, "-f", format, "--max-tool-output-bytes", limit]);
            assert_has(&export, &["Use ***", "padding ***", "Bearer ***"]);
            assert_lacks(&export, "Qx7");
            assert_eq!(export.contains("…[truncated]"), limit == "30");
        }
        let hidden =
            world.sessions(&["export", &id, "--format", format, "--include-tool-output=false"]);
        assert_has(&hidden, &["[hidden — ", " bytes]"]);
        assert_lacks(&hidden, "padding");
    }
    assert_has(&world.sessions(&["show", &id]), &[&secret]);
}

#[test]
fn an_older_log_exports_as_turns_and_as_a_request() {
    let world = World::new();
    world.add_older_log("default");
    world.sessions(&["import", "--all"]);
    let text = world.sessions(&["export", OLDER_ID, "-f", "json"]);
    let export: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(text, format!("{export:#}\n"));
    assert_eq!(
        [&export["started_at"], &export["ended_at"]],
        ["2026-11-03T09:15:04.5Z", "2026-11-03T09:16:03Z"]
    );
    assert_eq!(
        [&export["event_counts"]["tool_started"], &export["event_counts"]["session_renamed"]],
        [4, 1]
    );
    let first = &export["turns"][0];
    assert_eq!(
        [&first["assistant_text"], &first["assistant_at"]],
        ["Looking.\n\nA shopping list.", "2026-11-03T09:15:08.123Z"]
    );
    let call = json!({"call_id": "imported_2", "name": "Bash", "args": {"command": "wc -l notes.txt"}, "output": "1 notes.txt",
        "start_at": "2026-11-03T09:15:06Z", "end_at": "2026-11-03T09:15:06.3Z"});
    assert_eq!(first["tool_calls"][1], call);
    assert_eq!(
        export["turns"][1],
        json!({"user_prompt": "Count again.", "user_at": "2026-11-03T09:16:00Z", "stop_reason": "interrupted"})
    );

    let mut request: Value =
        serde_json::from_str(&world.sessions(&["export", OLDER_ID, "-f", "replay"])).unwrap();
    request["messages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "user", "content": [{"type": "text", "text": "Go on."}]}));
    assert_eq!(check_request(Api::Anthropic, &request), Ok(()));
    assert_has(
        &request.to_string(),
        &["buy milk", "1 notes.txt", "outcome unknown", "(no output)"],
    );
}

#[test]
fn markdown_keeps_a_result_inside_its_fence_and_marks_what_was_rewound() {
    let world = World::new();
    world
        .turn("kept-question", [bash("printf '```\\n# no heading'"), say("Cut short:\n```sh\nls")]);
    let uuid =
        world.turn("regretted-question", [say("regretted-answer").thinking("private-thought")]);
    world.go_on(&format!("/rewind {uuid} --conversation")).exits(0);
    let id = world.session_id();
    let parts = [
        "# Session ",
        "- Started",
        "---",
        "### User",
        "#### Bash",
        "```json",
        "````\n```\n# no heading\n````",
        "ls\n```\n",
        "(rewound)",
    ];
    let markdown = world.sessions(&["export", &id]);
    assert_has(&markdown, &parts);
    assert_lacks(&markdown, "private-thought");
    assert_has(
        &world.sessions(&["export", &id, "-f", "json"]),
        &["regretted-question", "\"rewound\": true"],
    );
    assert_lacks(&world.sessions(&["export", &id, "-f", "anthropic-replay"]), "regretted");
}

#[test]
fn a_file_is_written_for_its_owner_and_never_into_the_store() {
    let world = World::new();
    assert_has(&world.go_on("/export out.md").exits(1).stderr, &["nothing to export"]);
    world.turn("the-question", []);
    let (id, log) = (world.session_id(), world.log());
    world.write("my notes/it.json", "precious");
    assert_has(&world.go_on("/export 'my notes/it.json'").exits(0).stdout, &["it.json.bak"]);
    assert_eq!(world.read("my notes/it.json.bak"), "precious");
    world.go_on("/export it's here --format replay").exits(0);
    world.sessions(&["export", &id, "-o", "out"]);
    let shared = world.go_on("/share").exits(0).stdout;
    let shared = shared.trim().rsplit(' ').next().unwrap();
    assert!(shared.starts_with(&world.env["TMPDIR"]));
    for (path, part) in [
        ("my notes/it.json", "user_prompt"),
        ("it's here", "max_tokens"),
        ("out", "### User"),
        (shared, "### User"),
    ] {
        assert_has(&world.read(path), &[part, "the-question"]);
        assert_eq!(
            world.project.join(path).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    assert_has(
        &world.biu(&["sessions", "export", &id, "-o", log.to_str().unwrap()]).exits(1).stderr,
        &["its own files"],
    );
    assert_has(&world.go_on("/export x --format pdf").exits(2).stderr, &["pdf", "markdown"]);
    world.biu(&["sessions", "export", "no-such-id", "-o", "out"]).exits(1);
    assert_has(&world.read("out"), &["the-question"]);
}
