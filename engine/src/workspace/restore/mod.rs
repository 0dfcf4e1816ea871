//! Taking changes back. A restore is planned whole, logged, and only then carried out.

mod apply;
mod plan;
mod revert;

use std::path::{Path, PathBuf};

pub(crate) use apply::{apply, close_unfinished};
use biu_events::{ChangeOrigin, FileState, Seq};
use biu_replay::FileChange;
pub(crate) use plan::plan;

#[derive(Default)]
pub(crate) struct Plan {
    /// Parents first.
    pub(crate) steps: Vec<Step>,
    pub(crate) left: Vec<Left>,
    /// Changes of which nothing is left to take back.
    pub(crate) moot: Vec<Seq>,
}

pub(crate) struct Step {
    pub(crate) path: PathBuf,
    pub(crate) current: FileState,
    pub(crate) target: FileState,
    /// A scan found the change, so it may have been a save by the user.
    pub(crate) is_observed: bool,
    /// The target keeps what others have changed since.
    pub(crate) is_merged: bool,
    /// Where the target is now. What was not captured can come back only by a move.
    pub(crate) source: Option<PathBuf>,
    reverts: Vec<Seq>,
}

/// A path that stays as it is.
pub(crate) struct Left {
    pub(crate) path: PathBuf,
    pub(crate) why: Obstacle,
    changes: Vec<Seq>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("conflict: it has been changed since, in a way that does not merge")]
    Conflict,
    #[error("conflict: something else stands where its folder was")]
    NoFolder,
    #[error("it was moved here from a path that is not restored")]
    Moved,
    #[error("its stored copy is missing or damaged")]
    MissingBlob,
    #[error("it was not captured")]
    NotCaptured,
    #[error("biu never changes .git")]
    InGit,
    #[error("{0}")]
    Failed(String),
    #[error("kept, as you asked")]
    Kept,
    #[error("it holds other files")]
    NotEmpty,
    #[error("a command put it there, and undo does not cover it or where it came from")]
    Leftover,
}

impl Obstacle {
    /// Whether something is not back that the user wanted back.
    pub(crate) fn is_failure(&self) -> bool {
        !matches!(self, Self::Kept | Self::NotEmpty | Self::Leftover)
    }

    /// Whether the user can clear it, and try again.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Conflict | Self::NoFolder | Self::Moved | Self::Failed(_))
    }
}

impl Plan {
    /// The changes that a bare `/undo` or `/redo` should not come back to.
    pub(crate) fn skipped(&self) -> Vec<Seq> {
        let may_empty = |folder: &Left| {
            folder.why == Obstacle::NotEmpty
                && self
                    .left
                    .iter()
                    .any(|other| other.why.may_pass() && other.path.starts_with(&folder.path))
        };
        let for_good = self.left.iter().filter(|left| !left.why.may_pass() && !may_empty(left));
        for_good.flat_map(|left| left.changes.iter().copied()).collect()
    }
}

impl Step {
    fn new(path: &Path, current: FileState, target: FileState, changes: &[&FileChange]) -> Self {
        Self {
            path: path.into(),
            current,
            target,
            is_observed: changes.iter().any(|change| change.origin == ChangeOrigin::Observed),
            is_merged: false,
            source: None,
            reverts: changes.iter().map(|change| change.seq).collect(),
        }
    }

    fn leave(self, why: Obstacle) -> Left {
        Left { path: self.path, why, changes: self.reverts }
    }
}

fn is_folder(state: &FileState) -> bool {
    matches!(state, FileState::Directory { .. })
}

/// Nothing stands behind a link.
fn exists(path: &Path) -> bool {
    super::stored::has_real_parent(path) && path.symlink_metadata().is_ok()
}
