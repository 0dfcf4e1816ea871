//! Lists the APIs.

use biu_events::Api;
use tokio_util::bytes::Bytes;

use super::{ModelRequest, Rendered, Wire, anthropic, chat, ollama, responses};

impl Wire {
    pub(crate) fn of(api: Api) -> &'static Self {
        match api {
            Api::Anthropic => &anthropic::WIRE,
            Api::Chat => &chat::WIRE,
            Api::Responses => &responses::WIRE,
            Api::Ollama => &ollama::WIRE,
        }
    }
}

impl ModelRequest<'_> {
    /// Serialises the request. It reads and encodes every image of the conversation, so call it off
    /// the async thread.
    pub(crate) fn body(&self) -> Bytes {
        self.body_after(None).bytes
    }

    /// Gives the same bytes as [`Self::body`], and sooner if this request carries on from `earlier`.
    pub(crate) fn body_after(&self, earlier: Option<&Rendered>) -> Rendered {
        (Wire::of(self.settings.api).body)(&ModelRequest { earlier, ..*self })
    }
}
