//! Applies the hunks of a patch to a file. All other bytes stay as they were.

use biu_replay::masking::KnownSecrets;

use super::placement::{Misfit, Placer};
use super::syntax::{Hunk, LineKind};
use crate::tools::files::draft::OldFile;
use crate::tools::files::misses::explain_miss;
use crate::tools::files::replacement::LineEnding;
use crate::tools::files::text::BOM;

/// Returns the file's contents after the hunks. The error completes a sentence about the file.
pub(super) fn apply(hunks: &[Hunk], file: &OldFile) -> Result<Vec<u8>, String> {
    let old = file.existing()?;
    let hunks: Result<Vec<_>, _> = hunks.iter().map(|hunk| unmasked(hunk, file)).collect();
    apply_unmasked(&hunks?, old, file.secrets)
}

fn apply_unmasked(hunks: &[Hunk], old: &[u8], secrets: &KnownSecrets) -> Result<Vec<u8>, String> {
    let (bom, text) = old.split_at(if old.starts_with(BOM) { BOM.len() } else { 0 });
    let ending = LineEnding::usual_in(text).apply("\n");
    let mut lines: Vec<_> =
        text.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    if let Some(last) = lines.last_mut().filter(|last| !last.ends_with(b"\n")) {
        last.extend(ending.bytes());
    }
    let old_count = lines.len();
    let is_utf8 = str::from_utf8(text).is_ok();
    // If the first hunk's lines are changed again further on, it means the first place that fits.
    let is_repeated = hunks[1..].iter().any(|later| later.old_lines() == hunks[0].old_lines());
    let mut cursor = is_repeated.then_some(0);
    let mut follows_context = false;
    for (index, hunk) in hunks.iter().enumerate() {
        let mut hunk = hunk.clone();
        if !is_utf8 && !hunk.new_lines().concat().is_ascii() {
            return Err("it is not UTF-8, so only ASCII can be put in it.".to_owned());
        }
        // The earlier hunks have moved the lines after them.
        hunk.number =
            hunk.number.map(|it| it.saturating_add(lines.len()).saturating_sub(old_count));
        let placer = Placer { lines: &lines, cursor, follows_context };
        let start = placer.place_of(&hunk).map_err(|misfit| {
            let remark = in_words(misfit, &hunk, text, secrets);
            format!("hunk {} of {} {remark}", index + 1, hunks.len())
        })?;
        cursor = Some(replace(&mut lines, start, &hunk, &ending));
        follows_context = hunk.lines.iter().all(|(kind, _)| *kind == LineKind::Context);
    }
    let mut edited = [bom, &lines.concat()].concat();
    if !text.is_empty() && !text.ends_with(b"\n") && edited.ends_with(ending.as_bytes()) {
        edited.truncate(edited.len() - ending.len());
    }
    Ok(edited)
}

fn unmasked(hunk: &Hunk, file: &OldFile) -> Result<Hunk, String> {
    let mut hunk = hunk.clone();
    for (_, line) in &mut hunk.lines {
        *line = file.unmasked(line)?;
    }
    Ok(hunk)
}

fn in_words(misfit: Misfit, hunk: &Hunk, text: &[u8], secrets: &KnownSecrets) -> String {
    let listed = |starts: Vec<usize>| {
        let numbers: Vec<_> = starts.iter().take(5).map(|it| (it + 1).to_string()).collect();
        numbers.join(", ")
    };
    match misfit {
        Misfit::Absent => {
            let wanted = hunk.old_lines().join("\n");
            format!("was not found.{}", explain_miss(text, &wanted, secrets))
        }
        Misfit::NoAnchor => "names a line after @@ that was not found.".to_owned(),
        Misfit::BeforeAnchor(starts) => {
            format!("fits only before the line that its @@ names, at line {}.", listed(starts))
        }
        Misfit::Several(starts) => {
            format!("fits at lines {}. Add context, or an earlier line after @@.", listed(starts))
        }
    }
}

/// Applies the hunk at the line with the index `start`. Returns the index at which the next may begin.
fn replace(lines: &mut Vec<Vec<u8>>, start: usize, hunk: &Hunk, ending: &str) -> usize {
    let mut new = Vec::new();
    let mut end = start;
    for (kind, line) in &hunk.lines {
        match kind {
            LineKind::Added => new.push(format!("{line}{ending}").into_bytes()),
            LineKind::Context => {
                new.push(lines[end].clone());
                end += 1;
            }
            LineKind::Removed => end += 1,
        }
    }
    // The next hunk may begin with the context that this one ends with.
    let trailing =
        hunk.lines.iter().rev().take_while(|(kind, _)| *kind == LineKind::Context).count();
    let next = start + new.len() - if trailing < hunk.lines.len() { trailing } else { 0 };
    lines.splice(start..end, new);
    next
}

/// Applies the patch before the first NUL byte to the file after it. A patch that neither adds nor
/// removes a line must leave the file as it is.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_patch(input: &[u8]) {
    use super::syntax::{Operation, parse};
    let mut halves = input.splitn(2, |&byte| byte == 0);
    let patch = String::from_utf8_lossy(halves.next().unwrap_or_default());
    let old = halves.next().unwrap_or_default();
    for file in parse(&patch).into_iter().flatten() {
        if let Operation::Update { hunks, .. } = file.operation
            && !hunks.is_empty()
            && let Ok(new) = apply_unmasked(&hunks, old, &KnownSecrets::new(String::new()))
            && hunks.iter().flat_map(|hunk| &hunk.lines).all(|(kind, _)| *kind == LineKind::Context)
        {
            assert_eq!(new, old);
        }
    }
}
