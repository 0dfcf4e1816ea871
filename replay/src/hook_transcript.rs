//! Writes a conversation as hooks that were written for Claude Code read it.

use biu_events::{Block, CallOutcome, Event, Record};
use serde_json::{Value, json};

/// Returns the transcript's lines for a record. As in Claude Code's, each block of a reply has a line of its own.
pub fn hook_transcript_lines(record: &Record) -> Vec<Value> {
    let line = |role: &str, content: Value| {
        json!({
            "type": role,
            "uuid": format!("record-{}", record.seq),
            "timestamp": format!("{:.3}", record.ts),
            "isSidechain": record.agent.is_some(),
            "message": {"role": role, "content": content},
        })
    };
    match &record.event {
        Event::UserMessage { content, .. } => vec![line("user", json!(content))],
        Event::ModelReplied { blocks, .. } => blocks
            .iter()
            .filter_map(content_of)
            .map(|block| line("assistant", json!([block])))
            .collect(),
        Event::ToolFinished { call, outcome, output } => {
            let is_error = *outcome != CallOutcome::Ok;
            let result = json!({"type": "tool_result", "tool_use_id": call, "content": output.text, "is_error": is_error});
            vec![line("user", json!([result]))]
        }
        _ => Vec::new(),
    }
}

fn content_of(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        Block::ToolCall(call) => Some(
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input().unwrap_or_default()}),
        ),
        Block::Reasoning { .. } | Block::Opaque { .. } | Block::Unknown => None,
    }
}
