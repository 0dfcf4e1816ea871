//! The differences between two texts, as ranges of lines.

use std::ops::Range;
use std::time::Duration;

use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

/// One line, with its line break if it has one.
pub type Line<'a> = &'a [u8];

/// Replaces the lines `old` of one text by the lines `new` of another. One of the two may be empty. In
/// a list, edits are in order and have at least one unchanged line between them.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn lines(text: &[u8]) -> Vec<Line<'_>> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Joins lines to a text. A last line that is no longer the last gets its missing line break.
pub fn joined(lines: &[Line]) -> Vec<u8> {
    let mut text = Vec::new();
    for line in lines {
        if text.last().is_some_and(|&byte| byte != b'\n') {
            text.push(b'\n');
        }
        text.extend_from_slice(line);
    }
    text
}

/// Returns the edits that make `new` of `old`. It has no time limit, because hunks are named by their
/// contents and so must come out the same every time.
pub fn between(old: &[Line], new: &[Line]) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    let mut old_at = 0;
    let mut new_at = 0;
    for op in capture_diff_slices(Algorithm::Myers, old, new) {
        let old = old_at..old_at + op.old_range().len();
        let new = new_at..new_at + op.new_range().len();
        old_at = old.end;
        new_at = new.end;
        if op.tag() == DiffTag::Equal {
            continue;
        }
        match edits.last_mut() {
            Some(last) if last.old.end == old.start => {
                last.old.end = old.end;
                last.new.end = new.end;
            }
            _ => edits.push(Edit { old, new }),
        }
    }
    edits
}

/// Returns the hunks of a unified diff, with `context` lines around each change. After `time_limit` it
/// settles for larger hunks.
pub fn unified(old: &str, new: &str, context: usize, time_limit: Duration) -> String {
    let diff = TextDiff::configure().timeout(time_limit).diff_lines(old, new);
    diff.unified_diff().context_radius(context).to_string()
}

/// Returns the edits whose old lines are within `range` or directly beside it.
pub fn touching<'e>(edits: &'e [Edit], range: &Range<usize>) -> &'e [Edit] {
    let first = edits.partition_point(|edit| edit.old.end < range.start);
    let end = edits.partition_point(|edit| edit.old.start <= range.end);
    &edits[first..end]
}

/// Returns the edits that could not be made along with a change of `range`.
pub fn overlapping<'e>(edits: &'e [Edit], range: &Range<usize>) -> Vec<&'e Edit> {
    touching(edits, range).iter().filter(|edit| overlap(&edit.old, range)).collect()
}

/// Two ranges overlap if they share a line, or one is a place between the lines of the other. So do two
/// insertions at one place, since nothing says which comes first.
pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    (a.start < b.end && b.start < a.end) || (a.is_empty() && a == b)
}

/// Returns whether the edits replace every line of `range`.
pub fn cover(edits: &[Edit], range: &Range<usize>) -> bool {
    touching(edits, range)
        .iter()
        .any(|edit| edit.old.start <= range.start && range.end <= edit.old.end)
}

/// Returns where the old lines `range` are after the edits, with the new lines of those that overlap it.
pub fn moved(edits: &[Edit], range: &Range<usize>) -> Range<usize> {
    let overlaps = overlapping(edits, range);
    let is_earlier = |edit: &Edit| edit.old.end <= range.start && !overlap(&edit.old, range);
    let after = |edit: Option<&Edit>, line: usize| match edit {
        Some(edit) => edit.new.end + line.saturating_sub(edit.old.end),
        None => line,
    };
    let last_earlier = edits[..edits.partition_point(is_earlier)].last();
    let start = match overlaps.first() {
        Some(first) if first.old.start <= range.start => first.new.start,
        _ => after(last_earlier, range.start),
    };
    start..after(overlaps.last().copied().or(last_earlier), range.end)
}

/// Returns `base` with each range replaced by its lines. The ranges must be in order.
pub fn spliced<'a: 'b, 'b>(
    base: &[Line<'a>],
    replacements: impl IntoIterator<Item = (Range<usize>, &'b [Line<'a>])>,
) -> Vec<Line<'a>> {
    let mut result = Vec::with_capacity(base.len());
    let mut at = 0;
    for (range, lines) in replacements {
        result.extend_from_slice(&base[at..range.start.max(at)]);
        result.extend_from_slice(lines);
        at = range.end.max(at);
    }
    result.extend_from_slice(&base[at..]);
    result
}

/// Makes the changes from `base` to `theirs` in `ours`, or returns `None` if they overlap. Unlike git's
/// merge, it accepts changes to neighbouring lines.
pub fn merged<'a>(base: &[Line], ours: &[Line<'a>], theirs: &[Line<'a>]) -> Option<Vec<Line<'a>>> {
    let our_edits = between(base, ours);
    let mut replacements = Vec::new();
    for edit in between(base, theirs) {
        let lines = &theirs[edit.new];
        match overlapping(&our_edits, &edit.old)[..] {
            [] => replacements.push((moved(&our_edits, &edit.old), lines)),
            [same] if same.old == edit.old && ours[same.new.clone()] == *lines => {}
            _ => return None,
        }
    }
    Some(spliced(ours, replacements))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter stands for a line.
    fn letters(text: &str) -> Vec<Line<'_>> {
        text.as_bytes().chunks(1).collect()
    }

    #[test]
    fn neighbouring_changes_merge_and_overlapping_ones_do_not() {
        for (base, ours, theirs, expected) in [
            ("abc", "Abc", "aBc", Some("ABc")),
            ("abc", "aXbc", "aBc", Some("aXBc")),
            ("abc", "abXc", "aBc", Some("aBXc")),
            ("abc", "ac", "aXbc", Some("aXc")),
            ("abc", "aBc", "aBcX", Some("aBcX")),
            ("abc", "aXbc", "aYbc", None),
            ("abc", "aBc", "ac", None),
            ("abcd", "abXcd", "ad", None),
        ] {
            let result = merged(&letters(base), &letters(ours), &letters(theirs));
            assert_eq!(result, expected.map(letters), "{base} {ours} {theirs}");
        }
    }

    #[test]
    fn a_range_moves_with_earlier_edits_and_takes_in_those_that_overlap_it() {
        let edits = between(&letters("abcdef"), &letters("XYabCCef"));
        let ranges = [0..1, 1..2, 1..3, 3..5, 4..4, 0..0, 0..6];
        assert_eq!(ranges.map(|it| moved(&edits, &it)), [2..3, 3..4, 3..6, 4..7, 6..6, 0..2, 2..8]);
    }

    #[test]
    fn no_two_lines_are_joined_into_one() {
        assert_eq!(joined(&[b"a", b"b\n", b"c"]), b"a\nb\nc");
    }
}
