//! Decides which commands may run under a ceiling, the limit that a host puts on a session.

use biu_events::{Ceiling, CommandEffect, ToolPolicy};

use super::Command;
use crate::system::is_listed;

/// These commands change nothing when they have no arguments. The same holds for `list` and `show`, where
/// the command has a subcommand of that name.
const ALSO_LISTS: &str = "agents issue mcp plan plugin tag tasks telemetry trust upgrade";

/// Refuses a command whose effect goes beyond the ceiling. The paths that a restore or an export
/// touches are checked later, once they are known.
pub(super) fn admit(command: &Command, arguments: &str, ceiling: &Ceiling) -> Result<(), String> {
    let only_looks = is_listed(ALSO_LISTS, command.name)
        && match arguments.split_whitespace().next() {
            None => true,
            Some(word) => is_listed("list show", word) && command.arguments.contains(word),
        };
    match command.effect {
        _ if only_looks => Ok(()),
        _ if command.name == "agents"
            && (arguments.starts_with("stop ") || arguments.starts_with("send ")) =>
        {
            Ok(())
        }
        CommandEffect::None
        | CommandEffect::Session
        | CommandEffect::Screen
        | CommandEffect::Conversation
        | CommandEffect::Prompt
        | CommandEffect::Restore
        | CommandEffect::Export => Ok(()),
        _ => ceiling.require(ToolPolicy::Full, &format!("/{} can do", command.name)),
    }
}
