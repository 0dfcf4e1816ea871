//! Frames go out one by one, in order. The log holds those that wait, however long the server is away.

use biu_events::JsonObject;
use biu_replay::frames::Frame;
use reqwest::Method;
use serde_json::Value;

use crate::scheduler::Backoff;
use crate::{Worker, fit};

pub(crate) struct Publisher<'a> {
    worker: &'a Worker,
    session: &'a str,
    /// Counted anew, as one frame may become several.
    last_id: Option<u64>,
    /// A text frame that more text may join.
    held: Option<Value>,
}

pub(crate) struct SessionGone;

impl<'a> Publisher<'a> {
    pub(crate) fn new(worker: &'a Worker, session: &'a str) -> Self {
        Self { worker, session, last_id: Some(0), held: None }
    }

    /// For what follows frames of unknown number.
    pub(crate) fn stop_numbering(&mut self) {
        self.last_id = None;
    }

    /// Text waits for `flush`, so that a backlog goes out in a few frames and delays no result.
    pub(crate) async fn publish(&mut self, frame: &Frame) -> Result<(), SessionGone> {
        let frame: Value = serde_json::from_str(&frame.json).unwrap_or_default();
        match (frame["text"].as_str(), self.held.as_mut().map(|held| &mut held["text"])) {
            (Some(more), Some(Value::String(text))) => text.push_str(more),
            (Some(_), _) => self.held = Some(frame),
            (None, _) => {
                self.flush().await?;
                self.send_pieces(fit::pieces(frame)).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn flush(&mut self) -> Result<(), SessionGone> {
        let pieces = self.held.take().map(fit::pieces).unwrap_or_default();
        self.send_pieces(pieces).await
    }

    async fn send_pieces(&mut self, pieces: Vec<JsonObject>) -> Result<(), SessionGone> {
        for mut piece in pieces {
            self.last_id = self.last_id.map(|id| id + 1);
            piece.remove("event_id");
            piece.extend(self.last_id.map(|id| ("event_id".to_owned(), id.into())));
            piece.insert("uuid".to_owned(), uuid::Uuid::now_v7().simple().to_string().into());
            self.send(&Value::from(piece).to_string()).await?;
        }
        Ok(())
    }

    async fn send(&self, text: &str) -> Result<(), SessionGone> {
        let mut backoff = Backoff::default();
        loop {
            match self
                .worker
                .agent(Method::POST, &["sessions", self.session, "publish"])
                .with(text)
                .send()
                .await
            {
                Ok(_) => return Ok(()),
                Err(failure) if failure.is_gone() => {
                    log::warn!(
                        "job {} is stopped, as the server no longer has its session",
                        self.session
                    );
                    return Err(SessionGone);
                }
                Err(failure) => backoff.after("publish a frame", &failure).await,
            }
        }
    }
}
