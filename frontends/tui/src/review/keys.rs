//! What each key does in the review.

use biu_events::{Op, Query, RestoreAction, RestoreRequest, ReviewMark};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::comments::Place;
use super::{Fate, ReviewScreen};
use crate::editor::Editor;
use crate::menu;
use crate::transcript::Tone;

pub(super) const KEYS: [(&str, &str); 12] = [
    ("↑ ↓, j k", "Move by a line; PgUp, PgDn and Space by a page"),
    ("n, p", "Go to the next hunk, or the previous one"),
    ("← →, tab", "Go to another file"),
    ("y", "Keep the hunk, which marks it as reviewed"),
    ("Y", "Keep the rest of the file; with ctrl-y, of all files"),
    ("r", "Revert the hunk"),
    ("R", "Revert what is shown of the file"),
    ("u", "Bring back the last revert"),
    ("c", "Comment on the line"),
    ("s", "Send the comments to the model, as one message"),
    ("a", "Show what has been reviewed too, or only what is new"),
    ("q, esc", "Close; comments that are not sent go to the draft"),
];

/// What a key asks of the rest of the interface.
pub(crate) enum ReviewAction {
    LoadFile,
    LoadList(Query),
    /// Sends this op, and then loads the file again.
    Change(Op),
    /// Sends this op, and closes the review.
    Finish(Op),
    /// Closes the review, and runs this command.
    Apply(String),
    Send,
    Close,
}

impl ReviewScreen {
    pub(crate) fn press(&mut self, key: KeyEvent) -> Option<ReviewAction> {
        use KeyCode::{
            BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
        };
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        if let Some(editor) = &mut self.editor {
            match (key.code, has_control) {
                (Enter, _) if key.modifiers.is_empty() => self.finish_comment(),
                (Esc, _) | (Char('c'), true) => self.editor = None,
                _ => editor.press(key),
            }
            return None;
        }
        if std::mem::take(&mut self.shows_keys) {
            return None;
        }
        self.note = None;
        let page = self.file.as_ref().map_or(1, |file| file.page) as isize;
        match (key.code, has_control) {
            (Esc | Char('q'), false) | (Char('c' | 'd'), true) => return Some(ReviewAction::Close),
            (Char('?'), false) => self.shows_keys = true,
            _ if self.awaited.is_some() => {}
            (Up | Char('k'), false) => self.move_by(-1),
            (Down | Char('j'), false) => self.move_by(1),
            (PageUp | Char('b'), _) => self.move_by(-page),
            (PageDown | Char(' '), _) => self.move_by(page),
            (Home | Char('g'), false) => self.move_by(isize::MIN),
            (End | Char('G'), false) => self.move_by(isize::MAX),
            (Char('n'), false) => return self.step_hunk(1),
            (Char('p'), false) => return self.step_hunk(-1),
            (Right | Tab | Char('l'), false) => return self.step_file(1),
            (Left | BackTab | Char('h'), false) => return self.step_file(-1),
            (Char('A'), false) if let Some(attempt) = &self.review.scope.attempt => {
                return Some(ReviewAction::Apply(format!("/pick {}", attempt.number())));
            }
            (Char('y' | 'Y' | 'r' | 'R' | 'u' | 'c' | 's' | 'a'), _) if self.review.scope.attempt.is_some() => {
                self.warn("These changes are not in your files. A applies them, and /changes can then revert parts.")
            }
            (Char('y'), true) => {
                let marks = self.review.files.iter().map(|file| file.mark()).collect();
                return Some(ReviewAction::Finish(Op::MarkReviewed { marks }));
            }
            (Char(key @ ('y' | 'Y')), false) => return self.keep(key == 'Y'),
            (Char(key @ ('r' | 'R')), false) => return self.revert(key == 'R'),
            (Char('u'), false) => return self.bring_back(),
            (Char('c'), false) => self.begin_comment(),
            (Char('s'), false) if self.comments.count() == 0 => {
                self.warn("There is no comment to send. c leaves one.")
            }
            (Char('s'), false) => return Some(ReviewAction::Send),
            (Char('a'), false) => {
                return Some(ReviewAction::LoadList(
                    self.list_query(!self.review.scope.with_reviewed),
                ));
            }
            _ => {}
        }
        None
    }

    fn warn(&mut self, text: &str) {
        self.note = Some((Tone::Warning, text.to_owned()));
    }

    fn move_by(&mut self, lines: isize) {
        if let Some(file) = &mut self.file {
            let last = file.lines.len().saturating_sub(1);
            file.cursor = file.cursor.saturating_add_signed(lines).min(last);
            if lines.unsigned_abs() > 1 {
                file.top = file.top.saturating_add_signed(lines).min(file.cursor);
            }
        }
    }

    fn step_hunk(&mut self, by: isize) -> Option<ReviewAction> {
        if let Some(file) = &mut self.file
            && let Some(next) = file.hunk_index().checked_add_signed(by)
            && next < file.review.hunks.len()
        {
            file.go_to_hunk(next);
            return None;
        }
        self.step_file(by)
    }

    fn step_file(&mut self, by: isize) -> Option<ReviewAction> {
        self.choose(menu::step(self.chosen, by, self.review.files.len()));
        Some(ReviewAction::LoadFile)
    }

    fn choose(&mut self, index: usize) {
        if index != self.chosen {
            self.chosen = index;
            self.file = None;
        }
    }

    fn keep(&mut self, is_whole_file: bool) -> Option<ReviewAction> {
        let file = self.file.as_ref()?;
        let summary = &file.review.summary;
        let mark = match file.hunk() {
            // With the last hunk goes what has happened to the file itself, which its heading shows.
            Some(hunk) if !is_whole_file && file.review.hunks.len() > 1 => {
                ReviewMark { path: summary.path.clone(), parts: vec![hunk.id.clone()] }
            }
            _ => summary.mark(),
        };
        self.awaited = Some(Fate::Kept);
        Some(ReviewAction::Change(Op::MarkReviewed { marks: vec![mark] }))
    }

    fn revert(&mut self, is_whole_file: bool) -> Option<ReviewAction> {
        let file = self.file.as_ref()?;
        let hunk = if is_whole_file { None } else { file.hunk() };
        if hunk.is_some_and(|hunk| hunk.is_changed_since) {
            self.warn("These lines have been changed since, and a revert would lose that.");
            return None;
        }
        let request = file.review.summary.revert(hunk, &self.review.scope);
        self.awaited = Some(Fate::Reverted);
        Some(ReviewAction::Change(Op::Restore(request)))
    }

    fn bring_back(&mut self) -> Option<ReviewAction> {
        let Some(path) = self.reverted.last() else {
            self.warn("Nothing has been reverted here. /redo takes back an earlier undo.");
            return None;
        };
        if let Some(index) = self.review.files.iter().position(|file| file.path == *path) {
            self.choose(index);
        }
        self.awaited = Some(Fate::BroughtBack);
        Some(ReviewAction::Change(Op::Restore(RestoreRequest::new(RestoreAction::Redo, None))))
    }

    fn place(&self) -> Option<Place> {
        let file = self.file.as_ref()?;
        Some(Place::of(
            &file.review.summary.name,
            file.lines.get(file.cursor).map(|(_, line)| line),
        ))
    }

    fn begin_comment(&mut self) {
        let Some(place) = self.place() else { return };
        let mut editor = Editor::with_hint("Your comment on this line");
        editor.replace(self.comments.at(&place).unwrap_or_default());
        self.editor = Some(editor);
    }

    pub(super) fn finish_comment(&mut self) {
        if let Some(editor) = self.editor.take()
            && let Some(place) = self.place()
        {
            self.comments.set(place, editor.whole().trim());
        }
    }
}
