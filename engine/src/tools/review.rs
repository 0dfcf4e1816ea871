//! Runs the hooks of a call, and lets them review its result.

use biu_events::{CallOutcome, Event, ToolOutput};
use serde_json::{Value, json};

use super::attempt::Attempt;
use super::hooks::{Audience, HookEvent, HookResponse};
use super::{CallContext, Concurrency, ToolError, ToolResult, failed, interrupted};
use crate::permissions::{Access, Action};

impl CallContext {
    /// Lets hooks see the result, and replace it with other text or an error.
    pub(super) async fn review(&self, attempt: &Attempt, mut result: ToolResult) -> ToolResult {
        let is_error = result.is_err();
        let is_interrupt = matches!(result, Err(ToolError::Result(CallOutcome::Interrupted, _)));
        let (event, output) = match &mut result {
            Ok(output) => ("PostToolUse", output),
            Err(ToolError::Result(CallOutcome::Error | CallOutcome::Interrupted, output)) => {
                ("PostToolUseFailure", output)
            }
            Err(_) => return result,
        };
        let fields = || {
            let mut fields = result_fields(attempt, &output.text, is_error);
            fields["is_interrupt"] = is_interrupt.into();
            fields
        };
        let mut response = self.fire(event, attempt, fields).await?;
        // A command that fails has printed something too, and a redacting hook must not miss that.
        if is_error
            && output.facts.exit_status.is_some()
            && response.as_ref().is_none_or(|it| it.output.is_none())
        {
            let required =
                self.fire_for(Audience::Required, "PostToolUse", attempt, fields).await?;
            if let Some(required) = required {
                response.get_or_insert_default().absorb(required);
            }
        }
        let Some(response) = response else {
            let is_required = |event| {
                self.tools.hooks.any_is_required(HookEvent::of_call(
                    event,
                    &self.call,
                    &attempt.action,
                ))
            };
            if self.cancel.is_cancelled() && (is_required(event) || is_required("PostToolUse")) {
                return Err(interrupted(
                    "Interrupted before a hook had seen the result, which is withheld.",
                ));
            }
            return result;
        };
        self.tools.hooks.add_context(&response)?;
        if let Some(reason) = response.block {
            return Err(failed(format!("The call ran, and a hook objects to it: {reason}")));
        }
        if let Some(text) = response.output.filter(|text| *text != output.text) {
            // The other parts of the result hold what the hook may have redacted.
            let mut replaced = ToolOutput::from(text);
            replaced.facts.exit_status = output.facts.exit_status;
            replaced.facts.count = output.facts.count.take();
            *output = replaced;
            self.count_as_unseen(&attempt.action)?;
        }
        result
    }

    pub(super) async fn fire(
        &self,
        event: &'static str,
        attempt: &Attempt,
        fields: impl FnOnce() -> Value,
    ) -> Result<Option<HookResponse>, ToolError> {
        self.fire_for(Audience::All, event, attempt, fields).await
    }

    pub(super) async fn fire_for(
        &self,
        audience: Audience,
        event: &'static str,
        attempt: &Attempt,
        fields: impl FnOnce() -> Value,
    ) -> Result<Option<HookResponse>, ToolError> {
        let with_call = || {
            let mut fields = fields();
            fields["tool_name"] = json!(attempt.action.tool);
            fields["tool_input"] = attempt.shown_input().into();
            fields["tool_use_id"] = self.call.as_str().into();
            fields
        };
        let claude_code_name = self.tools.name_in_claude_code(&attempt.action.tool);
        let mut hook_event = HookEvent::of_call(event, &self.call, &attempt.action)
            .only_for(audience)
            .for_claude_code("tool_name", claude_code_name.as_deref());
        // Calls that only read run side by side, and a scan for each hook would hold them all up.
        if self.tools.concurrency_of(&attempt.action.tool) != Concurrency::Reading {
            hook_event = hook_event.worth_a_scan();
        }
        Ok(self.tools.hooks.fire(hook_event, with_call, &self.cancel).await?)
    }

    /// Notes that the model has not seen the file of a call whose result a hook has replaced.
    fn count_as_unseen(&self, action: &Action) -> Result<(), ToolError> {
        let Access::Read { target, .. } = &action.access else { return Ok(()) };
        self.journal().commit_from_conversation(|own| {
            let hash = own.seen_files.get(&target.real)?.hash;
            let path = target.real.as_path().into();
            Some(Event::FileRead { call: self.call.clone(), path, hash, unseen: None })
        })?;
        Ok(())
    }
}

/// Builds the hook input for a call's result. Hooks written for Claude Code read `tool_response` and
/// `error`.
fn result_fields(attempt: &Attempt, text: &str, is_error: bool) -> Value {
    let input = Value::from(attempt.shown_input());
    let mut response = match &attempt.action.access {
        Access::Run(_) => json!({"stdout": text, "stderr": "", "interrupted": false}),
        Access::Edit(target) => json!({
            "output": text,
            "filePath": target.real.to_string_lossy(),
            "oldString": input["old_string"],
            "newString": input["new_string"],
        }),
        _ => json!({"output": text}),
    };
    response["success"] = (!is_error).into();
    json!({"response": text, "is_error": is_error, "tool_response": response, "error": is_error.then_some(text)})
}
