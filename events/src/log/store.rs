//! Decides where logs are stored, and finds them again.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use super::file::id_of;
use super::{Chain, Entry, LogError, LogFile};
use crate::{Event, Record, SessionId};

const MAX_PROJECT_NAME: usize = 200;
/// An unnumbered log in the store is never changed. Its import lies beside it with this extension, and takes
/// its place.
const IMPORTED: &str = "imported";

/// The folder of all logs, with one folder in it for each project.
#[derive(Debug, Clone)]
pub struct SessionStore {
    root: PathBuf,
}

impl SessionStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Returns the path for the log of a session that starts in `cwd`, which must have its symlinks
    /// resolved.
    pub fn log_path(&self, cwd: &Path, id: &SessionId) -> PathBuf {
        self.folder(cwd).join(file_name(id))
    }

    /// Returns where the import of the unnumbered log at `path` goes, if that is one of this store's.
    pub fn import_path(&self, path: &Path) -> Option<PathBuf> {
        let root = path.parent()?.parent()?.canonicalize().ok()?;
        (root == self.root.canonicalize().ok()?).then(|| path.with_extension(IMPORTED))
    }

    pub fn folder(&self, cwd: &Path) -> PathBuf {
        self.root.join(project_name(cwd))
    }

    /// Returns the chain that ends in the log `id`, whichever project that is in.
    pub fn chain(&self, id: &SessionId) -> Result<Chain, LogError> {
        let unknown = || LogError::UnknownSession { id: id.clone(), root: self.root.clone() };
        Chain::ending_at(&self.find(id).ok_or_else(unknown)?, self)
    }

    /// Returns the last-written conversation that was started in exactly `cwd` and has a user's
    /// message.
    pub fn latest(&self, cwd: &Path) -> Result<Option<Chain>, LogError> {
        for (_, path) in logs_by_age(&self.folder(cwd)) {
            // Different folders can share a project name, so the header decides. A log whose
            // header is damaged gets the benefit of the doubt.
            if LogFile::open(&path)?.cwd.is_some_and(|own| *own != *cwd) {
                continue;
            }
            let chain = Chain::ending_at(&path, self)?;
            if may_have_user_message(&chain)? {
                return Ok(Some(chain));
            }
        }
        Ok(None)
    }

    /// Returns the logs that continue from `chain`'s last log, and are in the same folder.
    pub fn resumes_of(&self, chain: &Chain) -> Vec<SessionId> {
        let (Some(folder), Some(id)) = (chain.tip().and_then(Path::parent), chain.tip_id()) else {
            return Vec::new();
        };
        let is_child = |path: &PathBuf| {
            LogFile::open(path).is_ok_and(|log| log.parent.is_some_and(|parent| parent.id == id))
        };
        // An id starts with its time, so older logs need not be opened.
        let started = id.as_str().rsplit_once('-').map_or("", |(time, _)| time);
        let logs = logs_by_age(folder).into_iter().map(|(_, path)| path);
        logs.filter(|path| path.file_name().is_some_and(|name| name >= started))
            .filter(is_child)
            .map(|path| id_of(&path))
            .collect()
    }

    /// Returns the logs that were started in exactly `cwd`, or all logs for `None`, newest first.
    pub fn logs(&self, cwd: Option<&Path>) -> Vec<Result<LogFile, LogError>> {
        let paths = match cwd {
            Some(cwd) => logs_by_age(&self.folder(cwd)),
            None => self.all_by_age(),
        };
        let is_foreign = |log: &LogFile| match (log.cwd.as_deref(), cwd) {
            (Some(own), Some(wanted)) => own != wanted,
            _ => false,
        };
        let logs = paths.iter().map(|(_, path)| LogFile::open(path));
        logs.filter(|log| !log.as_ref().is_ok_and(is_foreign)).collect()
    }

    /// Returns the path of every log. Unlike [`Self::logs`], it fails if a folder cannot be read.
    pub fn every_path(&self) -> Result<Vec<PathBuf>, LogError> {
        let within = |folder: &Path| {
            let entries = fs::read_dir(folder).and_then(|all| all.map(|e| Ok(e?.path())).collect());
            entries.or_else(|cause| match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(Vec::new()),
                _ => Err(LogError::Read { path: folder.into(), cause }),
            })
        };
        let mut paths = Vec::new();
        for project in within(&self.root)? {
            paths.extend(within(&project)?.into_iter().filter(|path| is_log(path)));
        }
        Ok(paths)
    }

    fn all_by_age(&self) -> Vec<(Reverse<SystemTime>, PathBuf)> {
        let projects = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut logs: Vec<_> = projects.flat_map(|project| logs_by_age(&project.path())).collect();
        logs.sort_by_key(|(age, _)| *age);
        logs
    }

    /// Finds the log `id`. It looks beside `child` first, which is where a parent nearly always is.
    pub(super) fn find_near(&self, id: &SessionId, child: &Path) -> Option<PathBuf> {
        child.parent().and_then(|folder| find_in(folder, id)).or_else(|| self.find(id))
    }

    pub fn find(&self, id: &SessionId) -> Option<PathBuf> {
        fs::read_dir(&self.root).ok()?.flatten().find_map(|project| find_in(&project.path(), id))
    }
}

fn find_in(folder: &Path, id: &SessionId) -> Option<PathBuf> {
    let path = folder.join(file_name(id));
    [path.with_extension(IMPORTED), path]
        .into_iter()
        .find(|path| !id.as_str().contains('/') && path.is_file())
}

fn file_name(id: &SessionId) -> String {
    format!("{id}.jsonl")
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl" || extension == IMPORTED)
}

/// Returns the logs in a folder with their modification times, newest first.
fn logs_by_age(folder: &Path) -> Vec<(Reverse<SystemTime>, PathBuf)> {
    let mut logs: Vec<_> = (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter(|entry| is_log(&entry.path()))
        .filter_map(|entry| Some((Reverse(entry.metadata().ok()?.modified().ok()?), entry.path())))
        .collect();
    let imports = logs.iter().filter(|(_, path)| path.extension().is_some_and(|it| it == IMPORTED));
    let replaced: HashSet<_> = imports.map(|(_, path)| path.with_extension("jsonl")).collect();
    logs.retain(|(_, path)| !replaced.contains(path));
    logs.sort_by(|(a, a_path), (b, b_path)| a.cmp(b).then_with(|| b_path.cmp(a_path)));
    logs
}

/// Returns whether the chain has a user's message, or a damaged line that may have been one. Damage
/// counts, so that an older conversation does not silently take this one's place.
fn may_have_user_message(chain: &Chain) -> Result<bool, LogError> {
    for entry in chain.entries() {
        if let Entry::Record(Record { event: Event::UserMessage { .. }, .. }) | Entry::Warning(_) =
            entry?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the name of the folder that holds the logs of the project at `cwd`.
fn project_name(cwd: &Path) -> String {
    let path: String = cwd.to_string_lossy().nfc().collect();
    let mut name: String =
        path.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    if name.len() > MAX_PROJECT_NAME {
        name.truncate(MAX_PROJECT_NAME);
        name.push('-');
        name.extend(Sha256::digest(&path)[..4].iter().map(|byte| format!("{byte:02x}")));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_name_has_one_dash_for_each_other_character() {
        assert_eq!(project_name(Path::new("/srv/my_app.v2")), "-srv-my-app-v2");
        assert_eq!(project_name(Path::new("/srv/cafe\u{301}")), "-srv-caf-");
    }

    #[test]
    fn a_long_project_name_ends_in_a_hash() {
        let name = project_name(Path::new(&format!("/{}", "a".repeat(300))));
        assert_eq!(name, format!("-{}-d7a2578f", "a".repeat(199)));
    }
}
