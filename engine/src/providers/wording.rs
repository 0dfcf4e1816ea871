//! The words in which servers refuse a request. Their statuses say too little, and often mislead. All
//! phrases are in lower case.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

/// The conversation does not fit the context window.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "contextwindowexceeded",
    "exceed_context_size_error",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "maximum prompt length",
    "max_new_tokens",
    "n_ctx",
    "range of input length",
    "reduce the length of the",
    "which is not enough",
];
/// Any other wording of that has one of these subjects, and one of the complaints below.
const SIZES: &[&str] = &[
    "context length",
    "context limit",
    "context size",
    "context window",
    "input is",
    "input length",
    "input too",
    "input token",
    "max_model_len",
    "model length",
    "prompt is",
    "prompt length",
    "prompt too",
    "prompt token",
    "prompt exceeds",
    "token limit",
    "total message",
    "total tokens",
    "conversation is",
    "number of tokens",
];
const COMPLAINTS: &[&str] = &["exceed", "greater than", "longer than", "too long", "too large"];

/// One request is above the limit for a whole minute, so no wait would help.
pub(super) const ABOVE_ANY_RATE: &str = "request too large for";
pub(super) const BUSY: &[&str] = &[
    "rate limit",
    "rate_limit",
    "ratelimit",
    "per minute",
    "per min ",
    "too many requests",
    "too_many_requests",
    "throttl",
    "overloaded",
    "no_capacity",
    "capacity exceeded",
    "server busy",
    "resource_exhausted",
    "slow_down",
    "concurrency limit",
];
const OUT_OF_MONEY: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "insufficient credits",
    "spend_limit",
    "spending limit",
    "usage_limit_exceeded",
    "specified api usage limits",
    "credit balance",
    "credit_balance",
    "credits are depleted",
    "all available credits",
    "billing_hard_limit",
    "blocked_api_access",
    "budget_exceeded",
    "budget has been exceeded",
    "exceeded your current quota",
    "tokens per day, please",
    "please recharge",
    "exceeded_current_quota",
    "arrearage",
    "usage_limit_reached",
    "free allocation",
    "余额不足",
];
pub(super) const BAD_KEY: &[&str] = &["api key not valid", "incorrect api key"];
pub(super) const NO_IMAGES: &[&str] = &[
    "image input is not supported",
    "support image input",
    "support vision",
    "not a multimodal",
    "missing data required for image input",
];
/// The server refuses reasoning that was sent back to it.
pub(super) const STALE_REASONING: &[&str] = &[
    "bound to a different conversation",
    "invalid signature",
    "invalid `signature`",
    "thinking.signature",
    "thought_signature",
    "encrypted_content",
    "encrypted content",
    "`thinking` or `redacted_thinking` blocks",
    "in `redacted_thinking` block",
    "of type 'reasoning'",
    "required 'reasoning' item",
    "item with id",
    "reasoning item",
    "thought signature",
    "decrypt",
];
/// A model's template refuses the messages, which local servers report with status 500.
pub(super) const TEMPLATE_REFUSALS: &[&str] =
    &["must alternate", "system role not supported", "tool call ids should be"];
/// The refusal points at one of the messages.
pub(super) const ABOUT_HISTORY: &[&str] = &[
    "messages.",
    "messages[",
    "input[",
    "contents[",
    "tool_call_id",
    "tool call id",
    "tool_use_id",
    "after role",
    "message_order",
    "no tool call found",
    "no tool output found",
    "function calls and responses",
    "tool call arguments",
];
/// The server does not know a field at all, wherever it stands.
pub(super) const UNKNOWN_FIELD: &[&str] =
    &["not permitted", "not allowed", "unknown", "unrecognized", "unsupported", "not supported"];
/// The server is not set up for tools, which it may report with status 500.
pub(super) const NO_TOOLS: &[&str] =
    &["--jinja", "--enable-auto-tool-choice", "does not support tools"];
/// The server could not parse a call of the model's, and another reply may be better.
pub(super) const FUMBLED_CALL: &[&str] = &["tool_use_failed", "failed_generation"];
/// An error inside a stream is not retried if its type or code contains one of these. Such errors
/// have no HTTP status.
pub(super) const LASTING_IN_STREAM: &[&str] =
    &["invalid", "authentication", "permission", "not_found", "billing", "policy", "image"];

pub(super) fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

pub(super) fn is_out_of_money(text: &str) -> bool {
    const MONEY: &[&str] = &["balance", "credit", "funds", "billing"];
    const LACK: &[&str] =
        &["insufficient", "run out", "exceeded", "exhausted", "not_active", "too low"];
    // A rate limit may point to the page for billing, and a gateway has a load balancer.
    let is_other = contains_any(text, BUSY) || text.contains("balancer");
    contains_any(text, OUT_OF_MONEY)
        || (contains_any(text, MONEY) && contains_any(text, LACK) && !is_other)
}

/// Works like [`is_overflow`], but takes any words for too much text. It is only for a request that was
/// refused as invalid, and for no other known reason.
pub(super) fn is_about_too_much_text(text: &str) -> bool {
    const TEXT: &[&str] =
        &["token", "context", "prompt", "input", "message", "sequence", "conversation"];
    const TOO_MUCH: &[&str] = &["too many", "more than", "overflow", "not fit"];
    const SOMETHING_ELSE: &[&str] = &["tool", "string", "budget", "cache", "deadline", "name"];
    let text = text.replace('_', " ");
    contains_any(&text, TEXT)
        && (contains_any(&text, COMPLAINTS) || contains_any(&text, TOO_MUCH))
        && !contains_any(&text, SOMETHING_ELSE)
}

pub(super) fn is_overflow(text: &str) -> bool {
    let is_about_output = is_about_too_high_a_limit(text) && !text.contains("context");
    let is_too_long =
        contains_any(text, SIZES) && contains_any(text, COMPLAINTS) && !is_about_output;
    (contains_any(text, OVERFLOW) || is_too_long) && !contains_any(text, BUSY)
}

pub(super) fn is_about_output_limit(text: &str) -> bool {
    const NAMES: &[&str] = &[
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "max_new_tokens",
        "maximum tokens",
        "maxoutputtokens",
        "maxtokens",
        "in the completion",
        "in the output",
        "completion tokens",
    ];
    contains_any(text, NAMES)
}

pub(super) fn is_about_too_high_a_limit(text: &str) -> bool {
    const TOO_HIGH: &[&str] = &[
        "too large",
        "at most",
        "less than",
        "cannot be greater",
        "exceeds",
        "range",
        "maximum value",
        "maximum allowed",
        "fewer",
        "between",
        "[1,",
        "<=",
        " > ",
    ];
    is_about_output_limit(text) && contains_any(text, TOO_HIGH) && !contains_any(text, BUSY)
}

/// Finds a wait such as "try again in 1m2.5s", `"retryDelay": "7s"` or `"retry_after": 7`.
pub(super) fn wait_named_in(body: &str) -> Option<Duration> {
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        let cue = r"(again|retry|wait|available in|resets? in)[^0-9.]{0,20}?";
        let time = r"((?:[0-9]+[hm])*[0-9]+(?:\.[0-9]+)?) ?(ms|milli|[smh]\b|sec|min|hour|day)?";
        Regex::new(&format!("{cue}{time}")).expect("the pattern is valid")
    });
    let text = body.to_lowercase();
    if let Some(wait) = wait_for_reset(&text) {
        return Some(wait);
    }
    WAIT.captures_iter(&text).find_map(|found| {
        let is_field = found[0].starts_with("retry_after");
        let (unit, times) = match found.get(3).map(|unit| unit.as_str()) {
            Some("ms" | "milli") => ("ms", 1),
            None if is_field && found[0].contains("_ms") => ("ms", 1),
            None if !is_field => return None,
            Some("m" | "min") => ("m", 1),
            Some("h" | "hour") => ("h", 1),
            Some("day") => ("h", 24),
            _ => ("s", 1),
        };
        let wait: SignedDuration = format!("{}{unit}", &found[2]).parse().ok()?;
        wait.checked_mul(times)?.try_into().ok()
    })
}

/// Finds when a usage limit ends, as in `"resets_at": 1767225600` or "regain access on 2026-01-01 at 00:00 UTC".
fn wait_for_reset(text: &str) -> Option<Duration> {
    static RESET: LazyLock<Regex> = LazyLock::new(|| {
        let seconds = r#"resets_in_seconds"\s*:\s*(?<seconds>\d+)"#;
        let moment = r#"(?:resets_at|x-ratelimit-reset)\\?"\s*:\s*\\?"?(?<moment>\d{10,13})"#;
        let date = r"access on (?<date>\d{4}-\d\d-\d\d) at (?<time>\d\d:\d\d) utc";
        Regex::new(&[seconds, moment, date].join("|")).expect("the pattern is valid")
    });
    let found = RESET.captures(text)?;
    if let Some(seconds) = found.name("seconds") {
        return seconds.as_str().parse().ok().map(Duration::from_secs);
    }
    match found.name("moment") {
        Some(moment) => wait_until_unix_time(moment.as_str()),
        None => wait_until(format!("{}T{}Z", &found["date"], &found["time"]).parse().ok()?),
    }
}

/// Returns the time that is left until a Unix time in seconds or milliseconds, unless that has passed.
pub(super) fn wait_until_unix_time(digits: &str) -> Option<Duration> {
    let number = digits.trim().parse().ok()?;
    let is_in_milliseconds = digits.trim().len() > 11;
    wait_until(
        if is_in_milliseconds {
            Timestamp::from_millisecond(number)
        } else {
            Timestamp::from_second(number)
        }
        .ok()?,
    )
}

fn wait_until(moment: Timestamp) -> Option<Duration> {
    moment.duration_since(Timestamp::now()).try_into().ok()
}

/// Finds the size of the context window in a refusal of a request that was too long.
pub(crate) fn window_named_in(refusal: &str) -> Option<u64> {
    let limit = Regex::new(
        r"(?:length is|length of(?: only)?|limit of|context (?:size|length)|allowed|n_ctx|\[1,|>)\D{1,2}(\d{4,})",
    );
    limit.expect("the pattern is valid").captures(refusal)?[1].parse().ok()
}
