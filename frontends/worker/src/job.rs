//! A job as the server sends it, and the session that this machine allows it.

use std::path::PathBuf;
use std::time::Duration;

use biu_events::{Api, Ceiling, Opening, OwnProvider, Said, SharedToken, ToolPolicy};
use reqwest::Method;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Worker;

const MAX_ID_BYTES: usize = 128;
const KEY_LOOKUP_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Job {
    pub(crate) session_id: String,
    #[serde(deserialize_with = "filled")]
    pub(crate) prompt: Option<String>,
    history: Option<Vec<Earlier>>,
    #[serde(deserialize_with = "filled")]
    model: Option<String>,
    #[serde(deserialize_with = "filled")]
    workdir: Option<String>,
    #[serde(deserialize_with = "filled")]
    tool_policy: Option<String>,
    runtime_env_mode: Option<String>,
    #[serde(deserialize_with = "filled")]
    backend: Option<String>,
    #[serde(deserialize_with = "filled")]
    user_bearer: Option<String>,
    #[serde(deserialize_with = "filled")]
    client_side_record_id: Option<String>,
}

#[derive(Deserialize)]
struct Earlier {
    role: String,
    content: String,
}

fn filled<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.filter(|text| !text.trim().is_empty()))
}

/// It goes into file names, URLs and lines of output.
pub(crate) fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

impl Job {
    /// The error quotes nothing, as a job may hold a token.
    pub(crate) fn parse(body: &Value) -> Result<Self, &'static str> {
        let job = Self::deserialize(body)
            .ok()
            .filter(|_| body.is_object())
            .ok_or("a field has the wrong type")?;
        is_id(&job.session_id).then_some(job).ok_or("it has no usable session_id")
    }

    fn ceiling(&self, mut ceiling: Ceiling) -> Ceiling {
        let asked = self
            .tool_policy
            .as_ref()
            .map(|name| name.parse().unwrap_or(ToolPolicy::WorkspaceWrite));
        ceiling.policy = asked.map_or(ceiling.policy, |asked| asked.min(ceiling.policy));
        ceiling.has_shell &= !matches!(self.runtime_env_mode.as_deref(), Some("none" | "cloud"));
        ceiling
    }

    fn history(&self) -> Vec<Said> {
        let said = self.history.iter().flatten().filter_map(|Earlier { role, content }| match role
            .as_str()
        {
            "user" => Some(Said::User(content.clone())),
            "assistant" => Some(Said::Model(content.clone())),
            _ => None,
        });
        said.collect()
    }
}

impl Worker {
    /// The error is why the job is refused.
    pub(crate) async fn opening_for(&self, job: &Job) -> Result<Opening, String> {
        if let Some(backend) = job.backend.as_ref().filter(|backend| *backend != "biumindkit") {
            return Err(format!("this worker has no backend \"{backend:.64}\""));
        }
        let workdir = self
            .ceiling
            .first_root()
            .join(job.workdir.as_ref().map_or_else(PathBuf::new, PathBuf::from));
        let mut opening = Opening::default();
        opening.folder = Some(
            self.ceiling.allow_reading(&workdir).map_err(|reason| format!("workdir: {reason}"))?,
        );
        opening.ceiling = Some(job.ceiling(self.ceiling.clone()));
        opening.relay_token = job
            .user_bearer
            .clone()
            .map_or_else(|| self.credential.replacement.clone(), SharedToken::new);
        opening.provider = self.own_provider(job).await;
        (opening.model, opening.history, opening.answers_questions) =
            (job.model.clone(), job.history(), true);
        Ok(opening)
    }

    /// Absent after any failure, and the configured route is used.
    async fn own_provider(&self, job: &Job) -> Option<OwnProvider> {
        let (identity, record) = self.identity.as_ref().zip(job.client_side_record_id.as_ref())?;
        let url = identity.url(&["identity", "me", "api-keys", record, "credentials"]);
        let lookup = identity
            .call(Method::GET, url)
            .bearing(job.user_bearer.clone()?)
            .within(KEY_LOOKUP_LIMIT);
        let found = lookup
            .send()
            .await
            .inspect_err(|failure| log::warn!("cannot get the user's own key: {failure}"))
            .ok()?;
        let field =
            |name: &str| found[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let api = if found["protocol"] == "anthropic" { Api::Anthropic } else { Api::Chat };
        Some(OwnProvider::new(api, field("base_url"), field("api_key")?))
    }
}
