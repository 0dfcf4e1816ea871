use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobStore, SessionStore};

/// What biu takes from the process that it runs in.
#[derive(Debug, Clone)]
pub struct Environment {
    home: PathBuf,
    cwd: PathBuf,
    variables: HashMap<OsString, OsString>,
}

impl Environment {
    /// `cwd` must exist.
    pub fn new(
        home: PathBuf,
        cwd: &Path,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> io::Result<Self> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Ok(Self { home, cwd: cwd.canonicalize()?, variables: variables.collect() })
    }

    pub fn of_this_process() -> io::Result<Self> {
        let home = std::env::home_dir()
            .ok_or_else(|| io::Error::other("cannot find the home folder. Set HOME."))?;
        Self::new(home, Path::new("."), std::env::vars_os()).map_err(|cause| {
            let message = format!("cannot use the current folder: {cause}. Change to another.");
            io::Error::new(cause.kind(), message)
        })
    }

    pub(crate) fn with_cwd(self, cwd: PathBuf) -> Self {
        Self { cwd, ..self }
    }

    pub(crate) fn with_variables(mut self, more: &BTreeMap<String, String>) -> Self {
        self.variables.extend(more.iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// Where biu was started. Settings, extensions and logs belong to it, also in a worktree.
    pub(crate) fn project(&self) -> &Path {
        &self.cwd
    }

    /// Has no symlinks in it.
    pub(crate) fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// A variable without surrounding white space, unless that leaves nothing.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.raw_var(name).map(str::trim).filter(|value| !value.is_empty())
    }

    pub(crate) fn raw_var(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    /// The program as a shell would find it, but never in the folder that biu works on.
    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.programs_named(name).next()
    }

    pub(crate) fn programs_named(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders =
            self.variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        let absolute = folders.filter(|folder| folder.is_absolute());
        absolute.map(move |folder| folder.join(name)).filter(|program| program.is_file())
    }

    /// A command that starts in this directory, with these variables and no input.
    pub(crate) fn command(&self, program: &Path) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command.env_clear().envs(&self.variables).env("PWD", &self.cwd).current_dir(&self.cwd);
        command.stdin(std::process::Stdio::null());
        command
    }

    /// Where biu keeps its logs, its config and the like.
    pub fn data_dir(&self) -> PathBuf {
        self.home.join(".biu")
    }

    pub(crate) fn settings_dir(&self) -> PathBuf {
        self.home.join(".biumind")
    }

    pub(crate) fn sessions(&self) -> SessionStore {
        SessionStore::new(self.data_dir().join("sessions"))
    }

    pub(crate) fn blobs(&self) -> BlobStore {
        BlobStore::new(self.data_dir().join("blobs"))
    }
}
