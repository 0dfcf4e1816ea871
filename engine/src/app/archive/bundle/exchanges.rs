//! Remembers the bundles of one conversation that a clone has sent or received.
//!
//! Each bundle names those that it carries on from. When a session comes back, the last one that both clones have
//! shows which of the files here are only an earlier stage of the same work. This is a cache: without it, those
//! files are merged like any other local change.

use std::fs;
use std::path::PathBuf;

use biu_events::{BlobId, FilePath, FileState, Seq, create_private_dir};
use serde::{Deserialize, Serialize};

use super::format::Manifest;
use crate::system::Environment;
use crate::system::atomic_file::replace_whole;

const MAX_EXCHANGES: usize = 20;
const MAX_IDS: usize = 1000;

/// One bundle that has been sent or received.
#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    id: String,
    follows: Vec<String>,
    /// The last record of its log.
    pub(super) last_record: Seq,
    /// The changed files that this clone had exactly as the bundle did. Their paths start at the top of the project.
    pub(super) files: Vec<(FilePath, FileState)>,
}

#[derive(Default)]
pub(super) struct Exchanges {
    file: PathBuf,
    /// The newest comes first.
    all: Vec<Exchange>,
}

impl Exchanges {
    pub(super) fn load(conversation: &str, env: &Environment) -> Self {
        let key = BlobId::of(format!("{conversation} {}", env.root().display()).as_bytes());
        let file = env.data_dir().join(format!("cache/bundles/{key}.json"));
        let all = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
        Self { file, all }
    }

    /// Returns the ids of the bundles that this clone's files carry on from.
    pub(super) fn ids(&self) -> Vec<String> {
        let mut ids = Vec::new();
        for exchange in &self.all {
            for id in [&exchange.id].into_iter().chain(&exchange.follows) {
                if ids.len() < MAX_IDS && !ids.contains(id) {
                    ids.push(id.clone());
                }
            }
        }
        ids
    }

    /// Returns the last exchange that a bundle carries on from. Returns `None` for a bundle that this clone has had
    /// already, or that is older than one it has had, so that such a bundle replaces nothing.
    pub(super) fn last_in_common(&self, manifest: &Manifest) -> Option<&Exchange> {
        if self.ids().contains(&manifest.id) {
            return None;
        }
        self.all.iter().find(|exchange| manifest.follows.contains(&exchange.id))
    }

    /// Stores one more exchange. A failure loses nothing, and is ignored.
    pub(super) fn add(
        mut self,
        manifest: &Manifest,
        last_record: Seq,
        files: Vec<(FilePath, FileState)>,
    ) {
        let follows = manifest.follows.iter().take(MAX_IDS).cloned().collect();
        self.all.insert(0, Exchange { id: manifest.id.clone(), follows, last_record, files });
        self.all.truncate(MAX_EXCHANGES);
        if let (Some(folder), Ok(text)) = (self.file.parent(), serde_json::to_vec(&self.all)) {
            let _ =
                create_private_dir(folder).and_then(|()| replace_whole(&self.file, &text, 0o600));
        }
    }
}
