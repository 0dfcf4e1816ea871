//! What a login yields, and its refresh. `rmcp` can refresh too, but only after discovering the
//! endpoints again, and it forgets the secret of a client that it registered.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::extensions::mcp::config::OAuth;
use crate::{blocking, http};

const REFRESH_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const EXPIRY_MARGIN_SECONDS: i64 = 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    /// For endpoints that were configured, the token endpoint.
    pub(super) issuer: String,
    /// The only place to which the refresh token is ever sent.
    pub(super) token_url: String,
    pub(super) resource: String,
    pub(super) client_id: String,
    /// Only that of a client which biu registered. A configured one is not copied.
    pub(super) client_secret: Option<String>,
    pub(super) sends_secret_in_body: bool,
    /// What the next login asks for: the scopes of this one, and those that were missed since.
    pub(super) scopes: Vec<String>,
    pub(super) logged_in_at: Timestamp,
    #[serde(flatten)]
    pub(super) tokens: Tokens,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    refresh_at: Option<Timestamp>,
}

impl Tokens {
    /// From a token endpoint's answer.
    pub(super) fn new(answer: &Value) -> Option<Self> {
        let lifetime = &answer["expires_in"];
        let lifetime = lifetime.as_i64().or_else(|| lifetime.as_str()?.parse().ok());
        let refresh_at = lifetime.filter(|seconds| *seconds > 0).and_then(|seconds| {
            let usable = seconds - EXPIRY_MARGIN_SECONDS.min(seconds / 2);
            Timestamp::now().checked_add(SignedDuration::from_secs(usable)).ok()
        });
        Some(Self {
            access_token: answer["access_token"].as_str().filter(|it| !it.is_empty())?.to_owned(),
            refresh_token: answer["refresh_token"].as_str().map(str::to_owned),
            refresh_at,
        })
    }
}

impl Grant {
    pub(super) fn is_due(&self) -> bool {
        let Tokens { refresh_token, refresh_at, .. } = &self.tokens;
        refresh_token.is_some() && refresh_at.is_some_and(|time| time <= Timestamp::now())
    }

    /// Says whether there is a new token. A refresh token that was refused is dropped, and one that
    /// could not be tried is kept.
    pub(super) async fn refresh(&mut self, config: &OAuth) -> Result<bool, String> {
        let (status, answer) = self.post_refresh(config).await?;
        let is_refused = matches!(status, 400 | 401 | 403) || answer["error"].is_string();
        match Tokens::new(&answer) {
            Some(mut tokens) if (200..300).contains(&status) => {
                tokens.refresh_token = tokens.refresh_token.or(self.tokens.refresh_token.take());
                self.tokens = tokens;
                Ok(true)
            }
            _ if is_refused && status < 429 => {
                self.tokens.refresh_token = None;
                Ok(false)
            }
            _ => Err(format!("the token endpoint answered with HTTP {status} and no token")),
        }
    }

    async fn post_refresh(&self, config: &OAuth) -> Result<(u16, Value), String> {
        let url = Url::parse(&self.token_url).map_err(|cause| cause.to_string())?;
        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", self.tokens.refresh_token.as_deref().unwrap_or_default()),
            ("resource", &self.resource),
        ];
        let endpoint = url.clone();
        let client = blocking(move || http::client_for(&endpoint)).await?;
        let mut request = client.post(url).timeout(REFRESH_LIMIT);
        let is_configured = config.client_id.as_ref() == Some(&self.client_id);
        match if is_configured { &config.client_secret } else { &self.client_secret } {
            Some(secret) if self.sends_secret_in_body => {
                form.extend([("client_id", self.client_id.as_str()), ("client_secret", secret)]);
            }
            Some(secret) => {
                let (id, secret) = (encoded(&self.client_id), encoded(secret));
                request = request.basic_auth(id, Some(secret));
            }
            None => form.push(("client_id", &self.client_id)),
        }
        let form = form.iter().map(|(key, value)| format!("{key}={}", encoded(value)));
        let request = request
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.collect::<Vec<_>>().join("&"));
        let response = request.send().await.map_err(http::describe)?;
        let status = response.status().as_u16();
        let (body, _) =
            http::read_body(response, MAX_ANSWER_BYTES).await.map_err(http::describe)?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}

fn encoded(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'*' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escaped).collect()
}

pub(super) fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item: AsRef<str>>) {
    for scope in more {
        if !scopes.iter().any(|known| known == scope.as_ref()) {
            scopes.push(scope.as_ref().to_owned());
        }
    }
}
