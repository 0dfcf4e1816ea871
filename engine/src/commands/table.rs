//! Every command, in the order of `/help`.

use biu_events::CommandEffect;
use futures::FutureExt;

use super::Handler::{Output, Slow, Turn};
use super::{
    Command, Outcome, agents, context, cost, directories, export, help, mcp, memory, model,
    overview, permissions, plan, plugins, prompts, restore, sessions, style, tasks, todo, trust,
};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "help",
        arguments: "",
        help: "List the commands",
        effect: CommandEffect::None,
        handler: Output(|session, given| {
            async { given.words.is_empty().then(|| Ok(help(session))) }.boxed()
        }),
    },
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
    Command {
        name: "compact",
        arguments: "[<focus>]",
        help: "Replace the conversation so far with a summary",
        effect: CommandEffect::Conversation,
        handler: Turn(|_, given| {
            async { Some(Ok(Outcome::Compact { focus: given.text.to_owned() })) }.boxed()
        }),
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
        arguments: "",
        help: "Show what fills the model's window",
        effect: CommandEffect::None,
        handler: Output(|session, given| context::show(session, given).boxed()),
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
        arguments: "<path> [--format md|json|anthropic-replay]",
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
    Command {
        name: "cost",
        arguments: "[--by-tool]",
        help: "Show this conversation's bill and its cache misses",
        effect: CommandEffect::None,
        handler: Output(|session, given| cost::cost(session, given).boxed()),
    },
    Command {
        name: "usage",
        arguments: "[today|week|month|all] [<model-prefix>]",
        help: "Show the spend of all sessions, by model",
        effect: CommandEffect::None,
        handler: Output(|session, given| cost::usage(session, given).boxed()),
    },
    Command {
        name: "model",
        arguments: "[<id>]",
        help: "Show the model, or switch it for this conversation",
        effect: CommandEffect::Session,
        handler: Output(|session, given| model::model(session, &given.words).boxed()),
    },
    Command {
        name: "effort",
        arguments: "[high|medium|low|<model-id>]",
        help: "Show or switch the tier, which sets the model and its reasoning effort",
        effect: CommandEffect::Session,
        handler: Output(|session, given| model::effort(session, &given.words).boxed()),
    },
    Command {
        name: "fast",
        arguments: "",
        help: "Switch to the quickest, cheapest tier, like /effort low",
        effect: CommandEffect::Session,
        handler: Output(|session, given| model::fast(session, &given.words).boxed()),
    },
    Command {
        name: "break-cache",
        arguments: "",
        help: "Send the next request without the prompt cache, for debugging",
        effect: CommandEffect::Session,
        handler: Output(|session, given| {
            async { given.words.is_empty().then(|| model::break_cache(session)) }.boxed()
        }),
    },
    Command {
        name: "todo",
        arguments: "",
        help: "Show the model's task list",
        effect: CommandEffect::None,
        handler: Output(|session, given| {
            async { given.words.is_empty().then(|| Ok(todo::show(session))) }.boxed()
        }),
    },
    Command {
        name: "tasks",
        arguments: "[list|output <id> [n]|kill <id>|killall]",
        help: "Manage background commands",
        effect: CommandEffect::Processes,
        handler: Output(|session, given| tasks::tasks(session, &given.words).boxed()),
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
        handler: Turn(|_, given| async { agents::ultraplan(given) }.boxed()),
    },
    Command {
        name: "review",
        arguments: "[<scope>]",
        help: "Have a subagent review this branch's changes",
        effect: CommandEffect::Prompt,
        handler: Turn(|_, given| async { agents::review(given) }.boxed()),
    },
    Command {
        name: "verify",
        arguments: "[<scope>]",
        help: "Have a subagent run the changes, and give a verdict",
        effect: CommandEffect::Prompt,
        handler: Turn(|_, given| async { agents::verify(given) }.boxed()),
    },
    Command {
        name: "agents",
        arguments: "[create <name> [--scope user|project] [--from explore|review|verify|plan] [--force]]",
        help: "List the subagent types, or write a file for a new one",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| async { agents::agents(session, given) }.boxed()),
    },
    Command {
        name: "init",
        arguments: "[--force|--dry-run]",
        help: "Write a starter BIUMIND.md with this project's commands",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| async { memory::init(session, given) }.boxed()),
    },
    Command {
        name: "memory",
        arguments: "[list|reload]",
        help: "Show the instruction files and the memory, or read them again",
        effect: CommandEffect::Session,
        handler: Output(|session, given| async { memory::memory(session, given) }.boxed()),
    },
    Command {
        name: "remember",
        arguments: "[-t user|feedback|project|reference] <text>",
        help: "Save a memory for all later sessions",
        effect: CommandEffect::Extensions,
        handler: Output(|session, given| async { memory::remember(session, given) }.boxed()),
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
        handler: Output(|session, given| async { prompts::skills(session, given) }.boxed()),
    },
    Command {
        name: "output-style",
        arguments: "[<name>]",
        help: "List the output styles, or switch for this conversation",
        effect: CommandEffect::Session,
        handler: Output(|session, given| async { style::output_style(session, given) }.boxed()),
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
        arguments: "[<name>|enable <name>|disable <name>|reload|install <path> [--force]|uninstall <name>|validate <path>]",
        help: "List, show or manage the plugins",
        effect: CommandEffect::Extensions,
        handler: Slow(|session, given| plugins::plugin(session, given).boxed()),
    },
    Command {
        name: "permissions",
        arguments: "[explain <Tool(subject)>]",
        help: "Show the mode and the rules, or what they decide for one call",
        effect: CommandEffect::None,
        handler: Output(|session, given| {
            async { permissions::permissions(session, given) }.boxed()
        }),
    },
    Command {
        name: "mode",
        arguments: "[default|acceptEdits|plan|dontAsk|bypass]",
        help: "Show or switch the permission mode",
        effect: CommandEffect::Permissions,
        handler: Output(|session, given| async { permissions::mode(session, given) }.boxed()),
    },
    Command {
        name: "add-dir",
        arguments: "<path> [--remember]",
        help: "Add a working directory, for this run or for good",
        effect: CommandEffect::Permissions,
        handler: Output(|session, given| async { directories::add(session, given) }.boxed()),
    },
    Command {
        name: "remove-dir",
        arguments: "<path>",
        help: "Take a working directory away for this run",
        effect: CommandEffect::Permissions,
        handler: Output(|session, given| async { directories::remove(session, given) }.boxed()),
    },
    Command {
        name: "trust",
        arguments: "[here|session|add <path>|remove <path>]",
        help: "Show or change the folders whose settings and hooks count",
        effect: CommandEffect::Permissions,
        handler: Output(|session, given| async { trust::trust(session, given) }.boxed()),
    },
    Command {
        name: "hooks",
        arguments: "[<event>]",
        help: "List the hooks",
        effect: CommandEffect::None,
        handler: Output(|session, given| async { permissions::hooks(session, given) }.boxed()),
    },
    Command {
        name: "reload",
        arguments: "",
        help: "Read the settings again",
        effect: CommandEffect::Permissions,
        handler: Output(|session, given| {
            async { given.words.is_empty().then(|| permissions::reload(session)) }.boxed()
        }),
    },
];
