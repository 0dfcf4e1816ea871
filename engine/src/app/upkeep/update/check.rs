//! Checks for a newer release. `update-check.json` keeps what is known of the latest one, and what
//! the user has been told.

use std::sync::Arc;
use std::time::Duration;

use biu_events::{CommandOutput, Refusal, RefusalKind};
use jiff::{SignedDuration, Timestamp};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{
    Installation, MANIFEST_WAIT, Release, is_release, parse_version, running_release, signature,
    up_to_date,
};
use crate::app::upkeep::state::StateFile;
use crate::app::upkeep::{configured_url, failed};
use crate::config::Config;
use crate::journal::Journal;
use crate::system::Environment;

const CHECK_INTERVAL: SignedDuration = SignedDuration::from_hours(24);
const START_UP_WAIT: Duration = Duration::from_secs(3);

/// The contents of `update-check.json`. Times and versions are kept as text, so that a bad one does
/// not make the whole file unreadable and lose `enabled`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_checked_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_notified_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_version: Option<String>,
}

impl StateFile for CheckRecord {
    const NAME: &str = "update-check.json";
}

fn version(text: &Option<String>) -> Option<Version> {
    parse_version(text.as_deref()?)
}

impl CheckRecord {
    fn checked_at(&self) -> Option<Timestamp> {
        self.last_checked_at.as_deref()?.parse().ok()
    }

    /// Returns whether to ask the server again. That is also the case when the clock has been set
    /// back.
    fn is_due(&self) -> bool {
        let age = self.checked_at().map(|then| Timestamp::now().duration_since(then));
        age.is_none_or(|age| age.is_negative() || age >= CHECK_INTERVAL)
    }

    /// Returns the latest release if it is newer than `running` and the user has not skipped it.
    fn available(&self, running: &Version) -> Option<Version> {
        let latest = version(&self.latest_version).filter(is_release)?;
        (latest > *running && Some(&latest) != version(&self.skipped_version).as_ref())
            .then_some(latest)
    }

    fn unannounced(&self, running: &Version) -> Option<Version> {
        let announced = version(&self.last_notified_version);
        self.available(running).filter(|latest| Some(latest) != announced.as_ref())
    }

    fn why_not_checking(&self, config: &Config, env: &Environment) -> Option<&'static str> {
        if crate::system::switch(env.var("BIU_UPDATE_CHECK")) == Some(false) {
            Some("off, by BIU_UPDATE_CHECK")
        } else if self.enabled == Some(false) {
            Some("off; `biu config update-check on` turns it on")
        } else if running_release(env).is_err() {
            Some("off, as this build is not a release")
        } else if config.update.url.is_none() {
            Some("on, but idle until update.url is set")
        } else {
            None
        }
    }
}

/// What is known about updates without asking the server.
pub(crate) struct UpdateState {
    /// One line on the start-up check and what it last found.
    pub(crate) summary: String,
    /// What the user should do, if there is a newer release or `update.url` is not a URL.
    pub(crate) advice: Option<String>,
}

pub(crate) fn update_state(config: &Config, env: &Environment) -> UpdateState {
    let known = CheckRecord::read(env);
    let checking = known.why_not_checking(config, env).unwrap_or("on");
    let parts = [
        Some(format!("The start-up check is {checking}.")),
        known.checked_at().map(|time| format!("Last check: {}.", time.strftime("%F %R UTC"))),
        version(&known.latest_version).map(|latest| format!("Latest known: {latest}.")),
        version(&known.skipped_version).map(|skipped| format!("Skipped: {skipped}.")),
    ];
    let bad_url = config.update.url.as_ref().and_then(|_| manifest_url(config).err());
    let available = || Some(offer(&known.available(&running_release(env).ok()?)?, env));
    UpdateState {
        summary: parts.into_iter().flatten().collect::<Vec<_>>().join(" "),
        advice: bad_url.map(|refusal| refusal.message).or_else(available),
    }
}

/// Runs the start-up check, and announces a release that the user has not heard of. The caller
/// spawns it, so that it delays nothing.
pub(crate) async fn announce_release(config: Arc<Config>, env: Environment, journal: Journal) {
    if let Some(latest) = claim_news(&config, &env).await {
        let offer = offer(&latest, &env);
        journal.announce_status(vec![format!("{offer} /upgrade check skip silences this.")]);
    }
}

/// Returns a release to announce, and records that it has been announced.
async fn claim_news(config: &Config, env: &Environment) -> Option<Version> {
    config.update.url.as_ref()?;
    let known = CheckRecord::read(env);
    let running = running_release(env).ok()?;
    if known.why_not_checking(config, env).is_some() {
        return None;
    }
    if known.is_due() {
        let _ = look_up(config, env, START_UP_WAIT).await;
    }
    CheckRecord::read(env).unannounced(&running)?;
    // If several processes start at once, only the one that records the announcement makes it.
    let claim = move |known: &mut CheckRecord| {
        let latest = known.unannounced(&running)?;
        known.last_notified_version = Some(latest.to_string());
        Some(latest)
    };
    CheckRecord::change(env, claim).await.ok()?
}

fn offer(latest: &Version, env: &Environment) -> String {
    let command = Installation::find(env).map_or("`biu upgrade`".into(), |found| found.command());
    format!("biu {latest} is available; this is {}. Run {command}.", env.build().version)
}

fn manifest_url(config: &Config) -> Result<reqwest::Url, Refusal> {
    configured_url(config.update.url.as_deref(), "update.url", "a release manifest", config)
}

/// Fetches the latest release, and records the check. A failure is recorded too, so that a server
/// that is down is not asked at every start.
pub(super) async fn look_up(
    config: &Config,
    env: &Environment,
    wait: Duration,
) -> Result<Release, Refusal> {
    if config.update.has_unknown_key && config.update.public_key.is_none() {
        return Err(failed(
            "[update] has an unknown key, which may be meant as public_key. Correct or remove it.",
        ));
    }
    let key = config.update.public_key.as_deref().map(signature::parse_key);
    let key = key.transpose().map_err(failed)?;
    let release = Release::fetch(&manifest_url(config)?, key.as_ref(), wait).await;
    let latest = release.as_ref().ok().map(|release| release.version.to_string());
    let note = |known: &mut CheckRecord| {
        known.last_checked_at = Some(format!("{:.0}", Timestamp::now()));
        known.latest_version = latest.or(known.latest_version.take());
    };
    // The release can be used even if the check could not be recorded.
    let _ = CheckRecord::change(env, note).await;
    release.map_err(|problem| failed(format!("{problem}. Check update.url, or try again later.")))
}

pub(crate) async fn check(config: &Config, env: &Environment) -> Result<CommandOutput, Refusal> {
    let running = running_release(env)?;
    let release = look_up(config, env, MANIFEST_WAIT).await?;
    Ok(CommandOutput::text(if release.supersedes(&running) {
        offer(&release.version, env)
    } else {
        up_to_date(&running, &release)
    }))
}

/// Stops biu from announcing the version `named`, or else the latest known version.
pub(crate) async fn skip(named: Option<&str>, env: &Environment) -> Result<CommandOutput, Refusal> {
    let skipped = match named {
        Some(text) => parse_version(text).ok_or_else(|| {
            Refusal::new(RefusalKind::Usage, format!("{text:?} is not a version such as 1.2.3."))
        }),
        None => version(&CheckRecord::read(env).latest_version).ok_or_else(|| {
            failed("no release is known yet. Run `biu upgrade check` first, or name a version.")
        }),
    }?;
    let output = CommandOutput::text(format!("Skipped {skipped}: biu will not announce it."));
    CheckRecord::change(env, move |known| known.skipped_version = Some(skipped.to_string()))
        .await?;
    Ok(output)
}

pub(crate) async fn set_checking(is_on: bool, env: &Environment) -> Result<(), Refusal> {
    CheckRecord::change(env, move |known| known.enabled = Some(is_on)).await
}
