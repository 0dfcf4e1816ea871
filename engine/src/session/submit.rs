//! Handles text from the user, which is either a message or a slash command.

use biu_events::{
    CommandOutput, Delivery, MAX_MESSAGE_BYTES, MessageId, Refusal, RefusalKind, Reply,
    RestoreRequest, Submission,
};
use biu_replay::QueuedMessage;
use futures::FutureExt;

use super::actor::{Actor, Handling, queued_event};
use super::drafter::Requester;
use super::restore::Prepared;
use super::work::TurnWork;
use super::{CommandOutcome, CommandTiming, ReplySource, secrets, uploads};
use crate::system::blocking;
use crate::tools::Attached;

impl Actor {
    /// Sends a message or runs a command. A submission that is refused outright leaves the running turn
    /// alone.
    pub(super) async fn submit(&mut self, submission: Submission) -> Result<Handling, Refusal> {
        check_length(&submission.text)?;
        let timing = if submission.literal {
            None
        } else {
            self.session.app.recognise_command(&self.session, &submission.text)?
        };
        match timing {
            Some(timing) => self.submit_command(submission, timing).await,
            None => self.submit_message(submission).await.map(Handling::Now),
        }
    }

    async fn submit_message(&mut self, submission: Submission) -> Result<Reply, Refusal> {
        let Submission { text, uuid, delivery, files, uploads, new_uploads, interrupts, .. } =
            submission;
        let mut message = message(text, delivery);
        if let Some(uuid) = uuid {
            if !uuid.is_uuid() {
                return Err(Refusal::new(RefusalKind::Usage, "uuid must be a UUID in lower case."));
            }
            if self.journal().read(|state| state.has_received(&uuid)) {
                return Ok(Reply::Done);
            }
            message.uuid = uuid;
        }
        if new_uploads || !uploads.is_empty() {
            let journal = self.journal().clone();
            message.attachments =
                blocking(move || uploads::attach(uploads, new_uploads, &journal)).await?;
        }
        let Attached { attachments, warnings } = self.attach(files).await?;
        message.attachments.extend(attachments);
        if interrupts {
            self.stop_turn().await;
        }
        let reply = self.send(message).await?;
        if !warnings.is_empty() {
            self.journal().announce_status(warnings);
        }
        Ok(reply)
    }

    async fn submit_command(
        &mut self,
        submission: Submission,
        timing: CommandTiming,
    ) -> Result<Handling, Refusal> {
        let Submission { text, interrupts, logs_output, .. } = submission;
        if interrupts {
            self.stop_turn().await;
        }
        if self.is_busy() && logs_output {
            let message = "a command cannot join a turn. Send it when the turn has ended.";
            return Err(Refusal::new(RefusalKind::Busy, message));
        }
        let session = self.session.clone();
        match timing {
            CommandTiming::BetweenTurns if self.is_busy() => {
                let name = text.split_whitespace().next().unwrap_or_default();
                let message = format!(
                    "{name} must wait until the turn has ended. Interrupt it, or try again then."
                );
                Err(Refusal::new(RefusalKind::Busy, message))
            }
            CommandTiming::BetweenTurns if !session.asides.is_empty() => Err(Refusal::new(
                RefusalKind::Busy,
                "that command must wait until /btw has been answered.",
            )),
            CommandTiming::Beside | CommandTiming::Slow if !logs_output => {
                let output =
                    async move { session.output_of_command(&text).await.map(Reply::Command) };
                Ok(Handling::Later(output.boxed()))
            }
            CommandTiming::Slow => {
                let typed = text.trim().to_owned();
                self.run_alone(TurnWork::Report { typed, output: None }).map(Handling::Now)
            }
            CommandTiming::BetweenTurns | CommandTiming::InOrder | CommandTiming::Beside => {
                let outcome = session.app.run_command(&session, &text).await?;
                let requester = if logs_output { Requester::Away } else { Requester::Present };
                self.carry_out(outcome, &text, requester).await.map(Handling::Now)
            }
        }
    }

    async fn carry_out(
        &mut self,
        outcome: CommandOutcome,
        text: &str,
        requester: Requester,
    ) -> Result<Reply, Refusal> {
        let typed = text.trim().to_owned();
        match outcome {
            CommandOutcome::Output(output) => self.report(typed, output, requester),
            CommandOutcome::Compact { .. } if !self.session.has_anything_to_compact() => self
                .report(typed, CommandOutput::text("There is nothing to compact yet."), requester),
            CommandOutcome::Compact { focus } => {
                let models = self.session.models()?;
                models.check_fit(&models.current(self.journal()).await?, self.journal())?;
                let typed = (requester == Requester::Away).then_some(typed);
                self.run_alone(TurnWork::Compact { focus, typed })
            }
            CommandOutcome::Aside(_) => unreachable!("a slow command runs beside the actor"),
            CommandOutcome::Continue => {
                self.require_idle()?;
                self.prepare_for_model().await?;
                self.run_alone(TurnWork::Continue)
            }
            CommandOutcome::Job(job) => self.run_alone(TurnWork::Job { typed, job, requester }),
            CommandOutcome::Restore(request) => self.restore(request, Some(typed), requester).await,
            // The command may choose the model or run shell commands, so it must start its own turn.
            CommandOutcome::Open(_) => {
                let mut command = message(typed, Delivery::AfterTurn);
                command.is_command = true;
                self.send(command).await
            }
        }
    }

    /// Starts a restore. `typed` is the slash command that asked for it, if one did.
    pub(super) async fn restore(
        &mut self,
        request: RestoreRequest,
        typed: Option<String>,
        requester: Requester,
    ) -> Result<Reply, Refusal> {
        self.require_idle()?;
        match self.session.prepare_restore(request).await? {
            Prepared::Report(output) => self.report(typed.unwrap_or_default(), output, requester),
            Prepared::Restore(restore) => self.run_alone(TurnWork::Restore { typed, restore }),
        }
    }

    /// Returns a command's output as the reply, or logs it for a client that only follows the log.
    fn report(
        &mut self,
        typed: String,
        output: CommandOutput,
        requester: Requester,
    ) -> Result<Reply, Refusal> {
        match requester {
            Requester::Present => Ok(Reply::Command(output)),
            Requester::Away => self.run_alone(TurnWork::Report { typed, output: Some(output) }),
        }
    }

    async fn attach(&self, files: Vec<String>) -> Result<Attached, Refusal> {
        if files.is_empty() {
            return Ok(Attached::default());
        }
        let tools = self.session.tools.clone();
        let attached = blocking(move || tools.attach(&files)).await;
        attached.map_err(|problem| Refusal::new(RefusalKind::Usage, problem))
    }

    /// Starts a turn with the message, or queues it if a turn is running.
    async fn send(&mut self, message: QueuedMessage) -> Result<Reply, Refusal> {
        if self.is_busy() {
            let uuid = message.uuid.clone();
            self.journal().commit(queued_event(message))?;
            self.session.crew.wake();
            return Ok(Reply::Queued { uuid });
        }
        self.prepare_for_model().await?;
        self.start_turn(message)
    }

    async fn prepare_for_model(&self) -> Result<(), Refusal> {
        if let ReplySource::Live(models) = &self.session.replies {
            // This check comes before anything is logged, so that a run which cannot start leaves no log.
            let choice = models.current(self.journal()).await?;
            models.check_fit(&choice, self.journal())?;
            if self.session.budget.has_limit() {
                models.require_price(&choice.model).await?;
            }
            self.session.goal_of_flags().await?;
        }
        secrets::search_project(&self.session.env, self.session.authority.directories()).await;
        Ok(())
    }
}

fn check_length(prompt: &str) -> Result<(), Refusal> {
    let problem = if prompt.trim().is_empty() {
        "the prompt is empty. Say what to do."
    } else if prompt.len() > MAX_MESSAGE_BYTES {
        "the prompt is longer than 8 MiB. Put it in a file, and name that file."
    } else {
        return Ok(());
    };
    Err(Refusal::new(RefusalKind::Usage, problem))
}

fn message(content: String, delivery: Delivery) -> QueuedMessage {
    QueuedMessage {
        uuid: MessageId::generate(),
        content,
        attachments: Vec::new(),
        delivery,
        is_command: false,
    }
}
