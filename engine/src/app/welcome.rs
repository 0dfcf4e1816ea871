//! Sums up, at the first start in a project, what biu has found of other agents and uses.

use biu_events::Count;
use biu_replay::some_of;

use super::archive::import::count_transcripts;
use super::commands::dispatch::built_in_commands;
use super::diagnosis::ignored::ignored;
use crate::config::FileDialect;
use crate::config::settings::SettingsFile;
use crate::extensions::plugins::PluginState;
use crate::extensions::{Instructions, Source};
use crate::session::Session;

const MAX_NAMED_FILES: usize = 5;

/// Returns a few notices, or none if the user has no files of another agent's.
pub(super) fn summary(session: &Session) -> Vec<String> {
    let Session { env, extensions, .. } = session;
    let instructions = extensions.with_search_scope(Instructions::load);
    let catalog = extensions.catalog();
    let servers = extensions.mcp.configs();
    let transcripts = count_transcripts(env);
    let current = session.settings.current();
    let ignored =
        ignored(env, &current, &instructions, &catalog, &servers, &built_in_commands()).len();

    let mut paths: Vec<_> = instructions.files.iter().map(|file| &*file.path).collect();
    let settings = SettingsFile::all(env);
    let of_claude = settings
        .iter()
        .filter(|file| file.dialect == FileDialect::ClaudeCode && file.path.exists());
    let has_settings = of_claude.clone().next().is_some();
    let mut sources = catalog
        .templates()
        .map(|it| &*it.path)
        .chain(servers.iter().map(|it| &*it.source))
        .chain(paths.iter().copied());
    let is_bius = |path: &std::path::Path| {
        path.iter().any(|part| {
            [".biu", ".biumind", "BIUMIND.md", "BIUMIND.local.md"].iter().any(|it| part == *it)
        })
    };
    let has_agents =
        [env.claude_dir(), env.root().join(".claude")].iter().any(|it| it.join("agents").exists());
    if sources.all(|path| is_bius(path) || path == session.config.path || !path.is_absolute())
        && !has_settings
        && !has_agents
        && transcripts + ignored == 0
    {
        return Vec::new();
    }

    paths.extend(of_claude.map(|file| &*file.path));
    let counts = [
        Count::new(instructions.path_rules.len(), "rule by path", "rules by path"),
        Count::new(catalog.commands.len(), "command", "commands"),
        Count::new(catalog.skills.len(), "skill", "skills"),
        Count::new(
            catalog.agents.iter().filter(|it| it.source != Source::BuiltIn).count(),
            "agent",
            "agents",
        ),
        Count::new(
            catalog.plugins.iter().filter(|it| it.state == PluginState::Enabled).count(),
            "plugin",
            "plugins",
        ),
        Count::new(
            servers.iter().filter(|it| it.is_trusted && !it.is_disabled).count(),
            "MCP server",
            "MCP servers",
        ),
        Count::new(
            if current.is_trusted { session.tools.hooks.all.len() } else { 0 },
            "hook",
            "hooks",
        ),
    ];
    let mut used = vec![some_of(paths, MAX_NAMED_FILES, env.project())];
    used.extend(counts.iter().filter(|count| count.number > 0).map(Count::to_string));
    used.retain(|part| !part.is_empty());

    let mut notices = Vec::new();
    if !used.is_empty() {
        notices.push(format!("first start here, using {}", used.join("; ")));
    }
    if transcripts > 0 {
        let count = Count::new(transcripts, "conversation", "conversations");
        notices.push(format!(
            "other agents have {count} here. To go on with one: biu sessions import"
        ));
    }
    if ignored > 0 {
        let count = Count::new(ignored, "thing", "things");
        notices.push(format!("`biu doctor` lists {count} in your files that biu does not use"));
    }
    notices
}
