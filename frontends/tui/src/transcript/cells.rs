//! The cells that make up the transcript, and how each kind is rendered.

use biu_events::{CommandOutput, Section, Todo, TodoStatus};
pub(crate) use biu_replay::Tone;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::{Call, FullText, Voice};
use crate::text::{Row, clean, counted, fit, marked, padded, span, wrap};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};

const MAX_MESSAGE_LINES: usize = 12;
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_NOTE_BYTES: usize = 4000;
const COLUMN_GAP: usize = 2;

pub(crate) enum Cell {
    /// A message or a command from the user, with the names of its attached files.
    User {
        text: String,
        attached: Vec<String>,
    },
    Streamed(Voice, String),
    /// Ends the streamed text before it, which makes that text's last rows final.
    EndOfText,
    Call(Call),
    Tasks(Vec<Todo>),
    Note(Tone, String),
    Output(CommandOutput),
    FullText(FullText),
}

impl Cell {
    pub(crate) fn typed(text: &str) -> Self {
        Self::User { text: text.to_owned(), attached: Vec::new() }
    }

    /// Returns whether the cell follows the one before it without a blank row.
    pub(super) fn is_attached(&self) -> bool {
        matches!(self, Self::Output(_))
    }

    /// Returns the cell's rows, and its full text if the rows leave something out.
    pub(super) fn rows(self, has_syntax: bool, look: Look) -> (Vec<Row>, Option<FullText>) {
        match self {
            Self::User { text, attached } => message(text, &attached, look),
            Self::Call(call) => call.rows(has_syntax, look),
            Self::Tasks(todos) => (tasks(&todos, look), None),
            Self::Note(tone, text) => (note(tone, &text, look), None),
            Self::Output(output) => (command_output(&output, look), None),
            Self::FullText(whole) => (whole.rows(look), None),
            Self::Streamed(..) | Self::EndOfText => (Vec::new(), None),
        }
    }
}

pub(super) fn fold_mark(lines: usize) -> Span<'static> {
    let more = if lines == 0 { "more".to_owned() } else { counted(lines, "more line") };
    span(&format!("… {more} (ctrl-o)"), DIM)
}

fn message(text: String, attached: &[String], look: Look) -> (Vec<Row>, Option<FullText>) {
    let all = text.trim_end();
    let lines_end =
        all.match_indices('\n').nth(MAX_MESSAGE_LINES - 1).map_or(all.len(), |(at, _)| at);
    let (shown, hidden) = all.split_at(all.floor_char_boundary(lines_end.min(MAX_MESSAGE_BYTES)));
    let mut rows = marked(span("› ", look.style(Role::Accent).bold()), shown, BOLD, look.width);
    let is_folded = !hidden.is_empty();
    if is_folded {
        rows.push(Row::from(vec![Span::raw("  "), fold_mark(hidden.matches('\n').count())]));
    }
    let attachment = |name| span(&fit(&format!("  + {name}"), look.width), DIM).into();
    rows.extend(attached.iter().map(attachment));
    if !is_folded {
        return (rows, None);
    }
    let whole = FullText { title: "Your whole message:".into(), text, diff_of: None, blob: None };
    (rows, Some(whole))
}

fn tasks(todos: &[Todo], look: Look) -> Vec<Row> {
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
    let count = if todos.is_empty() {
        "all done".to_owned()
    } else {
        format!("{done} of {} done", todos.len())
    };
    let mut rows = vec![Row::from(vec![span("Tasks  ", BOLD), span(&count, DIM)])];
    for todo in todos {
        let (mark, style) = task_mark(todo, look);
        rows.extend(marked(mark, &fit(&todo.content, MAX_MESSAGE_BYTES), style, look.width));
    }
    rows
}

/// Returns a task cut to one row, for the live area.
pub(crate) fn task_row(todo: &Todo, look: Look) -> Row {
    let (mark, style) = task_mark(todo, look);
    let text = span(&fit(&todo.content, look.room(mark.width())), style);
    Row::from(vec![mark, text])
}

fn task_mark(todo: &Todo, look: Look) -> (Span<'static>, Style) {
    match todo.status {
        TodoStatus::Completed => (span("  ☑ ", look.style(Role::Good)), DIM),
        TodoStatus::InProgress => (span("  ▸ ", look.style(Role::Accent)), BOLD),
        TodoStatus::Pending => (span("  ☐ ", DIM), PLAIN),
    }
}

fn note(tone: Tone, text: &str, look: Look) -> Vec<Row> {
    let (mark, style) = match tone {
        Tone::Quiet => (span("", DIM), DIM),
        Tone::Warning => (span("! ", look.style(Role::Caution).bold()), PLAIN),
        Tone::Error => (span("✗ ", look.style(Role::Bad).bold()), look.style(Role::Bad)),
        Tone::Change => (span("± ", look.style(Role::Accent)), DIM),
    };
    marked(mark, &text[..text.floor_char_boundary(MAX_NOTE_BYTES)], style, look.width)
}

fn command_output(output: &CommandOutput, look: Look) -> Vec<Row> {
    let sections = output.sections.iter().flat_map(|section| match section {
        Section::Text { text } => marked(Span::raw("  "), text, PLAIN, look.width),
        Section::Table { rows } => table(rows, look),
        Section::Copy { .. }
        | Section::Attempts { .. }
        | Section::Checkpoints { .. }
        | Section::Restoring { .. } => Vec::new(),
    });
    let failure = output.failure.iter().flat_map(|failure| note(Tone::Error, failure, look));
    sections.chain(failure).collect()
}

/// Renders a command's table. The last column wraps within its own width, and moves to a row of its
/// own where the columns before it are too long.
fn table(table: &[Vec<String>], look: Look) -> Vec<Row> {
    let cap = look.width * 2 / 5;
    let widest = |column| {
        let widths = table
            .iter()
            .filter_map(|row: &Vec<_>| row.get(column))
            .map(|cell: &String| cell.width());
        Some(widths.clone().filter(|&width| width <= cap).max().unwrap_or(widths.min()?.min(cap)))
    };
    let widths: Vec<_> = (0..).map_while(widest).collect();
    let mut rows = Vec::new();
    for (last, others) in table.iter().filter_map(|row| row.split_last()) {
        let cells = others
            .iter()
            .zip(&widths)
            .map(|(cell, width)| padded(&format!("{}  ", clean(cell)), width + COLUMN_GAP));
        let lead = Span::raw(std::iter::once("  ".to_owned()).chain(cells).collect::<String>());
        let column =
            2 + widths[..others.len()].iter().map(|width| width + COLUMN_GAP).sum::<usize>();
        let hang = [Span::raw(" ".repeat(column.min(look.width / 2)))];
        let last = [span(last, PLAIN)];
        if lead.width() == column && column <= look.width * 2 / 3 {
            rows.extend(wrap(&last, look.width, &[lead], &[Span::raw(" ".repeat(column))]));
        } else if lead.width() + last[0].width() <= look.width && lead.width() == column {
            rows.push(Row::from_iter([lead].into_iter().chain(last)));
        } else {
            rows.extend(marked(Span::raw("  "), lead.content[2..].trim_end(), PLAIN, look.width));
            rows.extend(wrap(&last, look.width, &hang, &hang));
        }
    }
    rows
}
