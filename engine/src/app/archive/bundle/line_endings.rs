//! Gives a bundle's files the line endings that they have in this clone.
//!
//! Git can check the same commit out with LF in one clone, and with CRLF in another. That is no conflict. Every
//! version of such a file gets the endings that the file has here, so that undo keeps to them too. A file that
//! is not here gets those that git would check it out with. Where neither clone's git converts a file, its endings
//! are a part of its contents, and stay.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use biu_events::{BlobStore, FileState};

use super::format::Manifest;
use crate::git::{LineEndingRules, Repository, is_text};
use crate::system::Environment;

/// A larger file is not converted, because that is done in memory.
const MAX_BYTES: usize = 16 << 20;
const LF: &[u8] = b"\n";
const CRLF: &[u8] = b"\r\n";

pub(super) struct LineEndings<'a> {
    env: &'a Environment,
    repository: Option<&'a Repository>,
    /// Holds the bundle's contents, and takes the converted ones.
    blobs: BlobStore,
    /// The paths that may be converted, with this clone's rules for them and those of the bundle's clone.
    convertible: HashSet<PathBuf>,
    here: LineEndingRules,
    there: LineEndingRules,
    /// The paths that git normalises by new attributes. Their endings in the bundle are a part of the work.
    newly_normalised: HashSet<PathBuf>,
}

impl<'a> LineEndings<'a> {
    pub(super) fn new(
        blobs: BlobStore,
        repository: Option<&'a Repository>,
        env: &'a Environment,
    ) -> Self {
        Self {
            env,
            repository,
            blobs,
            convertible: HashSet::new(),
            newly_normalised: HashSet::new(),
            here: LineEndingRules::default(),
            there: LineEndingRules::default(),
        }
    }

    /// Finds out which of the bundle's paths may be converted.
    pub(super) fn learn_paths(&mut self, manifest: &Manifest) {
        let Some(repository) = self.repository else { return };
        self.here = repository.line_ending_rules(manifest.paths_for_git(), self.env);
        self.there = manifest.line_endings.clone();
        let there = &self.there;
        for path in manifest.paths_for_git() {
            if there.stores_crlf(path) || self.here.stores_crlf(path) {
                continue;
            }
            let has_same_attributes = there.attributes_of(path) == self.here.attributes_of(path);
            if has_same_attributes && (there.normalises(path) || self.here.normalises(path)) {
                self.convertible.insert(path.to_owned());
            } else if there.normalises(path) {
                self.newly_normalised.insert(path.to_owned());
            }
        }
    }

    /// Converts the version of the file at `path` that the work has started from.
    pub(super) fn convert_first(&self, path: &Path, state: &mut FileState) -> io::Result<()> {
        let relative = path.strip_prefix(self.env.root()).unwrap_or(path);
        // The file here was checked out by the old attributes, and is still that version.
        if self.newly_normalised.contains(relative)
            && let FileState::File { hash, .. } = state
            && let (Some(local), Ok(first)) =
                (read_lines(path), self.blobs.get_up_to(*hash, MAX_BYTES))
            && with_ending(&local, LF) == with_ending(&first, LF)
        {
            *hash = self.blobs.pack(&local)?;
        }
        self.convert(path, state)
    }

    /// Converts a version of the file at `path`, if this clone has other endings for it.
    pub(super) fn convert(&self, path: &Path, state: &mut FileState) -> io::Result<()> {
        let FileState::File { hash, .. } = state else { return Ok(()) };
        let relative = path.strip_prefix(self.env.root()).unwrap_or(path);
        if !self.convertible.contains(relative) {
            return Ok(());
        }
        let Some(text) = self.blobs.get_up_to(*hash, MAX_BYTES).ok().filter(|it| is_text(it))
        else {
            return Ok(());
        };
        let converted = match read_lines(path) {
            // The file here may have mixed endings, and still be this very version.
            Some(local) if with_ending(&local, LF) == with_ending(&text, LF) => local,
            Some(local) => with_ending(&text, usual_ending(&local)),
            None => match self.ending_of_missing_file(relative, &text) {
                Some(ending) => with_ending(&text, ending),
                None => return Ok(()),
            },
        };
        if converted != text {
            *hash = self.blobs.pack(&converted)?;
        }
        Ok(())
    }

    /// Returns the ending that a file would have here if it had come through git, or `None` if `text` can stay as
    /// it is.
    fn ending_of_missing_file(&self, path: &Path, text: &[u8]) -> Option<&'static [u8]> {
        // The other clone would commit the CRLF, and git leaves such a file alone.
        if !self.there.normalises(path) && memchr::memmem::find(text, CRLF).is_some() {
            return None;
        }
        let wants_crlf = self.here.checks_out_crlf(path);
        // Between clones that are set up alike, a new file keeps the endings that its author gave it.
        if self.here.normalises(path) && wants_crlf == self.there.checks_out_crlf(path) {
            return None;
        }
        Some(if wants_crlf { CRLF } else { LF })
    }
}

/// Reads a text file that has at least one line ending.
fn read_lines(path: &Path) -> Option<Vec<u8>> {
    let found = path.symlink_metadata().ok()?;
    if !found.is_file() || found.len() > MAX_BYTES as u64 {
        return None;
    }
    fs::read(path).ok().filter(|contents| is_text(contents) && contents.contains(&b'\n'))
}

/// Returns the ending that most lines have.
fn usual_ending(text: &[u8]) -> &'static [u8] {
    let count = |ending| memchr::memmem::find_iter(text, ending).count();
    if 2 * count(CRLF) > count(LF) { CRLF } else { LF }
}

fn with_ending(text: &[u8], ending: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(CRLF).or(line.strip_suffix(LF)) {
            Some(bare) => {
                converted.extend_from_slice(bare);
                converted.extend_from_slice(ending);
            }
            None => converted.extend_from_slice(line),
        }
    }
    converted
}
