//! Defines and parses the command line. The doc comments on flags and subcommands are their help
//! text.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use biu_engine::{GoalRequest, Resume, RouteMode, SessionOptions};
use biu_events::{
    MessageId, PermissionMode, Refusal, RefusalKind, RestoreAction, RestoreRequest, SessionId,
};
use biu_headless::{Format, Policy, RunFlags};
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::archive::Sessions;
use crate::extensions::{Mcp, Plan, Plugin, Skill};
use crate::usage::Usage;
use crate::{account, diagnosis, remote, upkeep};

/// A coding agent for the terminal, whose work can be undone, resumed and audited
#[derive(Parser)]
#[command(name = "biu", version, args_override_self = true)]
pub(crate) struct Args {
    /// Only [`command_line`] adds the subcommands to the parser.
    #[arg(skip)]
    pub(crate) command: Option<Command>,
    /// The subcommand's name as the parser knows it, so it never holds text that the user made up.
    #[arg(skip)]
    pub(crate) command_name: Option<String>,

    /// The first prompt
    #[arg(conflicts_with_all = ["prompt", "piped_prompt", "rewind_files"])]
    pub(crate) text: Option<String>,
    /// Run headless with this prompt, followed by piped stdin
    #[arg(short = 'p', value_name = "TEXT", global = true, allow_hyphen_values = true)]
    pub(crate) piped_prompt: Option<String>,
    /// Answer one prompt, or run one slash command, and exit
    #[arg(long, global = true)]
    pub(crate) headless: bool,
    /// The headless prompt; read from stdin when empty
    #[arg(
        long,
        value_name = "TEXT",
        global = true,
        allow_hyphen_values = true,
        conflicts_with = "piped_prompt"
    )]
    pub(crate) prompt: Option<String>,
    /// Print AG-UI events, one a line; implies --headless
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// What a headless run prints: the replies, one object at its end, or the events of --json
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    output_format: Option<OutputFormat>,
    /// Make the answer valid against this JSON Schema, or fail; implies --headless
    #[arg(long, value_name = "PATH")]
    output_schema: Option<PathBuf>,
    /// Go on until this command passes
    #[arg(long, value_name = "COMMAND")]
    until: Option<String>,
    /// Run the task this many times side by side, each in a copy of the files
    #[arg(long, value_name = "N")]
    attempts: Option<usize>,
    /// The models that the attempts take in turn
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = word)]
    models: Vec<String>,
    /// Who answers a permission prompt in a headless run
    #[arg(long, value_name = "POLICY", global = true, default_value = "deny")]
    permission_policy: PolicyName,
    /// What runs unasked: default, acceptEdits, auto, plan, bypassPermissions or dontAsk
    #[arg(long, value_name = "MODE", global = true)]
    permission_mode: Option<PermissionMode>,
    /// An allow rule for this run, such as 'Bash(npm test:*)'; may be repeated
    #[arg(long, value_name = "RULE", global = true)]
    allow: Vec<String>,
    /// A deny rule for this run; may be repeated
    #[arg(long, value_name = "RULE", global = true)]
    deny: Vec<String>,
    /// A further settings.json for this run, which is trusted
    #[arg(long, value_name = "PATH")]
    settings: Option<PathBuf>,
    /// A further working directory for this run
    #[arg(long, value_name = "PATH", global = true, value_delimiter = ',')]
    add_dir: Vec<String>,
    /// Work in a git worktree of that name, which is created if need be
    #[arg(long, value_name = "NAME", global = true)]
    worktree: Option<String>,

    /// Confine every command
    #[arg(long, global = true)]
    sandbox: bool,

    /// The model for this run
    #[arg(long, value_name = "ID", global = true)]
    pub(crate) model: Option<String>,
    /// Its reasoning effort
    #[arg(long, value_name = "LEVEL", global = true, value_parser = biu_engine::EFFORTS)]
    effort: Option<String>,
    /// Offer only these tools
    #[arg(long, value_name = "A,B", global = true, value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// Stop after this many model round trips
    #[arg(long, value_name = "N", global = true)]
    max_turns: Option<NonZeroU32>,
    /// Send no further request once this run has cost this many dollars
    #[arg(long, value_name = "USD", global = true, value_parser = dollars)]
    max_cost: Option<f64>,
    /// Wait up to this long for a usage limit to end, such as 6h
    #[arg(long, value_name = "TIME", global = true, value_parser = duration)]
    max_wait: Option<Duration>,
    /// Text for the start of the system prompt
    #[arg(long, value_name = "TEXT", global = true, allow_hyphen_values = true)]
    system: Option<String>,

    /// Resume this folder's last-written conversation
    #[arg(short = 'c', long = "continue", global = true)]
    resume_latest: bool,
    /// Resume that session, under a new id. Without one, pick it from a list
    #[arg(short, long, value_name = "ID", global = true, value_parser = NonEmptyStringValueParser::new())]
    resume: Option<Option<String>>,
    /// With --resume or --continue: branch off just before that message
    #[arg(long, value_name = "UUID", global = true, value_parser = NonEmptyStringValueParser::new())]
    at: Option<String>,
    /// With --resume or --continue: restore the files to just before that message, and exit
    #[arg(long, value_name = "UUID", value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["prompt", "piped_prompt", "at"])]
    rewind_files: Option<String>,
    /// With --rewind-files: leave this path as it is
    #[arg(long, value_name = "PATH", requires = "rewind_files")]
    keep: Vec<String>,
    /// With --rewind-files: go on even though git has moved HEAD
    #[arg(long, requires = "rewind_files")]
    force: bool,
    /// Does nothing: every resume is a fork
    #[arg(long, global = true)]
    fork_session: bool,
    /// Keep no session log after this run
    #[arg(long, global = true)]
    no_log: bool,

    /// The config file, in place of ~/.biu/config.toml
    #[arg(long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
    /// How models are reached
    #[arg(long, global = true)]
    mode: Option<ModeName>,
    /// The relay's base URL
    #[arg(long, value_name = "URL", global = true)]
    model_relay_url: Option<String>,
    /// The relay's bearer token
    #[arg(long, global = true)]
    token: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a session's recorded replies through the real tools, and report what differs
    Replay {
        /// A session's id, or the path of its log
        session: PathBuf,
        /// Work in this folder, not in a scratch copy of it
        #[arg(long)]
        here: bool,
    },
    /// Watch a recorded session work unasked, be reviewed and be undone; needs no key and no network
    Demo,
    /// Look into the permission rules
    #[command(subcommand)]
    Permissions(Permissions),
    /// List and try MCP servers, and log in to them
    #[command(subcommand)]
    Mcp(Mcp),
    /// List, print and delete saved plans
    #[command(subcommand)]
    Plan(Plan),
    /// List, install and check plugins
    #[command(subcommand)]
    Plugin(Plugin),
    /// List and print skills
    #[command(subcommand)]
    Skill(Skill),
    /// List, search, export and delete sessions
    #[command(subcommand)]
    Sessions(Sessions),
    /// Show the prompt, the session and the model behind each line of a file; takes --json
    Blame {
        /// A file, or some of its lines, as in src/main.rs:12 or src/main.rs:12-20
        #[arg(value_name = "PATH[:LINE]", value_parser = NonEmptyStringValueParser::new())]
        target: String,
    },
    /// Show the tokens and dollars of all sessions; takes --model and --json
    Usage(Usage),
    #[command(flatten)]
    Remote(remote::Command),
    #[command(flatten)]
    Account(account::Command),
    #[command(flatten)]
    Diagnosis(diagnosis::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
}

#[derive(Subcommand)]
pub(crate) enum Permissions {
    /// Print the decision for a call, the rule and its file; nothing runs
    Explain {
        /// Such as 'Bash(git push origin)' or 'Edit(src/main.rs)'
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        call: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

#[derive(Clone, Copy, ValueEnum)]
enum PolicyName {
    Deny,
    Allow,
    Stdin,
    StdinJson,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum ModeName {
    Direct,
    Cloud,
    ByoEndpoint,
}

/// Returns the definition of every subcommand and flag, for parsing, completions and the manuals.
pub(crate) fn command_line() -> clap::Command {
    <Args as clap::Args>::augment_args(Command::augment_subcommands(clap::Command::new("biu")))
}

impl Args {
    /// Parses this process's arguments.
    pub(crate) fn of_this_process() -> Result<Self, clap::Error> {
        // Defining every subcommand would be a quarter of the work of starting, so the flags are tried by
        // themselves first. A subcommand then looks like a prompt, and is left to the whole parser, as are
        // help and errors.
        if let Ok(matches) = with_valued_switches(Self::command()).try_get_matches()
            && !matches.contains_id("text")
        {
            return Self::from_arg_matches(&matches);
        }
        let mut parser = with_valued_switches(command_line());
        let parsed = parser.try_get_matches_from_mut(std::env::args_os());
        refuse_misspelt_command(&mut parser)?;
        let matches = parsed?;
        let mut args = Self::from_arg_matches(&matches)?;
        if let Some(name) = matches.subcommand_name() {
            args.command_name = Some(name.to_owned());
            args.command = Some(Command::from_arg_matches(&matches)?);
        }
        Ok(args)
    }

    /// Returns how a prompt's run is printed.
    pub(crate) fn format(&self) -> Format {
        let has_schema = self.output_schema.is_some();
        match self.output_format {
            _ if self.json => Format::Json,
            Some(OutputFormat::StreamJson) => Format::Json,
            Some(OutputFormat::Json) => Format::Summary { has_schema },
            Some(OutputFormat::Text) | None if has_schema => Format::Structured,
            Some(OutputFormat::Text) | None => Format::Plain,
        }
    }

    pub(crate) fn run_flags(&self) -> RunFlags {
        RunFlags {
            has_check: self.until.is_some(),
            has_schema: self.output_schema.is_some(),
            no_log: self.no_log,
        }
    }

    pub(crate) fn is_headless(&self) -> bool {
        let has_task =
            self.piped_prompt.is_some() || self.prompt.is_some() || self.rewind_files.is_some();
        self.headless
            || self.json
            || has_task
            || self.output_format.is_some()
            || self.output_schema.is_some()
    }

    /// Returns the restore that `--rewind-files` asks for.
    pub(crate) fn rewind(&self) -> Result<RestoreRequest, Refusal> {
        if self.resume.is_none() && !self.resume_latest {
            let message = "--rewind-files needs --resume or --continue.";
            return Err(Refusal::new(RefusalKind::Usage, message));
        }
        let uuid = self.rewind_files.as_ref().map(|uuid| uuid.trim().to_owned());
        Ok(RestoreRequest {
            keep: self.keep.iter().map(Into::into).collect(),
            force: self.force,
            ..RestoreRequest::new(RestoreAction::Rewind, uuid)
        })
    }

    /// Returns whether `--resume` has been given without an id.
    pub(crate) fn picks_session(&self) -> bool {
        self.resume == Some(None)
    }

    pub(crate) fn rewinds_files(&self) -> bool {
        self.rewind_files.is_some()
    }

    pub(crate) fn policy(&self) -> Policy {
        match self.permission_policy {
            PolicyName::Deny => Policy::Deny,
            PolicyName::Allow => Policy::Allow,
            PolicyName::Stdin => Policy::Stdin,
            PolicyName::StdinJson => Policy::StdinJson,
        }
    }

    pub(crate) fn session_options(&self) -> SessionOptions {
        // Some fields are private to the engine, so a struct literal cannot be used.
        let mut options = SessionOptions::default();
        if let Some(Some(id)) = &self.resume {
            options.resume = Some(Resume::Session(SessionId::new(id.trim())));
        } else if self.resume_latest {
            options.resume = Some(Resume::Latest);
        }
        options.at = self.at.as_deref().map(|uuid| MessageId::new(uuid.trim()));
        options.max_cost = self.max_cost;
        options.max_wait = self.max_wait;
        options.is_for_subcommand = self.command.is_some();
        options.goal = GoalRequest {
            until: self.until.clone(),
            attempts: self.attempts,
            models: self.models.clone(),
        };
        options.answer_schema.clone_from(&self.output_schema);
        options.settings.clone_from(&self.settings);
        options.allow.clone_from(&self.allow);
        options.deny.clone_from(&self.deny);
        options.no_log = self.no_log;
        options.config.clone_from(&self.config);
        options.model.clone_from(&self.model);
        options.effort.clone_from(&self.effort);
        options.system.clone_from(&self.system);
        options.tools.clone_from(&self.tools);
        options.max_turns = self.max_turns;
        options.permission_mode = self.permission_mode;
        options.directories.clone_from(&self.add_dir);
        options.sandbox = self.sandbox;
        options.worktree.clone_from(&self.worktree);
        options.answers_questions = self.policy().answers_questions();
        options.route.relay_url.clone_from(&self.model_relay_url);
        options.route.relay_token.clone_from(&self.token);
        if let Some(Command::Remote(command)) = &self.command {
            options.route.bridge_token = command.auth_token().cloned();
        }
        options.route.mode = self.mode.map(|mode| match mode {
            ModeName::Direct => RouteMode::Direct,
            ModeName::Cloud => RouteMode::Cloud,
            ModeName::ByoEndpoint => RouteMode::ByoEndpoint,
        });
        options
    }
}

/// Returns the format for programs that the arguments ask for, although they cannot be parsed.
pub(crate) fn format_for_programs() -> Option<Format> {
    let words: Vec<_> = std::env::args_os()
        .map(|word| word.to_string_lossy().into_owned())
        .take_while(|word| word != "--")
        .collect();
    let has = |value: &str| {
        words.windows(2).any(|pair| pair[0] == "--output-format" && pair[1] == value)
            || words.contains(&format!("--output-format={value}"))
    };
    if has("json") {
        Some(Format::Summary { has_schema: false })
    } else {
        (has("stream-json") || words.iter().any(|word| word == "--json" || word == "--json=true"))
            .then_some(Format::Json)
    }
}

/// Fails with a hint if the first argument is one typo away from a subcommand. It would otherwise
/// be sent to the model as a prompt, and paid for.
fn refuse_misspelt_command(parser: &mut clap::Command) -> Result<(), clap::Error> {
    let Some(typed) = std::env::args_os().nth(1).and_then(|word| word.into_string().ok()) else {
        return Ok(());
    };
    if parser.find_subcommand(&typed).is_some() {
        return Ok(());
    }
    let is_near =
        |name: &str| name.len().min(typed.len()) > 3 && strsim::osa_distance(name, &typed) == 1;
    let near = parser.get_subcommands().find(|command| is_near(command.get_name()));
    if let Some(command) = near {
        let name = command.get_name();
        let message = format!(
            "unknown command {typed:?}. Did you mean `biu {name}`? As a prompt, put `--` before it."
        );
        return Err(parser.error(ErrorKind::InvalidSubcommand, message));
    }
    Ok(())
}

/// Parses an argument that must be exactly one word. An empty argument, as from an unset shell
/// variable, must not come to mean the default.
pub(crate) fn word(text: &str) -> Result<String, &'static str> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [word] => Ok(word.to_owned()),
        _ => Err("give one word"),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse::<jiff::SignedDuration>().ok();
    parsed
        .and_then(|time| time.try_into().ok())
        .ok_or("give a time in hours, minutes or seconds, such as 6h or 90m")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

/// Lets every switch be written `--switch=false`, so that a script can override one.
fn with_valued_switches(command: clap::Command) -> clap::Command {
    let valued = |arg: Arg| match arg.get_action() {
        ArgAction::SetTrue => arg
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true),
        _ => arg,
    };
    command.mut_args(valued).mut_subcommands(with_valued_switches)
}
