//! Finds the secrets in a bundle's files: those that biu knows now, and those that an earlier session knew.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, BlobStore, Chain, Event, FileState, LogError};
use biu_replay::masking::{KnownSecrets, is_plain_word, tokens_in};

use crate::app::archive::moved::Origin;
use crate::git::Repository;
use crate::session::SessionOptions;
use crate::session::secrets::known_secrets;
use crate::system::Environment;
use crate::system::secrets::Fingerprints;

const MAX_BYTES_SEARCHED_FOR_TOKENS: usize = 4 << 20;
/// A large file is read in pieces. This much of each is searched again with the next, in case a secret is cut.
const OVERLAP_BYTES: usize = 16 << 10;
const MIN_GENERATED_BYTES: usize = 12;
const NAME_IN_MASKS: &str = "earlier";
const FILE_IN_MASKS: &str = "file";

pub(super) struct SecretFinder {
    known: KnownSecrets,
    /// The values in the project's secret files that look generated, or are named like a secret.
    of_secret_files: KnownSecrets,
    /// Says for each of those that another file has whether a commit has it too, so that it is only a name.
    is_name: HashMap<String, bool>,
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
            of_secret_files: KnownSecrets::default(),
            is_name: HashMap::new(),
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
            if !self.known.is_in(&secret) && self.is_ordinary_word(&secret) {
                continue;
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
        let Some(repository) = Repository::around(self.env.root()) else { return false };
        let was_secret_here = || {
            self.tops.iter().any(|top| self.fingerprints.was_secret_in(word, top))
                || self
                    .fingerprints
                    .commits_for(word)
                    .iter()
                    .any(|it| repository.has_commit(it, &self.env))
        };
        is_plain_word(word) && !was_secret_here() && self.was_committed(word)
    }

    /// Returns whether the project's commits had the word before the conversation began.
    pub(super) fn was_committed(&self, word: &str) -> bool {
        match (Repository::around(self.env.root()), &self.first_commit) {
            (Some(repository), Some(commit)) => repository.has_committed(commit, word, &self.env),
            _ => false,
        }
    }

    /// Comes to know the keys and passwords in a secret file, since the model may have repeated one.
    pub(super) fn learn_secret_file(&mut self, text: &str) {
        // A value under a name such as `password` is secret however it looks, as it is in a variable.
        for (name, value) in text.lines().filter_map(|line| line.split_once([':', '='])) {
            let [name, value] =
                [name, value].map(|part| part.trim_matches([' ', '\t', '"', '\'', ',']));
            self.of_secret_files.add_variable(name, value);
        }
        for word in text.split(|c: char| c.is_whitespace() || ":=,@\"'".contains(c)) {
            if looks_generated(word) {
                self.of_secret_files.add(FILE_IN_MASKS, word);
            }
        }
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
        self.known.is_in(&names)
    }

    /// Masks the secrets in a path, or in a sentence that names some.
    pub(super) fn masked_name(&mut self, name: &str) -> String {
        self.learn_from(name.as_bytes());
        self.known.masked(name).into_owned()
    }

    pub(super) fn mask(&self, event: &mut Event) {
        self.known.mask_event(event);
        self.of_secret_files.mask_event(event);
    }

    /// Returns all in a file that looks like a vendor's token.
    pub(super) fn tokens_in(&self, state: &FileState) -> Vec<String> {
        let FileState::File { hash, .. } = state else { return Vec::new() };
        let bytes = self.blobs.get_up_to(*hash, MAX_BYTES_SEARCHED_FOR_TOKENS).unwrap_or_default();
        tokens_in(str::from_utf8(&bytes).unwrap_or_default()).map(str::to_owned).collect()
    }

    /// Returns whether the blob is a private key, or holds a known secret or a key from a secret file.
    pub(super) fn has_secret(&mut self, hash: BlobId) -> bool {
        let mut has_secret = false;
        let mut window = Vec::new();
        // A blob that cannot be read does not travel anyway.
        let _ = self.blobs.clone().read_pieces(hash, |piece| {
            has_secret |= window.is_empty() && starts_like_a_private_key(piece);
            window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
            window.extend_from_slice(piece);
            self.learn_from(&window);
            has_secret |=
                !self.known.places_in(&window).is_empty() || self.quotes_secret_file(&window);
            Ok(())
        });
        has_secret
    }

    fn quotes_secret_file(&mut self, bytes: &[u8]) -> bool {
        for place in self.of_secret_files.places_in(bytes) {
            let word = String::from_utf8_lossy(&bytes[place]).into_owned();
            if !self.is_name.contains_key(&word) {
                self.is_name.insert(word.clone(), self.was_committed(&word));
            }
            if !self.is_name[&word] {
                return true;
            }
        }
        false
    }
}

/// Tells a key from the names that stand beside it, such as `us-east-1` or `aws_s3_bucket`.
fn looks_generated(word: &str) -> bool {
    let has = |is_it: fn(&u8) -> bool| word.as_bytes().iter().any(is_it);
    let has_both_cases = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    let is_long_run = word.len() >= MIN_GENERATED_BYTES
        && has(u8::is_ascii_alphabetic)
        && !has(u8::is_ascii_punctuation);
    has(u8::is_ascii_digit) && (has_both_cases || is_long_run)
}

fn starts_like_a_private_key(contents: &[u8]) -> bool {
    let mut lines = contents.trim_ascii_start().split(|&byte| byte == b'\n');
    let first = lines.next().unwrap_or_default();
    first.starts_with(b"-----BEGIN ") && String::from_utf8_lossy(first).contains("PRIVATE KEY")
}
