//! All that passes between a frontend and a session. Each type is serialisable, so the same
//! conversation can cross a socket.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Answer, BlobId, CallId, Delivery, LogError, MessageId, ModelChoice, PermissionMode, Record,
    Seq, SessionId,
};

/// The longest message that a session takes.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    Op(Op),
    Query(Query),
}

/// A request that may change the session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Op {
    /// What the user typed: a slash command, or else a message.
    Submit { text: String, delivery: Delivery },
    /// A message for the model, even if it looks like a command.
    Send { text: String, delivery: Delivery },
    /// Takes back a queued message.
    Withdraw { uuid: MessageId },
    /// Stops the running turn and keeps what it generated.
    Interrupt,
    /// Answers the prompt in the record `prompt`. The first answer wins.
    Answer {
        prompt: Seq,
        #[serde(flatten)]
        answer: Answer,
    },
    /// Interrupts the turn, ends every process that the session started, and ends all streams.
    Close,
}

/// A request that changes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Query {
    Status,
    Commands,
    /// This project's conversations, newest first.
    Sessions,
    Blob {
        blob: BlobId,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reply {
    Done,
    /// The message opened the turn whose first record is `turn`.
    TurnStarted {
        uuid: MessageId,
        turn: Seq,
    },
    /// The command needs the model, and runs as the turn whose first record is `turn`.
    WorkStarted {
        turn: Seq,
    },
    Queued {
        uuid: MessageId,
    },
    Command(CommandOutput),
    Status(Status),
    Commands(Vec<CommandInfo>),
    Sessions(Vec<SessionInfo>),
    Blob(Vec<u8>),
}

/// One conversation, as a list shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    /// Its last log.
    pub id: SessionId,
    pub written: Timestamp,
    /// Of all its logs.
    pub bytes: u64,
    /// Its title, or else the start of its first prompt, on one line.
    pub label: String,
    pub project: String,
    /// It shares its start with another.
    pub branch: bool,
}

/// Why a request was not carried out. The message names the cause and the next step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

impl Refusal {
    pub fn new(kind: RefusalKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl From<LogError> for Refusal {
    fn from(error: LogError) -> Self {
        Self::new(RefusalKind::Storage, error)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusalKind {
    /// The request itself is wrong.
    Usage,
    /// What it refers to is already over.
    Stale,
    /// It must wait for something that is running.
    Busy,
    Config,
    Storage,
    Closed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The id that resumes the conversation as it stands. Absent while nothing is logged.
    pub session: Option<SessionId>,
    pub last_seq: Seq,
    pub turn_running: bool,
    /// How models are reached: `direct`, `cloud` or `byo_endpoint`.
    pub mode: String,
    pub permission_mode: PermissionMode,
    /// Absent until something has needed a model.
    pub model: Option<ModelChoice>,
    /// What the user should know about how the session was opened.
    pub notices: Vec<String>,
    /// Messages that were still queued when the resumed log ended.
    pub drafts: Vec<String>,
}

/// What a follower of a session receives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Update {
    /// Each record once, in order, however slowly the follower reads.
    Record(Arc<Record>),
    /// Output of a running command. A slow follower misses some; the result is in the log.
    Output { call: CallId, text: String },
    /// The log cannot be written or read. A running turn has stopped without its closing record.
    Halted { message: String },
    /// The session now holds another conversation, whose records follow from the first.
    Restarted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandInfo {
    pub name: String,
    pub arguments: String,
    pub help: String,
    pub effect: CommandEffect,
}

/// The most that a slash command can change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommandEffect {
    None,
    Session,
    /// What may run unasked, in this run or in later ones.
    Permissions,
    Processes,
    /// What the model remembers. Refused while a turn runs.
    Conversation,
    /// The working files, and the conversation. Refused while a turn runs.
    Restore,
    /// A new file, where the user says.
    Export,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandOutput {
    pub sections: Vec<Section>,
    /// The command did only a part of its work, and this says what is left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Section {
    Text {
        text: String,
    },
    Table {
        rows: Vec<Vec<String>>,
    },
    /// For the clipboard, where the frontend has one.
    Copy {
        text: String,
    },
}

impl CommandOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().with_text(text)
    }

    pub fn table(rows: Vec<Vec<String>>) -> Self {
        Self::default().with_table(rows)
    }

    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.sections.push(Section::Text { text: text.into() });
        self
    }

    pub fn with_table(mut self, rows: Vec<Vec<String>>) -> Self {
        self.sections.push(Section::Table { rows });
        self
    }
}
