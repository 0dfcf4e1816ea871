//! What users add to biu: servers, instructions, commands, agents, skills, styles and plugins.

pub(crate) mod mcp;
