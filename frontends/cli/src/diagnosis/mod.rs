//! `biu init`, `doctor`, `config`, `version`, `completion` and `man`.

mod man_page;
mod reference;

use std::io::Write;

use biu_engine::{Build, ConfigFile, Diagnosis, OutputError, built_in_commands};
use biu_events::{CommandOutput, Refusal, RefusalKind};
use biu_headless::{Exit, Headless, notice, render};
use clap::{Subcommand, ValueEnum};
use clap_complete::Shell;

use crate::args::{Args, command_line};
use crate::output::finish;
use crate::setup::Init;
use crate::{BUILD, environment};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write config.toml, and test the connection; takes --mode, --model and --model-relay-url
    Init(Init),
    /// Check the set-up, and say what to do about each problem
    Doctor {
        /// Send the model six tiny requests instead, for about a cent: text, a tool, an image, the cache
        #[arg(long)]
        live: bool,
    },
    /// Show and check the config and the settings
    #[command(subcommand)]
    Config(Config),
    /// Print the version, commit, build date and platform
    Version {
        /// Print the number alone
        #[arg(long)]
        short: bool,
    },
    /// Print a completion script for a shell
    Completion { shell: Shell },
    /// Print the man page, as roff
    Man {
        /// Print the same commands as Markdown
        #[arg(long)]
        markdown: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum Config {
    /// Print the config as it counts, with secrets masked
    Show {
        /// Print the merged settings instead
        #[arg(long)]
        settings: bool,
    },
    /// Say ok, warn or fail for each file
    Validate,
    /// Print the JSON Schema of config.toml or of settings.json
    Schema { file: FileName },
    #[command(flatten)]
    Switch(crate::upkeep::Switch),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum FileName {
    Config,
    Settings,
}

impl Command {
    pub(crate) async fn run(&self, args: &Args, headless: Headless) -> Result<Exit, Refusal> {
        match self {
            Self::Init(init) => report(init.run(environment()?, &args.session_options()).await?),
            Self::Doctor { live: false } => {
                report(diagnosis(args)?.doctor(&built_in_commands()).await?)
            }
            Self::Doctor { live: true } => report(diagnosis(args)?.live().await?),
            Self::Config(command) => command.run(args, headless).await,
            Self::Version { short: true } => print(format!("{}\n", BUILD.version)),
            Self::Version { short: false } => print(version()),
            Self::Completion { shell } => print(completion(*shell)),
            Self::Man { markdown: true } => print(reference::render()),
            Self::Man { markdown: false } => print(man_page::render().map_err(OutputError::from)?),
        }
    }
}

impl Config {
    async fn run(&self, args: &Args, headless: Headless) -> Result<Exit, Refusal> {
        match self {
            Self::Show { settings } => {
                let diagnosis = diagnosis(args)?;
                let mut notices = Vec::new();
                let shown = if *settings {
                    diagnosis.settings(&mut notices)
                } else {
                    diagnosis.config(&mut notices)
                };
                for text in &notices {
                    notice(text);
                }
                print(shown?)
            }
            Self::Validate => report(diagnosis(args)?.validate()?),
            Self::Schema { file } => {
                let file = match file {
                    FileName::Config => ConfigFile::Config,
                    FileName::Settings => ConfigFile::Settings,
                };
                print(format!("{:#}\n", file.schema()))
            }
            Self::Switch(switch) => switch.run(args, headless).await,
        }
    }
}

fn diagnosis(args: &Args) -> Result<Diagnosis, Refusal> {
    Ok(Diagnosis::new(environment()?, args.session_options()))
}

fn version() -> String {
    let os = std::env::consts::OS;
    let arch = std::env::consts::ARCH;
    let Build { version, commit, date } = BUILD;
    format!("biu {version}\ncommit    {commit}\nbuilt     {date}\nplatform  {os} {arch}\n")
}

fn completion(shell: Shell) -> Vec<u8> {
    let whole = command_line();
    // The prompt argument is left out. Otherwise zsh would take a subcommand for the prompt, and
    // complete nothing after it.
    let flags = whole.get_arguments().filter(|argument| !argument.is_positional());
    let mut command = clap::Command::new("biu")
        .version(BUILD.version)
        .args(flags)
        .subcommands(whole.get_subcommands());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "biu", &mut script);
    script
}

/// Prints a check's output, and then fails if the check did.
fn report(output: CommandOutput) -> Result<Exit, Refusal> {
    let exit = print(render(&output))?;
    match output.failure {
        Some(failure) => Err(Refusal::new(RefusalKind::Config, failure)),
        None => Ok(exit),
    }
}

fn print(text: impl AsRef<[u8]>) -> Result<Exit, Refusal> {
    let mut out = biu_headless::stdout();
    finish(out.write_all(text.as_ref()).map_err(OutputError::from), &mut out)
}
