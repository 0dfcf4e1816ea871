//! Tells for which files git converts line endings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Repository;
use super::client::{as_path, entries};
use crate::system::Environment;

impl Repository {
    /// Returns those of `paths` that git would commit with LF, whatever line endings they have on disk. The paths
    /// start at the top of the work tree.
    pub(crate) fn normalised<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        env: &Environment,
    ) -> BTreeSet<PathBuf> {
        let setting = self.read(&["config", "--type=bool-or-str", "core.autocrlf"], None, env);
        let has_autocrlf = setting.is_some_and(|value| value.trim_ascii() != b"false");
        let mut input = Vec::new();
        for path in paths {
            input.extend_from_slice(path.as_os_str().as_encoded_bytes());
            input.push(0);
        }
        let listing = self.read_for(&["check-attr", "-z", "--stdin", "text", "eol"], &input, env);
        let listing = listing.unwrap_or_default();
        let fields: Vec<_> = entries(&listing).collect();
        let mut normalised = BTreeSet::new();
        // Git prints the path, the name and the value for each of the two attributes.
        for [path, _, text, _, _, eol] in fields.as_chunks().0 {
            let is_normalised = match *text {
                b"unset" => false,
                b"set" | b"auto" => true,
                _ => has_autocrlf || matches!(*eol, b"lf" | b"crlf"),
            };
            if is_normalised {
                normalised.insert(as_path(path).to_owned());
            }
        }
        normalised
    }

    /// Returns whether HEAD itself has CRLF in the file. Every clone then checks it out that way.
    pub(crate) fn has_committed_crlf(&self, path: &Path, env: &Environment) -> bool {
        let committed =
            self.read(&["cat-file", "blob", &format!("HEAD:{}", path.display())], None, env);
        committed.is_some_and(|contents| memchr::memmem::find(&contents, b"\r\n").is_some())
    }
}
