//! Parses the `model` key of a command, a skill or an agent type.

use crate::providers::Tier;

/// The model that a file asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ModelPreference {
    Tier(Tier),
    Id(String),
}

impl ModelPreference {
    /// Returns `None` if the file asks for no particular model. Claude Code's aliases, such as
    /// `haiku`, become tiers, so that they mean something with any provider.
    pub(super) fn parse(written: String) -> Option<Self> {
        Some(match written.to_lowercase().trim_end_matches("[1m]") {
            "inherit" | "default" => return None,
            "high" | "opus" | "opusplan" | "best" | "fable" => Self::Tier(Tier::High),
            "medium" | "sonnet" => Self::Tier(Tier::Medium),
            "low" | "haiku" => Self::Tier(Tier::Low),
            _ => Self::Id(written),
        })
    }
}
