//! Runs the hooks that are marked `async`. Nothing waits for them, so they decide nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use biu_events::{Event, LogError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Hook, HookEvent, HookResponse, Hooks};
use crate::permissions::RuleCoverage;
use crate::system::lock;

/// A hook that was started just before the end of the session gets this long.
const LAST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Background {
    tasks: TaskTracker,
    closed: CancellationToken,
    /// What these hooks have for the model. It waits for the next step, as a request may be under way.
    context: Mutex<Vec<String>>,
}

impl Hooks {
    pub(super) fn start_in_background(&self, hook: &Hook, input: Arc<str>) {
        let Some(index) = self.all.iter().position(|known| std::ptr::eq(known, hook)) else {
            return;
        };
        let hooks = self.clone();
        self.background.tasks.spawn(async move {
            let hook = &hooks.all[index];
            let closed = &hooks.background.closed;
            // A log that cannot be written stops the turn by itself.
            let response = hooks
                .run(hook, RuleCoverage::Some, HookEvent::new(hook.event), input, closed)
                .await?;
            lock(&hooks.background.context)
                .extend(response.context.into_iter().chain(response.block));
            for message in response.messages {
                let message = format!("a {} hook says: {message}", hook.event);
                hooks.journal.commit(Event::WarningRaised { message })?;
            }
            Ok::<_, LogError>(())
        });
    }

    /// Passes on what the hooks in the background have had for the model since the last step.
    pub(crate) fn add_late_context(&self) -> Result<(), LogError> {
        let context = std::mem::take(&mut *lock(&self.background.context));
        self.add_context(&HookResponse { context, ..HookResponse::default() })
    }

    /// Ends the hooks in the background, after a short wait.
    pub(crate) async fn close(&self) {
        let Background { tasks, closed, .. } = &*self.background;
        tasks.close();
        let _ = tokio::time::timeout(LAST_WAIT, tasks.wait()).await;
        closed.cancel();
        tasks.wait().await;
    }
}
