//! Runs commands so that they cannot outlive biu. Each command leads a POSIX session of its own.
//! That detaches it from the terminal, and lets biu find all processes that it starts.
//!
//! Start at [`Supervisor`], which turns a [`Launch`] into a [`RunningCommand`]. `watcher` stops the
//! commands if biu dies, and `trace` reports what they do to files.

mod family;
mod launch;
mod piped;
mod reaper;
mod running;
pub(crate) mod trace;
#[cfg(native_linux)]
mod vfork;
mod watcher;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::{CallId, SessionId};
use family::Family;
pub(crate) use launch::{Enclosure, Launch, shell};
pub(crate) use piped::{Piped, Pipes};
use reaper::Reaper;
pub(crate) use running::{CommandEnd, RunningCommand};
use tokio::net::unix::pipe;
#[cfg(native_linux)]
pub(crate) use vfork::in_child;
use watcher::Watcher;

use super::{Environment, lock};

/// Starts a session's commands, and keeps track of them until their last process has ended.
#[derive(Clone)]
pub(crate) struct Supervisor(Arc<Mutex<Supervised>>);

struct Supervised {
    log_folder: PathBuf,
    /// The log beside which the watcher leaves an [`end_note`] if biu dies.
    noted_log: Option<SessionId>,
    /// The families that may still be running, each with the tool call that started it, if any.
    families: Vec<(Family, Option<CallId>)>,
    /// The watcher is started with the first command.
    watcher: Option<Watcher>,
}

/// Returns the path of an empty file that the watcher leaves if biu dies. Its mtime says when the
/// session's commands had ended.
pub(crate) fn end_note(log: &Path) -> PathBuf {
    log.with_extension("ended")
}

impl Supervisor {
    pub(crate) fn new(log_folder: PathBuf) -> Self {
        let supervised =
            Supervised { log_folder, noted_log: None, families: Vec::new(), watcher: None };
        Self(Arc::new(Mutex::new(supervised)))
    }

    /// Asks for an [`end_note`] beside that log, should biu die.
    pub(crate) fn note_end_in(&self, log: &SessionId) {
        lock(&self.0).noted_log = Some(log.clone());
    }

    /// Ends supervision for a conversation that closes normally, once its commands have been
    /// stopped. It returns when all tracers have been dropped, and leaves any traced daemon to the
    /// watcher.
    pub(crate) fn release(&self) {
        let mut supervised = lock(&self.0);
        supervised.noted_log = None;
        supervised.tell_watcher();
        let watcher = supervised.watcher.take_if(|watcher| watcher.has_traced());
        drop(supervised);
        if let Some(watcher) = watcher {
            watcher.release();
        }
    }

    pub(crate) fn spawn(
        &self,
        env: &Environment,
        mut launch: Launch,
    ) -> io::Result<RunningCommand> {
        // `Command` would replace an argument that has a NUL with a placeholder text.
        if launch.arguments.iter().any(|argument| argument.as_encoded_bytes().contains(&0)) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it has a NUL character"));
        }
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = env.command(&launch.program);
        for name in &launch.withheld {
            command.env_remove(name);
        }
        command.args(launch.arguments.drain(..)).envs(launch.variables.drain(..));
        let input = match launch.input.take() {
            Some(input) => input,
            None => File::open("/dev/null")?.into(),
        };
        let streams =
            [input, writer.try_clone()?.into(), launch.errors.take().unwrap_or(writer.into())];
        let reaper = Reaper::start()?;
        let tracer =
            launch.tracer.take().map(|tracer| trace::screened(tracer, launch.screen.take()));
        let enclosure = launch.enclosure.take();
        let ((), family) = self.start(launch.call.take(), |watcher| {
            let leader = watcher.spawn_with(command, streams, tracer, enclosure)?;
            Ok(((), Family(leader)))
        })?;
        Ok(RunningCommand::new(self.clone(), reaper.wait_for(family.0), family, output, launch))
    }

    /// Runs `spawn` under the lock, and registers the family that it starts.
    fn start<T>(
        &self,
        call: Option<CallId>,
        spawn: impl FnOnce(&mut Watcher) -> io::Result<(T, Family)>,
    ) -> io::Result<(T, Family)> {
        let mut supervised = lock(&self.0);
        supervised.watcher()?;
        // The watcher must know of the log before the command can change anything.
        supervised.tell_watcher();
        let started = spawn(supervised.watcher()?);
        if let Ok((_, family)) = &started {
            supervised.families.push((*family, call));
        }
        supervised.tell_watcher();
        started
    }

    /// Returns the tool calls that still have a running process.
    pub(crate) fn running_calls(&self) -> Vec<CallId> {
        let families = lock(&self.0).families.clone();
        let mut calls = Vec::new();
        for (family, call) in families {
            if let Some(call) = call
                && family.is_alive()
            {
                calls.push(call);
            }
        }
        calls
    }

    /// Stops all that commands have left running.
    pub(crate) async fn stop_all(&self) {
        self.stop_where(|_| true).await
    }

    /// Stops what these calls have left running.
    pub(crate) async fn stop_calls(&self, calls: &[CallId]) {
        self.stop_where(|call| call.is_some_and(|call| calls.contains(call))).await
    }

    async fn stop_where(&self, is_chosen: impl Fn(Option<&CallId>) -> bool) {
        let mut families = lock(&self.0).families.clone();
        families.retain(|(_, call)| is_chosen(call.as_ref()));
        futures::future::join_all(families.iter().map(|(family, _)| family.stop())).await;
        for (family, _) in families {
            self.forget(family);
        }
    }

    /// Stops tracking a family that has ended. The system can give its id to an unrelated process,
    /// so it must not be signalled later.
    fn forget(&self, family: Family) {
        let mut supervised = lock(&self.0);
        supervised.families.retain(|(other, _)| *other != family);
        supervised.tell_watcher();
    }
}

impl Supervised {
    /// Returns the watcher, after starting it if it is not running.
    fn watcher(&mut self) -> io::Result<&mut Watcher> {
        let watcher = match self.watcher.take() {
            Some(watcher) => self.watcher.insert(watcher),
            None => self.watcher.insert(Watcher::start(&self.log_folder)?),
        };
        watcher.revive(&self.log_folder)?;
        Ok(watcher)
    }

    fn tell_watcher(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            let families = self.families.iter().map(|(family, _)| *family);
            watcher.watch_only(families, self.noted_log.as_ref());
        }
    }
}
