//! The sessions that are in memory. The others are in their logs, and come back when they are named.

mod cursor;
mod live;
mod patience;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use biu_events::{
    Alias, Host, Op, Opening, PermissionMode, Refusal, RefusalKind, Said, SessionId, Start,
};
pub(crate) use cursor::{Cursor, Step};
use futures::future::join_all;
use jiff::Timestamp;
pub(crate) use live::Live;
pub(crate) use patience::{AGUI_PATIENCE, Client, Seat};
use serde::Serialize;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::problem::Problem;
use crate::{Bridge, lock};

const LOOKS_PER_IDLE_TIMEOUT: u32 = 4;

/// Locked while its session is loaded or unloaded.
type Slot = tokio::sync::Mutex<Option<Arc<Live>>>;
type Held = OwnedMutexGuard<Option<Arc<Live>>>;

pub(crate) struct Sessions {
    host: Arc<dyn Host>,
    opening: Opening,
    permission_timeout: Duration,
    /// Absent if no session may leave memory.
    idle_timeout: Option<Duration>,
    limit: usize,
    room: Arc<Semaphore>,
    slots: Mutex<HashMap<Alias, Arc<Slot>>>,
    /// What clients chose for sessions that have left memory. No log may restore a mode.
    modes: Mutex<HashMap<Alias, PermissionMode>>,
}

#[derive(Serialize)]
pub(crate) struct Listed {
    id: Alias,
    title: String,
    running: bool,
    /// For an answer of the user's.
    waiting: bool,
    updated: Option<Timestamp>,
    /// What `biu --resume` takes.
    log: Option<SessionId>,
}

impl Sessions {
    pub(crate) fn new(bridge: &Bridge) -> Self {
        let limit = bridge.max_sessions.min(Semaphore::MAX_PERMITS);
        Self {
            host: bridge.host.clone(),
            opening: bridge.opening.clone(),
            permission_timeout: bridge.permission_timeout,
            idle_timeout: bridge.are_sessions_logged.then_some(bridge.idle_timeout),
            limit,
            room: Arc::new(Semaphore::new(limit)),
            slots: Mutex::default(),
            modes: Mutex::default(),
        }
    }

    /// It stays in memory for as long as the result is held.
    pub(crate) async fn get(self: &Arc<Self>, alias: Alias) -> Result<Arc<Live>, Problem> {
        self.load(alias.clone(), vec![self.opening_at(Start::Alias(alias))]).await
    }

    /// With a `history`, the alias is the client's own choice, and may be in use already.
    pub(crate) async fn get_or_create(
        self: &Arc<Self>,
        alias: Alias,
        history: Option<Vec<Said>>,
    ) -> Result<Arc<Live>, Problem> {
        let known = history.as_ref().map(|_| self.opening_at(Start::Alias(alias.clone())));
        let mut new = self.opening_at(Start::NewAs(alias.clone()));
        new.history = history.unwrap_or_default();
        self.load(alias, known.into_iter().chain([new]).collect()).await
    }

    /// Newest first.
    pub(crate) async fn list(&self) -> Vec<Listed> {
        let stored = self.host.aliased().await;
        let loaded = self.all_slots().into_iter().filter_map(|slot| slot.try_lock().ok()?.clone());
        let state =
            |live: Arc<Live>| (live.alias.clone(), (live.is_running(), live.open_ask().is_some()));
        let mut loaded: HashMap<_, _> = loaded.map(state).collect();
        let stored = stored.into_iter().filter_map(|info| {
            let (id, updated, log) = (info.alias?, Some(info.written), Some(info.id));
            let (running, waiting) = loaded.remove(&id).unwrap_or_default();
            Some(Listed { id, title: info.label, running, waiting, updated, log })
        });
        let stored: Vec<_> = stored.collect();
        let unlogged = loaded.into_iter().map(|(id, (running, waiting))| Listed {
            id,
            title: String::new(),
            running,
            waiting,
            updated: None,
            log: None,
        });
        unlogged.chain(stored).collect()
    }

    /// `how` is `Close` or `Release`.
    pub(crate) async fn end(self: &Arc<Self>, alias: &Alias, how: Op) -> Result<(), Refusal> {
        self.unload(self.slot(alias).lock_owned().await, how).await
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.room.is_closed()
    }

    pub(crate) async fn unload_all(self: &Arc<Self>) {
        self.room.close();
        join_all(
            self.all_slots()
                .into_iter()
                .map(async |slot| self.unload(slot.lock_owned().await, Op::Close).await),
        )
        .await;
    }

    /// It never returns.
    pub(crate) async fn unload_idle_ones(self: &Arc<Self>) {
        let Some(timeout) = self.idle_timeout else { return std::future::pending().await };
        loop {
            tokio::time::sleep(timeout / LOOKS_PER_IDLE_TIMEOUT).await;
            while self.unload_longest_idle(timeout).await {}
        }
    }

    /// Returns whether one had been idle for that long.
    async fn unload_longest_idle(self: &Arc<Self>, at_least: Duration) -> bool {
        let idle = self.all_slots().into_iter().filter_map(|slot| {
            let held = slot.try_lock_owned().ok()?;
            Some((held.as_ref()?.idle_time().filter(|time| *time >= at_least)?, held))
        });
        let Some((_, held)) = idle.max_by_key(|(time, _)| *time) else { return false };
        let Some(live) = held.as_ref() else { return false };
        // A turn may have begun that the feed has yet to show.
        if live.handle.status().await.is_ok_and(|status| status.turn_running) {
            live.touch();
            return true;
        }
        let _ = self.unload(held, Op::Close).await;
        true
    }

    /// It goes on if its caller stops waiting, like `load`.
    async fn unload(self: &Arc<Self>, mut held: Held, how: Op) -> Result<(), Refusal> {
        let sessions = self.clone();
        let unloading = tokio::spawn(async move {
            let Some(live) = held.take() else { return Ok(()) };
            if how == Op::Close
                && !sessions.is_stopping()
                && let Some(mode) = live.chosen_mode().await
            {
                lock(&sessions.modes).insert(live.alias.clone(), mode);
            }
            log::debug!("session {} leaves memory", live.alias);
            live.handle.op(how).await.map(drop)
        });
        unloading.await.map_err(|cause| Refusal::new(RefusalKind::Closed, cause))?
    }

    /// Each of `openings` is tried while the alias is unknown.
    async fn load(
        self: &Arc<Self>,
        alias: Alias,
        openings: Vec<Opening>,
    ) -> Result<Arc<Live>, Problem> {
        let mut held = self.slot(&alias).lock_owned().await;
        if let Some(live) = &*held {
            live.touch();
            return Ok(live.clone());
        }
        let sessions = self.clone();
        let loading = tokio::spawn(async move {
            let live = sessions.open(alias, openings).await?;
            Ok(held.insert(Arc::new(live)).clone())
        });
        loading.await.map_err(Problem::internal)?
    }

    async fn open(self: &Arc<Self>, alias: Alias, openings: Vec<Opening>) -> Result<Live, Problem> {
        let may_be_new = openings.iter().any(|opening| matches!(opening.start, Start::NewAs(_)));
        // No session should leave memory for one that does not exist.
        if !may_be_new && self.room.available_permits() == 0 {
            let stored = self.host.aliased().await;
            if !stored.iter().any(|info| info.alias.as_ref() == Some(&alias)) {
                return Err(unknown().into());
            }
        }
        let place = self.place().await?;
        let mut opened = Err(unknown());
        for opening in openings {
            if matches!(&opened, Err(Refusal { kind: RefusalKind::Unknown, .. })) {
                opened = self.host.open(opening).await;
            }
        }
        let live = Live::new(alias, opened?, self.permission_timeout, place).await?;
        let chosen = lock(&self.modes).remove(&live.alias);
        if let Some(mode) = chosen {
            live.handle.op(Op::SetMode { mode }).await?;
        }
        Ok(live)
    }

    async fn place(self: &Arc<Self>) -> Result<OwnedSemaphorePermit, Problem> {
        loop {
            if let Ok(place) = self.room.clone().try_acquire_owned() {
                return Ok(place);
            }
            if self.is_stopping() {
                return Err(Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the server is stopping",
                ));
            }
            if self.idle_timeout.is_none() || !self.unload_longest_idle(Duration::ZERO).await {
                let message =
                    format!("too many sessions: the limit is {} in use at once", self.limit);
                return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
        }
    }

    fn opening_at(&self, start: Start) -> Opening {
        let mut opening = self.opening.clone();
        (opening.start, opening.answers_questions) = (start, true);
        opening
    }

    fn slot(&self, alias: &Alias) -> Arc<Slot> {
        let mut slots = lock(&self.slots);
        if !slots.contains_key(alias) {
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|live| live.is_some())
            });
        }
        slots.entry(alias.clone()).or_default().clone()
    }

    fn all_slots(&self) -> Vec<Arc<Slot>> {
        lock(&self.slots).values().cloned().collect()
    }
}

fn unknown() -> Refusal {
    Refusal::new(RefusalKind::Unknown, "no such session")
}
