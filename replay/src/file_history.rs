//! Every change to a file, the message that led to it, and whether it is still in force.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use biu_events::{
    ChangeOrigin, Event, FilePath, FileState, Head, MessageId, Record, RestoreAction, Seq,
};
use jiff::Timestamp;

use crate::one_line;

const MAX_MESSAGE_BYTES: usize = 100;

#[derive(Debug, Default)]
pub struct FileHistory {
    messages: Vec<Message>,
    changes: BTreeMap<Seq, FileChange>,
    restores: Vec<Restore>,
    heads: BTreeMap<FilePath, Vec<(Seq, Head)>>,
    last_seq: Seq,
    /// The last record that is missing.
    last_lost: Option<Seq>,
    /// Up to here the log is in a format that records no files.
    unrecorded_until: Seq,
    turn: Option<Seq>,
    /// The slash commands that wait to open a turn, as they were typed.
    commands: Vec<(MessageId, String)>,
    snapshot: Seq,
    is_watching: bool,
    /// Where commands have left HEAD, unless it has been seen elsewhere since.
    commands_heads: BTreeMap<FilePath, Head>,
    directories: BTreeSet<FilePath>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Message {
    pub uuid: MessageId,
    pub seq: Seq,
    pub ts: Timestamp,
    /// Its start, on one line.
    pub text: String,
    /// The first record of its turn.
    pub turn: Seq,
    /// The last record before it, and before its turn if it opened one.
    pub preceded_by: Seq,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileChange {
    pub seq: Seq,
    pub origin: ChangeOrigin,
    pub path: FilePath,
    pub before: FileState,
    pub after: FileState,
    pub moved_from: Option<FilePath>,
    /// A restore left it alone for good.
    pub is_skipped: bool,
    /// A change may be found long after the record that it follows from.
    caused_at: Seq,
    reverts: Vec<Seq>,
    is_reverted: bool,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Restore {
    pub seq: Seq,
    pub action: RestoreAction,
    /// Its rewind of the conversation, unless a redo has dealt with that.
    pub rewound_at: Option<Seq>,
    pub has_ended: bool,
    of: Option<Seq>,
    changes: Vec<Seq>,
    moot: Vec<Seq>,
}

impl Message {
    /// It and all that follows.
    pub fn since(&self) -> Range<Seq> {
        self.preceded_by.next()..Seq(u64::MAX)
    }
}

impl FileHistory {
    pub fn new(unrecorded_until: Seq) -> Self {
        Self { unrecorded_until, ..Self::default() }
    }

    pub fn apply(&mut self, record: &Record) {
        let seq = record.seq;
        if seq > self.last_seq.next() && seq > self.unrecorded_until {
            self.last_lost = Some(seq.previous());
        }
        self.last_seq = seq;
        match &record.event {
            Event::TurnStarted if record.agent.is_none() => self.turn = Some(seq),
            Event::TurnEnded { .. } if record.agent.is_none() => self.turn = None,
            Event::MessageQueued { uuid, content, command: true, .. } => {
                self.commands.push((uuid.clone(), content.clone()))
            }
            Event::MessageWithdrawn { uuid, .. } => {
                self.commands.retain(|(queued, _)| queued != uuid)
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
            Event::SessionStarted { cwd, .. } => drop(self.directories.insert(cwd.clone())),
            Event::SnapshotTaken { .. } => (self.snapshot, self.is_watching) = (seq, true),
            Event::SnapshotClosed { .. } => self.is_watching = false,
            Event::FileChanged { origin, path, before, after, moved_from, reverts, .. } => self
                .add(FileChange {
                    seq,
                    origin: *origin,
                    path: path.clone(),
                    before: before.clone(),
                    after: after.clone(),
                    moved_from: moved_from.clone(),
                    is_skipped: false,
                    caused_at: if *origin == ChangeOrigin::Observed { self.snapshot } else { seq },
                    reverts: reverts.iter().copied().filter(|&earlier| earlier < seq).collect(),
                    is_reverted: false,
                }),
            Event::HeadSeen { repository, head } => {
                self.heads.entry(repository.clone()).or_default().push((seq, head.clone()));
                match self.is_watching {
                    true => self.commands_heads.insert(repository.clone(), head.clone()),
                    false => self.commands_heads.remove(repository),
                };
            }
            Event::RestoreStarted { action, of, .. } => self.restores.push(Restore {
                seq,
                action: *action,
                rewound_at: None,
                has_ended: false,
                of: *of,
                changes: Vec::new(),
                moot: Vec::new(),
            }),
            Event::ConversationRewound { .. } => {
                self.restores.last_mut().into_iter().for_each(|last| last.rewound_at = Some(seq));
            }
            Event::RestoreEnded { moot, skipped } => self.end_restore(moot, skipped),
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

    fn add(&mut self, mut change: FileChange) {
        self.mark(change.reverts.clone(), true);
        let reverted = change.reverts.first().and_then(|first| self.changes.get(first));
        let restore = self.restores.last_mut().filter(|_| change.origin == ChangeOrigin::Restored);
        // An edit reverts only itself, and a restore its own step, when that has failed. Neither
        // half of such a pair is in force.
        change.is_reverted = reverted
            .is_some_and(|reverted| restore.as_ref().is_none_or(|own| reverted.seq > own.seq));
        restore.into_iter().for_each(|restore| restore.changes.push(change.seq));
        self.changes.insert(change.seq, change);
    }

    /// Taking back a change brings back those that it had taken back.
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

    fn end_restore(&mut self, moot: &[Seq], skipped: &[Seq]) {
        self.mark(moot.to_vec(), true);
        for seq in skipped {
            self.changes.entry(*seq).and_modify(|change| change.is_skipped = true);
        }
        let Some(last) = self.restores.last_mut() else { return };
        (last.has_ended, last.moot) = (true, moot.to_vec());
        let of = last.of;
        if let Some(taken_back) = self.restores.iter_mut().find(|restore| Some(restore.seq) == of) {
            taken_back.rewound_at = None;
            let moot = std::mem::take(&mut taken_back.moot);
            self.mark(moot, false);
        }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// By its uuid, or by a start of that which no other shares.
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

    /// The agent's changes that are in force, oldest first.
    fn changes(&self) -> impl Iterator<Item = &FileChange> {
        let changes = self.changes.values();
        changes.filter(|change| change.origin != ChangeOrigin::Restored && !change.is_reverted)
    }

    pub fn changes_within(&self, span: Range<Seq>) -> Vec<&FileChange> {
        self.changes().filter(|change| span.contains(&change.caused_at)).collect()
    }

    /// By the record of the message that they follow from.
    pub fn changes_by_message(&self) -> BTreeMap<Seq, Vec<&FileChange>> {
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for change in self.changes() {
            grouped
                .entry(self.cause_of(change).map_or(Seq::default(), |m| m.seq))
                .or_default()
                .push(change);
        }
        grouped
    }

    fn cause_of(&self, change: &FileChange) -> Option<&Message> {
        let count = self.messages.partition_point(|message| message.preceded_by < change.caused_at);
        self.messages[..count].last()
    }

    /// From the start of a message's turn to the start of the next one that has a message.
    pub fn turn_of(&self, message: &Message) -> Range<Seq> {
        let next = self.messages.iter().find(|later| later.turn > message.turn);
        message.turn..next.map_or(Seq(u64::MAX), |next| next.turn)
    }

    /// The last restore, if a crash cut it short.
    pub fn unfinished_restore(&self) -> Option<&Restore> {
        self.restores.last().filter(|restore| !restore.has_ended)
    }

    /// The last undo or rewind of which anything can be taken back.
    pub fn redoable(&self) -> Option<&Restore> {
        self.restores.iter().rfind(|restore| {
            let has_changes = self.changes_of(restore).iter().any(|change| !change.is_skipped);
            restore.action != RestoreAction::Redo
                && (has_changes || restore.rewound_at.is_some() || !restore.moot.is_empty())
        })
    }

    /// Those that are in force.
    pub fn changes_of(&self, restore: &Restore) -> Vec<&FileChange> {
        let changes = restore.changes.iter().filter_map(|seq| self.changes.get(seq));
        changes.filter(|change| !change.is_reverted).collect()
    }

    pub fn repositories(&self) -> impl Iterator<Item = &Path> {
        self.heads.keys().map(|repository| &**repository)
    }

    /// Where a repository's HEAD was just before the record `seq`.
    pub fn head_before(&self, repository: &Path, seq: Seq) -> Option<&Head> {
        let heads = self.heads.get(&repository.into())?;
        heads.iter().rfind(|(seen, _)| *seen < seq).map(|(_, head)| head)
    }

    /// Where one of the agent's commands has moved a repository's HEAD, if nobody has moved it since.
    pub fn head_left_by_command(&self, repository: &Path) -> Option<&Head> {
        self.commands_heads.get(&repository.into())
    }

    /// Where the logs of the chain were started.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().map(|directory| &**directory)
    }

    /// A missing record after `seq`, which may have been a change.
    pub fn lost_after(&self, seq: Seq) -> Option<Seq> {
        self.last_lost.filter(|lost| *lost > seq)
    }

    pub fn records_files_of(&self, message: &Message) -> bool {
        message.seq > self.unrecorded_until
    }
}
