//! Tests a hook's matcher against a name, such as that of a tool.

use grep_matcher::Matcher as _;
use grep_regex::RegexMatcher;

use crate::config::FileDialect;
use crate::config::rules::spellings_of_tool;

pub(crate) struct Matcher {
    pub(crate) text: String,
    /// This is `None` when the text is empty or not a valid regex.
    regex: Option<RegexMatcher>,
    dialect: FileDialect,
}

impl Matcher {
    pub(super) fn new(text: &str, dialect: FileDialect) -> Self {
        // To Claude Code, a matcher of plain names is a list of whole names. No name has a space or a comma
        // in it, so such a list can mean nothing else in biu's own files either.
        let is_list =
            is_plain(text) && (dialect == FileDialect::ClaudeCode || text.contains([',', ' ']));
        let regex = if is_list {
            format!("^({})$", text.replace(',', "|").replace(' ', ""))
        } else {
            text.to_owned()
        };
        // biu writes a server's name in lower case.
        let regex = if text.contains("mcp__") { format!("(?i){regex}") } else { regex };
        let regex = if text.is_empty() { None } else { RegexMatcher::new(&regex).ok() };
        Self { text: text.to_owned(), regex, dialect }
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let Some(regex) = &self.regex else { return self.text.is_empty() || self.text == name };
        let is_match = |name: &str| regex.is_match(name.as_bytes()).unwrap_or(false);
        // A guard for Claude Code knows `Agent` as `Task` too, and expects every edit to be an `Edit`.
        let other_name = match name {
            "Agent" => "Task",
            "MultiEdit" | "NotebookEdit" => "Edit",
            _ => name,
        };
        // Hooks get each file of a patch as an `Edit` or a `Write`.
        let is_for_patches = matches!(name, "Edit" | "Write") && self.text.contains("apply_patch");
        // Who names `Write` means files.
        if name == "TodoWrite" && is_plain(&self.text) && !self.text.contains("Todo") {
            return false;
        }
        is_match(name)
            || (name.starts_with("mcp__") && spellings_of_tool(name).iter().any(|it| is_match(it)))
            || is_for_patches
            || (self.dialect == FileDialect::ClaudeCode && is_match(other_name))
            // A plugin's agent type has the plugin's name before its own only where that is needed.
            || self.text.split_once(':').is_some_and(|(_, bare)| bare == name)
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.regex.is_some() || self.text.is_empty()
    }

    /// Returns a matcher for each name, if this one is a list of plain names.
    pub(crate) fn names(&self) -> Vec<Self> {
        let names = self.text.split(['|', ',']).map(str::trim);
        let names = names.filter(|name| is_plain(&self.text) && !name.is_empty());
        names.map(|name| Self::new(name, self.dialect)).collect()
    }
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c))
}
