//! Installs plugins in the user's folder, and removes them. The work happens in a hidden staging
//! folder beside the plugins, so that no session sees half a plugin, and a failure leaves the old
//! one in place.

use std::path::{Path, PathBuf};
use std::{fs, io};

use biu_events::CommandOutput;
use serde_json::Value;
use tempfile::TempDir;

use super::copy::copy_folder;
use super::marketplace::Marketplace;
use super::report::{details, open};
use super::source::{self, locate, without_credentials};
use super::{Plugin, manifest, users_folder};
use crate::extensions::ExtensionCatalog;
use crate::extensions::text::{file_name, is_there, read_json, visible_entries};
use crate::system::{Environment, blocking};

/// A plugin that is about to be copied.
struct Original {
    folder: PathBuf,
    /// The plugin's links may lead anywhere in this folder.
    top: PathBuf,
    /// What its marketplace says of it, or null.
    entry: Value,
}

/// Installs from a folder, a git URL or `name@marketplace`. A marketplace itself is added, and its plugins listed.
pub(crate) async fn install(
    written: &str,
    force: bool,
    env: &Environment,
) -> Result<CommandOutput, String> {
    let work = async {
        let staging = staging_in(&users_folder(env))?;
        let original = if let Some((name, marketplace)) = in_marketplace(written, env) {
            let marketplace = Marketplace::open(marketplace, staging.path(), env).await?;
            let (folder, top, entry) = marketplace.fetch(name, staging.path(), env).await?;
            Original { folder, top, entry: entry.clone() }
        } else {
            let folder = source::fetch(written, staging.path(), env).await?;
            let has_manifest = [".claude-plugin/plugin.json", "plugin.json"]
                .iter()
                .any(|it| is_there(&folder.join(it)));
            if Marketplace::is_in(&folder) && !has_manifest {
                return Marketplace::read(&folder)?.remember(written, env);
            }
            Original { top: folder.clone(), folder, entry: Value::Null }
        };
        let own_env = env.clone();
        let plugin = blocking(move || place(&original, staging, force, &own_env)).await?;
        let heading = format!("Installed {} {}.", plugin.name, plugin.version);
        Ok(details(heading, &plugin, &ExtensionCatalog::of_plugin(&plugin, env)))
    };
    work.await.map_err(|cause| format!("cannot install {}: {cause}", without_credentials(written)))
}

/// Splits `name@marketplace`. A folder of that name and an address such as `git@host:path` are something else.
fn in_marketplace<'a>(written: &'a str, env: &Environment) -> Option<(&'a str, &'a str)> {
    let (name, marketplace) = written.split_once('@')?;
    let is_address =
        marketplace.contains(':') && !marketplace.contains("://") && !marketplace.contains('@');
    let is_other =
        is_address || name.contains([':', '/']) || locate(Path::new(written), env).exists();
    (!is_other).then_some((name, marketplace))
}

pub(crate) fn uninstall(name: &str, env: &Environment) -> Result<CommandOutput, String> {
    let plugins_dir = users_folder(env);
    let missing = || {
        format!(
            "there is no plugin {name:?} in {}. To turn off one from elsewhere: biu plugin disable {name}",
            plugins_dir.display()
        )
    };
    let folder = installed(name, env).ok_or_else(missing)?;
    let staging = staging_in(&plugins_dir)?;
    // If the plugin's folder is a link, this removes only the link.
    let removal = fs::rename(&folder, staging.path().join("old")).and_then(|()| staging.close());
    removal.map_err(|cause| format!("cannot remove {}: {cause}", folder.display()))?;
    Ok(CommandOutput::text(format!("Uninstalled {name} from {}.", folder.display())))
}

/// Finds an installed plugin by the name in its manifest. Failing that, it goes by the folder's
/// name, which also finds a plugin whose manifest is broken.
fn installed(name: &str, env: &Environment) -> Option<PathBuf> {
    let folders = visible_entries(&users_folder(env)).ok()?;
    let declares_name = |folder: &&PathBuf| matches!(manifest::read(folder, &Value::Null, env), Ok(Some(plugin)) if plugin.name == name);
    let declared = folders.iter().find(declares_name);
    declared.or_else(|| folders.iter().find(|folder| file_name(folder) == name)).cloned()
}

fn staging_in(plugins_dir: &Path) -> Result<TempDir, String> {
    let staging = fs::create_dir_all(plugins_dir).and_then(|()| {
        tempfile::Builder::new().prefix(".staging-").tempdir_in(plugins_dir.canonicalize()?)
    });
    staging.map_err(|cause| format!("cannot write to {}: {cause}", plugins_dir.display()))
}

/// Copies the plugin into the user's folder, by way of `staging`.
fn place(
    original: &Original,
    staging: TempDir,
    force: bool,
    env: &Environment,
) -> Result<Plugin, String> {
    let Original { folder, top, entry } = original;
    let plugins_dir = users_folder(env);
    if staging.path().starts_with(folder) {
        return Err(format!("it holds {}, where its copy would go", plugins_dir.display()));
    }
    let name = match entry["name"].as_str() {
        Some(name) => manifest::check_name(name).map(|()| name.to_owned())?,
        None => open(folder, env)?.name,
    };
    if name.is_empty() || name.starts_with('.') {
        return Err("a hidden folder needs a plugin.json that names the plugin".to_owned());
    }
    let destination = installed(&name, env).unwrap_or_else(|| plugins_dir.join(&name));
    if is_there(&destination) && !force {
        return Err(format!("{} exists already. --force overwrites it", destination.display()));
    }
    let copy = staging.path().join("new");
    copy_folder(folder, &copy, top)?;
    if !entry.is_null() {
        add_to_manifest(&copy, entry)?;
    }
    // The copy is checked too, since a path in the manifest may be valid only where the original
    // lies.
    open(&copy, env)?;
    swap_in(&copy, &destination, staging)
        .map_err(|cause| format!("cannot write {}: {cause}", destination.display()))?;
    open(&destination, env)
}

/// Writes what only the marketplace says of a plugin into the manifest of its copy.
fn add_to_manifest(copy: &Path, entry: &Value) -> Result<(), String> {
    let file = copy.join(".claude-plugin/plugin.json");
    if is_there(&copy.join("plugin.json")) && !is_there(&file) {
        return Ok(());
    }
    let mut merged = manifest::of_entry(entry);
    let own = if is_there(&file) { read_json(&file)? } else { Value::Null };
    // The user knows the plugin by the marketplace's name for it.
    for (key, value) in own.as_object().into_iter().flatten().filter(|(key, _)| *key != "name") {
        merged[key] = value.clone();
    }
    let written = fs::create_dir_all(copy.join(".claude-plugin"))
        .and_then(|()| fs::write(&file, format!("{merged:#}\n")));
    written.map_err(|cause| format!("cannot write its manifest: {cause}"))
}

/// Moves `copy` to `destination`. If that fails, the old plugin is put back, or else kept in
/// `staging`.
fn swap_in(copy: &Path, destination: &Path, staging: TempDir) -> io::Result<()> {
    let old = staging.path().join("old");
    if is_there(destination) {
        fs::rename(destination, &old)?;
    }
    let Err(cause) = fs::rename(copy, destination) else { return Ok(()) };
    if is_there(&old) && fs::rename(&old, destination).is_err() {
        let kept = staging.keep().join("old");
        return Err(io::Error::other(format!("{cause}. The old copy is in {}", kept.display())));
    }
    Err(cause)
}
