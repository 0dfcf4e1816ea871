//! Why a request failed, in the provider's words, and what may help.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::wording::{self, contains_any};

const MAX_REASON_CHARS: usize = 600;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ProviderError {
    pub(crate) failure: FailureKind,
    pub(crate) message: String,
}

/// What went wrong with a request, which decides what the caller tries next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FailureKind {
    /// The same request may work later.
    Transient {
        retry_after: Option<Duration>,
    },
    /// The provider limits the rate or is overloaded, which is worth a wait of minutes.
    Busy {
        retry_after: Option<Duration>,
    },
    /// The model has ended its turn with neither words nor a call.
    Empty,
    Unreachable,
    BadKey,
    NotFound,
    OutOfMoney,
    /// The conversation does not fit the model's context window.
    Overflow,
    /// The request has too many bytes, in its images or else in its text.
    TooLarge,
    /// The model cannot write as much as the request allows it.
    OutputLimitTooHigh,
    RejectedReasoning,
    RejectedImage,
    /// The server objects to an earlier message.
    RejectedHistory,
    /// The request failed for another reason, and a retry would not help.
    Permanent,
}

impl ProviderError {
    pub(super) fn passing(message: impl Into<String>) -> Self {
        Self { failure: FailureKind::Transient { retry_after: None }, message: message.into() }
    }

    pub(super) fn lasting(message: impl Into<String>) -> Self {
        Self { failure: FailureKind::Permanent, message: message.into() }
    }

    pub(super) fn window_ran_out() -> Self {
        let message = "the reply ran into the end of the model's window".to_owned();
        Self { failure: FailureKind::Overflow, message }
    }

    pub(super) fn from_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let mut body = ErrorBody::parse(body);
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if status == 429 && body.wait.is_none() {
            let reset = header("anthropic-ratelimit-unified-reset").or(header("x-ratelimit-reset"));
            body.wait = reset.and_then(wording::wait_until_unix_time);
        }
        let is_passing = match header("x-should-retry") {
            Some("true") => true,
            Some("false") => false,
            _ => is_passing_status(status.as_u16()),
        };
        let named_wait = retry_after(header("retry-after-ms"), header("retry-after"));
        let failure = body.known_failure(status == 429).unwrap_or(match status.as_u16() {
            status if is_passing => body.passing_failure(Some(status), named_wait),
            // OpenRouter refuses so while the user's other requests hold all of the balance.
            402 if named_wait.is_some() => FailureKind::Busy { retry_after: named_wait },
            403 if contains_any(&body.text(), wording::BUSY) => {
                body.passing_failure(None, named_wait)
            }
            401 | 403 => FailureKind::BadKey,
            402 => FailureKind::OutOfMoney,
            300..=399 | 404 | 405 | 501 => FailureKind::NotFound,
            413 => FailureKind::TooLarge,
            _ => body.rejection(),
        });
        let request_id = header("request-id").or(header("x-request-id"));
        let mut message = format!("HTTP {}", status.as_u16());
        if !body.reason.is_empty() {
            message += &format!(": {}", body.reason);
        } else if let Some(reason) = status.canonical_reason() {
            message += &format!(": {reason}");
        }
        if let Some(url) = header("location") {
            message += &format!(", to {url}");
        }
        if let Some(id) = request_id {
            message += &format!(" (request {id})");
        }
        Self { failure, message }
    }

    /// Classifies an error that came inside a stream, after status 200.
    pub(super) fn in_stream(body: &str) -> Self {
        let body = ErrorBody::parse(body);
        let is_lasting = match body.status {
            Some(status) => !is_passing_status(status),
            None => contains_any(&body.codes, wording::LASTING_IN_STREAM),
        };
        let otherwise = if body.status == Some(401) || body.codes.contains("authentication") {
            FailureKind::BadKey
        } else if is_lasting {
            body.rejection()
        } else {
            body.passing_failure(body.status, None)
        };
        let message = format!("the stream failed: {}", body.reason);
        Self {
            failure: body
                .known_failure(body.status == Some(429) || body.wait.is_some())
                .unwrap_or(otherwise),
            message,
        }
    }

    /// Classifies a response that has status 200 but is no event stream, such as an error in JSON
    /// or a proxy's page.
    pub(super) fn not_a_stream(body: &str) -> Self {
        if serde_json::from_str::<Value>(body).is_ok_and(|json| !json["error"].is_null()) {
            return Self::in_stream(body);
        }
        let message =
            format!("the answer is not an event stream: {}", ErrorBody::parse(body).reason);
        Self { failure: FailureKind::NotFound, message }
    }
}

fn is_passing_status(status: u16) -> bool {
    matches!(status, 408 | 409 | 424 | 429 | 498 | 500 | 502..)
}

fn retry_after(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let until = |date: &str| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(date.duration_since(Timestamp::now()).as_secs_f64().max(0.0))
    };
    let seconds = milliseconds.and_then(number).map(|milliseconds| milliseconds / 1000.0);
    let seconds = seconds.or_else(|| seconds_or_date.and_then(|text| number(text).or(until(text))));
    Duration::try_from_secs_f64(seconds?).ok()
}

struct ErrorBody {
    /// The server's explanation, as one line for the user.
    reason: String,
    /// The error's types and codes, in lower case.
    codes: String,
    status: Option<u16>,
    /// The wait that the body asks for.
    wait: Option<Duration>,
}

impl ErrorBody {
    fn parse(body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in an array, and a failed response of OpenAI's holds its own.
        let json = json.get(0).or(json.get("response")).unwrap_or(&json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let message =
            [&error["message"], error, &json["detail"]].into_iter().find_map(Value::as_str);
        let mut reason = match message {
            Some(message) => message.to_owned(),
            None if body.trim_start().starts_with('<') => crate::system::html::to_text(body),
            None => body.to_owned(),
        };
        // OpenRouter's own message is a generic one, with the upstream reason beside it.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            reason += &format!(": {upstream}");
        }
        // A validator's list says which fields it has refused.
        if message.is_some()
            && let Some(list) =
                [&json["errors"], &error["errors"]].into_iter().find(|it| it.is_array())
        {
            reason += &format!(": {list}");
        }
        // OpenAI names a refused field apart, and not always in the message too.
        if let Some(field) = error["param"].as_str().filter(|field| !reason.contains(field)) {
            reason = format!("{} ({field})", reason.trim_end_matches('.'));
        }
        let words = reason.split_whitespace().collect::<Vec<_>>().join(" ");
        let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
        Self {
            reason: words.trim_end_matches('.').chars().take(MAX_REASON_CHARS).collect(),
            codes: codes.map(|code| code.as_str().unwrap_or_default()).join(" ").to_lowercase(),
            status: error["code"].as_u64().and_then(|code| code.try_into().ok()),
            wait: wording::wait_named_in(body),
        }
    }

    fn text(&self) -> String {
        format!("{} {}", self.codes, self.reason.to_lowercase())
    }

    /// Recognises failures by their wording, because they can come with a status that would
    /// otherwise be retried.
    fn known_failure(&self, is_rate_limit: bool) -> Option<FailureKind> {
        let text = self.text();
        // A limit on the rate has words of size too.
        let is_about_size = !is_rate_limit;
        if wording::is_out_of_money(&text) {
            // A usage limit is worded like a spent balance, but names its end.
            Some(self.wait.map_or(FailureKind::OutOfMoney, |wait| FailureKind::Busy {
                retry_after: Some(wait),
            }))
        } else if text.contains(wording::ABOVE_ANY_RATE)
            || (is_about_size && wording::is_overflow(&text))
        {
            Some(FailureKind::Overflow)
        } else if is_about_size && wording::is_about_too_high_a_limit(&text) {
            Some(FailureKind::OutputLimitTooHigh)
        } else if contains_any(&text, wording::NO_IMAGES) {
            Some(FailureKind::RejectedImage)
        } else if contains_any(&text, wording::STALE_REASONING) {
            Some(FailureKind::RejectedReasoning)
        } else if contains_any(&text, wording::TEMPLATE_REFUSALS) {
            Some(FailureKind::RejectedHistory)
        } else if contains_any(&text, wording::NO_TOOLS) || text.contains("not support parameter") {
            Some(FailureKind::Permanent)
        } else if contains_any(&text, wording::BAD_KEY) {
            Some(FailureKind::BadKey)
        } else {
            None
        }
    }

    /// Classifies a failure after which the same request may work.
    fn passing_failure(&self, status: Option<u16>, named_wait: Option<Duration>) -> FailureKind {
        let retry_after = named_wait.or(self.wait);
        if matches!(status, Some(429 | 498 | 503 | 529))
            || contains_any(&self.text(), wording::BUSY)
        {
            FailureKind::Busy { retry_after }
        } else {
            FailureKind::Transient { retry_after }
        }
    }

    /// Works out what the server objects to in a request that it refused as invalid.
    fn rejection(&self) -> FailureKind {
        let text = self.text();
        if contains_any(&text, wording::BUSY) || contains_any(&text, wording::FUMBLED_CALL) {
            self.passing_failure(None, None)
        } else if text.replace("-image", "").contains("image") {
            // After a hyphen, the word is part of a model's name.
            FailureKind::RejectedImage
        } else if contains_any(&text, wording::ABOUT_HISTORY) {
            FailureKind::RejectedHistory
        } else if wording::is_about_too_much_text(&text) {
            FailureKind::Overflow
        } else {
            FailureKind::Permanent
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, headers: &[(&'static str, &str)], body: &str) -> ProviderError {
        let headers = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
        ProviderError::from_response(status.try_into().unwrap(), &headers.collect(), body)
    }

    const SOON: FailureKind = FailureKind::Transient { retry_after: None };
    const BUSY: FailureKind = FailureKind::Busy { retry_after: None };

    /// The wordings are restated from the vendors' docs and their users' reports.
    #[test]
    fn each_vendors_words_are_understood() {
        use FailureKind::{OutOfMoney, OutputLimitTooHigh, Overflow, RejectedHistory};
        let after = |ms| FailureKind::Busy { retry_after: Some(Duration::from_millis(ms)) };
        for (status, message, expected) in [
            (400, "Input is too long for requested model.", Overflow),
            (400, "Range of input length should be [1, 258048]", Overflow),
            (400, "Please reduce the length of the messages or completion.", Overflow),
            (
                400,
                "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
                Overflow,
            ),
            (
                403,
                "Input (9000 tokens) is longer than the model's context length (8192 tokens)",
                Overflow,
            ),
            (
                400,
                "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193",
                Overflow,
            ),
            (400, "the input length exceeds the context length", Overflow),
            (400, "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", Overflow),
            (400, "Your request exceeded model token limit: 262144", Overflow),
            (400, "invalid params, context window exceeds limit", Overflow),
            (400, "prompt token count of 140000 exceeds the limit of 128000", Overflow),
            (400, "litellm.ContextWindowExceededError: no", Overflow),
            (
                429,
                "Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.",
                Overflow,
            ),
            (429, "Too many tokens, please wait before trying again.", BUSY),
            (429, "Daily input token quota exceeded", BUSY),
            (429, "Token limit exceeded, please try again in 2s", after(2000)),
            (500, "tools param requires --jinja flag", FailureKind::Permanent),
            (500, "This model does not support vision input", FailureKind::RejectedImage),
            (400, "Your requests have exceeded token rate limit.", BUSY),
            (
                400,
                "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens",
                OutputLimitTooHigh,
            ),
            (
                400,
                "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
                OutputLimitTooHigh,
            ),
            (
                400,
                "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window`",
                OutputLimitTooHigh,
            ),
            (
                402,
                "This request requires more credits, or fewer max_tokens. You can only afford 9000.",
                OutputLimitTooHigh,
            ),
            (400, "Your credit balance is too low to access the API.", OutOfMoney),
            (
                429,
                "Your team has either used all available credits or reached its monthly spending limit.",
                OutOfMoney,
            ),
            (429, "Your prepayment credits are depleted.", OutOfMoney),
            (422, "Budget has been exceeded! Current cost: 2, Max budget: 1", OutOfMoney),
            (
                429,
                "You exceeded your current quota, check your plan. Please retry in 39.5s.",
                after(39_500),
            ),
            (429, "Rate limit reached. Please try again in 799ms.", after(799)),
            (429, "Rate limit reached. Please try again in 1m2.5s. Need more?", after(62_500)),
            (429, "Please wait 23 seconds before retrying.", after(23_000)),
            (
                429,
                "Your request exceeds the maximum usage size allowed. Please retry after 20 seconds.",
                after(20_000),
            ),
            (500, "Conversation roles must alternate user/assistant", RejectedHistory),
            (400, "messages.3.content.0: Field required", RejectedHistory),
            (400, "Failed to call a function. See 'failed_generation'.", SOON),
            (413, "", FailureKind::TooLarge),
            (400, "Too many input tokens. Max input tokens: 8192", Overflow),
            (400, "Maximum sequence length exceeded", Overflow),
            (400, "Your messages are too long for this model", Overflow),
            (400, "Invalid 'tools': array too long. Reduce the input", FailureKind::Permanent),
            (502, "context deadline exceeded", SOON),
            (400, "max_tokens must be between 1 and 8192", OutputLimitTooHigh),
            (404, "Item with id 'rs_1' not found.", FailureKind::RejectedReasoning),
            (429, "Your account balance is insufficient", OutOfMoney),
            (429, "Rate limit exceeded. Upgrade on the billing page", BUSY),
            (403, "Rate limit exceeded", BUSY),
            (429, "Slow (retry after: about 5 second(s))", after(5000)),
            (429, "It resets in 2 days", after(172_800_000)),
            (429, "Try again later, or call 555 1234", BUSY),
        ] {
            let body = serde_json::json!({"error": {"message": message}}).to_string();
            assert_eq!(error(status, &[], &body).failure, expected, "{message}");
        }
    }

    #[test]
    fn failures_are_told_apart() {
        for (status, body, expected) in [
            (529, r#"{"error":{"type":"overloaded_error","message":"Overloaded"}}"#, BUSY),
            (408, "", SOON),
            (401, r#"{"error":{"message":"bad key"}}"#, FailureKind::BadKey),
            (
                429,
                r#"{"error":{"type":"insufficient_quota","message":"x"}}"#,
                FailureKind::OutOfMoney,
            ),
            (
                429,
                r#"{"error":{"message":"x","details":{"error_code":"enforced_spend_limit_reached"}}}"#,
                FailureKind::OutOfMoney,
            ),
            (500, r#"{"error":{"type":"exceed_context_size_error"}}"#, FailureKind::Overflow),
            (429, r#"{"error":{"message":"Rate limit: prompt is too long for now"}}"#, BUSY),
            (400, r#"{"error":{"message":"image exceeds 5 MB"}}"#, FailureKind::RejectedImage),
            (
                400,
                r#"{"error":{"code":"invalid_encrypted_content"}}"#,
                FailureKind::RejectedReasoning,
            ),
            (400, r#"{"error":{"message":"gpt-image-9 is not a model"}}"#, FailureKind::Permanent),
            (422, r#"{"detail":"no"}"#, FailureKind::Permanent),
        ] {
            assert_eq!(error(status, &[], body).failure, expected, "{status} {body}");
        }
        assert_eq!(error(503, &[("x-should-retry", "false")], "").failure, FailureKind::Permanent);
        assert_eq!(error(400, &[("x-should-retry", "true")], "").failure, SOON);
    }

    #[test]
    fn the_reason_is_found_in_any_body() {
        let page = "<html><style>p {}</style><body><p>Upstream\n is down.</p></body></html>";
        assert_eq!(error(502, &[], page).message, "HTTP 502: Upstream is down");
        let array = r#"[{"error":{"code":400,"message":"API key not valid"}}]"#;
        assert_eq!(error(400, &[], array).message, "HTTP 400: API key not valid");
        let plain = error(404, &[("x-request-id", "r1")], r#"{"error":"no such model"}"#);
        assert_eq!(plain.message, "HTTP 404: no such model (request r1)");
    }

    #[test]
    fn a_usage_limit_that_names_its_reset_is_a_wait() {
        let reset = Timestamp::now() + Duration::from_secs(7200);
        let (seconds, date) = (reset.as_second().to_string(), reset.strftime("%F at %R UTC"));
        for (status, headers, body) in [
            (
                429,
                vec![],
                format!(r#"{{"error":{{"type":"usage_limit_reached","resets_at":{seconds}}}}}"#),
            ),
            (
                429,
                vec![],
                r#"{"error":{"type":"usage_limit_reached","resets_in_seconds":7200}}"#.to_owned(),
            ),
            (
                429,
                vec![],
                format!(
                    r#"{{"error":{{"metadata":{{"headers":{{"X-RateLimit-Reset":"{seconds}000"}}}}}}}}"#
                ),
            ),
            (429, vec![("anthropic-ratelimit-unified-reset", &*seconds)], String::new()),
            (
                400,
                vec![],
                format!(
                    "You have reached your specified API usage limits. You will regain access on {date}."
                ),
            ),
        ] {
            let failure = error(status, &headers, &body).failure;
            let FailureKind::Busy { retry_after: Some(wait) } = failure else {
                panic!("{failure:?} for {body}")
            };
            assert!((7000..=7200).contains(&wait.as_secs()), "{wait:?} for {body}");
        }
    }

    #[test]
    fn the_wait_comes_from_a_header_or_a_field() {
        assert_eq!(retry_after(Some("250"), Some("9")), Some(Duration::from_millis(250)));
        assert_eq!(retry_after(None, Some("1.5")), Some(Duration::from_millis(1500)));
        assert_eq!(retry_after(None, Some("Wed, 21 Oct 2015 07:28:00 GMT")), Some(Duration::ZERO));
        assert_eq!(retry_after(None, Some("-1")), None);
        assert_eq!(retry_after(None, Some("soon")), None);
        for body in
            [r#"{"retry_after": 7}"#, r#"{"retryDelay": "7s"}"#, r#"{"retry_after_ms":7000}"#]
        {
            assert_eq!(wording::wait_named_in(body), Some(Duration::from_secs(7)), "{body}");
        }
    }
}
