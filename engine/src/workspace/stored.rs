//! Putting files into the blob store, and making sure that they stay there.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use biu_events::{BlobId, BlobStore, FileState};

use super::replace::mode_of;

/// The largest file whose contents are stored, and so the largest that the tools change.
pub(crate) const MAX_CAPTURED_BYTES: u64 = 100_000_000;
/// For more than this many blobs, syncing their whole file system is quicker.
const MAX_SYNCED_ONE_BY_ONE: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(super) enum CaptureError {
    #[error(transparent)]
    File(io::Error),
    #[error("its contents cannot be stored: {0}")]
    Store(io::Error),
}

/// Stores the regular file at `path`, whatever has taken its place since it was looked at.
pub(super) fn capture(path: &Path, blobs: &BlobStore) -> Result<BlobId, CaptureError> {
    use io::ErrorKind::*;
    let (file, length) = open(path).map_err(CaptureError::File)?;
    blobs.pack_file(&file, length).map_err(|cause| match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem
        | NotADirectory | AlreadyExists => CaptureError::Store(cause),
        _ => CaptureError::File(cause),
    })
}

/// The name that `capture` would give it.
pub(super) fn identify(path: &Path) -> io::Result<BlobId> {
    let mut contents = Vec::new();
    open(path)?.0.take(MAX_CAPTURED_BYTES).read_to_end(&mut contents)?;
    Ok(BlobId::of(&contents))
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let metadata = file.metadata()?;
    match metadata.is_file() && metadata.len() <= MAX_CAPTURED_BYTES {
        true => Ok((file, metadata.len())),
        false => Err(io::Error::other("it is no longer a file of at most 100 MB")),
    }
}

/// What stands at `path` now, with its contents stored. Nothing stands behind a link.
pub(super) fn state_at(path: &Path, blobs: &BlobStore) -> Result<FileState, CaptureError> {
    let metadata = match path.symlink_metadata() {
        Ok(metadata) if has_real_parent(path) => metadata,
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            return Err(CaptureError::File(cause));
        }
        _ => return Ok(FileState::Absent),
    };
    let mode = mode_of(&metadata);
    Ok(if metadata.is_dir() {
        FileState::Directory { mode }
    } else if metadata.is_symlink() {
        FileState::Symlink { target: fs::read_link(path).map_err(CaptureError::File)?.into() }
    } else if metadata.is_file() && metadata.len() <= MAX_CAPTURED_BYTES {
        FileState::File { hash: capture(path, blobs)?, mode }
    } else {
        FileState::Uncaptured
    })
}

/// Like [`state_at`], but contents that the store has no room for are only named.
pub(super) fn state_found_at(path: &Path, blobs: &BlobStore) -> Option<FileState> {
    match state_at(path, blobs) {
        Err(CaptureError::Store(_)) => Some(FileState::File {
            hash: identify(path).ok()?,
            mode: mode_of(&path.metadata().ok()?),
        }),
        state => state.ok(),
    }
}

pub(super) fn has_real_parent(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent))
}

/// Makes compressed blobs survive a power cut.
pub(super) fn sync(ids: &[BlobId], blobs: &BlobStore) -> io::Result<()> {
    if ids.len() > MAX_SYNCED_ONE_BY_ONE {
        return sync_file_system(&blobs.packed_path(ids[0]));
    }
    let files: BTreeSet<_> = ids.iter().map(|&id| blobs.packed_path(id)).collect();
    let folders: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
    files
        .iter()
        .map(|file| &**file)
        .chain(folders)
        .try_for_each(|path| File::open(path)?.sync_all())
}

#[cfg(target_os = "linux")]
fn sync_file_system(member: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(member)?)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_file_system(member: &Path) -> io::Result<()> {
    rustix::fs::sync();
    File::open(member)?.sync_all()
}
