//! Lists the settings files that apply to a project.

use std::path::PathBuf;

use super::layer::Layer;
use super::{claude_code, layer};
use crate::config::FileDialect;
use crate::config::rules::RuleSource;
use crate::system::Environment;

const LOCAL_FILE: &str = "settings.local.json";
const SHARED_FILE: &str = "settings.json";

/// One file of settings, which need not exist.
#[derive(Clone)]
pub(crate) struct SettingsFile {
    pub(crate) path: PathBuf,
    /// The project folder that the file belongs to, or `None` if it is the user's own.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) dialect: FileDialect,
}

impl SettingsFile {
    /// Returns all files, weakest first: Claude Code's and then biu's, each from the user's own down to
    /// the local one of the folder that biu was started in.
    pub(crate) fn all(env: &Environment) -> Vec<Self> {
        let real_home = env.home().canonicalize().ok();
        let mut files = Vec::new();
        for (dialect, home, name) in [
            (FileDialect::ClaudeCode, env.claude_dir(), ".claude"),
            (FileDialect::Biu, env.settings_dir(), ".biumind"),
        ] {
            files.push(Self { path: home.join(SHARED_FILE), folder: None, dialect });
            for folder in env.project_folders() {
                let in_folder = |file: &str| Self {
                    path: folder.join(name).join(file),
                    folder: Some(folder.to_owned()),
                    dialect,
                };
                // In the home folder, the project's file is the user's.
                if real_home.as_deref() != Some(folder) {
                    files.push(in_folder(SHARED_FILE));
                }
                files.push(in_folder(LOCAL_FILE));
            }
        }
        files
    }

    /// Returns a file of the user's own, in biu's dialect.
    pub(crate) fn of_user(path: PathBuf) -> Self {
        Self { path, folder: None, dialect: FileDialect::Biu }
    }

    /// Parses the file's text. What biu cannot use of it is listed in the layer's `problems`.
    pub(super) fn parse(&self, text: &str) -> Result<Layer, String> {
        match self.dialect {
            FileDialect::Biu => Layer::parse(text, &self.path),
            FileDialect::ClaudeCode => {
                Ok(claude_code::layer(layer::parse(text, &self.path)?, self))
            }
        }
    }

    pub(super) fn rule_source(&self) -> RuleSource {
        RuleSource {
            file: self.path.display().to_string(),
            folder: self.folder.clone(),
            dialect: self.dialect,
        }
    }
}

pub(crate) fn users_file(env: &Environment) -> PathBuf {
    env.settings_dir().join(SHARED_FILE)
}

pub(super) fn local_file(env: &Environment) -> PathBuf {
    env.project().join(".biumind").join(LOCAL_FILE)
}
