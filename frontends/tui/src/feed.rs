//! Turns the session's records into cells, and into the state of the turn that the live area shows.
//! A resumed conversation goes through the same code as a live one.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use biu_events::{
    CallId, CallKind, CallLabel, CallOutcome, CommandOutput, Event, MessageId, Progress, Record,
    Seq, Status, StopReason, ToolCall, TurnEnd, Withdrawal,
};
use biu_replay::{Change, QueuedMessage, Subagent, Transcript};

use crate::draft::as_message;
use crate::transcript::{Call, Cell, Running, Scrollback, Tone, Voice};

pub(crate) struct Feed {
    pub(crate) scrollback: Scrollback,
    pub(crate) running: Running,
    pub(crate) turn: Option<RunningTurn>,
    pub(crate) last_reply: String,
    pub(crate) last_seq: Seq,
    pub(crate) transcript: Transcript,
    /// The last record that was logged before this feed was created. Later records are live.
    earlier_until: Seq,
    /// Whether a turn was running when this feed was created. If not, a turn that the earlier
    /// records leave open has died.
    is_still_running: bool,
    /// The messages that were queued in live records. Only these return to the draft when they are
    /// withdrawn.
    queued_since: HashSet<MessageId>,
    /// The withdrawn messages that are collected to return to the draft together.
    unsent: Vec<String>,
    has_offered_to_continue: bool,
}

/// What the live area shows of the running turn.
pub(crate) struct RunningTurn {
    pub(crate) started: Instant,
    /// The time at which a failed request will be sent again.
    pub(crate) retry_at: Option<Instant>,
    /// How far a restore has got.
    pub(crate) progress: Option<Progress>,
}

/// What a live record asks of the rest of the interface.
pub(crate) enum Cue {
    /// This text was withdrawn from the queue, and goes back to the draft.
    Unsent(String),
    /// A turn ended after this long, without being interrupted.
    TurnEnded(Duration),
    /// A command that ran as a turn has printed this.
    Printed(CommandOutput),
    /// A reply or a call is complete.
    Step,
}

impl Feed {
    pub(crate) fn new(status: &Status, scrollback: Scrollback) -> Self {
        Self {
            scrollback,
            running: Running::default(),
            turn: None,
            last_reply: String::new(),
            last_seq: Seq::default(),
            transcript: Transcript::within(&status.cwd),
            earlier_until: status.last_seq,
            is_still_running: status.turn_running,
            queued_since: HashSet::new(),
            unsent: Vec::new(),
            has_offered_to_continue: false,
        }
    }

    pub(crate) fn is_catching_up(&self) -> bool {
        self.last_seq < self.earlier_until
    }

    pub(crate) fn queue(&self) -> &[QueuedMessage] {
        if self.turn.is_some() { self.transcript.activity().queue() } else { &[] }
    }

    pub(crate) fn apply(&mut self, record: &Record) -> Vec<Cue> {
        let is_live = record.seq > self.earlier_until;
        let mut cues = Vec::new();
        self.last_seq = record.seq;
        self.follow_activity(record, is_live);
        let subagent = self.transcript.activity().subagent_of(record).cloned();
        for change in self.transcript.apply(record) {
            let cue = self.show(change, subagent.as_ref(), is_live);
            if is_live {
                cues.extend(cue);
            }
        }
        if !is_live {
            self.scrollback.keep_only_the_end();
        }
        if record.seq == self.earlier_until && !self.is_still_running {
            self.show_what_a_crash_cut_off(record);
            self.abandon_turn();
        }
        let is_idle_now = record.seq == self.earlier_until
            || (is_live && matches!(record.event, Event::TurnEnded { .. }));
        if is_idle_now
            && self.transcript.can_continue()
            && !std::mem::replace(&mut self.has_offered_to_continue, true)
        {
            self.note(Tone::Quiet, "/continue carries that work on.");
        }
        if matches!(record.event, Event::TurnContinued | Event::UserMessage { .. }) {
            self.has_offered_to_continue = false;
        }
        cues
    }

    /// Shows how the turn that the `last` record leaves open was cut off. The log says so only once the
    /// resumed session changes something.
    fn show_what_a_crash_cut_off(&mut self, last: &Record) {
        self.scrollback.add(Cell::EndOfText);
        for (agent, event) in self.transcript.closing_of_crashed_turn() {
            let record = Record { seq: last.seq, ts: last.ts, agent, event };
            let subagent = self.transcript.activity().subagent_of(&record).cloned();
            for change in self.transcript.apply(&record) {
                self.show(change, subagent.as_ref(), false);
            }
        }
    }

    /// Ends a turn whose end the log does not record, as after a crash.
    pub(crate) fn abandon_turn(&mut self) {
        self.scrollback.add(Cell::EndOfText);
        self.turn = None;
        self.running = Running::default();
        self.transcript.abandon_questions();
        self.earlier_until = self.earlier_until.min(self.last_seq);
    }

    fn follow_activity(&mut self, record: &Record, is_live: bool) {
        let is_main = record.agent.is_none();
        match &record.event {
            Event::TurnStarted if is_main => {
                self.turn =
                    Some(RunningTurn { started: Instant::now(), retry_at: None, progress: None })
            }
            // The text stays open, because the next reply continues it in mid-sentence.
            Event::ModelReplied { stop: StopReason::OutputLimit, .. } => {}
            Event::ModelReplied { .. } | Event::RequestFailed { .. } | Event::TurnEnded { .. }
                if is_main =>
            {
                self.scrollback.add(Cell::EndOfText);
            }
            Event::MessageQueued { uuid, .. } if is_live => {
                self.queued_since.insert(uuid.clone());
            }
            Event::ToolStarted { call } => {
                let activity = self.transcript.activity();
                if let Some(open) = activity.call(call) {
                    let parent = activity
                        .subagent_of(record)
                        .and_then(|agent| self.running.row_of(&agent.id));
                    self.running.start(&open.call, parent.as_ref(), &self.transcript);
                }
            }
            Event::AgentStarted { call, agent_type, description, manner }
                if let Some(agent) = &record.agent =>
            {
                let mut row = call.clone();
                // A subagent that no call waits for has a row of its own.
                if manner.background || self.transcript.activity().call(call).is_none() {
                    row = CallId::new(agent.as_str());
                    let label = CallLabel::new(
                        CallKind::Subagent,
                        if description.is_empty() { agent_type } else { description },
                    );
                    let stand_in =
                        ToolCall::new(row.clone(), "Agent", String::new()).labelled(label);
                    self.running.start(&stand_in, None, &self.transcript);
                }
                self.running.set_agent(&row, Some(agent));
            }
            Event::AgentEnded { .. } if let Some(agent) = &record.agent => {
                self.running.end(&CallId::new(agent.as_str()));
            }
            _ => {}
        }
    }

    fn show(&mut self, change: Change, subagent: Option<&Subagent>, is_live: bool) -> Option<Cue> {
        // A command that has just cleared or rewound the conversation says so itself.
        let is_told = is_live && matches!(change, Change::Cleared | Change::Rewound);
        if !is_told && let Some(note) = self.transcript.note_for(&change) {
            self.note(note.tone, &note.text);
        }
        match change {
            Change::UserSaid { text, attachments } => {
                let attached = attachments.iter().map(|file| file.name.clone()).collect();
                self.scrollback.add(Cell::User { text: text.to_owned(), attached });
            }
            Change::Streamed(text) => {
                self.scrollback.add(Cell::Streamed(Voice::Reply, text.to_owned()));
            }
            Change::Reasoned(text) => {
                self.scrollback.add(Cell::Streamed(Voice::Reasoning, text.to_owned()))
            }
            Change::Replied { text, .. } => {
                self.last_reply = text;
                return Some(Cue::Step);
            }
            Change::Asked { call, .. } => self.show_plan_of(&call),
            Change::Typed(text) => self.scrollback.add(Cell::typed(text)),
            Change::Printed(output) => {
                // The end of the turn shows the failure.
                self.scrollback
                    .add(Cell::Output(CommandOutput { failure: None, ..output.clone() }));
                return Some(Cue::Printed(output.clone()));
            }
            Change::CallEnded { call, outcome, output, elapsed } => {
                let tally = self.running.end(&call.id);
                let cell =
                    Call::new(&call, outcome, output, elapsed, &self.transcript).with_tally(tally);
                let cell = match subagent {
                    Some(agent) => cell.by_subagent(&agent.id),
                    // The task list itself is shown instead.
                    None if call.label.kind == CallKind::TaskList && outcome == CallOutcome::Ok => {
                        None
                    }
                    None => Some(cell),
                };
                if let Some(cell) = cell {
                    self.scrollback.add(Cell::Call(cell));
                }
                return Some(Cue::Step);
            }
            // Until a task list is done, it stays in the live area.
            Change::Planned(todos) if self.transcript.open_todos().is_empty() => {
                self.scrollback.add(Cell::Tasks(todos.to_vec()))
            }
            Change::Retrying { wait, .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.retry_at = Some(Instant::now() + wait);
                }
            }
            Change::Withdrawn { message, cause } if self.queued_since.remove(&message.uuid) => {
                self.unsent.push(if message.is_command {
                    message.content
                } else {
                    as_message(&message.content)
                });
                // A turn that stops gives back all of its queue, which must keep its order.
                let is_last = cause != Withdrawal::TurnStopped
                    || self.transcript.activity().queue().is_empty();
                return is_last.then(|| Cue::Unsent(std::mem::take(&mut self.unsent).join("\n")));
            }
            Change::TurnEnded { reason, .. } => return self.end_turn(reason),
            _ => {}
        }
        None
    }

    /// Shows the plan that a call proposes as if it were a reply, unless the last reply was that
    /// same text.
    fn show_plan_of(&mut self, call: &ToolCall) {
        if let Some(plan) = call.label.plan().filter(|plan| *plan != self.last_reply) {
            self.show_plan(plan);
        }
    }

    pub(crate) fn show_plan(&mut self, plan: &str) {
        self.scrollback.add(Cell::Streamed(Voice::Reply, plan.to_owned()));
        self.scrollback.add(Cell::EndOfText);
        plan.clone_into(&mut self.last_reply);
    }

    fn end_turn(&mut self, reason: TurnEnd) -> Option<Cue> {
        self.running = Running::default();
        let turn = self.turn.take()?;
        if reason == TurnEnd::Interrupted {
            return None;
        }
        Some(Cue::TurnEnded(turn.started.elapsed()))
    }

    pub(crate) fn show_progress(&mut self, progress: Progress) {
        if let Some(turn) = &mut self.turn {
            turn.progress = Some(progress);
        }
    }

    pub(crate) fn note(&mut self, tone: Tone, text: &str) {
        self.scrollback.add(Cell::Note(tone, text.to_owned()));
    }
}
