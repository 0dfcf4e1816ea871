//! Verifies a manifest's signature. The manifest holds the checksum of each file, so this covers them too.

use minisign_verify::{PublicKey, Signature};
use reqwest::Url;

/// Reads `update.public_key`. People paste either the key alone or the whole of `minisign.pub`, in which
/// a comment comes first.
pub(super) fn parse_key(text: &str) -> Result<PublicKey, String> {
    let key = text.trim().lines().next_back().unwrap_or_default().trim();
    PublicKey::from_base64(key).map_err(|_| {
        "update.public_key is not a minisign public key. Use the line of minisign.pub that starts with RW."
            .to_owned()
    })
}

/// Returns where the signature of the manifest at `url` is, which is where `minisign` writes it.
pub(super) fn url_beside(url: &Url) -> Url {
    let mut beside = url.clone();
    beside.set_path(&format!("{}.minisig", url.path()));
    beside
}

pub(super) fn verify(manifest: &[u8], signature: &[u8], key: &PublicKey) -> Result<(), String> {
    let signature = Signature::decode(&String::from_utf8_lossy(signature))
        .map_err(|_| "its .minisig file is not a minisign signature")?;
    key.verify(manifest, &signature, false).map_err(|cause| cause.to_string().to_lowercase())
}
