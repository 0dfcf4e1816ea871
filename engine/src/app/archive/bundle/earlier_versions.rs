//! Remembers the uncommitted versions of files that a clone has sent or received in bundles.
//!
//! The log knows only the agent's versions. With these too, a bundle can show that it carries on from a file which
//! the user has written by hand. They are only a cache: without it, such a file is a conflict.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use biu_events::{BlobId, FilePath, FileState, create_private_dir};

use crate::system::Environment;
use crate::system::atomic_file::replace_whole;

const MAX_VERSIONS: usize = 10_000;

pub(super) struct EarlierVersions {
    file: PathBuf,
    /// The newest come first. Their paths start at the top of the project.
    pub(super) all: Vec<(FilePath, FileState)>,
}

impl EarlierVersions {
    pub(super) fn load(env: &Environment) -> Self {
        let project = BlobId::of(env.root().as_os_str().as_encoded_bytes());
        let file = env.data_dir().join(format!("cache/bundled/{project}.json"));
        let all = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
        Self { file, all }
    }

    /// Stores `new` as well. A failure loses nothing, and is ignored.
    pub(super) fn add(&self, new: &[(FilePath, FileState)]) {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for version in new.iter().chain(&self.all) {
            if let (path, FileState::File { hash, .. }) = version
                && kept.len() < MAX_VERSIONS
                && seen.insert((path, hash))
            {
                kept.push(version);
            }
        }
        if let (Some(folder), Ok(text)) = (self.file.parent(), serde_json::to_vec(&kept)) {
            let _ =
                create_private_dir(folder).and_then(|()| replace_whole(&self.file, &text, 0o600));
        }
    }
}
