//! Handles plugins: folders that bundle commands, agents, skills, styles, hooks and MCP servers.
//! [`discover`] finds them, and `manifest` reads each one.

mod claude_code;
mod copy;
mod hooks;
mod install;
mod manifest;
mod marketplace;
mod report;
mod source;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::PathBuf;

pub(crate) use install::{install, uninstall};
pub(crate) use marketplace::{add_marketplace, list_marketplaces, remove_marketplace};
pub(crate) use report::{list, show, validate};
use serde_json::Value;

use super::SearchScope;
use super::discovery::Place;
use super::text::{skipped, visible_entries};
use crate::config::FileDialect;
use crate::system::Environment;

/// The variables that name a plugin's own folder, and the one in which it keeps what must outlast an update.
const ROOT_VARIABLES: [&str; 2] = ["BIU_PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT"];
pub(crate) const DATA_VARIABLE: &str = "CLAUDE_PLUGIN_DATA";

#[derive(Debug, Clone)]
pub(crate) struct Plugin {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) description: String,
    pub(crate) folder: PathBuf,
    pub(crate) state: PluginState,
    /// The variables that name its folders.
    pub(super) variables: Vec<(&'static str, PathBuf)>,
    dialect: FileDialect,
    /// Where the plugin keeps its commands, agents, skills and styles.
    pub(super) places: Vec<Place>,
    pub(super) servers: Vec<Section>,
    /// A notice for each file of hooks or servers that is broken. The rest of the plugin still
    /// works.
    pub(super) problems: Vec<String>,
    hooks: Vec<Section>,
    /// The author, the licence and the like, each with its key in the manifest.
    about: Vec<(&'static str, String)>,
    /// The manifest's keys and the plugin's files that only Claude Code can use.
    pub(crate) unsupported: Vec<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PluginState {
    Enabled,
    Disabled,
    AwaitingTrust,
}

/// A plugin's hooks or MCP servers, as one file declares them.
#[derive(Debug, Clone)]
pub(super) struct Section {
    pub(super) file: PathBuf,
    /// A JSON object, which holds hooks by event or servers by name.
    pub(super) map: Value,
}

impl fmt::Display for PluginState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Enabled => "enabled",
            Self::Disabled => "disabled",
            Self::AwaitingTrust => "untrusted",
        })
    }
}

impl Section {
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.map.as_object().into_iter().flatten()
    }
}

fn users_folder(env: &Environment) -> PathBuf {
    env.settings_dir().join("plugins")
}

/// Finds the user's plugins, then the project's, then those in Claude Code's folder. Of two with
/// the same name the first is kept, unless it waits for trust.
pub(super) fn discover(scope: &SearchScope, notices: &mut Vec<String>) -> Vec<Plugin> {
    let env = scope.env;
    let mut plugins = Vec::<Plugin>::new();
    // Each folder of plugins comes with whether it is trusted.
    let mut plugins_dirs = vec![(users_folder(env), true)];
    if !scope.is_home(env.project()) {
        for folder in env.project_folders().into_iter().rev() {
            plugins_dirs.push((folder.join(".biumind/plugins"), scope.trusts(folder)));
        }
    }
    plugins_dirs.push((env.claude_dir().join("plugins"), true));
    let mut candidates = Vec::new();
    for (plugins_dir, is_trusted) in plugins_dirs {
        let folders = match visible_entries(&plugins_dir) {
            Ok(folders) => folders,
            Err(cause) => {
                notices.push(skipped(&plugins_dir, &cause));
                continue;
            }
        };
        candidates.extend(folders.into_iter().map(|folder| (folder, Value::Null, is_trusted)));
    }
    let installed = claude_code::enabled_plugins(scope, notices);
    candidates.extend(installed.into_iter().map(|(folder, entry)| (folder, entry, true)));
    for (folder, entry, is_trusted) in candidates {
        let is_inside =
            |real: PathBuf| real.starts_with(env.root()) || scope.is_in_working_directories(&real);
        let read = if is_trusted || folder.canonicalize().is_ok_and(is_inside) {
            manifest::read(&folder, &entry, env)
        } else {
            Err("it leads out of a project that is not trusted".to_owned())
        };
        let mut plugin = match read {
            Ok(Some(plugin)) => plugin,
            Ok(None) => continue,
            Err(cause) => {
                notices.push(skipped(&folder, &cause));
                continue;
            }
        };
        let mut active = plugins.iter().filter(|it| it.state != PluginState::AwaitingTrust);
        if let Some(first) = active.find(|first| first.name == plugin.name) {
            // It is usual to have a plugin in both agents.
            if entry.is_null() {
                let cause = format!("{} is the plugin {} too", first.folder.display(), first.name);
                notices.push(skipped(&folder, &cause));
            }
            continue;
        }
        if scope.disabled_plugins.contains(&plugin.name) {
            plugin.state = PluginState::Disabled;
        } else if !is_trusted {
            plugin.state = PluginState::AwaitingTrust;
        }
        plugins.push(plugin);
    }
    plugins
}
