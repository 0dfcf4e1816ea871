//! Parses permission rules such as `Bash(make:*)`, and compiles their patterns. Start with
//! [`RuleText`], which is a rule as it is written. A [`Rule`] ties that to a project.

mod command_pattern;
mod glob;
mod mistakes;
mod path_pattern;
mod url_pattern;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use command_pattern::CommandPattern;
pub(crate) use glob::Glob;
pub(crate) use mistakes::names_a_server;
use path_pattern::PathPattern;
use serde::Deserialize;
use url_pattern::UrlPattern;

use crate::config::FileDialect;
use crate::system::Environment;

const MAX_RULE_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub(crate) allow: Vec<Arc<Rule>>,
    pub(crate) ask: Vec<Arc<Rule>>,
    pub(crate) deny: Vec<Arc<Rule>>,
}

/// A rule as it is written, before it is tied to a project.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RuleText {
    /// The whole rule, trimmed.
    written: String,
    /// The tool's name, in lower case.
    tool: String,
    /// The pattern, or `None` if the rule covers the whole tool.
    content: Option<String>,
}

/// A rule with its pattern compiled for one project.
#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) written: String,
    pub(crate) source: RuleSource,
    /// The tool's name in lower case, which may have stars in it.
    pub(crate) tool: String,
    pub(crate) pattern: Pattern,
}

/// The file that a rule came from, which decides what the rule's paths mean.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RuleSource {
    pub(crate) file: String,
    /// The project folder that the file belongs to, or `None` if it holds in every project.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) dialect: FileDialect,
}

#[derive(Debug)]
pub(crate) enum Pattern {
    WholeTool,
    Command(CommandPattern),
    Url(UrlPattern),
    Path(PathPattern),
    /// The name of an agent type or a skill, in lower case. It may have stars in it.
    Name(String),
}

/// Says whether a rule is matched in order to forbid or to permit. To be safe, a rule that forbids
/// matches more than the same rule would if it permitted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum RuleEffect {
    Forbids,
    Permits,
}

impl Rules {
    pub(crate) fn find(rules: &[Arc<Rule>], is_wanted: impl Fn(&Rule) -> bool) -> Option<&Rule> {
        rules.iter().map(|rule| &**rule).find(|rule| is_wanted(rule))
    }

    /// Returns whether there is any deny or ask rule.
    pub(crate) fn has_deny_or_ask(&self) -> bool {
        self.forbidding().next().is_some()
    }

    /// Returns the deny rules, then the ask rules.
    pub(crate) fn forbidding(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.deny.iter().chain(&self.ask)
    }
}

impl RuleText {
    /// Returns whether `written` is this rule, perhaps in another spelling.
    pub(crate) fn is_same_as(&self, written: &str) -> bool {
        let pattern = |rule: &Self| Some(rule.content.as_ref()?.replace(" *", ":*"));
        let other = written.parse::<Self>();
        other.is_ok_and(|other| other.tool == self.tool && pattern(&other) == pattern(self))
    }
}

impl TryFrom<String> for RuleText {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        written.parse()
    }
}

impl std::str::FromStr for RuleText {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let written = written.trim();
        let malformed = |why: &str| {
            format!("the rule {:?} {why}", written.chars().take(80).collect::<String>())
        };
        if written.len() > MAX_RULE_BYTES {
            return Err(malformed("is longer than 4,096 bytes"));
        }
        let (tool, rest) = written.split_at(written.find(['(', ':']).unwrap_or(written.len()));
        let tool = tool.trim_end().to_lowercase();
        let name = match tool.strip_suffix("__*") {
            Some(server) if server.starts_with("mcp__") && !server.contains('*') => server,
            // Claude Code once had this name for the tool.
            _ if tool == "task" => "agent",
            _ => &tool,
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c))
        {
            return Err(malformed("does not start with a tool's name, as in Bash(make:*)"));
        }
        let content = match rest.split_at_checked(1) {
            Some(("(", inner)) => {
                // After an odd number of backslashes, the closing parenthesis is escaped.
                let is_closed = |inner: &&str| {
                    (inner.len() - inner.trim_end_matches('\\').len()).is_multiple_of(2)
                };
                let inner = inner.strip_suffix(')').filter(is_closed);
                inner
                    .ok_or_else(|| malformed("does not end with its closing parenthesis"))?
                    .trim()
                    .to_owned()
            }
            Some((_, detail)) if matches!(detail.trim(), "" | "**") => String::new(),
            Some((_, detail)) if detail.contains('*') => detail.trim().to_owned(),
            Some((_, detail)) => format!("{}:*", detail.trim()),
            None => String::new(),
        };
        let content = Some(content).filter(|content| !content.is_empty() && content != "*");
        // An MCP server may put a dot in a tool's name, but the model APIs do not allow one.
        let tool = if name.starts_with("mcp__") { name.replace('.', "_") } else { name.to_owned() };
        Ok(Self { written: written.to_owned(), tool, content })
    }
}

impl Rule {
    pub(crate) fn new(text: &RuleText, source: &RuleSource, env: &Environment) -> Self {
        let pattern = match (text.tool.as_str(), &text.content) {
            (_, None) => Pattern::WholeTool,
            ("bash", Some(content)) => {
                // Copying from a web page brings no-break spaces, with which it would never match.
                Pattern::Command(CommandPattern::new(&content.replace('\u{a0}', " ")))
            }
            ("webfetch", Some(content)) => Pattern::Url(UrlPattern::new(&unescaped(content))),
            ("agent" | "skill", Some(content)) => {
                Pattern::Name(unescaped(content).trim_end_matches(" *").to_lowercase())
            }
            (_, Some(content)) => Pattern::Path(PathPattern::new(&unescaped(content), source, env)),
        };
        Self {
            written: text.written.clone(),
            source: source.clone(),
            tool: text.tool.clone(),
            pattern,
        }
    }
}

/// Returns a path or URL pattern with `\(`, `\)` and `\\` turned into the characters themselves. A
/// final `:*` is removed, since such a pattern matches as a prefix anyway.
fn unescaped(content: &str) -> String {
    let pieces = content.strip_suffix(":*").unwrap_or(content).split("\\\\");
    pieces.map(|piece| piece.replace("\\(", "(").replace("\\)", ")")).collect::<Vec<_>>().join("\\")
}

/// Returns the names that a file may have for a tool, in lower case. Claude Code keeps the case of a server's name,
/// and puts `plugin_` before that of a plugin's server.
pub(crate) fn spellings_of_tool(tool: &str) -> Vec<String> {
    let tool = tool.to_lowercase();
    let of_plugin = tool.strip_prefix("mcp__").map(|rest| format!("mcp__plugin_{rest}"));
    [tool].into_iter().chain(of_plugin).collect()
}
