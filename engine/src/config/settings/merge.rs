//! Merges the layers into one [`Settings`]. A layer that is not trusted can only add restrictions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use biu_events::PermissionMode;
use serde_json::Value;

use super::host_pattern::HostPattern;
use super::layer::{Layer, StatusLine};
use super::{RunSettings, SettingsFile, layer};
use crate::config::rules::{Rule, RuleEffect, RuleSource, RuleText, Rules};
use crate::config::{Config, FileDialect};
use crate::system::Environment;
use crate::system::paths::{expand, folder};

/// The settings in force, merged from `config.toml` and every `settings.json`.
#[derive(Default)]
pub(crate) struct Settings {
    /// Whether the folder that biu was started in is trusted.
    pub(crate) is_trusted: bool,
    /// Those of the project's folders that are trusted. Trust in a subfolder does not reach upwards.
    pub(crate) trusted_folders: Vec<PathBuf>,
    pub(crate) rules: Rules,
    pub(crate) mode: Option<PermissionMode>,
    pub(crate) directories: Vec<PathBuf>,
    /// The hooks of every layer, trusted or not. Trust is checked when a hook is about to run.
    pub(crate) hooks: Vec<HookSetting>,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) model: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// The variables with biu's credentials that children get all the same.
    pub(crate) passed_variables: Vec<String>,
    /// Patterns for the instruction files to skip.
    pub(crate) excludes: Vec<String>,
    pub(crate) disabled_plugins: Vec<String>,
    /// Whether each `plugin@marketplace` is enabled in Claude Code.
    pub(crate) claudes_plugins: BTreeMap<String, bool>,
    /// The servers of `.mcp.json` that the user has turned off in Claude Code.
    pub(crate) disabled_servers: Vec<String>,
    pub(crate) is_tracing_off: bool,
    /// The command that sets up a new worktree or copy.
    pub(crate) checkout_setup: Option<String>,
    /// The status-line script. It is always `None` in a folder that is not trusted.
    pub(crate) status_line: Option<StatusLine>,
    /// Describes the settings in the project's own files that are ignored until it is trusted.
    pub(crate) awaiting_trust: Vec<String>,
    /// Tells the user what was skipped, and why.
    pub(crate) notices: Vec<String>,
}

/// The hooks that one file sets for one event, as JSON that is not parsed yet.
#[derive(PartialEq)]
pub(crate) struct HookSetting {
    pub(crate) event: String,
    pub(crate) groups: Value,
    pub(crate) source: RuleSource,
    /// The variables that tell a plugin's hooks where its folders are.
    pub(crate) plugin_variables: Vec<(&'static str, PathBuf)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SandboxSettings {
    pub(crate) is_on: bool,
    /// A trusted layer, such as the user's own, turned the sandbox on, so the sandbox may replace
    /// permission prompts.
    pub(crate) spares_prompts: bool,
    pub(crate) read_deny: Vec<PathBuf>,
    pub(crate) read_allow: Vec<PathBuf>,
    pub(crate) write_allow: Vec<PathBuf>,
    pub(crate) write_deny: Vec<PathBuf>,
    pub(crate) allowed_hosts: Vec<HostPattern>,
    pub(crate) denied_hosts: Vec<HostPattern>,
}

/// Adds one file to the settings.
pub(super) struct Merge<'a> {
    settings: &'a mut Settings,
    env: &'a Environment,
    source: RuleSource,
}

impl<'a> Merge<'a> {
    pub(super) fn new(
        settings: &'a mut Settings,
        file: &SettingsFile,
        env: &'a Environment,
    ) -> Self {
        Self { settings, env, source: file.rule_source() }
    }

    /// Adds the `[permissions]` table of `config.toml`.
    pub(super) fn config(mut self, config: &Config) {
        self.allow(config.permissions.allowlist.iter().map(|rule| rule.parse()));
        self.mode(config.permissions.mode.as_deref());
    }

    /// Adds the rules of `--allow` and `--deny`.
    pub(super) fn flags(mut self, run: &RunSettings) {
        self.allow(run.allow.iter().cloned().map(Ok));
        for text in &run.deny {
            let rule = self.rule(text, RuleEffect::Forbids);
            self.settings.rules.deny.push(rule);
        }
    }

    /// Adds one `settings.json`, and returns the keys that it skipped for lack of trust.
    ///
    /// `is_trusted` is about this layer, and is always true for the user's own. Hooks and the
    /// status line need the folder itself to be trusted, whichever layer they come from.
    pub(super) fn layer(mut self, layer: Layer, is_trusted: bool) -> Vec<&'static str> {
        let permissions = layer.permissions.unwrap_or_default();
        let sandbox = layer.sandbox.unwrap_or_default();
        let env = layer.env.unwrap_or_default();
        let hooks = layer.hooks.map_or(Vec::new(), |hooks| hooks.0);
        let model =
            layer.model.map(|model| model.trim().to_owned()).filter(|model| !model.is_empty());
        let directories = permissions.additional_directories.unwrap_or_default();
        let allow = permissions.allow.unwrap_or_default();
        let excludes = layer.excludes.unwrap_or_default();
        let disabled_plugins =
            layer.plugins.and_then(|plugins| plugins.disabled).unwrap_or_default();
        let traces = layer.undo.and_then(|undo| undo.trace);
        let setup = layer.worktree.and_then(|worktree| worktree.setup);
        let passed_variables = layer.passed_variables.unwrap_or_default();
        let allows_hosts =
            sandbox.network.as_ref().is_some_and(|it| is_filled(&it.allowed_domains));
        let widening = [
            ("permissions.allow", !allow.is_empty()),
            ("permissions.defaultMode", permissions.default_mode.is_some()),
            ("permissions.additionalDirectories", !directories.is_empty()),
            ("sandbox.fsReadAllowWithinDeny", is_filled(&sandbox.fs_read_allow_within_deny)),
            ("sandbox.fsWriteAllowExtra", is_filled(&sandbox.fs_write_allow_extra)),
            ("sandbox.network.allowedDomains", allows_hosts),
            ("model", model.is_some()),
            ("env", !env.is_empty()),
            ("passEnv", !passed_variables.is_empty()),
            ("claudeMdExcludes", !excludes.is_empty()),
            ("plugins.disabled", !disabled_plugins.is_empty()),
            ("enabledPlugins", !layer.claudes_plugins.is_empty()),
            ("undo.trace", traces.is_some()),
            ("worktree.setup", setup.is_some()),
        ];
        let mut waiting = Vec::new();
        for (key, is_set) in widening {
            if is_set && !is_trusted {
                waiting.push(key);
            }
        }
        let may_run = is_trusted && self.settings.is_trusted;
        if !hooks.is_empty() && !may_run {
            waiting.push("hooks");
        }
        if let Some(script) = layer.status_line {
            let has_command = !script.command.trim().is_empty();
            if may_run {
                // A blank command turns off the script of an earlier layer.
                self.settings.status_line = has_command.then_some(script);
            } else if has_command {
                waiting.push("statusLine");
            }
        }

        for problem in &layer.problems {
            self.notice(problem);
        }
        for text in permissions.deny.into_iter().flatten() {
            let rule = self.rule(&text, RuleEffect::Forbids);
            self.settings.rules.deny.push(rule);
        }
        for text in permissions.ask.into_iter().flatten() {
            let rule = self.rule(&text, RuleEffect::Forbids);
            self.settings.rules.ask.push(rule);
        }
        for (event, groups) in hooks {
            let source = self.source.clone();
            self.settings.hooks.push(HookSetting {
                event,
                groups,
                source,
                plugin_variables: Vec::new(),
            });
        }
        self.sandbox(sandbox, is_trusted);
        self.settings.disabled_servers.extend(layer.disabled_servers);
        if is_trusted {
            self.settings.claudes_plugins.extend(layer.claudes_plugins);
            let text = |rule: Value| {
                rule.as_str().map_or(Err(format!("the rule {rule} is not a string")), str::parse)
            };
            self.allow(allow.into_iter().map(text));
            self.mode(permissions.default_mode.as_deref());
            for directory in &directories {
                self.directory(directory);
            }
            for (name, value) in env {
                self.variable(name, value);
            }
            self.settings.passed_variables.extend(passed_variables);
            self.settings.excludes.extend(excludes);
            self.settings.disabled_plugins.extend(disabled_plugins);
            if let Some(traces) = traces {
                self.settings.is_tracing_off = !traces;
            }
            if let Some(setup) = setup {
                // A blank command turns off that of an earlier layer.
                self.settings.checkout_setup = Some(setup).filter(|it| !it.trim().is_empty());
            }
            if model.is_some() {
                self.settings.model = model;
            }
        }
        waiting
    }

    /// Compiles a rule, and names it if it cannot do what it seems to.
    fn rule(&mut self, text: &RuleText, effect: RuleEffect) -> Arc<Rule> {
        let rule = Rule::new(text, &self.source, self.env);
        // Claude Code writes allow rules by itself, and one that matches nothing does no harm.
        let matters = effect == RuleEffect::Forbids || self.source.dialect == FileDialect::Biu;
        if matters && let Some(mistake) = text.mistake(effect, &self.source, self.env) {
            self.notice(&format!("the rule {:.200} {mistake}", rule.written));
        }
        rule.into()
    }

    fn allow(&mut self, rules: impl Iterator<Item = Result<RuleText, String>>) {
        for rule in rules {
            match rule {
                Ok(text) => {
                    let rule = self.rule(&text, RuleEffect::Permits);
                    self.settings.rules.allow.push(rule);
                }
                Err(problem) => self.skip(&problem),
            }
        }
    }

    fn mode(&mut self, name: Option<&str>) {
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else { return };
        let mode = name.parse().unwrap_or_else(|problem| {
            self.notice(&format!("{problem}. Using default"));
            PermissionMode::Default
        });
        self.settings.mode = Some(mode);
    }

    fn directory(&mut self, written: &str) {
        match folder(written, &self.own_env()) {
            Ok(folder) => self.settings.directories.push(folder),
            Err(problem) => self.skip(&problem),
        }
    }

    fn variable(&mut self, name: String, value: Value) {
        let value = match value {
            Value::String(text) => Some(text),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        };
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        match value {
            Some(value) if is_name && !value.contains('\0') => {
                self.settings.env.insert(name, value);
            }
            _ => self.skip(&format!("the variable {name:?} has no usable name or value")),
        }
    }

    fn sandbox(&mut self, mut asked: layer::Sandbox, is_trusted: bool) {
        let mut network = asked.network.unwrap_or_default();
        if !is_trusted {
            network.allowed_domains = None;
            asked.fs_read_allow_within_deny = None;
            asked.fs_write_allow_extra = None;
        }
        let lists = [
            asked.fs_read_deny,
            asked.fs_read_allow_within_deny,
            asked.fs_write_allow_extra,
            asked.fs_write_deny_within_allow,
        ];
        // Allowing a host restricts nothing, so it does not turn the sandbox on.
        let is_on = asked.enabled == Some(true)
            || lists.iter().any(is_filled)
            || is_filled(&network.denied_domains);
        let allowed_hosts = self.hosts(network.allowed_domains);
        let denied_hosts = self.hosts(network.denied_domains);
        let [read_deny, read_allow, write_allow, write_deny] =
            lists.map(|list| self.absolute(list));
        let sandbox = &mut self.settings.sandbox;
        sandbox.is_on |= is_on;
        sandbox.spares_prompts |= is_on && is_trusted;
        sandbox.read_deny.extend(read_deny);
        sandbox.read_allow.extend(read_allow);
        sandbox.write_allow.extend(write_allow);
        sandbox.write_deny.extend(write_deny);
        sandbox.allowed_hosts.extend(allowed_hosts);
        sandbox.denied_hosts.extend(denied_hosts);
    }

    fn hosts(&mut self, list: Option<Vec<String>>) -> Vec<HostPattern> {
        let mut hosts = Vec::new();
        for written in list.into_iter().flatten() {
            match written.parse::<HostPattern>() {
                Ok(host) => hosts.push(host),
                Err(problem) => self.skip(&problem),
            }
        }
        hosts
    }

    /// Expands a list of sandbox paths. One that does not give a plain absolute path is skipped.
    fn absolute(&mut self, list: Option<Vec<String>>) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for written in list.into_iter().flatten() {
            let path = expand(written.strip_suffix("/**").unwrap_or(&written), &self.own_env());
            if ["*", "${"].iter().any(|mark| path.to_string_lossy().contains(mark)) {
                self.skip(&format!(
                    "the sandbox path {written:?} has a pattern or an unset variable"
                ));
            } else if path.is_absolute() {
                paths.push(path);
            } else {
                self.skip(&format!("the sandbox path {written:?} is not absolute"));
            }
        }
        paths
    }

    fn skip(&mut self, problem: &str) {
        self.notice(&format!("{problem:.300}, so it is skipped"));
    }

    fn notice(&mut self, problem: &str) {
        self.settings.notices.push(format!("{}: {problem}", self.source.file));
    }

    /// Returns the environment in which the project is the folder that this file belongs to. Its relative
    /// paths start there, also when biu was started in a subfolder.
    fn own_env(&self) -> Environment {
        match &self.source.folder {
            Some(folder) => self.env.clone().with_project(folder.clone()),
            None => self.env.clone(),
        }
    }
}

fn is_filled(list: &Option<Vec<String>>) -> bool {
    list.as_ref().is_some_and(|list| !list.is_empty())
}
