//! Defines the types of subagent, and reads them from their files.

mod built_in;
mod create;

use crate::config::rules::spellings_of_tool;
use std::num::NonZeroU32;

use biu_events::PermissionMode;
pub(super) use built_in::built_in;
pub(crate) use create::{AgentScope, create_agent};

use super::discovery::FoundFile;
use super::text::summary;
use super::{ModelPreference, Source};

const DEFAULT_MAX_TURNS: u32 = 25;
const MAX_DESCRIPTION_CHARS: usize = 1024;
/// biu's name for the tool that starts an agent, and Claude Code's earlier one.
const AGENT_TOOLS: [&str; 2] = ["Agent", "Task"];
const HONOURED_KEYS: &str =
    "background disallowedTools isolation maxTurns model permissionMode skills tools";
/// Claude Code's names for some of biu's tools.
const OTHER_NAMES: [(&str, &str); 5] = [
    ("KillShell", "KillBash"),
    ("LS", "Glob"),
    ("NotebookRead", "Read"),
    ("TaskOutput", "BashOutput"),
    ("TaskStop", "KillBash"),
];
/// Some frontmatter keys that biu ignores, each with what happens instead.
const UNHONOURED_KEYS: [(&str, &str); 4] = [
    ("mcpServers", "the agent has its parent's servers"),
    ("hooks", "the agent has its parent's hooks"),
    ("memory", "the agent has no memory of its own"),
    ("effort", "the effort follows the model"),
];

/// A kind of subagent that the model can start: its prompt, model, tools and limits.
#[derive(Debug, Clone)]
pub(crate) struct AgentType {
    pub(crate) name: String,
    /// When to use this agent, on one line.
    pub(crate) description: String,
    /// The agent's own system prompt, or `None` to use its parent's.
    pub(crate) prompt: Option<String>,
    /// The agent's own model, or `None` to use its parent's.
    pub(crate) model: Option<ModelPreference>,
    /// The agent's own permission mode, or `None` to use its parent's.
    pub(crate) mode: Option<PermissionMode>,
    pub(crate) max_turns: u32,
    /// The skills that are a part of its prompt.
    pub(crate) skills: Vec<String>,
    /// Whether the agent always runs in the background, and whether always in a private copy.
    pub(crate) is_in_background: bool,
    pub(crate) is_isolated: bool,
    pub(crate) source: Source,
    /// A sentence for each thing that the file asks for and biu ignores.
    pub(crate) unhonoured: Vec<String>,
    /// The tools that the agent may use, or `None` for all of them.
    tools: Option<Vec<String>>,
    disallowed_tools: Vec<String>,
}

impl AgentType {
    pub(super) fn new(found: &FoundFile) -> Result<Self, String> {
        let document = &found.document;
        let description = document.text("description").ok_or("it has no description")?;
        let mut unhonoured = found.unhonoured(HONOURED_KEYS, &UNHONOURED_KEYS);
        let mode = document.word("permissionMode").map(|name| {
            name.parse().unwrap_or_else(|_| {
                let setting = format!("permissionMode: {name}");
                unhonoured
                    .push(found.ignores(&setting, "it knows no such mode, and takes default"));
                PermissionMode::Default
            })
        });
        let mut max_turns = DEFAULT_MAX_TURNS;
        if let Some(number) = document.word("maxTurns") {
            match number.parse::<NonZeroU32>() {
                Ok(number) => max_turns = number.get(),
                Err(_) => unhonoured.push(found.ignores("maxTurns", "it is no positive number")),
            }
        }
        let tools = tool_names(found, "tools", &mut unhonoured);
        if tools.iter().flatten().any(|tool| AGENT_TOOLS.contains(&tool.as_str())) {
            unhonoured.push(found.ignores("tools: Agent", "a subagent starts no others"));
        }
        let isolation = document.word("isolation");
        if isolation.as_ref().is_some_and(|kind| kind != "worktree") {
            unhonoured.push(found.ignores("isolation", "the only kind that it has is worktree"));
        }
        let prompt = found.with_plugin_folders(&document.body);
        Ok(Self {
            name: found.declared_name(),
            description: summary(&description, MAX_DESCRIPTION_CHARS),
            prompt: Some(prompt).filter(|prompt| !prompt.is_empty()),
            model: document.word("model").and_then(ModelPreference::parse),
            mode,
            max_turns,
            skills: document.words("skills").unwrap_or_default(),
            is_in_background: document.flag("background") == Some(true),
            is_isolated: isolation.as_deref() == Some("worktree"),
            source: found.place.source.clone(),
            tools,
            disallowed_tools: tool_names(found, "disallowedTools", &mut unhonoured)
                .unwrap_or_default(),
            unhonoured,
        })
    }

    pub(crate) fn may_use(&self, tool_name: &str) -> bool {
        let is_barred = |name: &str| self.disallowed_tools.iter().any(|entry| covers(entry, name));
        let is_allowed = |name: &str| {
            let mut entries = self.tools.iter().flatten();
            !is_barred(name) && (self.tools.is_none() || entries.any(|entry| covers(entry, name)))
        };
        // Files written for other agents do not know all of biu's tools.
        match tool_name {
            "MultiEdit" | "NotebookEdit" => is_allowed(tool_name) && !is_barred("Edit"),
            "apply_patch" => {
                let may_edit = is_allowed("Edit") && is_allowed("Write");
                let is_any_barred = ["Edit", "Write", tool_name].into_iter().any(is_barred);
                !is_any_barred && (may_edit || is_allowed(tool_name))
            }
            // It only brings back what the agent has seen already.
            "Recall" => !is_barred(tool_name),
            _ => is_allowed(tool_name) && !AGENT_TOOLS.contains(&tool_name),
        }
    }

    /// Returns the entries of `tools` that are plain names, and neither patterns nor MCP tools.
    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &String> {
        self.tools
            .iter()
            .flatten()
            .filter(|name| !name.starts_with("mcp__") && !name.ends_with('*'))
    }
}

/// Reads the list of tools under `key`. A pattern in brackets, as in `Bash(rm:*)`, is dropped and
/// noted in `unhonoured`.
fn tool_names(found: &FoundFile, key: &str, unhonoured: &mut Vec<String>) -> Option<Vec<String>> {
    let mut entries = found.document.words(key)?;
    for entry in &mut entries {
        if let Some(bracket) = entry.find('(') {
            let subject = entry.split_off(bracket);
            let instead = format!("in `{key}`, that stands for all of {entry}");
            unhonoured.push(found.ignores(&subject, &instead));
        }
        if let Some((_, own)) = OTHER_NAMES.iter().find(|(other, _)| other == entry) {
            *entry = (*own).to_owned();
        }
    }
    Some(entries)
}

/// Returns whether an entry of a list of tools covers `tool`. Besides a tool's name, an entry can
/// be `*`, `mcp__<server>` or `mcp__<server>__*`.
fn covers(entry: &str, tool: &str) -> bool {
    spellings_of_tool(tool).iter().any(|tool| covers_spelling(&entry.to_lowercase(), tool))
}

fn covers_spelling(entry: &str, tool: &str) -> bool {
    if let Some(start) = entry.strip_suffix('*') {
        return tool.starts_with(start);
    }
    let Some(rest) = tool.strip_prefix(entry) else { return false };
    rest.is_empty() || (entry.starts_with("mcp__") && rest.starts_with("__"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::ExtensionCatalog;
    use crate::extensions::scratch::Scratch;

    fn agent(fields: &str) -> AgentType {
        let scratch = Scratch::new();
        let contents = format!("---\ndescription: a\n{fields}\n---\n");
        scratch.write("project/.claude/agents/team/it.md", contents);
        ExtensionCatalog::load(&scratch.trusted()).agent("it").unwrap().clone()
    }

    #[test]
    fn tools_are_allowed_and_then_removed() {
        for (fields, expected) in [
            ("", "Read Bash mcp__a__x mcp__ab__x"),
            ("tools: []", ""),
            ("tools: NotebookRead, mcp__A__x, mcp__plugin_ab", "Read mcp__a__x mcp__ab__x"),
            ("tools: Read, Agent, mcp__a", "Read mcp__a__x"),
            ("tools: '*'\ndisallowedTools: Bash(rm:*), mcp__a__*", "Read mcp__ab__x"),
        ] {
            let (agent, mut tools) = (agent(fields), vec!["Read", "Bash", "Agent"]);
            tools.extend(["mcp__a__x", "mcp__ab__x"]);
            tools.retain(|tool| agent.may_use(tool));
            assert_eq!(tools.join(" "), expected);
        }
    }

    #[test]
    fn a_value_that_means_nothing_is_named() {
        let agent = agent("permissionMode: plann\nmaxTurns: 0\nmodel: inherit\nmemory:\n  - a");
        assert_eq!((agent.mode, agent.max_turns), (Some(PermissionMode::Default), 25));
        assert_eq!((agent.prompt, agent.model, agent.unhonoured.len()), (None, None, 3));
    }
}
