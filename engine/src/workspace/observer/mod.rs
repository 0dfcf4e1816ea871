//! Finding what commands change: a snapshot before them, and a comparison when they end.

mod attribution;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use biu_events::{BlobHold, BlobId, CallId, ChangeOrigin, Event, FileState, LogError};
use biu_replay::OpenSnapshot;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::scan::{Difference, Gap, Scan, Scanner};
use super::{Repository, some_of};
use crate::journal::Journal;
use crate::process::Supervisor;
use crate::{Environment, blocking, lock};

const MAX_NAMED_PATHS: usize = 5;

pub(crate) struct Observer {
    journal: Journal,
    supervisor: Supervisor,
    env: Environment,
    /// Made at the first scan.
    scanning: Mutex<Option<Scanning>>,
    /// Shared with each open watch.
    watchers: Arc<()>,
}

struct Scanning {
    scanner: Scanner,
    announced: BTreeSet<Gap>,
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
        Self { journal, supervisor, env, scanning: Mutex::default(), watchers: Arc::default() }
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
        let (_hold, mut scanning) = (self.journal.blobs().hold(), self.scanning());
        self.compare(scanning.as_mut().expect("it has just been made"))?;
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

    fn scanning(&self) -> MutexGuard<'_, Option<Scanning>> {
        let (mut scanning, blobs, scratch) =
            (lock(&self.scanning), self.journal.blobs(), self.journal.scratch());
        scanning.get_or_insert_with(|| Scanning {
            scanner: Scanner::new(&self.env, blobs.clone(), scratch),
            announced: BTreeSet::new(),
            _hold: scratch.map(|_| blobs.hold()),
        });
        scanning
    }

    fn open(self: Arc<Self>, request: WatchRequest) -> Result<Watch, ObserveError> {
        let WatchRequest { roots, call, timeout, cancel } = request;
        let (_hold, mut scanning) = (self.journal.blobs().hold(), self.scanning());
        let scanning = scanning.as_mut().expect("it has just been made");
        self.compare(scanning)?;
        let scan = scanning.scanner.baseline(&roots, &cancel)?;
        if !cancel.is_cancelled() {
            self.announce_gaps(&scan, scanning)?;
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
        self.announce_losses(&changes)?;
        let is_changed = !changes.is_empty() || !open.known.is_empty();
        changes.into_iter().try_for_each(|change| self.record(change, &open))?;
        self.note_heads(&scan)?;
        self.move_on(scan.manifest, open, is_changed)
    }

    fn move_on(
        &self,
        manifest: BlobId,
        open: OpenSnapshot,
        is_changed: bool,
    ) -> Result<(), LogError> {
        let event = match self.is_watched() {
            true if manifest == open.manifest && !is_changed => return Ok(()),
            true => Event::SnapshotTaken { manifest, call: open.call, deadline: None },
            false => Event::SnapshotClosed { manifest: Some(manifest) },
        };
        self.journal.commit(event).map(drop)
    }

    /// The log then says that something unknown has changed, so that no restore claims success.
    fn give_up(&self, open: &OpenSnapshot, cause: &io::Error) -> Result<(), LogError> {
        self.warn(format!(
            "what a command changed cannot be found, so undo does not cover it: {cause}"
        ))?;
        let (before, after) = (FileState::Uncaptured, FileState::Uncaptured);
        self.record(Difference { path: self.env.cwd().into(), before, after }, open)?;
        self.journal.commit(Event::SnapshotClosed { manifest: None }).map(drop)
    }

    fn record(
        &self,
        Difference { path, before, after }: Difference,
        open: &OpenSnapshot,
    ) -> Result<(), LogError> {
        let (call, origin, path) = (open.call.clone(), ChangeOrigin::Observed, path.into());
        self.journal
            .commit(Event::FileChanged { call, origin, path, before, after, reverts: Vec::new() })
            .map(drop)
    }

    fn note_heads(&self, scan: &Scan) -> Result<(), LogError> {
        let mut places = scan.repositories.iter().map(|path| &**path).chain([self.env.cwd()]);
        places.try_for_each(|place| self.note_head(place))
    }

    fn announce_gaps(&self, scan: &Scan, scanning: &mut Scanning) -> Result<(), LogError> {
        for (gap, paths) in scan.gaps.iter().filter(|(gap, _)| scanning.announced.insert(**gap)) {
            let paths = some_of(paths.iter().map(|path| &**path), MAX_NAMED_PATHS, self.env.cwd());
            self.warn(format!(
                "{}, so undo does not cover what commands do to {paths}",
                gap.in_words()
            ))?;
        }
        Ok(())
    }

    fn announce_losses(&self, changes: &[Difference]) -> Result<(), LogError> {
        let lost = changes
            .iter()
            .filter(|c| c.before == FileState::Uncaptured && c.after == FileState::Absent);
        match some_of(lost.map(|change| &*change.path), MAX_NAMED_PATHS, self.env.cwd()) {
            paths if paths.is_empty() => Ok(()),
            paths => self.warn(format!(
                "a command deleted what was not captured, so undo cannot bring it back: {paths}"
            )),
        }
    }

    fn warn(&self, message: String) -> Result<(), LogError> {
        self.journal.commit(Event::WarningRaised { message }).map(drop)
    }
}
