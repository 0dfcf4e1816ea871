//! What reaches stdout and stderr, in each format.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use biu_events::{
    CallOutcome, CommandOutput, Progress, Record, Section, SessionId, ToolCall, ToolOutput,
};
use biu_replay::agui::{AgUi, AgUiEvent, permission_ask};
use biu_replay::{Change, inert};
use serde::Serialize;
use serde_json::json;

use crate::Exit;
use crate::stdio::{Outbox, Stream};
use crate::summary::Summary;
use crate::terminal::{copy_request, render};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const NARRATED_LINES: usize = 12;
const NARRATED_COLUMNS: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Prints each reply once, and nothing else.
    Plain,
    /// Prints AG-UI events, one to a line.
    Json,
    /// Prints one JSON object at the end, with the answer and the facts of the run.
    Summary { has_schema: bool },
    /// Prints the answer at the end, which is JSON that fits a schema.
    Structured,
    /// Prints the whole conversation, calls and results included.
    Narrated,
}

/// Queues the output of a run. Nothing is written until [`Printer::flush`].
pub(crate) struct Printer {
    format: Format,
    is_terminal: bool,
    agui: AgUi,
    pub(crate) summary: Summary,
    outbox: Outbox,
    /// Whether the text on stdout so far lacks its final newline.
    is_line_open: bool,
    last_progress: Option<Instant>,
}

impl Printer {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            is_terminal: io::stdout().is_terminal(),
            agui: AgUi::default(),
            summary: Summary::new(),
            outbox: Outbox::default(),
            is_line_open: false,
            last_progress: None,
        }
    }

    /// `denied` is the number of prompts that the `deny` policy has refused so far.
    pub(crate) fn record(&mut self, record: &Record, denied: usize) {
        self.summary.record(record);
        if self.format == Format::Json {
            for mut event in self.agui.apply(record) {
                if denied > 0 {
                    event.event.note_denials(denied);
                }
                self.json(&event);
            }
        }
    }

    pub(crate) fn change(&mut self, change: &Change) {
        let is_narrated = self.format == Format::Narrated;
        self.summary.change(change);
        match change {
            _ if !matches!(self.format, Format::Plain | Format::Narrated) => {}
            // A pipe cannot take back what a retry replaces, so it gets each reply when it is whole.
            Change::Streamed(text) if self.is_terminal => self.text(text),
            Change::Replied { text, is_cut } => {
                if !self.is_terminal {
                    self.text(text);
                }
                if !is_cut {
                    self.end_line();
                }
            }
            Change::Printed(output) => self.text(&render(output)),
            Change::Discarded if self.is_terminal => self.end_line(),
            Change::TurnEnded { .. } => self.end_line(),
            Change::UserSaid { text, .. } if is_narrated => self.text(&format!("\n> {text}\n\n")),
            Change::CallEnded { call, outcome, output, .. } if is_narrated => {
                self.narrate(call, *outcome, output)
            }
            Change::CallEnded { call, outcome, .. } if io::stderr().is_terminal() => {
                self.notice(&heading(call, *outcome));
            }
            _ => {}
        }
    }

    /// Prints the `PERMISSION_ASK` line, which is the only one that is not AG-UI. The `stdin-json`
    /// policy then waits for an answer.
    pub(crate) fn prompt(
        &mut self,
        record: &Record,
        call: &ToolCall,
        prompt: &biu_events::PermissionPrompt,
    ) {
        let id = format!("ask-{}", record.seq);
        let mut line = json!({"type": "PERMISSION_ASK", "id": id, "ts": record.ts});
        if let (Some(line), Some(ask)) =
            (line.as_object_mut(), permission_ask(call, prompt).as_object_mut())
        {
            line.append(ask);
        }
        self.end_line();
        self.json(&line);
    }

    /// Prints the output of a slash command that needed no turn.
    pub(crate) fn command(&mut self, session: Option<SessionId>, output: &CommandOutput) {
        if let Format::Summary { .. } = self.format {
            return self.summary.printed(output);
        } else if self.format != Format::Json {
            for section in &output.sections {
                if self.is_terminal
                    && let Section::Copy { text } = section
                {
                    self.outbox.push(Stream::Out, copy_request(text).as_bytes());
                }
            }
            self.text(&render(output));
            return;
        }
        let thread_id = session.map(|id| id.to_string()).unwrap_or_default();
        for event in AgUi::new(thread_id).command_run(output) {
            self.json(&event);
        }
    }

    /// Shows a slash command that a replay repeats, as if the user had typed it.
    pub(crate) fn typed(&mut self, command: &str) {
        self.change(&Change::UserSaid { text: command, attachments: &[] });
    }

    pub(crate) fn notice(&mut self, text: &str) {
        self.outbox.push(Stream::Err, format!("[biu] {}\n", inert(text)).as_bytes());
    }

    /// Shows progress at most once a second, and only if stderr is a terminal.
    pub(crate) fn progress(&mut self, progress: Progress) {
        let is_due = self.last_progress.is_none_or(|last| last.elapsed() >= PROGRESS_INTERVAL);
        if is_due && io::stderr().is_terminal() {
            self.last_progress = Some(Instant::now());
            self.notice(&progress.to_string());
        }
    }

    /// Prints the reason for an exit code that is not 0.
    pub(crate) fn reason(&mut self, text: &str) {
        self.summary.error = Some(text.to_owned());
        self.outbox.push(Stream::Err, format!("biu: {}\n", inert(text)).as_bytes());
    }

    /// Reports a run that a signal stopped before its turn began.
    pub(crate) fn cancelled(&mut self) {
        if self.format == Format::Json {
            for event in AgUi::default().cancelled_run() {
                self.json(&event);
            }
        }
    }

    /// Closes the output after a failure that is not in the log.
    pub(crate) fn failure(&mut self, message: &str, exit: Exit) {
        match self.format {
            Format::Json => self.json(&AgUiEvent::error(
                message,
                if exit == Exit::Usage { "usage" } else { "error" },
            )),
            Format::Plain | Format::Narrated | Format::Summary { .. } | Format::Structured => {
                self.end_line()
            }
        }
    }

    /// Prints what the format has kept for the end of the run.
    pub(crate) fn finish(&mut self, exit: Exit) {
        match self.format {
            Format::Summary { has_schema } => self.json(&self.summary.to_json(exit, has_schema)),
            Format::Structured if let Some(answer) = self.summary.structured_answer() => {
                self.outbox.push(Stream::Out, format!("{answer}\n").as_bytes())
            }
            _ => {}
        }
    }

    /// Prints text that is no part of the conversation. It goes to stdout when narrating, and
    /// otherwise to stderr.
    pub(crate) fn report(&mut self, text: &str) {
        match self.format {
            Format::Narrated => self.text(&format!("{text}\n")),
            _ => self.notice(text.trim_start()),
        }
    }

    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        self.outbox.flush().await
    }

    fn narrate(&mut self, call: &ToolCall, outcome: CallOutcome, output: &ToolOutput) {
        self.text(&format!("* {}\n", heading(call, outcome)));
        let mut lines = output.text.lines();
        for line in lines.by_ref().take(NARRATED_LINES) {
            self.text(&format!("    {line:.NARRATED_COLUMNS$}\n"));
        }
        match lines.count() {
            0 => self.text("\n"),
            more => self.text(&format!("    … {more} more lines\n\n")),
        }
    }

    fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_line_open = !text.ends_with('\n');
        }
        if self.is_terminal {
            self.outbox.push(Stream::Out, inert(text).as_bytes());
        } else {
            self.outbox.push(Stream::Out, text.as_bytes());
        }
    }

    fn end_line(&mut self) {
        if self.is_line_open {
            self.text("\n");
        }
    }

    fn json(&mut self, value: &impl Serialize) {
        let line = serde_json::to_string(value).expect("an event is valid JSON") + "\n";
        self.outbox.push(Stream::Out, line.as_bytes());
    }
}

fn heading(call: &ToolCall, outcome: CallOutcome) -> String {
    match outcome.problem() {
        Some(problem) => format!("{} {problem}", call.summary()),
        None => call.summary(),
    }
}
