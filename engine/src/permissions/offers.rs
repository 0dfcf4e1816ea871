//! The further answers that a prompt offers. Each allows the call, and also changes a setting.

use std::path::{Path, PathBuf};

use biu_events::{PermissionMode, Suggestion};

use super::grant::Grant;
use super::policy::{NewPlace, Remedy};
use super::{Authority, Verdict};
use crate::config::rules::RuleText;
use crate::system::paths::without_dots;

pub(super) enum Offer {
    AddDirectory(PathBuf),
    /// Adds `items` to the list under `keys` in the project's local settings.
    Save {
        keys: &'static [&'static str],
        items: Vec<String>,
        /// Whether the project must be trusted for the setting to count, and is not yet.
        also_trusts: bool,
    },
    SwitchToAuto,
}

impl Offer {
    pub(super) fn suggestion(&self) -> Suggestion {
        let (hot_key, kind, label) = match self {
            Self::AddDirectory(folder) => {
                ('w', "addDirectories", format!("Allow and add {}", folder.display()))
            }
            Self::Save { also_trusts, .. } => {
                let trust = if *also_trusts { ", and trust the project" } else { "" };
                ('p', "addRules", format!("Allow that in this project for good{trust}"))
            }
            Self::SwitchToAuto => {
                let label = "Allow and switch to auto mode: confined work runs unasked";
                ('m', "setMode", label.to_owned())
            }
        };
        Suggestion { label, hot_key, kind: kind.to_owned() }
    }
}

impl Authority {
    pub(super) fn offers_for(&self, verdict: &Verdict) -> Vec<Offer> {
        let mut offers = Vec::new();
        if let Some(NewPlace::Folder(folder)) = &verdict.new_place {
            offers.push(Offer::AddDirectory(folder.clone()));
        }
        offers.extend(self.offer_to_save(verdict));
        let may_run = self.within_ceiling(|ceiling| ceiling.allow_commands()).is_ok();
        if verdict.remedy == Remedy::AutoModeOrRule
            && matches!(self.mode(), PermissionMode::Default | PermissionMode::AcceptEdits)
            && may_run
            && self.sandbox.known_problem().is_none()
        {
            offers.push(Offer::SwitchToAuto);
        }
        offers
    }

    /// Returns the narrowest allow rules that would spare the prompt for a call that changes `files`.
    pub(super) fn rules_for(&self, verdict: &Verdict, files: &[&str]) -> Vec<String> {
        if verdict.remedy == Remedy::None {
            return Vec::new();
        }
        let mut rules: Vec<_> = verdict.grants.iter().filter_map(Grant::as_rule).collect();
        if verdict.grants.contains(&Grant::OrdinaryEdits) {
            let cwd = self.env.cwd();
            for file in files {
                let path = without_dots(&cwd.join(file));
                let inside = path
                    .strip_prefix(&cwd)
                    .map_or(path.clone(), |inside| Path::new(".").join(inside));
                rules.extend(Grant::Path("Edit".to_owned(), inside).as_rule());
            }
        }
        rules
    }

    fn offer_to_save(&self, verdict: &Verdict) -> Option<Offer> {
        self.within_ceiling(|ceiling| ceiling.allow_changing_commands()).ok()?;
        let also_trusts = !self.settings.current().is_trusted;
        // Trust would also turn on the project's hooks and servers, which is a decision of its own.
        if also_trusts && !self.settings.is_project_blank() {
            return None;
        }
        if let Some(NewPlace::FromSandbox(need)) = &verdict.new_place {
            let items = vec![need.as_pattern()?.to_string()];
            return Some(Offer::Save {
                keys: &["sandbox", "network", "allowedDomains"],
                items,
                also_trusts,
            });
        }
        let items: Vec<_> = verdict.grants.iter().map(Grant::as_rule).collect::<Option<_>>()?;
        let is_usable = |rule: &String| {
            rule.parse::<RuleText>().is_ok() && !self.env.secrets().known().is_in(rule)
        };
        let helps =
            verdict.remedy != Remedy::None && !items.is_empty() && items.iter().all(is_usable);
        helps.then_some(Offer::Save { keys: &["permissions", "allow"], items, also_trusts })
    }
}
