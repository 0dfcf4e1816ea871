//! The turn loop: ask the model, run its calls, and again until it has answered.

use std::sync::Arc;

use biu_events::{
    Block, CallId, CommandOutput, Delivery, Event, LogError, ModelChoice, NewsTopic, Refusal,
    StopReason, TurnEnd,
};
use biu_replay::{QueuedMessage, SessionState};
use tokio_util::sync::CancellationToken;

use super::calls::FailureWatch;
use super::compaction::Tries;
use super::hooks::Admission;
use super::request::Unanswered;
use super::{Desk, Models, Replies, Session};
use crate::commands::{self, Job};
use crate::journal::Journal;
use crate::providers::{Failure, ModelReply};
use crate::tools::Toolbox;

/// How often in a row an unfinished reply is taken up again.
const MAX_CONTINUATIONS: u32 = 3;

/// Why a turn ends without an answer.
#[derive(Debug)]
pub(crate) struct Stop {
    pub(super) reason: TurnEnd,
    pub(super) message: Option<String>,
}

impl Stop {
    pub(super) const INTERRUPTED: Self = Self { reason: TurnEnd::Interrupted, message: None };

    pub(super) fn new(reason: TurnEnd, message: impl Into<String>) -> Self {
        Self { reason, message: Some(message.into()) }
    }
}

impl From<LogError> for Stop {
    fn from(error: LogError) -> Self {
        Self::new(TurnEnd::Failed, error.to_string())
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::new(TurnEnd::Failed, refusal.message)
    }
}

/// The main conversation's, or all of a subagent's work.
pub(super) struct Turn {
    pub(super) session: Arc<Session>,
    pub(super) tools: Arc<Toolbox>,
    /// The call that a subagent answers.
    pub(super) call: Option<CallId>,
    /// In place of the conversation's.
    pub(super) model: Option<ModelChoice>,
    pub(super) cancel: CancellationToken,
    pub(super) failures: FailureWatch,
    pub(super) stop_blocks: u32,
    pub(super) compactions: Tries,
    pub(super) round_trips: u32,
    continuations: u32,
}

/// Who has typed a command.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asker {
    /// They take its output as the reply, and can edit a draft.
    Present,
    /// They follow the log.
    Away,
}

/// What a turn is for.
pub(super) enum Work {
    /// Its message has just been logged, and is `unscreened` if it waits for hooks.
    Answer {
        unscreened: Option<QueuedMessage>,
    },
    Compact {
        focus: String,
        /// Present if the log is to have it.
        typed: Option<String>,
    },
    Job {
        typed: String,
        job: Job,
        asker: Asker,
    },
    /// A command's output, for the log. If that is absent, the command has yet to run.
    Report {
        typed: String,
        output: Option<CommandOutput>,
    },
    /// The user's own.
    Shell {
        command: String,
    },
}

pub(super) async fn run(
    session: Arc<Session>,
    work: Work,
    cancel: CancellationToken,
) -> Result<(), Stop> {
    let mut turn = Turn::new(session.tools.clone(), session, cancel);
    let ended = match work {
        Work::Answer { unscreened } => converse(&mut turn, unscreened).await,
        Work::Compact { focus, typed } => compact(&turn, &focus, typed).await,
        Work::Shell { command } => run_shell(&turn, command).await,
        // It is no part of the conversation, which is all that hooks follow.
        Work::Job { typed, job, asker } => {
            return Desk::new(&turn, asker).carry_out(typed, job).await;
        }
        Work::Report { typed, output } => return report(&turn, typed, output).await,
    };
    if let Err(stop) = &ended {
        turn.announce_failure(stop).await;
    }
    // What a hook said of this turn must not end the next.
    turn.session.tools.hooks.take_halt();
    let settled = turn.session.tools.observer.settle().await;
    ended.and(settled.map_err(Stop::from))
}

async fn report(turn: &Turn, typed: String, output: Option<CommandOutput>) -> Result<(), Stop> {
    turn.commit(Event::CommandStarted { typed: typed.clone() })?;
    let output = match output {
        Some(output) => output,
        None => {
            let running =
                turn.cancel.run_until_cancelled(commands::run_slow(&turn.session, &typed));
            running.await.ok_or(Stop::INTERRUPTED)??
        }
    };
    let failure = output.failure.clone();
    turn.commit(Event::CommandFinished { output })?;
    failure.map_or(Ok(()), |failure| Err(Stop::new(TurnEnd::Failed, failure)))
}

async fn compact(turn: &Turn, focus: &str, typed: Option<String>) -> Result<(), Stop> {
    typed.map_or(Ok(()), |typed| turn.commit(Event::CommandStarted { typed }))?;
    turn.open().await?;
    turn.bring_context_up_to_date().await?;
    turn.compact_on_request(focus).await
}

async fn run_shell(turn: &Turn, command: String) -> Result<(), Stop> {
    let Session { journal, tools, .. } = &*turn.session;
    tools.record_place()?;
    let call = CallId::new(format!("shell_{}", journal.read(|state| state.last_seq)));
    turn.commit(Event::ShellRequested { call: call.clone(), command: command.clone() })?;
    turn.commit(Event::ToolStarted { call: call.clone() })?;
    let (outcome, output) = tools.run_for_user(&call, &command, &turn.cancel).await?;
    let news = format!("The user ran this command: {command}\nIts output:\n{}", output.text);
    turn.commit(Event::ToolFinished { call, outcome, output })?;
    turn.tell_model(NewsTopic::Shell, news)?;
    turn.stop_if_interrupted()
}

async fn converse(turn: &mut Turn, unscreened: Option<QueuedMessage>) -> Result<(), Stop> {
    turn.open().await?;
    let mut errand = None;
    if let Some(mut message) = unscreened {
        let typed = message.is_command.then(|| message.content.clone());
        if message.is_command {
            errand = turn.expand(&mut message).await?;
        }
        match turn.admit(message, typed).await? {
            Admission::Admitted => {}
            Admission::Dropped(reason) => return Err(Stop::new(TurnEnd::Blocked, reason)),
            Admission::TakenBack => return Err(Stop::INTERRUPTED),
        }
    }
    turn.bring_context_up_to_date().await?;
    if let Some(errand) = errand {
        let reply = turn.send_on(errand).await?;
        if turn.may_end_with(&reply).await? {
            return Ok(());
        }
    }
    loop {
        turn.count_round_trip()?;
        turn.deliver_steering().await?;
        turn.stop_if_a_hook_says_so()?;
        let Some((reply, is_answer)) = turn.step().await? else { return Ok(()) };
        if is_answer && turn.may_end_with(&reply).await? {
            return Ok(());
        }
    }
}

/// Fails for a reply whose calls must not run.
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
        _ => Err(Stop::new(TurnEnd::Failed, "the provider stopped the reply. Try again.")),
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
            call: None,
            model: None,
            cancel,
            failures: FailureWatch::default(),
            stop_blocks: 0,
            compactions: Tries::default(),
            round_trips: 0,
            continuations: 0,
        }
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.tools.journal
    }

    pub(super) fn is_main(&self) -> bool {
        self.call.is_none()
    }

    pub(super) async fn model_choice(&self, models: &Models) -> Result<ModelChoice, Refusal> {
        match &self.model {
            Some(own) => Ok(own.clone()),
            None => models.current(self.journal()).await,
        }
    }

    /// Gets a reply and runs its calls. Also says whether that reply is an answer.
    pub(super) async fn step(&mut self) -> Result<Option<(ModelReply, bool)>, Stop> {
        let Some(reply) = self.next_reply().await? else { return Ok(None) };
        let calls: Vec<_> = reply.blocks.iter().filter_map(Block::as_call).collect();
        let is_finished = is_finished(&reply.stop)?;
        self.run_calls(&calls).await?;
        self.take_up_if(!is_finished, &reply.stop)?;
        let is_answer = is_finished && calls.is_empty();
        Ok(Some((reply, is_answer)))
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

    async fn open(&self) -> Result<(), LogError> {
        self.tools.record_place()?;
        self.session.refresh_extensions();
        self.tools.start_servers();
        self.announce_start().await
    }

    fn count_round_trip(&mut self) -> Result<(), Stop> {
        self.stop_if_interrupted()?;
        self.round_trips += 1;
        match self.session.max_turns {
            Some(limit) if self.round_trips > limit.get() => {
                let message =
                    format!("stopped at the limit of --max-turns {limit}. Go on with --continue.");
                Err(Stop::new(TurnEnd::MaxTurns, message))
            }
            _ => Ok(()),
        }
    }

    /// A message may arrive while the `Stop` hooks run.
    async fn may_end_with(&mut self, reply: &ModelReply) -> Result<bool, Stop> {
        Ok(!self.has_steering() && !self.is_sent_back(reply).await? && !self.has_steering())
    }

    fn has_steering(&self) -> bool {
        self.session.journal.read(|state| next_steering(state).is_some())
    }

    async fn deliver_steering(&mut self) -> Result<(), Stop> {
        while let Some(queued) = self.session.journal.read(|state| next_steering(state).cloned()) {
            match self.admit(queued, None).await? {
                Admission::Admitted => self.failures = FailureWatch::default(),
                Admission::Dropped(message) => self.commit(Event::WarningRaised { message })?,
                Admission::TakenBack => {}
            }
        }
        Ok(())
    }

    /// Absent when a recording has no more for this turn.
    async fn next_reply(&mut self) -> Result<Option<ModelReply>, Stop> {
        let session = self.session.clone();
        let models = match &session.replies {
            Replies::Live(models) => models,
            Replies::Recorded(script) => {
                self.record_permissions()?;
                return Ok(script.play_next(self.journal(), self.call.as_ref())?);
            }
        };
        if self.round_trips > 1 {
            self.bring_tools_up_to_date().await?;
        }
        self.compact_if_full(models).await?;
        loop {
            self.record_permissions()?;
            match self.ask(models, None).await {
                Ok(reply) => return Ok(Some(reply)),
                Err(Unanswered::Refused { failure: Failure::Overflow, message }) => {
                    self.make_room(models, &message).await?
                }
                Err(Unanswered::Refused { message, .. }) => {
                    return Err(Stop::new(TurnEnd::Failed, message));
                }
                Err(Unanswered::Stopped(stop)) => return Err(stop),
            }
        }
    }

    fn take_up_if(&mut self, is_unfinished: bool, stop: &StopReason) -> Result<(), Stop> {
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
