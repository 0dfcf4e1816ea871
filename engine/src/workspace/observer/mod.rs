//! Finding what commands change: a snapshot before them, and a comparison when they end.

mod attribution;
mod caveats;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use biu_events::{BlobHold, BlobId, CallId, ChangeOrigin, Event, FileState, LogError};
use biu_replay::OpenSnapshot;
use caveats::Caveats;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Repository;
use super::scan::{Difference, Scan, Scanner};
use crate::journal::Journal;
use crate::process::Supervisor;
use crate::{Environment, blocking, lock};

pub(crate) struct Observer {
    journal: Journal,
    supervisor: Supervisor,
    env: Environment,
    /// Made at the first scan.
    scanning: OnceLock<Mutex<Scanning>>,
    /// Shared with each open watch.
    watchers: Arc<()>,
}

struct Scanning {
    scanner: Scanner,
    caveats: Caveats,
    /// No log keeps the blobs that an unlogged session shares with the others.
    _hold: Option<BlobHold>,
}

pub(crate) struct WatchRequest {
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) call: Option<CallId>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancel: CancellationToken,
}

/// While one is open, every change in the working directories counts as the agent's.
#[must_use]
pub(crate) struct Watch {
    observer: Arc<Observer>,
    _counted: Arc<()>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ObserveError {
    #[error("the files cannot be saved for undo: {0}. Make room in ~/.biu/blobs")]
    Store(#[from] io::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Watch {
    pub(crate) async fn end(self) -> Result<(), LogError> {
        let observer = self.observer.clone();
        drop(self);
        observer.settle().await
    }
}

impl Observer {
    pub(crate) fn new(journal: Journal, supervisor: Supervisor, env: Environment) -> Self {
        Self { journal, supervisor, env, scanning: OnceLock::new(), watchers: Arc::default() }
    }

    pub(crate) async fn watch(
        self: &Arc<Self>,
        request: WatchRequest,
    ) -> Result<Watch, ObserveError> {
        let observer = self.clone();
        blocking(move || observer.open(request)).await
    }

    /// [`Self::catch_up`], off the async thread.
    pub(crate) async fn settle(self: &Arc<Self>) -> Result<(), LogError> {
        let observer = self.clone();
        match self.journal.read(|state| state.open_snapshot.is_some()) {
            true => blocking(move || observer.catch_up()).await,
            false => Ok(()),
        }
    }

    /// Logs what commands have changed so far, those of a session that crashed too.
    pub(crate) fn catch_up(&self) -> Result<(), LogError> {
        if self.journal.read(|state| state.open_snapshot.is_none()) {
            return Ok(());
        }
        let _hold = self.journal.blobs().hold();
        let mut scanning = self.scanning();
        self.compare(&mut scanning)?;
        if !self.is_watched() {
            self.supervisor.note_end_in(None);
        }
        Ok(())
    }

    /// Logs where HEAD is in the repository around `path`, if it has moved.
    pub(crate) fn note_head(&self, path: &Path) -> Result<(), LogError> {
        let Some(repository) = Repository::around(path) else { return Ok(()) };
        let Some(head) = repository.head() else { return Ok(()) };
        let repository = repository.work_tree().into();
        let committed = self.journal.commit_from(|state| {
            (state.heads.get(&repository) != Some(&head))
                .then_some(Event::HeadSeen { repository, head })
        });
        committed.map(drop)
    }

    fn is_watched(&self) -> bool {
        Arc::strong_count(&self.watchers) > 1
    }

    fn scanning(&self) -> MutexGuard<'_, Scanning> {
        lock(self.scanning.get_or_init(|| {
            let (blobs, scratch) = (self.journal.blobs(), self.journal.scratch());
            Mutex::new(Scanning {
                scanner: Scanner::new(&self.env, blobs.clone(), scratch),
                caveats: Caveats::new(&self.env.cwd()),
                _hold: scratch.map(|_| blobs.hold()),
            })
        }))
    }

    fn open(self: Arc<Self>, request: WatchRequest) -> Result<Watch, ObserveError> {
        let WatchRequest { roots, call, timeout, cancel } = request;
        let _hold = self.journal.blobs().hold();
        let mut scanning = self.scanning();
        self.compare(&mut scanning)?;
        let scan = scanning.scanner.baseline(&roots, &cancel)?;
        if !cancel.is_cancelled() {
            self.warn(scanning.caveats.of_gaps(&scan))?;
        }
        self.note_heads(&scan)?;
        self.supervisor.note_end_in(Some(&self.journal.own_id()));
        // A background task has no end in sight.
        let deadline =
            timeout.filter(|_| !self.is_watched()).map(|timeout| Timestamp::now() + timeout);
        self.journal.commit_synced(Event::SnapshotTaken {
            manifest: scan.manifest,
            call,
            deadline,
        })?;
        Ok(Watch { observer: self.clone(), _counted: self.watchers.clone() })
    }

    fn compare(&self, scanning: &mut Scanning) -> Result<(), LogError> {
        let Some(open) = self.journal.read(|state| state.open_snapshot.clone()) else {
            return Ok(());
        };
        let crash_end = (open.log != Some(self.journal.own_id()))
            .then(|| attribution::end_of_commands(&open, &self.env));
        let (scan, found) = match scanning.scanner.compare(open.manifest) {
            Ok(compared) => compared,
            Err(cause) => return self.give_up(&open, &cause),
        };
        let changes = attribution::agents_share(found, &open, crash_end, &self.journal, &self.env);
        self.warn(scanning.caveats.of_losses(&changes))?;
        if crash_end.is_none() {
            self.warn(scanning.caveats.of_gaps(&scan))?;
            self.warn(scanning.caveats.of_ignored_folders(&scan, open.taken.into()))?;
        }
        let is_changed = !changes.is_empty() || !open.known.is_empty();
        changes.into_iter().try_for_each(|change| self.record(change, &open))?;
        self.note_heads(&scan)?;
        self.move_on(scan.is_stored.then_some(scan.manifest), open, is_changed)
    }

    /// Without a `manifest`, a snapshot that is still needed stays open.
    fn move_on(
        &self,
        manifest: Option<BlobId>,
        open: OpenSnapshot,
        is_changed: bool,
    ) -> Result<(), LogError> {
        let event = match (self.is_watched(), manifest) {
            (true, Some(manifest)) if manifest != open.manifest || is_changed => {
                Event::SnapshotTaken { manifest, call: open.call, deadline: None }
            }
            (true, _) => return Ok(()),
            (false, _) => Event::SnapshotClosed { manifest },
        };
        self.journal.commit(event).map(drop)
    }

    /// The log then says that something unknown has changed, so that no restore claims success.
    fn give_up(&self, open: &OpenSnapshot, cause: &io::Error) -> Result<(), LogError> {
        self.warn([format!(
            "what a command changed cannot be found, so undo does not cover it: {cause}"
        )])?;
        let (before, after) = (FileState::Uncaptured, FileState::Uncaptured);
        self.record(Difference::new(self.env.cwd().to_path_buf(), before, after), open)?;
        self.journal.commit(Event::SnapshotClosed { manifest: None }).map(drop)
    }

    fn record(&self, change: Difference, open: &OpenSnapshot) -> Result<(), LogError> {
        let event = Event::FileChanged {
            call: open.call.clone(),
            origin: ChangeOrigin::Observed,
            path: change.path.into(),
            before: change.before,
            after: change.after,
            moved_from: change.moved_from.map(|source| source.path.into()),
            reverts: Vec::new(),
        };
        self.journal.commit(event).map(drop)
    }

    fn note_heads(&self, scan: &Scan) -> Result<(), LogError> {
        let cwd = self.env.cwd();
        let mut places = scan.repositories.iter().map(|path| &**path).chain([&*cwd]);
        places.try_for_each(|place| self.note_head(place))
    }

    fn warn(&self, messages: impl IntoIterator<Item = String>) -> Result<(), LogError> {
        let warn = |message| self.journal.commit(Event::WarningRaised { message }).map(drop);
        messages.into_iter().try_for_each(warn)
    }
}
