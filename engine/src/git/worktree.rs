//! Creates and removes the git worktrees that a session can move into. The methods of [`Worktrees`]
//! block while git runs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use biu_events::Count;
use biu_replay::one_line;

use super::SKIP_NESTED;
use super::{Invocation, Repository};
use crate::system::Environment;
use crate::system::files::read_small;
use crate::system::paths::real_path;
use crate::system::secrets::is_env_file;

const DEFAULT_NAME: &str = "wt";
const MAX_NAME_CHARS: usize = 100;
/// The pattern that makes git ignore all worktrees and private copies.
pub(crate) const EXCLUDED: &str = "**/.biumind/worktrees/";
const MAX_NAMED: usize = 5;

pub(crate) struct Worktrees<'a> {
    pub(crate) env: &'a Environment,
    /// If this is false, no program that the repository names may run.
    pub(crate) is_trusted: bool,
    /// Whether commands are confined. They can write to a folder of hooks that lies in the project, so then
    /// no hook may run either.
    pub(crate) is_confined: bool,
}

/// What would be lost if a worktree were removed.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// The work that is not committed to a branch, one item on each line.
    pub(crate) unsaved: String,
    pub(crate) has_ignored: bool,
}

/// Returns the branch of the worktree that the session is in, or `None` if it is in the project.
pub(crate) fn current_branch(env: &Environment) -> Option<String> {
    let cwd = env.cwd();
    if *cwd == *env.project() {
        return None;
    }
    Some(branch_at(&cwd))
}

/// Returns the branch that is checked out in a worktree, or else "HEAD".
pub(crate) fn branch_at(worktree: &Path) -> String {
    Repository::around(worktree).and_then(|own| own.branch()).unwrap_or("HEAD".to_owned())
}

/// Returns whether `path` really is one of this project's worktrees. A log may name any path.
pub(crate) fn exists(path: &Path, env: &Environment) -> bool {
    path.parent() == Some(&env.worktrees())
        && path.join(".git").is_file()
        && path.canonicalize().is_ok_and(|real| real == path)
}

/// Returns the file that exists until a new worktree has been made ready to run the project.
pub(crate) fn mark_of_new(worktree: &Path) -> Option<PathBuf> {
    Some(Repository::around(worktree)?.git_dir.join("biu-new"))
}

fn mark_as_new(worktree: &Path) -> Result<(), String> {
    let mark = mark_of_new(worktree).ok_or("git has made no worktree")?;
    std::fs::File::create_new(&mark)
        .map(drop)
        .map_err(|cause| format!("cannot write {}: {cause}", mark.display()))
}

impl Worktrees<'_> {
    /// Returns the path of the worktree `name`, and creates it if needed. If the worktree or its
    /// branch was there already, it also returns a remark that says so. An empty name always gives
    /// a new worktree.
    pub(crate) fn open(&self, name: &str) -> Result<(PathBuf, Option<String>), String> {
        let name = if name.trim().is_empty() { self.free_name() } else { folder_name(name)? };
        let path = self.env.worktrees().join(&name);
        let branch = format!("biu/{name}");
        let project = self.env.project();
        if exists(&path, self.env) {
            return Ok((
                path,
                Some(format!("the worktree {name} was there already, and is as it was left")),
            ));
        }
        let repository = Repository::around(project)
            .ok_or("a worktree needs a git repository. Run `git init` and commit")?;
        if !real_path(&path).is_ok_and(|real| real == path) {
            return Err(format!("{} leads elsewhere through a link", path.display()));
        }
        self.git(project, ["rev-parse", "--verify", "HEAD"]).map_err(|cause| {
            match repository.head() {
                Some(head) if head.commit.is_some() => cause,
                _ => "a worktree starts from a commit, and there is none yet".to_owned(),
            }
        })?;
        repository
            .exclude(EXCLUDED)
            .map_err(|cause| format!("cannot make git ignore the worktrees: {cause}"))?;
        let worktree = OsStr::new("worktree");
        let add = OsStr::new("add");
        let path_argument = path.as_os_str();
        let branch_argument = OsStr::new(&branch);
        if !self.has_branch(&name) {
            self.git(project, [worktree, add, "-b".as_ref(), branch_argument, path_argument])?;
            mark_as_new(&path)?;
            return Ok((path, None));
        }
        // Git still lists a worktree whose folder was deleted by hand.
        if !path.exists() {
            let _ = self.remove(&path);
        }
        self.git(project, [worktree, add, path_argument, branch_argument])?;
        mark_as_new(&path)?;
        Ok((
            path,
            Some(format!(
                "the branch {branch} was there already, so this does not start from HEAD"
            )),
        ))
    }

    pub(crate) fn leftovers(&self, path: &Path) -> Result<Leftovers, String> {
        let status = self.git(
            path,
            ["status", "--porcelain", "--untracked-files=normal", "--ignored", SKIP_NESTED],
        )?;
        let (ignored, mut unsaved): (Vec<_>, Vec<_>) = status
            .lines()
            .partition(|line| line.starts_with("!!") || self.came_from_project(line, path));
        let index = self.git(path, ["ls-files", "--stage", "-z"])?;
        let submodules = index.split('\0').filter(|entry| entry.starts_with("160000"));
        let mut folders = submodules.filter_map(|entry| Some(entry.split_once('\t')?.1));
        if folders.any(|folder| path.join(folder).join(".git").exists()) {
            unsaved.push("a submodule is checked out, and may have work of its own");
        }
        if self.git(path, ["for-each-ref", "--count=1", "--contains=HEAD"])?.is_empty() {
            unsaved.push("HEAD is at a commit that no branch has");
        }
        Ok(Leftovers { unsaved: unsaved.join("\n"), has_ignored: !ignored.is_empty() })
    }

    /// Returns whether a line of `git status` is about an untracked file that biu has copied to the worktree.
    fn came_from_project(&self, line: &str, worktree: &Path) -> bool {
        let Some(name) = line.strip_prefix("?? ") else { return false };
        let (own, original) = (worktree.join(name), self.env.root().join(name));
        let is_same_env = is_env_file(&own)
            && read_small(&own).is_some_and(|text| Some(text) == read_small(&original));
        is_same_env || own.ends_with("node_modules") || own.join("pyvenv.cfg").exists()
    }

    /// Names the worktree's commits that the project's branch lacks, and its uncommitted files. Returns `None`
    /// if there are neither.
    pub(crate) fn unmerged(&self, path: &Path) -> Result<Option<String>, String> {
        let project = self.env.project();
        let merged = self.git(project, ["rev-parse", "HEAD"])?;
        let range = format!("{}...HEAD", merged.trim());
        let commits = self.git(
            path,
            [
                "log",
                "--no-show-signature",
                "--right-only",
                "--cherry-pick",
                "--format=%h %s",
                &range,
            ],
        )?;
        let files = self.leftovers(path)?.unsaved;
        let mut parts = Vec::new();
        for (lines, one, many) in
            [(&commits, "commit", "commits"), (&files, "uncommitted change", "uncommitted changes")]
        {
            let all: Vec<_> = lines.lines().map(|line| one_line(line, MAX_NAME_CHARS)).collect();
            if !all.is_empty() {
                let more = if all.len() > MAX_NAMED { "; …" } else { "" };
                parts.push(format!(
                    "{} ({}{more})",
                    Count::new(all.len(), one, many),
                    all[..all.len().min(MAX_NAMED)].join("; ")
                ));
            }
        }
        let (own, into) = (branch_at(path), branch_at(project));
        Ok((!parts.is_empty()).then(|| {
            format!(
                "the branch {own} in {} has work that is not merged into {into}: {}",
                path.display(),
                parts.join(" and ")
            )
        }))
    }

    fn has_branch(&self, name: &str) -> bool {
        self.git(self.env.project(), ["rev-parse", "--verify", &format!("refs/heads/biu/{name}")])
            .is_ok()
    }

    fn free_name(&self) -> String {
        let mut name = DEFAULT_NAME.to_owned();
        for number in 2.. {
            if !self.env.worktrees().join(&name).exists() && !self.has_branch(&name) {
                break;
            }
            name = format!("{DEFAULT_NAME}-{number}");
        }
        name
    }

    /// Removes the worktree, with any unsaved work in it. Its branch stays.
    pub(crate) fn remove(&self, path: &Path) -> Result<(), String> {
        let command = ["worktree", "remove", "--force"].map(OsStr::new);
        self.git(self.env.project(), command.into_iter().chain([path.as_os_str()]))?;
        Ok(())
    }

    fn git(
        &self,
        place: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, String> {
        let mut git = Invocation::git(self.env).map_err(|error| error.in_words())?.in_folder(place);
        if !self.is_trusted && !Repository::around(place).is_some_and(|it| it.is_inert()) {
            let hazard = "this repository's config could make git run a program";
            return Err(format!("{hazard}, and it is not trusted. To trust it: /trust here"));
        }
        if !self.is_trusted || self.is_confined {
            git = git.without_hooks();
        }
        let printed =
            git.arguments(arguments).blocking_output(self.env).map_err(|error| error.in_words())?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }
}

/// Turns the name that was asked for into one that suits both a folder and a branch.
fn folder_name(written: &str) -> Result<String, String> {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name: String = written.trim().chars().map(|c| if is_kept(c) { c } else { '-' }).collect();
    let is_refused_by_git = name.starts_with('.')
        || name.ends_with('.')
        || name.ends_with(".lock")
        || name.contains("..");
    match name.len() {
        1..=MAX_NAME_CHARS if !is_refused_by_git => Ok(name),
        _ => Err(format!(
            "{name:.100} cannot name a branch. Use up to {MAX_NAME_CHARS} characters, with dots only between others"
        )),
    }
}
