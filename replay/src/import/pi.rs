//! Reads pi's sessions.

use biu_events::NewsTopic;
use serde_json::{Value, json};

use super::builder::Builder;
use super::{Tree, items, text};

pub(super) fn take(line: &Value, number: u64, tree: &mut Tree, log: &mut Builder) {
    if line["type"] == "session_info" {
        log.set_title(text(&line["name"]));
    }
    // In pi's first format the entries have no ids, and there is only one branch.
    if !tree.visit(number, log.next_record()) && line["id"].is_string() {
        return;
    }
    match text(&line["type"]) {
        "message" => take_message(&line["message"], log),
        "compaction" => {
            log.compact(text(&line["summary"]), tree.record_of(text(&line["firstKeptEntryId"])), 0)
        }
        "branch_summary" => log.tell(NewsTopic::Imported, text(&line["summary"])),
        "custom_message" => {
            let said = log.read_content(&line["content"]);
            log.tell(NewsTopic::Imported, &said.text);
        }
        _ => {}
    }
}

fn take_message(message: &Value, log: &mut Builder) {
    let content = &message["content"];
    match text(&message["role"]) {
        "user" => {
            let said = log.read_content(content);
            log.user_says(said, None, None);
        }
        "assistant" if message["stopReason"] != "error" => {
            for block in items(content) {
                match text(&block["type"]) {
                    "text" => log.model_says(text(&block["text"])),
                    "toolCall" => take_call(block, log),
                    _ => {}
                }
            }
            log.end_reply();
            if message["stopReason"] == "aborted" {
                log.interrupt();
            }
        }
        "toolResult" => {
            let output = log.read_content(content);
            log.tool_returns(text(&message["toolCallId"]), output, message["isError"] == true);
        }
        "bashExecution" if message["excludeFromContext"] != true => {
            let (command, output) = (text(&message["command"]), text(&message["output"]));
            log.tell(NewsTopic::Shell, &format!("The user ran: {command}\n{output}"));
        }
        _ => {}
    }
}

/// Adds a call, as one of biu's own tool where that does the same.
fn take_call(call: &Value, log: &mut Builder) {
    let given = &call["arguments"];
    let path = &given["path"];
    let edit =
        |edit: &Value| json!({ "old_string": edit["oldText"], "new_string": edit["newText"] });
    let (name, mut input) = match text(&call["name"]) {
        "bash" => ("Bash", json!({ "command": given["command"] })),
        "read" => (
            "Read",
            json!({ "file_path": path, "offset": given["offset"], "limit": given["limit"] }),
        ),
        "write" => ("Write", json!({ "file_path": path, "content": given["content"] })),
        "edit" => {
            match given["edits"].as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
                [one] => (
                    "Edit",
                    json!({ "file_path": path, "old_string": one["oldText"], "new_string": one["newText"] }),
                ),
                several => (
                    "MultiEdit",
                    json!({ "file_path": path, "edits": several.iter().map(edit).collect::<Value>() }),
                ),
            }
        }
        other => return log.model_calls(text(&call["id"]), other, given),
    };
    if let Some(fields) = input.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    log.model_calls(text(&call["id"]), name, &input);
}
