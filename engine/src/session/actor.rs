//! Takes a session's requests one at a time, and starts and ends its turns.

use std::sync::Arc;

use biu_events::{
    Answer, CallKind, Ceiling, Delivery, Event, MessageId, Op, PermissionMode, PlanApproval, Query,
    Refusal, RefusalKind, Reply, Request, Seq, Status, TurnEnd, Withdrawal,
};
use biu_replay::{QueuedMessage, SessionState};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio_util::sync::CancellationToken;

use super::drafter::Requester;
use super::ledger::{Ledger, OpenBill};
use super::transport::Envelope;
use super::work::TurnWork;
use super::{GoalRequest, Session, Stop, uploads, user_shell, work};
use crate::git::worktree;
use crate::journal::Journal;
use crate::system::{blocking, lock};

/// The task that owns a session. It handles requests in order, and runs at most one turn at a time.
pub(super) struct Actor {
    pub(super) session: Arc<Session>,
    turn: Option<RunningTurn>,
    /// The notices from start-up, which the status reports.
    notices: Vec<String>,
    /// The messages that were still queued when the resumed log ended. The next message clears them.
    drafts: Vec<String>,
    /// The sync of the log that followed the last turn. Closing waits for it.
    sync: Option<JoinHandle<()>>,
}

/// How the actor answers a request.
pub(super) enum Handling {
    Now(Reply),
    /// The answer may take a while, so it is computed in its own task and delays no other request.
    Later(BoxFuture<'static, Result<Reply, Refusal>>),
}

struct RunningTurn {
    task: JoinHandle<Result<(), Stop>>,
    cancel: CancellationToken,
    /// Takes the user's own commands, which run beside the turn's work.
    shell_commands: mpsc::UnboundedSender<String>,
}

type TurnOutcome = Result<Result<(), Stop>, JoinError>;

impl Actor {
    pub(super) fn new(session: Arc<Session>, notices: Vec<String>, drafts: Vec<String>) -> Self {
        Self { session, turn: None, notices, drafts, sync: None }
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.session.journal
    }

    /// Handles requests until the session closes. `closing` cancels a request that is waiting on a server,
    /// so that a `Close` queued behind it is reached.
    pub(super) async fn run(
        mut self,
        mut requests: mpsc::Receiver<Envelope>,
        closing: CancellationToken,
    ) {
        loop {
            let envelope = tokio::select! {
                biased;
                Some(outcome) = outcome_of(&mut self.turn) => {
                    self.end_turn(outcome);
                    self.start_queued_turn();
                    continue;
                }
                envelope = requests.recv() => envelope,
            };
            match envelope {
                Some((Request::Op(op @ (Op::Close | Op::Release)), reply)) => {
                    let last = (op == Op::Release).then_some(Event::AliasReleased);
                    // Sending fails only if the asker has stopped waiting, which is no error.
                    let _ = reply.send(self.close(last).await);
                    return;
                }
                Some(envelope) => self.handle(envelope, &closing).await,
                None => {
                    let _ = self.close(None).await;
                    return;
                }
            }
        }
    }

    async fn handle(&mut self, (request, reply): Envelope, closing: &CancellationToken) {
        match closing.run_until_cancelled(self.answer(request)).await {
            Some(Ok(Handling::Now(answer))) => {
                let _ = reply.send(Ok(answer));
            }
            Some(Ok(Handling::Later(answer))) => {
                let answering = async move {
                    let _ = reply.send(answer.await);
                };
                tokio::spawn(closing.clone().run_until_cancelled_owned(answering));
            }
            Some(Err(refusal)) => {
                let _ = reply.send(Err(refusal));
            }
            None => {}
        }
    }

    async fn answer(&mut self, request: Request) -> Result<Handling, Refusal> {
        let session = self.session.clone();
        let op = match request {
            Request::Query(Query::Status) => {
                return Ok(Handling::Now(Reply::Status(self.status().into())));
            }
            Request::Query(query) => return Ok(Handling::Later(session.query(query).boxed())),
            Request::Op(op) => op,
        };
        let reply = match op {
            Op::Submit(submission) => {
                return self
                    .submit(submission)
                    .await
                    .inspect_err(|refusal| session.app.on_refusal(refusal));
            }
            Op::Upload { name, media_type, bytes } => {
                let store = move || uploads::store(&name, &media_type, &bytes, &session.journal);
                return Ok(Handling::Later(blocking(store).map_ok(Reply::Uploaded).boxed()));
            }
            Op::RunShell { command } => {
                self.session.authority.within_ceiling(Ceiling::allow_commands)?;
                self.run_shell(command).await
            }
            Op::Restore(request) => self.restore(request, None, Requester::Present).await,
            Op::SetMode { mode } => Ok(Reply::Mode(self.session.gate.switch_mode(mode)?)),
            Op::SetModel { model } => {
                let models = self.session.models()?;
                let choice = match model {
                    Some(model) => models.named(&model).await?,
                    None => models.configured().await?,
                };
                models.select(choice.clone(), self.journal()).map(|()| Reply::Model(choice))
            }
            Op::MarkReviewed { marks } => session.mark_reviewed(marks).await.map(|()| Reply::Done),
            Op::Withdraw { uuid } => self.withdraw(uuid),
            Op::Interrupt => {
                let turn = self.turn.as_ref().ok_or_else(|| stale("no turn is in progress"))?;
                turn.cancel.cancel();
                Ok(Reply::Done)
            }
            Op::MoveToBackground => {
                let has_moved = session.tools.background.take_over_waiting_commands();
                if has_moved { Ok(Reply::Done) } else { Err(stale("no command is running")) }
            }
            Op::Answer { prompt, answer } => {
                if let Answer::ApprovePlan(approval) = &answer {
                    self.check_plan_approval(prompt, approval)?;
                }
                let is_first = self.session.gate.answer(prompt, answer);
                if is_first { Ok(Reply::Done) } else { Err(stale("that prompt is not open")) }
            }
            Op::Respond { prompt, answers } => {
                self.session.tools.inquiries.respond(prompt, answers).map(|()| Reply::Done)
            }
            Op::Prepare => {
                session.tools.start_servers();
                session.app.on_prepare(&session);
                Ok(Reply::Done)
            }
            Op::Close | Op::Release => unreachable!("the loop takes these itself"),
        };
        reply.map(Handling::Now)
    }

    fn check_plan_approval(&self, prompt: Seq, approval: &PlanApproval) -> Result<(), Refusal> {
        let is_other_call = self.journal().read(|state| {
            let mut calls = state.activity.calls().iter();
            calls.any(|open| open.prompt == Some(prompt) && open.call.label.kind != CallKind::Plan)
        });
        let problem = if is_other_call {
            "that prompt is not about a plan."
        } else if approval.plan.as_ref().is_some_and(|plan| plan.trim().is_empty()) {
            "the edited plan is empty. To drop the plan, deny it."
        } else if approval.mode == Some(PermissionMode::Plan) {
            "a plan cannot be carried out in plan mode."
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Usage, problem))
    }

    async fn run_shell(&mut self, mut command: String) -> Result<Reply, Refusal> {
        while let Some(turn) = &self.turn {
            let Err(refused) = turn.shell_commands.send(command) else { return Ok(Reply::Done) };
            // That turn has done its work, and is about to end.
            command = refused.0;
            if let Some(outcome) = outcome_of(&mut self.turn).await {
                self.end_turn(outcome);
                self.start_queued_turn();
            }
        }
        self.run_alone(TurnWork::Shell { command })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.turn.is_some()
    }

    pub(super) fn require_idle(&self) -> Result<(), Refusal> {
        if self.turn.is_some() {
            let message = "that command must wait until the turn has ended.";
            return Err(Refusal::new(RefusalKind::Busy, message));
        }
        Ok(())
    }

    /// Starts a turn for work other than a message. It refuses while another turn runs.
    pub(super) fn run_alone(&mut self, work: TurnWork) -> Result<Reply, Refusal> {
        self.require_idle()?;
        let turn = self.journal().begin_turn()?;
        self.spawn_turn(turn, work);
        Ok(Reply::WorkStarted { turn })
    }

    /// Starts a turn that answers `message`.
    pub(super) fn start_turn(&mut self, message: QueuedMessage) -> Result<Reply, Refusal> {
        let turn = self.journal().begin_turn()?;
        let uuid = message.uuid.clone();
        // A message that must first be expanded, given its goal or shown to hooks is logged as queued. The turn moves it
        // into the conversation afterwards.
        let has_goal = *lock(&self.session.first_goal) != GoalRequest::default();
        let must_wait = message.is_command || has_goal || self.session.has_message_hooks();
        let opening = |state: &SessionState| {
            if !must_wait {
                let QueuedMessage { uuid, content, attachments, .. } = message;
                Some(Event::UserMessage { uuid, content, typed: None, attachments })
            } else if state.activity.queued(&uuid).is_none() {
                Some(queued_event(QueuedMessage { delivery: Delivery::AfterTurn, ..message }))
            } else {
                None
            }
        };
        if let Err(error) = self.journal().commit_from(opening) {
            let refusal = Refusal::new(RefusalKind::Storage, &error);
            self.end_turn(Ok(Err(error.into())));
            return Err(refusal);
        }
        self.drafts.clear();
        let pending_message = self.journal().read(|state| state.activity.queued(&uuid).cloned());
        self.spawn_turn(turn, TurnWork::Answer { pending_message });
        Ok(Reply::TurnStarted { uuid, turn })
    }

    fn spawn_turn(&mut self, turn: Seq, work: TurnWork) {
        // A replay costs nothing, so it has no bill.
        let bill = match self.journal().log_path() {
            Some(log) if self.session.models().is_ok() => {
                Some(Ledger::new(&self.session.env).open_bill(&log, turn))
            }
            _ => None,
        };
        let cancel = CancellationToken::new();
        let session = self.session.clone();
        let work_cancel = cancel.clone();
        let (shell_commands, commands) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            // A future that is passed to another takes its room twice, unless it is boxed.
            let work = Box::pin(work::run(session.clone(), work, work_cancel.clone()));
            let ended = user_shell::beside(work, commands, &session, &work_cancel).await;
            if let Some(bill) = bill {
                blocking(move || settle(bill, &session.journal)).await;
            }
            ended
        });
        self.turn = Some(RunningTurn { task, cancel, shell_commands });
    }

    /// Logs the end of the turn. The actor writes that record, rather than the turn's task, so that a
    /// client that has seen it always finds the session idle.
    fn end_turn(&mut self, outcome: TurnOutcome) {
        let turn = self.turn.take();
        let was_interrupted = turn.is_some_and(|turn| turn.cancel.is_cancelled());
        let Stop { reason, message } = match outcome {
            // An interrupt that comes just too late must still keep the queue from starting.
            Ok(Ok(())) if was_interrupted => Stop::INTERRUPTED,
            Ok(Ok(())) => Stop { reason: TurnEnd::Answered, message: None },
            Ok(Err(stop)) => stop,
            Err(panic) => Stop::new(TurnEnd::Failed, format!("internal error: {panic}")),
        };
        let journal = self.journal().clone();
        if let Err(error) = journal.end_turn(reason, message) {
            journal.halt(error.to_string());
            return;
        }
        self.sync = Some(tokio::task::spawn_blocking(move || {
            if let Err(error) = journal.sync() {
                journal.announce_status(vec![error.to_string()]);
            }
        }));
    }

    fn start_queued_turn(&mut self) {
        let next = self.journal().read(|state| {
            if state.activity.turn().is_some() {
                return None;
            }
            state.activity.queue().first().cloned()
        });
        if let Some(next) = next
            && let Err(refusal) = self.start_turn(next)
        {
            self.journal().halt(refusal.message);
        }
    }

    fn withdraw(&self, uuid: MessageId) -> Result<Reply, Refusal> {
        let event = Event::MessageWithdrawn { uuid: uuid.clone(), cause: Withdrawal::User };
        let is_queued =
            |state: &SessionState| self.turn.is_some() && state.activity.queued(&uuid).is_some();
        let withdrawn = self.journal().commit_from(|state| is_queued(state).then_some(event))?;
        withdrawn.map(|_| Reply::Done).ok_or_else(|| stale("that message is no longer queued"))
    }

    /// Interrupts the running turn, if there is one, and waits for it to end.
    pub(super) async fn stop_turn(&mut self) {
        if let Some(turn) = &self.turn {
            turn.cancel.cancel();
        }
        if let Some(outcome) = outcome_of(&mut self.turn).await {
            self.end_turn(outcome);
        }
    }

    /// Stops all that the session runs, and closes its log. `last` is logged as the final record.
    async fn close(&mut self, last: Option<Event>) -> Result<Reply, Refusal> {
        self.stop_turn().await;
        self.session.announce_end().await;
        let tools = &self.session.tools;
        tools.hooks.close().await;
        // A change that cannot be logged now is found by the next resume.
        let _ = tokio::join!(tools.stop_processes(), tools.extensions.mcp.stop());
        if let Some(sync) = self.sync.take() {
            let _ = sync.await;
        }
        let journal = self.journal().clone();
        let written = match last {
            Some(event) => blocking(move || journal.commit_synced(event)).await.map(drop),
            None => Ok(()),
        };
        self.journal().close();
        Ok(written.map(|_| Reply::Done)?)
    }

    fn status(&self) -> Status {
        let models = self.session.models().ok();
        let tools = &self.session.tools;
        let (spend, last_seq, context_tokens) = self
            .journal()
            .read(|state| (state.cost.spend(), state.last_seq, state.conversation.tokens_in_use()));
        let session = self.journal().tip();
        let permission_mode = tools.authority.mode();
        let model = models.and_then(|models| models.known(self.journal()));
        let window = match (models, &model) {
            (Some(models), Some(choice)) => models.facts(&choice.model).context,
            _ => None,
        };
        Status {
            has_own_log: session == Some(self.journal().own_id()),
            session,
            last_seq,
            turn_running: self.turn.is_some(),
            running_tasks: tools.background.running_count(),
            route_mode: models.map_or("replay", |models| models.mode().name()).to_owned(),
            permission_mode,
            sandbox: tools.authority.sandbox_status(),
            forwarded_ports: tools.authority.sandbox.forwarded_ports(),
            model,
            window,
            context_tokens,
            usd: spend.known,
            is_cost_incomplete: spend.is_incomplete,
            cwd: (*tools.workspace.cwd()).into(),
            worktree: worktree::current_branch(&tools.env),
            unready_servers: tools.extensions.mcp.unready(),
            notices: self.notices.clone(),
            drafts: self.drafts.clone(),
        }
    }
}

/// Returns the event that puts `message` in the queue.
pub(super) fn queued_event(message: QueuedMessage) -> Event {
    let QueuedMessage { uuid, content, attachments, delivery, is_command } = message;
    Event::MessageQueued { uuid, content, attachments, delivery, command: is_command }
}

/// Waits for the running turn to end. Returns `None` at once if no turn is running.
async fn outcome_of(turn: &mut Option<RunningTurn>) -> Option<TurnOutcome> {
    Some((&mut turn.as_mut()?.task).await)
}

fn stale(message: &str) -> Refusal {
    Refusal::new(RefusalKind::Stale, message)
}

/// Enters the turn in the ledger.
fn settle(bill: OpenBill, journal: &Journal) {
    let costs = journal.read(|state| state.turn_cost.by_model());
    if let Err(error) = bill.settle(&costs) {
        // If the log is full too, the turn's last record fails next, and says so.
        let _ = journal.commit(Event::WarningRaised { message: error.to_string() });
    }
}
