//! The commands that `/help` lists under "Review and undo".

use biu_events::CommandEffect;
use futures::FutureExt;

use crate::app::commands::Handler::{Output, Turn};
use crate::app::commands::{Command, changes, restore};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "changes",
        arguments: "[<uuid>|attempt-<n>] [<path>…]",
        help: "Review the agent's own changes, of the conversation, a turn or an attempt",
        effect: CommandEffect::None,
        handler: Output(|session, given| changes::patch(session, given).boxed()),
    },
    Command {
        name: "undo",
        arguments: "[<uuid>] [<path>…] [--hunk <n>] [--all] [--git] [--keep <path>] [--take <path>] [--dry-run] [--list] [--force]",
        help: "Revert the last turn that changed files, or that turn, file or hunk",
        effect: CommandEffect::Restore,
        handler: Turn(|session, given| restore::undo(session, given).boxed()),
    },
    Command {
        name: "rewind",
        arguments: "[<uuid> [--conversation] [--all] [--git] [--keep <path>] [--take <path>] [--dry-run] [--list] [--force]]",
        help: "List the messages, or restore the files to just before one",
        effect: CommandEffect::Restore,
        handler: Turn(|session, given| restore::rewind(session, given).boxed()),
    },
    Command {
        name: "redo",
        arguments: "[--keep <path>] [--dry-run] [--list] [--force]",
        help: "Take back an undo or a rewind",
        effect: CommandEffect::Restore,
        handler: Turn(|session, given| restore::redo(session, given).boxed()),
    },
];
