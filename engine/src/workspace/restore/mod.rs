//! Taking changes back. A restore is planned whole, logged, and only then carried out.
//!
//! Start at [`Restorer`]. `plan` decides what happens to each path, with `revert` for its contents
//! and `databases` for the files that belong together. `apply` changes the files. `repository`
//! tells the caller whether the changes in a `.git` may go back. `merge` uses all this the other way
//! round, to bring changes in from a private copy.

mod apply;
mod databases;
mod merge;
mod plan;
mod repository;
mod revert;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

pub(crate) use apply::close_unfinished;
use biu_events::{BlobHold, ChangeOrigin, FileState, LogError, Progress, Seq, git_dir_of};
use biu_replay::{FileChange, Listed};
pub(crate) use databases::database_of;
pub(crate) use merge::OnConflict;
pub(crate) use repository::GitChanges;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::record::{Recorder, note_head};
use super::review::PartialRevert;
use crate::journal::Journal;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// The changes that a restore is about.
#[derive(Default)]
pub(crate) struct RestoreSelection {
    /// The changes to take back, oldest first.
    pub(crate) changes: Vec<FileChange>,
    /// The changes that must stay, each with the reason.
    pub(crate) refused: Vec<(FileChange, Obstacle)>,
    /// Files and folders that the user wants left as they are.
    pub(crate) kept: BTreeSet<PathBuf>,
    /// The text files that go back hunk by hunk, and not by a merge of their changes.
    pub(crate) text_reverts: BTreeMap<PathBuf, Result<PartialRevert, Obstacle>>,
}

/// Plans and carries out restores. While it lives, no command of the session starts to change a
/// covered file.
pub(crate) struct Restorer<'a> {
    workspace: &'a Workspace,
    /// Where the changes are logged, and with which origin.
    journal: Journal,
    origin: ChangeOrigin,
    cancel: &'a CancellationToken,
    last_progress: Instant,
    _recorder: MutexGuard<'a, Recorder>,
    /// Keeps garbage collection away, because what a restore overwrites is stored before the log
    /// names it.
    _blobs: BlobHold,
}

impl Workspace {
    pub(crate) fn restorer<'a>(
        &'a self,
        cancel: &'a CancellationToken,
    ) -> Result<Restorer<'a>, LogError> {
        Ok(Restorer {
            workspace: self,
            journal: self.journal.clone(),
            origin: ChangeOrigin::Restored,
            cancel,
            last_progress: Instant::now(),
            _recorder: self.recorder()?,
            _blobs: self.journal.blobs().hold(),
        })
    }
}

impl Restorer<'_> {
    /// Logs where HEAD is in each of these repositories.
    pub(crate) fn note_heads(&self, repositories: &[PathBuf]) -> Result<(), LogError> {
        for root in repositories {
            note_head(&self.workspace.journal, root)?;
        }
        Ok(())
    }

    /// Publishes a restore's progress, unless that was done a moment ago.
    fn show(&mut self, progress: Progress) {
        if self.origin == ChangeOrigin::Restored
            && self.last_progress.elapsed() >= PROGRESS_INTERVAL
        {
            self.last_progress = Instant::now();
            self.workspace.journal.publish_progress(progress);
        }
    }
}

/// What a restore will do or, once it has been applied, what it did.
#[derive(Default)]
pub(crate) struct RestorePlan {
    /// The paths to change, with parents first.
    pub(crate) steps: Vec<RestoreStep>,
    /// The paths that stay as they are.
    pub(crate) left: Vec<SkippedPath>,
    /// Changes of which nothing is left to take back.
    pub(crate) moot: Vec<Seq>,
    /// How many paths were not restored because of an interrupt.
    pub(crate) unfinished: usize,
}

/// The change that a restore makes to one path.
pub(crate) struct RestoreStep {
    pub(crate) path: PathBuf,
    pub(crate) current: FileState,
    pub(crate) target: FileState,
    /// Whether the target is a merge, which keeps what others have changed since.
    pub(crate) is_merged: bool,
    /// The path from which the target is moved back. What was not captured can come back only by a
    /// move.
    source: Option<PathBuf>,
    /// Whether the file's other hard links are to change with it.
    keeps_links: bool,
    /// The database or the `.git` that the path is a part of. An interrupt does not stop a restore
    /// in the middle of one.
    group: Option<PathBuf>,
    is_ignored: bool,
    /// The changes that this step takes back.
    reverts: Vec<Seq>,
}

/// A path that stays as it is.
pub(crate) struct SkippedPath {
    pub(crate) path: PathBuf,
    pub(crate) why: Obstacle,
    is_ignored: bool,
    changes: Vec<Seq>,
}

/// Why a path is not restored.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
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
    #[error("{0}")]
    Git(String),
    #[error("its database goes back whole or not at all, and {0}")]
    Database(String),
    #[error("the database makes it anew")]
    Rebuilt,
    #[error("it may be somebody else's change")]
    Unsure,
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
    /// Returns whether this leaves something unrestored that the user wanted back.
    pub(crate) fn is_failure(&self) -> bool {
        match self {
            Self::Conflict
            | Self::NoFolder
            | Self::Moved
            | Self::MissingBlob
            | Self::NotCaptured
            | Self::Git(_)
            | Self::Database(_)
            | Self::Failed(_) => true,
            Self::Kept | Self::NotEmpty | Self::Leftover | Self::Unsure | Self::Rebuilt => false,
        }
    }

    /// Returns whether the user can remove the obstacle and try again.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Conflict
                | Self::NoFolder
                | Self::Moved
                | Self::Failed(_)
                | Self::Git(_)
                | Self::Database(_)
        )
    }
}

impl RestorePlan {
    /// Returns the changes that a bare `/undo` or `/redo` should not come back to, because their
    /// obstacles are permanent.
    pub(crate) fn skipped(&self) -> Vec<Seq> {
        let retryable = self.left.iter().filter(|left| left.why.may_pass());
        let retryable: BTreeSet<&Path> = retryable.map(|left| &*left.path).collect();
        let may_empty = |folder: &SkippedPath| {
            // A folder may yet become empty if a path in it can be tried again.
            let first_within = retryable.range(&*folder.path..).next();
            folder.why == Obstacle::NotEmpty
                && first_within.is_some_and(|path| path.starts_with(&folder.path))
        };
        let for_good = self.left.iter().filter(|left| !left.why.may_pass() && !may_empty(left));
        for_good.flat_map(|left| left.changes.iter().copied()).collect()
    }
}

impl RestoreStep {
    fn new(path: &Path, current: FileState, target: FileState, changes: &[&FileChange]) -> Self {
        // A command may have made the path a hard link to a file that must not change.
        let kept_links = |change: &&FileChange| {
            change.flags.linked
                || matches!(
                    change.origin,
                    ChangeOrigin::Exact | ChangeOrigin::Merged | ChangeOrigin::Restored
                )
        };
        Self {
            path: path.into(),
            current,
            target,
            is_merged: false,
            source: None,
            keeps_links: changes.iter().all(kept_links),
            group: git_dir_of(path).map(Path::to_owned),
            is_ignored: changes.iter().any(|change| change.flags.ignored),
            reverts: changes.iter().map(|change| change.seq).collect(),
        }
    }

    /// Gives up this step, and leaves its path as it is.
    fn leave(self, why: Obstacle) -> SkippedPath {
        SkippedPath { path: self.path, why, is_ignored: self.is_ignored, changes: self.reverts }
    }
}

impl SkippedPath {
    fn new(path: &Path, why: Obstacle, changes: &[&FileChange]) -> Self {
        RestoreStep::new(path, FileState::Absent, FileState::Absent, changes).leave(why)
    }
}

impl Listed for RestoreStep {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_ignored(&self) -> bool {
        self.is_ignored
    }
}

impl Listed for SkippedPath {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_ignored(&self) -> bool {
        self.is_ignored
    }
}

fn is_folder(state: &FileState) -> bool {
    matches!(state, FileState::Directory { .. })
}

/// Returns whether anything is at `path`. Nothing is if one of the folders above it is a link.
fn exists(path: &Path) -> bool {
    crate::system::files::has_real_parent(path) && path.symlink_metadata().is_ok()
}
