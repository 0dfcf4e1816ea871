//! The conversation on its way to the scrollback: cells wait here, and leave as rows.

mod calls;
mod cells;
mod running;

use std::collections::VecDeque;

use biu_events::BlobId;
pub(crate) use calls::{Call, diff_style};
pub(crate) use cells::{Cell, Tone};
pub(crate) use running::Running;

use crate::markdown::{Markdown, dimmed};
use crate::text::{Row, counted, span};
use crate::theme::{BOLD, Look, PLAIN};

/// Of a resumed conversation, only this many of the last cells are shown.
const MAX_EARLIER_CELLS: usize = 400;
const MAX_FOLDED: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Voice {
    Reply,
    Reasoning,
}

/// All of something that is shown only in part.
#[derive(Clone)]
pub(crate) struct Whole {
    pub(crate) title: String,
    pub(crate) text: String,
    pub(crate) is_diff: bool,
    /// Holds more than `text`.
    pub(crate) blob: Option<BlobId>,
}

impl Whole {
    /// The terminal wraps them, so that they can be copied.
    fn rows(&self, look: Look) -> Vec<Row> {
        let row =
            |line| span(line, if self.is_diff { diff_style(line, look) } else { PLAIN }).into();
        let title = self.title.lines().map(|line| span(line, BOLD).into());
        title.chain(self.text.lines().map(row)).collect()
    }
}

#[derive(Default)]
pub(crate) struct Scrollback {
    waiting: VecDeque<Cell>,
    left_out: usize,
    markdown: Markdown,
    voice: Option<Voice>,
    /// Oldest first.
    folded: VecDeque<Whole>,
    /// A blank row is owed before whatever comes next.
    owes_gap: bool,
    /// The last cell was a call on one row, which another call may follow directly.
    is_after_short_call: bool,
}

impl Scrollback {
    pub(crate) fn add(&mut self, cell: Cell) {
        match (self.waiting.back_mut(), cell) {
            (Some(Cell::Streamed(earlier, text)), Cell::Streamed(voice, more))
                if *earlier == voice =>
            {
                *text += &more
            }
            (_, cell) => self.waiting.push_back(cell),
        }
    }

    /// For a history that nobody would scroll through.
    pub(crate) fn keep_only_the_end(&mut self) {
        while self.waiting.len() > MAX_EARLIER_CELLS {
            let cell = self.waiting.pop_front();
            self.left_out += usize::from(matches!(cell, Some(Cell::User { .. })));
        }
    }

    /// The latest that has not been opened yet.
    pub(crate) fn take_folded(&mut self) -> Option<Whole> {
        self.folded.pop_back()
    }

    pub(crate) fn take_finished(&mut self, look: Look) -> Vec<Row> {
        if let count @ 1.. = std::mem::take(&mut self.left_out) {
            let text = format!(
                "This starts {} into the conversation. /export writes all of it.",
                counted(count, "message")
            );
            self.waiting.push_front(Cell::Note(Tone::Quiet, text));
        }
        let mut rows = Vec::new();
        while let Some(cell) = self.waiting.pop_front() {
            match cell {
                Cell::Streamed(voice, text) => {
                    if self.voice != Some(voice) {
                        self.end_text(look, &mut rows);
                        (self.voice, self.owes_gap) = (Some(voice), true);
                    }
                    let released = self.markdown.push(&text, look);
                    self.release(released, &mut rows);
                }
                Cell::EndOfText => self.end_text(look, &mut rows),
                cell => self.print(cell, look, &mut rows),
            }
        }
        rows
    }

    /// The end of the reply that is still arriving.
    pub(crate) fn unfinished(&self, look: Look) -> Vec<Row> {
        let rows = self.markdown.unfinished(look);
        let gap = (self.owes_gap && !rows.is_empty()).then(Row::default);
        gap.into_iter().chain(rows.into_iter().map(|row| self.voiced(row))).collect()
    }

    pub(crate) fn is_after_short_call(&self) -> bool {
        self.is_after_short_call
    }

    fn end_text(&mut self, look: Look, rows: &mut Vec<Row>) {
        let released = self.markdown.finish(look);
        self.release(released, rows);
        self.voice = None;
    }

    /// Blank rows wait for what follows them, so that there are never two, and none at the end.
    fn release(&mut self, released: Vec<Row>, rows: &mut Vec<Row>) {
        for row in released {
            if row.spans.is_empty() {
                self.owes_gap = true;
                continue;
            }
            rows.extend(std::mem::take(&mut self.owes_gap).then(Row::default));
            rows.push(self.voiced(row));
            self.is_after_short_call = false;
        }
    }

    fn voiced(&self, row: Row) -> Row {
        if self.voice == Some(Voice::Reasoning) { dimmed(row) } else { row }
    }

    fn print(&mut self, cell: Cell, look: Look, rows: &mut Vec<Row>) {
        let is_call = matches!(cell, Cell::Call(_));
        let is_attached = cell.is_attached() || (is_call && self.is_after_short_call);
        let (own, whole) = cell.rows(look);
        rows.extend((!is_attached && !own.is_empty()).then(Row::default));
        (self.is_after_short_call, self.owes_gap) = (is_call && own.len() == 1, true);
        rows.extend(own);
        self.folded.extend(whole);
        self.folded.drain(..self.folded.len().saturating_sub(MAX_FOLDED));
    }
}
