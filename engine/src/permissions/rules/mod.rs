//! Permission rules: how they are written, and what they match.

mod command_pattern;
mod glob;
mod path_pattern;
mod url_pattern;

use std::path::Path;
use std::sync::Arc;

use command_pattern::CommandPattern;
pub(crate) use glob::Glob;
use path_pattern::PathPattern;
use serde::Deserialize;
use url_pattern::UrlPattern;

use super::shell::Spelling;
use super::{Access, Action, RemoteCall, Run};
use crate::Environment;

const MAX_RULE_BYTES: usize = 4096;
const EDITING_TOOLS: [&str; 3] = ["edit", "write", "multiedit"];

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) allow: Vec<Arc<Rule>>,
    pub(crate) ask: Vec<Arc<Rule>>,
    pub(crate) deny: Vec<Arc<Rule>>,
}

/// A rule as it is written, before it is tied to a project.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RuleText {
    written: String,
    /// In lower case.
    tool: String,
    content: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) written: String,
    /// The file that it came from.
    pub(crate) source: String,
    tool: String,
    pattern: Pattern,
}

#[derive(Debug)]
enum Pattern {
    WholeTool,
    Command(CommandPattern),
    Url(UrlPattern),
    Path(PathPattern),
}

/// A rule that forbids reaches further than one that permits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Leaning {
    Forbids,
    Permits,
}

/// How much of a call a rule speaks of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Coverage {
    Nothing,
    /// Some of a command, or perhaps what it hides.
    Some,
    All,
}

impl Rules {
    pub(super) fn find(rules: &[Arc<Rule>], is_it: impl Fn(&Rule) -> bool) -> Option<&Rule> {
        rules.iter().map(|rule| &**rule).find(|rule| is_it(rule))
    }

    pub(crate) fn has_any_against(&self) -> bool {
        self.forbidding().next().is_some()
    }

    pub(super) fn forbidding(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.deny.iter().chain(&self.ask)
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
        let name = tool.strip_suffix("__*").filter(|_| tool.starts_with("mcp__")).unwrap_or(&tool);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        {
            return Err(malformed("does not start with a tool's name, as in Bash(make:*)"));
        }
        let content = match rest.split_at_checked(1) {
            Some(("(", inner)) => {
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
        // A server may have a dot in a tool's name, and a model API may not.
        let tool = if name.starts_with("mcp__") { name.replace('.', "_") } else { name.to_owned() };
        Ok(Self { written: written.to_owned(), tool, content })
    }
}

impl Rule {
    pub(crate) fn new(text: &RuleText, source: &str, env: &Environment) -> Self {
        let pattern = match (text.tool.as_str(), &text.content) {
            (_, None) => Pattern::WholeTool,
            ("bash", Some(content)) => {
                // Copying from a web page brings no-break spaces, with which it would never match.
                Pattern::Command(CommandPattern::new(&content.replace('\u{a0}', " ")))
            }
            ("webfetch", Some(content)) => Pattern::Url(UrlPattern::new(&unescaped(content))),
            (_, Some(content)) => Pattern::Path(PathPattern::new(&unescaped(content), env)),
        };
        Self {
            written: text.written.clone(),
            source: source.to_owned(),
            tool: text.tool.clone(),
            pattern,
        }
    }

    /// Whether the rule speaks of this tool. One about reading or editing binds all tools that do it.
    fn binds(&self, tool: &str, access: &Access) -> bool {
        let is_server = || {
            self.tool.starts_with("mcp__")
                && tool
                    .to_lowercase()
                    .strip_prefix(&self.tool)
                    .is_some_and(|name| name.starts_with("__"))
        };
        match access {
            Access::Read { .. } if self.tool == "read" => true,
            Access::Edit(_) if EDITING_TOOLS.contains(&&*self.tool) => true,
            _ => self.tool.eq_ignore_ascii_case(tool) || is_server(),
        }
    }

    /// For any call but a command, which is matched part by part.
    pub(super) fn matches(&self, Action { tool, access }: &Action, leaning: Leaning) -> bool {
        // Tools whose names collide share a full name, and allowing one must not allow the other.
        let binds_full_name = |call: &RemoteCall| {
            (leaning == Leaning::Forbids || call.full_name.len() > tool.len())
                && self.binds(&call.full_name, access)
        };
        (self.binds(tool, access)
            || matches!(access, Access::Remote(call) if binds_full_name(call)))
            && match (&self.pattern, access) {
                (Pattern::WholeTool, _) => true,
                (Pattern::Path(pattern), Access::Query(words)) => pattern.matches_text(words),
                (Pattern::Path(pattern), Access::Remote(RemoteCall { subject, target, .. })) => {
                    let by_text = || subject.as_ref().is_some_and(|text| pattern.starts_text(text));
                    match target {
                        Some(target) => {
                            pattern.matches(target, leaning)
                                || (leaning == Leaning::Forbids && by_text())
                        }
                        None => by_text(),
                    }
                }
                (Pattern::Url(pattern), Access::Fetch(url)) => pattern.matches(url, leaning),
                (Pattern::Path(pattern), Access::Edit(target)) => pattern.matches(target, leaning),
                (Pattern::Path(pattern), Access::Read { target, query }) => {
                    let query = query
                        .as_ref()
                        .filter(|_| leaning == Leaning::Forbids && self.tool != "read");
                    pattern.matches(target, leaning)
                        || query.is_some_and(|query| pattern.matches_text(query))
                }
                _ => false,
            }
    }

    /// Whether it binds `reading`, and names anything below `folder`.
    pub(super) fn may_match_below(&self, reading: &Action, folder: &Path) -> bool {
        matches!(&self.pattern, Pattern::Path(pattern) if self.binds(&reading.tool, &reading.access) && pattern.may_match_below(folder))
    }

    pub(super) fn names_a_path(&self) -> bool {
        matches!(self.pattern, Pattern::Path(_))
    }

    pub(super) fn is_about_commands(&self) -> bool {
        self.tool == "bash"
    }

    pub(super) fn forbids_one_of(&self, commands: &[String]) -> bool {
        self.is_every_command()
            || self
                .command_pattern()
                .is_some_and(|pattern| commands.iter().any(|command| pattern.matches(command)))
    }

    pub(super) fn may_forbid_what_starts(&self, known: &str) -> bool {
        self.command_pattern().is_some_and(|pattern| pattern.may_match(known))
    }

    pub(super) fn permits_one_of(&self, spellings: &[Spelling]) -> bool {
        self.command_pattern().is_some_and(|pattern| {
            let names_the_program = |spelling: &&Spelling| {
                spelling.wrapping == 0 || pattern.start().len() > spelling.wrapping
            };
            spellings
                .iter()
                .filter(names_the_program)
                .any(|spelling| pattern.matches(&spelling.text))
        })
    }

    pub(super) fn permits_all_of(&self, script: &str) -> bool {
        self.is_every_command() || self.is_exactly(script)
    }

    pub(super) fn is_exactly(&self, script: &str) -> bool {
        self.command_pattern().is_some_and(|pattern| pattern.is_exactly(script))
    }

    pub(crate) fn coverage(&self, action: &Action) -> Coverage {
        let (is_all, is_some) = match &action.access {
            Access::Run(_) if !self.is_about_commands() => (false, false),
            Access::Run(Run { text, script, .. }) => {
                let mut commands = script.commands.iter();
                let is_simple =
                    script.doubt.is_none() && script.redirects.is_empty() && commands.len() > 0;
                let is_all = is_simple
                    && commands.clone().all(|command| self.permits_one_of(&command.spellings()));
                let is_some = self.forbids_one_of(std::slice::from_ref(text))
                    || commands.any(|command| self.forbids_one_of(&command.disguises()));
                (is_all || self.permits_all_of(text), is_some || script.doubt.is_some())
            }
            _ => (self.matches(action, Leaning::Permits), self.matches(action, Leaning::Forbids)),
        };
        match (is_all, is_some) {
            (true, _) => Coverage::All,
            (_, true) => Coverage::Some,
            _ => Coverage::Nothing,
        }
    }

    fn is_every_command(&self) -> bool {
        matches!(self.pattern, Pattern::WholeTool) && self.is_about_commands()
    }

    fn command_pattern(&self) -> Option<&CommandPattern> {
        match &self.pattern {
            Pattern::Command(pattern) => Some(pattern),
            _ => None,
        }
    }
}

/// A path or URL pattern with `\(`, `\)` and `\\` as the characters themselves. The `:*` of a
/// prefix goes, since such a pattern matches as a prefix anyway.
fn unescaped(content: &str) -> String {
    let pieces = content.strip_suffix(":*").unwrap_or(content).split("\\\\");
    pieces.map(|piece| piece.replace("\\(", "(").replace("\\)", ")")).collect::<Vec<_>>().join("\\")
}
