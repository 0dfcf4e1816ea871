//! Selects the changes that a restore takes back, and checks that it may.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use biu_events::{
    FilePath, FileState, Refusal, RefusalKind, RestoreAction, RestoreRequest, Seq, git_dir_of,
};
use biu_replay::{FileChange, FileHistory, Message, Scope, UncoveredChange, net_changes, shown};

use super::{files, heads};
use crate::workspace::Workspace;
use crate::workspace::restore::{GitChanges, Obstacle, RestoreSelection};

/// What a restore will take back, and what it will leave alone.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) wanted: RestoreSelection,
    pub(super) message: Option<Message>,
    /// The restore that a redo takes back.
    pub(super) redone: Option<Seq>,
    /// The last record that the conversation keeps, if the conversation is rewound too.
    pub(super) conversation_to: Option<Seq>,
    /// The roots of the repositories that the changes lie in.
    pub(super) repositories: Vec<PathBuf>,
    pub(super) uncovered: Vec<UncoveredChange>,
    /// The changes that are not taken back, and that a later bare `/undo` should skip.
    pub(super) passed_over: Vec<Seq>,
    /// Whether git's own state has changed and will stay as it is.
    pub(super) leaves_git: bool,
    pub(super) leaves_commits: bool,
    pub(super) remarks: Vec<String>,
}

impl Selection {
    pub(super) fn is_empty(&self) -> bool {
        let has_files = !self.wanted.changes.is_empty() || !self.wanted.refused.is_empty();
        let has_news = !self.passed_over.is_empty();
        !has_files && !has_news && self.conversation_to.is_none() && self.redone.is_none()
    }

    /// Returns the request with the selected message named in it, so that repeating it means the same turn.
    pub(super) fn pinned(&self, request: &RestoreRequest) -> RestoreRequest {
        let message = self.message.as_ref().map(|message| message.uuid.to_string());
        RestoreRequest { message, ..request.clone() }
    }
}

/// The changes within a request's reach, oldest first.
#[derive(Default)]
struct Reach<'a> {
    changes: Vec<&'a FileChange>,
    uncovered: Vec<&'a UncoveredChange>,
}

pub(super) fn select(
    history: &FileHistory,
    request: &RestoreRequest,
    workspace: &Workspace,
) -> Result<Selection, Refusal> {
    let named = request.message.as_ref().map(|uuid| history.message(uuid).map_err(stale));
    let mut selection = Selection { message: named.transpose()?.cloned(), ..Selection::default() };
    let reach = match (request.action, &selection.message) {
        (RestoreAction::Redo, _) => of_last_restore(history, &mut selection),
        (_, message) if !request.paths.is_empty() => {
            let scope = message.as_ref().map_or(Scope::CONVERSATION, |it| history.turn_of(it));
            let changes =
                files::select(history, &scope, request, workspace, &mut selection.wanted)?;
            Reach { changes, uncovered: Vec::new() }
        }
        (_, None) => of_last_turn(history, request, workspace, &mut selection),
        (action, Some(message)) => {
            selection.conversation_to = request.conversation.then_some(message.preceded_by);
            let scope = scope_of(message, action, history);
            let uncovered = history.uncovered_within(&scope);
            Reach { changes: history.changes_within(&scope), uncovered }
        }
    };
    let cwd = workspace.cwd();
    check_paths(request, &reach.changes, &cwd)?;
    if !request.force {
        check_record(history, &selection, &reach.changes, &cwd)?;
    }

    let mut by_git_dir = BTreeMap::<_, Vec<_>>::new();
    for change in reach.changes {
        if let Some(git_dir) = git_dir_of(&change.path) {
            by_git_dir.entry(git_dir).or_default().push(change);
        } else if is_wanted(change, request) {
            selection.wanted.changes.push(change.clone());
        } else {
            selection.wanted.refused.push((change.clone(), Obstacle::Unsure));
        }
    }
    let mut restored_git_dirs = Vec::new();
    for (git_dir, changes) in by_git_dir.into_iter().flat_map(split_off_removed_worktrees) {
        let changes = GitChanges::new(git_dir, changes, history, workspace);
        if select_git(&changes, request, &cwd, &mut selection)? {
            restored_git_dirs.push(git_dir.to_owned());
        }
    }
    // A hunk is taken out of the lines as they are now, whichever commit those are from.
    let is_about_hunks = match request.action {
        RestoreAction::Redo => selection.wanted.changes.iter().all(FileChange::is_partial_revert),
        RestoreAction::Undo | RestoreAction::Rewind => request.names_hunks(),
    };
    if !is_about_hunks {
        heads::check(history, &restored_git_dirs, request, &cwd, &mut selection)?;
    }
    if let Some(message) = selection.message.as_ref().filter(|_| request.paths.is_empty()) {
        let scope = scope_of(message, request.action, history);
        files::finish_partial_reverts(history, &scope, workspace, &mut selection.wanted);
    }
    selection.wanted.changes.sort_by_key(|change| change.seq);
    selection.wanted.kept = request.keep.iter().map(|path| path.to_path_buf()).collect();
    let untold = reach.uncovered.iter().filter(|change| !change.is_skipped);
    selection.passed_over.extend(untold.map(|change| change.seq));
    selection.uncovered = reach.uncovered.into_iter().cloned().collect();
    Ok(selection)
}

fn scope_of(message: &Message, action: RestoreAction, history: &FileHistory) -> Scope {
    if action == RestoreAction::Rewind { message.since() } else { history.turn_of(message) }
}

/// Groups the changes in one `.git` by folder. The folder of a removed linked worktree gets its own group,
/// so that it comes back with that worktree's files.
fn split_off_removed_worktrees<'a>(
    (git_dir, changes): (&'a Path, Vec<&'a FileChange>),
) -> BTreeMap<&'a Path, Vec<&'a FileChange>> {
    let worktrees = git_dir.join("worktrees");
    let is_removal =
        |it: &&FileChange| it.path.parent() == Some(&worktrees) && it.after == FileState::Absent;
    let removed: Vec<&Path> =
        changes.iter().copied().filter(is_removal).map(|it| &*it.path).collect();
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        let own = removed.iter().find(|folder| change.path.starts_with(folder));
        parts.entry(*own.unwrap_or(&git_dir)).or_default().push(change);
    }
    parts
}

fn is_wanted(change: &FileChange, request: &RestoreRequest) -> bool {
    let is_taken = |taken: &FilePath| change.path.starts_with(&**taken);
    !change.flags.unsure || request.all || request.take.iter().any(is_taken)
}

/// Selects the changes in one `.git` if they are to be restored, and returns whether they are.
fn select_git(
    git: &GitChanges,
    request: &RestoreRequest,
    cwd: &Path,
    selection: &mut Selection,
) -> Result<bool, Refusal> {
    let is_asked_for = request.git || request.action == RestoreAction::Redo;
    let is_needed = git.is_displaced() || request.action == RestoreAction::Redo;
    if !is_needed && !git.matter() {
        return Ok(false);
    }
    let is_removal = git.is_new() && request.action != RestoreAction::Redo;
    if is_removal || !(is_asked_for || is_needed) {
        selection.leaves_git |= !is_removal;
        let untold = git.all().iter().filter(|change| !change.is_skipped);
        selection.passed_over.extend(untold.map(|change| change.seq));
        if is_removal && git.folder().exists() {
            let name = shown(git.folder(), cwd);
            selection.remarks.push(format!("{name} stays: biu never removes a repository."));
        }
        return Ok(false);
    }
    let changes = git.to_restore(request.action == RestoreAction::Redo);
    let obstacle = if changes.iter().all(|change| is_wanted(change, request)) {
        git.obstacle(request.action == RestoreAction::Redo).map(Obstacle::Git)
    } else {
        Some(Obstacle::Unsure)
    };
    match obstacle {
        None => {
            selection.wanted.changes.extend(changes.into_iter().cloned());
            return Ok(true);
        }
        Some(Obstacle::Git(reason)) if is_asked_for && !request.force => {
            return Err(stale(format!(
                "{reason}, so nothing was restored. Add --force to restore only the files."
            )));
        }
        Some(Obstacle::Git(reason)) if is_asked_for => {
            selection.remarks.push(format!("Git stays as it is, because {reason}."));
        }
        Some(obstacle) => {
            let refused = changes.into_iter().map(|change| (change.clone(), obstacle.clone()));
            selection.wanted.refused.extend(refused);
        }
    }
    Ok(false)
}

/// Finds the last turn with changes that no earlier undo has taken back or reported as skipped.
fn of_last_turn<'a>(
    history: &'a FileHistory,
    request: &RestoreRequest,
    workspace: &Workspace,
    selection: &mut Selection,
) -> Reach<'a> {
    let mut changes = history.changes_by_message();
    let mut uncovered = history.uncovered_by_message();
    // A plain undo skips unsure changes and git's own. A second undo can then ask for them with its
    // options.
    let is_asked_for = |change: &FileChange| match git_dir_of(&change.path) {
        Some(_) if request.git => true,
        _ => change.flags.unsure && is_wanted(change, request),
    };
    for turn in history.messages().chunk_by(|a, b| a.turn == b.turn).rev() {
        let mut reach = Reach::default();
        for message in turn {
            reach.changes.extend(changes.remove(&message.seq).unwrap_or_default());
            reach.uncovered.extend(uncovered.remove(&message.seq).unwrap_or_default());
        }
        reach.changes.retain(|change| !change.is_skipped || is_asked_for(change));
        reach.changes.sort_by_key(|change| change.seq);
        reach.uncovered.retain(|change| !change.is_skipped);
        if !reach.uncovered.is_empty() || has_net_effect(&reach.changes, history, workspace) {
            selection.message = turn.first().cloned();
            return reach;
        }
    }
    Reach::default()
}

fn has_net_effect(changes: &[&FileChange], history: &FileHistory, workspace: &Workspace) -> bool {
    let mut by_git_dir = BTreeMap::<_, Vec<_>>::new();
    for &change in changes {
        by_git_dir.entry(git_dir_of(&change.path)).or_default().push(change);
    }
    by_git_dir.into_iter().any(|(git_dir, changes)| match git_dir {
        Some(git_dir) => GitChanges::new(git_dir, changes, history, workspace).matter(),
        None => !net_changes(changes).is_empty(),
    })
}

fn of_last_restore<'a>(history: &'a FileHistory, selection: &mut Selection) -> Reach<'a> {
    let Some(restore) = history.redoable() else { return Reach::default() };
    selection.redone = Some(restore.seq);
    match restore.rewound_at {
        Some(rewind) if history.messages().last().is_some_and(|last| last.seq > rewind) => {
            selection
                .remarks
                .push("The conversation has gone on since, so it stays as it is.".to_owned());
        }
        rewind => selection.conversation_to = rewind.map(Seq::previous),
    }
    let mut changes = history.changes_of(restore);
    changes.retain(|change| !change.is_skipped);
    Reach { changes, uncovered: Vec::new() }
}

/// Refuses a `--keep` or `--take` path that matches no change. A misspelt `--keep` would otherwise take
/// back the very file that the user meant to keep.
fn check_paths(
    request: &RestoreRequest,
    changes: &[&FileChange],
    cwd: &Path,
) -> Result<(), Refusal> {
    if request.keep.is_empty() && request.take.is_empty() {
        return Ok(());
    }
    let changed: BTreeSet<&Path> = changes.iter().map(|change| &*change.path).collect();
    for (option, paths) in [("--keep", &request.keep), ("--take", &request.take)] {
        for path in paths.iter().map(|path| &**path) {
            if !changed.range(path..).next().is_some_and(|first| first.starts_with(path)) {
                let message = format!(
                    "{option} {}: this would not touch that path. --dry-run lists those that it would.",
                    shown(path, cwd)
                );
                return Err(Refusal::new(RefusalKind::Usage, message));
            }
        }
    }
    Ok(())
}

/// Refuses if the log is damaged, or the project is gone.
fn check_record(
    history: &FileHistory,
    selection: &Selection,
    changes: &[&FileChange],
    cwd: &Path,
) -> Result<(), Refusal> {
    let turn = selection.message.as_ref().map(|message| message.turn);
    if let Some(lost) = history.lost_after(selection.redone.or(turn).unwrap_or_default()) {
        return Err(stale(format!(
            "record {lost} of the log is damaged, and may have been a change to a file. Add --force to restore what the rest says."
        )));
    }
    for directory in history.directories().filter(|directory| !directory.exists()) {
        let has_changes = changes.iter().any(|change| change.path.starts_with(directory));
        let was_deleted_by_agent = changes.iter().any(|change| *change.path == *directory);
        if has_changes && !was_deleted_by_agent {
            return Err(stale(format!(
                "{}, where these changes were made, is gone. If it was renamed, run `biu sessions import <id>` in its new place. Or move it back, or add --force to make it anew.",
                shown(directory, cwd)
            )));
        }
    }
    Ok(())
}

pub(super) fn stale(message: String) -> Refusal {
    Refusal::new(RefusalKind::Stale, message)
}
