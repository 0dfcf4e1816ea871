//! What lies below a folder and may not be read.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::rules::Leaning;
use super::{Access, Action, Rule, Target};

/// A larger tree is taken to hold what the rule names.
const MAX_WALKED_ENTRIES: usize = 20_000;

pub(crate) struct ReadFilter {
    tool: &'static str,
    root: Target,
    /// Those that could match below the root.
    rules: Vec<Arc<Rule>>,
}

impl ReadFilter {
    /// A rule that matches the root itself is the gate's business.
    pub(super) fn new<'a>(
        tool: &'static str,
        root: &Target,
        rules: impl IntoIterator<Item = &'a Arc<Rule>>,
    ) -> Self {
        let action = Action { tool, access: Access::Read { target: root.clone(), query: None } };
        let is_below = |rule: &&Arc<Rule>| {
            rule.may_match_below(&action, &root.real) && !rule.matches(&action, Leaning::Forbids)
        };
        Self {
            tool,
            root: root.clone(),
            rules: rules.into_iter().filter(is_below).cloned().collect(),
        }
    }

    /// `path` was found below the root's real place, without following links.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        !self.rules.is_empty() && self.rule_for(&self.reading(path)).is_some()
    }

    pub(super) fn first_rule(&self) -> Option<&Rule> {
        self.rules.first().map(|rule| &**rule)
    }

    /// Looks only into the folders where a rule could match.
    pub(super) fn rule_of_an_existing_path(&self) -> Option<&Rule> {
        let first = self.first_rule()?;
        let (mut folders, mut walked) = (vec![self.root.real.clone()], 0);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                let reading = self.reading(&path);
                walked += 1;
                if let Some(rule) =
                    self.rule_for(&reading).or((walked > MAX_WALKED_ENTRIES).then_some(first))
                {
                    return Some(rule);
                }
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder && self.rules.iter().any(|rule| rule.may_match_below(&reading, &path))
                {
                    folders.push(path);
                }
            }
        }
        None
    }

    fn reading(&self, path: &Path) -> Action {
        Action {
            tool: self.tool,
            access: Access::Read { target: self.root.descendant(path), query: None },
        }
    }

    fn rule_for(&self, reading: &Action) -> Option<&Rule> {
        self.rules.iter().map(|rule| &**rule).find(|rule| rule.matches(reading, Leaning::Forbids))
    }
}
