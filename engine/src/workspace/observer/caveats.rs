//! Telling the user what undo does not cover, as soon as it is known and only once.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use biu_events::FileState;
use biu_replay::some_of;

use crate::workspace::scan::{Difference, Gap, Scan};

const MAX_NAMED_PATHS: usize = 5;

pub(super) struct Caveats {
    cwd: PathBuf,
    told_gaps: BTreeSet<Gap>,
    /// By name, as a project may have a hundred `__pycache__`.
    told_folders: HashSet<OsString>,
}

impl Caveats {
    pub(super) fn new(cwd: &Path) -> Self {
        Self { cwd: cwd.into(), told_gaps: BTreeSet::new(), told_folders: HashSet::new() }
    }

    pub(super) fn of_gaps(&mut self, scan: &Scan) -> Vec<String> {
        let untold = scan.gaps.iter().filter(|(gap, _)| self.told_gaps.insert(**gap));
        let caveats = untold.filter_map(|(gap, paths)| {
            let paths = named(paths, &self.cwd)?;
            Some(format!("{}, so undo does not cover what commands do to {paths}", gap.in_words()))
        });
        caveats.collect()
    }

    /// A folder's mtime shows only that its own entries have come or gone.
    pub(super) fn of_ignored_folders(&mut self, scan: &Scan, since: SystemTime) -> Option<String> {
        let changed = scan.ignored.iter().filter(|(path, modified)| {
            *modified > since
                && self.told_folders.insert(path.file_name().unwrap_or_default().into())
        });
        let paths = named(changed.map(|(path, _)| path), &self.cwd)?;
        Some(format!("a command changed an ignored folder, which undo does not cover: {paths}"))
    }

    pub(super) fn of_losses(&self, changes: &[Difference]) -> Option<String> {
        let moved: HashSet<_> =
            changes.iter().filter_map(|c| Some(&c.moved_from.as_ref()?.path)).collect();
        let gone = changes
            .iter()
            .filter(|c| c.before == FileState::Uncaptured && c.after == FileState::Absent);
        let lost = gone.map(|change| &change.path).filter(|path| !moved.contains(path));
        let paths = named(lost, &self.cwd)?;
        Some(format!(
            "a command deleted what was not captured, so undo cannot bring it back: {paths}"
        ))
    }
}

fn named<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, cwd: &Path) -> Option<String> {
    let paths = paths.into_iter().map(PathBuf::as_path);
    Some(some_of(paths, MAX_NAMED_PATHS, cwd)).filter(|text| !text.is_empty())
}
