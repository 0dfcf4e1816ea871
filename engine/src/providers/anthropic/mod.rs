//! Anthropic Messages.

mod request;
mod stream;

use super::Wire;

pub(super) const WIRE: Wire =
    Wire { path: "v1/messages", body: request::body, decoder: || Box::<stream::Stream>::default() };

/// Lets Anthropic drop reasoning that no longer fits the conversation, rather than refuse it.
pub(super) const THINKING_BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
