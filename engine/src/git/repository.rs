//! Inspects the git repository around a folder. It came with the folder, so it may be hostile.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Invocation;
use crate::system::Environment;
use crate::system::files::read_small;

const MAX_STATUS_BYTES: u64 = 64 << 10;
/// A repository's config that contains one of these could make `git status` run a program.
const MAY_RUN_PROGRAMS: [&str; 4] = ["[filter", "[include", "partialclone", "promisor"];

pub(crate) struct Repository {
    work_tree: PathBuf,
    pub(crate) git_dir: PathBuf,
}

impl Repository {
    /// Finds the repository that `cwd` is in, without running git.
    pub(crate) fn around(cwd: &Path) -> Option<Self> {
        cwd.ancestors().find_map(|folder| {
            let dot_git = folder.join(".git");
            let git_dir = match read_small(&dot_git) {
                Some(pointer) => folder.join(pointer.strip_prefix("gitdir:")?.trim()),
                None => dot_git,
            };
            git_dir.join("HEAD").exists().then(|| Self { work_tree: folder.to_owned(), git_dir })
        })
    }

    pub(crate) fn work_tree(&self) -> &Path {
        &self.work_tree
    }

    /// Returns the git folder that all worktrees of the repository share.
    pub(crate) fn common_dir(&self) -> PathBuf {
        self.git_dir.join(read_small(&self.git_dir.join("commondir")).unwrap_or_default().trim())
    }

    /// Returns the real path of the git folder that a commit in `cwd` writes to, if that surely is this
    /// repository's. A `.git` file or link can name any folder, so that folder must agree. A repository
    /// that holds the whole `home` keeps dotfiles, and does not count.
    pub(crate) fn own_git_dir(cwd: &Path, home: &Path) -> Option<PathBuf> {
        let repository = Self::around(cwd).filter(|it| !home.starts_with(&it.work_tree))?;
        let dot_git = repository.work_tree.join(".git");
        let git_dir = repository.git_dir.canonicalize().ok()?;
        let is_submodule = repository
            .work_tree
            .ancestors()
            .skip(1)
            .any(|outer| git_dir.starts_with(outer.join(".git/modules")));
        if git_dir == dot_git || is_submodule {
            return Some(git_dir);
        }
        let pointer = read_small(&git_dir.join("gitdir"))?;
        let points_back = git_dir.join(pointer.trim()).canonicalize().ok()? == dot_git;
        let common_dir = repository.common_dir().canonicalize().ok()?;
        (points_back && git_dir.parent()? == common_dir.join("worktrees")).then_some(common_dir)
    }

    /// Returns whether any of the repository's remotes lies on another machine.
    pub(crate) fn has_remote_elsewhere(&self) -> bool {
        let config = read_small(&self.common_dir().join("config")).unwrap_or_default();
        let mut urls = config.lines().filter_map(|line| line.trim().strip_prefix("url = "));
        urls.any(|url| url.contains(':') && !url.starts_with("file:"))
    }

    pub(crate) fn has_remote(&self, name: &str) -> bool {
        let config = read_small(&self.common_dir().join("config")).unwrap_or_default();
        let section = config.split(&format!("[remote \"{name}\"]\n")).nth(1).unwrap_or_default();
        let mut lines = section.lines().map(str::trim).take_while(|line| !line.starts_with('['));
        lines.any(|line| line.starts_with("url = "))
    }

    /// Makes git ignore `pattern` in this clone only.
    pub(crate) fn exclude(&self, pattern: &str) -> io::Result<()> {
        let info = self.common_dir().join("info");
        let listed = read_small(&info.join("exclude")).unwrap_or_default();
        if listed.lines().any(|line| line == pattern) {
            return Ok(());
        }
        fs::create_dir_all(&info)?;
        let mut options = fs::OpenOptions::new();
        let mut file = options
            .create(true)
            .append(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(info.join("exclude"))?;
        let separator = if listed.is_empty() || listed.ends_with('\n') { "" } else { "\n" };
        writeln!(file, "{separator}{pattern}")
    }

    /// Returns the current branch, or `None` when HEAD is detached.
    pub(crate) fn branch(&self) -> Option<String> {
        let head = read_small(&self.git_dir.join("HEAD"))?;
        head.trim().strip_prefix("ref: refs/heads/").map(str::to_owned)
    }

    /// Returns the start of the output of `git status --porcelain`. Returns `None` if git is
    /// missing or fails, or if the repository's config could make it run a program.
    pub(crate) async fn status(&self, env: &Environment) -> Option<String> {
        if !self.is_inert() {
            return None;
        }
        let git = self.git(env)?.arguments([
            "status",
            "--porcelain",
            "--no-renames",
            "--ignore-submodules=all",
        ]);
        let status = git.start_of_output(MAX_STATUS_BYTES, env).await?;
        Some(String::from_utf8_lossy(&status).into_owned())
    }

    /// Prepares a run of git on this repository, without hooks, whatever the working directory is.
    fn git(&self, env: &Environment) -> Option<Invocation> {
        let git = Invocation::git(env).ok()?.without_hooks().in_folder(&self.work_tree);
        Some(git.variable("GIT_DIR", &self.git_dir).variable("GIT_WORK_TREE", &self.work_tree))
    }

    /// Prepares a run that reaches no remote. In a partial clone, git would fetch a missing object.
    fn offline_git(&self, env: &Environment) -> Option<Invocation> {
        Some(self.git(env)?.variable("GIT_ALLOW_PROTOCOL", "none"))
    }

    /// Runs a git command that only reads objects or an index, and returns its stdout. It uses the
    /// repository's own index unless `index` names another. No program that the repository's config
    /// names can run.
    pub(crate) fn read(
        &self,
        arguments: &[&str],
        index: Option<&Path>,
        env: &Environment,
    ) -> Option<Vec<u8>> {
        let mut git = self.offline_git(env)?;
        if let Some(index) = index {
            git = git.variable("GIT_INDEX_FILE", index);
        }
        git.arguments(arguments).blocking_output(env).ok()
    }

    /// Works like [`Self::read`], for a command that takes `input` on its stdin.
    pub(super) fn read_for(
        &self,
        arguments: &[&str],
        input: &[u8],
        env: &Environment,
    ) -> Option<Vec<u8>> {
        self.offline_git(env)?.arguments(arguments).blocking_output_for(input, env).ok()
    }

    /// Returns whether a file in that commit has `word`.
    pub(crate) fn has_committed(&self, commit: &str, word: &str, env: &Environment) -> bool {
        let grep = ["grep", "--quiet", "--fixed-strings", "-f", "-", commit, "--"];
        self.has_commit(commit, env) && self.read_for(&grep, word.as_bytes(), env).is_some()
    }

    /// Returns the files at or below `paths` whose present contents git has a copy of. Hiding one of those
    /// protects nothing. That git tracks a file is not enough, since a command can put any name in the index.
    pub(crate) fn copied_files(&self, paths: &[PathBuf], env: &Environment) -> Vec<PathBuf> {
        let inside = paths.iter().filter(|path| path.starts_with(&self.work_tree));
        let inside: Vec<_> = inside.filter_map(|path| path.to_str()).collect();
        if inside.is_empty() {
            return Vec::new();
        }
        let list =
            [&["--literal-pathspecs", "ls-files", "--stage", "-z", "--"], &inside[..]].concat();
        let listing = self.read(&list, None, env).unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let (mut names, mut staged) = (Vec::new(), Vec::new());
        // Each entry is a mode, a hash and a stage, and then a tab and the name.
        for (facts, name) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
            if self.work_tree.join(name).symlink_metadata().is_ok_and(|file| file.is_file()) {
                names.push(name);
                staged.push(facts.split(' ').nth(1));
            }
        }
        let hash = [&["hash-object", "--no-filters", "--"], &names[..]].concat();
        let hashes = if names.is_empty() { None } else { self.read(&hash, None, env) };
        let mut copied = Vec::new();
        for (index, hash) in
            String::from_utf8_lossy(&hashes.unwrap_or_default()).lines().enumerate()
        {
            if staged.get(index) == Some(&Some(hash)) {
                copied.push(self.work_tree.join(names[index]));
            }
        }
        copied
    }

    /// Returns whether the repository's config is readable, and has none of [`MAY_RUN_PROGRAMS`].
    pub(crate) fn is_inert(&self) -> bool {
        let is_inert = |file: &Path| {
            let config = read_small(file).map(|config| config.to_lowercase());
            config.is_some_and(|config| !MAY_RUN_PROGRAMS.iter().any(|word| config.contains(word)))
        };
        // A sparse checkout has a second config.
        let of_worktree = self.git_dir.join("config.worktree");
        is_inert(&self.common_dir().join("config"))
            && (of_worktree.symlink_metadata().is_err() || is_inert(&of_worktree))
    }
}

/// Returns the git command that has stopped half-way, such as "rebase", if there is one.
pub(crate) fn unfinished_in(git_dir: &Path) -> Option<&'static str> {
    let marks = [
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    marks.into_iter().find(|(mark, _)| git_dir.join(mark).exists()).map(|(_, command)| command)
}
