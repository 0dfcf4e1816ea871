//! Tracing: the kernel holds each system call of a command that would change a file, and tells biu
//! about it first. This module turns those calls into [`Intent`]s with real paths. What to do about
//! one is up to the [`Tracer`].
//!
//! Tracing is a record and not a defence. A program that wants to mislead it can.

#![cfg_attr(not(native_linux), expect(dead_code, reason = "only Linux reports calls"))]

#[cfg(native_linux)]
mod linux;
#[cfg(not(native_linux))]
mod unsupported;

use std::net::SocketAddr;
use std::path::PathBuf;

#[cfg(native_linux)]
use linux as system;
pub(super) use system::Traces;
pub use system::answer_orphans;
#[cfg(any(test, fuzzing))]
pub(crate) use system::fuzz_traced_path;
pub(crate) use system::{
    FileEvents, HeldCall, ReleasedCall, file_clock, is_open_for_writing, needs_privileges, support,
};
#[cfg(not(native_linux))]
use unsupported as system;

/// The argument that makes biu's binary run [`answer_orphans`] and nothing else.
pub const ANSWER_ORPHANS_FLAG: &str = "--answer-traced-calls";

/// Receives the calls of one command, on a thread of its own. It is dropped when the last of the
/// command's processes has ended.
pub(crate) trait Tracer: Send + Sync {
    /// The process waits until `call` is dropped. The command's other processes wait for as long as
    /// this function runs, so slow work belongs on another thread.
    fn handle(&mut self, intent: Intent, call: HeldCall);

    /// Is told of every held call, also of one that [`Self::handle`] does not get.
    fn note_call(&mut self) {}
}

/// Sees the calls of a confined command before its tracer does, and can refuse them.
pub(crate) trait Screen: Send + Sync {
    /// Is told of every held call, also of one that seems to change nothing.
    fn note_call(&mut self);

    /// Returns the call if the tracer should get it.
    fn screen(&mut self, intent: &Intent, call: HeldCall) -> Option<HeldCall>;
}

/// Returns a tracer that passes on to `tracer` what `screen` lets through.
pub(super) fn screened(
    tracer: Box<dyn Tracer>,
    screen: Option<Box<dyn Screen>>,
) -> Box<dyn Tracer> {
    match screen {
        Some(screen) => Box::new(Screened { screen, tracer }),
        None => tracer,
    }
}

struct Screened {
    screen: Box<dyn Screen>,
    tracer: Box<dyn Tracer>,
}

impl Tracer for Screened {
    fn note_call(&mut self) {
        self.screen.note_call();
    }

    fn handle(&mut self, intent: Intent, call: HeldCall) {
        if let Some(call) = self.screen.screen(&intent, call) {
            self.tracer.handle(intent, call);
        }
    }
}

/// What a traced process is about to do. A call that is sure to fail, or to change nothing, is reported
/// only if that is the sandbox's doing.
#[derive(Debug)]
pub(crate) enum Intent {
    Change(FileAction, PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        /// Whether the two paths trade places.
        is_exchange: bool,
    },
    /// `to` becomes a hard link to a file. `from` is `None` if that file has no name yet.
    Link {
        from: Option<PathBuf>,
        to: PathBuf,
    },
    /// It changes something through a mount that biu cannot see, on the file system `device`.
    ChangeInOtherMount {
        device: u64,
    },
    /// It asks a program that is not traced to work for it, such as Docker or a build daemon.
    /// `port` is `None` for a Unix socket.
    Connect {
        port: Option<u16>,
    },
    /// It is confined, and connects to this address of the sandbox's own loopback.
    ConnectInSandbox(SocketAddr),
    /// It is confined, and connects to a Unix socket on which no confined process listens.
    ConnectOutOfSandbox(PathBuf),
    /// It tries to write to a read-only mount, at this path as the process sees it.
    WriteReadOnly(PathBuf),
    /// From here on it may change files in a way that tracing cannot follow.
    Untraceable,
    /// It starts a program that needs rights which a traced process cannot gain, such as `sudo`.
    RunPrivileged(PathBuf),
    /// It wants to trace its own children in the same way, which the kernel refuses.
    TraceOthers,
}

/// What is done to one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileAction {
    /// The file is opened for writing, and perhaps created.
    Open,
    /// The file is opened for writing, although its permissions seem to forbid that.
    OpenForbidden,
    Truncate,
    /// A link, a pipe or an empty file is made.
    Create,
    MakeFolder,
    Remove,
    SetMode,
}

/// Something that has happened to an entry of a watched folder, whoever did it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileEvent {
    Created,
    /// A file that was open for writing has been closed.
    Closed,
    AttributesChanged,
    Removed,
    MovedAway,
    MovedHere,
}

/// What [`FileEvents`] has to report.
pub(crate) enum WatchNotice {
    Event(PathBuf, FileEvent),
    /// The kernel's queue was full, so events are missing.
    Overflow,
}

/// Names one watch of [`FileEvents`].
pub(crate) type WatchId = i32;
