//! The user's files: finding where a path leads, keeping every change on record, and taking
//! changes back.

mod change;
mod git;
mod git_command;
mod git_head;
mod git_safety;
mod observer;
mod path_index;
mod replace;
pub(crate) mod restore;
mod scan;
mod scratch;
mod stored;
pub(crate) mod worktree;

pub(crate) use biu_events::{real_path, without_dots};
pub(crate) use change::{ChangeError, Snapshot, write_recorded};
pub(crate) use git::Repository;
pub(crate) use git_command::run_git;
pub(crate) use git_head::HeadMove;
pub(crate) use git_safety::git_hazard;
pub(crate) use observer::{ObserveError, Observer, Watch, WatchRequest};
pub(crate) use path_index::PathIndex;
pub(crate) use replace::{back_up, create_new, remove_twins_in, replace_whole};
pub(crate) use scan::{blobs_below, forget_scans};
pub(crate) use scratch::ScratchCopy;
pub(crate) use stored::MAX_CAPTURED_BYTES;
