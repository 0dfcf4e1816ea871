//! The commands that `/help` lists under "Tasks, plans and subagents".

use biu_events::CommandEffect;
use futures::FutureExt;

use crate::app::commands::Handler::{Output, Turn};
use crate::app::commands::{Command, agents, plan, tasks, todo};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "todo",
        arguments: "",
        help: "Show the model's task list",
        effect: CommandEffect::None,
        handler: Output(|session, given| todo::show(session, given).boxed()),
    },
    Command {
        name: "tasks",
        arguments: "[list|output <id> [n]|kill <id>|killall]",
        help: "Manage background commands",
        effect: CommandEffect::Processes,
        handler: Output(|session, given| tasks::tasks(session, given).boxed()),
    },
    Command {
        name: "plan",
        arguments: "[list [--all]|show [<id>]|rm [<id>|--older-than <age>]|diff|approvals]",
        help: "List or show saved plans, or compare the work with the active one",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| plan::plan(session, given).boxed()),
    },
    Command {
        name: "ultraplan",
        arguments: "<task>",
        help: "Have a subagent design a change, and put its plan up for approval",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| agents::ultraplan(session, given).boxed()),
    },
    Command {
        name: "review",
        arguments: "[<scope>]",
        help: "Have a subagent review this branch's changes",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| agents::review(session, given).boxed()),
    },
    Command {
        name: "verify",
        arguments: "[<scope>]",
        help: "Have a subagent run the changes, and give a verdict",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| agents::verify(session, given).boxed()),
    },
    Command {
        name: "agents",
        arguments: "[stop <id>|send <id> <message>|create <name> [--scope user|project] [--from explore|review|verify|plan] [--force]]",
        help: "List the subagents at work and their types, stop or message one, or write a new type",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| agents::agents(session, given).boxed()),
    },
];
