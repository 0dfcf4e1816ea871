//! Collects what one conversation has done to each file, across the moves of that file.

use std::collections::BTreeMap;
use std::path::Path;

use biu_events::{FilePath, FileState, Seq, git_dir_of};

use crate::{FileChange, FileHistory, Scope};

/// The history of one file that the agent has changed.
#[derive(Debug, Clone)]
pub struct Lineage {
    pub path: FilePath,
    /// The paths that the agent has moved the file from, oldest first.
    pub earlier_paths: Vec<FilePath>,
    /// Each path from which something has been moved here, also if another file has taken its place.
    pub sources: Vec<FilePath>,
    /// The first of those if it is still in use, with what the agent first found there.
    pub split_from: Option<(FilePath, FileState)>,
    pub is_ignored: bool,
    /// Whether the steps are those of the whole conversation, and not of some turns.
    pub is_complete: bool,
    /// Whether the changes were made in a private copy, so that the file at `path` does not have them.
    pub is_in_copy: bool,
    /// Each step with its record, oldest first. The first is a change.
    pub steps: Vec<(Seq, FileStep)>,
}

#[derive(Debug, Clone)]
pub enum FileStep {
    /// The agent changed the file, for the message with that record. With `follows_commit`, HEAD has moved
    /// since its last change of it.
    Changed { before: FileState, after: FileState, message: Seq, follows_commit: bool },
    /// The user reverted some hunks.
    PartlyReverted { before: FileState, after: FileState },
    /// The user marked the parts with these ids as reviewed.
    Reviewed(Vec<String>),
}

/// Returns the lineage of each file that is surely changed by the agent within `scope`. Source files come
/// first. Folders and git's own files are left out.
pub fn lineages(history: &FileHistory, scope: &Scope) -> Vec<Lineage> {
    let mut changes = history.changes_within(scope);
    changes.retain(|change| !change.flags.unsure && git_dir_of(&change.path).is_none());
    let mut by_path = BTreeMap::<&Path, Lineage>::new();
    let mut latest = BTreeMap::<&Path, &FileChange>::new();
    for change in &changes {
        let before = without_folder(&change.before);
        let after = without_folder(&change.after);
        if before == FileState::Absent && after == FileState::Absent {
            continue;
        }
        let lineage = by_path.entry(&change.path).or_insert_with(|| Lineage {
            path: change.path.clone(),
            earlier_paths: Vec::new(),
            sources: Vec::new(),
            split_from: None,
            is_ignored: false,
            is_in_copy: false,
            is_complete: matches!(scope, Scope::Since(Seq(0))),
            steps: Vec::new(),
        });
        lineage.is_ignored = change.flags.ignored;
        let message = history.message_behind(change);
        let at_source = change.moved_from.as_deref().and_then(|source| latest.get(source)).copied();
        let previous = latest.insert(&change.path, change).or(at_source);
        let follows_commit =
            previous.is_some_and(|previous| history.has_head_moved(previous, change));
        lineage.sources.extend(change.moved_from.clone());
        lineage
            .steps
            .push((change.seq, FileStep::Changed { before, after, message, follows_commit }));
    }
    for arrival in &changes {
        follow_move(arrival, &mut by_path);
    }
    let mut all: Vec<_> = by_path.into_values().collect();
    for lineage in &mut all {
        let (first, _) = lineage.steps[0];
        for path in lineage.earlier_paths.iter().chain([&lineage.path]) {
            for revert in history.partial_reverts(path) {
                let step = FileStep::PartlyReverted {
                    before: revert.before.clone(),
                    after: revert.after.clone(),
                };
                lineage.steps.push((revert.seq, step));
            }
            for (seq, parts) in history.marks(path) {
                lineage.steps.push((*seq, FileStep::Reviewed(parts.clone())));
            }
        }
        lineage
            .steps
            .retain(|(seq, step)| *seq > first || matches!(step, FileStep::Changed { .. }));
        lineage.steps.sort_by_key(|(seq, _)| *seq);
    }
    all.sort_by_key(|lineage| lineage.is_ignored);
    all
}

fn without_folder(state: &FileState) -> FileState {
    match state {
        FileState::Directory { .. } => FileState::Absent,
        other => other.clone(),
    }
}

/// Joins two lineages if `arrival` has moved a file to a new path, and nothing has taken its old place.
fn follow_move<'a>(arrival: &'a FileChange, by_path: &mut BTreeMap<&'a Path, Lineage>) {
    let Some(source) = arrival.moved_from.as_deref().filter(|source| *source != &*arrival.path)
    else {
        return;
    };
    let is_first = by_path.get(&*arrival.path).is_some_and(|it| it.steps[0].0 == arrival.seq);
    if !is_first || arrival.before != FileState::Absent {
        return;
    }
    let Some(steps) = by_path.get(source).map(|earlier| &earlier.steps) else { return };
    let (moved, left_after_commit) = match (&steps[0].1, &steps[steps.len() - 1].1) {
        (_, FileStep::Changed { before, after: FileState::Absent, follows_commit, .. }) => {
            (before.clone(), *follows_commit)
        }
        (FileStep::Changed { before: found @ FileState::File { .. }, .. }, _) => {
            let split_from = Some((source.into(), found.clone()));
            by_path.entry(&arrival.path).and_modify(|later| later.split_from = split_from);
            return;
        }
        _ => return,
    };
    let Some(mut earlier) = by_path.remove(source) else { return };
    let Some(later) = by_path.get_mut(&*arrival.path) else { return };
    if let (_, FileStep::Changed { before, follows_commit, .. }) = &mut later.steps[0] {
        *before = moved;
        *follows_commit |= left_after_commit;
    }
    earlier.steps.pop();
    later.steps.splice(..0, earlier.steps);
    later.sources.extend(earlier.sources);
    later.split_from = earlier.split_from;
    later.earlier_paths = earlier.earlier_paths;
    later.earlier_paths.push(earlier.path);
}

impl Lineage {
    /// Returns whether the file is, or once was, at or in one of `paths`.
    pub fn is_within(&self, paths: &[FilePath]) -> bool {
        let mut own = self.earlier_paths.iter().chain([&self.path]);
        own.any(|own| paths.iter().any(|path| own.starts_with(&**path)))
    }

    /// Returns whether `holds` is true of the file's path, or of one that its contents have come from.
    pub fn has_been_at(&self, holds: impl Fn(&Path) -> bool) -> bool {
        self.sources.iter().chain([&self.path]).any(|path| holds(path))
    }

    /// Returns the steps, with the changes of one message joined where nobody and no commit came between them.
    pub fn joined_steps(&self) -> Vec<FileStep> {
        let mut steps = Vec::new();
        for (_, step) in &self.steps {
            if let FileStep::Changed { before, after, message, follows_commit: false } = step
                && let Some(FileStep::Changed { after: end, message: earlier, .. }) =
                    steps.last_mut()
                && end == before
                && earlier == message
            {
                *end = after.clone();
            } else {
                steps.push(step.clone());
            }
        }
        steps
    }
}
