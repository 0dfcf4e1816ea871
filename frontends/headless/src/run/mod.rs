//! Driving a session through one prompt, or through a recording.

mod replay;

use std::io;
use std::time::Duration;

use biu_events::{
    Delivery, Inquiry, Op, Record, Refusal, RefusalKind, Reply, RestoreRequest, SessionHandle,
    Submission, Update,
};
use biu_replay::{Change, Recording, Transcript};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use crate::answers::Answerer;
use crate::printer::Printer;
use crate::signals::Signals;
use crate::{Exit, Format, Policy, questions, start_line, unmerged_work};

/// After a signal, a reader of stdout has this long to take what is left.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(10);

/// Runs a session without a screen, with one output format and one permission policy.
#[derive(Debug, Clone, Copy)]
pub struct Headless {
    format: Format,
    policy: Policy,
    flags: RunFlags,
}

/// What the command line says about a run, apart from its format and its policy.
#[derive(Debug, Clone, Copy, Default)]
pub struct RunFlags {
    pub has_check: bool,
    pub has_schema: bool,
    pub no_log: bool,
}

impl Headless {
    pub fn new(format: Format, policy: Policy) -> Self {
        Self { format, policy, flags: RunFlags::default() }
    }

    pub fn with_flags(self, flags: RunFlags) -> Self {
        Self { flags, ..self }
    }

    /// Answers one prompt or runs one slash command, and closes the session.
    pub async fn answer(self, handle: &SessionHandle, prompt: String) -> Exit {
        let op = Op::Submit(Submission::typed(prompt, Delivery::AfterTurn));
        self.drive(handle, async |run| run.submit(op).await).await
    }

    /// Carries out one restore, and closes the session.
    pub async fn restore(self, handle: &SessionHandle, request: RestoreRequest) -> Exit {
        self.drive(handle, async |run| run.submit(Op::Restore(request)).await).await
    }

    /// Sends the recording's messages, reports the results that differ, and closes the session.
    pub async fn replay(self, handle: &SessionHandle, recording: &Recording) -> Exit {
        self.drive(handle, async |run| run.replay(recording).await).await
    }

    /// Reports a failure to start.
    pub async fn refuse(self, refusal: &Refusal) -> Exit {
        report(&mut Printer::new(self.format), refusal).await
    }

    /// Runs `work` and closes the session. After a signal it waits for the remaining output until
    /// the time is up or a second signal comes.
    async fn drive(
        self,
        handle: &SessionHandle,
        work: impl AsyncFnOnce(&mut Run) -> RunResult,
    ) -> Exit {
        let (mut run, mut signals) = match Run::begin(self, handle).await {
            Ok(begun) => begun,
            Err(refusal) => return self.refuse(&refusal).await,
        };
        let stopping = run.stopping.clone();
        let mut working = std::pin::pin!(async {
            let ended = work(&mut run).await;
            run.finish(ended).await
        });
        let signal = tokio::select! {
            exit = &mut working => return exit,
            signal = signals.next() => signal,
        };
        stopping.cancel();
        // Closing from here stops the commands even while the run waits on a full pipe.
        let shutdown = async { tokio::join!(biased; working, handle.op(Op::Close)) };
        tokio::select! {
            _ = tokio::time::timeout(SHUTDOWN_WAIT, shutdown) => signal,
            _ = signals.next() => signal,
        }
    }
}

type RunResult = Result<Exit, RunError>;

/// Why a run cannot go on.
enum RunError {
    Session(Refusal),
    Stdout(io::Error),
}

impl From<Refusal> for RunError {
    fn from(refusal: Refusal) -> Self {
        Self::Session(refusal)
    }
}

impl From<io::Error> for RunError {
    fn from(error: io::Error) -> Self {
        Self::Stdout(error)
    }
}

/// The state of one headless run.
struct Run {
    handle: SessionHandle,
    updates: BoxStream<'static, Update>,
    /// An update that came before the reply to the request, and waits to be handled.
    held_update: Option<Update>,
    policy: Policy,
    flags: RunFlags,
    printer: Printer,
    answerer: Answerer,
    transcript: Transcript,
    /// What happens in a replay, to compare with the recording.
    replayed: Option<Recording>,
    /// Whether a turn has run.
    has_worked: bool,
    /// The token that is cancelled when a signal comes.
    stopping: CancellationToken,
}

impl Run {
    async fn begin(options: Headless, handle: &SessionHandle) -> Result<(Self, Signals), Refusal> {
        let signals =
            Signals::catch().map_err(|cause| closed(&format!("cannot catch signals: {cause}")))?;
        let status = handle.status().await?;
        let mut printer = Printer::new(options.format);
        printer.summary.session.clone_from(&status.session);
        printer.summary.cwd = status.cwd.to_path_buf();
        for text in &status.notices {
            printer.notice(text);
        }
        for draft in &status.drafts {
            printer.notice(&format!("this queued message was never sent: {draft}"));
        }
        let run = Self {
            handle: handle.clone(),
            updates: handle.follow(status.last_seq.next()),
            held_update: None,
            policy: options.policy,
            flags: options.flags,
            printer,
            answerer: Answerer::new(options.policy),
            transcript: Transcript::within(&status.cwd),
            replayed: None,
            has_worked: false,
            stopping: CancellationToken::new(),
        };
        Ok((run, signals))
    }

    /// Sends `op`, and prints what follows until its turn has ended.
    async fn submit(&mut self, op: Op) -> RunResult {
        let reply = match self.request(op).await {
            Err(_) if self.stopping.is_cancelled() => {
                self.printer.cancelled();
                return Ok(Exit::Interrupted);
            }
            reply => reply?,
        };
        // After a signal the session is closed, and its records are all that is left to read.
        let status = self.handle.status().await.ok();
        let turn = match reply {
            Reply::TurnStarted { turn, .. } | Reply::WorkStarted { turn } => turn,
            Reply::Command(output) => {
                self.printer.command(status.and_then(|status| status.session), &output);
                if let Some(failure) = &output.failure {
                    self.printer.reason(failure);
                    return Ok(Exit::Error);
                }
                return Ok(Exit::Done);
            }
            _ => return Ok(Exit::Done),
        };
        self.has_worked = true;
        if let Some(line) = status.as_ref().and_then(start_line) {
            self.printer.notice(&line);
        }
        loop {
            let update = match self.held_update.take() {
                Some(update) => Some(update),
                None => self.updates.next().await,
            };
            let record = match update {
                Some(Update::Record(record)) => record,
                Some(Update::Halted { message }) => return Err(closed(&message).into()),
                Some(Update::StatusChanged { notices }) => {
                    for text in &notices {
                        self.printer.notice(text);
                    }
                    continue;
                }
                Some(Update::Progress(progress)) => {
                    self.printer.progress(progress);
                    self.printer.flush().await?;
                    continue;
                }
                Some(Update::Output { .. } | Update::Restarted) => continue,
                None => return Err(closed("the session closed in mid-turn").into()),
            };
            self.printer.record(&record, self.answerer.refused);
            if let Some(replayed) = &mut self.replayed {
                replayed.apply(&record);
            }
            // Records before this turn only close a turn that a crash left open.
            if record.seq >= turn
                && let Some(exit) = self.show(&record).await?
            {
                return Ok(exit);
            }
        }
    }

    /// Prints what a record changes, and answers any prompt or question in it. Returns the exit
    /// code if the record ends the turn.
    async fn show(&mut self, record: &Record) -> Result<Option<Exit>, RunError> {
        let mut exit = None;
        for change in self.transcript.apply(record) {
            self.printer.change(&change);
            if let (Change::GoalEnded(_), Some(note)) = (&change, self.transcript.note_for(&change))
            {
                self.printer.notice(&note.text);
            }
            match change {
                Change::Notice(text) | Change::Remark(text) => self.printer.notice(&text),
                Change::Retrying { error, wait } => {
                    self.printer
                        .notice(&format!("{error}; retrying in {:.1} s", wait.as_secs_f64()));
                }
                Change::Asked { call, prompt } => {
                    if self.policy == Policy::StdinJson {
                        self.printer.prompt(record, &call, prompt);
                    }
                    if let Some(text) = self.answerer.announcement(&call, prompt) {
                        self.printer.notice(&text);
                    }
                    self.printer.flush().await?;
                    let answering = self.answerer.answer(&call, prompt);
                    if let Some(answer) = self.stopping.run_until_cancelled(answering).await {
                        // If the prompt has been settled meanwhile, the log says how.
                        let _ = self.handle.op(Op::Answer { prompt: record.seq, answer }).await;
                    }
                }
                Change::Questioned(inquiry) => self.respond(record, inquiry).await?,
                Change::Moved(Some((path, branch))) => {
                    self.printer.notice(&format!("working in {}, on {branch}", path.display()));
                }
                Change::TurnEnded { reason, message } => {
                    if let Some(message) = message {
                        self.printer.reason(message);
                    }
                    if message.is_some()
                        && self.transcript.can_continue()
                        && self.replayed.is_none()
                        && !self.flags.no_log
                        && let Some(id) = &self.printer.summary.session
                    {
                        self.printer.notice(&format!(
                            "to carry the work on, run biu with the same flags and: --resume {id} -p /continue"
                        ));
                    }
                    exit = Some(reason.into());
                }
                _ => {}
            }
        }
        self.printer.flush().await?;
        Ok(exit)
    }

    /// Sends `op` and waits for its reply. Notices that come meanwhile, such as where to log in,
    /// are printed at once. Other updates wait until the reply has come.
    async fn request(&mut self, op: Op) -> Result<Reply, Refusal> {
        let handle = self.handle.clone();
        let mut replying = std::pin::pin!(handle.op(op));
        loop {
            tokio::select! {
                biased;
                Some(update) = self.updates.next(), if self.held_update.is_none() => match update {
                    Update::StatusChanged { notices } => {
                        for text in &notices {
                            self.printer.notice(text);
                        }
                        let _ = self.printer.flush().await;
                    }
                    other => self.held_update = Some(other),
                },
                reply = &mut replying => return reply,
            }
        }
    }

    async fn respond(&mut self, record: &Record, inquiry: &Inquiry) -> io::Result<()> {
        let asking = questions::ask(inquiry, &mut self.printer, &mut self.answerer);
        if let Some(answers) = self.stopping.run_until_cancelled(asking).await {
            let _ = self.handle.op(Op::Respond { prompt: record.seq, answers: answers? }).await;
        }
        Ok(())
    }

    /// Names a flag whose promise the run has not kept. Such a run must not pass for a success.
    fn unmet_flag(&self) -> Option<&'static str> {
        let summary = &self.printer.summary;
        if self.flags.has_check && !summary.has_passed() {
            Some("--until")
        } else if self.flags.has_schema && summary.structured_answer().is_none() {
            Some("--output-schema")
        } else {
            None
        }
    }

    async fn finish(&mut self, ended: RunResult) -> Exit {
        if self.has_worked
            && let Some(text) = unmerged_work(&self.handle).await
        {
            self.printer.notice(&text);
        }
        let _ = self.handle.op(Op::Close).await;
        let flushed = self.printer.flush().await.map_err(RunError::Stdout);
        let exit = match flushed.and(ended) {
            Ok(Exit::Done) if self.answerer.refused > 0 => {
                self.printer.reason(&self.answerer.advice());
                Exit::Denied
            }
            Ok(Exit::Done) if let Some(flag) = self.unmet_flag() => {
                self.printer.reason(&format!(
                    "{flag} is not met, as this run has ended with no answer of the model's."
                ));
                Exit::Usage
            }
            Ok(exit) if self.answerer.refused > 0 => {
                self.printer.notice(&self.answerer.advice());
                exit
            }
            Ok(exit) => exit,
            Err(RunError::Session(refusal)) => return report(&mut self.printer, &refusal).await,
            Err(RunError::Stdout(cause)) => {
                let reason =
                    format!("stopped, as stdout takes no more: {cause}. Go on with --continue.");
                self.printer.reason(&reason);
                Exit::Error
            }
        };
        self.printer.finish(exit);
        let _ = self.printer.flush().await;
        exit
    }
}

async fn report(printer: &mut Printer, refusal: &Refusal) -> Exit {
    let exit = Exit::from(refusal);
    printer.failure(&refusal.message, exit);
    printer.reason(&refusal.message);
    printer.finish(exit);
    // The reason reaches stderr even if stdout is closed.
    let _ = printer.flush().await;
    exit
}

fn closed(message: &str) -> Refusal {
    Refusal::new(RefusalKind::Closed, message)
}
