//! Deciding what a restore does to each path. It changes none of them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, BlobStore, FileState};
use biu_replay::FileChange;

use super::{Left, Obstacle, Plan, Step, exists, is_folder, revert};
use crate::workspace::stored::{has_real_parent, state_at};

const NEW_FOLDER_MODE: u32 = 0o755;

type ByPath<'a> = BTreeMap<&'a Path, Vec<&'a FileChange>>;
type Steps = BTreeMap<PathBuf, Step>;

/// `changes` are oldest first. What the plan would overwrite is in `blobs` afterwards.
pub(crate) fn plan(changes: &[&FileChange], kept: &[PathBuf], blobs: &BlobStore) -> Plan {
    let mut by_path = ByPath::new();
    changes.iter().for_each(|change| by_path.entry(&change.path).or_default().push(change));
    let is_kept = |path: &Path| kept.iter().any(|kept| path.starts_with(kept));
    let moves = changes.iter().filter_map(|change| move_back(change, &by_path));
    let moves = moves.filter(|ends| !ends.iter().any(|end| is_kept(&end.path)));
    let mut steps: Steps = moves.flatten().map(|step| (step.path.clone(), step)).collect();
    let mut plan = Plan::default();
    for (&path, changes) in &by_path {
        let seqs = changes.iter().map(|change| change.seq).collect();
        let step = match is_kept(path) {
            true => Err(Obstacle::Kept),
            false if steps.contains_key(path) => continue,
            false => step_for(path, changes, blobs),
        };
        match step {
            Ok(Some(step)) => steps.extend([(path.into(), step)]),
            Ok(None) => plan.moot.extend(seqs),
            Err(why) => plan.left.push(Left { path: path.into(), why, changes: seqs }),
        }
    }
    // Each path that stays may be a reason for others to.
    loop {
        let left = plan.left.len();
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

fn step_for(
    path: &Path,
    changes: &[&FileChange],
    blobs: &BlobStore,
) -> Result<Option<Step>, Obstacle> {
    let current = state_at(path, blobs).map_err(|cause| Obstacle::Failed(cause.to_string()))?;
    let (target, is_merged) = revert::target(changes, &current, blobs)?;
    if target == current {
        return Ok(None);
    } else if path.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
        return Err(Obstacle::InGit);
    } else if let FileState::File { hash, .. } = target {
        blobs.get(hash).map_err(|_| Obstacle::MissingBlob)?;
    }
    Ok(Some(Step { is_merged, ..Step::new(path, current, target, changes) }))
}

/// Both ends of the move of something uncaptured, if nothing else has happened at either.
fn move_back(arrival: &FileChange, by_path: &ByPath) -> Option<[Step; 2]> {
    use FileState::{Absent, Uncaptured};
    let only_change = |path: &Path| {
        let mut within = by_path.range(path..).take_while(|(other, _)| other.starts_with(path));
        let [change] = within.next()?.1[..] else { return None };
        Some(change).filter(|change| *change.path == *path && within.next().is_none())
    };
    let departure = only_change(arrival.moved_from.as_ref()?)?;
    let states = [&departure.before, &departure.after, &arrival.before, &arrival.after];
    let is_plain_move = states == [&Uncaptured, &Absent, &Absent, &Uncaptured]
        && only_change(&arrival.path).is_some();
    (is_plain_move && exists(&arrival.path) && !exists(&departure.path)).then(|| {
        let back = Step::new(&departure.path, Absent, Uncaptured, &[departure]);
        let away = Step::new(&arrival.path, Uncaptured, Absent, &[arrival]);
        [Step { source: Some(away.path.clone()), ..back }, away]
    })
}

/// Undoing only the second half of a move would take the file away altogether. A move by way of
/// a copy, or by a restore, shows only in the contents.
fn spare_moved_files(by_path: &ByPath, steps: &mut Steps, left: &mut Vec<Left>) {
    let contents = |state: &FileState| match state {
        FileState::File { hash, .. } if *hash != BlobId::of(b"") => Some(*hash),
        _ => None,
    };
    let changes_to = |path: &Path| by_path.get(path).into_iter().flatten();
    let stuck = left.iter().filter(|left| left.why.is_failure());
    let stranded = stuck.flat_map(|left| changes_to(&left.path));
    let stranded: HashSet<_> = stranded.filter_map(|change| contents(&change.before)).collect();
    let staying = left.iter().filter(|left| left.why.is_failure() || left.why == Obstacle::Kept);
    let staying: HashSet<_> = staying.map(|left| &*left.path).collect();
    let has_no_way_back = |change: &&FileChange| {
        let arrived = contents(&change.after).filter(|&new| Some(new) != contents(&change.before));
        arrived.is_some_and(|hash| stranded.contains(&hash))
            || change.moved_from.as_deref().is_some_and(|source| staying.contains(source))
    };
    let spared = steps.extract_if(.., |path, _| changes_to(path).any(has_no_way_back));
    let spared: Vec<_> = spared.map(|(_, step)| step.leave(Obstacle::Moved)).collect();
    left.extend(spared);
}

/// A folder goes only if all that is in it goes.
fn spare_folders_in_use(steps: &mut Steps, left: &mut Vec<Left>) {
    let going = steps.values().filter(|step| is_folder(&step.current) && !is_folder(&step.target));
    for folder in going.rev().map(|step| step.path.clone()).collect::<Vec<_>>() {
        let goes = |entry: fs::DirEntry| {
            steps.get(&entry.path()).is_some_and(|step| step.target == FileState::Absent)
        };
        if !fs::read_dir(&folder).is_ok_and(|entries| entries.flatten().all(goes)) {
            left.extend(steps.remove(&folder).map(|step| match step.target {
                FileState::Absent => step.leave(Obstacle::NotEmpty),
                _ => step.leave(Obstacle::Conflict),
            }));
        }
    }
}

/// What comes back needs a real folder: one that is missing is made, and a link is never followed.
fn provide_folders(steps: &mut Steps, left: &mut Vec<Left>) {
    let arriving = steps.values().filter(|step| step.current == FileState::Absent);
    for path in arriving.map(|step| step.path.clone()).collect::<Vec<_>>() {
        let Some(missing) = missing_folders(&path, steps) else {
            left.extend(steps.remove(&path).map(|step| step.leave(Obstacle::NoFolder)));
            continue;
        };
        for folder in missing {
            let target = FileState::Directory { mode: NEW_FOLDER_MODE };
            let is_observed = steps[&path].is_observed;
            let step = Step { is_observed, ..Step::new(folder, FileState::Absent, target, &[]) };
            steps.insert(folder.to_owned(), step);
        }
    }
}

/// Absent when something else is in the way.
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
