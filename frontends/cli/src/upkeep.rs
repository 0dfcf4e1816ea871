//! `biu upgrade`, and the switches of telemetry and the update check.

use biu_events::Refusal;
use biu_headless::{Exit, Headless};
use clap::Subcommand;

use crate::args::Args;

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) async fn run(&self, _args: &Args, _headless: Headless) -> Result<Exit, Refusal> {
        match *self {}
    }
}

/// Under `biu config`.
#[derive(Subcommand)]
pub(crate) enum Switch {}

impl Switch {
    pub(crate) async fn run(&self, _args: &Args, _headless: Headless) -> Result<Exit, Refusal> {
        match *self {}
    }
}
