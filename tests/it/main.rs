//! Tests of the real binary, and of the session handle, against a scripted model server.

mod archive;
mod commands;
mod compaction;
mod config;
mod cost;
mod editing;
mod export;
mod gate;
mod handle;
mod headless;
mod hooks;
mod log_format;
mod mcp;
mod memory;
mod plans;
mod plugins;
mod prompts;
mod providers;
mod questions;
mod reading;
mod replay;
#[cfg(target_os = "linux")]
mod sandbox;
mod sessions;
mod settings;
mod shell;
mod subagents;
mod support;
mod tui;
mod undo;
mod undo_limits;
mod undo_property;
mod verdicts;
mod web_fetch;
mod web_search;
mod worktrees;
