//! Works on a message until it is provably done.
//!
//! Start at [`Turn::pursue`]. `rounds.rs` runs the check after each answer, and `attempts/` runs the task
//! several times side by side. `touched_checks.rs` finds changes to the tests and the check.

use biu_events::{
    Ceiling, Event, Goal, GoalReport, LogError, NewsTopic, Refusal, RefusalKind, Seq, ToolPolicy,
    TurnEnd,
};
use biu_replay::Scope;

use super::DelegatedTask;
use super::rounds::Rounds;
use super::turn::Turn;
use super::{GoalRequest, Session, Stop, touched_checks};
use crate::system::lock;

/// Each attempt has its own copy, processes and requests.
const MAX_ATTEMPTS: usize = 16;

/// How the work on a message begins.
pub(super) enum FirstStep {
    AskModel,
    /// A subagent gives the first answer.
    Delegate(DelegatedTask),
    /// The message has had its answer, and the model is asked only if that does not meet the goal.
    Check,
}

/// How a round of attempts has ended.
#[derive(PartialEq)]
pub(super) enum Tried {
    Applied,
    /// It is up to the user to choose an attempt.
    AwaitsPick,
}

impl Session {
    /// Returns whether the command line asks for a check or a schema.
    pub(crate) fn has_demands(&self) -> bool {
        lock(&self.first_goal).until.is_some() || self.answer_schema.is_some()
    }

    /// Checks a request, and finds its models.
    pub(crate) async fn goal_for(&self, request: &GoalRequest) -> Result<Goal, Refusal> {
        let usage = |message: String| Err(Refusal::new(RefusalKind::Usage, message));
        let count = request.attempts.unwrap_or(request.models.len());
        if request.attempts == Some(0) || count > MAX_ATTEMPTS {
            return usage(format!("there can be 1 to {MAX_ATTEMPTS} attempts."));
        } else if request.models.len() > count {
            return usage(format!(
                "{} models need at least as many attempts.",
                request.models.len()
            ));
        } else if request.until.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return usage("--until needs a command. An empty one would always pass.".to_owned());
        }
        let mut goal = Goal { check: request.until.clone(), ..Goal::default() };
        let models = self.models()?;
        for index in 0..count {
            let choice = match request.models.iter().cycle().nth(index) {
                Some(name) => models.named(name.trim()).await?,
                None => models.current(&self.journal).await?,
            };
            models.check_fit(&choice, &self.journal)?;
            if self.budget.has_limit() {
                models.require_price(&choice.model).await?;
            }
            goal.attempts.push(choice);
        }
        self.allow_goal(&goal)?;
        lock(&self.approved_checks).extend(goal.check.clone());
        Ok(goal)
    }

    fn allow_goal(&self, goal: &Goal) -> Result<(), Refusal> {
        if goal.check.is_some() {
            self.authority.within_ceiling(Ceiling::allow_commands)?;
        }
        if !goal.attempts.is_empty() || goal.pick.is_some() {
            self.authority.within_ceiling(|ceiling| {
                ceiling.require(ToolPolicy::Full, "works in a private copy")
            })?;
        }
        if *goal != Goal::default() && self.gate.is_planning() {
            return Err(Refusal::new(
                RefusalKind::Usage,
                "that changes files, which plan mode forbids. Leave it with /mode first.",
            ));
        }
        Ok(())
    }

    /// Returns the goal of the command line, until the first message has taken it.
    pub(super) async fn goal_of_flags(&self) -> Result<Option<Goal>, Refusal> {
        let request = lock(&self.first_goal).clone();
        if request == GoalRequest::default() {
            return Ok(None);
        }
        self.goal_for(&request).await.map(Some)
    }
}

impl Turn {
    /// Logs how the next message is to be worked on. The command line supplies what `goal` leaves open.
    pub(super) async fn set_goal(&self, mut goal: Goal) -> Result<(), Stop> {
        if let Some(of_flags) = self.session.goal_of_flags().await? {
            *lock(&self.session.first_goal) = GoalRequest::default();
            if goal.check.is_some() && of_flags.check.is_some() && goal.check != of_flags.check {
                return Err(Stop::new(
                    TurnEnd::Blocked,
                    "--until is given twice. Join the two commands with &&.",
                ));
            }
            goal.check = goal.check.or(of_flags.check);
            if goal.attempts.is_empty() && goal.pick.is_none() {
                goal.attempts = of_flags.attempts;
            }
        }
        if goal != Goal::default() {
            self.commit(Event::GoalSet(goal))?;
        }
        Ok(())
    }

    /// Carries on the work that was cut short. A check on the command line replaces the earlier one.
    pub(super) async fn carry_on(&mut self) -> Result<(), Stop> {
        self.commit(Event::TurnContinued)?;
        self.open().await?;
        let check = self.session.goal_of_flags().await?.and_then(|goal| goal.check);
        *lock(&self.session.first_goal) = GoalRequest::default();
        self.bring_context_up_to_date().await?;
        if !self.journal().conversation(|main| main.is_cut_short()) {
            return self.work_on(Seq(0), Goal { check, ..Goal::default() }, FirstStep::Check).await;
        }
        if check.is_some() {
            self.commit(Event::GoalSet(Goal { check, ..self.goal().1 }))?;
        }
        if let Some(check) = &self.goal().1.check {
            self.approve_check(check).await?;
        }
        self.tell_to_go_on()?;
        self.carry_subagents_on().await?;
        self.pursue(FirstStep::AskModel).await
    }

    pub(super) fn tell_to_go_on(&self) -> Result<(), LogError> {
        let text = "Your work was cut short. Go on from where it stopped, and repeat nothing that is done.";
        self.tell_model(NewsTopic::Continued, text)
    }

    /// Returns the goal of the last message, with the record that has set it.
    fn goal(&self) -> (Seq, Goal) {
        self.session.journal.conversation(|main| main.goal.clone()).unwrap_or_default()
    }

    /// Works on the last message in the way that its goal says.
    pub(super) async fn pursue(&mut self, first_step: FirstStep) -> Result<(), Stop> {
        let (since, goal) = self.goal();
        self.work_on(since, goal, first_step).await
    }

    /// Tells the model of the check and the schema. A summary may leave them out, so this follows each one.
    pub(super) fn tell_of_goal(&self) -> Result<(), LogError> {
        if self.tools.agent_type.is_none() {
            self.tell_of_schema()?;
        }
        let Some(Rounds { check, .. }) = &self.rounds else { return Ok(()) };
        let text = format!(
            "You are done only when this check passes, and biu runs it after each of your answers: {check}\n\
             Mend the cause. Do not weaken the check or its tests."
        );
        self.tell_model(NewsTopic::Goal, text)
    }

    /// Works towards a goal, and reports on its check if it has one. The report covers the changes `since`.
    async fn work_on(&mut self, since: Seq, goal: Goal, first_step: FirstStep) -> Result<(), Stop> {
        self.session.allow_goal(&goal)?;
        self.rounds = goal.check.clone().map(Rounds::new);
        self.tell_of_goal()?;
        let ended = self.work_towards(since, &goal, first_step).await;
        let is_interrupted = ended.as_ref().is_err_and(|stop| stop.reason == TurnEnd::Interrupted);
        if let Some((check, rounds)) =
            goal.check.zip(self.rounds.take()).filter(|_| !is_interrupted)
        {
            let touched = self.session.with_history(move |history, tools| {
                Ok(touched_checks::find(&check, history, &Scope::Since(since), tools))
            });
            let report = GoalReport {
                passed: rounds.has_passed,
                rounds: rounds.count,
                touched: touched.await?,
            };
            self.commit(Event::GoalEnded(report))?;
        }
        ended
    }

    async fn work_towards(
        &mut self,
        since: Seq,
        goal: &Goal,
        first_step: FirstStep,
    ) -> Result<(), Stop> {
        let has_attempts = goal.pick.is_some() || !goal.attempts.is_empty();
        match first_step {
            FirstStep::AskModel if has_attempts => {
                if self.try_and_apply(since, goal).await? == Tried::AwaitsPick {
                    return Ok(());
                }
            }
            FirstStep::AskModel => return self.run_until_answered().await,
            FirstStep::Delegate(_) if has_attempts => {
                return Err(Stop::new(
                    TurnEnd::Blocked,
                    "a command that a subagent runs cannot have attempts.",
                ));
            }
            FirstStep::Delegate(task) => self.run_delegated_task(task).await?,
            FirstStep::Check => {}
        }
        // An attempt's check can fail here, for the user's edits meanwhile or a package that only its copy had.
        if self.may_end().await? { Ok(()) } else { self.run_until_answered().await }
    }
}
