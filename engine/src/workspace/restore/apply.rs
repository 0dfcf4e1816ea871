//! Carrying out a plan. First every step is logged, and all that it overwrites is synced to the
//! disk. Each path then goes from one state to the other at once, so that a crash leaves it in one
//! of the two.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;

use biu_events::{
    BlobId, BlobStore, ChangeFlags, ChangeOrigin, Event, FileState, LogError, Progress, Seq,
};
use biu_replay::FileChange;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{Obstacle, RestorePlan, RestoreStep, Restorer, exists, is_folder};
use crate::journal::Journal;
use crate::system::atomic_file::{
    StagedFile, make_pipe, mode_of, remove_partial_files_in, replace_with_link,
};
use crate::system::files::has_real_parent;
use crate::workspace::edit_lock::EditLock;
use crate::workspace::hard_links::has_other_names;
use crate::workspace::stored;
use crate::workspace::stored::peek_at;

/// The owner's permission to read, write and search.
const OWNER_ALL: u32 = 0o700;

/// What has become of a step.
enum Outcome {
    Pending,
    Done,
    Failed(io::Error),
}

/// The three passes over the steps, in their order.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Files are removed first, because a write in place would also change a hard link that is to
    /// go.
    RemoveFiles,
    /// Files, links and folders are created or replaced, with parents first.
    PutInPlace,
    /// Folders are removed, with children first.
    RemoveFolders,
}

impl Restorer<'_> {
    /// Carries out `plan`. It moves the steps that fail to `plan.left`, and counts those that an
    /// interrupt prevents.
    pub(crate) fn apply(&mut self, plan: &mut RestorePlan) -> Result<(), LogError> {
        let journal = &self.journal.clone();
        let _at_work = self.workspace.presence.enter(&[self.workspace.cwd().to_path_buf()]);
        let steps = std::mem::take(&mut plan.steps);
        let overwritten = steps.iter().filter_map(|step| match step.current {
            FileState::File { hash, .. } => Some(hash),
            _ => None,
        });
        if let Err(cause) = stored::sync(&overwritten.collect::<Vec<_>>(), journal.blobs()) {
            let why = Obstacle::Failed(format!("what it would overwrite cannot be saved: {cause}"));
            plan.left.extend(steps.into_iter().map(|step| step.leave(why.clone())));
            return Ok(());
        }
        let seqs = steps
            .iter()
            .map(|step| record(step, self.origin, journal))
            .collect::<Result<Vec<_>, _>>()?;
        journal.sync()?;

        let outcomes = self.change_files(&steps);
        for ((step, seq), outcome) in steps.into_iter().zip(seqs).zip(outcomes) {
            if !matches!(outcome, Outcome::Done) {
                retract(seq, &step.path, &step.current, &step.target, self.origin, journal)?;
            }
            match outcome {
                Outcome::Done => plan.steps.push(step),
                Outcome::Failed(cause) => {
                    plan.left.push(step.leave(Obstacle::Failed(cause.to_string())))
                }
                Outcome::Pending => plan.unfinished += 1,
            }
        }
        Ok(())
    }

    /// Carries out `steps`, which must have parents first, and returns the outcome of each.
    fn change_files(&mut self, steps: &[RestoreStep]) -> Vec<Outcome> {
        let mut outcomes: Vec<_> = steps.iter().map(check_folder).collect();
        let mut modes = open_up_folders(steps);
        let mut begun_groups = HashSet::new();
        let mut failed_groups = HashSet::new();
        let mut done = 0;
        for pass in [Pass::RemoveFiles, Pass::PutInPlace, Pass::RemoveFolders] {
            let mut order: Vec<_> =
                (0..steps.len()).filter(|&it| pass_of(&steps[it]) == pass).collect();
            if pass == Pass::RemoveFolders {
                order.reverse();
            }
            for index in order {
                let step = &steps[index];
                let group = step.group.as_deref();
                let must_go_on = group.is_some_and(|group| begun_groups.contains(group));
                if !matches!(outcomes[index], Outcome::Pending)
                    || (self.cancel.is_cancelled() && !must_go_on)
                {
                    continue;
                }
                begun_groups.extend(group);
                let changed = if group.is_some_and(|group| failed_groups.contains(group)) {
                    Err(io::Error::other("another part of its database cannot be restored"))
                } else {
                    self.change(step, pass)
                };
                if changed.is_err() && is_database(step) {
                    failed_groups.extend(group);
                }
                outcomes[index] = match changed {
                    Ok(()) => Outcome::Done,
                    Err(cause) => Outcome::Failed(cause),
                };
                done += 1;
                self.show(Progress { is_changing: true, done, total: steps.len() });
            }
        }
        // Read-only folders get their modes last, once nothing more has to change in them.
        for (step, outcome) in steps.iter().zip(&outcomes) {
            if !matches!(outcome, Outcome::Done) {
                continue;
            }
            if let FileState::Directory { mode } = step.target
                && mode & OWNER_ALL != OWNER_ALL
            {
                modes.insert(&step.path, mode);
            } else {
                modes.remove(&*step.path);
            }
        }
        for (folder, mode) in modes.into_iter().rev() {
            // biu has just set this folder's mode once, so doing it again is not expected to fail.
            let _ = set_mode(folder, mode);
        }
        outcomes
    }

    fn change(&self, step: &RestoreStep, pass: Pass) -> io::Result<()> {
        let blobs = self.workspace.journal.blobs();
        let _lock = EditLock::take(&[&step.path], &self.workspace.env);
        match pass {
            Pass::RemoveFolders => remove_folder(step, blobs),
            _ if step.target == FileState::Absent => {
                ensure_state(&step.path, &step.current).and_then(|()| fs::remove_file(&step.path))
            }
            // The file was already restored through another of its hard links.
            _ if has_other_names(&step.path) && ensure_state(&step.path, &step.target).is_ok() => {
                Ok(())
            }
            _ => put_in_place(step, blobs),
        }
    }
}

fn pass_of(step: &RestoreStep) -> Pass {
    match (&step.current, &step.target) {
        (FileState::Directory { .. }, FileState::Directory { .. }) => Pass::PutInPlace,
        (FileState::Directory { .. } | FileState::Uncaptured, _) => Pass::RemoveFolders,
        // A database comes before its log, so that the log stays if the database cannot go back.
        (_, FileState::Absent) if !is_database(step) => Pass::RemoveFiles,
        _ => Pass::PutInPlace,
    }
}

fn is_database(step: &RestoreStep) -> bool {
    step.group.as_ref().is_some_and(|group| !group.ends_with(".git"))
}

/// Ends a restore that a crash cut short. It retracts those of its logged `changes` that were never
/// made.
pub(crate) fn close_unfinished(changes: &[&FileChange], journal: &Journal) -> Result<(), LogError> {
    let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
    for folder in folders {
        remove_partial_files_in(folder);
    }
    for FileChange { seq, path, before, after, .. } in changes {
        let is_made = match after {
            FileState::Uncaptured => exists(path),
            _ => peek_at(path).is_ok_and(|now| now == *after),
        };
        if !is_made {
            retract(*seq, path, before, after, ChangeOrigin::Restored, journal)?;
        }
    }
    journal.commit(Event::RestoreEnded { moot: Vec::new(), skipped: Vec::new() })?;
    Ok(())
}

fn record(step: &RestoreStep, origin: ChangeOrigin, journal: &Journal) -> Result<Seq, LogError> {
    journal.commit(Event::FileChanged {
        call: None,
        origin,
        path: step.path.clone().into(),
        before: step.current.clone(),
        after: step.target.clone(),
        moved_from: step.source.clone().map(Into::into),
        reverts: step.reverts.clone(),
        flags: ChangeFlags { ignored: step.is_ignored, ..ChangeFlags::default() },
    })
}

/// Logs that the change `seq`, from `before` to `after`, was not made.
fn retract(
    seq: Seq,
    path: &Path,
    before: &FileState,
    after: &FileState,
    origin: ChangeOrigin,
    journal: &Journal,
) -> Result<Seq, LogError> {
    let reverse = RestoreStep::new(path, after.clone(), before.clone(), &[]);
    record(&RestoreStep { reverts: vec![seq], ..reverse }, origin, journal)
}

/// Fails a step if its folder is no longer as the plan found it. This must come before
/// [`open_up_folders`] changes any modes.
fn check_folder(step: &RestoreStep) -> Outcome {
    if is_folder(&step.current)
        && let Err(cause) = ensure_state(&step.path, &step.current)
    {
        return Outcome::Failed(cause);
    }
    Outcome::Pending
}

/// Gives the owner full access to the folders of the steps, because nothing in a read-only folder
/// can change. Returns the earlier modes of those that it changed.
fn open_up_folders(steps: &[RestoreStep]) -> BTreeMap<&Path, u32> {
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

fn put_in_place(step: &RestoreStep, blobs: &BlobStore) -> io::Result<()> {
    use FileState::{Absent, Directory, File, Symlink};
    let RestoreStep { path, current, target, .. } = step;
    match (current, target) {
        (Directory { .. }, Directory { mode }) => set_mode(path, mode | OWNER_ALL),
        (Absent, _) => create(step, target, blobs),
        (File { hash: old, .. }, File { hash, mode }) if old == hash => {
            // Only the mode changes. The contents are not checked, as the present mode may forbid
            // reading them.
            if stored::metadata_at(path)?.is_some_and(|found| found.is_file()) {
                set_mode(path, *mode)
            } else {
                Err(io::Error::other("something else has just changed it"))
            }
        }
        (File { hash: old, .. }, File { hash, mode }) => {
            let staged = StagedFile::restoring(path, contents(*hash, blobs), step.keeps_links)?;
            ensure_state(path, current)?;
            // Only a write in place needs both versions in memory.
            let mut old_contents = Vec::new();
            let mut new_contents = Vec::new();
            if staged.is_in_place() {
                old_contents = blobs.get(*old)?;
                new_contents = blobs.get(*hash)?;
            }
            staged.with_mode(*mode)?.apply(path, &old_contents, &new_contents)
        }
        (_, File { hash, mode }) => {
            let staged = StagedFile::private_file(path, contents(*hash, blobs), false)?;
            ensure_state(path, current)?;
            staged.with_mode(*mode)?.apply(path, &[], &[])
        }
        (_, Symlink { target }) => {
            ensure_state(path, current).and_then(|()| replace_with_link(path, target))
        }
        _ => {
            ensure_state(path, current).and_then(|()| fs::remove_file(path))?;
            create_or_go_back(step, blobs)
        }
    }
}

/// Returns a function that writes a blob to a file, a piece at a time.
fn contents(hash: BlobId, blobs: &BlobStore) -> impl FnOnce(&mut fs::File) -> io::Result<()> {
    move |file| blobs.read_pieces(hash, |piece| file.write_all(piece))
}

/// Removes a folder, which is empty by now, and creates its target. For something uncaptured, it
/// only checks that an earlier step has moved it away.
fn remove_folder(step: &RestoreStep, blobs: &BlobStore) -> io::Result<()> {
    match step.current {
        FileState::Uncaptured if exists(&step.path) => Err(io::Error::other("it cannot be moved")),
        FileState::Directory { .. } if !is_folder(&step.target) => {
            fs::remove_dir(&step.path).and_then(|()| create_or_go_back(step, blobs))
        }
        _ => Ok(()),
    }
}

/// Creates the target where the current state has just been removed, and puts that state back on
/// failure. It takes two steps because no system call puts a folder in the place of a file, or the
/// reverse.
fn create_or_go_back(step: &RestoreStep, blobs: &BlobStore) -> io::Result<()> {
    let created = create(step, &step.target, blobs);
    if created.is_err() {
        let _ = create(step, &step.current, blobs);
    }
    created
}

fn create(
    RestoreStep { path, source, .. }: &RestoreStep,
    state: &FileState,
    blobs: &BlobStore,
) -> io::Result<()> {
    match (state, source) {
        (FileState::Absent, _) => Ok(()),
        _ if !has_real_parent(path) => Err(io::Error::other("its folder is missing")),
        (FileState::File { hash, mode }, _) => {
            let staged = StagedFile::private_file(path, contents(*hash, blobs), true)?;
            staged.with_mode(*mode)?.apply(path, &[], &[])
        }
        (FileState::Pipe { mode }, _) => make_pipe(path).and_then(|()| set_mode(path, *mode)),
        (FileState::Directory { mode }, _) => {
            DirBuilder::new().mode(mode | OWNER_ALL).create(path)?;
            // The umask may have narrowed it.
            set_mode(path, mode | OWNER_ALL)
        }
        (FileState::Symlink { target }, _) => symlink(&**target, path),
        (FileState::Uncaptured, Some(source)) => {
            Ok(renameat_with(CWD, source, CWD, path, RenameFlags::NOREPLACE)?)
        }
        (FileState::Uncaptured, None) => Err(io::Error::other("it was not captured")),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(mode))
}

/// Fails unless `path` is in `state`. An editor may have saved since the plan was made.
fn ensure_state(path: &Path, state: &FileState) -> io::Result<()> {
    if peek_at(path).map_err(io::Error::other)? != *state {
        return Err(io::Error::other("something else has just changed it"));
    }
    Ok(())
}
