//! Text for people, in which nothing from a model or a file can steer the terminal.

use std::io::Write;

use biu_events::{CommandOutput, Section};

/// Shows control characters, and those that reorder text, as escapes.
pub(crate) fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c {
            '\n' | '\t' => shown.push(c),
            _ if c.is_control() || reorders => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// Writes `[biu] text` to stderr, outside a run.
pub fn notice(text: &str) {
    // There is nowhere left to report that stderr is closed.
    let _ = writeln!(std::io::stderr(), "[biu] {}", inert(text));
}

pub(crate) fn render(output: &CommandOutput) -> String {
    let sections = output.sections.iter().map(|section| match section {
        Section::Text { text } => format!("{text}\n"),
        Section::Table { rows } => rows.iter().map(|row| aligned(row, rows)).collect(),
        _ => String::new(),
    });
    sections.collect()
}

fn aligned(row: &[String], rows: &[Vec<String>]) -> String {
    let cells = row.iter().enumerate().map(|(column, cell)| {
        let widths = rows.iter().filter_map(|row| Some(row.get(column)?.chars().count()));
        let padding = widths.max().unwrap_or(0) - cell.chars().count();
        format!("{cell}{}  ", " ".repeat(padding))
    });
    format!("{}\n", cells.collect::<String>().trim_end())
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn nothing_can_hide_or_reorder_text() {
        assert_eq!(inert("rm x\r\x1b[2Kls\u{202e}\n\té"), "rm x\\r\\u{1b}[2Kls\\u{202e}\n\té");
    }
}
