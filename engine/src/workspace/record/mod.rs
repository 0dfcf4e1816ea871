//! Getting the changes of commands into the log, each under the call that made it.
//!
//! `open_paths` follows a traced path from the call that touches it to its final state. `scans` keeps
//! the sequence of scans unbroken, and `attribution` says whose work each observed change is.
//! `recovery` finishes both after a crash. All of them write through `change_log`.

mod attribution;
mod change_log;
mod moves;
mod open_path;
mod open_paths;
mod presence;
mod recovery;
mod scans;
mod store_size;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

pub(super) use attribution::Run;
use biu_events::{ChangeFlags, Event, LogError};
pub(super) use change_log::Author;
use change_log::ChangeLog;
pub(super) use moves::Move;
pub(super) use open_path::{Awaited, Touch};
use open_paths::OpenPaths;
pub(super) use presence::{AtWork, Presence};
use scans::Scans;
pub(crate) use store_size::{LARGE_STORE_BYTES, forget_store_size};
use tokio_util::sync::CancellationToken;

use super::coverage::TrackedFiles;
use crate::git::Repository;
use crate::journal::Journal;
use crate::system::process::trace::ReleasedCall;
use crate::system::{Environment, lock};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error("the files cannot be saved for undo: {0}. Make room in ~/.biu/blobs")]
    Store(#[from] io::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

/// Records the changes of a session's commands. One lock guards all of it, so that tracing, scans,
/// edits and restores agree on the order of the changes to each path.
pub(super) struct Recorder {
    log: ChangeLog,
    open_paths: OpenPaths,
    scans: Scans,
    tracked_files: Arc<TrackedFiles>,
    /// A handle to this recorder, for the thread that follows the open paths.
    itself: Weak<Mutex<Self>>,
}

impl Recorder {
    pub(super) fn new(
        env: &Environment,
        journal: &Journal,
        tracked_files: &Arc<TrackedFiles>,
        presence: &Arc<Presence>,
    ) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|itself| {
            Mutex::new(Self {
                log: ChangeLog::new(env.clone(), journal.clone(), tracked_files.clone()),
                open_paths: OpenPaths::default(),
                scans: Scans::new(tracked_files.clone(), presence.clone()),
                tracked_files: tracked_files.clone(),
                itself: itself.clone(),
            })
        })
    }

    /// Stores and logs what is at a path, before a traced call changes it.
    pub(super) fn touch(
        &mut self,
        author: &Arc<Author>,
        touch: Touch,
        call: ReleasedCall,
    ) -> Result<(), RecordError> {
        let _hold = self.log.hold_blobs();
        self.follow_file_events();
        self.open_paths.touch(author, touch, call, &mut self.log, &mut self.scans)
    }

    /// Stores and logs both ends of a rename before it happens, with everything in a folder that is
    /// renamed.
    pub(super) fn touch_move(
        &mut self,
        author: &Arc<Author>,
        to_move: &Move,
        call: ReleasedCall,
    ) -> Result<(), RecordError> {
        let _hold = self.log.hold_blobs();
        self.follow_file_events();
        for touch in to_move.touches(&self.tracked_files) {
            self.open_paths.touch(author, touch, call, &mut self.log, &mut self.scans)?;
        }
        Ok(())
    }

    /// Stops following the paths in a folder that has turned out to be a cache.
    pub(super) fn close_below(&mut self, folder: &Path) -> Result<(), LogError> {
        let _hold = self.log.hold_blobs();
        self.open_paths.close_below(folder, &mut self.log)
    }

    /// Logs all that a command has changed so far. Its processes may still be running.
    pub(super) fn catch_up_with(&mut self, author: &Arc<Author>) -> Result<(), LogError> {
        let _hold = self.log.hold_blobs();
        self.open_paths.catch_up(Some(author), &mut self.log)?;
        self.log.tell_of_losses()
    }

    /// Logs the rest of a command's changes, once the last of its processes has ended.
    pub(super) fn finish(&mut self, author: &Arc<Author>) -> Result<(), LogError> {
        let _hold = self.log.hold_blobs();
        self.open_paths.finish(author, &mut self.log)?;
        self.log.tell_of_losses()
    }

    /// Scans, so that what `run` changes from now on can be found.
    pub(super) fn begin_run(
        &mut self,
        run: &Arc<Run>,
        roots: &[PathBuf],
        cancel: &CancellationToken,
    ) -> Result<(), RecordError> {
        let _hold = self.log.hold_blobs();
        self.scans.begin(run, roots, cancel, &mut self.log)
    }

    /// Scans again, unless another scan has already seen the end of `run`.
    pub(super) fn end_run(&mut self, run: &Arc<Run>) -> Result<(), LogError> {
        let _hold = self.log.hold_blobs();
        self.scans.end(run, &mut self.log)?;
        self.log.tell_of_losses()
    }

    /// Logs what all running commands have changed so far.
    pub(super) fn catch_up(&mut self) -> Result<(), LogError> {
        if self.open_paths.is_empty() && !self.scans.is_open() {
            return self.log.tell_of_losses();
        }
        let _hold = self.log.hold_blobs();
        self.open_paths.catch_up(None, &mut self.log)?;
        self.scans.catch_up(&mut self.log)?;
        self.log.tell_of_losses()
    }

    pub(super) fn begin_turn(&mut self) -> Result<(), LogError> {
        self.catch_up()?;
        self.open_paths.renew()
    }

    pub(super) fn end_turn(&mut self) -> Result<(), LogError> {
        self.catch_up()?;
        self.log.end_turn()
    }

    /// Runs an edit of `path`, after logging what commands have done to that file until now.
    pub(super) fn around_edit<T>(
        &mut self,
        path: &Path,
        edit: impl FnOnce(ChangeFlags) -> T,
    ) -> Result<T, LogError> {
        let set_aside = self.open_paths.set_aside(path, &mut self.log)?;
        if self.scans.is_open()
            && let Some(state) = super::stored::state_found_at(path, self.log.journal.blobs())
        {
            self.scans.catch_up_with_path(path, &state, &mut self.log)?;
        }
        let flags = ChangeFlags { ignored: self.log.is_ignored(path), ..ChangeFlags::default() };
        let edited = edit(flags);
        if let Some(open) = set_aside {
            self.open_paths.take_up(path, open, &mut self.log)?;
        }
        Ok(edited)
    }

    /// Logs what the commands of an earlier process changed and it did not live to log.
    pub(super) fn recover(&mut self) -> Result<(), LogError> {
        recovery::recover(&mut self.log, &mut self.scans)
    }

    /// Starts the thread that logs each open path soon after its command is done with it.
    fn follow_file_events(&mut self) {
        let Some(wait) = self.open_paths.start_listening() else { return };
        let recorder = self.itself.clone();
        let follow = move || {
            while let Some(pause) = recorder.upgrade().and_then(|it| lock(&it).log_what_is_due()) {
                wait(pause);
            }
        };
        // Without the thread, each path is still logged when its command ends.
        let _ = std::thread::Builder::new().spawn(follow);
    }

    /// Logs the next open path if it is due. Returns how long to wait before looking again, or
    /// `None` when the thread is to end.
    fn log_what_is_due(&mut self) -> Option<Duration> {
        if self.open_paths.has_due() {
            let _hold = self.log.hold_blobs();
            // A path that cannot be logged stays open, and the command's end reports the failure.
            let _ = self.open_paths.settle_next(&mut self.log);
        }
        self.open_paths.next_pause()
    }
}

/// Logs where HEAD is in the repository around `path`, if it has moved.
pub(super) fn note_head(journal: &Journal, path: &Path) -> Result<(), LogError> {
    let Some(repository) = Repository::around(path) else { return Ok(()) };
    let Some(head) = repository.head() else { return Ok(()) };
    let repository = repository.work_tree().into();
    journal.commit_from(|state| {
        (state.heads.get(&repository) != Some(&head))
            .then_some(Event::HeadSeen { repository, head })
    })?;
    Ok(())
}

/// Warns that a command has deleted a cache. Python makes `__pycache__` again by itself, so that is
/// not worth a warning. Nor is a worktree's, which came from the project.
pub(super) fn tell_of_deleted_cache(
    journal: &Journal,
    cache: &Path,
    env: &Environment,
) -> Result<(), LogError> {
    if cache.ends_with("__pycache__") || cache.starts_with(env.worktrees()) {
        return Ok(());
    }
    let name = biu_replay::shown(cache, &env.cwd());
    let message = format!("a command deleted the cache {name}, which undo does not bring back");
    journal.commit(Event::WarningRaised { message })?;
    Ok(())
}
