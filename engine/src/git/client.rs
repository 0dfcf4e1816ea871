//! Runs git for the user's slash commands, in the repository around the working directory.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use biu_events::Refusal;

use super::repository::unfinished_in;
use super::runner::{Invocation, RunError, Runner};
use super::{Repository, refusal};

/// The user's own `git`, for one repository. It runs with their hooks and config.
#[derive(Clone)]
pub(crate) struct Git {
    /// The top of the work tree, where every command runs.
    pub(crate) top: PathBuf,
    pub(super) runner: Runner,
    /// Further environment variables for every command.
    pub(super) variables: Vec<(&'static str, OsString)>,
    invocation: Invocation,
}

impl Git {
    /// Finds git and the top of the work tree, or fails with advice for the user.
    pub(crate) async fn open(runner: Runner) -> Result<Self, Refusal> {
        let invocation = Invocation::git(&runner.env)
            .map_err(|error| refusal(format!("{error}. Install it.")))?;
        let mut git =
            Self { top: runner.env.cwd().to_path_buf(), runner, variables: Vec::new(), invocation };
        git.top = git.path(&["rev-parse", "--show-toplevel"]).await.map_err(|problem| {
            match Repository::around(&git.top) {
                Some(_) => problem,
                None => refusal(format!(
                    "{} is not in a git repository. Run `git init`, or start biu in one.",
                    git.top.display()
                )),
            }
        })?;
        Ok(git)
    }

    /// Runs git, and returns its stdout as text without trailing white space.
    pub(crate) async fn text(&self, arguments: &[&str]) -> Result<String, Refusal> {
        Ok(String::from_utf8_lossy(&self.feed(arguments, b"").await?).trim_end().to_owned())
    }

    /// Works like [`Self::text`], but returns `None` if git fails or prints nothing.
    pub(crate) async fn maybe(&self, arguments: &[&str]) -> Option<String> {
        self.text(arguments).await.ok().filter(|text| !text.is_empty())
    }

    /// Runs git with `input` on its stdin, and returns its stdout.
    pub(crate) async fn feed(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let mut invocation = self.invocation.clone().in_folder(&self.top).arguments(arguments);
        for (name, value) in &self.variables {
            invocation = invocation.variable(name, value);
        }
        self.runner.run(invocation, input).await.map_err(|error| {
            let verb = arguments
                .first()
                .map(|verb| verb.as_ref().display().to_string())
                .unwrap_or_default();
            match error {
                RunError::Failed { status, output } if output.is_empty() => {
                    refusal(format!("git {verb} failed with status {status}, and gave no reason."))
                }
                error => refusal(format!("git {verb} failed: {error}")),
            }
        })
    }

    /// Returns the current branch, or `None` when HEAD is detached.
    pub(crate) async fn branch(&self) -> Option<String> {
        self.maybe(&["branch", "--show-current"]).await
    }

    /// Returns the git command that has stopped half-way, such as "rebase", if there is one.
    pub(crate) async fn unfinished(&self) -> Option<&'static str> {
        unfinished_in(&self.path(&["rev-parse", "--git-dir"]).await.ok()?)
    }

    /// Returns the subject that git proposes for the merge in progress, such as `Merge branch
    /// 'topic'`.
    pub(crate) async fn merge_subject(&self) -> Option<String> {
        self.commit("MERGE_HEAD").await?;
        let file = self.path(&["rev-parse", "--git-path", "MERGE_MSG"]).await.ok()?;
        let message = std::fs::read(file).ok()?;
        String::from_utf8_lossy(&message).lines().next().map(str::to_owned)
    }

    /// Returns the hash of the commit that `name` refers to. `name` may be text from the user.
    pub(crate) async fn commit(&self, name: &str) -> Option<String> {
        self.maybe(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .await
    }

    /// Returns the remote to which that branch is pushed.
    pub(crate) async fn remote_for(&self, branch: &str) -> Result<String, Refusal> {
        let remotes = self.text(&["remote"]).await?;
        let remotes: Vec<_> = remotes.lines().collect();
        // In a fork, a branch follows upstream and is pushed to origin.
        let followed = format!("branch.{branch}.remote");
        let is_forked = remotes.contains(&"origin")
            && self
                .maybe(&["config", "--get", &followed])
                .await
                .is_some_and(|name| name == "upstream");
        let mut keys = vec![format!("branch.{branch}.pushRemote"), "remote.pushDefault".to_owned()];
        if !is_forked {
            keys.push(followed);
        }
        let mut chosen = None;
        for key in keys {
            let configured = self.maybe(&["config", "--get", &key]).await;
            if chosen.is_none() {
                chosen = configured.filter(|name| remotes.contains(&name.as_str()));
            }
        }
        match (chosen, &remotes[..]) {
            (Some(remote), _) => Ok(remote),
            (None, []) => Err(refusal(
                "this repository has no remote. Add one with `git remote add origin <url>`.",
            )),
            (None, [only]) => Ok((*only).to_owned()),
            (None, all) if all.contains(&"origin") => Ok("origin".to_owned()),
            (None, _) => Err(refusal(
                "this repository has several remotes. Choose one with `git config remote.pushDefault <name>`.",
            )),
        }
    }

    /// Runs a git command that prints one path, and resolves that against the top of the work tree.
    pub(super) async fn path(&self, arguments: &[&str]) -> Result<PathBuf, Refusal> {
        let printed = self.feed(arguments, b"").await?;
        Ok(self.top.join(OsStr::from_bytes(printed.strip_suffix(b"\n").unwrap_or(&printed))))
    }
}

/// Splits a list that git printed with `-z` into its entries.
pub(super) fn entries(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
}

pub(super) fn as_path(entry: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(entry))
}
