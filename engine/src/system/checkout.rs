//! What changes for a program that runs in a worktree or a private copy. Each of those is a *checkout*: a
//! second set of the project's files, in which every path of the project has a *twin*.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::Environment;
use super::files::read_small;

/// These variables hold folders in which programs look for code.
const SEARCH_PATHS: [&str; 6] = [
    "PATH",
    "PYTHONPATH",
    "NODE_PATH",
    "VIRTUAL_ENV",
    "UV_PROJECT_ENVIRONMENT",
    "CARGO_TARGET_DIR",
];

impl Environment {
    /// Returns the top of the worktree or the copy that the working directory lies in, if any.
    pub(crate) fn checkout(&self) -> Option<PathBuf> {
        let worktrees = self.worktrees();
        let cwd = self.cwd();
        Some(worktrees.join(cwd.strip_prefix(&worktrees).ok()?.iter().next()?))
    }

    /// Returns the top of the files that are worked on: that of the checkout, or else the project's.
    pub(crate) fn top(&self) -> PathBuf {
        self.checkout().unwrap_or_else(|| self.root().to_owned())
    }

    /// Returns `folder` as the user's shell has reached it, if that was through a link.
    pub(crate) fn through_link(&self, folder: &Path) -> Option<PathBuf> {
        let reached = Path::new(self.raw_var("PWD")?);
        let twin =
            reached.ancestors().find(|it| it.canonicalize().is_ok_and(|real| real == folder));
        twin.filter(|twin| *twin != folder).map(Path::to_owned)
    }

    /// Lists the project's worktrees and copies.
    pub(crate) fn checkouts(&self) -> Vec<PathBuf> {
        entries(&self.worktrees()).collect()
    }

    /// Returns the path in `checkout` that stands for a path of the project, or `None` for any other path.
    pub(crate) fn twin_in(&self, checkout: &Path, path: &Path) -> Option<PathBuf> {
        let inside =
            path.strip_prefix(self.root()).ok().filter(|_| !path.starts_with(self.worktrees()))?;
        Some(checkout.components().chain(inside.components()).collect())
    }

    /// Returns the variables that must change in a checkout. With the project's environment activated, its
    /// tests would otherwise run the project's code, and pass or fail for the wrong reason.
    pub(super) fn checkout_variables(&self) -> Vec<(&'static str, OsString)> {
        let Some(checkout) = self.checkout() else { return Vec::new() };
        let mut variables = vec![("BIU_MAIN_CHECKOUT", self.root().into())];
        for name in SEARCH_PATHS {
            let mut folders =
                if name == "PYTHONPATH" { self.editable_installs() } else { Vec::new() };
            folders.extend(self.var(name).into_iter().flat_map(std::env::split_paths));
            let mut has_moved = false;
            for folder in &mut folders {
                if let Some(twin) = self.twin_in(&checkout, folder) {
                    *folder = twin;
                    has_moved = true;
                }
            }
            if has_moved && let Ok(joined) = std::env::join_paths(folders) {
                variables.push((name, joined));
            }
        }
        variables
    }

    /// Returns the project's folders from which a Python environment outside the project imports.
    fn editable_installs(&self) -> Vec<PathBuf> {
        let activated =
            ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| self.var(name));
        let mut prefixes: Vec<_> = activated.map(PathBuf::from).collect();
        if prefixes.is_empty() {
            prefixes.push(self.home().join(".local"));
        }
        prefixes.retain(|prefix| !prefix.starts_with(self.root()));
        let mut folders = Vec::new();
        let versions = prefixes.iter().flat_map(|prefix| entries(&prefix.join("lib")));
        for file in versions.flat_map(|version| entries(&version.join("site-packages"))) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".pth") {
                folders.extend(read_small(&file).unwrap_or_default().lines().map(PathBuf::from));
            } else if name.starts_with("__editable__") && name.ends_with("finder.py") {
                // This maps each package to its folder, in quotes.
                let text = read_small(&file).unwrap_or_default();
                let mapping =
                    text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
                folders.extend(
                    mapping
                        .split('\'')
                        .filter_map(|path| Path::new(path).parent())
                        .map(Path::to_owned),
                );
            }
        }
        folders.retain(|folder| folder.starts_with(self.root()));
        folders.dedup();
        folders
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
