//! Folds a session's records into what the page shows. A reload goes through the same code as a
//! live turn.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use biu_events::{CallId, CallKind, Event, Inquiry, MessageId, Progress, Record, Seq, Withdrawal};
use biu_replay::{Change, Cost, LiveOutput, OpenInquiry, Subagent, Tone, Transcript};
use serde_json::{Value, json};

use super::cells::{self, Cell, Cells, note};
use super::markdown::{self, Growing};
use super::undone::Undone;

const MAX_PLOTTED_TURNS: usize = 60;

pub(super) struct View {
    pub(super) last_seq: Seq,
    pub(super) transcript: Transcript,
    cells: Cells,
    /// The number and the kind of the cell that is being streamed.
    text: Option<(usize, &'static str)>,
    /// The cell number and the live output of each call that has not ended.
    calls: HashMap<CallId, (usize, LiveOutput)>,
    /// The progress of a running restore.
    progress: Option<Progress>,
    /// The user message that opened the current turn.
    message: Option<MessageId>,
    undone: Undone,
    /// The last record of the latest turn that has ended, and what went wrong in it.
    ended: Value,
    /// The cost of the whole conversation.
    total: Cost,
    /// The cost of the current turn.
    cost: Cost,
    /// The figures of the latest turns that used any tokens, for the page's plot.
    turns: VecDeque<Value>,
    turn_count: usize,
}

impl View {
    pub(super) fn new(cwd: &Path, first_cells: usize) -> Self {
        Self {
            last_seq: Seq::default(),
            transcript: Transcript::within(cwd),
            cells: Cells::new(first_cells),
            text: None,
            calls: HashMap::new(),
            progress: None,
            message: None,
            undone: Undone::default(),
            ended: Value::Null,
            total: Cost::default(),
            cost: Cost::default(),
            turns: VecDeque::new(),
            turn_count: 0,
        }
    }

    pub(super) fn cwd(&self) -> &Path {
        self.transcript.cwd()
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.last_seq = record.seq;
        self.cost.apply(record);
        self.total.apply(record);
        self.undone.apply(record);
        if let Event::PlanApproved { plan, .. } = &record.event {
            self.show_approved(plan);
        }
        if let (Event::UserMessage { uuid, .. }, None) = (&record.event, &record.agent) {
            self.message.get_or_insert_with(|| uuid.clone());
        }
        let agent =
            self.transcript.activity().subagent_of(record).map(|agent| agent.agent_type.clone());
        for change in self.transcript.apply(record) {
            if let Some(cell) = self.show(change, record, agent.clone()) {
                self.add(cell);
            }
        }
    }

    pub(super) fn add_output(&mut self, call: &CallId, text: &str) {
        let Some((_, output)) = self.calls.get_mut(call) else { return };
        output.add(text);
        let shown = output.shown();
        self.change_call(call, |cell| cell["output"] = shown.into());
    }

    /// Records a restore's progress. Progress that arrives after the end of its turn is dropped.
    pub(super) fn show_progress(&mut self, progress: Progress) {
        self.progress =
            if self.transcript.activity().turn().is_some() { Some(progress) } else { None };
    }

    pub(super) fn halt(&mut self, message: &str) {
        self.transcript.abandon_questions();
        self.add(note(Tone::Error, message));
    }

    /// Lifts the limit on the first patch's cells, and returns how many were left out.
    pub(super) fn finish_catching_up(&mut self) -> usize {
        self.cells.lift_limit()
    }

    pub(super) fn take_changed_cells(&mut self) -> Vec<Value> {
        self.cells.take_changed(|id| {
            self.text.is_some_and(|(open, _)| open == id)
                || self.calls.values().any(|(open, _)| *open == id)
        })
    }

    /// Returns the page's state other than its cells, as named parts.
    pub(super) fn state(&mut self) -> Vec<(&'static str, Value)> {
        let undone = json!(self.undone.messages());
        let redo = self.undone.redo();
        let queue = self
            .transcript
            .activity()
            .queue()
            .iter()
            .map(|it| json!({"uuid": it.uuid, "text": it.content}));
        let turns = self.turns.iter().cloned().chain(self.turn_so_far());
        let inquiry = self.transcript.inquiry().map(|OpenInquiry { seq, inquiry }| {
            let Inquiry { server, message, questions, .. } = inquiry;
            json!({"seq": seq, "server": server, "message": message, "questions": questions})
        });
        vec![
            ("agents", self.agents_at_work()),
            ("can_continue", self.transcript.can_continue().into()),
            ("inquiry", json!(inquiry)),
            ("progress", json!(self.progress.map(|progress| progress.to_string()))),
            ("queue", queue.collect()),
            ("turns", turns.collect()),
            ("undone", undone),
            ("redo", redo),
            ("ended", self.ended.clone()),
            ("todos", json!(self.transcript.open_todos())),
            ("tokens", json!(self.total.usage())),
        ]
    }

    fn agents_at_work(&self) -> Value {
        let activity = self.transcript.activity();
        let row = |agent: &Subagent| {
            let call = activity.calls().iter().rfind(|open| open.agent.as_ref() == Some(&agent.id));
            let doing = call.map(|open| {
                format!("{} {}", open.call.name, self.transcript.subject_of(&open.call))
            });
            json!({"id": agent.id, "name": agent.name(), "doing": doing})
        };
        activity.subagents().iter().map(row).collect()
    }

    /// Applies one change, and returns the cell to add for it, if any.
    fn show(&mut self, change: Change, record: &Record, agent: Option<String>) -> Option<Cell> {
        let told = self.transcript.note_for(&change);
        match change {
            Change::UserSaid { text, attachments } => {
                let uuid = if let Event::UserMessage { uuid, .. } = &record.event {
                    Some(uuid)
                } else {
                    None
                };
                return Some(cells::user(
                    text,
                    attachments.iter().map(|file| &*file.name).collect(),
                    uuid,
                ));
            }
            Change::Typed(text) => return Some(cells::user(text, Vec::new(), None)),
            Change::Streamed(text) => self.stream("reply", text),
            Change::Reasoned(text) => self.stream("reasoning", text),
            Change::Replied { is_cut: false, .. } => self.end_text(),
            Change::Printed(output) => {
                // The end of the turn shows any failure.
                return Some(Cell::Fixed(json!({"kind": "output", "sections": output.sections})));
            }
            Change::Called(call) if call.label.kind != CallKind::TaskList => {
                let id = self.add(Cell::Fixed(cells::call(&call, agent, &self.transcript)));
                self.calls.insert(call.id, (id, LiveOutput::default()));
            }
            Change::Started(call) => {
                self.change_call(call, |cell| cell["state"] = "running".into())
            }
            Change::CallEnded { call, outcome, output, elapsed } => {
                self.change_call(&call.id, |cell| cells::end_call(cell, outcome, output, elapsed));
                self.calls.remove(&call.id);
            }
            // Until a task list is done, it stays in view below the cells.
            Change::Planned(todos) if self.transcript.open_todos().is_empty() => {
                return Some(Cell::Fixed(json!({"kind": "tasks", "todos": todos})));
            }
            Change::FilesChanged(files) => {
                if let Some(uuid) = &self.message {
                    self.undone.add_button(uuid.clone(), record.seq);
                }
                return Some(cells::files(&files, self.message.as_ref(), self.cwd()));
            }
            Change::Withdrawn { message, cause } if cause != Withdrawal::User => {
                return Some(Cell::Fixed(
                    json!({"kind": "unsent", "uuid": message.uuid, "text": message.content}),
                ));
            }
            Change::TurnEnded { .. } => {
                self.ended =
                    json!({"seq": record.seq, "problem": told.as_ref().map(|note| &note.text)});
                self.end_turn();
            }
            _ => {}
        }
        told.map(|told| note(told.tone, &told.text))
    }

    /// Puts the plan into its call's cell as it was approved, since the user may have edited it.
    fn show_approved(&mut self, plan: &str) {
        let mut calls = self.transcript.activity().calls().iter();
        if let Some(call) =
            calls.find(|open| open.call.label.plan().is_some()).map(|open| open.call.id.clone())
        {
            self.change_call(&call, |cell| cell["plan"] = markdown::blocks(plan).into());
        }
    }

    fn add(&mut self, cell: Cell) -> usize {
        self.end_text();
        self.cells.add(cell)
    }

    fn stream(&mut self, kind: &'static str, piece: &str) {
        let id = match self.text {
            Some((id, open)) if open == kind => id,
            _ => self.add(Cell::Text(kind, Growing::default())),
        };
        self.text = Some((id, kind));
        if let Some(Cell::Text(_, text)) = self.cells.change(id) {
            text.push(piece);
        }
    }

    fn end_text(&mut self) {
        if let Some(Cell::Text(_, text)) =
            self.text.take().and_then(|(id, _)| self.cells.change(id))
        {
            text.start_over();
        }
    }

    fn change_call(&mut self, call: &CallId, change: impl FnOnce(&mut Value)) {
        if let Some(Cell::Fixed(cell)) =
            self.calls.get(call).and_then(|(id, _)| self.cells.change(*id))
        {
            change(cell);
        }
    }

    fn end_turn(&mut self) {
        self.end_text();
        self.progress = None;
        if let Some(turn) = self.turn_so_far() {
            self.turns.push_back(turn);
            self.turns.drain(..self.turns.len().saturating_sub(MAX_PLOTTED_TURNS));
            self.turn_count += 1;
        }
        self.message = None;
        self.cost = Cost::default();
        self.calls.clear();
    }

    fn turn_so_far(&self) -> Option<Value> {
        let usage = self.cost.usage();
        let spend = self.cost.spend();
        (usage.prompt() > 0).then(|| {
            let hit_rate = usage.cache_read as f64 / usage.prompt() as f64;
            json!({"number": self.turn_count + 1, "usd": spend.known, "cost": spend.to_string(), "hit_rate": hit_rate})
        })
    }
}
