//! Gives a tool access to the session while it handles one call.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use biu_events::{CallId, Event, Inquiry, LogError};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::hooks::HookEvent;
use super::inquiries::Answers;
use super::{ToolError, Toolbox, failed};
use crate::journal::Journal;
use crate::permissions::{Action, Permission};
use crate::system::paths::ResolvedPath;
use crate::system::secrets::is_env_file;
use crate::workspace::{RecordError, RecordingMethod, Watch, WatchedWork};

const MAX_TEMP_LINKS: usize = 8;

/// One call's view of the session.
#[derive(Clone)]
pub(super) struct CallContext {
    pub(super) tools: Arc<Toolbox>,
    pub(super) call: CallId,
    pub(super) cancel: CancellationToken,
}

impl CallContext {
    pub(super) fn journal(&self) -> &Journal {
        &self.tools.journal
    }

    pub(super) fn cwd(&self) -> Arc<Path> {
        self.tools.workspace.cwd()
    }

    /// Asks the user a question, once no other prompt is open, and fires the `Notification` hooks.
    pub(super) async fn ask(&self, inquiry: Inquiry) -> Result<Answers, LogError> {
        let Some(_floor) = self.cancel.run_until_cancelled(self.tools.gate.wait_to_ask()).await
        else {
            return Ok(None);
        };
        let kind = "elicitation_dialog";
        let fields =
            || json!({"message": "a question waits for your answer", "notification_type": kind});
        let notifying =
            self.tools.hooks.fire(HookEvent::keyed("Notification", kind), fields, &self.cancel);
        let asking = self.tools.inquiries.ask(self.journal(), inquiry, &self.cancel);
        let (answers, notified) = tokio::join!(asking, notifying);
        notified.and(answers)
    }

    /// Describes this call's work for [`Self::watch`].
    pub(super) fn work(&self, timeout: Option<Duration>) -> WatchedWork {
        self.tools.authority.work(self.journal(), Some(&self.call), timeout, &self.cancel)
    }

    /// Starts recording what `work` changes, so that it can be undone. The caller must end the watch.
    pub(super) async fn watch(
        &self,
        work: WatchedWork,
        method: RecordingMethod,
    ) -> Result<Watch, ToolError> {
        self.tools.workspace.watch(work, method).await.map_err(|error| match error {
            RecordError::Log(error) => error.into(),
            problem @ RecordError::Store(_) => self.refuse(problem.to_string()),
        })
    }

    /// Fails the call, and also warns the user, since only they can fix the cause.
    pub(super) fn refuse(&self, message: String) -> ToolError {
        let text = format!("Not run: {message}.");
        match self.journal().commit(Event::WarningRaised { message }) {
            Ok(_) => failed(text),
            Err(error) => ToolError::Log(error),
        }
    }

    /// Resolves a path from the model to where it really leads.
    pub(super) fn resolve(&self, path: &str) -> Result<ResolvedPath, ToolError> {
        let path = &*self.tools.as_meant_here(path);
        if let Some(problem) = self.missing_cwd()
            && !path.starts_with(['/', '~'])
        {
            return Err(failed(format!("{problem} Use an absolute path, or create it again.")));
        }
        let absolute = match path.strip_prefix("~/").or((path == "~").then_some("")) {
            Some(below_home) => self.cwd().join(self.tools.env.home()).join(below_home),
            None => self.cwd().join(path),
        };
        let unusable = |cause| failed(format!("{path}: {cause}"));
        let mut target = ResolvedPath::of(&absolute).map_err(unusable)?;
        // A command may have put links there, which must be followed before the gate decides.
        for _ in 0..MAX_TEMP_LINKS {
            let Some(own) = self.tools.authority.place_in_sandbox(&target.real) else { break };
            target.real = ResolvedPath::of(&own).map_err(unusable)?.real;
        }
        Ok(target)
    }

    /// Works like [`Self::resolve`], for a file that is about to be written. A file in the user's own `/tmp`
    /// that the model has not read only happens to have that name, and commands would not see it.
    pub(super) fn resolve_for_writing(&self, path: &str) -> Result<ResolvedPath, ToolError> {
        let mut target = self.resolve(path)?;
        if self.journal().conversation(|own| own.seen_files.get(&target.real).is_none())
            && let Some(own) = self.tools.authority.new_place_in_sandbox(&target.real)
        {
            target.real =
                ResolvedPath::of(&own).map_err(|cause| failed(format!("{path}: {cause}")))?.real;
        }
        Ok(target)
    }

    /// Returns whether the model could `Read` this path with nobody being asked. A result may then show its
    /// contents, also for a call that is no reading.
    pub(super) fn may_read_unasked(&self, target: &ResolvedPath) -> bool {
        let reading = Action::reading(target.clone());
        let hooks = &self.tools.hooks;
        // A hook that listens to edits too has its say on this call itself.
        let is_guarded = |event| {
            hooks.any_match(HookEvent::of_call(event, &self.call, &reading))
                && !hooks.any_match(HookEvent::keyed(event, "Edit"))
        };
        self.tools.gate.decide(&reading, None).outcome == Permission::Allow
            && !is_guarded("PreToolUse")
            && !is_guarded("PostToolUse")
    }

    /// Brings the known secrets up to date before `target` is read, since it may be a `.env` file that no
    /// search has found.
    pub(super) fn learn_secrets(&self, target: Option<&ResolvedPath>) {
        let secrets = self.tools.env.secrets();
        if let Some(target) = target
            && (is_env_file(&target.real) || is_env_file(&target.named))
        {
            secrets.watch(&target.real);
        }
        secrets.refresh();
    }

    /// Returns a message for the model if the working directory no longer exists.
    pub(super) fn missing_cwd(&self) -> Option<String> {
        let cwd = self.cwd();
        (!cwd.is_dir()).then(|| {
            format!("The working directory {} was deleted and no longer exists.", cwd.display())
        })
    }

    /// Shows a path relative to the working directory if it lies inside, and otherwise in full, as
    /// commands see it.
    pub(super) fn shown(&self, path: &Path) -> String {
        let path = &self.tools.authority.sandbox.as_seen_inside(path);
        let inside = path.strip_prefix(self.cwd()).ok();
        inside.filter(|inside| !inside.as_os_str().is_empty()).unwrap_or(path).display().to_string()
    }
}
