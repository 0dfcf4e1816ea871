//! A call in a few words.

use biu_events::ToolCall;
use serde_json::Value;

use crate::USERS_SHELL;

/// A call's tool and its main argument, uncut, such as `Bash(cargo test)`.
pub fn call_summary(call: &ToolCall) -> String {
    call_subject(call).map_or(call.name.clone(), |subject| format!("{}({subject})", call.name))
}

pub fn call_subject(call: &ToolCall) -> Option<String> {
    let input = Value::Object(call.input().ok()?);
    let text = |field: &str| input[field].as_str().filter(|text| !text.is_empty());
    // The tool decides, so that a stray field cannot stand in for what will really be used.
    let subject = match call.name.as_str() {
        "Agent" => {
            let task = text("description").or(text("prompt"))?;
            return Some(
                text("subagent_type").map_or(task.into(), |kind| format!("{kind}: {task}")),
            );
        }
        "Memory" => {
            let action = text("action").unwrap_or("save");
            let object = text(if action == "remove" { "file" } else { "body" });
            return Some(object.map_or(action.into(), |object| format!("{action}: {object}")));
        }
        // Any argument of a server's tool may be the one that matters.
        name if name.starts_with("mcp__") => {
            return Some(input.to_string()).filter(|all| all != "{}");
        }
        "AskUserQuestion" => input["questions"][0]["question"].as_str().or(text("question")),
        "Bash" | USERS_SHELL => text("command"),
        "BashOutput" | "KillBash" => text("task_id"),
        "EnterWorktree" | "GetMcpPrompt" => text("name"),
        "ExitPlanMode" => text("plan"),
        "ExitWorktree" => text("action"),
        "Glob" | "Grep" => text("pattern"),
        "ListMcpPrompts" | "ListMcpResources" => text("server"),
        "ReadMcpResource" => text("uri"),
        "Recall" | "ToolSearch" | "WebSearch" => text("query"),
        "Skill" => text("skill"),
        "WebFetch" => text("url"),
        _ => text("file_path"),
    };
    subject.map(str::to_owned)
}

/// An edit's result is a sentence and then its diff. A new file's has none.
pub fn call_diff(call: &ToolCall, result: &str) -> Option<String> {
    match (call.name.as_str(), result.split_once("\n@@")) {
        ("Edit" | "MultiEdit" | "Write", Some((_, diff))) => Some(format!("@@{diff}")),
        ("Write", None) if result.starts_with("Wrote") => {
            let input = call.input().ok()?;
            Some(input.get("content")?.as_str()?.lines().map(|line| format!("+{line}\n")).collect())
        }
        _ => None,
    }
}
