//! Slash commands. One table serves every frontend: a new command is a handler and a row.

mod context;
mod cost;
mod directories;
mod export;
mod model;
mod overview;
mod permissions;
mod restore;
mod sessions;
mod table;
mod tasks;
mod todo;
mod trust;

use std::path::Path;

use biu_events::{CommandEffect, CommandInfo, CommandOutput, Record, Refusal, RefusalKind};
use futures::future::BoxFuture;
use table::COMMANDS;

use crate::session::Session;

type CommandResult = Result<CommandOutput, Refusal>;

struct Command {
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    effect: CommandEffect,
    handler: Handler,
}

enum Handler {
    Output(for<'a> fn(&'a Session, &'a Arguments<'a>) -> BoxFuture<'a, Handled>),
    /// It needs the model, so it runs as a turn that can be followed and interrupted.
    Compact,
}

pub(crate) enum Outcome {
    Output(CommandOutput),
    Compact { focus: String },
}

struct Arguments<'a> {
    text: &'a str,
    words: Vec<&'a str>,
}

/// Absent when the arguments do not fit the command.
type Handled = Option<CommandResult>;

/// A slash command as it was typed.
pub(crate) struct Typed<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// Absent for a message, which may well start with a path.
pub(crate) fn parse(text: &str) -> Option<Typed<'_>> {
    let text = text.trim();
    let (word, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let name = word.strip_prefix('/')?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    let is_command = find(name).is_some() || (is_name && !Path::new(word).exists());
    is_command.then_some(Typed { name, arguments })
}

pub(crate) async fn run(
    session: &Session,
    typed: Typed<'_>,
    is_turn_running: bool,
) -> Result<Outcome, Refusal> {
    let command = find(typed.name).ok_or_else(|| unknown(typed.name))?;
    if is_turn_running
        && matches!(command.effect, CommandEffect::Conversation | CommandEffect::Restore)
    {
        let message = format!(
            "/{} must wait until the turn has ended. Interrupt it, or try again then.",
            command.name
        );
        return Err(Refusal::new(RefusalKind::Busy, message));
    }
    let text = typed.arguments.trim();
    let Handler::Output(handler) = command.handler else {
        return Ok(Outcome::Compact { focus: text.to_owned() });
    };
    let handled =
        handler(session, &Arguments { text, words: text.split_whitespace().collect() }).await;
    handled
        .unwrap_or_else(|| Err(usage(format!("usage: {}", command.synopsis()))))
        .map(Outcome::Output)
}

pub(crate) fn table() -> Vec<CommandInfo> {
    let info = |command: &Command| CommandInfo {
        name: command.name.to_owned(),
        arguments: command.arguments.to_owned(),
        help: command.help.to_owned(),
        effect: command.effect,
    };
    COMMANDS.iter().map(info).collect()
}

impl Command {
    fn synopsis(&self) -> String {
        format!("/{} {}", self.name, self.arguments).trim_end().to_owned()
    }
}

impl<'a> Arguments<'a> {
    /// The words as a shell would split them. A lone apostrophe is part of its word.
    fn quoted_words(&self) -> Vec<String> {
        // A shell would take `#` for the start of a comment.
        let split = shlex::split(self.text).filter(|_| self.text.contains(['"', '\'', '\\']));
        split.unwrap_or_else(|| self.words.iter().map(|&word| word.to_owned()).collect())
    }

    fn after_first_word(&self) -> &'a str {
        self.text.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim_start())
    }
}

/// A path may hold spaces with or without quotes around it.
fn unquoted(path: &str) -> &str {
    let path = path.trim();
    ['"', '\'']
        .iter()
        .find_map(|&quote| path.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(path)
}

fn help() -> CommandOutput {
    CommandOutput::table(COMMANDS.iter().map(|c| vec![c.synopsis(), c.help.to_owned()]).collect())
}

fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))
}

fn unknown(name: &str) -> Refusal {
    const MAX_TYPOS: usize = 2;
    let name = &name[..name.len().min(64)];
    let distances = COMMANDS.iter().map(|c| (strsim::osa_distance(c.name, name), c.name));
    let nearest = distances.min().filter(|(distance, _)| *distance <= MAX_TYPOS);
    let guess =
        nearest.map(|(_, nearest)| format!(" Did you mean /{nearest}?")).unwrap_or_default();
    usage(format!("unknown command /{name}.{guess} /help lists the commands."))
}

fn usage(message: String) -> Refusal {
    Refusal::new(RefusalKind::Usage, message)
}

/// Folds the session's whole chain from the disk, off the async thread.
async fn fold<T: Send + 'static>(
    session: &Session,
    mut state: T,
    apply: fn(&mut T, &Record),
) -> Result<T, Refusal> {
    let chain = session.journal.chain();
    Ok(crate::blocking(move || chain.fold(|record| apply(&mut state, record)).map(|_| state))
        .await?)
}

fn labelled(rows: impl IntoIterator<Item = (&'static str, String)>) -> Vec<Vec<String>> {
    rows.into_iter().map(|(label, value)| vec![label.to_owned(), value]).collect()
}
