//! The tools that run commands.

mod background;
mod bash;
mod confined;
mod foreground;
mod hints;
mod output_filter;
mod patch_command;
mod patch_lines;
mod search_lines;
mod started;
mod task_output;
mod tasks;
mod terminal;
mod users_commands;

#[cfg(any(test, fuzzing))]
pub(crate) use patch_command::fuzz_shell_patch;

pub(crate) use background::Background;
pub(super) use bash::Bash;
pub(super) use tasks::{BashOutput, KillBash};
pub(super) use terminal::terminal_text;
pub(crate) use users_commands::CommandPurpose;

/// The most output that one result has.
const MAX_OUTPUT_BYTES: usize = 30_000;
/// The longest that a call waits for a command.
const MAX_WAIT_SECONDS: u64 = 600;
