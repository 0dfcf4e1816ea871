//! Deciding what a restore does to each path. It changes none of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, BlobStore, ChangeOrigin, FileState, Progress, git_dir_of};
use biu_replay::{FileChange, net_changes};

use super::revert::Target;
use super::{
    Obstacle, RestorePlan, RestoreSelection, RestoreStep, Restorer, SkippedPath, databases, exists,
    is_folder, revert,
};
use crate::system::atomic_file::mode_of;
use crate::system::files::has_real_parent;
use crate::workspace::coverage::has_cache_marker;
use crate::workspace::review::PartialRevert;
use crate::workspace::stored::{metadata_at, state_at};

const NEW_FOLDER_MODE: u32 = 0o755;

/// The changes of each path, oldest first.
pub(super) type ByPath<'a> = BTreeMap<&'a Path, Vec<&'a FileChange>>;
pub(super) type Steps = BTreeMap<PathBuf, RestoreStep>;

impl Restorer<'_> {
    /// Plans a restore. It also puts all that the plan would overwrite into the blob store.
    pub(crate) fn plan(&mut self, wanted: &RestoreSelection) -> RestorePlan {
        let blobs = self.workspace.journal.blobs();
        let mut plan = RestorePlan::default();
        let mut by_path = by_path(&wanted.changes);
        self.drop_new_caches(&mut by_path, &mut plan);
        let is_kept = |path: &Path| is_within_any(path, &wanted.kept);
        let mut steps = Steps::new();
        for change in &wanted.changes {
            if let Some(ends) = move_back(change, &by_path)
                && !ends.iter().any(|end| is_kept(&end.path))
            {
                for step in ends {
                    steps.insert(step.path.clone(), step);
                }
            }
        }
        for (done, (&path, changes)) in by_path.iter().enumerate() {
            if self.cancel.is_cancelled() {
                return RestorePlan { unfinished: by_path.len(), ..RestorePlan::default() };
            }
            self.show(Progress { is_changing: false, done, total: by_path.len() });
            let step = if is_kept(path) {
                Err(Obstacle::Kept)
            } else if steps.contains_key(path) {
                continue;
            } else if let Some(revert) = wanted.text_reverts.get(path) {
                revert
                    .as_ref()
                    .map_err(Obstacle::clone)
                    .and_then(|it| step_for_lines(path, changes, it, blobs))
            } else if has_come_back(changes, &by_path) {
                Ok(None)
            } else {
                step_for(path, changes, blobs)
            };
            match step {
                Ok(Some(step)) => {
                    steps.insert(path.into(), step);
                }
                Ok(None) => plan.moot.extend(changes.iter().map(|change| change.seq)),
                Err(why) => plan.left.push(SkippedPath::new(path, why, changes)),
            }
        }
        add_refused(wanted, &mut by_path, &mut plan.left);
        spare_respelled(&by_path, &mut steps, &mut plan.left);
        // Each path that stays may force others to stay, so this repeats until no more are added.
        loop {
            let left = plan.left.len();
            databases::keep_whole(&by_path, &mut steps, &mut plan.left);
            spare_moved_files(&by_path, &mut steps, &mut plan.left);
            spare_folders_in_use(&mut steps, &mut plan.left);
            provide_folders(&mut steps, &mut plan.left);
            if plan.left.len() == left {
                break;
            }
        }
        plan.steps = steps.into_values().collect();
        plan.left.sort_by(|a, b| a.path.cmp(&b.path));
        plan
    }

    /// Leaves out the paths in folders that commands created and that are now caches. One command
    /// may make such a folder and a later one mark it. Removing only its recorded files would take
    /// its `.gitignore` and leave the rest.
    fn drop_new_caches(&self, by_path: &mut ByPath, plan: &mut RestorePlan) {
        let mut cache: Option<&Path> = None;
        by_path.retain(|&path, changes| {
            let is_made_by_command = changes[0].before == FileState::Absent
                && changes.iter().all(|change| {
                    matches!(change.origin, ChangeOrigin::Traced | ChangeOrigin::Observed)
                        && change.moved_from.is_none()
                });
            if !is_made_by_command {
                return true;
            }
            if !cache.is_some_and(|cache| path.starts_with(cache)) {
                let is_cache = is_folder(&changes[0].after)
                    && has_cache_marker(path)
                    && self.workspace.tracked_files.below(path).is_empty();
                cache = is_cache.then_some(path);
            }
            if cache.is_some() {
                plan.moot.extend(changes.iter().map(|change| change.seq));
            }
            cache.is_none()
        });
    }
}

pub(super) fn by_path<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> ByPath<'a> {
    let mut by_path = ByPath::new();
    for change in changes {
        by_path.entry(&change.path).or_default().push(change);
    }
    by_path
}

fn is_within_any(path: &Path, folders: &BTreeSet<PathBuf>) -> bool {
    !folders.is_empty() && path.ancestors().any(|folder| folders.contains(folder))
}

/// Adds the paths of the refused changes to `left`. The changes also join `all`, because the other
/// half of a move may be among them.
fn add_refused<'a>(
    wanted: &'a RestoreSelection,
    all: &mut ByPath<'a>,
    left: &mut Vec<SkippedPath>,
) {
    let reasons: HashMap<&Path, &Obstacle> =
        wanted.refused.iter().map(|(change, why)| (&*change.path, why)).collect();
    for (path, changes) in by_path(wanted.refused.iter().map(|(change, _)| change)) {
        if !net_changes(changes.iter().copied()).is_empty() {
            let why =
                if is_within_any(path, &wanted.kept) { &Obstacle::Kept } else { reasons[path] };
            left.push(SkippedPath::new(path, why.clone(), &changes));
            all.entry(path).or_default().extend(changes);
        }
    }
}

/// Keeps a path from being removed if it is just another spelling of one that is to come back. After
/// `mv a A` on a file system that ignores case, `a` seems to be back already, and removing `A` would delete both.
fn spare_respelled(by_path: &ByPath, steps: &mut Steps, left: &mut Vec<SkippedPath>) {
    let identity = |path: &Path| {
        // Two hard links are two names, and one of them can go.
        let found = metadata_at(path).ok()??;
        (found.is_dir() || found.nlink() == 1).then(|| (found.dev(), found.ino()))
    };
    let mut seemingly_back = HashMap::new();
    for (&path, changes) in by_path {
        if changes.last().is_some_and(|last| last.after == FileState::Absent)
            && let Some(identity) = identity(path)
        {
            seemingly_back.insert(identity, path);
        }
    }
    if seemingly_back.is_empty() {
        return;
    }
    let removed = steps.values().filter(|step| step.target == FileState::Absent);
    let removed: Vec<_> = removed.map(|step| step.path.clone()).collect();
    for path in removed {
        if let Some(&earlier) = identity(&path).and_then(|it| seemingly_back.get(&it))
            && earlier != path
            && let Some(step) = steps.remove(&path)
        {
            let why = format!("it is the same file as {}. Rename it with mv", earlier.display());
            left.push(step.leave(Obstacle::Failed(why)));
        }
    }
}

/// Returns the step that takes `changes` back, or `None` if the path is already as it should be.
fn step_for(
    path: &Path,
    changes: &[&FileChange],
    blobs: &BlobStore,
) -> Result<Option<RestoreStep>, Obstacle> {
    let current = match state_at(path, blobs) {
        Ok(current) => current,
        Err(cause) => after_chmod(path, changes).ok_or(Obstacle::Failed(cause.to_string()))?,
    };
    let Target { state: target, is_merged } = match (git_dir_of(path), &changes[0].before) {
        (Some(_), FileState::Uncaptured) => return Err(Obstacle::NotCaptured),
        // Git's own files are never merged. They have been checked as a whole.
        (Some(_), before) if current != FileState::Uncaptured => {
            Target { state: before.clone(), is_merged: false }
        }
        _ => revert::target(changes, &current, blobs)?,
    };
    if target == current {
        return Ok(None);
    } else if let FileState::File { hash, .. } = target {
        // Reading the blob now finds a missing or damaged one before anything is changed.
        blobs.read_pieces(hash, |_| Ok(())).map_err(|_| Obstacle::MissingBlob)?;
    }
    Ok(Some(RestoreStep { is_merged, ..RestoreStep::new(path, current, target, changes) }))
}

/// Returns the step that gives a text file the contents which have been worked out for it.
fn step_for_lines(
    path: &Path,
    changes: &[&FileChange],
    revert: &PartialRevert,
    blobs: &BlobStore,
) -> Result<Option<RestoreStep>, Obstacle> {
    let current = state_at(path, blobs).map_err(|cause| Obstacle::Failed(cause.to_string()))?;
    if current != revert.present {
        return Err(Obstacle::Failed("something else has just changed it".to_owned()));
    }
    let Some(contents) = &revert.contents else {
        return Ok(Some(RestoreStep::new(path, current, FileState::Absent, changes)));
    };
    let hash = blobs.pack(contents).map_err(|cause| {
        Obstacle::Failed(format!("the reverted contents cannot be stored: {cause}"))
    })?;
    let target = FileState::File { hash, mode: revert.mode };
    let is_whole = revert.hunk_lines.is_empty();
    if is_whole && target == current {
        return Ok(None);
    }
    let is_merged = is_whole && target != changes[0].before;
    let mut step = RestoreStep { is_merged, ..RestoreStep::new(path, current, target, changes) };
    if !is_whole {
        // The rest of those changes stays in force.
        step.reverts.clear();
    }
    Ok(Some(step))
}

/// Returns the state of a file that cannot be read, if all that the changes did was give it its
/// present mode.
fn after_chmod(path: &Path, changes: &[&FileChange]) -> Option<FileState> {
    let first = &changes[0].before;
    let last = &changes[changes.len() - 1].after;
    let FileState::File { hash, .. } = *first else { return None };
    let now = FileState::File { hash, mode: mode_of(&path.symlink_metadata().ok()?) };
    (now == *last).then_some(now)
}

/// Returns the two steps that move something uncaptured back to its first place, if nothing else
/// has happened at either end.
fn move_back(arrival: &FileChange, by_path: &ByPath) -> Option<[RestoreStep; 2]> {
    use FileState::{Absent, Uncaptured};
    let departure = first_departure(arrival, by_path)?;
    let [_] = changes_only_at(&arrival.path, by_path)? else { return None };
    let [_] = changes_only_at(&departure.path, by_path)? else { return None };
    if !exists(&arrival.path) || exists(&departure.path) {
        return None;
    }
    let back = RestoreStep::new(&departure.path, Absent, Uncaptured, &[departure]);
    let away = RestoreStep::new(&arrival.path, Uncaptured, Absent, &[arrival]);
    Some([RestoreStep { source: Some(away.path.clone()), ..back }, away])
}

/// Returns whether `changes` only moved something uncaptured away from their path, and then back.
fn has_come_back(changes: &[&FileChange], by_path: &ByPath) -> bool {
    let [departure, arrival] = changes else { return false };
    first_departure(arrival, by_path).is_some_and(|first| first.seq == departure.seq)
}

/// Follows something uncaptured back through its moves, to the change that took it from its first place.
fn first_departure<'a>(arrival: &'a FileChange, by_path: &'a ByPath) -> Option<&'a FileChange> {
    use FileState::{Absent, Uncaptured};
    let arrives = |it: &FileChange| it.before == Absent && it.after == Uncaptured;
    let leaves = |it: &FileChange| it.before == Uncaptured && it.after == Absent;
    if !arrives(arrival) {
        return None;
    }
    let mut source = arrival.moved_from.as_ref()?;
    // A damaged log could lead in a circle.
    for _ in 0..by_path.len() {
        match changes_only_at(source, by_path)? {
            [first, ..] if leaves(first) => return Some(first),
            [came, left] if arrives(came) && leaves(left) => source = came.moved_from.as_ref()?,
            _ => return None,
        }
    }
    None
}

/// Returns the changes at `path`, or `None` if there are none or anything within it has changed
/// too.
fn changes_only_at<'a>(path: &'a Path, by_path: &'a ByPath) -> Option<&'a [&'a FileChange]> {
    let mut within = by_path.range(path..).take_while(|(other, _)| other.starts_with(path));
    let (&first, changes) = within.next()?;
    (first == path && within.next().is_none()).then_some(changes)
}

/// Leaves a moved file where it is if its source is not restored, because undoing only the second
/// half of a move would take the file away altogether. A move by way of a copy, or by a restore, is
/// recognised by the contents.
fn spare_moved_files(by_path: &ByPath, steps: &mut Steps, left: &mut Vec<SkippedPath>) {
    let contents = |state: &FileState| match state {
        FileState::File { hash, .. } if *hash != BlobId::of(b"") => Some(*hash),
        _ => None,
    };
    let changes_to = |path: &Path| by_path.get(path).into_iter().flatten();
    // The steps that would take away what has come from a path, or what has certain contents.
    let mut by_source = HashMap::<&Path, Vec<PathBuf>>::new();
    let mut by_contents = HashMap::<BlobId, Vec<PathBuf>>::new();
    let keeps_moved_files =
        |why: &Obstacle| why.is_failure() || matches!(why, Obstacle::Kept | Obstacle::Unsure);
    let mut pending: Vec<_> =
        (0..left.len()).filter(|&index| keeps_moved_files(&left[index].why)).collect();
    if pending.is_empty() {
        return;
    }
    for path in steps.keys() {
        for change in changes_to(path) {
            let arrived =
                contents(&change.after).filter(|&it| Some(it) != contents(&change.before));
            if let Some(source) = &change.moved_from {
                by_source.entry(source).or_default().push(path.clone());
            }
            if let Some(hash) = arrived {
                by_contents.entry(hash).or_default().push(path.clone());
            }
        }
    }
    while let Some(index) = pending.pop() {
        let stuck = &left[index];
        let mut spared = by_source.remove(&*stuck.path).unwrap_or_default();
        for change in changes_to(&stuck.path) {
            let is_unsure_removal =
                stuck.why == Obstacle::Unsure && change.after == FileState::Absent;
            if let Some(hash) = contents(&change.before)
                && (stuck.why.is_failure() || is_unsure_removal)
            {
                spared.extend(by_contents.remove(&hash).unwrap_or_default());
            }
        }
        // If one end of a move may be somebody else's change, so may the other.
        let why = if stuck.why == Obstacle::Unsure { Obstacle::Unsure } else { Obstacle::Moved };
        for step in spared.iter().filter_map(|path| steps.remove(path)) {
            pending.push(left.len());
            left.push(step.leave(why.clone()));
        }
    }
}

/// Keeps each folder that would still hold something after the restore.
fn spare_folders_in_use(steps: &mut Steps, left: &mut Vec<SkippedPath>) {
    let going = steps.values().filter(|step| is_folder(&step.current) && !is_folder(&step.target));
    for folder in going.rev().map(|step| step.path.clone()).collect::<Vec<_>>() {
        let goes = |entry: fs::DirEntry| {
            steps.get(&entry.path()).is_some_and(|step| step.target == FileState::Absent)
        };
        let will_be_empty = fs::read_dir(&folder).is_ok_and(|entries| entries.flatten().all(goes));
        if !will_be_empty && let Some(step) = steps.remove(&folder) {
            let why = if step.target == FileState::Absent {
                Obstacle::NotEmpty
            } else {
                Obstacle::Conflict
            };
            left.push(step.leave(why));
        }
    }
}

/// Adds steps for the missing folders above each path that comes back. A path stays away if a file
/// or a link is in a folder's place, as a link is never followed.
fn provide_folders(steps: &mut Steps, left: &mut Vec<SkippedPath>) {
    let arriving = steps.values().filter(|step| step.current == FileState::Absent);
    for path in arriving.map(|step| step.path.clone()).collect::<Vec<_>>() {
        let Some(missing) = missing_folders(&path, steps) else {
            if let Some(step) = steps.remove(&path) {
                left.push(step.leave(Obstacle::NoFolder));
            }
            continue;
        };
        for folder in missing {
            let target = FileState::Directory { mode: NEW_FOLDER_MODE };
            let is_ignored = steps[&path].is_ignored;
            let step = RestoreStep {
                is_ignored,
                ..RestoreStep::new(folder, FileState::Absent, target, &[])
            };
            steps.insert(folder.to_owned(), step);
        }
    }
}

/// Returns the folders above `path` that must be created, or `None` if something else is in the
/// way.
fn missing_folders<'a>(path: &'a Path, steps: &Steps) -> Option<Vec<&'a Path>> {
    let mut missing = Vec::new();
    for folder in path.ancestors().skip(1) {
        match (steps.get(folder), folder.symlink_metadata()) {
            (Some(step), _) => return is_folder(&step.target).then_some(missing),
            (None, Ok(found)) if folder.parent().is_none() || has_real_parent(folder) => {
                return found.is_dir().then_some(missing);
            }
            (None, _) => missing.push(folder),
        }
    }
    None
}
