//! Waiting for a child's end, even if nobody wants its status any longer.

use std::io;
use std::sync::{Mutex, mpsc};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::sync::oneshot;

use crate::system::lock;

/// One reaper is kept for the next command, since starting and ending a thread would slow each of them down.
static IDLE: Mutex<Option<Reaper>> = Mutex::new(None);

/// A thread that waits for a child, so that the child does not stay a zombie. The thread ends when this is dropped.
pub(super) struct Reaper(mpsc::Sender<Job>);

struct Job {
    child: Pid,
    status: oneshot::Sender<i32>,
    /// The reaper travels with its job, and becomes the idle one afterwards.
    reaper: Reaper,
}

impl Reaper {
    /// Returns a reaper that is free. Call this before starting the child, so that no child starts that could
    /// not be waited for.
    pub(super) fn start() -> io::Result<Self> {
        if let Some(idle) = lock(&IDLE).take() {
            return Ok(idle);
        }
        let (sender, jobs) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            for Job { child, status, reaper } in jobs {
                let ended = status_of(child);
                *lock(&IDLE) = Some(reaper);
                if let Some(ended) = ended {
                    let _ = status.send(ended);
                }
            }
        })?;
        Ok(Self(sender))
    }

    /// Returns a receiver for the child's exit status. As in a shell, a fatal signal gives 128 plus
    /// its number.
    pub(super) fn wait_for(self, child: Pid) -> oneshot::Receiver<i32> {
        let (status, receiver) = oneshot::channel();
        let jobs = self.0.clone();
        // If the thread has gone, so has the sender of the status.
        let _ = jobs.send(Job { child, status, reaper: self });
        receiver
    }
}

fn status_of(child: Pid) -> Option<i32> {
    let (_, status) = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()??;
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
}
