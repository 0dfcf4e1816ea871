//! Permission prompts and their answers.

use serde::{Deserialize, Serialize};

use crate::CallId;

/// A question to the user. It is named by its record's sequence number, so any process that
/// follows the log can answer it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PermissionPrompt {
    pub call: CallId,
    pub reason: String,
    /// The rule that [`Answer::Remember`] would grant.
    pub grant: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
}

/// A further way to allow a call, which also changes a setting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suggestion {
    pub label: String,
    pub hot_key: char,
    pub kind: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    Allow,
    /// Allow, and grant the prompt's rule until this process ends.
    Remember,
    Deny {
        /// For the model.
        reason: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    Allow,
    Deny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DecidedBy {
    /// The gate, without asking.
    Gate,
    /// Whoever answered the call's open prompt.
    Answer,
    /// The turn was interrupted while the prompt was open.
    Interrupt,
    #[serde(other)]
    Other,
}
