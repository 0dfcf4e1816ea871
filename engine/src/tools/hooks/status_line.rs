//! Runs the user's script for the status bar.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::config::Shell;
use super::process;
use super::process::{Ending, Script};
use crate::config::settings::Settings;
use crate::system::Environment;
use crate::system::process::Supervisor;

const MIN_INTERVAL: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT_MS: u64 = 5000;
const MAX_TEXT_BYTES: usize = 2000;

pub(crate) struct StatusLine {
    /// The script has its own supervisor, so that stopping the session's commands does not include it.
    supervisor: Supervisor,
    last: tokio::sync::Mutex<Last>,
}

#[derive(Default)]
struct Last {
    run: Option<Instant>,
    good_text: String,
}

impl StatusLine {
    pub(crate) fn new(supervisor: Supervisor) -> Self {
        Self { supervisor, last: Default::default() }
    }

    /// Waits until the script may run again, and runs it. Returns the first line of its output, or the
    /// previous text if it fails. `input` is called after the wait, so that it is not stale.
    pub(crate) async fn refresh(
        &self,
        settings: &Settings,
        input: impl FnOnce() -> Value,
        env: &Environment,
    ) -> Option<String> {
        let setting = settings.status_line.as_ref()?;
        let mut last = self.last.lock().await;
        if let Some(run) = last.run {
            tokio::time::sleep_until((run + MIN_INTERVAL).into()).await;
        }
        last.run = Some(Instant::now());
        let timeout_ms = setting
            .timeout_ms
            .map(|ms| ms as u64)
            .filter(|ms| *ms > 0)
            .unwrap_or(DEFAULT_TIMEOUT_MS);
        let script = Script {
            shell: Shell::Sh,
            command: &setting.command,
            timeout: Duration::from_millis(timeout_ms),
            variables: &[],
        };
        let input = format!("{}\n", input()).into();
        let spawn = |launch| self.supervisor.spawn(env, launch);
        let ending = process::run(script, input, spawn, env, &CancellationToken::new()).await;
        if let Ending::Succeeded { output } = ending
            && let Some(line) = output.lines().next()
        {
            last.good_text = line[..line.floor_char_boundary(MAX_TEXT_BYTES)].trim().to_owned();
        }
        Some(last.good_text.clone())
    }
}
