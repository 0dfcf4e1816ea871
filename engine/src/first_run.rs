//! What must be settled before a session opens: trust in the folder, and a provider.

use std::io;
use std::path::Path;
use std::sync::Arc;

use biu_events::{Refusal, RefusalKind, create_private_dir};
use toml_edit::{DocumentMut, Item, table, value};

use crate::config::{Config, ModelSource, RouteFlags, Routing, read_text};
use crate::extensions::{self, Reach};
use crate::providers::Client;
use crate::settings::{SettingsStore, Trust};
use crate::workspace::{real_path, replace_whole};
use crate::{Environment, SessionOptions};

pub struct FirstRun {
    env: Environment,
    config: Arc<Config>,
}

/// A table for the config, which becomes its default.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct NewProvider {
    pub name: String,
    pub endpoint: Option<String>,
    pub api_key: Option<String>,
    pub model: Option<String>,
}

impl FirstRun {
    pub fn new(env: Environment, options: &SessionOptions) -> Result<Self, Refusal> {
        let config = Config::load(options.config.as_deref(), &env, &mut Vec::new())?;
        Ok(Self { env, config: Arc::new(config) })
    }

    pub fn folder(&self) -> &Path {
        self.env.project()
    }

    pub fn config_path(&self) -> &Path {
        &self.config.path
    }

    /// What the folder's own files have that counts only once it is trusted.
    pub fn awaiting_trust(&self) -> Result<Vec<String>, Refusal> {
        let store = SettingsStore::open(&self.env, self.config.clone(), Trust::new(&self.env))?;
        let settings = store.current();
        if settings.is_trusted {
            return Ok(Vec::new());
        }
        let catalog = extensions::Catalog::load(&Reach::new(&self.env, &settings, &[]));
        let servers = extensions::configured_servers(&self.config, &catalog, false, &self.env);
        Ok([settings.awaiting_trust.clone(), catalog.awaiting_trust, servers.awaiting_trust]
            .concat())
    }

    pub fn trust_folder(&self) -> Result<(), Refusal> {
        let added = Trust::new(&self.env).add(self.env.project());
        added.map_err(|problem| Refusal::new(RefusalKind::Storage, problem))
    }

    /// Asks the provider for its models, which costs nothing. Absent if it has a default one.
    pub async fn models_to_choose_from(
        &self,
        provider: &NewProvider,
    ) -> Result<Option<Vec<String>>, Refusal> {
        let config = Config::parse(&self.config_with(provider)?).map_err(mistake)?;
        let Routing::Known(_, route) =
            Routing::resolve(&config, &RouteFlags::default(), &self.env)?
        else {
            return Err(mistake("the provider needs a name"));
        };
        let has_default = route.default_model == ModelSource::MediumTier;
        let models =
            Client::new(*route).map_err(mistake)?.listed_models().await.map_err(mistake)?;
        Ok((!has_default).then_some(models))
    }

    /// The rest of the config stays as it is, comments included.
    pub fn save(&self, provider: &NewProvider) -> Result<(), Refusal> {
        let text = self.config_with(provider)?;
        let write = || {
            let path = real_path(&self.env.project().join(self.config_path()))?;
            path.parent().map_or(Ok(()), create_private_dir)?;
            // A file that was there may be open to others, and is about to hold a key.
            let _ = std::fs::set_permissions(
                &path,
                std::os::unix::fs::PermissionsExt::from_mode(0o600),
            );
            replace_whole(&path, text.as_bytes(), 0o600)
        };
        write().map_err(|cause| self.unusable(&cause))
    }

    fn config_with(&self, provider: &NewProvider) -> Result<String, Refusal> {
        let text = match read_text(self.config_path()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|cause| self.unusable(&cause))?,
        };
        let mut config: DocumentMut = text.parse().map_err(|cause| self.unusable(&cause))?;
        let set = |table: &mut Item, key: &str, text: Option<&String>| {
            text.into_iter().for_each(|text| table[key] = value(text));
        };
        let defaults = config["default"].or_insert(table());
        set(defaults, "provider", Some(&provider.name));
        set(defaults, "model", provider.model.as_ref());
        let providers = config["providers"].or_insert(table());
        providers.as_table_mut().into_iter().for_each(|all| all.set_implicit(true));
        let own = providers[&provider.name].or_insert(table());
        set(own, "endpoint", provider.endpoint.as_ref());
        set(own, "api_key", provider.api_key.as_ref());
        Ok(config.to_string())
    }

    fn unusable(&self, cause: &dyn std::fmt::Display) -> Refusal {
        mistake(format!("cannot update {}: {cause}", self.config_path().display()))
    }
}

fn mistake(problem: impl ToString) -> Refusal {
    Refusal::new(RefusalKind::Config, problem)
}
