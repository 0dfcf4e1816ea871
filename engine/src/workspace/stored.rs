//! Putting files into the blob store, and making sure that they stay there.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use biu_events::{BlobId, BlobStore, FileState, git_dir_of};
use serde::{Deserialize, Serialize};

use crate::system::atomic_file::mode_of;
use crate::system::files::{has_real_parent, sync_together};

/// The largest file whose contents are stored.
const MAX_FILE_BYTES: u64 = 1 << 30;
/// The most bytes of large files that are stored for one command. A single file in `.git` may be
/// this large, because one pack can hold a whole history.
pub(super) const MAX_COMMAND_BYTES: u64 = 8 << 30;
/// File times come from a clock that can be this far behind the real one.
pub(super) const FILE_TIME_LAG: Duration = Duration::from_millis(20);

/// Whether it was the file or the blob store that kept a file from being stored.
#[derive(Debug, thiserror::Error)]
pub(super) enum CaptureError {
    #[error(transparent)]
    File(io::Error),
    #[error("its contents cannot be stored: {0}")]
    Store(io::Error),
}

/// The metadata by which a change to a file is noticed without reading it. Times are in
/// nanoseconds. It includes the ctime because a program such as `cp -p` can preserve the mtime, but
/// none can preserve the ctime.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) size: u64,
    pub(super) mtime: i64,
    pub(super) ctime: i64,
    pub(super) inode: u64,
    /// The time of creation, or 0 if the file system does not record it.
    pub(super) born: i64,
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        let joined = |whole: i64, part| whole.wrapping_mul(1_000_000_000).wrapping_add(part);
        Self {
            size: file.len(),
            mtime: joined(file.mtime(), file.mtime_nsec()),
            ctime: joined(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
            born: file.created().map_or(0, nanoseconds),
        }
    }

    /// Returns whether the stamp is so new that a further write might leave it the same. File times
    /// advance in ticks of some milliseconds, or on some file systems of two seconds.
    pub(super) fn is_racy(&self, now: SystemTime) -> bool {
        let tick = if self.ctime % 10_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        let now = nanoseconds(now);
        self.ctime > now - tick || self.mtime.abs_diff(now) < tick as u64
    }

    pub(super) fn changed_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.ctime.max(0) as u64)
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// Returns the mode `now`, with each bit that differs between `before` and `after` as it was `before`.
pub(super) fn merge_modes(before: u32, after: u32, now: u32) -> u32 {
    let changed = before ^ after;
    (now & !changed) | (before & changed)
}

pub(super) fn is_too_large(path: &Path, size: u64) -> bool {
    size > MAX_FILE_BYTES && (size > MAX_COMMAND_BYTES || git_dir_of(path).is_none())
}

/// Stores the contents of the file at `path`. It fails if a link, a pipe or too large a file has
/// taken that file's place since the caller looked.
pub(super) fn capture(path: &Path, blobs: &BlobStore) -> Result<BlobId, CaptureError> {
    use io::ErrorKind::*;
    let (file, length) = open(path).map_err(CaptureError::File)?;
    blobs.pack_file(&file, length).map_err(|cause| match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem
        | NotADirectory | AlreadyExists => CaptureError::Store(cause),
        _ => CaptureError::File(cause),
    })
}

/// Returns the id that [`capture`] would give the file, without storing it.
pub(super) fn identify(path: &Path) -> io::Result<BlobId> {
    let (file, length) = open(path)?;
    BlobId::of_reader(file.take(length))
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || is_too_large(path, metadata.len()) {
        return Err(io::Error::other("it is no longer a file of at most 1 GiB"));
    }
    Ok((file, metadata.len()))
}

/// Returns the metadata of `path` without following links. Returns `None` if nothing is there, or
/// if one of the folders above it is a link.
pub(super) fn metadata_at(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Ok(metadata) if has_real_parent(path) => Ok(Some(metadata)),
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Err(cause),
        _ => Ok(None),
    }
}

/// Builds the state of `path` from its metadata. `hash_contents` is called only for a regular file
/// that is not too large.
pub(super) fn state_of(
    path: &Path,
    metadata: Option<&Metadata>,
    hash_contents: impl FnOnce() -> Result<BlobId, CaptureError>,
) -> Result<FileState, CaptureError> {
    let Some(metadata) = metadata else { return Ok(FileState::Absent) };
    let mode = mode_of(metadata);
    Ok(if metadata.is_dir() {
        FileState::Directory { mode }
    } else if metadata.is_symlink() {
        FileState::Symlink { target: fs::read_link(path).map_err(CaptureError::File)?.into() }
    } else if metadata.file_type().is_fifo() {
        FileState::Pipe { mode }
    } else if metadata.is_file() && !is_too_large(path, metadata.len()) {
        FileState::File { hash: hash_contents()?, mode }
    } else {
        FileState::Uncaptured
    })
}

/// Returns the present state of `path`, and stores its contents.
pub(super) fn state_at(path: &Path, blobs: &BlobStore) -> Result<FileState, CaptureError> {
    let metadata = metadata_at(path).map_err(CaptureError::File)?;
    state_of(path, metadata.as_ref(), || capture(path, blobs))
}

/// Returns the present state of `path`. Its contents are hashed but not stored.
pub(super) fn peek_at(path: &Path) -> Result<FileState, CaptureError> {
    let metadata = metadata_at(path).map_err(CaptureError::File)?;
    state_of(path, metadata.as_ref(), || identify(path).map_err(CaptureError::File))
}

/// Works like [`peek_at`], and also returns the contents of a file of up to `limit` bytes.
pub(super) fn peek_with_contents(
    path: &Path,
    limit: usize,
) -> Result<(FileState, Option<Vec<u8>>), CaptureError> {
    let metadata = metadata_at(path).map_err(CaptureError::File)?;
    let mut contents = None;
    let mut read = || {
        let (file, length) = open(path)?;
        if length > limit as u64 {
            return BlobId::of_reader(file.take(length));
        }
        let bytes = contents.insert(Vec::with_capacity(length as usize));
        file.take(length).read_to_end(bytes)?;
        Ok(BlobId::of(bytes))
    };
    let state = state_of(path, metadata.as_ref(), || read().map_err(CaptureError::File))?;
    Ok((state, contents))
}

/// Works like [`state_at`], but only hashes contents that the store cannot take. Returns `None` if
/// the path cannot be read.
pub(super) fn state_found_at(path: &Path, blobs: &BlobStore) -> Option<FileState> {
    match state_at(path, blobs) {
        Err(CaptureError::Store(_)) => peek_at(path).ok(),
        state => state.ok(),
    }
}

/// Makes compressed blobs survive a power cut.
pub(super) fn sync(ids: &[BlobId], blobs: &BlobStore) -> io::Result<()> {
    let files: BTreeSet<_> = ids.iter().flat_map(|&id| blobs.packed_files(id)).collect();
    let folders: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
    let paths: Vec<_> = files.iter().map(|file| &**file).chain(folders).collect();
    sync_together(&paths)
}
