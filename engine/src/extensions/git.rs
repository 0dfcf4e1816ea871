//! The user's git, run with nobody there to answer it.

use std::ffi::OsStr;
use std::time::Duration;

use crate::Environment;

const TIMEOUT: Duration = Duration::from_secs(120);
/// Git and ssh ask on the terminal itself, where the interface would hide the question.
const NO_QUESTIONS: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

/// Returns what it printed.
pub(super) async fn run(
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    env: &Environment,
) -> Result<Vec<u8>, String> {
    let mut git = env.command(&env.find_program("git").ok_or("git is not on the PATH")?);
    git.args(arguments).envs(NO_QUESTIONS).kill_on_drop(true);
    // Set when a git hook starts biu. A clone would write to the repository that they name.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = tokio::time::timeout(TIMEOUT, git.output()).await;
    let output = output.map_err(|_| format!("git did not finish in {} s", TIMEOUT.as_secs()))?;
    let output = output.map_err(|cause| format!("cannot run git: {cause}"))?;
    if !output.status.success() {
        let complaint = biu_replay::one_line(&String::from_utf8_lossy(&output.stderr), 500);
        return Err(format!("git failed: {complaint}"));
    }
    Ok(output.stdout)
}
