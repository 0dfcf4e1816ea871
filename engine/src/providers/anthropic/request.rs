use biu_events::{Block, Dialect, Image, Thinking, ToolSpec};
use biu_replay::{CallResult, Item, Step};
use serde_json::{Value, json};

use crate::providers::body::{self, Entry, ModelRequest, with_extra};

/// The API needs a limit, and every current Claude model takes this one.
const DEFAULT_MAX_TOKENS: u64 = 32_000;

pub(super) fn body(request: &ModelRequest) -> Vec<u8> {
    let mut sides = sides(request);
    // The server looks back only 20 blocks for a cached prefix, so the end of the previous request
    // is marked as well as the end of this one.
    let marks = if request.settings.skip_cache { 0 } else { 2 };
    let users = sides.iter_mut().rev().filter(|side| side.role == "user");
    users.take(marks).for_each(|side| side.is_marked = true);
    body::with_list(&head(request), "messages", sides.iter().map(|side| side.message(request)))
}

fn head(request: &ModelRequest) -> Value {
    let settings = request.settings;
    let mut head = json!({
        "model": settings.choice.model,
        "max_tokens": settings.max_output.unwrap_or(DEFAULT_MAX_TOKENS),
        "stream": true,
    });
    match settings.thinking {
        Some(Thinking::Budget(tokens)) => {
            head["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
        Some(_) => {
            // Some models put their remarks between calls in thinking blocks, and hide those by default.
            head["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            if settings.dialect == Dialect::Anthropic {
                head["thinking"]["block_binding"] =
                    json!({"prefix_mismatch_behavior": "drop_block"});
            }
        }
        None => {}
    }
    let has_budget = matches!(settings.thinking, Some(Thinking::Budget(_)));
    if let Some(effort) = settings.choice.effort.as_ref().filter(|_| !has_budget) {
        head["output_config"] = json!({"effort": effort});
    }
    if !request.tools().is_empty() {
        head["tools"] = json!(request.tools());
    }
    head["system"] = json!([text(&request.system())]);
    if !settings.skip_cache {
        mark(&mut head["system"][0]);
    }
    head
}

/// One message: neighbouring parts of the same role.
struct Side<'a> {
    role: &'static str,
    is_marked: bool,
    parts: Vec<Part<'a>>,
}

enum Part<'a> {
    User(&'a str, &'a [Image]),
    Result(&'a CallResult),
    Reply(&'a Block, bool),
    Tool(&'a ToolSpec),
}

fn sides<'a>(request: &ModelRequest<'a>) -> Vec<Side<'a>> {
    let mut sides: Vec<Side> = Vec::new();
    let mut push = |part| {
        let role = match part {
            Part::User(..) | Part::Result(_) => "user",
            Part::Reply(..) => "assistant",
            Part::Tool(_) => "system",
        };
        match sides.last_mut().filter(|side| side.role == role) {
            Some(side) => side.parts.push(part),
            None => sides.push(Side { role, is_marked: false, parts: vec![part] }),
        }
    };
    for entry in request.entries() {
        match entry {
            Entry::Tools(tools) => tools.into_iter().for_each(|tool| push(Part::Tool(tool))),
            Entry::Item(Item::User { text, images }) => push(Part::User(text, images)),
            Entry::Item(Item::Step(step @ Step { blocks, results, .. })) => {
                // Across Claude models the server itself drops what the new one cannot read.
                let is_own = request.is_from_this_provider(step);
                let is_portable =
                    |block: &Block| block.as_text().is_some() || block.as_call().is_some();
                let sendable = blocks.iter().filter(|block| is_own || is_portable(block));
                sendable.for_each(|block| push(Part::Reply(block, is_own)));
                results.iter().for_each(|result| push(Part::Result(result)));
            }
        }
    }
    sides
}

impl Side<'_> {
    fn message(&self, request: &ModelRequest) -> Value {
        let mut content = Vec::new();
        for part in &self.parts {
            match *part {
                Part::User(words, images) => content.extend(user_blocks(request, words, images)),
                Part::Result(result) => content.push(result_block(request, result)),
                Part::Tool(tool) => {
                    let tool = json!({"type": "tool_definition", "definition": tool});
                    content.push(json!({"type": "tool_addition", "tool": tool}));
                }
                Part::Reply(block, is_own) => content.extend(reply_block(block, is_own)),
            }
        }
        content.last_mut().filter(|_| self.is_marked).map(mark);
        let mut message = json!({"role": self.role});
        message["content"] = content.into();
        message
    }
}

fn reply_block(block: &Block, is_own: bool) -> Option<Value> {
    Some(match block {
        Block::Text { text: words, extra } => with_extra(text(words), extra, is_own),
        Block::ToolCall(call) => {
            let (name, input) = (call.portable_name(), call.input().unwrap_or_default());
            let block = json!({"type": "tool_use", "id": call.id, "name": name, "input": input});
            with_extra(block, &call.extra, is_own)
        }
        Block::Reasoning { raw } | Block::Opaque { raw } => raw.clone().into(),
        _ => return None,
    })
}

fn result_block(request: &ModelRequest, result: &CallResult) -> Value {
    let (words, images) = (biu_replay::result_text(&result.output.text), &result.output.images);
    let mut block = json!({"type": "tool_result", "tool_use_id": result.call});
    block["content"] = match images.is_empty() {
        true => words.into(),
        false => user_blocks(request, words, images).into(),
    };
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}

fn user_blocks(request: &ModelRequest, words: &str, images: &[Image]) -> Vec<Value> {
    let images = images.iter().map(|image| match request.base64(image) {
        Ok(data) => {
            let source = json!({"type": "base64", "media_type": image.media_type, "data": data});
            json!({"type": if image.is_pdf() { "document" } else { "image" }, "source": source})
        }
        Err(note) => text(&note),
    });
    (!words.trim().is_empty()).then(|| text(words)).into_iter().chain(images).collect()
}

fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}

fn mark(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}
