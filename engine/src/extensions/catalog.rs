//! Collects all the commands, workflows, skills, agent types, styles and plugins that a session
//! has.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::discovery::{ExtensionKind, Place};
use super::plugins::{Plugin, PluginState};
use super::syntax::Syntax;
use super::text::{file_name, visible_entries};
use super::{
    AgentType, SearchScope, Skill, Source, Style, Template, Workflow, agents, plugins, style,
};
use crate::config::settings::HookSetting;
use crate::system::Environment;

/// The extensions that were found at one moment. Each name appears once in its kind, except among
/// plugins.
#[derive(Debug, Default)]
pub(crate) struct ExtensionCatalog {
    pub(crate) commands: Vec<Template>,
    /// The commands that another of the same name has replaced. They answer only to their long names.
    replaced_commands: Vec<Template>,
    pub(crate) workflows: Vec<Workflow>,
    pub(crate) skills: Vec<Skill>,
    pub(crate) agents: Vec<AgentType>,
    pub(crate) styles: Vec<Style>,
    /// All plugins, including those that are disabled or wait for trust.
    pub(crate) plugins: Vec<Plugin>,
    /// A sentence for each file that is broken, with its path and the cause.
    pub(crate) notices: Vec<String>,
    /// The folders and plugins that were skipped because the project is not trusted.
    pub(crate) awaiting_trust: Vec<String>,
}

/// A folder that has a subfolder for each of `kinds`.
struct Root {
    folder: PathBuf,
    kinds: &'static [ExtensionKind],
    source: Source,
    syntax: Syntax,
}

impl ExtensionCatalog {
    /// Reads all extensions in `scope`. Of two with the same name, the later in [`roots`] wins. A plugin's
    /// takes no name that another file has, and is then known only as `plugin:name`.
    pub(crate) fn load(scope: &SearchScope) -> Self {
        let mut catalog =
            Self { agents: agents::built_in(), styles: style::built_in(), ..Self::default() };
        let prompts = Place {
            kind: ExtensionKind::Command,
            path: scope.env.codex_dir().join("prompts"),
            source: Source::User,
            syntax: Syntax::CodexPrompt,
            plugin_variables: Vec::new(),
        };
        catalog.add(&prompts, scope.env, scope.is_trusted);
        for root in roots(scope) {
            let is_trusted = scope.trusts(root.folder.parent().unwrap_or(&root.folder));
            for place in root.places() {
                if is_trusted || place.source == Source::User {
                    catalog.add(&place, scope.env, scope.is_trusted);
                } else {
                    catalog.await_trust(&place.path, scope.env);
                }
            }
        }
        let plugins = plugins::discover(scope, &mut catalog.notices);
        for plugin in &plugins {
            match plugin.state {
                PluginState::Enabled => catalog.add_plugin(plugin, scope.env),
                PluginState::AwaitingTrust => {
                    catalog.awaiting_trust.push(format!("plugin {}", plugin.name));
                }
                PluginState::Disabled => {}
            }
        }
        Self { plugins, ..catalog }
    }

    /// Returns what one plugin would bring, whether or not it is enabled.
    pub(super) fn of_plugin(plugin: &Plugin, env: &Environment) -> Self {
        let mut catalog = Self::default();
        catalog.add_plugin(plugin, env);
        catalog
    }

    pub(crate) fn command(&self, name: &str) -> Option<&Template> {
        let mut all = self.commands.iter().chain(self.replaced_commands.iter().rev());
        let of_plugin = self.commands.iter().find(|command| command.is_alias(name));
        of_plugin
            .or_else(|| self.commands.iter().find(|command| command.name == name))
            .or_else(|| all.find(|command| command.long_name() == name))
    }

    pub(crate) fn workflow(&self, name: &str) -> Option<&Workflow> {
        self.workflows.iter().find(|workflow| workflow.template.name == name)
    }

    pub(crate) fn skill(&self, name: &str) -> Option<&Skill> {
        let is_its_folder = |skill: &&Skill| {
            skill.template.source.names_of(&file_name(&skill.folder)).iter().any(|it| it == name)
        };
        let of_plugin = self.skills.iter().find(|skill| skill.template.is_alias(name));
        of_plugin
            .or_else(|| self.skills.iter().find(|skill| skill.template.name == name))
            .or_else(|| self.skills.iter().find(is_its_folder))
            .or_else(|| self.skills.iter().find(|skill| skill.template.long_name() == name))
    }

    pub(crate) fn agent(&self, name: &str) -> Option<&AgentType> {
        let of_plugin = self.agents.iter().find(|it| it.source.is_qualified_name(name, &it.name));
        of_plugin.or_else(|| self.agents.iter().find(|it| it.name == name))
    }

    /// Returns a sentence for each thing that a command, a skill or an agent type asks for and biu ignores.
    pub(crate) fn unhonoured(&self) -> impl Iterator<Item = &String> {
        let of_templates = self.templates().flat_map(|template| &template.unhonoured);
        of_templates.chain(self.agents.iter().flat_map(|agent| &agent.unhonoured))
    }

    /// Returns the commands and the skills, which share the names after a slash.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.commands.iter().chain(self.skills.iter().map(|skill| &skill.template))
    }

    pub(crate) fn style(&self, name: &str) -> Option<&Style> {
        self.styles.iter().find(|style| style.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn plugin(&self, name: &str) -> Option<&Plugin> {
        // A plugin that waits for trust must not hide another of the same name.
        let named = self.plugins.iter().filter(|plugin| plugin.name == name);
        named.min_by_key(|plugin| plugin.state == PluginState::AwaitingTrust)
    }

    pub(crate) fn plugin_hooks(&self) -> Vec<HookSetting> {
        self.enabled_plugins().flat_map(Plugin::hook_settings).collect()
    }

    /// Returns the enabled plugins' MCP servers. Each item is a plugin, one of its files, and that
    /// file's map from name to server.
    pub(crate) fn plugin_servers(&self) -> impl Iterator<Item = (&Plugin, &Path, &Value)> {
        self.enabled_plugins().flat_map(|plugin| {
            plugin.servers.iter().map(move |section| (plugin, &*section.file, &section.map))
        })
    }

    fn enabled_plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.iter().filter(|plugin| plugin.state == PluginState::Enabled)
    }

    fn add_plugin(&mut self, plugin: &Plugin, env: &Environment) {
        self.notices.extend_from_slice(&plugin.problems);
        for place in &plugin.places {
            self.add(place, env, false);
        }
    }

    fn add(&mut self, place: &Place, env: &Environment, is_project_trusted: bool) {
        let mut notices = Vec::new();
        place.read(&mut notices, |found| {
            match place.kind {
                ExtensionKind::Command => {
                    let mut command = Template::command(&found)?;
                    qualify_if_taken(
                        &mut command.name,
                        place,
                        self.templates().map(|it| (&it.name, &it.source)),
                    );
                    let replaced = add_or_replace(&mut self.commands, command, |it| &it.name);
                    self.replaced_commands.extend(replaced);
                }
                ExtensionKind::Workflow => {
                    let workflow = Workflow::new(&found, is_project_trusted)?;
                    add_or_replace(&mut self.workflows, workflow, |it| &it.template.name);
                }
                ExtensionKind::Skill => {
                    let mut skill = Skill::new(&found, env)?;
                    qualify_if_taken(
                        &mut skill.template.name,
                        place,
                        self.templates().map(|it| (&it.name, &it.source)),
                    );
                    add_or_replace(&mut self.skills, skill, |it| &it.template.name);
                }
                ExtensionKind::Agent => {
                    let mut agent = AgentType::new(&found)?;
                    qualify_if_taken(
                        &mut agent.name,
                        place,
                        self.agents.iter().map(|it| (&it.name, &it.source)),
                    );
                    add_or_replace(&mut self.agents, agent, |it| &it.name);
                }
                ExtensionKind::Style => {
                    let mut style = Style::new(&found);
                    qualify_if_taken(
                        &mut style.name,
                        place,
                        self.styles.iter().map(|it| (&it.name, &it.source)),
                    );
                    self.styles.retain(|old| !old.name.eq_ignore_ascii_case(&style.name));
                    self.styles.push(style);
                }
            }
            Ok(())
        });
        self.notices.extend(notices);
    }

    /// Notes that `folder` is skipped for lack of trust, if it holds anything.
    fn await_trust(&mut self, folder: &Path, env: &Environment) {
        if visible_entries(folder).is_ok_and(|entries| !entries.is_empty()) {
            self.awaiting_trust.push(biu_replay::shown(folder, env.project()));
        }
    }
}

/// Puts the plugin's name before that of its extension, if something from elsewhere has that one.
fn qualify_if_taken<'a>(
    name: &mut String,
    place: &Place,
    mut taken: impl Iterator<Item = (&'a String, &'a Source)>,
) {
    if let Source::Plugin(plugin) = &place.source
        && taken.any(|(other, source)| other.eq_ignore_ascii_case(name) && *source != place.source)
    {
        *name = format!("{plugin}:{name}");
    }
}

/// Adds `new` to the list, in the place of any earlier item of the same name. Returns that item.
fn add_or_replace<T>(list: &mut Vec<T>, new: T, name: fn(&T) -> &String) -> Option<T> {
    if let Some(old) = list.iter_mut().find(|old| name(old) == name(&new)) {
        return Some(std::mem::replace(old, new));
    }
    list.push(new);
    None
}

/// Returns the folders to read extensions from, in rising order of precedence.
fn roots(scope: &SearchScope) -> Vec<Root> {
    let root = |folder, kinds: &'static [ExtensionKind], source, syntax| Root {
        folder,
        kinds,
        source,
        syntax,
    };
    use ExtensionKind::{Agent, Command, Skill, Style};
    let env = scope.env;
    let is_home = scope.is_home(env.project());
    let folders = env.project_folders();
    let mut owners =
        vec![(env.home().join(".agents"), env.codex_dir(), env.claude_dir(), Source::User)];
    for folder in folders.iter().filter(|folder| !scope.is_home(folder)) {
        owners.push((
            folder.join(".agents"),
            folder.join(".codex"),
            folder.join(".claude"),
            Source::Project,
        ));
    }
    let mut roots = Vec::new();
    for (shared, codex, claude, owner) in owners {
        roots.extend([
            root(codex, &[Skill, Agent], owner.clone(), Syntax::Codex),
            root(shared, &[Skill], owner.clone(), Syntax::Codex),
            root(claude, &[Command, Skill, Agent, Style], owner, Syntax::ClaudeCode),
        ]);
    }
    roots.push(root(scope.env.settings_dir(), &ExtensionKind::ALL, Source::User, Syntax::Biu));
    for further in scope.further_directories {
        if !folders.contains(&further.as_path()) && !scope.is_home(further) {
            roots.push(root(
                further.join(".biumind"),
                &[ExtensionKind::Skill],
                Source::Project,
                Syntax::Biu,
            ));
        }
    }
    if !is_home {
        for folder in &folders {
            let kinds = &ExtensionKind::ALL;
            roots.push(root(folder.join(".biumind"), kinds, Source::Project, Syntax::Biu));
        }
    }
    roots
}

impl Root {
    fn places(&self) -> impl Iterator<Item = Place> {
        self.kinds.iter().map(|&kind| Place {
            kind,
            path: self.folder.join(kind.folder()),
            source: self.source.clone(),
            syntax: self.syntax,
            plugin_variables: Vec::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::scratch::Scratch;

    fn commands(catalog: &ExtensionCatalog) -> Vec<String> {
        catalog.commands.iter().map(|it| format!("{} {}", it.name, it.source)).collect()
    }

    #[test]
    fn later_places_win_and_a_project_waits_for_trust() {
        let scratch = Scratch::new();
        for file in [
            "project/.claude/commands/a.md",
            "project/.claude/commands/git/push.md",
            "home/.biumind/commands/a.md",
            "home/.biumind/commands/b.md",
            "home/.biumind/commands/deep/unseen.md",
            "project/.biumind/commands/b.md",
            "project/.biumind/commands/c.md",
            "project/.biumind/plugins/kit/commands/c.md",
        ] {
            scratch.write(file, "text");
        }
        scratch.link("project/.claude/commands/git/circle", "project/.claude/commands");
        let catalog = ExtensionCatalog::load(&scratch.trusted());
        assert_eq!(
            commands(&catalog),
            ["a user", "git:push project", "b project", "c project", "kit:c plugin kit"]
        );
        assert!(catalog.command("kit:c").is_some() && catalog.notices.is_empty());

        let catalog = ExtensionCatalog::load(&scratch.untrusted());
        assert_eq!(commands(&catalog), ["a user", "b user"]);
        assert_eq!(catalog.awaiting_trust, [".claude/commands", ".biumind/commands", "plugin kit"]);
    }

    #[test]
    fn at_home_all_is_the_users_own_and_what_is_broken_is_named_once() {
        let scratch = Scratch::started_in("home");
        scratch.write_all(&[
            ("home/.claude/commands/a.md", "text"),
            ("elsewhere/b.md", "text"),
            ("elsewhere/1st.md", "text"),
            ("elsewhere/empty.md", ""),
            ("home/.biumind/agents/mute.md", "text"),
        ]);
        scratch.link("home/.biumind/commands", "elsewhere");
        scratch.link("home/.biumind/skills/gone", "nowhere");
        let catalog = ExtensionCatalog::load(&scratch.untrusted());
        assert_eq!(commands(&catalog), ["a user", "b user"]);
        assert_eq!((catalog.notices.len(), catalog.awaiting_trust.len()), (4, 0));
    }
}
