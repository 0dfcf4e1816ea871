//! Frames go out one by one, in order. The log holds those that wait, however long the server is away.

use biu_replay::frames::Frame;
use reqwest::Method;

use crate::scheduler::Backoff;
use crate::{Worker, fit};

pub(crate) struct Publisher<'a> {
    worker: &'a Worker,
    session: &'a str,
    /// Counted anew, as one frame may become several.
    last_id: Option<u64>,
}

pub(crate) struct SessionGone;

impl<'a> Publisher<'a> {
    pub(crate) fn new(worker: &'a Worker, session: &'a str) -> Self {
        Self { worker, session, last_id: Some(0) }
    }

    /// For what follows frames of unknown number.
    pub(crate) fn stop_numbering(&mut self) {
        self.last_id = None;
    }

    pub(crate) async fn publish(&mut self, frame: &Frame) -> Result<(), SessionGone> {
        for mut piece in fit::pieces(&frame.json) {
            self.last_id = self.last_id.map(|id| id + 1);
            piece.remove("event_id");
            piece.extend(self.last_id.map(|id| ("event_id".to_owned(), id.into())));
            piece.insert("uuid".to_owned(), uuid::Uuid::now_v7().simple().to_string().into());
            self.send(&serde_json::Value::from(piece).to_string()).await?;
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
