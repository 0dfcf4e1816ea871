//! Reading, appending to and syncing files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MAX_TEXT_BYTES: u64 = 1 << 20;
/// For more than this many files, syncing their whole file system is quicker.
const MAX_SYNCED_ONE_BY_ONE: usize = 64;
/// Whether names that differ only in case usually mean the same file or program, as they do on macOS.
pub(crate) const NAMES_IGNORE_CASE: bool = cfg!(not(native_linux));
/// Whether a copy of a file always gets a new creation time. On macOS it can keep the original's.
pub(crate) const COPY_GETS_NEW_BIRTH_TIME: bool = cfg!(native_linux);

/// Reads a text file, and fails if it is larger than 1 MiB.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(std::fs::File::open(path)?.take(MAX_TEXT_BYTES + 1))?;
    if text.len() as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(text)
}

/// Reads a regular text file of less than 1 MiB. Returns `None` for anything else.
pub(crate) fn read_small(path: &Path) -> Option<String> {
    let is_small = fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
    if is_small { fs::read_to_string(path).ok() } else { None }
}

/// Appends `text` in a single write. If the file is new, only its owner can read it.
pub(crate) fn append_lines(path: &Path, mut text: Vec<u8>) -> io::Result<()> {
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    // If an earlier write stopped in the middle of a line, the new text must not join that line.
    if last != [b'\n'] {
        text.insert(0, b'\n');
    }
    file.write_all(&text)
}

/// Whether the folder of `path` exists, and no link leads to it.
pub(crate) fn has_real_parent(path: &Path) -> bool {
    let Some(parent) = path.parent() else { return false };
    // This takes one walk along the path, where `canonicalize` takes one for each of its parts.
    #[cfg(native_linux)]
    {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::Errno;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // Old kernels and some containers do not have the call.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return opened.is_ok(),
        }
    }
    parent.canonicalize().is_ok_and(|real| real == parent)
}

/// A file's real path, with its folder held open. A confined command can turn a folder into a link while a
/// file tool is at work, and would then have biu read or write for it outside the sandbox.
pub(crate) struct Pinned {
    /// This leads to the file whatever has become of the folders on its way.
    pub(crate) path: PathBuf,
    _folder: Option<File>,
}

impl Pinned {
    /// Fails if the folder of `real` is missing, or a link now lies on the way to it.
    pub(crate) fn of(real: &Path) -> io::Result<Self> {
        let moved = || io::Error::other("its path has come to lead somewhere else");
        #[cfg(native_linux)]
        if let Some((parent, name)) = real.parent().zip(real.file_name()) {
            use std::os::fd::AsRawFd;
            let folder = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(parent)?;
            let handle = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
            // Without `/proc` there is no sandbox either.
            if let Ok(opened) = handle.read_link() {
                let pinned = Self { path: handle.join(name), _folder: Some(folder) };
                return if opened == parent { Ok(pinned) } else { Err(moved()) };
            }
        }
        real.parent().map(fs::metadata).transpose()?;
        if real.parent().is_some() && !has_real_parent(real) {
            return Err(moved());
        }
        Ok(Self { path: real.to_owned(), _folder: None })
    }
}

/// Opens the file at a real path for reading. It follows no link, and does not wait for a pipe's writer.
pub(crate) fn open_real(real: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    OpenOptions::new().read(true).custom_flags(flags).open(&Pinned::of(real)?.path)
}

/// Flushes all pending writes of the file system that holds the path `member`.
#[cfg(native_linux)]
pub(crate) fn sync_file_system(member: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(member)?)?)
}

/// Flushes all pending writes of the file system that holds the path `member`.
#[cfg(not(native_linux))]
pub(crate) fn sync_file_system(member: &Path) -> io::Result<()> {
    rustix::fs::sync();
    biu_events::plumbing::sync(&File::open(member)?)
}

/// Makes these files and folders survive a power cut. They must lie on one file system.
pub(crate) fn sync_together(paths: &[&Path]) -> io::Result<()> {
    let Some((last, others)) = paths.split_last() else { return Ok(()) };
    // Other systems can only sync all their file systems at once, and do not wait until that is done.
    if cfg!(native_linux) && paths.len() > MAX_SYNCED_ONE_BY_ONE {
        return sync_file_system(last);
    }
    // On macOS a plain `fsync` only hands a file to the drive. The last sync also empties the drive's
    // cache, which takes milliseconds, and covers all that was handed over before it.
    for path in others {
        rustix::fs::fsync(File::open(path)?)?;
    }
    biu_events::plumbing::sync(&File::open(last)?)
}

/// Copies an open file to the new path `to`, by copy-on-write where the file system has it.
pub(crate) fn copy_open_file(original: &mut File, to: &Path) -> io::Result<File> {
    #[cfg(target_os = "macos")]
    if rustix::fs::fclonefileat(&*original, rustix::fs::CWD, to, rustix::fs::CloneFlags::empty())
        .is_ok()
    {
        return File::open(to);
    }
    let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(to)?;
    // On Linux this asks the kernel for the copy, which shares the blocks if it can.
    io::copy(original, &mut copy)?;
    Ok(copy)
}

/// Returns whether a copy of `file` in `folder` would share its blocks, and so take no room.
#[cfg(target_os = "linux")]
pub(crate) fn copies_on_write(file: &Path, folder: &Path) -> bool {
    let (Ok(original), Ok(copy)) = (File::open(file), tempfile::tempfile_in(folder)) else {
        return false;
    };
    rustix::fs::ioctl_ficlone(copy, original).is_ok()
}

/// Returns whether a copy of `file` in `folder` would share its blocks, and so take no room.
#[cfg(target_os = "macos")]
pub(crate) fn copies_on_write(_file: &Path, folder: &Path) -> bool {
    let kind = rustix::fs::statfs(folder).map(|found| found.f_fstypename.map(|byte| byte as u8));
    kind.is_ok_and(|kind| kind.starts_with(b"apfs"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_real_path_follows_no_link_that_has_come_to_lie_on_it() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().canonicalize().unwrap().join(name);
        for folder in ["inside", "outside"] {
            fs::create_dir(at(folder)).unwrap();
            fs::write(at(folder).join("a"), folder).unwrap();
        }
        let pinned = Pinned::of(&at("inside/a")).unwrap();
        fs::rename(at("inside"), at("moved")).unwrap();
        symlink("outside", at("inside")).unwrap();
        symlink("outside/a", at("link")).unwrap();
        assert!(open_real(&at("inside/a")).is_err() && open_real(&at("link")).is_err());
        if cfg!(native_linux) {
            assert_eq!(fs::read_to_string(&pinned.path).unwrap(), "inside");
        }
    }
}
