//! `biu auth`.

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
