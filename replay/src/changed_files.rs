//! The files that one turn, or one restore, has changed, as a screen lists them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use biu_events::{
    CallId, ChangeOrigin, Event, FilePath, FileState, Query, Record, Seq, Uncovered, copy_of,
    git_dir_of,
};

use crate::Listed;

#[derive(Debug)]
pub struct ChangedFile {
    pub path: FilePath,
    pub before: FileState,
    pub after: FileState,
    is_ignored: bool,
}

impl ChangedFile {
    pub fn new(path: FilePath, before: FileState, after: FileState) -> Self {
        Self { path, before, after, is_ignored: false }
    }

    /// Returns the query for the file's contents before and after, or `None` unless this is a file
    /// whose contents have changed.
    pub fn comparison(&self) -> Option<Query> {
        let side = |state: &FileState| match state {
            FileState::File { hash, .. } => Some(Some(*hash)),
            FileState::Absent => Some(None),
            _ => None,
        };
        let (before, after) = (side(&self.before)?, side(&self.after)?);
        (before != after).then_some(Query::Comparison { before, after })
    }
}

impl Listed for ChangedFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_ignored(&self) -> bool {
        self.is_ignored
    }
}

/// Collects the changes of the turn or the restore that is under way.
#[derive(Debug, Default)]
pub(crate) struct ChangedFiles {
    /// The changes so far, by their records.
    changes: BTreeMap<Seq, CollectedChange>,
    /// The change that made each new folder.
    made_folders: HashMap<FilePath, Seq>,
    /// The background tasks of earlier turns. What they change belongs to those turns.
    earlier_tasks: HashSet<CallId>,
    /// The background tasks that the current turn has started.
    tasks: Vec<CallId>,
}

#[derive(Debug)]
struct CollectedChange {
    file: ChangedFile,
    /// Whether someone other than the agent may have made the change.
    is_unsure: bool,
}

impl ChangedFiles {
    pub(crate) fn apply(&mut self, record: &Record, is_restoring: bool) {
        match &record.event {
            Event::TurnStarted => {
                self.take();
                self.earlier_tasks.extend(self.tasks.drain(..));
            }
            Event::RestoreStarted { .. } => {
                self.take();
            }
            Event::TaskStarted { call, .. } => self.tasks.push(call.clone()),
            Event::FileChanged { call, origin, path, before, after, flags, .. } => {
                let is_earlier = call.as_ref().is_some_and(|it| self.earlier_tasks.contains(it));
                let is_restored = *origin == ChangeOrigin::Restored;
                let is_apart = git_dir_of(path).or(copy_of(path)).is_some();
                if is_restored != is_restoring || is_earlier || is_apart {
                    return;
                }
                if let (FileState::Absent, FileState::Directory { .. }) = (before, after) {
                    self.made_folders.insert(path.clone(), record.seq);
                }
                let file = ChangedFile::new(path.clone(), before.clone(), after.clone());
                let file = ChangedFile { is_ignored: flags.ignored, ..file };
                self.changes.insert(record.seq, CollectedChange { file, is_unsure: flags.unsure });
            }
            Event::ChangesReassessed { changes, unsure } => {
                for seq in changes {
                    if let Some(change) = self.changes.get_mut(seq) {
                        change.is_unsure = *unsure;
                    }
                }
            }
            Event::UncoveredChanged { path, place: Uncovered::Cache, .. } => self.drop_cache(path),
            _ => {}
        }
    }

    /// Forgets the changes within a new folder that has turned out to be a cache. That is known
    /// only once its marker file is written.
    fn drop_cache(&mut self, cache: &FilePath) {
        if let Some(made) = self.made_folders.remove(cache) {
            let in_cache =
                self.changes.extract_if(made.., |_, change| change.file.path.starts_with(&**cache));
            in_cache.for_each(drop);
        }
    }

    /// Takes the collected changes, as the first and the last state of each path. Unsure changes
    /// are left out, and so is a folder when something in it is listed.
    pub(crate) fn take(&mut self) -> Vec<ChangedFile> {
        self.made_folders.clear();
        let mut by_path = BTreeMap::<FilePath, ChangedFile>::new();
        for CollectedChange { file, is_unsure } in std::mem::take(&mut self.changes).into_values() {
            if is_unsure {
                continue;
            }
            if let Some(earlier) = by_path.get_mut(&file.path) {
                earlier.after = file.after;
            } else {
                by_path.insert(file.path.clone(), file);
            }
        }
        // In reverse order a folder directly follows its contents, so `dedup_by` can drop it.
        let mut files: Vec<_> = by_path.into_values().rev().collect();
        files.retain(|file| file.before != file.after || file.after == FileState::Uncaptured);
        files.dedup_by(|folder, within| within.path.starts_with(&*folder.path));
        files.reverse();
        files
    }
}
