//! Pure folds of a session log. A live session and a resumed one run the same ones.
//!
//! This crate does not know the clock, the network, the terminal or an async runtime.

mod activity;
pub mod agui;
mod context;
mod cost;
mod recording;
mod state;
mod tasks;
mod transcript;

pub use activity::{Activity, NEVER_STARTED, OpenCall, QueuedMessage};
pub use context::{CallResult, Context, Item, Origin, Prompt, Step};
pub use cost::{Cost, ModelCost};
pub use recording::{Difference, Exchange, RecordedReply, Recording};
pub use state::SessionState;
pub use tasks::{Task, Tasks};
pub use transcript::{Change, Transcript, call_summary};
