//! Logging what the commands of a crashed session changed. Whatever changed after those commands had
//! ended is somebody else's work, or may be.

use std::path::Path;
use std::time::{Duration, SystemTime};

use biu_events::{
    AgentId, CallId, ChangeFlags, ChangeOrigin, Event, FilePath, FileState, LogError, SessionId,
    copy_of,
};
use biu_replay::{OpenSnapshot, Touch};
use jiff::Timestamp;

use super::change_log::{Change, ChangeLog};
use super::scans::Scans;
use super::{Author, Run};
use crate::system::Environment;
use crate::system::process::end_note;
use crate::workspace::stored::FILE_TIME_LAG;

/// A watcher takes up to this long to end the commands of a biu that has just died.
const NOTE_WAIT: Duration = Duration::from_millis(1000);
const NOTE_POLL: Duration = Duration::from_millis(10);
/// Without the watcher's note, commands are taken to have run on for this long after the last record.
const ASSUMED_RUN_ON: Duration = Duration::from_secs(1);

/// Logs the changes to the touched paths and the open snapshot that an earlier process left. It
/// does nothing if there are none.
pub(super) fn recover(log: &mut ChangeLog, scans: &mut Scans) -> Result<(), LogError> {
    let own = Some(log.journal.own_id());
    let (touched, snapshot) = log.journal.read(|state| {
        // Recovery comes before this process's first touch, so either all touches are inherited or
        // none is.
        let is_inherited = state.touched.values().next().is_some_and(|touch| touch.log != own);
        let touched = if is_inherited { state.touched.clone() } else { Default::default() };
        (touched, state.open_snapshot.as_ref().filter(|open| open.log != own).cloned())
    });
    let crashed = touched.values().next().map(|touch| &touch.log);
    let Some(crashed) = crashed.or(snapshot.as_ref().map(|open| &open.log)) else { return Ok(()) };
    let end = end_of_commands(crashed.as_ref(), &log.env);
    let _hold = log.hold_blobs();
    let journal = log.journal.clone();
    journal.before_closing_inherited_work(|| {
        for (path, touch) in &touched {
            let source = touch.moved_from.as_ref().and_then(|source| touched.get(source));
            let is_unit = source.is_some_and(|source| source.before == FileState::Uncaptured);
            recover_path(path, touch, is_unit, end, log)?;
        }
        if let Some(open) = &snapshot {
            scans.recover(run_of(open, end, log), open.taken.into(), log)?;
        }
        log.tell_of_losses()
    })
}

/// Logs what has become of one touched path. `is_unit` means that something uncaptured was about to
/// be moved there, and `end` is when the commands had ended.
fn recover_path(
    path: &FilePath,
    touch: &Touch,
    is_unit: bool,
    end: SystemTime,
    log: &mut ChangeLog,
) -> Result<(), LogError> {
    let author = author_of(&touch.agent, &touch.call, log);
    // A copy goes with the process that made it, and that is no change of the command's.
    if copy_of(path).is_some() {
        return author.journal.commit(Event::FileUnchanged { path: path.clone() }).map(drop);
    }
    let mut after = log.capture_result(path, &author);
    if after.state != FileState::Absent && (is_unit || touch.before == FileState::Uncaptured) {
        after.state = FileState::Uncaptured;
    }
    let changed_at = after.stamp.map(|stamp| stamp.changed_at());
    let is_changed = match (&touch.before, &after.state) {
        (FileState::Uncaptured, FileState::Uncaptured) => {
            changed_at.is_some_and(|time| time + FILE_TIME_LAG >= touch.ts.into())
        }
        (before, after) => before != after,
    };
    if !is_changed {
        author.journal.commit(Event::FileUnchanged { path: path.clone() })?;
        return Ok(());
    }
    // A folder's ctime also moves when the user adds to it.
    let is_folder = matches!(after.state, FileState::Directory { .. });
    let is_late = !is_folder && changed_at.is_some_and(|time| time > end);
    let change = Change {
        origin: ChangeOrigin::Traced,
        path: path.to_path_buf(),
        before: touch.before.clone(),
        after: after.state,
        moved_from: touch.moved_from.as_deref().map(Path::to_owned),
        flags: ChangeFlags { unsure: touch.is_unsure || is_late, ..ChangeFlags::default() },
        is_moved_away: false,
    };
    log.commit(&author, change)?;
    Ok(())
}

/// Returns a run that stands for the commands which the open snapshot was following.
fn run_of(open: &OpenSnapshot, end: SystemTime, log: &ChangeLog) -> std::sync::Arc<Run> {
    let named = open.named.iter().map(|path| path.to_path_buf()).collect();
    let run =
        Run::new(author_of(&open.agent, &open.call, log), named, false, open.is_background, None);
    run.started.get_or_init(|| open.taken.into());
    run.ended.get_or_init(|| open.deadline.map_or(end, |deadline| end.min(deadline.into())));
    run
}

fn author_of(
    agent: &Option<AgentId>,
    call: &Option<CallId>,
    log: &ChangeLog,
) -> std::sync::Arc<Author> {
    let journal = match agent {
        Some(agent) => log.journal.of_agent(agent.clone()),
        None => log.journal.clone(),
    };
    Author::new(journal, call.clone())
}

/// Returns when the commands of the session that wrote the log `id` had ended.
fn end_of_commands(id: Option<&SessionId>, env: &Environment) -> SystemTime {
    let written = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let Some(log) = id.and_then(|id| env.sessions().find(id)) else {
        return Timestamp::UNIX_EPOCH.into();
    };
    let waiting_since = std::time::Instant::now();
    while !end_note(&log).exists() && waiting_since.elapsed() < NOTE_WAIT {
        std::thread::sleep(NOTE_POLL);
    }
    let assumed = || written(&log).unwrap_or(SystemTime::UNIX_EPOCH) + ASSUMED_RUN_ON;
    written(&end_note(&log)).unwrap_or_else(assumed)
}
