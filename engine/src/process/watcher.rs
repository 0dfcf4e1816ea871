//! A small shell that holds one end of a pipe, and ends biu's commands when the other end closes.
//! That works even for `kill -9`, and unlike a parent-death signal it reaches grandchildren.

use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;

use biu_events::SessionId;
use rustix::process::Pid;
use tokio::process::{Child, Command};

use super::Family;

pub(super) struct Watcher {
    child: Child,
    pipe: PipeWriter,
}

impl Watcher {
    pub(super) fn start(log_folder: &Path) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let child = Command::new("/bin/sh")
            .args(["-c", include_str!("watcher.sh"), "biu-watcher"])
            .arg(log_folder)
            .env_clear()
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to biu's whole group must spare it.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, pipe })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[expect(unsafe_code, reason = "only pre_exec can start a session")]
    pub(super) fn spawn_watched(&self, mut command: Command) -> io::Result<Child> {
        // SAFETY: the announcement makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(self.announcement()?) }.spawn()
    }

    /// The same, and quicker, for a command that is given its three streams. The caller reaps it.
    #[expect(unsafe_code, reason = "the announcement runs in the child")]
    pub(super) fn spawn_with(&self, command: Command, streams: [OwnedFd; 3]) -> io::Result<Pid> {
        #[cfg(target_os = "linux")]
        // SAFETY: as above.
        return unsafe { super::vfork::spawn(command.into_std(), streams, self.announcement()?) };
        #[cfg(not(target_os = "linux"))]
        {
            use std::os::unix::process::CommandExt;
            let (mut command, [input, output, errors]) = (command.into_std(), streams);
            command.stdin(input).stdout(output).stderr(errors);
            // SAFETY: as above.
            Ok(Pid::from_child(&unsafe { command.pre_exec(self.announcement()?) }.spawn()?))
        }
    }

    /// A child announces itself before it runs anything, so there is no moment at which biu's
    /// death would leave it unwatched.
    fn announcement(&self) -> io::Result<impl FnMut() -> io::Result<()> + use<>> {
        let mut pipe = self.pipe.try_clone()?;
        Ok(move || {
            let session = rustix::process::setsid()?.as_raw_pid();
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "+ {session}")?;
            pipe.write_all(&line.get_ref()[..line.position() as usize])
        })
    }

    pub(super) fn watch_only(&mut self, families: &[Family], noted_log: Option<&SessionId>) {
        let ids: String = families.iter().map(|family| format!(" {family}")).collect();
        let log = noted_log.map_or("", SessionId::as_str);
        // A watcher that has died is replaced at the next command.
        let _ = self.pipe.write_all(format!("={ids}\n! {log}\n").as_bytes());
    }
}
