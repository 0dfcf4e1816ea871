//! Runs sessions. Each folder is a layer, and imports only the layers that are listed after it here.
//! `docs/architecture.md` has a map.
//!
//! This crate knows no frontend and never prints: all that it has to say goes through a
//! [`biu_events::SessionHandle`].

mod app;

mod session;

mod tools;

mod extensions;

mod mcp;

mod providers;

mod permissions;

mod config;

mod workspace;

mod git;

mod journal;

mod system;

pub use app::account::{Account, Device};
pub use app::archive::import::FoundTranscript;
pub use app::archive::{Archive, Blamed, BlamedLine, BlamedPrompt, OutputError};
pub use app::commands::built_in_commands;
pub use app::diagnosis::{ConfigFile, Diagnosis};
pub use app::first_run::{FirstRun, KnownVendor, NewProvider};
#[cfg(fuzzing)]
pub use app::fuzzing;
pub use app::host::LocalHost;
pub use app::open::open;
pub use app::playback::{Playback, PlaybackPlace};
pub use app::upkeep::RunEnd;
pub use config::{EFFORTS, RouteFlags, RouteMode};
pub use journal::SessionScope;
pub use session::ledger::{Bucket, UsageQuery, UsageRow};
pub use session::secrets::known_secrets;
pub use session::{GoalRequest, Resume, SessionOptions};
pub use system::pdf::{PDF_TEXT_FLAG, print_pdf_text};
pub use system::process::trace::{ANSWER_ORPHANS_FLAG, answer_orphans};
pub use system::secrets::{hide_from_process_list, random_token};
pub use system::sockets::is_own_connection;
pub use system::{Build, Environment};
