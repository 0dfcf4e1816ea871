//! The folders that only a sandbox writes to: the session's temporary files, and the layers over the
//! user's caches.
//!
//! The layers outlive the session, so that a project downloads each package once. Two sandboxes cannot
//! share a layer, so a project has numbered *slots*, and a session takes the first that is free.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use biu_events::create_private_dir;

const TEMP_PREFIX: &str = "biu-sandbox-";
/// A slot's session holds a lock on this file. Its text is the path of that session's temporary folder.
const LOCK_FILE: &str = "lock";
const MAX_UNUSED: Duration = Duration::from_hours(30 * 24);

pub(crate) struct Folders {
    temp: PathBuf,
    slot: PathBuf,
    _lock: File,
}

impl Folders {
    /// `store` is the folder that has the slots of all projects.
    pub(crate) fn new(store: &Path, project: &Path) -> io::Result<Self> {
        create_private_dir(store)?;
        let all = store.canonicalize()?;
        let (slot, mut lock) = take_slot(&all, &short_name(project))?;
        remove_temp_of(&slot);
        let mut builder = tempfile::Builder::new();
        let temp =
            builder.prefix(TEMP_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        let temp = temp.keep().canonicalize()?;
        lock.set_len(0)?;
        lock.write_all(temp.as_os_str().as_bytes())?;
        std::thread::Builder::new().spawn(move || sweep(&all))?;
        Ok(Self { temp, slot, _lock: lock })
    }

    /// Removes a store that nothing uses any longer.
    pub(crate) fn remove_store(store: &Path) {
        remove_tree(store);
    }

    /// Returns the folder that holds all of the session's temporary folders.
    pub(crate) fn temp(&self) -> &Path {
        &self.temp
    }

    /// Returns where the temporary file that commands see at `path` really lies.
    pub(crate) fn temp_for(&self, path: &Path) -> PathBuf {
        self.temp.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns a folder for the backend's own use, which no command can write to.
    #[cfg(native_linux)]
    pub(super) fn private(&self, name: &str) -> PathBuf {
        self.slot.join(name)
    }

    /// Returns the folder that gets what commands write to the user's cache at `path`.
    pub(crate) fn layer_of(&self, cache: &Path) -> PathBuf {
        self.slot.join(short_name(cache)).join("upper")
    }

    pub(crate) fn is_in_layer(&self, path: &Path) -> bool {
        path.strip_prefix(&self.slot)
            .is_ok_and(|rest| rest.iter().nth(1).is_some_and(|it| it == "upper"))
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        remove_tree(&self.temp);
    }
}

fn take_slot(all: &Path, project: &str) -> io::Result<(PathBuf, File)> {
    let mut number = 1;
    loop {
        let slot = all.join(format!("{project}-{number}"));
        fs::create_dir_all(&slot)?;
        let lock = File::options().create(true).append(true).open(slot.join(LOCK_FILE))?;
        match lock.try_lock() {
            Ok(()) => return Ok((slot, lock)),
            Err(fs::TryLockError::WouldBlock) => number += 1,
            Err(fs::TryLockError::Error(cause)) => return Err(cause),
        }
    }
}

/// Names a path by its last component, for people, and by a hash that tells it from others.
fn short_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("{name}-{:.12}", blake3::hash(path.as_os_str().as_bytes()).to_hex().as_str())
}

/// Removes the temporary folders of crashed sessions, and the slots that nobody has used for long.
fn sweep(all: &Path) {
    for slot in fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Ok(lock) = File::open(slot.join(LOCK_FILE)) else { continue };
        if lock.try_lock().is_err() {
            continue;
        }
        remove_temp_of(&slot);
        let last_used = lock.metadata().and_then(|file| file.modified());
        if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED)) {
            // The lock goes last, so that a removal which biu's exit cuts short is taken up again.
            for entry in fs::read_dir(&slot).into_iter().flatten().flatten() {
                remove_tree(&entry.path());
            }
            remove_tree(&slot);
        }
    }
}

fn remove_temp_of(slot: &Path) {
    let temp = PathBuf::from(fs::read_to_string(slot.join(LOCK_FILE)).unwrap_or_default());
    if temp.file_name().is_some_and(|name| name.as_bytes().starts_with(TEMP_PREFIX.as_bytes())) {
        remove_tree(&temp);
    }
}

/// Removes a folder as far as it can, even if the folders in it are read-only, as Go's are.
pub(super) fn remove_tree(folder: &Path) {
    let is_closed = |cause: io::Error| cause.kind() == io::ErrorKind::PermissionDenied;
    if !fs::remove_dir_all(folder).is_err_and(is_closed) {
        return;
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(next) = pending.pop() {
        let _ = fs::set_permissions(&next, Permissions::from_mode(0o700));
        for entry in fs::read_dir(&next).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    let _ = fs::remove_dir_all(folder);
}
