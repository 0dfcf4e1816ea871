//! Finds the uncommitted work: what git would commit, and the agent's own work on files that git does not see.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, ChangeOrigin, FileState, copy_of, git_dir_of};
use biu_replay::{FileChange, FileHistory, Scope, net_changes, some_of};

use super::super::format::{Change, is_earlier_bundle};
use super::super::portable::objection_to_state;
use super::{Bundle, hash_of};
use crate::config::settings::Trust;
use crate::git::{Repository, unfinished_in};
use crate::system::Environment;
use crate::workspace::{committed_states, has_contents_of, present_state};

const MAX_NAMED_PATHS: usize = 5;
const NOT_STORED: &str = "it is too large, or its earlier contents are not stored";

/// Holds the state that each path's uncommitted work has started from.
type Starts = BTreeMap<PathBuf, FileState>;

impl Bundle {
    /// Returns the changes that git sees. The agent's others go to the manifest's `edited`.
    pub(super) fn uncommitted(
        &mut self,
        history: &FileHistory,
        env: &Environment,
    ) -> io::Result<Vec<Change>> {
        let top = env.root();
        let repository = Repository::around(top).filter(|repository| repository.work_tree() == top);
        let seen = match &repository {
            Some(repository) => self.seen_by_git(repository, env)?,
            None => Starts::new(),
        };
        self.add_edited(&history.every_change(), &seen, repository.is_some());
        self.remark_on_other_work(&history.changes_within(&Scope::CONVERSATION));

        let mut changes = Vec::new();
        for (path, mut before) in seen {
            let Some(relative) = self.relative(&path).filter(|_| !is_earlier_bundle(&path)) else {
                continue;
            };
            let mut after = present_state(&path, &self.blobs)?;
            self.correct_mode(&relative, &mut after);
            match &mut before {
                // This bit is the commit's, which may differ from that in the index.
                FileState::File { mode, .. } if self.ignores_modes => {
                    *mode = mode_in_git(*mode & 0o100 != 0);
                }
                other => self.correct_mode(&relative, other),
            }
            if path.join(".git").exists() {
                self.left_out.insert(relative, "it is a repository of its own");
            } else if !self.is_stored(&before) || !self.is_stored(&after) {
                self.left_out.insert(relative, NOT_STORED);
            } else if before != after {
                changes.push(Change { path: relative.into(), before, after });
            }
        }
        Ok(changes)
    }

    fn seen_by_git(&mut self, repository: &Repository, env: &Environment) -> io::Result<Starts> {
        if !repository.is_inert() && Trust::new(env).of_project().is_none() {
            return Err(io::Error::other(
                "this repository's config can make git run programs. Trust the folder first: /trust here",
            ));
        }
        self.manifest.commit = repository.object_id("HEAD", env);
        self.manifest.tree = repository.object_id("HEAD^{tree}", env);
        self.tracked = repository.tracked(env);
        self.ignores_modes = repository.ignores_modes(env);
        let remarks = &mut self.manifest.remarks;
        if env.root().join(".gitmodules").exists() {
            remarks.push(
                "of the changes in submodules, only the agent's are in the bundle".to_owned(),
            );
        }
        if let Some(command) = unfinished_in(&repository.git_dir) {
            remarks.push(format!(
                "a {command} is under way. The bundle has its files as plain changes, and git cannot continue it from those"
            ));
        }
        committed_states(env.root(), repository, &self.blobs, env)
    }

    /// Finds the agent's work that git does not report. What commands have done to ignored files goes to
    /// [`Self::ignored_output`] instead.
    fn add_edited(&mut self, logged: &[&FileChange], seen: &Starts, has_git: bool) {
        let moved = moved_contents(logged);
        let mut by_path = BTreeMap::<PathBuf, Vec<&FileChange>>::new();
        for change in logged {
            if let Some(relative) = self.relative(&change.path) {
                by_path.entry(relative).or_default().push(change);
            }
        }
        for (relative, changes) in by_path {
            let top = &self.tops[0];
            let path = top.join(&relative);
            let tracked = self.tracked.get(&relative);
            if seen.contains_key(&path)
                || tracked.is_some_and(|file| file.is_watched)
                || is_earlier_bundle(&path)
            {
                continue;
            }
            let is_in_inner_repository =
                path.ancestors().take_while(|it| it != top).any(|it| it.join(".git").exists());
            if has_git && tracked.is_none() && !is_in_inner_repository {
                // A file that git neither tracks nor reports is ignored now, whatever it was when it was changed.
                let is_ignored =
                    is_file_or_link(&path) || changes.iter().any(|it| it.flags.ignored);
                if !is_ignored {
                    continue;
                }
                let is_models_own = |change: &&FileChange| {
                    change.origin == ChangeOrigin::Exact
                        || hash_of(&change.after).is_some_and(|hash| moved.contains(&hash))
                };
                if !changes.iter().any(is_models_own) {
                    self.ignored_output.insert(relative);
                    continue;
                }
            }
            if changes.iter().all(|it| self.is_stored(&it.before) && self.is_stored(&it.after)) {
                self.manifest.edited.push(relative.into());
            } else {
                self.left_out.insert(relative, NOT_STORED);
            }
        }
    }

    /// Names the changes that an import does not make.
    fn remark_on_other_work(&mut self, logged: &[&FileChange]) {
        let top = &self.tops[0];
        let edited: HashSet<_> = self.manifest.edited.iter().map(|path| &**path).collect();
        let mut output = Vec::new();
        let mut by_hand = Vec::new();
        let mut elsewhere = Vec::new();
        for FileChange { path, before, after, .. } in net_changes(logged.iter().copied()) {
            let is_folder =
                [before, after].iter().any(|it| matches!(it, FileState::Directory { .. }));
            if is_folder || git_dir_of(path).is_some() || copy_of(path).is_some() {
                continue;
            }
            match self.relative(path) {
                Some(relative) if self.ignored_output.contains(&relative) => output.push(relative),
                Some(relative)
                    if edited.contains(&*relative)
                        && !has_contents_of(&top.join(&relative), after) =>
                {
                    by_hand.push(relative)
                }
                Some(_) => {}
                None => elsewhere.push(path.to_path_buf()),
            }
        }
        for (paths, what) in [
            (output, "what commands did to ignored files"),
            (by_hand, "what you did to files that git does not see"),
            (elsewhere, "the work in other folders"),
        ] {
            if !paths.is_empty() {
                let names = some_of(paths.iter().map(PathBuf::as_path), MAX_NAMED_PATHS, top);
                self.manifest.remarks.push(format!("{what} is not in the bundle: {names}"));
            }
        }
    }

    /// Gives a file the mode that git has for it, if those on disk mean nothing.
    pub(super) fn correct_mode(&self, path: &Path, state: &mut FileState) {
        if !self.ignores_modes {
            return;
        }
        match (state, self.tracked.get(path)) {
            (FileState::File { mode, .. }, Some(file)) => *mode = mode_in_git(file.is_executable),
            // A drive without modes shows this one for everything.
            (FileState::File { mode: mode @ 0o777, .. }, None) => *mode = 0o644,
            (FileState::Directory { mode: mode @ 0o777 }, _) => *mode = 0o755,
            _ => {}
        }
    }

    /// Notes how the paths stand that were changed and are as committed again. A clone that has an earlier part of
    /// this work needs to know.
    pub(super) fn add_settled_paths(&mut self) -> io::Result<()> {
        for change in &self.manifest.changes {
            self.logged.remove(&*change.path);
        }
        for path in &self.manifest.edited {
            self.logged.remove(&**path);
        }
        for path in std::mem::take(&mut self.logged) {
            let mut state = present_state(&self.tops[0].join(&path), &self.blobs)?;
            let is_secret = hash_of(&state).is_some_and(|hash| self.secrets.has_secret(hash));
            if !is_secret && self.is_stored(&state) && objection_to_state(&state, &path).is_none() {
                self.correct_mode(&path, &mut state);
                self.include(&mut state);
                self.manifest.settled.push((path.into(), state));
            }
        }
        Ok(())
    }
}

/// Returns the last contents of the deleted files, apart from ignored ones that only commands have written. If an
/// ignored file gets such contents, it is a file of the project's that has been moved, and not a build's output.
fn moved_contents(logged: &[&FileChange]) -> HashSet<BlobId> {
    let mut written = HashSet::new();
    let mut moved = HashSet::new();
    for change in logged {
        if change.origin == ChangeOrigin::Exact {
            written.insert(&change.path);
        }
        if change.after == FileState::Absent
            && (!change.flags.ignored || written.contains(&change.path))
        {
            moved.extend(hash_of(&change.before));
        }
    }
    moved.remove(&BlobId::of(b""));
    moved
}

fn is_file_or_link(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_dir())
}

fn mode_in_git(is_executable: bool) -> u32 {
    if is_executable { 0o755 } else { 0o644 }
}
