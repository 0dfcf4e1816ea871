//! Gives a new git worktree what it needs to run the project, and git does not check out.

use std::io;
use std::path::Path;

use ignore::WalkBuilder;
use tokio_util::sync::CancellationToken;

use super::tree::{TreeCopy, holds_dependencies};
use crate::system::files::has_real_parent;
use crate::system::secrets::is_env_file;
use crate::system::{Environment, WORKTREES};
use crate::workspace::coverage::is_cache;

/// Copies the project's `.env` files and installed dependencies to `worktree`, unless it has them.
pub(crate) fn furnish_worktree(
    worktree: &Path,
    has_setup: bool,
    env: &Environment,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let source = env.root();
    let mut tree = TreeCopy::new(source, worktree, has_setup, env, cancel);
    let mut walk = WalkBuilder::new(source);
    let (project, copy) = (source.to_owned(), worktree.to_owned());
    // Only the folders that git has checked out are searched.
    walk.standard_filters(false).filter_entry(move |entry| {
        let folder = entry.path().parent().unwrap_or(&project);
        let is_checked_out =
            folder.strip_prefix(&project).is_ok_and(|inside| copy.join(inside).is_dir());
        is_checked_out
            && !folder.ends_with(".git")
            && !folder.ends_with(WORKTREES)
            && (entry.depth() == 1 || !is_cache(folder))
    });
    let mut wanted = Vec::new();
    for entry in walk.build().flatten().skip(1) {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        if holds_dependencies(entry.path()) || (!is_folder && is_env_file(entry.path())) {
            wanted.push(entry.into_path());
        }
    }
    let mut added = Vec::new();
    for path in wanted {
        let twin = worktree.join(path.strip_prefix(source).map_err(io::Error::other)?);
        if twin.symlink_metadata().is_err() && has_real_parent(&twin) {
            tree.add(&path, &twin)?;
            added.push(twin);
        }
    }
    tree.carry_out().inspect_err(|_| {
        // Half of the dependencies would pass for all of them the next time.
        for folder in added.iter().filter(|path| !path.is_symlink()) {
            let _ = std::fs::remove_dir_all(folder);
        }
    })
}
