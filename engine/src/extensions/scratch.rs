//! Gives tests a `home` and a `project` in a temporary folder.

use std::fs;
use std::path::PathBuf;

use super::SearchScope;
use crate::system::Environment;

pub(super) struct Scratch {
    folder: tempfile::TempDir,
    pub(super) env: Environment,
}

impl Scratch {
    pub(super) fn new() -> Self {
        Self::started_in("project")
    }

    pub(super) fn started_in(directory: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("biu").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("home");
        let cwd = root.join(directory);
        fs::create_dir_all(&home).unwrap();
        fs::create_dir_all(&cwd).unwrap();
        let variables = [("PATH", std::env::var_os("PATH").unwrap()), ("HOME", (&home).into())];
        Self { env: Environment::new(home, &cwd, variables).unwrap(), folder }
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(path)
    }

    pub(super) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.with_parents(path);
        fs::write(&path, contents).unwrap();
        path
    }

    pub(super) fn write_all(&self, files: &[(&str, &str)]) {
        for (path, contents) in files {
            self.write(path, contents);
        }
    }

    pub(super) fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(self.path(target), self.with_parents(path)).unwrap();
    }

    fn with_parents(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Runs git in the project, with the space-separated `arguments`.
    pub(super) async fn git(&self, arguments: &str) {
        let line = format!("-c user.name=Test -c user.email=test@example.com {arguments}");
        crate::git::Invocation::git(&self.env)
            .unwrap()
            .arguments(line.split(' '))
            .output(&self.env)
            .await
            .unwrap();
    }

    pub(super) fn trusted(&self) -> SearchScope<'_> {
        SearchScope { is_trusted: true, ..self.untrusted() }
    }

    pub(super) fn untrusted(&self) -> SearchScope<'_> {
        SearchScope {
            env: &self.env,
            is_trusted: false,
            trusted_folders: &[],
            further_directories: &[],
            disabled_plugins: &[],
            claudes_plugins: const { &std::collections::BTreeMap::new() },
            excludes: &[],
            is_withheld: &|_| false,
        }
    }
}
