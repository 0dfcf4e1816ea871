//! Writes a streaming reply to the log. The first piece is logged at once, and later ones in batches.

use std::pin::pin;
use std::time::Duration;

use biu_events::{Event, LogError, RequestSettings, Usage};
use biu_replay::masking::MaskedStream;
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::bytes::Bytes;

use crate::config::ModelFacts;
use crate::journal::Journal;
use crate::providers::{ModelReply, ProviderClient, ProviderError, StreamPiece, StreamProgress};

/// Streamed text is logged at most this often.
const BATCH_INTERVAL: Duration = Duration::from_millis(30);
/// Text takes about four bytes a token, so an estimate with this errs on the dear side.
const BYTES_PER_TOKEN: usize = 3;

pub(super) struct StreamLog<'a> {
    journal: &'a Journal,
    facts: ModelFacts,
    progress: StreamProgress,
    pub(super) logged_usage: Option<Usage>,
    has_logged_piece: bool,
    has_logged_beginning: bool,
    last_flush: Instant,
    /// A secret can be split between two batches, so the pieces are masked as one stream.
    masker: MaskedStream,
    /// Whether what the masker holds back is reasoning, and not text.
    holds_reasoning: bool,
    logged_bytes: usize,
}

impl<'a> StreamLog<'a> {
    pub(super) fn new(journal: &'a Journal, facts: ModelFacts) -> Self {
        Self {
            journal,
            facts,
            progress: StreamProgress::default(),
            logged_usage: None,
            has_logged_piece: false,
            has_logged_beginning: false,
            last_flush: Instant::now(),
            masker: MaskedStream::default(),
            holds_reasoning: false,
            logged_bytes: 0,
        }
    }

    pub(super) async fn receive(
        &mut self,
        client: &ProviderClient,
        settings: &RequestSettings,
        body: Bytes,
    ) -> Result<Result<ModelReply, ProviderError>, LogError> {
        let mut stream = match client.send(settings, body).await {
            Ok(stream) => stream,
            Err(error) => return Ok(Err(error)),
        };
        let mut batch_due = pin!(sleep_until(self.last_flush + BATCH_INTERVAL));
        loop {
            let has_pieces = !self.progress.pieces.is_empty();
            if has_pieces && !self.has_logged_piece {
                self.flush()?;
                batch_due.as_mut().reset(self.last_flush + BATCH_INTERVAL);
                continue;
            }
            let is_behind = has_pieces
                || self.has_unlogged_beginning()
                || self.progress.usage != self.logged_usage;
            tokio::select! {
                biased;
                () = &mut batch_due, if is_behind => {
                    self.flush()?;
                    self.note_beginning()?;
                    batch_due.as_mut().reset(self.last_flush + BATCH_INTERVAL);
                }
                advanced = stream.advance(&mut self.progress) => {
                    // A gateway may pass on only the sum of the writes, which all have the lifetime
                    // that was asked for.
                    if let Some(usage) = &mut self.progress.usage
                        && settings.long_cache
                        && !self.progress.splits_cache_writes
                    {
                        usage.cache_write_long = usage.cache_write;
                    }
                    if let Some(ended) = advanced.transpose() {
                        return Ok(ended);
                    }
                }
            }
        }
    }

    /// Returns what the request counts against a budget. Where the provider has not said, that is an
    /// estimate, because a server that reports nothing must not get round the limit. `reply` is `None` if
    /// the stream broke off. The result is `None` if neither the cost nor the price is known.
    pub(super) fn usd_for_budget(
        &self,
        request_bytes: usize,
        reply: Option<&ModelReply>,
    ) -> Option<f64> {
        if let Some(usd) = self.progress.usd {
            return Some(usd);
        }
        let mut usage = self.progress.usage.unwrap_or_default();
        let has_begun = reply.is_some() || self.progress.has_begun || self.has_logged_piece;
        if has_begun && (reply.is_none() || usage.prompt() + usage.output == 0) {
            let reply_bytes =
                reply.map_or(self.logged_bytes, |it| json!(it.blocks).to_string().len());
            usage.output = usage.output.max((reply_bytes / BYTES_PER_TOKEN) as u64);
            if usage.prompt() == 0 {
                usage.input = (request_bytes / BYTES_PER_TOKEN) as u64;
            }
        }
        if !has_begun && usage.prompt() + usage.output == 0 {
            return Some(0.0);
        }
        self.facts.usd_at_most(&usage)
    }

    fn has_unlogged_beginning(&self) -> bool {
        self.progress.has_begun && !self.has_logged_piece && !self.has_logged_beginning
    }

    /// Logs that the reply has begun, if no text shows that. Without this record, a stream that breaks
    /// inside a call's arguments would seem to have cost nothing.
    pub(super) fn note_beginning(&mut self) -> Result<(), LogError> {
        if self.has_unlogged_beginning() {
            self.journal.commit(Event::ReplyBegan)?;
            self.has_logged_beginning = true;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), LogError> {
        self.last_flush = Instant::now();
        // A crash in mid-reply must not lose what the prompt has already cost.
        if let Some(usage) = self.progress.usage.filter(|usage| Some(*usage) != self.logged_usage) {
            let usd = self.progress.usd.or_else(|| self.facts.usd(&usage));
            self.journal.commit(Event::UsageReported { usage, usd })?;
            self.logged_usage = Some(usage);
        }
        let secrets = self.journal.secrets();
        for piece in std::mem::take(&mut self.progress.pieces) {
            self.has_logged_piece = true;
            let (text, is_reasoning) = match piece {
                StreamPiece::Text(text) => (text, false),
                StreamPiece::Reasoning(text) => (text, true),
            };
            self.logged_bytes += text.len();
            if is_reasoning != self.holds_reasoning {
                let rest = self.masker.finish(&secrets);
                self.log_piece(rest)?;
                self.holds_reasoning = is_reasoning;
            }
            let masked = self.masker.push(text.as_bytes(), &secrets);
            self.log_piece(masked)?;
        }
        Ok(())
    }

    /// Logs all that is left, once the stream has ended or broken off.
    pub(super) fn finish(&mut self) -> Result<(), LogError> {
        self.flush()?;
        let rest = self.masker.finish(&self.journal.secrets());
        self.log_piece(rest)
    }

    fn log_piece(&self, bytes: Vec<u8>) -> Result<(), LogError> {
        if bytes.is_empty() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if self.holds_reasoning {
            self.journal.commit(Event::ReasoningStreamed { text })?;
        } else {
            self.journal.commit(Event::TextStreamed { text })?;
        }
        Ok(())
    }
}
