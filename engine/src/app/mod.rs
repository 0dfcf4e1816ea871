//! The top layer: the product around a session. It has the slash commands, logging in, the first-run
//! set-up, `biu doctor`, updates, telemetry, and the commands that look at stored sessions.
//!
//! Start at `open`, which puts a session together, or at `commands` for the slash commands.

pub(crate) mod account;
pub(crate) mod archive;
pub(crate) mod commands;
pub(crate) mod diagnosis;
pub(crate) mod first_run;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub(crate) mod host;
pub(crate) mod open;
pub(crate) mod playback;
pub(crate) mod upkeep;
mod welcome;
