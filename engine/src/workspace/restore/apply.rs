//! Carrying out a plan. Every step is in the log, and all that it overwrites on the disk, first.
//! A path then goes from one state to the other at once, so that a crash leaves it in either.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;

use biu_events::{BlobStore, ChangeOrigin, Event, FileState, LogError, Seq};
use biu_replay::FileChange;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{Obstacle, Plan, Step, exists, is_folder};
use crate::journal::Journal;
use crate::workspace::replace::{Staged, mode_of, remove_twins_in, replace_with_link};
use crate::workspace::stored::{self, has_real_parent, state_at};

const OWNER_ALL: u32 = 0o700;

/// Moves the steps that fail to `plan.left`.
pub(crate) fn apply(plan: &mut Plan, journal: &Journal) -> Result<(), LogError> {
    let steps = std::mem::take(&mut plan.steps);
    let overwritten = steps.iter().filter_map(|step| match step.current {
        FileState::File { hash, .. } => Some(hash),
        _ => None,
    });
    if let Err(cause) = stored::sync(&overwritten.collect::<Vec<_>>(), journal.blobs()) {
        let why = || Obstacle::Failed(format!("what it would overwrite cannot be saved: {cause}"));
        plan.left.extend(steps.into_iter().map(|step| step.leave(why())));
        return Ok(());
    }
    let seqs = steps.iter().map(|step| record(step, journal)).collect::<Result<Vec<_>, _>>()?;
    journal.sync()?;

    let outcomes = change_files(&steps, journal.blobs());
    for ((step, seq), outcome) in steps.into_iter().zip(seqs).zip(outcomes) {
        match outcome {
            Ok(()) => plan.steps.push(step),
            Err(cause) => {
                retract(seq, &step.path, &step.current, &step.target, journal)?;
                plan.left.push(step.leave(Obstacle::Failed(cause.to_string())));
            }
        }
    }
    Ok(())
}

/// Takes out of the record the `changes` that a restore logged and, by a crash, never made.
pub(crate) fn close_unfinished(changes: &[&FileChange], journal: &Journal) -> Result<(), LogError> {
    let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
    folders.into_iter().for_each(remove_twins_in);
    for FileChange { seq, path, before, after, .. } in changes {
        let is_made = match after {
            FileState::Uncaptured => exists(path),
            _ => state_at(path, journal.blobs()).is_ok_and(|now| now == *after),
        };
        if !is_made {
            retract(*seq, path, before, after, journal)?;
        }
    }
    journal.commit(Event::RestoreEnded { moot: Vec::new(), skipped: Vec::new() }).map(drop)
}

fn record(step: &Step, journal: &Journal) -> Result<Seq, LogError> {
    journal.commit(Event::FileChanged {
        call: None,
        origin: ChangeOrigin::Restored,
        path: step.path.clone().into(),
        before: step.current.clone(),
        after: step.target.clone(),
        moved_from: step.source.clone().map(Into::into),
        reverts: step.reverts.clone(),
    })
}

/// Says that the change `seq`, from `before` to `after`, was not made.
fn retract(
    seq: Seq,
    path: &Path,
    before: &FileState,
    after: &FileState,
    journal: &Journal,
) -> Result<Seq, LogError> {
    let reverse = Step::new(path, after.clone(), before.clone(), &[]);
    record(&Step { reverts: vec![seq], ..reverse }, journal)
}

/// `steps` are parents first.
fn change_files(steps: &[Step], blobs: &BlobStore) -> Vec<io::Result<()>> {
    let mut work: Vec<_> = steps.iter().map(|step| (step, check_folder(step, blobs))).collect();
    let mut modes = open_up_folders(steps);
    let is_pending = |(_, outcome): &&mut (_, io::Result<()>)| outcome.is_ok();
    // First, as a write in place would change a hard link that is to go.
    for (step, outcome) in work.iter_mut().filter(is_pending) {
        *outcome = remove_file(step, blobs);
    }
    for (step, outcome) in work.iter_mut().filter(is_pending) {
        *outcome = put_in_place(step, blobs);
    }
    for (step, outcome) in work.iter_mut().rev().filter(is_pending) {
        *outcome = remove_folder(step, blobs);
        match step.target {
            _ if outcome.is_err() => None,
            FileState::Directory { mode } if mode & OWNER_ALL != OWNER_ALL => {
                modes.insert(&step.path, mode)
            }
            _ => modes.remove(&*step.path),
        };
    }
    for (folder, mode) in modes.into_iter().rev() {
        // Its mode has just been set once, so it is ours to set.
        let _ = set_mode(folder, mode);
    }
    work.into_iter().map(|(_, outcome)| outcome).collect()
}

fn check_folder(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    if is_folder(&step.current) { expect(&step.path, &step.current, blobs) } else { Ok(()) }
}

/// Nothing in a read-only folder can change. Returns the modes that such folders had.
fn open_up_folders(steps: &[Step]) -> BTreeMap<&Path, u32> {
    let mut modes = BTreeMap::new();
    for folder in steps.iter().filter_map(|step| step.path.parent()) {
        let found = folder.symlink_metadata().ok().filter(|found| found.is_dir());
        if let Some(mode) = found.as_ref().map(mode_of).filter(|m| m & OWNER_ALL != OWNER_ALL)
            && has_real_parent(folder)
            && set_mode(folder, mode | OWNER_ALL).is_ok()
        {
            modes.insert(folder, mode);
        }
    }
    modes
}

fn remove_file(Step { path, current, target, .. }: &Step, blobs: &BlobStore) -> io::Result<()> {
    match (current, target) {
        (FileState::File { .. } | FileState::Symlink { .. }, FileState::Absent) => {
            expect(path, current, blobs).and_then(|()| fs::remove_file(path))
        }
        _ => Ok(()),
    }
}

fn put_in_place(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    use FileState::{Absent, Directory, File, Symlink};
    let Step { path, current, target, .. } = step;
    match (current, target) {
        (Directory { .. }, Directory { mode }) => set_mode(path, mode | OWNER_ALL),
        (Directory { .. }, _) | (_, Absent) => Ok(()),
        (Absent, _) => create(step, target, blobs),
        (File { hash: old, .. }, File { hash, mode }) if old == hash => {
            expect(path, current, blobs).and_then(|()| set_mode(path, *mode))
        }
        (_, File { hash, mode }) => {
            let new = blobs.get(*hash)?;
            let (old, staged) = match current {
                // A command may have made the path a hard link to a file that must not change.
                File { hash, .. } => {
                    (blobs.get(*hash)?, Staged::restoring(path, &new, !step.is_observed)?)
                }
                _ => (Vec::new(), Staged::private_file(path, &new, false)?),
            };
            expect(path, current, blobs)?;
            staged.with_mode(*mode)?.apply(path, &old, &new)
        }
        (_, Symlink { target }) => {
            expect(path, current, blobs).and_then(|()| replace_with_link(path, target))
        }
        _ => {
            expect(path, current, blobs).and_then(|()| fs::remove_file(path))?;
            create_or_go_back(step, blobs)
        }
    }
}

/// It is empty by now, and what was uncaptured has been moved away.
fn remove_folder(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    match step.current {
        FileState::Uncaptured if exists(&step.path) => Err(io::Error::other("it cannot be moved")),
        FileState::Directory { .. } if !is_folder(&step.target) => {
            fs::remove_dir(&step.path).and_then(|()| create_or_go_back(step, blobs))
        }
        _ => Ok(()),
    }
}

/// No system call puts a folder in the place of a file, or a file in that of a folder.
fn create_or_go_back(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    create(step, &step.target, blobs).inspect_err(|_| drop(create(step, &step.current, blobs)))
}

fn create(
    Step { path, source, .. }: &Step,
    state: &FileState,
    blobs: &BlobStore,
) -> io::Result<()> {
    match (state, source) {
        (FileState::Absent, _) => Ok(()),
        _ if !has_real_parent(path) => Err(io::Error::other("its folder is missing")),
        (FileState::File { hash, mode }, _) => {
            let contents = blobs.get(*hash)?;
            let staged = Staged::private_file(path, &contents, true)?;
            staged.with_mode(*mode)?.apply(path, &[], &contents)
        }
        (FileState::Directory { mode }, _) => {
            DirBuilder::new().mode(mode | OWNER_ALL).create(path)?;
            // The umask may have narrowed it.
            set_mode(path, mode | OWNER_ALL)
        }
        (FileState::Symlink { target }, _) => symlink(&**target, path),
        (_, Some(source)) => Ok(renameat_with(CWD, source, CWD, path, RenameFlags::NOREPLACE)?),
        _ => Err(io::Error::other("it was not captured")),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(mode))
}

/// An editor may have saved since the plan was made.
fn expect(path: &Path, state: &FileState, blobs: &BlobStore) -> io::Result<()> {
    match state_at(path, blobs).map_err(io::Error::other)? == *state {
        true => Ok(()),
        false => Err(io::Error::other("something else has just changed it")),
    }
}
