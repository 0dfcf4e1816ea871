//! Loads the versions of one file, and follows the agent's changes through them.

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;

use biu_events::{BlobId, BlobStore, FileState};
use biu_replay::authorship::edits::{Line, lines};
use biu_replay::authorship::{AgentDiff, FileStep, Lineage};

use crate::workspace::stored::{merge_modes, peek_with_contents};

/// A larger file is treated like a binary one, and only a smaller one can go into a patch.
pub(super) const MAX_TEXT_BYTES: usize = 8 << 20;

/// What the log and the disk have of one file that the agent has changed.
pub(crate) struct FileVersions {
    pub(crate) lineage: Lineage,
    pub(super) steps: Vec<FileStep>,
    pub(super) present: FileState,
    /// The contents of each version, unless it is too large or its copy is missing.
    contents: HashMap<BlobId, Vec<u8>>,
}

/// Says whether what the user has marked as reviewed counts as a change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reviewed {
    Shown,
    Hidden,
}

/// The agent's net change to one file.
pub(super) struct NetChange<'a> {
    pub(super) before: FileState,
    pub(super) after: FileState,
    /// The change to the lines, or `None` unless every version is text or absent.
    pub(super) text: Option<AgentDiff<'a>>,
    /// Whether the file has moved from the first of its lineage's earlier paths.
    pub(super) is_moved: bool,
}

impl FileVersions {
    pub(crate) fn load(lineage: Lineage, blobs: &BlobStore) -> Self {
        let steps = lineage.joined_steps();
        let mut contents = HashMap::new();
        let (present, bytes) = match steps.iter().flat_map(states_of).last() {
            Some(last) if lineage.is_in_copy => (last.clone(), None),
            _ => peek_with_contents(&lineage.path, MAX_TEXT_BYTES)
                .unwrap_or((FileState::Uncaptured, None)),
        };
        contents.extend(hash_of(&present).zip(bytes));
        for hash in steps.iter().flat_map(states_of).filter_map(hash_of) {
            if !contents.contains_key(&hash)
                && let Ok(bytes) = blobs.get_up_to(hash, MAX_TEXT_BYTES)
            {
                contents.insert(hash, bytes);
            }
        }
        Self { lineage, steps, present, contents }
    }

    /// Returns what a state holds: a file's contents, a link's target, or nothing.
    pub(super) fn bytes<'a>(&'a self, state: &'a FileState) -> io::Result<&'a [u8]> {
        match state {
            FileState::Absent | FileState::Directory { .. } => Ok(&[]),
            FileState::Symlink { target } => Ok(target.as_os_str().as_bytes()),
            FileState::File { hash, .. } => {
                self.contents.get(hash).map(Vec::as_slice).ok_or_else(|| {
                    io::Error::other("it is over 8 MiB, or its stored copy is missing")
                })
            }
            FileState::Pipe { .. } | FileState::Uncaptured => {
                Err(io::Error::other("it was not captured"))
            }
        }
    }

    /// Returns the lines of a state, or `None` if it is not text.
    pub(super) fn lines<'a>(&'a self, state: &'a FileState) -> Option<Vec<Line<'a>>> {
        self.bytes(state).ok().filter(|bytes| !bytes.contains(&0)).map(lines)
    }

    /// Returns the agent's net change, or `None` if nothing is left of it.
    pub(super) fn net_change(&self, reviewed: Reviewed) -> Option<NetChange<'_>> {
        self.follow(reviewed, |_, _| {})
    }

    /// Works like [`Self::net_change`], and calls `after_commit` with what the file held after each commit
    /// that came between two changes, and with what it holds now.
    pub(super) fn follow<'a>(
        &'a self,
        reviewed: Reviewed,
        after_commit: impl Fn(&mut NetChange<'a>, Option<&[Line<'a>]>),
    ) -> Option<NetChange<'a>> {
        let FileStep::Changed { before: original, .. } = self.steps.first()? else { return None };
        let is_text = self
            .steps
            .iter()
            .flat_map(states_of)
            .all(|state| self.bytes(state).is_ok_and(|bytes| !bytes.contains(&0)));
        let mut net = NetChange {
            before: original.clone(),
            after: original.clone(),
            text: self.lines(original).filter(|_| is_text).map(AgentDiff::new),
            is_moved: self
                .lineage
                .earlier_paths
                .first()
                .is_some_and(|first| *first != self.lineage.path),
        };
        // A mark names hunks as the user saw them, which was without those that had been taken back. So it
        // waits until the file is next seen.
        let mut marks = Vec::new();
        let see = |net: &mut NetChange<'a>, state: &'a FileState, marks: &mut Vec<&'a [String]>| {
            let seen = self.lines(state);
            if let (Some(diff), Some(seen)) = (&mut net.text, &seen) {
                diff.drop_taken_back(seen);
            }
            for parts in marks.drain(..) {
                net.accept(parts);
            }
            seen
        };
        for step in &self.steps {
            match step {
                FileStep::Changed { before, after, follows_commit, .. } => {
                    let found = see(&mut net, before, &mut marks);
                    if *follows_commit {
                        after_commit(&mut net, found.as_deref());
                    }
                    if let (Some(diff), Some(found), Some(left)) =
                        (&mut net.text, found, self.lines(after))
                    {
                        diff.add_change(&found, left);
                    }
                    net.advance(before, after);
                }
                FileStep::PartlyReverted { before, after } => {
                    let found = see(&mut net, before, &mut marks);
                    if let (Some(diff), Some(found), Some(left)) =
                        (&mut net.text, found, self.lines(after))
                    {
                        diff.follow_revert(&found, &left, self.lineage.is_complete);
                    }
                }
                FileStep::Reviewed(parts) if reviewed == Reviewed::Hidden => marks.push(parts),
                FileStep::Reviewed(_) => {}
            }
        }
        let present = see(&mut net, &self.present, &mut marks);
        after_commit(&mut net, present.as_deref());
        net.settle_existence(&self.present);
        let is_moved_back = self.present == FileState::Absent && net.after != FileState::Absent;
        if net.is_moved && is_moved_back && self.lineage.earlier_paths[0].symlink_metadata().is_ok()
        {
            return None;
        }
        net.is_left_in(&self.present).then_some(net)
    }
}

impl NetChange<'_> {
    /// Names what has happened to the file apart from its lines, as a hunk's id names those.
    pub(super) fn id(&self) -> String {
        let side = |state: &FileState| match (state, &self.text) {
            (FileState::File { mode, .. }, Some(_)) => format!("text {mode}"),
            (other, _) => serde_json::to_string(other).unwrap_or_default(),
        };
        format!(
            "{:.12}",
            BlobId::of(format!("{} {}", side(&self.before), side(&self.after)).as_bytes())
        )
    }

    /// Takes the parts with these ids out of the change.
    fn accept(&mut self, parts: &[String]) {
        let is_file_named = parts.contains(&self.id());
        let mut is_all_accepted = false;
        if let Some(diff) = &mut self.text {
            let (named, others): (Vec<_>, Vec<_>) =
                diff.hunks().into_iter().partition(|hunk| parts.contains(&hunk.id));
            is_all_accepted = !named.is_empty() && others.is_empty();
            diff.accept(&named.into_iter().flat_map(|hunk| hunk.edits).collect::<Vec<_>>());
        }
        let is_new_or_deleted = self.before == FileState::Absent || self.after == FileState::Absent;
        if is_file_named || (is_all_accepted && is_new_or_deleted) {
            self.before = self.after.clone();
            self.is_moved = false;
        }
    }

    /// Moves on to the state that the agent has `left`. What somebody else had made of the file's mode or
    /// existence, as the agent `found` it, is no part of the change.
    fn advance(&mut self, found: &FileState, left: &FileState) {
        match (&mut self.before, &self.after, found) {
            (
                FileState::File { mode, .. },
                FileState::File { mode: ours, .. },
                FileState::File { mode: theirs, .. },
            ) => {
                *mode = merge_modes(*theirs, *ours, *mode);
            }
            (_, FileState::Absent, FileState::File { .. }) => self.before = found.clone(),
            (_, FileState::File { .. }, FileState::Absent) if !self.is_moved => {
                self.before = FileState::Absent
            }
            _ => {}
        }
        if self.text.is_none() && self.after != *found {
            self.before = found.clone();
        }
        self.after = left.clone();
    }

    /// Makes the lines agree with a file that is new or deleted. They can disagree if somebody else has
    /// added to the file in between.
    fn settle_existence(&mut self, present: &FileState) {
        let Some(diff) = &mut self.text else { return };
        if self.before == FileState::Absent && !diff.before.is_empty() {
            let replaced: usize = diff.edits().iter().map(|edit| edit.old.len()).sum();
            if replaced == diff.before.len() {
                diff.before.clear();
            } else {
                self.before = self.after.clone();
            }
        }
        if self.after == FileState::Absent
            && diff.before == diff.after
            && *present != FileState::Absent
        {
            self.after = self.before.clone();
        } else if self.after == FileState::Absent {
            diff.after.clear();
        }
    }

    /// Returns whether the `present` file still has any of this change.
    fn is_left_in(&self, present: &FileState) -> bool {
        match &self.text {
            _ if self.is_moved => true,
            Some(diff) => {
                let is_other_kind = |state| git_mode(state) != git_mode(&self.before);
                diff.before != diff.after || (is_other_kind(&self.after) && is_other_kind(present))
            }
            None => {
                self.after == FileState::Uncaptured
                    || (self.before != self.after && self.before != *present)
            }
        }
    }
}

/// Returns the mode that git would record for a state, or `None` if it would record nothing.
pub(super) fn git_mode(state: &FileState) -> Option<u32> {
    match state {
        FileState::File { mode, .. } if mode & 0o100 != 0 => Some(0o100755),
        FileState::File { .. } | FileState::Uncaptured => Some(0o100644),
        FileState::Symlink { .. } => Some(0o120000),
        FileState::Absent | FileState::Directory { .. } | FileState::Pipe { .. } => None,
    }
}

fn hash_of(state: &FileState) -> Option<BlobId> {
    match state {
        FileState::File { hash, .. } => Some(*hash),
        _ => None,
    }
}

pub(super) fn states_of(step: &FileStep) -> Vec<&FileState> {
    match step {
        FileStep::Changed { before, after, .. } | FileStep::PartlyReverted { before, after } => {
            vec![before, after]
        }
        FileStep::Reviewed(_) => Vec::new(),
    }
}
