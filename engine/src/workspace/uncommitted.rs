//! Captures the work that no commit holds, and makes it again in another folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use biu_events::{BlobStore, FileState};
use biu_replay::{FileChange, shown};

use super::Workspace;
use super::restore::{OnConflict, RestorePlan};
use super::stored::{merge_modes, peek_at, state_at};
use crate::git::{Committed, Repository};
use crate::system::Environment;

const EXECUTABLE: u32 = 0o111;
const MAX_NAMED_CONFLICTS: usize = 20;

/// Returns what each path below `top` was before it was changed, as far as git knows. It stores those contents.
pub(crate) fn committed_states(
    top: &Path,
    repository: &Repository,
    blobs: &BlobStore,
    env: &Environment,
) -> io::Result<BTreeMap<PathBuf, FileState>> {
    let listed = repository
        .uncommitted(env)
        .ok_or_else(|| io::Error::other("git cannot list the uncommitted changes"))?;
    let mut states = BTreeMap::new();
    for (path, committed) in listed {
        let before = match committed {
            Some(file) => {
                // Git knows no folders, so those that have gone with the file are found here.
                for folder in
                    path.ancestors().skip(1).filter(|folder| !is_folder(&top.join(folder)))
                {
                    states.insert(top.join(folder), FileState::Directory { mode: 0o755 });
                }
                let contents = repository.contents(&file, &path, env);
                let unread =
                    || io::Error::other(format!("git cannot read {} from HEAD", path.display()));
                state_of(&file, contents.ok_or_else(unread)?, &top.join(&path), blobs)?
            }
            None => FileState::Absent,
        };
        states.entry(top.join(path).components().collect()).or_insert(before);
    }
    Ok(states)
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn state_of(
    file: &Committed,
    contents: Vec<u8>,
    path: &Path,
    blobs: &BlobStore,
) -> io::Result<FileState> {
    if file.is_link() {
        return Ok(FileState::Symlink { target: OsString::from_vec(contents).into() });
    }
    // Git records only whether a file is executable, so the other bits do not count as changed.
    let now = path.symlink_metadata().ok().filter(|found| found.is_file());
    let now = now.map_or(0o644, |found| crate::system::atomic_file::mode_of(&found));
    let is_same = (now ^ file.mode) & 0o100 == 0;
    let mode = if is_same { now } else { (now & !EXECUTABLE) | (file.mode & EXECUTABLE) };
    Ok(FileState::File { hash: blobs.pack(&contents)?, mode })
}

/// Returns the present state of `path`, and stores its contents.
pub(crate) fn present_state(path: &Path, blobs: &BlobStore) -> io::Result<FileState> {
    state_at(path, blobs).map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))
}

/// Returns whether `path` is as `state` says, whatever its mode.
pub(crate) fn has_contents_of(path: &Path, state: &FileState) -> bool {
    match (peek_at(path), state) {
        (Ok(FileState::File { hash, .. }), FileState::File { hash: wanted, .. }) => hash == *wanted,
        (found, _) => found.is_ok_and(|found| found == *state && found != FileState::Uncaptured),
    }
}

impl Workspace {
    /// Makes all of `changes` around what has changed here, or none of them. Returns the changes that were
    /// needed.
    pub(crate) fn merge_whole(&self, mut changes: Vec<FileChange>) -> io::Result<Vec<FileChange>> {
        for change in &mut changes {
            adopt_local_modes(change);
        }
        let plan = self.merge_all(&changes)?;
        let made = plan.steps.iter().map(|step| {
            FileChange::unlogged(
                step.path.clone().into(),
                step.current.clone(),
                step.target.clone(),
            )
        });
        let made: Vec<_> = made.collect();
        if !plan.has_failures() {
            return Ok(made);
        }
        self.take_back(&made)?;
        let failures: Vec<_> = plan.left.iter().filter(|left| left.why.is_failure()).collect();
        let named = failures
            .iter()
            .take(MAX_NAMED_CONFLICTS)
            .map(|left| format!("{} ({})", shown(&left.path, &self.cwd()), left.why));
        let more = if failures.len() > MAX_NAMED_CONFLICTS { ", and more" } else { "" };
        Err(io::Error::other(format!(
            "its changes do not fit the files here: {}{more}. Try again on the bundle's own commit, with your changes stashed or moved away",
            named.collect::<Vec<_>>().join(", ")
        )))
    }

    /// Takes back what [`Self::merge_whole`] has just done.
    pub(crate) fn take_back(&self, made: &[FileChange]) -> io::Result<()> {
        let inverted: Vec<_> = made.iter().rev().map(FileChange::inverted).collect();
        if self.merge_all(&inverted)?.has_failures() {
            return Err(io::Error::other(
                "some of its files were written, and cannot be taken back. See `git status`",
            ));
        }
        Ok(())
    }

    fn merge_all(&self, changes: &[FileChange]) -> io::Result<RestorePlan> {
        self.merge(changes, BTreeSet::new(), OnConflict::ChangeNothing, &self.journal)
            .map_err(io::Error::other)
    }
}

/// Another clone may have been made under another umask, and that is no conflict.
fn adopt_local_modes(change: &mut FileChange) {
    use FileState::{Directory, File};
    let Ok(local) = peek_at(&change.path) else { return };
    match (&change.before, &mut change.after, &local) {
        (File { hash: old, mode: from }, after, File { hash, mode }) if old == hash => {
            if let File { mode: to, .. } = after {
                *to = merge_modes(*to, *from, *mode);
            }
            change.before = local;
        }
        (_, File { hash: new, .. }, File { hash, .. }) if new == hash => change.after = local,
        (_, Directory { .. }, Directory { .. }) => change.after = local,
        (Directory { .. }, _, Directory { .. }) => change.before = local,
        _ => {}
    }
}
