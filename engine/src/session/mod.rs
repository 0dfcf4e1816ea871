//! A session: one actor that takes ops, and the turns that it runs.

mod actor;
mod budget;
mod calls;
mod command;
mod compaction;
mod desk;
mod hooks;
mod host;
mod instructions;
mod models;
mod news;
mod permissions;
mod playback;
mod post;
mod queries;
mod request;
mod resume;
mod retry;
mod script;
mod setup;
mod subagent;
mod surroundings;
mod transport;
mod turn;
mod uploads;
mod window;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use biu_events::{
    Alias, Ceiling, MessageId, PermissionMode, Refusal, RefusalKind, Said, SessionHandle,
};
use budget::{Budget, Spent};
pub(crate) use desk::Desk;
pub use host::LocalHost;
pub(crate) use instructions::SystemPrompt;
pub(crate) use models::Models;
pub use playback::{Playback, PlaybackPlace};
pub use resume::Resume;
use script::Script;
use setup::Setup;
pub(crate) use turn::Stop;

use crate::config::{Compaction, Config, ConfigError};
use crate::hooks::StatusLine;
use crate::journal::Journal;
use crate::settings::Trust;
use crate::tools::Toolbox;
use crate::workspace::PathIndex;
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
    /// The name of a git worktree to start in. It is created if need be.
    pub worktree: Option<String>,
    /// The frontend shows questions, and answers them with `Op::Respond`.
    pub answers_questions: bool,
    pub ceiling: Option<Ceiling>,
    /// A new conversation that has one is logged at once.
    pub alias: Option<Alias>,
    /// What a new conversation begins with.
    pub history: Vec<Said>,
    /// By name, each as an entry of `.mcp.json`.
    mcp_servers: Vec<(String, serde_json::Value)>,
    spent: Option<Spent>,
}

/// Starts a session on the current Tokio runtime. It writes nothing until something changes.
pub fn open(env: Environment, options: &SessionOptions) -> Result<SessionHandle, Refusal> {
    // Another session may have been opened with a clone of it.
    let env = env.clone().with_project(env.project().to_owned());
    let (trust, mut notices) = (Trust::new(&env), Vec::new());
    let mut config = Config::load(options.config.as_deref(), &env, &mut notices)?;
    config.clients_servers.clone_from(&options.mcp_servers);
    let config = Arc::new(config);
    let mut setup = Setup::new(env, config.clone(), trust, options, notices)?;
    let models = Models::new(&config, setup.settings.model.clone(), options, &setup.env);
    setup.resumed = resume::load(options, &setup.env, &mut setup.notices)?;
    setup.start(options, Replies::Live(Box::new(models)))
}

/// What the actor, its turns and the slash commands share.
pub(crate) struct Session {
    pub(crate) journal: Journal,
    pub(crate) tools: Arc<Toolbox>,
    pub(crate) config: Arc<Config>,
    pub(crate) route_flags: RouteFlags,
    replies: Replies,
    pub(crate) system_prompt: SystemPrompt,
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

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::new(RefusalKind::Config, error)
    }
}
