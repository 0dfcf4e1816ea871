//! Draws the review. The list of files is above the diff, or beside it on a wide screen.

use biu_events::{FileSummary, Hunk};
use biu_highlight::LineKind;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::comments::{Comments, Place};
use super::keys::KEYS;
use super::{Fate, OpenFile, ReviewScreen};
use crate::diff::DiffStyle;
use crate::text::{Row, clean, counted, fit, marked, padded, span};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};
use crate::transcript::Tone;

const MIN_WIDTH_FOR_SIDEBAR: usize = 120;
const SIDEBAR_WIDTH: usize = 40;
/// Above the diff, the list takes at most one in this many rows.
const LIST_SHARE: usize = 5;
const MAX_FOOTER_ROWS: usize = 4;
/// The cursor keeps this many lines in view on each side.
const MARGIN_LINES: usize = 2;

/// Some rows, and the cursor's column and row in them.
type Drawn = (Vec<Row>, (usize, usize));

impl ReviewScreen {
    /// Returns exactly `height` rows. `session` says what the session is doing, unless it is idle.
    pub(crate) fn rows(&mut self, height: usize, session: Option<&str>, look: Look) -> Drawn {
        let (footer, typing_at) = self.footer(look);
        let room = height.saturating_sub(1 + footer.len());
        let (body, (column, row)) = if self.shows_keys {
            (keys(look), (0, 0))
        } else if look.width >= MIN_WIDTH_FOR_SIDEBAR {
            self.beside_list(room, look)
        } else {
            let mut rows = self.list((height / LIST_SHARE).max(1), look);
            let (diff, (column, row)) = self.diff(room.saturating_sub(rows.len()), look);
            let cursor = (column, rows.len() + row);
            rows.extend(diff);
            (rows, cursor)
        };
        let mut rows = vec![self.heading(session, look)];
        rows.extend(body);
        rows.resize(1 + room, Row::default());
        let cursor =
            typing_at.map_or((column, 1 + row), |(column, row)| (column, rows.len() + row));
        rows.extend(footer);
        rows.truncate(height);
        (rows, (cursor.0, cursor.1.min(height.saturating_sub(1))))
    }

    fn beside_list(&mut self, height: usize, look: Look) -> Drawn {
        let mut rows = self.list(height, Look { width: SIDEBAR_WIDTH, ..look });
        rows.resize(height, Row::default());
        let (diff, (column, row)) =
            self.diff(height, Look { width: look.room(SIDEBAR_WIDTH + 3), ..look });
        let mut diff = diff.into_iter();
        for row in &mut rows {
            row.push_span(" ".repeat(SIDEBAR_WIDTH.saturating_sub(row.width())));
            row.push_span(span(" │ ", DIM));
            row.spans.extend(diff.next().unwrap_or_default().spans);
        }
        (rows, (SIDEBAR_WIDTH + 3 + column, row))
    }

    fn heading(&self, session: Option<&str>, look: Look) -> Row {
        let left = self.fates.iter().filter(|fate| fate.is_none()).count();
        let total = counted(self.fates.len(), "file");
        let mut facts =
            vec![if left == self.fates.len() { total } else { format!("{left} of {total} left") }];
        if self.review.scope.with_reviewed {
            facts.push("with what is reviewed".to_owned());
        } else if self.review.hidden > 0 {
            facts.push(format!("{} more reviewed (a)", self.review.hidden));
        }
        if self.comments.count() > 0 {
            facts.push(counted(self.comments.count(), "comment"));
        }
        let facts = format!("  {}", facts.join(" · "));
        let session = session.map(|state| format!("  {state}")).unwrap_or_default();
        let title = fit(&self.review.title, look.room(facts.width() + session.width()).max(7));
        Row::from(vec![
            span(&title, look.style(Role::Accent).bold()),
            span(&facts, DIM),
            span(&session, look.style(Role::Caution).bold()),
        ])
    }

    fn list(&self, height: usize, look: Look) -> Vec<Row> {
        let files = &self.review.files;
        let first = self.chosen.saturating_sub(height / 2).min(files.len().saturating_sub(height));
        let page = || files.iter().enumerate().skip(first).take(height);
        let size_width = page().map(|(_, file)| size(file, look).width()).max().unwrap_or(0);
        let longest = page().map(|(_, file)| clean(&file.name).width()).max().unwrap_or(0);
        let name_width = longest.min(look.room(4 + size_width));
        let row = |(index, file): (usize, &FileSummary)| {
            let is_chosen = index == self.chosen;
            let mark = match self.fates[index] {
                Some(Fate::Reverted) => span("↩ ", look.style(Role::Caution)),
                Some(_) => span("✓ ", look.style(Role::Good)),
                None if is_chosen => span("▸ ", look.style(Role::Accent).bold()),
                None if file.is_reviewed => span("✓ ", look.style(Role::Good)),
                None if index + 1 == first + height && index + 1 < files.len() => span("↓ ", DIM),
                None if index == first && first > 0 => span("↑ ", DIM),
                None => Span::raw("  "),
            };
            let style = match self.fates[index] {
                _ if is_chosen => look.style(Role::Accent).bold(),
                Some(_) => DIM,
                None => PLAIN,
            };
            let mut row = Row::from(vec![
                mark,
                span(&padded(&end_of(&file.name, name_width), name_width + 2), style),
            ]);
            row.spans.extend(size(file, look).spans);
            row.push_span(
                " ".repeat(
                    (name_width + size_width + 6).min(look.width).saturating_sub(row.width()),
                ),
            );
            row.push_span(span(&fit(&file.remark, look.room(row.width())), DIM));
            row
        };
        page().map(row).collect()
    }

    fn diff(&mut self, height: usize, look: Look) -> Drawn {
        let Some(summary) = self.summary() else {
            return (
                vec![
                    Row::default(),
                    span("  Nothing is new. a shows what you have reviewed, and q closes.", PLAIN)
                        .into(),
                ],
                (0, 0),
            );
        };
        let place = format!(" {} of {} ", self.chosen + 1, self.review.files.len());
        let remark = if summary.remark.is_empty() {
            String::new()
        } else {
            format!("({}) ", summary.remark)
        };
        let remark = fit(&remark, look.width / 2);
        let name = end_of(&summary.name, look.room(place.width() + remark.width() + 6));
        let rule = "─".repeat(look.room(name.width() + remark.width() + place.width() + 4));
        let title = [
            ("── ", DIM),
            (&name, BOLD),
            (" ", DIM),
            (&remark, PLAIN),
            (&rule, DIM),
            (&place, DIM),
        ];
        let mut rows = vec![title.into_iter().map(|(text, style)| span(text, style)).collect()];
        let text = match (&mut self.file, self.fates[self.chosen]) {
            (Some(file), _) if !file.lines.is_empty() => {
                let (lines, cursor) = file.rows(height.saturating_sub(1), &self.comments, look);
                rows.extend(lines);
                return (rows, (0, 1 + cursor));
            }
            (Some(file), _) => {
                let comment = self.comments.at(&Place::of(&file.review.summary.name, None));
                rows.extend(comment.into_iter().flat_map(|text| comment_rows(text, look)));
                "There are no lines to show. y keeps this change, and r reverts it."
            }
            (None, Some(_)) if self.fates.iter().all(Option::is_some) => {
                "That was the last one. a shows what you have reviewed, and q closes."
            }
            (None, Some(Fate::Reverted)) => "Reverted.",
            (None, Some(_)) => "Reviewed.",
            (None, None) => "",
        };
        rows.push(Row::default());
        rows.extend(marked(Span::raw("  "), text, PLAIN, look.width));
        (rows, (0, 0))
    }

    /// Returns the last rows, and the cursor's place in them while a comment is being typed.
    fn footer(&self, look: Look) -> (Vec<Row>, Option<(usize, usize)>) {
        let hint = |text: &str| Row::from(span(&fit(text, look.width), DIM));
        if let Some(editor) = &self.editor {
            let (mut rows, cursor) = editor.rows(MAX_FOOTER_ROWS, look);
            rows.push(hint("  enter saves · shift-enter or ctrl-j starts a line · esc drops it"));
            return (rows, Some(cursor));
        }
        let mut rows = Vec::new();
        if let Some((tone, text)) = &self.note {
            let style = if *tone == Tone::Quiet { PLAIN } else { look.style(Role::Caution) };
            rows = marked(Span::raw(""), text, style, look.width);
            rows.truncate(MAX_FOOTER_ROWS);
        }
        let send = if self.comments.count() > 0 { "s send" } else { "→ next file" };
        let keys =
            format!("y keep · r revert · Y R whole file · c comment · {send} · ? keys · q close");
        let keys = if self.review.scope.attempt.is_some() {
            "A apply this attempt · n p hunks · ← → files · q back to all".to_owned()
        } else {
            keys
        };
        rows.push(hint(if self.shows_keys { "Any key goes back." } else { &keys }));
        (rows, None)
    }
}

impl OpenFile {
    /// Returns the rows around the cursor, and the index of the cursor's own.
    fn rows(&mut self, height: usize, comments: &Comments, look: Look) -> (Vec<Row>, usize) {
        let style = DiffStyle::of(self.lines.iter().map(|(_, line)| line), look);
        let height_of = |file: &Self, index| file.line_rows(index, style, comments, look).len();
        // The screen scrolls as little as it must, and shows no empty rows while there are lines above.
        let highest_top = |file: &Self, last: usize| {
            let mut used = 0;
            let fitting = (0..=last).rev().take_while(|&index| {
                used += height_of(file, index);
                used <= height
            });
            fitting.last().unwrap_or(last)
        };
        let last = self.lines.len() - 1;
        self.top =
            (self.top.min(self.cursor.saturating_sub(MARGIN_LINES)).min(highest_top(self, last)))
                .max(highest_top(self, last.min(self.cursor + MARGIN_LINES)).min(self.cursor));
        let mut rows = Vec::new();
        let mut cursor = 0;
        let mut index = self.top;
        while rows.len() < height && index <= last {
            self.highlight(self.lines[index].0);
            if index == self.cursor {
                cursor = rows.len();
            }
            rows.extend(self.line_rows(index, style, comments, look));
            index += 1;
        }
        self.page = (index - self.top).saturating_sub(MARGIN_LINES).max(1);
        rows.truncate(height);
        (rows, cursor)
    }

    fn line_rows(
        &self,
        index: usize,
        style: DiffStyle,
        comments: &Comments,
        look: Look,
    ) -> Vec<Row> {
        let (hunk, line) = &self.lines[index];
        let is_in_chosen = *hunk == self.hunk_index();
        let mut rows = if line.kind == LineKind::Header {
            let style = if is_in_chosen { look.style(Role::Accent).bold() } else { DIM };
            vec![
                span(
                    &fit(
                        &hunk_title(&self.review.hunks[*hunk], *hunk, self.review.hunks.len()),
                        look.room(2),
                    ),
                    style,
                )
                .into(),
            ]
        } else {
            style.wrapped(line, look.room(2))
        };
        for (number, row) in rows.iter_mut().enumerate() {
            let mark = match is_in_chosen {
                true if index == self.cursor && number == 0 => "▶ ",
                true => "▏ ",
                false => "  ",
            };
            row.spans.insert(0, span(mark, look.style(Role::Accent)));
        }
        // A comment on the whole file stands below the first header.
        if comments.count() > 0
            && (line.number.is_some() || index == 0)
            && let Some(text) = comments.at(&Place::of(&self.review.summary.name, Some(line)))
        {
            rows.extend(comment_rows(text, look));
        }
        rows
    }
}

fn hunk_title(hunk: &Hunk, index: usize, count: usize) -> String {
    let mut parts = vec![
        hunk.number.map_or("new in a reviewed hunk".to_owned(), |number| format!("hunk {number}")),
    ];
    if index + 1 < count {
        parts.push(format!("{} more below", count - index - 1));
    }
    if hunk.is_reviewed {
        parts.push("reviewed".to_owned());
    }
    if hunk.is_changed_since {
        parts.push("these lines have been changed since".to_owned());
    }
    parts.join(" · ")
}

fn comment_rows(text: &str, look: Look) -> Vec<Row> {
    let style = look.style(Role::Caution);
    marked(span("      └ ", style), text, style, look.width)
}

fn size(file: &FileSummary, look: Look) -> Row {
    let mut row = Row::default();
    if file.added > 0 {
        row.push_span(span(&format!("+{} ", file.added), look.style(Role::Good)));
    }
    if file.removed > 0 {
        row.push_span(span(&format!("−{}", file.removed), look.style(Role::Bad)));
    }
    row
}

/// Cuts a path at its start, since its end tells the most.
fn end_of(path: &str, width: usize) -> String {
    let path = clean(path);
    if path.width() <= width {
        return path;
    }
    let mut starts = path.grapheme_indices(true).map(|(at, _)| &path[at..]);
    format!("…{}", starts.find(|end| end.width() < width).unwrap_or_default())
}

fn keys(look: Look) -> Vec<Row> {
    let row = |(key, effect): (&str, &str)| {
        marked(span(&format!("  {key:10}  "), look.style(Role::Accent)), effect, PLAIN, look.width)
    };
    [Row::default()].into_iter().chain(KEYS.into_iter().flat_map(row)).collect()
}
