//! Every change to a file, the message that led to it, and whether it is still in force.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use biu_events::{
    AgentId, CHECK_CALL, CallId, ChangeFlags, ChangeOrigin, Event, FilePath, FileState, Head,
    MessageId, Record, RestoreAction, SETUP_CALL, Seq, TurnEnd, Uncovered, git_dir_of,
};
use jiff::Timestamp;

use crate::copies::{Copies, WorkInCopy};
use crate::{Listed, one_line};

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

/// A user's message, to which files and the conversation can be taken back.
#[derive(Debug, Clone)]
pub struct Message {
    pub uuid: MessageId,
    pub seq: Seq,
    pub ts: Timestamp,
    /// The start of the message, on one line.
    pub text: String,
    /// The first record of its turn.
    pub turn: Seq,
    /// The last record before it, and before its turn if it opened one.
    pub preceded_by: Seq,
}

#[derive(Debug, Clone)]
pub struct FileChange {
    pub seq: Seq,
    pub ts: Timestamp,
    pub call: Option<CallId>,
    pub origin: ChangeOrigin,
    pub path: FilePath,
    pub before: FileState,
    pub after: FileState,
    pub moved_from: Option<FilePath>,
    pub flags: ChangeFlags,
    /// Whether a restore has left the change alone. A bare `/undo` does not come back to it.
    pub is_skipped: bool,
    when: LogPosition,
    /// The earlier changes that this one takes back.
    reverts: Vec<Seq>,
    is_reverted: bool,
}

/// A change to a cache, or to a file outside the working directories.
#[derive(Debug, Clone)]
pub struct UncoveredChange {
    pub seq: Seq,
    pub path: FilePath,
    pub place: Uncovered,
    /// Whether a restore has told the user that it cannot undo this change.
    pub is_skipped: bool,
    when: LogPosition,
}

/// Where in the log a change belongs. Its own record may come much later.
#[derive(Debug, Clone, Copy)]
struct LogPosition {
    /// The last record that is known to precede the change.
    made: Seq,
    /// The start of its call. For a background task that can be many turns earlier.
    caused: Seq,
}

/// Which changes a restore is about.
#[derive(Debug, Clone)]
pub enum Scope {
    /// Covers all that was changed from this record on.
    Since(Seq),
    /// Covers all that the calls within these records have changed, however much later.
    Turn(Range<Seq>),
}

impl Scope {
    pub const CONVERSATION: Self = Self::Since(Seq(0));

    fn contains(&self, when: LogPosition) -> bool {
        match self {
            Self::Since(start) => when.made >= *start,
            Self::Turn(records) => records.contains(&when.caused),
        }
    }
}

impl FileChange {
    /// Creates a change that no log holds, for a merge.
    pub fn unlogged(path: FilePath, before: FileState, after: FileState) -> Self {
        Self {
            seq: Seq::default(),
            ts: Timestamp::default(),
            call: None,
            origin: ChangeOrigin::Merged,
            path,
            before,
            after,
            moved_from: None,
            flags: ChangeFlags::default(),
            is_skipped: false,
            when: LogPosition { made: Seq::default(), caused: Seq::default() },
            reverts: Vec::new(),
            is_reverted: false,
        }
    }

    /// Returns the change that leads back. To take that one back somewhere else is to make this one there.
    pub fn inverted(&self) -> Self {
        Self {
            origin: ChangeOrigin::Merged,
            before: self.after.clone(),
            after: self.before.clone(),
            moved_from: None,
            ..self.clone()
        }
    }

    /// Returns whether a restore made this change in order to take back only some hunks.
    pub fn is_partial_revert(&self) -> bool {
        self.origin == ChangeOrigin::Restored && self.reverts.is_empty()
    }
}

impl Listed for FileChange {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_ignored(&self) -> bool {
        self.flags.ignored
    }
}

/// Returns the last change to each path, leaving out the paths that `changes` put back as they
/// found them.
pub fn net_changes<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<&'a FileChange> {
    struct Ends<'a> {
        first: &'a FileChange,
        last: &'a FileChange,
        /// Someone else changed the path between two of the changes.
        has_gap: bool,
    }
    let mut by_path = BTreeMap::<&Path, Ends>::new();
    for change in changes {
        if let Some(ends) = by_path.get_mut(&*change.path) {
            ends.has_gap |= ends.last.after != change.before;
            ends.last = change;
        } else {
            by_path.insert(&change.path, Ends { first: change, last: change, has_gap: false });
        }
    }
    by_path.retain(|_, Ends { first, last, has_gap }| {
        *has_gap || first.before != last.after || first.before == FileState::Uncaptured
    });
    by_path.into_values().map(|ends| ends.last).collect()
}

/// An undo, a redo or a rewind.
#[derive(Debug, Clone)]
pub struct Restore {
    pub seq: Seq,
    pub action: RestoreAction,
    /// The record with which it rewound the conversation, unless a redo has taken that back.
    pub rewound_at: Option<Seq>,
    pub has_ended: bool,
    /// The restore that this one takes back, if it is a redo.
    of: Option<Seq>,
    /// The message that an undo or a rewind names.
    pub message: Option<MessageId>,
    /// Whether an interrupt or a crash ended its turn.
    is_cut_short: bool,
    changes: Vec<Seq>,
    /// The changes that needed no restoring, because nothing of them was left.
    moot: Vec<Seq>,
}

impl Message {
    /// Returns the scope of this message and all that follows it.
    pub fn since(&self) -> Scope {
        Scope::Since(self.preceded_by.next())
    }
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
