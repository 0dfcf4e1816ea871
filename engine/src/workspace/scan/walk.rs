//! Listing the working directories, level by level, so that a limit cuts off the deepest folders.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use biu_events::{BlobId, FilePath};
use rayon::prelude::*;

use super::ignore_rules::{RuleFiles, Rules};
use super::manifest::{Listing, Manifests, Node, Stamp, birth_of, find};
use super::{Clock, Gap};
use crate::workspace::replace::{is_twin, mode_of};
use crate::workspace::{MAX_CAPTURED_BYTES, Repository};

const MAX_ENTRIES: usize = 200_000;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const MAX_IGNORED_FILE_BYTES: u64 = 1 << 20;
const ENTRIES_PER_JOB: usize = 1024;
/// The mode of the empty folders that the sandbox puts in a missing path's place.
const PLACEHOLDER_MODE: u32 = 0o1700;

pub(super) struct Walk<'a> {
    pub(super) manifests: &'a Manifests,
    pub(super) rule_files: &'a RuleFiles,
    pub(super) clock: &'a Clock,
    /// The roots, which are walked on their own, and what is never scanned.
    pub(super) passed_over: Vec<PathBuf>,
    /// What the earlier manifest covered must be covered, and what it left out stays out.
    pub(super) is_comparison: bool,
    pub(super) entries_seen: AtomicUsize,
}

/// A folder that has been listed. Its files have their hashes only if they are unchanged.
#[derive(Default)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// The index of its parent, and its own index there.
    pub(super) place: (usize, usize),
    pub(super) entries: Listing,
    pub(super) earlier: Option<(BlobId, Arc<Listing>)>,
    pub(super) wanted: Vec<Wanted>,
    /// The size of the files that have their hashes.
    pub(super) cached_bytes: u64,
    pub(super) gaps: Vec<(Gap, PathBuf)>,
    pub(super) ignored: Vec<(PathBuf, SystemTime)>,
    pub(super) is_repository: bool,
    children: Vec<(usize, Unlisted)>,
}

/// A file to capture.
pub(super) struct Wanted {
    pub(super) entry: usize,
    pub(super) size: u64,
    /// No limit applies, as the earlier manifest has it.
    pub(super) is_owed: bool,
}

struct Unlisted {
    path: PathBuf,
    earlier: Option<BlobId>,
    rules: Rules,
}

impl Walk<'_> {
    /// Parents first. The first stands for the top manifest.
    pub(super) fn run(&self, roots: &[PathBuf], earlier: Option<BlobId>) -> Vec<Folder> {
        let mut top = Folder { earlier: self.recall(earlier), ..Folder::default() };
        let found =
            roots.iter().filter_map(|root| Some((root.into(), root.symlink_metadata().ok()?)));
        self.describe(&mut top, found.collect(), &Rules::default());
        top.children
            .iter_mut()
            .for_each(|(_, root)| root.rules = self.rule_files.above(&root.path));

        let (mut folders, mut done) = (vec![top], 0);
        while done < folders.len() {
            let mut level = Vec::new();
            for (index, folder) in folders.iter_mut().enumerate().skip(done) {
                level.extend(
                    folder.children.drain(..).map(|(entry, child)| ((index, entry), child)),
                );
            }
            done = folders.len();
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
        folders
    }

    fn recall(&self, manifest: Option<BlobId>) -> Option<(BlobId, Arc<Listing>)> {
        manifest.zip(self.manifests.get(manifest?).ok())
    }

    fn list(&self, Unlisted { path, earlier, rules }: &Unlisted) -> Result<Folder, Gap> {
        let is_owed = self.is_comparison && earlier.is_some();
        if !is_owed
            && (self.entries_seen.load(Ordering::Relaxed) >= MAX_ENTRIES || self.clock.is_up())
        {
            return Err(Gap::Limit);
        }
        let found = self.read_folder(path)?;
        self.entries_seen.fetch_add(found.len(), Ordering::Relaxed);
        let has = |wanted: &str| found.iter().any(|(name, _)| name.as_os_str() == wanted);
        let repository = has(".git").then(|| Repository::around(path)).flatten();
        let repository = repository.filter(|repository| repository.work_tree() == path);
        let mut rules =
            repository.as_ref().map_or_else(|| rules.clone(), |r| self.rule_files.of_repository(r));
        if has(".gitignore") {
            self.rule_files.add_own(path, &mut rules);
        }
        let (path, earlier, is_repository) =
            (path.clone(), self.recall(*earlier), repository.is_some());
        let mut folder = Folder { path, earlier, is_repository, ..Folder::default() };
        self.describe(&mut folder, found, &rules);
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
            _ if is_twin(entry) => None,
            Ok(found) if found.is_dir() && self.is_passed_over(&entry.path(), &found) => None,
            Ok(found) => Some(Ok((entry.file_name().into(), found))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(_) => Some(Err(Gap::Unreadable)),
        };
        entries.par_iter().with_min_len(ENTRIES_PER_JOB).filter_map(look).collect()
    }

    fn is_passed_over(&self, path: &Path, folder: &Metadata) -> bool {
        let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        self.passed_over.iter().any(|other| other.as_os_str() == path.as_os_str())
            || (mode_of(folder) == PLACEHOLDER_MODE && is_empty())
    }

    fn describe(&self, folder: &mut Folder, found: Vec<(FilePath, Metadata)>, rules: &Rules) {
        let mut order: Vec<_> = found.iter().collect();
        order.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        let earlier = folder.earlier.clone();
        folder.entries.reserve_exact(order.len());
        for (name, metadata) in order {
            let earlier = earlier.as_ref().and_then(|(_, listing)| find(listing, name));
            let node = if name.as_os_str() == ".git" && !metadata.is_dir() {
                Node::Special
            } else if metadata.is_file() {
                self.file(folder, name, metadata, earlier, rules)
            } else if metadata.is_dir() {
                self.subfolder(folder, name, metadata, earlier, rules);
                Node::Folder {
                    manifest: None,
                    mode: mode_of(metadata),
                    inode: metadata.ino(),
                    born: birth_of(metadata),
                }
            } else {
                fs::read_link(folder.path.join(&**name))
                    .map_or(Node::Special, |to| Node::Symlink(to.into()))
            };
            folder.entries.push((name.clone(), node));
        }
    }

    fn file(
        &self,
        folder: &mut Folder,
        name: &Path,
        metadata: &Metadata,
        earlier: Option<&Node>,
        rules: &Rules,
    ) -> Node {
        let (stamp, mode) = (Stamp::of(metadata), mode_of(metadata));
        let (earlier_hash, is_unchanged) = match earlier {
            Some(Node::File { hash, stamp: old, racy, .. }) => {
                (*hash, *old == stamp && !(*racy && hash.is_some()))
            }
            _ => (None, false),
        };
        let is_owed = self.is_comparison && earlier_hash.is_some();
        let is_ignored =
            || stamp.size > MAX_IGNORED_FILE_BYTES && rules.ignore(&folder.path.join(name), false);
        if is_unchanged && (earlier_hash.is_some() || self.is_comparison) {
            folder.cached_bytes += earlier_hash.map_or(0, |_| stamp.size);
        } else if is_owed || !is_ignored() {
            match stamp.size {
                size @ ..=MAX_CAPTURED_BYTES => {
                    folder.wanted.push(Wanted { entry: folder.entries.len(), size, is_owed })
                }
                _ => folder.gaps.push((Gap::TooLarge, folder.path.join(name))),
            }
        }
        let hash = earlier_hash.filter(|_| is_unchanged);
        Node::File { hash, mode, stamp, racy: hash.is_none() && self.clock.is_racy(&stamp) }
    }

    fn subfolder(
        &self,
        folder: &mut Folder,
        name: &Path,
        metadata: &Metadata,
        earlier: Option<&Node>,
        rules: &Rules,
    ) {
        let path = folder.path.join(name);
        let is_entered = match earlier {
            _ if name.as_os_str() == ".git" => false,
            Some(Node::Folder { manifest, .. }) if self.is_comparison => manifest.is_some(),
            _ => !rules.ignore(&path, true) || path.join(".git").exists(),
        };
        if is_entered {
            let child =
                Unlisted { path, earlier: earlier.and_then(Node::manifest), rules: rules.clone() };
            folder.children.push((folder.entries.len(), child));
        } else if earlier.is_some() && name.as_os_str() != ".git" && rules.ignore(&path, true) {
            folder.ignored.extend(metadata.modified().ok().map(|modified| (path, modified)));
        }
    }
}
