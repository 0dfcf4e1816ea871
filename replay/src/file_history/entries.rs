//! What a [`super::FileHistory`] holds: messages, changes and restores.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use biu_events::{
    CallId, ChangeFlags, ChangeOrigin, FilePath, FileState, MessageId, RestoreAction, Seq,
    Uncovered,
};
use jiff::Timestamp;

use crate::Listed;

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
    pub(super) when: LogPosition,
    /// The earlier changes that this one takes back.
    pub(super) reverts: Vec<Seq>,
    pub(super) is_reverted: bool,
}

/// A change to a cache, or to a file outside the working directories.
#[derive(Debug, Clone)]
pub struct UncoveredChange {
    pub seq: Seq,
    pub path: FilePath,
    pub place: Uncovered,
    /// Whether a restore has told the user that it cannot undo this change.
    pub is_skipped: bool,
    pub(super) when: LogPosition,
}

/// Where in the log a change belongs. Its own record may come much later.
#[derive(Debug, Clone, Copy)]
pub(super) struct LogPosition {
    /// The last record that is known to precede the change.
    pub(super) made: Seq,
    /// The start of its call. For a background task that can be many turns earlier.
    pub(super) caused: Seq,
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

    pub(super) fn contains(&self, when: LogPosition) -> bool {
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
    pub(super) of: Option<Seq>,
    /// The message that an undo or a rewind names.
    pub message: Option<MessageId>,
    /// Whether an interrupt or a crash ended its turn.
    pub(super) is_cut_short: bool,
    pub(super) changes: Vec<Seq>,
    /// The changes that needed no restoring, because nothing of them was left.
    pub(super) moot: Vec<Seq>,
}

impl Message {
    /// Returns the scope of this message and all that follows it.
    pub fn since(&self) -> Scope {
        Scope::Since(self.preceded_by.next())
    }
}
