//! Handles `/plugin`.

use std::path::Path;

use biu_events::CommandOutput;
use clap::{Args, Parser, Subcommand};

use super::arguments::not_a_flag;
use super::{Arguments, CommandResult, cannot};
use crate::extensions::plugins;
use crate::session::Session;

const HOOKS_WAIT: &str = "Changes to hooks apply when biu restarts.";

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct PluginArguments {
    #[command(subcommand)]
    action: Option<PluginAction>,
    /// A name by itself is short for `show <name>`.
    #[arg(allow_hyphen_values = true, value_parser = not_a_flag)]
    name: Option<String>,
}

#[derive(Subcommand)]
enum PluginAction {
    List,
    Reload,
    Show(Named),
    Enable(Named),
    Disable(Named),
    Install {
        #[arg(allow_hyphen_values = true)]
        source: String,
        #[arg(long)]
        force: bool,
    },
    Uninstall(Named),
    Marketplace {
        #[command(subcommand)]
        action: Option<MarketplaceAction>,
    },
    Validate {
        #[arg(allow_hyphen_values = true)]
        path: String,
    },
}

#[derive(Subcommand)]
enum MarketplaceAction {
    List,
    Add(Named),
    Remove(Named),
}

#[derive(Args)]
struct Named {
    #[arg(allow_hyphen_values = true)]
    name: String,
}

pub(super) async fn plugin(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let PluginArguments { action, name } = given.parse_quoted()?;
    let action = match name {
        Some(name) => PluginAction::Show(Named { name }),
        None => action.unwrap_or(PluginAction::List),
    };
    let catalog = session.extensions.catalog();
    let env = &session.env;
    let output = match action {
        PluginAction::List => Ok(plugins::list(&catalog, env)),
        PluginAction::Reload => {
            session.extensions.mcp.forget_files();
            Ok(plugins::list(&catalog, env).with_text(format!("Reloaded. {HOOKS_WAIT}")))
        }
        PluginAction::Show(Named { name }) => plugins::show(&catalog, &name, env).map_err(cannot),
        PluginAction::Enable(Named { name }) => switch(session, &name, false),
        PluginAction::Disable(Named { name }) => switch(session, &name, true),
        PluginAction::Install { source, force } => {
            plugins::install(&source, force, env).await.map_err(cannot)
        }
        PluginAction::Uninstall(Named { name }) => plugins::uninstall(&name, env).map_err(cannot),
        PluginAction::Marketplace { action } => match action.unwrap_or(MarketplaceAction::List) {
            MarketplaceAction::List => plugins::list_marketplaces(env),
            MarketplaceAction::Add(Named { name }) => plugins::add_marketplace(&name, env).await,
            MarketplaceAction::Remove(Named { name }) => plugins::remove_marketplace(&name, env),
        }
        .map_err(cannot),
        PluginAction::Validate { path } => Ok(plugins::validate(Path::new(&path), env)),
    };
    session.refresh_extensions();
    output
}

fn switch(session: &Session, name: &str, is_disabled: bool) -> CommandResult {
    let settings = &session.settings;
    let is_listed = || settings.current().disabled_plugins.iter().any(|listed| listed == name);
    if session.extensions.catalog().plugin(name).is_none() && !is_listed() {
        return Err(cannot(format!("there is no plugin {name:?}. /plugin lists them")));
    }
    settings.set_plugin_disabled(name, is_disabled)?;
    match (is_disabled, is_listed()) {
        (true, _) => Ok(CommandOutput::text(format!("{name} is disabled. {HOOKS_WAIT}"))),
        (false, false) => Ok(CommandOutput::text(format!("{name} is enabled. {HOOKS_WAIT}"))),
        (false, true) => {
            Err(cannot(format!("{name} is still in plugins.disabled of this project's settings")))
        }
    }
}
