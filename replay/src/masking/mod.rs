//! The one masker of secrets.
//!
//! [`KnownSecrets`] hides the very values that biu knows, whatever they look like. It is applied to all
//! that is logged or sent, and `variables` and `parts` decide which values those are. [`mask_text`] hides what
//! looks like a credential, in a text that leaves biu, such as an export. [`setup`] builds on it for
//! settings and commands, where anything doubtful is hidden too.

mod credentials;
mod event;
mod known;
mod parts;
pub mod setup;
mod stream;
mod token_shapes;
mod variables;

pub use credentials::{mask_json, mask_text, tokens_in};
pub use known::{KnownSecrets, PURGED, UnknownMask, first_mask_in, is_plain_word};
pub use parts::{secrets_in, secrets_in_json};
pub use stream::MaskedStream;
pub use variables::{MIN_SECRET_BYTES, is_secret_name, is_worth_masking};

/// Returns `****`, followed by the last four bytes of a long secret so that it can be told from
/// another. Nothing of a short secret is shown.
pub fn masked(secret: &str) -> String {
    let end = if secret.len() >= 24 { secret.get(secret.len() - 4..) } else { None };
    format!("****{}", end.unwrap_or_default())
}
