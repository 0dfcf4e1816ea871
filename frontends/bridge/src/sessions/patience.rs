//! How long a prompt waits. That depends on who can answer it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use biu_events::SessionHandle;
use biu_replay::frames::Ask;
use tokio::sync::watch;
use tokio::time::sleep;

use super::live::{Feed, Live};
use crate::lock;

/// Such a client is away between runs, and one that never returns must not hold its session for ever.
pub(crate) const AGUI_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Client {
    /// Silence denies, and so does the loss of the last socket.
    #[default]
    Sdk,
    Agui,
    /// A prompt stays pending.
    Native,
}

pub(super) struct Audience {
    handle: SessionHandle,
    timeout: Duration,
    present: Mutex<Present>,
}

#[derive(Default)]
struct Present {
    /// Whose turn it is. A native client makes any turn its own by joining it.
    owner: Client,
    sdk_sockets: usize,
    native_sockets: usize,
}

/// A connected socket.
pub(crate) struct Seat {
    pub(crate) session: Arc<Live>,
    client: Client,
}

impl Audience {
    pub(super) fn new(handle: SessionHandle, timeout: Duration) -> Self {
        Self { handle, timeout, present: Mutex::default() }
    }

    pub(super) async fn limit_wait_for(self: Arc<Self>, ask: Ask, mut feed: watch::Receiver<Feed>) {
        let wait =
            if lock(&self.present).owner == Client::Agui { AGUI_PATIENCE } else { self.timeout };
        let is_settled = |feed: &Feed| feed.ring.open_ask().map(Ask::prompt) != Some(ask.prompt());
        tokio::select! {
            () = async { drop(feed.wait_for(is_settled).await) } => return,
            () = sleep(wait) => {}
        }
        if lock(&self.present).owner != Client::Native {
            let reason = format!("nobody answered within {} s", wait.as_secs_f64());
            // An answer may have come just in time.
            let _ = self.handle.op(ask.refusal(&reason)).await;
        }
    }
}

impl Live {
    pub(crate) fn turn_is_for(&self, client: Client) {
        let mut present = lock(&self.audience.present);
        present.owner = if present.native_sockets > 0 { Client::Native } else { client };
    }

    pub(crate) fn seat(self: Arc<Self>, client: Client) -> Seat {
        *lock(&self.audience.present).sockets_of(client) += 1;
        if client == Client::Native {
            self.turn_is_for(client);
        }
        Seat { session: self, client }
    }
}

impl Present {
    fn sockets_of(&mut self, client: Client) -> &mut usize {
        if client == Client::Native { &mut self.native_sockets } else { &mut self.sdk_sockets }
    }
}

impl Seat {
    /// For a client that has gone in mid-turn.
    pub(crate) async fn abandon(self) {
        let session = self.session.clone();
        drop(self);
        let is_unattended = matches!(
            *lock(&session.audience.present),
            Present { owner: Client::Sdk, sdk_sockets: 0, .. }
        );
        if let Some(ask) = session.open_ask().filter(|_| is_unattended) {
            let _ =
                session.handle.op(ask.refusal("the client disconnected before it answered")).await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        *lock(&self.session.audience.present).sockets_of(self.client) -= 1;
        self.session.touch();
    }
}
