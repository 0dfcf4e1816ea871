//! The part of the system prompt that is the same wherever biu runs.

use crate::tools::ToolEntry;

const INSTRUCTIONS: &str = include_str!("instructions.md");
const SEARCH_ADVICE: &str = "- Search with Grep and Glob, read only the lines you need, and put independent calls in one reply.";

pub(super) fn render(users_text: Option<&str>, tools: &[ToolEntry]) -> String {
    let can_search =
        ["Grep", "Glob"].iter().all(|name| tools.iter().any(|tool| tool.name == *name));
    let users_text = users_text.map(str::trim).filter(|text| !text.is_empty());
    let opening = users_text.map(|text| format!("{text}\n\n")).unwrap_or_default();
    let advice = if can_search { SEARCH_ADVICE } else { "" };
    format!("{opening}{INSTRUCTIONS}{advice}").trim_end().to_owned()
}
