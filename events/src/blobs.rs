//! Contents stored once, under their BLAKE3 hash.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fmt, str};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tempfile::NamedTempFile;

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

#[derive(Debug, Clone)]
pub struct BlobStore {
    root: PathBuf,
    /// Read but never written: an unlogged run still needs the blobs of the session it resumes.
    fallback: Option<PathBuf>,
}

impl BlobStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root, fallback: None }
    }

    /// A store in `root` that also reads what this one holds.
    pub fn overlay(self, root: PathBuf) -> Self {
        Self { root, fallback: Some(self.root) }
    }

    pub fn path(&self, id: BlobId) -> PathBuf {
        let inherited = self.fallback.as_deref().map(|root| path_in(root, id));
        inherited.filter(|path| path.exists()).unwrap_or_else(|| path_in(&self.root, id))
    }

    /// Fails on contents that do not match their name, so damage is never passed on.
    pub fn get(&self, id: BlobId) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.path(id))?;
        if BlobId::of(&bytes) != id {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the stored copy is damaged"));
        }
        Ok(bytes)
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let id = BlobId::of(bytes);
        // A power cut can leave an unsynced blob with its name and without its contents.
        if self.get(id).is_ok() {
            return Ok(id);
        }
        let mut writer = self.writer()?;
        writer.write_all(bytes)?;
        writer.finish()
    }

    /// For contents too large to hold in memory.
    pub fn writer(&self) -> io::Result<BlobWriter> {
        create_private_dir(&self.root)?;
        let file = tempfile::Builder::new().prefix("partial-").tempfile_in(&self.root)?;
        Ok(BlobWriter { root: self.root.clone(), file, hasher: blake3::Hasher::new() })
    }

    /// Makes a blob survive a power cut.
    pub fn sync(&self, id: BlobId) -> io::Result<()> {
        self.path(id).ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all())
    }
}

/// A blob that gets its name when it is finished. Dropping it leaves nothing behind.
pub struct BlobWriter {
    root: PathBuf,
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl BlobWriter {
    pub fn finish(self) -> io::Result<BlobId> {
        let id = BlobId(self.hasher.finalize());
        let path = path_in(&self.root, id);
        create_private_dir(path.parent().unwrap_or(&self.root))?;
        self.file.persist(path)?;
        Ok(id)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn path_in(root: &Path, id: BlobId) -> PathBuf {
    let hex = id.0.to_hex();
    root.join(&hex[..2]).join(hex.as_str())
}

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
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
    }
}
