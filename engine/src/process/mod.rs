//! Shell commands that cannot outlive biu. Each leads a POSIX session of its own, which takes the
//! terminal from it and names all that it starts.

mod family;
mod launch;
mod piped;
mod running;
mod watcher;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::SessionId;
use family::Family;
pub(crate) use launch::{Launch, shell};
pub(crate) use piped::{Piped, Pipes};
pub(crate) use running::{End, Running};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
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
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = env.command(&launch.program);
        command.args(launch.arguments.drain(..)).envs(launch.variables.drain(..));
        command.stdout(writer.try_clone()?).stderr(launch.errors.take().unwrap_or(writer.into()));
        if let Some(input) = launch.input.take() {
            command.stdin(input);
        }
        let (child, family) = self.start(command)?;
        Ok(Running::new(self.clone(), child, family, output, launch))
    }

    fn start(&self, command: Command) -> io::Result<(Child, Family)> {
        let mut supervised = lock(&self.0);
        let child = supervised.watcher()?.spawn_watched(command);
        let family = child.as_ref().ok().and_then(Family::led_by);
        supervised.families.extend(family);
        supervised.tell_watcher();
        Ok((child?, family.ok_or(io::ErrorKind::NotFound)?))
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
