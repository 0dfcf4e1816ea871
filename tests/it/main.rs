//! Tests of the real binary, and of the session handle, against a scripted model server.

mod commands;
mod config;
mod editing;
mod gate;
mod handle;
mod headless;
mod hooks;
mod log_format;
mod providers;
mod reading;
mod replay;
#[cfg(target_os = "linux")]
mod sandbox;
mod sessions;
mod settings;
mod shell;
mod support;
mod verdicts;
mod web_fetch;
