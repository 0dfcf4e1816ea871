//! Shell commands that cannot outlive biu. Each leads a POSIX session of its own, which takes the
//! terminal from it and names all that it starts.

mod family;
mod running;
mod watcher;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use family::Family;
pub(crate) use running::{End, Running};
use tempfile::TempPath;
use tokio::net::unix::pipe;
use watcher::Watcher;

use crate::{Environment, lock};

/// Linux takes no argument of 128 KiB, which a here-document can reach.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// Whatever would wait for a person fails or goes on at once.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
];

#[derive(Clone, Default)]
pub(crate) struct Supervisor(Arc<Mutex<Supervised>>);

#[derive(Default)]
struct Supervised {
    families: Vec<Family>,
    /// Started with the first command.
    watcher: Option<Watcher>,
}

impl Supervisor {
    /// Starts `script` with no input, and with both its outputs on one pipe.
    pub(crate) fn spawn(&self, env: &Environment, script: &str) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let long_script = (script.len() > MAX_ARGUMENT_BYTES).then(|| saved(script)).transpose()?;
        let mut command = env.command(&shell(env));
        match &long_script {
            Some(file) => command.arg(file),
            None => command.args(["-c", "--", script]),
        };
        command.envs(UNATTENDED).stdout(writer.try_clone()?).stderr(writer);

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
        Ok(Running::new(self.clone(), child, family, output, long_script))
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

fn saved(script: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix("biu-command-").tempfile()?;
    file.write_all(script.as_bytes())?;
    Ok(file.into_temp_path())
}

pub(crate) fn shell(env: &Environment) -> PathBuf {
    let usual = || Some(PathBuf::from("/bin/bash")).filter(|path| path.is_file());
    env.find_program("bash").or_else(usual).unwrap_or_else(|| "/bin/sh".into())
}
