//! Finds the words in which some removed lines differ from the lines that replace them.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Past this size, the lines are a rewrite and comparing their words would be slow.
const MAX_COMPARED_BYTES: usize = 8000;
/// If more of a line than this has changed, marks would only add noise.
const MAX_MARKED_PERCENT: usize = 70;

/// The ranges of bytes to mark in one line.
pub(crate) type Marks = Vec<Range<usize>>;

/// A run of letters and digits, a run of white space, or any other character.
struct Word {
    line: usize,
    bytes: Range<usize>,
}

/// Returns the marks for each removed line, followed by those for each added line.
pub(crate) fn changed_words(removed: &[&str], added: &[&str]) -> Vec<Marks> {
    let lines = [removed, added].concat();
    let mut marks = vec![Marks::new(); lines.len()];
    let size: usize = lines.iter().map(|line| line.len()).sum();
    if removed.is_empty() || added.is_empty() || size > MAX_COMPARED_BYTES {
        return marks;
    }
    let words_in = |numbers: Range<usize>| {
        numbers.flat_map(|line| words_of(lines[line], line)).collect::<Vec<_>>()
    };
    let old = words_in(0..removed.len());
    let new = words_in(removed.len()..lines.len());
    let texts = |words: &[Word]| {
        words.iter().map(|it| lines[it.line][it.bytes.clone()].as_bytes()).collect::<Vec<_>>()
    };
    for op in capture_diff_slices(Algorithm::Myers, &texts(&old), &texts(&new)) {
        if op.tag() == DiffTag::Equal {
            continue;
        }
        for Word { line, bytes } in old[op.old_range()].iter().chain(&new[op.new_range()]) {
            match marks[*line].last_mut() {
                // The space between two changed words is marked with them.
                Some(last) if lines[*line][last.end..bytes.start].trim().is_empty() => {
                    last.end = bytes.end
                }
                _ if bytes.is_empty() => {}
                _ => marks[*line].push(bytes.clone()),
            }
        }
    }
    for (line, marks) in lines.iter().zip(&mut marks) {
        let marked: usize = marks.iter().map(|range| line[range.clone()].trim().len()).sum();
        if marked * 100 > line.trim().len() * MAX_MARKED_PERCENT {
            marks.clear();
        }
    }
    marks
}

/// Cuts a line into words. The last is empty, and stands for the line break. The indentation is left out: a
/// change of it is plain to see, and marks would make solid blocks of it.
fn words_of(text: &str, line: usize) -> Vec<Word> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let mut words = Vec::<Word>::new();
    let mut previous = '.';
    for (at, c) in text.char_indices().skip_while(|(_, c)| c.is_whitespace()) {
        let continues = (is_letter(previous) && is_letter(c))
            || (previous.is_whitespace() && c.is_whitespace());
        match words.last_mut() {
            Some(last) if continues => last.bytes.end += c.len_utf8(),
            _ => words.push(Word { line, bytes: at..at + c.len_utf8() }),
        }
        previous = c;
    }
    words.push(Word { line, bytes: text.len()..text.len() });
    words
}
