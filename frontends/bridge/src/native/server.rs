use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use biu_events::{Alias, Op, Refusal, RefusalKind, Reply, Request, Seq, Update};
use futures::StreamExt;
use futures::stream::{self, BoxStream, FuturesUnordered};
use serde::Deserialize;
use serde_json::Value;

use super::{Asked, Told};
use crate::problem::Problem;
use crate::sessions::{Client, Live, Seat};
use crate::socket::{Farewell, Gone, Socket, Upgrade};
use crate::{Server, Shared};

/// The largest upload, in base64.
const MAX_MESSAGE_MIB: usize = 70;
const MAX_OPEN_REQUESTS: usize = 64;

#[derive(Deserialize)]
pub(crate) struct Wish {
    /// The first record to send. Without it, the socket only answers requests.
    from: Option<Seq>,
}

pub(crate) async fn connect(
    State(server): Shared,
    Path(id): Path<Alias>,
    wish: Result<Query<Wish>, QueryRejection>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let session = server.sessions.get(id).await?;
    let Query(Wish { from }) = wish.map_err(|refused| Problem::bad_request(refused.body_text()))?;
    let end = session.handle.status().await?.last_seq.next();
    if from > Some(end) {
        return Err(Problem::bad_request(format!("bad cursor: from must be a number up to {end}")));
    }
    let updates =
        from.map_or_else(|| stream::pending().boxed(), |from| session.handle.follow(from));
    let (seat, shared) = (session.seat(Client::Native), server.clone());
    server.accept(upgrade, MAX_MESSAGE_MIB, move |socket| {
        serve(socket, seat, updates, from.is_some(), shared)
    })
}

async fn serve(
    mut socket: Socket,
    seat: Seat,
    updates: BoxStream<'static, Update>,
    follows: bool,
    server: Arc<Server>,
) {
    let ended = converse(&mut socket, &seat.session, updates, follows, &server).await;
    drop(seat);
    if ended.is_ok() {
        socket
            .close(if server.sessions.is_stopping() { Farewell::Away } else { Farewell::Done })
            .await;
    }
}

/// Until the session has closed, and every request has its answer.
async fn converse(
    socket: &mut Socket,
    session: &Live,
    mut updates: BoxStream<'static, Update>,
    follows: bool,
    server: &Server,
) -> Result<(), Gone> {
    let mut open = FuturesUnordered::new();
    loop {
        let told = tokio::select! {
            biased;
            Some(told) = open.next() => told,
            text = socket.receive(), if open.len() < MAX_OPEN_REQUESTS => match parse(&text?) {
                Ok(asked) => {
                    open.push(answer(asked, session, server));
                    continue;
                }
                Err(refusal) => *refusal,
            },
            update = updates.next() => match update {
                Some(update) => Told::Update { update },
                None => break,
            },
            () = session.closed(), if !follows => break,
        };
        tell(socket, &told).await?;
    }
    while let Some(told) = open.next().await {
        tell(socket, &told).await?;
    }
    Ok(())
}

async fn tell(socket: &mut Socket, told: &Told) -> Result<(), Gone> {
    socket.send(serde_json::to_string(told).expect("the protocol's types are serialisable")).await
}

fn parse(text: &str) -> Result<Asked, Box<Told>> {
    serde_json::from_str(text).map_err(|error| {
        let id =
            serde_json::from_str::<Value>(text).ok().and_then(|message| message["id"].as_u64());
        let refusal = Refusal::new(
            RefusalKind::Usage,
            format!("invalid request: {:.300}", error.to_string()),
        );
        Box::new(Told::Refusal { id, refusal })
    })
}

async fn answer(Asked { id, request }: Asked, session: &Live, server: &Server) -> Told {
    let answered = match request {
        Request::Op(how @ (Op::Close | Op::Release)) => {
            server.sessions.end(&session.alias, how).await.map(|()| Reply::Done)
        }
        request => session.handle.request(request).await,
    };
    match answered {
        Ok(reply) => Told::Reply { id, reply },
        Err(refusal) => Told::Refusal { id: Some(id), refusal },
    }
}
