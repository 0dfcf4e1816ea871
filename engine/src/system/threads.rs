//! Keeping slow work away from the async runtime.

use tokio::sync::oneshot;

/// Runs blocking work off the async thread. If the work panics, the caller panics too.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = oneshot::channel();
    // The work is boxed so that tokio's code for a task is compiled once, and not once for each caller.
    run_boxed(Box::new(move || drop(sender.send(work())))).await;
    receiver.await.expect("work that has ended has sent its result")
}

async fn run_boxed(work: Box<dyn FnOnce() + Send>) {
    let Err(error) = tokio::task::spawn_blocking(work).await else { return };
    match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(_) => std::future::pending().await,
    }
}
