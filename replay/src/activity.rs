//! What is under way: the turn, its calls and prompts, and the messages that wait for it.

use biu_events::{
    AgentId, Attachment, Block, CallId, CallOutcome, Delivery, Event, MessageId, Record, Seq,
    ToolCall, Withdrawal,
};
use jiff::Timestamp;
use serde_json::json;

pub(crate) const OUTCOME_UNKNOWN: &str =
    "Interrupted, outcome unknown. Check what it did before you run it again.";
/// The result of a call that an interrupt or a crash got to first.
pub const NEVER_STARTED: &str = "Interrupted before this call started. It did not run.";

/// The tool in the call that stands for a user's own command.
pub const USERS_SHELL: &str = "!";

#[derive(Debug, Default)]
pub struct Activity {
    turn: Option<Seq>,
    calls: Vec<OpenCall>,
    queue: Vec<QueuedMessage>,
}

/// A call that has no result yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenCall {
    pub agent: Option<AgentId>,
    pub call: ToolCall,
    pub started: Option<Timestamp>,
    /// The record of its unanswered permission prompt.
    pub prompt: Option<Seq>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct QueuedMessage {
    pub uuid: MessageId,
    pub content: String,
    pub attachments: Vec<Attachment>,
    pub delivery: Delivery,
}

impl Activity {
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::TurnStarted if record.agent.is_none() => self.turn = Some(record.seq),
            Event::TurnEnded { .. } if record.agent.is_none() => {
                self.turn = None;
                self.calls.clear();
            }
            Event::ModelReplied { blocks, .. } => {
                self.calls.extend(blocks.iter().filter_map(Block::as_call).map(|call| OpenCall {
                    agent: record.agent.clone(),
                    call: call.clone(),
                    started: None,
                    prompt: None,
                }));
            }
            Event::PermissionRequested(prompt) => {
                self.update(&prompt.call, |open| open.prompt = Some(record.seq));
            }
            Event::PermissionDecided { call, .. } => self.update(call, |open| open.prompt = None),
            Event::CallRewritten { call, arguments } => {
                self.update(call, |open| open.call.arguments.clone_from(arguments));
            }
            Event::ToolStarted { call } => self.update(call, |open| open.started = Some(record.ts)),
            Event::ToolFinished { call, .. } => self.calls.retain(|open| open.call.id != *call),
            Event::ShellRequested { call, command } => {
                let call = ToolCall {
                    id: call.clone(),
                    name: USERS_SHELL.to_owned(),
                    arguments: json!({"command": command}).to_string(),
                    cut_off: false,
                    extra: Default::default(),
                };
                self.calls.push(OpenCall { agent: None, call, started: None, prompt: None });
            }
            Event::MessageQueued { uuid, content, attachments, delivery } => {
                self.queue.push(QueuedMessage {
                    attachments: attachments.clone(),
                    uuid: uuid.clone(),
                    content: content.clone(),
                    delivery: *delivery,
                })
            }
            Event::UserMessage { uuid, .. } | Event::MessageWithdrawn { uuid, .. } => {
                self.queue.retain(|queued| queued.uuid != *uuid);
            }
            _ => {}
        }
    }

    /// For calls whose end nobody saw.
    pub(crate) fn forget_times(&mut self) {
        self.calls.iter_mut().for_each(|open| open.started = None);
    }

    fn update(&mut self, id: &CallId, change: impl FnOnce(&mut OpenCall)) {
        self.calls.iter_mut().find(|open| open.call.id == *id).map(change);
    }

    /// The first record of the turn that has not ended.
    pub fn turn(&self) -> Option<Seq> {
        self.turn
    }

    pub fn call(&self, id: &CallId) -> Option<&OpenCall> {
        self.calls.iter().find(|open| open.call.id == *id)
    }

    pub fn calls(&self) -> &[OpenCall] {
        &self.calls
    }

    pub fn queue(&self) -> &[QueuedMessage] {
        &self.queue
    }

    pub fn queued(&self, uuid: &MessageId) -> Option<&QueuedMessage> {
        self.queue.iter().find(|queued| queued.uuid == *uuid)
    }

    /// What a turn that stops early still owes: a result for each call, and its queue back.
    pub fn closing_events(&self) -> Vec<(Option<AgentId>, Event)> {
        let results = self.calls.iter().map(|open| {
            let text = if open.started.is_some() { OUTCOME_UNKNOWN } else { NEVER_STARTED };
            let (call, output) = (open.call.id.clone(), text.to_owned().into());
            let event = Event::ToolFinished { call, outcome: CallOutcome::Interrupted, output };
            (open.agent.clone(), event)
        });
        let withdrawals = self.queue.iter().map(|queued| {
            let uuid = queued.uuid.clone();
            (None, Event::MessageWithdrawn { uuid, cause: Withdrawal::TurnStopped })
        });
        results.chain(withdrawals).collect()
    }
}
