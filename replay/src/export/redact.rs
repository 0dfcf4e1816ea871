//! Masking the credentials that a conversation may have picked up.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

const MASK: &str = "***";
const FIELDS: &str =
    "api_key|apikey|token|access_token|refresh_token|virtual_key|password|secret|authorization";

/// In each, the one group that matches is the secret.
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let quoted = r#"\\"(.*?)\\"|"((?:\\.|[^"\\\n])+)"?|'([^'\n]+)'?"#;
    let bare = r#"(?:(?:bearer|basic|token)[ \t]+)?([^\s"'\\=:>{\[][^\s"',;&]*)"#;
    [
        // A key that was cut short is masked to the end of the text.
        r"(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z0-9 ]*-----|\z))".into(),
        format!(r#"(?i)(?-u:\b)(?:{FIELDS})\\?["']?\]?[ \t]*(?::=|=>|[:=])[ \t]*(?:{quoted}|{bare})"#),
        r"(?i:bearer)\s+([A-Za-z0-9._+/=-]{20,})|(sk-ant-[A-Za-z0-9_-]{20,}|sk-[A-Za-z0-9_-]{32,}|biu_dev_[A-Za-z0-9_-]+)"
            .into(),
    ]
    .map(|pattern: String| Regex::new(&pattern).expect("the patterns are valid"))
});

pub(super) fn text(text: &str) -> String {
    let masked = |found: &Captures| {
        let (whole, secret) = (found.get_match(), found.iter().skip(1).flatten().next());
        let secret = secret.unwrap_or(whole).range();
        let (start, end) = (secret.start - whole.start(), secret.end - whole.start());
        [&whole.as_str()[..start], MASK, &whole.as_str()[end..]].concat()
    };
    PATTERNS
        .iter()
        .fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, masked).into_owned())
}

pub(super) fn value(value: Value) -> Value {
    let field = |(key, field): (String, Value)| {
        let is_secret = FIELDS.split('|').any(|name| name.eq_ignore_ascii_case(&key));
        (text(&key), if is_secret { MASK.into() } else { self::value(field) })
    };
    match value {
        Value::String(words) => text(&words).into(),
        Value::Array(items) => items.into_iter().map(self::value).collect(),
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn secrets_are_masked_however_they_are_written() {
        let long = "a1B2".repeat(8);
        for (written, masked) in [
            (r#"api_key = "a b\"c" # x"#, r#"api_key = "***" # x"#),
            (r#"{"Password":"p","n":1}"#, r#"{"Password":"***","n":1}"#),
            (r#"{\"token\": \"p\"}"#, r#"{\"token\": \"***\"}"#),
            ("SECRET='p q'; ls", "SECRET='***'; ls"),
            ("?access_token=abc&page=2", "?access_token=***&page=2"),
            ("Authorization: Basic dXNlcg==\nHost: a", "Authorization: Basic ***\nHost: a"),
            ("-H 'X: BEARER @'", "-H 'X: BEARER ***'"),
            ("(sk-@) sk-ant-@ biu_dev_x1", "(***) *** ***"),
            ("a -----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- b", "a *** b"),
            ("-----BEGIN PRIVATE KEY-----\nMII", "***"),
        ] {
            assert_eq!(super::text(&written.replace('@', &long)), masked);
        }
    }

    #[test]
    fn what_only_resembles_a_secret_stays() {
        let text =
            "max_token = 5; tokens: 7; if token == x; token::new(); sk-short; Bearer of news";
        assert_eq!(super::text(text), text);
    }

    #[test]
    fn a_field_is_masked_at_any_depth() {
        let masked = super::value(json!({"a": [{"ApiKey": {"b": 1}, "c": "secret=x"}]}));
        assert_eq!(masked, json!({"a": [{"ApiKey": "***", "c": "secret=***"}]}));
    }
}
