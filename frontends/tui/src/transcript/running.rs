//! The calls that are under way, each with the end of its output.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use biu_events::{CallId, ToolCall};

use super::calls::{GUTTER, Heading, last_drawn};
use crate::text::{Row, duration, fit, span};
use crate::theme::{DIM, Look, Role};

const MAX_OUTPUT_BYTES: usize = 4096;
const OUTPUT_ROWS: usize = 5;

#[derive(Default)]
pub(crate) struct Running {
    calls: Vec<(CallId, Heading, Instant)>,
    output: HashMap<CallId, String>,
}

impl Running {
    pub(crate) fn start(&mut self, call: &ToolCall, cwd: &Path) {
        self.calls.push((call.id.clone(), Heading::of(call, cwd), Instant::now()));
    }

    pub(crate) fn end(&mut self, call: &CallId) {
        self.calls.retain(|(id, ..)| id != call);
        self.output.remove(call);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Output can overtake the end of its call, and is then of no use.
    pub(crate) fn add_output(&mut self, call: CallId, text: &str) {
        if self.calls.iter().any(|(id, ..)| *id == call) {
            let output = self.output.entry(call).or_default();
            *output += text;
            output
                .drain(..output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES)));
        }
    }

    pub(crate) fn rows(&self, spinner: &str, look: Look) -> Vec<Row> {
        let mut rows = Vec::new();
        for (id, heading, started) in &self.calls {
            let time = Some(started.elapsed()).filter(|time| *time >= Duration::from_secs(1));
            let mark = span(&format!("{spinner} "), look.style(Role::Accent));
            rows.push(heading.row(mark, &time.map(duration).unwrap_or_default(), look));
            let lines: Vec<_> = self.output.get(id).iter().flat_map(|text| text.lines()).collect();
            for line in &lines[lines.len().saturating_sub(OUTPUT_ROWS)..] {
                let text: String = strip_str(last_drawn(line)).collect();
                rows.push(span(&fit(&format!("{GUTTER}{text}"), look.width), DIM).into());
            }
        }
        rows
    }
}
