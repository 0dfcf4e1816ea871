//! The review: a whole screen on which the user keeps, reverts and comments on the agent's changes.
//!
//! [`ReviewScreen`] holds what is shown. `keys` changes that, and says what to ask of the session. `view`
//! draws it, and `comments` holds what the user has to say.

mod comments;
mod keys;
mod view;

use biu_events::{FilePath, FileReview, FileSummary, Hunk, Query, Review};
use biu_highlight::{DiffLine, LineKind, diff_lines};
use comments::Comments;
pub(crate) use keys::ReviewAction;

use crate::editor::Editor;
use crate::transcript::{MAX_HIGHLIGHTED_LINES, Tone};

pub(crate) struct ReviewScreen {
    /// What the user has typed after `/changes`.
    arguments: String,
    review: Review,
    /// What has become of each of the review's files, if nothing is left to show of it.
    fates: Vec<Option<Fate>>,
    chosen: usize,
    /// The chosen file, once its hunks have come.
    file: Option<OpenFile>,
    /// What the session has been asked to do. Until it is done, no key changes anything more.
    awaited: Option<Fate>,
    /// The files of the reverts that can be taken back, oldest first.
    reverted: Vec<FilePath>,
    comments: Comments,
    /// The comment that is being typed.
    editor: Option<Editor>,
    note: Option<(Tone, String)>,
    shows_keys: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Reverted,
    BroughtBack,
}

struct OpenFile {
    review: FileReview,
    /// Each line of the diff, with the index of its hunk.
    lines: Vec<(usize, DiffLine)>,
    /// Whether each hunk has its syntax colours yet. It gets them when it is first drawn.
    is_highlighted: Vec<bool>,
    cursor: usize,
    /// The first line on the screen, and how many lines fitted there at the last draw.
    top: usize,
    page: usize,
}

impl ReviewScreen {
    pub(crate) fn new(arguments: String, review: Review) -> Self {
        Self {
            arguments,
            fates: vec![None; review.files.len()],
            note: review.notice.clone().map(|notice| (Tone::Warning, notice)),
            review,
            chosen: 0,
            file: None,
            awaited: None,
            reverted: Vec::new(),
            comments: Comments::default(),
            editor: None,
            shows_keys: false,
        }
    }

    pub(crate) fn is_of_attempt(&self) -> bool {
        self.review.scope.attempt.is_some()
    }

    pub(crate) fn list_query(&self, with_reviewed: bool) -> Query {
        Query::Review { arguments: self.arguments.clone(), with_reviewed }
    }

    /// Returns the query for the hunks of the chosen file, if there is one.
    pub(crate) fn file_query(&self) -> Option<(FilePath, Query)> {
        let path = self.summary()?.path.clone();
        Some((
            path.clone(),
            Query::FileReview { scope: self.review.scope.clone(), path, with_sides: false },
        ))
    }

    fn summary(&self) -> Option<&FileSummary> {
        self.review.files.get(self.chosen)
    }

    /// Takes a new list of files, and stays on the chosen one if that is still there.
    pub(crate) fn take_list(&mut self, review: Review) {
        let path = self.summary().map(|file| file.path.clone());
        let same = review.files.iter().position(|file| Some(&file.path) == path.as_ref());
        if same.is_none() {
            self.file = None;
            self.editor = None;
        }
        self.chosen = same.unwrap_or(0);
        self.fates = vec![None; review.files.len()];
        self.review = review;
    }

    /// Takes the hunks of a file. Returns true if that is finished, and another has been chosen.
    pub(crate) fn take_file(&mut self, path: &FilePath, review: Option<FileReview>) -> bool {
        if self.summary().is_none_or(|file| file.path != *path) {
            return false;
        }
        let done = self.awaited.take();
        let hunk =
            self.file.take().map(|file| (file.hunk_index(), file.cursor, file.top, file.review));
        let Some(review) = review else {
            let fate = self.fates[self.chosen].or(done.filter(|it| *it != Fate::BroughtBack));
            self.fates[self.chosen] = Some(fate.unwrap_or(Fate::Reverted));
            return done.is_some() && self.go_to_unfinished();
        };
        self.fates[self.chosen] = None;
        self.review.files[self.chosen] = review.summary.clone();
        let file = self.file.insert(OpenFile::new(review));
        match hunk {
            Some((_, cursor, top, earlier)) if earlier == file.review => {
                file.cursor = cursor;
                file.top = top;
            }
            // A hunk that has been dealt with is gone, so its successor has its index now.
            Some((index, ..)) => {
                file.go_to_hunk(index.min(file.review.hunks.len().saturating_sub(1)))
            }
            None => file.go_to_hunk(0),
        }
        false
    }

    fn go_to_unfinished(&mut self) -> bool {
        let count = self.fates.len();
        let next = (1..count)
            .map(|step| (self.chosen + step) % count)
            .find(|&it| self.fates[it].is_none());
        self.chosen = next.unwrap_or(self.chosen);
        next.is_some()
    }

    /// Returns whether a revert or a redo is under way, so that the turn which ends next is that.
    pub(crate) fn is_restoring(&self) -> bool {
        matches!(self.awaited, Some(Fate::Reverted | Fate::BroughtBack))
    }

    /// Notes that what the session was asked to do has worked.
    pub(crate) fn succeed(&mut self) {
        let text = match (self.awaited, self.summary()) {
            (Some(Fate::Reverted), Some(file)) => {
                self.reverted.push(file.path.clone());
                "Reverted, and the model will be told. u brings it back."
            }
            (Some(Fate::BroughtBack), _) => {
                self.reverted.pop();
                "It is back."
            }
            _ => return,
        };
        self.note = Some((Tone::Quiet, text.to_owned()));
    }

    pub(crate) fn fail(&mut self, problem: &str) {
        self.awaited = None;
        self.note = Some((Tone::Error, problem.to_owned()));
    }

    /// Notes that a turn has changed the files. `/redo` may no longer mean the last revert then.
    pub(crate) fn note_other_turn(&mut self) -> Query {
        self.reverted.clear();
        self.list_query(self.review.scope.with_reviewed)
    }

    pub(crate) fn paste(&mut self, text: &str) {
        if let Some(editor) = &mut self.editor {
            editor.paste(text);
        }
    }

    /// Returns the comments as one message, with the one that is being typed.
    pub(crate) fn into_message(mut self) -> Option<String> {
        self.finish_comment();
        self.comments.message()
    }
}

impl OpenFile {
    fn new(review: FileReview) -> Self {
        let mut lines = Vec::new();
        for (index, hunk) in review.hunks.iter().enumerate() {
            lines.extend(diff_lines(&hunk.diff, "", 0).into_iter().map(|line| (index, line)));
        }
        Self {
            is_highlighted: vec![false; review.hunks.len()],
            review,
            lines,
            cursor: 0,
            top: 0,
            page: 1,
        }
    }

    fn hunk_index(&self) -> usize {
        self.lines.get(self.cursor).map_or(0, |(index, _)| *index)
    }

    fn hunk(&self) -> Option<&Hunk> {
        self.review.hunks.get(self.hunk_index())
    }

    fn start_of_hunk(&self, hunk: usize) -> usize {
        self.lines.partition_point(|(index, _)| *index < hunk)
    }

    /// Puts a hunk at the top of the screen, and the cursor on its first changed line.
    fn go_to_hunk(&mut self, hunk: usize) {
        self.top = self.start_of_hunk(hunk);
        let is_changed = |(_, line): &(usize, DiffLine)| {
            matches!(line.kind, LineKind::Added | LineKind::Removed)
        };
        self.cursor = self.top + self.lines[self.top..].iter().position(is_changed).unwrap_or(0);
    }

    fn highlight(&mut self, hunk: usize) {
        if !std::mem::replace(&mut self.is_highlighted[hunk], true) {
            let start = self.start_of_hunk(hunk);
            let lines = diff_lines(
                &self.review.hunks[hunk].diff,
                &self.review.summary.name,
                MAX_HIGHLIGHTED_LINES,
            );
            for (place, line) in self.lines[start..].iter_mut().zip(lines) {
                place.1 = line;
            }
        }
    }
}
