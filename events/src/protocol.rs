//! All that passes between a frontend and a session. Each type is serialisable, so the same
//! conversation can cross a socket.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Alias, Answer, BlobId, CallId, CommandInfo, CommandOutput, Delivery, FilePath, FileReview,
    ForwardedPort, LogError, MessageId, ModelChoice, PermissionMode, Record, RestoreRequest,
    Review, ReviewMark, ReviewScope, SandboxStatus, Seq, SessionId, UploadId,
};

/// The longest message that a session takes.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
pub const MAX_UPLOAD_BYTES: usize = 50 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Op(Op),
    Query(Query),
}

/// A request that may change the session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// Sends a message or a slash command.
    Submit(Submission),
    /// Stores an image, a PDF or a text for a later message.
    Upload {
        name: String,
        media_type: String,
        #[serde(with = "in_base64")]
        bytes: Vec<u8>,
    },
    /// Sets the permission mode from the next call on. The reply has the mode that is in force,
    /// which a ceiling may have lowered.
    SetMode { mode: PermissionMode },
    /// Sets the model from the next request on. `None` selects the configured model.
    SetModel { model: Option<String> },
    /// Runs the user's own shell command, with no permission check. It is a turn, or joins the one that
    /// is running. The model sees its output.
    RunShell { command: String },
    /// Takes changes to files back. It runs as a turn, unless it is a dry run or has nothing to do.
    Restore(RestoreRequest),
    /// Marks changes as reviewed, so that the next review leaves them out.
    MarkReviewed { marks: Vec<ReviewMark> },
    /// Takes back a queued message.
    Withdraw { uuid: MessageId },
    /// Stops the running turn and keeps what it generated.
    Interrupt,
    /// Makes background tasks of the commands that the model is waiting for.
    MoveToBackground,
    /// Answers the prompt in the record `prompt`. The first answer wins.
    Answer {
        prompt: Seq,
        #[serde(flatten)]
        answer: Answer,
    },
    /// Answers the questions in the record `prompt`, with a list for each. `None` declines them.
    Respond { prompt: Seq, answers: Option<Vec<Vec<String>>> },
    /// Starts the MCP servers now. Otherwise the first turn does.
    Prepare,
    /// Interrupts the turn, ends every process that the session started, and ends all streams.
    Close,
    /// Does what `Close` does, and also makes the conversation give up its alias.
    Release,
}

/// Text from the user, and how the session is to take it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub text: String,
    /// The uuid that a message is to have. One that the session has had already is not sent again, so
    /// a client that has lost the reply can safely repeat its request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<MessageId>,
    /// When a message reaches the model, if a turn is running.
    #[serde(default)]
    pub delivery: Delivery,
    /// Paths of files to attach to a message. One that does not exist is left out, with a warning.
    #[serde(default)]
    pub files: Vec<String>,
    /// Uploads to attach to a message.
    #[serde(default)]
    pub uploads: Vec<UploadId>,
    /// Also attaches all that was uploaded since the last message.
    #[serde(default)]
    pub new_uploads: bool,
    /// The text is a message even if it looks like a slash command.
    #[serde(default)]
    pub literal: bool,
    /// Stops the running turn first, unless the text is refused.
    #[serde(default)]
    pub interrupts: bool,
    /// A command runs as a turn and logs its output, for a client that only follows the log.
    #[serde(default)]
    pub logs_output: bool,
}

impl Submission {
    /// Submits what the user typed, which may be a slash command.
    pub fn typed(text: String, delivery: Delivery) -> Self {
        Self { text, delivery, ..Self::default() }
    }

    /// Submits a message for the model, even if it looks like a slash command.
    pub fn message(text: String, delivery: Delivery) -> Self {
        Self { literal: true, ..Self::typed(text, delivery) }
    }

    /// Submits text for a client that learns the outcome from the log. It interrupts the running
    /// turn.
    pub fn posted(text: String) -> Self {
        Self { text, interrupts: true, logs_output: true, ..Self::default() }
    }
}

/// A request that changes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Query {
    Status,
    Commands,
    /// Lists this project's conversations, newest first.
    Sessions,
    /// Finds this project's conversations whose messages and replies have every word of `text`.
    SearchSessions {
        text: String,
    },
    /// Lists the files that the agent has changed. `arguments` are those of `/changes`.
    Review {
        #[serde(default)]
        arguments: String,
        #[serde(default)]
        with_reviewed: bool,
    },
    /// Asks for the hunks of one file of a review.
    FileReview {
        scope: ReviewScope,
        path: FilePath,
        #[serde(default)]
        with_sides: bool,
    },
    /// Names the work in the session's worktree that the project does not have. The reply has no section
    /// if there is none.
    UnmergedWork,
    /// Asks which model the next request goes to. The session may have to look for a server first.
    Model,
    /// Lists the models that the provider is known to have.
    Models,
    /// Lists the files and folders that best match a partly typed path.
    Paths {
        typed: String,
    },
    /// Asks what a call that has not started would do.
    Preview {
        call: CallId,
    },
    /// Asks for a file's text before and after an edit that has not started.
    Proposal {
        call: CallId,
    },
    /// Asks for a file's text before and after a change. A side is `None` if the file did not
    /// exist.
    Comparison {
        before: Option<BlobId>,
        after: Option<BlobId>,
    },
    /// Runs the status-line script, if there is one, as soon as it may run again. The reply has the
    /// text of its last successful run.
    StatusLine,
    Blob {
        blob: BlobId,
    },
}

/// The session's answer to a [`Request`] that it did not refuse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    /// The message opened the turn whose first record is `turn`.
    TurnStarted {
        uuid: MessageId,
        turn: Seq,
    },
    /// The command takes a while, and runs as the turn whose first record is `turn`.
    WorkStarted {
        turn: Seq,
    },
    Queued {
        uuid: MessageId,
    },
    Command(CommandOutput),
    Status(Box<Status>),
    Commands(Vec<CommandInfo>),
    Sessions(Vec<SessionInfo>),
    SessionMatches(Vec<SessionMatch>),
    Review(Review),
    /// This is `None` if nothing of that file is left to review.
    FileReview(Option<Box<FileReview>>),
    Model(ModelChoice),
    Models(Vec<ModelInfo>),
    /// The matching paths. That of a folder ends in a slash.
    Paths(Vec<String>),
    Preview(Preview),
    Comparison(Comparison),
    StatusLine(Option<String>),
    Blob(#[serde(with = "in_base64")] Vec<u8>),
    Uploaded(UploadId),
    Mode(PermissionMode),
}

mod in_base64 {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(input)?).map_err(de::Error::custom)
    }
}

/// One conversation, as a list shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    /// The id of the conversation's last log.
    pub id: SessionId,
    pub written: Timestamp,
    /// The total size of the conversation's logs.
    pub bytes: u64,
    /// The title, or else the start of the first prompt, on one line.
    pub label: String,
    pub project: String,
    /// The conversation is a branch, so it shares its start with another.
    pub branch: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
    /// A process has the conversation open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_open: bool,
    /// That process waits for the user's answer to a prompt or a question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
}

/// A conversation that a search has found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionMatch {
    pub id: SessionId,
    /// The text around one of the words, on one line.
    pub excerpt: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub id: String,
    /// The context window, in tokens.
    pub window: Option<u64>,
    /// The prices of input and of output, in dollars per million tokens.
    pub prices: Option<[f64; 2]>,
}

/// What the user is asked to allow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// The whole command, the real path, the URL, or else the arguments.
    pub subject: String,
    /// For an edit, this is its diff in the unified format, without the two header lines.
    pub diff: Option<String>,
}

/// A text file before and after a change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub before: Option<String>,
    pub after: Option<String>,
    /// The diff in the unified format, without the two header lines.
    pub diff: String,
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
        let kind = match error {
            LogError::UnknownSession { .. } => RefusalKind::Unknown,
            LogError::Write { .. }
            | LogError::Read { .. }
            | LogError::NewerFormat { .. }
            | LogError::NotImported { .. } => RefusalKind::Storage,
        };
        Self::new(kind, error)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// The request itself is wrong.
    Usage,
    /// The request refers to something that is already over.
    Stale,
    /// The request must wait for something that is running.
    Busy,
    /// No conversation has that alias or id.
    Unknown,
    /// The session's ceiling does not allow the request.
    Forbidden,
    /// A command could not do its work.
    Failed,
    Config,
    /// No model provider is configured or found, as on a first run.
    NoProvider,
    Storage,
    Closed,
    /// The session is in another process, which does not answer now.
    Unreachable,
}

/// The state of a session at one moment, as [`Query::Status`] reports it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The id that resumes the conversation as it stands, or `None` while nothing is logged.
    pub session: Option<SessionId>,
    /// Whether that log is this session's own. A resumed session has none until it changes something.
    #[serde(default)]
    pub has_own_log: bool,
    pub last_seq: Seq,
    pub turn_running: bool,
    /// How many background tasks are running.
    #[serde(default)]
    pub running_tasks: usize,
    /// How models are reached: `direct`, `cloud` or `byo_endpoint`.
    pub route_mode: String,
    pub permission_mode: PermissionMode,
    #[serde(default)]
    pub sandbox: SandboxStatus,
    #[serde(default)]
    pub forwarded_ports: Vec<ForwardedPort>,
    /// The model in use, or `None` until something has needed one.
    pub model: Option<ModelChoice>,
    /// That model's context window, in tokens.
    pub window: Option<u64>,
    /// The last request's size, or an estimate after a compaction.
    pub context_tokens: u64,
    /// The part of the conversation's cost that is known.
    pub usd: f64,
    pub is_cost_incomplete: bool,
    pub cwd: FilePath,
    /// The branch of the worktree that the session is in, if it is in one.
    pub worktree: Option<String>,
    /// The MCP servers that should be running but are not, each with its state in a word or two.
    pub unready_servers: Vec<(String, String)>,
    /// What the user should know about how the session was opened.
    pub notices: Vec<String>,
    /// Messages that were still queued when the resumed log ended.
    pub drafts: Vec<String>,
}

/// What a follower of a session receives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// A record of the log. Each arrives once and in order, however slowly the follower reads.
    Record(Arc<Record>),
    /// Output of a running command. A slow follower misses some; the result is in the log.
    Output { call: CallId, text: String },
    /// How many paths a running restore has dealt with. A slow follower misses some of these.
    Progress(Progress),
    /// The status has changed without a record in the log. The notices tell the user about it.
    StatusChanged { notices: Vec<String> },
    /// The log cannot be written or read. A running turn has stopped without its closing record.
    Halted { message: String },
    /// The session now holds another conversation, whose records follow from the first.
    Restarted,
}

/// Says how far a running restore has come.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// This is false while the restore is still working out what to do, and has changed nothing.
    pub is_changing: bool,
    pub done: usize,
    pub total: usize,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.is_changing { "Restoring" } else { "Checking" };
        write!(f, "{verb} {} of {} paths", self.done, self.total)
    }
}
