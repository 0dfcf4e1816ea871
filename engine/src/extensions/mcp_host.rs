//! Decides when a session's MCP servers are read from their files, started and waited for.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::ExtensionCatalog;
use crate::config::Config;
use crate::config::settings::Settings;
use crate::journal::Journal;
use crate::mcp;
use crate::mcp::{Configured, PluginServers, ServerConfig, Servers, State};
use crate::system::process::Supervisor;
use crate::system::{Environment, lock};

/// How long after the servers' start a request may still wait for them.
const START_WAIT: Duration = Duration::from_secs(3);

/// Owns a session's MCP servers.
pub(crate) struct McpHost {
    pub(crate) servers: Servers,
    config: Arc<Config>,
    env: Environment,
    journal: Journal,
    state: Mutex<HostState>,
    /// Ends the task that announces changes in the servers' states.
    closed: CancellationToken,
}

#[derive(Default)]
struct HostState {
    /// What `configs` were read under, or `None` if they have to be read again.
    basis: Option<ConfigBasis>,
    configs: Vec<ServerConfig>,
    /// When all the servers were last started.
    started: Option<Instant>,
    /// Whether the task that announces changes in the servers' states has been spawned.
    is_followed: bool,
}

/// The facts that decide which files servers are read from.
#[derive(PartialEq)]
struct ConfigBasis {
    trusted_folders: Vec<PathBuf>,
    plugin_folders: Vec<PathBuf>,
}

/// Reads the configuration of all MCP servers, including those of enabled plugins.
pub(crate) fn configured_servers(
    config: &Config,
    catalog: &ExtensionCatalog,
    settings: &Settings,
    env: &Environment,
) -> Configured {
    let of_plugins = catalog.plugin_servers().map(|(plugin, file, servers)| PluginServers {
        plugin: plugin.name.clone(),
        variables: plugin.variables.clone(),
        file: file.to_owned(),
        servers: servers.clone(),
    });
    mcp::configured(
        &config.clients_servers,
        &config.mcp_servers,
        &config.path,
        &of_plugins.collect::<Vec<_>>(),
        settings,
        env,
    )
}

impl McpHost {
    pub(crate) fn new(
        config: Arc<Config>,
        env: Environment,
        journal: Journal,
        can_ask: bool,
    ) -> Self {
        let servers = Servers::new(env.clone(), Supervisor::new(journal.log_folder()), can_ask);
        Self {
            servers,
            config,
            env,
            journal,
            state: Mutex::default(),
            closed: CancellationToken::new(),
        }
    }

    /// Reads the servers' configuration, and applies it if the servers have been started.
    ///
    /// The files are read again only when the trust or the plugins change, so that checking out a
    /// branch never starts a program.
    pub(super) fn configure(&self, catalog: &ExtensionCatalog, settings: &Settings) -> Configured {
        let folders = catalog.plugin_servers().map(|(plugin, ..)| plugin.folder.clone());
        let basis = Some(ConfigBasis {
            trusted_folders: settings.trusted_folders.clone(),
            plugin_folders: folders.collect(),
        });
        let mut state = lock(&self.state);
        if state.basis == basis {
            return Configured::default();
        }
        let mut found = configured_servers(&self.config, catalog, settings, &self.env);
        state.basis = basis;
        state.configs = std::mem::take(&mut found.servers);
        if state.started.is_some() {
            self.start_all(&mut state);
        }
        found
    }

    pub(crate) fn configs(&self) -> Vec<ServerConfig> {
        lock(&self.state).configs.clone()
    }

    /// Makes the next refresh read the files again.
    pub(crate) fn forget_files(&self) {
        lock(&self.state).basis = None;
    }

    /// Starts all servers, unless that has been done. Returns whether this call started them.
    pub(crate) fn start(&self) -> bool {
        let mut state = lock(&self.state);
        let is_first = state.started.is_none();
        if is_first {
            self.start_all(&mut state);
        }
        is_first
    }

    /// Starts just the named server, for a command about it, unless all servers have been started.
    /// Returns whether this call started it.
    pub(crate) fn start_only(&self, name: &str) -> Result<bool, String> {
        let mut state = lock(&self.state);
        let Some(config) = state.configs.iter().find(|config| config.is_called(name)).cloned()
        else {
            return Err(format!("there is no MCP server {name:?}. `biu mcp list` shows them"));
        };
        let is_first = state.started.is_none();
        if is_first {
            self.servers.start(vec![config]);
            self.follow(&mut state);
        }
        Ok(is_first)
    }

    /// Waits for the servers to start, up to [`START_WAIT`]. Returns the names of those that are
    /// still starting.
    pub(crate) async fn wait_for_start(&self) -> Vec<String> {
        let Some(started) = lock(&self.state).started else { return Vec::new() };
        if self.is_any_starting() {
            let _ = timeout_at(started + START_WAIT, self.servers.settled()).await;
        }
        let news = self.servers.take_news();
        if !news.is_empty() {
            self.journal.announce_status(news);
        }
        let late =
            self.servers.overview().into_iter().filter(|server| server.state == State::Starting);
        late.map(|server| server.name).collect()
    }

    pub(crate) fn is_any_starting(&self) -> bool {
        self.servers.overview().iter().any(|server| server.state == State::Starting)
    }

    /// Returns the name and the state of each server that should be running and is not ready.
    pub(crate) fn unready(&self) -> Vec<(String, String)> {
        let servers = self.servers.overview().into_iter();
        let unready = servers.filter(|server| {
            !matches!(server.state, State::Ready | State::Disabled | State::Untrusted)
        });
        unready.map(|server| (server.name, server.state.name().to_owned())).collect()
    }

    pub(crate) async fn stop(&self) {
        self.closed.cancel();
        self.servers.stop().await;
    }

    fn start_all(&self, state: &mut HostState) {
        state.started = Some(Instant::now());
        self.servers.start(state.configs.clone());
        if !state.configs.is_empty() {
            self.follow(state);
        }
    }

    /// Spawns, at most once, the task that announces changes in the servers' states.
    fn follow(&self, state: &mut HostState) {
        if state.is_followed {
            return;
        }
        state.is_followed = true;
        let servers = self.servers.clone();
        let journal = self.journal.clone();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            loop {
                journal.announce_status(servers.changed().await);
            }
        }));
    }
}
