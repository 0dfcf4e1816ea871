//! Reads a streamed response in a task of its own, and passes on together all that has arrived together.
//!
//! A server sends each word as a chunk, and the HTTP client hands over one chunk at a time. Waking a whole turn for
//! each of them would cost nearly as much as decoding it.

use reqwest::Response;
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio_util::task::AbortOnDropHandle;

const MAX_BATCH_BYTES: usize = 64 << 10;

/// Dropping it closes the connection, unless the body has ended.
pub(super) struct BodyReader {
    batches: mpsc::Receiver<reqwest::Result<Vec<u8>>>,
    _task: AbortOnDropHandle<()>,
}

impl BodyReader {
    pub(super) fn new(response: Response) -> Self {
        let (sender, batches) = mpsc::channel(1);
        Self { batches, _task: AbortOnDropHandle::new(tokio::spawn(read(response, sender))) }
    }

    /// Returns the next bytes, or `None` at the end of the body. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        self.batches.recv().await.transpose()
    }
}

/// Sending fails only once the reader has been dropped, and that also ends this task.
async fn read(mut response: Response, sender: mpsc::Sender<reqwest::Result<Vec<u8>>>) {
    let mut batch = Vec::new();
    let failure = loop {
        tokio::select! {
            biased;
            chunk = response.chunk(), if batch.len() < MAX_BATCH_BYTES => match chunk {
                Ok(Some(bytes)) => batch.extend_from_slice(&bytes),
                Ok(None) => break None,
                Err(error) => break Some(error),
            },
            // The connection's task has had its turn, and has no further chunk.
            () = yield_now(), if !batch.is_empty() => {
                let _ = sender.send(Ok(std::mem::take(&mut batch))).await;
            }
        }
    };
    if !batch.is_empty() {
        let _ = sender.send(Ok(batch)).await;
    }
    if let Some(error) = failure {
        let _ = sender.send(Err(error)).await;
    }
}
