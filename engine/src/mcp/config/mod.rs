//! Collecting the configured servers from all the files that can name one.

mod claude_code;
mod entry;
mod variables;

use std::path::{Path, PathBuf};
use std::{fs, io};

use biu_replay::one_line;
pub(crate) use entry::ServerConfig;
pub(super) use entry::{OAuth, Program, Remote, Target};
use serde_json::{Value, json};

use super::{items, names};
use crate::config::settings::Settings;
use crate::system::Environment;

const PROJECT_CONFIG: &str = ".biumind/config.toml";
const PROJECT_JSON: &str = ".mcp.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NOTICE_BYTES: usize = 600;

/// The servers that one plugin brings.
pub(crate) struct PluginServers {
    pub(crate) plugin: String,
    /// The variables that name the plugin's folders.
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
    pub(crate) file: PathBuf,
    /// An object of servers by name, either at the top level or under `mcpServers`.
    pub(crate) servers: Value,
}

/// The servers that were found, and notices about the entries that were skipped.
#[derive(Default)]
pub(crate) struct Configured {
    /// All the servers, including disabled and untrusted ones.
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) notices: Vec<String>,
    /// The project's files whose servers wait for it to be trusted.
    pub(crate) awaiting_trust: Vec<String>,
}

/// Where entries come from.
struct Source<'a> {
    file: &'a Path,
    is_trusted: bool,
    plugin: Option<&'a PluginServers>,
}

/// The unparsed entries of one file, each with its name if it has one.
type Entries = Vec<(Option<String>, Value)>;
type Parser = fn(&str) -> Result<Entries, String>;

/// Collects the servers from all sources. Of two with the same name or command line, the first
/// wins, in this order: the editor's, the user's, the project's, the user's for other agents, a plugin's.
/// An untrusted project's servers come last, so that they displace nothing.
pub(crate) fn configured(
    clients: &[(String, Value)],
    user: &[toml::Value],
    user_file: &Path,
    plugins: &[PluginServers],
    settings: &Settings,
    env: &Environment,
) -> Configured {
    let trusted_folders = &settings.trusted_folders;
    let mut found = Configured::default();
    let entries = clients.iter().map(|(name, entry)| (Some(name.clone()), entry.clone()));
    let source = Source { file: "the editor".as_ref(), is_trusted: true, plugin: None };
    found.add(Ok(entries.collect()), &source, env);
    let source = Source { file: user_file, is_trusted: true, plugin: None };
    found.add(listed(&json!(user)), &source, env);
    let state_file = env.claude_state_file();
    let of_claude = Source { file: &state_file, is_trusted: true, plugin: None };
    let claudes = claude_code::Servers::read(&state_file, env).unwrap_or_else(|reason| {
        found.add(Err(reason), &of_claude, env);
        claude_code::Servers::default()
    });
    found.add(Ok(claudes.local), &of_claude, env);
    // The folder that biu was started in comes first, and the repository's root last.
    for folder in trusted_folders.iter().rev() {
        found.add_project(folder, true, env);
    }
    found.add(Ok(claudes.everywhere), &of_claude, env);
    found.add_file(&env.codex_dir().join("config.toml"), from_toml, true, env);
    for plugin in plugins {
        let source = Source { file: &plugin.file, is_trusted: true, plugin: Some(plugin) };
        found.add(keyed(&plugin.servers), &source, env);
    }
    for folder in env.project_folders().into_iter().rev() {
        if !trusted_folders.iter().any(|trusted| trusted == folder) {
            found.add_project(folder, false, env);
        }
    }
    for server in &mut found.servers {
        let is_it = |name: &String| {
            let is_of_plugin =
                name.strip_prefix("plugin:").is_some_and(|it| it.replace(':', "__") == server.name);
            *name == server.name || is_of_plugin
        };
        let is_bius = server.source == user_file || server.source.ends_with(PROJECT_CONFIG);
        server.is_disabled |=
            !is_bius && claudes.disabled.iter().chain(&settings.disabled_servers).any(is_it);
    }
    found
}

impl Configured {
    fn add_project(&mut self, folder: &Path, is_trusted: bool, env: &Environment) {
        // A server starts in the folder whose file names it, where its relative paths lead.
        let own_env = env.clone().with_project(folder.to_owned());
        for (name, parse) in [
            (PROJECT_CONFIG, from_toml as Parser),
            (PROJECT_JSON, from_json),
            (CODEX_CONFIG, from_toml),
        ] {
            let file = folder.join(name);
            let is_users = file == env.codex_dir().join("config.toml");
            if !is_users && self.add_file(&file, parse, is_trusted, &own_env) && !is_trusted {
                self.awaiting_trust.push(biu_replay::shown(&file, env.project()));
            }
        }
    }

    /// Adds the servers of a file, and returns whether it has any.
    fn add_file(
        &mut self,
        file: &Path,
        parse: Parser,
        is_trusted: bool,
        env: &Environment,
    ) -> bool {
        let entries = match read(file, MAX_FILE_BYTES) {
            Ok(text) => parse(text.trim_start_matches('\u{feff}')),
            Err(cause) if is_absent(&cause) => return false,
            Err(cause) => Err(cause.to_string()),
        };
        let has_any = entries.as_ref().is_ok_and(|entries| !entries.is_empty());
        self.add(entries, &Source { file, is_trusted, plugin: None }, env);
        has_any
    }

    fn add(&mut self, entries: Result<Entries, String>, source: &Source, env: &Environment) {
        let file = source.file.display();
        let entries = match entries {
            Ok(entries) => entries,
            Err(reason) => {
                self.note(format!("Skipped the MCP servers of {file}: {reason}"));
                return;
            }
        };
        for (index, (name, entry)) in entries.into_iter().enumerate() {
            let name = name.map(|name| match source.plugin {
                Some(PluginServers { plugin, .. }) => format!("{plugin}__{name}"),
                None => name,
            });
            let label = name.clone().unwrap_or_else(|| format!("number {}", index + 1));
            let name = name.filter(|name| !name.trim().is_empty()).ok_or("it has no name".into());
            let server = name.and_then(|name| ServerConfig::new(name, entry, source, env));
            if let Err(reason) = server.and_then(|server| self.admit(server)) {
                self.note(format!("Skipped the MCP server {label} of {file}: {reason}"));
            }
        }
    }

    /// Adds a server, unless it clashes with an earlier one.
    fn admit(&mut self, server: ServerConfig) -> Result<(), String> {
        let prefix = names::prefix(&server.name);
        for earlier in &self.servers {
            // Overriding a server from another file is usual, and needs no notice. Claude Code's state file
            // stands for two.
            if earlier.is_called(&server.name)
                && (earlier.source != server.source
                    || earlier.name == server.name && server.source.ends_with(".claude.json"))
            {
                return Ok(());
            }
            if names::prefix(&earlier.name) == prefix {
                return Err(format!("its tools would have the names of those of {}", earlier.name));
            }
            if earlier.runs_same_command_as(&server) {
                return Err(format!("it runs the same command as {}", earlier.name));
            }
        }
        self.servers.push(server);
        Ok(())
    }

    fn note(&mut self, notice: String) {
        self.notices.push(one_line(&notice, MAX_NOTICE_BYTES));
    }
}

impl ServerConfig {
    /// Returns `mcp__<server>`, by which a rule names this server.
    pub(crate) fn rule_name(&self) -> String {
        names::prefix(&self.name)
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        names::prefix(&self.name) == names::prefix(name)
    }
}

fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Reads a small regular file. In a cloned repository, the path may be a link to a device.
fn read(file: &Path, limit: u64) -> io::Result<String> {
    let metadata = fs::metadata(file)?;
    if !metadata.is_file() || metadata.len() > limit {
        return Err(io::Error::other(format!("it is not a file of {} MiB or less", limit >> 20)));
    }
    fs::read_to_string(file)
}

fn from_toml(text: &str) -> Result<Entries, String> {
    // The error's own text would quote the line, which may hold a secret.
    let table: toml::Table = toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        format!("{} at line {}", error.message(), before.split(|&byte| byte == b'\n').count())
    })?;
    match &json!(table)["mcp_servers"] {
        Value::Null => Ok(Vec::new()),
        servers if servers.is_array() => listed(servers),
        servers => keyed(servers),
    }
}

fn from_json(text: &str) -> Result<Entries, String> {
    keyed(&serde_json::from_str(text).map_err(|error| error.to_string())?)
}

/// Reads an array of entries, each of which holds its own name.
fn listed(servers: &Value) -> Result<Entries, String> {
    let named = |entry: &Value| (entry["name"].as_str().map(str::to_owned), entry.clone());
    Ok(items(servers).iter().map(named).collect())
}

/// Reads an object whose keys are the servers' names.
fn keyed(file: &Value) -> Result<Entries, String> {
    let servers = file.get("mcpServers").or(file.get("servers")).unwrap_or(file);
    let servers = servers.as_object().ok_or("they must be an object, with names as its keys")?;
    let servers = servers.iter().filter(|(name, _)| *name != "$schema");
    Ok(servers.map(|(name, entry)| (Some(name.clone()), entry.clone())).collect())
}

#[cfg(test)]
mod tests;
