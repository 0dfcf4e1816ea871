//! Holds what the user has let biu do: the settings, and what this run has added to them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::{Ceiling, PermissionMode, copy_of};

use super::confinement::DeniedFiles;
use super::grant::Grant;
use super::policy::PermissionPolicy;
use super::sandbox::Sandbox;
use super::{Access, Action, LineFilter, Permission, ReadFilter, Verdict};
use crate::config::ConfigError;
use crate::config::rules::Rules;
use crate::config::settings::{Settings, SettingsStore};
use crate::system::paths::{ResolvedPath, real_path};
use crate::system::secrets::is_secret_file;
use crate::system::{Environment, lock};

/// All that a session's permission decisions depend on. It decides, but never asks or logs.
pub(crate) struct Authority {
    pub(super) settings: Arc<SettingsStore>,
    /// The hard limit from the command line, which nothing in the session can lift.
    pub(crate) ceiling: Option<Ceiling>,
    pub(super) env: Environment,
    pub(super) edit_scope: EditScope,
    /// Whether `--sandbox` was given.
    pub(super) has_sandbox_flag: bool,
    pub(crate) sandbox: Sandbox,
    pub(super) denied_files: Mutex<Option<DeniedFiles>>,
    pub(super) choices: Arc<Mutex<RunChoices>>,
}

/// Where the editing tools may write at all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EditScope {
    Anywhere,
    ProjectOnly,
}

/// What the user has chosen or allowed during this run. None of it outlives the process.
#[derive(Default)]
pub(super) struct RunChoices {
    /// The mode that was chosen in this run, which overrides the one in the settings.
    mode: Option<PermissionMode>,
    /// What `mode` was when plan mode began.
    before_plan: Option<PermissionMode>,
    /// The working directories that were added in this run.
    added: Vec<PathBuf>,
    /// The working directories that were removed in this run, which the settings may still list.
    removed: Vec<PathBuf>,
    pub(super) grants: Vec<Grant>,
    pub(super) lent: Vec<Arc<Rules>>,
    /// The hosts that the user has allowed a fetch from, and that need no further prompt.
    pub(super) hosts: Vec<String>,
}

impl Authority {
    pub(crate) fn new(
        settings: Arc<SettingsStore>,
        env: Environment,
        edit_scope: EditScope,
        has_sandbox_flag: bool,
    ) -> Self {
        Self {
            settings,
            ceiling: None,
            sandbox: Sandbox::new(env.clone()),
            env,
            edit_scope,
            has_sandbox_flag,
            denied_files: Mutex::default(),
            choices: Arc::default(),
        }
    }

    /// Returns the authority for an agent in a private copy. What the user allows holds for both, but it has a
    /// sandbox of its own, so that tests which run side by side share no port and no `/tmp`.
    pub(crate) fn in_copy(&self, env: &Environment) -> Self {
        let mut own =
            Self::new(self.settings.clone(), env.clone(), self.edit_scope, self.has_sandbox_flag);
        own.ceiling.clone_from(&self.ceiling);
        own.choices = self.choices.clone();
        own.sandbox.consents = self.sandbox.consents.clone();
        own
    }

    /// Decides on an action, for every tool and every frontend, and changes nothing.
    ///
    /// `limit` is a subagent's own mode. The action is judged in that mode and in the session's,
    /// and the stricter verdict stands. `is_pointed_to` tells which paths biu itself has pointed
    /// the model to; those may be read even outside the working directories.
    pub(crate) fn decide(
        &self,
        action: &Action,
        limit: Option<PermissionMode>,
        hook: Option<&(Permission, String)>,
        is_pointed_to: &dyn Fn(&Path) -> bool,
    ) -> Verdict {
        if let Some(denial) = self.denial_by_ceiling(action) {
            return denial;
        }
        let is_readable = match &action.access {
            Access::Read { target, .. } => self.is_readable_in_auto(target),
            _ => false,
        };
        let settings = self.settings.current();
        let choices = &*lock(&self.choices);
        let is_auto = choices.working_mode(&settings) == PermissionMode::Auto;
        // From a copy, the further directories can still be read.
        let is_pointed_to = &|path: &Path| {
            is_pointed_to(path)
                || choices.further_directories(&settings).any(|folder| path.starts_with(folder))
        };
        let with_lent = choices.with_lent(&settings.rules);
        let decide_in = |mode| {
            PermissionPolicy {
                authority: self,
                mode,
                rules: with_lent.as_ref().unwrap_or(&settings.rules),
                choices,
                directories: choices.directories(&settings, &self.env),
                hook,
                is_pointed_to,
                is_auto,
                is_readable,
                sandbox_spares_prompts: is_auto
                    || self.has_sandbox_flag
                    || settings.sandbox.spares_prompts,
            }
            .decide(action)
        };
        let verdict = decide_in(self.capped(choices.mode(&settings)));
        match limit.map(decide_in) {
            Some(limited) if limited.outcome > verdict.outcome => limited,
            _ => verdict,
        }
    }

    /// Returns the filter for a search below `root`. A search cannot ask about each file that it
    /// meets, so it leaves out those that rules cover.
    pub(crate) fn read_filter(&self, tool: &'static str, root: &ResolvedPath) -> ReadFilter {
        let settings = self.settings.current();
        let shows_contents = tool == "Grep" && self.mode() != PermissionMode::BypassPermissions;
        let asked = if shows_contents { &settings.rules.ask[..] } else { &[] };
        ReadFilter::new(tool, root, settings.rules.deny.iter().chain(asked))
    }

    /// Returns the filter that decides, file by file, whose lines a search may show. The gate has judged
    /// the files that the search names, so these pass.
    pub(crate) fn line_filter(&self, named: Vec<PathBuf>) -> LineFilter {
        let mut consented: Vec<_> = named.iter().filter_map(|path| real_path(path).ok()).collect();
        for grant in &lock(&self.choices).grants {
            if let Grant::Path(tool, path) = grant
                && tool == "Read"
            {
                consented.push(path.clone());
            }
        }
        LineFilter { settings: self.settings.current(), consented }
    }

    /// Lets the model read a secret file for the rest of this run, because the user has attached it.
    pub(crate) fn consent_to_reading(&self, real: &Path) {
        let grants = &mut lock(&self.choices).grants;
        if is_secret_file(real) && !grants.contains(&Grant::reading(real)) {
            grants.push(Grant::reading(real));
        }
    }

    /// Returns the mode that applies now, as far as the ceiling allows it.
    pub(crate) fn mode(&self) -> PermissionMode {
        let settings = self.settings.current();
        self.capped(lock(&self.choices).mode(&settings))
    }

    /// Sets the mode for the rest of this run. The mode in the settings no longer counts after
    /// that.
    pub(crate) fn choose_mode(&self, mode: PermissionMode) {
        let mut choices = lock(&self.choices);
        if choices.mode != Some(PermissionMode::Plan) {
            choices.before_plan = choices.mode;
        }
        choices.mode = Some(mode);
    }

    /// Goes back to the mode before plan mode, and lets commands with these prefixes run without a
    /// prompt. They replace the prefixes of an earlier plan.
    pub(crate) fn approve_plan(&self, prefixes: &[String]) {
        self.drop_plan_approvals();
        let settings = self.settings.current();
        let mut choices = lock(&self.choices);
        choices.grants.extend(prefixes.iter().cloned().map(Grant::Planned));
        // The user may have chosen another mode while the prompt was open, and that choice stays.
        if choices.mode(&settings) == PermissionMode::Plan {
            choices.mode = Some(choices.working_mode(&settings));
        }
    }

    /// Returns the grants that came with the approved plan, written as rules.
    pub(crate) fn plan_approvals(&self) -> Vec<String> {
        let choices = lock(&self.choices);
        choices
            .grants
            .iter()
            .filter(|grant| matches!(grant, Grant::Planned(_)))
            .map(Grant::to_string)
            .collect()
    }

    pub(crate) fn drop_plan_approvals(&self) {
        lock(&self.choices).grants.retain(|grant| !matches!(grant, Grant::Planned(_)));
    }

    /// Returns the working directories, with the current directory first.
    pub(crate) fn directories(&self) -> Vec<PathBuf> {
        let settings = self.settings.current();
        lock(&self.choices).directories(&settings, &self.env)
    }

    pub(crate) fn add_directory(&self, folder: &Path) {
        lock(&self.choices).added.push(folder.to_owned());
    }

    pub(crate) fn remove_directory(&self, folder: &Path) {
        let mut choices = lock(&self.choices);
        choices.added.retain(|added| added != folder);
        choices.removed.push(folder.to_owned());
    }

    /// Adds `item` to the list under these keys of the project's local settings, and returns that file.
    pub(crate) fn save_locally(&self, keys: &[&str], item: &str) -> Result<PathBuf, ConfigError> {
        self.sandbox.expect(&self.settings.local_file());
        self.settings.add_locally(keys, item)
    }

    /// Takes back the grants of this run that are written as `rule`. Returns whether there was any.
    pub(crate) fn revoke(&self, rule: &str) -> bool {
        let grants = &mut lock(&self.choices).grants;
        let is_it = |grant: &mut Grant| {
            grant.to_string() == rule || grant.as_rule().as_deref() == Some(rule)
        };
        grants.extract_if(.., is_it).count() > 0
    }

    pub(crate) fn grants(&self) -> Vec<String> {
        lock(&self.choices).grants.iter().map(Grant::to_string).collect()
    }
}

impl RunChoices {
    fn mode(&self, settings: &Settings) -> PermissionMode {
        self.mode.or(settings.mode).unwrap_or_default()
    }

    /// Returns the mode, or in plan mode the one that an approved plan leads back to.
    pub(super) fn working_mode(&self, settings: &Settings) -> PermissionMode {
        if self.mode(settings) != PermissionMode::Plan {
            return self.mode(settings);
        }
        let earlier = self.before_plan.or(settings.mode);
        earlier.filter(|mode| *mode != PermissionMode::Plan).unwrap_or_default()
    }

    pub(super) fn directories(&self, settings: &Settings, env: &Environment) -> Vec<PathBuf> {
        let cwd = env.cwd();
        let mut all = vec![cwd.to_path_buf()];
        for folder in self.further_directories(settings) {
            // An agent in a copy is to change nothing of the user's.
            let own = copy_of(&cwd).map_or(Some(folder.clone()), |copy| env.twin_in(copy, folder));
            all.extend(own.filter(|own| !all.contains(own)));
        }
        all
    }

    fn further_directories<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> impl Iterator<Item = &'a PathBuf> {
        settings
            .directories
            .iter()
            .filter(|folder| !self.removed.contains(folder))
            .chain(&self.added)
    }
}
