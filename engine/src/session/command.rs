//! Starts a turn from a slash command, which gives either a prompt or a task for a subagent.

use biu_events::{Block, CallOutcome, Goal, NewsTopic, PermissionMode, StopReason, TurnEnd};
use biu_replay::QueuedMessage;
use serde_json::json;

use super::permissions::rule_notices;
use super::turn::Turn;
use super::{CommandOutcome, DelegatedTask, Session, Stop, TurnOpening, script};
use crate::providers::ModelReply;
use crate::system::blocking;

/// Who works on a message.
pub(super) enum Approach {
    Own(Goal),
    Delegated(DelegatedTask),
}

impl Session {
    /// Reads the extensions' files again, and tells the user what is newly wrong with them.
    pub(crate) fn refresh_extensions(&self) {
        self.tools.tell_once(&self.extensions.refresh());
        self.tools.tell_once(&rule_notices(&self.settings.current(), &self.extensions));
    }
}

impl Turn {
    /// Replaces the command in `message` with the text that the model is sent, and returns how that is to be
    /// worked on.
    pub(super) async fn expand(&mut self, message: &mut QueuedMessage) -> Result<Approach, Stop> {
        // The command's file may have changed while it waited for its turn.
        let session = self.session.clone();
        let CommandOutcome::Open(opening) =
            session.app.run_command(&session, &message.content).await?
        else {
            return Err(Stop::new(
                TurnEnd::Failed,
                format!("{} no longer makes a prompt", message.content),
            ));
        };
        let expansion = match opening {
            TurnOpening::Prompt(expansion) => expansion,
            TurnOpening::Delegate(delegated_task) => {
                message.content.clone_from(&delegated_task.task);
                return Ok(Approach::Delegated(delegated_task));
            }
            TurnOpening::Goal { task, goal } => {
                message.content = task;
                return Ok(Approach::Own(goal));
            }
        };
        if let Some(preference) = &expansion.model {
            self.model = self.session.models()?.preferred(preference).await?;
        }
        self.loan = Some(self.tools.authority.lend(&expansion.allowed, &expansion.denied));
        let filled = self.tools.fill(&expansion, &self.cancel).await?;
        let description = std::mem::replace(&mut message.content, filled);
        if let Some(agent_type) = expansion.agent {
            let task = message.content.clone();
            return Ok(Approach::Delegated(DelegatedTask {
                agent_type,
                description,
                task,
                submits_plan: false,
            }));
        }
        let tools = self.tools.clone();
        let attached =
            blocking(move || tools.attach(&tools.readable_unasked(expansion.files))).await;
        message.attachments =
            attached.map_err(|problem| Stop::new(TurnEnd::Failed, problem))?.attachments;
        Ok(Approach::Own(Goal::default()))
    }

    /// Runs a command's task in a subagent. The subagent's answer is logged as the main conversation's
    /// reply, with no further request to the model.
    pub(super) async fn run_delegated_task(
        &mut self,
        delegated_task: DelegatedTask,
    ) -> Result<(), Stop> {
        let DelegatedTask { agent_type, description, task, submits_plan } = delegated_task;
        let input = json!({"subagent_type": agent_type, "description": description, "prompt": task, "run_in_background": false});
        let (outcome, output) = self.tools.call("Agent", input, &self.cancel).await?;
        self.stop_if_interrupted()?;
        self.stop_if_a_hook_says_so()?;
        if outcome != CallOutcome::Ok {
            let end = self
                .journal()
                .read(|state| state.agent_end)
                .filter(|end| *end != TurnEnd::Answered);
            return Err(Stop::new(end.unwrap_or(TurnEnd::Failed), output.text));
        }
        let answer = output.facts.answer.as_deref().unwrap_or(&output.text);
        let reply = ModelReply { stop: StopReason::EndTurn, blocks: vec![Block::text(answer)] };
        script::log_whole(&reply, self.journal())?;
        if submits_plan {
            self.submit_plan(answer).await?;
        }
        self.answer = answer.to_owned();
        Ok(())
    }

    async fn submit_plan(&self, plan: &str) -> Result<(), Stop> {
        self.tools.gate.switch_mode(PermissionMode::Plan)?;
        let (outcome, output) =
            self.tools.call("ExitPlanMode", json!({"plan": plan}), &self.cancel).await?;
        // The model has not made that call, so it does not see the result.
        let verdict = match outcome {
            CallOutcome::Ok => output.text,
            _ => "The user has not approved that plan.".to_owned(),
        };
        self.tell_model(NewsTopic::OpenWork, verdict)?;
        self.stop_if_interrupted()
    }
}
