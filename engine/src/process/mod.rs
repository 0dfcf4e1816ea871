//! Shell commands that cannot outlive biu. Each leads a POSIX session of its own, which takes the
//! terminal from it and names all that it starts.

mod family;
mod launch;
mod running;
mod watcher;

use std::io;
use std::sync::{Arc, Mutex};

use family::Family;
pub(crate) use launch::{Launch, shell};
pub(crate) use running::{End, Running};
use tokio::net::unix::pipe;
use watcher::Watcher;

use crate::{Environment, lock};

#[derive(Clone, Default)]
pub(crate) struct Supervisor(Arc<Mutex<Supervised>>);

#[derive(Default)]
struct Supervised {
    families: Vec<Family>,
    /// Started with the first command.
    watcher: Option<Watcher>,
}

impl Supervisor {
    pub(crate) fn spawn(&self, env: &Environment, mut launch: Launch) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = env.command(&launch.program);
        command.args(launch.arguments.drain(..)).envs(launch.variables.drain(..));
        command.stdout(writer.try_clone()?).stderr(launch.errors.take().unwrap_or(writer.into()));
        if let Some(input) = launch.input.take() {
            command.stdin(input);
        }

        let mut supervised = lock(&self.0);
        let watcher = match supervised.watcher.take_if(Watcher::is_alive) {
            Some(watcher) => watcher,
            None => Watcher::start()?,
        };
        let child = supervised.watcher.insert(watcher).spawn_watched(command);
        let family = child.as_ref().ok().and_then(Family::led_by);
        supervised.families.extend(family);
        supervised.tell_watcher();
        let (child, family) = (child?, family.ok_or(io::ErrorKind::NotFound)?);
        Ok(Running::new(self.clone(), child, family, output, launch))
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
    fn tell_watcher(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.watch_only(&self.families);
        }
    }
}
