//! What users add to biu: servers, instructions, commands, agents, skills, styles and plugins.

mod agents;
mod catalog;
mod discovery;
mod expansion;
mod frontmatter;
mod git;
mod instructions;
pub(crate) mod mcp;
mod memory;
mod model_wish;
mod path_pattern;
pub(crate) mod plugins;
mod reach;
#[cfg(test)]
mod scratch;
mod shell_script;
mod skill;
mod starter;
mod style;
mod template;
mod text;
mod workflow;

pub(crate) use agents::{AgentPreset, AgentScope, AgentType, create_agent};
pub(crate) use catalog::Catalog;
pub(crate) use discovery::Source;
pub(crate) use expansion::{Expansion, Piece};
pub(crate) use instructions::{InstructionFile, Instructions, Layer};
pub(crate) use memory::{MemoryEntry, MemoryKind, MemoryStore};
pub(crate) use model_wish::ModelWish;
pub(crate) use plugins::{Plugin, PluginState};
pub(crate) use reach::Reach;
pub(crate) use skill::Skill;
pub(crate) use starter::starter_instructions;
pub(crate) use style::Style;
pub(crate) use template::Template;
pub(crate) use workflow::Workflow;
