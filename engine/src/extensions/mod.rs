//! Loads what users add to biu: instruction files, commands, workflows, skills, agent types, output
//! styles, plugins and MCP servers. It also stores memories and approved plans.
//!
//! Most extensions are Markdown files with frontmatter. Start reading at
//! [`ExtensionCatalog::load`], which finds them through `discovery` in the places that a
//! [`SearchScope`] allows. [`Extensions`] holds a session's current catalog, and [`Template`] turns
//! a command or a skill into a prompt.

mod agents;
mod catalog;
mod current;
mod discovery;
mod expansion;
mod frontmatter;
mod instructions;
mod markdown;
mod mcp_host;
mod memory;
mod model_preference;
mod path_pattern;
pub(crate) mod plans;
pub(crate) mod plugins;
#[cfg(test)]
mod scratch;
mod search_scope;
mod shell_script;
mod skill;
mod starter;
mod style;
mod syntax;
mod template;
mod text;
mod workflow;

#[cfg(any(test, fuzzing))]
pub(crate) use frontmatter::fuzz_frontmatter;

pub(crate) use agents::{AgentScope, AgentType, create_agent};
pub(crate) use catalog::ExtensionCatalog;
pub(crate) use current::Extensions;
pub(crate) use discovery::Source;
pub(crate) use expansion::{Expansion, TemplatePiece};
pub(crate) use instructions::{Instructions, PathRule};
pub(crate) use mcp_host::{McpHost, configured_servers};
pub(crate) use memory::{MemoryKind, MemoryStore};
pub(crate) use model_preference::ModelPreference;
pub(crate) use search_scope::SearchScope;
pub(crate) use skill::Skill;
pub(crate) use starter::starter_instructions;
pub(crate) use style::Style;
pub(crate) use template::Template;
pub(crate) use workflow::Workflow;
