//! Coming from another agent, or from another machine.

mod bundles;
mod files;
mod hooks;
mod transcripts;
