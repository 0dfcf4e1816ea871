//! Generates `docs/commands.md` from the table of slash commands and the parser of the command
//! line.

use biu_events::CommandInfo;
use clap::{Arg, Command};

use crate::args::command_line;

const OPENING: &str = "# Commands

`biu man --markdown` prints this page. The [index](README.md) lists the pages that explain them.

## Slash commands

They work in the interface and in a headless run, as in `biu --continue -p /cost`. Only `/copy`, `/theme`
and `/quit` need the screen. A wrong argument prints the command's usage, and calls no model.
";
const FLAGS: &str = "
## Flags

They go before or after a subcommand, except that `--settings` must go before it. A switch also takes `=false`.
";

pub(super) fn render() -> String {
    let mut page = OPENING.to_owned();
    for group in biu_engine::built_in_commands().chunk_by(|a, b| a.group == b.group) {
        let rows = group.iter().map(|it: &CommandInfo| row("", &it.synopsis(), &it.help));
        page += &table(&group[0].group, "Does", rows);
    }
    let biu = command_line();
    let flags = biu.get_arguments().map(|flag| row("", &spelling(flag), &meaning(flag)));
    page += &format!("{FLAGS}{}\n## Subcommands\n", table("Flag", "Meaning", flags));
    let rows = biu.get_subcommands().flat_map(|command| rows_of(command, "biu"));
    page + &table("Command", "Does", rows)
}

/// Returns the table rows for a subcommand and those below it. `above` is the command line that
/// leads to it.
fn rows_of(command: &Command, above: &str) -> Vec<String> {
    let name = format!("{above} {}", command.get_name());
    let mut rows = Vec::new();
    if !command.is_subcommand_required_set() {
        let mut synopsis = name.clone();
        for operand in command.get_positionals() {
            synopsis += &format!(" {}", spelling(operand));
        }
        let mut about = command.get_about().map(ToString::to_string).unwrap_or_default();
        for alias in command.get_visible_aliases() {
            about += &format!("; also `{above} {alias}`");
        }
        rows.push(row("", &synopsis, &about));
        let explained = command.get_arguments().filter(|argument| !meaning(argument).is_empty());
        rows.extend(explained.map(|argument| row("· ", &spelling(argument), &meaning(argument))));
    }
    rows.extend(command.get_subcommands().flat_map(|below| rows_of(below, &name)));
    rows
}

/// Returns how an argument is written, such as `-o, --output <file>`.
fn spelling(argument: &Arg) -> String {
    let named = argument.get_value_names().and_then(<[_]>::first);
    let value =
        format!("<{}>", named.map_or(argument.get_id().as_str(), |name| name).to_lowercase());
    let mut names = Vec::new();
    if let Some(letter) = argument.get_short() {
        names.push(format!("-{letter}"));
    }
    if let Some(name) = argument.get_long() {
        names.push(format!("--{name}"));
    }
    let names = names.join(", ");
    if !argument.get_action().takes_values() {
        names
    } else if argument.is_require_equals_set() {
        format!("{names}[={value}]")
    } else if !names.is_empty() {
        format!("{names} {value}")
    } else if argument.is_required_set() {
        value
    } else {
        format!("[{value}]")
    }
}

/// Returns an argument's help, followed by its possible values and its default.
fn meaning(argument: &Arg) -> String {
    let is_listed = argument.get_action().takes_values() && !argument.is_hide_possible_values_set();
    let mut parts = Vec::new();
    if let Some(help) = argument.get_help() {
        parts.push(help.to_string());
    }
    let values = argument.get_possible_values();
    if is_listed && !values.is_empty() {
        let names: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        parts.push(names.join(", "));
    }
    if let Some(default) = argument.get_default_values().first() {
        parts.push(format!("Default: `{}`", default.display()));
    }
    parts.join(". ")
}

fn table(first: &str, second: &str, rows: impl Iterator<Item = String>) -> String {
    format!("\n| {first} | {second} |\n|---|---|\n{}", rows.collect::<String>())
}

fn row(lead: &str, code: &str, text: &str) -> String {
    // Two tildes in a line would strike out what is between them.
    let text = text.replace('|', "\\|").replace('~', "\\~");
    format!("| {lead}`{}` | {text} |\n", code.replace('|', "\\|"))
}
