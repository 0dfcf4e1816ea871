//! Builds the system prompt, apart from the description of the surroundings.

use std::path::PathBuf;
use std::sync::Mutex;

use crate::extensions::{Instructions, MemoryStore};
use crate::system::lock;
use crate::tools::Toolbox;

const INSTRUCTIONS: &str = include_str!("instructions.md");
const SEARCH_ADVICE: &str = "- Search with Grep and Glob, read only the lines you need, and put independent calls in one reply.";
const AS_SUBAGENT: &str = "Another agent gave you this task, and gets only your last message.";

pub(crate) struct SystemPrompt {
    /// The text that `--system` puts at the start.
    opening: String,
    from_files: Mutex<Option<FromFiles>>,
}

/// The part of the prompt that comes from files. Each change to it empties the prompt cache, so it is kept
/// until it is forgotten on purpose, or the trust or the working directories change.
struct FromFiles {
    is_trusted: bool,
    directories: Vec<PathBuf>,
    text: String,
}

impl SystemPrompt {
    pub(super) fn new(opening: Option<&str>) -> Self {
        Self { opening: opening.unwrap_or_default().to_owned(), from_files: Mutex::default() }
    }

    /// Makes the next rendering read the instruction files and the memory again.
    pub(crate) fn forget_files(&self) {
        *lock(&self.from_files) = None;
    }

    pub(super) fn render(&self, tools: &Toolbox) -> String {
        let advice = if tools.has("Grep") && tools.has("Glob") { SEARCH_ADVICE } else { "" };
        let general = format!("{INSTRUCTIONS}{advice}");
        let files = paragraphs(&[self.text_of_files(tools), skills_of_agent(tools)]);
        let parts = match tools.agent_type.as_deref().map(|own| &own.prompt) {
            Some(Some(own)) => [own, "", &files, AS_SUBAGENT].map(str::to_owned),
            Some(None) => [&self.opening, &general, &files, AS_SUBAGENT].map(str::to_owned),
            None => [self.opening.clone(), general, files, style(tools)],
        };
        paragraphs(&parts)
    }

    fn text_of_files(&self, tools: &Toolbox) -> String {
        let is_trusted = tools.settings.current().is_trusted;
        let directories = tools.authority.directories().split_off(1);
        let mut known = lock(&self.from_files);
        known.take_if(|known| known.is_trusted != is_trusted || known.directories != directories);
        known
            .get_or_insert_with(|| FromFiles { is_trusted, directories, text: read_files(tools) })
            .text
            .clone()
    }
}

fn read_files(tools: &Toolbox) -> String {
    let instructions = tools.extensions.with_search_scope(Instructions::load);
    let store = MemoryStore::new(&tools.env);
    let index = store.index();
    let mut notices = instructions.notices.clone();
    if let Err(problem) = &index {
        notices.push(problem.clone());
    }
    tools.tell_once(&notices);
    let index = index.ok().flatten().map(|index| {
        let folder = store.folder().display();
        format!(
            "Your memory of earlier sessions. Read an entry in {folder} when it matters:\n{index}"
        )
    });
    let catalog = tools.extensions.catalog();
    let skills = catalog.skills.iter().filter(|skill| skill.is_automatic).map(|skill| {
        format!(
            "The skill {} applies here:\n{}",
            skill.template.name,
            skill.template.expand("", &tools.env)
        )
    });
    let mut parts = vec![instructions.render()];
    parts.extend(index);
    parts.extend(skills);
    paragraphs(&parts)
}

/// Returns the skills that a subagent's type names. Their inline commands are not run.
fn skills_of_agent(tools: &Toolbox) -> String {
    let Some(agent) = &tools.agent_type else { return String::new() };
    let catalog = tools.extensions.catalog();
    let mut texts = Vec::new();
    for name in &agent.skills {
        // A plugin's agent means that plugin's skill, if it has one of that name.
        match agent.source.names_of(name).iter().rev().find_map(|name| catalog.skill(name)) {
            Some(skill) => texts.push(format!(
                "The skill {name} applies here:\n{}",
                skill.template.expand("", &tools.env)
            )),
            None => tools.tell_once(&[format!(
                "the agent type {} names the skill {name}, and there is none",
                agent.name
            )]),
        }
    }
    paragraphs(&texts)
}

fn style(tools: &Toolbox) -> String {
    let Some(name) = tools.journal.read(|state| state.style.clone()) else { return String::new() };
    let catalog = tools.extensions.catalog();
    match catalog.style(&name) {
        Some(style) => style.text.clone(),
        None => {
            tools.tell_once(&[format!("the output style {name} is gone, so none applies")]);
            String::new()
        }
    }
}

/// Joins the parts that are not blank, with an empty line between them.
pub(super) fn paragraphs(parts: &[String]) -> String {
    let filled = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty());
    filled.collect::<Vec<_>>().join("\n\n")
}
