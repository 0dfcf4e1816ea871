//! Fits a bundle's changes to the uncommitted work of the clone that imports it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{FilePath, FileState, Seq};
use biu_replay::{FileChange, some_of};

use super::exchanges::Exchange;
use crate::config::settings::Trust;
use crate::git::{Repository, Tracked};
use crate::system::Environment;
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
        Self { env, repository, tracked, unchanged, last_record }
    }

    /// Returns the changes to make here. A file that is unchanged since the last exchange takes the bundle's version.
    pub(super) fn fit(&mut self, incoming: &Incoming) -> io::Result<Vec<FileChange>> {
        let news_of = |path: &FilePath| {
            incoming
                .logged
                .get(path)
                .into_iter()
                .flatten()
                .filter(|change| change.seq > self.last_record)
        };
        let mut changes = incoming.changes.clone();
        for change in &mut changes {
            if let Some(state) = self.unchanged.remove(&*change.path) {
                change.before = state;
            }
        }
        for (path, state) in &incoming.settled {
            // Only what the agent has taken back goes here too. The user may merely have stashed the file.
            let is_agents_doing =
                news_of(path).next_back().is_some_and(|last| is_alike(&last.after, state));
            if is_agents_doing && let Some(before) = self.unchanged.remove(&**path) {
                changes.push(FileChange::unlogged(path.clone(), before, state.clone()));
            }
        }
        for path in &incoming.edited {
            self.unchanged.remove(&**path);
            let news: Vec<_> = news_of(path).collect();
            let change_to = |before: &FileState, after: &FileState| {
                FileChange::unlogged(path.clone(), before.clone(), after.clone())
            };
            match news.first().zip(news.last()) {
                // One by one, the changes could conflict with each other, where the user has edited between them.
                Some((first, last)) if has_contents_of(path, &first.before) => {
                    changes.push(change_to(&first.before, &last.after))
                }
                _ => changes.extend(news.iter().map(|it| change_to(&it.before, &it.after))),
            }
        }
        changes.retain(|change| change.before != change.after);
        self.check_presence(&changes)?;
        Ok(changes)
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
