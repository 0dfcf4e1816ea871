//! What is known of each model: its limits, abilities and prices. The user's config counts most, then what
//! the server has said, then the bundled tables, and last the model's family, which gives no price.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};

use serde::Deserialize;

use super::model_name::{ModelName, without_date};
use super::{Vendor, catalogue};
use crate::config::ModelFacts;
use crate::system::lock;

static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
    toml::from_str(include_str!("models.toml")).expect("the built-in table is valid")
});
/// The vendors that make the models which they serve.
const MAKERS: [&str; 6] = ["anthropic", "openai", "gemini", "deepseek", "mistral", "xai"];

#[derive(Deserialize)]
struct BuiltIn {
    models: BTreeMap<String, ModelFacts>,
    tiers: BTreeMap<String, BTreeMap<Tier, TierChoice>>,
}

#[derive(Debug, Default)]
pub(crate) struct ModelTable {
    overrides: BTreeMap<String, ModelFacts>,
    /// The vendor that serves the models, once it is known.
    vendor: OnceLock<&'static Vendor>,
    /// Whether the models run on the user's own machine, where no maker's price holds.
    is_local: AtomicBool,
    from_server: Mutex<BTreeMap<String, ModelFacts>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    High,
    Medium,
    Low,
}

impl Tier {
    pub(crate) const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct TierChoice {
    pub(crate) model: String,
    pub(crate) effort: String,
}

impl ModelTable {
    pub(crate) fn new(overrides: &BTreeMap<String, ModelFacts>) -> Self {
        Self { overrides: overrides.clone(), ..Self::default() }
    }

    pub(crate) fn set_vendor(&self, vendor: &'static Vendor) {
        self.vendor.get_or_init(|| vendor);
    }

    pub(crate) fn set_local(&self) {
        self.is_local.store(true, Ordering::Relaxed);
    }

    /// Takes in what the server says of a model.
    pub(crate) fn learn(&self, id: &str, facts: ModelFacts) {
        let mut all = lock(&self.from_server);
        let known = all.entry(id.to_owned()).or_default();
        *known = facts.over(*known);
    }

    /// Returns what is known of a model, which may be nothing.
    pub(crate) fn facts(&self, id: &str) -> ModelFacts {
        let mut bundled = self.of_this_very_model(id).unwrap_or_else(|| self.of_relatives(id));
        bundled.efforts = self.vendor.get().and_then(|vendor| vendor.efforts).or(bundled.efforts);
        let from_server = lock(&self.from_server).get(id).copied().unwrap_or_default();
        self.set_by_user(id).over(from_server.over(bundled))
    }

    /// Returns the facts from the config. A snapshot whose name ends in a date shares its model's.
    pub(crate) fn set_by_user(&self, id: &str) -> ModelFacts {
        let own = self.overrides.get(id).or(self.overrides.get(without_date(id)));
        own.copied().unwrap_or_default()
    }

    /// Returns the bundled facts that are known to hold for this id at this vendor.
    pub(crate) fn of_this_very_model(&self, id: &str) -> Option<ModelFacts> {
        if self.is_local.load(Ordering::Relaxed) {
            return None;
        }
        let vendor = self.vendor.get().map_or("", |vendor| &vendor.name);
        let own = BUILT_IN.models.get(id).or(BUILT_IN.models.get(without_date(id))).copied();
        if own.is_some() && (vendor.is_empty() || MAKERS.contains(&vendor)) {
            return own;
        }
        // Another host has prices of its own.
        let listed = catalogue::facts(vendor, id)?;
        Some(listed.over(self.of_relatives(id)))
    }

    /// Returns the limits and abilities of the same model at its maker, or else of its nearest forerunner.
    fn of_relatives(&self, id: &str) -> ModelFacts {
        let name = ModelName::of(id);
        let same = BUILT_IN.models.get(&name.plain).copied();
        let listed = || MAKERS.iter().find_map(|maker| catalogue::facts(maker, &name.plain));
        let facts = same.or_else(listed).or_else(|| self.of_forerunner(id, &name));
        facts.unwrap_or_default().limits_and_abilities()
    }

    fn of_forerunner(&self, id: &str, name: &ModelName) -> Option<ModelFacts> {
        let is_latest = name.version.is_empty() && id.ends_with("latest");
        let mut relatives = Vec::new();
        for (other, facts) in &BUILT_IN.models {
            let other = ModelName::of(other);
            let is_earlier =
                is_latest || (!other.version.is_empty() && other.version <= name.version);
            if is_earlier && other.family.first() == name.family.first() {
                relatives.push(((other.family == name.family, other.version), *facts));
            }
        }
        relatives.into_iter().max_by(|a, b| a.0.cmp(&b.0)).map(|(_, facts)| facts)
    }

    /// Returns the bundled ids of the vendor's models, with those that biu is tuned for first.
    pub(crate) fn of_vendor(&self, vendor: &str) -> Vec<String> {
        let family = self.tier(vendor, Tier::Medium).and_then(|tier| tier.model.split('-').next());
        match family {
            Some(family) => {
                BUILT_IN.models.keys().rev().filter(|id| id.starts_with(family)).cloned().collect()
            }
            None => catalogue::ids(vendor).map(str::to_owned).collect(),
        }
    }

    pub(crate) fn tier(&self, vendor: &str, tier: Tier) -> Option<&TierChoice> {
        BUILT_IN.tiers.get(vendor)?.get(&tier)
    }
}

#[cfg(test)]
mod tests {
    use biu_events::Usage;

    use super::*;

    fn usd(model: &str, usage: Usage) -> Option<f64> {
        ModelTable::new(&BTreeMap::new()).facts(model).usd(&usage)
    }

    #[test]
    fn each_kind_of_token_has_its_own_price() {
        let usage = Usage::new(20_000, 10_000).with_cache(50_000, 4_000, 0);
        assert_eq!(usd("claude-sonnet-4-6", usage), Some(0.24));
        assert_eq!(usd("claude-sonnet-4-6-20260217", usage), Some(0.24));
        let long_lived = usage.with_cache(50_000, 4_000, 4_000);
        assert_eq!(usd("claude-sonnet-4-6", long_lived), Some(0.249));
        assert_eq!(usd("never-heard-of-it", usage), None);
    }

    #[test]
    fn a_long_prompt_is_priced_whole_at_the_higher_rate() {
        let prompt = |input| Usage::new(input, 0).with_cache(200_000, 0, 0);
        assert_eq!(usd("gpt-6.2-sol", prompt(72_000)), Some(0.164));
        assert_eq!(usd("gpt-6.2-sol", prompt(100_000)), Some(0.44));
    }

    #[test]
    fn a_relative_gives_limits_and_abilities_but_never_a_price() {
        let table = ModelTable::new(&BTreeMap::new());
        for (id, window) in [
            ("claude-sonnet-5-9", 1_000_000),
            ("claude-mythos-7", 1_000_000),
            ("anthropic/claude-haiku-4.5", 200_000),
            ("~anthropic/claude-opus-latest", 1_000_000),
            ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
            ("openai/gpt-7-sol", 922_000),
            ("gpt-4o", 128_000),
        ] {
            let facts = table.facts(id);
            assert_eq!((facts.context, facts.is_priced()), (Some(window), false), "{id}");
        }
        for id in ["claude-2", "gpt-oss:20b", "qwen3-coder"] {
            assert_eq!(table.facts(id).context, None, "{id}");
        }
    }

    #[test]
    fn a_cloud_has_its_own_prices_or_none() {
        let table = ModelTable::new(&BTreeMap::new());
        table.set_vendor(Vendor::named("bedrock").unwrap());
        assert_eq!(table.facts("anthropic.claude-haiku-4-5").prices(), Some([1.1, 5.5]));
        assert_eq!(table.facts("claude-haiku-4-5").prices(), None);
    }

    #[test]
    fn every_tier_names_a_priced_model() {
        let catalog = ModelTable::new(&BTreeMap::new());
        for vendor in ["anthropic", "openai", "deepseek", "gemini"] {
            for tier in Tier::ALL {
                assert!(catalog.facts(&catalog.tier(vendor, tier).unwrap().model).is_priced());
            }
        }
    }
}
