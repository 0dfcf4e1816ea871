//! Tests of the real binary, and of the session handle, against a scripted model server.

mod commands;
mod config;
mod editing;
mod handle;
mod headless;
mod log_format;
mod providers;
mod reading;
mod replay;
mod sessions;
mod shell;
mod support;
mod web_fetch;
