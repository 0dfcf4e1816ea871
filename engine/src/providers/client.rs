//! Makes one attempt at a request, within the route's time limits.

use std::pin::Pin;
use std::time::Duration;

use biu_events::RequestSettings;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::bytes::Bytes;

use super::body_reader::BodyReader;
use super::credentials::{Bearer, Credentials, KeyCommand, NotRenewed};
use super::decode::ReplyDecoder;
use super::{FailureKind, ModelReply, ProviderError, Route, StreamProgress, Timeouts, Wire};
use crate::system::http;

const MAX_ERROR_BYTES: usize = 16 << 10;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(10);
/// How long to wait for the body's end after the last event. A connection is reused only if its
/// body is read to the end, which should follow at once.
const END_OF_BODY_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct ProviderClient {
    pub(crate) route: Route,
    pub(super) http: reqwest::Client,
}

impl ProviderClient {
    pub(crate) fn new(route: Route) -> Result<Self, String> {
        Ok(Self { http: http::client_for(&route.url(""))?, route })
    }

    /// Sends a request for a reply, and returns its stream once the server has accepted it.
    pub(crate) async fn send(
        &self,
        settings: &RequestSettings,
        body: Bytes,
    ) -> Result<ReplyStream, ProviderError> {
        let wire = Wire::of(settings.api);
        let url = (wire.url)(&self.route.base, settings);
        let mut request = self.http.post(url).header(CONTENT_TYPE, "application/json").body(body);
        if let Some((name, value)) = (wire.extra_header)(settings) {
            request = request.header(name, value);
        }
        let timeouts = self.route.timeouts;
        Ok(ReplyStream {
            body: BodyReader::new(self.successful(request, timeouts.first_token).await?),
            decoder: ReplyDecoder::new(wire),
            timeouts,
            deadline: Box::pin(sleep(timeouts.first_token)),
            has_ended: false,
        })
    }

    /// Sends a request with the route's headers. Any status but success is an error.
    pub(super) async fn successful(
        &self,
        mut request: RequestBuilder,
        wait: Duration,
    ) -> Result<Response, ProviderError> {
        let renewed = self.route.renewed_token.get();
        for (name, value) in &self.route.headers {
            if renewed.is_none() || name != AUTHORIZATION {
                request = request.header(name, value);
            }
        }
        if let Some(token) = renewed {
            require_success(self.attempt(request.bearer_auth(token), wait).await?).await
        } else if let Some(account) = &self.route.login {
            Box::pin(self.send_with_login(account, request, wait)).await
        } else if let Some(command) = &self.route.key_command {
            Box::pin(self.send_with_fetched_key(command, request, wait)).await
        } else {
            require_success(self.attempt(request, wait).await?).await
        }
    }

    /// Runs the command for the key, if there is one.
    pub(crate) async fn try_key_command(&self) -> Result<(), ProviderError> {
        match &self.route.key_command {
            Some(command) => command.headers(None).await.map(drop),
            None => Ok(()),
        }
    }

    /// Sends a request with the key that the command prints, and once more if the server refuses that.
    async fn send_with_fetched_key(
        &self,
        command: &KeyCommand,
        request: RequestBuilder,
        wait: Duration,
    ) -> Result<Response, ProviderError> {
        let key = command.headers(None).await?;
        let spare = request.try_clone();
        let mut response = self.attempt(request.headers(key.clone()), wait).await?;
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && let Some(request) = spare
        {
            let renewed = command.headers(Some(&key)).await?;
            response = self.attempt(request.headers(renewed), wait).await?;
        }
        require_success(response).await.map_err(|error| command.masked(error))
    }

    /// Sends a request with the stored login, or without a token if there is none. The login is
    /// renewed if it has expired, and once more if the server refuses it.
    async fn send_with_login(
        &self,
        account: &Credentials,
        request: RequestBuilder,
        wait: Duration,
    ) -> Result<Response, ProviderError> {
        let mut bearer = match account.bearer().await {
            Ok(bearer) if bearer.is_expired() => account.renew(bearer).await?,
            Ok(bearer) => bearer,
            Err(why_none) => {
                return require_success(self.attempt(request, wait).await?).await.map_err(
                    |mut error| {
                        if error.failure == FailureKind::BadKey {
                            error.message =
                                format!("{}; {why_none}", error.message.trim_end_matches('.'));
                        }
                        error
                    },
                );
            }
        };
        let spare = request.try_clone();
        let send_with = |request: RequestBuilder, bearer: &Bearer| {
            self.attempt(request.bearer_auth(bearer.secret()), wait)
        };
        let mut response = send_with(request, &bearer).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(request) = spare
        {
            bearer = account.renew(bearer).await?;
            response = send_with(request, &bearer).await?;
        }
        let masked = |error: ProviderError| ProviderError {
            message: bearer.masked_in(&error.message),
            ..error
        };
        require_success(response).await.map_err(masked)
    }

    async fn attempt(
        &self,
        request: RequestBuilder,
        wait: Duration,
    ) -> Result<Response, ProviderError> {
        let sent = timeout(wait, request.send()).await.map_err(|_| silence(wait))?;
        sent.map_err(|error| ProviderError {
            failure: FailureKind::Unreachable,
            message: format!("cannot reach {}: {}", self.route.origin(), http::describe(error)),
        })
    }
}

async fn require_success(response: Response) -> Result<Response, ProviderError> {
    if response.status().is_success() {
        return Ok(response);
    }
    let status = response.status();
    let headers = response.headers().clone();
    let body = timeout(ERROR_BODY_WAIT, http::read_body(response, MAX_ERROR_BYTES)).await;
    let (body, _) = body.ok().and_then(Result::ok).unwrap_or_default();
    Err(ProviderError::from_response(status, &headers, &String::from_utf8_lossy(&body)))
}

impl From<NotRenewed> for ProviderError {
    fn from(NotRenewed { reason, may_pass }: NotRenewed) -> Self {
        let message = format!("the login cannot be renewed: {reason}");
        if may_pass {
            Self::passing(format!("{message}. If that lasts, run `biu auth login`"))
        } else {
            Self { failure: FailureKind::BadKey, message }
        }
    }
}

pub(crate) struct ReplyStream {
    body: BodyReader,
    decoder: ReplyDecoder,
    timeouts: Timeouts,
    /// One timer serves the whole stream: setting one up takes as long as decoding a piece.
    deadline: Pin<Box<Sleep>>,
    /// Whether the last event has come, so that only the end of the body is awaited.
    has_ended: bool,
}

impl ReplyStream {
    /// Waits for more of the stream, and returns the reply once it is whole. Dropping the future
    /// loses nothing.
    pub(crate) async fn advance(
        &mut self,
        progress: &mut StreamProgress,
    ) -> Result<Option<ModelReply>, ProviderError> {
        let chunk = tokio::select! {
            biased;
            chunk = self.body.next() => Some(chunk),
            () = &mut self.deadline => None,
        };
        if self.has_ended {
            return self.decoder.finish(progress).map(Some);
        }
        let wait = if progress.has_begun { self.timeouts.idle } else { self.timeouts.first_token };
        let chunk = chunk.ok_or_else(|| silence(wait))?.map_err(|error| {
            ProviderError::passing(format!("the stream broke off: {}", http::describe(error)))
        })?;
        let Some(bytes) = chunk else { return self.decoder.finish(progress).map(Some) };
        self.has_ended = self.decoder.feed(&bytes, progress)?;
        // Keep-alives must not put off the first token for ever.
        if progress.has_begun || self.has_ended {
            let wait = if self.has_ended { END_OF_BODY_WAIT } else { self.timeouts.idle };
            self.deadline.as_mut().reset(Instant::now() + wait);
        }
        Ok(None)
    }
}

/// Returns the error for a server that has sent nothing for `wait`.
fn silence(wait: Duration) -> ProviderError {
    ProviderError::passing(format!("the model sent nothing for {} s", wait.as_secs()))
}
