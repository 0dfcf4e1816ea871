//! Replaces the binary. At every moment its path holds a whole binary, either the old or the new.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::read::GzDecoder;
use tempfile::{NamedTempFile, TempPath};

use super::{Release, parse_version};
use crate::system::{Environment, blocking};

const STAGING_PREFIX: &str = ".biu-update-";
/// The most that is unpacked. It includes the entries before the binary, because they must be read
/// to be skipped.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
const START_WAIT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) enum Done {
    Replaced { backup: PathBuf },
    AlreadyThere,
}

pub(super) async fn install(
    release: &Release,
    binary: &Path,
    env: &Environment,
    tell: impl Fn(String),
) -> Result<Done, String> {
    let folder = binary.parent().unwrap_or(binary);
    let unwritable = |cause: io::Error| {
        format!(
            "cannot write in {}: {cause}. Run the upgrade as that folder's owner, or move biu to \
             a folder of yours",
            folder.display()
        )
    };
    let _turn = wait_for_turn(folder, &tell).await.map_err(unwritable)?;
    // Another upgrade may have replaced the binary since this process started.
    let installed = reported_version(binary, env).await.ok();
    let installed = installed.and_then(|line| version_in(&line));
    if installed.as_ref().is_some_and(|installed| !release.supersedes(installed)) {
        return Ok(Done::AlreadyThere);
    }
    remove_leftovers(folder);
    // Only the kind of error is shown, because its text names a temporary file that was never made.
    let staged = staging().tempfile_in(folder).map_err(|cause| unwritable(cause.kind().into()))?;
    tell(format!("downloading biu {}", release.version));
    let archive = release.download(None).await?;
    let old = binary.to_owned();
    let staged = blocking(move || unpack(&archive, staged, &old)).await.map_err(|cause| {
        format!("cannot unpack the release: {cause}. Check the free space, or tell its publisher")
    })?;
    let reported = reported_version(&staged, env).await.map_err(|problem| {
        format!("the new binary does not start here: {problem}. Tell the release's publisher")
    })?;
    if let Some(found) = version_in(&reported)
        && installed.is_some_and(|installed| found < installed)
    {
        return Err(format!(
            "the archive holds biu {found}, which is older. Tell the release's publisher"
        ));
    }
    let binary = binary.to_owned();
    blocking(move || exchange(staged, &binary)).await.map_err(unwritable)
}

fn version_in(line: &str) -> Option<semver::Version> {
    line.split_whitespace().find_map(parse_version)
}

/// Waits until no other upgrade is running. It locks the binary's folder, because an upgrade
/// replaces the binary's file.
async fn wait_for_turn(folder: &Path, tell: impl Fn(String)) -> io::Result<File> {
    let folder = File::open(folder)?;
    // On a file system without locks the upgrade goes ahead, as the renames are still atomic.
    let is_taken = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    if is_taken() {
        tell("waiting for another upgrade to end".to_owned());
        while is_taken() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
    Ok(folder)
}

fn staging() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(STAGING_PREFIX);
    builder
}

/// Deletes the temporary files of an upgrade that was killed.
fn remove_leftovers(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Copies the binary from the archive into `staged`, and gives it the mode of the `old` one. No
/// path that the archive names is ever written to.
fn unpack(archive: &[u8], mut staged: NamedTempFile, old: &Path) -> io::Result<TempPath> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(MAX_UNPACKED_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() || !entry.path()?.ends_with("biu") {
            continue;
        }
        if io::copy(&mut entry, staged.as_file_mut())? != entry.size() {
            return Err(io::Error::other("its biu is cut short, or larger than 1 GiB"));
        }
        staged.as_file().set_permissions(old.metadata()?.permissions())?;
        staged.as_file().sync_all()?;
        return Ok(staged.into_temp_path());
    }
    Err(io::Error::other("it holds no file named biu"))
}

/// Runs `binary --version`, and returns what it prints.
async fn reported_version(binary: &Path, env: &Environment) -> Result<String, String> {
    let run = async {
        loop {
            match env.command(binary).arg("--version").kill_on_drop(true).output().await {
                // A child that was forked while the file was being written keeps it open for a
                // moment.
                Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                ended => return ended.map_err(|cause| cause.to_string()),
            }
        }
    };
    let output = tokio::time::timeout(START_WAIT, run).await.map_err(|_| "--version hangs")??;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = biu_replay::one_line(&String::from_utf8_lossy(&output.stderr), 300);
    Err(format!("{} ({})", said, output.status).trim_start().to_owned())
}

/// Backs up the binary, and renames `staged` over it.
fn exchange(staged: TempPath, binary: &Path) -> io::Result<Done> {
    // Replacing the binary with an identical one would overwrite the backup of the older version.
    if staged.metadata()?.len() == binary.metadata()?.len()
        && fs::read(&staged)? == fs::read(binary)?
    {
        return Ok(Done::AlreadyThere);
    }
    let folder = binary.parent().unwrap_or(binary);
    let backup = binary.with_added_extension("old");
    let copy = staging().tempfile_in(folder)?;
    fs::copy(binary, copy.path())?;
    copy.as_file().sync_all()?;
    copy.persist(&backup)?;
    staged.persist(binary)?;
    Ok(Done::Replaced { backup })
}
