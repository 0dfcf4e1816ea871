//! Finds the live branch of a transcript in which each entry names its parent. After a rewind the abandoned
//! entries stay in the file, and the last one shows which branch goes on.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use biu_events::Seq;
use serde::Deserialize;

/// The most entries in a transcript, which bounds the memory of its import.
pub const MAX_ENTRIES: usize = 2_000_000;

/// Only hashes of the ids are kept, as memory must not grow much with a transcript.
#[derive(Default)]
pub struct Tree {
    entries: Vec<Entry>,
    by_id: HashMap<u64, usize>,
}

struct Entry {
    line: u64,
    parent: Option<usize>,
    /// The reply that this entry is a part of, or 0.
    reply: u64,
    is_live: bool,
    /// The first record that the entry can have become.
    record: Seq,
}

/// The fields that place a line, under Claude Code's names and under pi's.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Links {
    uuid: Option<String>,
    id: Option<String>,
    parent_uuid: Option<String>,
    logical_parent_uuid: Option<String>,
    parent_id: Option<String>,
    is_sidechain: Option<bool>,
    message: Option<Reply>,
}

#[derive(Deserialize)]
struct Reply {
    id: Option<String>,
}

impl Tree {
    /// Adds the line with this `number`, unless it is no entry or repeats one.
    pub fn add(&mut self, line: &[u8], number: u64) {
        let Ok(links) = serde_json::from_slice::<Links>(line) else { return };
        let Some(id) = links.uuid.or(links.id) else { return };
        if links.is_sidechain == Some(true) || self.by_id.contains_key(&hash(&id)) {
            return;
        }
        // If the parent's line is damaged, the entry before this one most likely leads on.
        let previous = self.entries.len().checked_sub(1);
        let parent = links.parent_uuid.or(links.logical_parent_uuid).or(links.parent_id);
        let parent = parent.and_then(|parent| self.by_id.get(&hash(&parent)).copied().or(previous));
        let reply = links.message.and_then(|message| message.id).map_or(0, |id| hash(&id));
        self.by_id.insert(hash(&id), self.entries.len());
        self.entries.push(Entry {
            line: number,
            parent,
            reply,
            is_live: false,
            record: Seq::default(),
        });
    }

    pub fn is_too_large(&self) -> bool {
        self.entries.len() > MAX_ENTRIES
    }

    pub(super) fn with_live_branch(mut self) -> Self {
        let mut live_replies = HashSet::new();
        let mut next = self.entries.len().checked_sub(1);
        while let Some(index) = next {
            let entry = &mut self.entries[index];
            entry.is_live = true;
            live_replies.insert(entry.reply);
            next = entry.parent;
        }
        // Each of a reply's parallel calls starts a small branch of its own.
        for entry in &mut self.entries {
            entry.is_live |= entry.reply != 0 && live_replies.contains(&entry.reply);
        }
        self
    }

    /// Returns whether a line is on the live branch, and notes that its records start at `record`.
    pub(super) fn visit(&mut self, line: u64, record: Seq) -> bool {
        match self.entries.binary_search_by_key(&line, |entry| entry.line) {
            Ok(index) => {
                self.entries[index].record = record;
                self.entries[index].is_live
            }
            Err(_) => self.entries.is_empty(),
        }
    }

    /// Returns the first record of the entry `id`, if that has been visited.
    pub(super) fn record_of(&self, id: &str) -> Option<Seq> {
        let entry = &self.entries[*self.by_id.get(&hash(id))?];
        (entry.record >= Seq::FIRST).then_some(entry.record)
    }
}

fn hash(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
