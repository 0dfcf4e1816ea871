//! What a confined command may do where. The deepest entry that holds a path decides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct SandboxPolicy {
    /// The rights at and below each path. No link lies on the way to a path, but it may be one. A
    /// path sorts before those below it. Whatever no entry covers can be read.
    pub(crate) areas: BTreeMap<PathBuf, Rights>,
    /// The texts that commands find in these files, in place of the real ones.
    pub(crate) stand_ins: BTreeMap<PathBuf, String>,
    #[cfg_attr(not(native_linux), expect(dead_code, reason = "only Linux mounts a home"))]
    pub(crate) home: PathBuf,
    /// The ports of the user's own services that commands may connect to.
    pub(crate) open_ports: Vec<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Rights {
    Write,
    /// The session has a writable folder of its own in this place, which starts empty.
    Temporary,
    /// Commands see the user's files here, and what they write goes to a layer that only sandboxes see.
    Cache,
    Read,
    Hidden,
}

/// Which network a confined command is in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Network {
    /// It has only the session's loopback, on which biu's proxy may listen.
    Own,
    /// It shares the user's.
    Users,
}

impl SandboxPolicy {
    pub(crate) fn rights_at(&self, path: &Path) -> Rights {
        self.area_of(path).map_or(Rights::Read, |(_, rights)| rights)
    }

    /// Returns the deepest entry that holds `path`.
    pub(crate) fn area_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, Rights)> {
        path.ancestors().find_map(|place| Some((place, *self.areas.get(place)?)))
    }

    /// Returns the read-only and hidden paths that lie directly in a writable area.
    pub(crate) fn guarded(&self) -> impl Iterator<Item = &Path> {
        let is_guarded = |(path, rights): &(&PathBuf, &Rights)| {
            matches!(rights, Rights::Read | Rights::Hidden)
                && path.parent().is_some_and(|folder| self.rights_at(folder) == Rights::Write)
        };
        self.areas.iter().filter(is_guarded).map(|(path, _)| path.as_path())
    }

    /// Returns the writable folders that hold a guarded path. They must not be renamed, or a command
    /// could make a new file under the guarded name.
    pub(crate) fn pinned_folders(&self) -> Vec<PathBuf> {
        let mut pinned = Vec::new();
        for path in self.guarded().filter(|path| path.symlink_metadata().is_ok()) {
            let holders = path.ancestors().skip(1);
            let writable = holders.take_while(|folder| self.rights_at(folder) == Rights::Write);
            pinned.extend(writable.map(Path::to_owned));
        }
        pinned.sort();
        pinned.dedup();
        pinned
    }
}
