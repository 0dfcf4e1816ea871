//! A session: one actor that takes ops, and the turns that it runs.

mod actor;
mod calls;
mod instructions;
mod models;
mod playback;
mod request;
mod resume;
mod retry;
mod script;
mod surroundings;
mod transport;
mod turn;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use biu_events::{Refusal, RefusalKind, SessionHandle};
pub(crate) use models::Models;
pub use playback::{Playback, PlaybackPlace};
pub use resume::Resume;
use resume::Resumed;
use script::Script;

use crate::config::{Config, ConfigError};
use crate::journal::{Journal, Storage};
use crate::permissions::{EditScope, Gate};
use crate::process::Supervisor;
use crate::tools::{self, Background, ToolEntry, Toolbox};
use crate::{Environment, RouteFlags};

/// What one run asks of its session. None of it is restored by a resume, apart from the model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    pub resume: Option<Resume>,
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
}

/// Starts a session on the current Tokio runtime. It writes nothing until something changes.
pub fn open(env: Environment, options: &SessionOptions) -> Result<SessionHandle, Refusal> {
    let (offered, mut notices) = (offered_tools(options)?, Vec::new());
    let config = Config::load(options.config.as_deref(), &env, &mut notices)?;
    let models = Models::new(config, options, &env)?;
    let resumed = Resumed::load(options.resume.as_ref(), &env, &mut notices)?;
    let setup = Setup { env, offered, resumed, notices, edit_scope: EditScope::Anywhere };
    setup.start(options, Replies::Live(Box::new(models)))
}

/// What the actor, its turns and the slash commands share.
pub(crate) struct Session {
    pub(crate) journal: Journal,
    pub(crate) tools: Arc<Toolbox>,
    replies: Replies,
    instructions: String,
    max_turns: Option<NonZeroU32>,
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
    notices: Vec<String>,
    edit_scope: EditScope,
}

impl Setup {
    fn start(self, options: &SessionOptions, replies: Replies) -> Result<SessionHandle, Refusal> {
        let Self { env, offered, resumed: Resumed { chain, state }, notices, edit_scope } = self;
        let storage = match options.no_log {
            false => Storage::lasting(env.sessions(), env.blobs()),
            true => Storage::temporary(env.blobs()).map_err(|cause| {
                let message = format!("cannot create a temporary folder: {cause}. Set TMPDIR.");
                Refusal::new(RefusalKind::Storage, message)
            })?,
        };
        let drafts = state.activity.queue().iter().map(|queued| queued.content.clone()).collect();
        let journal = Journal::new(storage, env.cwd(), chain, state);
        let instructions = instructions::render(options.system.as_deref(), &offered);
        let tools = Arc::new(Toolbox {
            offered,
            gate: Gate::new(journal.clone(), env.cwd(), edit_scope),
            supervisor: Supervisor::default(),
            background: Background::new(journal.clone()),
            journal: journal.clone(),
            env,
        });
        let session =
            Session { journal, tools, replies, instructions, max_turns: options.max_turns };
        Ok(transport::spawn(actor::Actor::new(session, notices, drafts)))
    }
}

/// In the table's order whatever the user's, so that the same set gives the same request.
fn offered_tools(options: &SessionOptions) -> Result<Vec<ToolEntry>, Refusal> {
    let Some(names) = &options.tools else { return Ok(tools::ALL.to_vec()) };
    let names: Vec<_> =
        names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
    let is_named = |tool: &ToolEntry, name: &str| tool.name.eq_ignore_ascii_case(name);
    if let Some(unknown) = names.iter().find(|name| !tools::ALL.iter().any(|t| is_named(t, name))) {
        let known = tools::ALL.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        let message = format!("there is no tool {unknown:?}. Choose from {known}.");
        return Err(Refusal::new(RefusalKind::Usage, message));
    }
    Ok(tools::ALL
        .iter()
        .filter(|tool| names.iter().any(|name| is_named(tool, name)))
        .copied()
        .collect())
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::new(RefusalKind::Config, error)
    }
}
