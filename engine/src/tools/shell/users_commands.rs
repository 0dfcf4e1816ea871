//! Runs the commands that are the user's own: one typed after `!`, a goal's check, and a checkout's set-up.

use std::sync::Arc;
use std::time::Duration;

use biu_events::{
    CHECK_CALL, CallId, CallKind, CallLabel, CallOutcome, Event, JsonObject, LogError, SETUP_CALL,
    ToolOutput,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::bash::{Prepared, cannot_start};
use super::foreground::{WaitLimit, Waited, wait};
use super::output_filter::OutputFilter;
use super::started::Started;
use crate::permissions::{Access, Action, PrintedFiles};
use crate::system::process::Launch;
use crate::tools::attempt::Attempt;
use crate::tools::{CallContext, ToolError, ToolResult, Toolbox, outcome_of};

/// Nobody may be there to interrupt a check or a set-up that hangs.
const TIMEOUT: Duration = Duration::from_mins(30);

/// Why biu runs one of the user's commands. It is confined whenever the model's commands are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CommandPurpose {
    Check,
    /// This check is known only from a resumed log, which grants nothing. It only passes the gate, and does
    /// not run yet.
    LoggedCheck,
    Setup,
}

impl Toolbox {
    /// Runs a command that the user typed. It has no gate, sandbox or timeout, and its changes count as the
    /// user's.
    pub(crate) async fn run_for_user(
        self: &Arc<Self>,
        call: &CallId,
        command: &str,
        cancel: &CancellationToken,
    ) -> Result<(CallOutcome, ToolOutput), LogError> {
        let cx = CallContext { tools: self.clone(), call: call.clone(), cancel: cancel.clone() };
        let started = Launch::of_script(command, &self.env)
            .and_then(|launch| self.workspace.supervisor().spawn(&self.env, launch));
        let filter = OutputFilter::new(PrintedFiles::default(), &self.authority, &self.env);
        let running = match started {
            Ok(running) => running,
            Err(cause) => return outcome_of(Err(cannot_start(cause))),
        };
        let started = Started { command: command.to_owned(), running, filter, confined: None };
        outcome_of(match wait(started, WaitLimit::Endless, &cx).await {
            Ok(Waited::Ended(result)) => result,
            Ok(Waited::Left(..)) => unreachable!("an endless wait leaves no command running"),
            Err(error) => Err(error),
        })
    }

    /// Logs and runs a check or a set-up. The outcome is `Ok` only for the exit status 0.
    pub(crate) async fn run_users_command(
        self: &Arc<Self>,
        purpose: CommandPurpose,
        command: &str,
        cancel: &CancellationToken,
    ) -> Result<(CallOutcome, ToolOutput), LogError> {
        let name = if purpose == CommandPurpose::Setup { SETUP_CALL } else { CHECK_CALL };
        let input = JsonObject::from_iter([("command".to_owned(), command.into())]);
        let label = CallLabel::new(CallKind::Command, command);
        let call = self.journal.request_call(name, &Value::from(input.clone()), label)?.id;
        let cx = CallContext { tools: self.clone(), call: call.clone(), cancel: cancel.clone() };
        let (mut outcome, output) =
            outcome_of(run(purpose, self.as_meant_here(command), input, &cx).await)?;
        let has_run = purpose != CommandPurpose::LoggedCheck;
        if has_run && outcome == CallOutcome::Ok && output.facts.exit_status != Some(0) {
            outcome = CallOutcome::Error;
        }
        self.env.secrets().refresh();
        self.journal.commit(Event::ToolFinished { call, outcome, output: output.clone() })?;
        Ok((outcome, output))
    }
}

async fn run(
    purpose: CommandPurpose,
    command: String,
    input: JsonObject,
    cx: &CallContext,
) -> ToolResult {
    let call = cx.tools.authority.confined_call(&command);
    let mut prepared = Prepared::new(command, &call, WaitLimit::Own(TIMEOUT), cx);
    match purpose {
        CommandPurpose::Check => {}
        CommandPurpose::LoggedCheck => {
            let action = Action { tool: "Bash".into(), access: Access::Run(call) };
            let attempt = Attempt::new(action, input.clone());
            if attempt.refuse_masks().is_err() {
                let text =
                    "Not run: the log has a mask in place of a secret in this command.".to_owned();
                return Err(ToolError::Result(CallOutcome::Denied, text.into()));
            }
            cx.authorize(attempt.action, input).await?;
            return Ok("It may run after each answer.".to_owned().into());
        }
        // In a worktree, undo must not take the set-up back. In a copy, the merge must know what it has changed.
        CommandPurpose::Setup if cx.tools.into_copy.is_none() => prepared.method = None,
        CommandPurpose::Setup => {}
    }
    cx.journal().commit(Event::ToolStarted { call: cx.call.clone() })?;
    prepared.run(cx).await
}
