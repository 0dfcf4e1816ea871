//! Limits, prices and effort tiers: the built-in table, with the user's overrides.

use std::collections::BTreeMap;

use biu_events::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

const BUILT_IN: &str = include_str!("models.toml");

/// A cache entry that is kept for an hour costs this many times the input price.
const LONG_CACHE_WRITE_FACTOR: f64 = 2.0;

#[derive(Debug, Deserialize)]
pub(crate) struct Catalog {
    models: BTreeMap<String, ModelFacts>,
    tiers: BTreeMap<String, BTreeMap<Tier, TierChoice>>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub(crate) struct ModelFacts {
    pub(crate) context: Option<u64>,
    pub(crate) max_output: Option<u64>,
    pub(crate) thinking: Option<ThinkingKind>,
    /// At its own vendor, it takes new tools in mid-conversation.
    pub(crate) appends_tools: Option<bool>,
    input: Option<Price>,
    output: Option<Price>,
    cache_read: Option<Price>,
    cache_write: Option<Price>,
    long_prompt: Option<LongPrompt>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ThinkingKind {
    Adaptive,
    Budget,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
struct LongPrompt {
    above: u64,
    input: Price,
    output: Price,
    cache_read: Price,
    cache_write: Price,
}

/// USD per million tokens.
#[derive(Debug, Clone, Copy, JsonSchema)]
struct Price(#[schemars(range(min = 0))] f64);

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            price if price.is_finite() && price >= 0.0 => Ok(Self(price)),
            _ => Err(de::Error::custom("a price is a number that is not below zero")),
        }
    }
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

impl Catalog {
    pub(crate) fn new(overrides: &BTreeMap<String, ModelFacts>) -> Self {
        let mut catalog: Self = toml::from_str(BUILT_IN).expect("the built-in table is valid");
        for (id, facts) in overrides {
            catalog.models.insert(id.clone(), facts.over(catalog.facts(id)));
        }
        catalog
    }

    /// Nothing is known of an unknown model. A dated snapshot shares its model's facts.
    pub(crate) fn facts(&self, id: &str) -> ModelFacts {
        let is_date = |text: &str| text.len() == 8 && text.bytes().all(|b| b.is_ascii_digit());
        let undated = id.rsplit_once('-').filter(|(_, end)| is_date(end)).map(|(start, _)| start);
        self.models.get(id).or_else(|| self.models.get(undated?)).copied().unwrap_or_default()
    }

    /// Those whose names start like that of the vendor's medium tier.
    pub(crate) fn of_vendor(&self, vendor: &str) -> Vec<String> {
        let family = self.tier(vendor, Tier::Medium).and_then(|tier| tier.model.split('-').next());
        let is_of_family = |id: &&String| family.is_some_and(|family| id.starts_with(family));
        self.models.keys().filter(is_of_family).cloned().collect()
    }

    pub(crate) fn tier(&self, vendor: &str, tier: Tier) -> Option<&TierChoice> {
        self.tiers.get(vendor)?.get(&tier)
    }
}

impl ModelFacts {
    fn over(self, base: Self) -> Self {
        let has_prices = self.input.or(self.output).or(self.cache_read).or(self.cache_write);
        Self {
            context: self.context.or(base.context),
            max_output: self.max_output.or(base.max_output),
            thinking: self.thinking.or(base.thinking),
            appends_tools: self.appends_tools.or(base.appends_tools),
            input: self.input.or(base.input),
            output: self.output.or(base.output),
            cache_read: self.cache_read.or(base.cache_read),
            cache_write: self.cache_write.or(base.cache_write),
            long_prompt: self.long_prompt.or(base.long_prompt.filter(|_| has_prices.is_none())),
        }
    }

    pub(crate) fn prices(&self) -> Option<[f64; 2]> {
        Some([self.input?.0, self.output?.0])
    }

    pub(crate) fn is_priced(&self) -> bool {
        self.input.and(self.output).is_some()
    }

    /// Absent when any kind of token that was used has no price.
    pub(crate) fn usd(&self, usage: &Usage) -> Option<f64> {
        let [input, output, read, write] = match self.long_prompt {
            Some(long) if usage.prompt() > long.above => {
                [long.input, long.output, long.cache_read, long.cache_write].map(Some)
            }
            _ => [Some(self.input?), Some(self.output?), self.cache_read, self.cache_write],
        };
        let long_write = input.map(|price| Price(price.0 * LONG_CACHE_WRITE_FACTOR));
        let parts = [
            (usage.input, input),
            (usage.output, output),
            (usage.cache_read, read),
            (usage.cache_write.saturating_sub(usage.cache_write_long), write),
            (usage.cache_write_long, long_write),
        ];
        let used = parts.into_iter().filter(|(tokens, _)| *tokens > 0);
        let micros = used.map(|(tokens, price)| Some(tokens as f64 * price?.0));
        Some(micros.sum::<Option<f64>>()?.abs() / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(model: &str, usage: Usage) -> Option<f64> {
        Catalog::new(&BTreeMap::new()).facts(model).usd(&usage)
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
    fn every_tier_names_a_priced_model() {
        let catalog = Catalog::new(&BTreeMap::new());
        for vendor in ["anthropic", "openai", "deepseek", "gemini"] {
            for tier in Tier::ALL {
                assert!(catalog.facts(&catalog.tier(vendor, tier).unwrap().model).is_priced());
            }
        }
    }
}
