//! A small shell that holds one end of a pipe, and ends biu's commands when the other end closes.
//! That works even for `kill -9`, and unlike a parent-death signal it reaches grandchildren.
//! Afterwards it keeps any traced daemon working.

use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use biu_events::SessionId;
use rustix::process::Pid;
use tokio::process::{Child, Command};

use super::trace::{ANSWER_ORPHANS_FLAG, Tracer, Traces};
use super::{Enclosure, Family};

pub(super) struct Watcher {
    child: Child,
    pipe: PipeWriter,
    traces: Traces,
    has_traced: bool,
}

impl Watcher {
    pub(super) fn start(log_folder: &Path) -> io::Result<Self> {
        let traces = Traces::new()?;
        let (child, pipe) = start_shell(log_folder, &traces)?;
        Ok(Self { child, pipe, traces, has_traced: false })
    }

    /// Starts the shell again, if somebody has killed it.
    pub(super) fn revive(&mut self, log_folder: &Path) -> io::Result<()> {
        if !matches!(self.child.try_wait(), Ok(None)) {
            (self.child, self.pipe) = start_shell(log_folder, &self.traces)?;
        }
        Ok(())
    }

    pub(super) fn has_traced(&self) -> bool {
        self.has_traced
    }

    /// Stops tracing. The shell takes over any traced process that is left.
    pub(super) fn release(mut self) {
        let has_orphans = self.traces.stop();
        if !has_orphans {
            let _ = self.pipe.write_all(b"@\n");
        }
    }

    /// Starts `command` in a POSIX session of its own, which the watcher knows of.
    #[expect(unsafe_code, reason = "only pre_exec can start a session")]
    pub(super) fn spawn_watched(&self, mut command: Command) -> io::Result<Child> {
        // SAFETY: the announcement makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(self.announcement()?) }.spawn()
    }

    /// Like [`Self::spawn_watched`], but quicker, and the command can be traced. `streams` are its
    /// standard input, output and error. The caller must reap it.
    #[expect(unsafe_code, reason = "the announcement runs in the child")]
    pub(super) fn spawn_with(
        &mut self,
        command: Command,
        streams: [OwnedFd; 3],
        tracer: Option<Box<dyn Tracer>>,
        enclosure: Option<Arc<dyn Enclosure>>,
    ) -> io::Result<Pid> {
        let mut announce = self.announcement()?;
        let mut install_filter = None;
        if let Some(tracer) = tracer {
            self.has_traced = true;
            self.pipe.write_all(format!("@ {ANSWER_ORPHANS_FLAG}\n").as_bytes())?;
            install_filter =
                Some(self.traces.begin(tracer, enclosure.as_ref().map(|it| it.view_id()))?);
        }
        let to_enter = enclosure.clone();
        let prepare = move || {
            match &to_enter {
                // In its own namespace the child has another id, which must not reach the watcher. The
                // enclosure itself ends its processes when biu dies.
                Some(enclosure) => {
                    rustix::process::setsid()?;
                    enclosure.enter(install_filter.is_some())?;
                }
                None => announce()?,
            }
            if let Some(install) = &mut install_filter {
                install()?;
            }
            Ok(())
        };
        #[cfg(native_linux)]
        // SAFETY: `prepare` makes only system calls, and neither allocates nor takes a lock.
        return unsafe {
            super::vfork::spawn(command.into_std(), streams, enclosure.as_deref(), prepare)
        };
        #[cfg(not(native_linux))]
        {
            use std::os::unix::process::CommandExt;
            let mut command = command.into_std();
            let [input, output, errors] = streams;
            command.stdin(input).stdout(output).stderr(errors);
            // SAFETY: as above.
            Ok(Pid::from_child(&unsafe { command.pre_exec(prepare) }.spawn()?))
        }
    }

    /// Returns the function with which a child starts its POSIX session and reports it to the
    /// watcher. The child runs it before its program, so there is no moment at which biu's death
    /// would leave it unwatched.
    fn announcement(&self) -> io::Result<impl FnMut() -> io::Result<()> + use<>> {
        let mut pipe = self.pipe.try_clone()?;
        Ok(move || {
            let session = rustix::process::setsid()?.as_raw_pid();
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "+ {session}")?;
            pipe.write_all(&line.get_ref()[..line.position() as usize])
        })
    }

    /// Replaces the watcher's list of families, and the log beside which it leaves its note.
    /// `watcher.sh` reads these lines.
    pub(super) fn watch_only(
        &mut self,
        families: impl Iterator<Item = Family>,
        noted_log: Option<&SessionId>,
    ) {
        let ids: String = families.map(|family| format!(" {family}")).collect();
        let log = noted_log.map_or("", SessionId::as_str);
        // A watcher that has died is replaced at the next command.
        let _ = self.pipe.write_all(format!("={ids}\n! {log}\n").as_bytes());
    }
}

fn start_shell(log_folder: &Path, traces: &Traces) -> io::Result<(Child, PipeWriter)> {
    let (reader, pipe) = io::pipe()?;
    let [mailbox, binary] = traces.for_watcher()?;
    let child = Command::new("/bin/sh")
        .args(["-c", include_str!("watcher.sh"), "biu-watcher"])
        .arg(log_folder)
        .env_clear()
        .current_dir("/")
        .stdin(reader)
        .stdout(mailbox)
        .stderr(binary)
        // A signal to biu's whole process group must not reach the watcher.
        .process_group(0)
        .spawn()?;
    Ok((child, pipe))
}
