//! Private copies of the project's files, in which an attempt or a subagent works out of everybody's way.
//!
//! Start at [`PrivateCopy::make`]. `tree` copies the files, `repository` gives the copy a `.git` of its own,
//! and `furnish` gives a git worktree what git does not check out. `remove.sh` removes a copy, also if biu dies.

mod furnish;
mod repository;
mod tree;

use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use biu_events::{COPY_PREFIX, copy_of};
pub(crate) use furnish::furnish_worktree;
use tokio_util::sync::CancellationToken;
use tree::TreeCopy;

use crate::git::Repository;
use crate::git::worktree::EXCLUDED;
use crate::system::Environment;
use crate::system::paths::real_path;

/// A copy is locked just after its folder is made, so a younger one may be in use although it is not.
const MIN_STALE_AGE: Duration = Duration::from_secs(5);

/// A copy of the files as they are, uncommitted and untracked ones included. Dropping it removes it, and
/// blocks until that is done.
pub(crate) struct PrivateCopy {
    pub(crate) folder: PathBuf,
    /// The top of the project or of the worktree that was copied.
    pub(crate) source: PathBuf,
    /// The working directory's place in the copy.
    pub(crate) cwd: PathBuf,
    _remover: Remover,
    /// Tells other sessions that the copy is in use.
    _lock: File,
}

impl PrivateCopy {
    /// Copies the files around the working directory. With `has_setup`, a command will install the
    /// dependencies, so they are copied only where that costs nothing.
    pub(crate) fn make(
        env: &Environment,
        has_setup: bool,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let source = env.top();
        if env.home().canonicalize().is_ok_and(|home| home.starts_with(&source)) {
            return Err(io::Error::other("it holds your home folder. Start biu in a project"));
        }
        let folder = env.worktrees().join(format!("{COPY_PREFIX}{:08x}", fastrand::u32(..)));
        if real_path(&folder)? != folder {
            return Err(io::Error::other(format!(
                "{} leads elsewhere through a link",
                env.worktrees().display()
            )));
        }
        if let Some(repository) = Repository::around(env.project()) {
            repository.exclude(EXCLUDED)?;
        }
        // The remover comes first, so that there is no moment at which a crash would leave the folder.
        let remover = Remover::start(&folder)?;
        // Another copy's remover may take the empty parent away in between.
        fs::create_dir_all(&folder).or_else(|_| fs::create_dir_all(&folder))?;
        let lock = File::open(&folder)?;
        // A file system without locks only means that no stale copy is found there.
        let _ = lock.try_lock();
        let cwd = folder.iter().chain(env.cwd().iter().skip(source.iter().count())).collect();
        let copy = Self { cwd, folder, source, _remover: remover, _lock: lock };
        let mut tree = TreeCopy::new(&copy.source, &copy.folder, has_setup, env, cancel);
        tree.add(&copy.source, &copy.folder)?;
        repository::add_linked(&mut tree, &copy.source, &copy.folder)?;
        tree.carry_out()?;
        repository::detach(&copy.source, &copy.folder)?;
        fs::create_dir_all(&copy.cwd)?;
        Ok(copy)
    }
}

/// Removes the copies that have outlived their remover, as after a power cut. It blocks meanwhile.
pub(crate) fn remove_stale_copies(env: &Environment) {
    for folder in env.checkouts() {
        let is_copy = copy_of(&folder) == Some(&folder)
            && real_path(&folder).is_ok_and(|real| real == folder);
        let age = folder.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
        if is_copy
            && matches!(age, Ok(Ok(age)) if age > MIN_STALE_AGE)
            && let Ok(lock) = File::open(&folder)
            && lock.try_lock().is_ok()
        {
            drop(Remover::start(&folder));
        }
    }
}

/// A shell that removes a folder once biu's end of a pipe closes, which it does however biu ends.
struct Remover {
    shell: Child,
    pipe: PipeWriter,
}

impl Remover {
    fn start(folder: &Path) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", include_str!("remove.sh"), "biu-remover"])
            .arg(folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to biu's whole process group must not reach the shell.
            .process_group(0)
            .spawn()?;
        Ok(Self { shell, pipe })
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        // If somebody has killed the shell, the next session finds the copy stale.
        let _ = self.pipe.write_all(b"\n");
        let _ = self.shell.wait();
    }
}
