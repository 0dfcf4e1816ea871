//! Tells for which files git converts line endings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Repository;
use super::client::entries;
use crate::system::Environment;

/// A command line has a limited length.
const MAX_PATHS_IN_A_COMMAND: usize = 200;
const UNSPECIFIED: &str = "unspecified";

/// What one clone's config and attributes say of the line endings of some paths. The paths start at the top of the
/// work tree.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LineEndingRules {
    autocrlf: bool,
    /// Whether a text file without the attribute `eol` is checked out with CRLF.
    prefers_crlf: bool,
    /// Each path with its attributes `text` and `eol`, in git's words. A path without either is left out.
    attributes: BTreeMap<String, [String; 2]>,
    /// The paths that the index has with CRLF. Every clone checks those out as they are.
    stored_with_crlf: BTreeSet<String>,
}

impl LineEndingRules {
    pub(crate) fn attributes_of(&self, path: &Path) -> [&str; 2] {
        match self.attributes.get(&*path.to_string_lossy()) {
            Some([text, eol]) => [text, eol],
            None => [UNSPECIFIED; 2],
        }
    }

    pub(crate) fn stores_crlf(&self, path: &Path) -> bool {
        self.stored_with_crlf.contains(&*path.to_string_lossy())
    }

    /// Returns whether git would commit a text file there with LF, whatever line endings it has on disk.
    pub(crate) fn normalises(&self, path: &Path) -> bool {
        match self.attributes_of(path) {
            ["unset", _] => false,
            ["set" | "auto", _] | [_, "lf" | "crlf"] => true,
            _ => self.autocrlf,
        }
    }

    /// Returns whether git would check a text file out there with CRLF, if it was committed with LF.
    pub(crate) fn checks_out_crlf(&self, path: &Path) -> bool {
        match self.attributes_of(path) {
            _ if !self.normalises(path) => false,
            [_, "crlf"] => true,
            [_, "lf"] => false,
            _ => self.prefers_crlf,
        }
    }
}

impl Repository {
    pub(crate) fn line_ending_rules<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        env: &Environment,
    ) -> LineEndingRules {
        let setting = |key| {
            let value = self.read(&["config", "--type=bool-or-str", key], None, env);
            String::from_utf8_lossy(&value.unwrap_or_default()).trim().to_lowercase()
        };
        let (autocrlf, prefers_crlf) = match setting("core.autocrlf").as_str() {
            "true" => (true, true),
            "input" => (true, false),
            _ => (false, setting("core.eol") == "crlf"),
        };
        let paths: Vec<_> = paths.collect();
        let mut input = Vec::new();
        for path in &paths {
            input.extend_from_slice(path.as_os_str().as_encoded_bytes());
            input.push(0);
        }
        let listing = self.read_for(&["check-attr", "-z", "--stdin", "text", "eol"], &input, env);
        let listing = listing.unwrap_or_default();
        let fields: Vec<_> = entries(&listing).collect();
        let mut attributes = BTreeMap::new();
        // Git prints the path, the name and the value for each of the two attributes.
        for [path, _, text, _, _, eol] in fields.as_chunks().0 {
            let values = [text, eol].map(|value| String::from_utf8_lossy(value).into_owned());
            if values != [UNSPECIFIED; 2] {
                attributes.insert(String::from_utf8_lossy(path).into_owned(), values);
            }
        }
        let stored_with_crlf = self.stored_with_crlf(&paths, env);
        LineEndingRules { autocrlf, prefers_crlf, attributes, stored_with_crlf }
    }

    fn stored_with_crlf(&self, paths: &[&Path], env: &Environment) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for batch in paths.chunks(MAX_PATHS_IN_A_COMMAND) {
            let mut arguments = vec!["--literal-pathspecs", "ls-files", "--eol", "-z", "--"];
            arguments.extend(batch.iter().filter_map(|path| path.to_str()));
            // Each entry starts with the endings in the index, and ends with a tab and the path.
            for entry in entries(&self.read(&arguments, None, env).unwrap_or_default()) {
                if let Some((facts, path)) = String::from_utf8_lossy(entry).split_once('\t')
                    && (facts.starts_with("i/crlf") || facts.starts_with("i/mixed"))
                {
                    found.insert(path.to_owned());
                }
            }
        }
        found
    }
}

/// Returns whether git takes the contents for text. It does not if they have a NUL, a CR that ends no line, or
/// more than one control character to 128 others.
pub(crate) fn is_text(contents: &[u8]) -> bool {
    let (mut printable, mut controls) = (0, 0);
    for (index, &byte) in contents.iter().enumerate() {
        match byte {
            0 => return false,
            b'\r' if contents.get(index + 1) != Some(&b'\n') => return false,
            b'\r' | b'\n' => {}
            // These are backspace, tab, form feed and escape.
            8 | 9 | 12 | 27 => printable += 1,
            _ if byte.is_ascii_control() => controls += 1,
            _ => printable += 1,
        }
    }
    controls <= printable / 128
}
