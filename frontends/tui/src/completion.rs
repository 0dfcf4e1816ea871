//! What could be typed next: a command, one of its arguments, or a path.

use biu_events::CommandInfo;

use crate::menu::{self, Item};
use crate::text::{Row, fit, span};
use crate::theme::{DIM, Look};

const MAX_WORD_BYTES: usize = 500;

/// The word before the cursor.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Word {
    #[default]
    Plain,
    Command(String),
    Argument {
        command: String,
        typed: String,
    },
    /// After an `@`, with any opening quote.
    Mention(String),
}

#[derive(Default)]
pub(crate) struct Completions {
    word: Word,
    items: Vec<Item>,
    chosen: usize,
    /// The usage of the command whose arguments are being typed.
    hint: Option<String>,
    /// The user has moved in the list, so Enter means its row.
    is_navigated: bool,
}

impl Word {
    pub(crate) fn ending(text: &str) -> Self {
        let reach = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_WORD_BYTES))..];
        let last = reach.rsplit(char::is_whitespace).next().unwrap_or_default();
        let quoted = reach
            .rfind("@\"")
            .map(|at| &reach[at..])
            .filter(|word| !word[2..].contains(['"', '\n']));
        let command = text.strip_prefix('/').filter(|_| reach.len() == text.len());
        match (
            quoted.unwrap_or(last).strip_prefix('@'),
            command.map(|rest| rest.split_once(' ').ok_or(rest)),
        ) {
            (Some(path), _) => Self::Mention(path.to_owned()),
            (_, Some(Ok((command, _)))) => {
                Self::Argument { command: command.to_owned(), typed: last.to_owned() }
            }
            (_, Some(Err(name))) => Self::Command(name.to_owned()),
            _ => Self::Plain,
        }
    }
}

impl Completions {
    /// Returns the start of a path, if the session must be asked for what fits it.
    pub(crate) fn follow(&mut self, word: Word, commands: &[CommandInfo]) -> Option<String> {
        if word == self.word {
            return None;
        }
        // Until the answer comes, the last paths keep the list from flickering.
        let stale = matches!((&self.word, &word), (Word::Mention(_), Word::Mention(_)))
            .then(|| std::mem::take(&mut self.items));
        *self = Self { word, items: stale.unwrap_or_default(), ..Self::default() };
        match &self.word {
            Word::Plain => {}
            Word::Mention(path) => return Some(path.trim_start_matches('"').to_owned()),
            Word::Command(start) => {
                let start = start.to_lowercase();
                let mut fitting: Vec<_> =
                    commands.iter().filter(|c| c.name.to_lowercase().starts_with(&start)).collect();
                fitting.sort_by_key(|command| command.name != start);
                self.items = fitting
                    .iter()
                    .map(|c| Item::new(format!("/{}", c.name), c.described()))
                    .collect();
                self.hint =
                    fitting.first().filter(|_| fitting.len() == 1).and_then(|only| usage(only));
            }
            Word::Argument { command, typed } => {
                let command = commands.iter().find(|c| c.name.eq_ignore_ascii_case(command))?;
                let fitting = literal_words(&command.arguments)
                    .filter(|word| word.starts_with(typed) && word != typed);
                self.items = fitting.map(|word| Item::new(word, "")).collect();
                self.hint = usage(command);
                let wants_path = command.arguments.contains("<path>") && !typed.is_empty();
                return (wants_path && self.items.is_empty()).then(|| typed.clone());
            }
        }
        None
    }

    /// For a palette that is open when the commands change.
    pub(crate) fn refresh(&mut self, commands: &[CommandInfo]) {
        if matches!(self.word, Word::Command(_)) {
            let word = std::mem::take(&mut self.word);
            self.follow(word, commands);
        }
    }

    pub(crate) fn offer_paths(&mut self, asked_for: &Word, paths: Vec<String>) {
        if *asked_for == self.word {
            self.items = paths.into_iter().map(|path| Item::new(path, "")).collect();
            self.chosen = 0;
        }
    }

    pub(crate) fn word(&self) -> &Word {
        &self.word
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.items.is_empty()
    }

    /// Until the word changes.
    pub(crate) fn dismiss(&mut self, word: Word) {
        *self = Self { word, ..Self::default() };
    }

    pub(crate) fn step(&mut self, by: isize) {
        (self.chosen, self.is_navigated) = (menu::step(self.chosen, by, self.items.len()), true);
    }

    /// In the palette it always does. Elsewhere the word may be whole already, or mean no file.
    pub(crate) fn takes_enter(&self) -> bool {
        let Some(chosen) = self.items.get(self.chosen) else { return false };
        match &self.word {
            Word::Mention(typed) if !self.is_navigated => {
                let is_whole = typed.is_empty()
                    || typed.ends_with('/')
                    || self.items.iter().any(|item| item.label.trim_end_matches('/') == typed);
                !is_whole && format!("/{}", chosen.label).contains(&format!("/{typed}"))
            }
            word => self.is_navigated || matches!(word, Word::Command(_)),
        }
    }

    /// How many bytes before the cursor give way, and to what.
    pub(crate) fn choice(&self) -> Option<(usize, String)> {
        let label = &self.items.get(self.chosen)?.label;
        let (is_open_ended, has_space) =
            (label.ends_with('/'), label.contains(char::is_whitespace));
        let text = match (has_space, is_open_ended) {
            (false, true) => label.clone(),
            (false, false) => format!("{label} "),
            (true, true) => format!("\"{label}"),
            (true, false) => format!("\"{label}\" "),
        };
        match &self.word {
            Word::Command(start) => Some((start.len() + 1, text)),
            Word::Argument { typed, .. } | Word::Mention(typed) => Some((typed.len(), text)),
            Word::Plain => None,
        }
    }

    pub(crate) fn rows(&self, height: usize, look: Look) -> Vec<Row> {
        let hint =
            self.hint.iter().map(|hint| span(&fit(&format!("  {hint}"), look.width), DIM).into());
        let hint: Vec<_> = hint.take(height).collect();
        let mut rows = menu::rows(
            &self.items.iter().collect::<Vec<_>>(),
            self.chosen,
            height - hint.len(),
            look,
        );
        rows.extend(hint);
        rows
    }
}

fn usage(command: &CommandInfo) -> Option<String> {
    (!command.arguments.is_empty()).then(|| command.synopsis())
}

/// Those of a usage that are typed as they stand, such as `--force` and `today`.
fn literal_words(usage: &str) -> impl Iterator<Item = &str> {
    let is_literal =
        |word: &&str| word.len() > 1 && word.chars().all(|c| c.is_alphanumeric() || c == '-');
    usage.split([' ', '[', ']', '|']).filter(is_literal)
}

/// The paths that a draft names with `@`. One before punctuation is given both ways.
pub(crate) fn mentions(draft: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (at, _) in draft.match_indices('@') {
        if !draft[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(') {
            continue;
        }
        let rest = &draft[at + 1..draft.floor_char_boundary(at + MAX_WORD_BYTES)];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let word = word.unwrap_or_default();
        paths.extend(
            [word, word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])].map(str::to_owned),
        );
    }
    paths.retain(|path| !path.is_empty());
    paths.dedup();
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word_and_may_be_quoted() {
        let found = super::mentions("@a.rs, me@host (@\"b c\") @ @d/");
        assert_eq!(found, ["a.rs,", "a.rs", "b c", "d/"]);
    }
}
