//! What a bundle consists of. It is a tar archive, compressed with Zstandard, of `bundle.json`, `log.jsonl` and
//! `blobs/<hash>`, in that order. Its paths start at the top of the project.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use biu_events::{FilePath, FileState};
use serde::{Deserialize, Serialize};

use crate::git::LineEndingRules;

pub(super) const FORMAT: u32 = 1;
pub(super) const MANIFEST: &str = "bundle.json";
pub(super) const LOG: &str = "log.jsonl";
pub(super) const BLOBS: &str = "blobs/";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub(super) format: u32,
    pub(super) id: String,
    /// The uuid of the conversation's first message.
    pub(super) conversation: String,
    /// The ids of the conversation's earlier bundles that the bundle's clone has sent or received.
    pub(super) follows: Vec<String>,
    /// Where the conversation took place. It is only told to the model.
    pub(super) folder: String,
    /// The commit that the changes build on, and its tree.
    pub(super) commit: Option<String>,
    pub(super) tree: Option<String>,
    pub(super) changes: Vec<Change>,
    /// The paths that the agent has changed and git does not see. Each clone may have its own lines in such a file,
    /// so an import makes only the changes that the log has.
    pub(super) edited: Vec<FilePath>,
    /// The present state of each other path that the log changes.
    pub(super) settled: Vec<(FilePath, FileState)>,
    /// What git does with the line endings of those paths in the bundle's clone.
    pub(super) line_endings: LineEndingRules,
    /// The paths that were left out, each with the reason.
    pub(super) left_out: Vec<(FilePath, String)>,
    /// A sentence for each other thing that stays behind.
    pub(super) remarks: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) path: FilePath,
    pub(super) before: FileState,
    pub(super) after: FileState,
}

/// Returns whether the file starts as a bundle does.
pub(in crate::app::archive) fn is_bundle(path: &Path) -> bool {
    const ZSTANDARD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut start = [0; 4];
    path.is_file()
        && !path.to_string_lossy().ends_with(".jsonl.zst")
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == ZSTANDARD
}

/// Returns whether a file in the project is a bundle itself, and not just any compressed file.
pub(super) fn is_earlier_bundle(path: &Path) -> bool {
    let mut name = [0; MANIFEST.len()];
    is_bundle(path)
        && File::open(path)
            .and_then(zstd::Decoder::new)
            .and_then(|mut tar| tar.read_exact(&mut name))
            .is_ok()
        && name == MANIFEST.as_bytes()
}

impl Manifest {
    /// Returns the changed and the settled paths.
    pub(super) fn paths_for_git(&self) -> impl Iterator<Item = &Path> {
        let changed = self.changes.iter().map(|it| &*it.path);
        changed.chain(self.settled.iter().map(|(path, _)| &**path))
    }

    pub(super) fn notices(&self) -> Vec<String> {
        let mut notices = self.remarks.clone();
        for (path, why) in &self.left_out {
            notices.push(format!("{} is not in the bundle: {why}", path.display()));
        }
        notices.iter().map(|notice| biu_replay::one_line(notice, 1000)).collect()
    }
}
