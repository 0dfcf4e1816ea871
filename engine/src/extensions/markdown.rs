//! Tells a Markdown file's own words from the code that it quotes, in which nothing is imported or run.

use std::ops::Range;

/// Tracks fenced code blocks. It holds the run of backticks or tildes that opened the current one.
#[derive(Default)]
pub(super) struct Fence<'a>(Option<&'a str>);

impl<'a> Fence<'a> {
    /// Returns whether `line` belongs to a code block. It must be given every line, in order.
    pub(super) fn covers(&mut self, line: &'a str) -> bool {
        let line = line.trim_start_matches(['>', ' ', '\t']).trim_end();
        let mark = if line.starts_with('~') { '~' } else { '`' };
        let (run, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match self.0 {
            Some(opening) if run.starts_with(opening) && rest.is_empty() => self.0 = None,
            None if run.len() >= 3 && !rest.contains('`') => self.0 = Some(run),
            open => return open.is_some(),
        }
        true
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.is_some()
    }
}

/// Returns where the code spans of a line are, with their backticks.
pub(super) fn code_spans(line: &str) -> Vec<Range<usize>> {
    let mut runs = Vec::<Range<usize>>::new();
    for (at, _) in line.match_indices('`') {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    let mut spans = Vec::new();
    let mut rest = &runs[..];
    while let [opening, later @ ..] = rest {
        rest = later;
        if let Some(index) = later.iter().position(|run| run.len() == opening.len()) {
            spans.push(opening.start..later[index].end);
            rest = &later[index + 1..];
        }
    }
    spans
}
