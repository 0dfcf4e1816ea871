//! The one place where the APIs differ for the rest of biu. Each API's folder fills in a [`Wire`].

use biu_events::RequestSettings;
use reqwest::Url;

use super::decode::Decoder;
use super::{ModelRequest, Rendered};

pub(crate) struct Wire {
    pub(crate) name: &'static str,
    /// The vendor that defines the API.
    pub(crate) first_vendor: &'static str,
    /// The path of a base URL that has none.
    pub(super) root: &'static str,
    /// Returns the URL of a request, from the base URL.
    pub(super) url: fn(&Url, &RequestSettings) -> Url,
    /// The path of the list of models, below the base URL.
    pub(super) models_path: &'static str,
    pub(super) key_header: &'static str,
    /// The header that names the API's version, with the version that every server knows.
    pub(super) version_header: Option<(&'static str, &'static str)>,
    /// Returns a header that this request needs, if any.
    pub(super) extra_header: fn(&RequestSettings) -> Option<(&'static str, String)>,
    pub(super) body: fn(&ModelRequest) -> Rendered,
    pub(super) framing: Framing,
    pub(super) decoder: fn() -> Box<dyn Decoder>,
    /// Whether a server with this API may have another at the same base, with the same key.
    pub(super) shares_its_servers: bool,
    /// Whether a request can say how the model should think, apart from its effort.
    pub(crate) has_thinking: bool,
    /// Whether a request can declare tools in mid-conversation.
    pub(crate) can_append_tools: bool,
    /// Returns whether the request says what to cache, and for how long.
    pub(crate) marks_cache: fn(&RequestSettings) -> bool,
}

/// How a reply's events are set apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    ServerSentEvents,
    JsonLines,
}

/// Returns `base` with `path` added to its own path, and one slash between them.
pub(super) fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// Works like [`below`], for the routes that a local server has beside those under `/v1`.
pub(super) fn beside_v1(base: &Url, path: &str) -> Url {
    let mut root = base.clone();
    root.set_path(base.path().trim_end_matches('/').trim_end_matches("/v1"));
    below(&root, path)
}
