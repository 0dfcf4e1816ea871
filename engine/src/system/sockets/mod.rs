//! TCP sockets: which ones listen on a port, whose a connection is, and joining two connections.

#[cfg(native_linux)]
mod linux;
mod relay;

use std::net::SocketAddr;

#[cfg(native_linux)]
pub(crate) use linux::{listeners_in, listeners_on, open_table};
pub(crate) use relay::{copy_all, relay};

/// Returns whether the user who runs biu owns the connection from `peer` to `server`. It returns `None`
/// if the system cannot say, as for a peer on another machine.
#[cfg(native_linux)]
pub fn is_own_connection(peer: SocketAddr, server: SocketAddr) -> Option<bool> {
    Some(linux::owner_of(peer, server)? == rustix::process::geteuid().as_raw())
}

/// Returns `None`, because only Linux says whose a connection is.
#[cfg(not(native_linux))]
pub fn is_own_connection(_peer: SocketAddr, _server: SocketAddr) -> Option<bool> {
    None
}

/// Returns whether a server listens on this port of the user's machine. It makes no connection.
#[cfg(native_linux)]
pub(crate) fn is_served(port: u16) -> bool {
    listeners_on(port).is_ok_and(|listeners| !listeners.is_empty())
}

/// Returns whether a server listens on this port of the user's machine. It makes no connection.
#[cfg(not(native_linux))]
pub(crate) fn is_served(port: u16) -> bool {
    std::net::TcpListener::bind(("127.0.0.1", port)).is_err()
}

/// Returns the name of the program that listens on this port, if it is one of the user's.
#[cfg(native_linux)]
pub(crate) fn program_on(port: u16) -> Option<String> {
    let socket = format!("socket:[{}]", listeners_on(port).ok()?.first()?);
    for process in std::fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path()) {
        let mut descriptors = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        if descriptors.any(|it| it.path().read_link().is_ok_and(|target| target == *socket)) {
            return Some(std::fs::read_to_string(process.join("comm")).ok()?.trim().to_owned());
        }
    }
    None
}

/// Returns `None`, because only Linux says whose a socket is.
#[cfg(not(native_linux))]
pub(crate) fn program_on(_port: u16) -> Option<String> {
    None
}
