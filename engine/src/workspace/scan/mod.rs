//! Capturing the working directories. A file is read only when its stamp has changed.

mod diff;
mod ignore_rules;
mod manifest;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use biu_events::{BlobId, BlobStore};
pub(super) use diff::Difference;
use ignore_rules::RuleFiles;
pub(crate) use manifest::blobs_below;
use manifest::{Manifests, Node, Stamp};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio_util::sync::CancellationToken;
use walk::{Folder, Walk};

use super::stored::{self, CaptureError, capture};
use crate::Environment;

const MAX_BYTES: u64 = 2 << 30;
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_THREADS: usize = 8;
const NEVER_SCANNED: [&str; 3] = ["/dev", "/proc", "/sys"];

static THREADS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS)).build().ok()
});

/// Why undo does not cover a path that the user would expect it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    Limit,
    TooLarge,
    Unreadable,
}

impl Gap {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Limit => {
                "the scan stopped at its limit of 200,000 files (100,000 in one folder), 2 GiB or 10 seconds"
            }
            Self::TooLarge => "files over 100 MB are not captured",
            Self::Unreadable => "some paths cannot be read or stored",
        }
    }
}

pub(super) struct Scan {
    pub(super) manifest: BlobId,
    /// Otherwise the store had no room, and `manifest` is only in memory. Only a comparison goes on then.
    pub(super) is_stored: bool,
    pub(super) gaps: BTreeMap<Gap, Vec<PathBuf>>,
    pub(super) repositories: Vec<PathBuf>,
    /// The ignored folders that are not new, each with its mtime.
    pub(super) ignored: Vec<(PathBuf, SystemTime)>,
}

pub(super) struct Scanner {
    manifests: Manifests,
    rule_files: RuleFiles,
    never_scanned: Vec<PathBuf>,
    last: Option<BlobId>,
    /// Names a manifest of this project for the next process to start from.
    pointer: PathBuf,
    /// False when the blobs will not outlive the session.
    is_lasting: bool,
    unsynced: Vec<BlobId>,
    /// Of the scan that is under way.
    is_stored: bool,
}

impl Scanner {
    /// `scratch` is where a session that is not logged keeps its blobs.
    pub(super) fn new(env: &Environment, blobs: BlobStore, scratch: Option<&Path>) -> Self {
        let own = ["", "blobs", "sessions"].map(|name| env.data_dir().join(name));
        let own = own
            .iter()
            .map(|path| &**path)
            .chain(scratch)
            .filter_map(|path| super::real_path(path).ok());
        let project = BlobId::of(env.project().as_os_str().as_encoded_bytes());
        Self {
            manifests: Manifests { blobs, in_memory: HashMap::new() },
            rule_files: RuleFiles::default(),
            never_scanned: own.chain(NEVER_SCANNED.map(PathBuf::from)).collect(),
            last: None,
            pointer: pointers(env).join(project.to_string()),
            is_lasting: scratch.is_none(),
            unsynced: Vec::new(),
            is_stored: true,
        }
    }

    /// The state before a command. It is on the disk when this returns.
    pub(super) fn baseline(
        &mut self,
        roots: &[PathBuf],
        cancel: &CancellationToken,
    ) -> io::Result<Scan> {
        // Someone may have emptied the store since.
        if self.last.take_if(|last| !self.manifests.blobs.packed_path(*last).exists()).is_some() {
            (self.manifests.in_memory, self.unsynced) = Default::default();
        }
        if self.last.is_none() {
            self.unsynced.retain(|id| self.manifests.blobs.packed_path(*id).exists());
        }
        let remembered = read_pointer(&self.pointer);
        let scan = self.scan(roots, self.last.or(remembered), false, cancel)?;
        let unsynced = std::mem::take(&mut self.unsynced);
        if self.is_lasting {
            stored::sync(&unsynced, &self.manifests.blobs)?;
        }
        if self.is_lasting && remembered != Some(scan.manifest) {
            // It is only a cache.
            let _ = write_pointer(&self.pointer, scan.manifest);
        }
        Ok(scan)
    }

    /// The state now, of what `baseline` covers, and how the two differ.
    pub(super) fn compare(&mut self, baseline: BlobId) -> io::Result<(Scan, Vec<Difference>)> {
        let roots: Vec<_> =
            self.manifests.get(baseline)?.iter().map(|(root, _)| root.to_path_buf()).collect();
        let scan = self.scan(&roots, Some(baseline), true, &CancellationToken::new())?;
        let differences = diff::between(baseline, scan.manifest, &self.manifests);
        if !scan.is_stored {
            // The next scan must not take its hashes for stored ones.
            (self.last, self.manifests.in_memory) = Default::default();
        }
        Ok((scan, differences?))
    }

    fn scan(
        &mut self,
        roots: &[PathBuf],
        earlier: Option<BlobId>,
        is_comparison: bool,
        cancel: &CancellationToken,
    ) -> io::Result<Scan> {
        let threads =
            THREADS.as_ref().ok_or_else(|| io::Error::other("no thread can be started"))?;
        self.is_stored = true;
        threads.install(|| {
            let clock = Clock {
                started: Instant::now(),
                now: nanoseconds(SystemTime::now()),
                cancel: cancel.clone(),
            };
            let walk = Walk {
                manifests: &self.manifests,
                rule_files: &self.rule_files,
                clock: &clock,
                passed_over: [roots, &self.never_scanned].concat(),
                is_comparison,
                entries_seen: 0.into(),
            };
            let mut folders = walk.run(roots, earlier);
            let vanished = self.capture_files(&mut folders, &clock, is_comparison)?;
            self.seal(folders, &vanished, is_comparison)
        })
    }

    /// Smallest first, so that a limit costs the fewest files. Returns the places of those that are gone.
    fn capture_files(
        &mut self,
        folders: &mut [Folder],
        clock: &Clock,
        is_comparison: bool,
    ) -> io::Result<Vec<(usize, usize)>> {
        let mut wanted: Vec<_> = (folders.iter().enumerate())
            .flat_map(|(index, folder)| folder.wanted.iter().map(move |file| (index, file)))
            .collect();
        wanted.sort_by_key(|(_, file)| file.size);
        let mut bytes: u64 =
            folders.iter().filter(|_| !is_comparison).map(|folder| folder.cached_bytes).sum();
        let with_totals = wanted.into_iter().map(|(index, file)| {
            bytes += file.size;
            (index, file, bytes)
        });
        let captured = with_totals.par_bridge().map(|(index, file, bytes)| {
            let path = folders[index].path.join(&*folders[index].entries[file.entry].0);
            let is_allowed = file.is_owed || (bytes <= MAX_BYTES && !clock.is_up());
            ((index, file.entry), is_allowed.then(|| capture(&path, &self.manifests.blobs)), path)
        });
        let mut vanished = Vec::new();
        for ((index, entry), outcome, path) in captured.collect::<Vec<_>>() {
            let folder = &mut folders[index];
            match (outcome, &mut folder.entries[entry].1) {
                (Some(Ok(id)), Node::File { hash, .. }) => self.unsynced.push(*hash.insert(id)),
                (Some(Err(CaptureError::Store(cause))), _) if !is_comparison => return Err(cause),
                (Some(Err(CaptureError::Store(_))), Node::File { hash, .. }) => {
                    (*hash, self.is_stored) = (stored::identify(&path).ok(), false);
                }
                (Some(Err(CaptureError::File(cause))), _)
                    if cause.kind() == io::ErrorKind::NotFound =>
                {
                    vanished.push((index, entry));
                }
                (Some(_), _) => folder.gaps.push((Gap::Unreadable, path)),
                (None, _) => folder.gaps.push((Gap::Limit, path)),
            }
        }
        vanished.sort_unstable();
        Ok(vanished)
    }

    /// Stores each folder that has changed, children first.
    fn seal(
        &mut self,
        mut folders: Vec<Folder>,
        vanished: &[(usize, usize)],
        is_comparison: bool,
    ) -> io::Result<Scan> {
        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        let (mut repositories, mut ignored) = (Vec::new(), Vec::new());
        let (mut in_memory, mut last) = (HashMap::new(), None);
        while let Some(folder) = folders.pop() {
            let Folder { path, place, mut entries, earlier, .. } = folder;
            let mut places = (0..).map(|entry| (folders.len(), entry));
            entries.retain(|_| {
                places.next().is_some_and(|place| vanished.binary_search(&place).is_err())
            });
            let (id, listing) = match earlier.filter(|(_, listing)| **listing == entries) {
                Some(unchanged) => unchanged,
                None => {
                    (self.store(&serde_json::to_vec(&entries)?, is_comparison)?, Arc::new(entries))
                }
            };
            if let Some((_, Node::Folder { manifest, .. })) =
                folders.get_mut(place.0).map(|parent| &mut parent.entries[place.1])
            {
                *manifest = Some(id);
            }
            ignored.extend(folder.ignored);
            folder.gaps.into_iter().for_each(|(gap, path)| gaps.entry(gap).or_default().push(path));
            repositories.extend(folder.is_repository.then_some(path));
            in_memory.insert(id, listing);
            last = Some(id);
        }
        gaps.values_mut().for_each(|paths| paths.sort());
        (self.manifests.in_memory, self.last) = (in_memory, last);
        let manifest = last.expect("there is a top manifest");
        Ok(Scan { manifest, is_stored: self.is_stored, gaps, repositories, ignored })
    }

    fn store(&mut self, listing: &[u8], is_comparison: bool) -> io::Result<BlobId> {
        match self.manifests.blobs.pack(listing) {
            Ok(id) => self.unsynced.push(id),
            Err(_) if is_comparison => self.is_stored = false,
            Err(cause) => return Err(cause),
        }
        Ok(BlobId::of(listing))
    }
}

struct Clock {
    started: Instant,
    now: i64,
    cancel: CancellationToken,
}

impl Clock {
    fn is_up(&self) -> bool {
        self.started.elapsed() > MAX_TIME || self.cancel.is_cancelled()
    }

    /// File times advance in ticks: of some milliseconds, or on some file systems of two seconds.
    fn is_racy(&self, stamp: &Stamp) -> bool {
        let tick = if stamp.ctime % 10_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        stamp.ctime > self.now - tick || stamp.mtime.abs_diff(self.now) < tick as u64
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

fn pointers(env: &Environment) -> PathBuf {
    env.data_dir().join("cache/scans")
}

fn read_pointer(pointer: &Path) -> Option<BlobId> {
    fs::read_to_string(pointer).ok()?.parse().ok()
}

fn write_pointer(pointer: &Path, manifest: BlobId) -> io::Result<()> {
    pointer.parent().map_or(Ok(()), biu_events::create_private_dir)?;
    fs::write(pointer, manifest.to_string())
}

/// Keeps later scans from trusting manifests whose blobs are about to be deleted.
pub(crate) fn forget_scans(env: &Environment, is_kept: impl Fn(BlobId) -> bool) -> io::Result<()> {
    let mut pointers =
        fs::read_dir(pointers(env)).into_iter().flatten().flatten().map(|entry| entry.path());
    pointers.try_for_each(|path| {
        if read_pointer(&path).is_some_and(&is_kept) { Ok(()) } else { fs::remove_file(path) }
    })
}
