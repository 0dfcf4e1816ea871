//! Carrying out a plan. Every step is in the log, and all that it overwrites on the disk, first.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;

use biu_events::{BlobStore, ChangeOrigin, Event, FileState, LogError, Seq};
use biu_replay::FileChange;

use super::{Obstacle, Plan, Step, is_folder};
use crate::journal::Journal;
use crate::workspace::replace::Staged;
use crate::workspace::stored::{self, has_real_parent, state_at};

const OWNER_ALL: u32 = 0o700;

/// Moves the steps that fail to `plan.left`.
pub(crate) fn apply(plan: &mut Plan, journal: &Journal) -> Result<(), LogError> {
    let (steps, blobs) = (std::mem::take(&mut plan.steps), journal.blobs());
    let overwritten = steps.iter().filter_map(|step| match step.current {
        FileState::File { hash, .. } => Some(hash),
        _ => None,
    });
    if let Err(cause) = stored::sync(&overwritten.collect::<Vec<_>>(), blobs) {
        let why = || Obstacle::Failed(format!("what it would overwrite cannot be saved: {cause}"));
        plan.left.extend(steps.into_iter().map(|step| step.leave(why())));
        return Ok(());
    }
    let record = |step: &Step| {
        record(journal, &step.path, &step.current, &step.target, step.reverts.clone())
    };
    let seqs = steps.iter().map(record).collect::<Result<Vec<_>, _>>()?;
    journal.sync()?;

    let mut outcomes: Vec<io::Result<()>> = steps.iter().map(|step| open_up(step, blobs)).collect();
    let mut phase = |order: &mut dyn Iterator<Item = usize>,
                     work: fn(&Step, &BlobStore) -> io::Result<()>| {
        for index in order {
            if outcomes[index].is_ok() {
                outcomes[index] = work(&steps[index], blobs);
            }
        }
    };
    phase(&mut (0..steps.len()).rev(), clear_away);
    phase(&mut (0..steps.len()), put_in_place);
    phase(&mut (0..steps.len()).rev(), set_folder_mode);

    for ((step, seq), outcome) in steps.into_iter().zip(seqs).zip(outcomes) {
        let Err(cause) = outcome else {
            plan.steps.push(step);
            continue;
        };
        self::record(journal, &step.path, &step.target, &step.current, vec![seq])?;
        plan.left.push(step.leave(Obstacle::Failed(cause.to_string())));
    }
    Ok(())
}

/// Takes out of the record the `changes` that a restore logged and, by a crash, never made.
pub(crate) fn close_unfinished(changes: &[&FileChange], journal: &Journal) -> Result<(), LogError> {
    for FileChange { seq, path, before, after, .. } in changes {
        if !state_at(path, journal.blobs()).is_ok_and(|now| now == *after) {
            record(journal, path, after, before, vec![*seq])?;
        }
    }
    journal.commit(Event::RestoreEnded { moot: Vec::new(), skipped: Vec::new() }).map(drop)
}

fn record(
    journal: &Journal,
    path: &Path,
    before: &FileState,
    after: &FileState,
    reverts: Vec<Seq>,
) -> Result<Seq, LogError> {
    let (path, before, after) = (path.into(), before.clone(), after.clone());
    journal.commit(Event::FileChanged {
        call: None,
        origin: ChangeOrigin::Restored,
        path,
        before,
        after,
        reverts,
    })
}

/// Nothing in a read-only folder can change.
fn open_up(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    match step.current {
        FileState::Directory { mode } => {
            expect(&step.path, &step.current, blobs)?;
            if mode & OWNER_ALL == OWNER_ALL {
                Ok(())
            } else {
                set_mode(&step.path, mode | OWNER_ALL)
            }
        }
        _ => Ok(()),
    }
}

fn is_replaced_in_place(step: &Step) -> bool {
    matches!((&step.current, &step.target), (FileState::File { .. }, FileState::File { .. }))
        || (is_folder(&step.current) && is_folder(&step.target))
}

fn clear_away(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    match step.current {
        _ if is_replaced_in_place(step) => Ok(()),
        FileState::Absent => Ok(()),
        FileState::Directory { .. } => fs::remove_dir(&step.path),
        _ => expect(&step.path, &step.current, blobs).and_then(|()| fs::remove_file(&step.path)),
    }
}

fn put_in_place(step: &Step, blobs: &BlobStore) -> io::Result<()> {
    let Step { path, current, target, is_observed, .. } = step;
    match (current, target) {
        (FileState::File { hash: old, .. }, FileState::File { hash, mode }) if old == hash => {
            expect(path, current, blobs).and_then(|()| set_mode(path, *mode))
        }
        (FileState::File { hash: old, .. }, FileState::File { hash, mode }) => {
            let (old, new) = (blobs.get(*old)?, blobs.get(*hash)?);
            // A command may have made the path a hard link to a file that must not change.
            let staged = Staged::restoring(path, &new, !is_observed)?;
            expect(path, current, blobs)?;
            staged.with_mode(*mode)?.apply(path, &old, &new)
        }
        _ if is_replaced_in_place(step) => Ok(()),
        _ => create(path, target, blobs).inspect_err(|_| drop(create(path, current, blobs))),
    }
}

fn create(path: &Path, state: &FileState, blobs: &BlobStore) -> io::Result<()> {
    match state {
        FileState::Absent => Ok(()),
        _ if !has_real_parent(path) => Err(io::Error::other("its folder is missing")),
        FileState::File { hash, mode } => {
            let contents = blobs.get(*hash)?;
            Staged::private_file(path, &contents)?.with_mode(*mode)?.apply(path, &[], &contents)
        }
        FileState::Directory { .. } => DirBuilder::new().mode(OWNER_ALL).create(path),
        FileState::Symlink { target } => symlink(&**target, path),
        _ => Err(io::Error::other("it was not captured")),
    }
}

fn set_folder_mode(step: &Step, _: &BlobStore) -> io::Result<()> {
    match step.target {
        FileState::Directory { mode } => set_mode(&step.path, mode),
        _ => Ok(()),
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
