//! A command's output, without what only a terminal would have made sense of.

use anstream::adapter::strip_str;

const MAX_LIVE_BYTES: usize = 4096;

/// The end of what a running command has printed.
#[derive(Debug, Default)]
pub struct LiveOutput(String);

impl LiveOutput {
    pub fn add(&mut self, text: &str) {
        self.0 += text;
        self.0.drain(..self.0.ceil_char_boundary(self.0.len().saturating_sub(MAX_LIVE_BYTES)));
    }

    pub fn shown(&self) -> String {
        plain(&self.0)
    }
}

pub fn plain(output: &str) -> String {
    output
        .lines()
        .map(|line| strip_str(last_drawn(line)).to_string())
        .collect::<Vec<_>>()
        .join("\n")
}

/// What a terminal would have left of a line that a progress bar drew over.
pub fn last_drawn(line: &str) -> &str {
    line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default()
}
