//! Compares a bundle with the uncommitted work of the clone that imports it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{FilePath, FileState};
use biu_replay::{FileChange, some_of};

use super::Manifest;
use super::earlier_versions::EarlierVersions;
use crate::config::settings::Trust;
use crate::git::{Repository, Tracked};
use crate::system::Environment;
use crate::workspace::has_contents_of;

const MAX_NAMED_PATHS: usize = 20;

pub(super) struct LocalWork<'a> {
    top: &'a Path,
    tracked: HashMap<PathBuf, Tracked>,
    /// The paths that git reports as changed or untracked. It is empty if git may not run here.
    uncommitted: HashSet<PathBuf>,
    /// Whether the clone has no commits that the bundle lacks, whose files could be taken for uncommitted ones.
    is_at_same_commit: bool,
    pub(super) earlier_versions: EarlierVersions,
}

impl<'a> LocalWork<'a> {
    pub(super) fn of(
        repository: Option<&Repository>,
        manifest: &Manifest,
        env: &'a Environment,
    ) -> Self {
        let mut local = Self {
            top: env.root(),
            tracked: HashMap::new(),
            uncommitted: HashSet::new(),
            is_at_same_commit: true,
            earlier_versions: EarlierVersions::load(env),
        };
        if let Some(repository) = repository {
            local.tracked = repository.tracked(env);
            local.is_at_same_commit = repository.object_id("HEAD^{tree}", env) == manifest.tree;
            if repository.is_inert() || Trust::new(env).of_project().is_some() {
                local.uncommitted =
                    repository.uncommitted(env).unwrap_or_default().into_keys().collect();
            }
        }
        local
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.top).unwrap_or(path)
    }

    /// Returns whether git does not watch the file, as it is ignored or has a flag in the index.
    fn is_unwatched_file(&self, path: &Path) -> bool {
        let is_watched = self.tracked.get(self.relative(path)).is_some_and(|it| it.is_watched);
        !is_watched && path.symlink_metadata().is_ok()
    }

    /// Fails if the bundle changes files that a sparse checkout has left out.
    pub(super) fn check_presence(&self, changes: &[FileChange]) -> io::Result<()> {
        let mut missing = Vec::new();
        for change in changes.iter().filter(|change| change.before != change.after) {
            if self.is_left_out_of_checkout(&change.path) {
                missing.push(&*change.path);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it changes files that this sparse checkout lacks: {}. First add their folders with `git sparse-checkout add`",
            some_of(missing, MAX_NAMED_PATHS, self.top)
        )))
    }

    fn is_left_out_of_checkout(&self, path: &Path) -> bool {
        self.tracked.get(self.relative(path)).is_some_and(|it| !it.is_watched)
            && path.symlink_metadata().is_err()
    }

    /// Lets each change start from the uncommitted file here, if that is one of the `known` versions. This is the
    /// case when a session comes back to the clone that it has left.
    pub(super) fn start_from_earlier_work(
        &self,
        changes: &mut Vec<FileChange>,
        known: &HashMap<FilePath, Vec<FileState>>,
    ) {
        for change in changes.iter_mut() {
            let path = &change.path;
            let may_be_earlier_work = self.uncommitted.contains(self.relative(path))
                || self.is_unwatched_file(path)
                || (self.is_at_same_commit && !self.is_left_out_of_checkout(path));
            let mut states = known.get(path).into_iter().flatten();
            if may_be_earlier_work
                && let Some(state) = states.find(|state| has_contents_of(path, state))
            {
                change.before = state.clone();
            }
        }
        changes.retain(|change| change.before != change.after);
    }

    /// Names the uncommitted files that were in an earlier bundle as they are now, and that this one lacks. They may
    /// have been thrown away on purpose in the other clone, or only stashed, so the import leaves them.
    pub(super) fn leftovers(&self, changes: &[FileChange], manifest: &Manifest) -> Option<String> {
        let mut named: HashSet<_> =
            changes.iter().map(|change| self.relative(&change.path)).collect();
        named.extend(manifest.left_out.iter().map(|(path, _)| &**path));
        let mut left = BTreeSet::new();
        for (path, state) in &self.earlier_versions.all {
            if self.uncommitted.contains(&**path)
                && !named.contains(&**path)
                && has_contents_of(&self.top.join(&**path), state)
            {
                left.insert(&**path);
            }
        }
        if left.is_empty() {
            return None;
        }
        let names = some_of(left, MAX_NAMED_PATHS, self.top);
        Some(format!(
            "an earlier bundle had changes to these, and this one has none. They stay as they are: {names}"
        ))
    }
}
