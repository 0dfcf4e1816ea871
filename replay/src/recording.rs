//! A session as a script to play again: what the user said, what the model replied, and what the
//! tools returned.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use biu_events::{ATTEMPT_CALL, AgentId, CHECK_CALL, SETUP_CALL};
use biu_events::{
    Block, CallId, CallKind, CallOutcome, Event, FilePath, FileState, MessageId, Record,
    RestoreAction, StopReason, ToolCall, ToolOutput,
};

use crate::Activity;
use crate::authorship::edits;

#[derive(Debug, Default)]
pub struct Recording {
    exchanges: Vec<Exchange>,
    /// Each subagent's replies, by the call that started it.
    delegated: BTreeMap<CallId, Vec<RecordedReply>>,
    /// The replies of each attempt that has not been applied.
    attempts: BTreeMap<AgentId, Vec<RecordedReply>>,
    directories: Vec<FilePath>,
    first_states: BTreeMap<FilePath, FileState>,
    results: Vec<RecordedResult>,
    /// The calls that slash commands made.
    command_calls: HashSet<CallId>,
    /// The calls that a slash command made before its message was recorded, each as a reply. The
    /// next exchange starts with them.
    replies_before_message: Vec<RecordedReply>,
    activity: Activity,
}

/// A user's message and the replies up to the next one.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub message: String,
    pub replies: Vec<RecordedReply>,
    /// The user's restores after those replies, each with the index of the exchange that it names.
    pub restores: Vec<(RestoreAction, Option<usize>)>,
    pub uuid: MessageId,
}

#[derive(Debug, Clone)]
pub struct RecordedReply {
    pub stop: StopReason,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
struct RecordedResult {
    call: ToolCall,
    outcome: CallOutcome,
    output: ToolOutput,
}

/// A call whose result is not the recorded one.
#[derive(Debug)]
pub struct Difference {
    pub call: CallId,
    pub summary: String,
    /// A unified diff from the recorded result to the new one.
    pub diff: String,
}

impl Recording {
    pub fn apply(&mut self, record: &Record) {
        let subagent = self.activity.subagent_of(record);
        match &record.event {
            Event::SessionStarted { cwd, .. } if !self.directories.contains(cwd) => {
                self.directories.push(cwd.clone());
            }
            Event::FileChanged { path, before, .. } if biu_events::copy_of(path).is_none() => {
                self.first_states.entry(path.clone()).or_insert_with(|| before.clone());
            }
            Event::CopyMade { folder, .. }
                if let Some(agent) = subagent.filter(|it| it.id.is_attempt()) =>
            {
                self.directories.insert(0, folder.clone());
                self.attempts.entry(agent.id.clone()).or_default();
            }
            Event::ModelReplied { stop, blocks }
                if let Some(replies) =
                    record.agent.as_ref().and_then(|id| self.attempts.get_mut(id)) =>
            {
                replies.push(RecordedReply { stop: stop.clone(), blocks: blocks.clone() });
            }
            // Only the attempt that was applied is played, as if it had been the conversation.
            Event::CopyMerged { of } => {
                if let Some((replies, exchange)) =
                    self.attempts.remove(of).zip(self.exchanges.last_mut())
                {
                    let has_calls = |reply: &RecordedReply| reply.stop == StopReason::ToolUse;
                    exchange.replies.extend(replies.into_iter().filter(has_calls));
                }
            }
            Event::ToolFinished { .. } if subagent.is_some_and(|it| it.id.is_attempt()) => {}
            _ if record.agent.is_some() && subagent.is_none() => {}
            Event::ModelReplied { stop, blocks } if let Some(agent) = subagent => {
                let reply = RecordedReply { stop: stop.clone(), blocks: blocks.clone() };
                self.delegated.entry(agent.call.clone()).or_default().push(reply);
            }
            Event::UserMessage { .. } if subagent.is_some() => {}
            Event::UserMessage { content, uuid, .. } => self.exchanges.push(Exchange {
                message: content.clone(),
                replies: std::mem::take(&mut self.replies_before_message),
                restores: Vec::new(),
                uuid: uuid.clone(),
            }),
            // These calls are biu's own, and no tool has their names.
            Event::CallRequested { name, .. }
                if [ATTEMPT_CALL, CHECK_CALL, SETUP_CALL].contains(&name.as_str()) => {}
            // A slash command's calls are replayed as if the model had made them. Two kinds are
            // left out: a skill makes its own calls again, and a plan needs plan mode.
            Event::CallRequested { call, name, arguments, label }
                if self.activity.calls().is_empty() && label.kind != CallKind::Plan =>
            {
                let blocks = vec![Block::ToolCall(
                    ToolCall::new(call.clone(), name, arguments.clone()).labelled(label.clone()),
                )];
                let reply = RecordedReply { stop: StopReason::ToolUse, blocks };
                if label.kind == CallKind::Subagent
                    && let Some(exchange) = self.exchanges.last_mut()
                {
                    exchange.replies.push(reply);
                } else {
                    self.replies_before_message.push(reply);
                }
                self.command_calls.insert(call.clone());
            }
            Event::RestoreStarted { action, uuid, .. } => {
                let named = self.exchanges.iter().position(|e| Some(&e.uuid) == uuid.as_ref());
                if let Some(last) = self.exchanges.last_mut() {
                    last.restores.push((*action, named));
                }
            }
            Event::ModelReplied { stop, blocks } => {
                if let Some(exchange) = self.exchanges.last_mut() {
                    exchange
                        .replies
                        .push(RecordedReply { stop: stop.clone(), blocks: blocks.clone() });
                }
            }
            Event::ToolFinished { call, outcome, output } => {
                if let Some(open) = self.activity.call(call)
                    && (open.is_by_model || self.command_calls.contains(call))
                {
                    self.results.push(RecordedResult {
                        call: open.call.clone(),
                        outcome: *outcome,
                        output: output.clone(),
                    });
                }
            }
            _ => {}
        }
        self.activity.apply(record);
    }

    pub fn exchanges(&self) -> &[Exchange] {
        &self.exchanges
    }

    pub fn delegated(&self) -> &BTreeMap<CallId, Vec<RecordedReply>> {
        &self.delegated
    }

    /// Returns the copies that attempts worked in, and the directories in which the logs of the chain were started.
    pub fn directories(&self) -> &[FilePath] {
        &self.directories
    }

    /// Returns each changed path as it was before the session, parents first.
    pub fn first_states(&self) -> &BTreeMap<FilePath, FileState> {
        &self.first_states
    }

    pub fn result_count(&self) -> usize {
        self.results.len()
    }

    /// Compares each recorded result with the one in `again`, and ignores where the two sessions
    /// ran.
    pub fn differences(&self, again: &Self) -> Vec<Difference> {
        let again_by_id: BTreeMap<_, _> = again.results.iter().map(|r| (&r.call.id, r)).collect();
        let differences = self.results.iter().filter_map(|recorded| {
            let old = self.comparable(recorded);
            let new = again_by_id.get(&recorded.call.id).map(|result| again.comparable(result));
            let new = new.unwrap_or_else(|| "[not reached]\n".to_owned());
            (old != new).then(|| Difference {
                call: recorded.call.id.clone(),
                summary: recorded.call.summary(),
                diff: "--- recorded\n+++ replayed\n".to_owned()
                    + &edits::unified(&old, &new, 1, Duration::from_secs(1)),
            })
        });
        differences.collect()
    }

    /// Renders a result as text, without the paths that differ between runs.
    fn comparable(&self, result: &RecordedResult) -> String {
        let mut text = format!("[{:?}]\n", result.outcome).to_lowercase();
        let full_output = result.output.full_output.map(|blob| blob.to_string());
        for line in result.output.text.lines() {
            match &full_output {
                // That line also says where the blob is, which differs between runs.
                Some(blob) if line.contains(blob) => text += &format!("[full output {blob}]\n"),
                _ => text += &format!("{line}\n"),
            }
        }
        text.extend(result.output.images.iter().map(|image| format!("[image {}]\n", image.blob)));
        for directory in &self.directories {
            if directory.parent().is_some() {
                text = text.replace(&*directory.to_string_lossy(), ".");
            }
        }
        text
    }
}
