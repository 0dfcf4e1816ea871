//! Which of the differences that a scan has found are this agent's work.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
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
use crate::workspace::stored::state_found_at;

/// A watcher takes up to this long to end the commands of a biu that has just died.
const NOTE_POLLS: u32 = 50;
const NOTE_POLL: Duration = Duration::from_millis(10);
const FILE_TIME_LAG: Duration = Duration::from_millis(20);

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
        let after = state_found_at(path, journal.blobs()).filter(|now| now != before);
        found.extend(after.map(|after| Difference::new(path.to_path_buf(), before.clone(), after)));
    }
    if let Some(end) = crash_end {
        let later = found.extract_if(.., |difference| !may_precede(difference, open, end));
        let later: HashSet<_> = later.filter(is_new_folder).map(|folder| folder.path).collect();
        // What is in a folder keeps its times when that is moved.
        found.retain(|difference| !lies_below(&later, &difference.path));
    }
    uncapture_only_copies(&mut found, open);
    if found.is_empty() {
        return found;
    }
    let mut others = changes_by_others(open, journal, env);
    let own_parts = |whole: Difference| match others.remove(&whole.path) {
        None => vec![whole],
        Some((first, last)) => ([(whole.before, first), (last, whole.after)].into_iter())
            .filter(|(before, after)| before != after)
            .map(|(before, after)| Difference::new(whole.path.clone(), before, after))
            .collect(),
    };
    found.into_iter().flat_map(own_parts).collect()
}

/// A deletion leaves no time, and bringing a file back loses nothing. A new folder's ctime also
/// moves when the user adds to it.
fn may_precede(difference: &Difference, open: &OpenSnapshot, end: SystemTime) -> bool {
    let Ok(now) = difference.path.symlink_metadata() else { return true };
    let was_made = |born: &_| is_new_folder(difference) && !is_before(*born, open.taken);
    now.created().ok().filter(was_made).unwrap_or(ctime(&now)) <= end
}

fn is_new_folder(difference: &Difference) -> bool {
    let is_folder = |state: &_| matches!(state, FileState::Directory { .. });
    is_folder(&difference.after) && !is_folder(&difference.before)
}

/// What was moved in from a place that no scan captures cannot be made again there, so undo must
/// not delete it. It never deletes what is uncaptured.
fn uncapture_only_copies(found: &mut Vec<Difference>, open: &OpenSnapshot) {
    let mut only_copies = HashSet::new();
    found.retain_mut(|difference| {
        if lies_below(&only_copies, &difference.path) {
            return false;
        }
        let is_only_copy = match &difference.moved_from {
            Some(source) => !source.was_captured,
            None => difference.before == FileState::Absent && is_foreign(&difference.path, open),
        };
        if is_only_copy {
            difference.after = FileState::Uncaptured;
            only_copies.insert(difference.path.clone());
        }
        true
    });
}

/// Whether something that has just arrived is older than the turn. Elsewhere than on Linux, a
/// copy can be as old as its original.
fn is_foreign(path: &Path, open: &OpenSnapshot) -> bool {
    cfg!(target_os = "linux")
        && path.symlink_metadata().is_ok_and(|now| {
            (now.is_dir() || (now.is_file() && now.nlink() == 1))
                && now.created().is_ok_and(|born| is_before(born, open.turn_began))
                // Otherwise the file system's clock is behind.
                && !is_before(ctime(&now), open.taken)
        })
}

/// For certain, although file times lag behind the clock.
fn is_before(file_time: SystemTime, time: Timestamp) -> bool {
    file_time + FILE_TIME_LAG < time.into()
}

fn ctime(metadata: &Metadata) -> SystemTime {
    Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).unwrap_or_default().into()
}

fn lies_below(folders: &HashSet<PathBuf>, path: &Path) -> bool {
    !folders.is_empty() && path.ancestors().skip(1).any(|folder| folders.contains(folder))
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
