//! The draft. The cursor moves by graphemes, and a folded paste is one of those.

mod external;
mod history;
mod keys;
mod layout;

use std::ops::Range;

pub(crate) use external::edit_outside;
pub(crate) use history::History;
use unicode_segmentation::UnicodeSegmentation;

use crate::text::counted;

/// Each folded paste stands in the text as one character of the last private-use plane.
const FIRST_FOLD: u32 = 0x10_0000;
const MAX_UNFOLDED_LINES: usize = 10;
const MAX_UNFOLDED_BYTES: usize = 1000;
const MAX_UNDOS: usize = 100;

#[derive(Default)]
pub(crate) struct Editor {
    text: String,
    cursor: usize,
    folds: Vec<Fold>,
    killed: String,
    /// Earlier texts, each with its cursor.
    undos: Vec<(String, usize)>,
    /// Shown while it is empty.
    hint: &'static str,
}

struct Fold {
    label: String,
    text: String,
}

impl Editor {
    pub(crate) fn with_hint(hint: &'static str) -> Self {
        Self { hint, ..Self::default() }
    }

    /// With each folded paste as one character, so that nothing in one counts as typed.
    pub(crate) fn typed(&self) -> &str {
        &self.text
    }

    pub(crate) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(crate) fn whole(&self) -> String {
        let mut whole = String::new();
        for c in self.text.chars() {
            match self.fold(c) {
                Some(fold) => whole += &fold.text,
                None => whole.push(c),
            }
        }
        whole
    }

    /// Returns the whole text, and forgets all of it.
    pub(crate) fn take(&mut self) -> String {
        let whole = self.whole();
        *self = Self::with_hint(self.hint);
        whole
    }

    pub(crate) fn replace(&mut self, text: &str) {
        self.splice(0..self.text.len(), "");
        self.insert_or_fold(text, 10);
    }

    /// Puts a message that was not sent back in front of whatever has been typed since.
    pub(crate) fn give_back(&mut self, text: &str) {
        let rest = self.whole();
        self.replace(&if rest.is_empty() { text.to_owned() } else { format!("{text}\n{rest}") });
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.remember();
        self.insert_or_fold(&text.replace("\r\n", "\n").replace('\r', "\n"), 1);
    }

    /// Replaces the `length` bytes before the cursor.
    pub(crate) fn complete(&mut self, length: usize, text: &str) {
        self.splice(self.cursor - length..self.cursor, text);
    }

    /// The user's own text is folded only at `leniency` times the size of a paste.
    fn insert_or_fold(&mut self, text: &str, leniency: usize) {
        let lines = text.lines().count();
        let is_long =
            lines > MAX_UNFOLDED_LINES * leniency || text.len() > MAX_UNFOLDED_BYTES * leniency;
        let stand_in = char::from_u32(FIRST_FOLD + self.folds.len() as u32);
        match stand_in.filter(|_| is_long || text.contains(|c| u32::from(c) >= FIRST_FOLD)) {
            Some(stand_in) => {
                let size = if lines > 1 {
                    counted(lines, "line")
                } else {
                    counted(text.chars().count(), "character")
                };
                self.folds.push(Fold { label: format!("[pasted {size}]"), text: text.to_owned() });
                self.insert(stand_in.encode_utf8(&mut [0; 4]));
            }
            None => self.insert(text),
        }
    }

    fn fold(&self, c: char) -> Option<&Fold> {
        self.folds.get(u32::from(c).checked_sub(FIRST_FOLD)? as usize)
    }

    fn insert(&mut self, text: &str) {
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    fn splice(&mut self, range: Range<usize>, text: &str) {
        self.remember();
        self.cursor = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn remember(&mut self) {
        if self.undos.last().is_none_or(|(last, _)| *last != self.text) {
            self.undos.drain(..self.undos.len().saturating_sub(MAX_UNDOS));
            self.undos.push((self.text.clone(), self.cursor));
        }
    }

    fn previous(&self, at: usize) -> usize {
        at - self.text[..at].graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self, at: usize) -> usize {
        at + self.text[at..].graphemes(true).next().map_or(0, str::len)
    }
}
