//! A bundle is one file with a conversation, the uncommitted changes and what undo needs. It is a tar archive,
//! compressed with Zstandard, of `bundle.json`, `log.jsonl` and `blobs/<hash>`, in that order. Its paths start at
//! the top of the project.
//!
//! Start at `pack` or `unpack`. Both pass every record through `portable`, which decides what may travel.

mod exchanges;
mod line_endings;
mod local_work;
mod masking;
mod pack;
mod portable;
mod secrets;
mod unpack;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use biu_events::{FilePath, FileState, Refusal, RefusalKind, SessionId};
use serde::{Deserialize, Serialize};

use super::export::write_file;
use super::{Archive, OutputError};
use crate::git::LineEndingRules;
pub(super) use portable::strip;

const FORMAT: u32 = 1;
const MANIFEST: &str = "bundle.json";
const LOG: &str = "log.jsonl";
const BLOBS: &str = "blobs/";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Manifest {
    format: u32,
    id: String,
    /// The uuid of the conversation's first message.
    conversation: String,
    /// The ids of the conversation's earlier bundles that the bundle's clone has sent or received.
    follows: Vec<String>,
    /// Where the conversation took place. It is only told to the model.
    folder: String,
    /// The commit that the changes build on, and its tree.
    commit: Option<String>,
    tree: Option<String>,
    changes: Vec<Change>,
    /// The paths that the agent has changed and git does not see. Each clone may have its own lines in such a file,
    /// so an import makes only the changes that the log has.
    edited: Vec<FilePath>,
    /// The present state of each other path that the log changes.
    settled: Vec<(FilePath, FileState)>,
    /// What git does with the line endings of those paths in the bundle's clone.
    line_endings: LineEndingRules,
    /// The paths that were left out, each with the reason.
    left_out: Vec<(FilePath, String)>,
    /// A sentence for each other thing that stays behind.
    remarks: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Change {
    path: FilePath,
    before: FileState,
    after: FileState,
}

/// Returns whether the file starts as a bundle does.
pub(super) fn is_bundle(path: &Path) -> bool {
    const ZSTANDARD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let mut start = [0; 4];
    path.is_file()
        && !path.to_string_lossy().ends_with(".jsonl.zst")
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == ZSTANDARD
}

/// Returns whether a file in the project is a bundle itself, and not just any compressed file.
fn is_earlier_bundle(path: &Path) -> bool {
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
    fn paths_for_git(&self) -> impl Iterator<Item = &Path> {
        let changed = self.changes.iter().map(|it| &*it.path);
        changed.chain(self.settled.iter().map(|(path, _)| &**path))
    }

    fn notices(&self) -> Vec<String> {
        let mut notices = self.remarks.clone();
        for (path, why) in &self.left_out {
            notices.push(format!("{} is not in the bundle: {why}", path.display()));
        }
        notices.iter().map(|notice| biu_replay::one_line(notice, 1000)).collect()
    }
}

impl Archive {
    /// Writes a bundle to the file at `path`, or else to `out`.
    pub fn export_bundle(
        &mut self,
        id: &SessionId,
        path: Option<&Path>,
        out: &mut dyn Write,
    ) -> Result<(), OutputError> {
        let chain = self.env.sessions().chain(id)?;
        let bundle =
            pack::Bundle::gather(&chain, &self.env, &mut self.notices).map_err(|cause| {
                let cause = cause.to_string();
                Refusal::new(
                    RefusalKind::Storage,
                    format!("cannot bundle {id}: {}.", cause.trim_end_matches('.')),
                )
            })?;
        match path {
            Some(path) => write_file(path, &self.env, |out| Ok(bundle.write(out)?))?,
            None => bundle.write(out)?,
        }
        bundle.remember();
        Ok(())
    }
}
