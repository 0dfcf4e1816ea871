//! Joins the review's screen to the session.

use biu_events::{Delivery, FilePath, Op, Query, Refusal, Reply, Review, Submission};
use crossterm::event::KeyEvent;

use super::{App, Purpose};
use crate::review::{ReviewAction, ReviewScreen};
use crate::transcript::Tone;

/// Why the review has made a request.
pub(super) enum ReviewStep {
    /// It is to open, for these arguments of `/changes`.
    Open(String),
    List,
    File(FilePath),
    /// Something is to be marked, reverted or brought back.
    Change,
}

impl App {
    pub(super) fn request_review(&mut self, arguments: &str) {
        let query = Query::Review { arguments: arguments.to_owned(), with_reviewed: false };
        self.requests.query(query, Purpose::Review(ReviewStep::Open(arguments.to_owned())));
    }

    pub(super) fn take_review_reply(&mut self, step: ReviewStep, reply: Result<Reply, Refusal>) {
        let Some(screen) = &mut self.review else {
            match (step, reply) {
                (ReviewStep::Open(arguments), Ok(Reply::Review(review))) => {
                    self.open_review(arguments, review)
                }
                (_, Err(refusal)) => self.feed.note(Tone::Error, &refusal.message),
                _ => {}
            }
            return;
        };
        let loads_file = match (step, reply) {
            (_, Err(refusal)) => return screen.fail(&refusal.message),
            (ReviewStep::List, Ok(Reply::Review(review))) => {
                screen.take_list(review);
                true
            }
            (ReviewStep::File(path), Ok(Reply::FileReview(review))) => {
                screen.take_file(&path, review.map(|it| *it))
            }
            // A restore with nothing to do replies at once. Any other runs as a turn.
            (ReviewStep::Change, Ok(Reply::Command(output))) => {
                screen.fail(output.failure.as_deref().unwrap_or("There was nothing to change."));
                true
            }
            (ReviewStep::Change, Ok(Reply::Done)) => true,
            _ => false,
        };
        if loads_file {
            self.load_reviewed_file();
        }
    }

    fn open_review(&mut self, arguments: String, review: Review) {
        if review.files.is_empty() && review.hidden == 0 {
            self.feed.note(Tone::Quiet, "There are no changes by the agent to review.");
            if let Some(notice) = &review.notice {
                self.feed.note(Tone::Warning, notice);
            }
        } else if self.editor.is_empty() {
            self.review = Some(ReviewScreen::new(arguments, review));
            self.picker = None;
            self.load_reviewed_file();
        } else {
            // The letters of a message would keep and revert hunks.
            self.feed.note(Tone::Quiet, "The review did not open, as you had begun to type.");
        }
    }

    fn load_reviewed_file(&mut self) {
        if let Some((path, query)) = self.review.as_ref().and_then(ReviewScreen::file_query) {
            self.requests.query(query, Purpose::Review(ReviewStep::File(path)));
        }
    }

    /// Brings the review up to date after a turn, which has failed if there is a `problem`.
    pub(super) fn follow_turn_in_review(&mut self, problem: Option<&str>) {
        let Some(screen) = &mut self.review else { return };
        if !screen.is_restoring() {
            let query = screen.note_other_turn();
            return self.requests.query(query, Purpose::Review(ReviewStep::List));
        }
        match problem {
            Some(problem) => screen.fail(problem),
            None => screen.succeed(),
        }
        self.load_reviewed_file();
    }

    pub(super) fn press_in_review(&mut self, key: KeyEvent) {
        match self.review.as_mut().and_then(|screen| screen.press(key)) {
            None => {}
            Some(ReviewAction::LoadFile) => self.load_reviewed_file(),
            Some(ReviewAction::LoadList(query)) => {
                self.requests.query(query, Purpose::Review(ReviewStep::List))
            }
            Some(ReviewAction::Change(op)) => {
                self.requests.op(op, Purpose::Review(ReviewStep::Change))
            }
            Some(ReviewAction::Finish(op)) => {
                self.requests.op(op, Purpose::Quietly);
                self.close_review();
            }
            Some(ReviewAction::Close)
                if self.review.as_ref().is_some_and(ReviewScreen::is_of_attempt) =>
            {
                self.close_review();
                let list = Op::Submit(Submission::typed("/pick".to_owned(), Delivery::Steer));
                self.requests.op(list, Purpose::Picker);
            }
            Some(ReviewAction::Close) => self.close_review(),
            Some(ReviewAction::Apply(command)) => {
                self.close_review();
                self.run_command(&command);
            }
            Some(ReviewAction::Send) => {
                if let Some(message) = self.take_review() {
                    self.add_to_history(&message);
                    let submission = Submission::message(message.clone(), Delivery::Steer);
                    self.requests.op(Op::Submit(submission), Purpose::Sending(message));
                }
            }
        }
    }

    /// Closes the review, if it is open. Comments that have not been sent go to the draft.
    pub(super) fn close_review(&mut self) {
        if let Some(message) = self.take_review() {
            self.editor.give_back(&message);
        }
    }

    fn take_review(&mut self) -> Option<String> {
        let screen = self.review.take()?;
        // A key that was meant for the review must answer nothing.
        if let Some(open) = &mut self.permission {
            open.note_hidden();
        }
        if let Some(open) = &mut self.inquiry {
            open.note_hidden();
        }
        screen.into_message()
    }
}
