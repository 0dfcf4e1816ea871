//! Gives a copy a repository of its own, so that no commit, stash or branch there reaches the user's. It
//! borrows the objects of the user's, and so is small.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use biu_events::git_dir_of;

use super::tree::TreeCopy;
use crate::git::Repository;
use crate::system::files::read_small;

/// The files of a linked worktree's own git folder that take the place of the shared ones.
const OWN_TO_A_WORKTREE: [&str; 2] = ["HEAD", "index"];

/// Returns whether this is a part of a repository that must not be in the copy.
pub(super) fn is_left_out(from: &Path, to: &Path, found: &Metadata) -> bool {
    let Some(git_dir) = git_dir_of(to) else { return false };
    if git_dir == to {
        // A link or a pointer to a repository elsewhere would let git change that one.
        let is_submodule = read_small(from)
            .is_some_and(|text| text.starts_with("gitdir: .") && text.contains("/modules/"));
        return !found.is_dir() && !is_submodule;
    }
    let is_beside_head = || from.with_file_name("HEAD").is_file();
    from.extension().is_some_and(|extension| extension == "lock")
        || ((from.ends_with("worktrees") || from.ends_with("lfs")) && is_beside_head())
}

/// Makes `to` refer to the objects in `from`, if that is a repository's folder of objects. Returns whether it is.
pub(super) fn borrow_objects(from: &Path, to: &Path) -> io::Result<bool> {
    if !from.ends_with("objects")
        || git_dir_of(to).is_none()
        || !from.with_file_name("HEAD").is_file()
    {
        return Ok(false);
    }
    fs::create_dir_all(to.join("info"))?;
    fs::write(to.join("info/alternates"), [from.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(true)
}

/// Adds the repository of a linked worktree or a submodule, which lies outside its files.
pub(super) fn add_linked(tree: &mut TreeCopy, source: &Path, target: &Path) -> io::Result<()> {
    match linked_repository(source) {
        Some(repository) => {
            tree.add(&repository.common_dir().canonicalize()?, &target.join(".git"))
        }
        None => Ok(()),
    }
}

fn linked_repository(source: &Path) -> Option<Repository> {
    let is_linked = source.join(".git").symlink_metadata().is_ok_and(|found| !found.is_dir());
    Repository::around(source).filter(|_| is_linked)
}

/// Makes the copied repository fit its new place.
pub(super) fn detach(source: &Path, target: &Path) -> io::Result<()> {
    let git_dir = target.join(".git");
    let Some(config) = read_small(&git_dir.join("config")) else { return Ok(()) };
    if let Some(repository) = linked_repository(source) {
        for name in
            OWN_TO_A_WORKTREE.into_iter().filter(|name| repository.git_dir.join(name).exists())
        {
            replace(&git_dir.join(name), &fs::read(repository.git_dir.join(name))?)?;
        }
    }
    let names_work_tree = |line: &&str| {
        line.split('=').next().is_some_and(|key| key.trim().eq_ignore_ascii_case("worktree"))
    };
    let kept: Vec<_> = config.lines().filter(|line| !names_work_tree(line)).collect();
    // The index has the original files' inodes and times of change, which must not count as edits.
    let config = kept.join("\n")
        + "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n";
    replace(&git_dir.join("config"), config.as_bytes())
}

/// Writes a new file in the place of `path`, which may be a link to one of the user's.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let _ = fs::remove_file(path);
    fs::write(path, contents)
}
