//! This crate defines what can happen in a session, what a frontend may ask of one, and how both
//! are stored. It does not interpret events; `biu-replay` and the engine do that.
//!
//! Start with [`Event`] and [`Record`], which are the lines of a session log. [`LogWriter`] appends
//! them and [`Chain`] reads them back, while large contents go to the [`BlobStore`]. A frontend
//! holds a [`SessionHandle`], through which it sends each [`Op`] or [`Query`] and receives each
//! [`Update`].

mod blobs;
mod calls;
mod ceiling;
mod command;
mod content;
mod event;
mod files;
mod handle;
mod host;
mod ids;
mod inquiry;
mod log;
mod model;
mod paths;
mod permission;
#[doc(hidden)]
pub mod plumbing;
mod protocol;
mod reasons;
mod restore;
mod review;
mod unattended;

pub use blobs::{
    BlobForm, BlobHold, BlobId, BlobStore, BlobWriter, StoredBlob, create_private_dir,
};
pub use calls::{CallKind, CallLabel, Count, Diff, ResultFacts};
pub use ceiling::{Ceiling, ToolPolicy};
pub use command::{
    Checkpoint, CommandEffect, CommandInfo, CommandOutput, Section, command_name, without_alias,
};
pub use content::{
    Attachment, Block, ByteRange, Image, JsonObject, Todo, TodoStatus, ToolCall, ToolOutput,
    ToolSpec, Upload,
};
pub use event::{Event, Parent, Record};
pub use files::{ChangeFlags, ChangeOrigin, FilePath, FileState, Head, Uncovered, git_dir_of};
pub use handle::{SessionHandle, Transport};
pub use host::{EarlierMessage, Host, Opening, OwnProvider, SharedToken, Start};
pub use ids::{AgentId, Alias, CallId, MessageId, Seq, SessionId, TaskId, UploadId};
pub use inquiry::{Inquiry, Question, QuestionOption};
pub use log::{
    Chain, Entry, FORMAT, LogError, LogFile, LogReader, LogSync, LogWriter, SessionStore,
};
pub use model::{Api, Dialect, ModelChoice, Quirk, RequestSettings, StopReason, Thinking, Usage};
pub use paths::{real_path, without_dots};
pub use permission::{
    Answer, DecidedBy, Decision, ForwardedPort, PermissionMode, PermissionPrompt, PlanApproval,
    SandboxStatus, Suggestion,
};
pub use protocol::{
    Comparison, MAX_MESSAGE_BYTES, MAX_UPLOAD_BYTES, ModelInfo, Op, Preview, Progress, Query,
    Refusal, RefusalKind, Reply, Request, SessionInfo, SessionMatch, Status, Submission, Update,
};
pub use reasons::{
    CallOutcome, CompactionReason, Delivery, HookOutcome, NewsTopic, RebuildCause, TaskStatus,
    TurnEnd, Withdrawal,
};
pub use restore::{RestoreAction, RestoreRequest, RestoredFile, RestoredStatus};
pub use review::{FileReview, FileSummary, Hunk, Review, ReviewMark, ReviewScope};
pub use unattended::{
    ATTEMPT_CALL, AgentManner, AttemptSummary, CHECK_CALL, COPY_PREFIX, Goal, GoalReport,
    SETUP_CALL, TouchedChecks, copy_of,
};
