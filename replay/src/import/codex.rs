//! Reads Codex's rollouts, whose `response_item` lines are the items of the Responses API.

use biu_events::NewsTopic;
use serde_json::{Value, json};

use super::builder::Builder;
use super::{items, text};

/// What Codex tells its model in the user's role starts in one of these ways. It has no use in biu.
const SETUP_STARTS: [&str; 4] =
    ["# AGENTS.md instructions", "<environment_context>", "<user_instructions>", "<turn_aborted>"];
/// Codex keeps the user's own messages beside a summary. Up to this many of them stay in biu.
const MAX_KEPT_MESSAGES: usize = 20;

pub(super) fn take(line: &Value, log: &mut Builder) {
    let item = &line["payload"];
    match (text(&line["type"]), text(&item["type"])) {
        ("response_item", _) if line["metadata"]["compaction_output"] != true => {
            take_item(item, log)
        }
        ("compacted", _) => {
            let kept = items(&item["replacement_history"]).iter().filter(|it| it["role"] == "user");
            // The last of them is the summary.
            let kept = kept.count().saturating_sub(1).min(MAX_KEPT_MESSAGES);
            log.compact(text(&item["message"]), None, kept);
        }
        ("event_msg", "turn_aborted") => log.interrupt(),
        ("event_msg", "thread_rolled_back") => {
            log.rewind(item["num_turns"].as_u64().unwrap_or(0) as usize)
        }
        _ => {}
    }
}

fn take_item(item: &Value, log: &mut Builder) {
    let id = text(&item["call_id"]);
    match text(&item["type"]) {
        "message" if item["role"] == "assistant" => {
            let reply = log.read_content(&item["content"]);
            log.model_says(&reply.text);
        }
        "message" if item["role"] == "user" => take_message(item, log),
        "function_call" => {
            let input =
                serde_json::from_str(text(&item["arguments"])).unwrap_or(item["arguments"].clone());
            take_call(id, text(&item["name"]), &input, log);
        }
        "local_shell_call" => take_call(id, "shell", &item["action"], log),
        "custom_tool_call" => {
            log.model_calls(id, text(&item["name"]), &json!({ "input": item["input"] }))
        }
        "function_call_output" | "custom_tool_call_output" => {
            let output = log.read_content(&item["output"]);
            log.tool_returns(id, output, false);
        }
        _ => {}
    }
}

fn take_message(item: &Value, log: &mut Builder) {
    let is_tag = |part: &&Value| {
        text(&part["text"]).starts_with("<image name=") || part["text"] == "</image>"
    };
    let parts = items(&item["content"]).iter().filter(|part| !is_tag(part));
    let message = log.read_content(&parts.cloned().collect());
    let said = message.text.trim_start();
    let kinds = items(&item["internal_chat_message_metadata_passthrough"]["content_item_kinds"]);
    let is_users = kinds.iter().any(|kind| text(kind).starts_with("user."));
    if is_users {
        log.user_says(message, None, None);
    } else if said.starts_with("<user_shell_command>") {
        log.tell(NewsTopic::Shell, said);
    } else if said.starts_with("<subagent_notification>") {
        log.tell(NewsTopic::Subagents, said);
    } else if said.starts_with("<skill>") {
        log.tell(NewsTopic::Imported, said);
    } else if kinds.iter().all(|kind| kind == "unknown")
        && !SETUP_STARTS.iter().any(|start| said.starts_with(start))
    {
        // Earlier versions do not say whose words these are.
        log.user_says(message, None, None);
    }
}

/// Adds a call, as one of `Bash` if it runs a command.
fn take_call(id: &str, name: &str, input: &Value, log: &mut Builder) {
    let command = match (name, &input["command"]) {
        ("exec_command", _) => input["cmd"].as_str().map(str::to_owned),
        ("shell" | "shell_command", Value::String(command)) => Some(command.clone()),
        ("shell", Value::Array(words)) => match &words[..] {
            [_shell, flag, script] if flag == "-lc" || flag == "-c" => {
                Some(text(script).to_owned())
            }
            _ => shlex::try_join(words.iter().map(text)).ok(),
        },
        _ => None,
    };
    match (command, input["workdir"].as_str()) {
        (Some(command), Some(folder)) => {
            log.model_calls(id, "Bash", &json!({ "command": command, "cwd": folder }))
        }
        (Some(command), None) => log.model_calls(id, "Bash", &json!({ "command": command })),
        (None, _) => log.model_calls(id, name, input),
    }
}
