//! Describes plugins to the user, for the commands that list, show and validate them.

use std::path::Path;

use biu_events::CommandOutput;
use serde_json::Value;

use super::marketplace::Marketplace;
use super::source::locate;
use super::{Plugin, Section, manifest};
use crate::extensions::ExtensionCatalog;
use crate::system::Environment;

pub(crate) fn list(catalog: &ExtensionCatalog, env: &Environment) -> CommandOutput {
    if catalog.plugins.is_empty() {
        return CommandOutput::text(
            "No plugins. To add one: biu plugin install <folder, git URL or name@marketplace>",
        );
    }
    let row = |plugin: &Plugin| {
        let parts = contents(plugin, &ExtensionCatalog::of_plugin(plugin, env));
        let counts = parts.iter().map(|(noun, names)| match names.len() {
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        vec![plugin.name.clone(), plugin.version.clone(), plugin.state.to_string(), counts]
    };
    CommandOutput::table(catalog.plugins.iter().map(row).collect())
}

pub(crate) fn show(
    catalog: &ExtensionCatalog,
    name: &str,
    env: &Environment,
) -> Result<CommandOutput, String> {
    let missing = || format!("there is no plugin {name:?}. `biu plugin list` names them");
    let plugin = catalog.plugin(name).ok_or_else(missing)?;
    let heading = format!("{} {} ({})", plugin.name, plugin.version, plugin.state);
    Ok(details(heading, plugin, &ExtensionCatalog::of_plugin(plugin, env)))
}

/// Checks a plugin as installing does. A part that would be skipped is named, and does not make it invalid.
pub(crate) fn validate(path: &Path, env: &Environment) -> CommandOutput {
    let folder = locate(path, env);
    // A plugin may be described only by its entry in the marketplace around it.
    let by_entry = || {
        let top = folder.ancestors().find(|it| Marketplace::is_in(it))?;
        let marketplace = Marketplace::read(top).ok()?;
        let entry = marketplace.entry(folder.file_name()?.to_str()?)?;
        manifest::read(&folder, entry, env).ok()?
    };
    match open(&folder, env).or_else(|cause| by_entry().ok_or(cause)) {
        Ok(plugin) => {
            let parts = ExtensionCatalog::of_plugin(&plugin, env);
            let remark = if parts.notices.is_empty() { "" } else { ", but biu skips a part of it" };
            details(
                format!("{} {} is valid{remark}.", plugin.name, plugin.version),
                &plugin,
                &parts,
            )
        }
        Err(cause) => CommandOutput {
            failure: Some(format!("{} is not a valid plugin: {cause}", folder.display())),
            ..CommandOutput::default()
        },
    }
}

/// Reads the plugin in `folder`. The error says why the folder is not a plugin.
pub(super) fn open(folder: &Path, env: &Environment) -> Result<Plugin, String> {
    manifest::read(folder, &Value::Null, env)?.ok_or_else(|| {
        let cause = if !folder.is_dir() {
            "there is no such folder"
        } else if Marketplace::is_in(folder) {
            "it is a marketplace. `biu plugin marketplace add` lists its plugins"
        } else {
            "it has no plugin.json, and none of commands, agents, skills, output-styles and hooks"
        };
        cause.to_owned()
    })
}

/// Describes one plugin in full. `parts` is the catalog of what it brings.
pub(super) fn details(heading: String, plugin: &Plugin, parts: &ExtensionCatalog) -> CommandOutput {
    let mut rows = vec![
        ("description".to_owned(), plugin.description.clone()),
        ("folder".to_owned(), plugin.folder.display().to_string()),
    ];
    rows.extend(plugin.about.iter().map(|(key, value)| (key.to_string(), value.clone())));
    let listed = contents(plugin, parts).into_iter();
    rows.extend(listed.map(|(noun, names)| (format!("{noun}s"), names.join(", "))));
    rows.push(("not supported".to_owned(), plugin.unsupported.join(", ")));
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    let output = CommandOutput::text(heading)
        .with_table(rows.map(|(label, value)| vec![label, value]).collect());

    let remarks: Vec<_> = parts.notices.iter().chain(parts.unhonoured()).cloned().collect();
    if remarks.is_empty() { output } else { output.with_text(remarks.join("\n")) }
}

/// Returns the names of everything that the plugin brings, under the noun for each kind.
fn contents(plugin: &Plugin, parts: &ExtensionCatalog) -> Vec<(&'static str, Vec<String>)> {
    let keys = |sections: &[Section]| {
        sections.iter().flat_map(Section::entries).map(|(key, _)| key.clone()).collect()
    };
    let mut contents: Vec<(_, Vec<_>)> = vec![
        ("command", parts.commands.iter().map(|it| format!("/{}", it.name)).collect()),
        ("agent", parts.agents.iter().map(|it| it.name.clone()).collect()),
        ("skill", parts.skills.iter().map(|it| it.template.name.clone()).collect()),
        ("output style", parts.styles.iter().map(|it| it.name.clone()).collect()),
        ("hook", keys(&plugin.hooks)),
        ("MCP server", keys(&plugin.servers)),
    ];
    contents.retain(|(_, names)| !names.is_empty());
    contents
}
