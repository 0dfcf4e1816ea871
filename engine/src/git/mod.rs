//! This layer holds all that biu does with git and GitHub. It runs the user's own `git` and `gh`,
//! and no text passes through a shell.
//!
//! Start with `runner`, the one place that starts those programs. [`Git`] and [`GitHub`] serve the
//! slash commands that the user types, such as `/commit`. [`Repository`] is for what biu looks up
//! by itself, and takes care that an untrusted repository cannot make git run a program.

mod client;
mod confined;
mod excerpt;
mod github;
mod head;
mod line_endings;
mod partial;
mod repository;
mod runner;
mod safety;
mod staging;
mod uncommitted;
pub(crate) mod worktree;

pub(crate) use client::Git;
pub(crate) use confined::{ConfigChange, programs_of_new_repository};
pub(crate) use excerpt::{Changes, first_lines};
pub(crate) use github::GitHub;
pub(crate) use head::HeadMove;
pub(crate) use line_endings::{LineEndingRules, is_text};
pub(crate) use partial::{Checkout, TreeFile};
pub(crate) use repository::{Repository, unfinished_in};
pub(crate) use runner::{Invocation, Runner};
pub(crate) use safety::{SKIP_NESTED, git_hazard};
pub(crate) use staging::{CONFLICTS, Staging};
pub(crate) use uncommitted::{Committed, Tracked};

use biu_events::{Refusal, RefusalKind};

/// Returns the refusal of a command that failed. The message should name the cause and the next
/// step.
pub(crate) fn refusal(message: impl ToString) -> Refusal {
    Refusal::new(RefusalKind::Failed, message)
}
