//! Checks and shows the set-up, even when it is too broken for a session. Secrets are masked in all
//! its output.
//!
//! Start at `doctor`, which runs the checks of the other files.

mod doctor;
mod effective;
mod files;
mod finding;
pub(crate) mod ignored;
mod live;
mod machine;
mod provider;
mod schema;
pub(crate) mod secrets;
mod servers;

use std::sync::Arc;

use biu_events::CommandInfo;
use biu_events::{CommandOutput, Refusal, RefusalKind};
pub(crate) use doctor::Checkup;
pub(crate) use provider::test_connection;
pub use schema::ConfigFile;

use crate::config::Config;
use crate::config::settings::{SettingsStore, Trust};
use crate::session::{Models, SessionOptions};
use crate::system::Environment;
use biu_replay::masking::setup as masking;

/// The commands that check or print the set-up. They need no provider, and write no log.
pub struct Diagnosis {
    env: Environment,
    options: SessionOptions,
}

impl Diagnosis {
    pub fn new(env: Environment, options: SessionOptions) -> Self {
        Self { env, options }
    }

    /// Runs every check, and returns a line for each. If a check fails, the output has a failure.
    /// `built_in` lists the slash commands, whose names the user's own cannot take.
    pub async fn doctor(&self, built_in: &[CommandInfo]) -> Result<CommandOutput, Refusal> {
        let checkup = Checkup::without_session(&self.env, &self.options)?;
        Ok(checkup.report(servers::try_all(&checkup), built_in).await)
    }

    /// Sends the model a few tiny requests, and stops at the first that fails.
    pub async fn live(&self) -> Result<CommandOutput, Refusal> {
        let (config, store) = self.open(&mut Vec::new())?;
        let settings = store.current();
        let env = self.env.clone().with_variables(&settings.env);
        let env = config.with_secrets(env, &self.options.route, &[]);
        let models = Models::new(&config, settings.model.clone(), &self.options, &env);
        let findings = live::try_model(&models).await?;
        Ok(finding::checklist(&findings, &secrets::Secrets::known_to(&env)))
    }

    /// Checks the config and settings files, and marks each as `ok`, `warn` or `fail`.
    pub fn validate(&self) -> Result<CommandOutput, Refusal> {
        let checkup = Checkup::without_session(&self.env, &self.options)?;
        let mut findings = files::all(&checkup);
        // A file may be well formed, and still lead to no model.
        findings.extend(provider::mistake_in_config(&checkup));
        Ok(finding::by_file(&findings, &checkup.secrets()))
    }

    /// Returns the config as TOML, with what flags, variables and defaults add. What was skipped is
    /// added to `notices`.
    pub fn config(&self, notices: &mut Vec<String>) -> Result<String, Refusal> {
        let (config, store) = self.open(notices)?;
        let settings = store.current();
        let env = self.env.clone().with_variables(&settings.env);
        effective::config(&config, &settings, &self.options, &env, notices)
            .map_err(|problem| Refusal::new(RefusalKind::Config, problem))
    }

    /// Returns the layers of the settings, merged into one JSON object. What was skipped is added
    /// to `notices`.
    pub fn settings(&self, notices: &mut Vec<String>) -> Result<String, Refusal> {
        let settings = self.open(notices)?.1.current();
        notices.extend(settings.notices.iter().map(|notice| masking::text(notice)));
        Ok(format!("{:#}\n", masking::value(settings.to_json())))
    }

    fn open(&self, notices: &mut Vec<String>) -> Result<(Arc<Config>, SettingsStore), Refusal> {
        let config = Arc::new(Config::load(self.options.config.as_deref(), &self.env, notices)?);
        Ok((config.clone(), SettingsStore::open(&self.env, config, Trust::new(&self.env))?))
    }
}
