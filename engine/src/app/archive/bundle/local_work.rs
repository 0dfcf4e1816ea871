//! Fits a bundle's changes to the uncommitted work of the clone that imports it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use biu_events::{FilePath, FileState, Seq, create_private_dir};
use biu_replay::{FileChange, some_of};

use super::exchanges::Exchange;
use crate::config::settings::Trust;
use crate::git::{Repository, Tracked};
use crate::system::Environment;
use crate::system::files::sync_file_system;
use crate::workspace::has_contents_of;

const MAX_NAMED_PATHS: usize = 20;

/// What a bundle says of files, with the paths of this clone.
#[derive(Default)]
pub(super) struct Incoming {
    pub(super) changes: Vec<FileChange>,
    pub(super) edited: BTreeSet<FilePath>,
    pub(super) settled: Vec<(FilePath, FileState)>,
    /// The changes that the log has for each path, oldest first.
    pub(super) logged: HashMap<FilePath, Vec<FileChange>>,
}

pub(super) struct LocalWork<'a> {
    env: &'a Environment,
    repository: Option<&'a Repository>,
    tracked: HashMap<PathBuf, Tracked>,
    /// The files that are still as they were at the last exchange that the bundle carries on from.
    unchanged: BTreeMap<PathBuf, FileState>,
    /// The last record of that exchange. This clone has had the changes up to it.
    last_record: Seq,
    /// The files that take a version which the user has made in the other clone.
    replaced_by_hand: Vec<PathBuf>,
}

impl<'a> LocalWork<'a> {
    pub(super) fn new(
        common: Option<&Exchange>,
        repository: Option<&'a Repository>,
        env: &'a Environment,
    ) -> Self {
        let mut unchanged = BTreeMap::new();
        for (path, state) in common.iter().flat_map(|exchange| &exchange.files) {
            let path = env.root().join(&**path);
            if has_contents_of(&path, state) {
                unchanged.insert(path, state.clone());
            }
        }
        let tracked = repository.map(|it| it.tracked(env)).unwrap_or_default();
        let last_record = common.map(|exchange| exchange.last_record).unwrap_or_default();
        Self { env, repository, tracked, unchanged, last_record, replaced_by_hand: Vec::new() }
    }

    /// Returns the changes to make here. A file that is unchanged since the last exchange takes the bundle's version.
    pub(super) fn fit(&mut self, incoming: &Incoming) -> io::Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for change in &incoming.changes {
            match self.unchanged.remove(&*change.path) {
                Some(state) => {
                    changes.push(self.replacement(&change.path, state, &change.after, incoming))
                }
                None => changes.push(change.clone()),
            }
        }
        for (path, settled) in &incoming.settled {
            // Only what the agent has taken back goes here too. The user may merely have stashed the file.
            let is_agents_doing =
                self.news_of(path, incoming).last().is_some_and(|it| is_alike(&it.after, settled));
            if is_agents_doing && let Some(state) = self.unchanged.remove(&**path) {
                changes.push(self.replacement(path, state, settled, incoming));
            }
        }
        for path in &incoming.edited {
            self.unchanged.remove(&**path);
            // The file may be as it was at the very start, as in a clone that has been made anew.
            let news = match incoming.logged.get(path) {
                Some(all) if has_contents_of(path, &all[0].before) => all,
                _ => self.news_of(path, incoming),
            };
            let change_to = |before: &FileState, after: &FileState| {
                FileChange::unlogged(path.clone(), before.clone(), after.clone())
            };
            match news {
                // One by one, the changes could conflict with each other, where the user has edited between them.
                [first, .., last] if has_contents_of(path, &first.before) => {
                    changes.push(change_to(&first.before, &last.after))
                }
                _ => changes.extend(news.iter().map(|it| change_to(&it.before, &it.after))),
            }
        }
        changes.retain(|change| change.before != change.after);
        self.check_presence(&changes)?;
        Ok(changes)
    }

    /// Returns the logged changes to a path that this clone has not had yet.
    fn news_of<'i>(&self, path: &FilePath, incoming: &'i Incoming) -> &'i [FileChange] {
        let all = incoming.logged.get(path).map_or(&[][..], Vec::as_slice);
        &all[all.partition_point(|change| change.seq <= self.last_record)..]
    }

    /// Returns the change from the version here to the bundle's, and notes if undo could not take that back.
    fn replacement(
        &mut self,
        path: &FilePath,
        before: FileState,
        after: &FileState,
        incoming: &Incoming,
    ) -> FileChange {
        let mut reached = &before;
        let mut has_gap = false;
        for change in self.news_of(path, incoming) {
            has_gap |= !is_alike(reached, &change.before);
            reached = &change.after;
        }
        let is_agents_doing = !has_gap && is_alike(reached, after);
        if matches!(before, FileState::File { .. }) && !is_alike(&before, after) && !is_agents_doing
        {
            self.replaced_by_hand.push(self.relative(path).to_owned());
        }
        FileChange::unlogged(path.clone(), before, after.clone())
    }

    /// Copies into `folder` the files that the user's own work in the other clone is about to replace. That work may
    /// have dropped some of their lines, as a stash does. Returns a notice, if there are any such files.
    pub(super) fn keep_replaced(&self, folder: &Path) -> io::Result<Option<String>> {
        if self.replaced_by_hand.is_empty() {
            return Ok(None);
        }
        for relative in &self.replaced_by_hand {
            let copy = folder.join(relative);
            create_private_dir(copy.parent().unwrap_or(folder))?;
            fs::copy(self.env.root().join(relative), &copy)?;
            fs::set_permissions(copy, Permissions::from_mode(0o600))?;
        }
        sync_file_system(folder)?;
        let names = some_of(
            self.replaced_by_hand.iter().map(PathBuf::as_path),
            MAX_NAMED_PATHS,
            self.env.root(),
        );
        Ok(Some(format!(
            "your edits in the other clone have replaced {names}. The earlier versions are in {}",
            folder.display()
        )))
    }

    /// Removes those copies after a failed import, unless it has left one of their files changed.
    pub(super) fn drop_needless_copies(&self, folder: &Path) {
        let is_intact = |path: &PathBuf| {
            fs::read(self.env.root().join(path)).ok() == fs::read(folder.join(path)).ok()
        };
        if self.replaced_by_hand.iter().all(is_intact) {
            let _ = fs::remove_dir_all(folder);
        }
    }

    /// Fails if the bundle changes files that a sparse checkout has left out.
    fn check_presence(&self, changes: &[FileChange]) -> io::Result<()> {
        let mut missing = Vec::new();
        for FileChange { path, .. } in changes {
            let is_unwatched =
                self.tracked.get(self.relative(path)).is_some_and(|it| !it.is_watched);
            if is_unwatched && path.symlink_metadata().is_err() {
                missing.push(&**path);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it changes files that this sparse checkout lacks: {}. First add their folders with `git sparse-checkout add`",
            some_of(missing, MAX_NAMED_PATHS, self.env.root())
        )))
    }

    /// Names the uncommitted files of the last exchange that [`Self::fit`] has found nothing for.
    pub(super) fn leftovers(&self) -> Option<String> {
        if self.unchanged.is_empty() {
            return None;
        }
        let may_run_git =
            |it: &&Repository| it.is_inert() || Trust::new(self.env).of_project().is_some();
        let uncommitted =
            self.repository.filter(may_run_git).and_then(|it| it.uncommitted(self.env));
        let uncommitted = uncommitted.unwrap_or_default();
        let mut left = Vec::new();
        for (path, state) in &self.unchanged {
            let relative = self.relative(path);
            let is_untracked_file =
                matches!(state, FileState::File { .. }) && !self.tracked.contains_key(relative);
            if is_untracked_file || uncommitted.contains_key(relative) {
                left.push(relative);
            }
        }
        if left.is_empty() {
            return None;
        }
        let names = some_of(left, MAX_NAMED_PATHS, self.env.root());
        Some(format!(
            "an earlier bundle had changes to these, and this one has none. They stay as they are: {names}"
        ))
    }

    /// Returns the bundle's changed files that this clone has exactly as the bundle does.
    pub(super) fn received(&self, incoming: &Incoming) -> Vec<(FilePath, FileState)> {
        let mut files = Vec::new();
        for FileChange { path, after, .. } in &incoming.changes {
            if has_contents_of(path, after) {
                files.push((self.relative(path).into(), after.clone()));
            }
        }
        files
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.env.root()).unwrap_or(path)
    }
}

/// Returns whether two states differ at most in a file's mode.
fn is_alike(one: &FileState, other: &FileState) -> bool {
    match (one, other) {
        (FileState::File { hash, .. }, FileState::File { hash: other, .. }) => hash == other,
        _ => one == other,
    }
}
