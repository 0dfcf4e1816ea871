//! Turns the transcripts of other agents into records, a line at a time.
//!
//! Start at [`Importer`]. Each format has a file, which tells the `builder` what was said and done. A
//! transcript that keeps abandoned branches is first read into a [`Tree`], which finds the live one.

mod builder;
mod claude_code;
mod codex;
mod pi;
mod tree;
mod unnumbered;

use std::fmt;

use biu_events::{Event, NewsTopic, Record};
use builder::Builder;
use jiff::Timestamp;
use serde_json::Value;
pub use tree::{MAX_ENTRIES, Tree};

/// Who wrote a transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    ClaudeCode,
    Codex,
    Pi,
    /// A log of biu's without a header and without numbers.
    Unnumbered,
}

impl Format {
    /// Returns the format that a line gives away, if it does.
    pub fn of(line: &Value) -> Option<Self> {
        let has = |key| line[key].is_string();
        if !has("type") {
            None
        } else if line["payload"].is_object() && has("timestamp") {
            Some(Self::Codex)
        } else if has("sessionId") || has("uuid") && line["message"].is_object() {
            Some(Self::ClaudeCode)
        } else if line["type"] == "session" || has("id") && line.get("parentId").is_some() {
            Some(Self::Pi)
        } else if has("ts") && line["seq"].is_null() {
            Some(Self::Unnumbered)
        } else {
            None
        }
    }

    pub fn has_branches(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Pi)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Pi => "pi",
            Self::Unnumbered => "an early biu",
        })
    }
}

/// Returns when a line of any format was written.
pub fn time_of(line: &Value) -> Option<Timestamp> {
    line["timestamp"].as_str().or(line["ts"].as_str())?.parse().ok()
}

/// What an importer has made since it was last asked.
#[derive(Default)]
pub struct Imported {
    pub records: Vec<Record>,
    /// The contents of the images that those records name.
    pub blobs: Vec<Vec<u8>>,
}

pub struct Importer {
    format: Format,
    tree: Tree,
    log: Builder,
    claude_code: claude_code::State,
}

impl Importer {
    /// Begins a log with `header`. With an empty `tree`, every branch is taken in.
    pub fn new(format: Format, tree: Tree, header: Event, started: Timestamp) -> Self {
        let mut log = Builder::new(started);
        log.push(header);
        Self { format, tree: tree.with_live_branch(), log, claude_code: Default::default() }
    }

    /// Begins the import of an unnumbered log that other logs go on from. They name its records by their
    /// lines, so each line becomes exactly one record.
    pub fn line_by_line(started: Timestamp) -> Self {
        let log = Builder::line_by_line(started);
        Self {
            format: Format::Unnumbered,
            tree: Tree::default(),
            log,
            claude_code: Default::default(),
        }
    }

    /// Takes the line with this `number`, counted from 1.
    pub fn take(&mut self, line: &Value, number: u64) {
        self.log.go_to_line(number, time_of(line));
        match self.format {
            Format::ClaudeCode => {
                self.claude_code.take(line, number, &mut self.tree, &mut self.log)
            }
            Format::Codex => codex::take(line, &mut self.log),
            Format::Pi => pi::take(line, number, &mut self.tree, &mut self.log),
            Format::Unnumbered => unnumbered::take(line, number, &mut self.log),
        }
    }

    pub fn set_title(&mut self, title: &str) {
        self.log.set_title(title);
    }

    pub fn messages(&self) -> usize {
        self.log.messages()
    }

    /// Ends the log. `folder` is where the transcript was written, if that is not the present one.
    pub fn finish(&mut self, folder: Option<&str>) {
        self.log.end_turn();
        if self.format != Format::Unnumbered {
            let place = folder.map(|folder| format!(", in {folder}")).unwrap_or_default();
            let text = format!(
                "The conversation up to here took place in {}{place}. Call only the tools that you are offered \
                 now. Files may have changed since, and what was running has ended.",
                self.format
            );
            self.log.tell(NewsTopic::Imported, &text);
        }
        self.log.finish();
    }

    pub fn drain(&mut self) -> Imported {
        std::mem::take(&mut self.log.made)
    }
}

/// Returns a string of a transcript. Anything else counts as empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text between `<tag>` and `</tag>`.
fn within<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once(&format!("</{tag}>"))?.0.trim())
}

#[cfg(test)]
mod tests;
