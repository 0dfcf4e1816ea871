//! Lists what differs between a repository's files and its HEAD.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Repository;
use super::client::{as_path, entries};
use crate::system::Environment;

/// A file as a commit has it.
pub(crate) struct Committed {
    /// The mode that git records.
    pub(crate) mode: u32,
    object: String,
}

/// A file as the index has it.
pub(crate) struct Tracked {
    pub(crate) is_executable: bool,
    /// Whether git looks for changes to it. `--assume-unchanged`, `--skip-worktree` and a sparse checkout stop that.
    pub(crate) is_watched: bool,
}

impl Committed {
    pub(crate) fn is_link(&self) -> bool {
        self.mode == 0o120000
    }
}

impl Repository {
    /// Returns each changed or untracked path, from the top of the work tree, with what HEAD has there.
    /// This runs the repository's filters.
    pub(crate) fn uncommitted(
        &self,
        env: &Environment,
    ) -> Option<BTreeMap<PathBuf, Option<Committed>>> {
        let has_commit = self.object_id("HEAD", env).is_some();
        let mut new = vec!["ls-files", "-z", "--others", "--exclude-standard"];
        new.extend((!has_commit).then_some("--cached"));
        let mut paths: BTreeMap<_, _> = entries(&self.read(&new, None, env)?)
            .map(|it| (as_path(it).to_owned(), None))
            .collect();
        if !has_commit {
            return Some(paths);
        }
        let diff = [
            "diff",
            "--raw",
            "-z",
            "--no-renames",
            "--no-abbrev",
            "--ignore-submodules=all",
            "HEAD",
            "--",
        ];
        let listing = self.read(&diff, None, env)?;
        let mut fields = entries(&listing);
        // Each change is `:<old mode> <new mode> <old id> <new id> <status>`, and then its path.
        while let (Some(facts), Some(path)) = (fields.next(), fields.next()) {
            let facts = String::from_utf8_lossy(facts);
            let facts: Vec<_> = facts.trim_start_matches(':').split(' ').collect();
            let mode = u32::from_str_radix(facts.first()?, 8).ok()?;
            let committed = Committed { mode, object: (*facts.get(2)?).to_owned() };
            paths.insert(as_path(path).to_owned(), (mode != 0).then_some(committed));
        }
        Some(paths)
    }

    /// Returns the files in the index, by their paths from the top of the work tree.
    pub(crate) fn tracked(&self, env: &Environment) -> HashMap<PathBuf, Tracked> {
        let listing =
            self.read(&["ls-files", "-v", "--stage", "-z"], None, env).unwrap_or_default();
        let mut files = HashMap::new();
        // Each entry is a letter, a mode, a hash and a stage, and then a tab and the path.
        for entry in entries(&listing) {
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let tracked = Tracked {
                is_executable: entry[1..].starts_with(b" 100755"),
                is_watched: !matches!(entry[0], b'S' | b'a'..=b'z'),
            };
            files.insert(as_path(&entry[tab + 1..]).to_owned(), tracked);
        }
        files
    }

    /// Returns whether git has been told that the files' modes mean nothing, as on a Windows drive.
    pub(crate) fn ignores_modes(&self, env: &Environment) -> bool {
        let setting = self.read(&["config", "--type=bool", "core.fileMode"], None, env);
        setting.is_some_and(|value| value.trim_ascii() == b"false")
    }

    /// Returns a committed file's contents, as they would be checked out at `path`.
    pub(crate) fn contents(
        &self,
        file: &Committed,
        path: &Path,
        env: &Environment,
    ) -> Option<Vec<u8>> {
        if file.is_link() {
            return self.read(&["cat-file", "blob", &file.object], None, env);
        }
        self.read(
            &["cat-file", "--filters", &format!("--path={}", path.display()), &file.object],
            None,
            env,
        )
    }

    /// Returns the id of what `revision` names, such as `HEAD`.
    pub(crate) fn object_id(&self, revision: &str, env: &Environment) -> Option<String> {
        let printed = self.read(&["rev-parse", "--verify", "--quiet", revision], None, env)?;
        Some(String::from_utf8_lossy(&printed).trim().to_owned())
    }

    pub(crate) fn has_commit(&self, commit: &str, env: &Environment) -> bool {
        commit.bytes().all(|byte| byte.is_ascii_hexdigit())
            && self.object_id(&format!("{commit}^{{commit}}"), env).is_some()
    }

    /// Returns the folder that the repository's own config names for its hooks, if any.
    pub(crate) fn hooks_path(&self, env: &Environment) -> Option<PathBuf> {
        let printed =
            self.read(&["config", "--local", "--includes", "--path", "core.hooksPath"], None, env)?;
        Some(self.work_tree().join(as_path(printed.trim_ascii_end())))
    }

    /// Returns whether HEAD is that commit, or descends from it.
    pub(crate) fn has_checked_out(&self, commit: &str, env: &Environment) -> bool {
        commit.bytes().all(|byte| byte.is_ascii_hexdigit())
            && self.read(&["merge-base", "--is-ancestor", commit, "HEAD"], None, env).is_some()
    }
}
