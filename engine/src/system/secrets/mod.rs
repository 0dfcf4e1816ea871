//! Knows the secrets that must reach neither the log nor the model.
//!
//! Start at [`Secrets`], which collects their values while a session runs. `files` says which files hold
//! secrets, `dotenv` reads `.env` files, `fingerprints` lets a later run recognise a secret, and
//! `process_list` hides biu's own from other processes.

mod dotenv;
mod files;
mod fingerprints;
mod process_list;

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_replay::masking::{KnownSecrets, is_secret_name, secrets_in_json};
pub(crate) use files::{files_below, has_secret_name, is_env_file, is_secret_file};
use fingerprints::FingerprintWriter;
pub(crate) use fingerprints::Fingerprints;
pub use process_list::hide_from_process_list;
use serde_json::Value;

use super::lock;

/// The variables from which biu takes the credentials for a model.
pub(crate) const MODEL_CREDENTIALS: [&str; 15] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_API_KEY",
    "BIUMIND_TOKEN",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
];
/// A command that knew one of these could answer its own permission prompts, so no setting passes them
/// on.
pub(crate) const HOST_CREDENTIALS: [&str; 3] =
    ["BIU_BRIDGE_TOKEN", "BIUMIND_DEVICE_TOKEN", "BIUMIND_PAT"];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Returns a new token of 256 bits from the system's source of randomness, fit for a URL.
pub fn random_token() -> String {
    oauth2::CsrfToken::new_random_len(32).into_secret()
}

/// The secrets that one session knows of. Its clones share them. A secret is never forgotten, since
/// output can still hold a value that its file has lost.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Shared>);

#[derive(Default)]
struct Shared {
    known: Mutex<Arc<KnownSecrets>>,
    /// The files and folders that secrets are read from, each with its state at the last reading.
    watched: Mutex<HashMap<PathBuf, Option<Stamp>>>,
    fingerprints: Mutex<Option<FingerprintWriter>>,
}

/// A path's inode, size and time of change, which together show whether it must be read again.
type Stamp = (u64, u64, i64, i64);

impl Secrets {
    /// Starts an empty set for a session in `project`.
    pub(crate) fn new(home: &Path, project: &Path) -> Self {
        // These facts about the home folder stay the same between runs, and no provider knows them.
        let salt =
            fs::metadata(home).map(|home| format!("{} {:?}", home.ino(), home.created().ok()));
        let mut known = KnownSecrets::new(salt.unwrap_or_default());
        for name in project {
            known.add_common_word(&name.to_string_lossy());
        }
        Self(Arc::new(Shared { known: Mutex::new(Arc::new(known)), ..Shared::default() }))
    }

    pub(crate) fn known(&self) -> Arc<KnownSecrets> {
        lock(&self.0.known).clone()
    }

    /// Lets [`Self::write_fingerprints`] write to biu's data folder. Until then it does nothing.
    pub(crate) fn keep_fingerprints_in(
        &self,
        data_dir: &Path,
        project: &Path,
        find_commit: impl Fn() -> Option<String> + Send + 'static,
    ) {
        *lock(&self.0.fingerprints) =
            Some(FingerprintWriter::new(data_dir, project, Box::new(find_commit)));
    }

    /// Stores the fingerprints of the secrets that are new. If that fails, the next call tries again.
    pub(crate) fn write_fingerprints(&self) {
        if let Some(writer) = &mut *lock(&self.0.fingerprints) {
            let _ = writer.write(self.known());
        }
    }

    /// Adds a value that is secret whatever its name is.
    pub(crate) fn add(&self, name: &str, value: &str) {
        Arc::make_mut(&mut lock(&self.0.known)).add(name, value);
    }

    /// Adds what is secret in these variables, or headers.
    pub(crate) fn add_variables(
        &self,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        let mut known = lock(&self.0.known);
        for (name, value) in variables {
            Arc::make_mut(&mut known).add_variable(name.as_ref(), value.as_ref());
        }
    }

    /// Makes [`Self::refresh`] read a file of secrets, or the `.env` files directly in a folder.
    pub(crate) fn watch(&self, path: &Path) {
        lock(&self.0.watched).entry(path.to_owned()).or_default();
    }

    /// Watches the `.env` files below `root`. It blocks while it walks the folders.
    pub(crate) fn watch_below(&self, root: &Path) {
        for file in files_below(root, is_env_file) {
            self.watch(&file);
        }
    }

    /// Reads the watched files that have changed. If none has, it costs one `stat` for each.
    pub(crate) fn refresh(&self) {
        let mut watched = lock(&self.0.watched);
        let mut pending: Vec<_> = watched.keys().cloned().collect();
        // The order decides which of two names for one value is in its mask.
        pending.sort_by(|a, b| b.cmp(a));
        while let Some(path) = pending.pop() {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            let stamp = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
            if watched.insert(path.clone(), Some(stamp)) == Some(Some(stamp)) {
                continue;
            }
            if metadata.is_dir() {
                for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                    if is_env_file(entry.file_name().as_ref()) && entry.path().is_file() {
                        pending.push(entry.path());
                    }
                }
            } else if metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
                self.read(&path);
            }
        }
    }

    /// Adds the secrets of a file with `name=value` lines, or of one in which biu keeps a login.
    fn read(&self, file: &Path) {
        let bytes = fs::read(file).unwrap_or_default();
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        match serde_json::from_str::<Value>(&text) {
            Ok(json) => {
                for (name, secret) in secrets_in_json(&json) {
                    self.add(&name, &secret);
                }
            }
            Err(_) if file.ends_with("device_token") => self.add("device_token", &text),
            Err(_) => {
                let variables = dotenv::variables(&text);
                for (name, value) in &variables {
                    if is_a_name(name, value, file) {
                        Arc::make_mut(&mut lock(&self.0.known)).add_common_word(value);
                    }
                }
                self.add_variables(variables);
            }
        }
    }
}

/// Returns whether a value in `file` is the name of a user, a database or a package beside the file.
fn is_a_name(variable: &str, value: &str, file: &Path) -> bool {
    let is_folder = |parent: &str| file.with_file_name(parent).join(value).is_dir();
    ["_DATABASE", "_DB", "_NAME", "_USER", "_USERNAME"].iter().any(|end| variable.ends_with(end))
        || (is_secret_name(variable) && (is_folder(".") || is_folder("src")))
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
