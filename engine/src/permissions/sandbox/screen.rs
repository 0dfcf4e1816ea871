//! Looks at the calls of a confined command before undo does.
//!
//! The mounts and namespaces are the defence. The screen adds what they cannot express, and learns
//! exactly what they stop, so that the model can be told.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::guard::Guard;
use super::hosts::Standing;
use super::network::Gateway;
use super::obstacles::Obstacle;
use super::ports::{Accepting, PROXY_ADDRESS};
use super::questions::Need;
use super::running::Running;
use crate::git::ConfigChange;
use crate::system::lock;
use crate::system::process::trace::{FileAction, HeldCall, Intent, Screen};
use crate::system::sandbox::Rights;

/// pnpm and uv fill these folders with hard links into a store that all the user's projects share, and
/// a local clone shares git's objects in the same way.
const LINKED_FOLDERS: [&str; 3] = ["node_modules", "site-packages", ".git"];
const DNS_PORT: u16 = 53;
const AGENT_SETTINGS: [&str; 3] = [".biumind", ".claude", ".mcp.json"];
/// Nobody starts an agent in one of these folders, and packages bring their authors' settings along.
const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "target", "vendor"];
/// The user must be able to read all of a change to git's config in the prompt.
const MAX_SHOWN_CHANGE_BYTES: usize = 140;

pub(super) struct CallScreen {
    pub(super) guard: Arc<Guard>,
    pub(super) gateway: Arc<Gateway>,
    pub(super) running: Arc<Running>,
    pub(super) runtime: Handle,
    /// The screen lives until the command's last daemon has ended, and so keeps the proxy open for it.
    pub(super) _proxy: Option<Arc<Accepting>>,
}

impl Screen for CallScreen {
    fn note_call(&mut self) {
        self.guard.note_call();
    }

    fn screen(&mut self, intent: &Intent, call: HeldCall) -> Option<HeldCall> {
        match intent {
            Intent::Change(FileAction::Open | FileAction::Truncate, path) if is_shared(path) => {
                self.refuse(call, Obstacle::SharedFile(path.clone()), libc::EPERM)
            }
            Intent::Change(FileAction::Remove, path) => self.change(path, call),
            Intent::Change(_, path) | Intent::Link { to: path, .. } => self.write(path, call),
            Intent::Rename { from, to, .. } if is_git_config_update(from, to, &self.guard) => {
                self.update_git_config(from, to, call)
            }
            Intent::Rename { from, to, .. } => {
                self.change(from, call).and_then(|call| self.write(to, call))
            }
            Intent::WriteReadOnly(path) => {
                self.guard.note(Obstacle::ReadOnly(path.clone()));
                None
            }
            Intent::ConnectInSandbox(address) => {
                self.connect(*address, call);
                None
            }
            Intent::ConnectOutOfSandbox(socket) => {
                self.refuse(call, Obstacle::Socket(socket.clone()), libc::ECONNREFUSED)
            }
            // No confined program can gain privileges, so running it untraced would not help.
            Intent::RunPrivileged(program) => {
                self.guard.note(Obstacle::Privileges(program.clone()));
                None
            }
            _ => Some(call),
        }
    }
}

impl CallScreen {
    fn change(&self, path: &Path, call: HeldCall) -> Option<HeldCall> {
        if self.guard.may_write(path) {
            return Some(call);
        }
        self.refuse(call, Obstacle::ReadOnly(path.to_owned()), libc::EROFS)
    }

    /// Works like [`Self::change`], for a call that gives `path` new contents.
    fn write(&self, path: &Path, call: HeldCall) -> Option<HeldCall> {
        let call = self.change(path, call)?;
        if is_settings_in_subfolder(path, &self.guard)
            && !self.gateway.asker.permits(Need::AgentSettings(path.to_owned()), Standing::Unknown)
        {
            call.refuse(&io::Error::from_raw_os_error(libc::EROFS));
            return None;
        }
        Some(call)
    }

    fn refuse(&self, call: HeldCall, obstacle: Obstacle, errno: i32) -> Option<HeldCall> {
        self.guard.note(obstacle);
        call.refuse(&io::Error::from_raw_os_error(errno));
        None
    }

    /// Git's config is read-only, yet ordinary work changes it, as when a branch gets an upstream. Git
    /// writes the new text to a lock file first, so biu can check it, ask if need be, and make the change.
    fn update_git_config(
        &self,
        lock_file: &Path,
        config: &Path,
        call: HeldCall,
    ) -> Option<HeldCall> {
        let Ok(change) = ConfigChange::read(lock_file, config) else {
            return self.change(config, call);
        };
        let is_permitted = match change.hazards().map(|hazards| hazards.join(" and ")) {
            Some(hazards) if hazards.is_empty() => true,
            Some(hazards) if hazards.len() <= MAX_SHOWN_CHANGE_BYTES => {
                self.gateway.asker.permits(Need::GitConfig(hazards), Standing::Unknown)
            }
            _ => return self.change(config, call),
        };
        if !is_permitted {
            call.refuse(&io::Error::from_raw_os_error(libc::EROFS));
            return None;
        }
        for guard in self.running.live_guards() {
            guard.expect(config);
        }
        match change.apply() {
            Ok(()) => call.skip(),
            Err(cause) => call.refuse(&cause),
        }
        None
    }

    /// Holds a connection to a port on which only the user's machine has a server, until that is decided.
    fn connect(&self, address: SocketAddr, call: HeldCall) {
        let port = address.port();
        let Running { backend, ports, .. } = &*self.running;
        if address.ip() == PROXY_ADDRESS
            || port == DNS_PORT
            || !lock(ports).is_users_service(backend, port)
        {
            return;
        }
        let (gateway, running, runtime) =
            (self.gateway.clone(), self.running.clone(), self.runtime.clone());
        // The command's other processes must not wait for the user too. Without the thread, the call goes
        // on, and finds no server.
        let _ = std::thread::Builder::new().spawn(move || {
            let _held_until_decided = call;
            if gateway.permits_service("localhost", port) {
                lock(&running.ports).open_service(&running.backend, port, &runtime);
            }
        });
    }
}

/// Returns whether writing to this file would also change one outside the project.
fn is_shared(path: &Path) -> bool {
    path.iter().any(|name| LINKED_FOLDERS.iter().any(|folder| name == *folder))
        && fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.nlink() > 1)
}

/// Returns whether biu would load settings from `path` if it were started in a subfolder of the project.
fn is_settings_in_subfolder(path: &Path, guard: &Guard) -> bool {
    let Some((area, Rights::Write)) = guard.policy.area_of(path) else { return false };
    let mut folders = path.ancestors().take_while(|folder| *folder != area);
    let has_name = |path: &Path, names: &[&str]| names.iter().any(|name| path.ends_with(name));
    // A repository of its own, such as a fresh clone, must be trusted by itself.
    folders.any(|folder| has_name(folder, &AGENT_SETTINGS))
        && !folders.any(|it| has_name(it, &DEPENDENCY_FOLDERS) || it.join(".git").exists())
}

fn is_git_config_update(from: &Path, to: &Path, guard: &Guard) -> bool {
    (to.ends_with("config") || to.ends_with("config.worktree"))
        && *from == to.with_added_extension("lock")
        && to.with_file_name("HEAD").exists()
        && guard.policy.areas.get(to) == Some(&Rights::Read)
        && guard.may_write(from)
}
