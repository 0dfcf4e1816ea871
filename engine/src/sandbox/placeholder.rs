//! A mount needs something to cover, so a guarded path that is missing gets an empty folder for as
//! long as a command runs. Git does not see it. Its sticky bit marks it as biu's, and each command
//! holds a shared lock on it, since removing it would take the cover from all of them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const STICKY: u32 = 0o1000;

#[derive(Default)]
pub(super) struct Placeholders {
    locked: Vec<(PathBuf, File)>,
    /// Each would send git to other hooks and another config. No placeholder can stand there, as
    /// git would trip over it.
    must_not_appear: Vec<PathBuf>,
}

impl Placeholders {
    /// What to cover so that `path` can be neither changed nor made. Absent where nobody can make it.
    pub(super) fn stand_in_for(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        loop {
            let existing = path.ancestors().find(|place| place.exists()).unwrap_or(path);
            let metadata = existing.metadata()?;
            let is_placeholder = metadata.is_dir() && metadata.mode() & 0o7777 == STICKY | 0o700;
            let missing = path.ancestors().take_while(|place| *place != existing).last();
            match missing.filter(|_| metadata.is_dir() && !is_placeholder) {
                Some(missing) => match DirBuilder::new().mode(STICKY | 0o700).create(missing) {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied
                        ) =>
                    {
                        return Ok(None);
                    }
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    // Some file systems keep no sticky bit.
                    _ if self.hold(missing)? => return Ok(Some(missing.to_owned())),
                    _ => {}
                },
                None if !is_placeholder || self.hold(existing)? => {
                    return Ok(Some(existing.to_owned()));
                }
                None => {}
            }
        }
    }

    pub(super) fn watch_git_dir(&mut self, folder: &Path) {
        let pointer = folder.join("commondir");
        if folder.join("HEAD").exists()
            && pointer.symlink_metadata().is_err()
            && folder.iter().any(|name| name == ".git")
        {
            self.must_not_appear.push(pointer);
        }
    }

    /// Returns false if another command has removed it meanwhile.
    fn hold(&mut self, folder: &Path) -> io::Result<bool> {
        if self.locked.iter().any(|(held, _)| held == folder) {
            return Ok(true);
        }
        let file = match File::open(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound && !folder.is_symlink() => {
                return Ok(false);
            }
            opened => opened?,
        };
        file.lock_shared()?;
        let is_there = file.metadata()?.nlink() > 0;
        self.locked.extend(is_there.then(|| (folder.to_owned(), file)));
        Ok(is_there)
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        // Each fails only when there is nothing to do: the path is gone, or holds the user's files.
        for pointer in &self.must_not_appear {
            let _ = fs::remove_file(pointer);
        }
        for (folder, _) in self.locked.iter().filter(|(_, file)| file.try_lock().is_ok()) {
            let _ = fs::remove_dir(folder);
        }
    }
}
