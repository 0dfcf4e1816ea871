//! How the log names files and their states.

use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::BlobId;

/// A path that can hold any name that the file system allows. It is serialised as a JSON string, or
/// as an array of its bytes when it is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilePath(PathBuf);

impl<P: Into<PathBuf>> From<P> for FilePath {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl Deref for FilePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Serialize for FilePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => text.serialize(serializer),
            None => self.0.as_os_str().as_bytes().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Spelling {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// Says what was at a path at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum FileState {
    Absent,
    File {
        hash: BlobId,
        mode: u32,
    },
    Directory {
        mode: u32,
    },
    Symlink {
        target: FilePath,
    },
    /// A named pipe.
    Pipe {
        mode: u32,
    },
    /// Something was there, but the log does not say what. This never means `Absent`.
    #[serde(other)]
    Uncaptured,
}

/// How biu came to know of a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeOrigin {
    /// An editing tool made it.
    Exact,
    /// The kernel reported that a command was about to make it.
    Traced,
    /// A scan found it after a command.
    Observed,
    /// The change was made in a private copy, and has been merged from there.
    Merged,
    /// An undo, a rewind or a redo made it.
    Restored,
    #[serde(other)]
    Other,
}

/// What else is known of a change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeFlags {
    /// Someone other than the agent may have made it, or a part of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
    /// A `.gitignore` names the path, so lists put it after the source files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// The file has other hard links, which changed with it and must be restored with it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub linked: bool,
}

/// A kind of place whose changes undo does not take back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncovered {
    /// A folder that tools can make again, such as `node_modules`.
    Cache,
    /// A file outside the working directories.
    #[serde(other)]
    Outside,
}

/// Returns the outermost `.git` folder that `path` is, or lies in.
pub fn git_dir_of(path: &Path) -> Option<&Path> {
    let is_git_dir =
        |folder: &&Path| folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
    path.ancestors().filter(is_git_dir).last()
}

/// Where a git repository's HEAD points.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The current branch, or `None` when HEAD is detached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The current commit, or `None` before the branch's first commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_not_utf8_survives_json() {
        let path = FilePath::from(OsString::from_vec(b"/caf\xe9".to_vec()));
        let json = serde_json::to_string(&path).unwrap();
        assert_eq!(json, "[47,99,97,102,233]");
        assert_eq!(serde_json::from_str::<FilePath>(&json).unwrap(), path);
    }
}
