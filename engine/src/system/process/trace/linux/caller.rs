//! Looks into the process that made a held call: reads its memory, and finds where its paths really
//! lead.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    Access, AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, accessat,
    fstat, fstatfs, openat, openat2, readlinkat, stat, statat,
};
use rustix::io::Errno;

const PAGE_BYTES: u64 = 4096;
const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;
/// In each of these, a process finds its own descriptors.
const DESCRIPTOR_FOLDERS: [&str; 3] = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) pid: u32,
}

/// Why a held call has no path to report.
pub(super) enum NoPath {
    /// The call will fail, or acts on something that has no name.
    Harmless,
    /// biu may not look into the process, or cannot name the place.
    Hidden,
    /// The call will fail, because this path, as the process sees it, is on a read-only mount.
    ReadOnly(PathBuf),
    /// The place is in a mount that only the process has, of the file system `device`.
    OtherMount { device: u64 },
}

/// Whether a link at the end of a path is followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// A name in a folder, which may or may not exist.
pub(super) struct Place {
    folder: OwnedFd,
    name: OsString,
    /// The status of what has this name, or `None` if nothing does.
    pub(super) found: Option<Stat>,
}

impl Caller {
    /// Fills `buffer` from the process's memory at `address`. Returns the number of bytes read.
    #[expect(unsafe_code, reason = "rustix has no process_vm_readv")]
    pub(super) fn read(self, address: u64, buffer: &mut [u8]) -> Result<usize, NoPath> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
        let length = unsafe { libc::process_vm_readv(self.pid as i32, &local, 1, &remote, 1, 0) };
        if length >= 0 {
            return Ok(length as usize);
        }
        match std::io::Error::last_os_error().raw_os_error() {
            Some(libc::EFAULT | libc::ESRCH) => Err(NoPath::Harmless),
            _ => Err(NoPath::Hidden),
        }
    }

    /// Reads a C string, a page at a time, as the page after its end may not exist.
    pub(super) fn text(self, mut address: u64) -> Result<PathBuf, NoPath> {
        let mut text = Vec::new();
        let mut page = [0; PAGE_BYTES as usize];
        while text.len() < MAX_PATH_BYTES {
            let rest_of_page = (PAGE_BYTES - address % PAGE_BYTES) as usize;
            let length = self.read(address, &mut page[..rest_of_page])?;
            let end = memchr::memchr(0, &page[..length]);
            text.extend(&page[..end.unwrap_or(length)]);
            if end.is_some() {
                return Ok(OsString::from_vec(text).into());
            }
            address += length as u64;
        }
        Err(NoPath::Harmless)
    }

    /// Returns the path of one of the process's entries in `/proc`, such as `cwd` or `fd/3`.
    pub(super) fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// Follows `path` as the kernel will. A relative one starts at the descriptor `start`, and an
    /// empty one means that descriptor itself.
    pub(super) fn find(self, start: i32, path: &Path, last: LastLink) -> Result<Place, NoPath> {
        // A slash after a link makes the kernel follow it, whatever the call asks for.
        let bytes = path.as_os_str().as_bytes();
        let keeps_link =
            last == LastLink::Keep && !bytes.ends_with(b"/") && !bytes.ends_with(b"/.");
        let mut place = self.find_name(start, path)?;
        for _ in 0..MAX_LINKS {
            if keeps_link || place.kind() != Some(FileType::Symlink) {
                return Ok(place);
            }
            let target = link_target(&place.folder, place.name.as_ref())?;
            place = if target.is_absolute() {
                self.find_name(libc::AT_FDCWD, &target)?
            } else {
                self.find_below(place.folder, &target)?
            };
        }
        Err(NoPath::Harmless)
    }

    /// Like [`Self::find`], but does not follow a link at the end of the path.
    fn find_name(self, start: i32, path: &Path) -> Result<Place, NoPath> {
        let (start, path) = as_descriptor(path).unwrap_or((start, path));
        let (entry, rest) = if let Ok(rest) = path.strip_prefix("/proc/self/cwd") {
            ("cwd".to_owned(), rest)
        } else if let Ok(rest) = path.strip_prefix("/") {
            ("root".to_owned(), rest)
        } else if start == libc::AT_FDCWD {
            ("cwd".to_owned(), path)
        } else {
            (format!("fd/{start}"), path)
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match openat(CWD, self.entry(&entry), flags, Mode::empty()) {
            Ok(start) => self.find_below(start, rest),
            Err(Errno::NOENT | Errno::SRCH) => Err(NoPath::Harmless),
            Err(_) => Err(NoPath::Hidden),
        }
    }

    fn find_below(self, start: OwnedFd, path: &Path) -> Result<Place, NoPath> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            // The path is empty, or ends in dots. Only the kernel knows the name of what it means.
            let whole = self.open_folder(start, path)?;
            let real = real_path_of(&whole)?;
            if fstat(&whole).map_err(classify_error)?.st_nlink == 0 || real.file_name().is_none() {
                return Err(NoPath::Harmless);
            }
            return self.find_name(libc::AT_FDCWD, &real);
        };
        let folder = self.open_folder(start, parent)?;
        let found = match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => Some(found),
            Err(Errno::NOENT) => None,
            Err(cause) => return Err(classify_error(cause)),
        };
        Ok(Place { folder, name: name.to_owned(), found })
    }

    fn open_folder(self, start: OwnedFd, path: &Path) -> Result<OwnedFd, NoPath> {
        if path.as_os_str().is_empty() {
            return Ok(start);
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        match openat2(&start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP | Errno::NOSYS | Errno::PERM) => self.walk(start, path, &mut 0),
            opened => opened.map_err(classify_error),
        }
    }

    /// Opens a folder one component at a time. The kernel would follow an absolute link from biu's root,
    /// but in the sandbox it leads elsewhere. `links` counts the links on the way.
    fn walk(self, mut folder: OwnedFd, path: &Path, links: &mut usize) -> Result<OwnedFd, NoPath> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = |start: BorrowedFd, name: &Path| {
            openat(start, name, flags, Mode::empty()).map_err(classify_error)
        };
        for part in path.iter().map(Path::new) {
            if part.is_absolute() {
                folder = open(CWD, &self.entry("root"))?;
                continue;
            }
            let is_link = statat(&folder, part, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_symlink());
            *links += usize::from(is_link);
            let is_in_proc = || fstatfs(&folder).is_ok_and(|it| it.f_type == PROC_SUPER_MAGIC);
            folder = if *links > MAX_LINKS {
                return Err(NoPath::Harmless);
            } else if is_link && !is_in_proc() {
                let target = link_target(&folder, part)?;
                self.walk(folder, &target, links)?
            } else if is_link && (part == "self" || part == "thread-self") {
                open(CWD, &self.entry(""))?
            } else {
                open(folder.as_fd(), part)?
            };
        }
        Ok(folder)
    }
}

impl Place {
    pub(super) fn kind(&self) -> Option<FileType> {
        self.found.as_ref().map(|found| FileType::from_raw_mode(found.st_mode))
    }

    /// Checks that the file can be written or, if it does not exist, created.
    pub(super) fn may_write(&self) -> Result<(), Errno> {
        let name = if self.found.is_some() { &self.name } else { OsStr::new(".") };
        accessat(&self.folder, name, Access::WRITE_OK, AtFlags::empty())
    }

    /// Returns the place's path as the process sees it, with no links on the way.
    pub(super) fn callers_path(&self) -> Result<PathBuf, NoPath> {
        Ok(real_path_of(&self.folder)?.join(&self.name))
    }

    /// Returns the place's path as biu sees it, with no links on the way.
    pub(super) fn path(&self) -> Result<PathBuf, NoPath> {
        let folder = real_path_of(&self.folder)?;
        let theirs = fstat(&self.folder).map_err(classify_error)?;
        let is_same = |ours: Stat| (ours.st_dev, ours.st_ino) == (theirs.st_dev, theirs.st_ino);
        if stat(&folder).is_ok_and(is_same) {
            return Ok(folder.join(&self.name));
        }
        if self.may_write() == Err(Errno::ROFS) {
            return Err(NoPath::ReadOnly(folder.join(&self.name)));
        }
        // A folder that has only just been renamed or removed is no sign of another mount.
        if theirs.st_nlink == 0 {
            return Err(NoPath::Harmless);
        }
        if real_path_of(&self.folder)? != folder {
            return self.path();
        }
        Err(NoPath::OtherMount { device: theirs.st_dev })
    }
}

/// Splits a path such as `/dev/fd/3/name`, which would otherwise lead to biu's own descriptor.
fn as_descriptor(path: &Path) -> Option<(i32, &Path)> {
    let below = DESCRIPTOR_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder).ok())?;
    let mut parts = below.iter();
    let number = parts.next()?.to_str()?.parse().ok()?;
    Some((number, parts.as_path()))
}

fn real_path_of(descriptor: &OwnedFd) -> Result<PathBuf, NoPath> {
    let link = format!("/proc/self/fd/{}", descriptor.as_raw_fd());
    let real = std::fs::read_link(link).map_err(|_| NoPath::Hidden)?;
    // A pipe or a socket has a description in place of a path.
    if real.is_absolute() { Ok(real) } else { Err(NoPath::Harmless) }
}

fn link_target(folder: &OwnedFd, name: &Path) -> Result<PathBuf, NoPath> {
    let target = readlinkat(folder, name, Vec::new()).map_err(classify_error)?;
    Ok(OsStr::from_bytes(target.as_bytes()).into())
}

/// Says what a failed lookup means. An error about the path will fail the process's call too. Any
/// other error is biu's own, and the call may still succeed.
fn classify_error(cause: Errno) -> NoPath {
    match cause {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS | Errno::NAMETOOLONG => {
            NoPath::Harmless
        }
        _ => NoPath::Hidden,
    }
}
