//! Capturing the working directories, for the commands that tracing cannot follow. A file is read
//! only when its stamp has changed.
//!
//! Source files come first and have no time limit. Ignored files and `.git` get what room is left.

mod diff;
mod manifest;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use biu_events::copy_of;
use biu_events::{BlobId, FileState};
pub(super) use diff::Difference;
pub(crate) use manifest::blobs_below;
use manifest::{Manifests, Node};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;
use walk::{Folder, Place, Walk};

use super::coverage::{RuleFiles, TrackedFiles, excluded_folders};
use super::stored;
use super::stored::{CaptureError, capture};
use crate::journal::Journal;
use crate::system::Environment;

/// The most bytes of files that one scan covers.
const MAX_BYTES: u64 = 2 << 30;
/// The time allowed for listing the ignored folders, and again for storing the ignored files.
const MAX_TIME_FOR_IGNORED: Duration = Duration::from_secs(5);
const MAX_THREADS: usize = 8;

/// Why undo does not cover a path that the user would expect it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    Limit,
    Time,
    TooLarge,
    Unreadable,
}

impl Gap {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Limit => {
                "the scan stopped at its limit of 500,000 files (100,000 in one folder) or 2 GiB"
            }
            Self::Time => "the scan ran out of time for ignored files",
            Self::TooLarge => "files over 1 GiB are not stored",
            Self::Unreadable => "some paths cannot be read or stored",
        }
    }
}

/// The result of one scan.
pub(super) struct Scan {
    pub(super) manifest: BlobId,
    /// Whether everything is in the blob store. It is false only after a comparison that found no
    /// room there, and `manifest` is then only in memory.
    pub(super) is_stored: bool,
    pub(super) stored_bytes: u64,
    pub(super) gaps: BTreeMap<Gap, Vec<PathBuf>>,
    pub(super) repositories: Vec<PathBuf>,
    /// The caches that were not entered, each with its mtime. That shows only whether its direct
    /// entries have come or gone.
    pub(super) caches: Vec<(PathBuf, SystemTime)>,
}

/// Takes a session's scans, and remembers the last so that unchanged files need not be read.
pub(super) struct Scanner {
    manifests: Manifests,
    rule_files: RuleFiles,
    tracked_files: Arc<TrackedFiles>,
    never_scanned: Vec<PathBuf>,
    /// The top manifest of the last scan.
    last: Option<BlobId>,
    /// The file that names a manifest of this project, for the next process to start from.
    pointer: PathBuf,
    /// Whether the blobs will outlive the session.
    is_lasting: bool,
    unsynced: Vec<BlobId>,
    /// Whether the scan that is under way has been able to store everything.
    is_stored: bool,
    /// How much the scan that is under way has stored.
    stored_bytes: u64,
    /// Keeps garbage collection away during an unlogged session, whose blobs no log names.
    _hold: Option<biu_events::BlobHold>,
}

impl Scanner {
    pub(super) fn new(
        env: &Environment,
        journal: &Journal,
        tracked_files: Arc<TrackedFiles>,
    ) -> Self {
        let project = BlobId::of(env.project().as_os_str().as_encoded_bytes());
        Self {
            manifests: Manifests { blobs: journal.blobs().clone(), in_memory: HashMap::new() },
            rule_files: RuleFiles::default(),
            tracked_files,
            never_scanned: excluded_folders(env, journal),
            last: None,
            pointer: pointers(env).join(project.to_string()),
            is_lasting: journal.scratch().is_none(),
            unsynced: Vec::new(),
            is_stored: true,
            stored_bytes: 0,
            _hold: journal.scratch().map(|_| journal.blobs().hold()),
        }
    }

    /// Scans `roots` before a command, when there is no open scan to compare with.
    pub(super) fn baseline(
        &mut self,
        roots: &[PathBuf],
        cancel: &CancellationToken,
    ) -> io::Result<Scan> {
        let blobs = &self.manifests.blobs;
        let is_there = |id: &BlobId| blobs.packed_files(*id).iter().all(|file| file.exists());
        // Someone may have emptied the store since.
        if self.last.take_if(|last| !is_there(last)).is_some() {
            self.manifests.in_memory.clear();
        }
        if self.last.is_none() {
            self.unsynced.retain(is_there);
        }
        self.scan(roots, self.last.or_else(|| read_pointer(&self.pointer)), false, cancel)
    }

    /// Scans what `baseline` covers and also `more_roots`. Returns the scan, and how it differs
    /// from `baseline`.
    pub(super) fn compare(
        &mut self,
        baseline: BlobId,
        more_roots: &[PathBuf],
    ) -> io::Result<(Scan, Vec<Difference>)> {
        let mut roots: Vec<_> =
            self.manifests.get(baseline)?.iter().map(|(root, _)| root.to_path_buf()).collect();
        for root in more_roots {
            if !roots.iter().any(|known| root.starts_with(known) && copy_of(known) == copy_of(root))
            {
                roots.push(root.clone());
            }
        }
        let scan = self.scan(&roots, Some(baseline), true, &CancellationToken::new())?;
        let differences = diff::between(baseline, scan.manifest, &self.manifests);
        if !scan.is_stored {
            // The next scan must not assume that the hashes in this one name stored blobs.
            self.last = None;
            self.manifests.in_memory = HashMap::new();
        }
        Ok((scan, differences?))
    }

    /// Makes sure that all that `scan` names is on the disk, because a command is about to rely on
    /// it.
    pub(super) fn sync(&mut self, scan: &Scan) -> io::Result<()> {
        if !scan.is_stored {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let unsynced = std::mem::take(&mut self.unsynced);
        if self.is_lasting {
            stored::sync(&unsynced, &self.manifests.blobs)?;
        }
        if self.is_lasting && read_pointer(&self.pointer) != Some(scan.manifest) {
            // The pointer only speeds up the next process, so a failure does no harm.
            let _ = write_pointer(&self.pointer, scan.manifest);
        }
        Ok(())
    }

    /// Returns the state of `path` in a scan, or `None` if that scan did not look there.
    pub(super) fn state_in(&self, manifest: BlobId, path: &Path) -> Option<FileState> {
        self.manifests.state_in(manifest, path)
    }

    fn scan(
        &mut self,
        roots: &[PathBuf],
        earlier: Option<BlobId>,
        is_comparison: bool,
        cancel: &CancellationToken,
    ) -> io::Result<Scan> {
        // Each scan has threads of its own, so that a long one holds up no other session's.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS)).build();
        self.is_stored = true;
        self.stored_bytes = 0;
        threads.map_err(io::Error::other)?.install(|| {
            let walk = Walk {
                manifests: &self.manifests,
                rule_files: &self.rule_files,
                tracked_files: &self.tracked_files,
                clock: Clock::new(cancel),
                now: SystemTime::now(),
                passed_over: [roots, &self.never_scanned].concat(),
                is_comparison,
                entries_seen: 0.into(),
            };
            let mut folders = walk.run(roots, earlier);
            let vanished = self.capture_files(&mut folders, &Clock::new(cancel), is_comparison)?;
            self.store_manifests(folders, &vanished, is_comparison)
        })
    }

    /// Stores the new and changed files, and fills in their hashes. Source files go first, and
    /// smaller before larger ones, so that a limit costs the least. Returns the sorted places of
    /// the files that have vanished.
    fn capture_files(
        &mut self,
        folders: &mut [Folder],
        clock: &Clock,
        is_comparison: bool,
    ) -> io::Result<Vec<Place>> {
        let mut wanted: Vec<_> = (folders.iter().enumerate())
            .flat_map(|(index, folder)| folder.wanted.iter().map(move |file| (index, file)))
            .collect();
        wanted.sort_by_key(|(_, file)| (file.is_ignored, file.size));
        // What earlier scans have stored counts too, or each one would store as much again.
        let mut cached_source = 0;
        let mut cached_ignored = 0;
        if !is_comparison {
            for folder in folders.iter() {
                cached_source += folder.cached_source_bytes;
                cached_ignored += folder.cached_ignored_bytes;
            }
        }
        let mut bytes = cached_source;
        let with_totals = wanted.into_iter().map(|(index, file)| {
            bytes += file.size;
            (index, file, if file.is_ignored { bytes + cached_ignored } else { bytes })
        });
        let captured = with_totals.par_bridge().map(|(index, file, bytes)| {
            let path = folders[index].path.join(&*folders[index].entries[file.entry].0);
            let outcome = if !file.was_covered && bytes > MAX_BYTES {
                Err(Gap::Limit)
            } else if !file.was_covered && clock.is_up(file.is_ignored) {
                Err(Gap::Time)
            } else {
                Ok(capture(&path, &self.manifests.blobs))
            };
            ((index, file.entry), outcome, path)
        });
        let mut vanished = Vec::new();
        for ((index, entry), outcome, path) in captured.collect::<Vec<_>>() {
            let folder = &mut folders[index];
            match (outcome, &mut folder.entries[entry].1) {
                (Ok(Ok(id)), Node::File { hash, stamp, .. }) => {
                    *hash = Some(id);
                    self.unsynced.push(id);
                    self.stored_bytes += stamp.size;
                }
                (Ok(Err(CaptureError::Store(cause))), _) if !is_comparison => return Err(cause),
                (Ok(Err(CaptureError::Store(_))), Node::File { hash, .. }) => {
                    *hash = stored::identify(&path).ok();
                    self.is_stored = false;
                }
                (Ok(Err(CaptureError::File(cause))), _)
                    if cause.kind() == io::ErrorKind::NotFound =>
                {
                    vanished.push(Place { folder: index, entry });
                }
                (Ok(_), _) => folder.gaps.push((Gap::Unreadable, path)),
                (Err(gap), _) => folder.gaps.push((gap, path)),
            }
        }
        vanished.sort_unstable();
        Ok(vanished)
    }

    /// Stores a manifest for each folder that has changed, children first, and leaves out the
    /// `vanished` files.
    fn store_manifests(
        &mut self,
        mut folders: Vec<Folder>,
        vanished: &[Place],
        is_comparison: bool,
    ) -> io::Result<Scan> {
        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        let mut repositories = Vec::new();
        let mut caches = Vec::new();
        let mut in_memory = HashMap::new();
        let mut last = None;
        while let Some(folder) = folders.pop() {
            let Folder { path, place, mut entries, earlier, .. } = folder;
            let mut entry = 0;
            entries.retain(|_| {
                let entry_place = Place { folder: folders.len(), entry };
                entry += 1;
                vanished.binary_search(&entry_place).is_err()
            });
            let (id, listing) = match earlier.filter(|(_, listing)| **listing == entries) {
                Some(unchanged) => unchanged,
                None => {
                    let id = self.store(&serde_json::to_vec(&entries)?, is_comparison)?;
                    (id, Arc::new(entries))
                }
            };
            if let Some((_, Node::Folder { manifest, .. })) =
                folders.get_mut(place.folder).map(|parent| &mut parent.entries[place.entry])
            {
                *manifest = Some(id);
            }
            caches.extend(folder.caches);
            for (gap, path) in folder.gaps {
                gaps.entry(gap).or_default().push(path);
            }
            if folder.is_repository {
                repositories.push(path);
            }
            in_memory.insert(id, listing);
            last = Some(id);
        }
        for paths in gaps.values_mut() {
            paths.sort();
        }
        self.manifests.in_memory = in_memory;
        self.last = last;
        let manifest = last.expect("there is a top manifest");
        Ok(Scan {
            manifest,
            is_stored: self.is_stored,
            stored_bytes: self.stored_bytes,
            gaps,
            repositories,
            caches,
        })
    }

    /// Stores one manifest. A comparison goes on even if the store cannot take it.
    fn store(&mut self, listing: &[u8], is_comparison: bool) -> io::Result<BlobId> {
        match self.manifests.blobs.pack(listing) {
            Ok(id) => self.unsynced.push(id),
            Err(_) if is_comparison => self.is_stored = false,
            Err(cause) => return Err(cause),
        }
        Ok(BlobId::of(listing))
    }
}

/// Limits the time that is spent on what is ignored.
struct Clock {
    first_ignored: OnceLock<Instant>,
    cancel: CancellationToken,
}

impl Clock {
    fn new(cancel: &CancellationToken) -> Self {
        Self { first_ignored: OnceLock::new(), cancel: cancel.clone() }
    }

    /// Returns whether to skip the next file or folder. A source file is skipped only after an
    /// interrupt, and then no command runs.
    fn is_up(&self, is_ignored: bool) -> bool {
        let is_late =
            || self.first_ignored.get_or_init(Instant::now).elapsed() > MAX_TIME_FOR_IGNORED;
        self.cancel.is_cancelled() || (is_ignored && is_late())
    }
}

fn pointers(env: &Environment) -> PathBuf {
    env.data_dir().join("cache/scans")
}

fn read_pointer(pointer: &Path) -> Option<BlobId> {
    fs::read_to_string(pointer).ok()?.parse().ok()
}

fn write_pointer(pointer: &Path, manifest: BlobId) -> io::Result<()> {
    if let Some(folder) = pointer.parent() {
        biu_events::create_private_dir(folder)?;
    }
    fs::write(pointer, manifest.to_string())
}

/// Keeps later scans from trusting manifests whose blobs are about to be deleted.
pub(crate) fn forget_scans(env: &Environment, is_kept: impl Fn(BlobId) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(pointers(env)).into_iter().flatten().flatten() {
        let pointer = entry.path();
        if !read_pointer(&pointer).is_some_and(&is_kept) {
            fs::remove_file(pointer)?;
        }
    }
    Ok(())
}
