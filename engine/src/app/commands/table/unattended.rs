//! The commands that `/help` lists under "Goals and attempts".

use biu_events::CommandEffect;
use futures::FutureExt;

use crate::app::commands::Handler::Turn;
use crate::app::commands::{Command, goals};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "continue",
        arguments: "",
        help: "Carry on the work that a crash, an interrupt or a limit cut short",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| goals::carry_on(session, given).boxed()),
    },
    Command {
        name: "goal",
        arguments: "<task> --until <command>",
        help: "Keep the model at work until the command passes",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| goals::goal(session, given).boxed()),
    },
    Command {
        name: "try",
        arguments: "<n> [--models <a,b>] <task> [--until <command>]",
        help: "Run the task n times side by side, each in a copy of the files",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| goals::attempts(session, given).boxed()),
    },
    Command {
        name: "pick",
        arguments: "[<n> [--keep <path>]…]",
        help: "Compare the last attempts, or apply one",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| goals::pick(session, given).boxed()),
    },
];
