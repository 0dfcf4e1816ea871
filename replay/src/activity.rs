//! What is under way: the turn, its calls and prompts, and the messages that wait for it.

use std::collections::BTreeSet;

use biu_events::{
    AgentId, Attachment, Block, CallId, CallKind, CallLabel, CallOutcome, Delivery, Event,
    MessageId, Record, Seq, ToolCall, TurnEnd, Withdrawal,
};
use jiff::Timestamp;
use serde_json::json;

/// The result of a call that started, and whose end was never recorded.
pub(crate) const OUTCOME_UNKNOWN: &str =
    "Interrupted, outcome unknown. Check what it did before you run it again.";
/// The result of a call that had not started when an interrupt or a crash came.
pub const NEVER_STARTED: &str = "Interrupted before this call started. It did not run.";

/// The tool name given to a command that the user typed after `!`.
const USER_SHELL_TOOL: &str = "!";

#[derive(Debug, Default)]
pub struct Activity {
    turn: Option<Seq>,
    calls: Vec<OpenCall>,
    agents: Vec<Subagent>,
    queue: Vec<QueuedMessage>,
}

/// A call that has no result yet.
#[derive(Debug)]
pub struct OpenCall {
    pub agent: Option<AgentId>,
    pub call: ToolCall,
    pub started: Option<Timestamp>,
    /// The record of its unanswered permission prompt.
    pub prompt: Option<Seq>,
    /// Whether the model made the call, and not the user or a slash command.
    pub(crate) is_by_model: bool,
}

#[derive(Debug, Clone)]
pub struct Subagent {
    pub id: AgentId,
    /// The call that started the subagent.
    pub call: CallId,
    pub agent_type: String,
    pub description: String,
    pub is_in_background: bool,
}

impl Subagent {
    /// Returns its id, with what it does.
    pub fn name(&self) -> String {
        let task = if self.description.is_empty() { &self.agent_type } else { &self.description };
        format!("{} ({})", self.id, crate::one_line(task, 80))
    }
}

#[derive(Debug, Clone)]
pub struct QueuedMessage {
    pub uuid: MessageId,
    pub content: String,
    pub attachments: Vec<Attachment>,
    pub delivery: Delivery,
    /// Whether `content` is a slash command.
    pub is_command: bool,
}

impl Activity {
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            // The calls of an aside never run, and it closes them itself.
            _ if record.is_aside() => {}
            Event::TurnStarted if record.agent.is_none() => self.turn = Some(record.seq),
            Event::TurnEnded { .. } if record.agent.is_none() => {
                self.turn = None;
                self.calls.clear();
                self.agents.clear();
            }
            Event::ModelReplied { blocks, .. } => {
                self.calls.extend(blocks.iter().filter_map(Block::as_call).map(|call| OpenCall {
                    agent: record.agent.clone(),
                    call: call.clone(),
                    started: None,
                    prompt: None,
                    is_by_model: true,
                }));
            }
            Event::PermissionRequested(prompt) => {
                self.update(&prompt.call, |open| open.prompt = Some(record.seq));
            }
            Event::PermissionDecided { call, .. } => self.update(call, |open| open.prompt = None),
            Event::CallRewritten { call, arguments, label } => {
                self.update(call, |open| {
                    open.call.arguments.clone_from(arguments);
                    open.call.label.clone_from(label);
                });
            }
            Event::ToolStarted { call } => self.update(call, |open| open.started = Some(record.ts)),
            Event::ToolFinished { call, .. } => self.calls.retain(|open| open.call.id != *call),
            Event::ShellRequested { call, command } => {
                let arguments = json!({"command": command}).to_string();
                let label = CallLabel::new(CallKind::UserCommand, command);
                self.open(
                    record,
                    ToolCall::new(call.clone(), USER_SHELL_TOOL, arguments).labelled(label),
                );
            }
            Event::CallRequested { call, name, arguments, label } => {
                self.open(
                    record,
                    ToolCall::new(call.clone(), name, arguments.clone()).labelled(label.clone()),
                );
            }
            Event::AgentStarted { call, agent_type, description, manner } => {
                if let Some(id) = &record.agent {
                    self.agents.push(Subagent {
                        id: id.clone(),
                        call: call.clone(),
                        agent_type: agent_type.clone(),
                        description: description.clone(),
                        is_in_background: manner.background,
                    });
                }
            }
            Event::AgentEnded { .. } => {
                self.agents.retain(|agent| Some(&agent.id) != record.agent.as_ref());
            }
            Event::MessageQueued { uuid, content, attachments, delivery, command } => {
                self.queue.push(QueuedMessage {
                    is_command: *command,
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

    /// Adds a call that the user or a slash command has made.
    fn open(&mut self, record: &Record, call: ToolCall) {
        let agent = record.agent.clone();
        self.calls.push(OpenCall { agent, call, started: None, prompt: None, is_by_model: false });
    }

    /// Returns the subagent that wrote a record, unless it has ended.
    pub fn subagent_of(&self, record: &Record) -> Option<&Subagent> {
        self.agents.iter().find(|agent| Some(&agent.id) == record.agent.as_ref())
    }

    pub fn subagents(&self) -> &[Subagent] {
        &self.agents
    }

    /// Forgets when the open calls started, for use when nobody saw them end and their times would
    /// be wrong.
    pub(crate) fn forget_times(&mut self) {
        for open in &mut self.calls {
            open.started = None;
        }
    }

    fn update(&mut self, id: &CallId, change: impl FnOnce(&mut OpenCall)) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *id) {
            change(open);
        }
    }

    /// Returns the first record of the running turn, or `None` between turns.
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

    /// Returns the results that close the open calls of `agent`, or of the main conversation, if it
    /// stops now.
    pub fn missing_results(&self, agent: Option<&AgentId>) -> Vec<Event> {
        let result = |open: &OpenCall| {
            let text = if open.started.is_some() { OUTCOME_UNKNOWN } else { NEVER_STARTED };
            Event::ToolFinished {
                call: open.call.id.clone(),
                outcome: CallOutcome::Interrupted,
                output: text.to_owned().into(),
            }
        };
        self.calls.iter().filter(|open| open.agent.as_ref() == agent).map(result).collect()
    }

    /// Returns the events that close a turn which stops early, each with its agent: a result for
    /// each call, an end for each subagent, and a withdrawal of each queued message.
    pub fn closing_events(&self) -> Vec<(Option<AgentId>, Event)> {
        let mut events = Vec::new();
        let agents_with_calls: BTreeSet<_> =
            self.calls.iter().filter_map(|open| open.agent.as_ref()).collect();
        for agent in agents_with_calls {
            for result in self.missing_results(Some(agent)) {
                events.push((Some(agent.clone()), result));
            }
        }
        for agent in &self.agents {
            let end = Event::AgentEnded {
                reason: TurnEnd::Interrupted,
                message: None,
                answer: String::new(),
            };
            events.push((Some(agent.id.clone()), end));
        }
        for result in self.missing_results(None) {
            events.push((None, result));
        }
        for queued in &self.queue {
            let uuid = queued.uuid.clone();
            events.push((None, Event::MessageWithdrawn { uuid, cause: Withdrawal::TurnStopped }));
        }
        events
    }
}
