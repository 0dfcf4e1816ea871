//! Leaves an update to the package manager that owns the binary.

use std::fs;

use biu_events::{CommandOutput, Refusal};

use super::Release;
use super::installation::quoted;
use crate::app::upkeep::failed;
use crate::system::atomic_file::replace_whole;
use crate::system::{Environment, blocking};

/// Downloads and verifies the release's package of this kind, and returns the path that it is saved
/// at. No registry is asked, because a `biu` there may be someone else's program.
pub(super) async fn save_package(
    release: &Release,
    kind: &str,
    extension: &str,
    env: &Environment,
    tell: impl Fn(String),
) -> Result<String, Refusal> {
    tell(format!("downloading biu {}", release.version));
    let package = release.download(Some(kind)).await.map_err(|why| failed(format!("{why}.")))?;
    let folder = env.data_dir().join("update");
    let file = folder.join(format!("biu-{}.{extension}", release.version));
    let shown = file.display().to_string();
    let save =
        move || fs::create_dir_all(folder).and_then(|()| replace_whole(&file, &package, 0o644));
    blocking(save).await.map_err(|cause| failed(format!("cannot write {shown}: {cause}.")))?;
    Ok(shown)
}

pub(super) fn advice(manager: &str, command: &str) -> CommandOutput {
    CommandOutput::text(format!("This biu belongs to {manager}. To update it, run {command}."))
}

/// Runs a manager's command, or prints it if the manager is not in the `PATH`.
pub(super) async fn run(
    words: &[&str],
    env: &Environment,
    tell: impl Fn(String),
) -> Result<CommandOutput, Refusal> {
    let name = words[0];
    let command = quoted(words);
    let Some(program) = env.find_program(name) else { return Ok(advice(name, &command)) };
    tell(format!("this biu belongs to {name}; running {command}"));
    // The manager is not killed if the user stops waiting, because that could leave the package
    // half replaced.
    let ended = env.command(&program).args(&words[1..]).output().await;
    let ended = ended
        .map_err(|cause| failed(format!("cannot run {command}: {cause}. Run it in a terminal.")))?;
    let said = [ended.stdout, ended.stderr].concat();
    let said = anstream::adapter::strip_str(&String::from_utf8_lossy(&said)).to_string();
    let mut output = CommandOutput::text(said.trim());
    if !ended.status.success() {
        let status = ended.status;
        output.failure = Some(format!("{command} failed ({status}). Run it in a terminal."));
        return Ok(output);
    }
    Ok(output.with_text(format!("{command} is done. A new version applies at the next start.")))
}
