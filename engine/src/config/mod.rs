//! This layer reads the user's configuration.
//!
//! Start with [`Config`], which is `config.toml`: the providers, models and servers. [`RouteFlags`]
//! combines it with flags and environment variables. `settings` merges the `settings.json` files,
//! which hold permissions, hooks and the sandbox, and `rules` parses and matches permission rules.
//!
//! A doc comment on a type that derives `JsonSchema`, or on one of its fields, becomes part of the
//! JSON Schema that users see.

mod dialect;
mod efforts;
mod models;
mod provider_table;
mod route_flags;
pub(crate) mod rules;
mod schema;
pub(crate) mod settings;
mod unknown_keys;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub(crate) use dialect::FileDialect;
pub use efforts::EFFORTS;
pub(crate) use efforts::Efforts;
pub(crate) use models::{ModelFacts, ThinkingKind};
pub(crate) use provider_table::ProviderTable;
pub use route_flags::{RouteFlags, RouteMode};
pub(crate) use route_flags::{Sourced, first_filled, parse_url};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
pub(crate) use unknown_keys::drop_unknown_keys;

use crate::system::Environment;
use crate::system::files::read_text;

const FILE: &str = "config.toml";

pub(crate) static CONFIG_SCHEMA: LazyLock<serde_json::Value> =
    LazyLock::new(unknown_keys::schema_of::<Config>);

/// A mistake in the configuration. The message names it and the next step.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(pub(crate) String);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "biu's config.toml")]
pub(crate) struct Config {
    #[serde(skip)]
    pub(crate) path: PathBuf,
    pub(crate) default: Defaults,
    pub(crate) compaction: Compaction,
    /// Limits in tokens, and prices in USD per million tokens, by model id.
    pub(crate) models: BTreeMap<String, ModelFacts>,
    pub(crate) permissions: PermissionsTable,
    /// For the OAuth login to a relay.
    pub(crate) auth: AuthTable,
    pub(crate) update: UpdateTable,
    /// The page for a new issue.
    pub(crate) feedback: Address,
    pub(crate) telemetry: TelemetryTable,
    pub(crate) search: Search,
    // These are parsed later, so that a malformed entry is skipped and does not fail the whole
    // file.
    #[schemars(schema_with = "schema::mcp_servers")]
    pub(crate) mcp_servers: Vec<toml::Value>,
    /// Those that an editor brings, by name.
    #[serde(skip)]
    pub(crate) clients_servers: Vec<(String, serde_json::Value)>,
    #[serde(skip)]
    pub(crate) run: settings::RunSettings,
    pub(crate) providers: BTreeMap<String, ProviderTable>,
    #[serde(rename = "model-relay")]
    pub(crate) relay: RelayTable,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Defaults {
    #[serde(deserialize_with = "filled")]
    #[schemars(schema_with = "schema::route_mode")]
    pub(crate) mode: Option<RouteMode>,
    /// One of `providers`, or a vendor that needs no table.
    #[serde(deserialize_with = "filled")]
    pub(crate) provider: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub(crate) model: Option<String>,
    /// The model's reasoning effort.
    #[serde(deserialize_with = "effort")]
    pub(crate) effort: Option<String>,
    /// Another model of the provider, which takes over while the first is unavailable.
    #[serde(deserialize_with = "filled")]
    pub(crate) fallback_model: Option<String>,
}

fn effort<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match filled::<_, String>(input)? {
        Some(level) if !EFFORTS.contains(&level.as_str()) => {
            Err(serde::de::Error::unknown_variant(&level, &EFFORTS))
        }
        level => Ok(level),
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Compaction {
    pub(crate) auto: bool,
    /// Whether biu sets old tool output aside by itself, as long as `auto` is on.
    pub(crate) set_aside: bool,
    /// The share of the window at which biu compacts by itself.
    #[serde(deserialize_with = "percent")]
    #[schemars(range(min = 1, max = 100))]
    pub(crate) at_percent: u64,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { auto: true, set_aside: true, at_percent: 85 }
    }
}

fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let percent = u64::deserialize(input).ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| serde::de::Error::custom("at_percent is a whole number from 1 to 100"))
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AuthTable {
    #[serde(deserialize_with = "filled")]
    pub(crate) authorize_url: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub(crate) token_url: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub(crate) revoke_url: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub(crate) client_id: Option<String>,
    #[serde(deserialize_with = "filled")]
    pub(crate) manual_redirect: Option<String>,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) callback_port: u16,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Address {
    #[serde(deserialize_with = "filled")]
    pub(crate) url: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct UpdateTable {
    /// The release manifest.
    #[serde(deserialize_with = "filled")]
    pub(crate) url: Option<String>,
    /// The minisign key with which the manifest must be signed.
    pub(crate) public_key: Option<String>,
    /// Whether the table has a key that biu does not know, which may be a misspelt `public_key`.
    #[serde(skip)]
    pub(crate) has_unknown_key: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct TelemetryTable {
    #[serde(deserialize_with = "filled")]
    pub(crate) endpoint: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Search {
    #[serde(deserialize_with = "filled")]
    pub(crate) searxng_url: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PermissionsTable {
    /// The permission mode, where no settings file sets one.
    pub(crate) mode: Option<String>,
    /// Further allow rules.
    pub(crate) allowlist: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RelayTable {
    #[serde(deserialize_with = "filled")]
    pub(crate) endpoint: Option<String>,
    /// A fixed bearer token.
    #[serde(deserialize_with = "filled")]
    virtual_key: Option<String>,
}

/// Reads a string without its surrounding white space. A blank one counts as absent.
fn filled<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(input)?;
    let text = text.trim();
    if text.is_empty() {
        return Ok(None);
    }
    T::deserialize(serde::de::value::StringDeserializer::new(text.to_owned())).map(Some)
}

impl Config {
    /// Returns the default config, with the path of the file that [`Self::load`] would read.
    pub(crate) fn unread(flag: Option<&Path>, env: &Environment) -> Self {
        let path = named_file(flag, env).map_or_else(|| env.data_dir().join(FILE), Path::to_owned);
        Self { path, ..Self::default() }
    }

    pub(crate) fn relay_endpoint(&self) -> Option<&str> {
        self.relay.endpoint.as_deref()
    }

    /// Reads the config file. A missing file gives the defaults, with a notice if the user named
    /// it.
    pub(crate) fn load(
        flag: Option<&Path>,
        env: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let is_named = named_file(flag, env).is_some();
        let path = Self::unread(flag, env).path;
        let config = match read_text(&path) {
            Ok(text) => {
                let mut config = Self::parse(&text).map_err(|problem| {
                    ConfigError(format!("{}{problem}. Fix it and try again.", path.display()))
                })?;
                let mut written = serde_json::json!(toml::from_str::<toml::Table>(&text).ok());
                let update = written["update"].clone();
                for problem in drop_unknown_keys(&mut written, &CONFIG_SCHEMA) {
                    notices.push(format!("{}: {problem}", path.display()));
                }
                config.update.has_unknown_key = update != written["update"];
                config
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if is_named {
                    notices.push(format!("{} does not exist; using defaults", path.display()));
                }
                Self::default()
            }
            Err(error) => {
                let message = format!("cannot read {}: {error}", path.display());
                return Err(ConfigError(format!("{message}. It must be a TOML file in UTF-8.")));
            }
        };
        Ok(Self { path, ..config })
    }

    /// Parses the file's text. An error is worded to follow the file's path. It gives the line and
    /// column but not the line's text, which may hold an API key.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
            format!(", line {line}, column {column}: {}", without_value(error.message().trim_end()))
        })
    }

    /// Returns `env` with its known secrets, which include the credentials in this config and in `flags`.
    /// Of biu's credentials, children get only the variables that `passed_on` names.
    pub(crate) fn with_secrets(
        &self,
        env: Environment,
        flags: &RouteFlags,
        passed_on: &[String],
    ) -> Environment {
        let renewed_token = flags.renewed_token.get();
        let keys: Vec<_> = self.providers.values().flat_map(|it| it.credentials(&env)).collect();
        let mut all: Vec<_> = keys.iter().map(|key| ("api_key", Some(key))).collect();
        all.extend([
            ("virtual_key", self.relay.virtual_key.as_ref()),
            ("api_key", flags.provider.as_ref().map(|provider| &provider.api_key)),
            ("token", flags.relay_token.as_ref()),
            ("token", renewed_token.as_ref()),
            ("auth-token", flags.bridge_token.as_ref()),
        ]);
        let credentials: Vec<_> =
            all.into_iter().filter_map(|(name, value)| Some((name, value?.as_str()))).collect();
        env.with_secrets(&credentials, passed_on)
    }
}

/// Returns the config file that the user has named, by the flag or else by `BIU_CONFIG`.
fn named_file<'a>(flag: Option<&'a Path>, env: &'a Environment) -> Option<&'a Path> {
    flag.or(env.var("BIU_CONFIG").map(Path::new))
}

/// Removes the value from serde's "invalid type" message. That value may be an API key in the wrong
/// place.
pub(crate) fn without_value(problem: &str) -> String {
    let parts = problem.strip_prefix("invalid type: ").and_then(|rest| {
        let (found, wanted) = rest.rsplit_once(", expected ")?;
        Some((found.split(['"', '`']).next()?.trim_end(), wanted))
    });
    match parts {
        Some((kind, wanted)) => format!("invalid type: {kind}, expected {wanted}"),
        None => problem.to_owned(),
    }
}
