//! Holds the extensions that a session has at the moment, and reloads them on request.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{ExtensionCatalog, McpHost, MemoryStore, SearchScope};
use crate::config::settings::SettingsStore;
use crate::permissions::{Authority, Gate};
use crate::system::{Environment, lock};

/// A session's current catalog of extensions, and its MCP servers.
pub(crate) struct Extensions {
    pub(crate) mcp: McpHost,
    env: Environment,
    settings: Arc<SettingsStore>,
    authority: Arc<Authority>,
    gate: Gate,
    catalog: Mutex<Arc<ExtensionCatalog>>,
    /// The notices that [`Self::untold`] has already returned.
    told: Mutex<HashSet<String>>,
}

impl Extensions {
    /// Starts with an empty catalog, which the first [`Self::refresh`] fills.
    pub(crate) fn new(
        env: Environment,
        settings: Arc<SettingsStore>,
        authority: Arc<Authority>,
        gate: Gate,
        mcp: McpHost,
    ) -> Self {
        Self {
            mcp,
            env,
            settings,
            authority,
            gate,
            catalog: Mutex::default(),
            told: Mutex::default(),
        }
    }

    pub(crate) fn catalog(&self) -> Arc<ExtensionCatalog> {
        lock(&self.catalog).clone()
    }

    /// Reads the extension files again, and returns a notice for each problem with them.
    pub(crate) fn refresh(&self) -> Vec<String> {
        let catalog = self.with_search_scope(ExtensionCatalog::load);
        let servers = self.mcp.configure(&catalog, &self.settings.current());
        let skills = catalog.skills.iter().map(|skill| &*skill.folder);
        let memory = MemoryStore::new(&self.env);
        let readable =
            skills.chain([memory.folder()]).filter_map(|folder| folder.canonicalize().ok());
        // A folder that links to the home folder, or above it, must not make all of that readable.
        self.gate
            .set_readable(readable.filter(|folder| !self.env.home().starts_with(folder)).collect());
        let mut notices = [catalog.notices.clone(), servers.notices].concat();
        notices.extend(skipped_for_trust(&catalog.awaiting_trust));
        notices.extend(skipped_for_trust(&servers.awaiting_trust));
        *lock(&self.catalog) = catalog.into();
        notices
    }

    /// Returns those of `notices` that no earlier call has returned, so that each is shown once.
    pub(crate) fn not_yet_told(&self, notices: &[String]) -> Vec<String> {
        let mut told = lock(&self.told);
        notices.iter().filter(|&notice| told.insert(notice.clone())).cloned().collect()
    }

    /// Calls `load` with the scope that the session's settings and working directories give now.
    pub(crate) fn with_search_scope<T>(&self, load: impl FnOnce(&SearchScope) -> T) -> T {
        let further: Vec<PathBuf> = self.authority.directories().split_off(1);
        let is_withheld = |path: &Path| self.gate.withholds(path);
        let settings = self.settings.current();
        load(&SearchScope {
            is_withheld: &is_withheld,
            ..SearchScope::new(&self.env, &settings, &further)
        })
    }
}

/// Returns the notice that `names` were skipped in an untrusted folder, unless there are none.
fn skipped_for_trust(names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let advice = "To trust it: /trust here";
    Some(format!("this folder is not trusted, so biu skipped {}. {advice}", names.join(", ")))
}
