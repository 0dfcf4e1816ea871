//! The user's files: finding where a path leads, and changing it so that the change is on record.

mod change;
mod git;
mod paths;
mod replace;
mod scratch;

pub(crate) use change::{ChangeError, MAX_CAPTURED_BYTES, Snapshot, write_recorded};
pub(crate) use git::Repository;
pub(crate) use paths::real_path;
pub(crate) use scratch::ScratchCopy;
