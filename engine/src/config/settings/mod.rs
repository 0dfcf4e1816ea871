//! Loads the `settings.json` files, and keeps them up to date while biu runs. Each is a layer: the
//! user's, the project's and the local one, biu's own and Claude Code's. Start with
//! [`SettingsStore::current`]. [`Trust`] says whether a project's own layers may loosen the settings.

mod claude_code;
mod files;
mod host_pattern;
mod inspect;
mod layer;
mod merge;
mod rewrite;
mod run;
mod schema;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::JsonObject;
pub(crate) use claude_code::unused_keys;
pub(crate) use files::{SettingsFile, users_file};
pub(crate) use host_pattern::HostPattern;
pub(crate) use inspect::{alone, of_config};
use layer::Layer;
pub(crate) use layer::SETTINGS_SCHEMA;
use merge::Merge;
pub(crate) use merge::{HookSetting, SandboxSettings, Settings};
pub(crate) use run::RunSettings;
use serde_json::Value;
pub(crate) use trust::Trust;

use super::{Config, ConfigError, FileDialect};
use crate::config::rules::{Rule, RuleText};
use crate::system::{Environment, lock};

/// The files and folders, in any working directory, that tell biu or git what to run.
pub(crate) const GUARDED_NAMES: [&str; 7] =
    [".agents", ".biumind", ".claude", ".codex", ".mcp.json", ".git/config", ".git/hooks"];

/// Holds the merged settings. Each call of [`Self::current`] compares the files with what was
/// loaded, so no decision rests on stale rules.
pub(crate) struct SettingsStore {
    sources: Sources,
    loaded: Mutex<Loaded>,
}

/// Where the settings come from.
struct Sources {
    /// The environment as biu was started, so that no setting can change what another means.
    env: Environment,
    config: Arc<Config>,
    trust: Trust,
    /// The files of the layers, weakest first.
    files: Vec<SettingsFile>,
}

/// What the sources held at one moment.
#[derive(Clone, PartialEq)]
struct Contents {
    /// Each layer's text, or why it cannot be read.
    texts: Vec<Result<String, String>>,
    trusted_folders: Vec<PathBuf>,
}

struct Loaded {
    /// What was last read, whether or not it parsed.
    contents: Contents,
    /// Each layer's last text that parsed.
    in_force: Contents,
    settings: Arc<Settings>,
    /// What reloading has found, and the user has not yet been told.
    news: Vec<String>,
}

impl SettingsStore {
    pub(crate) fn open(
        env: &Environment,
        config: Arc<Config>,
        trust: Trust,
    ) -> Result<Self, ConfigError> {
        let mut files = SettingsFile::all(env);
        files.extend(config.run.file.clone().map(SettingsFile::of_user));
        let sources = Sources { env: env.clone(), config, trust, files };
        let contents = sources.read();
        Self::of(sources, contents.clone(), contents)
    }

    /// Opens the store for a diagnosis, which must not stop at a mistake. A broken layer counts as
    /// empty.
    pub(crate) fn open_leniently(
        env: &Environment,
        config: Arc<Config>,
    ) -> Result<Self, ConfigError> {
        let sources = Sources {
            env: env.clone(),
            config,
            trust: Trust::new(env),
            files: SettingsFile::all(env),
        };
        let contents = sources.read();
        let mut in_force = contents.clone();
        for (file, text) in sources.files.iter().zip(&mut in_force.texts) {
            if !text.as_ref().is_ok_and(|text| file.parse(text).is_ok()) {
                *text = Ok(String::new());
            }
        }
        Self::of(sources, contents, in_force)
    }

    fn of(sources: Sources, contents: Contents, in_force: Contents) -> Result<Self, ConfigError> {
        let settings = sources.merge(&in_force);
        let settings =
            settings.map_err(|problem| ConfigError(format!("{problem}. Fix it and try again.")))?;
        let loaded = Loaded { in_force, contents, settings: Arc::new(settings), news: Vec::new() };
        Ok(Self { sources, loaded: Mutex::new(loaded) })
    }

    /// Returns the settings, after reloading them if a file or the project's trust has changed.
    pub(crate) fn current(&self) -> Arc<Settings> {
        let mut loaded = lock(&self.loaded);
        let contents = self.sources.read();
        if contents != loaded.contents
            && let Err(problem) = loaded.replace(&self.sources, contents)
        {
            loaded.news.push(problem);
        }
        loaded.settings.clone()
    }

    /// Reloads the settings even if no file has changed. That follows links and looks for folders
    /// anew, which a file's text does not show.
    pub(crate) fn reload(&self) -> Result<(), ConfigError> {
        lock(&self.loaded).replace(&self.sources, self.sources.read()).map_err(ConfigError)
    }

    pub(crate) fn take_news(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.loaded).news)
    }

    pub(crate) fn trust(&self) -> &Trust {
        &self.sources.trust
    }

    /// Returns the files and folders that tell biu or git what to run, inside the project or not.
    pub(crate) fn guarded_paths(&self) -> Vec<PathBuf> {
        let Sources { env, config, files, .. } = &self.sources;
        let mut paths = vec![env.data_dir(), env.settings_dir(), env.project().join(&config.path)];
        paths.extend([env.claude_state_file(), env.codex_dir().join("config.toml")]);
        paths.extend(files.iter().map(|file| file.path.clone()));
        for folder in env.project_folders() {
            paths.extend(GUARDED_NAMES.map(|name| folder.join(name)));
        }
        paths
    }

    /// Returns biu's store and config, which hold credentials, copies of secret files and every earlier
    /// conversation. Skills and plugins are not among them, because commands run their scripts.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        let Sources { env, config, .. } = &self.sources;
        let mut paths = vec![env.project().join(&config.path), files::users_file(env)];
        paths.extend(["memory", "trust.json"].map(|name| env.settings_dir().join(name)));
        paths.push(env.data_dir());
        // Each of these may be a link that leads out of the data folder.
        for name in ["blobs", "config.toml", "sessions"] {
            paths.extend(Some(env.data_dir().join(name)).filter(|path| path.is_symlink()));
        }
        paths.retain(|path| path.exists());
        paths
    }

    /// Disables or enables a plugin in the user's own layer.
    pub(crate) fn set_plugin_disabled(
        &self,
        name: &str,
        is_disabled: bool,
    ) -> Result<(), ConfigError> {
        rewrite::set_listed(
            &files::users_file(&self.sources.env),
            &["plugins", "disabled"],
            name,
            is_disabled,
        )
        .map_err(ConfigError)
    }

    pub(crate) fn local_file(&self) -> PathBuf {
        files::local_file(&self.sources.env)
    }

    /// Adds `item` to the list under these keys of the local layer, and returns that file.
    pub(crate) fn add_locally(&self, keys: &[&str], item: &str) -> Result<PathBuf, ConfigError> {
        let file = self.local_file();
        rewrite::set_in_project(&file, keys, item, true, &self.sources.env).map_err(ConfigError)?;
        Ok(file)
    }

    /// Returns each list and file that has this rule in any spelling, whether or not the file is trusted.
    pub(crate) fn places_of_rule(&self, wanted: &RuleText) -> Vec<(&'static str, Arc<Rule>)> {
        let Sources { env, config, files, .. } = &self.sources;
        let layers = files.iter().filter_map(|file| alone(file, env).ok());
        let mut places = Vec::new();
        for Settings { rules, .. } in layers.chain([of_config(config, env)]) {
            for (kind, list) in [("allow", rules.allow), ("ask", rules.ask), ("deny", rules.deny)] {
                let found = list.into_iter().filter(|rule| wanted.is_same_as(&rule.written));
                places.extend(found.map(|rule| (kind, rule)));
            }
        }
        places
    }

    /// Takes a rule out of `file`, which has it in the list `permissions.<kind>`. Returns false if that is
    /// not a `settings.json` of biu's own.
    pub(crate) fn remove_rule(
        &self,
        file: &str,
        kind: &str,
        rule: &str,
    ) -> Result<bool, ConfigError> {
        let is_it =
            |it: &&SettingsFile| it.dialect == FileDialect::Biu && it.path == Path::new(file);
        let Some(file) = self.sources.files.iter().find(is_it) else { return Ok(false) };
        let keys = ["permissions", kind];
        let removed = match file.folder {
            Some(_) => rewrite::set_in_project(&file.path, &keys, rule, false, &self.sources.env),
            None => rewrite::set_listed(&file.path, &keys, rule, false),
        };
        removed.map(|()| true).map_err(ConfigError)
    }

    /// Returns whether trusting the project would put nothing to work that came with it.
    pub(crate) fn is_project_blank(&self) -> bool {
        let env = &self.sources.env;
        // Trusting the home folder would trust every project in it.
        if env.home().starts_with(env.root()) {
            return false;
        }
        let local = self.local_file();
        let is_harmless = |path: PathBuf| !path.exists() || holds_only_limits(&path, &local);
        let folders = env.project_folders();
        folders.iter().flat_map(|it| trust::AGENT_FILES.map(|name| it.join(name))).all(is_harmless)
    }
}

/// Returns whether `folder` holds only the file `local`, and that only deny and ask rules. Those count
/// without trust too.
fn holds_only_limits(folder: &Path, local: &Path) -> bool {
    let Ok(mut entries) = folder.read_dir() else { return false };
    let settings = layer::read(local).and_then(|text| layer::parse::<JsonObject>(&text, local));
    let has_only_limits = |(key, value): (&String, &Value)| {
        let is_limit = |list: &String| list == "deny" || list == "ask";
        key == "permissions" && value.as_object().is_some_and(|lists| lists.keys().all(is_limit))
    };
    entries.all(|entry| entry.is_ok_and(|entry| entry.path() == local))
        && settings.is_ok_and(|settings| settings.iter().all(has_only_limits))
}

impl Sources {
    fn read(&self) -> Contents {
        let texts = self.files.iter().map(|file| layer::read(&file.path)).collect();
        Contents { texts, trusted_folders: self.trust.trusted_project_folders() }
    }

    /// Parses the layers. Where Claude Code's settings turn its hooks off, its layers lose them.
    fn layers(&self, contents: &Contents) -> Result<Vec<(&SettingsFile, Layer)>, String> {
        let mut layers = Vec::new();
        let mut are_hooks_off = false;
        for (file, text) in self.files.iter().zip(&contents.texts) {
            let layer = file.parse(text.as_ref()?)?;
            // A project that is not trusted must not turn off the user's guards.
            if contents.trusts(file) {
                are_hooks_off = layer.disables_hooks.unwrap_or(are_hooks_off);
            }
            layers.push((file, layer));
        }
        for (file, layer) in &mut layers {
            if are_hooks_off && file.dialect == FileDialect::ClaudeCode {
                layer.hooks = None;
            }
        }
        Ok(layers)
    }

    fn merge(&self, contents: &Contents) -> Result<Settings, String> {
        let mut settings = Settings {
            // Trust covers all below a folder, so if any folder is trusted, the lowest is.
            is_trusted: !contents.trusted_folders.is_empty(),
            trusted_folders: contents.trusted_folders.clone(),
            ..Settings::default()
        };
        let mut skipped = Vec::new();
        let mut has_config = false;
        for (file, layer) in self.layers(contents)? {
            // `config.toml` is the weakest of biu's own files, and so comes after Claude Code's.
            if file.dialect == FileDialect::Biu && !has_config {
                has_config = true;
                let config_file = SettingsFile::of_user(self.config.path.clone());
                Merge::new(&mut settings, &config_file, &self.env).config(&self.config);
            }
            let waiting =
                Merge::new(&mut settings, file, &self.env).layer(layer, contents.trusts(file));
            if !waiting.is_empty() {
                let description = format!("{} in {}", waiting.join(", "), file.path.display());
                // The user's own guards make calls ask here, so trust is worth a question for them too.
                let is_guard = |hook: &HookSetting| {
                    hook.event == "PreToolUse" && hook.source == file.rule_source()
                };
                if file.folder.is_some() || settings.hooks.iter().any(is_guard) {
                    settings.awaiting_trust.push(description.clone());
                }
                skipped.push(description);
            }
        }
        let command_line = SettingsFile::of_user(RunSettings::source().file.into());
        Merge::new(&mut settings, &command_line, &self.env).flags(&self.config.run);
        if !skipped.is_empty() {
            let skipped = skipped.join("; ");
            let notice = format!(
                "this folder is not trusted, so biu skipped {skipped}. To trust it: /trust here"
            );
            settings.notices.push(notice);
        }
        if let Err(problem) = self.trust.stored() {
            settings.notices.push(problem);
        }
        Ok(settings)
    }
}

impl Contents {
    fn trusts(&self, file: &SettingsFile) -> bool {
        file.folder.as_ref().is_none_or(|folder| self.trusted_folders.contains(folder))
    }
}

impl Loaded {
    /// Merges `contents` into new settings. A broken layer keeps its earlier text, and is reported
    /// in the error.
    fn replace(&mut self, sources: &Sources, contents: Contents) -> Result<(), String> {
        // A layer that is broken must not hold back the others, or a loss of trust.
        let mut problems = Vec::new();
        for ((file, text), in_force) in
            sources.files.iter().zip(&contents.texts).zip(&mut self.in_force.texts)
        {
            match text.clone().and_then(|text| file.parse(&text)) {
                Ok(_) => in_force.clone_from(text),
                Err(problem) => {
                    problems.push(format!("{problem}. Its earlier settings stay in force"))
                }
            }
        }
        self.in_force.trusted_folders.clone_from(&contents.trusted_folders);
        self.contents = contents;
        let new = sources.merge(&self.in_force)?;
        let old = &self.settings;
        self.news
            .extend(new.notices.iter().filter(|notice| !old.notices.contains(notice)).cloned());
        for rule in &old.rules.deny {
            if !new.rules.deny.iter().any(|kept| kept.written == rule.written) {
                self.news.push(format!(
                    "the deny rule {} is gone from {}",
                    rule.written, rule.source.file
                ));
            }
        }
        if new.hooks != old.hooks
            || new.env != old.env
            || new.passed_variables != old.passed_variables
        {
            self.news.push("changes to hooks and env apply when biu restarts".to_owned());
        }
        self.settings = Arc::new(new);
        if problems.is_empty() { Ok(()) } else { Err(problems.join(". ")) }
    }
}
