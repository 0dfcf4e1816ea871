//! Builds the body of a request to the Responses API.

use biu_events::{Block, Dialect, Image, Quirk, ToolSpec};
use biu_replay::{CallResult, Item, Step};
use serde_json::{Value, json};

use crate::providers::body::{self, Entry, ModelRequest, with_extra};
use crate::providers::rendering::{List, Rendered, render};

pub(crate) fn body(request: &ModelRequest) -> Rendered {
    let entries = request.entries();
    // Tools at the very end move behind a message that is added later.
    let settled_parts = entries.len().saturating_sub(1);
    let list = List { key: "input", parts: entries.len(), settled_parts };
    render(request, head, list, |part| match &entries[part] {
        Entry::Tools(tools) => {
            let tools = functions(request, tools.clone());
            vec![json!({"type": "additional_tools", "role": "developer", "tools": tools})]
        }
        Entry::Item(Item::User { text, images }) => {
            let content = input_parts(request, text, images);
            vec![json!({"type": "message", "role": "user", "content": content})]
        }
        Entry::Item(Item::Step(step)) => step_items(request, step),
    })
}

fn head(request: &ModelRequest) -> Value {
    let settings = request.settings;
    let mut head = json!({"model": settings.choice.model, "stream": true});
    // The log is the only copy of the conversation, so the server is asked to keep none.
    if !settings.has(Quirk::NoStore) {
        head["store"] = false.into();
    }
    if let Some(limit) = request.output_limit() {
        head["max_output_tokens"] = limit.into();
    }
    if request.thinking().is_some() || request.effort().is_some() {
        if !settings.has(Quirk::NoEncryptedReasoning) {
            head["include"] = json!(["reasoning.encrypted_content"]);
        }
        if !settings.has(Quirk::NoReasoningSummary) {
            head["reasoning"]["summary"] = "auto".into();
        }
    }
    if let Some(effort) = request.effort() {
        head["reasoning"]["effort"] = effort.into();
    }
    if !settings.has(Quirk::NoCacheKey) {
        if !settings.skip_cache {
            head["prompt_cache_key"] = request.cache_key.into();
        } else if settings.dialect == Dialect::OpenAi {
            // In explicit mode, a request that sets no breakpoint is not cached.
            head["prompt_cache_options"] = json!({"mode": "explicit"});
        }
    }
    if !request.tools().is_empty() {
        head["tools"] = functions(request, request.tools());
    }
    head["instructions"] = request.system().into();
    head
}

fn functions(request: &ModelRequest, tools: Vec<&ToolSpec>) -> Value {
    let function = |tool: &ToolSpec| {
        let mut function = json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.input_schema,
        });
        if !request.settings.has(Quirk::NoStrict) {
            function["strict"] = false.into();
        }
        function
    };
    tools.into_iter().map(function).collect()
}

fn step_items(request: &ModelRequest, step: &Step) -> Vec<Value> {
    // The server refuses an item's id without the reasoning before it, and only the model that
    // wrote that reasoning can read it.
    let is_own =
        request.is_from_this_model(step) && !request.settings.has(Quirk::NoEncryptedReasoning);
    // Trailing reasoning is left out, because the server refuses reasoning that no item follows.
    let last = step.blocks.iter().rposition(|block| !matches!(block, Block::Reasoning { .. }));
    let blocks = &step.blocks[..last.map_or(0, |last| last + 1)];
    let replies = blocks.iter().filter_map(|block| match block {
        Block::Text { text, extra } => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let item = json!({"type": "message", "role": "assistant", "content": content});
            Some(with_extra(item, extra, is_own))
        }
        Block::ToolCall(call) => {
            let item = json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.portable_name(),
                "arguments": body::arguments(call),
            });
            Some(with_extra(item, &call.extra, is_own))
        }
        Block::Reasoning { raw } | Block::Opaque { raw } if is_own => Some(raw.clone().into()),
        Block::Reasoning { .. } | Block::Opaque { .. } | Block::Unknown => None,
    });
    replies.chain(step.results.iter().map(|result| result_item(request, result))).collect()
}

fn result_item(request: &ModelRequest, result: &CallResult) -> Value {
    let text = biu_replay::result_text(&result.output.text);
    let images = &result.output.images;
    let mut item = json!({"type": "function_call_output", "call_id": result.call});
    item["output"] =
        if images.is_empty() { text.into() } else { input_parts(request, text, images) };
    item
}

fn input_parts(request: &ModelRequest, text: &str, images: &[Image]) -> Value {
    let images = images.iter().map(|image| match request.data_url(image) {
        Ok(url) if image.is_pdf() => {
            json!({"type": "input_file", "filename": "attached.pdf", "file_data": url})
        }
        Ok(url) => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        Err(note) => json!({"type": "input_text", "text": note}),
    });
    std::iter::once(json!({"type": "input_text", "text": text})).chain(images).collect()
}
