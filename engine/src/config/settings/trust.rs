//! Keeps the list of trusted folders. Only in those may a project's own files loosen the settings.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use biu_events::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{layer, rewrite};
use crate::system::{Environment, lock};

pub(super) const AGENT_FILES: [&str; 5] = [".agents", ".biumind", ".claude", ".codex", ".mcp.json"];

pub(crate) struct Trust {
    file: PathBuf,
    /// The project's folders, from the repository's root down to where biu was started.
    folders: Vec<PathBuf>,
    /// `BIU_TRUST` is on, so every folder is trusted.
    covers_everything: bool,
    for_this_run: Mutex<Vec<PathBuf>>,
}

/// The contents of `trust.json`.
#[derive(Default, Deserialize)]
struct Store {
    #[serde(default)]
    trusted: BTreeSet<String>,
    #[serde(flatten)]
    others: JsonObject,
}

impl Trust {
    pub(crate) fn new(env: &Environment) -> Self {
        Self {
            file: env.settings_dir().join("trust.json"),
            folders: env.project_folders().into_iter().map(Path::to_owned).collect(),
            covers_everything: crate::system::switch(env.var("BIU_TRUST")) == Some(true),
            for_this_run: Mutex::default(),
        }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Returns why the project is trusted, such as "for this run", or `None` if it is not.
    pub(crate) fn of_project(&self) -> Option<String> {
        self.of(self.folders.last()?)
    }

    pub(crate) fn trusted_project_folders(&self) -> Vec<PathBuf> {
        self.folders.iter().skip_while(|folder| self.of(folder).is_none()).cloned().collect()
    }

    /// Returns the folder that the user means by "here": the highest of the project's that has files for
    /// an agent, or else the one that biu was started in.
    pub(crate) fn here(&self) -> &Path {
        let has_files =
            |folder: &&PathBuf| AGENT_FILES.iter().any(|name| folder.join(name).exists());
        self.folders.iter().find(has_files).or(self.folders.last()).expect("a project has a folder")
    }

    /// Returns why `folder` is trusted, or `None` if it is not.
    pub(crate) fn of(&self, folder: &Path) -> Option<String> {
        if self.covers_everything {
            return Some("by BIU_TRUST".to_owned());
        }
        let stored = self.stored().unwrap_or_default();
        // An entry is never resolved anew: a link put in its place must not move the trust.
        if let Some(entry) =
            stored.iter().find(|entry| entry.is_absolute() && folder.starts_with(entry))
        {
            return Some(format!("by the entry {} in {}", entry.display(), self.file.display()));
        }
        if lock(&self.for_this_run).iter().any(|entry| folder.starts_with(entry)) {
            return Some("for this run".to_owned());
        }
        None
    }

    /// Returns the folders that `trust.json` lists.
    pub(crate) fn stored(&self) -> Result<Vec<PathBuf>, String> {
        let store =
            layer::read(&self.file).and_then(|text| layer::parse::<Store>(&text, &self.file));
        let store =
            store.map_err(|problem| format!("{problem}. Until it is mended it trusts nothing"))?;
        Ok(store.trusted.into_iter().map(PathBuf::from).collect())
    }

    pub(crate) fn add_for_this_run(&self, folder: &Path) {
        lock(&self.for_this_run).push(folder.to_owned());
    }

    pub(crate) fn add(&self, folder: &Path) -> Result<(), String> {
        let folder = rewrite::as_json_text(folder)?;
        self.update(|trusted| {
            trusted.insert(folder.to_owned());
        })
    }

    /// Removes the entry for exactly this folder, and returns whether there was one.
    pub(crate) fn remove(&self, folder: &Path) -> Result<bool, String> {
        let was_for_this_run =
            lock(&self.for_this_run).extract_if(.., |entry| entry == folder).count() > 0;
        let was_stored = self.stored()?.iter().any(|entry| entry == folder);
        if was_stored {
            self.update(|trusted| trusted.retain(|entry| Path::new(entry) != folder))?;
        }
        Ok(was_stored || was_for_this_run)
    }

    /// Changes the stored list. A damaged file is set aside as `trust.json.damaged`.
    fn update(&self, change: impl FnOnce(&mut BTreeSet<String>)) -> Result<(), String> {
        let cannot = |cause| format!("cannot write {}: {cause}", self.file.display());
        rewrite::update(&self.file, 0o600, |text| {
            let Store { mut trusted, mut others } =
                match text.and_then(|text| layer::parse(&text, &self.file)) {
                    Ok(store) => store,
                    Err(_) => {
                        fs::rename(&self.file, self.file.with_extension("json.damaged"))
                            .map_err(cannot)?;
                        Store::default()
                    }
                };
            change(&mut trusted);
            others.insert("trusted".to_owned(), json!(trusted));
            Ok(Value::Object(others))
        })?;
        fs::set_permissions(&self.file, fs::Permissions::from_mode(0o600)).map_err(cannot)
    }
}
