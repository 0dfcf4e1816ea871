//! Tells whether a permission rule applies to a call. The syntax of rules is in `config::rules`.

use std::path::Path;

use super::shell::{Spelling, names_an_action};
use super::{Access, Action, RemoteCall, ShellCall};
use crate::config::rules::{
    CommandPattern, Glob, Pattern, Rule, RuleEffect, names_a_server, spellings_of_tool,
};

/// A rule for one of these binds every edit. One for `NotebookEdit` binds only that tool.
const EDITING_TOOLS: [&str; 4] = ["edit", "write", "multiedit", "apply_patch"];

/// How much of a call a rule matches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum RuleCoverage {
    Nothing,
    /// The rule matches a part of the call, or may match something that a command hides.
    Some,
    All,
}

impl Rule {
    /// Returns whether the rule is about this tool. A rule about reading or editing applies to all
    /// tools that read or edit, and a rule that names an MCP server applies to all of its tools.
    fn applies_to(&self, tool: &str, access: &Access, effect: RuleEffect) -> bool {
        let spellings = spellings_of_tool(tool);
        if self.tool.contains('*') {
            return (effect == RuleEffect::Forbids || names_a_server(&self.tool))
                && spellings.iter().any(|tool| Glob::of_stars(&self.tool).matches(tool));
        }
        let is_its_server = |tool: &String| {
            self.tool.starts_with("mcp__")
                && tool.strip_prefix(&self.tool).is_some_and(|name| name.starts_with("__"))
        };
        match access {
            Access::Read { .. } if self.tool == "read" => true,
            Access::Edit(_) if EDITING_TOOLS.contains(&&*self.tool) => true,
            _ => spellings.contains(&self.tool) || spellings.iter().any(is_its_server),
        }
    }

    /// Returns whether the rule matches the action. `effect` says whether the rule is used to
    /// forbid, in which case it matches more widely. Shell commands are not matched here, but part
    /// by part.
    pub(super) fn matches(&self, Action { tool, access }: &Action, effect: RuleEffect) -> bool {
        // Tools whose names collide share a full name, and allowing one must not allow the other.
        let applies_to_full_name = |call: &RemoteCall| {
            (effect == RuleEffect::Forbids || call.full_name.len() > tool.len())
                && self.applies_to(&call.full_name, access, effect)
        };
        let is_about_this_tool = self.applies_to(tool, access, effect)
            || matches!(access, Access::Remote(call) if applies_to_full_name(call));
        if !is_about_this_tool {
            return false;
        }
        match (&self.pattern, access) {
            (Pattern::WholeTool, _) => true,
            (Pattern::Name(pattern), Access::Extension(names)) => names.iter().any(|name| {
                let name = name.to_lowercase();
                // `Skill(kit:*)` has lost its `:*`, and names all skills of that plugin.
                Glob::of_stars(pattern).matches(&name) || name.starts_with(&format!("{pattern}:"))
            }),
            (Pattern::Path(pattern), Access::Query(words)) => pattern.matches_text(words),
            (Pattern::Path(pattern), Access::Remote(RemoteCall { subject, target, .. })) => {
                let by_text = || subject.as_ref().is_some_and(|text| pattern.starts_text(text));
                match target {
                    Some(target) => {
                        pattern.matches(target, effect)
                            || (effect == RuleEffect::Forbids && by_text())
                    }
                    None => by_text(),
                }
            }
            (Pattern::Url(pattern), Access::Fetch(url)) => pattern.matches(url, effect),
            (Pattern::Path(pattern), Access::Edit(target)) => pattern.matches(target, effect),
            (Pattern::Path(pattern), Access::Read { target, query }) => {
                // A rule against a search tool also applies to the text that is searched for.
                let covers_query = effect == RuleEffect::Forbids && self.tool != "read";
                pattern.matches(target, effect)
                    || (covers_query
                        && query.as_ref().is_some_and(|query| pattern.matches_text(query)))
            }
            _ => false,
        }
    }

    /// Returns whether the rule applies to the tool of `reading`, and could match a path below
    /// `folder`.
    pub(super) fn may_match_below(&self, reading: &Action, folder: &Path) -> bool {
        let Pattern::Path(pattern) = &self.pattern else { return false };
        self.applies_to(&reading.tool, &reading.access, RuleEffect::Forbids)
            && pattern.may_match_below(folder)
    }

    pub(super) fn names_a_path(&self) -> bool {
        matches!(self.pattern, Pattern::Path(_))
    }

    pub(super) fn is_about_commands(&self) -> bool {
        self.tool == "bash"
    }

    /// Returns whether the rule, used as a deny or ask rule, matches one of these command texts.
    pub(super) fn forbids_one_of(&self, commands: &[String]) -> bool {
        let is_every_tool = self.tool.contains('*') && Glob::of_stars(&self.tool).matches("bash");
        self.is_every_command()
            || is_every_tool
            || self
                .command_pattern()
                .is_some_and(|pattern| commands.iter().any(|command| pattern.forbids(command)))
    }

    /// Returns whether the rule could match a command of which only the start, `known`, is known.
    pub(super) fn may_forbid_what_starts(&self, known: &str) -> bool {
        self.command_pattern().is_some_and(|pattern| pattern.may_match(known))
    }

    /// Returns whether the rule, used as an allow rule, matches one of a command's spellings. A
    /// rule that names only a wrapper, such as `sudo`, does not allow the program inside it.
    pub(super) fn permits_one_of(&self, spellings: &[Spelling]) -> bool {
        self.command_pattern().is_some_and(|pattern| {
            let names_the_program = |spelling: &&Spelling| {
                spelling.wrapper_bytes == 0 || pattern.start().len() > spelling.wrapper_bytes
            };
            spellings
                .iter()
                .filter(names_the_program)
                .any(|spelling| pattern.matches(&spelling.text))
        })
    }

    pub(super) fn names_an_action(&self) -> bool {
        self.command_pattern().is_some_and(|pattern| names_an_action(pattern.start()))
    }

    /// Returns whether the rule allows the script as a whole, whatever its parts are.
    pub(super) fn permits_all_of(&self, script: &str) -> bool {
        self.is_every_command() || self.is_exactly(script)
    }

    pub(super) fn is_exactly(&self, script: &str) -> bool {
        self.command_pattern().is_some_and(|pattern| pattern.is_exactly(script))
    }

    /// Returns how much of the action the rule matches. Hooks use this for their conditions.
    pub(crate) fn coverage(&self, action: &Action) -> RuleCoverage {
        match &action.access {
            Access::Run(run) => self.coverage_of_command(run),
            _ if self.matches(action, RuleEffect::Permits) => RuleCoverage::All,
            _ if self.matches(action, RuleEffect::Forbids) => RuleCoverage::Some,
            _ => RuleCoverage::Nothing,
        }
    }

    fn coverage_of_command(&self, ShellCall { text, script, .. }: &ShellCall) -> RuleCoverage {
        if !self.is_about_commands() {
            return RuleCoverage::Nothing;
        }
        let commands = &script.commands;
        let is_simple =
            script.doubt.is_none() && script.redirects.is_empty() && !commands.is_empty();
        let matches_each =
            is_simple && commands.iter().all(|command| self.permits_one_of(&command.spellings()));
        let matches_any = self.forbids_one_of(std::slice::from_ref(text))
            || commands.iter().any(|command| self.forbids_one_of(&command.deny_spellings()));
        if matches_each || self.permits_all_of(text) {
            RuleCoverage::All
        } else if matches_any || script.doubt.is_some() {
            RuleCoverage::Some
        } else {
            RuleCoverage::Nothing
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
