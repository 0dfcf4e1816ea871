//! The commands that `/help` lists under "Conversation".

use biu_events::CommandEffect;
use futures::FutureExt;

use crate::app::commands::Handler::{Output, Turn};
use crate::app::commands::{Command, context, context_items, export, overview, sessions};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "btw",
        arguments: "<question>",
        help: "Ask something aside, also during a turn; the conversation does not keep it",
        effect: CommandEffect::None,
        handler: Turn(|_, given| context::aside(given).boxed()),
    },
    Command {
        name: "compact",
        arguments: "[<focus>]",
        help: "Replace the conversation so far with a summary",
        effect: CommandEffect::Conversation,
        handler: Turn(|session, given| context::compact(session, given).boxed()),
    },
    Command {
        name: "clear",
        arguments: "",
        help: "Start over with an empty conversation",
        effect: CommandEffect::Conversation,
        handler: Output(|session, given| context::clear(session, given).boxed()),
    },
    Command {
        name: "context",
        arguments: "[all|drop <n>…|pin <n>…|unpin <n>…]",
        help: "Show what fills the model's window, and drop or pin its items",
        effect: CommandEffect::Session,
        handler: Output(|session, given| context_items::context(session, given).boxed()),
    },
    Command {
        name: "sessions",
        arguments: "",
        help: "List this project's conversations",
        effect: CommandEffect::None,
        handler: Output(|session, given| sessions::list(session, given).boxed()),
    },
    Command {
        name: "resume",
        arguments: "[#<n>|latest|<id>]",
        help: "Go on with another conversation",
        effect: CommandEffect::Conversation,
        handler: Output(|session, given| sessions::resume(session, given).boxed()),
    },
    Command {
        name: "rename",
        arguments: "[<title>|clear]",
        help: "Show, set or remove this conversation's title",
        effect: CommandEffect::Session,
        handler: Output(|session, given| sessions::rename(session, given).boxed()),
    },
    Command {
        name: "export",
        arguments: "<path> [--format md|json|anthropic-replay|atif]",
        help: "Write this conversation to a file, with secrets masked",
        effect: CommandEffect::Export,
        handler: Output(|session, given| export::export(session, given).boxed()),
    },
    Command {
        name: "share",
        arguments: "[md|json|<path>]",
        help: "Export to a temporary file, and copy its path",
        effect: CommandEffect::Export,
        handler: Output(|session, given| export::share(session, given).boxed()),
    },
    Command {
        name: "stats",
        arguments: "",
        help: "Show the time, messages, tokens and files of this conversation",
        effect: CommandEffect::None,
        handler: Output(|session, given| overview::stats(session, given).boxed()),
    },
    Command {
        name: "summary",
        arguments: "",
        help: "Show what was asked, done and changed, with no model call",
        effect: CommandEffect::None,
        handler: Output(|session, given| overview::summary(session, given).boxed()),
    },
];
