//! Every change to a file, the message that led to it, and whether it is still in force.
//!
//! This file folds the records. `entries` has what the fold keeps, and `queries` reads it.

mod entries;
mod queries;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use biu_events::{
    CHECK_CALL, CallId, ChangeOrigin, Event, FilePath, FileState, Head, MessageId, Record,
    RestoreAction, SETUP_CALL, Seq, TurnEnd, git_dir_of,
};
use entries::LogPosition;
pub use entries::{FileChange, Message, Restore, Scope, UncoveredChange, net_changes};

use crate::copies::Copies;
use crate::one_line;

const MAX_MESSAGE_BYTES: usize = 100;

/// The fold behind undo, redo and rewind. A change is "in force" until something reverts it.
#[derive(Debug, Default)]
pub struct FileHistory {
    messages: Vec<Message>,
    changes: BTreeMap<Seq, FileChange>,
    uncovered: BTreeMap<Seq, UncoveredChange>,
    restores: Vec<Restore>,
    /// The restores' changes to each path that took back only some hunks.
    partial_reverts: HashMap<FilePath, Vec<Seq>>,
    /// The ids that the user has marked as reviewed for each path, with the records that say so.
    marks: HashMap<FilePath, Vec<(Seq, Vec<String>)>>,
    /// The record at which each call started.
    calls: HashMap<CallId, Seq>,
    /// The record that touched each path whose change is not in the log yet.
    touched: HashMap<FilePath, Seq>,
    /// The change that created each new folder.
    made_folders: HashMap<FilePath, Seq>,
    /// Each `.git` that was deleted or moved, with the start of the call that did it.
    displaced_repositories: BTreeSet<(FilePath, Seq)>,
    /// Each position in which a repository's HEAD was seen, oldest first.
    heads: BTreeMap<FilePath, Vec<(Seq, Head)>>,
    last_seq: Seq,
    /// The last record that is missing from the log.
    last_lost: Option<Seq>,
    turn: Option<Seq>,
    /// The slash commands that wait to open a turn, as they were typed.
    commands: Vec<(MessageId, String)>,
    /// The record of the latest snapshot.
    snapshot: Seq,
    is_snapshot_open: bool,
    /// Where commands have left HEAD, unless it has been seen elsewhere since.
    heads_left_by_commands: BTreeMap<FilePath, Head>,
    directories: BTreeSet<FilePath>,
    copies: Copies,
    /// The calls that have run a check or a set-up.
    users_calls: HashSet<CallId>,
}

impl FileHistory {
    pub fn apply(&mut self, record: &Record) {
        let seq = record.seq;
        if seq > self.last_seq.next() {
            self.last_lost = Some(seq.previous());
        }
        self.last_seq = seq;
        if self.copies.take(record) {
            return;
        }
        match &record.event {
            Event::TurnStarted if record.agent.is_none() => self.turn = Some(seq),
            Event::TurnContinued => self.turn = self.messages.last().map(|message| message.turn),
            Event::TurnEnded { reason, .. } if record.agent.is_none() => {
                let turn = self.turn.take();
                if let Some(last) = self.restores.last_mut()
                    && turn.is_some_and(|turn| last.seq > turn)
                {
                    last.is_cut_short = matches!(reason, TurnEnd::Interrupted | TurnEnd::Crashed);
                }
            }
            Event::MessageQueued { uuid, content, command: true, .. } => {
                self.commands.push((uuid.clone(), content.clone()))
            }
            Event::MessageWithdrawn { uuid, .. } => {
                self.commands.retain(|(queued, _)| queued != uuid)
            }
            Event::CallRequested { call, name, .. }
                if [CHECK_CALL, SETUP_CALL].contains(&&**name) =>
            {
                self.users_calls.insert(call.clone());
            }
            // A command's inline shell runs before its message exists, and that may never come.
            Event::CallRequested { .. }
                if !self.has_message_in_turn() && !self.commands.is_empty() =>
            {
                let (uuid, typed) = self.commands.remove(0);
                self.add_message(uuid, &typed, record);
            }
            Event::UserMessage { uuid, content, typed, .. } if record.agent.is_none() => {
                self.commands.retain(|(queued, _)| queued != uuid);
                if self.messages.last().is_none_or(|last| last.uuid != *uuid) {
                    self.add_message(uuid.clone(), typed.as_ref().unwrap_or(content), record);
                }
            }
            Event::SessionStarted { cwd, .. } => {
                self.directories.insert(cwd.clone());
            }
            Event::SnapshotTaken { .. } => {
                self.snapshot = seq;
                self.is_snapshot_open = true;
            }
            Event::SnapshotClosed { .. } => self.is_snapshot_open = false,
            Event::ToolStarted { call } => {
                self.calls.insert(call.clone(), seq);
            }
            Event::FileTouched { path, .. } => {
                self.touched.insert(path.clone(), seq);
            }
            Event::FileUnchanged { path } => {
                self.touched.remove(path);
            }
            Event::ChangesReassessed { changes, unsure } => {
                for seq in changes {
                    self.changes.entry(*seq).and_modify(|change| change.flags.unsure = *unsure);
                }
            }
            Event::UncoveredChanged { call, path, place } => {
                let path = path.clone();
                let when = self.when(seq, call.as_ref());
                self.add_uncovered(UncoveredChange {
                    seq,
                    path,
                    place: *place,
                    is_skipped: false,
                    when,
                });
            }
            Event::FileChanged {
                call,
                origin,
                path,
                before,
                after,
                moved_from,
                reverts,
                flags,
            } => {
                let made = match origin {
                    ChangeOrigin::Traced => self.touched.remove(path).unwrap_or(seq),
                    ChangeOrigin::Observed => self.snapshot,
                    ChangeOrigin::Exact
                    | ChangeOrigin::Merged
                    | ChangeOrigin::Restored
                    | ChangeOrigin::Other => seq,
                };
                self.add(FileChange {
                    seq,
                    ts: record.ts,
                    call: call.clone(),
                    origin: *origin,
                    path: path.clone(),
                    before: before.clone(),
                    after: after.clone(),
                    moved_from: moved_from.clone(),
                    flags: *flags,
                    is_skipped: false,
                    when: self.when(made, call.as_ref()),
                    reverts: reverts.iter().copied().filter(|&earlier| earlier < seq).collect(),
                    is_reverted: false,
                });
            }
            Event::HeadSeen { repository, head } => {
                self.heads.entry(repository.clone()).or_default().push((seq, head.clone()));
                if self.is_snapshot_open {
                    self.heads_left_by_commands.insert(repository.clone(), head.clone());
                } else {
                    self.heads_left_by_commands.remove(repository);
                }
            }
            Event::RestoreStarted { action, uuid, of } => {
                self.start_restore(seq, *action, uuid, *of)
            }
            Event::ConversationRewound { .. } => {
                if let Some(last) = self.restores.last_mut() {
                    last.rewound_at = Some(seq);
                }
            }
            Event::RestoreEnded { moot, skipped } => self.end_restore(moot, skipped),
            Event::ChangesReviewed(mark) => {
                self.marks.entry(mark.path.clone()).or_default().push((seq, mark.parts.clone()));
            }
            _ => {}
        }
    }

    fn has_message_in_turn(&self) -> bool {
        self.messages.last().is_some_and(|last| Some(last.turn) == self.turn)
    }

    fn add_message(&mut self, uuid: MessageId, text: &str, &Record { seq, ts, .. }: &Record) {
        let turn = self.turn.unwrap_or(seq);
        let preceded_by = if self.has_message_in_turn() { seq } else { turn }.previous();
        self.messages.push(Message {
            uuid,
            seq,
            ts,
            text: one_line(text, MAX_MESSAGE_BYTES),
            turn,
            preceded_by,
        });
    }

    fn when(&self, made: Seq, call: Option<&CallId>) -> LogPosition {
        let caused = call.and_then(|call| self.calls.get(call)).copied().unwrap_or(made);
        LogPosition { made: made.max(caused), caused }
    }

    /// Adds a change that undo does not cover. A new folder turns out to be a cache only once its
    /// marker is written, so what the command had made in it until then is marked as no longer in
    /// force.
    fn add_uncovered(&mut self, cache: UncoveredChange) {
        let creation = self.made_folders.remove(&cache.path).and_then(|seq| self.changes.get(&seq));
        if let Some(creation) = creation.filter(|it| it.when.caused == cache.when.caused) {
            for change in self.changes.range_mut(creation.when.made..).map(|(_, change)| change) {
                change.is_reverted |=
                    change.origin == ChangeOrigin::Traced && change.path.starts_with(&*cache.path);
            }
        }
        self.uncovered.insert(cache.seq, cache);
    }

    /// Notes whether `change` creates a folder, or deletes or moves a repository.
    fn note_folders(&mut self, change: &FileChange) {
        if let (FileState::Absent, FileState::Directory { .. }) = (&change.before, &change.after) {
            self.made_folders.insert(change.path.clone(), change.seq);
        }
        let Some(git_dir) = git_dir_of(&change.path) else { return };
        let inner = change.path.strip_prefix(git_dir).unwrap_or(&change.path);
        let is_vital = ["", "HEAD", "objects", "refs"].iter().any(|name| inner == Path::new(name));
        let was_moved_here = inner == Path::new("") && change.moved_from.is_some();
        if (is_vital && change.after == FileState::Absent) || was_moved_here {
            self.displaced_repositories.insert((git_dir.into(), change.when.caused));
        }
    }

    fn add(&mut self, mut change: FileChange) {
        if change.origin != ChangeOrigin::Restored {
            self.note_folders(&change);
        } else if change.is_partial_revert() {
            self.partial_reverts.entry(change.path.clone()).or_default().push(change.seq);
        }
        self.mark(change.reverts.clone(), true);
        let reverted = change.reverts.first().and_then(|first| self.changes.get(first));
        let restore =
            if change.origin == ChangeOrigin::Restored { self.restores.last_mut() } else { None };
        // An edit that has failed reverts its own record, and a restore its own failed step.
        // Neither half of such a pair is in force.
        change.is_reverted = reverted
            .is_some_and(|reverted| restore.as_ref().is_none_or(|own| reverted.seq > own.seq));
        if let Some(restore) = restore {
            restore.changes.push(change.seq);
        }
        self.changes.insert(change.seq, change);
    }

    /// Marks changes as reverted or as in force. Reverting a change brings back those that it had
    /// reverted, and so on down the chain.
    fn mark(&mut self, seqs: Vec<Seq>, is_reverted: bool) {
        let mut pending: Vec<_> = seqs.into_iter().map(|seq| (seq, is_reverted)).collect();
        while let Some((seq, is_reverted)) = pending.pop() {
            if let Some(change) =
                self.changes.get_mut(&seq).filter(|c| c.is_reverted != is_reverted)
            {
                change.is_reverted = is_reverted;
                pending.extend(change.reverts.iter().map(|&earlier| (earlier, !is_reverted)));
            }
        }
    }

    /// Adds a restore. One that finishes an interrupted restore takes over its changes, so that one
    /// redo covers both.
    fn start_restore(
        &mut self,
        seq: Seq,
        action: RestoreAction,
        message: &Option<MessageId>,
        of: Option<Seq>,
    ) {
        let mut changes = Vec::new();
        if let Some(last) = self.restores.last_mut()
            && last.is_cut_short
            && last.action == action
            && last.message == *message
        {
            changes = std::mem::take(&mut last.changes);
        }
        self.restores.push(Restore {
            seq,
            action,
            rewound_at: None,
            has_ended: false,
            of,
            message: message.clone(),
            is_cut_short: false,
            changes,
            moot: Vec::new(),
        });
    }

    fn end_restore(&mut self, moot: &[Seq], skipped: &[Seq]) {
        self.mark(moot.to_vec(), true);
        for seq in skipped {
            self.changes.entry(*seq).and_modify(|change| change.is_skipped = true);
            self.uncovered.entry(*seq).and_modify(|change| change.is_skipped = true);
        }
        let Some(last) = self.restores.last_mut() else { return };
        last.has_ended = true;
        last.moot = moot.to_vec();
        let of = last.of;
        if let Some(taken_back) = self.restores.iter_mut().find(|restore| Some(restore.seq) == of) {
            taken_back.rewound_at = None;
            let moot = std::mem::take(&mut taken_back.moot);
            self.mark(moot, false);
        }
    }
}
