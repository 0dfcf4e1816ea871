//! Holds what an import writes until all of it is there, so that one which fails leaves nothing in the store.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use biu_events::{BlobStore, Event, FORMAT, Record, SessionId, create_private_dir};

use crate::system::Environment;
use crate::system::files::sync_file_system;

/// A new log and its blobs. Dropping it removes whatever has not been committed.
pub(in crate::app::archive) struct Staging {
    pub(in crate::app::archive) folder: PathBuf,
    store: BlobStore,
    log: BufWriter<File>,
    /// Imports take turns, so that each can remove what a crashed one has left.
    _lock: File,
}

impl Staging {
    pub(in crate::app::archive) fn new(env: &Environment) -> io::Result<Self> {
        create_private_dir(&env.data_dir())?;
        let lock = File::open(env.data_dir())?;
        // A file system without locks only means that two imports at once can make each other fail.
        let _ = lock.lock();
        let folder = env.data_dir().join("importing");
        let _ = fs::remove_dir_all(&folder);
        create_private_dir(&folder)?;
        let log =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join("log"))?;
        Ok(Self { folder, store: env.blobs(), log: BufWriter::new(log), _lock: lock })
    }

    pub(in crate::app::archive) fn own_blobs(&self) -> BlobStore {
        BlobStore::new(self.folder.join("blobs"))
    }

    pub(in crate::app::archive) fn append(&mut self, record: &Record) -> io::Result<()> {
        serde_json::to_writer(&mut self.log, record)?;
        self.log.write_all(b"\n")
    }

    /// Moves the blobs into the store, and then the log to `path`.
    pub(in crate::app::archive) fn commit(&mut self, path: &Path) -> io::Result<()> {
        self.log.flush()?;
        let _held = self.folder.join("blobs").exists().then(|| self.store.hold());
        self.store.copy_all_from(&self.own_blobs())?;
        // After a power cut, the log must not be there without its contents and its blobs.
        sync_file_system(&self.folder)?;
        create_private_dir(path.parent().unwrap_or(path))?;
        fs::rename(self.folder.join("log"), path)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Returns the first record of a log that an import adds to the project.
pub(in crate::app::archive) fn header(id: &SessionId, env: &Environment) -> Event {
    Event::SessionStarted {
        format: FORMAT,
        id: id.clone(),
        cwd: env.project().into(),
        parent: None,
        branch: false,
        title: None,
        alias: None,
        biu: env!("CARGO_PKG_VERSION").to_owned(),
    }
}
