//! Talks to models, through any of four APIs: Anthropic Messages, Chat Completions, OpenAI Responses and
//! Ollama's own. Each has a folder, and fills in a [`Wire`]. `route` decides which server to ask and with
//! which key, from the config and `vendors.toml`. A [`ModelRequest`] renders the context fold as a request
//! body, [`ProviderClient`] sends it once, and `decode` turns the stream into a [`ModelReply`]. `error`
//! classifies a refusal, and `adapt` says how the next try must differ. Retries are left to the caller.
//!
//! Start at [`ProviderClient::send`].

mod adapt;
mod anthropic;
mod apis;
mod body;
mod body_reader;
mod catalogue;
mod chat;
mod client;
pub(crate) mod credentials;
mod decode;
mod discovery;
mod error;
mod headers;
mod lessons;
mod listing;
mod local;
mod model_name;
mod models;
mod ollama;
mod provider_route;
mod rendering;
mod responses;
mod route;
mod sse;
mod vendors;
mod wire;
mod wording;

pub(crate) use body::ModelRequest;
pub(crate) use client::ProviderClient;
#[cfg(any(test, fuzzing))]
pub(crate) use decode::fuzz_stream;
pub(crate) use decode::{ModelReply, StreamPiece, StreamProgress};
pub(crate) use discovery::first_running;
pub(crate) use error::{FailureKind, ProviderError};
pub(crate) use lessons::{Lesson, Lessons};
pub(crate) use listing::{Offer, usable_ids};
pub(crate) use local::{LocalModel, LocalServer, WANTED_WINDOW};
pub(crate) use model_name::{ModelName, newest_of_family};
pub(crate) use models::{ModelTable, Tier};
pub(crate) use rendering::Rendered;
pub(crate) use route::{ModelSource, Route, Routing, Timeouts};
pub(crate) use vendors::{VENDORS, Vendor};
pub(crate) use wire::Wire;
pub(crate) use wording::window_named_in;

#[cfg(test)]
mod stream_tests;
