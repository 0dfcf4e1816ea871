//! Storing a file's contents and logging its change, for tracing and for scans alike.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fs, io};

use biu_events::{
    BlobHold, BlobId, CallId, ChangeFlags, ChangeOrigin, Event, FileState, LogError, Seq, copy_of,
};
use biu_replay::some_of;

use super::{RecordError, store_size};
use crate::journal::Journal;
use crate::system::Environment;
use crate::system::atomic_file::mode_of;
use crate::system::process::trace::is_open_for_writing;
use crate::workspace::coverage::{IgnoredPaths, TrackedFiles};
use crate::workspace::stored;
use crate::workspace::stored::{CaptureError, MAX_COMMAND_BYTES, Stamp};

/// A larger file counts towards its command's limit, and is not read again while its stamp stays.
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// How many of a command's files are synced before they change. A sync for every file would make a
/// checkout crawl, and most commands overwrite fewer than this.
const SYNCED_FILES_PER_COMMAND: u32 = 4;
const OWNER_READ: u32 = 0o400;
pub(super) const MAX_NAMED_PATHS: usize = 5;

/// The command, hook or call under which changes are logged.
pub(in crate::workspace) struct Author {
    /// The journal of the agent that made the call, which tags each record with that agent.
    pub(in crate::workspace) journal: Journal,
    pub(in crate::workspace) call: Option<CallId>,
    /// Whether this is a daemon that has outlived its call, and may be working for the user by now.
    pub(super) is_unsure: bool,
    /// How often each path has been logged for it.
    pub(super) times_logged: Mutex<HashMap<PathBuf, u32>>,
    /// The bytes of large files that count towards [`MAX_COMMAND_BYTES`] so far.
    large_bytes: AtomicU64,
    synced_files: AtomicU32,
}

impl Author {
    pub(in crate::workspace) fn new(journal: Journal, call: Option<CallId>) -> Arc<Self> {
        Arc::new(Self::sure(journal, call))
    }

    /// Returns the author for what this command's daemons do once its call has ended.
    pub(in crate::workspace) fn of_daemons(&self) -> Arc<Self> {
        Arc::new(Self { is_unsure: true, ..Self::sure(self.journal.clone(), self.call.clone()) })
    }

    /// Returns whether the file at `path` is more than can still be stored for this author.
    pub(in crate::workspace) fn cannot_keep(&self, path: &Path) -> bool {
        let Ok(file) = path.symlink_metadata() else { return false };
        let total = self.large_bytes.load(Ordering::Relaxed) + file.len();
        file.is_file()
            && file.len() > MAX_SMALL_FILE_BYTES
            && (stored::is_too_large(path, file.len()) || total > MAX_COMMAND_BYTES)
    }

    fn sure(journal: Journal, call: Option<CallId>) -> Self {
        Self {
            journal,
            call,
            is_unsure: false,
            times_logged: Mutex::default(),
            large_bytes: AtomicU64::new(0),
            synced_files: AtomicU32::new(0),
        }
    }
}

/// What stood at a path when it was looked at.
#[derive(Clone)]
pub(super) struct Seen {
    pub(super) state: FileState,
    pub(super) stamp: Option<Stamp>,
    pub(super) has_other_names: bool,
}

impl Seen {
    fn without_metadata(state: FileState) -> Self {
        Self { state, stamp: None, has_other_names: false }
    }

    pub(super) fn inode(&self) -> Option<u64> {
        self.stamp.map(|stamp| stamp.inode)
    }

    pub(super) fn differs_from(&self, later: &Self) -> bool {
        match (&self.state, &later.state) {
            (FileState::Uncaptured, _) | (_, FileState::Uncaptured) => self.stamp != later.stamp,
            (earlier, later) => earlier != later,
        }
    }
}

/// A change that is ready for the log.
pub(super) struct Change {
    pub(super) origin: ChangeOrigin,
    pub(super) path: PathBuf,
    pub(super) before: FileState,
    pub(super) after: FileState,
    pub(super) moved_from: Option<PathBuf>,
    pub(super) flags: ChangeFlags,
    /// What stood here is now at another covered path.
    pub(super) is_moved_away: bool,
}

/// Stores file contents and logs changes, and warns of what undo cannot bring back.
pub(super) struct ChangeLog {
    pub(super) env: Environment,
    pub(super) journal: Journal,
    ignored_paths: IgnoredPaths,
    tracked_files: Arc<TrackedFiles>,
    /// The large files that are stored, and that need not be read again while their stamps stay the
    /// same.
    large_files: HashMap<PathBuf, (Stamp, BlobId)>,
    /// Files that a command has made unreadable, as they were stored before that.
    unreadable_files: HashMap<PathBuf, (Stamp, BlobId)>,
    unsynced: Vec<BlobId>,
    /// The bytes that have been stored since the store's size was last measured.
    stored_bytes: u64,
    /// The paths that undo cannot bring back, and of which the user has yet to hear.
    losses: Vec<PathBuf>,
    /// Whether a traced loss has been reported at once, so that further ones wait for the next
    /// report.
    has_just_told: bool,
}

impl ChangeLog {
    pub(super) fn new(
        env: Environment,
        journal: Journal,
        tracked_files: Arc<TrackedFiles>,
    ) -> Self {
        Self {
            tracked_files,
            env,
            journal,
            ignored_paths: IgnoredPaths::default(),
            large_files: HashMap::new(),
            unreadable_files: HashMap::new(),
            unsynced: Vec::new(),
            stored_bytes: 0,
            losses: Vec::new(),
            has_just_told: false,
        }
    }

    /// Keeps `biu sessions gc` away from new blobs until the log names them.
    pub(super) fn hold_blobs(&self) -> BlobHold {
        self.journal.blobs().hold()
    }

    /// Stores what is at `path`. It fails only if the store does: what cannot be read is uncaptured.
    pub(super) fn capture(&mut self, path: &Path, author: &Author) -> io::Result<Seen> {
        let Ok(metadata) = stored::metadata_at(path) else {
            return Ok(Seen::without_metadata(FileState::Uncaptured));
        };
        let stamp = metadata.as_ref().map(Stamp::of);
        let store = || self.store(path, stamp.expect("a file has a stamp"), author);
        let state = match stored::state_of(path, metadata.as_ref(), store) {
            Ok(state) => state,
            Err(CaptureError::Store(cause)) => return Err(cause),
            Err(CaptureError::File(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(Seen::without_metadata(FileState::Absent));
            }
            Err(CaptureError::File(_)) => FileState::Uncaptured,
        };
        let has_other_names = metadata.is_some_and(|file| file.is_file() && file.nlink() > 1);
        Ok(Seen { state, stamp, has_other_names })
    }

    /// Works like [`Self::capture`], for the state that a command has left. Undo needs only to
    /// recognise that, so contents that the store has no room for are only hashed.
    pub(super) fn capture_result(&mut self, path: &Path, author: &Author) -> Seen {
        self.capture(path, author).unwrap_or_else(|_| Seen {
            stamp: fs::symlink_metadata(path).ok().as_ref().map(Stamp::of),
            ..Seen::without_metadata(stored::peek_at(path).unwrap_or(FileState::Uncaptured))
        })
    }

    /// Remembers the contents that were stored `before`, if `chmod` has since made the file
    /// unreadable.
    pub(super) fn note_possible_chmod(&mut self, path: &Path, before: &Seen) {
        if let (FileState::File { hash, .. }, Some(stamp)) = (&before.state, before.stamp)
            && path.symlink_metadata().is_ok_and(|now| mode_of(&now) & OWNER_READ == 0)
        {
            self.unreadable_files.insert(path.to_owned(), (stamp, *hash));
        }
    }

    fn store(
        &mut self,
        path: &Path,
        stamp: Stamp,
        author: &Author,
    ) -> Result<BlobId, CaptureError> {
        let blobs = self.journal.blobs();
        let is_large = stamp.size > MAX_SMALL_FILE_BYTES;
        if let Some((known, id)) = self.large_files.get(path)
            && *known == stamp
            && blobs.packed_files(*id).iter().all(|file| file.exists())
        {
            return Ok(*id);
        }
        if let Some((known, id)) = self.unreadable_files.get(path)
            && *known == (Stamp { ctime: known.ctime, ..stamp })
        {
            return Ok(*id);
        }
        if is_large
            && author.large_bytes.fetch_add(stamp.size, Ordering::Relaxed) + stamp.size
                > MAX_COMMAND_BYTES
        {
            return Err(CaptureError::File(io::ErrorKind::QuotaExceeded.into()));
        }
        // A writer who has mapped the file into memory can change it and leave its stamp alone.
        let is_stamp_trusted = is_large
            && !stamp.is_racy(SystemTime::now())
            && is_open_for_writing(path) == Some(false);
        let id = stored::capture(path, blobs)?;
        self.unsynced.push(id);
        self.stored_bytes += stamp.size;
        if is_stamp_trusted {
            self.large_files.insert(path.to_owned(), (stamp, id));
        }
        Ok(id)
    }

    /// Syncs the stored copy of `before` and the log, for the first few files of a command. Call it
    /// once `before` is logged, when the stored copy is about to be the only one.
    pub(super) fn sync_first_files(
        &self,
        before: &Seen,
        author: &Author,
    ) -> Result<(), RecordError> {
        if let FileState::File { hash, .. } = before.state
            && self.journal.scratch().is_none()
            && author.synced_files.fetch_add(1, Ordering::Relaxed) < SYNCED_FILES_PER_COMMAND
        {
            stored::sync(&[hash], self.journal.blobs())?;
            self.journal.sync()?;
        }
        Ok(())
    }

    pub(super) fn is_ignored(&mut self, path: &Path) -> bool {
        let cwd = self.env.cwd();
        let is_ignored = match copy_of(path) {
            None => self.ignored_paths.contains(path, &cwd),
            Some(copy) => {
                // The project ignores all of a copy, so there the copy's own rules count.
                let own_cwd = self.env.twin_in(copy, &cwd).filter(|it| path.starts_with(it));
                let top = own_cwd.as_deref().unwrap_or(copy);
                // An ignored path may not be merged, so it matters here that git never ignores what it tracks.
                self.ignored_paths.contains(path, top) && !self.tracked_files.has(path)
            }
        };
        if path.ends_with(".gitignore") {
            self.ignored_paths.forget();
        }
        is_ignored
    }

    /// Logs a change under `author`, and returns its sequence number.
    pub(super) fn commit(&mut self, author: &Author, mut change: Change) -> Result<Seq, LogError> {
        change.flags.ignored = self.is_ignored(&change.path);
        change.flags.unsure |= author.is_unsure;
        if change.before == FileState::Absent {
            let turn_began = self.journal.read(|state| state.turn_began);
            self.tracked_files.note_new_file(&change.path, turn_began.into());
        }
        let is_lost =
            change.before == FileState::Uncaptured && !change.is_moved_away && !change.flags.unsure;
        let seq = author.journal.commit(Event::FileChanged {
            call: author.call.clone(),
            origin: change.origin,
            path: change.path.clone().into(),
            before: change.before,
            after: change.after,
            moved_from: change.moved_from.map(Into::into),
            reverts: Vec::new(),
            flags: change.flags,
        })?;
        if is_lost {
            self.losses.push(change.path);
            // The user hears of a traced command's first loss at once, and of the rest at its end.
            if change.origin == ChangeOrigin::Traced && !self.has_just_told {
                self.tell_of_losses()?;
                self.has_just_told = true;
            }
        }
        Ok(seq)
    }

    /// Logs that earlier `changes` have turned out to be unsure, or sure.
    pub(super) fn reassess(&self, changes: Vec<Seq>, unsure: bool) -> Result<(), LogError> {
        if !changes.is_empty() {
            self.journal.commit(Event::ChangesReassessed { changes, unsure })?;
        }
        Ok(())
    }

    /// Warns of the changes since the last warning that undo cannot take back.
    pub(super) fn tell_of_losses(&mut self) -> Result<(), LogError> {
        self.has_just_told = false;
        if self.losses.is_empty() {
            return Ok(());
        }
        let mut losses = std::mem::take(&mut self.losses);
        losses.sort();
        let paths = some_of(losses.iter().map(PathBuf::as_path), MAX_NAMED_PATHS, &self.env.cwd());
        self.warn(format!(
            "a command changed or deleted what was too large or unreadable to be stored, so undo cannot bring it back: {paths}"
        ))
    }

    pub(super) fn warn(&self, message: String) -> Result<(), LogError> {
        self.journal.commit(Event::WarningRaised { message })?;
        Ok(())
    }

    pub(super) fn note_stored(&mut self, bytes: u64) {
        self.stored_bytes += bytes;
    }

    /// Syncs the blobs of the turn, and warns if the store has grown large.
    pub(super) fn end_turn(&mut self) -> Result<(), LogError> {
        // A command may have changed the ignore rules.
        self.ignored_paths.forget();
        let unsynced = std::mem::take(&mut self.unsynced);
        if self.journal.scratch().is_some() {
            return Ok(());
        }
        // A blob that cannot be synced has been removed, which a restore reports if it needs that one.
        let _ = stored::sync(&unsynced, self.journal.blobs());
        match store_size::warning(&self.env, &mut self.stored_bytes) {
            Some(message) => self.warn(message),
            None => Ok(()),
        }
    }
}
