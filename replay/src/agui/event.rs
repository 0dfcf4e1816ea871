//! The AG-UI 1.0 events that biu sends. The standard omits an absent field and has no `null`.

use biu_events::AgentId;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Cost;

/// An event, with the subagent that it comes from, if any.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attributed {
    #[serde(flatten)]
    pub event: AgUiEvent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent_run_id: Option<AgentId>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
pub enum AgUiEvent {
    RunStarted {
        thread_id: String,
        run_id: String,
        protocol_version: &'static str,
    },
    RunFinished {
        thread_id: String,
        run_id: String,
        outcome: Outcome,
        #[serde(flatten)]
        totals: Totals,
    },
    RunError {
        message: String,
        code: String,
        #[serde(flatten)]
        totals: Totals,
    },
    TextMessageStart {
        message_id: String,
        role: &'static str,
    },
    TextMessageContent {
        message_id: String,
        delta: String,
    },
    TextMessageEnd {
        message_id: String,
    },
    ReasoningStart {
        message_id: String,
    },
    ReasoningMessageStart {
        message_id: String,
        role: &'static str,
    },
    ReasoningMessageContent {
        message_id: String,
        delta: String,
    },
    ReasoningMessageEnd {
        message_id: String,
    },
    ReasoningEnd {
        message_id: String,
    },
    ToolCallStart {
        tool_call_id: String,
        tool_call_name: String,
        parent_message_id: String,
    },
    ToolCallArgs {
        tool_call_id: String,
        delta: String,
    },
    ToolCallEnd {
        tool_call_id: String,
    },
    ToolCallResult {
        message_id: String,
        tool_call_id: String,
        role: &'static str,
        content: String,
        metadata: Value,
    },
    SubagentStarted {
        name: String,
        description: String,
        parent_tool_call_id: String,
    },
    SubagentFinished {
        outcome: Outcome,
    },
    SubagentError {
        message: String,
        code: &'static str,
    },
    Custom {
        name: &'static str,
        value: Value,
    },
}

impl AgUiEvent {
    /// Makes the closing event of a successful run say that it has gone without calls which nobody could approve.
    pub fn note_denials(&mut self, count: usize) {
        if let Self::RunFinished { outcome: outcome @ Outcome::Success, totals, .. } = self {
            *outcome = Outcome::Cancelled;
            totals.metadata["biu"]["stopReason"] = "denied".into();
            totals.metadata["biu"]["deniedCalls"] = count.into();
        }
    }

    /// Makes the event for a failure that is not in the log. It may close a run or stand alone.
    pub fn error(message: &str, code: &str) -> Self {
        Self::RunError { message: message.into(), code: code.into(), totals: Totals::default() }
    }
}

/// How a run or a subagent has finished.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Outcome {
    Success,
    Cancelled,
    Interrupt {
        interrupts: Vec<Value>,
    },
    /// The subagent is paused while its run is interrupted.
    Suspended,
}

/// What a closing event says about its run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Totals {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    usage: Vec<Value>,
    #[serde(skip_serializing_if = "Value::is_null")]
    metadata: Value,
}

impl Totals {
    pub(super) fn new(cost: &Cost, stop_reason: &str) -> Self {
        let usage = cost.by_model().into_iter().map(|cost| {
            json!({
                "provider": cost.provider,
                "model": cost.model,
                "inputTokens": cost.usage.prompt(),
                "outputTokens": cost.usage.output,
                "totalTokens": cost.usage.total(),
                "reasoningTokens": cost.usage.reasoning,
                "cachedInputTokens": cost.usage.cache_read,
                "cacheWriteInputTokens": cost.usage.cache_write,
            })
        });
        let mut metadata = json!({"biu": {"stopReason": stop_reason}});
        if let Some(usd) = cost.spend().at_least() {
            metadata["biu"]["costUsd"] = usd.into();
        }
        if cost.spend().is_incomplete {
            metadata["biu"]["costIncomplete"] = true.into();
        }
        Self { usage: usage.collect(), metadata }
    }
}
