//! What happened in a session, what may be asked of one, and how both are stored.
//!
//! This crate does not know what an event means to anyone.

mod blobs;
mod command;
mod content;
mod event;
mod files;
mod handle;
mod ids;
mod inquiry;
mod log;
mod model;
mod permission;
mod protocol;

pub use blobs::{BlobHold, BlobId, BlobStore, BlobWriter, create_private_dir};
pub use command::{Checkpoint, CommandEffect, CommandInfo, CommandOutput, RestoredFile, Section};
pub use content::{
    Attachment, Block, Image, JsonObject, Todo, TodoStatus, ToolCall, ToolOutput, ToolSpec,
};
pub use event::{
    CallOutcome, CompactionReason, Delivery, Event, HookOutcome, NewsTopic, Parent, RebuildCause,
    Record, TaskStatus, TurnEnd, Withdrawal,
};
pub use files::{ChangeOrigin, FilePath, FileState, Head, RestoreAction};
pub use handle::{SessionHandle, Transport};
pub use ids::{AgentId, CallId, MessageId, Seq, SessionId, TaskId};
pub use inquiry::{Inquiry, Question, QuestionOption};
pub use log::{Chain, Entry, FORMAT, LogError, LogFile, LogReader, LogWriter, SessionStore};
pub use model::{Api, Dialect, ModelChoice, RequestSettings, StopReason, Thinking, Usage};
pub use permission::{Answer, DecidedBy, Decision, PermissionMode, PermissionPrompt, Suggestion};
pub use protocol::{
    MAX_MESSAGE_BYTES, ModelInfo, Op, Preview, Query, Refusal, RefusalKind, Reply, Request,
    SessionInfo, Status, Update,
};
