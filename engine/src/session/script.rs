//! Plays recorded replies in place of a model.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Mutex;

use biu_events::{Block, CallId, Event, LogError, Seq};
use biu_replay::{RecordedReply, Recording};
use serde_json::Value;

use crate::journal::Journal;
use crate::providers::ModelReply;
use crate::system::{MovedFolder, lock};
use crate::tools::Toolbox;

/// The replies of a recording. Each turn plays those of the next recorded exchange.
pub(crate) struct RecordedReplies(Mutex<Position>);

#[derive(Default)]
struct Position {
    turn: Option<Seq>,
    /// The replies that remain for the current turn.
    replies: VecDeque<ModelReply>,
    /// The replies of each later exchange.
    later: VecDeque<VecDeque<ModelReply>>,
    /// The replies of each subagent, by the call that starts it.
    delegated: HashMap<CallId, VecDeque<ModelReply>>,
}

impl RecordedReplies {
    /// Prepares a recording for playing. In its calls, the recorded working directories are replaced by
    /// `here`.
    pub(crate) fn new(recording: &Recording, here: &Path, home: &Path) -> Self {
        let moved = MovedFolder::new(recording.directories().iter().map(|it| &**it), here, home);
        let replies =
            |all: &[RecordedReply]| all.iter().map(|reply| moved_reply(reply, &moved)).collect();
        let later =
            recording.exchanges().iter().map(|exchange| replies(&exchange.replies)).collect();
        let delegated =
            recording.delegated().iter().map(|(call, all)| (call.clone(), replies(all)));
        Self(Mutex::new(Position { later, delegated: delegated.collect(), ..Position::default() }))
    }

    /// Returns whether the recorded turn went on, as it does after a check that has failed.
    pub(crate) fn has_more(&self) -> bool {
        !lock(&self.0).replies.is_empty()
    }

    /// Logs the next reply of the turn, or of the subagent that answers `call`, as if it had just arrived.
    pub(crate) fn play_next(
        &self,
        tools: &Toolbox,
        call: Option<&CallId>,
    ) -> Result<Option<ModelReply>, LogError> {
        let journal = &tools.journal;
        let mut position = lock(&self.0);
        let turn = journal.read(|state| state.activity.turn());
        if position.turn != turn {
            position.turn = turn;
            position.replies = position.later.pop_front().unwrap_or_default();
        }
        let replies = match call {
            Some(call) => position.delegated.entry(call.clone()).or_default(),
            None => &mut position.replies,
        };
        let Some(reply) = replies.pop_front() else { return Ok(None) };
        let mut reply = journal
            .read(|state| reply.with_usable_call_ids(|id| state.has_used(id), state.last_seq));
        // The paths in the calls were replaced, so the recorded labels are out of date.
        tools.label_calls(&mut reply.blocks);
        log_whole(&reply, journal)?;
        Ok(Some(reply))
    }
}

/// Logs a reply that no provider has streamed, with the same records as a streamed one.
pub(crate) fn log_whole(reply: &ModelReply, journal: &Journal) -> Result<(), LogError> {
    let text: String = reply.blocks.iter().filter_map(Block::as_text).collect();
    if !text.is_empty() {
        journal.commit(Event::TextStreamed { text })?;
    }
    journal
        .commit(Event::ModelReplied { stop: reply.stop.clone(), blocks: reply.blocks.clone() })
        .map(drop)
}

/// Returns the reply, with the recorded folders replaced in the arguments of its calls.
fn moved_reply(reply: &RecordedReply, moved: &MovedFolder) -> ModelReply {
    let mut blocks = reply.blocks.clone();
    for block in &mut blocks {
        if let Block::ToolCall(call) = block
            && let Ok(mut input) = call.input().map(Value::Object)
        {
            move_value(&mut input, moved);
            call.arguments = input.to_string();
        }
    }
    ModelReply { stop: reply.stop.clone(), blocks }
}

fn move_value(value: &mut Value, moved: &MovedFolder) {
    match value {
        Value::String(text) => *text = moved.in_text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| move_value(item, moved)),
        Value::Object(fields) => fields.values_mut().for_each(|field| move_value(field, moved)),
        _ => {}
    }
}
