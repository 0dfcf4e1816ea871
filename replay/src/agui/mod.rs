//! Translates a log into an AG-UI 1.0 stream, with one run for each turn.
//!
//! Start at [`AgUi::apply`]. `event` has the wire types, and `interrupt` lets an HTTP client answer
//! prompts.

mod event;
mod interrupt;

use std::collections::HashMap;

use biu_events::{
    AgentId, Block, CallId, CallOutcome, CommandOutput, Event, PermissionPrompt, Record,
    StopReason, ToolCall, ToolOutput, TurnEnd,
};
pub use event::{AgUiEvent, Attributed, Outcome, Totals};
pub use interrupt::{Interrupt, Resumption};
use serde_json::{Value, json};

use crate::{Activity, Cost, render};

const PROTOCOL_VERSION: &str = "1.0";

/// The fold that turns records into AG-UI events.
#[derive(Debug, Default)]
pub struct AgUi {
    thread_id: String,
    /// The id of the open run. It is `None` between turns, where the standard allows no events.
    run_id: Option<String>,
    /// The run id that a client chose. Such a client also chooses the thread id.
    client_run_id: Option<String>,
    /// The open reply of the agent that wrote the current record. A subagent's reply is swapped in
    /// while its record is applied.
    reply: OpenReply,
    subagent_replies: HashMap<AgentId, OpenReply>,
    activity: Activity,
    cost: Cost,
    /// The events that have not been returned yet.
    out: Vec<AgUiEvent>,
}

#[derive(Debug, Default)]
struct OpenReply {
    id: String,
    is_text_open: bool,
    reasoning_id: Option<String>,
}

impl AgUi {
    /// Starts a stream that uses `thread_id` until the records name another log.
    pub fn new(thread_id: String) -> Self {
        Self { thread_id, ..Self::default() }
    }

    /// Starts the stream for one request of a client, with the ids that the client chose.
    pub fn of_client(thread_id: String, run_id: String) -> Self {
        Self { client_run_id: Some(run_id), ..Self::new(thread_id) }
    }

    pub fn apply(&mut self, record: &Record) -> Vec<Attributed> {
        match (&record.agent, &record.event) {
            (_, Event::SessionStarted { id, .. }) if self.client_run_id.is_none() => {
                self.thread_id = id.to_string()
            }
            (_, Event::TurnStarted) => {
                self.cost = Cost::default();
                self.start_run(format!("run-{}", record.seq));
            }
            _ if self.run_id.is_none() => {}
            (None, _) => self.apply_in_run(record),
            (Some(agent), _) => self.apply_to_subagent(agent, record),
        }
        self.activity.apply(record);
        self.cost.apply(record);
        self.take_events(record.agent.as_ref())
    }

    /// Takes the pending events and attributes them to `agent`.
    fn take_events(&mut self, agent: Option<&AgentId>) -> Vec<Attributed> {
        self.out
            .drain(..)
            .map(|event| Attributed { event, subagent_run_id: agent.cloned() })
            .collect()
    }

    /// Applies a subagent's record. A summary's records also carry an agent id, but they are left
    /// out because no `AgentStarted` precedes them.
    fn apply_to_subagent(&mut self, agent: &AgentId, record: &Record) {
        if let Event::AgentStarted { call, agent_type, description, .. } = &record.event {
            self.subagent_replies.insert(agent.clone(), OpenReply::default());
            self.out.push(AgUiEvent::SubagentStarted {
                name: agent_type.clone(),
                description: description.clone(),
                parent_tool_call_id: call.to_string(),
            });
        }
        let Some(own) = self.subagent_replies.remove(agent) else { return };
        let main = std::mem::replace(&mut self.reply, own);
        self.apply_in_run(record);
        let own = std::mem::replace(&mut self.reply, main);
        if !matches!(record.event, Event::AgentEnded { .. }) {
            self.subagent_replies.insert(agent.clone(), own);
        }
    }

    /// Returns the whole run of a slash command that needs no turn.
    pub fn command_run(mut self, output: &CommandOutput) -> Vec<AgUiEvent> {
        self.start_run("command".to_owned());
        self.reply.id = "command-output".to_owned();
        self.command_output(output);
        match &output.failure {
            Some(failure) => self.end_run(TurnEnd::Failed, Some(failure)),
            None => self.end_run(TurnEnd::Answered, None),
        }
        self.out
    }

    /// Returns the events of a run that was stopped before its turn began.
    pub fn cancelled_run(mut self) -> Vec<AgUiEvent> {
        self.start_run("cancelled".to_owned());
        self.end_run(TurnEnd::Interrupted, None);
        self.out
    }

    fn apply_in_run(&mut self, record: &Record) {
        if !self.reply.is_text_open {
            self.reply.id = format!("reply-{}", record.seq);
        }
        match &record.event {
            Event::TextStreamed { text } => self.text(text),
            Event::ReasoningStreamed { text } => self.reasoning(record, text),
            Event::ModelReplied { stop: StopReason::Refusal(_), .. } => self.discard_reply(),
            Event::ModelReplied { blocks, .. } => {
                self.close_reply();
                for call in blocks.iter().filter_map(Block::as_call) {
                    self.call(call);
                }
            }
            Event::RequestFailed { error, retry_in_ms } => {
                self.discard_reply();
                if let Some(wait) = retry_in_ms {
                    self.custom("biu.retry", json!({"error": error, "retryInMs": wait}));
                }
            }
            Event::CallRequested { call, name, arguments, .. } => {
                self.call(&ToolCall::new(call.clone(), name, arguments.clone()));
            }
            Event::GoalEnded(report) => self.custom("biu.goal", json!(report)),
            Event::AgentEnded { reason, message, .. } => {
                self.end_subagent(*reason, message.as_deref())
            }
            Event::CommandFinished { output } => self.command_output(output),
            Event::QuestionAsked(inquiry) => self.custom("biu.question", json!(inquiry)),
            Event::PlanApproved { plan, approvals } => {
                self.custom("biu.plan", json!({"plan": plan, "approvals": approvals}));
            }
            Event::WorktreeEntered { path, branch } => {
                self.custom("biu.worktree", json!({"path": path, "branch": branch}));
            }
            Event::WorktreeLeft => self.custom("biu.worktree", json!({})),
            Event::PermissionRequested(prompt) => {
                if let Some(open) = self.activity.call(&prompt.call) {
                    self.custom(
                        "PERMISSION_ASK",
                        permission_ask(&prompt.shown_call(&open.call), prompt),
                    );
                }
            }
            Event::PermissionDecided { call, decision, by, rule, source, reason } => {
                let mut value =
                    json!({"toolCallId": call, "decision": decision, "by": by, "reason": reason});
                if let Some(rule) = rule {
                    value["rule"] = json!(rule);
                }
                if let Some(source) = source {
                    value["source"] = json!(source);
                }
                self.custom("biu.decision", value);
            }
            Event::ToolFinished { call, outcome, output } => {
                self.result(record, call, *outcome, output);
            }
            Event::ImageOmitted { blob, reason, .. } => {
                self.custom("biu.image_omitted", json!({"blob": blob, "reason": reason}));
            }
            Event::WarningRaised { message } => {
                self.custom("biu.warning", json!({"message": message}));
            }
            Event::CompactionStarted { reason, tokens } => {
                self.custom("biu.compacting", json!({"reason": reason, "tokens": tokens}));
            }
            Event::ContextCompacted { summary, .. } => {
                self.custom("biu.compacted", json!({"summary": summary}));
            }
            Event::TurnEnded { reason, message, .. } => self.end_run(*reason, message.as_deref()),
            _ => {}
        }
    }

    fn start_run(&mut self, run_id: String) {
        let run_id = self.client_run_id.clone().unwrap_or(run_id);
        self.run_id = Some(run_id.clone());
        let thread_id = self.thread_id.clone();
        let protocol_version = PROTOCOL_VERSION;
        self.out.push(AgUiEvent::RunStarted { thread_id, run_id, protocol_version });
    }

    fn end_run(&mut self, reason: TurnEnd, message: Option<&str>) {
        self.close_reply();
        let thread_id = self.thread_id.clone();
        let run_id = self.run_id.take().unwrap_or_default();
        let code = code_of(reason);
        let outcome = match reason {
            TurnEnd::Answered => Some(Outcome::Success),
            TurnEnd::Interrupted => Some(Outcome::Cancelled),
            TurnEnd::Crashed
            | TurnEnd::MaxTurns
            | TurnEnd::MaxCost
            | TurnEnd::NoProgress
            | TurnEnd::RepeatedFailure
            | TurnEnd::OutputLimit
            | TurnEnd::Refused
            | TurnEnd::Blocked
            | TurnEnd::Failed => None,
        };
        let totals = Totals::new(&self.cost, code);
        self.out.push(match outcome {
            Some(outcome) => AgUiEvent::RunFinished { thread_id, run_id, outcome, totals },
            None => {
                let message = message.unwrap_or(code).to_owned();
                AgUiEvent::RunError { message, code: code.to_owned(), totals }
            }
        });
    }

    fn command_output(&mut self, output: &CommandOutput) {
        self.custom("biu.command", json!(output));
        let text = render(output);
        if !text.is_empty() {
            self.text(&text);
        }
    }

    fn end_subagent(&mut self, reason: TurnEnd, message: Option<&str>) {
        self.close_reply();
        let code = code_of(reason);
        if reason == TurnEnd::Answered {
            self.out.push(AgUiEvent::SubagentFinished { outcome: Outcome::Success });
        } else {
            let message = message.unwrap_or(code).to_owned();
            self.out.push(AgUiEvent::SubagentError { message, code });
        }
    }

    fn text(&mut self, delta: &str) {
        self.close_reasoning();
        let message_id = self.reply.id.clone();
        if !self.reply.is_text_open {
            self.reply.is_text_open = true;
            let message_id = message_id.clone();
            self.out.push(AgUiEvent::TextMessageStart { message_id, role: "assistant" });
        }
        self.out.push(AgUiEvent::TextMessageContent { message_id, delta: delta.to_owned() });
    }

    fn reasoning(&mut self, record: &Record, delta: &str) {
        let id = self.reply.reasoning_id.get_or_insert_with(|| {
            let id = format!("reasoning-{}", record.seq);
            self.out.extend([
                AgUiEvent::ReasoningStart { message_id: format!("{id}-span") },
                AgUiEvent::ReasoningMessageStart { message_id: id.clone(), role: "reasoning" },
            ]);
            id
        });
        let message_id = id.clone();
        let delta = delta.to_owned();
        self.out.push(AgUiEvent::ReasoningMessageContent { message_id, delta });
    }

    fn close_reasoning(&mut self) {
        if let Some(id) = self.reply.reasoning_id.take() {
            let span_end = AgUiEvent::ReasoningEnd { message_id: format!("{id}-span") };
            self.out.extend([AgUiEvent::ReasoningMessageEnd { message_id: id }, span_end]);
        }
    }

    fn close_reply(&mut self) {
        self.close_reasoning();
        if self.reply.is_text_open {
            self.reply.is_text_open = false;
            self.out.push(AgUiEvent::TextMessageEnd { message_id: self.reply.id.clone() });
        }
    }

    /// The standard cannot take a message back, so an event of biu's own says which to drop.
    fn discard_reply(&mut self) {
        let had_text = self.reply.is_text_open;
        self.close_reply();
        if had_text {
            self.custom("biu.discarded", json!({"messageId": self.reply.id}));
        }
    }

    fn call(&mut self, call: &ToolCall) {
        let id = || call.id.to_string();
        let delta = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        self.out.extend([
            AgUiEvent::ToolCallStart {
                tool_call_id: id(),
                tool_call_name: call.name.clone(),
                parent_message_id: self.reply.id.clone(),
            },
            AgUiEvent::ToolCallArgs { tool_call_id: id(), delta: delta.to_owned() },
            AgUiEvent::ToolCallEnd { tool_call_id: id() },
        ]);
    }

    fn result(&mut self, record: &Record, id: &CallId, outcome: CallOutcome, output: &ToolOutput) {
        let started = self.activity.call(id).and_then(|open| open.started).unwrap_or(record.ts);
        let elapsed = (record.ts.as_millisecond() - started.as_millisecond()).max(0);
        let is_error = outcome != CallOutcome::Ok;
        self.out.push(AgUiEvent::ToolCallResult {
            message_id: format!("result-{}", record.seq),
            tool_call_id: id.to_string(),
            role: "tool",
            content: output.text.clone(),
            metadata: json!({"biu": {"isError": is_error, "elapsedMs": elapsed}}),
        });
    }

    fn custom(&mut self, name: &'static str, value: Value) {
        self.out.push(AgUiEvent::Custom { name, value });
    }
}

/// Returns the name that the wire protocols use for the end of a turn.
pub fn code_of(reason: TurnEnd) -> &'static str {
    match reason {
        TurnEnd::Answered => "end_turn",
        TurnEnd::Interrupted => "interrupted",
        TurnEnd::Crashed => "crashed",
        TurnEnd::MaxTurns => "max_turns",
        TurnEnd::MaxCost => "max_cost",
        TurnEnd::NoProgress => "no_progress",
        TurnEnd::RepeatedFailure => "repeated_failure",
        TurnEnd::OutputLimit => "output_limit",
        TurnEnd::Refused => "refusal",
        TurnEnd::Blocked => "blocked",
        TurnEnd::Failed => "error",
    }
}

/// Returns the value of a `PERMISSION_ASK` event.
pub fn permission_ask(call: &ToolCall, prompt: &PermissionPrompt) -> Value {
    json!({
        "tool_use_id": call.id,
        "name": call.name,
        "input": call.input().unwrap_or_default(),
        "reason": prompt.reason,
        "grant": prompt.grant,
        "suggestions": prompt.suggestions,
    })
}
