//! Making frames small enough for the server.

use biu_events::JsonObject;
use serde_json::{Value, json};

/// The server takes 32,768. The rest is for a frame's number.
const MAX_FRAME_BYTES: usize = 32_000;
/// JSON may spend six bytes on one.
const ALWAYS_FITS: usize = MAX_FRAME_BYTES / 7;
const SHORTEST_CUT: usize = 250;
/// Their size has no bound but their number of parts.
const OPEN_ENDED: [&str; 5] =
    ["/input", "/request/input", "/request/requested_schema", "/permission_denials", "/modelUsage"];

/// A long text becomes several frames. Any other long field is shortened.
pub(crate) fn pieces(frame: Value) -> Vec<JsonObject> {
    let pieces = match frame["text"].as_str() {
        _ if fits(&frame) => vec![frame],
        Some(text) => split(&frame, text),
        None => vec![shortened(frame)],
    };
    pieces.into_iter().filter_map(|piece| serde_json::from_value(piece).ok()).collect()
}

fn fits(frame: &Value) -> bool {
    frame.to_string().len() <= MAX_FRAME_BYTES
}

fn split(frame: &Value, mut text: &str) -> Vec<Value> {
    let (mut empty, mut pieces) = (frame.clone(), Vec::new());
    empty["text"] = Value::Null;
    while !text.is_empty() {
        let mut piece = empty.clone();
        let fitting =
            [MAX_FRAME_BYTES * 7 / 8, ALWAYS_FITS].map(|size| text.floor_char_boundary(size));
        let length = fitting.into_iter().find(|length| {
            piece["text"] = text[..*length].into();
            fits(&piece)
        });
        text = &text[length.unwrap_or(text.len())..];
        pieces.push(piece);
    }
    pieces
}

fn shortened(mut frame: Value) -> Value {
    frame["truncated"] = true.into();
    let halving = std::iter::successors(Some(MAX_FRAME_BYTES * 7 / 8), |limit| Some(limit / 2));
    for limit in halving.take_while(|limit| *limit >= SHORTEST_CUT) {
        let candidate = cut(&frame, limit);
        if fits(&candidate) {
            return candidate;
        }
    }
    for field in OPEN_ENDED {
        if let Some(value) = frame.pointer_mut(field) {
            *value = if value.is_array() { json!([]) } else { json!({}) };
        }
    }
    cut(&frame, SHORTEST_CUT)
}

fn cut(value: &Value, limit: usize) -> Value {
    match value {
        Value::String(text) if text.len() > limit => {
            let start = &text[..text.floor_char_boundary(limit)];
            format!("{start}… [truncated: {} more bytes]", text.len() - start.len()).into()
        }
        Value::Array(items) => items.iter().map(|item| cut(item, limit)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), cut(field, limit))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(frame: Value) -> Vec<Value> {
        let pieces: Vec<_> = pieces(frame).into_iter().map(Value::from).collect();
        assert!(pieces.iter().all(fits));
        pieces
    }

    #[test]
    fn a_text_of_any_characters_is_split_without_loss() {
        for text in ["plain ", "世界", "\u{1}\""].map(|part| part.repeat(40_000)) {
            let pieces = fitted(json!({"type": "streamlined_text", "text": text}));
            assert_eq!(
                pieces.iter().map(|piece| piece["text"].as_str().unwrap()).collect::<String>(),
                text
            );
        }
    }

    #[test]
    fn other_frames_are_shortened_and_say_so() {
        let long = fitted(json!({"input": {"path": "a", "content": "é".repeat(90_000)}})).remove(0);
        assert_eq!((&long["input"]["path"], &long["truncated"]), (&json!("a"), &json!(true)));
        assert!(long["input"]["content"].as_str().unwrap().ends_with("more bytes]"));
        let many =
            fitted(json!({"request": {"tool_name": "T", "input": {"list": vec![1; 90_000]}}}))
                .remove(0);
        assert_eq!(many, json!({"request": {"tool_name": "T", "input": {}}, "truncated": true}));
    }
}
