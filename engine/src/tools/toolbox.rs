//! Holds what the tools work with for as long as the session lives, and runs calls for the session.

use std::sync::Mutex;
use std::sync::{Arc, Weak};

use biu_events::{
    CallId, CallOutcome, Event, FilePath, JsonObject, LogError, Preview, ToolCall, ToolOutput,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::attempt::Pending;
use super::hooks::Hooks;
use super::inquiries::Inquiries;
use super::offer::Callable;
use super::offer::ModelFit;
use super::{
    Background, CallContext, Delegator, FileVersions, ToolError, ToolOffer, capture, mcp_call,
    outcome_of,
};
use crate::config::settings::SettingsStore;
use crate::extensions::{AgentType, Extensions};
use crate::journal::Journal;
use crate::permissions::{Action, Authority, Gate, Verdict};
use crate::system::{Environment, MovedFolder};
use crate::workspace::{PrivateCopy, Workspace};

/// The limit on any result. Most tools stop sooner, at a place that they can name.
const MAX_RESULT_BYTES: usize = 128 << 10;

/// One agent's tools. A subagent has a copy whose records carry its id, and which shares all the rest.
#[derive(Clone)]
pub(crate) struct Toolbox {
    pub(crate) offer: ToolOffer,
    /// The subagent's type, or `None` in the main conversation.
    pub(crate) agent_type: Option<Arc<AgentType>>,
    pub(crate) fit: Arc<Mutex<ModelFit>>,
    pub(crate) env: Environment,
    pub(crate) journal: Journal,
    pub(crate) settings: Arc<SettingsStore>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) gate: Gate,
    pub(crate) hooks: Hooks,
    pub(crate) inquiries: Arc<Inquiries>,
    pub(crate) extensions: Arc<Extensions>,
    pub(crate) delegator: Weak<dyn Delegator>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) background: Arc<Background>,
    /// For an agent in a private copy, this leads the project's paths there.
    pub(crate) into_copy: Option<Arc<MovedFolder>>,
}

impl Toolbox {
    /// Returns the tools of a subagent. An attempt has no type, as it has the main conversation's tools.
    pub(crate) fn for_agent(&self, journal: Journal, agent_type: Option<Arc<AgentType>>) -> Self {
        Self {
            gate: self
                .gate
                .for_agent(journal.clone(), agent_type.as_ref().and_then(|own| own.mode)),
            hooks: self.hooks.for_agent(journal.clone()),
            agent_type,
            fit: Arc::default(),
            journal,
            ..self.clone()
        }
    }

    /// Returns this agent's tools for work in `copy`. It may still name paths in its `earlier` copies.
    pub(crate) fn in_copy(&self, copy: &PrivateCopy, earlier: &[FilePath]) -> Self {
        let workspace = Arc::new(self.workspace.in_copy(copy));
        let env = workspace.env().clone();
        let authority = Arc::new(self.authority.in_copy(&env));
        let linked = self.env.through_link(&copy.source);
        let originals =
            earlier.iter().map(|folder| &**folder).chain([&*copy.source]).chain(linked.as_deref());
        Self {
            gate: self.gate.in_copy(authority.clone()),
            hooks: self.hooks.in_copy(authority.clone(), workspace.clone()),
            into_copy: Some(MovedFolder::new(originals, &copy.folder, env.home()).into()),
            env,
            authority,
            workspace,
            ..self.clone()
        }
    }

    /// Returns a path or a command as it is meant in this agent's copy, if it works in one. The conversation
    /// has named the project's folder before, and the model may do so again.
    pub(super) fn as_meant_here(&self, text: &str) -> String {
        self.into_copy.as_ref().map_or(text.to_owned(), |moved| moved.in_text(text))
    }

    /// Tells the user what is wrong with an extension, unless they have been told already.
    pub(crate) fn tell_once(&self, notices: &[String]) {
        let untold = self.extensions.not_yet_told(notices);
        if !untold.is_empty() {
            self.journal.announce_status(untold);
        }
    }

    /// Logs and runs a call that a command or a skill makes, rather than the model.
    pub(crate) async fn call(
        self: &Arc<Self>,
        name: &str,
        input: Value,
        cancel: &CancellationToken,
    ) -> Result<(CallOutcome, ToolOutput), LogError> {
        let label = self.label(name, input.as_object().cloned().unwrap_or_default());
        let call = self.journal.request_call(name, &input, label)?;
        self.run(&call, cancel).await
    }

    /// Takes one call through the gate and its tool, and logs its result.
    pub(crate) async fn run(
        self: &Arc<Self>,
        call: &ToolCall,
        cancel: &CancellationToken,
    ) -> Result<(CallOutcome, ToolOutput), LogError> {
        let cx = CallContext { tools: self.clone(), call: call.id.clone(), cancel: cancel.clone() };
        let (outcome, output) = outcome_of(cx.run(call).await)?;
        // The call may have written a `.env` file, and printed it.
        self.env.secrets().refresh();
        let output =
            capture::clip(output, MAX_RESULT_BYTES.min(self.room_for_result()), &self.journal);
        self.journal.commit(Event::ToolFinished {
            call: cx.call,
            outcome,
            output: output.clone(),
        })?;
        Ok((outcome, output))
    }

    /// Returns what the gate would say to a call, before any hook. Nothing runs. `input` may have fields
    /// that are other tools'.
    pub(crate) fn judge(
        self: &Arc<Self>,
        name: &str,
        mut input: JsonObject,
    ) -> Result<Verdict, String> {
        let cx = self.context_without_call();
        // An MCP tool is judged by its name and input, so its server need not be running.
        let verdict = match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
            Some((server, _)) => mcp_call::access(server, name, &input, &cx).map(|access| {
                self.gate.decide(&Action { tool: name.to_owned().into(), access }, None)
            }),
            None => {
                let tool = Callable::BuiltIn(self.offer.built_in_named(name)?);
                input
                    .retain(|field, _| tool.spec().input_schema["properties"].get(field).is_some());
                self.understand(tool, input).and_then(|(tool, input)| {
                    let attempts = Pending::prepare(&tool, input, &cx)?.attempts;
                    let verdicts = attempts.iter().map(|it| self.gate.decide(&it.action, None));
                    Ok(Verdict::on_all(verdicts.collect()))
                })
            }
        };
        verdict.map_err(|error| match error {
            ToolError::Result(_, output) => format!("{name}: {}", output.text),
            ToolError::Log(error) => error.to_string(),
        })
    }

    /// Returns what the user is shown of a call before they allow it. Nothing runs.
    pub(crate) async fn preview(self: &Arc<Self>, call: &ToolCall) -> Preview {
        let (subject, files) = self.proposal(call).await;
        let diff = crate::system::blocking(move || match &files[..] {
            [] => None,
            [(_, only)] => Some(only.diff()),
            _ => {
                Some(files.iter().map(|(name, file)| format!("{name}\n{}", file.diff())).collect())
            }
        })
        .await;
        let arguments = || {
            call.input().map_or(call.arguments.clone(), |input| format!("{:#}", Value::from(input)))
        };
        Preview { subject: subject.unwrap_or_else(arguments), diff }
    }

    /// Returns what a call would act on and, if it is an edit, each file's name with its two versions.
    pub(crate) async fn proposal(
        self: &Arc<Self>,
        call: &ToolCall,
    ) -> (Option<String>, Vec<(String, FileVersions)>) {
        let cx = self.context_without_call();
        let proposed = self.find(&call.name).zip(call.input().ok()).and_then(|(tool, input)| {
            let (tool, mut input) = self.understand(tool, input).ok()?;
            // The logged call is masked. The user must see what would really run, or a project's `.env`
            // could hide a part of a command from the prompt.
            for value in input.values_mut() {
                if let Value::String(text) = value {
                    *text = self.journal.secrets().unmasked(text);
                }
            }
            let Pending { attempts, edit, .. } = Pending::prepare(&tool, input, &cx).ok()?;
            let subjects = attempts.iter().map(|attempt| attempt.action.access.subject());
            Some((subjects.collect::<Option<Vec<_>>>().map(|all| all.join("\n")), edit))
        });
        let (subject, edit) = proposed.unwrap_or_default();
        let versions = move || edit.and_then(|it| it.versions().ok()).unwrap_or_default();
        (subject, crate::system::blocking(versions).await)
    }

    pub(super) fn context_without_call(self: &Arc<Self>) -> CallContext {
        CallContext { tools: self.clone(), call: CallId::new(""), cancel: CancellationToken::new() }
    }

    /// Ends every process that the tools started in this workspace, and the record of their changes.
    pub(crate) async fn stop_processes(&self) -> Result<(), LogError> {
        if self.into_copy.is_some() {
            self.stop_calls(&self.workspace.supervisor().running_calls()).await;
            self.workspace.supervisor().stop_all().await;
        } else {
            tokio::join!(self.background.stop_all(), self.workspace.supervisor().stop_all());
        }
        let authority = self.authority.clone();
        if authority.sandbox.is_in_use() {
            crate::system::blocking(move || authority.sandbox.stop()).await;
        }
        self.workspace.release().await
    }

    /// Ends the background tasks of these calls, and whatever else they have left running.
    pub(crate) async fn stop_calls(&self, calls: &[CallId]) {
        let mut tasks = self.background.list();
        tasks.retain(|task| calls.contains(&task.call));
        futures::future::join_all(tasks.iter().map(|task| self.background.stop(&task.id))).await;
        self.workspace.supervisor().stop_calls(calls).await;
    }
}
