//! Tracing with a seccomp filter whose listener is biu. See `seccomp_unotify(2)`.
//!
//! `filter` says which calls stop, `listener` receives and answers them, and `calls` reads what each
//! one means. `orphans` keeps processes working that outlive biu.

mod caller;
mod calls;
mod file_events;
mod filter;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod listener;
mod orphans;
mod peers;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::thread::JoinHandle;

use calls::Decoder;
pub(crate) use file_events::{FileEvents, file_clock, is_open_for_writing};
use filter::Filter;
#[cfg(any(test, fuzzing))]
pub(crate) use fuzzing::fuzz_traced_path;
use listener::Listener;
pub(crate) use listener::{HeldCall, ReleasedCall};
pub use orphans::answer_orphans;
use orphans::{Mailbox, receive_descriptors, send_descriptors, socket_pair};
use peers::OwnSockets;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Tracer;

const SETUID_OR_SETGID: u32 = 0o6000;
/// These programs are setgid, but do their job without it. `utempter`, which tmux runs, only
/// updates the list of logins.
const FINE_WITHOUT_PRIVILEGES: [&str; 2] = ["utempter", "ssh-agent"];

/// Whether commands can be traced here. The error says why not.
pub(crate) fn support() -> Result<(), &'static str> {
    Filter::get().map(drop)
}

/// Whether a traced command would start this program without rights that it otherwise gets.
pub(crate) fn needs_privileges(program: &Path) -> bool {
    if !Filter::get().is_ok_and(|filter| filter.drops_privileges) {
        return false;
    }
    let Ok(metadata) = program.metadata() else { return false };
    if !metadata.is_file() || FINE_WITHOUT_PRIVILEGES.iter().any(|name| program.ends_with(name)) {
        return false;
    }
    let has_capabilities = matches!(xattr::get_deref(program, "security.capability"), Ok(Some(_)));
    // Every snap's command is a link to `snap`, which starts a privileged helper.
    let is_snap = program.canonicalize().is_ok_and(|real| real.ends_with("bin/snap"));
    metadata.mode() & SETUID_OR_SETGID != 0 || has_capabilities || is_snap
}

/// The traced commands of one session. Dropping it ends their threads.
pub(in crate::system::process) struct Traces {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// The writing end of [`Shared::stop`]. Dropping it tells the threads to stop.
    running: PipeWriter,
}

struct Shared {
    mailbox: Mailbox,
    own_sockets: OwnSockets,
    /// This pipe reaches its end when the threads are to stop.
    stop: PipeReader,
}

impl Traces {
    pub(in crate::system::process) fn new() -> io::Result<Self> {
        let (stop, writer) = io::pipe()?;
        let shared = Shared { mailbox: Mailbox::new()?, own_sockets: OwnSockets::default(), stop };
        Ok(Self { shared: Arc::new(shared), threads: Vec::new(), running: writer })
    }

    /// Returns the watcher's output and error streams: the mailbox, and biu's binary. With these it
    /// can run [`answer_orphans`], because an open binary can be run even after an upgrade has
    /// replaced it.
    pub(in crate::system::process) fn for_watcher(&self) -> io::Result<[Stdio; 2]> {
        let binary = std::fs::File::open("/proc/self/exe").map_or(Stdio::null(), Stdio::from);
        Ok([self.shared.mailbox.reading_end()?.into(), binary])
    }

    /// Returns when every tracer has been dropped, and says whether any traced process is left.
    pub(in crate::system::process) fn stop(self) -> bool {
        drop(self.running);
        for thread in self.threads {
            let _ = thread.join();
        }
        !self.shared.mailbox.is_empty()
    }

    /// Starts the thread for one command, and returns the function that the child must run before
    /// its program. That function makes only system calls: it neither allocates nor takes a lock.
    /// `view_id` names the sandbox's mount namespace, if the command is confined.
    pub(in crate::system::process) fn begin(
        &mut self,
        tracer: Box<dyn Tracer>,
        view_id: Option<u64>,
    ) -> io::Result<impl FnMut() -> io::Result<()> + use<>> {
        let filter = Filter::get().map_err(io::Error::other)?;
        let (from_child, to_parent) = socket_pair()?;
        let shared = self.shared.clone();
        // The thread starts first, because the child's `execve` may already have to wait for it.
        let thread = std::thread::Builder::new()
            .spawn(move || serve(from_child, tracer, view_id, &shared))?;
        self.threads.retain(|earlier| !earlier.is_finished());
        self.threads.push(thread);
        Ok(move || {
            let listener = filter.install()?;
            send_descriptors(&to_parent, &[0], &[listener.as_fd()])
        })
    }
}

/// Passes each call of one command to `tracer`, until its last process has ended.
fn serve(from_child: OwnedFd, mut tracer: Box<dyn Tracer>, view_id: Option<u64>, shared: &Shared) {
    // Nothing arrives from a child that could not install the filter, and its start fails.
    let Ok((_, mut descriptors)) = receive_descriptors(&from_child) else { return };
    let Some(descriptor) = descriptors.pop() else { return };
    drop(from_child);
    let listener = Arc::new(Listener::new(descriptor));
    shared.mailbox.add(&listener);
    let mut decoder = Decoder::new(&shared.own_sockets, view_id);
    loop {
        let mut ready =
            [PollFd::new(&*listener, PollFlags::IN), PollFd::new(&shared.stop, PollFlags::IN)];
        if let Err(Errno::INTR) = poll(&mut ready, None) {
            continue;
        }
        if ready[0].revents().contains(PollFlags::HUP) {
            shared.mailbox.remove(&listener);
            return;
        }
        if !ready[1].revents().is_empty() {
            // The listener stays in the mailbox, for the watcher to take over.
            return;
        }
        // Receiving fails if the caller has been killed in the meantime.
        let Ok(call) = listener.receive() else { continue };
        if listener.note_first_call(&call) {
            shared.mailbox.refresh();
        }
        tracer.note_call();
        if let Some((intent, call)) = decoder.decode(call) {
            tracer.handle(intent, call);
        }
    }
}
