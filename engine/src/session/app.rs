//! What a session needs from the layer above it, which it cannot import: above all the slash commands.

use biu_events::{CommandInfo, CommandOutput, Goal, Refusal, RestoreRequest};
use futures::future::BoxFuture;

use super::{Drafter, Session, Stop};
use crate::extensions::Expansion;

/// The services that the `app` layer provides to a session.
pub(crate) trait App: Send + Sync {
    /// Decides whether `text` is a slash command, and when it may run. Returns `None` for a message, which
    /// may start with a slash if it starts with a path. Fails for a command that does not exist, or that
    /// the ceiling forbids.
    fn recognise_command(
        &self,
        session: &Session,
        text: &str,
    ) -> Result<Option<CommandTiming>, Refusal>;

    fn run_command<'a>(
        &self,
        session: &'a Session,
        text: &'a str,
    ) -> BoxFuture<'a, Result<CommandOutcome, Refusal>>;

    /// Lists the built-in commands, then the user's commands and skills.
    fn list_commands(&self, session: &Session) -> Vec<CommandInfo>;

    /// Returns what to tell a user who has never worked with biu in this project.
    fn welcome(&self, session: &Session) -> Vec<String>;

    /// Starts work that is not urgent. The session calls this once a frontend is ready for the user.
    fn on_prepare(&self, session: &Session);

    fn on_refusal(&self, refusal: &Refusal);
}

/// When a slash command may run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CommandTiming {
    /// The command changes the model's context or the files, so no turn may be running.
    BetweenTurns,
    /// The command is quick, and later requests must see what it has changed.
    InOrder,
    /// The command may read a whole log, so it runs beside the session's other requests.
    Beside,
    /// The command runs like `Beside`, but may also wait on a server. If its output is to be logged, it
    /// runs as a turn, so that it can be interrupted.
    Slow,
}

/// What a slash command leaves for the session to do.
pub(crate) enum CommandOutcome {
    Output(CommandOutput),
    Compact {
        focus: String,
    },
    /// The command opens a turn of the conversation.
    Open(TurnOpening),
    /// The work that was cut short is to go on.
    Continue,
    Job(Box<dyn Job>),
    Restore(RestoreRequest),
    /// The model is to answer this question outside the conversation.
    Aside(String),
}

/// How a slash command begins its turn.
pub(crate) enum TurnOpening {
    Prompt(Expansion),
    Delegate(DelegatedTask),
    /// The message is `task`, and is worked on as `goal` says.
    Goal {
        task: String,
        goal: Goal,
    },
}

/// Work that a slash command hands straight to a subagent.
pub(crate) struct DelegatedTask {
    pub(crate) agent_type: String,
    pub(crate) description: String,
    pub(crate) task: String,
    /// The subagent's answer is a plan, which then goes up for approval.
    pub(crate) submits_plan: bool,
}

/// A command's long work, such as a commit. It runs as a turn outside the conversation.
pub(crate) trait Job: Send {
    fn run<'a>(
        self: Box<Self>,
        drafter: &'a Drafter<'a>,
    ) -> BoxFuture<'a, Result<CommandOutput, Stop>>;
}
