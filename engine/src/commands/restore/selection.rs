//! Which changes a restore takes back, and whether it may.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use biu_events::{FileState, Refusal, RefusalKind, RestoreAction, Seq};
use biu_replay::{FileChange, FileHistory, Message, shown};

use super::Order;
use crate::workspace::{HeadMove, Repository};

#[derive(Default)]
pub(super) struct Selection {
    /// Oldest first.
    pub(super) changes: Vec<FileChange>,
    pub(super) message: Option<Message>,
    /// The restore that a redo takes back.
    pub(super) redone: Option<Seq>,
    pub(super) conversation_to: Option<Seq>,
    /// Those that the changes lie in.
    pub(super) repositories: Vec<PathBuf>,
    pub(super) remarks: Vec<String>,
    /// The message is from a log that records no files.
    pub(super) is_unrecorded: bool,
}

impl Selection {
    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.conversation_to.is_none() && self.redone.is_none()
    }
}

pub(super) fn select(
    history: &FileHistory,
    order: &Order,
    cwd: &Path,
) -> Result<Selection, Refusal> {
    let named = order.uuid.as_ref().map(|uuid| history.message(uuid).map_err(stale)).transpose()?;
    let mut selection = Selection::default();
    let changes = match (order.action, named) {
        (RestoreAction::Redo, _) => of_last_restore(history, &mut selection),
        (RestoreAction::Rewind, Some(message)) => {
            selection.conversation_to = order.rewinds_conversation.then_some(message.preceded_by);
            history.changes_within(message.since())
        }
        (_, Some(message)) => history.changes_within(history.turn_of(message)),
        (_, None) => of_last_turn(history, &mut selection),
    };
    selection.message = named.cloned().or(selection.message);
    selection.is_unrecorded = named.is_some_and(|message| !history.records_files_of(message));
    if let Some(stray) =
        order.kept.iter().find(|kept| !changes.iter().any(|c| c.path.starts_with(kept)))
    {
        let message = format!(
            "--keep {}: this would not touch that path. --dry-run lists those that it would.",
            shown(stray, cwd)
        );
        return Err(Refusal::new(RefusalKind::Usage, message));
    }
    let start = selection
        .redone
        .or(selection.message.as_ref().map(|message| message.turn))
        .unwrap_or_default();
    if let Some(lost) = history.lost_after(start).filter(|_| !order.is_forced) {
        return Err(stale(format!(
            "record {lost} of the log is damaged, and may have been a change to a file. Add --force to restore what the rest says."
        )));
    }
    if let Some(gone) = vanished_project(history, &changes).filter(|_| !order.is_forced) {
        return Err(stale(format!(
            "{}, where these changes were made, is gone. Move it back, or add --force to make it anew.",
            shown(gone, cwd)
        )));
    }
    check_heads(history, &changes, order, cwd, &mut selection)?;
    Ok(Selection { changes: changes.into_iter().cloned().collect(), ..selection })
}

fn of_last_turn<'a>(history: &'a FileHistory, selection: &mut Selection) -> Vec<&'a FileChange> {
    let (mut by_message, turns) =
        (history.changes_by_message(), history.messages().chunk_by(|a, b| a.turn == b.turn));
    for turn in turns.rev() {
        let mut changes: Vec<_> =
            turn.iter().filter_map(|message| by_message.remove(&message.seq)).flatten().collect();
        changes.retain(|change| !change.is_skipped);
        changes.sort_by_key(|change| change.seq);
        if !net_paths(&changes).is_empty() {
            selection.message = turn.first().cloned();
            return changes;
        }
    }
    Vec::new()
}

fn of_last_restore<'a>(history: &'a FileHistory, selection: &mut Selection) -> Vec<&'a FileChange> {
    let Some(restore) = history.redoable() else { return Vec::new() };
    selection.redone = Some(restore.seq);
    match restore.rewound_at {
        Some(rewind) if history.messages().last().is_some_and(|last| last.seq > rewind) => {
            selection
                .remarks
                .push("The conversation has gone on since, so it stays as it is.".to_owned());
        }
        rewind => selection.conversation_to = rewind.map(Seq::previous),
    }
    history.changes_of(restore).into_iter().filter(|change| !change.is_skipped).collect()
}

fn vanished_project<'a>(history: &'a FileHistory, changes: &[&FileChange]) -> Option<&'a Path> {
    history.directories().filter(|directory| !directory.exists()).find(|directory| {
        changes.iter().any(|change| change.path.starts_with(directory))
            && !changes.iter().any(|change| *change.path == **directory)
    })
}

/// After a checkout the files match another commit, and putting back the old ones would mix the two.
fn check_heads(
    history: &FileHistory,
    changes: &[&FileChange],
    order: &Order,
    cwd: &Path,
    selection: &mut Selection,
) -> Result<(), Refusal> {
    for root in history.repositories() {
        let Some(first) = changes.iter().find(|change| change.path.starts_with(root)) else {
            continue;
        };
        let repository =
            Repository::around(root).filter(|repository| repository.work_tree() == root);
        let Some((repository, then)) = repository.zip(history.head_before(root, first.seq)) else {
            continue;
        };
        selection.repositories.push(root.to_owned());
        match repository.move_since(then, history.head_left_by_command(root)) {
            HeadMove::Stayed => {}
            HeadMove::Committed => selection
                .remarks
                .push("The commits made since then remain: biu never changes .git.".to_owned()),
            HeadMove::Jumped(_) if order.is_forced => {
                selection.remarks.push("Git's HEAD stays where it is now.".to_owned())
            }
            HeadMove::Jumped(back) => {
                let place = ["-C".to_owned(), root.display().to_string()]
                    .into_iter()
                    .filter(|_| !cwd.starts_with(root));
                let words: Vec<_> = place.chain(back).collect();
                let back = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
                return Err(stale(format!(
                    "git has moved HEAD since then, by a checkout, pull, rebase or reset, so nothing was restored. Go back with `git {back}` and try again, or add --force."
                )));
            }
        }
    }
    Ok(())
}

/// The paths that `changes` leave different from how they found them.
pub(in crate::commands) fn net_paths<'a>(changes: &[&'a FileChange]) -> Vec<&'a Path> {
    let mut ends = BTreeMap::<&Path, (&FileState, &FileState, bool)>::new();
    for change in changes {
        let (_, last, has_gap) =
            ends.entry(&change.path).or_insert((&change.before, &change.before, false));
        (*has_gap, *last) = (*has_gap || **last != change.before, &change.after);
    }
    ends.retain(|_, (first, last, has_gap)| {
        *has_gap || first != last || **first == FileState::Uncaptured
    });
    ends.into_keys().collect()
}

fn stale(message: String) -> Refusal {
    Refusal::new(RefusalKind::Stale, message)
}
