//! Finds the secrets in a bundle's files: those that biu knows now, and those that an earlier session knew.

use std::io;

use biu_events::{BlobId, BlobStore, Chain, Event, LogError};
use biu_replay::masking::{KnownSecrets, has_token};

use crate::session::SessionOptions;
use crate::session::secrets::known_secrets;
use crate::system::Environment;
use crate::system::secrets::Fingerprints;

const MAX_BYTES_SEARCHED_FOR_TOKENS: usize = 4 << 20;
/// A large file is read in pieces. This much of each is searched again with the next, in case a secret is cut.
const OVERLAP_BYTES: usize = 16 << 10;

pub(super) struct SecretFinder {
    known: KnownSecrets,
    fingerprints: Fingerprints,
    blobs: BlobStore,
}

impl SecretFinder {
    pub(super) fn new(chain: &Chain, blobs: BlobStore, env: &Environment) -> io::Result<Self> {
        let mut known = KnownSecrets::clone(&known_secrets(env, &SessionOptions::default()));
        let fingerprints = Fingerprints::load(&env.data_dir())?;
        // This conversation may show a secret that only another one knew.
        let recognise = |_: &str, line: &[u8]| {
            fingerprints.recognise(line, &mut known);
            Ok::<_, LogError>(())
        };
        chain.each_line(recognise).map_err(io::Error::other)?;
        Ok(Self { known, fingerprints, blobs })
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
        let _ = self.blobs.read_pieces(hash, |piece| {
            has_secret |= window.is_empty() && starts_like_a_private_key(piece);
            window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
            window.extend_from_slice(piece);
            self.fingerprints.recognise(&window, &mut self.known);
            has_secret |= !self.known.places_in(&window).is_empty();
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
