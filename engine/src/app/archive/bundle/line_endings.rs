//! Gives a bundle's files the line endings that they have in this clone.
//!
//! Git can check the same commit out with LF in one clone, and with CRLF in another. That is no conflict. Every
//! version of such a file is converted, so that undo also keeps to this clone's endings.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;

use biu_events::{BlobId, BlobStore, FilePath, FileState};

/// A larger file is not converted, because that is done in memory.
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LineEnding {
    Lf,
    CrLf,
}

impl LineEnding {
    /// Returns the ending that all lines of a text have. Returns `None` if they differ, or if it is binary.
    fn of(contents: &[u8]) -> Option<Self> {
        let lines = memchr::memchr_iter(b'\n', contents).count();
        let with_return = memchr::memmem::find_iter(contents, b"\r\n").count();
        if lines == 0 || is_binary(contents) {
            None
        } else if with_return == 0 {
            Some(Self::Lf)
        } else if with_return == lines {
            Some(Self::CrLf)
        } else {
            None
        }
    }

    fn apply(self, text: &[u8]) -> Vec<u8> {
        let mut converted = Vec::with_capacity(text.len());
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let Some(line) = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) else {
                converted.extend_from_slice(line);
                break;
            };
            converted.extend_from_slice(line);
            converted.extend_from_slice(match self {
                Self::Lf => b"\n",
                Self::CrLf => b"\r\n",
            });
        }
        converted
    }
}

fn is_binary(contents: &[u8]) -> bool {
    memchr::memchr(0, contents).is_some()
}

pub(super) struct LineEndings {
    /// Holds the bundle's contents, and takes the converted ones.
    blobs: BlobStore,
    /// The ending in this clone of each file that has another in the bundle.
    local: HashMap<FilePath, LineEnding>,
    converted: HashMap<(BlobId, LineEnding), BlobId>,
}

impl LineEndings {
    pub(super) fn new(blobs: BlobStore) -> Self {
        Self { blobs, local: HashMap::new(), converted: HashMap::new() }
    }

    /// Compares the file at `path` with the version that the bundle's change starts from. If there is no such
    /// file, it takes what `checked_out` says that git would write there.
    pub(super) fn compare(
        &mut self,
        path: &FilePath,
        start: &FileState,
        checked_out: impl FnOnce() -> Option<Vec<u8>>,
    ) {
        let FileState::File { hash, .. } = start else { return };
        let bundled = self.blobs.get_up_to(*hash, MAX_BYTES).ok();
        if let Some(there) = bundled.as_deref().and_then(LineEnding::of)
            && let Some(here) =
                read_file(path).or_else(checked_out).as_deref().and_then(LineEnding::of)
            && here != there
        {
            self.local.insert(path.clone(), here);
        }
    }

    /// Converts a version of the file at `path`, if [`Self::compare`] has found other endings there.
    pub(super) fn convert(&mut self, path: &FilePath, state: &mut FileState) -> io::Result<()> {
        let (Some(&ending), FileState::File { hash, .. }) = (self.local.get(path), state) else {
            return Ok(());
        };
        if let Some(converted) = self.converted.get(&(*hash, ending)) {
            *hash = *converted;
        } else if let Ok(text) = self.blobs.get_up_to(*hash, MAX_BYTES)
            && !is_binary(&text)
        {
            let converted = self.blobs.pack(&ending.apply(&text))?;
            self.converted.insert((*hash, ending), converted);
            *hash = converted;
        }
        Ok(())
    }
}

fn read_file(path: &Path) -> Option<Vec<u8>> {
    let found = path.symlink_metadata().ok()?;
    if !found.is_file() || found.len() > MAX_BYTES as u64 {
        return None;
    }
    fs::read(path).ok()
}
