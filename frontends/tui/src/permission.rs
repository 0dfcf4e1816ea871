//! The box that asks whether a call may run.

use std::path::Path;
use std::time::{Duration, Instant};

use biu_events::{Answer, CallKind, Op, PermissionMode, PermissionPrompt, PlanApproval, Preview};
use biu_highlight::{DiffLine, diff_lines};
use biu_replay::{OpenPrompt, shown};
use ratatui::text::Span;

use crate::diff::{DiffStyle, without_first_header};
use crate::text::{Row, exact, fit, span, split_at_width, wrap};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};
use crate::transcript::{FullText, MAX_HIGHLIGHTED_LINES};

/// A box takes keys only after the keyboard has been idle for this long, so that a key meant for
/// the draft approves nothing.
pub(crate) const QUIET: Duration = Duration::from_millis(500);
/// A longer diff would bury the conversation, so it is printed only on request.
const MAX_PRINTED_DIFF_LINES: usize = 500;
const BAR: &str = "▌ ";
/// This key makes the draft the sentence that a denial carries.
const EXPLAIN_KEY: char = 'D';
const KEY_GAP: &str = "   ";
const MAX_NOTE_ROWS: usize = 3;
/// The keys that approve a plan and choose the mode in which it is carried out.
const PLAN_MODES: [(char, PermissionMode, &str); 2] = [
    ('m', PermissionMode::Auto, "approve, in auto mode: confined work runs unasked"),
    ('e', PermissionMode::AcceptEdits, "approve, and accept its edits"),
];

pub(crate) struct PermissionBox {
    pub(crate) question: OpenPrompt,
    preview: Preview,
    /// The start of the preview's diff, as much as any box could show.
    diff: Vec<DiffLine>,
    /// The plan as the user has edited it, if the prompt is about a plan and they have.
    edited_plan: Option<String>,
    /// The time since which the box has been on the screen with the keyboard idle.
    quiet_since: Option<Instant>,
    /// Whether the box's keys were active at the last draw, and so are highlighted.
    is_lit: bool,
    /// A held key, and the time at which it counts as an answer unless more typing follows.
    held: Option<(char, Instant)>,
    is_printed_whole: bool,
    is_answered: bool,
    /// Whether the user is typing the sentence that their denial will carry.
    is_explaining: bool,
}

impl PermissionBox {
    pub(crate) fn new(mut question: OpenPrompt, mut preview: Preview, cwd: &Path) -> Self {
        if question.call.label.kind != CallKind::Command
            && Path::new(&preview.subject).starts_with(cwd)
        {
            preview.subject = shown(preview.subject.as_ref(), cwd);
        }
        question.prompt = question.prompt.beside(&preview.subject);
        let start: Vec<_> = preview
            .diff
            .iter()
            .flat_map(|diff| diff.lines())
            .take(MAX_PRINTED_DIFF_LINES)
            .collect();
        let diff =
            diff_lines(&exact_lines(&start.join("\n")), &preview.subject, MAX_HIGHLIGHTED_LINES);
        Self {
            question,
            preview,
            diff,
            edited_plan: None,
            quiet_since: None,
            is_lit: false,
            held: None,
            is_printed_whole: false,
            is_answered: false,
            is_explaining: false,
        }
    }

    pub(crate) fn note_shown(&mut self, now: Instant) {
        self.quiet_since.get_or_insert(now);
    }

    pub(crate) fn note_hidden(&mut self) {
        self.quiet_since = None;
    }

    pub(crate) fn note_time(&mut self, now: Instant) {
        self.is_lit = self.armed_at().is_some_and(|armed| now >= armed);
    }

    pub(crate) fn note_typing(&mut self, at: Instant) {
        self.quiet_since = self.quiet_since.map(|since| since.max(at));
    }

    /// Returns the time at which the keys start to act, or `None` if the box is not shown or is
    /// already answered.
    pub(crate) fn armed_at(&self) -> Option<Instant> {
        if self.is_answered {
            return None;
        }
        self.quiet_since.map(|since| since + QUIET)
    }

    pub(crate) fn next_change(&self) -> Option<Instant> {
        match self.held {
            Some((_, due)) => Some(due),
            None if self.is_lit => None,
            None => self.armed_at(),
        }
    }

    /// Returns whether `key`, pressed at `at`, answers the prompt. If not, it belongs to the draft.
    pub(crate) fn takes(&self, key: char, at: Instant) -> bool {
        self.armed_at().is_some_and(|armed| at >= armed)
            && !self.is_explaining
            && (key == EXPLAIN_KEY || self.op_for(key).is_some())
    }

    /// Returns whether `key` must be held even if the draft is empty. Too many messages start with these
    /// letters, and what a suggestion changes outlasts the call.
    pub(crate) fn is_slow_key(&self, key: char) -> bool {
        let suggestions = &self.question.prompt.suggestions;
        suggestions.iter().any(|offer| offer.hot_key == key && offer.kind != "addDirectories")
            || self.plan_modes().iter().any(|(hot_key, ..)| *hot_key == key)
    }

    /// Returns the plan that is up for approval, as it stands, if the prompt is about one.
    pub(crate) fn plan(&self) -> Option<&str> {
        self.edited_plan.as_deref().or(self.question.call.label.plan())
    }

    pub(crate) fn set_plan(&mut self, edited: String) {
        self.edited_plan = Some(edited);
    }

    fn plan_modes(&self) -> &'static [(char, PermissionMode, &'static str)] {
        if self.plan().is_some() { &PLAN_MODES } else { &[] }
    }

    pub(crate) fn is_explaining(&self) -> bool {
        self.is_explaining && !self.is_answered
    }

    pub(crate) fn stop_explaining(&mut self) {
        self.is_explaining = false;
    }

    /// Returns the op that denies the call, with `message` for the model.
    pub(crate) fn deny_with(&mut self, message: &str) -> Op {
        self.is_answered = true;
        Op::Answer { prompt: self.question.seq, answer: Answer::refusal_with(message) }
    }

    /// Delays an answer. If the user has only paused in mid-sentence, the key may be the start of
    /// their next word.
    pub(crate) fn hold(&mut self, key: char, at: Instant) {
        self.held = Some((key, at + QUIET));
    }

    /// Takes the held key if its time has come, which makes it an answer.
    pub(crate) fn take_due_key(&mut self, now: Instant) -> Option<char> {
        self.held.take_if(|(_, due)| *due <= now).map(|(key, _)| key)
    }

    /// Takes the held key if more was typed before its time, which makes it text for the draft.
    pub(crate) fn take_followed_key(&mut self, typed: Instant) -> Option<char> {
        self.held.take_if(|(_, due)| typed < *due).map(|(key, _)| key)
    }

    /// Returns the op for `key`, or `None` if the key answers nothing yet or the box is already answered.
    pub(crate) fn answer(&mut self, key: char) -> Option<Op> {
        self.is_explaining |= key == EXPLAIN_KEY;
        let op = self.op_for(key)?;
        if self.is_answered {
            return None;
        }
        self.is_answered = true;
        Some(op)
    }

    /// Lets the user answer again after the connection was lost.
    pub(crate) fn note_answer_lost(&mut self) {
        self.is_answered = false;
    }

    fn op_for(&self, key: char) -> Option<Op> {
        let suggestion =
            self.question.prompt.suggestions.iter().position(|offer| offer.hot_key == key);
        let mode = self
            .plan_modes()
            .iter()
            .find(|(hot_key, ..)| *hot_key == key)
            .map(|(_, mode, _)| *mode);
        let answer = match key {
            'q' => return Some(Op::Interrupt),
            _ if mode.is_some() || (key == 'a' && self.edited_plan.is_some()) => {
                Answer::ApprovePlan(PlanApproval { plan: self.edited_plan.clone(), mode })
            }
            'a' => Answer::Allow,
            'A' | 's' if !self.question.prompt.grant.is_empty() => Answer::Remember,
            'd' => Answer::refusal(),
            _ => Answer::Suggestion { index: suggestion? },
        };
        Some(Op::Answer { prompt: self.question.seq, answer })
    }

    pub(crate) fn whole(&self) -> FullText {
        let Preview { subject, diff } = &self.preview;
        let tool = fit(&self.question.call.name, 40);
        FullText {
            title: if diff.is_some() {
                format!("{tool} {}", fit(subject, 200))
            } else {
                format!("The whole {tool} call:")
            },
            text: exact_lines(diff.as_ref().unwrap_or(subject)),
            diff_of: diff.is_some().then(|| subject.clone()),
            blob: None,
        }
    }

    /// Returns the call's full text to print above the box, if it does not fit inside. It does so
    /// only once, and never for a very long diff.
    pub(crate) fn take_overflow(&mut self, height: usize, look: Look) -> Option<FullText> {
        let is_endless = |diff: &String| diff.lines().nth(MAX_PRINTED_DIFF_LINES).is_some();
        let overflows = !self.is_printed_whole
            && !self.preview.diff.as_ref().is_some_and(is_endless)
            && self.body(look).nth(self.room_for_body(height, look)).is_some();
        self.is_printed_whole |= overflows;
        overflows.then(|| self.whole())
    }

    pub(crate) fn rows(&self, height: usize, look: Look) -> Vec<Row> {
        let room = self.room_for_body(height, look).max(1);
        let mut body: Vec<_> = self.body(look).take(room + 1).collect();
        if body.len() > room {
            let more = if self.is_printed_whole {
                "… all of it is printed above"
            } else {
                "… more (ctrl-o prints all of it)"
            };
            body.truncate(room - 1);
            body.push(span(more, look.style(Role::Caution).bold()).into());
        }
        let edited = if self.edited_plan.is_some() { " It is as you have edited it." } else { "" };
        let title = fit(&(self.question.title() + edited), look.room(2));
        let rows = [span(&title, look.style(Role::Caution).bold()).into()]
            .into_iter()
            .chain(body)
            .chain(self.footer(look));
        let bar = Span::styled(BAR, look.style(Role::Caution));
        rows.map(|row: Row| std::iter::once(bar.clone()).chain(row.spans).collect()).collect()
    }

    fn room_for_body(&self, height: usize, look: Look) -> usize {
        height.saturating_sub(1 + self.footer(look).len())
    }

    /// Returns rows with every character of the subject and the diff, broken between words where
    /// that is possible. The rows are made lazily, as there may be megabytes.
    fn body(&self, look: Look) -> impl Iterator<Item = Row> {
        let width = look.room(2).max(1);
        let subject = &self.preview.subject;
        let subject_lines = if subject.is_empty() { None } else { Some(subject.split('\n')) };
        let subject = subject_lines
            .into_iter()
            .flatten()
            .flat_map(move |line| pieces(line, width).map(|text| span(&text, BOLD).into()));
        let style = DiffStyle::of(&self.diff, look);
        let diff = without_first_header(&self.diff)
            .iter()
            .flat_map(move |line| style.wrapped(line, width));
        subject.chain(diff)
    }

    fn footer(&self, look: Look) -> Vec<Row> {
        let PermissionPrompt { reason, grant, suggestions, .. } = &self.question.prompt;
        let width = look.room(2);
        let (key_style, text_style) =
            if self.is_lit { (look.style(Role::Accent).bold(), PLAIN) } else { (DIM, DIM) };
        let note = |text: &str| {
            fit(&exact(&fit(text, width * MAX_NOTE_ROWS)), width * MAX_NOTE_ROWS * 3 / 4)
        };
        let key =
            |key: &str, text: &str| [span(&format!("{key} "), key_style), span(text, text_style)];
        let mut rows = vec![Row::default()];
        rows.extend(wrap(
            &[span(&note(reason), PLAIN)],
            width,
            &[span("Why: ", DIM)],
            &[Span::raw("     ")],
        ));
        if self.is_explaining {
            let text =
                "Type what the model should do instead. Enter denies with that, Esc goes back.";
            rows.extend(wrap(&[span(text, look.style(Role::Accent))], width, &[], &[]));
            return rows;
        }
        let allow = if grant.is_empty() { "approve" } else { "allow once" };
        let mut row = Row::default();
        for (hot_key, text) in [
            ("a", allow),
            ("d", "deny"),
            ("D", "deny and say why"),
            ("q", "deny and stop the turn"),
        ] {
            if row.width() > 0 && row.width() + KEY_GAP.len() + 2 + text.len() > width {
                rows.extend(wrap(&std::mem::take(&mut row).spans, width, &[], &[]));
            } else if row.width() > 0 {
                row.push_span(KEY_GAP);
            }
            row.spans.extend(key(hot_key, text));
        }
        rows.extend(wrap(&row.spans, width, &[], &[]));
        let offers = suggestions
            .iter()
            .map(|offer| (offer.hot_key.to_string(), offer.label.replacen("Allow", "allow", 1)));
        let remember =
            (!grant.is_empty()).then(|| ("s".to_owned(), format!("allow and remember: {grant}")));
        let modes =
            self.plan_modes().iter().map(|(key, _, label)| (key.to_string(), (*label).to_owned()));
        let edit = self.plan().map(|_| ("ctrl-g".to_owned(), "edit the plan first".to_owned()));
        for (hot_key, label) in remember.into_iter().chain(offers).chain(modes).chain(edit) {
            let [lead, text] = key(&hot_key, &note(&label));
            rows.extend(wrap(&[text], width, &[lead], &[Span::raw("  ")]));
        }
        rows
    }
}

fn exact_lines(text: &str) -> String {
    text.split('\n').map(exact).collect::<Vec<_>>().join("\n")
}

/// Splits a line into pieces of at most `width` cells. Only as much of the line is used as any screen could
/// show.
fn pieces(line: &str, width: usize) -> impl Iterator<Item = String> {
    const MAX_LINE_BYTES: usize = 100_000;
    let text = exact(&line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
    let mut at = Some(0);
    std::iter::from_fn(move || {
        let (piece, rest) = split_at_width(&text[at?..], width);
        // The space stays at the end of its row, so that no character is lost.
        let (piece, rest) = match piece.rfind(' ') {
            Some(space) if !rest.is_empty() && !piece[..space].trim().is_empty() => {
                text[at?..].split_at(space + 1)
            }
            _ => (piece, rest),
        };
        at = (!rest.is_empty()).then(|| text.len() - rest.len());
        Some(piece.to_owned())
    })
}
