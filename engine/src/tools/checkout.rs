//! Makes a new worktree or copy ready to run the project.

use std::sync::Arc;

use biu_events::{CallOutcome, Ceiling, LogError};
use tokio_util::sync::CancellationToken;

use super::{CommandPurpose, Toolbox};
use crate::git::worktree::mark_of_new;
use crate::system::blocking;
use crate::workspace::furnish_worktree;

impl Toolbox {
    /// Returns the set-up command of the settings, unless this session may run no commands.
    pub(crate) fn setup_command(&self) -> Option<String> {
        self.authority.within_ceiling(Ceiling::allow_commands).ok()?;
        self.settings.current().checkout_setup.clone()
    }

    /// Runs the set-up command, if there is one. If it fails, this returns what the model should know.
    pub(crate) async fn run_setup(
        self: &Arc<Self>,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, LogError> {
        let Some(command) = self.setup_command() else { return Ok(None) };
        let (outcome, output) =
            self.run_users_command(CommandPurpose::Setup, &command, cancel).await?;
        if outcome == CallOutcome::Ok {
            return Ok(None);
        } else if !cancel.is_cancelled() {
            self.tell_once(&[format!("the command of worktree.setup has failed: {command}")]);
        }
        Ok(Some(format!(
            "The project's set-up command has failed here: {command}\n{}",
            output.text
        )))
    }

    /// Gives the worktree that the session is in the project's `.env` files and dependencies, unless that has
    /// been done. If it fails, this returns what the model should know, and is tried again at the next turn.
    pub(crate) async fn prepare_worktree(
        self: &Arc<Self>,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, LogError> {
        let Some(worktree) = self.env.checkout() else { return Ok(None) };
        let Some(mark) = mark_of_new(&worktree).filter(|mark| mark.exists()) else {
            return Ok(None);
        };
        let (env, stop) = (self.env.clone(), cancel.clone());
        let has_setup = self.setup_command().is_some();
        let furnished = blocking(move || furnish_worktree(&worktree, has_setup, &env, &stop)).await;
        let problem = match furnished {
            Ok(()) => self.run_setup(cancel).await?,
            Err(cause) => {
                let problem = format!(
                    "the worktree lacks the project's dependencies, which cannot be copied: {cause}"
                );
                self.tell_once(std::slice::from_ref(&problem));
                Some(problem)
            }
        };
        if problem.is_none() {
            // If the mark stays, the next turn only does this again.
            let _ = std::fs::remove_file(mark);
        }
        Ok(problem)
    }
}
