//! Tracks the requests that await a reply from the session, and acts on each reply.

use std::io;

use biu_events::{
    CommandOutput, Op, Preview, Query, Refusal, RefusalKind, Reply, Request, Section, Seq,
    SessionHandle,
};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::App;
use super::reviewing::ReviewStep;
use crate::completion::Word;
use crate::permission::PermissionBox;
use crate::picker::Picker;
use crate::transcript::{Cell, FullText, Tone};

/// Why a request was made, which decides what is done with its reply.
pub(super) enum Purpose {
    /// A message or a shell command. Its text goes back to the draft if it is refused.
    Sending(String),
    /// A slash command. It holds the typed text if that has not been shown yet.
    Command(Option<String>),
    Palette,
    /// A question that is asked aside, as it was typed. It is shown with its answer.
    Aside(String),
    Review(ReviewStep),
    /// The conversations are needed to find the one that this word names.
    Visit(String),
    /// The conversations that have the words of this filter are needed for the picker.
    Search(String),
    /// A request of which only a failure is shown.
    Quietly,
    Refresh(Gauge),
    Paths(Word),
    Preview(Seq),
    Picker,
    RewindPlan,
    FullText(FullText),
}

/// A value on the status bar that must be queried again whenever it may have changed.
#[derive(Clone, Copy)]
pub(super) enum Gauge {
    Status,
    StatusLine,
}

/// The state of a gauge's query. At most one query for each gauge is pending.
#[derive(Clone, Copy, Default, PartialEq)]
enum Freshness {
    #[default]
    Known,
    Pending,
    /// The value may have changed since the pending query was sent, so another must follow.
    Overtaken,
}

type Answered = (Purpose, Result<Reply, Refusal>);

/// The pending requests. They reach the session in the order in which they were made.
pub(super) struct Requests {
    handle: SessionHandle,
    pending: FuturesUnordered<BoxFuture<'static, Answered>>,
    status: Freshness,
    status_line: Freshness,
}

impl Requests {
    pub(super) fn new(handle: SessionHandle) -> Self {
        Self {
            handle,
            pending: FuturesUnordered::new(),
            status: Freshness::Known,
            status_line: Freshness::Known,
        }
    }

    pub(super) fn op(&mut self, op: Op, asked: Purpose) {
        self.send(Request::Op(op), asked);
    }

    pub(super) fn query(&mut self, query: Query, asked: Purpose) {
        self.send(Request::Query(query), asked);
    }

    pub(super) fn refresh(&mut self) {
        self.read(Gauge::Status);
        self.read(Gauge::StatusLine);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub(super) async fn next(&mut self) -> Option<Answered> {
        let (asked, reply) = self.pending.next().await?;
        if let Purpose::Refresh(gauge) = asked
            && std::mem::take(self.freshness(gauge)) == Freshness::Overtaken
        {
            self.read(gauge);
        }
        Some((asked, reply))
    }

    fn freshness(&mut self, gauge: Gauge) -> &mut Freshness {
        match gauge {
            Gauge::Status => &mut self.status,
            Gauge::StatusLine => &mut self.status_line,
        }
    }

    fn read(&mut self, gauge: Gauge) {
        let freshness = self.freshness(gauge);
        if *freshness != Freshness::Known {
            *freshness = Freshness::Overtaken;
            return;
        }
        *freshness = Freshness::Pending;
        let query = match gauge {
            Gauge::Status => Query::Status,
            Gauge::StatusLine => Query::StatusLine,
        };
        self.query(query, Purpose::Refresh(gauge));
    }

    fn send(&mut self, request: Request, asked: Purpose) {
        let handle = self.handle.clone();
        self.pending.push(async move { (asked, handle.request(request).await) }.boxed());
    }
}

impl App {
    pub(super) fn take_reply(
        &mut self,
        asked: Purpose,
        reply: Result<Reply, Refusal>,
    ) -> io::Result<()> {
        if matches!(asked, Purpose::Command(_) | Purpose::Aside(_) | Purpose::Quietly) {
            self.requests.refresh();
        }
        // A command that opens a turn is shown by that turn's records. Any other is shown here.
        if let (Purpose::Command(Some(typed)), Ok(Reply::Command(_)) | Err(_)) = (&asked, &reply) {
            self.feed.scrollback.add(Cell::typed(typed));
        }
        match (asked, reply) {
            (_, Ok(Reply::Status(status))) => self.status = *status,
            (_, Ok(Reply::StatusLine(text))) => {
                // Asking again at once does not spin, because the session delays each answer until
                // the script may run again.
                if text.is_some() {
                    self.requests.read(Gauge::StatusLine);
                }
                self.status_line = text;
            }
            (_, Ok(Reply::Commands(table))) => self.take_commands(table),
            (Purpose::Paths(word), Ok(Reply::Paths(paths))) => {
                self.completions.offer_paths(&word, paths)
            }
            (Purpose::Preview(seq), reply) => self.open_permission_box(seq, reply.ok())?,
            (Purpose::Picker, Ok(reply)) => self.open_picker(reply)?,
            (Purpose::RewindPlan, Ok(Reply::Command(output))) => {
                self.picker = Picker::of_rewind(output)
            }
            (Purpose::FullText(mut whole), reply) => {
                // Without the blob there is still what the model saw.
                if let Ok(Reply::Blob(bytes)) = reply {
                    whole.text = String::from_utf8_lossy(&bytes).into_owned();
                }
                self.feed.scrollback.add(Cell::FullText(whole));
            }
            (Purpose::Review(step), reply) => self.take_review_reply(step, reply),
            (Purpose::Visit(word), Ok(Reply::Sessions(sessions))) => {
                self.leave_for(&word, sessions)
            }
            (Purpose::Search(filter), reply) => {
                let matches = if let Ok(Reply::SessionMatches(matches)) = reply {
                    matches
                } else {
                    Vec::new()
                };
                if let Some(picker) = &mut self.picker {
                    picker.take_matches(filter, matches);
                }
                self.search_for_picker();
            }
            (Purpose::Aside(typed), reply) => {
                self.asides -= 1;
                self.feed.scrollback.add(Cell::typed(&typed));
                match reply {
                    Ok(Reply::Command(output)) => self.print_output(output)?,
                    Ok(_) => {}
                    Err(refusal) => self.feed.note(Tone::Error, &refusal.message),
                }
            }
            (Purpose::Command(_), Ok(Reply::Command(output))) => {
                if let Some(picker) = Picker::of_attempts(&output) {
                    self.picker = Some(picker);
                }
                self.print_output(output)?
            }
            (_, Ok(Reply::TurnStarted { turn, .. } | Reply::WorkStarted { turn })) => {
                if let Some(script) = &mut self.script {
                    script.awaited = turn;
                }
            }
            // A stale request, such as an interrupt that came as the turn ended, is no failure.
            (Purpose::Quietly, Err(Refusal { kind: RefusalKind::Stale, .. })) | (_, Ok(_)) => {}
            // A lost connection is reported once, by an update.
            (Purpose::Refresh(_), Err(Refusal { kind: RefusalKind::Unreachable, .. })) => {}
            (asked, Err(refusal)) => {
                if refusal.kind == RefusalKind::Unreachable
                    && let Some(open) = &mut self.permission
                {
                    open.note_answer_lost();
                }
                if let Purpose::Sending(draft) = asked {
                    self.editor.give_back(&draft);
                }
                self.feed.note(Tone::Error, &refusal.message);
            }
        }
        Ok(())
    }

    /// Searches the conversations for the picker's filter, if it needs that and no search is under way.
    pub(super) fn search_for_picker(&mut self) {
        if let Some(text) = self.picker.as_mut().and_then(Picker::next_search) {
            self.requests
                .query(Query::SearchSessions { text: text.clone() }, Purpose::Search(text));
        }
    }

    fn print_output(&mut self, output: CommandOutput) -> io::Result<()> {
        for section in &output.sections {
            if let Section::Copy { text } = section {
                self.terminal.copy(text)?;
            }
        }
        self.feed.scrollback.add(Cell::Output(output));
        Ok(())
    }

    fn open_permission_box(&mut self, seq: Seq, reply: Option<Reply>) -> io::Result<()> {
        let Some(question) = self.feed.transcript.prompt().cloned().filter(|open| open.seq == seq)
        else {
            return Ok(());
        };
        let preview = match reply {
            Some(Reply::Preview(preview)) => preview,
            _ => Preview { subject: question.call.arguments.clone(), diff: None },
        };
        self.permission = Some(PermissionBox::new(question, preview, &self.status.cwd));
        self.picker = None;
        self.notify("a call waits for your answer")
    }

    fn open_picker(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Sessions(sessions) if sessions.is_empty() => {
                self.feed.note(Tone::Quiet, "This project has no sessions yet.")
            }
            Reply::Sessions(sessions) => {
                self.picker = Some(Picker::of_sessions(sessions, self.status.session.as_ref()))
            }
            Reply::Models(models) => {
                let current = self.status.model.as_ref().map(|choice| &*choice.model);
                self.picker = Some(Picker::of_models(models, current));
            }
            Reply::Command(output)
                if matches!(output.sections.last(), Some(Section::Attempts { .. })) =>
            {
                self.picker = Picker::of_attempts(&output);
            }
            Reply::Command(mut output) => match output.sections.pop() {
                Some(Section::Checkpoints { checkpoints }) => {
                    self.picker = Some(Picker::of_checkpoints(checkpoints))
                }
                last => {
                    output.sections.extend(last);
                    self.print_output(output)?;
                }
            },
            _ => {}
        }
        Ok(())
    }
}
