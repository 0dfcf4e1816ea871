//! Deciding what a restore does to each path. It changes none of them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, BlobStore, ChangeOrigin, FileState};
use biu_replay::FileChange;

use super::{Left, Obstacle, Plan, Step, is_folder, revert};
use crate::workspace::stored::{has_real_parent, state_at};

const NEW_FOLDER_MODE: u32 = 0o755;

type ByPath<'a> = BTreeMap<&'a Path, Vec<&'a FileChange>>;
type Steps = BTreeMap<PathBuf, Step>;

/// `changes` are oldest first. What the plan would overwrite is in `blobs` afterwards.
pub(crate) fn plan(changes: &[&FileChange], kept: &[PathBuf], blobs: &BlobStore) -> Plan {
    let mut by_path = ByPath::new();
    changes.iter().for_each(|change| by_path.entry(&change.path).or_default().push(change));
    let (mut plan, mut steps) = (Plan::default(), Steps::new());
    for (&path, changes) in &by_path {
        let seqs = changes.iter().map(|change| change.seq).collect();
        let step = match kept.iter().any(|kept| path.starts_with(kept)) {
            true => Err(Obstacle::Kept),
            false => step_for(path, changes, blobs),
        };
        match step {
            Ok(Some(step)) => drop(steps.insert(path.into(), Step { reverts: seqs, ..step })),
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
    let is_observed = changes.iter().any(|change| change.origin == ChangeOrigin::Observed);
    Ok(Some(Step {
        path: path.into(),
        current,
        target,
        is_observed,
        is_merged,
        reverts: Vec::new(),
    }))
}

/// Undoing only the second half of a move would take the file away altogether.
fn spare_moved_files(by_path: &ByPath, steps: &mut Steps, left: &mut Vec<Left>) {
    let contents = |state: &FileState| match state {
        FileState::File { hash, .. } if *hash != BlobId::of(b"") => Some(*hash),
        _ => None,
    };
    let changes_to = |path: &Path| by_path.get(path).into_iter().flatten();
    let stuck =
        left.iter().filter(|left| left.why.is_failure()).flat_map(|left| changes_to(&left.path));
    let stranded: HashSet<_> = stuck.filter_map(|change| contents(&change.before)).collect();
    let has_one = |path: &Path| {
        let arrivals =
            changes_to(path).filter(|change| contents(&change.before) != contents(&change.after));
        arrivals.filter_map(|change| contents(&change.after)).any(|hash| stranded.contains(&hash))
    };
    left.extend(
        steps.extract_if(.., |path, _| has_one(path)).map(|(_, step)| step.leave(Obstacle::Moved)),
    );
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
            let step = Step {
                path: folder.to_owned(),
                current: FileState::Absent,
                target: FileState::Directory { mode: NEW_FOLDER_MODE },
                is_observed: steps[&path].is_observed,
                is_merged: false,
                reverts: Vec::new(),
            };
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
