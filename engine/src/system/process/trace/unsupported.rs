//! Other systems have no way to trace a command without privileges, so biu always scans there.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use rustix::process::Pid;

use super::{Tracer, WatchId, WatchNotice};

pub(crate) fn support() -> Result<(), &'static str> {
    Err("only Linux can trace commands")
}

pub(crate) fn needs_privileges(_program: &Path) -> bool {
    false
}

pub(crate) fn is_open_for_writing(_file: &Path) -> Option<bool> {
    None
}

pub(crate) fn file_clock() -> SystemTime {
    SystemTime::now()
}

/// No path is ever traced here.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_traced_path(_input: &[u8], _scratch: &Path) {}

pub fn answer_orphans(_mailbox: std::os::fd::BorrowedFd) {}

pub(in crate::system::process) struct Traces;

impl Traces {
    pub(in crate::system::process) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(in crate::system::process) fn for_watcher(&self) -> io::Result<[Stdio; 2]> {
        Ok([Stdio::null(), Stdio::null()])
    }

    pub(in crate::system::process) fn stop(self) -> bool {
        false
    }

    pub(in crate::system::process) fn begin(
        &mut self,
        _tracer: Box<dyn Tracer>,
        _view_id: Option<u64>,
    ) -> io::Result<fn() -> io::Result<()>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub(crate) struct HeldCall(Infallible);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ReleasedCall;

impl ReleasedCall {
    pub(crate) fn has_returned(&self) -> bool {
        true
    }
}

impl HeldCall {
    pub(crate) fn once_released(&self) -> ReleasedCall {
        ReleasedCall
    }

    pub(crate) fn session(&self) -> Option<Pid> {
        match self.0 {}
    }

    pub(crate) fn skip(self) {
        match self.0 {}
    }

    pub(crate) fn refuse(self, _cause: &io::Error) {
        match self.0 {}
    }
}

pub(crate) struct FileEvents(Infallible);

impl FileEvents {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn watch(&mut self, _path: &Path) -> Option<WatchId> {
        match self.0 {}
    }

    pub(crate) fn unwatch(&mut self, _id: WatchId) {
        match self.0 {}
    }

    pub(crate) fn take(&mut self) -> Vec<WatchNotice> {
        match self.0 {}
    }

    pub(crate) fn wake(&self) {
        match self.0 {}
    }

    pub(crate) fn waiter(&self) -> io::Result<fn(Duration)> {
        match self.0 {}
    }
}
