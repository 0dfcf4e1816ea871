//! Many sessions in one process.

use std::sync::atomic::{AtomicUsize, Ordering};

use biu_events::{Host, Opening, Refusal, RefusalKind, SessionHandle, SessionInfo, Start};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::task::LocalPoolHandle;

use super::{Resume, SessionOptions, open};
use crate::config::{Config, Routing};
use crate::settings::{SettingsStore, Trust};
use crate::tools::Offer;
use crate::{Environment, archive, blocking};

/// A session waits for the disk on its thread, so there are more of those than most need.
const THREADS: usize = 4;
/// With one of these, a command could answer its own prompts.
const HOST_SECRETS: [&str; 3] = ["BIU_BRIDGE_TOKEN", "BIUMIND_DEVICE_TOKEN", "BIUMIND_PAT"];

/// Each session stays on one thread, apart from the caller's.
pub struct LocalHost {
    env: Environment,
    options: SessionOptions,
    threads: LocalPoolHandle,
    opened: AtomicUsize,
}

impl LocalHost {
    /// It fails for a mistake that would stop every session.
    pub fn new(env: Environment, options: SessionOptions) -> Result<Self, Refusal> {
        Offer::of(options.tools.as_deref())
            .map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
        let config =
            std::sync::Arc::new(Config::load(options.config.as_deref(), &env, &mut Vec::new())?);
        let settings = SettingsStore::open(&env, config.clone(), Trust::new(&env))?.current();
        Routing::resolve(&config, &options.route, &env.clone().with_variables(&settings.env))?;
        let env = env.without_variables(&HOST_SECRETS);
        Ok(Self {
            env,
            options,
            threads: LocalPoolHandle::new(THREADS),
            opened: AtomicUsize::new(0),
        })
    }

    fn options_for(&self, opening: Opening) -> Result<(Environment, SessionOptions), Refusal> {
        let (mut env, mut options) = (self.env.clone(), self.options.clone());
        if let Some(folder) = opening.folder {
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            let absent = || {
                Refusal::new(RefusalKind::Usage, format!("{} is not a folder.", folder.display()))
            };
            env = env.with_project(real.ok_or_else(absent)?);
        }
        (options.resume, options.alias) = match opening.start {
            Start::NewAs(alias) => (None, Some(alias)),
            Start::Alias(alias) => (Some(Resume::Alias(alias)), None),
            Start::Session(id) => (Some(Resume::Session(id)), None),
            _ => (None, None),
        };
        options.model = opening.model.or(options.model);
        options.ceiling = opening.ceiling.or(options.ceiling);
        options.route.relay_token = opening.relay_token.or(options.route.relay_token);
        options.route.provider = opening.provider.or(options.route.provider);
        (options.history, options.answers_questions) = (opening.history, opening.answers_questions);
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
        blocking(move || archive::aliased(&env)).boxed()
    }
}
