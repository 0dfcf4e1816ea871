//! The commands that `/help` lists under "Memory and extensions".

use biu_events::CommandEffect;
use futures::FutureExt;

use crate::app::commands::Handler::{Output, Slow, Turn};
use crate::app::commands::{Command, mcp, memory, plugins, prompts};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "init",
        arguments: "[--force|--dry-run]",
        help: "Write a starter BIUMIND.md with this project's commands",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| memory::init(session, given).boxed()),
    },
    Command {
        name: "memory",
        arguments: "[list|reload]",
        help: "Show the instruction files and the memory, or read them again",
        effect: CommandEffect::Session,
        handler: Output(|session, given| memory::memory(session, given).boxed()),
    },
    Command {
        name: "remember",
        arguments: "[-t user|feedback|project|reference] <text>",
        help: "Save a memory for all later sessions",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| memory::remember(session, given).boxed()),
    },
    Command {
        name: "workflow",
        arguments: "[<name> [<arguments>]|show <name>]",
        help: "List, preview or run the workflows",
        effect: CommandEffect::Prompt,
        handler: Turn(|session, given| prompts::workflow(session, given).boxed()),
    },
    Command {
        name: "skills",
        arguments: "[show <name> [<arguments>]]",
        help: "List the skills, or print one",
        effect: CommandEffect::None,
        handler: Output(|session, given| prompts::skills(session, given).boxed()),
    },
    Command {
        name: "mcp",
        arguments: "[<server>|login <server>|reconnect <server>]",
        help: "List the MCP servers, show one, log in to one or start it anew",
        effect: CommandEffect::Processes,
        handler: Slow(|session, given| mcp::mcp(session, given).boxed()),
    },
    Command {
        name: "plugin",
        arguments: "[<name>|enable <name>|disable <name>|reload|install <source> [--force]|uninstall <name>|validate <path>|marketplace [add <source>|remove <name>]]",
        help: "List, show or manage the plugins",
        effect: CommandEffect::Extensions,
        handler: Slow(|session, given| plugins::plugin(session, given).boxed()),
    },
];
