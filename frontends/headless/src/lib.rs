//! biu without a screen: one prompt in, and text or AG-UI events out.
//!
//! Start at [`Headless`] in `run`, which sends the prompt and follows the turn. `printer` writes
//! each [`Format`], and `answers` settles permission prompts by a [`Policy`].
//!
//! This crate holds a session handle and knows nothing else of the engine.

mod answers;
mod exit;
mod printer;
mod questions;
mod run;
mod signals;
mod stdio;
mod summary;
mod terminal;

pub use answers::Policy;
pub use exit::Exit;
pub use printer::Format;
pub use run::{Headless, RunFlags};
pub use signals::Signals;
pub use stdio::{raw_stdout, stdin, stdout};
pub use terminal::{copy_request, notice, render, start_line, unmerged_work};
