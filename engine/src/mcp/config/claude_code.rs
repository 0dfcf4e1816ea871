//! Reads the servers that the user has added to Claude Code, which it keeps in its state file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use biu_events::JsonObject;
use serde::Deserialize;

use super::{Entries, is_absent, read};
use crate::system::Environment;

/// The file also holds the history of each project.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Servers {
    /// Those for this project alone.
    pub(super) local: Entries,
    pub(super) everywhere: Entries,
    /// The names of those that are turned off in this project.
    pub(super) disabled: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope {
    mcp_servers: Option<JsonObject>,
    disabled_mcp_servers: Option<Vec<String>>,
    disabled_mcpjson_servers: Option<Vec<String>>,
    projects: Option<HashMap<PathBuf, Scope>>,
}

impl Servers {
    pub(super) fn read(file: &Path, env: &Environment) -> Result<Self, String> {
        let text = match read(file, MAX_BYTES) {
            Err(cause) if is_absent(&cause) => return Ok(Self::default()),
            text => text.map_err(|cause| cause.to_string())?,
        };
        // The error's own text may quote a value, which may be a secret.
        let state: Scope = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| format!("it is damaged at line {}", cause.line()))?;
        let entries = |servers: Option<JsonObject>| {
            servers.into_iter().flatten().map(|(name, entry)| (Some(name), entry))
        };
        let mut servers =
            Self { everywhere: entries(state.mcp_servers).collect(), ..Self::default() };
        let mut projects = state.projects.unwrap_or_default();
        for project in
            env.project_folders().into_iter().rev().filter_map(|folder| projects.remove(folder))
        {
            servers.local.extend(entries(project.mcp_servers));
            let lists = [project.disabled_mcp_servers, project.disabled_mcpjson_servers];
            servers.disabled.extend(lists.into_iter().flatten().flatten());
        }
        Ok(servers)
    }
}
