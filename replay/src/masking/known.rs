//! Masks the secrets whose values biu knows, and puts them back where a file already holds them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use biu_events::BlobId;
use serde_json::Value;

use super::parts::{pieces_of, secrets_in};
use super::variables::is_worth_masking;

/// A mask is this, the secret's name, a tag and `]`. No ordinary text looks like that, so a mask can be
/// recognised when the model writes it back.
pub(super) const MASK_START: &str = "[biu-secret:";
const MAX_NAME_BYTES: usize = 100;
/// The mask that `biu sessions purge` leaves. Nothing is known of its value.
pub const PURGED: &str = "[biu-secret:purged]";
const TAG_DIGITS: usize = 4;
/// A longer word is more likely generated than the name of a project.
const MAX_COMMON_WORD_BYTES: usize = 24;

/// A set of secrets, each with a mask of its own.
#[derive(Clone, Default)]
pub struct KnownSecrets {
    secrets: Vec<Secret>,
    /// The values and the masks in `secrets`, so that adding thousands takes linear time.
    values: HashSet<String>,
    masks: HashSet<String>,
    /// This goes into each tag, so that a provider cannot test its guesses of a secret against the tag.
    salt: String,
    /// The words that stay as they are, even where a variable has one as its password.
    common_words: HashSet<String>,
    /// Finds all values in one pass over a text. It is built on first use.
    finder: OnceLock<AhoCorasick>,
}

#[derive(Clone)]
struct Secret {
    value: String,
    mask: String,
}

/// A mask that cannot be turned back into its secret.
#[derive(Debug, PartialEq)]
pub struct UnknownMask(pub String);

impl KnownSecrets {
    pub fn new(salt: String) -> Self {
        Self { salt, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Returns each secret, in each of its spellings.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|secret| secret.value.as_str())
    }

    /// Adds what is secret in a variable.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        for (name, secret) in secrets_in(name, value) {
            self.add(&name, &secret);
        }
    }

    /// Adds a secret, with the other spellings in which programs print it. A short or common value is
    /// left out.
    pub fn add(&mut self, name: &str, value: &str) {
        for piece in pieces_of(value.trim()) {
            if !is_worth_masking(piece) || self.common_words.contains(piece) {
                continue;
            }
            for spelling in Self::spellings_of(piece) {
                self.add_spelling(name, spelling);
            }
            // A shell prints a quote like this under `set -x`.
            self.add_spelling(name, piece.replace('\'', r"'\''"));
        }
    }

    /// Leaves a plain word alone from now on. A database for development often has the project's name as
    /// its password, and masking that would garble every path and import.
    pub fn add_common_word(&mut self, word: &str) {
        if is_plain_word(word) && self.common_words.insert(word.to_owned()) {
            self.secrets.retain(|secret| secret.value != word);
            self.values.remove(word);
            self.finder = OnceLock::new();
        }
    }

    /// Returns `value` as it is, as in a JSON string, and as in a URL.
    pub fn spellings_of(value: &str) -> [String; 3] {
        let quoted = Value::from(value).to_string();
        let mut in_url = String::new();
        for byte in value.bytes() {
            if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
                in_url.push(byte.into());
            } else {
                in_url += &format!("%{byte:02X}");
            }
        }
        [value.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url]
    }

    fn add_spelling(&mut self, name: &str, value: String) {
        if !self.values.insert(value.clone()) {
            return;
        }
        let name: String = name.chars().filter(|c| is_name_char(*c)).take(80).collect();
        // The tag depends on the value alone. So a mask means the same after a resume, when the secrets
        // are met in another order, and never stands for another value than the one that it hid.
        let hash = BlobId::of(format!("{}{value}", self.salt).as_bytes()).to_string();
        let mut digits = TAG_DIGITS;
        let mask_with =
            |digits: usize| format!("{MASK_START}{name}.{}]", &hash[hash.len() - digits..]);
        while !self.masks.insert(mask_with(digits)) {
            digits += 1;
        }
        let mask = mask_with(digits);
        self.secrets.push(Secret { value, mask });
        self.finder = OnceLock::new();
    }

    /// Returns the place of each secret in `bytes`, with its mask. The places do not overlap.
    pub(super) fn find<'a>(
        &'a self,
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (Range<usize>, &'a str)> {
        let finder = self.finder.get_or_init(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                // A DFA is quicker, but would take megabytes for a few private keys.
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(self.secrets.iter().map(|secret| &secret.value))
                .expect("the secrets are far below the finder's limits")
        });
        finder.find_iter(bytes).map(|found| (found.range(), &*self.secrets[found.pattern()].mask))
    }

    /// Returns where the longest end of `bytes` starts that is the beginning of a secret, or the length
    /// of `bytes` if there is none.
    pub(super) fn start_of_unfinished(&self, bytes: &[u8]) -> usize {
        let mut earliest = bytes.len();
        for Secret { value, .. } in &self.secrets {
            let first = (bytes.len() + 1).saturating_sub(value.len());
            let value = value.as_bytes();
            let begins = |at: &usize| bytes[*at] == value[0] && value.starts_with(&bytes[*at..]);
            earliest = (first..earliest).find(begins).unwrap_or(earliest);
        }
        earliest
    }

    /// Returns the place of each secret in `bytes`, in order.
    pub fn places_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        self.find(bytes).map(|(place, _)| place).collect()
    }

    pub fn is_in(&self, text: &str) -> bool {
        !self.is_empty() && self.find(text.as_bytes()).next().is_some()
    }

    /// Returns `text` with each secret replaced by its mask.
    pub fn masked<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.is_in(text) {
            return text.into();
        }
        let mut masked = String::new();
        let mut end = 0;
        for (place, mask) in self.find(text.as_bytes()) {
            masked += &text[end..place.start];
            masked += mask;
            end = place.end;
        }
        (masked + &text[end..]).into()
    }

    pub fn mask(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.masked(text) {
            *text = masked;
        }
    }

    /// Masks every string in `value`.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => {
                for item in items {
                    self.mask_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.mask_json(field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Turns the masks in `text`, which is meant for a file, back into their secrets. That is done only
    /// for secrets that the file holds already, so the model cannot move one to where it could read it.
    /// A mask that stands in the file itself is ordinary text.
    pub fn unmasked_for(&self, text: &str, file: &str) -> Result<String, UnknownMask> {
        self.replace_masks(text, |mask, value| match value {
            Some(value) if file.contains(value) => Ok(value),
            _ if file.contains(mask) => Ok(mask),
            _ => Err(UnknownMask(mask.to_owned())),
        })
    }

    /// Turns each known mask in `text` back into its secret. The result is only for the user's eyes.
    pub fn unmasked(&self, text: &str) -> String {
        let replaced = self.replace_masks(text, |mask, value| Ok(value.unwrap_or(mask)));
        replaced.unwrap_or_else(|_| text.to_owned())
    }

    /// Replaces each mask with what `choose` returns. That gets the mask, and its secret if it is known.
    fn replace_masks<'a>(
        &'a self,
        mut text: &'a str,
        choose: impl Fn(&'a str, Option<&'a str>) -> Result<&'a str, UnknownMask>,
    ) -> Result<String, UnknownMask> {
        let mut replaced = String::new();
        while let Some(place) = place_of_first_mask(text) {
            let mask = &text[place.clone()];
            let secret = self.secrets.iter().find(|secret| secret.mask == mask);
            replaced += &text[..place.start];
            replaced += choose(mask, secret.map(|secret| &*secret.value))?;
            text = &text[place.end..];
        }
        Ok(replaced + text)
    }
}

/// Returns whether a secret could just as well be an ordinary word, or the name of a package.
pub fn is_plain_word(word: &str) -> bool {
    word.len() <= MAX_COMMON_WORD_BYTES
        && word.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c))
}

/// Returns the first mask in `text`, whether or not its secret is known.
pub fn first_mask_in(text: &str) -> Option<&str> {
    place_of_first_mask(text).map(|place| &text[place])
}

fn place_of_first_mask(text: &str) -> Option<Range<usize>> {
    for (start, _) in text.match_indices(MASK_START) {
        let name_start = start + MASK_START.len();
        let name = text[name_start..].chars().take(MAX_NAME_BYTES).take_while(|c| is_name_char(*c));
        let name_end = name_start + name.count();
        if text[name_end..].starts_with(']') {
            return Some(start..name_end + 1);
        }
    }
    None
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(variables: &[(&str, &str)]) -> KnownSecrets {
        let mut known = KnownSecrets::default();
        for (name, value) in variables {
            known.add_variable(name, value);
        }
        known
    }

    #[test]
    fn a_secret_is_masked_in_each_spelling_and_line() {
        let known = known(&[
            ("A_TOKEN", "made\"up/1"),
            ("DB", "postgres://app:made-up-2@db/app"),
            ("KEY", "-----BEGIN KEY-----\nmadeUpLineOfAKey01\n-----END KEY-----"),
            ("COLOUR", "made-up-3"),
        ]);
        let text = r#"made"up/1 made\"up/1 made%22up%2F1 made-up-2 madeUpLineOfAKey01 made-up-3"#;
        let masked = known.masked(text);
        let without_tags: Vec<_> =
            masked.split(' ').map(|word| word.rsplit_once('.').map_or(word, |it| it.0)).collect();
        assert_eq!(
            without_tags.join(" ").replace(MASK_START, ""),
            "A_TOKEN A_TOKEN A_TOKEN DB.password KEY made-up-3"
        );
        assert_eq!(known.unmasked(&masked), text);
    }

    #[test]
    fn a_mask_does_not_depend_on_the_order_of_the_secrets() {
        let [old, new] = [("API_KEY", "made-up-1"), ("API_KEY", "made-up-2")];
        let text = "made-up-1 made-up-2";
        assert_eq!(known(&[new, old]).unmasked(&known(&[old, new]).masked(text)), text);
    }

    #[test]
    fn a_mask_turns_back_only_for_a_file_that_holds_its_secret() {
        let known = known(&[("A_TOKEN", "made-up-1")]);
        let text = &*known.masked("a=made-up-1");
        assert_eq!(known.unmasked_for(text, "b=made-up-1").unwrap(), "a=made-up-1");
        assert_eq!(known.unmasked_for(text, text).unwrap(), text);
        assert!(known.unmasked_for(text, "b=1").is_err());
        assert_eq!(known.unmasked_for(PURGED, "made-up-1"), Err(UnknownMask(PURGED.to_owned())));
    }
}
