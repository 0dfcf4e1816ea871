//! Runs one hook or status-line script, which may hang, flood its output or ignore its input.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::config::Shell;
use crate::extensions::plugins::DATA_VARIABLE;
use crate::system::process::{CommandEnd, Launch, RunningCommand};
use crate::system::{Environment, lock};

/// The most that is kept of each output stream. It is large, since a hook that rewrites a call prints all
/// of it.
const MAX_KEPT_BYTES: usize = 8 << 20;
/// A script that prints more than this is killed. Below it, the script may still end with a veto.
const FLOOD_BYTES: usize = 64 << 20;
/// Interpreters say this when a script or one of its imports is missing, and end with a status of 1.
const MISSING_CODE: [&str; 6] = [
    "(LoadError)",
    "Cannot find module",
    "Cannot find package",
    "Could not open input file",
    "Module not found",
    "No module named",
];
const TRAILING_ERRORS_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(super) struct Script<'a> {
    pub(super) shell: Shell,
    pub(super) command: &'a str,
    pub(super) timeout: Duration,
    pub(super) variables: &'a [(&'static str, PathBuf)],
}

pub(super) enum Ending {
    Succeeded {
        output: String,
    },
    /// The script exited with status 2. The reason is what it wrote to stderr.
    Blocked {
        reason: String,
    },
    /// The script failed. The text follows the hook's name in a warning, such as "was interrupted".
    Failed(String),
    /// The script gave no answer at all: it could not start, or it timed out. The text is as for `Failed`.
    Absent(String),
}

#[derive(Default)]
struct Stream {
    kept: Vec<u8>,
    length: usize,
}

pub(super) async fn run(
    script: Script<'_>,
    input: Arc<str>,
    spawn: impl FnOnce(Launch) -> io::Result<RunningCommand>,
    env: &Environment,
    cancel: &CancellationToken,
) -> Ending {
    attempt(script, input, spawn, env, cancel)
        .await
        .unwrap_or_else(|cause| Ending::Absent(format!("could not start ({cause})")))
}

async fn attempt(
    script: Script<'_>,
    input: Arc<str>,
    spawn: impl FnOnce(Launch) -> io::Result<RunningCommand>,
    env: &Environment,
    cancel: &CancellationToken,
) -> io::Result<Ending> {
    let (stdin, feeder) = io::pipe()?;
    let (drain, stderr) = io::pipe()?;
    let mut feeder = pipe::Sender::from_owned_fd(feeder.into())?;
    let drain = pipe::Receiver::from_owned_fd(drain.into())?;
    let mut launch = launch(script, env)?;
    launch.input = Some(stdin.into());
    launch.errors = Some(stderr.into());
    let mut running = spawn(launch)?;

    let stop = cancel.child_token();
    let errors = Arc::<Mutex<Stream>>::default();
    let mut output = Stream::default();
    let feeding = tokio::spawn(async move { feeder.write_all(input.as_bytes()).await });
    let draining = tokio::spawn(collect(drain, errors.clone(), stop.clone()));
    let end = running
        .finish(tokio::time::timeout(script.timeout, stop.cancelled()), |bytes| {
            output.push(bytes, &stop)
        })
        .await;
    tokio::spawn(running.linger(CancellationToken::new(), |_| {}));
    feeding.abort();
    let _ = tokio::time::timeout(TRAILING_ERRORS_WAIT, draining).await;

    // A warning quotes only its start, and half a secret would not be recognised later.
    let mut errors = lock(&errors).text();
    env.secrets().known().mask(&mut errors);
    Ok(match end {
        CommandEnd::Exited(0) if output.length > MAX_KEPT_BYTES => {
            Ending::Failed("printed more than 8 MiB".to_owned())
        }
        CommandEnd::Exited(0) => Ending::Succeeded { output: output.text() },
        CommandEnd::Exited(2) => Ending::Blocked { reason: errors },
        // A shell ends with these when the program is missing, or cannot be run.
        CommandEnd::Exited(code @ (126 | 127)) => {
            Ending::Absent(format!("could not start (status {code}: {errors:.300})"))
        }
        CommandEnd::Exited(code) if MISSING_CODE.iter().any(|words| errors.contains(words)) => {
            let line = errors.lines().find(|line| MISSING_CODE.iter().any(|it| line.contains(it)));
            Ending::Absent(format!(
                "could not start (status {code}: {:.300})",
                line.unwrap_or_default()
            ))
        }
        CommandEnd::Exited(code) if errors.is_empty() => {
            Ending::Failed(format!("exited with status {code}"))
        }
        CommandEnd::Exited(code) => {
            Ending::Failed(format!("exited with status {code} ({errors:.300})"))
        }
        CommandEnd::Stopped if cancel.is_cancelled() => {
            Ending::Failed("was interrupted".to_owned())
        }
        CommandEnd::Stopped if stop.is_cancelled() => {
            Ending::Failed("flooded its output and was killed".to_owned())
        }
        CommandEnd::Stopped => {
            Ending::Absent(format!("timed out after {:?} and was killed", script.timeout))
        }
    })
}

fn launch(script: Script, env: &Environment) -> io::Result<Launch> {
    let installed = |name: &str| {
        env.find_program(name).ok_or_else(|| io::Error::other(format!("{name} is not on the PATH")))
    };
    let shell = match script.shell {
        Shell::Sh => "/bin/sh".into(),
        Shell::Bash => installed("bash")?,
        Shell::Pwsh => installed("pwsh")?,
    };
    let mut launch = Launch::new(shell, ["-c", script.command]);
    launch.set("BIU_PROJECT_DIR", env.project());
    launch.set("CLAUDE_PROJECT_DIR", env.project());
    for (name, path) in script.variables {
        if *name == DATA_VARIABLE {
            std::fs::create_dir_all(path)?;
        }
        launch.set(name, path);
    }
    Ok(launch)
}

/// Reads `pipe` into `stream`. It keeps reading after the hook has ended, since a write to a closed pipe
/// would kill any process that the hook left running.
async fn collect(mut pipe: pipe::Receiver, stream: Arc<Mutex<Stream>>, stop: CancellationToken) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        lock(&stream).push(&buffer[..length], &stop);
    }
}

impl Stream {
    fn push(&mut self, bytes: &[u8], stop: &CancellationToken) {
        self.kept.extend(&bytes[..bytes.len().min(MAX_KEPT_BYTES - self.kept.len())]);
        self.length += bytes.len();
        if self.length > FLOOD_BYTES {
            stop.cancel();
        }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.kept).trim_start_matches('\u{feff}').trim().to_owned()
    }
}
