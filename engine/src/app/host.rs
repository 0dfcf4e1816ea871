//! Runs many sessions in one process.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use biu_events::{Alias, Host, Opening, Refusal, RefusalKind, SessionHandle, SessionInfo, Start};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::task::LocalPoolHandle;

use super::open::open;
use crate::config::settings::{SettingsStore, Trust};
use crate::journal::SessionScope;
use crate::providers::Routing;
use crate::session::{Resume, SessionOptions, SharedSpend};
use crate::system::{Environment, blocking, lock};
use crate::tools::ToolOffer;

/// The number of threads for sessions. A session blocks its thread while it waits for the disk, so
/// there are several.
const THREADS: usize = 4;

/// A [`Host`] whose sessions run in this process. Each stays on one thread of a pool, apart from
/// the caller's thread.
pub struct LocalHost {
    env: Environment,
    options: SessionOptions,
    threads: LocalPoolHandle,
    opened: AtomicUsize,
    /// What each alias has spent, so that a session that is opened again gets no new budget.
    spent: Mutex<HashMap<Alias, SharedSpend>>,
}

impl LocalHost {
    /// Creates a host. It fails for a mistake in the options, the config or the settings that would
    /// stop every session.
    pub fn new(env: Environment, options: SessionOptions) -> Result<Self, Refusal> {
        ToolOffer::of(options.tools.as_deref())
            .map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
        let config = std::sync::Arc::new(options.load_config(&env, &mut Vec::new())?);
        let settings = SettingsStore::open(&env, config.clone(), Trust::new(&env))?.current();
        Routing::resolve(&config, &options.route, &env.clone().with_variables(&settings.env))?;
        Ok(Self {
            env,
            options,
            threads: LocalPoolHandle::new(THREADS),
            opened: AtomicUsize::new(0),
            spent: Mutex::default(),
        })
    }

    /// Lays what a client has asked for over the host's own environment and options.
    fn options_for(&self, opening: Opening) -> Result<(Environment, SessionOptions), Refusal> {
        let mut env = self.env.clone();
        let mut options = self.options.clone();
        if let Some(folder) = opening.folder {
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            let absent = || {
                Refusal::new(RefusalKind::Usage, format!("{} is not a folder.", folder.display()))
            };
            env = env.with_project(real.ok_or_else(absent)?);
        }
        (options.resume, options.alias) = match opening.start {
            Start::NewAs(alias) => (None, Some(alias)),
            Start::Alias(alias) => (Some(Resume::Alias(alias.clone())), Some(alias)),
            Start::Session(id) => {
                (Some(Resume::Session(id.clone())), Some(Alias::new(id.as_str())))
            }
            Start::New => (None, None),
        };
        options.spent = match &options.alias {
            Some(alias) if options.max_cost.is_some() => {
                Some(lock(&self.spent).entry(alias.clone()).or_default().clone())
            }
            _ => None,
        };
        options.model = opening.model.or(options.model);
        options.ceiling = opening.ceiling.or(options.ceiling);
        options.route.renewed_token = opening.relay_token;
        options.mcp_servers = opening.mcp_servers;
        options.route.provider = opening.provider.or(options.route.provider);
        options.history = opening.history;
        options.answers_questions = opening.answers_questions;
        options.is_attended = opening.is_attended;
        Ok((env, options))
    }
}

impl Host for LocalHost {
    fn open(&self, opening: Opening) -> BoxFuture<'_, Result<SessionHandle, Refusal>> {
        async move {
            let (env, options) = self.options_for(opening)?;
            let thread = self.opened.fetch_add(1, Ordering::Relaxed) % THREADS;
            let work = || blocking(move || open(env, &options));
            let opened = self.threads.spawn_pinned_by_idx(work, thread).await;
            opened.map_err(|cause| {
                Refusal::new(RefusalKind::Closed, format!("internal error: {cause}"))
            })?
        }
        .boxed()
    }

    fn aliased(&self) -> BoxFuture<'_, Vec<SessionInfo>> {
        let env = self.env.clone();
        blocking(move || crate::journal::listing::aliased(&env)).boxed()
    }

    fn conversations(&self, folder: Option<PathBuf>) -> BoxFuture<'_, Vec<SessionInfo>> {
        let env = self.env.clone();
        blocking(move || match folder {
            Some(folder) => {
                let env = env.with_project(folder.canonicalize().unwrap_or(folder));
                crate::journal::listing::conversations(&env, SessionScope::Project).0
            }
            None => crate::journal::listing::conversations(&env, SessionScope::All).0,
        })
        .boxed()
    }
}
