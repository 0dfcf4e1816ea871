//! The lowest layer: processes, files, paths, HTTP, OAuth and the keychain. All code that differs by
//! operating system lives here, so no other layer has a `cfg` for one.
//!
//! Start at [`Environment`], which nearly every function is given in place of the process's globals.

pub(crate) mod atomic_file;
pub(crate) mod browser;
mod build;
mod checkout;
mod environment;
pub(crate) mod files;
pub(crate) mod html;
pub(crate) mod http;
pub(crate) mod keychain;
mod moved_folder;
pub(crate) mod oauth;
mod other_agents;
pub(crate) mod paths;
pub(crate) mod pdf;
pub(crate) mod process;
pub(crate) mod proxy;
pub(crate) mod sandbox;
pub(crate) mod secrets;
pub(crate) mod sockets;
mod threads;
mod values;

pub(crate) use biu_events::plumbing::lock;
pub use build::Build;
pub use environment::Environment;
pub(crate) use environment::WORKTREES;
pub(crate) use moved_folder::MovedFolder;
pub(crate) use other_agents::claude_name_of;
pub(crate) use threads::blocking;
pub(crate) use values::{glob, is_listed, nearest, one_or_many, shell_words, switch};
