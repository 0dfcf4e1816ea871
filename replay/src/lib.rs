//! Pure folds of a session log. A live session and a resumed one run the same ones.
//!
//! A fold is a type whose `apply` method takes a log's records one at a time and builds a view of
//! them. Start with [`SessionState`], which the engine runs on, and its [`Context`], which is what
//! the model is sent. [`Transcript`] is the fold behind every screen, and [`FileHistory`] the one
//! behind undo. [`agui`] and [`frames`] translate a log into two wire protocols.
//!
//! This crate does not know the clock, the network, the terminal or an async runtime.

mod activity;
pub mod agui;
mod answer;
pub mod authorship;
mod cache_misses;
mod changed_files;
mod command_output;
mod context;
mod conversation;
mod copies;
mod cost;
mod drift;
mod export;
mod file_history;
pub mod frames;
mod hook_transcript;
pub mod import;
pub mod masking;
mod notes;
mod passages;
mod path_summary;
mod recording;
mod search;
mod seen_files;
mod state;
mod stats;
mod subagents;
mod tasks;
mod text;
mod timeline;
mod transcript;

pub use activity::{Activity, NEVER_STARTED, OpenCall, QueuedMessage, Subagent};
pub use answer::{json_in, without_fence};
pub use cache_misses::{CacheMiss, CacheMisses};
pub use changed_files::ChangedFile;
pub use command_output::{LiveOutput, last_drawn, plain};
pub use context::{
    Bookmark, CallResult, Context, Item, Origin, Prompt, Step, message_as_sent, result_text,
};
pub use conversation::{BYTES_PER_TOKEN, Conversation, Measurement};
pub use copies::WorkInCopy;
pub use cost::{Cost, ModelCost, Spend};
pub use drift::Drift;
pub use export::{Export, ExportFormat, ExportOptions, Overview};
pub use file_history::{
    FileChange, FileHistory, Message, Restore, Scope, UncoveredChange, net_changes,
};
pub use hook_transcript::hook_transcript_lines;
pub use notes::{Note, Tone};
pub use passages::{Call, CallEnd, Passage, Passages, Voice};
pub use path_summary::{Listed, SummaryRow, paths_in_words, summarise_paths};
pub use recording::{Difference, Exchange, RecordedReply, Recording};
pub use search::{Hit, Search};
pub use seen_files::{SeenFile, SeenFiles};
pub use state::{OpenSnapshot, SessionState, Touch};
pub use stats::{Stats, ToolStats};
pub use subagents::{AgentEnd, SubagentState, Subagents};
pub use tasks::{Task, Tasks};
pub use text::{exact, inert, one_line, render, shown, some_of};
pub use timeline::Timeline;
pub use transcript::{Change, OpenInquiry, OpenPrompt, Phase, Transcript};
