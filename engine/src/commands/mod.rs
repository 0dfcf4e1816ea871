//! Slash commands. One table serves every frontend: a new command is a handler and a row.

mod directories;
mod model;
mod permissions;
mod tasks;
mod todo;
mod trust;

use std::path::Path;

use biu_events::{CommandEffect, CommandInfo, CommandOutput, Refusal, RefusalKind};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::session::Session;

type CommandResult = Result<CommandOutput, Refusal>;

struct Command {
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    effect: CommandEffect,
    handler: for<'a> fn(&'a Session, &'a Arguments<'a>) -> BoxFuture<'a, Handled>,
}

struct Arguments<'a> {
    text: &'a str,
    words: Vec<&'a str>,
}

/// Absent when the arguments do not fit the command.
type Handled = Option<CommandResult>;

const COMMANDS: &[Command] = &[
    Command {
        name: "help",
        arguments: "",
        help: "List the commands",
        effect: CommandEffect::None,
        handler: |_, given| async { given.words.is_empty().then(|| Ok(help())) }.boxed(),
    },
    Command {
        name: "model",
        arguments: "[<id>]",
        help: "Show the model, or switch it for this conversation",
        effect: CommandEffect::Session,
        handler: |session, given| model::model(session, &given.words).boxed(),
    },
    Command {
        name: "effort",
        arguments: "[high|medium|low|<model-id>]",
        help: "Show or switch the tier, which sets the model and its reasoning effort",
        effect: CommandEffect::Session,
        handler: |session, given| model::effort(session, &given.words).boxed(),
    },
    Command {
        name: "fast",
        arguments: "",
        help: "Switch to the quickest, cheapest tier, like /effort low",
        effect: CommandEffect::Session,
        handler: |session, given| model::fast(session, &given.words).boxed(),
    },
    Command {
        name: "break-cache",
        arguments: "",
        help: "Send the next request without the prompt cache, for debugging",
        effect: CommandEffect::Session,
        handler: |session, given| {
            async { given.words.is_empty().then(|| model::break_cache(session)) }.boxed()
        },
    },
    Command {
        name: "todo",
        arguments: "",
        help: "Show the model's task list",
        effect: CommandEffect::None,
        handler: |session, given| {
            async { given.words.is_empty().then(|| Ok(todo::show(session))) }.boxed()
        },
    },
    Command {
        name: "tasks",
        arguments: "[list|output <id> [n]|kill <id>|killall]",
        help: "Manage background commands",
        effect: CommandEffect::Processes,
        handler: |session, given| tasks::tasks(session, &given.words).boxed(),
    },
    Command {
        name: "permissions",
        arguments: "[explain <Tool(subject)>]",
        help: "Show the mode and the rules, or what they decide for one call",
        effect: CommandEffect::None,
        handler: |session, given| async { permissions::permissions(session, given) }.boxed(),
    },
    Command {
        name: "mode",
        arguments: "[<mode>]",
        help: "Show or switch the permission mode",
        effect: CommandEffect::Permissions,
        handler: |session, given| async { permissions::mode(session, given) }.boxed(),
    },
    Command {
        name: "add-dir",
        arguments: "<path> [--remember]",
        help: "Add a working directory, for this run or for good",
        effect: CommandEffect::Permissions,
        handler: |session, given| async { directories::add(session, given) }.boxed(),
    },
    Command {
        name: "remove-dir",
        arguments: "<path>",
        help: "Take a working directory away for this run",
        effect: CommandEffect::Permissions,
        handler: |session, given| async { directories::remove(session, given) }.boxed(),
    },
    Command {
        name: "trust",
        arguments: "[here|session|add <path>|remove <path>]",
        help: "Show or change the folders whose settings and hooks count",
        effect: CommandEffect::Permissions,
        handler: |session, given| async { trust::trust(session, given) }.boxed(),
    },
    Command {
        name: "hooks",
        arguments: "[<event>]",
        help: "List the hooks",
        effect: CommandEffect::None,
        handler: |session, given| async { permissions::hooks(session, given) }.boxed(),
    },
    Command {
        name: "reload",
        arguments: "",
        help: "Read the settings again",
        effect: CommandEffect::Permissions,
        handler: |session, given| {
            async { given.words.is_empty().then(|| permissions::reload(session)) }.boxed()
        },
    },
];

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

pub(crate) async fn run(session: &Session, typed: Typed<'_>) -> CommandResult {
    let command = find(typed.name).ok_or_else(|| unknown(typed.name))?;
    let text = typed.arguments.trim();
    let arguments = Arguments { text, words: text.split_whitespace().collect() };
    let handled = (command.handler)(session, &arguments).await;
    handled.unwrap_or_else(|| Err(usage(format!("usage: {}", command.synopsis()))))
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
