//! The picker: a list that takes the draft's place, for choosing a conversation, a model, a rewind
//! or an entry of the history.

use std::collections::HashMap;

use biu_events::{
    AttemptSummary, Checkpoint, CommandOutput, FilePath, ModelInfo, RestoreAction, RestoreRequest,
    RestoredFile, RestoredStatus, Section, SessionId, SessionInfo, SessionMatch,
};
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
    /// Runs this slash command.
    Command(String),
    /// Puts this text into the draft.
    Draft(String),
    /// Sends this request, adjusted to the files that are ticked.
    Restore(RestoreRequest),
    /// Ticks a file or a folder, or takes its tick away.
    Toggle {
        name: String,
        paths: Vec<FilePath>,
        /// Whether the path is restored. An unsure change starts without a tick.
        is_ticked: bool,
        is_unsure: bool,
        /// What the row says once it has been toggled.
        other_detail: String,
    },
    /// Does nothing, because the row only lists a file.
    Nothing,
}

pub(crate) enum Outcome {
    Open,
    Closed,
    Chosen(Choice),
}

struct Entry {
    item: Item,
    /// Details that are shown while this entry is the chosen one.
    preview: String,
    choice: Choice,
}

pub(crate) struct Picker {
    title: &'static str,
    entries: Vec<Entry>,
    filter: String,
    /// The index of the chosen entry among those that pass the filter.
    chosen: usize,
    /// The start of a command. If no entry passes the filter, Enter runs this with the filter
    /// appended.
    fallback: Option<&'static str>,
    /// Whether a restore is dropped when no unsure change is ticked.
    takes_only_ticked: bool,
    gives_way: bool,
    /// For a list of conversations, this is what has been found in their texts.
    search: Option<Search>,
}

#[derive(Default)]
struct Search {
    /// The filter that `excerpts` are for.
    filter: String,
    /// An excerpt of each conversation that has those words, by the command that resumes it.
    excerpts: HashMap<String, String>,
    is_under_way: bool,
}

impl Entry {
    fn new(label: impl Into<String>, detail: impl Into<String>, choice: Choice) -> Self {
        Self { item: Item::new(label, detail), preview: String::new(), choice }
    }

    fn of_file(RestoredFile { path, real_paths, fate, status }: RestoredFile) -> Self {
        let (is_unsure, preview) = match status {
            RestoredStatus::Restored => (false, "Space leaves it as it is."),
            RestoredStatus::Unsure => (true, "If this change is not yours, Space ticks it."),
            RestoredStatus::Left => return Self::new(format!("    {path}"), fate, Choice::Nothing),
        };
        let label = ticked(&path, !is_unsure);
        let other_detail = if is_unsure { "would go back" } else { "stays as it is" }.to_owned();
        let choice = Choice::Toggle {
            name: path,
            paths: real_paths,
            is_ticked: !is_unsure,
            is_unsure,
            other_detail,
        };
        Self { preview: preview.to_owned(), ..Self::new(label, fate, choice) }
    }
}

impl Picker {
    fn new(title: &'static str, entries: impl Iterator<Item = Entry>) -> Self {
        Self {
            title,
            entries: entries.collect(),
            filter: String::new(),
            chosen: 0,
            fallback: None,
            takes_only_ticked: false,
            gives_way: false,
            search: None,
        }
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
        let picker = Self::new("Resume", sessions.into_iter().zip(1..).map(entry));
        Self { chosen, search: Some(Search::default()), ..picker }
    }

    /// Returns the words to search the conversations for, if a search is due.
    pub(crate) fn next_search(&mut self) -> Option<String> {
        let search = self.search.as_mut()?;
        let is_due =
            !search.is_under_way && search.filter != self.filter && !self.filter.trim().is_empty();
        search.is_under_way |= is_due;
        is_due.then(|| self.filter.clone())
    }

    pub(crate) fn take_matches(&mut self, filter: String, matches: Vec<SessionMatch>) {
        // The rows may change, and Enter must still choose the one that the user has moved to.
        let chosen = self.passing().get(self.chosen).copied().filter(|_| self.chosen > 0);
        if let Some(search) = &mut self.search {
            let excerpts =
                matches.into_iter().map(|found| (format!("/resume {}", found.id), found.excerpt));
            *search = Search { filter, excerpts: excerpts.collect(), is_under_way: false };
            self.chosen =
                self.passing().iter().position(|&index| Some(index) == chosen).unwrap_or(0);
        }
    }

    /// Returns what the last search has found in an entry's conversation. While the user types on, that is
    /// still shown, so that the list does not flicker.
    fn excerpt(&self, entry: &Entry) -> Option<&String> {
        let search =
            self.search.as_ref().filter(|search| self.filter.starts_with(&search.filter))?;
        let Choice::Command(command) = &entry.choice else { return None };
        search.excerpts.get(command)
    }

    fn is_searching(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_under_way)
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
        let entry = |Checkpoint { uuid, ts, text, files }| {
            let rewind = RestoreRequest::new(RestoreAction::Rewind, Some(uuid.to_string()));
            let choice = Choice::Restore(RestoreRequest { dry_run: true, ..rewind });
            Entry { preview: files, ..Entry::new(text, age(ts), choice) }
        };
        Self::new("Rewind to before", checkpoints.into_iter().rev().map(entry))
    }

    /// Builds the picker that confirms a rewind, from the output of its dry run.
    pub(crate) fn of_rewind(output: CommandOutput) -> Option<Self> {
        let (files, request) = restoring(output)?;
        let action = |label, conversation| {
            let request = RestoreRequest { dry_run: false, conversation, ..request.clone() };
            Entry::new(label, "", Choice::Restore(request))
        };
        let actions =
            [action("Restore the files", false), action("Restore them and the conversation", true)];
        Some(Self::new("Rewind", actions.into_iter().chain(files.into_iter().map(Entry::of_file))))
    }

    /// Builds the picker that opens an attempt in the review. Returns `None` unless the output compares attempts
    /// for the user to choose from.
    pub(crate) fn of_attempts(output: &CommandOutput) -> Option<Self> {
        let Some(Section::Attempts { attempts, awaits_pick: true }) = output.sections.last() else {
            return None;
        };
        let entry = |AttemptSummary { id, model, outcome, added, removed, .. }: &AttemptSummary| {
            let entry = Entry::new(
                format!("#{} {model}", id.number()),
                format!("{outcome} · +{added} −{removed}"),
                Choice::Command(format!("/changes {id}")),
            );
            Entry { preview: "Enter shows its changes. There, A applies it.".to_owned(), ..entry }
        };
        let picker =
            Self::new("Attempts", attempts.iter().filter(|attempt| attempt.files > 0).map(entry));
        (!picker.entries.is_empty()).then_some(Self { gives_way: true, ..picker })
    }

    /// Builds the picker for the unsure changes that a restore has left. Returns `None` for any
    /// other output.
    pub(crate) fn of_unsure_changes(output: CommandOutput) -> Option<Self> {
        let (mut files, request) = restoring(output)?;
        files.retain(|file| file.status == RestoredStatus::Unsure);
        if files.is_empty() {
            return None;
        }
        let request = RestoreRequest { conversation: false, ..request };
        let action = Entry::new("Take back the ticked ones", "", Choice::Restore(request));
        let entries = [action].into_iter().chain(files.into_iter().map(Entry::of_file));
        Some(Self { takes_only_ticked: true, ..Self::new("Unsure changes", entries) })
    }

    /// Returns whether typing should close the picker and go to the draft, as the user has not asked for it.
    pub(crate) fn gives_way(&self) -> bool {
        self.gives_way
    }

    pub(crate) fn type_text(&mut self, text: &str) {
        self.filter.extend(text.chars().filter(|c| !c.is_control()).take(MAX_FILTER_BYTES));
        self.filter.truncate(self.filter.floor_char_boundary(MAX_FILTER_BYTES));
        self.chosen = 0;
    }

    pub(crate) fn press(&mut self, key: KeyEvent) -> Outcome {
        use KeyCode::{BackTab, Backspace, Char, Down, Enter, Esc, PageDown, PageUp, Tab, Up};
        let passing = self.passing();
        let current = passing.get(self.chosen).copied();
        let last = passing.len().saturating_sub(1);
        let is_on_file = current.is_some_and(|index| {
            matches!(self.entries[index].choice, Choice::Toggle { .. } | Choice::Nothing)
        });
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Esc, _) | (Char('c' | 'g' | 'd'), true) => return Outcome::Closed,
            (Enter | Char(' '), false) if is_on_file => {
                if let Some(index) = current {
                    self.toggle(index);
                }
            }
            (Enter, _) if current.is_none() && self.is_searching() => {}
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
            (Char('u' | 'w'), true) => {
                self.filter.clear();
                self.chosen = 0;
            }
            (Char(c), false) => self.type_text(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        Outcome::Open
    }

    fn toggle(&mut self, index: usize) {
        let Entry { item, choice, .. } = &mut self.entries[index];
        if let Choice::Toggle { name, is_ticked, other_detail, .. } = choice {
            *is_ticked = !*is_ticked;
            std::mem::swap(&mut item.detail, other_detail);
            item.label = ticked(name, *is_ticked);
        }
    }

    fn choose(&self, index: Option<usize>) -> Option<Choice> {
        let Some(index) = index else {
            return self.fallback.map(|start| Choice::Command(format!("{start}{}", self.filter)));
        };
        let Choice::Restore(mut request) = self.entries[index].choice.clone() else {
            return Some(self.entries[index].choice.clone());
        };
        for entry in &self.entries {
            if let Choice::Toggle { paths, is_ticked, is_unsure, .. } = &entry.choice {
                match (is_ticked, is_unsure) {
                    (true, true) => request.take.extend_from_slice(paths),
                    (false, false) => request.keep.extend_from_slice(paths),
                    _ => {}
                }
            }
        }
        if self.takes_only_ticked && request.take.is_empty() {
            return None;
        }
        Some(Choice::Restore(request))
    }

    /// Returns the indices of the entries that pass the filter. A number picks that row of a
    /// numbered list. Otherwise a row must contain every word of the filter.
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
                || self.excerpt(entry).is_some()
        };
        (0..self.entries.len()).filter(|&index| passes(&self.entries[index])).collect()
    }

    /// Returns the rows, and the cursor's column in the first of them.
    pub(crate) fn rows(&self, height: usize, look: Look) -> (Vec<Row>, usize) {
        let passing: Vec<_> =
            self.passing().into_iter().map(|index| &self.entries[index]).collect();
        let title = format!("{} › ", self.title);
        let filter = fit(&self.filter, look.width / 2);
        let column = title.width() + filter.width();
        let hint = match self.search {
            _ if !filter.is_empty() => "",
            _ if self.gives_way => "enter chooses · esc or typing closes",
            Some(_) => "type words that were said · enter chooses · esc closes",
            None => "type to filter · enter chooses · esc closes",
        };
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
            (Some(entry), _) => fit(
                self.excerpt(entry).unwrap_or(&entry.preview),
                look.room(4) * PREVIEW_ROWS * 3 / 4,
            ),
            (None, Some(_)) => "Enter uses what you have typed.".to_owned(),
            (None, None) if self.is_searching() => "Searching…".to_owned(),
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

fn restoring(output: CommandOutput) -> Option<(Vec<RestoredFile>, RestoreRequest)> {
    output.sections.into_iter().find_map(|section| match section {
        Section::Restoring { files, request } => Some((files, request)),
        _ => None,
    })
}

fn ticked(name: &str, is_ticked: bool) -> String {
    format!("[{}] {name}", if is_ticked { 'x' } else { ' ' })
}

fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
