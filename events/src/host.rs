//! Where a frontend with many sessions gets their handles.

use std::path::PathBuf;

use futures::future::BoxFuture;

use crate::{Alias, Api, Ceiling, Refusal, SessionHandle, SessionId, SessionInfo};

pub trait Host: Send + Sync + 'static {
    fn open(&self, opening: Opening) -> BoxFuture<'_, Result<SessionHandle, Refusal>>;

    /// The conversations of its own project that have an alias, newest first.
    fn aliased(&self) -> BoxFuture<'_, Vec<SessionInfo>>;
}

/// What one session has of its own. The rest is as the host was started.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Opening {
    pub start: Start,
    /// In place of the host's project.
    pub folder: Option<PathBuf>,
    pub model: Option<String>,
    /// What a new conversation begins with.
    pub history: Vec<Said>,
    pub ceiling: Option<Ceiling>,
    pub relay_token: Option<String>,
    pub provider: Option<OwnProvider>,
    /// The frontend answers questions, with `Op::Respond`.
    pub answers_questions: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Start {
    #[default]
    New,
    /// A new conversation, which is logged at once under this alias.
    NewAs(Alias),
    /// From the last log that records this alias.
    Alias(Alias),
    /// From the end of that very log.
    Session(SessionId),
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Said {
    User(String),
    Model(String),
}

/// A server that is asked in place of the configured one.
#[derive(Clone)]
#[non_exhaustive]
pub struct OwnProvider {
    pub api: Api,
    /// That of the API's vendor, if absent.
    pub endpoint: Option<String>,
    pub api_key: String,
}

impl OwnProvider {
    pub fn new(api: Api, endpoint: Option<String>, api_key: String) -> Self {
        Self { api, endpoint, api_key }
    }
}

impl std::fmt::Debug for OwnProvider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OwnProvider").field("api", &self.api).finish_non_exhaustive()
    }
}
