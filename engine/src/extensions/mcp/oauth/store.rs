//! `mcp-tokens.json`: a grant for each server's URL.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use biu_events::JsonObject;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::grant::Grant;
use crate::blocking;
use crate::extensions::mcp::names;

const FILE: &str = "mcp-tokens.json";
/// Longer than a refresh may take.
const TURN_LIMIT: Duration = Duration::from_secs(45);
const TURN_POLL: Duration = Duration::from_millis(20);

pub(super) struct Store {
    folder: PathBuf,
    url: String,
}

/// The sole right, among all processes, to change one server's grant.
pub(super) struct Turn<'a> {
    store: &'a Store,
    _lock: File,
}

impl Store {
    pub(super) fn new(folder: PathBuf, url: &Url) -> Self {
        Self { folder, url: url.to_string() }
    }

    pub(super) async fn load(&self) -> Option<Grant> {
        let (file, url) = (self.folder.join(FILE), self.url.clone());
        blocking(move || serde_json::from_value(read(&file).ok()?.remove(&url)?).ok()).await
    }

    pub(super) async fn turn(&self) -> Result<Turn<'_>, String> {
        let _lock = self.lock(&format!("mcp-{}", names::digest(&self.url))).await?;
        Ok(Turn { store: self, _lock })
    }

    /// Polls, as a thread that waits for a lock would hold up biu's exit.
    async fn lock(&self, name: &str) -> Result<File, String> {
        let folder = self.folder.join("locks");
        let path = folder.join(name);
        let deadline = Instant::now() + TURN_LIMIT;
        loop {
            let (folder, tried) = (folder.clone(), path.clone());
            let locked = blocking(move || {
                let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
                let file = made.and_then(|()| File::create(tried)).map_err(TryLockError::Error)?;
                file.try_lock().map(|()| file)
            });
            match locked.await {
                Ok(file) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    sleep(TURN_POLL).await
                }
                Err(cause) => return Err(format!("cannot lock {}: {cause}", path.display())),
            }
        }
    }
}

impl Turn<'_> {
    pub(super) async fn save(&self, grant: &Grant) -> Result<(), String> {
        let Store { folder, url } = self.store;
        let (folder, url, grant) = (folder.clone(), url.clone(), json!(grant));
        let whole_file = self.store.lock("mcp-tokens").await?;
        blocking(move || {
            let saved = write(&folder, url, grant);
            drop(whole_file);
            saved.map_err(|cause| format!("cannot write {}: {cause}", folder.join(FILE).display()))
        })
        .await
    }
}

/// A damaged file counts as empty: logging in again is the only cure for it.
fn read(file: &Path) -> io::Result<JsonObject> {
    match fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(JsonObject::new()),
        read => Ok(serde_json::from_slice(&read?).unwrap_or_default()),
    }
}

/// The new file is private whatever the old one's mode was.
fn write(folder: &Path, url: String, grant: Value) -> io::Result<()> {
    let file = folder.join(FILE);
    let mut grants = read(&file)?;
    grants.insert(url, grant);
    let private = Permissions::from_mode(0o600);
    let mut twin = tempfile::Builder::new().permissions(private).tempfile_in(folder)?;
    twin.write_all(format!("{:#}\n", Value::Object(grants)).as_bytes())?;
    twin.as_file().sync_data()?;
    Ok(twin.persist(file).map(drop)?)
}
