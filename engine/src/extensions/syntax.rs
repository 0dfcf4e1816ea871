//! Names the conventions in which a command, a skill or an agent type can be written.

use crate::config::FileDialect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Biu,
    ClaudeCode,
    /// A skill or an agent type in a folder that Codex reads. It is like biu's own, with fewer placeholders.
    Codex,
    /// One of Codex's prompts. It is like a command of Claude Code's, but counts its arguments from 1. In it, `$$`
    /// is a dollar sign, and the argument `KEY=value` fills in `$KEY`.
    CodexPrompt,
}

impl Syntax {
    /// Returns whether such a file has Claude Code's frontmatter, inline commands and file references.
    pub(super) fn is_like_claude_code(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::CodexPrompt)
    }
}

impl From<FileDialect> for Syntax {
    fn from(dialect: FileDialect) -> Self {
        match dialect {
            FileDialect::Biu => Self::Biu,
            FileDialect::ClaudeCode => Self::ClaudeCode,
        }
    }
}
