//! The rules that a command or a skill brings with it, which hold only while it runs.

use std::sync::{Arc, Mutex};

use super::Authority;
use super::authority::RunChoices;
use crate::config::FileDialect;
use crate::config::rules::{Rule, RuleSource, RuleText, Rules};
use crate::system::lock;

/// The rules hold until this is dropped.
pub(crate) struct Loan {
    choices: Arc<Mutex<RunChoices>>,
    rules: Arc<Rules>,
}

impl Authority {
    /// Adds the rules of a file's `allowed-tools` and `disallowed-tools`. The first count only in a trusted
    /// folder, since a command such as `npm test` runs the project's own code.
    pub(crate) fn lend(&self, allowed: &[RuleText], denied: &[RuleText]) -> Loan {
        let source = RuleSource {
            file: "the running command".to_owned(),
            folder: Some(self.env.root().to_owned()),
            dialect: FileDialect::ClaudeCode,
        };
        let compile = |texts: &[RuleText]| {
            texts.iter().map(|text| Rule::new(text, &source, &self.env).into()).collect()
        };
        let allowed = if self.settings.current().is_trusted { allowed } else { &[] };
        let rules =
            Arc::new(Rules { allow: compile(allowed), ask: Vec::new(), deny: compile(denied) });
        if !allowed.is_empty() || !denied.is_empty() {
            lock(&self.choices).lent.push(rules.clone());
        }
        Loan { choices: self.choices.clone(), rules }
    }
}

impl RunChoices {
    /// Returns the rules of the settings together with the lent ones, or `None` if none are lent.
    pub(super) fn with_lent(&self, own: &Rules) -> Option<Rules> {
        let mut all = (!self.lent.is_empty()).then(|| own.clone())?;
        for lent in &self.lent {
            all.allow.extend_from_slice(&lent.allow);
            all.deny.extend_from_slice(&lent.deny);
        }
        Some(all)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(&self.choices).lent.retain(|lent| !Arc::ptr_eq(lent, &self.rules));
    }
}
