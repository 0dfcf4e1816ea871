//! The tools that read, change and search files.

mod attach;
mod draft;
mod edit;
mod glob;
mod grep;
pub(crate) mod image;
mod misses;
mod near_paths;
mod notebook;
mod notebook_edit;
mod patch;
mod read;
mod replacement;
mod report;
mod rewrite;
mod sides;
mod text;
mod view;
mod walk;
mod write;

#[cfg(any(test, fuzzing))]
pub(crate) use patch::fuzz_patch;

pub(crate) use attach::Attached;
pub(super) use edit::{Edit, MultiEdit};
pub(super) use glob::Glob;
pub(super) use grep::Grep;
pub(super) use notebook_edit::NotebookEdit;
pub(super) use patch::ApplyPatch;
pub(super) use read::Read;
pub(crate) use sides::FileVersions;
pub(super) use write::Write;

/// The rows that a search returns, unless the call sets a limit.
const DEFAULT_ROWS: usize = 200;
const MAX_ROWS: usize = 1000;
