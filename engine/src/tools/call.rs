//! Takes one tool call through the permission gate, the hooks and its tool.

use biu_events::{AgentId, CallOutcome, Event, JsonObject, ToolCall};
use biu_replay::NEVER_STARTED;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::attempt::{Attempt, Pending};
use super::hooks::{Audience, HookEvent, HookResponse};
use super::offer::Callable;
use super::{CallContext, Concurrency, ToolError, ToolResult, failed, interrupted};
use crate::permissions::{Access, Action, Denial, DenialSource, Permission, Ruling, Verdict};
use crate::system::paths::ResolvedPath;
use crate::system::{blocking, is_listed};

/// These tools act on the whole session. An attempt is still offered them, which keeps the prompt cache warm.
const NOT_IN_ATTEMPTS: &str =
    "AskUserQuestion EnterPlanMode EnterWorktree ExitPlanMode ExitWorktree Memory";

impl CallContext {
    /// Prepares the call, asks the hooks and the gate, runs it if they allow it, and lets hooks review the
    /// result.
    pub(super) async fn run(&self, call: &ToolCall) -> ToolResult {
        let (tool, input) = self.accept(call)?;
        let mut pending = Pending::prepare(&tool, input, self)?;
        for attempt in &pending.attempts {
            attempt.refuse_masks()?;
        }
        let mut verdict = self.decide(&pending.attempts);
        if verdict.outcome != Permission::Deny && self.consult_hooks(&tool, &mut pending).await? {
            verdict = self.decide(&pending.attempts);
        }
        let Pending { mut attempts, work, edit, .. } = pending;
        // Nobody is asked about an edit that cannot be made.
        if verdict.outcome == Permission::Ask
            && let Some(edit) = edit.clone()
            && let Err(problem) = blocking(move || edit.versions()).await
        {
            return self.review(&attempts[0], Err(problem)).await;
        }
        if self.announce(&verdict, &mut attempts).await? {
            verdict = self.decide(&attempts);
        }
        self.settle(&attempts, verdict).await?;

        for attempt in &attempts {
            self.learn_secrets(attempt.action.target());
            if let Access::Edit(target) = &attempt.action.access {
                self.tools.authority.sandbox.expect(&target.real);
            }
        }
        self.journal().commit(Event::ToolStarted { call: self.call.clone() })?;
        let mut result = if tool.concurrency() == Concurrency::Reading {
            let finished = self.cancel.run_until_cancelled(work).await;
            finished.unwrap_or_else(|| Err(interrupted("Interrupted by the user.")))
        } else {
            work.await
        };
        for attempt in &attempts {
            self.add_instructions_for(&attempt.action)?;
            if let Some((edit, target)) = edit.as_ref().zip(attempt.action.target())
                && edit.has_changed(&target.real)
            {
                let path = target.real.to_string_lossy();
                let fields = || json!({"path": path, "file_path": path, "event": "change"});
                self.fire("FileChanged", attempt, fields).await?;
            }
            result = self.review(attempt, result).await;
        }
        match edit {
            Some(edit) if !self.tools.hooks.all.is_empty() => {
                blocking(move || edit.as_hooks_left_it(result)).await
            }
            _ => result,
        }
    }

    /// Runs the `PreToolUse` hooks, which may veto the call, replace its input or give an opinion on it.
    /// Returns whether any has run.
    async fn consult_hooks<'a>(
        &'a self,
        tool: &Callable,
        pending: &mut Pending<'a>,
    ) -> Result<bool, ToolError> {
        let mut has_any_run = false;
        for index in 0..pending.attempts.len() {
            let attempt = &pending.attempts[index];
            let Some(response) = self.fire("PreToolUse", attempt, || json!({})).await? else {
                continue;
            };
            has_any_run = true;
            self.tools.hooks.add_context(&response)?;
            self.obey_veto(&response, attempt).await?;
            if let Some(input) = response.input.filter(|input| *input != attempt.shown_input()) {
                if pending.is_patch {
                    return Err(failed(
                        "Not run: a hook wants to change a part of this patch. Use Edit or Write.",
                    ));
                }
                self.journal().commit(Event::CallRewritten {
                    call: self.call.clone(),
                    arguments: Value::from(input.clone()).to_string(),
                    label: self.tools.label(&tool.name(), input.clone()),
                })?;
                *pending = Pending::prepare(tool, tool.normalised(input)?, self)?;
            }
            pending.attempts[index].opinion = response.permission;
        }
        Ok(has_any_run)
    }

    /// Shows the verdict to the `PermissionRequest` hooks, which may veto the call or answer its prompt.
    /// Returns whether one has approved it.
    async fn announce(
        &self,
        verdict: &Verdict,
        attempts: &mut [Attempt],
    ) -> Result<bool, ToolError> {
        let mut is_approved = false;
        let decision =
            || json!({"rule_decision": verdict.outcome.name(), "reason": verdict.cause.reason});
        let audience = if verdict.outcome == Permission::Ask {
            Audience::All
        } else {
            Audience::WithoutClaudeCodes
        };
        for attempt in attempts {
            let response = self.fire_for(audience, "PermissionRequest", attempt, decision).await?;
            if verdict.outcome != Permission::Deny
                && let Some(response) = response
            {
                self.obey_veto(&response, attempt).await?;
                // A `PreToolUse` hook that wants the user asked is not overruled.
                if matches!(response.permission, Some((Permission::Allow, _)))
                    && attempt.opinion.is_none()
                {
                    attempt.opinion = response.permission;
                    is_approved = true;
                }
            }
        }
        Ok(is_approved)
    }

    /// Asks the gate about a further step of a running call, such as following a redirect.
    pub(super) async fn authorize(
        &self,
        action: Action,
        input: JsonObject,
    ) -> Result<(), ToolError> {
        let attempts = [Attempt::new(action, input)];
        self.settle(&attempts, self.decide(&attempts)).await
    }

    /// Finds the call's tool and parses its input, or says why the call cannot run.
    fn accept(&self, call: &ToolCall) -> Result<(Callable, JsonObject), ToolError> {
        if self.cancel.is_cancelled() {
            return Err(interrupted(NEVER_STARTED));
        }
        if self.tools.hooks.have_halted() {
            return Err(interrupted("Not run: a hook has ended the turn."));
        }
        if call.cut_off {
            return Err(failed(
                "Not run: the output limit cut this call off. Send it again, in smaller parts.",
            ));
        }
        if self.journal().agent().is_some_and(AgentId::is_attempt)
            && is_listed(NOT_IN_ATTEMPTS, &call.name)
        {
            return Err(failed(
                "Not run: this is one of several attempts. Decide by yourself, and do the work here.",
            ));
        }
        let tool = self.tools.find(&call.name).ok_or_else(|| {
            if let Some(reason) = self.tools.why_absent(&call.name) {
                return failed(reason);
            }
            let names: Vec<_> = self.tools.offered().iter().map(Callable::name).collect();
            failed(format!(
                "There is no tool {:?}. The tools are: {}.",
                call.name,
                names.join(", ")
            ))
        })?;
        let input = call.input().map_err(|error| {
            failed(format!("Not run: the arguments are not a valid JSON object ({error})."))
        })?;
        self.tools.understand(tool, input)
    }

    fn decide(&self, attempts: &[Attempt]) -> Verdict {
        let gate = &self.tools.gate;
        let decide = |Attempt { action, opinion, .. }: &Attempt| match self
            .tools
            .hooks
            .absent_guard(&self.call, action)
        {
            Some(why) => gate.decide_unguarded(action, &why),
            None => gate.decide(action, opinion.as_ref()),
        };
        Verdict::on_all(attempts.iter().map(decide).collect())
    }

    /// Acts on the verdict, asking the user if need be. Returns `Ok` only if the call may run.
    async fn settle(&self, attempts: &[Attempt], verdict: Verdict) -> Result<(), ToolError> {
        let attempt = &attempts[0];
        // An interrupt may have cut short a hook that would have objected.
        if self.cancel.is_cancelled() {
            return Err(interrupted(NEVER_STARTED));
        }
        let (asking, asked) = oneshot::channel();
        let announce = |reason: &str| {
            let _ = asking.send(format!("{} needs permission: {reason}", attempt.action.tool));
        };
        let notify = async {
            let Ok(message) = asked.await else { return Ok(None) };
            let fields = || json!({"message": message, "notification_type": "permission_prompt"});
            self.tools
                .hooks
                .fire(HookEvent::keyed("Notification", "permission_prompt"), fields, &self.cancel)
                .await
        };
        let settling = self.tools.gate.settle(
            &self.call,
            verdict,
            || self.decide(attempts),
            announce,
            &self.cancel,
        );
        let (ruling, notified) = tokio::join!(settling, notify);
        self.obey(notified.and(ruling)?, attempt).await?;
        if attempts.iter().filter_map(|it| it.action.target()).any(ResolvedPath::has_moved) {
            return Err(failed("Not run: the path has come to lead somewhere else. Try again."));
        }
        Ok(())
    }

    async fn obey_veto(&self, response: &HookResponse, attempt: &Attempt) -> Result<(), ToolError> {
        let Some(reason) = response.veto() else { return Ok(()) };
        self.obey(self.tools.gate.veto(&self.call, reason)?, attempt).await
    }

    /// Turns the gate's ruling into a result for the model, unless it allows the call.
    async fn obey(&self, ruling: Ruling, attempt: &Attempt) -> Result<(), ToolError> {
        match ruling {
            Ruling::Allowed if !self.cancel.is_cancelled() => Ok(()),
            Ruling::Allowed | Ruling::Interrupted => Err(interrupted(NEVER_STARTED)),
            Ruling::Denied(Denial { source, reason, has_advice }) => {
                self.fire(
                    "PermissionDenied",
                    attempt,
                    || json!({"denial_source": source, "reason": reason}),
                )
                .await?;
                let advice = match attempt.action.access {
                    Access::Plan(_) if source != DenialSource::Hook => {
                        ". Plan mode stays on. Ask what to change, or revise the plan."
                    }
                    _ if has_advice => "",
                    _ => ". Do not retry it or work around it.",
                };
                Err(ToolError::Result(
                    CallOutcome::Denied,
                    format!("Permission denied: {reason}{advice}").into(),
                ))
            }
        }
    }
}
