//! Permission modes, prompts and their answers.

use serde::{Deserialize, Serialize};

use crate::CallId;
use crate::{CallKind, CallLabel, ToolCall};

/// Decides how much runs without asking the user.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    AcceptEdits,
    Auto,
    Plan,
    BypassPermissions,
    DontAsk,
    #[default]
    #[serde(other)]
    Default,
}

impl PermissionMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::AcceptEdits => "acceptEdits",
            Self::Auto => "auto",
            Self::Plan => "plan",
            Self::BypassPermissions => "bypassPermissions",
            Self::DontAsk => "dontAsk",
        }
    }

    /// Returns whether this mode lets less happen than `other` does.
    pub fn is_stricter_than(self, other: Self) -> bool {
        let freedom = |mode| match mode {
            Self::Plan => 0,
            Self::DontAsk => 1,
            Self::Default => 2,
            Self::AcceptEdits => 3,
            Self::Auto => 4,
            Self::BypassPermissions => 5,
        };
        freedom(self) < freedom(other)
    }
}

impl std::str::FromStr for PermissionMode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.trim().to_lowercase().as_str() {
            "default" | "ask" => Self::Default,
            "acceptedits" | "accept_edits" | "auto_edit" => Self::AcceptEdits,
            "auto" => Self::Auto,
            "plan" => Self::Plan,
            "bypasspermissions" | "bypass" | "full_access" => Self::BypassPermissions,
            "dontask" | "dont_ask" => Self::DontAsk,
            _ => {
                let modes = "default, acceptEdits, auto, plan, bypassPermissions and dontAsk";
                return Err(format!("there is no permission mode {name:?}; the modes are {modes}"));
            }
        })
    }
}

/// Whether commands are confined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxStatus {
    #[default]
    Off,
    On,
    /// The mode or the settings ask for the sandbox, and it cannot be enforced.
    Unavailable,
}

/// A port on which a confined command listens, and the port of the user's loopback that leads to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ForwardedPort {
    pub inside: u16,
    pub outside: u16,
}

impl std::fmt::Display for ForwardedPort {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { inside, outside } = self;
        write!(
            f,
            "the server on the sandbox's port {inside} can be opened at http://localhost:{outside}"
        )?;
        if inside != outside {
            write!(f, ", since {inside} is taken")?;
        }
        Ok(())
    }
}

/// Asks the user whether a call may run. An answer refers to the prompt by its record's sequence
/// number, so any process that follows the log can answer it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PermissionPrompt {
    pub call: CallId,
    pub reason: String,
    /// The rule that [`Answer::Remember`] would grant. It is empty if each call must be approved.
    pub grant: String,
    /// The narrowest allow rules that would spare this prompt. There may be none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
    /// The command that has started and now needs something. If it runs in the background, `call` is
    /// merely the call that carries its question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_command: Option<String>,
}

impl PermissionPrompt {
    /// Returns the call to show with this prompt, given the open one that it names.
    pub fn shown_call(&self, open: &ToolCall) -> ToolCall {
        match &self.running_command {
            Some(command) if *command != open.label.subject => {
                let arguments = serde_json::json!({"command": command}).to_string();
                let label = CallLabel { kind: CallKind::Command, subject: command.clone() };
                ToolCall { label, ..ToolCall::new(open.id.clone(), "Bash", arguments) }
            }
            _ => open.clone(),
        }
    }

    /// Returns the prompt for a screen that shows `command` itself, and so need not quote it again.
    pub fn beside(&self, command: &str) -> Self {
        let mut prompt = self.clone();
        prompt.reason = self.reason.replace(&format!("`{command:.200}`"), "this command");
        prompt.grant = self
            .grant
            .replace(&format!("Bash({})", command.replace('*', "\\*")), "exactly this command");
        prompt
    }
}

/// A further way to allow a call, which also changes a setting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suggestion {
    pub label: String,
    pub hot_key: char,
    pub kind: String,
}

/// The user's answer to a [`PermissionPrompt`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    Allow,
    /// Allows the call, and grants the prompt's rule until this process ends.
    Remember,
    /// Allows the call, and applies the prompt's suggestion with this index, counted from 0.
    Suggestion {
        index: usize,
    },
    /// Approves a plan, and changes something about it.
    ApprovePlan(PlanApproval),
    Deny {
        /// The explanation that the model gets.
        reason: String,
        /// The user's own words for the model, such as what to do instead.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        message: String,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanApproval {
    /// The plan as the user has edited it.
    pub plan: Option<String>,
    /// The mode to carry the plan out in, instead of the one from before plan mode.
    pub mode: Option<PermissionMode>,
}

impl Answer {
    /// Returns the answer for a user who said no and gave no reason.
    pub fn refusal() -> Self {
        Self::refusal_with("")
    }

    pub fn refusal_with(message: &str) -> Self {
        Self::Deny {
            reason: "the user refused this call".to_owned(),
            message: message.trim().to_owned(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecidedBy {
    /// The permission gate decided without asking.
    Gate,
    /// Someone answered the call's prompt.
    Answer,
    /// The turn was interrupted while the prompt was open.
    Interrupt,
    Hook,
    #[serde(other)]
    Other,
}
