//! A session: one actor that takes ops, and the turns that it runs.

mod actor;
mod budget;
mod calls;
mod compaction;
mod hooks;
mod instructions;
mod models;
mod news;
mod permissions;
mod playback;
mod queries;
mod request;
mod resume;
mod retry;
mod script;
mod surroundings;
mod transport;
mod turn;
mod window;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use biu_events::{MessageId, PermissionMode, Refusal, RefusalKind, SessionHandle};
use budget::Budget;
pub(crate) use models::Models;
pub use playback::{Playback, PlaybackPlace};
pub use resume::Resume;
use script::Script;

use crate::config::{Compaction, Config, ConfigError};
use crate::hooks::{Hooks, StatusLine};
use crate::journal::{Journal, Resumed, Storage};
use crate::permissions::{EditScope, Gate};
use crate::process::Supervisor;
use crate::settings::{Settings, SettingsStore, Trust};
use crate::tools::{self, Background, ToolEntry, Toolbox};
use crate::workspace::{Observer, PathIndex};
use crate::{Environment, RouteFlags};

/// What one run asks of its session. None of it is restored by a resume, apart from the model
/// and plan mode.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    pub resume: Option<Resume>,
    /// Goes on from just before this message of the resumed conversation, as a branch.
    pub at: Option<MessageId>,
    /// Keeps the log and blobs in temporary storage.
    pub no_log: bool,
    pub config: Option<PathBuf>,
    pub route: RouteFlags,
    pub model: Option<String>,
    /// Text for the start of the system prompt.
    pub system: Option<String>,
    /// The names of the tools to offer. All, if absent.
    pub tools: Option<Vec<String>>,
    /// The most model round trips in one turn.
    pub max_turns: Option<NonZeroU32>,
    /// No request is sent once this run has cost as many dollars.
    pub max_cost: Option<f64>,
    pub permission_mode: Option<PermissionMode>,
    /// Further working directories, as the user wrote them.
    pub directories: Vec<String>,
    /// Turns the sandbox on, whatever the settings say.
    pub sandbox: bool,
}

/// Starts a session on the current Tokio runtime. It writes nothing until something changes.
pub fn open(env: Environment, options: &SessionOptions) -> Result<SessionHandle, Refusal> {
    let (trust, mut notices) = (Trust::new(&env), Vec::new());
    let config = Arc::new(Config::load(options.config.as_deref(), &env, &mut notices)?);
    let mut setup = Setup::new(env, config.clone(), trust, options, notices)?;
    let models = Models::new(&config, setup.settings.model.clone(), options, &setup.env);
    setup.resumed = resume::load(options, &setup.env, &mut setup.notices)?;
    setup.start(options, Replies::Live(Box::new(models)), EditScope::Anywhere)
}

/// What the actor, its turns and the slash commands share.
pub(crate) struct Session {
    pub(crate) journal: Journal,
    pub(crate) tools: Arc<Toolbox>,
    replies: Replies,
    instructions: String,
    max_turns: Option<NonZeroU32>,
    budget: Budget,
    pub(crate) compaction: Compaction,
    status_line: StatusLine,
    paths: PathIndex,
    is_resumed: AtomicBool,
    /// A turn has begun in this run.
    has_started: AtomicBool,
}

/// Where the model's side of the conversation comes from.
enum Replies {
    Live(Box<Models>),
    Recorded(Script),
}

impl Session {
    pub(crate) fn models(&self) -> Result<&Models, Refusal> {
        match &self.replies {
            Replies::Live(models) => Ok(models),
            Replies::Recorded(_) => Err(Refusal::new(RefusalKind::Usage, "a replay has no model")),
        }
    }
}

struct Setup {
    env: Environment,
    offered: Vec<ToolEntry>,
    resumed: Resumed,
    compaction: Compaction,
    notices: Vec<String>,
    store: SettingsStore,
    /// What is fixed for the run comes from this one look.
    settings: Arc<Settings>,
}

impl Setup {
    fn new(
        env: Environment,
        config: Arc<Config>,
        trust: Trust,
        options: &SessionOptions,
        mut notices: Vec<String>,
    ) -> Result<Self, Refusal> {
        let compaction = config.compaction;
        let (offered, store) = (offered_tools(options)?, SettingsStore::open(&env, config, trust)?);
        let settings = store.current();
        notices.extend_from_slice(&settings.notices);
        let env = env.with_variables(&settings.env);
        Ok(Self { env, offered, resumed: Resumed::default(), compaction, notices, store, settings })
    }

    fn start(
        self,
        options: &SessionOptions,
        replies: Replies,
        edit_scope: EditScope,
    ) -> Result<SessionHandle, Refusal> {
        let Self { env, offered, resumed, compaction, mut notices, store, settings } = self;
        let (authority, sandbox) = permissions::set_up(
            store,
            settings.sandbox.clone(),
            &env,
            options,
            edit_scope,
            &resumed.state,
        )?;
        let storage = match options.no_log {
            false => Storage::lasting(env.sessions(), env.blobs()),
            true => Storage::temporary(env.blobs()).map_err(|cause| {
                let message = format!("cannot create a temporary folder: {cause}. Set TMPDIR.");
                Refusal::new(RefusalKind::Storage, message)
            })?,
        };
        let drafts =
            resumed.state.activity.queue().iter().map(|queued| queued.content.clone()).collect();
        let journal = Journal::new(storage, env.cwd(), resumed);
        let instructions = instructions::render(options.system.as_deref(), &offered);
        let gate = Arc::new(Gate::new(journal.clone(), authority));
        let supervisor = Supervisor::new(journal.log_folder());
        let tools = Arc::new(Toolbox {
            offered,
            hooks: Hooks::new(
                &settings.hooks,
                gate.clone(),
                journal.clone(),
                supervisor.clone(),
                env.clone(),
                &mut notices,
            ),
            gate,
            sandbox,
            observer: Arc::new(Observer::new(journal.clone(), supervisor.clone(), env.clone())),
            supervisor,
            background: Background::new(journal.clone()),
            journal: journal.clone(),
            env,
        });
        let session = Session {
            status_line: StatusLine::new(Supervisor::new(journal.log_folder())),
            paths: PathIndex::default(),
            journal,
            tools,
            replies,
            instructions,
            max_turns: options.max_turns,
            budget: Budget::new(options.max_cost),
            compaction,
            is_resumed: options.resume.is_some().into(),
            has_started: AtomicBool::new(false),
        };
        Ok(transport::spawn(actor::Actor::new(session, notices, drafts)))
    }
}

/// In the table's order whatever the user's, so that the same set gives the same request.
fn offered_tools(options: &SessionOptions) -> Result<Vec<ToolEntry>, Refusal> {
    let Some(names) = &options.tools else { return Ok(tools::ALL.to_vec()) };
    let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
    let chosen = names.map(|name| Ok(tools::named(name)?.name)).collect::<Result<Vec<_>, String>>();
    let chosen = chosen.map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
    Ok(tools::ALL.iter().filter(|tool| chosen.contains(&tool.name)).copied().collect())
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::new(RefusalKind::Config, error)
    }
}
