//! The short words in events that say why something happened, or how it ended. Each enum reads a word that it
//! does not know as one of its own, so that a later biu's log still opens.

use serde::{Deserialize, Serialize};

/// Says why the system prompt and the tools were set anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RebuildCause {
    Start,
    InstructionsChanged,
    ToolsChanged,
    ReasoningRejected,
    Compacted,
    Cleared,
    /// A side conversation begins, in which a part of the main one is summarised.
    Summary,
    /// A side conversation begins, in which a commit message or a similar text is written.
    Draft,
    /// A side conversation begins, in which the user asks something before the main one has begun.
    Aside,
    #[serde(other)]
    Other,
}

/// Says what an [`crate::Event::NewsAdded`] tells the model about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewsTopic {
    /// The date or the working directory has changed.
    Surroundings,
    TasksEnded,
    OutputLimit,
    RepeatedFailure,
    /// The text describes plan mode, the working directories and the sandbox.
    Permissions,
    Hook,
    FilesRestored,
    /// The text repeats what a summary must not lose: the plan, the task list and the running
    /// commands.
    OpenWork,
    SummaryWanted,
    DraftWanted,
    /// The text has a question that the user asks aside.
    Aside,
    /// The text is the output of a shell command that the user ran.
    Shell,
    /// The text lists the skills, agent types and deferred tools.
    Inventory,
    /// The text has the memories that the user has saved since the memory's index was rendered.
    Memory,
    /// The text says that the work was cut short, and is to go on.
    Continued,
    /// The text names the check that must pass, or has the output of one that has failed.
    Goal,
    /// The text has the answer of each subagent that has ended, and that no call has reported.
    Subagents,
    /// The text says where an agent's private copy is, or what was merged from one.
    Copy,
    /// The text has the schema that the answer must fit, or says how it does not.
    AnswerSchema,
    /// The text says that the conversation comes from another agent or folder, or repeats what that agent
    /// has told its model.
    Imported,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionReason {
    Manual,
    /// The provider refused the conversation as too long.
    Overflow,
    #[serde(other)]
    Auto,
}

/// When a message that arrives during a turn reaches the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The message is sent with the running turn's next request.
    #[default]
    Steer,
    /// The message starts a turn of its own, once the running turn has been answered.
    #[serde(other)]
    AfterTurn,
}

/// Says who or what took a queued message back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    User,
    Hook,
    /// The turn that it waited for ended without an answer, so it is a draft again.
    #[serde(other)]
    TurnStopped,
}

/// Says why a turn, or a subagent's work, has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    Answered,
    Interrupted,
    /// The log stops inside this turn. The session that resumes the log writes this.
    Crashed,
    MaxTurns,
    MaxCost,
    /// A goal's check keeps failing, and the work no longer gets any closer to it.
    NoProgress,
    RepeatedFailure,
    OutputLimit,
    Refused,
    /// A hook ended the turn, or dropped the message that would have opened it.
    Blocked,
    #[serde(other)]
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Ok,
    Denied,
    Interrupted,
    #[serde(other)]
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Running,
    Done,
    Killed,
    #[serde(other)]
    Failed,
}

impl CallOutcome {
    /// Returns the word with which a screen marks a call that did not succeed.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Ok => None,
            Self::Denied => Some("denied"),
            Self::Interrupted => Some("interrupted"),
            Self::Error => Some("failed"),
        }
    }
}

impl TaskStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookOutcome {
    Ok,
    Blocked,
    #[serde(other)]
    Failed,
}
