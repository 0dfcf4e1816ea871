//! The `Agent` tool, which hands a task to a subagent, or sends one a further message.

use std::sync::Arc;

use biu_events::{
    AgentId, AgentManner, CallId, CallKind, CallOutcome, LogError, ToolOutput, ToolPolicy, TurnEnd,
};
use biu_replay::AgentEnd;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::arguments::Alias;
use super::{CallContext, Concurrency, PreparedCall, Tool, ToolError, ToolResult, Toolbox, failed};
use crate::extensions::AgentType;
use crate::permissions::Access;

const DEFAULT_TYPE: &str = "general-purpose";

/// Runs a subagent. This is a trait because it needs the turn loop, which is in a higher layer.
pub(crate) trait Delegator: Send + Sync {
    fn delegate(
        self: Arc<Self>,
        task: SubagentTask,
    ) -> BoxFuture<'static, Result<(AgentId, Delegation), LogError>>;
}

pub(crate) struct SubagentTask {
    pub(crate) call: CallId,
    /// The tools of the agent that hands the task over.
    pub(crate) caller: Arc<Toolbox>,
    /// The subagent that is to go on, or `None` for a new one.
    pub(crate) known: Option<AgentId>,
    pub(crate) agent_type: Arc<AgentType>,
    pub(crate) description: String,
    /// This is `None` if the subagent only carries on what was cut short.
    pub(crate) prompt: Option<String>,
    pub(crate) manner: AgentManner,
    pub(crate) cancel: CancellationToken,
}

/// What has become of a task by the time that its call ends.
pub(crate) enum Delegation {
    Ended(AgentEnd),
    InBackground,
    /// The subagent was at work, and gets the task as a message.
    Delivered,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Agent {
    /// It sees nothing of this conversation
    prompt: String,
    subagent_type: Option<String>,
    description: Option<String>,
    run_in_background: Option<bool>,
    /// Own copy of the files, merged at its end
    isolation: Option<Isolation>,
    /// Id or description of one to go on
    resume: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    #[serde(alias = "copy")]
    Worktree,
}

impl Tool for Agent {
    const NAME: &str = "Agent";
    const KIND: CallKind = CallKind::Subagent;
    const DESCRIPTION: &str = "Hand a self-contained task, such as a wide search, to a subagent, and get only its last \
        message. Calls in one reply run side by side.";
    const CONCURRENCY: Concurrency = Concurrency::Delegating;
    const ALIASES: &[Alias] = &[("run_in_background", "background"), ("resume", "agent_id")];

    fn is_usable(tools: &Toolbox) -> bool {
        tools.is_main()
    }

    fn subject(&self) -> String {
        let task = filled(&self.description).unwrap_or(&self.prompt);
        match filled(&self.resume).or(filled(&self.subagent_type)) {
            None => task.to_owned(),
            Some(receiver) => format!("{receiver}: {task}"),
        }
    }

    fn prepare(self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        if self.prompt.trim().is_empty() {
            return Err(failed("prompt is empty."));
        }
        let known = filled(&self.resume).map(|id| find(id, cx)).transpose()?;
        let catalog = cx.tools.extensions.catalog();
        let name = known
            .as_ref()
            .map(|it| &*it.agent_type)
            .or(filled(&self.subagent_type))
            .unwrap_or(DEFAULT_TYPE);
        let agent_type = catalog.agent(name).ok_or_else(|| {
            let names: Vec<_> = catalog.agents.iter().map(|known| &*known.name).collect();
            failed(format!("There is no agent type {name:?}. The types are: {}.", names.join(", ")))
        })?;
        let parent = cx.journal().agent().cloned();
        let is_isolated = self.isolation.is_some()
            || agent_type.is_isolated
            || known.as_ref().is_some_and(|it| it.is_isolated);
        // An attempt has a copy already, and nothing of it may outlast it. A plan changes no file.
        let manner = AgentManner {
            background: parent.is_none()
                && self.run_in_background.unwrap_or(agent_type.is_in_background),
            isolated: parent.is_none() && is_isolated && !cx.tools.gate.is_planning(),
            parent,
        };
        if manner.isolated {
            let allowed = cx
                .tools
                .authority
                .within_ceiling(|it| it.require(ToolPolicy::Full, "works in a private copy"));
            allowed.map_err(|refusal| failed(format!("Not run: {}", refusal.message)))?;
        }
        let task = SubagentTask {
            call: cx.call.clone(),
            caller: cx.tools.clone(),
            description: self
                .description
                .or(known.as_ref().map(|it| it.description.clone()))
                .unwrap_or_default(),
            known: known.map(|it| it.id),
            agent_type: Arc::new(agent_type.clone()),
            prompt: Some(self.prompt),
            manner,
            cancel: cx.cancel.clone(),
        };
        Ok(PreparedCall::new(
            Access::Extension(agent_type.source.names_of(&agent_type.name)),
            delegate(task, cx),
        ))
    }
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// A subagent that has been at work before.
struct Known {
    id: AgentId,
    agent_type: String,
    description: String,
    is_isolated: bool,
}

/// Finds a subagent by its id or, as an answer does not show that, by the description that it was given.
fn find(name: &str, cx: &CallContext) -> Result<Known, ToolError> {
    let mut all = Vec::new();
    cx.journal().read(|state| {
        for agent in state.conversation.subagents.iter() {
            let id = &agent.id;
            let is_callers =
                !id.is_attempt() && agent.manner.parent.as_ref() == cx.journal().agent();
            if is_callers && state.conversation.remembers(id) {
                all.push(Known {
                    id: id.clone(),
                    agent_type: agent.agent_type.clone(),
                    description: agent.description.clone(),
                    is_isolated: agent.manner.isolated,
                });
            }
        }
    });
    let choices: Vec<_> =
        all.iter().map(|it| format!("{} {:.60?}", it.id, it.description)).collect();
    all.retain(|it| it.id.as_str() == name || it.description == name);
    match all.pop() {
        Some(known) if all.is_empty() => Ok(known),
        _ => Err(failed(format!(
            "There is no subagent {name} that can go on, or several. Start a new one without resume, or give \
             an id from: [{}].",
            choices.join(", ")
        ))),
    }
}

async fn delegate(task: SubagentTask, cx: &CallContext) -> ToolResult {
    let name = task.agent_type.name.clone();
    let is_isolated = task.manner.isolated;
    let delegator = cx.tools.delegator.upgrade().ok_or_else(|| failed("The session is closed."))?;
    let (id, delegation) = delegator.delegate(task).await?;
    let end = match delegation {
        Delegation::Ended(end) => end,
        Delegation::InBackground => {
            let text = format!(
                "{id} is at work. Its answer comes by itself: go on, or end your reply to wait for it."
            );
            return Ok(text.into());
        }
        Delegation::Delivered => {
            return Ok(format!("{id} is still at work, and gets that before its next step.").into());
        }
    };
    if end.reason == TurnEnd::Answered && !end.answer.is_empty() {
        let mut output = ToolOutput::from(format!("[{name}] {}", end.answer));
        output.facts.answer = Some(end.answer);
        return Ok(output);
    }
    let outcome = if end.reason == TurnEnd::Interrupted {
        CallOutcome::Interrupted
    } else {
        CallOutcome::Error
    };
    Err(ToolError::Result(
        outcome,
        format!("[{name}] {}\n[Its id is {id}.]", unfinished(&end, is_isolated)).into(),
    ))
}

/// Tells the model of a subagent that has ended without an answer.
pub(crate) fn unfinished(end: &AgentEnd, is_isolated: bool) -> String {
    let problem = match (end.reason, &end.problem) {
        (TurnEnd::Answered, _) => "it gave no answer.",
        (_, Some(problem)) => problem,
        (_, None) => "the user interrupted it.",
    };
    let is_unmerged = is_isolated && end.reason != TurnEnd::Answered;
    let changes = if is_unmerged {
        "its changes are merged only if you resume it"
    } else {
        "what it changed remains"
    };
    let said = if end.answer.is_empty() { "" } else { "\nIts last message: " };
    format!("Unfinished, and {changes}: {problem}{said}{}", end.answer)
}
