//! Lets a later run recognise the secrets of an earlier one, without storing them.
//!
//! A secret may be in the environment of only one session, whose commands write it to a file. Whoever makes a
//! bundle of that file must still find it. So each session adds the fingerprints of its secrets to one file. A
//! fingerprint has only 48 bits, which is enough to search by, and too few to work out a key from.
//!
//! One project's password may be an ordinary word in another. So a secret that is a plain word gets a second
//! fingerprint, which is that of the word together with its project's path.

use std::collections::HashSet;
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

    fn in_project(word: &str, project: &Path) -> Option<Self> {
        Self::of(format!("{word}\0{}", project.display()).as_bytes())
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ');
        Some(Self {
            start: fields.next()?.parse().ok()?,
            length: fields.next()?.parse().ok()?,
            hash: fields.next()?.parse().ok()?,
        })
    }
}

/// Hashes the first bytes by Fibonacci hashing. Returns `None` if there are too few for a secret.
fn hash_of_start(bytes: &[u8]) -> Option<u16> {
    let start = u64::from_le_bytes(*bytes.first_chunk::<MIN_SECRET_BYTES>()?);
    Some((start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16)
}

fn read(file: &Path) -> io::Result<HashSet<Fingerprint>> {
    match fs::read(file) {
        Ok(bytes) => {
            Ok(String::from_utf8_lossy(&bytes).lines().filter_map(Fingerprint::parse).collect())
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(HashSet::new()),
        Err(cause) => Err(io::Error::other(format!("cannot read {}: {cause}", file.display()))),
    }
}

/// Adds the fingerprints of one session's secrets to the file.
pub(super) struct FingerprintWriter {
    file: PathBuf,
    project: PathBuf,
    /// The secrets whose fingerprints the file is known to have.
    written: Arc<KnownSecrets>,
}

impl FingerprintWriter {
    pub(super) fn new(data_dir: &Path, project: &Path) -> Self {
        Self {
            file: data_dir.join(FILE_NAME),
            project: project.to_owned(),
            written: Arc::default(),
        }
    }

    /// Costs nothing if the secrets are the same as at the last call.
    pub(super) fn write(&mut self, known: Arc<KnownSecrets>) -> io::Result<()> {
        if known.is_empty() || Arc::ptr_eq(&known, &self.written) {
            return Ok(());
        }
        let stored = read(&self.file)?;
        let mut fingerprints = Vec::new();
        for value in known.values() {
            fingerprints.extend(Fingerprint::of(value.as_bytes()));
            if is_plain_word(value) {
                fingerprints.extend(Fingerprint::in_project(value, &self.project));
            }
        }
        let mut lines = String::new();
        for new in fingerprints {
            if !stored.contains(&new) {
                lines += &format!("{} {} {}\n", new.start, new.length, new.hash);
            }
        }
        if !lines.is_empty() {
            append_lines(&self.file, lines.into_bytes())?;
        }
        self.written = known;
        Ok(())
    }
}

/// The fingerprints of all the secrets that the user's sessions have known.
pub(crate) struct Fingerprints {
    /// Has an entry for each value of [`Fingerprint::start`].
    by_start: Vec<Vec<Fingerprint>>,
}

impl Fingerprints {
    pub(crate) fn load(data_dir: &Path) -> io::Result<Self> {
        let mut by_start = vec![Vec::new(); 1 << u16::BITS];
        for fingerprint in read(&data_dir.join(FILE_NAME))? {
            by_start[usize::from(fingerprint.start)].push(fingerprint);
        }
        Ok(Self { by_start })
    }

    /// Returns whether a session in `project` has known the plain word as a secret.
    pub(crate) fn was_secret_in(&self, word: &str, project: &Path) -> bool {
        Fingerprint::in_project(word, project)
            .is_some_and(|wanted| self.by_start[usize::from(wanted.start)].contains(&wanted))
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
            FingerprintWriter::new(folder.path(), "/app".as_ref())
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
