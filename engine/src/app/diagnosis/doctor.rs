//! Runs the doctor's checks, and puts their findings in order. The checks that wait run side by
//! side, each under a time limit.

use std::path::PathBuf;
use std::sync::Arc;

use biu_events::CommandInfo;
use biu_events::{CommandOutput, Refusal, RefusalKind};

use super::finding::Finding;
use super::ignored::ignored;
use super::secrets::Secrets;
use super::{effective, files, finding, machine, provider, servers};
use crate::app::account::{TokenSource, token_source};
use crate::app::upkeep::update::{UpdateState, update_state};
use crate::config::settings::SettingsStore;
use crate::config::{Config, RouteFlags};
use crate::extensions::{ExtensionCatalog, Instructions, SearchScope, configured_servers};
use crate::mcp::{Configured, ServerInfo};
use crate::permissions::{Authority, EditScope};
use crate::session::SessionOptions;
use crate::system::process::Supervisor;
use crate::system::secrets::is_secret_file;
use crate::system::{Environment, paths};

/// The set-up to check: that of a running session, or the one that a new session would get.
pub(crate) struct Checkup {
    pub(crate) env: Environment,
    /// The config, or the defaults if its file is broken.
    pub(crate) config: Arc<Config>,
    pub(crate) is_config_broken: bool,
    pub(crate) route_flags: RouteFlags,
    /// The chosen model, or `None` if the provider is to choose.
    pub(crate) model: Option<String>,
    pub(crate) settings: Arc<SettingsStore>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) catalog: Arc<ExtensionCatalog>,
}

impl Checkup {
    pub(super) fn without_session(
        env: &Environment,
        options: &SessionOptions,
    ) -> Result<Self, Refusal> {
        let unread = Config::unread(options.config.as_deref(), env);
        let loaded = files::load_config(&unread.path, env, &mut Vec::new());
        let is_config_broken = loaded.is_err();
        let config = Arc::new(loaded.unwrap_or(unread));
        let store = Arc::new(SettingsStore::open_leniently(env, config.clone())?);
        let settings = store.current();
        let env = env.clone().with_variables(&settings.env);
        let authority =
            Authority::new(store.clone(), env.clone(), EditScope::Anywhere, options.sandbox);
        if let Some(mode) = options.permission_mode {
            authority.choose_mode(mode);
        }
        for written in &options.directories {
            let unusable =
                |problem| Refusal::new(RefusalKind::Usage, format!("--add-dir: {problem}."));
            authority.add_directory(&paths::folder(written, &env).map_err(unusable)?);
        }
        let further: Vec<PathBuf> = authority.directories().split_off(1);
        Ok(Self {
            model: effective::named_model(options, &settings, &config),
            is_config_broken,
            route_flags: options.route.clone(),
            settings: store,
            authority: Arc::new(authority),
            catalog: Arc::new(ExtensionCatalog::load(&SearchScope::new(&env, &settings, &further))),

            config,
            env,
        })
    }

    /// Runs every check, and returns a line for each. `servers` gives the state of the MCP servers
    /// once they have had time to start.
    pub(crate) async fn report(
        &self,
        servers: impl Future<Output = Vec<ServerInfo>>,
        built_in: &[CommandInfo],
    ) -> CommandOutput {
        let (connection, login, programs, sandbox, undo, servers) = tokio::join!(
            provider::check(self),
            self.login(),
            machine::programs(self),
            machine::sandbox(self),
            machine::undo(self),
            servers
        );
        let mut findings = vec![machine::build(&self.env)];
        findings.extend(files::all(self).into_iter().filter(Finding::is_worth_a_line));
        findings.extend(connection);
        findings.extend(login.into_iter().chain([self.updates()]));
        findings.extend(machine::folders(&self.env));
        findings.extend(programs);
        findings.extend(undo);
        findings.extend([sandbox, self.trust()]);
        findings.extend(self.extensions());
        findings.extend(self.what_is_ignored(built_in));
        findings.extend(servers::findings(&servers));
        finding::checklist(&findings, &self.secrets())
    }

    async fn login(&self) -> Option<Finding> {
        let source = token_source(&self.config, &self.route_flags, &self.env).await?;
        Some(match source {
            TokenSource::Ready(text) => Finding::fine("token", text),
            TokenSource::Doubtful(text) => Finding::warning("token", text, ""),
            TokenSource::Broken(text) => Finding::failure("token", text, ""),
        })
    }

    fn updates(&self) -> Finding {
        match update_state(&self.config, &self.env) {
            UpdateState { summary, advice: None } => Finding::fine("updates", summary),
            UpdateState { summary, advice: Some(advice) } => {
                Finding::warning("updates", summary, &advice)
            }
        }
    }

    fn trust(&self) -> Finding {
        let store = &self.settings;
        let folder = self.env.project().display();
        if let Some(reason) = store.trust().of_project() {
            return Finding::fine("trust", format!("{folder} is trusted, {reason}"));
        }
        let settings = store.current();
        let servers = self.servers();
        let mut waiting =
            [&*settings.awaiting_trust, &self.catalog.awaiting_trust, &servers.awaiting_trust]
                .concat();
        if !settings.hooks.is_empty() {
            waiting.push("every hook".to_owned());
        }
        match waiting.join("; ").as_str() {
            "" => Finding::fine(
                "trust",
                format!("{folder} is not trusted, and has nothing that needs it"),
            ),
            waiting => Finding::warning(
                "trust",
                format!("{folder} is not trusted, so biu skips {waiting}"),
                "To trust it: /trust here",
            ),
        }
    }

    fn extensions(&self) -> Vec<Finding> {
        let ExtensionCatalog { commands, workflows, skills, agents, plugins, notices, .. } =
            &*self.catalog;
        let mut problems = notices.clone();
        problems.extend(files::problems_of_hooks(&self.catalog.plugin_hooks(), &self.env));
        let counts = [
            ("commands", commands.len()),
            ("workflows", workflows.len()),
            ("skills", skills.len()),
            ("agent types", agents.len()),
            ("plugins", plugins.len()),
        ];
        let counts = counts.map(|(kind, count)| format!("{kind} {count}")).join(", ");
        let warning = |problem| Finding::warning("extensions", problem, "Mend or remove it.");
        [Finding::fine("extensions", counts)]
            .into_iter()
            .chain(problems.iter().map(warning))
            .collect()
    }

    fn what_is_ignored(&self, built_in: &[CommandInfo]) -> Vec<Finding> {
        let settings = self.settings.current();
        let further = self.authority.directories().split_off(1);
        let scope = SearchScope::new(&self.env, &settings, &further);
        let instructions =
            Instructions::load(&SearchScope { is_withheld: &is_secret_file, ..scope });
        let sentences = ignored(
            &self.env,
            &settings,
            &instructions,
            &self.catalog,
            &self.servers().servers,
            built_in,
        );
        sentences.into_iter().map(|sentence| Finding::warning("ignored", sentence, "")).collect()
    }

    pub(super) fn servers(&self) -> Configured {
        configured_servers(&self.config, &self.catalog, &self.settings.current(), &self.env)
    }

    pub(super) fn supervisor(&self) -> Supervisor {
        Supervisor::new(self.env.sessions().folder(self.env.project()))
    }

    pub(super) fn secrets(&self) -> Secrets {
        Secrets::of(&self.config, &self.route_flags, &self.env)
    }
}
