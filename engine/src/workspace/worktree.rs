//! The git worktrees that a session can move into. All of it blocks on git.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Repository, real_path};
use crate::Environment;

const DEFAULT_NAME: &str = "wt";
const MAX_NAME_CHARS: usize = 100;

pub(crate) struct Worktrees<'a> {
    pub(crate) env: &'a Environment,
    /// Otherwise nothing that the repository names may run.
    pub(crate) is_trusted: bool,
}

/// The branch of the worktree that the session is in.
pub(crate) fn current_branch(env: &Environment) -> Option<String> {
    let cwd = Some(env.cwd()).filter(|cwd| **cwd != *env.project())?;
    Some(Repository::around(&cwd).and_then(|own| own.branch()).unwrap_or("HEAD".to_owned()))
}

/// Whether it is one of this project's, whatever a log says.
pub(crate) fn exists(path: &Path, env: &Environment) -> bool {
    path.parent() == Some(&env.worktrees())
        && path.join(".git").is_file()
        && path.canonicalize().is_ok_and(|real| real == path)
}

impl Worktrees<'_> {
    /// Creates it, unless it is there. A branch that an earlier one left is used again.
    pub(crate) fn open(&self, name: &str) -> Result<PathBuf, String> {
        let (name, project) = (folder_name(name)?, self.env.project());
        let (path, branch) = (self.env.worktrees().join(&name), format!("biu/{name}"));
        if exists(&path, self.env) {
            return Ok(path);
        }
        let repository = Repository::around(project)
            .ok_or("a worktree needs a git repository. Run `git init` and commit")?;
        if !real_path(&path).is_ok_and(|real| real == path) {
            return Err(format!("{} leads elsewhere through a link", path.display()));
        }
        let has = |revision: &str| self.git(project, ["rev-parse", "--verify", revision]);
        has("HEAD").map_err(|cause| match repository.head() {
            Some(head) if head.commit.is_some() => cause,
            _ => "a worktree starts from a commit, and there is none yet".to_owned(),
        })?;
        repository
            .exclude("**/.biumind/worktrees/")
            .map_err(|cause| format!("cannot make git ignore the worktrees: {cause}"))?;
        let [worktree, add, path_argument, branch_argument] =
            [OsStr::new("worktree"), "add".as_ref(), path.as_os_str(), branch.as_ref()];
        if has(&format!("refs/heads/{branch}")).is_err() {
            self.git(project, [worktree, add, "-b".as_ref(), branch_argument, path_argument])?;
        } else {
            // Git still lists a worktree whose folder was deleted by hand.
            let _ = (!path.exists()).then(|| self.remove(&path));
            self.git(project, [worktree, add, path_argument, branch_argument])?;
        }
        Ok(path)
    }

    /// What is not committed there, as `git status` lists it.
    pub(crate) fn changes(&self, path: &Path) -> Result<String, String> {
        self.git(path, ["status", "--porcelain", "--untracked-files=normal"])
    }

    /// The branch stays.
    pub(crate) fn remove(&self, path: &Path) -> Result<(), String> {
        let command = ["worktree", "remove", "--force"].map(OsStr::new);
        self.git(self.env.project(), command.into_iter().chain([path.as_os_str()])).map(drop)
    }

    fn git(
        &self,
        place: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, String> {
        let mut git =
            self.env.command(&self.env.find_program("git").ok_or("git is not on the PATH")?);
        if !self.is_trusted {
            if !Repository::around(place).is_some_and(|repository| repository.is_inert()) {
                let hazard = "this repository's config could make git run a program";
                return Err(format!("{hazard}, and it is not trusted. To trust it: /trust here"));
            }
            git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        }
        git.args(arguments).current_dir(place).env("GIT_TERMINAL_PROMPT", "0");
        let output =
            git.as_std_mut().output().map_err(|cause| format!("cannot run git: {cause}"))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => {
                Err(format!("git says: {:.600}", String::from_utf8_lossy(&output.stderr).trim()))
            }
        }
    }
}

fn folder_name(written: &str) -> Result<String, String> {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name: String = written.trim().chars().map(|c| if is_kept(c) { c } else { '-' }).collect();
    let is_refused_by_git = name.starts_with('.')
        || name.ends_with('.')
        || name.ends_with(".lock")
        || name.contains("..");
    match name.len() {
        0 => Ok(DEFAULT_NAME.to_owned()),
        1..=MAX_NAME_CHARS if !is_refused_by_git => Ok(name),
        _ => Err(format!(
            "{name:.100} cannot name a branch. Use up to {MAX_NAME_CHARS} characters, with dots only between others"
        )),
    }
}
