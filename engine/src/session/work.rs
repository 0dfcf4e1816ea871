//! Runs the work of a turn: a message, a compaction, a command, a restore, or the user's own shell command.

use super::drafter::Requester;
use super::restore::CheckedRestore;
use super::turn::{Turn, converse};
use super::{Drafter, Job, Session, Stop};
use biu_events::{CommandOutput, Event};
use biu_replay::QueuedMessage;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// What a turn is for.
pub(super) enum TurnWork {
    /// Answer the message that has just been logged. `pending_message` holds it if it has yet to be
    /// expanded or shown to hooks.
    Answer {
        pending_message: Option<QueuedMessage>,
    },
    /// Carry on the work that was cut short.
    Continue,
    Compact {
        focus: String,
        /// The command as it was typed, if it is to be logged.
        typed: Option<String>,
    },
    Job {
        typed: String,
        job: Box<dyn Job>,
        requester: Requester,
    },
    /// Log a command's output. If `output` is `None`, the command has yet to run.
    Report {
        typed: String,
        output: Option<CommandOutput>,
    },
    Restore {
        /// The command as it was typed, or `None` when a frontend asked with an op.
        typed: Option<String>,
        restore: Box<CheckedRestore>,
    },
    /// Run a shell command that the user typed.
    Shell {
        command: String,
    },
}

pub(super) async fn run(
    session: Arc<Session>,
    work: TurnWork,
    cancel: CancellationToken,
) -> Result<(), Stop> {
    let mut turn = Turn::new(session.tools.clone(), session, cancel);
    let ended = match work {
        TurnWork::Answer { pending_message } => converse(&mut turn, pending_message).await,
        TurnWork::Continue => turn.carry_on().await,
        TurnWork::Compact { focus, typed } => compact(&turn, &focus, typed).await,
        TurnWork::Shell { command } => run_shell(&turn, command).await,
        // The next three return early: they are no part of the conversation, so no hook follows them.
        TurnWork::Job { typed, job, requester } => {
            return Drafter::new(&turn, requester).carry_out(typed, job).await;
        }
        TurnWork::Restore { typed, restore } => return restore.run(&turn, typed).await,
        TurnWork::Report { typed, output } => return report(&turn, typed, output).await,
    };
    let crew = &turn.session.crew;
    if ended.is_err() {
        crew.interrupt_all();
    }
    crew.wait_until(|| crew.is_empty()).await;
    if let Err(stop) = &ended {
        turn.announce_failure(stop).await;
    }
    // A hook's request to halt this turn must not end the next one.
    turn.session.tools.hooks.take_halt();
    let settled = turn.session.workspace.end_turn().await;
    ended.and(settled.map_err(Stop::from))
}

async fn report(turn: &Turn, typed: String, output: Option<CommandOutput>) -> Result<(), Stop> {
    turn.commit(Event::CommandStarted { typed: typed.clone() })?;
    let output = match output {
        Some(output) => output,
        None => {
            let running = turn.cancel.run_until_cancelled(turn.session.output_of_command(&typed));
            running.await.ok_or(Stop::INTERRUPTED)??
        }
    };
    turn.finish_command(output)
}

async fn compact(turn: &Turn, focus: &str, typed: Option<String>) -> Result<(), Stop> {
    if let Some(typed) = typed {
        turn.commit(Event::CommandStarted { typed })?;
    }
    turn.open().await?;
    turn.bring_context_up_to_date().await?;
    turn.compact_on_request(focus).await
}

async fn run_shell(turn: &Turn, command: String) -> Result<(), Stop> {
    turn.tools.workspace.begin_turn().await?;
    turn.tools.prepare_worktree(&turn.cancel).await?;
    turn.session.run_shell(command, &turn.cancel).await?;
    turn.stop_if_interrupted()
}
