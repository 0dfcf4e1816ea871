//! Lists the files, keys and fields of other agents that biu does not honour.

use std::path::{Path, PathBuf};

use biu_events::{CommandInfo, without_alias};

use crate::config::settings::{Settings, SettingsFile, unused_keys};
use crate::extensions::plugins::PluginState;
use crate::extensions::{ExtensionCatalog, Instructions, Source};
use crate::mcp::ServerConfig;
use crate::system::files::read_small;
use crate::system::{Environment, claude_name_of};

const IMPORT_IT: &str = "To use it, name it after an @ in AGENTS.md";
const NO_CODEX_PLUGINS: &str = "The skills of a plugin for Codex can go into .agents/skills";
/// The files in a project that biu does not read, each with what to do instead.
const IN_PROJECTS: [(&str, &str); 16] = [
    (".agents/plugins/marketplace.json", NO_CODEX_PLUGINS),
    (".codex-plugin", NO_CODEX_PLUGINS),
    (".codex/prompts", "Its prompts can go into .claude/commands"),
    (".clinerules", IMPORT_IT),
    (".cursor/rules", IMPORT_IT),
    (".cursorrules", IMPORT_IT),
    (".github/copilot-instructions.md", IMPORT_IT),
    (".github/instructions", IMPORT_IT),
    (".windsurfrules", IMPORT_IT),
    ("GEMINI.md", IMPORT_IT),
    (".cursor/mcp.json", "Its servers can go into .mcp.json"),
    (".vscode/mcp.json", "Its servers can go into .mcp.json"),
    (".gemini/settings.json", "Its servers can go into .mcp.json"),
    ("opencode.json", "Its servers can go into .mcp.json"),
    (".opencode", "Its commands, agents and skills can go into .biumind"),
    (".pi", "Its prompts and skills can go into .biumind"),
];
const IN_CODEX_FOLDERS: [(&str, &str); 2] = [
    ("hooks.json", "Its hooks can go into settings.json"),
    ("rules", "Its rules can go into settings.json, as permissions"),
];
const IN_CLAUDE_FOLDERS: [(&str, &str); 4] = [
    ("hooks/hooks.json", "Its hooks can go into settings.json"),
    ("keybindings.json", "biu's keys are fixed"),
    ("workflows", "biu's workflows are Markdown files"),
    ("agent-memory", "Agents have no memory of their own"),
];
const USED_CODEX_KEYS: [&str; 2] = ["mcp_servers", "project_doc_fallback_filenames"];

/// Returns a sentence for each file of which all or a part is ignored.
pub(crate) fn ignored(
    env: &Environment,
    settings: &Settings,
    instructions: &Instructions,
    catalog: &ExtensionCatalog,
    servers: &[ServerConfig],
    built_in: &[CommandInfo],
) -> Vec<String> {
    let mut sentences = instructions.notices.clone();
    for (id, _) in settings.claudes_plugins.iter().filter(|(_, is_on)| **is_on) {
        if catalog.plugin(id.split('@').next().unwrap_or(id)).is_none() {
            sentences.push(format!(
                "the plugin {id} is enabled, but not installed. Run: biu plugin install {id}"
            ));
        }
    }
    let memory =
        env.claude_dir().join("projects").join(claude_name_of(env.root())).join("memory/MEMORY.md");
    if memory.exists() {
        sentences.push(format!(
            "{} is not read. To use it, name it after an @ in CLAUDE.local.md",
            memory.display()
        ));
    }
    for (file, other) in &instructions.hidden {
        sentences.push(format!(
            "{} is not read, because {} takes its place",
            file.display(),
            other.display()
        ));
    }
    let mut ignore_keys = |file: &Path, keys: &[String]| {
        if !keys.is_empty() {
            sentences.push(format!("{}: biu ignores {}", file.display(), keys.join(", ")));
        }
    };
    for file in SettingsFile::all(env) {
        ignore_keys(&file.path, &unused_keys(&file));
    }
    let codex_folders = folders_named(".codex", env.codex_dir(), env);
    for file in codex_folders.iter().map(|folder| folder.join("config.toml")) {
        let config: toml::Table =
            toml::from_str(&read_small(&file).unwrap_or_default()).unwrap_or_default();
        let keys = config
            .into_iter()
            .map(|(key, _)| key)
            .filter(|key| !USED_CODEX_KEYS.contains(&key.as_str()));
        ignore_keys(&file, &keys.collect::<Vec<_>>());
    }
    for server in servers {
        let fields: Vec<_> =
            server.unused_fields.iter().map(|field| format!("{}.{field}", server.name)).collect();
        ignore_keys(&server.source, &fields);
    }
    for plugin in catalog.plugins.iter().filter(|plugin| plugin.state == PluginState::Enabled) {
        ignore_keys(
            &plugin.folder,
            &plugin.unsupported.iter().map(|&part| part.to_owned()).collect::<Vec<_>>(),
        );
    }
    sentences.extend(catalog.unhonoured().cloned());
    for template in catalog.templates().filter(|it| !matches!(it.source, Source::Plugin(_))) {
        // The long name leads to the command, if a skill has it too.
        let is_reached =
            catalog.command(&template.long_name()).is_none_or(|it| it.path == template.path);
        let name = without_alias(&template.name);
        if is_reached && built_in.iter().any(|command| command.name.eq_ignore_ascii_case(name)) {
            sentences.push(template.notice_of_built_in());
        }
    }
    for (file, written) in &instructions.missing_imports {
        sentences.push(format!("{} imports {written}, which is not there", file.display()));
    }

    let projects = env.project_folders().into_iter().map(Path::to_owned).collect();
    let claude_folders = folders_named(".claude", env.claude_dir(), env);
    let shared_folders = folders_named(".agents", env.home().join(".agents"), env);
    for folder in claude_folders.iter().chain(&codex_folders).chain(&shared_folders) {
        for path in entries_of(&folder.join("skills")).filter(|path| is_misplaced_skill(path)) {
            let advice = "A skill is a folder with a SKILL.md, directly in skills";
            sentences.push(format!("{} is not read. {advice}", path.display()));
        }
    }
    for path in claude_folders.iter().flat_map(|folder| entries_of(&folder.join("rules"))) {
        if path.extension().is_some_and(|it| it == "mdc") {
            sentences.push(format!("{} is not read. A rule's name ends in .md", path.display()));
        }
    }
    for (folders, names) in [
        (projects, &IN_PROJECTS[..]),
        (codex_folders, &IN_CODEX_FOLDERS),
        (claude_folders, &IN_CLAUDE_FOLDERS),
    ] {
        for (folder, (name, advice)) in
            folders.iter().flat_map(|folder| names.iter().map(move |name| (folder, name)))
        {
            let path = folder.join(name);
            if path.canonicalize().is_ok_and(|real| !is_loaded(&real, instructions)) {
                sentences.push(format!("{} is not read. {advice}", path.display()));
            }
        }
    }
    sentences
}

/// Returns the paths in a folder, apart from hidden ones.
fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")).map(|it| it.path())
}

/// Returns whether an entry of a `skills` folder is not a skill, but looks as if it were meant as one or several.
fn is_misplaced_skill(path: &Path) -> bool {
    if path.is_file() {
        return path.extension().is_some_and(|it| it == "md") && !path.ends_with("README.md");
    }
    let is_skill = |folder: &Path| folder.join("SKILL.md").exists();
    !is_skill(path) && (path.join("skill.md").exists() || entries_of(path).any(|it| is_skill(&it)))
}

/// Returns the user's folder for an agent, and the project's.
fn folders_named(name: &str, users: PathBuf, env: &Environment) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        env.project_folders().iter().map(|folder| folder.join(name)).collect();
    if !folders.contains(&users) {
        folders.push(users);
    }
    folders
}

/// Returns whether an instruction file is a link to `real`, or imports it.
fn is_loaded(real: &Path, instructions: &Instructions) -> bool {
    let mut paths =
        instructions.files.iter().flat_map(|file| file.imports.iter().chain([&file.path]));
    paths.any(|path| path.canonicalize().is_ok_and(|path| path == real))
}
