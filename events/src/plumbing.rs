//! What several of biu's crates need. It is no part of their interface.

use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Starts the name of a file that is being written, to be renamed over another. Undo passes it over.
pub const TWIN_PREFIX: &str = ".biu-partial-";

/// A panic ends one turn or request, and must not take the others with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cause that tells a user something.
pub fn innermost(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
