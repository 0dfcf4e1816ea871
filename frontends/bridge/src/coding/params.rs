//! A method's parameters. Paths come out of here only as the ceiling allows them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::{Ceiling, real_path};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Outcome;

pub(super) struct Params {
    fields: Value,
    pub(super) ceiling: Arc<Ceiling>,
}

impl Params {
    pub(super) fn new(fields: Value, ceiling: Arc<Ceiling>) -> Self {
        Self { fields, ceiling }
    }

    pub(super) fn optional<T: DeserializeOwned>(&self, name: &str) -> Outcome<Option<T>> {
        serde::Deserialize::deserialize(&self.fields[name])
            .map_err(|error| format!("{name}: {:.200}", error.to_string()))
    }

    pub(super) fn required<T: DeserializeOwned>(&self, name: &str) -> Outcome<T> {
        self.optional(name)?.ok_or_else(|| format!("{name} is required"))
    }

    /// Zero counts as absent.
    pub(super) fn count(&self, name: &str, default: usize) -> Outcome<usize> {
        Ok(self.optional(name)?.filter(|count| *count > 0).unwrap_or(default))
    }

    /// A `root` or a `cwd`. If absent, it is the first allowed root.
    pub(super) fn folder(&self, name: &str) -> Outcome<PathBuf> {
        let written: PathBuf = self.optional(name)?.unwrap_or_default();
        let real = self.ceiling.allow_reading(&self.ceiling.first_root().join(&written))?;
        real.is_dir()
            .then_some(real)
            .ok_or_else(|| format!("{} is not a folder", written.display()))
    }

    /// Where `path` leads.
    pub(super) fn target(&self) -> Outcome<PathBuf> {
        let root = self.folder("root")?;
        self.inside(
            &root,
            self.ceiling.allow_reading(&root.join(self.required::<PathBuf>("path")?))?,
        )
    }

    /// `path` itself, even if it is a link.
    pub(super) fn entry(&self) -> Outcome<PathBuf> {
        let root = self.folder("root")?;
        self.inside(&root, self.unfollowed(&root.join(self.required::<PathBuf>("path")?))?)
    }

    pub(super) fn unfollowed(&self, path: &Path) -> Outcome<PathBuf> {
        match path.parent().zip(path.file_name()) {
            Some((folder, name))
                if real_path(folder).is_ok_and(|real| real.join(name).is_symlink()) =>
            {
                Ok(self.ceiling.allow_reading(folder)?.join(name))
            }
            _ => self.ceiling.allow_reading(path),
        }
    }

    fn inside(&self, root: &Path, real: PathBuf) -> Outcome<PathBuf> {
        let is_named = self.fields["root"].as_str().is_some_and(|root| !root.is_empty());
        match is_named && !real.starts_with(root) {
            true => Err(format!("{} is outside {}", real.display(), root.display())),
            false => Ok(real),
        }
    }
}
