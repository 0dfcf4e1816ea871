//! Settles what a session needs before it opens: trust in the folder, and a provider.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::{CommandOutput, PermissionMode, Refusal, RefusalKind, create_private_dir};
use biu_replay::masking::setup as masking;
use serde_json::json;
use toml_edit::{DocumentMut, Item, table, value};

use super::diagnosis;
use crate::config::settings::{SettingsFile, SettingsStore, Trust};
use crate::config::{Config, RouteFlags, RouteMode, settings};
use crate::extensions;
use crate::extensions::SearchScope;
use crate::providers::{
    ModelSource, ProviderClient, Route, Routing, VENDORS, Vendor, first_running, usable_ids,
};
use crate::session::SessionOptions;
use crate::system::Environment;
use crate::system::atomic_file::{back_up, create_new, replace_whole};
use crate::system::files::read_text;
use crate::system::paths::real_path;
use crate::system::sandbox::Backend;

/// The steps of the first-run set-up. A frontend asks the questions, and calls these to act on the
/// answers.
pub struct FirstRun {
    env: Environment,
    config: Arc<Config>,
    /// Whether saving replaces an existing config, instead of adding to it.
    starts_anew: bool,
}

/// A provider to write into the config as its default.
#[derive(Clone, Default)]
pub struct NewProvider {
    /// How models are reached. In a relay mode `name` is not used, and the endpoint and the key
    /// belong to the relay.
    pub mode: Option<RouteMode>,
    pub name: String,
    pub endpoint: Option<String>,
    /// The parts of a cloud's URL, such as `region`, by their keys in the config.
    pub url_parts: BTreeMap<String, String>,
    pub api_key: Option<String>,
    pub api_key_command: Option<String>,
    pub model: Option<String>,
}

/// A vendor that the set-up offers, with what must be asked about it.
pub struct KnownVendor {
    pub name: &'static str,
    pub label: &'static str,
    /// The key and the question for each part of its URL, and whether that may be left out.
    pub url_parts: Vec<(&'static str, &'static str, bool)>,
    /// Whether users run it themselves, at an address of their own.
    pub is_self_hosted: bool,
    /// The command that prints its key, if it takes no lasting one.
    pub key_command: Option<&'static str>,
}

impl KnownVendor {
    pub fn all() -> Vec<Self> {
        let describe = |vendor: &'static Vendor| Self {
            name: &vendor.name,
            label: &vendor.label,
            url_parts: (vendor.parts.iter())
                .map(|(key, part)| (key.as_str(), part.question.as_str(), part.default.is_some()))
                .collect(),
            is_self_hosted: vendor.is_self_hosted,
            key_command: vendor.key_command.as_deref(),
        };
        VENDORS.iter().map(describe).collect()
    }
}

impl NewProvider {
    pub fn is_relay(&self) -> bool {
        self.mode.is_some_and(|mode| mode != RouteMode::Direct)
    }
}

impl FirstRun {
    pub fn new(env: Environment, options: &SessionOptions) -> Result<Self, Refusal> {
        let config = Config::load(options.config.as_deref(), &env, &mut Vec::new())?;
        Ok(Self { env, config: Arc::new(config), starts_anew: false })
    }

    /// Starts a set-up that writes a new config. It does not read the existing one, which may be
    /// broken.
    pub fn anew(env: Environment, options: &SessionOptions) -> Self {
        let config = Arc::new(Config::unread(options.config.as_deref(), &env));
        Self { env, config, starts_anew: true }
    }

    /// Returns the folder that [`Self::trust_folder`] trusts.
    pub fn folder(&self) -> PathBuf {
        Trust::new(&self.env).here().to_owned()
    }

    pub fn config_path(&self) -> &Path {
        &self.config.path
    }

    /// Describes what the folder's own files define that takes effect only once it is trusted.
    pub fn awaiting_trust(&self) -> Result<Vec<String>, Refusal> {
        let store = SettingsStore::open(&self.env, self.config.clone(), Trust::new(&self.env))?;
        let settings = store.current();
        if settings.trusted_folders.contains(&self.folder()) {
            return Ok(Vec::new());
        }
        let catalog =
            extensions::ExtensionCatalog::load(&SearchScope::new(&self.env, &settings, &[]));
        let servers = extensions::configured_servers(&self.config, &catalog, &settings, &self.env);
        Ok([settings.awaiting_trust.clone(), catalog.awaiting_trust, servers.awaiting_trust]
            .concat())
    }

    pub fn trust_folder(&self) -> Result<(), Refusal> {
        let added = Trust::new(&self.env).add(&self.folder());
        added.map_err(|problem| Refusal::new(RefusalKind::Storage, problem))
    }

    /// Returns the provider that environment variables or a running local server offer without any
    /// config.
    pub async fn provider_at_hand(&self) -> Option<NewProvider> {
        let flags = RouteFlags { mode: Some(RouteMode::Direct), ..RouteFlags::default() };
        let (name, endpoint) = match Routing::resolve(&Config::default(), &flags, &self.env).ok()? {
            Routing::Known(_, route) => (route.provider.clone(), None),
            Routing::Search(routes) => {
                let route = first_running(&routes).await?.route;
                let endpoint = route.url("").as_str().trim_end_matches('/').to_owned();
                (route.provider.clone(), route.vendor.is_self_hosted.then_some(endpoint))
            }
        };
        Some(NewProvider { name, endpoint, ..NewProvider::default() })
    }

    /// Asks the provider for its models, which costs nothing. Returns `None` if the provider has a
    /// default model, so that the user need not choose.
    pub async fn models_to_choose_from(
        &self,
        provider: &NewProvider,
    ) -> Result<Option<Vec<String>>, Refusal> {
        let (config, route) = self.route_with(provider)?;
        let source = route.default_model;
        if source == ModelSource::RelayDefault {
            return Ok(None);
        }
        let has_default = matches!(source, ModelSource::MediumTier | ModelSource::Preset(_));
        if route.vendor.lists_no_models {
            return Ok((!has_default).then(Vec::new));
        }
        let models = ProviderClient::new(route).map_err(mistake)?.examined_models().await;
        let secrets =
            crate::app::diagnosis::secrets::Secrets::of(&config, &RouteFlags::default(), &self.env);
        let models = models.map_err(|error| mistake(secrets.hidden_in(&error.message)))?;
        Ok((!has_default).then(|| usable_ids(models)))
    }

    /// Returns whether the user's config or settings already choose a permission mode.
    pub fn has_mode(&self) -> bool {
        let own = SettingsFile::of_user(settings::users_file(&self.env));
        self.config.permissions.mode.is_some()
            || settings::alone(&own, &self.env).is_ok_and(|it| it.mode.is_some())
    }

    /// Returns why auto mode could not confine commands on this machine, and how to mend that.
    pub fn sandbox_problem(&self) -> Option<String> {
        Backend::start(&self.env).err()
    }

    /// Writes the provider and the permission mode to the config, and returns the path of the backup if
    /// it made one. Refuses a provider that no request could be made to.
    pub fn save(
        &self,
        provider: &NewProvider,
        mode: Option<PermissionMode>,
    ) -> Result<Option<PathBuf>, Refusal> {
        self.route_with(provider)?;
        let mut config = self.config_with(provider)?;
        if let Some(mode) = mode {
            config["permissions"].or_insert(table())["mode"] = value(mode.name());
        }
        let text = config.to_string();
        let write = || {
            let path = real_path(&self.env.project().join(self.config_path()))?;
            if let Some(folder) = path.parent() {
                create_private_dir(folder)?;
            }
            if path.exists() && !path.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let backup =
                if self.starts_anew && path.exists() { Some(back_up(&path)?) } else { None };
            // A file that was there may be open to others, and is about to hold a key.
            let _ = fs::set_permissions(&path, PermissionsExt::from_mode(0o600));
            replace_whole(&path, text.as_bytes(), 0o600).map(|()| backup)
        };
        write().map_err(|cause| self.unusable(&cause))
    }

    /// Checks that the provider of the saved config answers. This costs nothing.
    pub async fn test_connection(&self, flags: &RouteFlags) -> Result<CommandOutput, Refusal> {
        let config = Config::load(Some(self.config_path()), &self.env, &mut Vec::new())?;
        Ok(diagnosis::test_connection(&config, flags, &self.env).await)
    }

    /// Writes a `BIUMIND.md` for the folder, unless it has one. Returns what to tell the user.
    pub fn write_starter_memory(&self) -> Result<String, Refusal> {
        let text = extensions::starter_instructions(self.env.project());
        write_unless_present(&self.env.project().join("BIUMIND.md"), &text)
    }

    /// Writes the user's `settings.json`, unless there is one. Returns what to tell the user.
    pub fn write_starter_settings(&self) -> Result<String, Refusal> {
        let settings = json!({"permissions": {
            "allow": [],
            "ask": ["Bash(git push:*)"],
            "deny": ["Read(~/.ssh/**)"],
        }});
        // If this fails, so does the write, which says why.
        let _ = create_private_dir(&self.env.settings_dir());
        write_unless_present(&settings::users_file(&self.env), &format!("{settings:#}\n"))
    }

    /// Returns the config and the route that saving this provider would give.
    fn route_with(&self, provider: &NewProvider) -> Result<(Config, Route), Refusal> {
        let mut config =
            Config::parse(&self.config_with(provider)?.to_string()).map_err(mistake)?;
        self.config_path().clone_into(&mut config.path);
        // The new relay is passed as a flag, so that it is the one checked even if a variable names
        // another.
        let relay_url = if provider.is_relay() { provider.endpoint.clone() } else { None };
        let flags = RouteFlags { relay_url, ..RouteFlags::default() };
        match Routing::resolve(&config, &flags, &self.env) {
            Ok(Routing::Known(_, route)) => Ok((config, *route)),
            Ok(Routing::Search(_)) => Err(mistake("the provider needs a name")),
            Err(problem) => Err(mistake(masking::text(&problem.0))),
        }
    }

    /// Returns the config with the provider added. Unless the set-up starts anew, the
    /// rest of the text stays as it is, comments included.
    fn config_with(&self, provider: &NewProvider) -> Result<DocumentMut, Refusal> {
        let text = if self.starts_anew {
            String::new()
        } else {
            match read_text(self.config_path()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
                read => read.map_err(|cause| self.unusable(&cause))?,
            }
        };
        let mut config: DocumentMut = text.parse().map_err(|cause| self.unusable(&cause))?;
        let set = |table: &mut Item, key: &str, text: Option<&str>| {
            if let Some(text) = text {
                table[key] = value(text);
            }
        };
        let defaults = config["default"].or_insert(table());
        set(defaults, "mode", provider.mode.map(RouteMode::name));
        set(defaults, "provider", (!provider.is_relay()).then_some(&provider.name));
        set(defaults, "model", provider.model.as_deref());
        let (own, key_name) = if provider.is_relay() {
            (config["model-relay"].or_insert(table()), "virtual_key")
        } else {
            let providers = config["providers"].or_insert(table());
            if let Some(all) = providers.as_table_mut() {
                all.set_implicit(true);
            }
            (providers[&provider.name].or_insert(table()), "api_key")
        };
        set(own, "endpoint", provider.endpoint.as_deref());
        for (key, part) in &provider.url_parts {
            set(own, key, Some(part));
        }
        set(own, key_name, provider.api_key.as_deref());
        set(own, "api_key_command", provider.api_key_command.as_deref());
        Ok(config)
    }

    fn unusable(&self, cause: &dyn std::fmt::Display) -> Refusal {
        mistake(format!("cannot update {}: {cause}", self.config_path().display()))
    }
}

fn write_unless_present(file: &Path, text: &str) -> Result<String, Refusal> {
    let name = file.display();
    match create_new(file, text.as_bytes(), 0o666) {
        Ok(()) => Ok(format!("Wrote {name}.")),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            Ok(format!("{name} exists, and stays as it is."))
        }
        Err(cause) => {
            Err(Refusal::new(RefusalKind::Storage, format!("cannot write {name}: {cause}.")))
        }
    }
}

fn mistake(problem: impl ToString) -> Refusal {
    Refusal::new(RefusalKind::Config, problem)
}
