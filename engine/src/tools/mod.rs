//! The tools that the model can call, and the user's hooks around them. A tool first says what a call
//! would do, as an `Access`. Its work starts only once the permission gate and the hooks allow that.
//!
//! Start with the `Tool` trait in `tool.rs`, then `call.rs` for the path of one call. `Toolbox` is what the
//! session uses. A new tool is a file and a line in `table.rs`; `todo.rs` is a small example.

mod agent;
mod arguments;
mod ask_user;
mod attempt;
mod call;
mod capture;
mod checkout;
mod context;
mod files;
pub(crate) mod hooks;
mod ignored;
pub(crate) mod inquiries;
mod mcp_call;
mod mcp_resources;
mod mcp_servers;
mod memory;
mod nested_instructions;
mod offer;
mod omissions;
mod plan_mode;
mod recall;
mod review;
mod rule_check;
mod schema;
mod shell;
mod skill;
mod table;
mod todo;
mod tool;
mod tool_search;
mod toolbox;
mod web_fetch;
mod web_search;
mod worktree;

#[cfg(any(test, fuzzing))]
pub(crate) use {files::fuzz_patch, shell::fuzz_shell_patch};

pub(crate) use agent::{Delegation, Delegator, SubagentTask, unfinished};
use context::CallContext;
pub(crate) use files::{Attached, FileVersions, image};
pub(crate) use offer::ToolOffer;
pub(crate) use rule_check::{check_denying_flags, check_hooks, check_rules};
pub(crate) use shell::{Background, CommandPurpose};
pub(crate) use tool::Concurrency;
use tool::{
    FileEdit, OtherCall, PreparedCall, Tool, ToolEntry, ToolError, ToolResult, failed, interrupted,
    outcome_of,
};
pub(crate) use toolbox::Toolbox;
