//! A turn's answer, as a script gets it.

use serde_json::Value;

/// Parses an answer that is meant to be JSON.
pub fn json_in(answer: &str) -> serde_json::Result<Value> {
    serde_json::from_str(without_fence(answer))
}

/// Returns an answer without the code fence that models often put around JSON.
pub fn without_fence(answer: &str) -> &str {
    let answer = answer.trim();
    let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(answer, |text| text.trim_start_matches(char::is_alphabetic).trim())
}
