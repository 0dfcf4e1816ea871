//! Reads marketplaces, which are folders or git repositories with a list of plugins. biu remembers only where
//! each one is, and reads it anew for each installation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use biu_events::CommandOutput;
use serde_json::Value;

use super::source::{self, without_credentials};
use super::{claude_code, manifest};
use crate::extensions::text::{is_there, summary};
use crate::system::atomic_file::replace_whole;
use crate::system::{Environment, nearest, one_or_many};

const LISTINGS: [&str; 2] = [".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json"];
const MAX_LISTING_BYTES: u64 = 16 << 20;
const MAX_DESCRIPTION_CHARS: usize = 100;

pub(super) struct Marketplace {
    pub(super) folder: PathBuf,
    listing: Value,
}

impl Marketplace {
    pub(super) fn is_in(folder: &Path) -> bool {
        LISTINGS.iter().any(|name| is_there(&folder.join(name)))
    }

    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let name = LISTINGS.iter().find(|name| is_there(&folder.join(name)));
        let name = name.ok_or(format!("it has no {}", LISTINGS[0]))?;
        let file = folder.join(name);
        if !file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_LISTING_BYTES) {
            return Err(format!("{name} is not a file of 16 MiB or less"));
        }
        let text = std::fs::read_to_string(file).map_err(|cause| format!("{name}: {cause}"))?;
        let listing = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        Ok(Self {
            folder: folder.to_owned(),
            listing: listing.map_err(|cause| format!("{name}: {cause}"))?,
        })
    }

    /// Opens the marketplace of this name, or else the one in this folder or at this address.
    pub(super) async fn open(
        named: &str,
        staging: &Path,
        env: &Environment,
    ) -> Result<Self, String> {
        let remembered = remembered(env)?.remove(named);
        let folder = match (&remembered, claude_code::marketplace_folder(named, env)) {
            (None, Some(folder)) => folder,
            _ => source::fetch(remembered.as_deref().unwrap_or(named), staging, env).await?,
        };
        if !folder.exists() {
            return Err(format!(
                "there is no marketplace {named:?}. To add one: biu plugin marketplace add <folder or git URL>"
            ));
        }
        Self::read(&folder)
    }

    fn entries(&self) -> &[Value] {
        one_or_many(&self.listing["plugins"])
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Value> {
        self.entries().iter().find(|entry| entry["name"] == name)
    }

    /// Returns a plugin's folder, the folder that its links may lead into, and its entry.
    pub(super) async fn fetch(
        &self,
        name: &str,
        staging: &Path,
        env: &Environment,
    ) -> Result<(PathBuf, PathBuf, &Value), String> {
        let entry = self.entry(name).ok_or_else(|| {
            let names = self.entries().iter().filter_map(|entry| entry["name"].as_str());
            let hint = nearest(name, names).map(|meant| format!(". Did you mean {meant}?"));
            format!("that marketplace has no plugin {name:?}{}", hint.unwrap_or_default())
        })?;
        let source = &entry["source"];
        let text = |key: &str| source[key].as_str();
        let path = source.as_str().or(text("path")).unwrap_or(".");
        let (top, path) = match (text("source"), text("url").or(text("repo"))) {
            (None | Some("local"), None) => {
                let root = self.listing["metadata"]["pluginRoot"]
                    .as_str()
                    .filter(|_| !path.starts_with('.'));
                (self.folder.clone(), Path::new(root.unwrap_or(".")).join(path))
            }
            (_, Some(address)) => (
                source::clone(address, text("sha").or(text("ref")), staging, env).await?,
                path.into(),
            ),
            (Some(kind), None) => {
                return Err(format!(
                    "its source is {kind:?}, and biu installs only from folders and git"
                ));
            }
        };
        let missing = |cause| format!("the marketplace names {}: {cause}", path.display());
        let top = top.canonicalize().map_err(missing)?;
        let folder = top.join(&path).canonicalize().map_err(missing)?;
        if !folder.starts_with(&top) {
            return Err(format!("the marketplace names {}, which leads out of it", path.display()));
        }
        Ok((folder, top, entry))
    }

    /// Remembers that the marketplace is at `written`, and lists its plugins.
    pub(super) fn remember(
        &self,
        written: &str,
        env: &Environment,
    ) -> Result<CommandOutput, String> {
        let name = self.listing["name"].as_str().ok_or("the marketplace has no name")?;
        manifest::check_name(name)?;
        let local = source::locate(Path::new(written), env);
        let place = if local.exists() { local.display().to_string() } else { written.to_owned() };
        let mut all = remembered(env)?;
        if let Some(other) =
            all.insert(name.to_owned(), place.clone()).filter(|other| *other != place)
        {
            let other = without_credentials(&other);
            return Err(format!(
                "{other} has the name {name} too. First run: biu plugin marketplace remove {name}"
            ));
        }
        store(&all, env)?;
        let text = |entry: &Value, key: &str| {
            summary(entry[key].as_str().unwrap_or_default(), MAX_DESCRIPTION_CHARS)
        };
        let rows = self
            .entries()
            .iter()
            .map(|entry| vec![text(entry, "name"), text(entry, "description")]);
        let advice = format!(
            "That is the marketplace {name}. To install one of these: biu plugin install <name>@{name}"
        );
        Ok(CommandOutput::table(rows.collect()).with_text(advice))
    }
}

pub(crate) async fn add_marketplace(
    written: &str,
    env: &Environment,
) -> Result<CommandOutput, String> {
    let work = async {
        let staging = tempfile::tempdir().map_err(|cause| cause.to_string())?;
        Marketplace::read(&source::fetch(written, staging.path(), env).await?)?
            .remember(written, env)
    };
    work.await.map_err(|cause| format!("cannot add {}: {cause}", without_credentials(written)))
}

pub(crate) fn remove_marketplace(name: &str, env: &Environment) -> Result<CommandOutput, String> {
    let mut all = remembered(env)?;
    all.remove(name).ok_or_else(|| format!("you have added no marketplace {name:?} to biu"))?;
    store(&all, env)?;
    Ok(CommandOutput::text(format!("Removed {name}. Its installed plugins stay.")))
}

pub(crate) fn list_marketplaces(env: &Environment) -> Result<CommandOutput, String> {
    let own =
        remembered(env)?.into_iter().map(|(name, place)| vec![name, without_credentials(&place)]);
    let claudes = claude_code::marketplaces(env).into_iter();
    let rows: Vec<_> =
        own.chain(claudes.map(|(name, folder)| vec![name, folder.display().to_string()])).collect();
    Ok(match rows.len() {
        0 => CommandOutput::text(
            "No marketplaces. To add one: biu plugin marketplace add <folder or git URL>",
        ),
        _ => CommandOutput::table(rows),
    })
}

fn file(env: &Environment) -> PathBuf {
    env.settings_dir().join("marketplaces.json")
}

/// Returns the place of each marketplace that the user has added, by its name.
fn remembered(env: &Environment) -> Result<BTreeMap<String, String>, String> {
    let file = file(env);
    if !is_there(&file) {
        return Ok(BTreeMap::new());
    }
    let read = crate::extensions::text::read(&file);
    let parsed =
        read.and_then(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string()));
    parsed.map_err(|cause| format!("{}: {cause}", file.display()))
}

fn store(all: &BTreeMap<String, String>, env: &Environment) -> Result<(), String> {
    let text = format!("{:#}\n", serde_json::json!(all));
    let written = std::fs::create_dir_all(env.settings_dir())
        .and_then(|()| replace_whole(&file(env), text.as_bytes(), 0o600));
    written.map(drop).map_err(|cause| format!("cannot write {}: {cause}", file(env).display()))
}
