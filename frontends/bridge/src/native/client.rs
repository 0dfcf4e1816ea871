//! A handle on a session in another process. Each follower has a socket of its own, so one that
//! stalls holds up no reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use biu_events::{
    Alias, Op, Refusal, RefusalKind, Reply, Request, Seq, SessionHandle, Transport, Update,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, SinkExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::remote::{Connection, Remote};
use super::{Asked, Told};

const INBOX_SIZE: usize = 32;
const UPDATE_BACKLOG: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The server pings every 30 s.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);

type Replier = oneshot::Sender<Result<Reply, Refusal>>;

/// What `Op::Close` does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closing {
    EndsTheSession,
    OnlyLeaves,
}

struct Link {
    remote: Remote,
    alias: Alias,
    /// Cancelled once the session has closed, or this client has left it.
    closed: CancellationToken,
}

struct OverSockets {
    link: Arc<Link>,
    requests: mpsc::Sender<(Request, Replier)>,
    closing: Closing,
    left: CancellationToken,
    _leaves_when_dropped: DropGuard,
}

pub(super) async fn open(
    remote: Remote,
    alias: Alias,
    closing: Closing,
) -> Result<SessionHandle, Refusal> {
    let first = remote.connect(&alias, None).await?;
    let left = CancellationToken::new();
    let link = Arc::new(Link { remote, alias, closed: left.child_token() });
    let (requests, inbox) = mpsc::channel(INBOX_SIZE);
    tokio::spawn(left.clone().run_until_cancelled_owned(link.clone().carry_requests(first, inbox)));
    Ok(SessionHandle::new(OverSockets {
        link,
        requests,
        closing,
        _leaves_when_dropped: left.clone().drop_guard(),
        left,
    }))
}

impl Transport for OverSockets {
    fn request(&self, request: Request) -> BoxFuture<'_, Result<Reply, Refusal>> {
        let closed = || Refusal::new(RefusalKind::Closed, "the session is closed");
        async move {
            if self.link.closed.is_cancelled() {
                return Err(closed());
            }
            if request == Request::Op(Op::Close) && self.closing == Closing::OnlyLeaves {
                self.left.cancel();
                return Ok(Reply::Done);
            }
            let is_last = matches!(request, Request::Op(Op::Close | Op::Release));
            let (replier, reply) = oneshot::channel();
            self.requests.send((request, replier)).await.map_err(|_| closed())?;
            let reply = reply.await.map_err(|_| closed())??;
            if is_last {
                self.link.closed.cancel();
            }
            Ok(reply)
        }
        .boxed()
    }

    fn follow(&self, from: Seq) -> BoxStream<'static, Update> {
        let (sender, mut updates) = mpsc::channel(UPDATE_BACKLOG);
        let (link, left) = (self.link.clone(), self.left.clone());
        tokio::spawn(left.run_until_cancelled_owned(async move {
            tokio::select! {
                () = link.carry_updates(from, &sender) => {}
                () = sender.closed() => {}
            }
        }));
        futures::stream::poll_fn(move |cx| updates.poll_recv(cx)).boxed()
    }
}

enum Heard {
    Told(Told),
    SessionIsClosed,
    Lost,
}

impl Link {
    /// A request is never sent twice. After a loss, the next one connects anew.
    async fn carry_requests(
        self: Arc<Self>,
        first: Connection,
        mut inbox: mpsc::Receiver<(Request, Replier)>,
    ) {
        let (mut connection, mut waiting, mut id) =
            (Some(first), HashMap::<u64, Replier>::new(), 0);
        loop {
            let heard = tokio::select! {
                biased;
                Some(heard) = async { Some(hear(connection.as_mut()?).await) } => heard,
                next = inbox.recv() => {
                    let Some((request, replier)) = next else { return };
                    id += 1;
                    match self.send(&mut connection, Asked { id, request }).await {
                        Ok(()) => drop(waiting.insert(id, replier)),
                        Err(refusal) => drop(replier.send(Err(refusal))),
                    }
                    continue;
                }
            };
            let (id, answer) = match heard {
                Heard::Told(Told::Reply { id, reply }) => (id, Ok(reply)),
                Heard::Told(Told::Refusal { id: Some(id), refusal }) => (id, Err(refusal)),
                Heard::Told(_) => continue,
                Heard::SessionIsClosed => return self.closed.cancel(),
                Heard::Lost => {
                    connection = None;
                    let lost = Refusal::new(
                        RefusalKind::Unreachable,
                        "the connection was lost before the answer came.",
                    );
                    waiting.drain().for_each(|(_, replier)| drop(replier.send(Err(lost.clone()))));
                    continue;
                }
            };
            // It is no error that the asker has stopped waiting.
            waiting.remove(&id).map(|replier| replier.send(answer));
        }
    }

    async fn send(&self, connection: &mut Option<Connection>, asked: Asked) -> Result<(), Refusal> {
        let connection = match connection {
            Some(open) => open,
            None => connection.insert(self.remote.connect(&self.alias, None).await?),
        };
        let text = serde_json::to_string(&asked).expect("the protocol's types are serialisable");
        // A failure shows when the socket is next read.
        let _ = connection.send(Message::text(text)).await;
        Ok(())
    }

    /// It goes on from the last record after any loss, for as long as the session exists.
    async fn carry_updates(&self, mut from: Seq, sender: &mpsc::Sender<Update>) {
        let tell = async |notice: String| {
            drop(sender.send(Update::StatusChanged { notices: vec![notice] }).await)
        };
        let (mut pause, mut is_lost) = (FIRST_PAUSE, false);
        loop {
            match self.remote.connect(&self.alias, Some(from)).await {
                Ok(mut connection) => {
                    if std::mem::take(&mut is_lost) {
                        tell("connected again".to_owned()).await;
                    }
                    loop {
                        let update = match hear(&mut connection).await {
                            Heard::Told(Told::Update { update }) => update,
                            Heard::Told(_) => continue,
                            Heard::SessionIsClosed => return,
                            Heard::Lost => break,
                        };
                        if let Update::Record(record) = &update {
                            (from, pause) = (record.seq.next(), FIRST_PAUSE);
                        }
                        let _ = sender.send(update).await;
                    }
                }
                Err(Refusal { kind: RefusalKind::Unreachable | RefusalKind::Busy, message }) => {
                    if !std::mem::replace(&mut is_lost, true) {
                        tell(format!("{message} Trying again.")).await;
                    }
                }
                Err(Refusal { message, .. }) => {
                    return drop(sender.send(Update::Halted { message }).await);
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

async fn hear(connection: &mut Connection) -> Heard {
    loop {
        match timeout(SILENCE_LIMIT, connection.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => match serde_json::from_str(&text) {
                Ok(told) => return Heard::Told(told),
                Err(error) => {
                    // A newer server may send what this client does not know.
                    let id = serde_json::from_str::<serde_json::Value>(&text)
                        .ok()
                        .and_then(|it| it["id"].as_u64());
                    let refusal = Refusal::new(
                        RefusalKind::Usage,
                        format!("the server's answer is not understood: {error}"),
                    );
                    return Heard::Told(Told::Refusal { id, refusal });
                }
            },
            Ok(Some(Ok(Message::Close(Some(frame))))) if frame.code == CloseCode::Normal => {
                let _ = connection.flush().await;
                return Heard::SessionIsClosed;
            }
            Ok(Some(Ok(Message::Close(_)) | Err(_)) | None) | Err(_) => return Heard::Lost,
            Ok(Some(Ok(_))) => {}
        }
    }
}
