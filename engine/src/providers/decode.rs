//! Turns the bytes of a response into a reply, and reports what can be shown while it streams.

use std::collections::HashSet;

use biu_events::{Block, CallId, JsonObject, Seq, StopReason, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::ProviderError;
use super::sse::{SseEvent, SseParser};
use super::wire::{Framing, Wire};

/// This limit stops an endless stream, and keeps each reply small enough for a line of the log.
const MAX_STREAM_BYTES: usize = 128 << 20;

/// Assembles a reply from the stream events of one API.
pub(super) trait Decoder: Send {
    /// Takes in the data of one event. Returns whether that event ends the stream.
    fn take(&mut self, data: &str, progress: &mut StreamProgress) -> Result<bool, ProviderError>;

    /// Returns the assembled reply, or `None` if the stream ended before it was complete.
    fn reply(&mut self) -> Option<ModelReply>;
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ModelReply {
    pub(crate) stop: StopReason,
    pub(crate) blocks: Vec<Block>,
}

/// What a stream has delivered so far. The caller takes the pieces out as it shows them.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct StreamProgress {
    pub(crate) pieces: Vec<StreamPiece>,
    /// The request's usage so far.
    pub(crate) usage: Option<Usage>,
    /// Whether `usage` says which part of the cache writes is kept for long.
    pub(crate) splits_cache_writes: bool,
    /// What the provider says that it charged.
    pub(crate) usd: Option<f64>,
    /// Whether the model has started to write anything, even just a call's arguments.
    pub(crate) has_begun: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum StreamPiece {
    Text(String),
    Reasoning(String),
}

impl StreamProgress {
    pub(super) fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.has_begun = true;
        match self.pieces.last_mut() {
            Some(StreamPiece::Text(earlier)) => earlier.push_str(text),
            _ => self.pieces.push(StreamPiece::Text(text.to_owned())),
        }
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.has_begun = true;
        match self.pieces.last_mut() {
            Some(StreamPiece::Reasoning(earlier)) => earlier.push_str(text),
            _ => self.pieces.push(StreamPiece::Reasoning(text.to_owned())),
        }
    }
}

/// Splits a response into events, and passes them to one API's [`Decoder`].
pub(super) struct ReplyDecoder {
    framing: Framing,
    sse: SseParser,
    /// The start of a JSON line whose end has yet to come.
    open_line: Vec<u8>,
    decoder: Box<dyn Decoder>,
    bytes: usize,
    has_ended: bool,
}

impl ReplyDecoder {
    pub(super) fn new(wire: &Wire) -> Self {
        Self {
            framing: wire.framing,
            sse: SseParser::default(),
            open_line: Vec::new(),
            decoder: (wire.decoder)(),
            bytes: 0,
            has_ended: false,
        }
    }

    /// Takes in more of the response. Returns whether the stream's last event has come.
    pub(super) fn feed(
        &mut self,
        bytes: &[u8],
        progress: &mut StreamProgress,
    ) -> Result<bool, ProviderError> {
        self.bytes += bytes.len();
        if self.bytes > MAX_STREAM_BYTES {
            return Err(ProviderError::lasting("the reply's stream is longer than 128 MiB"));
        }
        match self.framing {
            Framing::ServerSentEvents => {
                let Self { sse, decoder, has_ended, .. } = self;
                sse.feed(bytes, |event| dispatch(event, &mut **decoder, has_ended, progress))?;
            }
            Framing::JsonLines => self.feed_lines(bytes, progress)?,
        }
        Ok(self.has_ended)
    }

    fn feed_lines(
        &mut self,
        bytes: &[u8],
        progress: &mut StreamProgress,
    ) -> Result<(), ProviderError> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.open_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.open_line);
                let line = String::from_utf8_lossy(&line);
                if !self.has_ended && !line.trim().is_empty() {
                    self.has_ended = self.decoder.take(&line, progress)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(
        &mut self,
        progress: &mut StreamProgress,
    ) -> Result<ModelReply, ProviderError> {
        self.feed_lines(b"\n", progress)?;
        let Self { sse, decoder, has_ended, .. } = self;
        sse.finish(|event| dispatch(event, &mut **decoder, has_ended, progress))?;
        let mut reply = decoder.reply().ok_or_else(|| match sse.stray_text().trim() {
            "" => ProviderError::passing("the stream ended before the reply was complete"),
            body => ProviderError::not_a_stream(body),
        })?;
        match (&reply.stop, reply.blocks.last_mut()) {
            (StopReason::Refusal(_), _) => reply.blocks.clear(),
            (StopReason::OutputLimit, Some(Block::ToolCall(call))) => call.cut_off = true,
            _ => {}
        }
        Ok(reply)
    }
}

fn dispatch(
    event: SseEvent,
    decoder: &mut dyn Decoder,
    has_ended: &mut bool,
    progress: &mut StreamProgress,
) -> Result<(), ProviderError> {
    if *has_ended {
        return Ok(());
    }
    match event {
        SseEvent::Data("ping" | "keep-alive") => {}
        SseEvent::Data(data) => *has_ended = decoder.take(data, progress)?,
        SseEvent::Error(body) => return Err(ProviderError::in_stream(body)),
    }
    Ok(())
}

impl ModelReply {
    /// Returns whether the model has ended its turn with neither words nor a call.
    pub(crate) fn is_empty(&self) -> bool {
        let is_content = |block: &Block| {
            block.as_text().is_some_and(|text| !text.trim().is_empty()) || block.as_call().is_some()
        };
        matches!(self.stop, StopReason::EndTurn | StopReason::ToolUse)
            && !self.blocks.iter().any(is_content)
    }

    /// Replaces each call id that is missing, already taken, or one that an API would refuse.
    pub(crate) fn with_usable_call_ids(
        mut self,
        is_taken: impl Fn(&CallId) -> bool,
        request: Seq,
    ) -> Self {
        let mut in_reply = HashSet::new();
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let Block::ToolCall(ToolCall { id, .. }) = block else { continue };
            let mut is_portable = id.is_portable();
            let mut suffix = index;
            while !is_portable || is_taken(id) || in_reply.contains(&*id) {
                *id = CallId::new(format!("call_{request}_{suffix}"));
                is_portable = true;
                suffix += 1;
            }
            in_reply.insert(id.clone());
        }
        self
    }
}

pub(super) fn parse_event<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, ProviderError> {
    serde_json::from_str(data).map_err(|error| {
        ProviderError::passing(format!("the stream has a malformed event: {error}"))
    })
}

/// Removes a field and returns its text, which is empty if the field is missing or not a string.
pub(super) fn take_text(object: &mut JsonObject, key: &str) -> String {
    match object.shift_remove(key) {
        Some(Value::String(text)) => text,
        _ => String::new(),
    }
}

/// Returns a call's arguments as JSON text. Some servers send the object itself.
pub(super) fn arguments_text(arguments: Option<Value>) -> String {
    match arguments {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text,
        Some(object) => object.to_string(),
    }
}

/// Reads the usage of OpenAI's formats, whose prompt count includes the cached tokens.
pub(super) fn split_usage(
    prompt: &Value,
    prompt_details: &Value,
    output: &Value,
    output_details: &Value,
) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let cache_read = count(&prompt_details["cached_tokens"]);
    let cache_write = count(&prompt_details["cache_write_tokens"]);
    let input = count(prompt).saturating_sub(cache_read).saturating_sub(cache_write);
    let reasoning = count(&output_details["reasoning_tokens"]);
    Usage { input, output: count(output), cache_read, cache_write, reasoning, ..Usage::default() }
}

/// A stream must give the same reply, or an error, however it is split.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_stream(stream: &[u8]) {
    use biu_events::Api;
    for api in [Api::Anthropic, Api::Chat, Api::Responses, Api::Ollama] {
        let decode = |piece_length: usize| {
            let mut decoder = ReplyDecoder::new(super::Wire::of(api));
            let mut progress = StreamProgress::default();
            for piece in stream.chunks(piece_length) {
                decoder.feed(piece, &mut progress).ok()?;
            }
            Some((decoder.finish(&mut progress).ok()?, progress))
        };
        assert_eq!(decode(usize::MAX), decode(61));
    }
}
