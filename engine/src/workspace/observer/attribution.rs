//! Which of the differences that a scan has found are this agent's work.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use biu_events::{ChangeOrigin, Event, FileState};
use biu_replay::OpenSnapshot;
use jiff::Timestamp;

use crate::Environment;
use crate::journal::Journal;
use crate::process::end_note;
use crate::workspace::scan::Difference;
use crate::workspace::stored::state_at;

/// A watcher takes up to this long to end the commands of a biu that has just died.
const NOTE_POLLS: u32 = 50;
const NOTE_POLL: Duration = Duration::from_millis(10);

/// When the commands of a session that crashed had ended, at the latest.
pub(super) fn end_of_commands(open: &OpenSnapshot, env: &Environment) -> SystemTime {
    let written = |path: &Path| path.metadata().ok()?.modified().ok();
    let Some(log) = open.log.as_ref().and_then(|id| env.sessions().find(id)) else {
        return open.deadline.unwrap_or(open.taken).into();
    };
    let may_be_ending = open.deadline.is_none_or(|deadline| deadline > Timestamp::now());
    for _ in (0..NOTE_POLLS).take_while(|_| may_be_ending && !end_note(&log).exists()) {
        std::thread::sleep(NOTE_POLL);
    }
    let end = written(&end_note(&log)).or(open.deadline.map(Into::into)).or(written(&log));
    end.unwrap_or(open.taken.into())
}

pub(super) fn agents_share(
    mut found: Vec<Difference>,
    open: &OpenSnapshot,
    crash_end: Option<SystemTime>,
    journal: &Journal,
    env: &Environment,
) -> Vec<Difference> {
    // For these the log has a later state than the snapshot.
    found.retain(|difference| !open.known.contains_key(&difference.path.clone().into()));
    for (path, before) in open.known.iter().filter(|(_, state)| **state != FileState::Uncaptured) {
        let after = state_at(path, journal.blobs()).ok().filter(|now| now != before);
        found.extend(after.map(|after| Difference {
            path: path.to_path_buf(),
            before: before.clone(),
            after,
        }));
    }
    found.retain(|difference| crash_end.is_none_or(|end| may_precede(difference, end)));
    if found.is_empty() {
        return found;
    }
    let mut others = changes_by_others(open, journal, env);
    let own_parts = |Difference { path, before, after }| match others.remove(&path) {
        None => vec![Difference { path, before, after }],
        Some((first, last)) => ([(before, first), (last, after)].into_iter())
            .filter(|(before, after)| before != after)
            .map(|(before, after)| Difference { path: path.clone(), before, after })
            .collect(),
    };
    found.into_iter().flat_map(own_parts).collect()
}

/// A deletion leaves no time, and bringing a file back loses nothing. A folder's ctime also
/// moves when the user adds to it.
fn may_precede(difference: &Difference, end: SystemTime) -> bool {
    let Ok(now) = difference.path.symlink_metadata() else { return true };
    let changed = Timestamp::new(now.ctime(), now.ctime_nsec() as i32).unwrap_or_default();
    let is_new_folder = now.is_dir() && !matches!(difference.before, FileState::Directory { .. });
    now.created().ok().filter(|_| is_new_folder).unwrap_or(changed.into()) <= end
}

/// The first and the last state that other sessions' edits and restores have seen of each path.
fn changes_by_others(
    open: &OpenSnapshot,
    journal: &Journal,
    env: &Environment,
) -> HashMap<PathBuf, (FileState, FileState)> {
    let mut states = HashMap::<PathBuf, (FileState, FileState)>::new();
    for record in env.sessions().changes_since(open.taken, &journal.chain()) {
        if let Event::FileChanged { origin, path, before, after, .. } = record.event
            && origin != ChangeOrigin::Observed
        {
            states.entry(path.to_path_buf()).or_insert((before, FileState::Absent)).1 = after;
        }
    }
    states
}
