//! Listing the working directories level by level, and the ignored folders last. So a limit cuts off
//! what is ignored, and then the deepest folders.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use biu_events::copy_of;
use biu_events::{BlobId, FilePath};
use rayon::prelude::*;

use super::manifest::{Listing, Manifests, Node, find};
use super::{Clock, Gap};
use crate::git::Repository;
use crate::system::WORKTREES;
use crate::system::atomic_file::{is_partial_file, mode_of};
use crate::workspace::coverage::{RuleFiles, Rules, TrackedFiles, is_at_or_above_any, is_cache};
use crate::workspace::stored::{Stamp, is_too_large};

const MAX_ENTRIES: usize = 500_000;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const ENTRIES_PER_JOB: usize = 1024;
/// Files up to this size are not matched against the ignore rules. Matching them all would cost
/// more than storing the few that are ignored.
const MAX_UNMATCHED_BYTES: u64 = 1 << 20;

/// The first half of a scan, which lists the folders and decides which files must be read.
pub(super) struct Walk<'a> {
    pub(super) manifests: &'a Manifests,
    pub(super) rule_files: &'a RuleFiles,
    pub(super) tracked_files: &'a TrackedFiles,
    pub(super) clock: Clock,
    pub(super) now: SystemTime,
    /// The folders that the walk does not enter from a parent: the roots, which are walked on their
    /// own, and what is never scanned.
    pub(super) passed_over: Vec<PathBuf>,
    /// Whether this scan will be compared with the earlier manifest. It must then cover what that
    /// covered, and leave out what that left out.
    pub(super) is_comparison: bool,
    pub(super) entries_seen: AtomicUsize,
}

/// The position of an entry among the listed folders. It sorts by folder first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The index of the folder in the result of [`Walk::run`].
    pub(super) folder: usize,
    /// The index in that folder's `entries`.
    pub(super) entry: usize,
}

/// A folder that has been listed. Its files have their hashes only if they are unchanged.
#[derive(Default)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Where this folder is listed in its parent.
    pub(super) place: Place,
    pub(super) entries: Listing,
    /// The folder's manifest and listing in the earlier scan.
    pub(super) earlier: Option<(BlobId, Arc<Listing>)>,
    pub(super) wanted: Vec<Wanted>,
    /// The total size of the source files whose hashes come from the earlier scan.
    pub(super) cached_source_bytes: u64,
    /// The total size of the ignored files whose hashes come from the earlier scan.
    pub(super) cached_ignored_bytes: u64,
    pub(super) gaps: Vec<(Gap, PathBuf)>,
    pub(super) caches: Vec<(PathBuf, SystemTime)>,
    pub(super) is_repository: bool,
    /// The subfolders that are still to be listed, each with its index in `entries`.
    children: Vec<(usize, Unlisted)>,
}

/// A file to capture.
pub(super) struct Wanted {
    pub(super) entry: usize,
    pub(super) size: u64,
    pub(super) is_ignored: bool,
    /// Whether the manifest that this scan is compared with has the file. No limit applies then.
    pub(super) was_covered: bool,
}

/// A folder that is waiting to be listed.
struct Unlisted {
    path: PathBuf,
    earlier: Option<BlobId>,
    inherited: Inherited,
}

/// What a folder passes on to those in it.
#[derive(Clone, Default)]
struct Inherited {
    rules: Rules,
    /// Whether git ignores the folder, or it is at or in a `.git`.
    is_ignored: bool,
    /// In a cache, the files that git tracks. Nothing else there is listed.
    tracked: Option<Arc<BTreeSet<PathBuf>>>,
}

impl Walk<'_> {
    /// Lists all the folders, with parents first. The first one stands for the top manifest, whose
    /// entries are the roots.
    pub(super) fn run(&self, roots: &[PathBuf], earlier: Option<BlobId>) -> Vec<Folder> {
        let mut top = Folder { earlier: self.load_earlier(earlier), ..Folder::default() };
        let found =
            roots.iter().filter_map(|root| Some((root.into(), root.symlink_metadata().ok()?)));
        self.add_entries(&mut top, found.collect(), &Inherited::default());
        for (_, root) in &mut top.children {
            root.inherited.rules = self.rule_files.above(&root.path);
        }

        let mut folders = vec![top];
        let mut done = 0;
        let mut source = Vec::new();
        let mut ignored = Vec::new();
        loop {
            for (index, folder) in folders.iter_mut().enumerate().skip(done) {
                for (entry, child) in folder.children.drain(..) {
                    let level = if child.inherited.is_ignored { &mut ignored } else { &mut source };
                    level.push((Place { folder: index, entry }, child));
                }
            }
            done = folders.len();
            let level = std::mem::take(if source.is_empty() { &mut ignored } else { &mut source });
            if level.is_empty() {
                return folders;
            }
            let list = |(place, child): (_, Unlisted)| match self.list(&child) {
                Ok(folder) => Ok(Folder { place, ..folder }),
                Err(gap) => Err((gap, child.path)),
            };
            for listed in level.into_par_iter().map(list).collect::<Vec<_>>() {
                match listed {
                    Ok(folder) => folders.push(folder),
                    Err(gap) => folders[0].gaps.push(gap),
                }
            }
        }
    }

    fn load_earlier(&self, manifest: Option<BlobId>) -> Option<(BlobId, Arc<Listing>)> {
        let id = manifest?;
        let listing = self.manifests.get(id).ok()?;
        Some((id, listing))
    }

    fn list(&self, Unlisted { path, earlier, inherited }: &Unlisted) -> Result<Folder, Gap> {
        let was_covered = self.is_comparison && earlier.is_some();
        if !was_covered && self.entries_seen.load(Ordering::Relaxed) >= MAX_ENTRIES {
            return Err(Gap::Limit);
        } else if !was_covered && self.clock.is_up(inherited.is_ignored) {
            return Err(Gap::Time);
        }
        let mut found = self.read_folder(path)?;
        let earlier = self.load_earlier(*earlier);
        if let Some(tracked) = &inherited.tracked {
            // A comparison lists the same files as the earlier scan. Git may have begun or ceased
            // to track one since, and that is no change to the file.
            found.retain(|(name, _)| match &earlier {
                Some((_, listing)) if self.is_comparison => find(listing, name).is_some(),
                _ => is_at_or_above_any(&path.join(&**name), tracked),
            });
        }
        self.entries_seen.fetch_add(found.len(), Ordering::Relaxed);
        let has = |wanted: &str| found.iter().any(|(name, _)| name.as_os_str() == wanted);
        let repository = if has(".git") { Repository::around(path) } else { None };
        let repository = repository.filter(|repository| repository.work_tree() == path);
        let mut inherited = inherited.clone();
        if let Some(repository) = &repository {
            inherited.rules = self.rule_files.of_repository(repository);
            inherited.is_ignored = false;
        }
        if has(".gitignore") {
            self.rule_files.add_own(path, &mut inherited.rules);
        }
        let is_repository = repository.is_some();
        let mut folder = Folder { path: path.clone(), earlier, is_repository, ..Folder::default() };
        self.add_entries(&mut folder, found, &inherited);
        Ok(folder)
    }

    fn read_folder(&self, path: &Path) -> Result<Vec<(FilePath, Metadata)>, Gap> {
        let entries = fs::read_dir(path).and_then(|all| all.take(MAX_FOLDER_ENTRIES + 1).collect());
        let entries: Vec<fs::DirEntry> = entries.map_err(|_| Gap::Unreadable)?;
        if entries.len() > MAX_FOLDER_ENTRIES {
            return Err(Gap::Limit);
        }
        let look = |entry: &fs::DirEntry| match entry.metadata() {
            // Another process may be in the middle of an edit.
            _ if is_partial_file(entry) => None,
            Ok(found) if found.is_dir() && self.is_passed_over(&entry.path()) => None,
            // Only a running server can make a socket that works.
            Ok(found) if found.file_type().is_socket() => None,
            Ok(found) => Some(Ok((entry.file_name().into(), found))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(_) => Some(Err(Gap::Unreadable)),
        };
        entries.par_iter().with_min_len(ENTRIES_PER_JOB).filter_map(look).collect()
    }

    fn is_passed_over(&self, path: &Path) -> bool {
        let is_copy = path.parent().is_some_and(|folder| folder.ends_with(WORKTREES))
            && copy_of(path) == Some(path);
        is_copy || self.passed_over.iter().any(|other| other.as_os_str() == path.as_os_str())
    }

    /// Adds an entry to `folder` for each of `found`, in the order of their names.
    fn add_entries(
        &self,
        folder: &mut Folder,
        found: Vec<(FilePath, Metadata)>,
        inherited: &Inherited,
    ) {
        let mut order: Vec<_> = found.iter().collect();
        order.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        let earlier = folder.earlier.clone();
        folder.entries.reserve_exact(order.len());
        for (name, metadata) in order {
            let earlier = earlier.as_ref().and_then(|(_, listing)| find(listing, name));
            let node = if metadata.is_file() {
                self.file(folder, name, metadata, earlier, inherited)
            } else if metadata.is_dir() {
                self.subfolder(folder, name, metadata, earlier, inherited)
            } else {
                fs::read_link(folder.path.join(&**name))
                    .map_or(Node::Special, |to| Node::Symlink(to.into()))
            };
            folder.entries.push((name.clone(), node));
        }
    }

    /// Returns the node for a file, and queues the file to be captured if that is needed.
    fn file(
        &self,
        folder: &mut Folder,
        name: &Path,
        metadata: &Metadata,
        earlier: Option<&Node>,
        inherited: &Inherited,
    ) -> Node {
        let stamp = Stamp::of(metadata);
        let mode = mode_of(metadata);
        let (earlier_hash, is_unchanged) = match earlier {
            Some(Node::File { hash, stamp: old, racy, .. }) => {
                (*hash, *old == stamp && !(*racy && hash.is_some()))
            }
            _ => (None, false),
        };
        let is_large = stamp.size > MAX_UNMATCHED_BYTES;
        let is_ignored = inherited.is_ignored
            || (is_large && inherited.rules.ignore(&folder.path.join(name), false));
        if is_unchanged && (earlier_hash.is_some() || self.is_comparison) {
            let size = if earlier_hash.is_some() { stamp.size } else { 0 };
            if is_ignored {
                folder.cached_ignored_bytes += size;
            } else {
                folder.cached_source_bytes += size;
            }
        } else if is_large && is_too_large(&folder.path.join(name), stamp.size) {
            folder.gaps.push((Gap::TooLarge, folder.path.join(name)));
        } else {
            let was_covered = self.is_comparison && earlier_hash.is_some();
            let entry = folder.entries.len();
            folder.wanted.push(Wanted { entry, size: stamp.size, is_ignored, was_covered });
        }
        let hash = if is_unchanged { earlier_hash } else { None };
        Node::File { hash, mode, stamp, racy: hash.is_none() && stamp.is_racy(self.now) }
    }

    /// Returns the node for a subfolder, and queues it to be listed unless it is a cache with
    /// nothing to list.
    fn subfolder(
        &self,
        folder: &mut Folder,
        name: &Path,
        metadata: &Metadata,
        earlier: Option<&Node>,
        inherited: &Inherited,
    ) -> Node {
        let path = folder.path.join(name);
        let mut inherited = inherited.clone();
        let is_root = folder.path.as_os_str().is_empty();
        let (cache, is_entered) = match earlier {
            Some(Node::Folder { manifest, cache, .. }) if self.is_comparison => {
                if *cache {
                    inherited.tracked = Some(Arc::default());
                }
                (*cache, manifest.is_some())
            }
            _ if inherited.tracked.is_some() => (true, true),
            _ if !is_root && is_cache(&path) => {
                let tracked = self.tracked_files.below(&path);
                let has_tracked_files = !tracked.is_empty();
                inherited.tracked = Some(Arc::new(tracked));
                (true, has_tracked_files)
            }
            _ => (false, true),
        };
        if is_entered {
            let is_ignored = name.ends_with(".git") || inherited.rules.ignore(&path, true);
            inherited.is_ignored = !cache && (inherited.is_ignored || is_ignored);
            let child = Unlisted { path, earlier: earlier.and_then(Node::manifest), inherited };
            folder.children.push((folder.entries.len(), child));
        } else if cache && let Ok(modified) = metadata.modified() {
            folder.caches.push((path, modified));
        }
        let Stamp { inode, born, .. } = Stamp::of(metadata);
        Node::Folder { manifest: None, mode: mode_of(metadata), inode, born, cache }
    }
}
