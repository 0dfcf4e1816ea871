//! Makes untrusted text, paths and the output of slash commands safe and fit to show.

use std::ops::RangeInclusive;
use std::path::Path;

use biu_events::{CommandOutput, Section};

/// The code points that take no room on a screen.
const INVISIBLE: [RangeInclusive<u32>; 8] = [
    0xad..=0xad,
    0x34f..=0x34f,
    0x180b..=0x180f,
    0x200b..=0x200f,
    0x2060..=0x206f,
    0xfe00..=0xfe0f,
    0xfeff..=0xfeff,
    0xe0000..=0xe0fff,
];

/// Shows control characters, and those that reorder text, as escapes.
pub fn inert(text: &str) -> String {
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

/// Escapes what [`inert`] does, and also the characters that look like a space or like nothing. Use
/// it for text that the user approves.
pub fn exact(text: &str) -> String {
    let is_deceptive = |c: char| {
        let is_blank = (c.is_whitespace() && !c.is_ascii())
            || "\u{115f}\u{1160}\u{2800}\u{3164}\u{ffa0}".contains(c);
        is_blank || INVISIBLE.iter().any(|range| range.contains(&u32::from(c)))
    };
    let mut shown = String::with_capacity(text.len());
    for c in inert(text).chars() {
        if is_deceptive(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    shown
}

/// Returns the start of `text` in at most `limit` bytes, with single spaces for all white space.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty())
    {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(&word[..word.ceil_char_boundary(limit + 1)]);
        if line.len() > limit {
            line.truncate(line.floor_char_boundary(limit.saturating_sub('…'.len_utf8())));
            return line + "…";
        }
    }
    line
}

/// Returns a path for display, relative to `cwd` if it lies inside. Control characters and invalid
/// bytes are escaped, so it always takes one line.
pub fn shown(path: &Path, cwd: &Path) -> String {
    let inside = path.strip_prefix(cwd).ok().filter(|inside| !inside.as_os_str().is_empty());
    let mut text = String::new();
    for chunk in inside.unwrap_or(path).as_os_str().as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

/// Names the first `limit` paths and counts the rest, as in `a, b and 3 more`.
pub fn some_of<'a>(paths: impl IntoIterator<Item = &'a Path>, limit: usize, cwd: &Path) -> String {
    let mut paths = paths.into_iter();
    let named: Vec<_> = paths.by_ref().take(limit).map(|path| shown(path, cwd)).collect();
    match paths.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Renders a slash command's output as lines of text, with the columns of a table aligned.
pub fn render(output: &CommandOutput) -> String {
    let sections = output.sections.iter().map(|section| match section {
        Section::Text { text } => format!("{text}\n"),
        Section::Table { rows } => aligned(rows),
        Section::Copy { .. }
        | Section::Checkpoints { .. }
        | Section::Attempts { .. }
        | Section::Restoring { .. } => String::new(),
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

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn nothing_can_hide_or_reorder_text() {
        assert_eq!(inert("rm x\r\x1b[2Kls\u{202e}\n\té"), "rm x\\r\\u{1b}[2Kls\\u{202e}\n\té");
    }
}
