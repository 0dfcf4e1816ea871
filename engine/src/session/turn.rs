//! The turn loop, which asks the model and runs its calls until it has answered.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use biu_events::{
    Block, CallId, CommandOutput, Delivery, Event, Goal, LogError, ModelChoice, NewsTopic, Refusal,
    StopReason, TurnEnd,
};
use biu_replay::{Conversation, QueuedMessage, SessionState};
use tokio_util::sync::CancellationToken;

use super::Stop;
use super::calls::FailureWatch;
use super::command::Approach;
use super::crew::inbox;
use super::goal::FirstStep;
use super::hooks::Admission;
use super::request::Unanswered;
use super::rounds::Rounds;
use super::subagent::has_unreported_subagents;
use super::{Models, ReplySource, Session};
use crate::journal::Journal;
use crate::permissions::Loan;
use crate::providers::Rendered;
use crate::providers::{FailureKind, ModelReply};
use crate::system::blocking;
use crate::tools::Toolbox;
use crate::workspace::remove_stale_copies;

/// How often in a row the model may continue an unfinished reply.
const MAX_CONTINUATIONS: u32 = 3;

/// One turn of the main conversation, or all of a subagent's work.
pub(super) struct Turn {
    pub(super) session: Arc<Session>,
    pub(super) tools: Arc<Toolbox>,
    /// This is `None` in the main conversation.
    pub(super) subagent: Option<SubagentRole>,
    /// The model that this turn uses in place of the conversation's, if any.
    pub(super) model: Option<ModelChoice>,
    pub(super) cancel: CancellationToken,
    pub(super) failures: FailureWatch,
    /// How often `Stop` hooks have made this turn go on.
    pub(super) stop_blocks: u32,
    /// How many of those came since the model last changed a file, and the count of changes after the last.
    pub(super) idle_stop_blocks: u32,
    pub(super) changes_at_stop: u64,
    pub(super) compactions: CompactionTries,
    pub(super) round_trips: u32,
    /// The text of the last reply. One that has reached the output limit is joined with what continues it.
    pub(super) answer: String,
    /// This is `None` unless there is a check to pass.
    pub(super) rounds: Option<Rounds>,
    /// How often the answer has missed its schema.
    pub(super) corrections: u32,
    /// The rules of the command that has opened this turn.
    pub(super) loan: Option<Loan>,
    /// The body of the last request, which the next one mostly repeats.
    pub(super) last_request: Mutex<Option<Rendered>>,
    /// The number of unfinished replies in a row.
    continuations: u32,
}

/// What sets a subagent's turn apart from one of the main conversation.
pub(super) struct SubagentRole {
    /// The `Agent` call that the subagent answers.
    pub(super) call: CallId,
    pub(super) max_round_trips: u32,
    pub(super) description: String,
    pub(super) prompt: Option<String>,
    pub(super) started: Instant,
}

impl SubagentRole {
    pub(super) fn new(call: CallId, max_round_trips: u32) -> Self {
        Self {
            call,
            max_round_trips,
            description: String::new(),
            prompt: None,
            started: Instant::now(),
        }
    }
}

/// Runs a turn of the main conversation. `pending_message` has yet to be expanded, or shown to hooks.
pub(super) async fn converse(
    turn: &mut Turn,
    pending_message: Option<QueuedMessage>,
) -> Result<(), Stop> {
    turn.open().await?;
    let mut delegated_task = None;
    if let Some(mut message) = pending_message {
        let mut typed = message.is_command.then(|| message.content.clone());
        let approach = if message.is_command {
            turn.expand(&mut message).await?
        } else {
            Approach::Own(Goal::default())
        };
        match approach {
            Approach::Own(goal) => {
                // The message that applies an attempt says more than the command does.
                typed.take_if(|_| goal.pick.is_some());
                turn.set_goal(goal).await?
            }
            Approach::Delegated(task) => {
                turn.set_goal(Goal::default()).await?;
                delegated_task = Some(task);
            }
        }
        match turn.admit(message, typed).await? {
            Admission::Admitted => {}
            Admission::Dropped(reason) => return Err(Stop::new(TurnEnd::Blocked, reason)),
            Admission::TakenBack => return Err(Stop::INTERRUPTED),
        }
    }
    turn.bring_context_up_to_date().await?;
    turn.pursue(delegated_task.map_or(FirstStep::AskModel, FirstStep::Delegate)).await
}

/// Returns whether the model has finished its reply. Fails for a reply whose calls must not run.
fn is_finished(stop: &StopReason) -> Result<bool, Stop> {
    match stop {
        StopReason::EndTurn | StopReason::ToolUse => Ok(true),
        StopReason::OutputLimit | StopReason::Paused => Ok(false),
        StopReason::Refusal(detail) => {
            let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
            let message =
                format!("the model refused to answer{detail}. Reword it, or try another model.");
            Err(Stop::new(TurnEnd::Refused, message))
        }
        StopReason::Other(word) => Err(Stop::new(
            TurnEnd::Failed,
            format!("the provider stopped the reply with {word:?}. Try again."),
        )),
    }
}

impl Turn {
    pub(super) fn new(
        tools: Arc<Toolbox>,
        session: Arc<Session>,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            session,
            tools,
            subagent: None,
            model: None,
            cancel,
            failures: FailureWatch::default(),
            stop_blocks: 0,
            idle_stop_blocks: 0,
            changes_at_stop: 0,
            compactions: CompactionTries::default(),
            round_trips: 0,
            answer: String::new(),
            rounds: None,
            corrections: 0,
            loan: None,
            last_request: Mutex::default(),
            continuations: 0,
        }
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.tools.journal
    }

    pub(super) fn is_main(&self) -> bool {
        self.subagent.is_none()
    }

    pub(super) async fn model_choice(&self, models: &Models) -> Result<ModelChoice, Refusal> {
        let choice = match &self.model {
            Some(own) => own.clone(),
            None => Box::pin(models.current(self.journal())).await?,
        };
        self.cancel.run_until_cancelled(Box::pin(models.study(&choice.model))).await;
        Ok(choice)
    }

    /// Asks the model and runs its calls until it has answered. The main conversation and subagents share
    /// this loop.
    pub(super) async fn run_until_answered(&mut self) -> Result<(), Stop> {
        loop {
            self.count_round_trip()?;
            self.deliver_messages().await?;
            self.stop_if_a_hook_says_so()?;
            let Some(reply) = self.next_reply().await? else { return Ok(()) };
            if self.continuations == 0 {
                self.answer.clear();
            }
            self.answer.extend(reply.blocks.iter().filter_map(Block::as_text));
            let is_finished = is_finished(&reply.stop)?;
            let calls: Vec<_> = reply.blocks.iter().filter_map(Block::as_call).collect();
            self.run_calls(&calls).await?;
            self.continue_if_unfinished(!is_finished, &reply.stop)?;
            let is_answer = is_finished && calls.is_empty();
            if self.has_handed_over_plan() || (is_answer && self.may_end().await?) {
                return Ok(());
            }
        }
    }

    /// Returns whether this is a subagent that has submitted a plan, which counts as its answer.
    fn has_handed_over_plan(&self) -> bool {
        self.tools.agent_type.is_some() && self.journal().conversation(handed_plan).is_some()
    }

    /// Logs what a slash command has printed. If the command failed, the turn fails too.
    pub(super) fn finish_command(&self, output: CommandOutput) -> Result<(), Stop> {
        let failure = output.failure.clone();
        self.commit(Event::CommandFinished { output })?;
        match failure {
            Some(failure) => Err(Stop::new(TurnEnd::Failed, failure)),
            None => Ok(()),
        }
    }

    pub(super) fn commit(&self, event: Event) -> Result<(), LogError> {
        self.journal().commit(event).map(drop)
    }

    pub(super) fn tell_model(
        &self,
        topic: NewsTopic,
        text: impl Into<String>,
    ) -> Result<(), LogError> {
        self.commit(Event::NewsAdded { topic, text: text.into() })
    }

    pub(super) fn stop_if_interrupted(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() { Err(Stop::INTERRUPTED) } else { Ok(()) }
    }

    /// Prepares the workspace, the extensions and the MCP servers for a turn of the main conversation.
    pub(super) async fn open(&self) -> Result<(), LogError> {
        self.tools.workspace.begin_turn().await?;
        self.session.refresh_extensions();
        self.tools.start_servers();
        if !self.tools.env.checkouts().is_empty() {
            let env = self.tools.env.clone();
            blocking(move || remove_stale_copies(&env)).await;
        }
        if let Some(problem) = self.tools.prepare_worktree(&self.cancel).await? {
            self.tell_model(NewsTopic::Copy, problem)?;
        }
        self.announce_start().await
    }

    fn count_round_trip(&mut self) -> Result<(), Stop> {
        self.stop_if_interrupted()?;
        self.round_trips += 1;
        let message = match (&self.subagent, self.session.max_turns) {
            (Some(SubagentRole { max_round_trips: limit, .. }), _) if self.round_trips > *limit => {
                format!("it reached its limit of {limit} round trips.")
            }
            (None, Some(limit)) if self.round_trips > limit.get() => {
                format!("stopped at the limit of --max-turns {limit}.")
            }
            _ => return Ok(()),
        };
        Err(Stop::new(TurnEnd::MaxTurns, message))
    }

    /// Returns whether the turn can end with its answer: no message or subagent has more to say, the check
    /// passes, the answer fits its schema, and no `Stop` hook objects.
    pub(super) async fn may_end(&mut self) -> Result<bool, Stop> {
        let session = self.session.clone();
        if !self.is_main() {
            let is_done = inbox(self.journal()).is_empty() && self.run_check().await?;
            let is_done = is_done && !self.stop_hook_objects().await?;
            return Ok(is_done && session.crew.close_inbox(self.journal()));
        }
        let has_news = || self.has_steering() || session.journal.read(has_unreported_subagents);
        let waiting = session.crew.wait_until(|| has_news() || session.crew.is_empty());
        self.cancel.run_until_cancelled(waiting).await;
        if has_news()
            || !session.crew.is_empty()
            || matches!(&session.replies, ReplySource::Recorded(script) if script.has_more())
        {
            return Ok(false);
        }
        // The queue is checked again, since a message may arrive while the check and the hooks run.
        let may_end = self.is_work_accepted().await? && !self.has_steering();
        if let Some(rounds) = &mut self.rounds {
            // Further work may break what has passed.
            rounds.has_passed &= may_end;
        }
        Ok(may_end)
    }

    async fn is_work_accepted(&mut self) -> Result<bool, Stop> {
        if !self.run_check().await? || !self.check_answer()? {
            return Ok(false);
        }
        let checked = self.count_changes();
        if self.stop_hook_objects().await? {
            return Ok(false);
        }
        // A hook such as a formatter may have changed the files since the check.
        Ok(self.count_changes() == checked || self.run_check().await?)
    }

    fn has_steering(&self) -> bool {
        self.session.journal.read(|state| next_steering(state).is_some())
    }

    /// Adds what has come since the last step to the conversation: the user's messages, and subagents' answers.
    async fn deliver_messages(&mut self) -> Result<(), Stop> {
        // The user's messages and commands are for the main conversation.
        if !self.is_main() {
            return Ok(self.take_messages(None)?);
        }
        self.session.tell_of_ended_subagents()?;
        self.session.tell_of_shell_commands()?;
        self.tools.hooks.add_late_context()?;
        while let Some(queued) = self.session.journal.read(|state| next_steering(state).cloned()) {
            match self.admit(queued, None).await? {
                Admission::Admitted => self.failures = FailureWatch::default(),
                Admission::Dropped(message) => self.commit(Event::WarningRaised { message })?,
                Admission::TakenBack => {}
            }
        }
        Ok(())
    }

    /// Gets the next reply from the model or the recording. Returns `None` when a recording has no more for
    /// this turn.
    async fn next_reply(&mut self) -> Result<Option<ModelReply>, Stop> {
        let session = self.session.clone();
        let models = match &session.replies {
            ReplySource::Live(models) => models,
            ReplySource::Recorded(script) => {
                self.record_permissions()?;
                let call = self.subagent.as_ref().map(|role| &role.call);
                return Ok(script.play_next(&self.tools, call)?);
            }
        };
        if self.round_trips > 1 {
            self.bring_tools_up_to_date().await?;
        }
        self.tell_of_ended_tasks()?;
        self.keep_context_small(models).await?;
        loop {
            self.record_permissions()?;
            match self.ask(models, None).await {
                Ok(reply) => return Ok(Some(reply)),
                Err(Unanswered::Refused {
                    failure: FailureKind::Overflow | FailureKind::TooLarge,
                    message,
                }) => self.make_room(models, &message).await?,
                Err(Unanswered::Refused { failure: FailureKind::RejectedHistory, message }) => {
                    self.replace_history(models, message).await?
                }
                Err(Unanswered::Refused { message, .. }) => {
                    return Err(Stop::new(TurnEnd::Failed, message));
                }
                Err(Unanswered::Stopped(stop)) => return Err(stop),
            }
        }
    }

    /// Counts unfinished replies, and tells the model to continue one that reached the output limit.
    fn continue_if_unfinished(
        &mut self,
        is_unfinished: bool,
        stop: &StopReason,
    ) -> Result<(), Stop> {
        self.continuations = if is_unfinished { self.continuations + 1 } else { 0 };
        if self.continuations > MAX_CONTINUATIONS {
            let message = "the model's replies keep reaching the output limit. Ask for less at a \
                time, or raise the model's max_output in the config.";
            return Err(Stop::new(TurnEnd::OutputLimit, message));
        }
        if *stop == StopReason::OutputLimit {
            let text = "Your reply reached the output limit. Go on exactly where it stopped.";
            self.tell_model(NewsTopic::OutputLimit, text)?;
        }
        Ok(())
    }
}

fn next_steering(state: &SessionState) -> Option<&QueuedMessage> {
    state.activity.queue().iter().find(|queued| queued.delivery == Delivery::Steer)
}

/// The count of a turn's automatic compactions, which keeps it from compacting for ever.
#[derive(Default)]
pub(super) struct CompactionTries {
    /// The number of attempts since the last request that left room in the window.
    pub(super) in_a_row: u32,
    pub(super) has_given_up: bool,
}

/// Returns the plan that a subagent has submitted with its last reply, if it has.
pub(super) fn handed_plan(own: &Conversation) -> Option<String> {
    let mut calls = own.context.steps().next_back()?.calls();
    let (call, _) = calls.find(|(call, result)| call.label.plan().is_some() && !result.is_error)?;
    Some(call.label.plan()?.trim().to_owned())
}
