//! Decides whether a failed request is tried again, and explains the failure when it is not.

use std::time::Duration;

use crate::providers::{FailureKind, ProviderError, Route};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(10 * 60);
/// A wait of up to this asks for the request again at once.
const AT_ONCE: Duration = Duration::from_millis(10);
/// These take about 7 s.
pub(super) const USUAL_RETRIES: u8 = 4;
/// These take about five minutes. A rate limit is for a minute, and an overload seldom ends sooner.
const RETRIES_WHILE_BUSY: u8 = 16;
/// Each empty reply is paid for, and a model that gives three will give more.
const RETRIES_WHILE_EMPTY: u8 = 2;

/// The retries of one request so far. Each kind of failure has its own count, so that one hiccup after a
/// long wait does not end the turn.
#[derive(Default)]
pub(super) struct Retries {
    busy: u8,
    broken: u8,
    empty: u8,
    /// The sum of the waits that the server has asked for.
    waited: Duration,
}

impl Retries {
    pub(super) fn total(&self) -> u8 {
        self.busy.saturating_add(self.broken).saturating_add(self.empty)
    }

    /// Counts one more retry and returns the wait before it, or `None` if there is to be none. `limit` is
    /// the config's, and holds for all kinds together. `max_wait` is that of `--max-wait`.
    pub(super) fn next_wait(
        &mut self,
        error: &ProviderError,
        limit: Option<u8>,
        max_wait: Option<Duration>,
    ) -> Option<Duration> {
        let total = self.total();
        let (count, usual_limit, requested) = match error.failure {
            FailureKind::Busy { retry_after } => (&mut self.busy, RETRIES_WHILE_BUSY, retry_after),
            FailureKind::Transient { retry_after } => {
                (&mut self.broken, USUAL_RETRIES, retry_after)
            }
            FailureKind::Unreachable => (&mut self.broken, USUAL_RETRIES, None),
            FailureKind::Empty => (&mut self.empty, RETRIES_WHILE_EMPTY, None),
            _ => return None,
        };
        let is_used_up = limit.map_or(*count >= usual_limit, |limit| total >= limit);
        let longest =
            max_wait.map_or(LONGEST_REQUESTED_WAIT, |most| most.saturating_sub(self.waited));
        if is_used_up || requested.is_some_and(|wait| wait > longest) {
            return None;
        }
        let backoff = FIRST_WAIT.saturating_mul(2_u32.saturating_pow((*count).into()));
        // Jitter keeps many clients from coming back at the same moment.
        let backoff = backoff.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0);
        *count += 1;
        self.waited += requested.unwrap_or_default();
        Some(match requested {
            None => backoff,
            // A server that keeps naming short waits is wrong, and would use the retries up.
            Some(wait) if *count > USUAL_RETRIES && wait > AT_ONCE => wait.max(backoff),
            Some(wait) => wait,
        })
    }
}

/// Returns whether another model of the same provider may answer where this one has not.
pub(super) fn is_unavailable(error: &ProviderError) -> bool {
    matches!(error.failure, FailureKind::Busy { .. } | FailureKind::Transient { .. })
}

/// Tells the user the provider's reason for the failure, and what to do next.
pub(crate) fn explain(error: &ProviderError, route: &Route, retries: u8) -> String {
    let next_step = match error.failure {
        FailureKind::Transient { retry_after: Some(wait) }
        | FailureKind::Busy { retry_after: Some(wait) }
            if wait > LONGEST_BACKOFF =>
        {
            format!(
                "It asks for a wait of {} s. A long enough --max-wait lets a run sit that out.",
                wait.as_secs()
            )
        }
        FailureKind::Transient { .. } | FailureKind::Busy { .. } => {
            "Try again when it is back.".to_owned()
        }
        FailureKind::Unreachable => "Check the endpoint and the network.".to_owned(),
        FailureKind::BadKey => route.key_advice(),
        FailureKind::NotFound => {
            format!("Check the model's name and the endpoint ({}).", route.origin())
        }
        FailureKind::OutOfMoney => "Check the account's credit and spending limit.".to_owned(),
        FailureKind::Overflow | FailureKind::TooLarge => String::new(),
        FailureKind::Empty => "Say how it should go on, or try another model.".to_owned(),
        FailureKind::OutputLimitTooHigh => "Lower the model's max_output in the config.".to_owned(),
        FailureKind::RejectedReasoning
        | FailureKind::RejectedImage
        | FailureKind::RejectedHistory
        | FailureKind::Permanent => {
            "Check the model and its settings, or try another model.".to_owned()
        }
    };
    let attempts = match retries {
        0 => String::new(),
        _ => format!(" after {} attempts", u32::from(retries) + 1),
    };
    format!("the request to {} failed{attempts}: {error}. {next_step}", route.provider)
        .trim_end()
        .to_owned()
}
