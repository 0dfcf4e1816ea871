//! Finds the plugins and the marketplaces that Claude Code has installed. biu only reads them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::marketplace::Marketplace;
use crate::extensions::SearchScope;
use crate::extensions::text::{is_there, read_json, skipped};
use crate::system::{Environment, one_or_many};

/// Returns the folder of each plugin that is enabled here, with its entry in its marketplace.
pub(super) fn enabled_plugins(
    scope: &SearchScope,
    notices: &mut Vec<String>,
) -> Vec<(PathBuf, Value)> {
    let enabled: Vec<_> = scope.claudes_plugins.iter().filter(|(_, is_on)| **is_on).collect();
    let file = scope.env.claude_dir().join("plugins/installed_plugins.json");
    if enabled.is_empty() || !is_there(&file) {
        return Vec::new();
    }
    let installed = read_json(&file).unwrap_or_else(|cause| {
        notices.push(skipped(&file, &cause));
        Value::Null
    });
    let is_for_here = |copy: &&Value| {
        copy["projectPath"].as_str().is_none_or(|project| scope.env.project().starts_with(project))
    };
    let mut plugins = Vec::new();
    for (id, _) in enabled {
        let copies = one_or_many(&installed["plugins"][id]).iter().filter(is_for_here);
        // A copy for this project comes before the user's.
        let copy = copies.max_by_key(|copy| copy["projectPath"].is_string());
        let Some(folder) = copy.and_then(|copy| copy["installPath"].as_str()).map(Path::new) else {
            continue;
        };
        let (name, marketplace) = id.split_once('@').unwrap_or((id, ""));
        if !folder.is_absolute() || !folder.is_dir() {
            notices.push(skipped(folder, &format!("Claude Code's plugin {id} is no longer there")));
            continue;
        }
        // A marketplace may list thousands, so it is read only for a plugin that does not describe itself.
        let needs_entry = !is_there(&folder.join(".claude-plugin/plugin.json"));
        let listing = needs_entry
            .then(|| Marketplace::read(&marketplace_folder(marketplace, scope.env)?).ok());
        let entry = listing.flatten().and_then(|listing| listing.entry(name).cloned());
        plugins.push((folder.to_owned(), entry.unwrap_or_else(|| json!({"name": name}))));
    }
    plugins
}

/// Returns the names of Claude Code's marketplaces, each with the folder of its copy.
pub(super) fn marketplaces(env: &Environment) -> Vec<(String, PathBuf)> {
    let known =
        read_json(&env.claude_dir().join("plugins/known_marketplaces.json")).unwrap_or_default();
    let entries = known.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, it)| Some((name.clone(), it["installLocation"].as_str()?.into())))
        .collect()
}

pub(super) fn marketplace_folder(name: &str, env: &Environment) -> Option<PathBuf> {
    marketplaces(env).into_iter().find(|(own, _)| own == name).map(|(_, folder)| folder)
}
