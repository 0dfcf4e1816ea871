//! Where Claude Code, Codex and pi keep the user's files.

use std::path::PathBuf;

use super::Environment;

impl Environment {
    pub(crate) fn claude_dir(&self) -> PathBuf {
        self.named_folder("CLAUDE_CONFIG_DIR").unwrap_or_else(|| self.home().join(".claude"))
    }

    /// Returns Claude Code's state file, which also holds the user's MCP servers.
    pub(crate) fn claude_state_file(&self) -> PathBuf {
        self.named_folder("CLAUDE_CONFIG_DIR")
            .as_deref()
            .unwrap_or(self.home())
            .join(".claude.json")
    }

    pub(crate) fn codex_dir(&self) -> PathBuf {
        self.named_folder("CODEX_HOME").unwrap_or_else(|| self.home().join(".codex"))
    }

    pub(crate) fn pi_dir(&self) -> PathBuf {
        self.named_folder("PI_CODING_AGENT_DIR").unwrap_or_else(|| self.home().join(".pi/agent"))
    }

    /// A relative path does not count, as it would make a project's files pass for the user's.
    fn named_folder(&self, variable: &str) -> Option<PathBuf> {
        self.var(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
    }
}

/// Returns the name of the folder in which Claude Code keeps what belongs to `project`.
pub(crate) fn claude_name_of(project: &std::path::Path) -> String {
    let kept =
        |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    project.to_string_lossy().encode_utf16().map(kept).collect()
}
