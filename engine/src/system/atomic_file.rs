//! Replaces a file's contents and keeps its owner, mode and attributes. A failure leaves the old
//! contents whole.
//!
//! New contents are usually written to a *twin*: a temporary file in the same folder, which is then
//! renamed over the real one.

use std::ffi::OsString;
use std::fs::{DirEntry, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::fs::{FileExt as _, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use biu_events::plumbing::{PARTIAL_FILE_PREFIX, sync};
use tempfile::NamedTempFile;
use xattr::FileExt as _;

/// macOS puts these on files by itself, and lets no program set or remove them. The first is on most
/// files, so insisting on it would mean that hardly any could be replaced in one step.
const PROTECTED_ATTRIBUTES: [&str; 2] = ["com.apple.provenance", "com.apple.macl"];

/// A prepared write to a file. The file itself is unchanged until [`Self::apply`].
pub(crate) struct StagedFile(Method);

enum Method {
    /// A finished twin is renamed over the file, so that no crash can leave half of it.
    Rename { twin: NamedTempFile, is_new: bool },
    /// The file itself is overwritten, because a twin could not carry its hard links, owner or
    /// attributes.
    InPlace(File),
}

impl StagedFile {
    /// Stages a file that does not exist yet. Applying it fails if one has appeared meanwhile.
    pub(crate) fn new_file(path: &Path, contents: &[u8]) -> io::Result<Self> {
        // The process's umask narrows this mode, as for any new file.
        Ok(Self(Method::Rename {
            twin: filled_twin(path, |file| file.write_all(contents), 0o666)?,
            is_new: true,
        }))
    }

    /// Stages a file that nobody else can read until it is given its mode. Unless `is_new` is set,
    /// it replaces whatever is at `path`, even a link.
    pub(crate) fn private_file(
        path: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
        is_new: bool,
    ) -> io::Result<Self> {
        Ok(Self(Method::Rename { twin: filled_twin(path, fill, 0o600)?, is_new }))
    }

    /// Stages an earlier version of an existing file. Unlike [`Self::over`], this replaces a
    /// read-only file too. It does not sync, because the blob store has both versions.
    pub(crate) fn restoring(
        path: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
        keeps_links: bool,
    ) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let in_place = || OpenOptions::new().write(true).open(path).map(Method::InPlace);
        if keeps_links && metadata.nlink() > 1 {
            return in_place().map(Self);
        }
        let twin = match filled_twin(path, fill, 0o600) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return in_place().map(Self);
            }
            twin => twin?,
        };
        if copy_attributes(&file, &metadata, twin.as_file()).is_err()
            && let Ok(method) = in_place()
        {
            return Ok(Self(method));
        }
        Ok(Self(Method::Rename { twin, is_new: false }))
    }

    /// Stages new contents for an existing file.
    pub(crate) fn over(path: &Path, contents: &[u8]) -> io::Result<Self> {
        // Opening the file for writing fails if it is read-only, which a rename would ignore.
        let file = OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        let metadata = file.metadata()?;
        if metadata.nlink() != 1 {
            return Ok(Self(Method::InPlace(file)));
        }
        let Ok(mut twin) = twin_of(path, 0o600) else { return Ok(Self(Method::InPlace(file))) };
        twin.as_file_mut().write_all(contents)?;
        sync(twin.as_file())?;
        Ok(Self(match copy_attributes(&file, &metadata, twin.as_file()) {
            Ok(()) => Method::Rename { twin, is_new: false },
            Err(_) => Method::InPlace(file),
        }))
    }

    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self.0, Method::InPlace(_))
    }

    pub(crate) fn mode(&self) -> io::Result<u32> {
        Ok(mode_of(&self.file().metadata()?))
    }

    pub(crate) fn with_mode(self, mode: u32) -> io::Result<Self> {
        if self.mode()? != mode {
            self.file().set_permissions(PermissionsExt::from_mode(mode))?;
        }
        Ok(self)
    }

    fn file(&self) -> &File {
        match &self.0 {
            Method::Rename { twin, .. } => twin.as_file(),
            Method::InPlace(file) => file,
        }
    }

    /// Puts the staged contents at `path`. Only a write in place uses `old` and `new`: it writes
    /// `new`, and puts `old` back if that fails.
    pub(crate) fn apply(self, path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
        match self.0 {
            Method::Rename { twin, is_new: true } => Ok(twin.persist_noclobber(path).map(drop)?),
            Method::Rename { twin, is_new: false } => Ok(twin.persist(path).map(drop)?),
            Method::InPlace(file) => overwrite(&file, new).inspect_err(|_| {
                // The old contents fit where they were, even on a full disk.
                let _ = overwrite(&file, old);
            }),
        }
    }
}

/// Creates or replaces one of biu's own small files. `mode` applies only if the file is new.
pub(crate) fn replace_whole(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    match std::fs::read(path) {
        Ok(old) => {
            // The user may keep the file elsewhere, behind a link.
            let real = path.canonicalize()?;
            StagedFile::over(&real, contents)?.apply(&real, &old, contents)
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            let twin = filled_twin(path, |file| file.write_all(contents), mode)?;
            sync(twin.as_file())?;
            Ok(twin.persist(path).map(drop)?)
        }
        Err(cause) => Err(cause),
    }
}

/// Copies a file to an owner-only backup beside it, and returns the backup's path. An earlier
/// backup is never overwritten.
pub(crate) fn back_up(file: &Path) -> io::Result<std::path::PathBuf> {
    let contents = std::fs::read(file)?;
    let mut backup = file.with_added_extension("bak");
    for number in 2.. {
        match create_new(&backup, &contents, 0o600) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                backup = file.with_added_extension(format!("bak.{number}"));
            }
            written => return written.map(|()| backup),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// Creates a file where nothing exists, not even a link. If writing fails, the file is removed.
pub(crate) fn create_new(file: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut new = File::options().write(true).create_new(true).mode(mode).open(file)?;
    let written = new.write_all(contents).and_then(|()| sync(&new));
    if written.is_err() {
        let _ = std::fs::remove_file(file);
    }
    written
}

/// Replaces `path` with a symlink to `target` in one step, so the path is never missing.
pub(crate) fn replace_with_link(path: &Path, target: &Path) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    let folder = path.parent().unwrap_or(path);
    let twin = builder.prefix(PARTIAL_FILE_PREFIX).make_in(folder, |twin| symlink(target, twin))?;
    Ok(twin.persist(path)?)
}

/// Creates an owner-only named pipe.
#[expect(unsafe_code, reason = "rustix cannot make a pipe on macOS")]
pub(crate) fn make_pipe(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the call only reads the path, which ends in a zero.
    match unsafe { libc::mkfifo(path.as_ptr(), 0o600) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Removes the twins that a crash has left in `folder`.
pub(crate) fn remove_partial_files_in(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_partial_file(&entry) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn is_partial_file(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(PARTIAL_FILE_PREFIX.as_bytes())
}

/// Returns the permission bits, without the file's type.
pub(crate) fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

fn twin_of(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL_FILE_PREFIX).permissions(PermissionsExt::from_mode(mode));
    builder.tempfile_in(path.parent().unwrap_or(path))
}

fn filled_twin(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
    mode: u32,
) -> io::Result<NamedTempFile> {
    let mut twin = twin_of(path, mode)?;
    fill(twin.as_file_mut())?;
    Ok(twin)
}

/// Gives `to` the owner, extended attributes and mode of `from`.
fn copy_attributes(from: &File, metadata: &Metadata, to: &File) -> io::Result<()> {
    fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    for inherited in copyable_attributes(to) {
        if from.get_xattr(&inherited)?.is_none() {
            to.remove_xattr(inherited)?;
        }
    }
    for name in copyable_attributes(from) {
        to.set_xattr(&name, &from.get_xattr(&name)?.unwrap_or_default())?;
    }
    #[cfg(target_os = "macos")]
    copy_access_list(from, to)?;
    to.set_permissions(metadata.permissions())
}

fn copyable_attributes(file: &File) -> impl Iterator<Item = OsString> {
    // A file system without extended attributes has none to list.
    let names = file.list_xattr().into_iter().flatten();
    names.filter(|name| !PROTECTED_ATTRIBUTES.iter().any(|protected| name == protected))
}

/// On Linux an access control list is an extended attribute, but on macOS it is not.
#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no safe wrapper copies only the list")]
fn copy_access_list(from: &File, to: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let no_state = std::ptr::null_mut();
    // SAFETY: both descriptors are open, and the state may be null.
    let status =
        unsafe { libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), no_state, libc::COPYFILE_ACL) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn overwrite(file: &File, contents: &[u8]) -> io::Result<()> {
    file.write_all_at(contents, 0)?;
    file.set_len(contents.len() as u64)
}
