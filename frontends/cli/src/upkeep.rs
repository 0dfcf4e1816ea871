//! `biu upgrade`, and the switches of telemetry and the update check. Each stands for a slash
//! command.

use biu_events::Refusal;
use biu_headless::{Exit, Headless};
use clap::Subcommand;

use crate::answer;
use crate::args::{Args, word};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Install the latest release
    #[command(visible_alias = "update")]
    Upgrade {
        #[command(subcommand)]
        instead: Option<Upgrade>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Upgrade {
    /// Look for a release, and install nothing
    Check,
    /// Silence the notice about a version
    Skip {
        /// The latest known, if left out
        #[arg(value_name = "VERSION", value_parser = word)]
        release: Option<String>,
    },
}

impl Command {
    pub(crate) async fn run(&self, args: &Args, headless: Headless) -> Result<Exit, Refusal> {
        let Self::Upgrade { instead } = self;
        let typed = match instead {
            None => "/upgrade run".to_owned(),
            Some(Upgrade::Check) => "/upgrade check".to_owned(),
            Some(Upgrade::Skip { release }) => {
                format!("/upgrade check skip {}", release.as_deref().unwrap_or_default())
            }
        };
        answer(args, headless, || Ok(typed)).await
    }
}

/// Under `biu config`.
#[derive(Subcommand)]
pub(crate) enum Switch {
    /// Show or switch telemetry, which is off by default
    #[command(subcommand)]
    Telemetry(Telemetry),
    /// Show or switch the check for a new release at start-up
    #[command(subcommand)]
    UpdateCheck(UpdateCheck),
}

#[derive(Subcommand)]
pub(crate) enum Telemetry {
    /// Say whether events are recorded, and where they go
    Status,
    /// Record one event for each run, under a new install id
    On {
        /// Also upload each event there
        #[arg(long, value_name = "URL", value_parser = word)]
        endpoint: Option<String>,
    },
    /// Record nothing more, and forget the install id and the endpoint
    Off,
}

#[derive(Subcommand)]
pub(crate) enum UpdateCheck {
    /// Say whether biu checks, and what it last found
    Status,
    /// Check once a day, if update.url is set
    On,
    /// Check only when asked to
    Off,
}

impl Switch {
    pub(crate) async fn run(&self, args: &Args, headless: Headless) -> Result<Exit, Refusal> {
        let typed = match self {
            Self::Telemetry(Telemetry::Status) => "/telemetry",
            Self::Telemetry(Telemetry::On { endpoint }) => {
                &format!("/telemetry enable {}", endpoint.as_deref().unwrap_or_default())
            }
            Self::Telemetry(Telemetry::Off) => "/telemetry disable",
            Self::UpdateCheck(UpdateCheck::Status) => "/upgrade check status",
            Self::UpdateCheck(UpdateCheck::On) => "/upgrade check on",
            Self::UpdateCheck(UpdateCheck::Off) => "/upgrade check off",
        };
        answer(args, headless, || Ok(typed.to_owned())).await
    }
}
