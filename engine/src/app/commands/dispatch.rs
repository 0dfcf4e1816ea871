//! Finds the command that the user has typed, and calls its handler.

use std::path::Path;

use biu_events::{CommandEffect, CommandInfo, Refusal, command_name, without_alias};

use super::table::GROUPS;
use super::{Arguments, Command, Handler, ceiling, prompts, unknown, usage};
use crate::extensions::Source;
use crate::session::{CommandOutcome, CommandTiming, Session, TurnOpening};

/// Returns when the command in `text` may run, or `None` if `text` is a message for the model.
/// Refuses a misspelt command, and one that the session's ceiling forbids.
pub(in crate::app) fn recognise(
    session: &Session,
    text: &str,
) -> Result<Option<CommandTiming>, Refusal> {
    let Some(Typed { name, arguments }) = Typed::of(text) else { return Ok(None) };
    session.refresh_extensions();
    if let Some(command) = find(name) {
        session.authority.within_ceiling(|all| ceiling::admit(command, arguments, all))?;
        return Ok(Some(timing_of(command)));
    }
    if prompts::find(&session.extensions.catalog(), name).is_some() {
        return Ok(Some(CommandTiming::InOrder));
    }
    // A message may start with a path such as /tmp.
    let is_misspelt = command_name(text.trim()).is_some()
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !Path::new("/").join(name).exists();
    if is_misspelt || text.trim() == "/" { Err(unknown(name, session)) } else { Ok(None) }
}

fn timing_of(command: &Command) -> CommandTiming {
    match (&command.handler, command.effect) {
        (Handler::Slow(_), _) => CommandTiming::Slow,
        _ if command.name == "btw" => CommandTiming::Slow,
        (_, CommandEffect::Conversation | CommandEffect::Restore) => CommandTiming::BetweenTurns,
        // The model is told of a new memory, and that cannot happen in the middle of its reply.
        _ if command.name == "remember" => CommandTiming::BetweenTurns,
        (
            Handler::Output(_),
            CommandEffect::None | CommandEffect::Export | CommandEffect::Processes,
        ) => CommandTiming::Beside,
        _ => CommandTiming::InOrder,
    }
}

/// Runs a command that [`recognise`] has accepted.
pub(in crate::app) async fn run(session: &Session, text: &str) -> Result<CommandOutcome, Refusal> {
    let Typed { name, arguments: text } = Typed::of(text).ok_or_else(|| unknown(text, session))?;
    let catalog = session.extensions.catalog();
    let users_own = prompts::find(&catalog, name);
    let Some(command) = find(name) else {
        let template = users_own.ok_or_else(|| unknown(name, session))?;
        return Ok(CommandOutcome::Open(TurnOpening::Prompt(template.expand(text, &session.env))));
    };
    if let Some(hidden) = users_own.filter(|it| !matches!(it.source, Source::Plugin(_))) {
        session.tools.tell_once(&[hidden.notice_of_built_in()]);
    }
    let given = Arguments { text, synopsis: format!("/{name} {}", command.arguments) };
    match command.handler {
        Handler::Output(handle) | Handler::Slow(handle) => {
            handle(session, &given).await.map(CommandOutcome::Output)
        }
        Handler::Turn(handle) => handle(session, &given).await,
        Handler::Screen => {
            // A wrong flag gets the usage line, as it does with every other command.
            given.free_text()?;
            Err(usage(format!("/{name} works only in the terminal interface.")))
        }
    }
}

/// A slash command as it was typed.
struct Typed<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> Typed<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let text = text.trim().strip_prefix('/')?;
        let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        Some(Self { name, arguments: arguments.trim() })
    }
}

/// Returns the slash commands that every session has.
pub fn built_in_commands() -> Vec<CommandInfo> {
    let info = |group: &str, &Command { name, arguments, help, effect, .. }: &Command| {
        CommandInfo::new(name, arguments, help, effect, group)
    };
    GROUPS
        .iter()
        .flat_map(|(group, commands)| commands.iter().map(|command| info(group, command)))
        .collect()
}

/// Returns the built-in commands that the ceiling allows, followed by the user's commands and skills.
pub(crate) fn list(session: &Session) -> Vec<CommandInfo> {
    let own = prompts::table(&session.extensions.catalog(), |name| find(name).is_some());
    let is_allowed =
        |command| session.authority.within_ceiling(|all| ceiling::admit(command, "", all)).is_ok();
    built_in_commands()
        .into_iter()
        .filter(|info| find(&info.name).is_some_and(is_allowed))
        .chain(own.into_iter().filter(|own| find(&own.name).is_none()))
        .collect()
}

fn find(name: &str) -> Option<&'static Command> {
    let name = without_alias(name);
    GROUPS
        .iter()
        .flat_map(|(_, commands)| *commands)
        .find(|command| command.name.eq_ignore_ascii_case(name))
}
