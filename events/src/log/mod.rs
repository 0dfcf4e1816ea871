//! Session logs on disk. A log has one JSON object on each line, and is only appended to.
//!
//! Start with [`LogWriter`] and [`LogReader`], which handle one file. A [`Chain`] joins the logs of
//! one conversation, and the [`SessionStore`] finds them. The modules `unlabelled` and
//! `newer` adapt what other versions of biu have written.

mod chain;
mod file;
mod newer;
mod reader;
mod seek;
mod store;
mod unlabelled;
mod writer;

use std::io;
use std::path::PathBuf;

pub use chain::Chain;
pub use file::LogFile;
pub use reader::{Entry, LogReader};
pub use store::SessionStore;
pub use writer::{LogSync, LogWriter};

use crate::SessionId;

/// The format that this biu writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// Bounds the memory that one damaged line can take.
const MAX_LINE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot write the session log {}: {cause}. {}", path.display(), next_step(cause))]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}. Check the path and its permissions.", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error(
        "{} uses session format {found}, and this biu reads up to {FORMAT}. Upgrade biu.",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{name} is an unnumbered log. Import it once: biu sessions import {name}", name = path.display())]
    NotImported { path: PathBuf },
    #[error(
        "there is no session \"{id}\" in {}. `biu sessions list --all` shows the ids; \
         --continue takes this folder's latest.",
        root.display()
    )]
    UnknownSession { id: SessionId, root: PathBuf },
}

fn next_step(cause: &io::Error) -> &'static str {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "Free some space; then another message goes on from here."
        }
        _ => "Make that folder writable, or run with --no-log.",
    }
}
