//! Shell commands that cannot outlive biu. Each leads a POSIX session of its own, which takes the
//! terminal from it and names all that it starts.

mod family;
mod launch;
mod piped;
mod reaper;
mod running;
#[cfg(target_os = "linux")]
mod vfork;
mod watcher;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::SessionId;
use family::Family;
pub(crate) use launch::{Launch, shell};
pub(crate) use piped::{Piped, Pipes};
use reaper::Reaper;
pub(crate) use running::{End, Running};
use tokio::net::unix::pipe;
use watcher::Watcher;

use crate::{Environment, lock};

#[derive(Clone)]
pub(crate) struct Supervisor(Arc<Mutex<Supervised>>);

struct Supervised {
    log_folder: PathBuf,
    /// The log beside which the watcher is to leave its note.
    noted_log: Option<SessionId>,
    families: Vec<Family>,
    /// Started with the first command.
    watcher: Option<Watcher>,
}

/// An empty file whose mtime says when the commands of a session that died had ended.
pub(crate) fn end_note(log: &Path) -> PathBuf {
    log.with_extension("ended")
}

impl Supervisor {
    pub(crate) fn new(log_folder: PathBuf) -> Self {
        let supervised =
            Supervised { log_folder, noted_log: None, families: Vec::new(), watcher: None };
        Self(Arc::new(Mutex::new(supervised)))
    }

    /// Says for which log, if any, an [`end_note`] is wanted should biu die.
    pub(crate) fn note_end_in(&self, log: Option<&SessionId>) {
        let mut supervised = lock(&self.0);
        supervised.noted_log = log.cloned();
        if log.is_some() {
            // Without a watcher, no command starts either.
            let _ = supervised.watcher();
        }
        supervised.tell_watcher();
    }

    pub(crate) fn spawn(&self, env: &Environment, mut launch: Launch) -> io::Result<Running> {
        // `Command` would put other words in its place.
        if launch.arguments.iter().any(|argument| argument.as_encoded_bytes().contains(&0)) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it has a NUL character"));
        }
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = env.command(&launch.program);
        command.args(launch.arguments.drain(..)).envs(launch.variables.drain(..));
        let input =
            launch.input.take().map_or_else(|| File::open("/dev/null").map(Into::into), Ok)?;
        let streams =
            [input, writer.try_clone()?.into(), launch.errors.take().unwrap_or(writer.into())];
        let reaper = Reaper::start()?;
        let ((), family) =
            self.start(|watcher| Ok(((), Family(watcher.spawn_with(command, streams)?))))?;
        Ok(Running::new(self.clone(), reaper.wait_for(family.0), family, output, launch))
    }

    fn start<T>(
        &self,
        spawn: impl FnOnce(&Watcher) -> io::Result<(T, Family)>,
    ) -> io::Result<(T, Family)> {
        let mut supervised = lock(&self.0);
        let started = spawn(supervised.watcher()?);
        supervised.families.extend(started.as_ref().map(|(_, family)| *family));
        supervised.tell_watcher();
        started
    }

    /// Whether a command, or something that one started, may still be running.
    pub(crate) fn is_busy(&self) -> bool {
        lock(&self.0).families.iter().any(|family| family.is_alive())
    }

    /// Stops all that commands have left running.
    pub(crate) async fn stop_all(&self) {
        let families = lock(&self.0).families.clone();
        futures::future::join_all(families.iter().map(|family| family.stop())).await;
        families.into_iter().for_each(|family| self.forget(family));
    }

    /// An empty family's id can be given to a stranger, so it must not be signalled later.
    fn forget(&self, family: Family) {
        let mut supervised = lock(&self.0);
        supervised.families.retain(|other| *other != family);
        supervised.tell_watcher();
    }
}

impl Supervised {
    fn watcher(&mut self) -> io::Result<&mut Watcher> {
        let watcher = match self.watcher.take_if(Watcher::is_alive) {
            Some(watcher) => watcher,
            None => Watcher::start(&self.log_folder)?,
        };
        Ok(self.watcher.insert(watcher))
    }

    fn tell_watcher(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.watch_only(&self.families, self.noted_log.as_ref());
        }
    }
}
