//! The rules by which the real services refuse a conversation.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::Api;

/// A request as the prompt cache and the signatures see it: the system prompt and tools, then each
/// block, message or item, without cache marks.
pub(super) fn parts(api: Api, body: &Value) -> Vec<Value> {
    let mut parts = vec![
        json!({"system": [body["system"][0]["text"], body["instructions"]], "tools": body["tools"]}),
    ];
    for message in
        body[if api == Api::Responses { "input" } else { "messages" }].as_array().unwrap()
    {
        match message["content"].as_array().filter(|_| api == Api::Anthropic) {
            None => parts.push(message.clone()),
            Some(blocks) => parts.extend(blocks.iter().cloned().map(|mut block| {
                block.as_object_mut().unwrap().shift_remove("cache_control");
                block["role"] = message["role"].clone();
                block
            })),
        }
    }
    parts
}

pub(super) fn signature(earlier_parts: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    json!(earlier_parts).to_string().hash(&mut hasher);
    format!("sig{:x}", hasher.finish())
}

pub(crate) fn check(api: Api, body: &Value) -> Result<(), String> {
    let parts = parts(api, body);
    let require = |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| rule.to_owned());
    require(body.to_string().matches("\"cache_control\":").count() <= 4, "too many cache marks")?;
    let first = parts[1..].iter().find(|part| part["role"] != "system");
    require(
        first.is_some_and(|part| part["role"] == "user"),
        "the first message is not the user's",
    )?;
    require(parts.last().unwrap()["role"] != "assistant", "the last message is a prefill")?;
    let (mut seen, mut open) = (HashSet::new(), Vec::new());
    for (index, part) in parts.iter().enumerate().skip(1) {
        if let Some(signed) = part.get("signature").or(part.get("encrypted_content")) {
            require(
                *signed == signature(&parts[..index]),
                "reasoning is bound to a different conversation",
            )?;
        }
        let has_text = part
            .get("text")
            .or(part.get("content"))
            .and_then(Value::as_str)
            .is_none_or(|text| !text.trim().is_empty());
        require(has_text || part["tool_calls"].is_array(), "empty text")?;
        if part["type"] == "tool_addition" {
            let next = parts[index..].iter().find(|later| later["role"] != "system");
            let is_placed = parts[index - 1]["role"] != "assistant"
                && next.is_none_or(|next| next["role"] == "assistant");
            require(is_placed && part["role"] == "system", "a misplaced system message")?;
        }
        match result_id(part) {
            Some(id) => {
                require(!open.is_empty() && open.remove(0) == id, "a result without its call")?
            }
            None => require(open.is_empty() || !is_users(part), "a call without its result")?,
        }
        for (id, name, arguments) in calls(part) {
            let is_word = |text: &str, limit| {
                (1..=limit).contains(&text.len())
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            require(
                is_word(id, if api == Api::Chat { 40 } else { 64 }) && seen.insert(id),
                "a bad or repeated call id",
            )?;
            require(is_word(name, 64) && arguments.is_object(), "a bad tool name or input")?;
            open.push(id);
        }
    }
    require(open.is_empty(), "a call without its result")
}

fn is_users(part: &Value) -> bool {
    part["role"] == "user"
}

pub(super) fn result_id(part: &Value) -> Option<&str> {
    let is_output = part["type"] == "function_call_output";
    part["tool_use_id"]
        .as_str()
        .or(part["tool_call_id"].as_str())
        .or(part["call_id"].as_str().filter(|_| is_output))
}

fn calls(part: &Value) -> Vec<(&str, &str, Value)> {
    fn text(value: &Value) -> &str {
        value.as_str().unwrap_or_default()
    }
    let parsed = |value: &Value| serde_json::from_str(text(value)).unwrap_or_default();
    match text(&part["type"]) {
        "tool_use" => vec![(text(&part["id"]), text(&part["name"]), part["input"].clone())],
        "function_call" => {
            vec![(text(&part["call_id"]), text(&part["name"]), parsed(&part["arguments"]))]
        }
        _ => (part["tool_calls"].as_array().into_iter().flatten())
            .map(|call| {
                (
                    text(&call["id"]),
                    text(&call["function"]["name"]),
                    parsed(&call["function"]["arguments"]),
                )
            })
            .collect(),
    }
}
