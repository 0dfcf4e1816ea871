//! The user's own `git` and `gh`, for the commands that they type. No text passes through a shell.

mod excerpt;
mod git;
mod github;
mod program;
mod staging;

pub(crate) use excerpt::{Changes, first_lines};
pub(crate) use git::Git;
pub(crate) use github::GitHub;
pub(crate) use program::Runner;
pub(crate) use staging::{CONFLICTS, Staging, may_hold_secrets};

use biu_events::{Refusal, RefusalKind};

/// The message names the cause and the next step.
pub(crate) fn refusal(message: impl ToString) -> Refusal {
    Refusal::new(RefusalKind::Failed, message)
}
