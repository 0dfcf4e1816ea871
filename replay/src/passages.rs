//! Splits the main conversation into passages, for exports and searches. A passage is a whole
//! message, a reply with its calls and results, or a note.

use std::borrow::Cow;
use std::collections::VecDeque;

use biu_events::{
    Block, CallOutcome, Event, NewsTopic, Record, RestoreAction, Seq, ToolCall, TurnEnd,
};
use jiff::Timestamp;
use serde_json::Value;

/// A call that is still unanswered after this many later passages never will be.
const MAX_PENDING: usize = 64;

#[derive(Debug, Default)]
pub struct Passages {
    /// The passages that are held back until the calls in or before them have their results.
    pending: VecDeque<Passage>,
    /// A reply that has begun to arrive.
    streamed: Option<Passage>,
    /// Whether the turn has a user's message. A turn that only compacts has none, and its failure
    /// is no part of the conversation.
    turn_has_message: bool,
}

#[derive(Debug)]
pub struct Passage {
    pub seq: Seq,
    pub ts: Timestamp,
    pub voice: Voice,
    pub text: String,
    pub calls: Vec<Call>,
}

/// Who speaks in a passage.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Voice {
    User,
    Model,
    /// biu notes something that happened, such as a compaction or a restore.
    Note,
    /// A turn ended without an answer.
    Stop(TurnEnd),
}

#[derive(Debug)]
pub struct Call {
    pub call: ToolCall,
    pub started: Timestamp,
    pub end: Option<CallEnd>,
}

#[derive(Debug)]
pub struct CallEnd {
    pub ts: Timestamp,
    pub output: String,
    pub is_error: bool,
}

impl Passages {
    /// Returns the passages that no later record can add to.
    pub fn apply(&mut self, record: &Record) -> Vec<Passage> {
        if record.agent.is_some() {
            return Vec::new();
        }
        let passage = |voice, text: &str| Passage {
            seq: record.seq,
            ts: record.ts,
            voice,
            text: text.to_owned(),
            calls: Vec::new(),
        };
        let note = |text: &str| Some(passage(Voice::Note, text));
        let added = match &record.event {
            Event::UserMessage { content, .. } => {
                self.turn_has_message = true;
                Some(passage(Voice::User, content))
            }
            Event::TurnContinued => {
                self.turn_has_message = true;
                note("The work was cut short, and goes on.")
            }
            Event::NewsAdded { topic: NewsTopic::Goal | NewsTopic::Subagents, text } => note(text),
            Event::TextStreamed { text } => {
                self.streamed.get_or_insert_with(|| passage(Voice::Model, "")).text.push_str(text);
                None
            }
            Event::RequestFailed { .. } => {
                self.streamed = None;
                None
            }
            Event::ModelReplied { blocks, .. } => {
                self.streamed = None;
                let text: String = blocks.iter().filter_map(Block::as_text).collect();
                let calls = blocks.iter().filter_map(Block::as_call).cloned();
                let calls =
                    calls.map(|call| Call { call, started: record.ts, end: None }).collect();
                Some(Passage { calls, ..passage(Voice::Model, &text) })
            }
            Event::ToolStarted { call } => {
                if let Some(open) = self.open_call(call) {
                    open.started = record.ts;
                }
                None
            }
            Event::ToolFinished { call, outcome, output } => {
                if let Some(open) = self.open_call(call) {
                    open.end = Some(CallEnd {
                        ts: record.ts,
                        output: output.text.clone(),
                        is_error: *outcome != CallOutcome::Ok,
                    });
                }
                None
            }
            Event::TurnEnded { reason, message, .. } => {
                let mut rest = self.finish();
                let stop = passage(Voice::Stop(*reason), message.as_deref().unwrap_or_default());
                let had_message = std::mem::take(&mut self.turn_has_message);
                if had_message && *reason != TurnEnd::Answered {
                    rest.push(stop);
                }
                return rest;
            }
            Event::ContextCompacted { summary, .. } => note(&format!("Compacted to:\n\n{summary}")),
            Event::NewsAdded { topic: NewsTopic::Shell, text } => note(text),
            Event::ContextCleared => note("The conversation was cleared."),
            Event::RestoreStarted { action: RestoreAction::Redo, .. } => {
                note("A restore was taken back.")
            }
            Event::RestoreStarted { uuid: Some(uuid), .. } => {
                note(&format!("Files were restored to before the message {uuid}."))
            }
            _ => None,
        };
        if let Some(added) = added {
            if let Some(unfinished) = self.streamed.take() {
                self.pending.push_back(unfinished);
            }
            self.pending.push_back(added);
        }
        let is_whole = |passage: &Passage| passage.calls.iter().all(|call| call.end.is_some());
        let whole = self.pending.iter().take_while(|passage| is_whole(passage)).count();
        let overflow = self.pending.len().saturating_sub(MAX_PENDING);
        self.pending.drain(..whole.max(overflow)).collect()
    }

    /// Returns the passages that are left when the records end.
    pub fn finish(&mut self) -> Vec<Passage> {
        self.pending.drain(..).chain(self.streamed.take()).collect()
    }

    fn open_call(&mut self, id: &biu_events::CallId) -> Option<&mut Call> {
        let mut calls = self.pending.iter_mut().flat_map(|passage| &mut passage.calls);
        calls.find(|open| open.call.id == *id && open.end.is_none())
    }
}

impl Passage {
    /// Returns each piece of text in the passage, after the name of its speaker or tool.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let speaker = match self.voice {
            Voice::User => "user",
            Voice::Model => "assistant",
            Voice::Note | Voice::Stop(_) => "biu",
        };
        let of_calls = self.calls.iter().flat_map(|Call { call, end, .. }| {
            let output = end.as_ref().map_or("", |end| &end.output);
            let input = call.input().map(|input| unescaped(&input.into()));
            let input = input.map_or(Cow::from(&call.arguments), Cow::from);
            [(&*call.name, input), (&*call.name, output.into())]
        });
        std::iter::once((speaker, Cow::from(&self.text))).chain(of_calls)
    }
}

/// Returns the values in a call's input without JSON's escapes, one to a line.
fn unescaped(input: &Value) -> String {
    let lines: Vec<_> = match input {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().map(unescaped).collect(),
        Value::Object(fields) => fields.values().map(unescaped).collect(),
        other => return other.to_string(),
    };
    lines.join("\n")
}
