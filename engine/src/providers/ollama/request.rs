//! Builds the body of a request to Ollama's `/api/chat`.

use biu_events::{Block, Image};
use biu_replay::{Item, Step};
use serde_json::{Value, json};

use crate::providers::body::{self, ModelRequest, with_extra};
use crate::providers::rendering::{List, Rendered, render};

pub(super) fn body(request: &ModelRequest) -> Rendered {
    let items = request.context.items();
    // The system prompt is the first part.
    let parts = 1 + items.len();
    let list = List { key: "messages", parts, settled_parts: parts };
    render(request, head, list, |part| {
        if part == 0 {
            return vec![json!({"role": "system", "content": request.system()})];
        }
        match &*items[part - 1] {
            Item::User { text, images } => vec![message(request, "user", text, images)],
            Item::Step(step) => step_messages(request, step),
        }
    })
}

fn head(request: &ModelRequest) -> Value {
    let settings = request.settings;
    // By default Ollama drops the oldest messages, the task among them, and says nothing.
    let mut head =
        json!({"model": settings.choice.model, "stream": true, "truncate": false, "shift": false});
    if let Some(window) = settings.window {
        head["options"]["num_ctx"] = window.into();
    }
    if let Some(limit) = request.output_limit() {
        head["options"]["num_predict"] = limit.into();
    }
    if let Some(effort) = request.effort() {
        head["think"] = match effort {
            "none" => false.into(),
            "minimal" => "low".into(),
            "xhigh" | "max" => "high".into(),
            level => level.into(),
        };
    }
    if !request.tools().is_empty() {
        head["tools"] = request.tools().into_iter().map(body::as_function).collect();
    }
    head
}

fn step_messages(request: &ModelRequest, step: &Step) -> Vec<Value> {
    let text: String = step.blocks.iter().filter_map(Block::as_text).collect();
    let mut reply = json!({"role": "assistant", "content": text});
    for block in &step.blocks {
        if let Block::Reasoning { raw } = block {
            reply = with_extra(reply, raw, request.is_from_this_model(step));
        }
    }
    let mut calls = Vec::new();
    let mut results = Vec::new();
    for (call, result) in step.calls() {
        let name = call.portable_name();
        let function = json!({"name": name, "arguments": call.input().unwrap_or_default()});
        calls.push(json!({"id": call.id, "function": function}));
        let text = biu_replay::result_text(&result.output.text);
        let mut answer = message(request, "tool", text, &result.output.images);
        answer["tool_name"] = name.into();
        answer["tool_call_id"] = call.id.as_str().into();
        results.push(answer);
    }
    if !calls.is_empty() {
        reply["tool_calls"] = calls.into();
    }
    [vec![reply], results].concat()
}

fn message(request: &ModelRequest, role: &str, text: &str, images: &[Image]) -> Value {
    let mut text = text.to_owned();
    let mut encoded = Vec::new();
    for image in images {
        match request.base64(image) {
            Ok(data) => encoded.push(data),
            Err(note) => text += &format!("\n{note}"),
        }
    }
    let mut message = json!({"role": role, "content": text});
    if !encoded.is_empty() {
        message["images"] = encoded.into();
    }
    message
}
