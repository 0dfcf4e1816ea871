//! The `result` frame, which sums up a turn.

use std::collections::HashMap;

use biu_events::{AgentId, CallOutcome, Event, MessageId, Record, TurnEnd, Usage};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agui::code_of;
use crate::{Activity, Cost, render};

/// Collects the answer, the times and the costs of one turn.
#[derive(Debug, Default)]
pub(super) struct TurnTally {
    began: Timestamp,
    /// The time of the turn's last record, not counting those written after a crash.
    last: Timestamp,
    has_crashed: bool,
    /// Whether a message or a command started the turn. Any other turn, such as an automatic
    /// compaction, gets no `result` frame.
    is_asked_for: bool,
    /// The turn's first message.
    message: Option<MessageId>,
    answer: String,
    /// Whether the last request has ended, so that further text starts a new answer.
    is_answer_whole: bool,
    replies: u64,
    /// When each agent's open request was sent.
    requests: HashMap<Option<AgentId>, Timestamp>,
    /// The total time spent waiting for models.
    api_ms: u64,
    cost: Cost,
    /// The limits of each model that the turn has used.
    limits: HashMap<String, ModelLimits>,
    denials: Vec<Value>,
}

/// A model's limits in tokens. An unknown limit is 0.
#[derive(Debug, Clone, Copy, Default)]
struct ModelLimits {
    window: u64,
    max_output: u64,
}

impl TurnTally {
    pub(super) fn new(began: Timestamp) -> Self {
        Self { began, ..Self::default() }
    }

    pub(super) fn apply(&mut self, record: &Record, activity: &Activity) {
        self.cost.apply(record);
        // The end of a crashed turn is written much later, in the next log.
        self.has_crashed |= matches!(record.event, Event::SessionStarted { .. });
        if !self.has_crashed {
            self.last = record.ts;
        }
        match &record.event {
            Event::ModelRequested(settings) => {
                let limits = ModelLimits {
                    window: settings.window.unwrap_or_default(),
                    max_output: settings.max_output.unwrap_or_default(),
                };
                self.limits.insert(settings.choice.model.clone(), limits);
                self.requests.insert(record.agent.clone(), record.ts);
            }
            Event::ModelReplied { .. } | Event::RequestFailed { .. } => {
                let began = self.requests.remove(&record.agent);
                self.api_ms += began.map_or(0, |began| milliseconds(began, record.ts));
            }
            Event::ToolFinished { call, outcome: CallOutcome::Denied, .. } => {
                if let Some(open) = activity.call(call) {
                    let input = open.call.input().unwrap_or_default();
                    self.denials.push(json!({"tool_name": open.call.name, "tool_use_id": call, "tool_input": input}));
                }
            }
            _ => {}
        }
        if record.agent.is_none() {
            self.follow_conversation(&record.event);
        }
    }

    fn follow_conversation(&mut self, event: &Event) {
        match event {
            Event::UserMessage { uuid, .. } | Event::MessageQueued { uuid, .. } => {
                self.is_asked_for = true;
                self.message.get_or_insert_with(|| uuid.clone());
            }
            Event::CommandStarted { .. } | Event::ShellRequested { .. } => self.is_asked_for = true,
            Event::CommandFinished { output } => self.answer = render(output),
            Event::TextStreamed { text } => {
                if self.is_answer_whole {
                    self.is_answer_whole = false;
                    self.answer.clear();
                }
                self.answer.push_str(text);
            }
            Event::RequestFailed { .. } => self.is_answer_whole = true,
            Event::ModelReplied { .. } => {
                self.replies += 1;
                self.is_answer_whole = true;
            }
            _ => {}
        }
    }

    pub(super) fn is_asked_for(&self) -> bool {
        self.is_asked_for
    }

    /// Returns the `result` frame, or `None` if nobody asked for this turn.
    pub(super) fn result(self, reason: TurnEnd, message: Option<&str>) -> Option<Value> {
        if !self.is_asked_for {
            return None;
        }
        let code = code_of(reason);
        let default_message = match reason {
            TurnEnd::Answered | TurnEnd::Interrupted => return Some(self.success(code)),
            TurnEnd::Crashed => "biu ended in the middle of this turn",
            TurnEnd::MaxTurns
            | TurnEnd::MaxCost
            | TurnEnd::NoProgress
            | TurnEnd::RepeatedFailure
            | TurnEnd::OutputLimit
            | TurnEnd::Refused
            | TurnEnd::Blocked
            | TurnEnd::Failed => code,
        };
        let mut frame = self.failure(message.unwrap_or(default_message));
        frame["stop_reason"] = code.into();
        Some(frame)
    }

    pub(super) fn success(&self, stop_reason: &str) -> Value {
        self.with_totals(json!({
            "type": "result",
            "subtype": "success",
            "is_error": false,
            "result": self.answer,
            "stop_reason": stop_reason,
        }))
    }

    pub(super) fn failure(&self, message: &str) -> Value {
        self.with_totals(json!({
            "type": "result",
            "subtype": "error_during_execution",
            "is_error": true,
            "errors": [{"message": message, "recoverable": false}],
        }))
    }

    fn with_totals(&self, mut frame: Value) -> Value {
        let Usage { input, output, cache_read, cache_write, .. } = self.cost.usage();
        let by_model = self.cost.by_model().into_iter().map(|cost| {
            let ModelLimits { window, max_output } =
                self.limits.get(&cost.model).copied().unwrap_or_default();
            let entry = json!({
                "inputTokens": cost.usage.input,
                "outputTokens": cost.usage.output,
                "cacheReadInputTokens": cost.usage.cache_read,
                "cacheCreationInputTokens": cost.usage.cache_write,
                "webSearchRequests": 0,
                "costUSD": cost.spend.known,
                "contextWindow": window,
                "maxOutputTokens": max_output,
            });
            (cost.model, entry)
        });
        frame["duration_ms"] = milliseconds(self.began, self.last).into();
        frame["duration_api_ms"] = self.api_ms.into();
        frame["num_turns"] = self.replies.into();
        frame["total_cost_usd"] = self.cost.spend().known.into();
        if self.cost.spend().is_incomplete {
            frame["cost_incomplete"] = true.into();
        }
        frame["usage"] = json!({
            "input_tokens": input,
            "output_tokens": output,
            "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_write,
        });
        frame["modelUsage"] = Value::Object(by_model.collect());
        frame["permission_denials"] = json!(self.denials);
        if let Some(uuid) = &self.message {
            frame["user_message_id"] = json!(uuid);
        }
        frame
    }
}

fn milliseconds(from: Timestamp, to: Timestamp) -> u64 {
    u64::try_from(to.duration_since(from).as_millis()).unwrap_or_default()
}
