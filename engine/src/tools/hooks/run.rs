//! Runs one hook under undo's watch, logs it, and decides what its failure means.

use std::sync::Arc;
use std::time::Instant;

use biu_events::{Event, HookOutcome, LogError};
use tokio_util::sync::CancellationToken;

use super::process::{self, Ending, Script};
use super::{BLOCKABLE, Hook, HookEvent, HookResponse, Hooks};
use crate::permissions::{Access, Action, Confinement, RuleCoverage, ShellCall};
use crate::system::lock;
use crate::workspace::{RecordError, RecordingMethod, Watch};

impl Hooks {
    /// Starts recording what the hook changes. Returns `None` if its changes are not recorded.
    async fn watch(
        &self,
        hook: &Hook,
        hook_event: HookEvent<'_>,
        cancel: &CancellationToken,
    ) -> Result<Option<Watch>, LogError> {
        // The session is over, so there is no turn that its changes could belong to.
        if hook_event.event == "SessionEnd" {
            return Ok(None);
        }
        let env = self.env_of(hook);
        let run = ShellCall::new(&hook.command, Confinement::NoSandbox, &env);
        let method = self.authority.method_for(&run, &self.workspace);
        let is_worth_a_scan = hook_event.is_worth_a_scan && !hook.is_async;
        if run.only_reads(&env) || (method == RecordingMethod::Scan && !is_worth_a_scan) {
            return Ok(None);
        }
        let call = hook_event.call.map(|(call, _)| call);
        let mut work = self.authority.work(&self.journal, call, Some(hook.timeout), cancel);
        work.named = run.named_paths(&env);
        work.is_background = hook.is_async;
        // A formatter learns which file to change from its input, so its command does not name that file.
        if let Some((_, Action { access: Access::Edit(target), .. })) = hook_event.call {
            work.named.push(target.real.clone());
        }
        match self.workspace.watch(work, method).await {
            Ok(watch) => Ok(Some(watch)),
            Err(RecordError::Log(error)) => Err(error),
            // A hook may be a guard, so it runs all the same.
            Err(unwatched) => {
                self.journal.commit(Event::WarningRaised { message: unwatched.to_string() })?;
                Ok(None)
            }
        }
    }

    pub(super) async fn run(
        &self,
        hook: &Hook,
        coverage: RuleCoverage,
        hook_event: HookEvent<'_>,
        input: Arc<str>,
        cancel: &CancellationToken,
    ) -> Result<HookResponse, LogError> {
        let watch = self.watch(hook, hook_event, cancel).await?;
        let started = Instant::now();
        let mut variables = hook.plugin_variables.clone();
        if hook.event == "SessionStart" {
            variables.extend(self.files.for_variables().map(|file| ("CLAUDE_ENV_FILE", file)));
        }
        let script = Script {
            shell: hook.shell,
            command: &hook.command,
            timeout: hook.timeout,
            variables: &variables,
        };
        let env = self.env_of(hook);
        let spawn = |launch| match &watch {
            Some(watch) => watch.spawn(&env, launch),
            None => self.workspace.supervisor().spawn(&env, launch),
        };
        let ending = process::run(script, input, spawn, &env, cancel).await;
        let is_absent = matches!(ending, Ending::Absent(_));
        let elapsed_ms = started.elapsed().as_millis() as u64;
        if let Some(watch) = watch
            && let Some(remark) =
                watch.end(is_absent || matches!(ending, Ending::Failed(_))).await?
        {
            let message = format!("the {} hook `{:.200}`: {remark}", hook.event, hook.command);
            self.journal.commit(Event::WarningRaised { message })?;
        }
        let said = match ending {
            Ending::Succeeded { output } => {
                HookResponse::read(&output, coverage == RuleCoverage::All)
            }
            Ending::Blocked { reason } => Ok(HookResponse::blocking(&reason)),
            Ending::Failed(problem) | Ending::Absent(problem) => Err(problem),
        };
        self.journal.commit(Event::HookRan {
            event: hook.event.to_owned(),
            command: hook.command.clone(),
            call: hook_event.call.map(|(call, _)| call.clone()),
            outcome: match &said {
                Ok(response) if response.veto().is_some() => HookOutcome::Blocked,
                Ok(_) => HookOutcome::Ok,
                Err(_) => HookOutcome::Failed,
            },
            elapsed_ms,
        })?;
        let Hook { event, command, source, .. } = hook;
        let name = format!("the {event} hook `{command:.200}` in {}", source.file);
        let problem = match said {
            Ok(mut response) => {
                if ["SessionStart", "UserPromptSubmit"].contains(event) {
                    response.context.extend(response.plain.take());
                }
                for field in &response.unknown_fields {
                    let message = format!("{name} printed a field that biu ignores: {field}");
                    if lock(&self.told).insert(message.clone()) {
                        self.journal.commit(Event::WarningRaised { message })?;
                    }
                }
                return Ok(response);
            }
            Err(problem) => problem,
        };
        let blocks =
            BLOCKABLE.contains(event) && (hook.blocks_on_failure || (is_absent && hook.is_guard()));
        if !cancel.is_cancelled() {
            let outcome = if blocks { "that counts as a block" } else { "going on without it" };
            let message = format!("{name} {problem}; {outcome}");
            self.journal.commit(Event::WarningRaised { message })?;
        }
        // An interrupted call is not run anyway. A result that is already there must still be withheld.
        if blocks && (!cancel.is_cancelled() || event.starts_with("PostToolUse")) {
            // What the hook printed may quote the result that it should have redacted.
            let cause = if event.starts_with("PostToolUse") { "has failed" } else { &problem };
            return Ok(HookResponse::blocking(&format!("{name} {cause}")));
        }
        Ok(HookResponse::default())
    }
}
