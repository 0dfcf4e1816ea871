//! The tools that move the session into a git worktree, and back out of it.

use std::path::Path;
use std::sync::Arc;

use biu_events::{CallKind, Event, LogError, SandboxStatus};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::hooks::HookEvent;
use super::{CallContext, PreparedCall, Tool, ToolError, Toolbox, failed, interrupted};
use crate::git::worktree::{Leftovers, Worktrees};
use crate::git::{Repository, worktree};
use crate::permissions::Access;
use crate::system::blocking;
use crate::workspace::{RecordingMethod, WatchedWork};

#[derive(Deserialize, JsonSchema)]
pub(super) struct EnterWorktree {
    name: Option<String>,
}

impl Tool for EnterWorktree {
    const NAME: &str = "EnterWorktree";
    const KIND: CallKind = CallKind::Other;
    const DESCRIPTION: &str =
        "Move to a git worktree on a new branch from HEAD, if the user asks for one.";

    fn is_usable(tools: &Toolbox) -> bool {
        tools.is_main() && tools.offer.is_in_repository
    }

    fn subject(&self) -> String {
        self.name.clone().unwrap_or_default()
    }

    fn prepare(self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        if worktree::current_branch(&cx.tools.env).is_some() {
            return Err(failed("This is a worktree already. Leave it first."));
        }
        Ok(PreparedCall::new(Access::State("makes a git worktree and moves there"), async move {
            let opening = with_git(cx, move |git| git.open(&self.name.unwrap_or_default()));
            let opened = cx.cancel.run_until_cancelled(opening).await;
            let (path, remark) = opened
                .ok_or_else(|| interrupted("Interrupted. Git may still make the worktree."))??;
            cx.tools.tell_once(remark.as_slice());
            let remark = remark.map(|remark| format!(" Note: {remark}.")).unwrap_or_default();
            move_to(&path, cx).await?;
            let problem = cx.tools.prepare_worktree(&cx.cancel).await?;
            let remark = problem.map_or(remark.clone(), |problem| format!("{remark}\n{problem}"));
            let branch = worktree::current_branch(&cx.tools.env).unwrap_or_default();
            Ok(format!(
                "The working directory is now {}, on the branch {branch}.{remark}",
                path.display()
            )
            .into())
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExitWorktree {
    action: Fate,
    discard_changes: Option<bool>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Fate {
    Keep,
    Remove,
}

impl Tool for ExitWorktree {
    const NAME: &str = "ExitWorktree";
    const KIND: CallKind = CallKind::Other;
    const DESCRIPTION: &str =
        "Go back to the project, and keep or remove the worktree. Its branch stays.";

    fn is_usable(tools: &Toolbox) -> bool {
        EnterWorktree::is_usable(tools)
    }

    fn subject(&self) -> String {
        match self.action {
            Fate::Keep => "keep".to_owned(),
            Fate::Remove => "remove".to_owned(),
        }
    }

    fn prepare(self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        let branch = worktree::current_branch(&cx.tools.env)
            .ok_or_else(|| failed("This is no worktree."))?;
        let discards = self.discard_changes == Some(true);
        let access = match self.action {
            Fate::Keep => Access::State("leaves the worktree"),
            Fate::Remove if discards => {
                Access::Effect("deletes the worktree, with its uncommitted and its ignored files")
            }
            Fate::Remove => Access::Effect("deletes the worktree, with its ignored files"),
        };
        Ok(PreparedCall::new(access, async move {
            let path = cx.cwd();
            let project = cx.tools.env.project();
            let unmerged = cx.tools.unmerged_work().await;
            if self.action == Fate::Remove {
                remove(path.clone(), discards, cx).await?;
            }
            move_to(project, cx).await?;
            let fate = if path.exists() { "is kept" } else { "is gone" };
            let place = format!("The working directory is {} again.", project.display());
            let mut text =
                format!("{place} {} {fate}, and the branch {branch} stays.", path.display());
            if let Some(unmerged) = unmerged {
                let message = if discards && !path.exists() {
                    format!("{unmerged}. What was not committed is discarded")
                } else {
                    unmerged
                };
                text += &format!(" Tell the user that {message}.");
                cx.journal().commit(Event::WarningRaised { message })?;
            }
            Ok(text.into())
        }))
    }
}

impl Toolbox {
    /// Names the work in the session's worktree that the project does not have, if there is any.
    pub(crate) async fn unmerged_work(&self) -> Option<String> {
        let path = self.env.checkout().filter(|path| path.exists())?;
        let env = self.env.clone();
        let is_trusted = self.settings.current().is_trusted;
        // No hook is to run, whether or not commands are confined.
        let found = blocking(move || {
            Worktrees { env: &env, is_trusted, is_confined: true }.unmerged(&path)
        })
        .await;
        found.unwrap_or_else(|problem| {
            Some(format!("the worktree may have unmerged work, which cannot be listed: {problem}"))
        })
    }
}

async fn remove(path: Arc<Path>, discards: bool, cx: &CallContext) -> Result<(), ToolError> {
    let place = path.clone();
    let look = move |git: &Worktrees| {
        if place.exists() { git.leftovers(&place) } else { Ok(Leftovers::default()) }
    };
    let Leftovers { unsaved, has_ignored } = with_git(cx, look).await?;
    if !discards && !unsaved.is_empty() {
        let advice = "Commit it to a branch, keep the worktree, or set discard_changes if the user wants that";
        return Err(failed(format!(
            "Not removed: it has uncommitted work. {advice}.\n{unsaved:.2000}"
        )));
    }
    // Record the removal if git lacks some of the files, so that undo can bring them back.
    let mut watch = None;
    if has_ignored || !unsaved.is_empty() {
        let git_dir = Repository::around(&path).map(|repository| repository.common_dir());
        let named = git_dir.into_iter().chain([path.to_path_buf()]).collect();
        let work = WatchedWork { named, ..cx.work(None) };
        watch = Some(cx.watch(work, RecordingMethod::Scan).await?);
    }
    let removed = with_git(cx, move |git| git.remove(&path)).await;
    if let Some(watch) = watch {
        watch.end(false).await?;
    }
    removed
}

async fn with_git<T: Send + 'static>(
    cx: &CallContext,
    work: impl FnOnce(&Worktrees) -> Result<T, String> + Send + 'static,
) -> Result<T, ToolError> {
    let env = cx.tools.env.clone();
    cx.tools.authority.sandbox.expect(&env.worktrees());
    let is_trusted = cx.tools.settings.current().is_trusted;
    let is_confined = cx.tools.authority.sandbox_status() == SandboxStatus::On;
    let done = blocking(move || work(&Worktrees { env: &env, is_trusted, is_confined })).await;
    done.map_err(|problem| failed(format!("Not done: {problem}.")))
}

async fn move_to(place: &Path, cx: &CallContext) -> Result<(), LogError> {
    let from = cx.cwd();
    cx.tools.workspace.move_to(place)?;
    let (from, to) = (from.to_string_lossy(), place.to_string_lossy());
    let fields = || json!({"from": from, "to": to, "old_cwd": from, "new_cwd": to});
    cx.tools.hooks.fire(HookEvent::new("CwdChanged"), fields, &cx.cancel).await.map(drop)
}
