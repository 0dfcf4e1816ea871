//! Runs one session. An actor takes the frontend's requests in order, and starts turns. A turn asks the
//! model and runs its tool calls until the model has answered. Everything that happens is committed to the
//! journal, which frontends follow.
//!
//! Start with `actor.rs`, then `submit.rs` for the path of a message and `turn.rs` for the loop.
//! `setup.rs` puts a session together. `goal.rs` has what makes a turn go on until its work is done, and
//! `subagent.rs` the turns that run within it. Most other files add one step of the loop to `Turn`.

mod actor;
mod answer_schema;
mod app;
mod aside;
mod attempts;
mod budget;
mod calls;
mod command;
mod compaction;
mod copies;
mod crew;
mod drafter;
mod goal;
mod hooks;
mod instructions;
pub(crate) mod ledger;
mod models;
mod news;
mod options;
mod permissions;
mod queries;
mod repair;
mod request;
mod restore;
pub(crate) mod resume;
mod retry;
mod review;
mod rounds;
mod script;
pub(crate) mod secrets;
mod setup;
mod stop;
mod stream_log;
mod subagent;
mod submit;
mod surroundings;
mod touched_checks;
mod transport;
mod turn;
mod uploads;
mod user_shell;
mod window;
mod work;

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use app::{App, CommandOutcome, CommandTiming, DelegatedTask, Job, TurnOpening};
use biu_events::{Refusal, RefusalKind};
use budget::Budget;
pub(crate) use drafter::Drafter;
pub(crate) use instructions::SystemPrompt;
pub(crate) use models::Models;
pub(crate) use options::SharedSpend;
pub use options::{GoalRequest, Resume, SessionOptions};
pub(crate) use permissions::rule_notices;
pub(crate) use restore::changes_in_words;
pub(crate) use retry::explain as explain_failure;
pub(crate) use script::RecordedReplies;
pub(crate) use setup::SessionBuilder;
pub(crate) use stop::Stop;
use tokio_util::task::TaskTracker;

use crate::config::settings::SettingsStore;
use crate::config::{Compaction, Config, ConfigError, RouteFlags};
use crate::extensions::Extensions;
use crate::journal::Journal;
use crate::permissions::{Authority, Gate};
use crate::system::Environment;
use crate::tools::Toolbox;
use crate::tools::hooks::StatusLine;
use crate::workspace::{PathIndex, Workspace};

/// What the actor, its turns and the slash commands share.
pub(crate) struct Session {
    pub(crate) journal: Journal,
    pub(crate) env: Environment,
    pub(crate) settings: Arc<SettingsStore>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) gate: Gate,
    pub(crate) extensions: Arc<Extensions>,
    pub(crate) workspace: Arc<Workspace>,
    /// The tools of the main conversation.
    pub(crate) tools: Arc<Toolbox>,
    pub(crate) app: Arc<dyn App>,
    pub(crate) config: Arc<Config>,
    pub(crate) route_flags: RouteFlags,
    replies: ReplySource,
    pub(crate) system_prompt: SystemPrompt,
    max_turns: Option<NonZeroU32>,
    budget: Budget,
    /// The longest wait for the end of a usage limit, if the user has set one.
    max_wait: Option<Duration>,
    /// The goal of the command line, until the first message has taken it.
    first_goal: Mutex<GoalRequest>,
    /// The checks that the user has given or allowed in this run.
    approved_checks: Mutex<HashSet<String>>,
    answer_schema: Option<answer_schema::AnswerSchema>,
    pub(crate) crew: Arc<crew::Crew>,
    pub(crate) compaction: Compaction,
    status_line: StatusLine,
    paths: PathIndex,
    kept_history: review::KeptHistory,
    /// The questions that have been asked aside and are not answered yet.
    asides: TaskTracker,
    /// What the user's own commands have printed during this turn, until the model can be told.
    shell_news: Mutex<Vec<String>>,
    is_resumed: AtomicBool,
    /// Whether a turn has begun in this run, and so the `SessionStart` hooks have fired.
    has_started: AtomicBool,
}

/// Where the model's side of the conversation comes from.
pub(crate) enum ReplySource {
    Live(Box<Models>),
    Recorded(RecordedReplies),
}

impl Session {
    /// Returns the models, or refuses if the session is a replay.
    pub(crate) fn models(&self) -> Result<&Models, Refusal> {
        match &self.replies {
            ReplySource::Live(models) => Ok(models),
            ReplySource::Recorded(_) => {
                Err(Refusal::new(RefusalKind::Usage, "a replay has no model"))
            }
        }
    }
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::new(RefusalKind::Config, error)
    }
}
