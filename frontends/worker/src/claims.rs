//! A file for each job that has begun here. It is empty until the job's result is published, and
//! locked while the job runs.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use biu_events::create_private_dir;

/// The server keeps a job for a day.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) struct Claims {
    folder: PathBuf,
}

pub(crate) enum Claim {
    First(Note),
    /// An earlier run ended before its result was out.
    CutShort(Note),
    /// It has run, or another process is running it.
    Taken,
}

pub(crate) struct Note(File);

impl Claims {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// A first claim is on the disk when this returns.
    pub(crate) fn claim(&self, id: &str) -> io::Result<Claim> {
        create_private_dir(&self.folder)?;
        // Keeps another worker from the moment between a file's creation and its lock.
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        let path = self.folder.join(id.to_lowercase());
        let is_first = !path.exists();
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(Claim::Taken),
            Err(TryLockError::Error(cause)) => Err(cause),
            Ok(()) if is_first => folder.sync_all().map(|()| Claim::First(Note(file))),
            Ok(()) if file.metadata()?.len() == 0 => Ok(Claim::CutShort(Note(file))),
            Ok(()) => Ok(Claim::Taken),
        }
    }

    pub(crate) fn forget_old_ones(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|it| it.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age > Some(KEPT_FOR) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

impl Note {
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.write_all(b"done\n").and_then(|()| self.0.sync_data())
    }
}
