//! One man page for biu, its subcommands and its slash commands.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::BUILD;
use crate::args::command_line;

const USAGE: &str = "biu [OPTIONS] [TEXT]\nbiu [OPTIONS] <COMMAND>";
const DESCRIPTION: &str = "With no command, biu opens its terminal interface in the current folder. \
    With -p or --headless it answers one prompt, or runs one slash command, and exits.\n\n\
    Options go before or after a command, except that --settings must go before it. A switch also takes =false.";
const FILES: [(&str, &str); 5] = [
    (
        "~/.biu/config.toml",
        "Providers, keys and MCP servers. --config or BIU_CONFIG names another.",
    ),
    ("~/.biumind/settings.json", "The user's permissions, hooks and sandbox."),
    (".biumind/settings.json, .biumind/settings.local.json", "The same for one project."),
    ("BIUMIND.md", "A project's instructions for the model."),
    ("~/.biu/sessions/", "The session logs."),
];
const EXIT_STATUSES: [(&str, &str); 6] = [
    ("0", "Done."),
    ("1", "An error."),
    ("2", "Bad usage."),
    ("3", "Finished, but the deny policy refused a call."),
    ("4", "The limit of turns or cost was reached."),
    ("129, 130, 143", "Ended by SIGHUP, SIGINT or SIGTERM."),
];

type Section = fn(&Man, &mut dyn Write) -> io::Result<()>;

pub(super) fn render() -> io::Result<String> {
    let mut biu =
        command_line().disable_help_subcommand(true).long_about(DESCRIPTION).override_usage(USAGE);
    biu.build();
    let man = Man::new(biu.clone()).title("BIU").date(BUILD.date).manual("User Commands");
    let sections: [Section; 5] = [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_description_section,
        Man::render_options_section,
    ];
    let mut page = String::new();
    for section in sections {
        page += &rendered(&man, section)?;
    }
    page += ".SH COMMANDS\n";
    for command in biu.get_subcommands() {
        add_command(&mut page, command)?;
    }
    let slash_commands = biu_engine::built_in_commands();
    page +=
        &list("SLASH COMMANDS", slash_commands.iter().map(|it| (it.synopsis(), it.help.as_str())));
    page += &list("FILES", FILES);
    page += &list("EXIT STATUS", EXIT_STATUSES);
    // Each piece starts with the same definitions, which are needed once.
    let preamble = Roff::new().render();
    Ok(format!("{preamble}{}", page.replace(&preamble, "")))
}

/// Adds a subcommand's entry to the page, and then those of the subcommands below it.
fn add_command(page: &mut String, command: &Command) -> io::Result<()> {
    if command.is_hide_set() {
        return Ok(());
    }
    if !command.is_subcommand_required_set() {
        let name = command.get_bin_name().unwrap_or(command.get_name());
        let is_inherited =
            |argument: &clap::Arg| argument.is_global_set() || argument.get_id() == "help";
        let own = command.clone().mut_args(|it| if is_inherited(&it) { it.hide(true) } else { it });
        let man = Man::new(own);
        *page += &Roff::new().control("SS", [name]).render();
        let synopsis = section_body(&man, Man::render_synopsis_section)?;
        let description = section_body(&man, Man::render_description_section)?;
        let options = section_body(&man, Man::render_options_section)?;
        *page += &format!("{synopsis}.PP\n{description}{options}");
    }
    for below in command.get_subcommands() {
        add_command(page, below)?;
    }
    Ok(())
}

/// Renders a section without its heading and without roff's preamble.
fn section_body(man: &Man, section: Section) -> io::Result<String> {
    let text = rendered(man, section)?.replace(&Roff::new().render(), "");
    let body = text.lines().filter(|line| !line.starts_with(".SH"));
    Ok(body.map(|line| format!("{line}\n")).collect())
}

fn rendered(man: &Man, section: Section) -> io::Result<String> {
    let mut bytes = Vec::new();
    section(man, &mut bytes)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

fn list<'a>(
    heading: &str,
    entries: impl IntoIterator<Item = (impl Into<String>, &'a str)>,
) -> String {
    let mut roff = Roff::new();
    roff.control("SH", [heading]);
    for (term, meaning) in entries {
        roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    roff.render()
}
