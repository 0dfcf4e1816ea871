//! Appends records to a log, and syncs it to the disk.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{LogError, MAX_LINE_BYTES};
use crate::Record;
use crate::blobs::create_private_dir;

/// The only writer of a log. Its lock, which dies with the process, marks the session as running.
#[derive(Debug)]
pub struct LogWriter {
    log: Arc<OpenLog>,
    length: u64,
}

/// Syncs a log without its writer, so that nobody has to wait for the disk in order to append.
pub struct LogSync(Arc<OpenLog>);

#[derive(Debug)]
struct OpenLog {
    path: PathBuf,
    file: File,
    /// The folder has been synced once, so the log's name also survives a power cut.
    name_is_synced: AtomicBool,
}

impl LogWriter {
    /// Creates a log with its first record, or creates nothing.
    pub fn create(path: PathBuf, first: &Record) -> Result<Self, LogError> {
        let file = match create_locked(&path) {
            Ok(file) => file,
            Err(cause) => return Err(LogError::Write { path, cause }),
        };
        let mut writer =
            Self { log: Arc::new(OpenLog { path, file, name_is_synced: false.into() }), length: 0 };
        if let Err(error) = writer.append(first) {
            let _ = std::fs::remove_file(&writer.log.path);
            return Err(error);
        }
        Ok(writer)
    }

    /// Hands the record to the kernel, after which no crash of this process can lose it.
    pub fn append(&mut self, record: &Record) -> Result<(), LogError> {
        self.try_append(record).map_err(|cause| {
            // Half a line would spoil the record that follows once there is room again.
            let _ = self.log.file.set_len(self.length);
            self.log.error(cause)
        })
    }

    fn try_append(&mut self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        if line.len() > MAX_LINE_BYTES {
            return Err(io::Error::other("the record is too long"));
        }
        self.log.file.write_all_at(&line, self.length)?;
        self.length += line.len() as u64;
        Ok(())
    }

    pub fn syncer(&self) -> LogSync {
        LogSync(self.log.clone())
    }

    /// Gives up the lock, so that the session no longer counts as running.
    pub fn release(&self) {
        let _ = self.log.file.unlock();
    }
}

impl LogSync {
    /// Makes all records so far survive a power cut.
    pub fn sync(&self) -> Result<(), LogError> {
        let log = &self.0;
        crate::plumbing::sync(&log.file).map_err(|cause| log.error(cause))?;
        if !log.name_is_synced.load(Ordering::Relaxed) {
            // Some file systems cannot sync a folder, and the contents are safe either way.
            let _ = File::open(folder_of(&log.path)).and_then(|folder| folder.sync_all());
            log.name_is_synced.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl OpenLog {
    fn error(&self, cause: io::Error) -> LogError {
        LogError::Write { path: self.path.clone(), cause }
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    create_private_dir(folder_of(path))?;
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    // Where the file system has no locks, a running session merely looks like a crashed one.
    let _ = file.lock();
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
