//! Reads what a plugin's folder holds, from its manifest or, without one, from its layout.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{DATA_VARIABLE, Plugin, PluginState, ROOT_VARIABLES, Section};
use crate::config::FileDialect;
use crate::extensions::Source;
use crate::extensions::discovery::{ExtensionKind, Place, SKILL_FILE};
use crate::extensions::text::{file_name, is_there, read_json, skipped, summary};
use crate::system::{Environment, one_or_many};

const MANIFESTS: [(&str, FileDialect); 2] =
    [(".claude-plugin/plugin.json", FileDialect::ClaudeCode), ("plugin.json", FileDialect::Biu)];
/// Each kind of extension that a plugin can hold, with the manifest's key for its path: first biu's
/// key, then Claude Code's.
const KINDS: [(ExtensionKind, &str, &str); 4] = [
    (ExtensionKind::Command, "commandsPath", "commands"),
    (ExtensionKind::Agent, "agentsPath", "agents"),
    (ExtensionKind::Skill, "skillsPath", "skills"),
    (ExtensionKind::Style, "outputStylesPath", "outputStyles"),
];
const ABOUT_KEYS: [&str; 5] = ["author", "homepage", "repository", "license", "keywords"];
const UNSUPPORTED_KEYS: [&str; 7] =
    ["lspServers", "monitors", "themes", "userConfig", "channels", "dependencies", "experimental"];
const UNSUPPORTED_FILES: [&str; 6] =
    [".lsp.json", "bin", "monitors", "themes", "workflows", "settings.json"];

struct Manifest<'a> {
    folder: &'a Path,
    file: PathBuf,
    json: Value,
    dialect: FileDialect,
    env: &'a Environment,
}

/// Reads the plugin in `folder`. `entry` is what a marketplace says of it, or null. Returns `None` if the folder
/// is not a plugin at all.
pub(super) fn read(
    folder: &Path,
    entry: &Value,
    env: &Environment,
) -> Result<Option<Plugin>, String> {
    let Some((file, dialect)) = MANIFESTS.into_iter().find(|(it, _)| is_there(&folder.join(it)))
    else {
        let mut parts = KINDS.iter().map(|(kind, ..)| kind.folder()).chain(["hooks"]);
        if entry.is_null() && !parts.any(|part| folder.join(part).is_dir()) {
            return Ok(None);
        }
        let json =
            if entry.is_null() { json!({ "name": file_name(folder) }) } else { of_entry(entry) };
        let dialect = FileDialect::ClaudeCode;
        return Manifest { folder, file: folder.to_owned(), json, dialect, env }.plugin().map(Some);
    };
    let plugin = read_json(&folder.join(file)).and_then(|json| {
        check_name(json["name"].as_str().ok_or("it has no name")?)?;
        Manifest { folder, file: folder.join(file), json, dialect, env }.plugin()
    });
    plugin.map(Some).map_err(|cause| format!("{file}: {cause}"))
}

/// Returns the manifest that a marketplace's entry stands for.
pub(super) fn of_entry(entry: &Value) -> Value {
    let mut manifest = entry.as_object().cloned().unwrap_or_default();
    // Plugins that share the marketplace's top folder each have only the skills that they list.
    let is_at_top =
        entry["source"].as_str().is_some_and(|path| path.trim_matches(['.', '/']).is_empty());
    if is_at_top && let Some(skills) = manifest.remove("skills") {
        manifest.insert("skillsPath".to_owned(), skills);
    }
    manifest.retain(|key, _| key != "source" && key != "strict");
    manifest.into()
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_valid = (1..=64).contains(&name.len())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        && name.trim_matches('-') == name;
    if is_valid {
        return Ok(());
    }
    Err(format!("the name {:?} is not 1 to 64 of a-z, 0-9 and inner hyphens", summary(name, 80)))
}

impl Manifest<'_> {
    fn plugin(&self) -> Result<Plugin, String> {
        let name = self.text("name").unwrap_or_default();
        let mut variables = ROOT_VARIABLES.map(|it| (it, self.folder.to_owned())).to_vec();
        variables.push((
            DATA_VARIABLE,
            self.env.settings_dir().join("plugin-data").join(name.replace('/', "-")),
        ));
        let mut problems = Vec::new();
        let mut places = Vec::new();
        for (kind, own_key, claude_key) in KINDS {
            places.extend(self.paths(kind, own_key, claude_key)?.into_iter().map(|path| Place {
                kind,
                path,
                source: Source::Plugin(name.clone()),
                syntax: self.dialect.into(),
                plugin_variables: variables.clone(),
            }));
        }
        let keys = UNSUPPORTED_KEYS.into_iter().filter(|key| !self.json[key].is_null());
        let keys = keys.chain(self.json["commands"].is_object().then_some("commands as an object"));
        let files = UNSUPPORTED_FILES.into_iter().filter(|file| is_there(&self.folder.join(file)));
        Ok(Plugin {
            name,
            version: self.text("version").unwrap_or_else(|| "0.0.0".to_owned()),
            description: self.text("description").unwrap_or_default(),
            folder: self.folder.to_owned(),
            state: PluginState::Enabled,
            variables,
            dialect: self.dialect,
            places,
            hooks: self.sections("hooks", "hooks/hooks.json", &mut problems)?,
            servers: self.sections("mcpServers", ".mcp.json", &mut problems)?,
            problems,
            about: ABOUT_KEYS.into_iter().flat_map(|key| Some((key, self.text(key)?))).collect(),
            unsupported: keys.chain(files).collect(),
        })
    }

    fn text(&self, key: &str) -> Option<String> {
        Some(summary(&in_words(&self.json[key]), 2000)).filter(|text| !text.is_empty())
    }

    /// Returns the places where the plugin keeps extensions of one kind.
    fn paths(
        &self,
        kind: ExtensionKind,
        own_key: &str,
        claude_key: &str,
    ) -> Result<Vec<PathBuf>, String> {
        let listed = |key| -> Result<Vec<_>, _> {
            one_or_many(&self.json[key]).iter().map(|path| self.inside(key, path)).collect()
        };
        let own = listed(own_key)?;
        // Claude Code also takes an object that defines each command. The rest of such a plugin still works.
        let is_defined_here = kind == ExtensionKind::Command && self.json[claude_key].is_object();
        let claudes = if is_defined_here { Vec::new() } else { listed(claude_key)? };
        let usual = self.folder.join(kind.folder());
        let mut paths = match kind {
            _ if !own.is_empty() => own,
            // A plugin can be one skill, with no folder around it.
            ExtensionKind::Skill
                if !is_there(&usual) && is_there(&self.folder.join(SKILL_FILE)) =>
            {
                vec![self.folder.to_owned()]
            }
            // In Claude Code, listed skills add to the usual folder. For other kinds, a list
            // replaces it.
            _ if kind == ExtensionKind::Skill || claudes.is_empty() => vec![usual],
            _ => Vec::new(),
        };
        for path in claudes {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    /// Resolves a path that the manifest gives under `key`. It must exist and stay inside the
    /// plugin.
    fn inside(&self, key: &str, written: &Value) -> Result<PathBuf, String> {
        let written = written.as_str().ok_or_else(|| format!("{key} must hold paths"))?;
        let path: PathBuf = self.folder.join(written).components().collect();
        let flaw = match (path.canonicalize(), self.folder.canonicalize()) {
            _ if written.starts_with('/') => "is not relative",
            (Ok(real), Ok(root)) if real.starts_with(&root) => return Ok(path),
            (Ok(_), _) => "leads out of the plugin",
            (Err(_), _) => "does not exist",
        };
        Err(format!("{key} names {written:?}, which {flaw}"))
    }

    /// Reads the hooks or the servers under the manifest's `key`, which holds maps or the paths of
    /// files that hold maps. A broken file is noted in `problems`, while a broken manifest is an
    /// error.
    fn sections(
        &self,
        key: &str,
        usual_file: &str,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Section>, String> {
        let mut sections = Vec::new();
        let mut files = Vec::new();
        let declared = one_or_many(&self.json[key]);
        for entry in declared {
            match entry {
                Value::Object(_) => sections.push(section(&self.file, entry, key)?),
                path => files.push(self.inside(key, path)?),
            }
        }
        // Claude Code merges the usual file with what the manifest declares.
        let usual = self.folder.join(usual_file);
        let is_wanted = declared.is_empty() || self.dialect == FileDialect::ClaudeCode;
        if is_wanted && is_there(&usual) && !files.contains(&usual) {
            files.push(usual);
        }
        for file in files {
            match read_json(&file).and_then(|json| section(&file, &json, key)) {
                Ok(section) => sections.push(section),
                Err(cause) => problems.push(skipped(&file, &cause)),
            }
        }
        Ok(sections)
    }
}

/// Takes the map under `key` in `json`, or else `json` itself as the map.
fn section(file: &Path, json: &Value, key: &str) -> Result<Section, String> {
    match json.get(key).unwrap_or(json) {
        map @ Value::Object(_) => Ok(Section { file: file.to_owned(), map: map.clone() }),
        _ => Err(format!("{key} must be an object")),
    }
}

/// Flattens a JSON value to text, with commas between the values of an array or an object.
fn in_words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(in_words).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields.values().map(in_words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
