//! Files of tokens, which several processes read and replace.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};

use crate::system::blocking;

/// This is longer than another holder of the lock may take to refresh a token.
const LOCK_LIMIT: Duration = Duration::from_secs(70);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Takes the lock `name`, which excludes other processes and this one's other tasks until the
/// returned file is dropped. It polls, because a thread that waits for a lock would hold up biu's
/// exit.
pub(crate) async fn lock(data_dir: &Path, name: &str) -> Result<File, String> {
    let folder = data_dir.join("locks");
    let path = folder.join(name);
    let deadline = Instant::now() + LOCK_LIMIT;
    loop {
        let (folder, tried) = (folder.clone(), path.clone());
        let locked = blocking(move || {
            let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
            let file = made.and_then(|()| File::create(tried)).map_err(TryLockError::Error)?;
            file.try_lock().map(|()| file)
        });
        match locked.await {
            Ok(file) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(LOCK_POLL).await,
            Err(cause) => return Err(format!("cannot lock {}: {cause}", path.display())),
        }
    }
}

/// Replaces a file in one step. The new file is owner-only, whatever the old one's mode was.
pub(crate) fn replace(file: &Path, text: &str) -> io::Result<()> {
    private_twin(file, text)?.persist(file)?;
    Ok(())
}

/// Writes `text` to an owner-only temporary file beside `file`, ready to be renamed over it.
pub(crate) fn private_twin(file: &Path, text: &str) -> io::Result<NamedTempFile> {
    let private = Permissions::from_mode(0o600);
    let folder = file.parent().unwrap_or(file);
    let mut twin = tempfile::Builder::new().permissions(private).tempfile_in(folder)?;
    twin.write_all(text.as_bytes())?;
    biu_events::plumbing::sync(twin.as_file())?;
    Ok(twin)
}
