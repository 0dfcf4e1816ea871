use biu_events::CommandEffect;
use futures::FutureExt;

use crate::commands::Handler::Output;
use crate::commands::{Command, restore};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "undo",
        arguments: "[<uuid>] [--dry-run] [--keep <path>] [--force]",
        help: "Revert the files of the last turn that changed any, or of that one turn",
        effect: CommandEffect::Restore,
        handler: Output(|session, given| restore::undo(session, given).boxed()),
    },
    Command {
        name: "rewind",
        arguments: "[<uuid> [--dry-run] [--conversation] [--keep <path>] [--force]]",
        help: "List the messages, or restore the files to just before one",
        effect: CommandEffect::Restore,
        handler: Output(|session, given| restore::rewind(session, given).boxed()),
    },
    Command {
        name: "redo",
        arguments: "[--dry-run] [--keep <path>] [--force]",
        help: "Take back an undo or a rewind",
        effect: CommandEffect::Restore,
        handler: Output(|session, given| restore::redo(session, given).boxed()),
    },
];
