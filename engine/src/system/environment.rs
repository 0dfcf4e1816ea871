//! The home folder, project folder and variables with which biu runs.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::{BlobStore, SessionStore};
use tokio::sync::watch;

use super::Build;
use super::secrets::{HOST_CREDENTIALS, MODEL_CREDENTIALS, Secrets};
use biu_replay::masking::{first_mask_in, is_secret_name};

/// The folder in a project that holds the worktrees of its sessions.
pub(crate) const WORKTREES: &str = ".biumind/worktrees";

/// What biu takes from the process that it runs in.
#[derive(Debug, Clone)]
pub struct Environment {
    home: PathBuf,
    project: PathBuf,
    root: PathBuf,
    /// Where a session's workspace is now. Without one, the working directory is the project.
    workspace_cwd: Option<watch::Receiver<Arc<Path>>>,
    variables: Arc<HashMap<OsString, OsString>>,
    /// The variables before any settings were added to them.
    inherited: Arc<HashMap<OsString, OsString>>,
    /// The names of the variables that no child process gets, because they hold biu's credentials.
    withheld: Arc<[String]>,
    secrets: Secrets,
    build: Build,
}

impl Environment {
    /// Creates an environment whose project is `cwd`, which must exist.
    pub fn new(
        home: PathBuf,
        cwd: &Path,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> io::Result<Self> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let variables = Arc::new(variables.collect());
        let project = cwd.canonicalize()?;
        Ok(Self {
            root: root_of(&project, &home),
            home,
            project,
            workspace_cwd: None,
            inherited: Arc::clone(&variables),
            variables,
            withheld: MODEL_CREDENTIALS
                .iter()
                .chain(&HOST_CREDENTIALS)
                .map(|name| (*name).into())
                .collect(),
            secrets: Secrets::default(),
            build: Build::new("unknown", "unknown"),
        })
    }

    pub fn of_this_process() -> io::Result<Self> {
        let home = std::env::home_dir()
            .ok_or_else(|| io::Error::other("cannot find the home folder. Set HOME."))?;
        Self::new(home, Path::new("."), std::env::vars_os()).map_err(|cause| {
            let message = format!("cannot use the current folder: {cause}. Change to another.");
            io::Error::new(cause.kind(), message)
        })
    }

    pub fn with_build(self, build: Build) -> Self {
        Self { build, ..self }
    }

    pub(crate) fn build(&self) -> Build {
        self.build
    }

    /// Returns the variables whose name and value are both valid UTF-8.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
    }

    /// Returns this environment as if biu had been started in `project`, which must have no
    /// symlinks in it. The result no longer follows a workspace.
    pub fn with_project(self, project: PathBuf) -> Self {
        Self { workspace_cwd: None, root: root_of(&project, &self.home), project, ..self }
    }

    /// Makes [`Self::cwd`] follow a workspace as it enters and leaves worktrees.
    pub(crate) fn following(self, workspace_cwd: watch::Receiver<Arc<Path>>) -> Self {
        Self { workspace_cwd: Some(workspace_cwd), ..self }
    }

    /// Returns the environment of an agent that works in `cwd`, which lies in a private copy.
    pub(crate) fn in_copy(&self, cwd: &Path) -> Self {
        self.clone().following(watch::channel(cwd.into()).1)
    }

    pub(crate) fn with_variables(mut self, more: &BTreeMap<String, String>) -> Self {
        for (name, value) in more {
            Arc::make_mut(&mut self.variables).insert(name.into(), value.into());
        }
        self
    }

    /// Starts a new set of known secrets, from biu's named `credentials` and the variables. Children get
    /// no variable that holds a credential, unless `passed_on` names it.
    pub(crate) fn with_secrets(self, credentials: &[(&str, &str)], passed_on: &[String]) -> Self {
        let secrets = Secrets::new(&self.home, &self.project);
        for name in MODEL_CREDENTIALS.iter().chain(&HOST_CREDENTIALS) {
            let value = self.var(name).unwrap_or_default();
            if *name == "ANTHROPIC_CUSTOM_HEADERS" {
                secrets.add_variables(value.lines().filter_map(|header| header.split_once(':')));
            } else {
                secrets.add(name, value);
            }
        }
        for (name, value) in credentials {
            secrets.add(name, value);
        }
        let own = secrets.known();
        let mut withheld: Vec<String> = MODEL_CREDENTIALS.map(String::from).into();
        let mut variables: Vec<_> = self.variables().collect();
        // The order decides which of two names for one value is in its mask.
        variables.sort_unstable();
        for (name, value) in &variables {
            // A local server's key can be a plain word, which a variable such as `PATH` holds by chance.
            let is_copy = first_mask_in(&own.masked(value)) == Some(&own.masked(value));
            if is_copy || (own.is_in(value) && is_secret_name(name)) {
                withheld.push((*name).to_owned());
            }
        }
        withheld.retain(|name| !passed_on.contains(name));
        withheld.extend(HOST_CREDENTIALS.map(String::from));
        secrets.add_variables(variables);
        Self { secrets, withheld: withheld.into(), ..self }
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// Returns the folder in which biu was started. Settings, extensions and logs belong to it,
    /// even while the session works in a worktree.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Returns the root of the repository that the project lies in, or else the project itself.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the folders whose settings and extensions apply, from the root down to the project.
    pub(crate) fn project_folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> =
            self.project.ancestors().take_while(|folder| folder.starts_with(&self.root)).collect();
        folders.reverse();
        folders
    }

    /// Returns the working directory: the project, or one of its worktrees or copies. The path has no
    /// symlinks.
    pub(crate) fn cwd(&self) -> Arc<Path> {
        match &self.workspace_cwd {
            Some(cwd) => cwd.borrow().clone(),
            None => self.project.as_path().into(),
        }
    }

    /// Returns the folder in which biu makes the project's git worktrees and private copies.
    pub(crate) fn worktrees(&self) -> PathBuf {
        self.project.join(WORKTREES)
    }

    /// Returns a variable without surrounding white space, or `None` if it is unset or blank.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.raw_var(name).map(str::trim).filter(|value| !value.is_empty())
    }

    /// Like [`Self::var`], but ignores variables that settings have added or changed.
    pub(crate) fn inherited_var(&self, name: &str) -> Option<&str> {
        let value = self.inherited.get(OsStr::new(name))?.to_str()?.trim();
        if value.is_empty() { None } else { Some(value) }
    }

    /// Returns a variable exactly as it is set.
    pub(crate) fn raw_var(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    /// Finds a program on the `PATH`. Relative entries are skipped, because they would lead into
    /// the folder that biu works on.
    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.programs_named(name).next()
    }

    /// Like [`Self::find_program`], for a program that biu itself relies on. An activated virtual
    /// environment puts the project on the `PATH`, and a confined command could plant one there.
    pub(crate) fn find_program_outside_project(&self, name: &str) -> Option<PathBuf> {
        self.programs_named(name).find(|program| {
            self.is_outside_project(program)
                && program.canonicalize().is_ok_and(|real| self.is_outside_project(&real))
        })
    }

    /// Returns the `PATH` without the folders in which a confined command could plant a program.
    pub(crate) fn path_outside_project(&self) -> OsString {
        let outside = self.path_folders().filter(|folder| self.is_outside_project(folder));
        std::env::join_paths(outside).unwrap_or_default()
    }

    fn is_outside_project(&self, place: &Path) -> bool {
        // A project that holds the whole home folder also holds the user's own programs.
        self.home.starts_with(&self.root) || !place.starts_with(&self.root)
    }

    /// Returns every match on the `PATH`, in its order.
    fn programs_named(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.path_folders().map(move |folder| folder.join(name)).filter(|program| program.is_file())
    }

    /// Returns the absolute folders of the `PATH`.
    fn path_folders(&self) -> impl Iterator<Item = PathBuf> {
        let folders =
            self.variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        folders.filter(|folder| folder.is_absolute())
    }

    /// Returns a command that starts in the working directory, with no input. It gets these variables,
    /// apart from biu's credentials.
    pub(crate) fn command(&self, program: &Path) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command.env_clear().envs(&*self.variables).env("PWD", &*self.cwd()).current_dir(self.cwd());
        command.envs(self.checkout_variables());
        for name in &*self.withheld {
            command.env_remove(name);
        }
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

/// Finds the repository's root. One that holds the whole home folder keeps dotfiles, and is no project.
fn root_of(project: &Path, home: &Path) -> PathBuf {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    let folders = project.ancestors().take_while(|folder| !home.starts_with(folder));
    let is_root =
        |folder: &&Path| folder.join(".git/HEAD").exists() || folder.join(".git").is_file();
    let mut root = project;
    for folder in folders.filter(is_root) {
        root = folder;
        // A submodule is a part of the project around it, whose rules must hold there too.
        let link = std::fs::read_to_string(folder.join(".git")).unwrap_or_default();
        if !link.contains("/modules/") {
            break;
        }
    }
    root.to_owned()
}
