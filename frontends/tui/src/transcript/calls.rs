//! A tool call: one row, and under it as much of its result as is worth a glance.

use std::path::Path;
use std::time::Duration;

use biu_events::{AgentId, CallOutcome, ToolCall, ToolOutput};
use biu_replay::{USERS_SHELL, call_diff, call_subject, last_drawn, shown};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::Whole;
use super::cells::fold_mark;
use super::running::Tally;
use crate::text::{Row, counted, duration, fit, span};
use crate::theme::{BOLD, DIM, Look, PLAIN, Role};

pub(super) const GUTTER: &str = "  │ ";

pub(crate) struct Call {
    heading: Heading,
    outcome: CallOutcome,
    elapsed: Option<Duration>,
    body: Whole,
    /// How many of the body's first and last lines are shown.
    glance: (usize, usize),
    /// Of the subagent that answered it.
    tally: Option<Tally>,
}

pub(super) struct Heading {
    tool: String,
    subject: String,
}

impl Heading {
    pub(super) fn of(call: &ToolCall, cwd: &Path) -> Self {
        let mut subject = call_subject(call).unwrap_or_default();
        if call.name == "ExitPlanMode" {
            subject = subject
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches(['#', ' '])
                .to_owned();
        }
        // Its result repeats each question.
        subject.retain(|_| call.name != "AskUserQuestion");
        let is_own_path =
            !["Bash", USERS_SHELL].contains(&&*call.name) && Path::new(&subject).starts_with(cwd);
        let subject = if is_own_path { shown(subject.as_ref(), cwd) } else { subject };
        Self { tool: fit(&call.name, 64), subject }
    }

    pub(super) fn row(&self, mark: Span<'static>, remarks: &str, look: Look) -> Row {
        let remarks = format!("  {remarks}");
        let room = look.room(mark.width() + self.tool.width() + remarks.width() + 1);
        let subject = format!(" {}", fit(self.subject.trim(), room.max(10)));
        Row::from(vec![
            mark,
            span(&self.tool, BOLD),
            span(subject.trim_end(), PLAIN),
            span(remarks.trim_end(), DIM),
        ])
    }
}

impl Call {
    pub(crate) fn new(
        call: &ToolCall,
        outcome: CallOutcome,
        output: &ToolOutput,
        elapsed: Option<Duration>,
        cwd: &Path,
    ) -> Self {
        let heading = Heading::of(call, cwd);
        let diff = (outcome == CallOutcome::Ok).then(|| call_diff(call, &output.text)).flatten();
        let glance = match call.name.as_str() {
            _ if diff.is_some() => (if call.name == "Write" { 12 } else { 40 }, 0),
            USERS_SHELL => (20, 20),
            "Bash" | "BashOutput" => (2, 6),
            "AskUserQuestion" => (4, 0),
            name if name.starts_with("mcp__") => (3, 0),
            _ if outcome != CallOutcome::Ok => (4, 0),
            _ => (0, 0),
        };
        let body = Whole {
            title: format!("{} {}", heading.tool, heading.subject),
            is_diff: diff.is_some(),
            blob: output.full_output.filter(|_| diff.is_none()),
            text: diff.unwrap_or_else(|| output.text.clone()),
        };
        Self { heading, outcome, elapsed, body, glance, tally: None }
    }

    pub(crate) fn with_tally(self, tally: Option<Tally>) -> Self {
        Self { tally, ..self }
    }

    /// Absent for a mere look, of which the subagent's own row gives the count.
    pub(crate) fn by_subagent(mut self, agent: &AgentId) -> Option<Self> {
        self.heading.tool = format!("{agent} {}", self.heading.tool);
        (self.glance != (0, 0)).then_some(self)
    }

    pub(super) fn rows(self, look: Look) -> (Vec<Row>, Option<Whole>) {
        let lines: Vec<_> = self.body.text.trim_end().lines().collect();
        let (mark, role, state) = match self.outcome {
            CallOutcome::Ok => ("✓ ", Role::Good, None),
            CallOutcome::Denied => ("⊘ ", Role::Caution, Some("denied")),
            CallOutcome::Interrupted => ("⊘ ", Role::Caution, Some("interrupted")),
            _ => ("✗ ", Role::Bad, Some("failed")),
        };
        let remarks = [state.map(str::to_owned), self.size(&lines), self.elapsed.map(duration)];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let mut rows = vec![self.heading.row(span(mark, look.style(role)), &remarks, look)];

        let (head, tail) = self.glance;
        // One more line takes no more room than the mark that would stand for it.
        let hidden = if lines.len() > head + tail + 1 { head..lines.len() - tail } else { 0..0 };
        let mut is_cut = !rows[0].to_string().contains(self.heading.subject.trim());
        for (index, &line) in lines.iter().enumerate().filter(|_| head > 0) {
            let (drawn, style) = match self.body.is_diff {
                true => (line, diff_style(line, look)),
                false => (last_drawn(line), DIM),
            };
            let text = match hidden.contains(&index) {
                true if index > hidden.start => continue,
                true => fold_mark(hidden.len()),
                false => span(&fit(drawn, look.room(GUTTER.width())), style),
            };
            is_cut |= text.content != line;
            rows.push(Row::from(vec![span(GUTTER, DIM), text]));
        }
        let is_folded = is_cut || (head == 0 && !lines.is_empty());
        (rows, is_folded.then_some(self.body))
    }

    fn size(&self, lines: &[&str]) -> Option<String> {
        let count = |sign| lines.iter().filter(|line| line.starts_with(sign)).count();
        match self.glance {
            _ if self.tally.is_some() => self.tally.as_ref().map(Tally::in_words),
            _ if self.body.is_diff => Some(format!("+{} −{}", count('+'), count('-'))),
            // Such as that nothing matches.
            (0, 0) if matches!(lines, [only] if only.ends_with(['.', ']'])) => {
                Some(fit(lines[0].trim(), 30))
            }
            (0, 0) => Some(counted(
                lines.len(),
                if self.heading.tool == "Glob" { "file" } else { "line" },
            )),
            _ => None,
        }
    }
}

pub(crate) fn diff_style(line: &str, look: Look) -> Style {
    match line.chars().next() {
        Some('+') => look.style(Role::Good),
        Some('-') => look.style(Role::Bad),
        Some(' ') => PLAIN,
        _ => DIM,
    }
}
