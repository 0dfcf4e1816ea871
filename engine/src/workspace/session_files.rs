//! One session's working directory, with its edit lock and its record of changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use biu_events::{BlobStore, CallId, Event, LogError};

use super::change::write_recorded;
use super::coverage::TrackedFiles;
use super::edit_lock::EditLock;
use super::hard_links::HardLinks;
use super::record::{Presence, Recorder, note_head};
use super::{ChangeError, FileWrite, PrivateCopy};
use crate::git::worktree;
use crate::journal::Journal;
use crate::system::process::Supervisor;
use crate::system::{Environment, blocking, lock};

/// A session's access to the user's files. Edits, commands and restores go through it.
#[derive(Clone)]
pub(crate) struct Workspace {
    /// The environment, whose working directory is the one in the log. That holds for its clones
    /// too.
    pub(super) env: Environment,
    pub(super) journal: Journal,
    pub(super) supervisor: Supervisor,
    pub(super) recorder: Arc<Mutex<Recorder>>,
    pub(super) tracked_files: Arc<TrackedFiles>,
    pub(super) presence: Arc<Presence>,
    /// Whether any command has been watched. Until then, a turn has nothing to bring up to date.
    pub(super) has_watched: Arc<AtomicBool>,
    /// For a private copy, this is the folder that it is a copy of.
    pub(super) source: Option<PathBuf>,
}

/// The right to change some files. No other edit or restore, of any session, has it meanwhile.
pub(crate) struct FileEditor<'a> {
    workspace: &'a Workspace,
    _lock: EditLock,
}

impl Workspace {
    pub(crate) fn new(env: Environment, journal: Journal) -> Self {
        let env = env.following(journal.cwd());
        let tracked_files = Arc::new(TrackedFiles::new(env.clone()));
        let presence = Arc::new(Presence::new(&env));
        Self {
            recorder: Recorder::new(&env, &journal, &tracked_files, &presence),
            supervisor: Supervisor::new(journal.log_folder()),
            has_watched: Arc::default(),
            source: None,
            env,
            journal,
            tracked_files,
            presence,
        }
    }

    /// Returns the workspace of an agent that works in `copy`. It shares this one's record of changes, and has
    /// processes of its own.
    pub(crate) fn in_copy(&self, copy: &PrivateCopy) -> Self {
        Self {
            env: self.env.in_copy(&copy.cwd),
            source: Some(copy.source.clone()),
            supervisor: Supervisor::new(self.journal.log_folder()),
            ..self.clone()
        }
    }

    /// Returns the environment for everything that runs in this workspace.
    pub(crate) fn env(&self) -> &Environment {
        &self.env
    }

    pub(crate) fn blobs(&self) -> &BlobStore {
        self.journal.blobs()
    }

    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    /// Returns the working directory, which is the project or one of its worktrees. The path has no
    /// symlinks in it.
    pub(crate) fn cwd(&self) -> Arc<Path> {
        self.env.cwd()
    }

    /// Moves the session to the project or to one of its worktrees, by logging that.
    pub(crate) fn move_to(&self, folder: &Path) -> Result<(), LogError> {
        let logged =
            self.journal.read(|state| state.worktree.as_ref().map(|(path, _)| path.to_path_buf()));
        if folder == logged.as_deref().unwrap_or(self.env.project()) {
            return Ok(());
        }
        let event = if folder == self.env.project() {
            Event::WorktreeLeft
        } else {
            Event::WorktreeEntered { path: folder.into(), branch: worktree::branch_at(folder) }
        };
        self.journal.commit(event)?;
        Ok(())
    }

    /// Waits until nobody else is changing the files at these real paths.
    pub(crate) fn edit(&self, paths: &[&Path]) -> FileEditor<'_> {
        FileEditor { workspace: self, _lock: EditLock::take(paths, &self.env) }
    }

    /// Returns the files at any depth in `folder` that git tracks.
    pub(crate) fn tracked_below(&self, folder: &Path) -> BTreeSet<PathBuf> {
        self.tracked_files.below(folder)
    }

    /// Logs what the commands of a crashed session changed, inside the turn that the crash cut short.
    pub(crate) fn recover(&self) -> Result<(), LogError> {
        // Taking the recorder does the recovery.
        let _recorder = self.recorder()?;
        Ok(())
    }

    /// Logs what running commands have changed so far.
    pub(crate) fn catch_up(&self) -> Result<(), LogError> {
        self.recorder()?.catch_up()
    }

    /// Logs what background tasks have changed so far, so that it is no part of the turn that
    /// begins.
    pub(crate) async fn begin_turn(self: &Arc<Self>) -> Result<(), LogError> {
        // This run may have started in another folder than the one that the log names.
        self.move_to(&self.cwd())?;
        self.if_watched(|workspace| workspace.recorder()?.begin_turn()).await
    }

    /// Logs what commands have changed so far, and makes the turn's stored copies survive a power
    /// cut.
    pub(crate) async fn end_turn(self: &Arc<Self>) -> Result<(), LogError> {
        self.if_watched(|workspace| workspace.recorder()?.end_turn()).await
    }

    /// Stops recording for this conversation, whose commands have been ended. Any daemon that they
    /// have left goes on untraced.
    pub(crate) async fn release(self: &Arc<Self>) -> Result<(), LogError> {
        self.if_watched(|workspace| {
            workspace.supervisor.release();
            workspace.recorder()?.end_turn()
        })
        .await
    }

    /// Runs `work` on a blocking thread, unless no command has been watched yet.
    async fn if_watched(
        self: &Arc<Self>,
        work: fn(&Self) -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        if !self.has_watched.load(Ordering::Relaxed) {
            return Ok(());
        }
        let workspace = self.clone();
        blocking(move || work(&workspace)).await
    }

    /// Locks the recorder, and first logs anything that a crash left unlogged. While it is locked,
    /// no traced command of this session can start to change a covered file.
    pub(super) fn recorder(&self) -> Result<MutexGuard<'_, Recorder>, LogError> {
        let mut recorder = lock(&self.recorder);
        recorder.recover()?;
        Ok(recorder)
    }
}

impl FileEditor<'_> {
    /// Makes the change, and logs it in `journal`, which is the editing agent's.
    pub(crate) fn write(
        &self,
        journal: &Journal,
        call: &CallId,
        change: &FileWrite,
    ) -> Result<(), ChangeError> {
        let workspace = self.workspace;
        let path = change.path;
        let _at_work = workspace.presence.enter(&[workspace.cwd().to_path_buf()]);
        let mut recorder = workspace.recorder()?;
        note_head(&workspace.journal, path)?;
        let other_names = HardLinks::default().other_names(path, &[workspace.cwd().to_path_buf()]);
        recorder
            .around_edit(path, |flags| write_recorded(journal, call, change, &other_names, flags))?
    }
}
