//! Defines the scope within which extensions and instruction files are looked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::settings::Settings;
use crate::system::Environment;

/// Where to look for the user's files, and which of them count.
#[derive(Clone, Copy)]
pub(crate) struct SearchScope<'a> {
    pub(crate) env: &'a Environment,
    /// Whether the user trusts the project.
    pub(crate) is_trusted: bool,
    /// Those of the project's folders whose own files may load.
    pub(crate) trusted_folders: &'a [PathBuf],
    /// The working directories other than the current one, as real paths.
    pub(crate) further_directories: &'a [PathBuf],
    pub(crate) disabled_plugins: &'a [String],
    pub(crate) claudes_plugins: &'a BTreeMap<String, bool>,
    /// The patterns of the `claudeMdExcludes` setting, which name instruction files to leave out.
    pub(crate) excludes: &'a [String],
    /// Tells whether a permission rule keeps a file from the model.
    pub(crate) is_withheld: &'a dyn Fn(&Path) -> bool,
}

impl<'a> SearchScope<'a> {
    pub(crate) fn new(
        env: &'a Environment,
        settings: &'a Settings,
        further_directories: &'a [PathBuf],
    ) -> Self {
        let Settings { is_trusted, disabled_plugins, excludes, .. } = settings;
        Self {
            env,
            is_trusted: *is_trusted,
            trusted_folders: &settings.trusted_folders,
            further_directories,
            disabled_plugins,
            claudes_plugins: &settings.claudes_plugins,
            excludes,
            is_withheld: &|_| false,
        }
    }

    /// Returns whether `directory` is the home folder. Files there are the user's own, and need no
    /// trust.
    pub(super) fn is_home(&self, directory: &Path) -> bool {
        self.env.home().canonicalize().is_ok_and(|home| home == directory)
    }

    /// Returns whether the files of `folder`, which is one of the project's or a further working
    /// directory, may load.
    pub(super) fn trusts(&self, folder: &Path) -> bool {
        let is_above_project =
            folder != self.env.project() && self.env.project().starts_with(folder);
        if is_above_project {
            self.trusted_folders.iter().any(|trusted| trusted == folder)
        } else {
            self.is_trusted
        }
    }

    pub(super) fn is_in_working_directories(&self, real: &Path) -> bool {
        real.starts_with(self.env.project())
            || self.further_directories.iter().any(|directory| real.starts_with(directory))
    }
}
