//! The sentences in which biu tells of what happened in a session. Every screen uses the same ones.

use biu_events::{GoalReport, RestoreAction, ToolCall, TurnEnd};

use crate::{Change, ChangedFile, Transcript, paths_in_words, shown};

const MAX_NAMED_FILES: usize = 12;

/// A sentence of biu's own, as opposed to the user's or the model's.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub tone: Tone,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    Quiet,
    /// The note tells of changed files.
    Change,
    Warning,
    Error,
}

impl Transcript {
    /// Returns what to tell the user of a change, if anything.
    pub fn note_for(&self, change: &Change) -> Option<Note> {
        let (tone, text) = match change {
            Change::Discarded => (Tone::Quiet, "That reply broke off, and does not count.".into()),
            Change::Moved(Some((path, branch))) => {
                let place = shown(path, self.project());
                (Tone::Quiet, format!("Working in {place}, on the branch {branch}."))
            }
            Change::Moved(None) => (Tone::Quiet, "Working in the project again.".into()),
            Change::Retrying { error, .. } => (Tone::Warning, format!("{error}; trying again")),
            Change::FilesChanged(files) => {
                (Tone::Change, format!("Changed {} · /changes · /undo", self.named(files)))
            }
            Change::Restored { action, files } if !files.is_empty() => {
                let verb = match action {
                    RestoreAction::Redo => "Brought back the changes to",
                    RestoreAction::Undo | RestoreAction::Rewind => "Restored",
                };
                (Tone::Change, format!("{verb} {}", self.named(files)))
            }
            Change::GoalEnded(report) => {
                let is_sound = report.passed && !report.touched.may_be_weakened();
                (if is_sound { Tone::Quiet } else { Tone::Warning }, self.goal_in_words(report))
            }
            Change::Cleared => (Tone::Quiet, "The conversation was cleared here.".into()),
            Change::Rewound => (Tone::Quiet, "The conversation was rewound here.".into()),
            Change::Remark(text) => (Tone::Quiet, text.clone()),
            Change::Notice(text) => (Tone::Warning, text.clone()),
            Change::TurnEnded { reason, message } => match reason {
                TurnEnd::Answered => return None,
                TurnEnd::Interrupted => (Tone::Quiet, "Interrupted.".into()),
                TurnEnd::Crashed => (Tone::Warning, "biu was stopped during that turn.".into()),
                TurnEnd::MaxTurns
                | TurnEnd::MaxCost
                | TurnEnd::NoProgress
                | TurnEnd::RepeatedFailure
                | TurnEnd::OutputLimit
                | TurnEnd::Refused
                | TurnEnd::Blocked
                | TurnEnd::Failed => (Tone::Error, message.unwrap_or("The turn failed.").into()),
            },
            _ => return None,
        };
        Some(Note { tone, text })
    }

    fn goal_in_words(&self, GoalReport { passed, rounds, touched }: &GoalReport) -> String {
        let mut text = match (passed, rounds) {
            (true, 1) => "The check passes.".to_owned(),
            (true, _) => format!("The check passes, in round {rounds}."),
            (false, _) => "The check has not passed.".to_owned(),
        };
        for (paths, what) in [
            (&touched.check_files, "changed the check itself"),
            (&touched.changed_tests, "changed tests"),
            (&touched.new_tests, "added tests"),
        ] {
            if !paths.is_empty() {
                let names: Vec<_> = paths
                    .iter()
                    .take(MAX_NAMED_FILES)
                    .map(|path| shown(path, self.cwd()))
                    .collect();
                let more = if paths.len() > names.len() { " and more" } else { "" };
                text += &format!(" The agent {what}: {}{more}.", names.join(", "));
            }
        }
        if !touched.may_be_weakened() {
            text += " biu saw no change to an existing test, or to a file that the check names.";
        }
        text
    }

    /// Returns a call's subject for a heading, with a path made relative to the working directory.
    pub fn subject_of(&self, call: &ToolCall) -> String {
        let files = call.label.files();
        if files.is_empty() {
            return call.label.subject.clone();
        }
        let relative = |path: &&str| {
            let path = self.cwd().join(path);
            shown(&path, biu_events::copy_of(&path).unwrap_or(self.cwd()))
        };
        files.iter().map(relative).collect::<Vec<_>>().join(", ")
    }

    fn named(&self, files: &[ChangedFile]) -> String {
        paths_in_words(files, MAX_NAMED_FILES, self.cwd())
    }
}
