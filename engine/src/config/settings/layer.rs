//! Reads one `settings.json` as it is written. Each such file is a layer of the settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::{fmt, fs, io};

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::schema;
use crate::config::rules::RuleText;
use crate::config::unknown_keys::{drop_unknown_keys, schema_of};
use crate::config::without_value;
use crate::system::files::read_text;

pub(crate) static SETTINGS_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Layer>);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
#[schemars(title = "biu's settings.json")]
pub(crate) struct Layer {
    pub(super) permissions: Option<Permissions>,
    #[schemars(schema_with = "schema::hooks")]
    pub(super) hooks: Option<Entries>,
    pub(super) sandbox: Option<Sandbox>,
    pub(super) model: Option<String>,
    #[serde(rename = "statusLine")]
    pub(super) status_line: Option<StatusLine>,
    /// Variables for biu, its commands and its hooks.
    #[schemars(schema_with = "schema::variables")]
    pub(super) env: Option<BTreeMap<String, Value>>,
    /// Patterns for the instruction files to skip.
    #[serde(rename = "claudeMdExcludes")]
    pub(super) excludes: Option<Vec<String>>,
    pub(super) plugins: Option<Plugins>,
    pub(super) undo: Option<Undo>,
    pub(super) worktree: Option<Worktree>,
    /// Variables with biu's own credentials that commands, hooks and servers get all the same.
    #[serde(rename = "passEnv")]
    pub(super) passed_variables: Option<Vec<String>>,
    /// Claude Code's `disableAllHooks`, which is about the hooks in its own files.
    #[serde(skip)]
    pub(super) disables_hooks: Option<bool>,
    /// Claude Code's `enabledPlugins` and `disabledMcpjsonServers`.
    #[serde(skip)]
    pub(super) claudes_plugins: Vec<(String, bool)>,
    #[serde(skip)]
    pub(super) disabled_servers: Vec<String>,
    /// What biu cannot use of the file.
    #[serde(skip)]
    pub(super) problems: Vec<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

impl Layer {
    /// Parses a file of biu's own, and notes each key that biu does not know.
    pub(super) fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let mut layer: Self = parse(text, path)?;
        let mut written: Value = parse(text, path)?;
        // Most layers are empty, and need not pay for deriving the schema.
        if written.is_object() {
            layer.problems = drop_unknown_keys(&mut written, &SETTINGS_SCHEMA);
        }
        Ok(layer)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Permissions {
    // These are parsed later, so that a malformed rule is skipped and does not fail the whole file.
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) allow: Option<Vec<Value>>,
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) ask: Option<Vec<RuleText>>,
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) deny: Option<Vec<RuleText>>,
    /// default, acceptEdits, auto, plan, bypassPermissions or dontAsk.
    pub(super) default_mode: Option<String>,
    pub(super) additional_directories: Option<Vec<String>>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Sandbox {
    pub(super) enabled: Option<bool>,
    pub(super) fs_read_deny: Option<Vec<String>>,
    pub(super) fs_read_allow_within_deny: Option<Vec<String>>,
    pub(super) fs_write_allow_extra: Option<Vec<String>>,
    pub(super) fs_write_deny_within_allow: Option<Vec<String>>,
    pub(super) network: Option<SandboxNetwork>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct SandboxNetwork {
    /// Hosts that confined commands may reach, such as *.example.com or localhost:5432.
    pub(super) allowed_domains: Option<Vec<String>>,
    /// Hosts that they may not reach, even if they are allowed or are package registries.
    pub(super) denied_domains: Option<Vec<String>>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(super) struct Plugins {
    pub(super) disabled: Option<Vec<String>>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(super) struct Undo {
    /// With false, biu finds a command's changes by scans, also where it could trace the command.
    pub(super) trace: Option<bool>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(super) struct Worktree {
    /// A command that makes a new worktree or private copy ready to run, such as npm ci.
    pub(super) setup: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(crate) struct StatusLine {
    /// Always "command".
    #[serde(rename = "type")]
    _kind: Option<String>,
    pub(crate) command: String,
    pub(crate) timeout_ms: Option<f64>,
    #[serde(flatten)]
    #[schemars(skip)]
    _others: Others,
}

/// Takes an object's unknown keys. Without such a flattened field, serde would also accept an array
/// for a struct, and read `"permissions": [[…]]` as `allow`.
type Others = BTreeMap<String, IgnoredAny>;

/// An object's entries in order. A repeated key is kept, so that no hook hides an earlier one.
pub(super) struct Entries(pub(super) Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// Reads a settings file. A missing file counts as empty. Anything but a regular file is refused,
/// because a repository may hold a pipe or a device under this name.
pub(super) fn read(path: &Path) -> Result<String, String> {
    let read = || {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        read_text(path)
    };
    read().or_else(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(String::new()),
        _ => Err(format!("cannot read {}: {cause}. It must be JSON in UTF-8", path.display())),
    })
}

/// Parses JSON text, and gives the default for blank text. `path` is used only in the error.
pub(super) fn parse<T: DeserializeOwned + Default>(text: &str, path: &Path) -> Result<T, String> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let problem = error.to_string().replace(&format!(" at line {line} column {column}"), "");
        let problem = without_value(&problem);
        let rest = text
            .lines()
            .nth(line.saturating_sub(1))
            .and_then(|text| text.get(column.saturating_sub(1)..));
        let hint = if rest.is_some_and(|rest| rest.starts_with(['/', '#'])) {
            " (JSON has no comments)"
        } else {
            ""
        };
        format!("{}, line {line}, column {column}: {problem:.300}{hint}", path.display())
    })
}
