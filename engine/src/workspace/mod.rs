//! The user's files: finding where a path leads, and changing it so that the change is on record.

mod change;
mod git;
mod git_safety;
mod paths;
mod replace;
mod scratch;

pub(crate) use change::{ChangeError, MAX_CAPTURED_BYTES, Snapshot, write_recorded};
pub(crate) use git::Repository;
pub(crate) use git_safety::git_hazard;
pub(crate) use paths::{real_path, without_dots};
pub(crate) use replace::replace_whole;
pub(crate) use scratch::ScratchCopy;
