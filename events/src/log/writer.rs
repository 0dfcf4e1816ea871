use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{LogError, MAX_LINE_BYTES};
use crate::Record;
use crate::blobs::create_private_dir;

/// The only writer of a log. Its lock, which dies with the process, marks the session as running.
#[derive(Debug)]
pub struct LogWriter {
    path: PathBuf,
    file: File,
    length: u64,
    name_is_synced: bool,
}

impl LogWriter {
    /// Creates a log with its first record, or creates nothing.
    pub fn create(path: PathBuf, first: &Record) -> Result<Self, LogError> {
        let file = match create_locked(&path) {
            Ok(file) => file,
            Err(cause) => return Err(LogError::Write { path, cause }),
        };
        let mut writer = Self { path, file, length: 0, name_is_synced: false };
        writer.append(first).inspect_err(|_| drop(std::fs::remove_file(&writer.path)))?;
        Ok(writer)
    }

    /// Hands the record to the kernel, after which no crash of this process can lose it.
    pub fn append(&mut self, record: &Record) -> Result<(), LogError> {
        self.try_append(record).map_err(|cause| {
            // Half a line would spoil the record that follows once there is room again.
            let _ = self.file.set_len(self.length);
            self.error(cause)
        })
    }

    fn try_append(&mut self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        if line.len() > MAX_LINE_BYTES {
            return Err(io::Error::other("the record is too long"));
        }
        self.file.write_all_at(&line, self.length)?;
        self.length += line.len() as u64;
        Ok(())
    }

    /// Makes all records so far survive a power cut.
    pub fn sync(&mut self) -> Result<(), LogError> {
        self.file.sync_data().map_err(|cause| self.error(cause))?;
        if !std::mem::replace(&mut self.name_is_synced, true) {
            // Some file systems cannot sync a folder, and the contents are safe either way.
            let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    /// Gives up the lock, so that the session no longer counts as running.
    pub fn release(&self) {
        let _ = self.file.unlock();
    }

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
