//! Builds the body of a request to the Messages API.

use biu_events::{Block, CallId, Image, JsonObject, Quirk, Thinking, ToolSpec};
use biu_replay::{CallResult, Item, Step};
use serde::Serialize;
use serde_json::{Value, json};

use crate::providers::body::{Entry, ModelRequest, with_extra};
use crate::providers::rendering::{List, Rendered, render};

/// The API needs a limit, and every current Claude model takes this one.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
const VERSION_IN_BODY: &str = "2026-10-21";

pub(crate) fn body(request: &ModelRequest) -> Rendered {
    let mut groups = group_by_role(request);
    // The server looks back only 20 blocks for a cached prefix, so the end of the previous request
    // is marked as well as the end of this one. The marks move on, so the groups from there are not settled.
    let mut settled_parts = 0;
    let users = groups.iter_mut().enumerate().rev().filter(|(_, group)| group.role == "user");
    for (index, group) in users.take(2) {
        group.has_cache_mark = request.has_cache_marks();
        settled_parts = index;
    }
    let list = List { key: "messages", parts: groups.len(), settled_parts };
    render(request, head, list, |index| [groups[index].message(request)])
}

/// All of a request's body but its messages.
#[derive(Serialize)]
struct Head<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a ToolSpec>,
    system: [Value; 1],
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Content<'a>>,
}

/// A content block. Every request holds the whole conversation, so the commonest blocks borrow
/// their text, and only the others are built as JSON values.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    ToolUse {
        id: &'a CallId,
        name: String,
        input: JsonObject,
    },
    ToolResult {
        tool_use_id: &'a CallId,
        content: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Built(Value),
}

impl Content<'_> {
    /// Returns a copy of the block, with `change` applied to its JSON.
    fn changed(&self, change: impl FnOnce(&mut Value)) -> Self {
        let mut block = json!(self);
        change(&mut block);
        Self::Built(block)
    }
}

fn head<'a>(request: &ModelRequest<'a>) -> Head<'a> {
    let settings = request.settings;
    let mut head = json!({
        "model": settings.choice.model,
        "max_tokens": settings.max_output.unwrap_or(DEFAULT_MAX_TOKENS),
        "stream": true,
    });
    if let Some(fields) = head.as_object_mut().filter(|_| settings.has(Quirk::ModelInUrl)) {
        fields.shift_remove("model");
        fields.insert("anthropic_version".to_owned(), VERSION_IN_BODY.into());
    }
    match request.thinking() {
        Some(Thinking::Budget(tokens)) => {
            head["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
        Some(Thinking::Adaptive) => {
            head["thinking"] = json!({"type": "adaptive"});
            // Some models put their remarks between calls in thinking blocks, and hide those by default.
            if !settings.has(Quirk::NoThinkingOptions) {
                head["thinking"]["display"] = "summarized".into();
            }
            if super::binds_thinking(settings) {
                head["thinking"]["block_binding"] =
                    json!({"prefix_mismatch_behavior": "drop_block"});
            }
        }
        None => {}
    }
    let has_budget = matches!(settings.thinking, Some(Thinking::Budget(_)));
    if !has_budget && let Some(effort) = request.effort() {
        head["output_config"] = json!({"effort": effort});
    }
    let mut system = text(&request.system());
    if request.has_cache_marks() {
        system["cache_control"] = request.cache_mark();
    }
    Head { settings: head, tools: request.tools(), system: [system] }
}

/// Neighbouring parts that have the same role, and so become one message.
struct RoleGroup<'a> {
    role: &'static str,
    has_cache_mark: bool,
    parts: Vec<Part<'a>>,
}

enum Part<'a> {
    User(&'a str, &'a [Image]),
    Result(&'a CallResult),
    /// `is_own` says whether this provider wrote the block.
    Reply {
        block: &'a Block,
        is_own: bool,
    },
    Tool(&'a ToolSpec),
}

fn group_by_role<'a>(request: &ModelRequest<'a>) -> Vec<RoleGroup<'a>> {
    let mut groups: Vec<RoleGroup> = Vec::new();
    let mut push = |part| {
        let role = match part {
            Part::User(..) | Part::Result(_) => "user",
            Part::Reply { .. } => "assistant",
            Part::Tool(_) => "system",
        };
        match groups.last_mut().filter(|group| group.role == role) {
            Some(group) => group.parts.push(part),
            None => groups.push(RoleGroup { role, has_cache_mark: false, parts: vec![part] }),
        }
    };
    for entry in request.entries() {
        match entry {
            Entry::Tools(tools) => {
                for tool in tools {
                    push(Part::Tool(tool));
                }
            }
            Entry::Item(Item::User { text, images }) => push(Part::User(text, images)),
            Entry::Item(Item::Step(step @ Step { blocks, results, .. })) => {
                // The provider is enough here: after a switch between Claude models, the server
                // itself drops what the new one cannot read.
                let is_own = request.is_from_this_provider(step);
                for block in blocks {
                    let is_portable = block.as_text().is_some() || block.as_call().is_some();
                    if is_own || is_portable {
                        push(Part::Reply { block, is_own });
                    }
                }
                for result in results {
                    push(Part::Result(result));
                }
            }
        }
    }
    groups
}

impl<'a> RoleGroup<'a> {
    fn message(&self, request: &ModelRequest) -> Message<'a> {
        let mut content = Vec::new();
        for part in &self.parts {
            match *part {
                Part::User(words, images) => content.extend(user_blocks(request, words, images)),
                Part::Result(result) => content.push(result_block(request, result)),
                Part::Tool(tool) => {
                    let tool = json!({"type": "tool_definition", "definition": tool});
                    content.push(Content::Built(json!({"type": "tool_addition", "tool": tool})));
                }
                Part::Reply { block, is_own } => content.extend(reply_block(block, is_own)),
            }
        }
        if self.has_cache_mark
            && let Some(last) = content.last_mut()
        {
            *last = last.changed(|block| block["cache_control"] = request.cache_mark());
        }
        Message { role: self.role, content }
    }
}

fn reply_block(block: &Block, is_own: bool) -> Option<Content<'_>> {
    let (content, extra) = match block {
        Block::Text { text, extra } => (Content::Text { text }, extra),
        Block::ToolCall(call) => {
            let name = call.portable_name();
            let input = call.input().unwrap_or_default();
            (Content::ToolUse { id: &call.id, name, input }, &call.extra)
        }
        Block::Reasoning { raw } | Block::Opaque { raw } => {
            return Some(Content::Built(raw.clone().into()));
        }
        Block::Unknown => return None,
    };
    Some(if extra.is_empty() {
        content
    } else {
        Content::Built(with_extra(json!(content), extra, is_own))
    })
}

fn result_block<'a>(request: &ModelRequest, result: &'a CallResult) -> Content<'a> {
    let words = biu_replay::result_text(&result.output.text);
    let images = &result.output.images;
    let block = Content::ToolResult {
        tool_use_id: &result.call,
        content: words,
        // A result that is flagged as an error may hold only text.
        is_error: result.is_error && images.is_empty(),
    };
    if images.is_empty() {
        return block;
    }
    let words = if result.is_error { &format!("The call failed: {words}") } else { words };
    block.changed(|block| block["content"] = json!(user_blocks(request, words, images)))
}

fn user_blocks<'a>(request: &ModelRequest, words: &'a str, images: &[Image]) -> Vec<Content<'a>> {
    let images = images.iter().map(|image| match request.base64(image) {
        Ok(data) => {
            let source = json!({"type": "base64", "media_type": image.media_type, "data": data});
            json!({"type": if image.is_pdf() { "document" } else { "image" }, "source": source})
        }
        Err(note) => text(&note),
    });
    let mut blocks = Vec::new();
    if !words.trim().is_empty() {
        blocks.push(Content::Text { text: words });
    }
    blocks.extend(images.map(Content::Built));
    blocks
}

fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}
