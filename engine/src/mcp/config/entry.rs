//! Reading one server's entry, in biu's format or that of another agent.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use biu_replay::one_line;
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Source;
use super::variables::{Expander, Secrets};
use crate::mcp::State;
use crate::system::{Environment, browser, is_listed};

const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// A server's checked configuration, with its variables expanded.
#[derive(Clone, PartialEq)]
pub(crate) struct ServerConfig {
    pub(crate) name: String,
    /// The file that configures the server.
    pub(crate) source: PathBuf,
    /// The plugin that brings the server, if one does.
    pub(in crate::mcp) plugin: Option<String>,
    pub(crate) is_disabled: bool,
    pub(crate) is_trusted: bool,
    pub(crate) is_deferred: bool,
    /// The fields of its entry that biu does not use.
    pub(crate) unused_fields: Vec<String>,
    /// The only tools that it may offer, if there is such a list, and those that it may not.
    enabled_tools: Option<Vec<String>>,
    disabled_tools: Vec<String>,
    pub(in crate::mcp) target: Target,
    pub(in crate::mcp) timeout: Duration,
    pub(in crate::mcp) warnings: Vec<String>,
    pub(in crate::mcp) secrets: Secrets,
}

/// How a server is reached.
#[derive(Clone, PartialEq)]
pub(crate) enum Target {
    Stdio(Program),
    Http(Box<Remote>),
}

/// The command that starts a local server.
#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) cwd: PathBuf,
}

/// The address and the credentials of an HTTP server.
#[derive(Clone, PartialEq)]
pub(crate) struct Remote {
    pub(crate) url: Url,
    pub(crate) headers: HashMap<HeaderName, HeaderValue>,
    pub(crate) oauth: OAuth,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, expecting = "a table")]
pub(crate) struct OAuth {
    #[serde(alias = "clientId")]
    pub(crate) client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub(crate) client_secret: Option<String>,
    #[serde(alias = "clientMetadataUrl")]
    pub(crate) client_metadata_url: Option<String>,
    #[serde(alias = "authorizeUrl", alias = "authorizationUrl")]
    pub(crate) authorize_url: Option<String>,
    #[serde(alias = "tokenUrl")]
    pub(crate) token_url: Option<String>,
    #[serde(alias = "scope", deserialize_with = "words")]
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: u16,
    /// The callback port under the name that other agents use. They redirect to `localhost` instead
    /// of `127.0.0.1`, and their clients are registered with that host.
    #[serde(rename = "callbackPort")]
    pub(crate) localhost_port: Option<u16>,
}

/// A server's entry as it is written in a file.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a table")]
struct Entry {
    #[serde(alias = "type")]
    transport: Option<String>,
    disabled: bool,
    enabled: Option<bool>,
    #[serde(alias = "deferTools")]
    defer_tools: bool,
    #[serde(alias = "tool_timeout_sec")]
    timeout_sec: Option<f64>,
    command: String,
    args: Vec<Scalar>,
    env: BTreeMap<String, Scalar>,
    cwd: String,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: String,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, Scalar>,
    oauth: OAuth,
    /// The next four are Codex's. Two of them name variables, whose values go into headers.
    bearer_token_env_var: Option<String>,
    env_http_headers: BTreeMap<String, String>,
    enabled_tools: Option<Vec<String>>,
    disabled_tools: Vec<String>,
}

/// The fields that [`Entry`] has, and those that need no action.
const USED_FIELDS: &str = "args bearer_token_env_var command cwd deferTools defer_tools description disabled \
    disabled_tools enabled enabled_tools env env_http_headers env_vars headers httpUrl http_headers name oauth \
    serverUrl timeout_sec tool_timeout_sec transport type url";

/// A string that may also be written as a number or a boolean, as people do with ports and
/// switches.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Scalar(String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected a string"),
        }
    }
}

/// Reads either a list of strings, or one string of words with spaces between them.
fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text.split_whitespace().map(str::to_owned).collect()),
        list => Vec::deserialize(list).map_err(serde::de::Error::custom),
    }
}

impl ServerConfig {
    pub(super) fn new(
        name: String,
        entry: Value,
        source: &Source,
        env: &Environment,
    ) -> Result<Self, String> {
        let fields = entry.as_object().into_iter().flat_map(|fields| fields.keys());
        let unused_fields = fields.filter(|name| !is_listed(USED_FIELDS, name)).cloned().collect();
        let entry = Entry::parse(entry)?;
        let mut expander =
            Expander::new(env, source.plugin.map_or(&[], |plugin| &plugin.variables));
        let default_transport =
            if entry.command.is_empty() && !entry.url.is_empty() { "http" } else { "stdio" };
        let transport =
            entry.transport.as_deref().filter(|it| !it.is_empty()).unwrap_or(default_transport);
        let target = match transport.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "stdio" => Target::Stdio(entry.program(&mut expander, env)?),
            "http" | "streamablehttp" => Target::Http(Box::new(entry.remote(&mut expander)?)),
            "sse" => {
                return Err("biu does not speak the old HTTP+SSE transport. Set its `type` to `http`, with /mcp for \
                /sse in its `url`. If it has no such URL, give it the command `npx mcp-remote <url>` instead"
                    .into());
            }
            _ => return Err(format!("its transport is `{transport}`, not `stdio` or `http`")),
        };
        let seconds = entry.timeout_sec.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if seconds <= 0.0 || seconds > MAX_TIMEOUT_SECONDS {
            return Err(format!("`timeout_sec` must be over 0, and at most {MAX_TIMEOUT_SECONDS}"));
        }
        Ok(Self {
            name,
            source: source.file.to_owned(),
            plugin: source.plugin.map(|servers| servers.plugin.clone()),
            is_disabled: entry.disabled || entry.enabled == Some(false),
            is_trusted: source.is_trusted,
            is_deferred: entry.defer_tools,
            unused_fields,
            enabled_tools: entry.enabled_tools,
            disabled_tools: entry.disabled_tools,
            target,
            timeout: Duration::from_secs_f64(seconds),
            warnings: expander.warnings(),
            secrets: expander.secrets,
        })
    }

    pub(in crate::mcp) fn may_offer(&self, tool: &str) -> bool {
        let has_it = |list: &Vec<String>| list.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(has_it) && !has_it(&self.disabled_tools)
    }

    /// Returns the state of a server that must not be started, or `None` if it may start.
    pub(in crate::mcp) fn idle_state(&self) -> Option<State> {
        if self.is_disabled {
            Some(State::Disabled)
        } else if !self.is_trusted {
            Some(State::Untrusted)
        } else {
            None
        }
    }

    /// Returns the server's name as it opens a message.
    pub(in crate::mcp) fn title(&self) -> String {
        format!("MCP server {}", one_line(&self.name, 100))
    }

    pub(super) fn runs_same_command_as(&self, other: &Self) -> bool {
        let (Target::Stdio(a), Target::Stdio(b)) = (&self.target, &other.target) else {
            return false;
        };
        // One file may well start a program twice, such as for two databases.
        let is_meant_twice = self.source == other.source && a.env != b.env;
        (&a.command, &a.args, &a.cwd) == (&b.command, &b.args, &b.cwd)
            && !is_meant_twice
            && !self.is_disabled
            && !other.is_disabled
    }
}

impl Entry {
    fn parse(mut entry: Value) -> Result<Self, String> {
        entry.as_object_mut().ok_or("it is not a table")?.retain(|_, value| !value.is_null());
        serde_path_to_error::deserialize(entry).map_err(|error| {
            // The text before "expected" quotes the value, which may be a secret.
            match error.inner().to_string().rsplit_once("expected ") {
                Some((_, wanted)) => format!("`{}` must be {wanted}", error.path()),
                None => error.to_string(),
            }
        })
    }

    fn program(&self, expander: &mut Expander, env: &Environment) -> Result<Program, String> {
        if self.command.trim().is_empty() {
            return Err("it has no `command`".into());
        }
        let args: Vec<_> = self.args.iter().map(|arg| expander.expand(&arg.0)).collect();
        expander.secrets.add_from_arguments(&args);
        let mut variables = expander.plugin_variables.clone();
        for (name, value) in &self.env {
            variables.insert(name.clone(), expander.expand_secret(&value.0));
        }
        env.secrets().add_variables(&variables);
        let from_home = |path: String| match path.strip_prefix("~/") {
            Some(rest) => env.home().join(rest).to_string_lossy().into_owned(),
            None => path,
        };
        Ok(Program {
            command: from_home(expander.expand(&self.command)),
            args,
            env: variables,
            cwd: env.project().join(from_home(expander.expand(&self.cwd))).components().collect(),
        })
    }

    fn remote(&self, expander: &mut Expander) -> Result<Remote, String> {
        let url = Url::parse(&expander.expand(&self.url)).ok().filter(browser::is_web_page);
        let url = url.filter(|url| !url.host_str().unwrap_or_default().contains("${"));
        let url = url.ok_or_else(|| match expander.warnings().first() {
            Some(unset) => format!("its `url` is not valid, and {unset}"),
            None => "its `url` must start with http:// or https://".into(),
        })?;
        expander.secrets.add_from_url(&url);
        let mut headers = HashMap::new();
        let mut written: Vec<_> =
            self.headers.iter().map(|(name, value)| (&**name, value.0.clone())).collect();
        for (name, variable) in &self.env_http_headers {
            written.push((name, format!("${{{variable}}}")));
        }
        if let Some(variable) = &self.bearer_token_env_var {
            written.push(("Authorization", format!("Bearer ${{{variable}}}")));
        }
        for (name, value) in written {
            let invalid = || format!("its header `{name}` is not valid in HTTP");
            let value = expander.expand_secret(&value);
            expander.env.secrets().add_variables([(&name.to_owned(), &value)]);
            let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        // The protocol prescribes the values of these two headers.
        headers.retain(|name, _| name != ACCEPT && name != CONTENT_TYPE);
        Ok(Remote { url, headers, oauth: self.oauth.expanded(expander)? })
    }
}

impl OAuth {
    fn expanded(&self, expander: &mut Expander) -> Result<Self, String> {
        let mut oauth = self.clone();
        let Self {
            client_id, client_secret, client_metadata_url, authorize_url, token_url, ..
        } = &mut oauth;
        for field in [client_id, client_metadata_url, authorize_url, token_url] {
            *field = field.as_deref().map(|it| expander.expand(it)).filter(|it| !it.is_empty());
        }
        let secret = client_secret.as_deref().map(|secret| expander.expand_secret(secret));
        *client_secret = secret.filter(|secret| !secret.is_empty());
        if oauth.authorize_url.is_some() != oauth.token_url.is_some() {
            return Err("`oauth.authorize_url` and `oauth.token_url` go together".into());
        }
        if oauth.client_secret.is_some() && oauth.client_id.is_none() {
            return Err("`oauth.client_secret` needs `oauth.client_id`".into());
        }
        Ok(oauth)
    }
}
