//! Runs a task several times side by side, and applies one of the attempts.
//!
//! An attempt is a branch of the conversation within the same log, with a private copy of the files.

mod comparison;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use biu_events::{
    ATTEMPT_CALL, AgentId, AgentManner, AttemptSummary, Block, CallId, CallKind, CallLabel,
    CallOutcome, ChangeOrigin, CommandOutput, Event, Goal, LogError, ModelChoice, NewsTopic,
    Refusal, Seq, StopReason, ToolOutput, TurnEnd,
};
use biu_replay::{Scope, net_changes, paths_in_words};
use serde_json::json;

use self::comparison::{ranked, table};
use super::copies::{MAX_NAMED_PATHS, conflicts, merged_paths};
use super::crew::Membership;
use super::goal::Tried;
use super::rounds::Rounds;
use super::turn::{SubagentRole, Turn};
use super::{Session, Stop, script};
use crate::providers::ModelReply;
use crate::workspace::restore::OnConflict;

impl Turn {
    /// Runs the attempts that have not finished, and applies the best or the chosen one.
    pub(super) async fn try_and_apply(&mut self, since: Seq, goal: &Goal) -> Result<Tried, Stop> {
        if let Some(picked) = &goal.pick {
            return self
                .apply_first_of(std::slice::from_ref(picked), goal)
                .await
                .map(|()| Tried::Applied);
        }
        let applied = self.journal().conversation(|main| {
            main.subagents
                .attempts_after(since)
                .iter()
                .find(|it| it.is_merged())
                .map(|it| it.id.clone())
        });
        if let Some(applied) = applied {
            return self.answer_as(&applied).map(|()| Tried::Applied).map_err(Stop::from);
        }
        self.run_attempts(since, goal).await?;
        self.stop_if_interrupted()?;
        self.stop_if_a_hook_says_so()?;
        let attempts = self.session.compare_attempts(since, goal).await?;
        let strays = self.changes_outside_copies(since).await?;
        if !strays.is_empty() {
            let message =
                format!("attempts have changed your own files: {strays}. /undo takes that back");
            self.commit(Event::WarningRaised { message })?;
        }
        let finished = ranked(&attempts);
        let awaits_pick = goal.check.is_none() || finished.is_empty();
        self.commit(Event::CommandFinished { output: table(attempts.clone(), awaits_pick) })?;
        if !awaits_pick {
            return self.apply_first_of(&finished, goal).await.map(|()| Tried::Applied);
        }
        let news = "That task was given to separate attempts, in copies of the files. None has been applied so far.";
        self.tell_model(NewsTopic::Copy, news)?;
        if finished.is_empty() {
            Err(self.why_none_has_finished(&attempts, goal))
        } else {
            Ok(Tried::AwaitsPick)
        }
    }

    /// Names the user's files that attempts have changed, as an unconfined command can by way of a link.
    async fn changes_outside_copies(&self, since: Seq) -> Result<String, Refusal> {
        let naming = self.session.with_history(move |history, tools| {
            let mut changes = history.changes_within(&Scope::Since(since));
            changes.retain(|change| change.origin != ChangeOrigin::Merged && !change.flags.unsure);
            Ok(paths_in_words(&net_changes(changes), MAX_NAMED_PATHS, &tools.env.cwd()))
        });
        naming.await
    }

    async fn run_attempts(&self, since: Seq, goal: &Goal) -> Result<(), Stop> {
        let known: Vec<_> = self.journal().conversation(|main| {
            main.subagents
                .attempts_after(since)
                .iter()
                .map(|it| (it.id.clone(), it.has_answered()))
                .collect()
        });
        let current = self.session.models()?.current(self.journal()).await?;
        let mut runs = Vec::new();
        for (index, model) in goal.attempts.iter().enumerate() {
            let id = match known.get(index) {
                Some((_, true)) => continue,
                Some((id, false)) => id.clone(),
                None => AgentId::new(format!(
                    "attempt-{}",
                    self.journal().read(|state| state.attempts) + 1
                )),
            };
            // Another provider would not know the model of an earlier run.
            let model = if model.provider == current.provider { model } else { &current };
            let (mut attempt, call, membership) = self.begin_attempt(id, model)?;
            attempt.rounds = goal.check.clone().map(Rounds::new);
            runs.push(run_attempt(attempt, call, membership));
        }
        Ok(futures::future::join_all(runs).await.into_iter().collect::<Result<(), _>>()?)
    }

    fn begin_attempt(
        &self,
        id: AgentId,
        model: &ModelChoice,
    ) -> Result<(Turn, CallId, Membership), LogError> {
        let label =
            CallLabel::new(CallKind::Subagent, format!("{} with {}", id.number(), model.model));
        let call = self
            .journal()
            .request_call(ATTEMPT_CALL, &json!({"id": id, "model": model.model}), label)?
            .id;
        self.commit(Event::ToolStarted { call: call.clone() })?;
        let goes_on = self.journal().conversation(|main| main.remembers(&id));
        let started = Event::AgentStarted {
            call: call.clone(),
            agent_type: id.to_string(),
            description: model.model.clone(),
            manner: AgentManner { isolated: true, ..AgentManner::default() },
        };
        let journal = self.journal().begin_agent(Some(id.clone()), started)?;
        let tools = Arc::new(self.tools.for_agent(journal, None));
        let mut attempt = Self::new(tools, self.session.clone(), self.cancel.child_token());
        let max_round_trips = self.session.max_turns.map_or(u32::MAX, NonZeroU32::get);
        attempt.subagent = Some(SubagentRole::new(call.clone(), max_round_trips));
        attempt.model = Some(model.clone());
        if goes_on {
            attempt.tell_to_go_on()?;
        } else {
            let before = self.journal().read(|state| state.last_seq.next());
            attempt.commit(Event::ContextForked { before, of: None })?;
        }
        let membership = self.session.crew.join(id, attempt.tools.clone(), attempt.cancel.clone());
        Ok((attempt, call, membership))
    }

    /// Applies the first of these attempts that merges whole with the user's files.
    async fn apply_first_of(&mut self, attempts: &[AgentId], goal: &Goal) -> Result<(), Stop> {
        let cwd = self.tools.env.cwd();
        let kept: BTreeSet<_> = goal.keep.iter().map(|path| path.to_path_buf()).collect();
        let mut problems = Vec::new();
        for id in attempts {
            let journal = self.journal().of_agent(id.clone());
            let plan =
                self.session.merge_copy(&journal, kept.clone(), OnConflict::ChangeNothing).await?;
            if plan.has_failures() && !plan.steps.is_empty() {
                let message = format!(
                    "{id} is applied only in part, without {}. /undo takes that part back.",
                    conflicts(&plan, &cwd)
                );
                return Err(Stop::new(TurnEnd::Failed, message));
            } else if plan.has_failures() {
                problems.push(format!("{id} does not fit {}", conflicts(&plan, &cwd)));
                continue;
            }
            for message in problems {
                self.commit(Event::WarningRaised { message })?;
            }
            let changed = merged_paths(&plan, &cwd);
            let mut text = match changed {
                Some(_) => format!("Applied {id}. /undo takes it back."),
                None => format!(
                    "{id} changes none of your files: it is empty, or has been applied already."
                ),
            };
            let mut news = format!(
                "You did this task in a copy of the files, as {id}. It is applied, and has changed: {}.",
                changed.as_deref().unwrap_or("nothing")
            );
            if let Some(by_products) = self.session.by_products_of(id).await? {
                text += &format!(" {by_products}");
                news += &format!(" {by_products}");
            }
            self.commit(Event::CommandFinished { output: CommandOutput::text(text) })?;
            self.tell_model(NewsTopic::Copy, news)?;
            return Ok(self.answer_as(id)?);
        }
        let message = format!(
            "nothing was applied: {}. `/pick <n> --keep <path>` applies an attempt and leaves that file as it is.",
            problems.join("; ")
        );
        Err(Stop::new(TurnEnd::Blocked, message))
    }

    /// Makes the attempt's answer the conversation's.
    fn answer_as(&mut self, id: &AgentId) -> Result<(), LogError> {
        let answer = self
            .journal()
            .conversation(|main| Some(main.subagents.get(id)?.end.as_ref()?.answer.clone()));
        self.answer = answer.unwrap_or_default();
        script::log_whole(
            &ModelReply { stop: StopReason::EndTurn, blocks: vec![Block::text(&self.answer)] },
            self.journal(),
        )
    }

    fn why_none_has_finished(&self, attempts: &[AttemptSummary], goal: &Goal) -> Stop {
        let is_limit = |it: &&AttemptSummary| {
            matches!(it.end, TurnEnd::MaxCost | TurnEnd::MaxTurns | TurnEnd::NoProgress)
        };
        let at_budget = attempts.iter().find(|attempt| attempt.end == TurnEnd::MaxCost);
        let Some(telling) = at_budget.or(attempts.iter().find(is_limit)).or(attempts.first())
        else {
            return Stop::INTERRUPTED;
        };
        let problem = self
            .journal()
            .conversation(|main| main.subagents.get(&telling.id)?.end.as_ref()?.problem.clone());
        let verb = if goal.check.is_some() { "passed the check" } else { "finished" };
        let message = format!(
            "no attempt has {verb}, so none is applied. {}: {}",
            telling.id,
            problem.unwrap_or_default()
        );
        Stop::new(telling.end, message)
    }
}

async fn run_attempt(
    mut attempt: Turn,
    call: CallId,
    membership: Membership,
) -> Result<(), LogError> {
    let has_check = attempt.rounds.is_some();
    let worked = attempt.work_in_copy().await;
    let end = attempt.end_of_agent(worked, &membership)?;
    attempt.log_end_of_agent(&end)?;
    let (outcome, text) = match end.reason {
        TurnEnd::Answered if has_check => (CallOutcome::Ok, "The check passes.".to_owned()),
        TurnEnd::Answered => (CallOutcome::Ok, end.answer),
        TurnEnd::Interrupted => (CallOutcome::Interrupted, "Interrupted by the user.".to_owned()),
        _ => (CallOutcome::Error, end.problem.unwrap_or_default()),
    };
    attempt
        .session
        .journal
        .commit(Event::ToolFinished { call, outcome, output: ToolOutput::from(text) })
        .map(drop)
}

impl Session {
    /// Returns the model that an attempt of the present goal works with.
    pub(super) fn model_of_attempt(&self, id: &AgentId) -> Option<ModelChoice> {
        self.journal.conversation(|main| {
            let (since, goal) = main.goal.as_ref()?;
            let index = main
                .subagents
                .attempts_after(*since)
                .iter()
                .position(|attempt| attempt.id == *id)?;
            goal.attempts.get(index).cloned()
        })
    }
}
