//! Choosing from a list that takes the draft's place: a conversation, a model, a rewind, or
//! something that was typed before.

use biu_events::{Checkpoint, MessageId, ModelInfo, RestoredFile, SessionId, SessionInfo};
use biu_replay::one_line;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use crate::menu::{self, Item};
use crate::text::{Row, fit, marked, span, tokens};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};

const MAX_LABEL_BYTES: usize = 300;
const MAX_FILTER_BYTES: usize = 200;
const PREVIEW_ROWS: usize = 2;
const PAGE: usize = 8;

/// What choosing a row does.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Choice {
    Command(String),
    Draft(String),
    /// Goes on to the files of that rewind.
    Inspect(MessageId),
    /// Ticks a file, or takes its tick away.
    Toggle {
        path: String,
        is_kept: bool,
    },
    /// A file that is only listed.
    Nothing,
}

pub(crate) enum Outcome {
    Open,
    Closed,
    Chosen(Choice),
}

struct Entry {
    item: Item,
    /// More about it, shown while it is the chosen one.
    preview: String,
    choice: Choice,
}

pub(crate) struct Picker {
    title: &'static str,
    entries: Vec<Entry>,
    filter: String,
    /// Among the entries that pass the filter.
    chosen: usize,
    /// What a filter that nothing passes is appended to.
    fallback: Option<&'static str>,
}

impl Entry {
    fn new(label: impl Into<String>, detail: impl Into<String>, choice: Choice) -> Self {
        Self { item: Item::new(label, detail), preview: String::new(), choice }
    }
}

impl Picker {
    fn new(title: &'static str, entries: impl Iterator<Item = Entry>) -> Self {
        Self { title, entries: entries.collect(), filter: String::new(), chosen: 0, fallback: None }
    }

    pub(crate) fn of_sessions(sessions: Vec<SessionInfo>, current: Option<&SessionId>) -> Self {
        let chosen = sessions.iter().position(|session| Some(&session.id) != current).unwrap_or(0);
        let entry = |(session, number): (SessionInfo, usize)| {
            let detail = format!(
                "{}{}",
                age(session.written),
                if session.branch { " · branch" } else { "" }
            );
            let choice = Choice::Command(format!("/resume {}", session.id));
            Entry {
                preview: session.id.to_string(),
                ..Entry::new(format!("#{number} {}", session.label), detail, choice)
            }
        };
        Self { chosen, ..Self::new("Resume", sessions.into_iter().zip(1..).map(entry)) }
    }

    pub(crate) fn of_models(models: Vec<ModelInfo>, current: Option<&str>) -> Self {
        let chosen = models.iter().position(|model| Some(&*model.id) == current).unwrap_or(0);
        let entry = |ModelInfo { id, window, prices, .. }| {
            let prices = prices.map_or("unpriced".to_owned(), |[input, output]| {
                format!("${input} in, ${output} out")
            });
            let facts = [
                Some(prices),
                window.map(tokens),
                (Some(&*id) == current).then(|| "current".to_owned()),
            ];
            let detail = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
            Entry::new(&id, detail, Choice::Command(format!("/model {id}")))
        };
        Self {
            chosen,
            fallback: Some("/model "),
            ..Self::new("Model", models.into_iter().map(entry))
        }
    }

    pub(crate) fn of_history<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let entry = |text: &String| {
            Entry::new(one_line(text, MAX_LABEL_BYTES), "", Choice::Draft(text.clone()))
        };
        Self::new("History", texts.map(entry))
    }

    pub(crate) fn of_checkpoints(checkpoints: Vec<Checkpoint>) -> Self {
        let entry = |Checkpoint { uuid, ts, text, files }| Entry {
            preview: files,
            ..Entry::new(text, age(ts), Choice::Inspect(uuid))
        };
        Self::new("Rewind to before", checkpoints.into_iter().rev().map(entry))
    }

    /// Only what a scan observed can have been the user's own save, so only that can be left out.
    pub(crate) fn of_rewind(uuid: &MessageId, files: Vec<RestoredFile>) -> Self {
        let action =
            |label, flag| Entry::new(label, "", Choice::Command(format!("/rewind {uuid}{flag}")));
        let actions = [
            action("Restore the files", ""),
            action("Restore them and the conversation", " --conversation"),
        ];
        let file = |RestoredFile { path, fate, is_observed }| match is_observed {
            true => Entry {
                preview: "It changed while a command ran. If you saved it, Space leaves it out."
                    .to_owned(),
                ..Entry::new(format!("[x] {path}"), fate, Choice::Toggle { path, is_kept: false })
            },
            false => Entry::new(format!("    {path}"), fate, Choice::Nothing),
        };
        Self::new("Rewind", actions.into_iter().chain(files.into_iter().map(file)))
    }

    pub(crate) fn type_text(&mut self, text: &str) {
        self.filter.extend(text.chars().filter(|c| !c.is_control()).take(MAX_FILTER_BYTES));
        self.filter.truncate(self.filter.floor_char_boundary(MAX_FILTER_BYTES));
        self.chosen = 0;
    }

    pub(crate) fn press(&mut self, key: KeyEvent) -> Outcome {
        use KeyCode::{BackTab, Backspace, Char, Down, Enter, Esc, PageDown, PageUp, Tab, Up};
        let passing = self.passing();
        let (current, last) = (passing.get(self.chosen).copied(), passing.len().saturating_sub(1));
        let is_on_file = current.is_some_and(|index| {
            matches!(self.entries[index].choice, Choice::Toggle { .. } | Choice::Nothing)
        });
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Esc, _) | (Char('c' | 'g' | 'd'), true) => return Outcome::Closed,
            (Enter | Char(' '), false) if is_on_file => {
                current.into_iter().for_each(|index| self.toggle(index))
            }
            (Enter, _) => return self.choose(current).map_or(Outcome::Closed, Outcome::Chosen),
            (Up | BackTab, _) | (Char('p'), true) => {
                self.chosen = menu::step(self.chosen, -1, passing.len())
            }
            (Down | Tab, _) | (Char('n' | 'r'), true) => {
                self.chosen = menu::step(self.chosen, 1, passing.len())
            }
            (PageUp, _) => self.chosen = self.chosen.saturating_sub(PAGE),
            (PageDown, _) => self.chosen = last.min(self.chosen + PAGE),
            (Backspace, _) | (Char('h'), true) => {
                self.filter.pop();
                self.chosen = 0;
            }
            (Char('u' | 'w'), true) => (self.filter, self.chosen) = Default::default(),
            (Char(c), false) => self.type_text(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        Outcome::Open
    }

    fn toggle(&mut self, index: usize) {
        let Entry { item, choice, .. } = &mut self.entries[index];
        if let Choice::Toggle { path, is_kept } = choice {
            *is_kept = !*is_kept;
            item.label = format!("[{}] {path}", if *is_kept { ' ' } else { 'x' });
        }
    }

    fn choose(&self, index: Option<usize>) -> Option<Choice> {
        let Some(index) = index else {
            return self.fallback.map(|start| Choice::Command(format!("{start}{}", self.filter)));
        };
        let Choice::Command(mut command) = self.entries[index].choice.clone() else {
            return Some(self.entries[index].choice.clone());
        };
        for entry in &self.entries {
            if let Choice::Toggle { path, is_kept: true } = &entry.choice {
                command += &format!(" --keep {}", shlex::try_quote(path).ok()?);
            }
        }
        Some(Choice::Command(command))
    }

    /// A number picks that row of a numbered list. Otherwise each word must be in the row.
    fn passing(&self) -> Vec<usize> {
        let filter = self.filter.to_lowercase();
        let number = format!("#{} ", filter.trim_start_matches('#'));
        if let Some(index) =
            self.entries.iter().position(|entry| entry.item.label.starts_with(&number))
        {
            return vec![index];
        }
        let passes = |entry: &Entry| {
            let label = entry.item.label.to_lowercase();
            filter.split_whitespace().all(|word| label.contains(word))
        };
        (0..self.entries.len()).filter(|&index| passes(&self.entries[index])).collect()
    }

    /// With the cursor's column on the first row.
    pub(crate) fn rows(&self, height: usize, look: Look) -> (Vec<Row>, usize) {
        let passing: Vec<_> =
            self.passing().into_iter().map(|index| &self.entries[index]).collect();
        let (title, filter) = (format!("{} › ", self.title), fit(&self.filter, look.width / 2));
        let column = title.width() + filter.width();
        let hint =
            if filter.is_empty() { "type to filter · enter chooses · esc closes" } else { "" };
        let mut rows = vec![Row::from(vec![
            span(&title, look.style(Role::Accent).patch(BOLD)),
            span(&filter, PLAIN),
            span(hint, DIM),
        ])];
        let has_previews = self.entries.iter().any(|entry| !entry.preview.is_empty());
        let preview_rows = if has_previews && height > 2 * PREVIEW_ROWS { PREVIEW_ROWS } else { 0 };
        let items: Vec<_> = passing.iter().map(|entry| &entry.item).collect();
        rows.extend(menu::rows(&items, self.chosen, height.saturating_sub(1 + preview_rows), look));
        let preview = match (passing.get(self.chosen), self.fallback) {
            (Some(entry), _) => fit(&entry.preview, look.room(4) * PREVIEW_ROWS * 3 / 4),
            (None, Some(_)) => "Enter uses what you have typed.".to_owned(),
            (None, None) => "Nothing fits.".to_owned(),
        };
        if !preview.is_empty() {
            rows.extend(
                marked(span("  ↳ ", DIM), &preview, DIM, look.width)
                    .into_iter()
                    .take(preview_rows.max(1)),
            );
        }
        (rows, column)
    }
}

fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
