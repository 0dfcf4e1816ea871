//! Turns a plugin's hooks into hook settings, with the plugin's folders filled in.

use std::path::PathBuf;

use serde_json::Value;

use super::Plugin;
use crate::config::rules::RuleSource;
use crate::config::settings::HookSetting;
use crate::extensions::shell_script::ScriptBuilder;

impl Plugin {
    pub(in crate::extensions) fn hook_settings(&self) -> Vec<HookSetting> {
        let mut settings = Vec::new();
        for section in &self.hooks {
            for (event, groups) in section.entries().filter(|(key, _)| *key != "description") {
                let mut groups = groups.clone();
                fill_in_folders(&mut groups, &self.variables);
                let file = section.file.display().to_string();
                let source = RuleSource { file, folder: None, dialect: self.dialect };
                let plugin_variables = self.variables.clone();
                settings.push(HookSetting {
                    event: event.clone(),
                    groups,
                    source,
                    plugin_variables,
                });
            }
        }
        settings
    }
}

/// Fills in the plugin's folders in each hook command within `value`.
fn fill_in_folders(value: &mut Value, variables: &[(&str, PathBuf)]) {
    match value {
        Value::Array(items) => {
            for item in items {
                fill_in_folders(item, variables);
            }
        }
        Value::Object(fields) => {
            let is_powershell = fields.get("shell").is_some_and(|shell| shell == "pwsh");
            // A command with `args` is no script, and its placeholders are filled in when it is read.
            if fields.get("args").is_none_or(Value::is_null)
                && let Some(Value::String(command)) = fields.get_mut("command")
            {
                *command = if is_powershell {
                    for_pwsh(command, variables)
                } else {
                    for_sh(command, variables)
                };
            }
            if let Some(hooks) = fields.get_mut("hooks") {
                fill_in_folders(hooks, variables);
            }
        }
        _ => {}
    }
}

/// Fills in the folders so that each is one word, whether or not the command has quotes around it.
fn for_sh(command: &str, variables: &[(&str, PathBuf)]) -> String {
    let mut script = ScriptBuilder::default();
    let mut done = 0;
    for (at, _) in command.match_indices("${") {
        for (name, folder) in variables {
            let placeholder = format!("${{{name}}}");
            if command[at..].starts_with(&placeholder) {
                script.push_code(&command[done..at]);
                script.push_value(&folder.to_string_lossy());
                done = at + placeholder.len();
            }
        }
    }
    script.push_code(&command[done..]);
    script.finish()
}

/// PowerShell has its own way to name an environment variable.
fn for_pwsh(command: &str, variables: &[(&str, PathBuf)]) -> String {
    let mut command = command.to_owned();
    for (name, _) in variables {
        command = command.replace(&format!("${{{name}}}"), &format!("${{env:{name}}}"));
    }
    command
}
