//! The options with which a session is opened.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use biu_events::{
    Alias, Ceiling, EarlierMessage, MessageId, PermissionMode, Refusal, RefusalKind, SessionId,
};

use crate::config::settings::RunSettings;
use crate::config::{Config, RouteFlags};
use crate::system::Environment;

/// The dollars that count against a budget.
pub(crate) type SharedSpend = Arc<Mutex<f64>>;

/// What one run asks of its session. None of it is restored by a resume, apart from the model
/// and a stricter mode.
#[derive(Debug, Clone, Default)]
pub struct SessionOptions {
    pub resume: Option<Resume>,
    /// If set, the session branches from just before this message of the resumed conversation.
    pub at: Option<MessageId>,
    /// Keeps the log and blobs in temporary storage.
    pub no_log: bool,
    /// The session only runs a subcommand such as `biu plugin list`.
    pub is_for_subcommand: bool,
    pub config: Option<PathBuf>,
    pub route: RouteFlags,
    pub model: Option<String>,
    /// The model's reasoning effort.
    pub effort: Option<String>,
    /// Text for the start of the system prompt.
    pub system: Option<String>,
    /// The names of the tools to offer. `None` offers all.
    pub tools: Option<Vec<String>>,
    /// The most model round trips in one turn.
    pub max_turns: Option<NonZeroU32>,
    /// No request is sent once this run has cost this many dollars.
    pub max_cost: Option<f64>,
    /// How long a request may wait for the end of a usage limit.
    pub max_wait: Option<Duration>,
    /// How the first message is worked on.
    pub goal: GoalRequest,
    /// A file with the JSON Schema that each answer must fit.
    pub answer_schema: Option<PathBuf>,
    /// A further file of settings, and further rules.
    pub settings: Option<PathBuf>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub permission_mode: Option<PermissionMode>,
    /// Further working directories, as the user wrote them.
    pub directories: Vec<String>,
    /// Turns the sandbox on, whatever the settings say.
    pub sandbox: bool,
    /// The name of a git worktree to start in. It is created if need be.
    pub worktree: Option<String>,
    /// The frontend shows questions, and answers them with `Op::Respond`.
    pub answers_questions: bool,
    /// A person takes part, so there will be pauses that the prompt cache should outlast.
    pub is_attended: bool,
    /// The limits that nothing in the session can lift.
    pub ceiling: Option<Ceiling>,
    /// The name under which clients find the conversation. A new conversation that has one is logged at
    /// once.
    pub alias: Option<Alias>,
    /// The messages that a new conversation begins with.
    pub history: Vec<EarlierMessage>,
    /// Further MCP servers by name, each written like an entry of `.mcp.json`.
    pub(crate) mcp_servers: Vec<(String, serde_json::Value)>,
    /// The cost so far, shared by the sessions that one process opens for one conversation.
    pub(crate) spent: Option<SharedSpend>,
}

impl SessionOptions {
    /// Loads the config, with what these options add to it.
    pub(crate) fn load_config(
        &self,
        env: &Environment,
        notices: &mut Vec<String>,
    ) -> Result<Config, Refusal> {
        let mut config = Config::load(self.config.as_deref(), env, notices)?;
        config.clients_servers.clone_from(&self.mcp_servers);
        config.run = RunSettings::new(self.settings.as_deref(), &self.allow, &self.deny, env)
            .map_err(|problem| Refusal::new(RefusalKind::Usage, problem))?;
        Ok(config)
    }
}

/// A goal as the user has written it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GoalRequest {
    /// The command that must pass.
    pub until: Option<String>,
    pub attempts: Option<usize>,
    /// The models that the attempts take in turn.
    pub models: Vec<String>,
}

/// Which stored conversation to resume.
#[derive(Debug, Clone, PartialEq)]
pub enum Resume {
    /// The last-written conversation of the current directory.
    Latest,
    /// The conversation as it was at the end of this log, even if a later log continues it.
    Session(SessionId),
    /// The last log of this project that records the alias. The new log records it too.
    Alias(Alias),
}
