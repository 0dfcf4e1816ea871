//! Turns one of Claude Code's settings files into a layer.
//!
//! Such a file is full of keys that mean nothing to biu, and only the doctor lists those. A key that
//! restricts is either applied or named at the start, because its writer counts on it.

use std::path::Path;

use biu_events::{JsonObject, PermissionMode};
use serde_json::Value;

use super::SettingsFile;
use super::layer::{Entries, Layer, Permissions, Sandbox};
use crate::config::FileDialect;
use crate::config::rules::RuleText;
use crate::system::{is_listed, nearest, one_or_many};

/// The keys that restrict Claude Code in a way that biu cannot apply, as JSON pointers.
const UNAPPLIED_KEYS: [&str; 15] = [
    "/allowManagedHooksOnly",
    "/allowManagedMcpServersOnly",
    "/allowManagedPermissionRulesOnly",
    "/allowedMcpServers",
    "/availableModels",
    "/blockedMarketplaces",
    "/deniedMcpServers",
    "/deniedTools",
    "/disableBypassPermissionsMode",
    "/disableSkillShellExecution",
    "/disallowedTools",
    "/ignorePatterns",
    "/permissions/disableBypassPermissionsMode",
    "/sandbox/credentials",
    "/strictKnownMarketplaces",
];
/// Trust takes the place of the two keys that approve a project's servers.
const USED_KEYS: &str = "$schema claudeMdExcludes disableAllHooks disabledMcpjsonServers enableAllProjectMcpServers \
    enabledMcpjsonServers enabledPlugins hooks permissions permissions.allow permissions.ask permissions.deny";
const USED_IN_PROJECTS: &str =
    "env permissions.additionalDirectories permissions.defaultMode sandbox";
/// Variables with these starts choose a model, a key or an endpoint, or steer Claude Code or biu itself.
const OWN_VARIABLES: [&str; 7] =
    ["ANTHROPIC_", "BIU", "CLAUDE_", "DEEPSEEK_", "GEMINI_", "OPENAI_", "OPENROUTER_"];

pub(super) fn layer(written: JsonObject, file: &SettingsFile) -> Layer {
    let written = Value::Object(written);
    let mut layer = Layer::default();
    let mut permissions = Permissions::default();
    name_what_is_not_applied(&written, &mut layer.problems);
    permissions.deny = Some(rules(&written["permissions"]["deny"], &mut layer.problems));
    permissions.ask = Some(rules(&written["permissions"]["ask"], &mut layer.problems));
    // Claude Code saves whole commands as allow rules, and some do not parse. That loosens nothing.
    let mut allowed = one_or_many(&written["permissions"]["allow"]).to_vec();
    allowed.retain(|rule| rule.as_str().is_some_and(|text| text.parse::<RuleText>().is_ok()));
    // biu reads ordinary files unasked, so this rule would only be consent to read secret ones.
    allowed.retain(|rule| !["Read", "Grep"].iter().any(|tool| rule == tool));
    permissions.allow = Some(allowed);
    layer.disables_hooks = written["disableAllHooks"].as_bool();
    layer.disabled_servers = texts(&written["disabledMcpjsonServers"]).unwrap_or_default();
    for (plugin, is_on) in written["enabledPlugins"].as_object().into_iter().flatten() {
        layer.claudes_plugins.push((plugin.clone(), *is_on == true));
    }
    match &written["hooks"] {
        Value::Object(hooks) => layer.hooks = Some(Entries(hooks.clone().into_iter().collect())),
        Value::Null => {}
        _ => layer.problems.push("hooks is not an object, so no hook of this file runs".to_owned()),
    }
    let has_sandbox = written["sandbox"]["enabled"] == true
        || written["sandbox"]["network"]["deniedDomains"][0].is_string();
    layer.excludes = texts(&written["claudeMdExcludes"]);
    // The user's own file gives only the above. The rest of it was chosen for Claude Code.
    if let Some(folder) = &file.folder {
        permissions.default_mode =
            mode(&written["permissions"]["defaultMode"], &mut layer.problems);
        permissions.additional_directories =
            texts(&written["permissions"]["additionalDirectories"]);
        layer.sandbox = has_sandbox.then(|| sandbox(&written["sandbox"], folder));
        let mut variables = written["env"].as_object().cloned().unwrap_or_default();
        // Nothing expands it, so every program would be missing.
        if variables.get("PATH").and_then(Value::as_str).is_some_and(|path| path.contains('$')) {
            variables.remove("PATH");
            layer
                .problems
                .push("env.PATH is ignored, because biu expands no variable in it".to_owned());
        }
        variables.retain(|name, _| !is_own_variable(name));
        layer.env = Some(variables.into_iter().collect());
    } else if has_sandbox {
        let problem = "biu does not apply sandbox from this file. Turn it on in biu's own settings";
        layer.problems.push(problem.to_owned());
    }
    layer.permissions = Some(permissions);
    layer
}

/// Returns the keys that biu does not use, if `file` is one of Claude Code's.
pub(crate) fn unused_keys(file: &SettingsFile) -> Vec<String> {
    let written = super::layer::read(&file.path)
        .and_then(|text| super::layer::parse::<JsonObject>(&text, &file.path));
    let Some(written) = written.ok().filter(|_| file.dialect == FileDialect::ClaudeCode) else {
        return Vec::new();
    };
    let of_permissions =
        written.get("permissions").and_then(Value::as_object).into_iter().flatten();
    let mut keys: Vec<_> = written.keys().cloned().collect();
    keys.extend(of_permissions.map(|(key, _)| format!("permissions.{key}")));
    let is_used = |key: &String| {
        is_listed(USED_KEYS, key) || (file.folder.is_some() && is_listed(USED_IN_PROJECTS, key))
    };
    keys.retain(|key| !is_used(key));
    if file.folder.is_some() {
        let names =
            written.get("env").and_then(Value::as_object).into_iter().flat_map(JsonObject::keys);
        keys.extend(names.filter(|name| is_own_variable(name)).map(|name| format!("env.{name}")));
    }
    keys
}

fn is_own_variable(name: &str) -> bool {
    OWN_VARIABLES.iter().any(|start| name.starts_with(start))
}

fn name_what_is_not_applied(written: &Value, problems: &mut Vec<String>) {
    for pointer in UNAPPLIED_KEYS {
        let restricts = match written.pointer(pointer) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            // An empty list of what is denied restricts nothing, unlike one of what is allowed.
            Some(Value::Array(items)) => !items.is_empty() || pointer.starts_with("/allowed"),
            Some(_) => true,
        };
        if restricts {
            problems.push(format!("biu cannot apply {}", pointer[1..].replace('/', ".")));
        }
    }
    if written["sandbox"]["enabled"] == true
        && written["sandbox"]["allowUnsandboxedCommands"] == false
    {
        let problem =
            "biu cannot apply sandbox.allowUnsandboxedCommands, and asks about such a command";
        problems.push(problem.to_owned());
    }
    if !matches!(written["permissions"], Value::Object(_) | Value::Null) {
        problems.push("permissions is not an object, so no rule of this file holds".to_owned());
    }
    for (prefix, object, guards) in [
        ("", written, ["permissions", "hooks"]),
        ("permissions.", &written["permissions"], ["deny", "ask"]),
    ] {
        for key in object.as_object().into_iter().flat_map(JsonObject::keys) {
            if prefix.is_empty() && (key == "deny" || key == "ask") {
                problems.push(format!("{key} is ignored. Did you mean permissions.{key}?"));
            } else if prefix.is_empty() && key.ends_with("ToolUse") {
                problems.push(format!("{key} is ignored. Did you mean hooks.{key}?"));
            } else if !prefix.is_empty() && key.starts_with("block") && object[key] != false {
                problems.push(format!("biu cannot apply {prefix}{key}"));
            } else if let Some(meant) = nearest(key, guards)
                && meant != key
                && key.len() <= meant.len() + "list".len()
            {
                problems.push(format!("{prefix}{key} is ignored. Did you mean {prefix}{meant}?"));
            }
        }
    }
}

/// Parses deny or ask rules. Claude Code skips a malformed one and starts, so biu does too.
fn rules(list: &Value, problems: &mut Vec<String>) -> Vec<RuleText> {
    let mut rules = Vec::new();
    for rule in one_or_many(list) {
        match rule.as_str().map(str::parse) {
            Some(Ok(rule)) => rules.push(rule),
            Some(Err(problem)) => problems.push(format!("{problem}, so it is skipped")),
            None => problems.push(format!("the rule {rule} is not a string, so it is skipped")),
        }
    }
    rules
}

fn mode(written: &Value, problems: &mut Vec<String>) -> Option<String> {
    let mode: PermissionMode = written.as_str()?.parse().ok()?;
    if mode == PermissionMode::BypassPermissions {
        problems.push("biu takes bypassPermissions only from its own settings".to_owned());
        return None;
    }
    Some(mode.name().to_owned())
}

fn sandbox(written: &Value, folder: &Path) -> Sandbox {
    let paths = |key: &str| {
        let mut paths = texts(&written["filesystem"][key])?;
        for path in paths.iter_mut().filter(|path| !path.starts_with(['~', '$'])) {
            *path = folder.join(&*path).display().to_string();
        }
        Some(paths)
    };
    let mut sandbox = Sandbox::default();
    sandbox.enabled = Some(true);
    sandbox.fs_read_deny = paths("denyRead");
    sandbox.fs_read_allow_within_deny = paths("allowRead");
    sandbox.fs_write_allow_extra = paths("allowWrite");
    sandbox.fs_write_deny_within_allow = paths("denyWrite");
    let network = sandbox.network.get_or_insert_default();
    network.allowed_domains = texts(&written["network"]["allowedDomains"]);
    network.denied_domains = texts(&written["network"]["deniedDomains"]);
    sandbox
}

fn texts(list: &Value) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect())
}
