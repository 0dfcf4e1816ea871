use biu_events::{Block, Seq};
use serde_json::json;

use super::*;
use crate::{Context, Item, SessionState, Timeline};

fn import(format: Format, lines: &[Value]) -> Vec<Record> {
    let mut tree = Tree::default();
    for (line, number) in lines.iter().zip(1..).filter(|_| format.has_branches()) {
        tree.add(line.to_string().as_bytes(), number);
    }
    let mut importer = Importer::new(format, tree, Event::RecordOmitted, Timestamp::default());
    for (line, number) in lines.iter().zip(1..) {
        importer.take(line, number);
    }
    importer.log.end_turn();
    importer.drain().records
}

/// Returns what a model would be sent, with a call as `name=result`.
fn sent(records: &[Record]) -> Vec<String> {
    let mut timeline = Timeline::default();
    records.iter().for_each(|record| timeline.apply(record));
    let mut state = SessionState::on_timeline(timeline);
    records.iter().for_each(|record| state.apply(record));
    let context: &Context = &state.conversation.context;
    let mut parts = Vec::new();
    for item in context.items() {
        match &**item {
            Item::User { text, .. } => parts.push(text.rsplit('\n').next().unwrap().to_owned()),
            Item::Step(step) => {
                parts.extend(step.blocks.iter().filter_map(Block::as_text).map(str::to_owned));
                parts
                    .extend(step.calls().map(|(call, result)| {
                        format!("{}={}", call.summary(), result.output.text)
                    }));
            }
        }
    }
    parts
}

fn claude(kind: &str, id: &str, parent: &str, content: Value) -> Value {
    let reply = id.split_once('.').map(|(reply, _)| reply);
    json!({"type": kind, "uuid": id, "parentUuid": Some(parent).filter(|it| !it.is_empty()),
        "message": {"id": reply, "content": content}})
}

#[test]
fn parallel_calls_stay_and_an_abandoned_branch_goes() {
    let call = |id| json!([{"type": "tool_use", "id": id, "name": "Odd", "input": {"n": id}}]);
    let result = |id| json!([{"type": "tool_result", "tool_use_id": id, "content": id}]);
    let lines = [
        claude("user", "u1", "", json!("first")),
        claude("assistant", "r.1", "u1", call("a")),
        claude("assistant", "r.2", "r.1", call("b")),
        claude("user", "t2", "r.2", result("b")),
        claude("user", "t1", "r.1", result("a")),
        claude("user", "u2", "t1", json!("abandoned")),
        claude("user", "u3", "t1", json!("kept")),
        claude("user", "u3", "t1", json!("repeated")),
        claude("assistant", "s.1", "a damaged line", json!([{"type": "text", "text": "answer"}])),
    ];
    let expected = ["first", r#"Odd({"n":"a"})=a"#, r#"Odd({"n":"b"})=b"#, "kept", "answer"];
    assert_eq!(sent(&import(Format::ClaudeCode, &lines)), expected);
}

#[test]
fn a_rollback_and_a_summary_of_codex_hold() {
    let message =
        |role, text| json!({"type": "message", "role": role, "content": [{"text": text}]});
    let item = |item| json!({"type": "response_item", "payload": item});
    let shell = json!({"type": "function_call", "name": "shell", "call_id": "c", "arguments": r#"{"command": ["bash", "-lc", "ls"]}"#});
    let lines = [
        item(message("user", "<environment_context>")),
        item(message("user", "one")),
        item(message("assistant", "summed up")),
        json!({"type": "compacted", "payload": {"message": "", "replacement_history": []}}),
        json!({"type": "compacted", "payload": {"message": "summary",
            "replacement_history": [message("user", "one"), message("user", "summary")]}}),
        item(message("user", "taken back")),
        json!({"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}),
        item(message("user", "two")),
        item(shell),
        item(json!({"type": "function_call_output", "call_id": "c", "output": "a.txt"})),
    ];
    assert_eq!(
        sent(&import(Format::Codex, &lines)),
        ["summary</biu>", "one", "two", "Bash(ls)=a.txt"]
    );
}

#[test]
fn line_by_line_each_record_has_the_number_of_its_line() {
    let lines = include_str!("../../../fixtures/older-format/20261103-091500-0a1b2c3d.jsonl");
    let mut importer = Importer::line_by_line(Timestamp::default());
    for (line, number) in lines.lines().zip(1..) {
        importer.take(&serde_json::from_str(line).unwrap_or_default(), number);
    }
    importer.finish(None);
    let records = importer.drain().records;
    assert!(records.iter().map(|record| record.seq).eq((1..=16).map(Seq)));
    let replies = records.iter().filter(|it| matches!(it.event, Event::ModelReplied { .. }));
    assert_eq!(replies.map(|record| record.seq.0).collect::<Vec<_>>(), [2, 6, 10, 14]);
}
