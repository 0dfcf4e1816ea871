//! Reads hooks from the settings. A malformed hook gets a notice, and does not affect the others. It is
//! kept as one that cannot run, because the calls that it was meant to guard must not pass unjudged.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::matcher::Matcher;
use crate::config::FileDialect;
use crate::config::rules::{Rule, RuleEffect, RuleSource};
use crate::config::settings::HookSetting;
use crate::permissions::{Action, RuleCoverage};
use crate::system::files::read_small;
use crate::system::{Environment, nearest, one_or_many, paths, shell_words};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const CLAUDE_CODES_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const EVENTS: [&str; 17] = [
    "CwdChanged",
    "FileChanged",
    "Notification",
    "PermissionDenied",
    "PermissionRequest",
    "PostCompact",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "UserPromptSubmit",
];

const GROUP_FIELDS: [&str; 3] = ["description", "hooks", "matcher"];
/// The last five only describe a hook.
const ENTRY_FIELDS: [&str; 14] = [
    "args",
    "command",
    "if",
    "onFailure",
    "shell",
    "timeout",
    "type",
    "async",
    "asyncRewake",
    "description",
    "name",
    "rewakeMessage",
    "rewakeSummary",
    "statusMessage",
];

pub(crate) struct Hook {
    pub(crate) event: &'static str,
    pub(crate) matcher: Matcher,
    pub(crate) command: String,
    pub(crate) source: RuleSource,
    /// Why the hook cannot run, or `None` if it can.
    pub(crate) defect: Option<String>,
    pub(super) plugin_variables: Vec<(&'static str, PathBuf)>,
    /// Whether it may read the file at `transcript_path`, which is written only for such a hook.
    pub(super) wants_transcript: bool,
    /// Whether any failure of the hook counts as a block.
    pub(super) blocks_on_failure: bool,
    /// Whether the hook's writer has said that nothing waits for it, so that it is no guard.
    pub(super) is_async: bool,
    pub(super) shell: Shell,
    pub(super) timeout: Duration,
    condition: Condition,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Shell {
    #[default]
    Sh,
    Bash,
    Pwsh,
}

/// A hook's `if` field, which limits the calls that it runs for.
enum Condition {
    Always,
    Rule(Box<Rule>),
    /// The rule does not parse. The hook may be a guard, so it runs for every call, but cannot approve one.
    Malformed,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a list of hooks")]
struct Group {
    #[serde(rename = "matcher")]
    _matcher: Option<String>,
    hooks: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a command")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    on_failure: Option<OnFailure>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
    async_rewake: Option<bool>,
    shell: Option<Shell>,
    timeout: Option<Value>,
    #[serde(rename = "if")]
    condition: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnFailure {
    Block,
    Continue,
}

pub(crate) fn read(
    setting: &HookSetting,
    env: &Environment,
    notices: &mut Vec<String>,
) -> Vec<Hook> {
    let file = &setting.source.file;
    let groups = one_or_many(&setting.groups);
    let Some(&event) = EVENTS.iter().find(|event| **event == setting.event) else {
        if !groups.is_empty() {
            let hint =
                nearest(&setting.event, EVENTS).map(|meant| format!(". Did you mean {meant}?"));
            let (event, hint) = (&setting.event, hint.unwrap_or_default());
            notices
                .push(format!("{file}: biu has no event {event:?}, so its hooks never run{hint}"));
        }
        return Vec::new();
    };
    let mut notice =
        |problem: String| notices.push(format!("{file}: a {event} hook {problem:.300}"));
    let mut hooks = Vec::new();
    for group in groups {
        let matcher =
            group["matcher"].as_str().filter(|matcher| *matcher != "*").unwrap_or_default();
        let entries = match Group::deserialize(group) {
            Ok(Group { hooks: entries, .. }) => {
                name_unknown_fields(group, &GROUP_FIELDS, &mut notice);
                let parse = |entry: &Value| {
                    let parsed = Entry::parse(entry);
                    if parsed.is_ok() {
                        name_unknown_fields(entry, &ENTRY_FIELDS, &mut notice);
                    }
                    (parsed, entry["onFailure"] == "block")
                };
                one_or_many(&entries).iter().map(parse).collect()
            }
            Err(problem) => vec![(Err(problem.to_string()), false)],
        };
        for (entry, blocks_on_failure) in entries {
            let defect = entry.as_ref().err().cloned();
            let hook =
                entry.unwrap_or_default().into_hook(event, matcher, setting, env, &mut notice);
            let hook = Hook { defect, blocks_on_failure, ..hook };
            match &hook.defect {
                Some(problem) if hook.is_guard() && hook.is_about_calls() => {
                    notice(format!("is skipped: {problem}. The calls that it would judge ask"));
                }
                Some(problem) => notice(format!("is skipped: {problem}")),
                None => {}
            }
            hooks.push(hook);
        }
    }
    hooks
}

fn name_unknown_fields(object: &Value, known: &[&str], notice: &mut impl FnMut(String)) {
    for field in object.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if !known.contains(&field.as_str()) && !field.starts_with(['$', '/', '_']) {
            let hint =
                nearest(field, known.iter().copied()).map(|it| format!(". Did you mean {it}?"));
            notice(format!(
                "has the field {field:?}, which biu ignores{}",
                hint.unwrap_or_default()
            ));
        }
    }
}

impl Entry {
    fn parse(entry: &Value) -> Result<Self, String> {
        let entry = Self::deserialize(entry).map_err(|problem| problem.to_string())?;
        if let Some(kind) = entry.kind.as_ref().filter(|kind| *kind != "command") {
            return Err(format!("its type is {kind:?}, and biu runs only \"command\""));
        }
        if entry.command.as_ref().is_none_or(|command| command.trim().is_empty()) {
            return Err("it has no command".to_owned());
        }
        Ok(entry)
    }

    /// Returns the hook's script. With `args`, the command is a program and each argument is one word, so
    /// both are quoted. No shell then expands the placeholders for folders, and biu does that itself.
    fn script(&self, setting: &HookSetting, env: &Environment) -> String {
        let command = self.command.clone().unwrap_or_default();
        let Some(arguments) = &self.args else { return command };
        let project = setting.source.folder.as_deref().unwrap_or(env.project());
        let mut folders = vec![("BIU_PROJECT_DIR", project), ("CLAUDE_PROJECT_DIR", project)];
        folders.extend(
            setting.plugin_variables.iter().map(|(name, folder)| (*name, folder.as_path())),
        );
        let mut words = Vec::new();
        for word in [&command].into_iter().chain(arguments) {
            let mut word = word.clone();
            for (name, folder) in &folders {
                word = word.replace(&format!("${{{name}}}"), &folder.to_string_lossy());
            }
            // Only a NUL cannot be quoted. It stays in the script, which then fails to start.
            words.push(shlex::try_quote(&word).map_or(word.clone(), String::from));
        }
        words.join(" ")
    }

    fn into_hook(
        self,
        event: &'static str,
        matcher: &str,
        setting: &HookSetting,
        env: &Environment,
        notice: &mut impl FnMut(String),
    ) -> Hook {
        let source = &setting.source;
        let command = self.script(setting, env);
        let is_claudes = source.dialect == FileDialect::ClaudeCode;
        // Most hooks for Claude Code were tried where `sh` is bash.
        let usual_shell =
            if is_claudes && env.find_program("bash").is_some() { Shell::Bash } else { Shell::Sh };
        let seconds = match self.timeout {
            Some(timeout) => timeout.as_f64(),
            None => Some(0.0),
        };
        let timeout = match seconds {
            Some(seconds) if seconds > 0.0 => {
                Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS))
            }
            Some(0.0) if is_claudes && event != "UserPromptSubmit" && event != "SessionEnd" => {
                CLAUDE_CODES_TIMEOUT
            }
            Some(0.0) => DEFAULT_TIMEOUT,
            _ => {
                notice(format!(
                    "has a timeout that is no number of seconds, so it gets 60: {command}"
                ));
                DEFAULT_TIMEOUT
            }
        };
        let condition =
            match self.condition.filter(|rule| !rule.trim().is_empty()).map(|rule| rule.parse()) {
                None => Condition::Always,
                Some(Ok(text)) => {
                    let rule = Rule::new(&text, source, env);
                    if let Some(mistake) = text.mistake(RuleEffect::Forbids, source, env) {
                        notice(format!("has the condition {}, which {mistake}", rule.written));
                    }
                    Condition::Rule(Box::new(rule))
                }
                Some(Err(problem)) => {
                    notice(format!("runs for every call and approves none, as {problem}"));
                    Condition::Malformed
                }
            };
        Hook {
            event,
            matcher: Matcher::new(matcher, source.dialect),
            wants_transcript: is_claudes || mentions_transcript(&command, source, env),
            command,
            source: source.clone(),
            defect: None,
            plugin_variables: setting.plugin_variables.clone(),
            blocks_on_failure: self.on_failure == Some(OnFailure::Block),
            is_async: self.is_async == Some(true) || self.async_rewake == Some(true),
            shell: if self.args.is_some() { Shell::Sh } else { self.shell.unwrap_or(usual_shell) },
            timeout,
            condition,
        }
    }
}

/// Returns whether the command, or a script that it names, has the word.
fn mentions_transcript(command: &str, source: &RuleSource, env: &Environment) -> bool {
    let project = source.folder.as_deref().unwrap_or(env.project());
    let script = |word: &String| {
        let relative = word
            .rsplit_once("_PROJECT_DIR")
            .map_or(&**word, |(_, rest)| rest.trim_start_matches(['}', '/']));
        read_small(&project.join(paths::expand(relative, env)))
    };
    command.contains("transcript")
        || shell_words(command).iter().filter_map(script).any(|text| text.contains("transcript"))
}

impl Hook {
    pub(super) fn matches(&self, key: &str) -> bool {
        // A hook that must see each result of a command also sees what one prints in the background.
        let is_redactor = self.event == "PostToolUse" && self.blocks_on_failure;
        self.matcher.matches(key)
            || (is_redactor && key == "BashOutput" && self.matcher.matches("Bash"))
    }

    /// Returns whether a call must not run unless this hook has had its say.
    pub(super) fn is_guard(&self) -> bool {
        self.blocks_on_failure || (self.event == "PreToolUse" && !self.is_async)
    }

    /// Returns whether the two do the same, as when a hook was copied from Claude Code's settings.
    pub(super) fn is_copy_of(&self, other: &Self) -> bool {
        (self.event, &self.matcher.text, &self.command)
            == (other.event, &other.matcher.text, &other.command)
            && self.source.folder == other.source.folder
            && self.plugin_variables == other.plugin_variables
            && (self.source.dialect, other.source.dialect) != (FileDialect::Biu, FileDialect::Biu)
            && !self.has_condition()
            && !other.has_condition()
            && (self.is_async || !other.is_async)
            && (other.blocks_on_failure || !self.blocks_on_failure)
    }

    /// Returns whether the matcher is tested against the name of a tool.
    pub(crate) fn is_about_calls(&self) -> bool {
        self.event.contains("ToolUse") || self.event.starts_with("Permission")
    }

    pub(crate) fn condition_rule(&self) -> Option<&Rule> {
        match &self.condition {
            Condition::Rule(rule) => Some(rule),
            Condition::Always | Condition::Malformed => None,
        }
    }

    pub(super) fn has_condition(&self) -> bool {
        !matches!(self.condition, Condition::Always)
    }

    /// Returns how much of `action` the hook's condition covers.
    pub(super) fn coverage(&self, action: Option<&Action>) -> RuleCoverage {
        match (&self.condition, action) {
            (Condition::Always, _) => RuleCoverage::All,
            (Condition::Rule(rule), Some(action)) => rule.coverage(action),
            (Condition::Malformed, Some(_)) => RuleCoverage::Some,
            (_, None) => RuleCoverage::Nothing,
        }
    }
}
