//! Rearranges messages for servers that are strict about roles. Many models' templates take no system
//! message, or only a user and an assistant who speak in turn.

use biu_events::{Quirk, RequestSettings};
use serde_json::{Value, json};

/// The reply that stands between a tool's result and a message of the user's.
const FILLER: &str = "Go on.";

pub(super) fn must_alternate(settings: &RequestSettings) -> bool {
    settings.has(Quirk::NoSystemRole) || settings.has(Quirk::AlternatingRoles)
}

pub(super) fn alternating(
    messages: impl Iterator<Item = Value>,
    settings: &RequestSettings,
) -> impl Iterator<Item = Value> {
    let has_no_system = settings.has(Quirk::NoSystemRole);
    let mut messages = messages.peekable();
    let mut follows_result = false;
    std::iter::from_fn(move || {
        if std::mem::take(&mut follows_result) && messages.peek()?["role"] == "user" {
            return Some(json!({"role": "assistant", "content": FILLER}));
        }
        let mut message = messages.next()?;
        if has_no_system && message["role"] == "system" {
            message["role"] = "user".into();
        }
        follows_result = message["role"] == "tool";
        while !follows_result
            && let Some(next) = messages.next_if(|next| next["role"] == message["role"])
        {
            message = joined(message, next);
        }
        Some(message)
    })
}

/// Makes one message of two in a row. The first has no calls, since their results would follow it.
fn joined(mut first: Value, mut second: Value) -> Value {
    second["content"] = match (first["content"].take(), second["content"].take()) {
        (Value::String(first), Value::String(second)) => format!("{first}\n\n{second}").into(),
        (first, Value::Null) => first,
        (first, second) => [as_parts(first), as_parts(second)].concat().into(),
    };
    second
}

fn as_parts(content: Value) -> Vec<Value> {
    match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    }
}
