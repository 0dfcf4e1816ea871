//! The main conversation as a person follows it.

use biu_events::{
    CallOutcome, Event, PermissionPrompt, RebuildCause, Record, StopReason, ToolCall, ToolOutput,
    TurnEnd,
};

use crate::{Activity, BYTES_PER_TOKEN};

#[derive(Debug, Default)]
pub struct Transcript {
    activity: Activity,
    streamed: String,
}

/// What one record adds to the transcript.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change<'a> {
    UserSaid(&'a str),
    /// A piece of a reply, which a failed request may yet take back.
    Streamed(&'a str),
    /// A reply's whole text. `is_cut` means that the next reply goes on in mid-sentence.
    Replied {
        text: String,
        is_cut: bool,
    },
    /// What was streamed since the last reply does not count.
    Discarded,
    Asked {
        call: ToolCall,
        prompt: &'a PermissionPrompt,
    },
    CallEnded {
        call: ToolCall,
        outcome: CallOutcome,
        output: &'a ToolOutput,
    },
    Notice(String),
    TurnEnded {
        reason: TurnEnd,
        message: Option<&'a str>,
    },
}

impl Transcript {
    pub fn apply<'a>(&mut self, record: &'a Record) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        if record.agent.is_none() {
            self.follow_replies(&record.event, &mut changes);
        }
        let call = |id| self.activity.call(id).map(|open| open.call.clone());
        changes.extend(match &record.event {
            Event::PermissionRequested(prompt) => {
                call(&prompt.call).map(|call| Change::Asked { call, prompt })
            }
            Event::ToolFinished { call: id, outcome, output } => {
                call(id).map(|call| Change::CallEnded { call, outcome: *outcome, output })
            }
            Event::RequestFailed { error, retry_in_ms: Some(wait) } => {
                let seconds = *wait as f64 / 1000.0;
                Some(Change::Notice(format!("{error}; retrying in {seconds:.1} s")))
            }
            Event::ImageOmitted { blob, reason, .. } => {
                Some(Change::Notice(format!("going on without the image {blob:.12}: {reason}")))
            }
            Event::ContextRebuilt {
                cause: RebuildCause::ToolsChanged | RebuildCause::InstructionsChanged,
                ..
            } => {
                let text =
                    "the tools or the system prompt have changed, so the prompt cache starts anew";
                Some(Change::Notice(text.to_owned()))
            }
            Event::WarningRaised { message } => Some(Change::Notice(message.clone())),
            Event::CompactionStarted { tokens, .. } => {
                Some(Change::Notice(format!("compacting a conversation of about {tokens} tokens")))
            }
            Event::ContextCompacted { summary, .. } => {
                let tokens = summary.len() as u64 / BYTES_PER_TOKEN;
                Some(Change::Notice(format!("compacted it to a summary of about {tokens} tokens")))
            }
            Event::TurnEnded { reason, message, .. } => {
                Some(Change::TurnEnded { reason: *reason, message: message.as_deref() })
            }
            _ => None,
        });
        self.activity.apply(record);
        changes
    }

    fn follow_replies<'a>(&mut self, event: &'a Event, changes: &mut Vec<Change<'a>>) {
        let is_cut = matches!(event, Event::ModelReplied { stop: StopReason::OutputLimit, .. });
        match event {
            Event::UserMessage { content, .. } => changes.push(Change::UserSaid(content)),
            Event::TextStreamed { text } => {
                self.streamed.push_str(text);
                changes.push(Change::Streamed(text));
            }
            _ if self.streamed.is_empty() => {}
            Event::RequestFailed { .. }
            | Event::ModelReplied { stop: StopReason::Refusal(_), .. } => {
                self.streamed.clear();
                changes.push(Change::Discarded);
            }
            Event::ModelReplied { .. } | Event::TurnEnded { .. } => {
                changes.push(Change::Replied { text: std::mem::take(&mut self.streamed), is_cut });
            }
            _ => {}
        }
    }
}

/// A call's tool and its main argument, uncut, such as `Bash(cargo test)`.
pub fn call_summary(call: &ToolCall) -> String {
    let input = call.input().unwrap_or_default();
    // The tool decides, so that a stray field cannot stand in for what will really be used.
    let field = match call.name.as_str() {
        "Bash" => "command",
        "BashOutput" | "KillBash" => "task_id",
        "Glob" | "Grep" => "pattern",
        "Recall" => "query",
        "WebFetch" => "url",
        _ => "file_path",
    };
    match input.get(field).and_then(|subject| subject.as_str()) {
        Some(subject) => format!("{}({subject})", call.name),
        None => call.name.clone(),
    }
}

/// The start of `text` in at most `limit` bytes, with single spaces for all white space.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty())
    {
        line.extend([
            if line.is_empty() { "" } else { " " },
            &word[..word.ceil_char_boundary(limit + 1)],
        ]);
        if line.len() > limit {
            line.truncate(line.floor_char_boundary(limit.saturating_sub('…'.len_utf8())));
            return line + "…";
        }
    }
    line
}
