//! Lets a later run recognise the secrets of an earlier one, without storing them.
//!
//! A secret may be in the environment of only one session, whose commands write it to a file. Whoever makes a
//! bundle of that file must still find it. So each session adds the fingerprints of its secrets to one file. A
//! fingerprint has only 48 bits, which is enough to search by, and too few to work out a key from.
//!
//! One project's password may be an ordinary word in another. So a secret that is a plain word gets a second
//! fingerprint, which is that of the word together with its project's path. Beside it stands a commit, by which
//! the project is known after a rename, and in its other clones.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_replay::masking::{KnownSecrets, MIN_SECRET_BYTES, is_plain_word};

use crate::system::files::append_lines;

const FILE_NAME: &str = "fingerprints";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Fingerprint {
    /// A quick hash of the first bytes, which rules out nearly every place in a text.
    start: u16,
    length: usize,
    hash: u32,
}

impl Fingerprint {
    fn of(secret: &[u8]) -> Option<Self> {
        let hash = u32::from_le_bytes(*blake3::hash(secret).as_bytes().first_chunk()?);
        Some(Self { start: hash_of_start(secret)?, length: secret.len(), hash })
    }

    fn fields(self) -> String {
        format!("{} {} {}", self.start, self.length, self.hash)
    }

    fn in_project(word: &str, project: &Path) -> Option<Self> {
        Self::of(format!("{word}\0{}", project.display()).as_bytes())
    }
}

/// Holds each fingerprint in the file, with the commit beside it.
type Stored = HashMap<Fingerprint, Option<String>>;
/// Returns the commit that the project has checked out.
pub(super) type CommitFinder = Box<dyn Fn() -> Option<String> + Send>;

fn parse(line: &str) -> Option<(Fingerprint, Option<String>)> {
    let mut fields = line.split(' ');
    let fingerprint = Fingerprint {
        start: fields.next()?.parse().ok()?,
        length: fields.next()?.parse().ok()?,
        hash: fields.next()?.parse().ok()?,
    };
    Some((fingerprint, fields.next().map(str::to_owned)))
}

/// Hashes the first bytes by Fibonacci hashing. Returns `None` if there are too few for a secret.
fn hash_of_start(bytes: &[u8]) -> Option<u16> {
    let start = u64::from_le_bytes(*bytes.first_chunk::<MIN_SECRET_BYTES>()?);
    Some((start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16)
}

fn read(file: &Path) -> io::Result<Stored> {
    match fs::read(file) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Stored::new()),
        Err(cause) => Err(io::Error::other(format!("cannot read {}: {cause}", file.display()))),
    }
}

/// Adds the fingerprints of one session's secrets to the file.
pub(super) struct FingerprintWriter {
    file: PathBuf,
    project: PathBuf,
    find_commit: CommitFinder,
    /// The secrets whose fingerprints the file is known to have.
    written: Arc<KnownSecrets>,
}

impl FingerprintWriter {
    pub(super) fn new(data_dir: &Path, project: &Path, find_commit: CommitFinder) -> Self {
        let file = data_dir.join(FILE_NAME);
        Self { file, project: project.to_owned(), find_commit, written: Arc::default() }
    }

    /// Costs nothing if the secrets are the same as at the last call.
    pub(super) fn write(&mut self, known: Arc<KnownSecrets>) -> io::Result<()> {
        if known.is_empty() || Arc::ptr_eq(&known, &self.written) {
            return Ok(());
        }
        let stored = read(&self.file)?;
        let mut lines = String::new();
        for value in known.values() {
            if let Some(new) = Fingerprint::of(value.as_bytes())
                && !stored.contains_key(&new)
            {
                lines += &format!("{}\n", new.fields());
            }
            if is_plain_word(value) {
                lines.extend(self.line_for_project(value, &stored));
            }
        }
        if !lines.is_empty() {
            append_lines(&self.file, lines.into_bytes())?;
        }
        self.written = known;
        Ok(())
    }

    /// Returns the line which says that a plain word is a secret in this project, unless the file has that.
    fn line_for_project(&self, word: &str, stored: &Stored) -> Option<String> {
        let new = Fingerprint::in_project(word, &self.project)?;
        if stored.get(&new).is_some_and(Option::is_some) {
            return None;
        }
        match (self.find_commit)() {
            Some(commit) => Some(format!("{} {commit}\n", new.fields())),
            None if stored.contains_key(&new) => None,
            None => Some(format!("{}\n", new.fields())),
        }
    }
}

/// The fingerprints of all the secrets that the user's sessions have known.
pub(crate) struct Fingerprints {
    /// Has an entry for each value of [`Fingerprint::start`].
    by_start: Vec<Vec<Fingerprint>>,
    stored: Stored,
}

impl Fingerprints {
    pub(crate) fn load(data_dir: &Path) -> io::Result<Self> {
        let mut by_start = vec![Vec::new(); 1 << u16::BITS];
        let stored = read(&data_dir.join(FILE_NAME))?;
        for &fingerprint in stored.keys() {
            by_start[usize::from(fingerprint.start)].push(fingerprint);
        }
        Ok(Self { by_start, stored })
    }

    /// Returns whether a session in `project` has known the plain word as a secret.
    pub(crate) fn was_secret_in(&self, word: &str, project: &Path) -> bool {
        Fingerprint::in_project(word, project).is_some_and(|it| self.stored.contains_key(&it))
    }

    /// Returns a commit of each project in which the plain word was a secret. Those of another secret that starts
    /// alike are among them.
    pub(crate) fn commits_for(&self, word: &str) -> Vec<&str> {
        let Some(start) = hash_of_start(word.as_bytes()) else { return Vec::new() };
        self.by_start[usize::from(start)]
            .iter()
            .filter_map(|it| self.stored[it].as_deref())
            .collect()
    }

    /// Returns the secrets in `bytes` that have one of the fingerprints.
    pub(crate) fn secrets_in<'a>(&self, bytes: &'a [u8]) -> HashSet<&'a [u8]> {
        let mut found = HashSet::new();
        for place in 0..bytes.len() {
            let rest = &bytes[place..];
            let Some(start) = hash_of_start(rest) else { break };
            for &fingerprint in &self.by_start[usize::from(start)] {
                if let Some(candidate) = rest.get(..fingerprint.length)
                    && Fingerprint::of(candidate) == Some(fingerprint)
                {
                    found.insert(candidate);
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_recognised_although_the_file_lacks_it_and_was_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(FILE_NAME);
        fs::write(&file, "123 4").unwrap();
        let mut known = KnownSecrets::default();
        known.add("A_TOKEN", "made/up-1x");
        for _ in 0..2 {
            FingerprintWriter::new(folder.path(), "/app".as_ref(), Box::new(|| None))
                .write(Arc::new(known.clone()))
                .unwrap();
        }
        let stored = fs::read_to_string(&file).unwrap();
        assert_eq!((stored.lines().count(), stored.contains("made")), (3, false));

        let fingerprints = Fingerprints::load(folder.path()).unwrap();
        let is_recognised = |text: &str| !fingerprints.secrets_in(text.as_bytes()).is_empty();
        assert!(is_recognised("made/up-1x") && is_recognised("?key=made%2Fup-1x&b"));
        assert!(!is_recognised("made/up-1y") && !is_recognised("made/up-1"));
    }
}
