//! Enforcing a sandbox policy, with a backend for each operating system.
//!
//! Start at [`SandboxPolicy`], which says what a command may do where. A `Backend` lives as long as
//! the session's sandbox does, and [`Folders`] are the places that only that sandbox writes to.

mod folders;
#[cfg(native_linux)]
mod linux;
mod policy;
#[cfg(any(test, not(native_linux)))]
mod seatbelt;

pub(crate) use folders::Folders;
#[cfg(native_linux)]
pub(crate) use linux::{Backend, users_sockets};
pub(crate) use policy::{Network, Rights, SandboxPolicy};
#[cfg(not(native_linux))]
pub(crate) use seatbelt::{Backend, users_sockets};

pub(crate) const BACKEND_NAME: &str =
    if cfg!(native_linux) { "bubblewrap and seccomp" } else { "sandbox-exec" };
/// Whether the sandbox can show other folders and files than those that really lie at a path.
pub(crate) const HAS_OWN_MOUNTS: bool = cfg!(native_linux);
