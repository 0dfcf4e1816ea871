//! The `biu` binary, which parses the command line and joins a session to a frontend.
//!
//! Start at [`run`], which dispatches every subcommand. `args` defines the flags, `repl` opens the
//! terminal interface, and `remote` starts the servers. Many subcommands only build a slash command
//! and pass it to [`answer`].

mod account;
mod archive;
mod args;
mod blame;
mod demo;
mod diagnosis;
mod extensions;
mod import;
mod output;
mod prompt;
mod remote;
mod repl;
mod setup;
mod upkeep;
mod usage;

use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use args::{Args, Command, Permissions};
use biu_engine::{Archive, Build, Environment, GoalRequest, Playback, PlaybackPlace, RunEnd};
use biu_events::{Refusal, RefusalKind};
use biu_headless::{Exit, Format, Headless, Policy, notice};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

const BUILD: Build = Build::new(env!("BIU_COMMIT"), env!("BIU_BUILD_DATE"));
/// File work that was interrupted gets this long to let go of its temporary files.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(500);
/// Comparing two scans recurses into each folder, and a path can lead through 2,000 of them. Only the
/// part of a stack that is used takes memory.
const BLOCKING_STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == biu_engine::ANSWER_ORPHANS_FLAG) {
        biu_engine::answer_orphans(std::io::stdout().as_fd());
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == biu_engine::PDF_TEXT_FLAG) {
        let printed = biu_engine::print_pdf_text(std::io::stdin(), std::io::stdout().lock());
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let parsed = match (Args::of_this_process(), args::format_for_programs()) {
        (Ok(args), _) => Ok(args),
        (Err(error), Some(format)) if error.use_stderr() => Err((error, format)),
        (Err(error), _) => error.exit(),
    };
    if let Ok(args) = &parsed {
        hide_credentials(args);
    }
    // One thread is enough to wait on a model, and starts soonest.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = match builder.enable_all().thread_stack_size(BLOCKING_STACK_BYTES).build() {
        Ok(runtime) => runtime,
        Err(cause) => {
            notice(&format!("cannot start: {cause}"));
            return Exit::Error.into();
        }
    };
    let exit = match parsed {
        Ok(args) => runtime.block_on(run(&args)),
        Err((error, format)) => {
            let message = error.to_string();
            let refusal =
                Refusal::new(RefusalKind::Usage, message.trim().trim_start_matches("error: "));
            runtime.block_on(Headless::new(format, Policy::Deny).refuse(&refusal))
        }
    };
    runtime.shutdown_timeout(SHUTDOWN_WAIT);
    exit.into()
}

/// Takes biu's credentials out of the process list, once the environment has a copy of them.
#[expect(unsafe_code, reason = "the variables can be changed only while there is one thread")]
fn hide_credentials(args: &Args) {
    let _ = environment();
    let route = args.session_options().route;
    let in_arguments: Vec<_> = route.relay_token.iter().chain(&route.bridge_token).collect();
    let in_arguments: Vec<_> = in_arguments.into_iter().map(String::as_str).collect();
    // SAFETY: `main` calls this before it starts the runtime or any other thread.
    unsafe { biu_engine::hide_from_process_list(&in_arguments) };
}

async fn run(args: &Args) -> Exit {
    let started = Instant::now();
    // With SIGXFSZ caught, exceeding a file size limit gives an error to report and does not kill
    // biu.
    let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
    let format = match args.command {
        Some(Command::Sessions(_) | Command::Usage(_) | Command::Blame { .. }) => Format::Plain,
        Some(Command::Replay { .. } | Command::Demo) if args.format() == Format::Plain => {
            Format::Narrated
        }
        _ => args.format(),
    };
    let headless = Headless::new(format, args.policy());
    let ended = match &args.command {
        _ if args.picks_session() && (args.is_headless() || args.command.is_some()) => {
            let message =
                "--resume needs an id here, as `biu sessions list` shows them. Or use --continue.";
            Err(Refusal::new(RefusalKind::Usage, message))
        }
        Some(_) if args.session_options().goal != GoalRequest::default() => Err(Refusal::new(
            RefusalKind::Usage,
            "--until, --attempts and --models are for a prompt, and not for a subcommand.",
        )),
        None if !args.is_headless() => async { repl::run(args, environment()?).await }.await,
        None if args.rewinds_files() => rewind(args, headless).await,
        None => answer(args, headless, || prompt::gather(args)).await,
        Some(Command::Sessions(command)) => {
            archive().and_then(|archive| command.run(archive, args.json))
        }
        Some(Command::Blame { target }) => {
            archive().and_then(|archive| blame::run(archive, target, args.json))
        }
        Some(Command::Usage(command)) => {
            archive().and_then(|archive| command.run(archive, args.model.clone(), args.json))
        }
        Some(Command::Permissions(Permissions::Explain { call })) => {
            answer(args, headless, || Ok(format!("/permissions explain {call}"))).await
        }
        Some(Command::Mcp(command)) => answer(args, headless, || Ok(command.slash_command())).await,
        Some(Command::Plan(command)) => {
            answer(args, headless, || Ok(command.slash_command())).await
        }
        Some(Command::Plugin(command)) => {
            answer(args, headless, || Ok(command.slash_command())).await
        }
        Some(Command::Skill(command)) => {
            answer(args, headless, || Ok(command.slash_command())).await
        }
        Some(Command::Remote(command)) => command.run(args).await,
        Some(Command::Account(command)) => command.run(args, headless).await,
        Some(Command::Diagnosis(command)) => command.run(args, headless).await,
        Some(Command::Upkeep(command)) => command.run(args, headless).await,
        Some(Command::Replay { session, here }) => replay(args, headless, session, *here).await,
        Some(Command::Demo) => {
            let is_watched = repl::has_terminal() && !args.is_headless();
            let printer =
                if is_watched { None } else { Some(Headless::new(format, Policy::Allow)) };
            demo::run(printer).await
        }
    };
    let (exit, refusal) = match ended {
        Ok(exit) => (exit, None),
        Err(refusal) => (headless.refuse(&refusal).await, Some(refusal.kind)),
    };
    if let Ok(env) = environment() {
        let end = RunEnd {
            subcommand: args.command_name.clone(),
            exit_code: exit as u8,
            duration: started.elapsed(),
            refusal,
            config: args.session_options().config,
        };
        end.record(&env).await;
    }
    exit
}

/// Opens a session, and runs one prompt or slash command in it without the terminal interface.
async fn answer(
    args: &Args,
    headless: Headless,
    prompt: impl FnOnce() -> Result<String, Refusal>,
) -> Result<Exit, Refusal> {
    // The session is opened first, so that a wrong flag or config is reported without waiting for
    // the end of stdin.
    let handle = biu_engine::open(environment()?, &args.session_options())?;
    Ok(headless.with_flags(args.run_flags()).answer(&handle, prompt()?).await)
}

async fn rewind(args: &Args, headless: Headless) -> Result<Exit, Refusal> {
    let request = args.rewind()?;
    let handle = biu_engine::open(environment()?, &args.session_options())?;
    Ok(headless.restore(&handle, request).await)
}

async fn replay(
    args: &Args,
    headless: Headless,
    session: &Path,
    here: bool,
) -> Result<Exit, Refusal> {
    let place = if here { PlaybackPlace::Here } else { PlaybackPlace::ScratchCopy };
    let playback = Playback::open(environment()?, session, place, &args.session_options())?;
    let folder = if here { "this folder" } else { "a scratch copy of this folder" };
    notice(&format!("replaying recorded replies, with real tools, in {folder}"));
    Ok(headless.replay(playback.handle(), playback.recording()).await)
}

fn archive() -> Result<Archive, Refusal> {
    environment().map(Archive::new)
}

/// Returns this process's environment, which is read only once.
fn environment() -> Result<Environment, Refusal> {
    static ENVIRONMENT: LazyLock<Result<Environment, Refusal>> = LazyLock::new(|| {
        let env = Environment::of_this_process().map(|env| env.with_build(BUILD));
        env.map_err(|cause| Refusal::new(RefusalKind::Config, cause))
    });
    ENVIRONMENT.clone()
}
