//! The box in which the user answers questions, one at a time, or edits a draft.

use std::time::Instant;

use biu_events::{Inquiry, Op, Question, Seq};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::editor::Editor;
use crate::menu::{self, Item};
use crate::permission::QUIET;
use crate::text::{Row, fit, marked, span};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};

const MAX_TEXT_BYTES: usize = 4000;
const MIN_MENU_ROWS: usize = 5;
const PREVIEW_ROWS: usize = 8;

pub(crate) struct InquiryBox {
    pub(crate) seq: Seq,
    inquiry: Inquiry,
    /// To the questions before the current one.
    answers: Vec<Vec<String>>,
    /// Among the options. One past them is the user's own text.
    chosen: usize,
    ticked: Vec<usize>,
    text: Editor,
    /// Until then, keys still belong to the draft. Absent once that has passed.
    arms_at: Option<Instant>,
}

impl InquiryBox {
    /// Absent for an inquiry with nothing to ask.
    pub(crate) fn new(seq: Seq, inquiry: Inquiry) -> Option<Self> {
        inquiry.questions.first()?;
        let (answers, ticked, text) = Default::default();
        let arms_at = Some(Instant::now() + QUIET);
        let mut open = Self { seq, inquiry, answers, chosen: 0, ticked, text, arms_at };
        open.begin_question();
        Some(open)
    }

    pub(crate) fn next_change(&self) -> Option<Instant> {
        self.arms_at
    }

    pub(crate) fn note_time(&mut self, now: Instant) {
        self.arms_at.take_if(|armed| *armed <= now);
    }

    /// Otherwise what was typed at that moment belongs to the draft, and the wait starts again.
    pub(crate) fn takes_input(&mut self, at: Instant) -> bool {
        self.note_time(at);
        self.arms_at = self.arms_at.map(|_| at + QUIET);
        self.arms_at.is_none()
    }

    pub(crate) fn is_armed(&self) -> bool {
        self.arms_at.is_none()
    }

    /// Where the user's own answer is written, if the question takes one.
    pub(crate) fn editor(&mut self) -> Option<&mut Editor> {
        self.question().takes_text.then(|| {
            self.chosen = self.question().options.len();
            &mut self.text
        })
    }

    /// Returns the op that ends it.
    pub(crate) fn press(&mut self, key: KeyEvent, look: Look) -> Option<Op> {
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        let Question { options, is_multiple, takes_text, .. } = self.question();
        let (count, is_multiple, takes_text) = (options.len(), *is_multiple, *takes_text);
        let (is_writing, rows) = (self.chosen == count, count + usize::from(takes_text));
        let numbered = |c: char| {
            c.to_digit(10).and_then(|n| (n as usize).checked_sub(1)).filter(|&n| n < count)
        };
        match (key.code, key.modifiers - KeyModifiers::SHIFT) {
            (Char('c'), KeyModifiers::CONTROL) => return Some(Op::Interrupt),
            (Esc, _) => return Some(Op::Respond { prompt: self.seq, answers: None }),
            (Enter, KeyModifiers::NONE) => return self.confirm(),
            (BackTab, _) => {
                self.answers.pop();
                self.begin_question();
            }
            (Up | Down, _) if count == 0 => {
                self.text.move_by_rows(if key.code == Up { -1 } else { 1 }, look);
            }
            (Up, _) => self.chosen = menu::step(self.chosen, -1, rows),
            (Down | Tab, _) => self.chosen = menu::step(self.chosen, 1, rows),
            (Char(' '), _) if !is_writing && is_multiple => self.toggle(),
            (Char(c), KeyModifiers::NONE) if !is_writing && let Some(index) = numbered(c) => {
                self.chosen = index;
                if is_multiple {
                    self.toggle();
                }
            }
            (code, _) if takes_text && (is_writing || matches!(code, Char(c) if c != ' ')) => {
                self.chosen = count;
                self.text.press(key);
            }
            _ => {}
        }
        None
    }

    fn question(&self) -> &Question {
        &self.inquiry.questions[self.answers.len()]
    }

    fn begin_question(&mut self) {
        let Question { options, default, is_draft, .. } = self.question();
        let draft = default.clone().filter(|_| *is_draft);
        let usual = options.iter().position(|option| Some(&option.label) == default.as_ref());
        (self.chosen, self.ticked, self.text) = (usual.unwrap_or(0), Vec::new(), Editor::default());
        draft.inspect(|draft| self.text.replace(draft));
    }

    fn toggle(&mut self) {
        match self.ticked.binary_search(&self.chosen) {
            Ok(at) => drop(self.ticked.remove(at)),
            Err(at) => self.ticked.insert(at, self.chosen),
        }
    }

    fn confirm(&mut self) -> Option<Op> {
        let question = self.question();
        let label = |&index: &usize| Some(question.options.get(index)?.label.clone());
        let own = Some(self.text.whole().trim().to_owned()).filter(|text| !text.is_empty());
        if question.is_draft && own.is_none() {
            return Some(Op::Respond { prompt: self.seq, answers: None });
        }
        let mut answer = Vec::new();
        if question.is_multiple {
            answer.extend(self.ticked.iter().filter_map(label).chain(own.clone()));
        }
        if answer.is_empty() && !(question.is_multiple && question.may_stay_empty()) {
            answer.extend(label(&self.chosen).or(own));
        }
        if !question.accepts(&answer) {
            return None;
        }
        if self.answers.len() + 1 == self.inquiry.questions.len() {
            let answers = Some(self.answers.iter().cloned().chain([answer]).collect());
            return Some(Op::Respond { prompt: self.seq, answers });
        }
        self.answers.push(answer);
        self.begin_question();
        None
    }

    /// With the cursor's column and row.
    pub(crate) fn rows(&self, height: usize, look: Look) -> (Vec<Row>, (usize, usize)) {
        let (question, mut rows) = (self.question(), self.heading(look));
        let room = height.saturating_sub(rows.len() + 3).max(MIN_MENU_ROWS);
        let items: Vec<_> = question
            .options
            .iter()
            .enumerate()
            .map(|(index, option)| {
                let tick = match (question.is_multiple, self.ticked.contains(&index)) {
                    (false, _) => "",
                    (true, true) => "[x] ",
                    (true, false) => "[ ] ",
                };
                Item::new(format!("{} {tick}{}", index + 1, option.label), &option.description)
            })
            .collect();
        let own = (question.takes_text && !items.is_empty())
            .then(|| Item::new("  Something else", "type it"));
        let items: Vec<_> = items.iter().chain(&own).collect();
        let mut cursor = (0, rows.len() + self.chosen.min(room - 1));
        rows.extend(menu::rows(&items, self.chosen, room, look));
        match question.options.get(self.chosen) {
            Some(option) => {
                let is_cut = !rows[cursor.1].to_string().contains(&option.description);
                let more = [Some(&option.description).filter(|_| is_cut), option.preview.as_ref()];
                let more = more.into_iter().flatten().flat_map(|text| quoted("  │ ", text, look));
                rows.extend(more.take(PREVIEW_ROWS.min(height.saturating_sub(rows.len() + 1))));
            }
            None => {
                let (own, (column, row)) =
                    self.text.rows(if question.is_draft { room } else { MIN_MENU_ROWS }, look);
                cursor = (column, rows.len() + row);
                rows.extend(own);
            }
        }
        rows.push(span(&fit(&self.keys(), look.width), DIM).into());
        (rows, cursor)
    }

    fn heading(&self, look: Look) -> Vec<Row> {
        let (Inquiry { server, message, questions, .. }, question) =
            (&self.inquiry, self.question());
        let asker = server.as_ref().map(|server| format!("The MCP server {server} asks"));
        let place = (questions.len() > 1)
            .then(|| format!("{} of {}", self.answers.len() + 1, questions.len()));
        let title = [asker, Some(question.header.clone()), place].into_iter().flatten();
        let title = title.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
        let mut rows = vec![
            span(&fit(&format!("? {title}"), look.width), look.style(Role::Caution).bold()).into(),
        ];
        for (text, style) in [(message, PLAIN), (&question.text, BOLD)]
            .into_iter()
            .filter(|(text, _)| !text.is_empty())
        {
            rows.extend(marked(span("  ", PLAIN), bounded(text), style, look.width));
        }
        rows
    }

    fn keys(&self) -> String {
        let question = self.question();
        if question.is_draft {
            return "  enter goes ahead · ctrl-j new line · ctrl-g $EDITOR · esc drops it"
                .to_owned();
        }
        let empty = match &question.default {
            Some(default) => Some(format!("empty means {}", fit(default, 30))),
            None => question.is_optional.then(|| "may stay empty".to_owned()),
        };
        let keys = [
            Some("enter answers"),
            question.is_multiple.then_some("space ticks"),
            empty.as_deref().filter(|_| question.takes_text || question.is_multiple),
            (!self.answers.is_empty()).then_some("shift-tab goes back"),
            Some("esc declines"),
        ];
        format!("  {}", keys.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    }
}

fn quoted(mark: &str, text: &str, look: Look) -> Vec<Row> {
    bounded(text)
        .lines()
        .flat_map(|line| marked(span(mark, DIM), line, PLAIN, look.width))
        .collect()
}

fn bounded(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
