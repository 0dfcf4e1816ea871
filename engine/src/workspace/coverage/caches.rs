//! Caches: folders that a tool fills and can fill again. Undo leaves each alone, as one unit, apart
//! from any files in it that git tracks.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use ignore::WalkBuilder;

use crate::git::Repository;
use crate::system::files::read_small;
use crate::system::{Environment, lock};
use crate::workspace::stored::Stamp;

const CACHE_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
pub(super) const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// A tool may write a few files before its marker.
const MARKER_DELAY: Duration = Duration::from_secs(1);

pub(crate) fn is_cache(folder: &Path) -> bool {
    has_cache_name(folder) || has_cache_marker(folder)
}

pub(super) fn has_cache_name(folder: &Path) -> bool {
    CACHE_NAMES.iter().any(|name| folder.ends_with(name))
}

/// Returns whether the folder's contents mark it as a cache, whatever its name is.
pub(in crate::workspace) fn has_cache_marker(folder: &Path) -> bool {
    let is_marked = CACHE_MARKERS.iter().any(|marker| folder.join(marker).exists())
        || read_small(&folder.join(".gitignore")).is_some_and(|rules| ignores_everything(&rules));
    // A repository is somebody's work, even if they ignore all that they have not added by force.
    is_marked && !folder.join(".git").exists()
}

/// Returns the time since which a tool has been filling this cache. Returns `None` if only its own
/// `.gitignore` makes it one, since people keep private notes in such folders too.
pub(in crate::workspace) fn filled_by_tool_since(cache: &Path) -> Option<SystemTime> {
    if has_cache_name(cache) {
        return Some(SystemTime::UNIX_EPOCH);
    }
    let marker = CACHE_MARKERS.iter().find_map(|name| cache.join(name).metadata().ok())?;
    Some(marker.created().map_or(SystemTime::UNIX_EPOCH, |made| made - MARKER_DELAY))
}

/// Returns whether the rules of a `.gitignore` ignore everything, with no exception. An exception
/// such as `!.gitignore` keeps a folder for uploads or data in git, and what lies there cannot be
/// made again.
fn ignores_everything(rules: &str) -> bool {
    let mut lines = rules.trim_start_matches('\u{feff}').lines().map(str::trim);
    let has_exception = lines.clone().any(|line| line.starts_with('!'));
    !has_exception && lines.any(|line| ["*", "/*", "**", "/**", "**/*"].contains(&line))
}

/// Whether `path` is one of `files`, or a folder on the way to one.
pub(in crate::workspace) fn is_at_or_above_any(path: &Path, files: &BTreeSet<PathBuf>) -> bool {
    !files.is_empty()
        && files.range(path.to_owned()..).next().is_some_and(|it| it.starts_with(path))
}

/// The files that git tracks. It asks git again only when a repository's index has changed.
pub(in crate::workspace) struct TrackedFiles {
    env: Environment,
    /// The last listing of each work tree.
    listings: Mutex<HashMap<PathBuf, Listing>>,
    /// The user's files in folders that a command has turned into caches. They count as tracked.
    older_than_cache: Mutex<BTreeSet<PathBuf>>,
}

/// The output of `git ls-files -z` for one work tree.
struct Listing {
    /// The stamp of git's index when the listing was made.
    index: Stamp,
    /// Relative paths in byte order, each with a zero after it.
    names: Vec<u8>,
    /// The offset of each path in `names`, and lastly the offset of the end.
    starts: Vec<usize>,
}

impl TrackedFiles {
    pub(in crate::workspace) fn new(env: Environment) -> Self {
        Self { env, listings: Mutex::default(), older_than_cache: Mutex::default() }
    }

    /// Notes that a command has created `file`. If that makes its folder a cache, as `python -m
    /// venv src` would, the files that were there before the turn stay covered.
    pub(in crate::workspace) fn note_new_file(&self, file: &Path, turn_began: SystemTime) {
        let is_marker = CACHE_MARKERS.iter().chain(&[".gitignore"]).any(|it| file.ends_with(it));
        let Some(folder) = file.parent() else { return };
        if !is_marker || !has_cache_marker(folder) {
            return;
        }
        let mut older = lock(&self.older_than_cache);
        for entry in WalkBuilder::new(folder).standard_filters(false).build().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            if !found.is_dir() && Stamp::of(&found).changed_at() < turn_began {
                older.insert(entry.into_path());
            }
        }
    }

    /// Returns the files in `folder`, at any depth, that count as tracked.
    pub(in crate::workspace) fn below(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let mut files = self.in_git(folder, OsStr::new(""));
        let older = lock(&self.older_than_cache);
        let from_there = older.range(folder.to_owned()..);
        files.extend(from_there.take_while(|file| file.starts_with(folder)).cloned());
        files
    }

    pub(in crate::workspace) fn has(&self, file: &Path) -> bool {
        let in_folder =
            file.parent().map(|folder| self.in_git(folder, file.file_name().unwrap_or_default()));
        in_folder.is_some_and(|files| files.contains(file))
    }

    /// Returns the tracked files whose paths from `folder` start with `start`.
    fn in_git(&self, folder: &Path, start: &OsStr) -> BTreeSet<PathBuf> {
        let Some(repository) = Repository::around(folder) else { return BTreeSet::new() };
        let Ok(index) = repository.git_dir.join("index").metadata() else { return BTreeSet::new() };
        let top = repository.work_tree();
        let index = Stamp::of(&index);
        let mut listings = lock(&self.listings);
        if listings.get(top).is_none_or(|listing| listing.index != index) {
            let names = repository.read(&["ls-files", "-z"], None, &self.env).unwrap_or_default();
            let ends = memchr::memchr_iter(0, &names);
            let starts = [0].into_iter().chain(ends.map(|end| end + 1)).collect();
            listings.insert(top.to_owned(), Listing { index, names, starts });
        }
        let Listing { names, starts, .. } = &listings[top];
        let name_at = |start: &usize| names[*start..].split(|byte| *byte == 0).next();
        let relative = folder.strip_prefix(top).unwrap_or(folder).join(start);
        let prefix = relative.as_os_str().as_bytes();
        // The last start is the end of the list.
        let starts = &starts[..starts.len() - 1];
        let first = starts.partition_point(|start| name_at(start) < Some(prefix));
        let within = starts[first..].iter().filter_map(name_at);
        let within = within.take_while(|name| name.starts_with(prefix));
        within.map(|name| top.join(OsStr::from_bytes(name))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::ignores_everything;

    #[test]
    fn only_rules_without_an_exception_make_a_cache() {
        for rules in ["*", "# Created by pytest.\n*\n", "\u{feff}*\r\n", "/*\n"] {
            assert!(ignores_everything(rules), "{rules:?}");
        }
        for rules in ["", "*.log\n", "*\n!.gitignore\n", "# *\n"] {
            assert!(!ignores_everything(rules), "{rules:?}");
        }
    }
}
