//! Logs of biu 0.1 have no labels on their calls and no facts in their results. This is the one place
//! that works them out from a tool's name and from the words of its result.

use std::collections::HashMap;

use serde_json::Value;

use crate::{Block, CallId, CallKind, CallLabel, CallOutcome, Diff, Event, ToolCall};

/// Adds labels and facts to the records of one log, as they are read.
#[derive(Default)]
pub(super) struct Labeller {
    /// The calls that were labelled here, and that have no result yet.
    open_calls: HashMap<CallId, ToolCall>,
}

impl Labeller {
    /// Fills in the labels or facts that the event lacks.
    pub(super) fn complete(&mut self, event: &mut Event) {
        match event {
            Event::ModelReplied { blocks, .. } => {
                for block in blocks {
                    if let Block::ToolCall(call) = block
                        && call.label == CallLabel::default()
                    {
                        call.label = self.label(call.clone());
                    }
                }
            }
            Event::CallRequested { call, name, arguments, label }
                if *label == CallLabel::default() =>
            {
                *label = self.label(ToolCall::new(call.clone(), name, arguments.clone()));
            }
            Event::CallRewritten { call, arguments, label } => {
                if let Some(original) = self.open_calls.remove(call) {
                    *label = self.label(ToolCall { arguments: arguments.clone(), ..original });
                }
            }
            Event::ToolFinished { call, outcome, output } => {
                if let Some(call) = self.open_calls.remove(call)
                    && *outcome == CallOutcome::Ok
                    && output.facts.is_empty()
                {
                    output.facts.diff = diff_in(&call, &output.text);
                }
            }
            _ => {}
        }
    }

    fn label(&mut self, call: ToolCall) -> CallLabel {
        let label = call.label_by_name();
        self.open_calls.insert(call.id.clone(), call);
        label
    }
}

impl ToolCall {
    /// Returns the label of a call that no tool of this biu has labelled.
    pub fn label_by_name(&self) -> CallLabel {
        let input = Value::Object(self.input().unwrap_or_default());
        let text = |field: &str| input[field].as_str().unwrap_or_default().to_owned();
        let (kind, subject) = match self.name.as_str() {
            "Read" => (CallKind::Read, text("file_path")),
            "Edit" | "MultiEdit" | "Write" => (CallKind::Edit, text("file_path")),
            "Glob" | "Grep" => (CallKind::Search, text("pattern")),
            "Recall" | "ToolSearch" => (CallKind::Search, text("query")),
            "Bash" => (CallKind::Command, text("command")),
            "BashOutput" | "KillBash" => (CallKind::BackgroundTask, text("task_id")),
            "WebFetch" => (CallKind::Fetch, text("url")),
            "WebSearch" => (CallKind::Fetch, text("query")),
            "Agent" => (CallKind::Subagent, text("description")),
            "EnterPlanMode" => (CallKind::Mode, String::new()),
            "ExitPlanMode" => (CallKind::Plan, text("plan")),
            "AskUserQuestion" => (CallKind::Question, String::new()),
            "TodoWrite" => (CallKind::TaskList, String::new()),
            "Skill" => (CallKind::Other, text("skill")),
            "Memory" => (CallKind::Other, text("body")),
            "EnterWorktree" | "GetMcpPrompt" => (CallKind::Other, text("name")),
            "ReadMcpResource" => (CallKind::Other, text("uri")),
            name if name.starts_with("mcp__") => (CallKind::Remote, input.to_string()),
            _ => (CallKind::Other, String::new()),
        };
        CallLabel { kind, subject }
    }
}

/// Recovers the diff from the text of an edit's result. That text was a sentence followed by the
/// diff, or only the sentence for a new file.
fn diff_in(call: &ToolCall, result: &str) -> Option<Diff> {
    match (call.name.as_str(), result.split_once("\n@@")) {
        ("Edit" | "MultiEdit" | "Write", Some((_, diff))) => {
            Some(Diff::unified(format!("@@{diff}")))
        }
        ("Write", None) if result.starts_with("Wrote") => {
            Some(Diff::of_new_file(call.input().ok()?.get("content")?.as_str()?))
        }
        _ => None,
    }
}
