//! The one place that starts `git` and `gh`. An [`Invocation`] says what to run.
//!
//! What the user has asked for, such as a commit, goes through a [`Runner`]. It may run their hooks, so it
//! is supervised like a shell command. What biu runs for itself needs no supervisor, and so starts sooner.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::system::Environment;
use crate::system::process::{CommandEnd, Launch, Supervisor};

/// Output beyond this size is dropped.
pub(super) const MAX_OUTPUT_BYTES: usize = 32 << 20;
/// How much of the end of a failed run's stdout, and of its stderr, goes into the error.
const MAX_COMPLAINT_BYTES: usize = 3000;
/// These variables keep git and gh from waiting for a user, or taking locks that they do not need.
const UNATTENDED: [(&str, &str); 6] = [
    ("GIT_EDITOR", "false"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GH_FORCE_TTY", ""),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_PROMPT_DISABLED", "1"),
];

/// Without a supervisor, git and ssh would ask on the terminal, where the interface hides the question.
const NO_QUESTIONS: [(&str, &str); 4] = [
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];
/// Git sets these for its hooks. If one of those has started biu, a clone would write to their repository.
const REPOSITORY_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
const UNSUPERVISED_TIME_LIMIT: Duration = Duration::from_secs(120);

/// Runs what the user has asked for, until it ends, is interrupted or reaches the time limit.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) env: Environment,
    pub(crate) supervisor: Supervisor,
    pub(crate) cancel: CancellationToken,
    pub(crate) time_limit: Duration,
}

/// One run of `git` or `gh`.
#[derive(Clone)]
pub(crate) struct Invocation {
    program: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error("{0} is not on the PATH")]
    NotInstalled(&'static str),
    #[error("{0}")]
    CannotStart(#[from] io::Error),
    #[error("it was interrupted")]
    Interrupted,
    #[error("it did not end within {0:?}")]
    TimedOut(Duration),
    /// The program has failed. `output` is the end of what it printed.
    #[error("{output}")]
    Failed { status: i32, output: String },
}

impl RunError {
    /// Describes the error in one line that names git, for a run that the user has not asked for.
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::NotInstalled(_) => self.to_string(),
            _ => format!("git failed: {}", biu_replay::one_line(&self.to_string(), 500)),
        }
    }
}

impl Invocation {
    pub(crate) fn git(env: &Environment) -> Result<Self, RunError> {
        Self::of("git", env)
    }

    pub(super) fn gh(env: &Environment) -> Result<Self, RunError> {
        Ok(Self::of("gh", env)?.variable("NO_COLOR", "1").variable("CLICOLOR_FORCE", "0"))
    }

    fn of(name: &'static str, env: &Environment) -> Result<Self, RunError> {
        let program = env.find_program_outside_project(name).ok_or(RunError::NotInstalled(name))?;
        let variables = UNATTENDED.map(|(name, value)| (name, value.into())).into();
        Ok(Self { program, arguments: Vec::new(), variables })
    }

    pub(crate) fn arguments(mut self, more: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.arguments.extend(more.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub(super) fn variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Makes git work in that folder. It must come before the subcommand.
    pub(crate) fn in_folder(self, folder: &Path) -> Self {
        self.arguments([OsStr::new("-C"), folder.as_os_str()])
    }

    /// Keeps git from running the repository's hooks and file monitor. It must come before the subcommand.
    pub(crate) fn without_hooks(self) -> Self {
        self.arguments(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"])
    }

    /// Runs the program without a supervisor, and returns its stdout.
    pub(crate) async fn output(self, env: &Environment) -> Result<Vec<u8>, RunError> {
        let finished =
            tokio::time::timeout(UNSUPERVISED_TIME_LIMIT, self.command(env).output()).await;
        stdout_of(finished.map_err(|_| RunError::TimedOut(UNSUPERVISED_TIME_LIMIT))??)
    }

    /// Works like [`Self::output`], but blocks the calling thread and has no time limit.
    pub(super) fn blocking_output(self, env: &Environment) -> Result<Vec<u8>, RunError> {
        stdout_of(self.command(env).into_std().output()?)
    }

    /// Works like [`Self::blocking_output`], with `input` on the program's stdin.
    pub(super) fn blocking_output_for(
        self,
        input: &[u8],
        env: &Environment,
    ) -> Result<Vec<u8>, RunError> {
        // Unlike a pipe, a file cannot fill up while nobody reads the output.
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        stdout_of(self.command(env).into_std().stdin(file).output()?)
    }

    /// Returns the first `limit` bytes of the program's stdout, and kills it if there are more.
    pub(super) async fn start_of_output(self, limit: u64, env: &Environment) -> Option<Vec<u8>> {
        let mut child =
            self.command(env).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut start = Vec::new();
        AsyncReadExt::take(child.stdout.take()?, limit).read_to_end(&mut start).await.ok()?;
        let is_valid = !start.is_empty() || child.wait().await.ok()?.success();
        is_valid.then_some(start)
    }

    fn command(self, env: &Environment) -> tokio::process::Command {
        let mut command = env.command(&self.program);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.args(self.arguments).envs(NO_QUESTIONS).envs(self.variables).kill_on_drop(true);
        command
    }
}

fn stdout_of(finished: Output) -> Result<Vec<u8>, RunError> {
    if finished.status.success() {
        return Ok(finished.stdout);
    }
    let output = String::from_utf8_lossy(&finished.stderr).into_owned();
    Err(RunError::Failed { status: finished.status.code().unwrap_or(-1), output })
}

/// How a supervised run has ended, and what it printed.
struct FinishedRun {
    end: CommandEnd,
    stdout: Vec<u8>,
    end_of_stderr: Vec<u8>,
}

impl Runner {
    /// Runs the program with `input` on its stdin, and returns its stdout.
    pub(super) async fn run(
        &self,
        invocation: Invocation,
        input: &[u8],
    ) -> Result<Vec<u8>, RunError> {
        let FinishedRun { end, stdout, end_of_stderr } = self.attempt(invocation, input).await?;
        match end {
            CommandEnd::Exited(0) => Ok(stdout),
            CommandEnd::Exited(status) => {
                let end_of_stdout = &stdout[stdout.len().saturating_sub(MAX_COMPLAINT_BYTES)..];
                let both = [end_of_stdout, &end_of_stderr].concat();
                let text: String =
                    anstream::adapter::strip_str(String::from_utf8_lossy(&both).trim()).collect();
                Err(RunError::Failed { status, output: text })
            }
            CommandEnd::Stopped if self.cancel.is_cancelled() => Err(RunError::Interrupted),
            CommandEnd::Stopped => Err(RunError::TimedOut(self.time_limit)),
        }
    }

    /// Runs the program to its end. Its stdin and stderr are files and not pipes, so that neither
    /// can fill up or be held open by a hook's child.
    async fn attempt(&self, invocation: Invocation, text: &[u8]) -> io::Result<FinishedRun> {
        let mut input = tempfile::tempfile()?;
        let errors = tempfile::tempfile()?;
        let mut output = Vec::new();
        input.write_all(text)?;
        input.rewind()?;
        let mut launch = Launch::new(invocation.program, invocation.arguments);
        for (name, value) in invocation.variables {
            launch.set(name, value);
        }
        launch.input = Some(input.into());
        launch.errors = Some(errors.try_clone()?.into());
        let mut running = self.supervisor.spawn(&self.env, launch)?;
        let keep = |bytes: &[u8]| {
            output.extend(&bytes[..bytes.len().min(MAX_OUTPUT_BYTES - output.len())])
        };
        let end = running
            .finish(tokio::time::timeout(self.time_limit, self.cancel.cancelled()), keep)
            .await;
        tokio::spawn(running.linger(CancellationToken::new(), |_| {}));
        Ok(FinishedRun { end, stdout: output, end_of_stderr: end_of(errors)? })
    }
}

fn end_of(mut file: File) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(MAX_COMPLAINT_BYTES as u64)))?;
    let mut end = Vec::new();
    file.take(MAX_COMPLAINT_BYTES as u64).read_to_end(&mut end)?;
    Ok(end)
}
