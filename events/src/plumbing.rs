//! Small helpers that several of biu's crates share. They are no part of the public interface.

use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The prefix of a temporary file that is written in full and then renamed over another. Undo
/// ignores such files.
pub const PARTIAL_FILE_PREFIX: &str = ".biu-partial-";

/// Locks a mutex, even a poisoned one. A panic ends one turn or request, and must not take the
/// others with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the message of an error's innermost cause, which is the one that is useful to a user.
pub fn innermost(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Makes what has been written to a file survive a power cut.
pub fn sync(file: &std::fs::File) -> std::io::Result<()> {
    match file.sync_data() {
        // On macOS that asks the drive to empty its cache, which a network share refuses.
        Err(_) if cfg!(target_os = "macos") => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
}
