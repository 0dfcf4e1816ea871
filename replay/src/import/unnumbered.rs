//! Reads biu's unnumbered logs, which `docs/log-format.md` describes.

use biu_events::MessageId;
use serde_json::Value;

use super::builder::Builder;
use super::text;

/// The tools whose names are matched in any case, and then spelled as they are here.
const TOOLS: [&str; 6] = ["Bash", "Edit", "Glob", "Grep", "Read", "Write"];

pub(super) fn take(line: &Value, number: u64, log: &mut Builder) {
    let content = text(&line["content"]);
    match text(&line["type"]) {
        "user_message" => {
            let uuid = line["uuid"].as_str().map_or(format!("line-{number}"), str::to_owned);
            log.user_says(content.to_owned().into(), None, Some(MessageId::new(uuid)));
        }
        "assistant_message" => {
            log.end_reply();
            log.model_says(content);
        }
        "tool_use" => take_call(line, log),
        "tool_result" => {
            log.tool_returns(text(&line["call_id"]), text(&line["output"]).to_owned().into(), false)
        }
        "session_renamed" => log.set_title(content),
        _ => {}
    }
}

fn take_call(line: &Value, log: &mut Builder) {
    let written = text(&line["name"]);
    let name = TOOLS.into_iter().find(|tool| tool.eq_ignore_ascii_case(written)).unwrap_or(written);
    let renamed = |(key, value): (&String, &Value)| {
        let key = match (name, key.as_str()) {
            ("Read" | "Write" | "Edit", "path") => "file_path",
            ("Bash", "cmd") => "command",
            (_, key) => key,
        };
        (key.to_owned(), value.clone())
    };
    let input = line["args"].as_object().into_iter().flatten().map(renamed).collect();
    log.model_calls(text(&line["call_id"]), name, &Value::Object(input));
}
