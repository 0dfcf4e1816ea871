//! The subcommands for MCP servers, plans, skills and plugins. Each is turned into the slash
//! command that does the same, and run headless.

use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;

use crate::args::word;

#[derive(Subcommand)]
pub(crate) enum Mcp {
    /// Start each server, and list its tools
    List,
    /// Start one server, and print its handshake and tools
    Probe(Named),
    /// Log in to a server through the browser
    Login(Named),
}

#[derive(Subcommand)]
pub(crate) enum Plan {
    /// List the saved plans, newest first
    List,
    /// Print a plan
    Show {
        /// An id, the start of one, or latest
        #[arg(default_value = "latest", value_parser = word)]
        plan: String,
    },
    /// Delete a plan, or all that are old
    Rm {
        /// An id, the start of one, or latest
        #[arg(default_value = "latest", value_parser = word)]
        plan: String,
        /// Such as 30d, 2w, 4h or 15m
        #[arg(long, value_name = "AGE", conflicts_with = "plan", value_parser = word)]
        older_than: Option<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Skill {
    /// List the skills, with their source
    List,
    /// Print a skill with its arguments put in; no model is asked
    Run {
        #[arg(value_parser = word)]
        name: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Plugin {
    /// List the plugins, with their state and contents
    List,
    /// Show one plugin
    Show(Named),
    /// Copy a plugin into ~/.biumind/plugins
    Install {
        /// A folder, a git URL, or name@marketplace
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        source: String,
        /// Replace a plugin of the same name
        #[arg(long)]
        force: bool,
    },
    /// Delete that copy
    Uninstall(Named),
    /// Take a plugin off your plugins.disabled
    Enable(Named),
    /// Put a plugin on your plugins.disabled
    Disable(Named),
    /// Manage the lists of plugins that you install from
    #[command(subcommand)]
    Marketplace(Marketplace),
    /// Check a plugin's manifest and layout
    Validate {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        path: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Marketplace {
    /// List yours and Claude Code's
    List,
    /// Remember one, and list its plugins
    Add {
        /// A folder, a git URL, or owner/repository on GitHub
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        source: String,
    },
    /// Forget one
    Remove(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
}

impl Mcp {
    pub(crate) fn slash_command(&self) -> String {
        match self {
            Self::List => "/mcp list".to_owned(),
            Self::Probe(Named { name }) => format!("/mcp probe {name}"),
            Self::Login(Named { name }) => format!("/mcp login {name}"),
        }
    }
}

impl Plan {
    pub(crate) fn slash_command(&self) -> String {
        match self {
            Self::List => "/plan list --all".to_owned(),
            Self::Show { plan } => format!("/plan show {plan}"),
            Self::Rm { older_than: Some(age), .. } => format!("/plan rm --older-than {age}"),
            Self::Rm { plan, .. } => format!("/plan rm {plan}"),
        }
    }
}

impl Skill {
    pub(crate) fn slash_command(&self) -> String {
        match self {
            Self::List => "/skills".to_owned(),
            Self::Run { name, arguments } => {
                let is_phrase =
                    |word: &str| arguments.len() > 1 && word.contains(char::is_whitespace);
                let words: Vec<_> = arguments
                    .iter()
                    .map(|word| if is_phrase(word) { quoted(word) } else { word.clone() })
                    .collect();
                format!("/skills show {name} {}", words.join(" "))
            }
        }
    }
}

impl Plugin {
    pub(crate) fn slash_command(&self) -> String {
        let (verb, object) = match self {
            Self::List => return "/plugin list".to_owned(),
            Self::Show(Named { name }) => ("show", name),
            Self::Install { source, force: false } => ("install", source),
            Self::Install { source, force: true } => ("install --force", source),
            Self::Uninstall(Named { name }) => ("uninstall", name),
            Self::Enable(Named { name }) => ("enable", name),
            Self::Disable(Named { name }) => ("disable", name),
            Self::Marketplace(Marketplace::List) => return "/plugin marketplace".to_owned(),
            Self::Marketplace(Marketplace::Add { source }) => ("marketplace add", source),
            Self::Marketplace(Marketplace::Remove(Named { name })) => ("marketplace remove", name),
            Self::Validate { path } => ("validate", path),
        };
        format!("/plugin {verb} {}", quoted(object))
    }
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).expect("an argument holds no NUL").into_owned()
}
