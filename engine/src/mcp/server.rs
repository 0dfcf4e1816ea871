//! One server's life: connecting, following its tools, and ending.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use biu_replay::one_line;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::config::{ServerConfig, Target};
use super::connection::{Connection, Listing};
use super::failure::Failure;
use super::oauth::ServerLogin;
use super::servers::Shared;
use super::{ServerInfo, State, capped, names, tool};
use crate::system::lock;

const MAX_INSTRUCTIONS_BYTES: usize = 2048;
const MAX_REASON_BYTES: usize = 600;
const MAX_WARNINGS: usize = 20;
/// The least time between two listings of the tools, however often the server says that they
/// changed.
const RELIST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Server {
    pub(super) config: ServerConfig,
    pub(super) shared: Arc<Shared>,
    /// The OAuth login. Only an HTTP server without a configured `Authorization` header has one.
    pub(super) account: Option<ServerLogin>,
    status: watch::Sender<Status>,
    run: Mutex<Option<ConnectionTask>>,
}

struct Status {
    info: ServerInfo,
    connection: Option<Arc<Connection>>,
}

/// The task that keeps the server connected, and the token that stops it.
struct ConnectionTask {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    pub(super) fn new(config: ServerConfig, shared: Arc<Shared>) -> Arc<Self> {
        let (transport, target, account) = match &config.target {
            Target::Stdio(program) => ("stdio", program.command.clone(), None),
            Target::Http(remote) => {
                let origin = remote.url.origin().ascii_serialization();
                ("http", origin, ServerLogin::of(remote, &shared.env))
            }
        };
        let info = ServerInfo {
            name: config.name.clone(),
            prefix: names::prefix(&config.name),
            source: config.source.clone(),
            transport,
            target: one_line(&config.secrets.hidden_in(&target), MAX_REASON_BYTES),
            state: config.idle_state().unwrap_or_default(),
            is_deferred: config.is_deferred,
            warnings: config.warnings.clone(),
            ..ServerInfo::default()
        };
        let status = watch::Sender::new(Status { info, connection: None });
        Arc::new(Self { config, shared, account, status, run: Mutex::default() })
    }

    pub(super) fn info(&self) -> ServerInfo {
        self.status.borrow().info.clone()
    }

    pub(super) fn state(&self) -> State {
        self.status.borrow().info.state.clone()
    }

    /// Connects anew, once the earlier process is gone.
    pub(super) fn restart(self: &Arc<Self>) {
        if self.config.idle_state().is_some() {
            return;
        }
        let earlier = self.halt();
        self.set_state(State::Starting);
        let stop = self.shared.stop.child_token();
        let (server, stopped) = (self.clone(), stop.clone());
        let task = tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            server.connect_and_serve(&stopped).await;
        });
        *lock(&self.run) = Some(ConnectionTask { stop, task });
    }

    /// Tells the server to stop. Returns its task, if it has one, which ends once the server has
    /// ended.
    pub(super) fn halt(&self) -> Option<JoinHandle<()>> {
        let ConnectionTask { stop, task } = lock(&self.run).take()?;
        stop.cancel();
        self.status.send_modify(|status| {
            status.connection = None;
            status.info.state = State::Failed("was stopped".into());
        });
        Some(task)
    }

    /// Waits until the server is no longer starting.
    pub(super) async fn settled(&self) {
        let _ = self.status.subscribe().wait_for(|it| it.info.state != State::Starting).await;
    }

    /// Returns a working connection, and reconnects first if there is none.
    pub(super) async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, Failure> {
        let current = || self.status.borrow().connection.clone();
        if let Some(connection) = current() {
            connection.check().await;
        }
        // A parallel call may have reconnected during the check.
        let is_sound = current().is_some_and(|connection| connection.is_sound());
        if !is_sound && self.state() != State::Starting && lock(&self.run).is_some() {
            self.restart();
        }
        let _ = timeout(self.config.timeout, self.settled()).await;
        current().ok_or_else(|| self.state().failure())
    }

    /// Connects and serves until the server is stopped or fails. If it needs a login, this waits
    /// for one and connects again.
    async fn connect_and_serve(&self, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let failure = match Connection::open(self, stop).await.map(Arc::new) {
                Ok(connection) => {
                    let failure = stop.run_until_cancelled(self.serve(&connection)).await;
                    let ending = connection.close().await;
                    failure.filter(|it| !it.is_closed()).unwrap_or(Failure::Lost(ending))
                }
                Err(failure) => failure,
            };
            if stop.is_cancelled() {
                return;
            }
            self.status.send_modify(|status| status.connection = None);
            let (Failure::Unauthorized(challenge), Some(account)) = (&failure, &self.account)
            else {
                self.set_state(State::Failed(self.shown(&failure)));
                return;
            };
            let logged_in = async {
                account.note_challenge(challenge).await;
                self.set_state(State::NeedsLogin);
                account.next_login().await;
            };
            stop.run_until_cancelled(logged_in).await;
        }
    }

    /// Lists the server's tools and keeps them up to date. Returns the reason once the connection
    /// is unusable.
    async fn serve(&self, connection: &Arc<Connection>) -> Failure {
        let mut listing = list_tools(connection).await;
        let is_fatal = |failure: &mut Failure| {
            listing.items.is_empty()
                || matches!(failure, Failure::Lost(_) | Failure::Unauthorized(_))
        };
        if let Some(failure) = listing.failure.take_if(is_fatal) {
            return failure;
        }
        self.adopt_connection(connection);
        self.update_tools(listing);
        self.set_state(State::Ready);
        let follow_tools = async {
            loop {
                connection.inbox.tools_changed.notified().await;
                match list_tools(connection).await {
                    Listing { items, failure: Some(_) } if items.is_empty() => {}
                    listing => self.update_tools(listing),
                }
                sleep(RELIST_PAUSE).await;
            }
        };
        tokio::select! {
            () = connection.closed() => {}
            () = connection.listen() => {}
            () = follow_tools => {}
        }
        Failure::closed()
    }

    /// Makes `connection` the current one, and records what the server has said about itself.
    fn adopt_connection(&self, connection: &Arc<Connection>) {
        let peer = &connection.info;
        let instructions = peer.instructions.as_deref().filter(|text| !text.trim().is_empty());
        self.status.send_modify(|Status { info, connection: current }| {
            *current = Some(connection.clone());
            info.protocol = Some(peer.protocol_version.to_string());
            info.implementation = peer
                .server_info
                .as_ref()
                .map(|it| self.shown(format!("{} {}", it.name, it.version)));
            info.instructions = instructions.map(|text| capped(text, MAX_INSTRUCTIONS_BYTES));
            info.has_resources = peer.capabilities.resources.is_some();
            info.has_prompts = peer.capabilities.prompts.is_some();
        });
    }

    /// Replaces the server's tools by those of `listing`, and announces any new warnings.
    fn update_tools(&self, mut listing: Listing) {
        listing
            .items
            .retain(|tool| self.config.may_offer(tool["name"].as_str().unwrap_or_default()));
        let (tools, left_out) =
            tool::from_listing(&self.config.name, self.config.plugin.as_deref(), &listing.items);
        let cut = listing.failure.map(|failure| format!("some tools are missing, as it {failure}"));
        let found = cut.into_iter().chain(left_out).take(MAX_WARNINGS).map(|it| self.shown(it));
        let warnings: Vec<_> = self.config.warnings.iter().cloned().chain(found).collect();
        let before = self.info();
        if before.tools != tools || before.warnings != warnings {
            let fresh = warnings.iter().filter(|warning| !before.warnings.contains(warning));
            self.shared.announce(fresh.map(|it| format!("{}: {it}.", self.config.title())));
            self.status.send_modify(|status| {
                status.info.tools = tools;
                status.info.warnings = warnings;
            });
        }
    }

    pub(super) fn set_state(&self, state: State) {
        if state != self.state() {
            let news = match &state {
                State::Failed(reason) => Some(format!("{} {reason}", self.config.title())),
                State::NeedsLogin => Some(self.login_advice()),
                State::Disabled | State::Untrusted | State::Starting | State::Ready => None,
            };
            self.status.send_modify(|status| status.info.state = state);
            self.shared.announce(news);
        }
    }

    /// Makes `text` fit to be shown: on one line, of limited length, and without secrets.
    pub(super) fn shown(&self, text: impl ToString) -> String {
        one_line(&self.config.secrets.hidden_in(&text.to_string()), MAX_REASON_BYTES)
    }
}

async fn list_tools(connection: &Connection) -> Listing {
    let mut listing = connection.list("tools/list", "tools").await;
    // Some servers have tools without declaring them, so all are asked. One that declared none may
    // refuse, and that is no failure.
    if connection.info.capabilities.tools.is_none() {
        listing.failure.take_if(|it| matches!(it, Failure::Refused(_) | Failure::Other(_)));
    }
    listing
}
