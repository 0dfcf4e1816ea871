//! The event loop, which waits for a key, a record or a reply, and then draws.
//!
//! The loop blocks on the session only to catch up with a conversation that it opens, so no turn
//! can freeze the keyboard. Start reading at `App::serve`.

mod commands;
mod keys;
mod replies;
mod reviewing;
mod script;
mod view;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use biu_events::{
    CommandInfo, Delivery, Event, Op, Query, Refusal, RefusalKind, Reply, Request, Seq,
    SessionHandle, SessionId, Status, TurnEnd, Update,
};
use biu_headless::{Exit, Signals};
use futures::StreamExt;
use futures::stream::BoxStream;
use replies::{Purpose, Requests};
use rustix::process::Signal;
pub(crate) use script::Script;
pub use script::ScriptStep;
use tokio::signal::unix::{SignalKind, signal};

use crate::completion::Completions;
use crate::draft::as_message;
use crate::editor::{Editor, History, edit_outside};
use crate::feed::{Cue, Feed};
use crate::inquiry::InquiryBox;
use crate::permission::PermissionBox;
use crate::picker::Picker;
use crate::review::ReviewScreen;
use crate::terminal::{Terminal, stop_process};
use crate::theme::Theme;
use crate::transcript::{Cell, Scrollback, Tone};
use crate::{Ending, Tui};

/// The shortest time between two draws, except after input.
const FRAME: Duration = Duration::from_millis(16);
/// The user is notified of the end of a turn that took at least this long.
const LONG_TURN: Duration = Duration::from_secs(10);
/// How long the session gets, on exit, to stop its commands and run its last hooks.
const CLOSE_WAIT: Duration = Duration::from_secs(15);

pub(crate) struct App {
    options: Tui,
    handle: SessionHandle,
    updates: BoxStream<'static, Update>,
    requests: Requests,
    terminal: Terminal,
    theme: Theme,
    status: Status,
    status_line: Option<String>,
    commands: Vec<CommandInfo>,
    feed: Feed,
    editor: Editor,
    history: History,
    completions: Completions,
    picker: Option<Picker>,
    /// While the review is open, it has the whole screen and all keys.
    review: Option<ReviewScreen>,
    permission: Option<PermissionBox>,
    inquiry: Option<InquiryBox>,
    /// How many questions that were asked aside wait for their answers.
    asides: usize,
    /// The last prompt whose preview has been asked for.
    previewed: Seq,
    /// Whether the terminal has the focus. It stays false on a terminal that does not report focus.
    has_focus: bool,
    /// Whether the last key was Ctrl-X, which begins a two-key chord.
    is_in_chord: bool,
    pending_action: Option<LoopAction>,
    /// The conversation that the user wants to visit next, if they have left for one.
    next_visit: Option<SessionId>,
    script: Option<Script>,
}

/// An action that only the event loop can carry out. A handler leaves it in `App::pending_action`.
enum LoopAction {
    Leave(Exit),
    EditOutside,
}

impl App {
    pub(crate) async fn open(
        handle: SessionHandle,
        options: Tui,
        script: Option<Script>,
    ) -> Result<Self, Refusal> {
        let status = handle.status().await?;
        let project = status.cwd.display().to_string();
        Ok(Self {
            updates: handle.follow(Seq::FIRST),
            requests: Requests::new(handle.clone()),
            terminal: Terminal::open().map_err(lost_terminal)?,
            theme: commands::stored_theme(&options.folder),
            status_line: None,
            commands: Vec::new(),
            feed: Feed::new(&status, Scrollback::default()),
            editor: Editor::with_hint("Ask anything.  / commands  @ files  ! shell"),
            history: History::new(
                options.folder.join("history.jsonl"),
                project,
                options.is_logged,
                options.secrets.clone(),
            ),
            completions: Completions::default(),
            picker: None,
            review: None,
            next_visit: None,
            permission: None,
            inquiry: None,
            asides: 0,
            previewed: Seq::default(),
            has_focus: false,
            is_in_chord: false,
            pending_action: None,
            options,
            handle,
            status,
            script,
        })
    }

    pub(crate) async fn run(mut self, prompt: Option<String>) -> Result<Ending, Refusal> {
        let mut signals = Signals::catch().map_err(lost_terminal)?;
        self.greet().await;
        if let Some(prompt) = &prompt {
            self.editor.replace(prompt);
        }
        if self.options.picks_session {
            // A prompt waits in the draft until the conversation is chosen.
            self.requests.query(Query::Sessions, Purpose::Picker);
        } else if prompt.is_some() {
            self.submit(Delivery::Steer);
        }
        let exit = match self.serve(&mut signals).await {
            Ok(exit) => exit,
            // When the terminal hangs up, its I/O fails just before the signal arrives. So wait
            // briefly, and prefer the signal as the reason for the exit.
            Err(cause) => tokio::time::timeout(FRAME, signals.next())
                .await
                .map_err(|_| lost_terminal(cause))?,
        };
        tokio::select! {
            _ = tokio::time::timeout(CLOSE_WAIT, self.close()) => {}
            _ = signals.next() => {}
        }
        Ok(Ending { exit, next: self.next_visit })
    }

    async fn greet(&mut self) {
        let home = std::env::home_dir().unwrap_or_default();
        let place = self
            .status
            .cwd
            .strip_prefix(&home)
            .map_or(self.status.cwd.to_path_buf(), |below| Path::new("~").join(below));
        let greeting = format!(
            "biu {} in {} · /help lists the commands and keys",
            env!("CARGO_PKG_VERSION"),
            place.components().as_path().display()
        );
        self.feed.note(Tone::Quiet, &greeting);
        self.catch_up().await;
        for notice in self.status.notices.clone() {
            self.feed.note(Tone::Warning, &notice);
        }
        for draft in self.status.drafts.iter().rev() {
            self.editor.give_back(&as_message(draft));
        }
        if let Ok(Reply::Commands(table)) =
            self.handle.request(Request::Query(Query::Commands)).await
        {
            self.take_commands(table);
        }
        self.requests.refresh();
    }

    /// Applies the records of the conversation so far. Only its end is kept to be shown.
    async fn catch_up(&mut self) {
        while self.feed.is_catching_up() {
            match self.updates.next().await {
                Some(Update::Record(record)) => {
                    self.feed.apply(&record);
                }
                Some(Update::Halted { message }) => self.halt(&message),
                Some(_) => {}
                None => return,
            }
        }
    }

    /// Runs the event loop until the user leaves, a signal arrives or the session ends.
    async fn serve(&mut self, signals: &mut Signals) -> io::Result<Exit> {
        let mut suspensions = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
        // A remote session may already be waiting for an answer.
        self.follow_permission_prompt();
        self.follow_inquiry()?;
        // Draw before `Op::Prepare`, since the servers that it starts compete for the processor.
        self.draw()?;
        self.requests.op(Op::Prepare, Purpose::Quietly);
        let mut is_stale = false;
        let mut next_frame = Instant::now();
        loop {
            if is_stale && Instant::now() >= next_frame {
                self.draw()?;
                is_stale = false;
                next_frame = Instant::now() + FRAME;
            }
            let wake =
                [is_stale.then_some(next_frame), self.next_change()].into_iter().flatten().min();
            let is_paused = self.script.as_ref().is_some_and(|script| script.pause.is_some());
            tokio::select! {
                biased;
                exit = signals.next() => return Ok(exit),
                _ = suspensions.recv() => {
                    self.terminal.lend();
                    stop_process();
                }
                batch = self.terminal.input() => {
                    let (at, inputs) = batch.ok_or(io::ErrorKind::UnexpectedEof)?;
                    for input in inputs {
                        self.take_input(input, at)?;
                    }
                    next_frame = at;
                }
                Some((asked, reply)) = self.requests.next() => self.take_reply(asked, reply)?,
                update = self.updates.next(), if !is_paused => match update {
                    Some(update) => self.take_update(update).await?,
                    None => return Ok(Exit::Error),
                },
                () = tokio::time::sleep_until(wake.unwrap_or(next_frame).into()), if wake.is_some() => {}
            }
            is_stale = true;
            self.follow_script();
            self.release_held_key();
            let exit = match self.pending_action.take() {
                Some(LoopAction::Leave(exit)) => Some(exit),
                Some(LoopAction::EditOutside) => self.edit_outside(signals, &mut suspensions).await,
                None => None,
            };
            if let Some(exit) = exit {
                return Ok(exit);
            }
            if self.terminal.take()?
                && let Some(open) = &mut self.permission
            {
                // Keys typed while the terminal was lent arrive only now, and must not answer.
                open.note_hidden();
            }
        }
    }

    async fn take_update(&mut self, update: Update) -> io::Result<()> {
        match update {
            Update::Record(record) => {
                for cue in self.feed.apply(&record) {
                    self.take_cue(cue)?;
                }
                if let Event::TurnEnded { reason, message, .. } = &record.event {
                    let problem = message.as_deref().unwrap_or("It was interrupted.");
                    self.follow_turn_in_review((*reason != TurnEnd::Answered).then_some(problem));
                }
                if changes_status(&record.event) {
                    self.requests.refresh();
                }
            }
            Update::Output { call, text } => self.feed.running.add_output(call, &text),
            Update::Progress(progress) => self.feed.show_progress(progress),
            Update::Halted { message } => self.halt(&message),
            Update::StatusChanged { notices } => {
                for notice in &notices {
                    self.feed.note(Tone::Warning, notice);
                }
                self.requests.refresh();
            }
            Update::Restarted => {
                self.status = self.handle.status().await.map_err(io::Error::other)?;
                self.feed = Feed::new(&self.status, std::mem::take(&mut self.feed.scrollback));
                self.previewed = Seq::default();
                self.catch_up().await;
                self.requests.query(Query::Model, Purpose::Quietly);
            }
        }
        self.follow_permission_prompt();
        self.follow_inquiry()
    }

    fn take_cue(&mut self, cue: Cue) -> io::Result<()> {
        match cue {
            Cue::Unsent(text) => self.editor.give_back(&text),
            Cue::TurnEnded(time) if time >= LONG_TURN => self.notify("the turn has ended")?,
            Cue::TurnEnded(_) => {}
            // A picker must not take the keys from a user who has begun to type.
            Cue::Printed(output)
                if self.editor.is_empty() && self.picker.is_none() && self.review.is_none() =>
            {
                self.picker =
                    Picker::of_attempts(&output).or_else(|| Picker::of_unsure_changes(output));
            }
            Cue::Printed(_) => {}
            Cue::Step => {
                if let Some(script) = &mut self.script {
                    script.linger();
                }
            }
        }
        Ok(())
    }

    /// Closes a permission box whose prompt is no longer open, and requests the preview for a new
    /// prompt. The box opens when that preview arrives.
    fn follow_permission_prompt(&mut self) {
        let open = self.feed.transcript.prompt();
        self.permission.take_if(|shown| open.is_none_or(|open| open.seq != shown.question.seq));
        if let Some(open) = open.filter(|open| open.seq > self.previewed) {
            self.previewed = open.seq;
            self.requests
                .query(Query::Preview { call: open.call.id.clone() }, Purpose::Preview(open.seq));
        }
    }

    /// Opens or closes the inquiry box to match the session's open inquiry.
    fn follow_inquiry(&mut self) -> io::Result<()> {
        let open = self.feed.transcript.inquiry();
        if open.map(|open| open.seq) == self.inquiry.as_ref().map(|shown| shown.seq) {
            return Ok(());
        }
        self.inquiry = open.and_then(|open| InquiryBox::new(open.seq, open.inquiry.clone()));
        if self.inquiry.is_some() {
            self.picker = None;
            self.notify("a question waits for your answer")
        } else {
            Ok(())
        }
    }

    fn halt(&mut self, message: &str) {
        self.feed.abandon_turn();
        self.inquiry = None;
        self.feed.note(Tone::Error, message);
    }

    fn notify(&mut self, text: &'static str) -> io::Result<()> {
        if self.has_focus || self.script.is_some() { Ok(()) } else { self.terminal.notify(text) }
    }

    /// Edits the draft in the user's own editor. Ctrl-C and Ctrl-Z in that editor reach biu too,
    /// and do not end it. For any other signal, this returns the exit that the signal calls for.
    async fn edit_outside(
        &mut self,
        signals: &mut Signals,
        suspensions: &mut tokio::signal::unix::Signal,
    ) -> Option<Exit> {
        self.terminal.lend();
        let plan = self
            .permission
            .as_ref()
            .filter(|open| !open.is_explaining())
            .and_then(PermissionBox::plan);
        let is_plan = plan.is_some();
        let draft = plan.map(str::to_owned).unwrap_or_else(|| self.editor_in_use().whole());
        let mut editing = std::pin::pin!(edit_outside(&draft));
        let edited = loop {
            tokio::select! {
                biased;
                exit = signals.next() => if exit != Exit::Interrupted {
                    return Some(exit);
                },
                _ = suspensions.recv() => stop_process(),
                edited = &mut editing => break edited,
            }
        };
        match edited {
            Ok(text) if is_plan => self.take_edited_plan(text),
            Ok(text) => self.editor_in_use().replace(&text),
            Err(cause) => self.feed.note(Tone::Error, &format!("the text is as it was: {cause}")),
        }
        None
    }

    fn take_edited_plan(&mut self, plan: String) {
        let Some(open) = &mut self.permission else { return };
        if plan.trim().is_empty() {
            self.feed.note(Tone::Warning, "An empty plan cannot be approved, so it is as it was.");
        } else if open.plan().is_some_and(|earlier| earlier.trim() != plan.trim()) {
            self.feed.note(Tone::Quiet, "The plan as you have edited it:");
            self.feed.show_plan(&plan);
            open.set_plan(plan);
        }
    }

    /// Returns the inquiry's text field if that has the keyboard, and otherwise the draft.
    fn editor_in_use(&mut self) -> &mut Editor {
        let question = self.inquiry.as_mut().filter(|open| open.is_armed());
        question.and_then(InquiryBox::editor).unwrap_or(&mut self.editor)
    }

    /// Closes the session, and prints the records that it logs while closing. Errors are ignored,
    /// because the terminal may be gone by now.
    async fn close(&mut self) {
        self.close_review();
        if !self.editor.is_empty() {
            let _ = self.history.add(&self.editor.whole());
        }
        let _ = self.terminal.take().and_then(|_| self.print_finished());
        self.terminal.lend();
        let unmerged = biu_headless::unmerged_work(&self.handle).await;
        let _ = self.handle.op(Op::Close).await;
        while let Some(update) = self.updates.next().await {
            if let Update::Record(record) = update {
                self.feed.apply(&record);
            }
        }
        self.feed.scrollback.add(Cell::EndOfText);
        if let Some(text) = unmerged {
            self.feed.note(Tone::Warning, &text);
        }
        let logged = if self.options.is_logged { self.status.session.take() } else { None };
        if let Some(command) =
            self.options.way_back.take().or(logged.map(|id| format!("biu --resume {id}")))
        {
            self.feed.note(Tone::Quiet, &format!("To go on: {command}"));
        }
        let _ = self.print_finished();
    }
}

fn changes_status(event: &Event) -> bool {
    matches!(
        event,
        Event::TurnStarted
            | Event::UsageReported { .. }
            | Event::ContextCompacted { .. }
            | Event::ModeChanged { .. }
            | Event::SandboxChanged { .. }
            | Event::ModelSelected(_)
            | Event::WorktreeEntered { .. }
            | Event::WorktreeLeft
            | Event::TaskStarted { .. }
            | Event::TaskEnded { .. }
            | Event::TurnEnded { .. }
    )
}

fn lost_terminal(cause: io::Error) -> Refusal {
    Refusal::new(RefusalKind::Closed, format!("cannot use the terminal: {cause}. Try --headless."))
}
