//! Chat Completions, as OpenAI and the servers that imitate it speak it.

mod request;
mod stream;

use super::Wire;

pub(super) const WIRE: Wire = Wire {
    path: "chat/completions",
    body: request::body,
    decoder: || Box::<stream::Stream>::default(),
};
