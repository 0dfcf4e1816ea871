//! The user's files, and who changed each of them. This layer is what makes undo work.
//!
//! Start at [`Workspace`]. An editing tool changes a file through it, and a command runs under a
//! [`Watch`] from it. `tracer` learns a command's changes from the kernel, and `scan` finds those
//! that tracing cannot see. `record` puts both into the log, `coverage` says which paths count,
//! `review` shows the agent's changes, and `restore` takes them back. `copy` makes the private copies in
//! which attempts work.
//!
//! A path is *covered* if undo records its changes. A file is *captured* once its contents are in
//! the blob store, and *uncaptured* if they could not be stored. A change is *unsure* if somebody
//! other than the agent may have made it.

mod change;
mod copy;
mod coverage;
mod edit_lock;
mod hard_links;
mod method;
mod path_index;
mod record;
pub(crate) mod restore;
pub(crate) mod review;
mod scan;
mod scratch;
mod session_files;
mod stored;
mod tracer;
mod uncommitted;
mod watch;

pub(crate) use change::{ChangeError, FileContents, FileWrite, MAX_EDITED_BYTES};
pub(crate) use copy::{PrivateCopy, furnish_worktree, remove_stale_copies};
pub(crate) use coverage::is_cache;
pub(crate) use method::RecordingMethod;
pub(crate) use path_index::PathIndex;
pub(crate) use record::{LARGE_STORE_BYTES, RecordError, forget_store_size};
pub(crate) use scan::{blobs_below, forget_scans};
pub(crate) use scratch::ScratchCopy;
pub(crate) use session_files::{FileEditor, Workspace};
pub(crate) use uncommitted::{committed_states, has_contents_of, present_state};
pub(crate) use watch::{LossConsent, Watch, WatchedWork};
