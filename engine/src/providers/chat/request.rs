//! Builds the body of a Chat Completions request.

use biu_events::{BlobId, Block, CallId, Dialect, Image, Quirk, ToolCall};
use biu_replay::{Item, Step};
use serde_json::{Value, json};

use super::roles;
use crate::providers::body::{self, ModelRequest, with_extra};
use crate::providers::rendering::{List, Rendered, render};

const MAX_CALL_ID: usize = 40;
const SHORT_CALL_ID: usize = 9;
/// What Gemini takes in place of a signature on a call that it did not make.
const FOREIGN_CALL_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) fn body(request: &ModelRequest) -> Rendered {
    // The system prompt is the first part, and each item of the conversation is one more.
    let parts = 1 + request.context.items().len();
    if roles::must_alternate(request.settings) {
        // Messages are then joined across parts, so the whole list is rendered anew.
        let list = List { key: "messages", parts: 1, settled_parts: 0 };
        return render(request, head, list, |_| {
            let messages = (0..parts).flat_map(|part| messages_of(request, part));
            let messages = roles::alternating(messages, request.settings).collect();
            with_cache_marks(messages, true, request)
        });
    }
    if !request.has_cache_marks() {
        let list = List { key: "messages", parts, settled_parts: parts };
        return render(request, head, list, |part| messages_of(request, part));
    }
    // The last message gets a mark that it loses in the next request, so its part is not settled.
    let last = (0..parts).rfind(|&part| !messages_of(request, part).is_empty()).unwrap_or(0);
    let list = List { key: "messages", parts, settled_parts: last };
    render(request, head, list, |part| {
        with_cache_marks(messages_of(request, part), part == last, request)
    })
}

fn messages_of(request: &ModelRequest, part: usize) -> Vec<Value> {
    if part == 0 {
        return vec![json!({"role": "system", "content": request.system()})];
    }
    match &*request.context.items()[part - 1] {
        Item::User { text, images } => vec![user_message(request, text, images.iter())],
        Item::Step(step) => step_messages(request, step),
    }
}

/// Marks the system prompt and the request's last message, for a server that caches only what is marked.
fn with_cache_marks(
    mut messages: Vec<Value>,
    is_the_end: bool,
    request: &ModelRequest,
) -> Vec<Value> {
    if request.has_cache_marks() {
        let count = messages.len();
        for (index, message) in messages.iter_mut().enumerate() {
            if message["role"] == "system" || (is_the_end && index + 1 == count) {
                mark_for_cache(&mut message["content"], request);
            }
        }
    }
    messages
}

fn head(request: &ModelRequest) -> Value {
    let settings = request.settings;
    let mut head = json!({"model": settings.choice.model, "stream": true});
    if !settings.has(Quirk::NoStreamOptions) {
        head["stream_options"] = json!({"include_usage": true});
    }
    if let Some(limit) = request.output_limit() {
        let is_new =
            settings.dialect == Dialect::OpenAi || settings.has(Quirk::MaxCompletionTokens);
        head[if is_new { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
    }
    if let Some(effort) = request.effort() {
        if settings.dialect == Dialect::OpenRouter {
            head["reasoning"] = json!({"effort": effort});
        } else {
            head["reasoning_effort"] = effort.into();
        }
    }
    if !request.tools().is_empty() {
        head["tools"] = request.tools().into_iter().map(body::as_function).collect();
    }
    head
}

fn mark_for_cache(content: &mut Value, request: &ModelRequest) {
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = request.cache_mark();
    }
}

fn step_messages(request: &ModelRequest, step: &Step) -> Vec<Value> {
    let mut messages: Vec<_> = assistant_message(request, step).into_iter().collect();
    for (call, result) in step.calls() {
        let content = biu_replay::result_text(&result.output.text);
        let id = short_id(request, &call.id);
        let mut message = json!({"role": "tool", "tool_call_id": id, "content": content});
        if request.settings.has(Quirk::NamedResults) {
            message["name"] = call.portable_name().into();
        }
        messages.push(message);
    }
    // A tool message holds only text, so the images follow in a user message.
    let mut images = step.results.iter().flat_map(|result| &result.output.images).peekable();
    if images.peek().is_some() {
        messages.push(user_message(request, "The images from those results:", images));
    }
    messages
}

fn assistant_message(request: &ModelRequest, step: &Step) -> Option<Value> {
    let is_own = request.is_from_this_model(step);
    let text: String = step.blocks.iter().filter_map(Block::as_text).collect();
    let calls = step.blocks.iter().filter_map(Block::as_call);
    let mut calls: Vec<_> = calls.map(|call| tool_call(request, call, is_own)).collect();
    if request.settings.has(Quirk::NumberedCalls) {
        for (index, call) in calls.iter_mut().enumerate() {
            call["index"] = index.into();
        }
    }
    if text.is_empty() && calls.is_empty() {
        return None;
    }
    let settings = request.settings;
    let mut message = json!({"role": "assistant"});
    if !text.is_empty() || !settings.has(Quirk::NoEmptyContent) {
        message["content"] = text.into();
    }
    if settings.dialect == Dialect::DeepSeek || settings.has(Quirk::ReasoningInEveryReply) {
        message["reasoning_content"] = "".into();
    }
    for block in &step.blocks {
        if let Block::Reasoning { raw } = block {
            message = with_extra(message, raw, is_own);
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    Some(message)
}

fn tool_call(request: &ModelRequest, call: &ToolCall, is_own: bool) -> Value {
    let function = json!({"name": call.portable_name(), "arguments": body::arguments(call)});
    let mut value =
        json!({"id": short_id(request, &call.id), "type": "function", "function": function});
    if request.settings.dialect == Dialect::Gemini && !is_own {
        value["extra_content"] = json!({"google": {"thought_signature": FOREIGN_CALL_SIGNATURE}});
    }
    with_extra(value, &call.extra, is_own)
}

/// Returns a call id that fits this API. Other APIs allow longer ids, and such an id is replaced by
/// its hash, which is the same in every request.
fn short_id(request: &ModelRequest, id: &CallId) -> String {
    match id.as_str() {
        id if request.settings.has(Quirk::ShortCallIds) => {
            let is_short =
                id.len() == SHORT_CALL_ID && id.chars().all(|c| c.is_ascii_alphanumeric());
            if is_short {
                id.to_owned()
            } else {
                format!("{:.SHORT_CALL_ID$}", BlobId::of(id.as_bytes()))
            }
        }
        id if id.len() <= MAX_CALL_ID => id.to_owned(),
        id => format!("call_{:.32}", BlobId::of(id.as_bytes())),
    }
}

fn user_message<'a>(
    request: &ModelRequest,
    text: &str,
    images: impl Iterator<Item = &'a Image>,
) -> Value {
    let mut parts = vec![json!({"type": "text", "text": text})];
    parts.extend(images.map(|image| match request.data_url(image) {
        Ok(url) if image.is_pdf() => {
            json!({"type": "file", "file": {"filename": "attached.pdf", "file_data": url}})
        }
        Ok(url) => json!({"type": "image_url", "image_url": {"url": url}}),
        Err(note) => json!({"type": "text", "text": note}),
    }));
    let content: Value = if parts.len() == 1 { text.into() } else { parts.into() };
    json!({"role": "user", "content": content})
}
