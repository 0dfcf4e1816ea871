//! Copies folders so that what is in them works at its new place.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::repository;
use crate::system::atomic_file::{is_partial_file, mode_of};
use crate::system::files::{copies_on_write, copy_open_file, read_small};
use crate::system::paths::without_dots;
use crate::system::{Environment, MovedFolder, WORKTREES};

const MAX_ENTRIES: usize = 1_000_000;

/// A copy that is being made. Folders are created as they are listed, and files at the end.
pub(super) struct TreeCopy<'a> {
    /// The tops of the project and of its copy.
    source: &'a Path,
    target: &'a Path,
    moved: MovedFolder,
    has_setup: bool,
    /// Whether the file system shares the blocks of copies. This is found out with the first file.
    is_free: Option<bool>,
    entries: Vec<Entry>,
    cancel: &'a CancellationToken,
}

/// A file or a link to copy.
struct Entry {
    from: PathBuf,
    to: PathBuf,
    is_link: bool,
    bytes: u64,
}

impl<'a> TreeCopy<'a> {
    pub(super) fn new(
        source: &'a Path,
        target: &'a Path,
        has_setup: bool,
        env: &Environment,
        cancel: &'a CancellationToken,
    ) -> Self {
        let moved = MovedFolder::new([source], target, env.home());
        Self { source, target, moved, has_setup, is_free: None, entries: Vec::new(), cancel }
    }

    /// Adds a file, a link, or a folder with all that is worth copying in it.
    pub(super) fn add(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let mut folders = Vec::new();
        self.add_entry(from.to_owned(), to.to_owned(), &from.symlink_metadata()?, &mut folders);
        while let Some((from, to, mode)) = folders.pop() {
            self.stop_if_interrupted()?;
            if from != self.source && self.leaves_out(&from) {
                continue;
            }
            fs::create_dir_all(&to)?;
            fs::set_permissions(&to, PermissionsExt::from_mode(mode | 0o700))?;
            if repository::borrow_objects(&from, &to)? {
                continue;
            }
            // What the user cannot read, such as a container's data, is of no use to an agent either.
            for entry in fs::read_dir(&from).into_iter().flatten().flatten() {
                if let Ok(found) = entry.metadata()
                    && !is_partial_file(&entry)
                {
                    self.add_entry(entry.path(), to.join(entry.file_name()), &found, &mut folders);
                }
            }
            if self.entries.len() > MAX_ENTRIES {
                return Err(io::Error::other("it has more than a million files"));
            }
        }
        Ok(())
    }

    fn add_entry(
        &mut self,
        from: PathBuf,
        to: PathBuf,
        found: &Metadata,
        folders: &mut Vec<(PathBuf, PathBuf, u32)>,
    ) {
        if repository::is_left_out(&from, &to, found) {
            return;
        }
        if found.is_dir() {
            folders.push((from, to, mode_of(found)));
        } else if found.is_file() || found.is_symlink() {
            if self.is_free.is_none() && found.is_file() && found.len() > 0 {
                self.is_free = Some(copies_on_write(&from, self.target));
            }
            self.entries.push(Entry { from, to, is_link: found.is_symlink(), bytes: found.len() });
        }
    }

    fn leaves_out(&self, folder: &Path) -> bool {
        // A build folder of CMake's or Meson's has the project's path in it, and would build the original.
        let names_project = |file: &&str| {
            let text = read_small(&folder.join(file));
            text.is_some_and(|text| text.contains(&*self.source.to_string_lossy()))
        };
        let is_bound_to_its_place =
            ["CMakeCache.txt", "meson-info/meson-info.json"].iter().any(names_project)
                && !["CMakeLists.txt", "meson.build"].iter().any(|name| folder.join(name).exists());
        if folder.ends_with(WORKTREES) || folder.ends_with("__pycache__") || is_bound_to_its_place {
            true
        } else if self.is_free == Some(true) {
            false
        } else if holds_dependencies(folder) {
            self.has_setup
        } else {
            folder.join("CACHEDIR.TAG").exists() && !folder.join(".git").exists()
        }
    }

    /// Copies the files that have been added, unless they would fill the disk.
    pub(super) fn carry_out(self) -> io::Result<()> {
        let bytes: u64 = self.entries.iter().map(|entry| entry.bytes).sum();
        let disk = rustix::fs::statvfs(self.target)?;
        let room = disk.f_bavail.saturating_mul(disk.f_frsize);
        if self.is_free != Some(true) && bytes > room / 2 {
            let (megabytes, room) = (bytes >> 20, room >> 20);
            return Err(io::Error::other(format!(
                "it has {megabytes} MB, which is over half of the {room} MB that the disk has left"
            )));
        }
        self.entries.par_iter().try_for_each(|entry| {
            self.stop_if_interrupted()?;
            match self.copy(entry) {
                // The user goes on working meanwhile.
                Err(cause) if cause.kind() == ErrorKind::NotFound && !entry.from.exists() => Ok(()),
                Err(cause)
                    if cause.kind() == ErrorKind::PermissionDenied
                        && File::open(&entry.from).is_err() =>
                {
                    Ok(())
                }
                copied => copied.map_err(|cause| {
                    io::Error::new(cause.kind(), format!("{}: {cause}", entry.from.display()))
                }),
            }
        })
    }

    fn copy(&self, Entry { from, to, is_link, .. }: &Entry) -> io::Result<()> {
        if *is_link {
            return symlink(self.link_target(from)?, to);
        }
        // A confined command could have put a link to one of the user's secrets here since the listing.
        let mut original = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(from)?;
        let found = original.metadata()?;
        let copy = match may_name_its_place(from).then(|| read_small(from)).flatten() {
            Some(text) => fs::write(to, self.moved.in_text(&text)).and_then(|()| File::open(to))?,
            None => copy_open_file(&mut original, to)?,
        };
        copy.set_permissions(found.permissions())?;
        // Builds compare these times, and git would otherwise read every file again.
        copy.set_modified(found.modified()?)
    }

    /// Returns where the copy of a link must point: into the copy if it leads into the project, and
    /// otherwise to where it leads now.
    fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        let written = link.read_link()?;
        let meant = without_dots(&link.with_file_name("").join(&written));
        Ok(match meant.strip_prefix(self.source) {
            Ok(inside) if written.is_absolute() => self.target.join(inside),
            Err(_) if meant.exists() => meant,
            _ => written,
        })
    }

    fn stop_if_interrupted(&self) -> io::Result<()> {
        if self.cancel.is_cancelled() {
            Err(io::Error::other("it was interrupted"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn holds_dependencies(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || folder.join("pyvenv.cfg").exists()
        || (folder.ends_with("vendor") && folder.join("autoload.php").exists())
}

/// Returns whether an installer may have written the project's path into this file: a launcher, or the
/// pointer of an editable install.
fn may_name_its_place(file: &Path) -> bool {
    let Some(folder) = file.parent() else { return false };
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if folder.ends_with("site-packages") {
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.contains("editable")
    } else if folder.ends_with("bin") {
        folder.with_file_name("pyvenv.cfg").exists()
    } else {
        folder.ends_with("node_modules/.bin")
            || (name == "direct_url.json" && folder.with_file_name("").ends_with("site-packages"))
    }
}
