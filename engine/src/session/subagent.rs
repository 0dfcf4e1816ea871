//! Runs a subagent, which is a turn with its own context and tools, in the same log.

use std::num::NonZeroU32;
use std::sync::Arc;

use biu_events::{AgentId, Event, LogError, MessageId, NewsTopic, TurnEnd};
use biu_replay::{AgentEnd, SessionState};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::crew::{Membership, inbox};
use super::turn::{SubagentRole, Turn, handed_plan};
use super::{Session, Stop};
use crate::tools::hooks::HookEvent;
use crate::tools::{Delegation, Delegator, SubagentTask, unfinished};

/// An answer that comes as news is cut to this length, as a call's result would be.
const MAX_ANSWER_BYTES: usize = 100_000;

impl Delegator for Session {
    fn delegate(
        self: Arc<Self>,
        task: SubagentTask,
    ) -> BoxFuture<'static, Result<(AgentId, Delegation), LogError>> {
        delegate(self, task).boxed()
    }
}

async fn delegate(
    session: Arc<Session>,
    mut task: SubagentTask,
) -> Result<(AgentId, Delegation), LogError> {
    let crew = session.crew.clone();
    if let Some((id, prompt)) = task.known.as_ref().zip(task.prompt.as_ref()) {
        loop {
            if crew.send(id, prompt)? {
                return Ok((id.clone(), Delegation::Delivered));
            } else if crew.tools_of(id).is_none() {
                break;
            }
            crew.wait_until(|| crew.tools_of(id).is_none()).await;
        }
        // An answer that the model has not had yet must not be lost to the next one.
        if task.manner.parent.is_none() {
            session.tell_of_ended_subagents()?;
        }
    }
    let started = Event::AgentStarted {
        call: task.call.clone(),
        agent_type: task.agent_type.name.clone(),
        description: task.description.clone(),
        manner: task.manner.clone(),
    };
    let journal = session.journal.begin_agent(task.known.clone(), started)?;
    let id = journal.agent().expect("it is a subagent's journal").clone();
    let tools = Arc::new(task.caller.for_agent(journal, Some(task.agent_type.clone())));
    task.cancel = task.cancel.child_token();
    let membership = crew.join(id.clone(), tools.clone(), task.cancel.clone());
    let mut turn = Turn::new(tools, session, task.cancel.clone());
    let max_round_trips =
        turn.session.max_turns.map_or(u32::MAX, NonZeroU32::get).min(task.agent_type.max_turns);
    turn.subagent = Some(SubagentRole {
        description: task.description.clone(),
        prompt: task.prompt.clone(),
        ..SubagentRole::new(task.call.clone(), max_round_trips)
    });
    match &task.prompt {
        Some(prompt) => turn.take_messages(Some(prompt))?,
        None => turn.tell_to_go_on()?,
    }
    if task.manner.background {
        // If the log is full, the turn's next record fails too, and says so.
        tokio::spawn(run(turn, task, membership));
        return Ok((id, Delegation::InBackground));
    }
    Ok((id, Delegation::Ended(run(turn, task, membership).await?)))
}

async fn run(
    mut turn: Turn,
    task: SubagentTask,
    membership: Membership,
) -> Result<AgentEnd, LogError> {
    let SubagentTask { agent_type, description, prompt, cancel, .. } = &task;
    let name = &agent_type.name;
    let tools = turn.tools.clone();
    tools.tell_once(&agent_type.unhonoured);
    tools.tell_once(tools.unknown_tools().as_slice());
    let fields = json!({"agent_type": name, "description": description, "prompt": prompt});
    if prompt.is_some() {
        let start =
            tools.hooks.fire(HookEvent::keyed("SubagentStart", name), || fields, cancel).await?;
        tools.hooks.add_context(&start.unwrap_or_default())?;
    }
    let worked = work(&mut turn, &task).await;
    let plan = tools.journal.conversation(handed_plan);
    // After an ordinary answer, the hooks have run already, and could still have sent the subagent back.
    let have_hooks_run = worked.is_ok() && plan.is_none();
    if let Some(plan) = plan {
        turn.answer = plan;
    }
    let end = turn.end_of_agent(worked, &membership)?;
    if !have_hooks_run {
        turn.announce_subagents_stop(end.reason).await?;
    }
    turn.log_end_of_agent(&end)?;
    Ok(end)
}

async fn work(turn: &mut Turn, task: &SubagentTask) -> Result<(), Stop> {
    if let Ok(models) = turn.session.models() {
        let attempts =
            task.manner.parent.as_ref().and_then(|parent| turn.session.model_of_attempt(parent));
        let parents = attempts.unwrap_or(models.current(&turn.session.journal).await?);
        let preferred = match &task.agent_type.model {
            Some(preference) => models.preferred(preference).await?,
            None => None,
        };
        turn.model = Some(preferred.unwrap_or(parents));
    }
    if !task.manner.isolated {
        turn.bring_context_up_to_date().await?;
        return turn.run_until_answered().await;
    }
    turn.work_in_copy().await?;
    let merged = turn.session.merge_subagent(turn.journal()).await?;
    turn.answer += &format!("\n[{merged}]");
    Ok(())
}

impl Turn {
    /// Adds the messages that wait for this subagent to its conversation, and then `last`.
    pub(super) fn take_messages(&self, last: Option<&String>) -> Result<(), LogError> {
        let mut messages = inbox(self.journal());
        messages.extend(last.cloned());
        if messages.is_empty() {
            return Ok(());
        }
        let content = messages.join("\n\n");
        self.commit(Event::UserMessage {
            uuid: MessageId::generate(),
            content,
            typed: None,
            attachments: Vec::new(),
        })
    }

    /// Gives each call that a subagent or an attempt has left open its result, and says how it has ended.
    pub(super) fn end_of_agent(
        &self,
        worked: Result<(), Stop>,
        membership: &Membership,
    ) -> Result<AgentEnd, LogError> {
        let journal = self.journal();
        for result in journal.read(|state| state.activity.missing_results(journal.agent())) {
            journal.commit(result)?;
        }
        let (reason, problem) = match worked {
            Ok(()) => (TurnEnd::Answered, None),
            Err(_) if self.session.crew.is_stopped_by_user(&membership.id) => {
                (TurnEnd::Blocked, Some("the user has stopped it.".to_owned()))
            }
            Err(Stop { reason, message }) => (reason, message),
        };
        Ok(AgentEnd { reason, problem, answer: self.answer.trim().to_owned() })
    }

    pub(super) fn log_end_of_agent(&self, end: &AgentEnd) -> Result<(), LogError> {
        self.commit(Event::AgentEnded {
            reason: end.reason,
            message: end.problem.clone(),
            answer: end.answer.clone(),
        })
    }

    /// Carries on the subagents that were cut short with the turn, and waits for those that it was waiting for.
    pub(super) async fn carry_subagents_on(&self) -> Result<(), LogError> {
        let catalog = self.tools.extensions.catalog();
        let tasks: Vec<_> = self.journal().read(|state| {
            let remembered = state
                .conversation
                .subagents
                .cut_short()
                .filter(|it| state.conversation.remembers(&it.id));
            let task = |agent: &biu_replay::SubagentState| {
                Some(SubagentTask {
                    call: agent.call.clone(),
                    caller: self.tools.clone(),
                    known: Some(agent.id.clone()),
                    agent_type: Arc::new(catalog.agent(&agent.agent_type)?.clone()),
                    description: agent.description.clone(),
                    prompt: None,
                    manner: agent.manner.clone(),
                    cancel: self.cancel.clone(),
                })
            };
            remembered.filter_map(task).collect()
        });
        let in_background = tasks
            .iter()
            .filter(|task| task.manner.background)
            .filter_map(|task| task.known.as_ref());
        let in_background: Vec<_> = in_background.map(AgentId::as_str).collect();
        if !in_background.is_empty() {
            let text = format!(
                "These subagents go on in the background, and their answers will come: {}.",
                in_background.join(", ")
            );
            self.tell_model(NewsTopic::Continued, text)?;
        }
        let runs = tasks.into_iter().map(|task| self.session.clone().delegate(task));
        futures::future::join_all(runs).await.into_iter().try_for_each(|ended| ended.map(drop))
    }
}

pub(super) fn has_unreported_subagents(state: &SessionState) -> bool {
    state.conversation.subagents.unreported().next().is_some()
}

impl Session {
    /// Gives the model the answers that no call's result has given it.
    pub(super) fn tell_of_ended_subagents(&self) -> Result<(), LogError> {
        let news = |state: &SessionState| {
            let mut reports = Vec::new();
            for (agent, end) in state.conversation.subagents.unreported() {
                let mut report = if agent.has_answered() && !end.answer.is_empty() {
                    end.answer.clone()
                } else {
                    unfinished(end, agent.manner.isolated)
                };
                report.truncate(report.floor_char_boundary(MAX_ANSWER_BYTES));
                let task = if agent.description.is_empty() {
                    &agent.agent_type
                } else {
                    &agent.description
                };
                reports.push(format!(
                    "Your subagent {} ({task}) has ended, and reports:\n{report}",
                    agent.id
                ));
            }
            let reminder = "Your last message counts as your answer, so it must be whole.";
            (!reports.is_empty()).then(|| Event::NewsAdded {
                topic: NewsTopic::Subagents,
                text: format!("{}\n\n{reminder}", reports.join("\n\n")),
            })
        };
        self.journal.commit_from(news).map(drop)
    }
}
