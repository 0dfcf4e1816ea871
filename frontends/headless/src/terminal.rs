//! Text for people, in which nothing from a model or a file can steer the terminal.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::{CommandOutput, Section, Status};
use biu_replay::inert;

/// Writes `[biu] text` to stderr, outside a run.
pub fn notice(text: &str) {
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(std::io::stderr(), "[biu] {}", inert(text));
}

/// The notice with which a run says what it talks to, once a model is chosen.
pub fn start_line(status: &Status) -> Option<String> {
    let choice = status.model.as_ref()?;
    Some(format!("mode={} provider={} model={}", status.mode, choice.provider, choice.model))
}

/// As lines of text, with the columns of a table aligned.
pub fn render(output: &CommandOutput) -> String {
    let sections = output.sections.iter().map(|section| match section {
        Section::Text { text } => format!("{text}\n"),
        Section::Table { rows } => aligned(rows),
        _ => String::new(),
    });
    sections.collect()
}

fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.chars().count())));
        format!("{}\n", padded.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// Asks the terminal to put `text` on the clipboard, which works over SSH too.
pub fn copy_request(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}
