//! Finds the secrets in a bundle's files: those that biu knows now, and those that an earlier session knew.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, BlobStore, Chain, Event, FileState, LogError};
use biu_replay::masking::{KnownSecrets, has_token, is_plain_word};

use crate::app::archive::moved::Origin;
use crate::git::Repository;
use crate::session::SessionOptions;
use crate::session::secrets::known_secrets;
use crate::system::Environment;
use crate::system::secrets::Fingerprints;

const MAX_BYTES_SEARCHED_FOR_TOKENS: usize = 4 << 20;
/// A large file is read in pieces. This much of each is searched again with the next, in case a secret is cut.
const OVERLAP_BYTES: usize = 16 << 10;
const NAME_IN_MASKS: &str = "earlier";

pub(super) struct SecretFinder {
    /// All of these are masked in the conversation.
    known: KnownSecrets,
    /// Those of `known` that this project has as ordinary words. A file that has one still travels.
    ordinary_words: HashSet<Vec<u8>>,
    fingerprints: Fingerprints,
    /// What has matched a fingerprint so far.
    recognised: HashSet<Vec<u8>>,
    /// The top of the project as it is now, and as it was when the conversation took place.
    tops: [PathBuf; 2],
    /// The commit that the conversation began with. Git's `HEAD` stands in if the log names none.
    first_commit: Option<String>,
    blobs: BlobStore,
    env: Environment,
}

impl SecretFinder {
    pub(super) fn new(
        chain: &Chain,
        origin: &Origin,
        blobs: BlobStore,
        env: &Environment,
    ) -> io::Result<Self> {
        let first_commit = match origin.first_head() {
            Some(head) => head.commit.clone(),
            None => Repository::around(env.root()).and_then(|it| it.object_id("HEAD", env)),
        };
        let mut finder = Self {
            known: KnownSecrets::clone(&known_secrets(env, &SessionOptions::default())),
            ordinary_words: HashSet::new(),
            fingerprints: Fingerprints::load(&env.data_dir())?,
            recognised: HashSet::new(),
            tops: [env.root().to_owned(), origin.top().to_owned()],
            first_commit,
            blobs,
            env: env.clone(),
        };
        // This conversation may show a secret that only another one knew.
        let learn = |_: &str, line: &[u8]| {
            finder.learn_from(line);
            Ok::<_, LogError>(())
        };
        chain.each_line(learn).map_err(io::Error::other)?;
        Ok(finder)
    }

    /// Comes to know the secrets of earlier sessions that are in `bytes`.
    fn learn_from(&mut self, bytes: &[u8]) {
        for found in self.fingerprints.secrets_in(bytes) {
            let secret = String::from_utf8_lossy(found);
            if !self.recognised.insert(found.to_vec()) {
                continue;
            }
            if !self.is_in(found) && self.is_ordinary_word(&secret) {
                self.ordinary_words.insert(found.to_vec());
            }
            // In a log, a secret is spelled as in JSON.
            if let Ok(plain) = serde_json::from_str::<String>(&format!("\"{secret}\"")) {
                self.known.add(NAME_IN_MASKS, &plain);
            }
            self.known.add(NAME_IN_MASKS, &secret);
        }
    }

    /// Returns whether a plain word was a secret only in other projects, and this one had it in its commits before
    /// the conversation began. Another project's password `inventory` must not keep this one's source behind.
    fn is_ordinary_word(&self, word: &str) -> bool {
        if !is_plain_word(word)
            || self.tops.iter().any(|top| self.fingerprints.was_secret_in(word, top))
        {
            return false;
        }
        match (Repository::around(self.env.root()), &self.first_commit) {
            (Some(repository), Some(commit)) => repository.has_committed(commit, word, &self.env),
            _ => false,
        }
    }

    /// Returns whether `bytes` hold a known secret that is no ordinary word.
    fn is_in(&self, bytes: &[u8]) -> bool {
        let mut places = self.known.places_in(bytes).into_iter();
        places.any(|place| !self.ordinary_words.contains(&bytes[place]))
    }

    /// Returns whether a secret is in the path, or in the target of a link there.
    pub(super) fn is_in_names(&mut self, path: &Path, states: &[FileState]) -> bool {
        let mut names = path.display().to_string();
        for state in states {
            if let FileState::Symlink { target } = state {
                names += &format!("\n{}", target.display());
            }
        }
        self.learn_from(names.as_bytes());
        self.is_in(names.as_bytes())
    }

    pub(super) fn masked_path(&self, path: &Path) -> PathBuf {
        self.known.masked(&path.to_string_lossy()).into_owned().into()
    }

    pub(super) fn mask(&self, event: &mut Event) {
        self.known.mask_event(event);
    }

    /// Returns whether the blob has something that looks like a vendor's token.
    pub(super) fn has_token(&self, hash: BlobId) -> bool {
        self.blobs
            .get_up_to(hash, MAX_BYTES_SEARCHED_FOR_TOKENS)
            .is_ok_and(|bytes| str::from_utf8(&bytes).is_ok_and(has_token))
    }

    /// Returns whether the blob is a private key, or holds a known secret.
    pub(super) fn has_secret(&mut self, hash: BlobId) -> bool {
        let mut has_secret = false;
        let mut window = Vec::new();
        // A blob that cannot be read does not travel anyway.
        let _ = self.blobs.clone().read_pieces(hash, |piece| {
            has_secret |= window.is_empty() && starts_like_a_private_key(piece);
            window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
            window.extend_from_slice(piece);
            self.learn_from(&window);
            has_secret |= self.is_in(&window);
            Ok(())
        });
        has_secret
    }
}

fn starts_like_a_private_key(contents: &[u8]) -> bool {
    let mut lines = contents.trim_ascii_start().split(|&byte| byte == b'\n');
    let first = lines.next().unwrap_or_default();
    first.starts_with(b"-----BEGIN ") && String::from_utf8_lossy(first).contains("PRIVATE KEY")
}
