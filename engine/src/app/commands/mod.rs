//! The slash commands. One table, in `table/`, serves every frontend.
//!
//! A new command is a handler and a row in that table. A handler is an async function that parses
//! its own clap type with [`Arguments`]; `tasks.rs` is a short example. Start at `dispatch` to see
//! how a typed line reaches its handler.

mod account;
mod agents;
mod arguments;
mod ceiling;
mod changes;
mod context;
mod context_items;
mod cost;
mod diagnosis;
mod directories;
pub(super) mod dispatch;
mod export;
mod git;
mod goals;
mod mcp;
mod memory;
mod model;
mod overview;
mod permissions;
mod plan;
mod plugins;
mod prompts;
mod restore;
mod rules;
mod sessions;
mod style;
mod table;
mod tasks;
mod todo;
mod trust;
mod upkeep;

use biu_events::{CommandEffect, CommandOutput, Record, Refusal, RefusalKind};
pub use dispatch::built_in_commands;
use futures::future::BoxFuture;

use self::arguments::Arguments;
use crate::session::{CommandOutcome, Session};

/// The result of a command that only has something to show.
type CommandResult = Result<CommandOutput, Refusal>;

/// The result of a command that may ask the session to run a turn.
type TurnResult = Result<CommandOutcome, Refusal>;

/// One row of the command table.
struct Command {
    name: &'static str,
    /// The synopsis of the arguments, which `/help` and the usage line show.
    arguments: &'static str,
    help: &'static str,
    /// The most that the command can do. It decides when the command may run.
    effect: CommandEffect,
    handler: Handler,
}

type HandlerFn<T> = for<'a> fn(&'a Session, &'a Arguments<'a>) -> BoxFuture<'a, T>;

/// The function that carries a command out, and how the session runs it.
enum Handler {
    /// The command returns its output promptly.
    Output(HandlerFn<CommandResult>),
    /// The command may wait on a server, so it runs beside the session's other requests.
    Slow(HandlerFn<CommandResult>),
    /// The command may start longer work, which runs as a turn that the user can interrupt.
    Turn(HandlerFn<TurnResult>),
    /// The frontend carries the command out, if it has a screen.
    Screen,
}

async fn help(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let text = given.free_text()?;
    let name = text.trim_start_matches('/');
    let mut commands = session.app.list_commands(session);
    commands.retain(|command| name.is_empty() || command.name.eq_ignore_ascii_case(name));
    if name.is_empty() && session.journal.alias().is_some() {
        // The clients of a bridge have no terminal, or else a help of their own.
        commands.retain(|command| command.effect != CommandEffect::Screen);
    }
    if commands.is_empty() {
        return Err(unknown(name, session));
    }
    let mut output = CommandOutput::default();
    for group in commands.chunk_by(|a, b| a.group == b.group) {
        let rows = group.iter().map(|command| row([&command.synopsis(), &command.described()]));
        let gap = if output.sections.is_empty() { "" } else { "\n" };
        output = output.with_text(format!("{gap}{}", group[0].group)).with_table(rows.collect());
    }
    Ok(output)
}

/// Returns the refusal for an unknown command. It suggests a command with a similar name, if any.
fn unknown(name: &str, session: &Session) -> Refusal {
    const MAX_TYPOS: usize = 2;
    let name = &name[..name.floor_char_boundary(64)];
    let commands = session.app.list_commands(session);
    let distances = commands
        .into_iter()
        .map(|command| (strsim::osa_distance(&command.name, name), command.name));
    let guess = match distances.min() {
        Some((distance, nearest)) if distance <= MAX_TYPOS && !name.is_empty() => {
            format!(" Did you mean /{nearest}?")
        }
        _ => String::new(),
    };
    usage(format!("unknown command /{name}.{guess} /help lists the commands."))
}

/// Returns the refusal for a mistake in what the user typed.
fn usage(message: String) -> Refusal {
    Refusal::new(RefusalKind::Usage, message)
}

/// Returns the refusal for a problem with a file, or with something that the user named.
fn cannot(problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Failed, format!("{}.", problem.to_string().trim_end_matches('.')))
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

/// Folds the session's whole chain from the disk, off the async thread.
async fn fold<T: Send + 'static>(
    session: &Session,
    mut state: T,
    apply: fn(&mut T, &Record),
) -> Result<T, Refusal> {
    let chain = session.journal.chain();
    Ok(crate::system::blocking(move || {
        chain.fold(|record| apply(&mut state, record)).map(|_| state)
    })
    .await?)
}

/// Turns pairs of a label and a value into the rows of a table.
fn labelled(rows: impl IntoIterator<Item = (&'static str, String)>) -> Vec<Vec<String>> {
    rows.into_iter().map(|(label, value)| vec![label.to_owned(), value]).collect()
}
