//! The blob store keeps file contents, images and long output outside the log. Each blob is stored
//! once, under its BLAKE3 hash. Start with [`BlobStore`].

mod chunks;
mod listing;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fmt, str};

pub use listing::{BlobForm, StoredBlob};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tempfile::NamedTempFile;

/// The extension of a compressed blob.
const PACKED: &str = "zst";
/// The prefix of a file that is still being written.
const PARTIAL: &str = "partial-";
const QUICKEST_LEVEL: i32 = 1;
/// A larger file is stored in chunks.
const MAX_UNCHUNKED_BYTES: u64 = 1 << 20;

/// The BLAKE3 hash of a blob's uncompressed contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlobId(blake3::Hash);

impl BlobId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(reader)?.finalize()))
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl str::FromStr for BlobId {
    type Err = blake3::HexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        hex.parse().map(Self)
    }
}

impl Serialize for BlobId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for BlobId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// A folder of blobs. Each is stored as it is, compressed, or in compressed chunks.
#[derive(Debug, Clone)]
pub struct BlobStore {
    root: PathBuf,
    /// A second store that is read but never written. A run without a log still needs the blobs of
    /// the session that it resumes.
    fallback: Option<PathBuf>,
}

impl BlobStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root, fallback: None }
    }

    /// Returns a store that writes to `root`, and also reads what this one holds.
    pub fn overlay(self, root: PathBuf) -> Self {
        Self { root, fallback: Some(self.root) }
    }

    /// Returns the path of a blob that is stored uncompressed.
    pub fn path(&self, id: BlobId) -> PathBuf {
        self.locate(|root| path_in(root, id))
    }

    /// Returns the path of a compressed blob.
    pub fn packed_path(&self, id: BlobId) -> PathBuf {
        self.locate(|root| path_in(root, id).with_extension(PACKED))
    }

    /// Returns a file's path in the fallback store if it exists there, or else its path in this
    /// one.
    fn locate(&self, path_below: impl Fn(&Path) -> PathBuf) -> PathBuf {
        let inherited = self.fallback.as_deref().map(&path_below);
        inherited.filter(|path| path.exists()).unwrap_or_else(|| path_below(&self.root))
    }

    /// Reads a blob. It fails if the contents do not match the hash, so damage is never passed on.
    pub fn get(&self, id: BlobId) -> io::Result<Vec<u8>> {
        self.get_up_to(id, usize::MAX)
    }

    /// Works like [`Self::get`], but fails with `FileTooLarge` before it has read much more than
    /// `limit` bytes.
    pub fn get_up_to(&self, id: BlobId, limit: usize) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.read_pieces(id, |piece| {
            contents.extend_from_slice(piece);
            if contents.len() > limit {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            Ok(())
        })?;
        Ok(contents)
    }

    /// Passes the contents to `take` in pieces, so that a large file needs little memory. If it
    /// fails, the pieces that it has passed are of no use.
    pub fn read_pieces(
        &self,
        id: BlobId,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(chunks) = self.chunks_of(id) else { return take(&self.get_unchunked(id)?) };
        let mut hasher = blake3::Hasher::new();
        for chunk in chunks {
            let piece = self.get_unchunked(chunk)?;
            hasher.update(&piece);
            take(&piece)?;
        }
        if BlobId(hasher.finalize()) == id { Ok(()) } else { Err(damaged()) }
    }

    fn get_unchunked(&self, id: BlobId) -> io::Result<Vec<u8>> {
        let bytes = match File::open(self.packed_path(id)) {
            Ok(packed) => zstd::decode_all(packed).map_err(|_| damaged())?,
            Err(_) => fs::read(self.path(id))?,
        };
        if BlobId::of(&bytes) == id { Ok(bytes) } else { Err(damaged()) }
    }

    /// Stores `bytes` as they are, for tools to read at [`Self::path`].
    pub fn put(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let id = BlobId::of(bytes);
        // A power cut can leave an unsynced blob with its name and without its contents.
        if fs::read(self.path(id)).is_ok_and(|stored| stored == bytes) {
            return Ok(id);
        }
        let mut writer = self.writer()?;
        writer.write_all(bytes)?;
        writer.finish()
    }

    /// Stores `bytes` compressed.
    pub fn pack(&self, bytes: &[u8]) -> io::Result<BlobId> {
        if bytes.len() as u64 > MAX_UNCHUNKED_BYTES {
            self.pack_in_chunks(bytes)
        } else {
            self.pack_unchunked(bytes)
        }
    }

    /// Stores the first `length` bytes of a file compressed, without loading all of a large file.
    pub fn pack_file(&self, file: impl Read, length: u64) -> io::Result<BlobId> {
        if length > MAX_UNCHUNKED_BYTES {
            return self.pack_in_chunks(file.take(length));
        }
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes)?;
        self.pack_unchunked(&bytes)
    }

    fn pack_unchunked(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let id = BlobId::of(bytes);
        if !self.is_whole(id) {
            self.write(id, PACKED, &zstd::bulk::compress(bytes, QUICKEST_LEVEL)?)?;
        }
        Ok(id)
    }

    fn write(&self, id: BlobId, extension: &str, bytes: &[u8]) -> io::Result<()> {
        let path = path_in(&self.root, id).with_extension(extension);
        // The temporary file is in the blob's own folder. In the root, a scan's threads would wait
        // for each other to create their files, and to rename them between folders.
        let mut file = partial_in(path.parent().unwrap_or(&self.root))?;
        file.write_all(bytes)?;
        persist_at(file, &path)
    }

    /// Returns whether the blob is stored compressed and undamaged.
    fn is_whole(&self, id: BlobId) -> bool {
        let stored = File::open(self.packed_path(id)).and_then(zstd::Decoder::new);
        stored.and_then(BlobId::of_reader).is_ok_and(|stored| stored == id)
    }

    /// Returns a writer for contents that are too large for memory. They are stored uncompressed.
    pub fn writer(&self) -> io::Result<BlobWriter> {
        Ok(BlobWriter { root: self.root.clone(), file: Hashing::new(partial_in(&self.root)?) })
    }

    /// Keeps [`Self::sweep`] away from blobs that are about to be named in a log. Waits for a
    /// sweep that is under way.
    pub fn hold(&self) -> BlobHold {
        BlobHold { _locks: self.open_roots().filter(|root| root.lock_shared().is_ok()).collect() }
    }

    /// Works like [`Self::hold`], but returns `None` if it cannot have the locks at once.
    pub fn try_hold(&self) -> Option<BlobHold> {
        let roots: Vec<_> = self.open_roots().collect();
        roots.iter().all(|root| root.try_lock_shared().is_ok()).then(|| BlobHold { _locks: roots })
    }

    fn open_roots(&self) -> impl Iterator<Item = File> {
        // A store that cannot be created fails at its first write, with the cause.
        let _ = create_private_dir(&self.root);
        let roots = std::iter::once(&self.root).chain(&self.fallback);
        roots.filter_map(|root| File::open(root).ok())
    }

    /// Locks the store exclusively, for a sweep. Returns `None` while any process holds it.
    pub fn hold_alone(&self) -> io::Result<Option<BlobHold>> {
        create_private_dir(&self.root)?;
        let root = File::open(&self.root)?;
        match root.try_lock() {
            Ok(()) => Ok(Some(BlobHold { _locks: vec![root] })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// Deletes unfinished and unwanted blobs, and returns the size of each. The caller must have
    /// the lock from [`Self::hold_alone`].
    pub fn sweep(&self, is_wanted: impl Fn(BlobId) -> bool) -> io::Result<Vec<u64>> {
        let files = self.files()?;
        let id_of = |file: &fs::DirEntry| file.path().file_stem()?.to_str()?.parse::<BlobId>().ok();
        let mut wanted_chunks = HashSet::new();
        for list in files.iter().filter(|file| chunks::is_list(&file.path())) {
            if id_of(list).is_some_and(&is_wanted) {
                wanted_chunks.extend(chunks::parse_list(&fs::read(list.path())?));
            }
        }
        let mut sizes = Vec::new();
        for file in files {
            let is_unwanted = |id| !is_wanted(id) && !wanted_chunks.contains(&id);
            if is_partial(&file) || id_of(&file).is_some_and(is_unwanted) {
                sizes.push(file.metadata()?.len());
                fs::remove_file(file.path())?;
            }
        }
        Ok(sizes)
    }

    /// Adds all blobs of `other`, which keeps them too.
    pub fn copy_all_from(&self, other: &Self) -> io::Result<()> {
        if !other.root.exists() {
            return Ok(());
        }
        for file in other.files()? {
            let path = file.path();
            let target = self.root.join(path.strip_prefix(&other.root).map_err(io::Error::other)?);
            let mut copy = partial_in(target.parent().unwrap_or(&self.root))?;
            io::copy(&mut File::open(path)?, copy.as_file_mut())?;
            persist_at(copy, &target)?;
        }
        Ok(())
    }

    /// Returns how many bytes the store holds. It has to look at every file.
    pub fn size(&self) -> u64 {
        let files = self.files().unwrap_or_default();
        files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    fn files(&self) -> io::Result<Vec<fs::DirEntry>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                for file in fs::read_dir(entry.path())? {
                    files.push(file?);
                }
            } else if is_partial(&entry) {
                files.push(entry);
            }
        }
        Ok(files)
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the stored copy is damaged")
}

/// A lock on a store, which ends when this is dropped or the process dies.
#[must_use]
pub struct BlobHold {
    _locks: Vec<File>,
}

/// A blob that gets its name when it is finished. Dropping it leaves nothing behind.
pub struct BlobWriter {
    root: PathBuf,
    file: Hashing<NamedTempFile>,
}

impl BlobWriter {
    pub fn finish(self) -> io::Result<BlobId> {
        let id = self.file.id();
        persist_at(self.file.inner, &path_in(&self.root, id))?;
        Ok(id)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A writer that hashes all that passes through it.
struct Hashing<W> {
    inner: W,
    hasher: blake3::Hasher,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
        Self { inner, hasher: blake3::Hasher::new() }
    }

    fn id(&self) -> BlobId {
        BlobId(self.hasher.finalize())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Creates a temporary file in `folder`, and the folder too if that is needed.
fn partial_in(folder: &Path) -> io::Result<NamedTempFile> {
    let create = || tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder);
    create().or_else(|_| create_private_dir(folder).and_then(|()| create()))
}

fn is_partial(file: &fs::DirEntry) -> bool {
    file.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes())
}

/// Renames a finished file to `path`. If that fails, it creates the folder and tries once more.
fn persist_at(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let Err(failed) = file.persist(path) else { return Ok(()) };
    if let Some(folder) = path.parent() {
        create_private_dir(folder)?;
    }
    failed.file.persist(path)?;
    Ok(())
}

fn path_in(root: &Path, id: BlobId) -> PathBuf {
    let hex = id.0.to_hex();
    root.join(&hex[..2]).join(hex.as_str())
}

/// Creates a folder and its parents, so that only their owner can open them.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_blob_is_refused_and_the_next_put_mends_it() {
        let root = tempfile::tempdir().unwrap();
        let store = BlobStore::new(root.path().join("blobs"));
        let id = store.put(b"precious").unwrap();
        fs::write(store.path(id), b"").unwrap();
        assert_eq!(store.get(id).unwrap_err().kind(), io::ErrorKind::InvalidData);
        assert_eq!(store.put(b"precious").unwrap(), id);
        assert_eq!(store.get(id).unwrap(), b"precious");

        let id = store.pack(b"packed").unwrap();
        fs::write(store.packed_path(id), b"not zstd").unwrap();
        assert_eq!(store.get(id).unwrap_err().kind(), io::ErrorKind::InvalidData);
        store.pack(b"packed").unwrap();
        assert_eq!(store.get(id).unwrap(), b"packed");
    }

    #[test]
    fn a_sweep_deletes_what_a_crash_left_unfinished() {
        let root = tempfile::tempdir().unwrap();
        let store = BlobStore::new(root.path().into());
        let id = store.pack(b"wanted").unwrap();
        for folder in [root.path(), store.packed_path(id).parent().unwrap()] {
            partial_in(folder).unwrap().keep().unwrap();
        }
        assert_eq!(store.sweep(|_| true).unwrap(), [0, 0]);
        assert_eq!(store.get(id).unwrap(), b"wanted");
    }
}
