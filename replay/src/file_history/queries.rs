//! The questions that undo, review and blame ask of a [`FileHistory`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use biu_events::{AgentId, CallId, ChangeOrigin, FilePath, Head, RestoreAction, Seq, git_dir_of};

use super::{FileChange, FileHistory, LogPosition, Message, Restore, Scope, UncoveredChange};
use crate::copies::WorkInCopy;

impl FileHistory {
    /// Returns what `agent` has changed in its private copy, if it has had one.
    pub fn of_copy(&self, agent: &AgentId) -> Option<WorkInCopy> {
        self.copies.work_of(agent, |change| self.is_by_users_command(change))
    }

    /// Returns whether a check or a set-up has made the change, and so not the model.
    pub fn is_by_users_command(&self, change: &FileChange) -> bool {
        change.call.as_ref().is_some_and(|call| self.users_calls.contains(call))
    }

    pub fn last_seq(&self) -> Seq {
        self.last_seq
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Finds a message by its uuid, or by a prefix that no other message's uuid has.
    pub fn message(&self, uuid: &str) -> Result<&Message, String> {
        let is_start =
            |message: &&Message| !uuid.is_empty() && message.uuid.as_str().starts_with(uuid);
        let found: Vec<_> = self.messages.iter().filter(is_start).collect();
        match (found.iter().find(|message| message.uuid.as_str() == uuid), &found[..]) {
            (Some(message), _) | (None, [message]) => Ok(message),
            (None, []) => {
                Err(format!("this conversation has no message {uuid:.64}. /rewind lists them."))
            }
            (None, _) => Err(format!("several messages start with {uuid}. Give the whole uuid.")),
        }
    }

    /// Returns the agent's changes that are in force, oldest first.
    fn changes(&self) -> impl Iterator<Item = &FileChange> {
        let changes = self.changes.values();
        changes.filter(|change| change.origin != ChangeOrigin::Restored && !change.is_reverted)
    }

    /// Returns every change, oldest first, with those that were taken back and the restores that did so.
    pub fn every_change(&self) -> Vec<&FileChange> {
        self.changes.values().collect()
    }

    pub fn changes_within(&self, scope: &Scope) -> Vec<&FileChange> {
        self.changes().filter(|change| scope.contains(change.when)).collect()
    }

    pub fn uncovered_within(&self, scope: &Scope) -> Vec<&UncoveredChange> {
        self.uncovered.values().filter(|change| scope.contains(change.when)).collect()
    }

    /// Groups the changes in force by the record of the message that led to them.
    pub fn changes_by_message(&self) -> BTreeMap<Seq, Vec<&FileChange>> {
        self.by_message(self.changes(), |change| change.when)
    }

    pub fn uncovered_by_message(&self) -> BTreeMap<Seq, Vec<&UncoveredChange>> {
        self.by_message(self.uncovered.values(), |change| change.when)
    }

    fn by_message<T>(
        &self,
        changes: impl Iterator<Item = T>,
        when: impl Fn(&T) -> LogPosition,
    ) -> BTreeMap<Seq, Vec<T>> {
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for change in changes {
            grouped.entry(self.message_at(when(&change))).or_default().push(change);
        }
        grouped
    }

    /// Returns the record of the message that led to `change`.
    pub fn message_behind(&self, change: &FileChange) -> Seq {
        self.message_at(change.when)
    }

    fn message_at(&self, when: LogPosition) -> Seq {
        let count = self.messages.partition_point(|message| message.preceded_by < when.caused);
        self.messages[..count].last().map_or(Seq::default(), |message| message.seq)
    }

    /// Returns the reverts of single hunks at `path` that are in force.
    pub(crate) fn partial_reverts(&self, path: &FilePath) -> impl Iterator<Item = &FileChange> {
        let seqs = self.partial_reverts.get(path).into_iter().flatten();
        seqs.filter_map(|seq| self.changes.get(seq)).filter(|change| !change.is_reverted)
    }

    pub fn has_partial_reverts(&self) -> bool {
        !self.partial_reverts.is_empty()
    }

    /// Returns whether a HEAD has moved between two changes, as it does with a commit.
    pub(crate) fn has_head_moved(&self, earlier: &FileChange, later: &FileChange) -> bool {
        let mut repositories =
            self.heads.iter().filter(|(root, _)| later.path.starts_with(&***root));
        repositories.any(|(_, heads)| {
            let seen_before =
                |change: &FileChange| heads.partition_point(|(seq, _)| *seq < change.when.made);
            seen_before(earlier).max(1) < seen_before(later)
        })
    }

    pub(crate) fn marks(&self, path: &FilePath) -> &[(Seq, Vec<String>)] {
        self.marks.get(path).map_or(&[], Vec::as_slice)
    }

    /// Returns the scope from the start of a message's turn to the start of the next turn that has
    /// a message.
    pub fn turn_of(&self, message: &Message) -> Scope {
        let next = self.messages.iter().find(|later| later.turn > message.turn);
        Scope::Turn(message.turn..next.map_or(Seq(u64::MAX), |next| next.turn))
    }

    /// Returns whether the call that made `change` deleted or moved the `.git` that it lies in.
    pub fn has_displaced_repository(&self, change: &FileChange) -> bool {
        git_dir_of(&change.path).is_some_and(|git_dir| {
            self.displaced_repositories.contains(&(git_dir.into(), change.when.caused))
        })
    }

    /// Returns the calls whose changes to any of `paths` are in force and not unsure.
    pub fn writers_of(&self, paths: &BTreeSet<&Path>) -> BTreeSet<CallId> {
        let changes = self.changes().filter(|change| paths.contains(&*change.path));
        changes.filter(|change| !change.flags.unsure).filter_map(|it| it.call.clone()).collect()
    }

    /// Returns the last restore, if a crash cut it short.
    pub fn unfinished_restore(&self) -> Option<&Restore> {
        self.restores.last().filter(|restore| !restore.has_ended)
    }

    /// Returns the last undo or rewind of which anything can be taken back.
    pub fn redoable(&self) -> Option<&Restore> {
        self.restores.iter().rfind(|restore| {
            let has_changes = self.changes_of(restore).iter().any(|change| !change.is_skipped);
            restore.action != RestoreAction::Redo
                && (has_changes || restore.rewound_at.is_some() || !restore.moot.is_empty())
        })
    }

    /// Returns the changes that `restore` made and that are still in force.
    pub fn changes_of(&self, restore: &Restore) -> Vec<&FileChange> {
        let changes = restore.changes.iter().filter_map(|seq| self.changes.get(seq));
        changes.filter(|change| !change.is_reverted).collect()
    }

    pub fn repositories(&self) -> impl Iterator<Item = &Path> {
        self.heads.keys().map(|repository| &**repository)
    }

    /// Returns where a repository's HEAD was first seen.
    pub fn first_head(&self, repository: &Path) -> Option<&Head> {
        self.heads.get(&repository.into())?.first().map(|(_, head)| head)
    }

    /// Returns where a repository's HEAD was just before the record `seq`.
    pub fn head_before(&self, repository: &Path, seq: Seq) -> Option<&Head> {
        let heads = self.heads.get(&repository.into())?;
        heads.iter().rfind(|(seen, _)| *seen < seq).map(|(_, head)| head)
    }

    /// Returns where one of the agent's commands has moved a repository's HEAD, if nobody has moved
    /// it since.
    pub fn head_left_by_command(&self, repository: &Path) -> Option<&Head> {
        self.heads_left_by_commands.get(&repository.into())
    }

    /// Returns the directories in which the logs of the chain were started.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().map(|directory| &**directory)
    }

    /// Returns a record after `seq` that is missing from the log, and so may have been a change.
    pub fn lost_after(&self, seq: Seq) -> Option<Seq> {
        self.last_lost.filter(|lost| *lost > seq)
    }
}
