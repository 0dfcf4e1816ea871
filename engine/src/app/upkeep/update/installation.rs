//! Finds this binary, and how it was installed.

use std::path::{Path, PathBuf};

use biu_events::Refusal;
use reqwest::Url;

use crate::app::upkeep::{failed, platform};
use crate::system::Environment;
use crate::system::files::read_text;

pub(crate) struct Installation {
    /// The path of the binary, with all symlinks resolved.
    pub(super) path: PathBuf,
    pub(super) method: Method,
}

/// How the binary was installed.
pub(super) enum Method {
    /// A manager that fetches its updates by itself, with the command that makes it do so.
    Managed([&'static str; 3]),
    /// `cargo install`, with the arguments that name the source. Cargo is never run for the user,
    /// because it builds for minutes.
    Cargo {
        source: Vec<String>,
    },
    /// The npm package. The prefix is that of a global installation by npm itself.
    Npm {
        prefix: Option<PathBuf>,
    },
    Deb,
    Manual,
}

impl Installation {
    pub(crate) fn find(env: &Environment) -> Result<Self, Refusal> {
        let real = |path: PathBuf| {
            // Linux appends " (deleted)" to the path once the file has been replaced.
            let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
            replaced.map_or(&*path, Path::new).canonicalize()
        };
        let path = std::env::current_exe().and_then(real).map_err(|cause| {
            failed(format!("cannot find biu's own binary: {cause}. Start biu again."))
        })?;
        Ok(Self { method: Method::of(&path, env), path })
    }

    pub(crate) fn method(&self) -> &'static str {
        match self.method {
            Method::Managed([program, ..]) => program,
            Method::Cargo { .. } => "cargo",
            Method::Npm { .. } => "npm",
            Method::Deb => "deb",
            Method::Manual => "manual",
        }
    }

    pub(super) fn command(&self) -> String {
        match &self.method {
            Method::Managed(command) => quoted(command),
            Method::Cargo { source } => {
                let mut words = vec!["cargo", "install", "--locked"];
                words.extend(source.iter().map(String::as_str));
                let is_local = words.contains(&"--path");
                quoted(&words) + if is_local { " in an up-to-date copy of the source" } else { "" }
            }
            Method::Npm { .. } | Method::Deb | Method::Manual => "`biu upgrade`".to_owned(),
        }
    }

    pub(crate) fn facts(&self, env: &Environment) -> [(&'static str, String); 7] {
        let build = env.build();
        [
            ("Version", build.version.to_owned()),
            ("Commit", build.commit.to_owned()),
            ("Built", build.date.to_owned()),
            ("Platform", platform()),
            ("Binary", self.path.display().to_string()),
            ("Install method", self.method().to_owned()),
            ("Update with", self.command()),
        ]
    }
}

impl Method {
    fn of(binary: &Path, env: &Environment) -> Self {
        let folder = binary.parent().unwrap_or(binary);
        if folder.iter().any(|part| part == "node_modules") {
            return Self::Npm { prefix: root_of(binary, "lib/node_modules/biu/bin/biu") };
        }
        // A binary that was put near a manager's files by hand is not that manager's.
        let is_package_in =
            |name| folder.ancestors().any(|it| it.ends_with(Path::new(name).join("biu")));
        if is_package_in("Cellar") {
            return Self::Managed(["brew", "upgrade", "biu"]);
        }
        if is_package_in("snap") {
            return Self::Managed(["snap", "refresh", "biu"]);
        }
        let dpkg_root = root_of(binary, "usr/bin/biu");
        if dpkg_root.is_some_and(|root| root.join("var/lib/dpkg/info/biu.list").exists()) {
            return Self::Deb;
        }
        match folder.parent() {
            Some(root) if folder.ends_with("bin") => Self::of_cargo(root, env),
            _ => Self::Manual,
        }
    }

    fn of_cargo(root: &Path, env: &Environment) -> Self {
        let is_root = |name| {
            env.var(name).and_then(|path| Path::new(path).canonicalize().ok()).as_deref()
                == Some(root)
        };
        // `cargo install` leaves this list beside the bin folder, with lines such as
        // `"biu 0.2.0 (git+https://example.com/biu?branch=main#1a2b3c)" = ["biu"]`.
        let list = read_text(&root.join(".crates.toml")).unwrap_or_default();
        let listed = list.lines().find(|line| line.starts_with("\"biu "));
        let is_cargo = root.ends_with(".cargo")
            || ["CARGO_HOME", "CARGO_INSTALL_ROOT"].into_iter().any(is_root)
            || listed.is_some();
        if !is_cargo {
            return Self::Manual;
        }
        let mut source =
            listed.and_then(git_arguments).unwrap_or(vec!["--path".to_owned(), ".".to_owned()]);
        if !root.ends_with(".cargo") {
            source.extend(["--root".to_owned(), root.display().to_string()]);
        }
        Self::Cargo { source }
    }
}

/// Returns the folder from which `ending` leads to `binary`.
fn root_of(binary: &Path, ending: &str) -> Option<PathBuf> {
    if !binary.ends_with(ending) {
        return None;
    }
    binary.ancestors().nth(Path::new(ending).iter().count()).map(Path::to_owned)
}

/// Returns the arguments that install the newest commit of the repository in a line of Cargo's list.
fn git_arguments(line: &str) -> Option<Vec<String>> {
    let mut url = Url::parse(line.split_once("(git+")?.1.rsplit_once(")\"")?.0).ok()?;
    let branch = url.query_pairs().find(|(key, _)| key == "branch").map(|(_, it)| it.into_owned());
    url.set_query(None);
    url.set_fragment(None);
    // The command is printed, and may end up in a bug report.
    let _ = url.set_password(None);
    if url.scheme().starts_with("http") {
        let _ = url.set_username("");
    }
    let mut arguments = vec!["--git".to_owned(), url.to_string()];
    if let Some(branch) = branch {
        arguments.extend(["--branch".to_owned(), branch]);
    }
    arguments.push("biu".to_owned());
    Some(arguments)
}

/// Writes a command so that the user can paste it into a shell.
pub(super) fn quoted(words: &[&str]) -> String {
    format!("`{}`", shlex::try_join(words.iter().copied()).unwrap_or_default())
}
