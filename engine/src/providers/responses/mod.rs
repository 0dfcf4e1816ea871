//! OpenAI Responses.

mod request;
mod stream;

use super::Wire;

pub(super) const WIRE: Wire =
    Wire { path: "responses", body: request::body, decoder: || Box::<stream::Stream>::default() };
