//! The session socket of SDK Protocol v1.

mod control;

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use biu_events::Alias;
use control::Controls;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::problem::{MAX_JSON_MIB, Problem};
use crate::sessions::{Client, Cursor, Seat, Step};
use crate::socket::{Farewell, Gone, Socket, Upgrade};
use crate::{Server, Shared};

#[derive(Deserialize)]
pub(crate) struct Wish {
    last_event_id: Option<String>,
    follow: Option<String>,
}

pub(crate) async fn connect(
    State(server): Shared,
    Path(id): Path<Alias>,
    wish: Result<Query<Wish>, QueryRejection>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let session = server.sessions.get(id).await?;
    let Query(wish) = wish.map_err(|refused| Problem::bad_request(refused.body_text()))?;
    let follows = matches!(wish.follow.as_deref(), Some("1" | "true"));
    let (last_id, turn, running) = session
        .look(|feed| {
            (
                feed.ring.last_id(),
                feed.ring.turn(),
                feed.ring.before_running_turn().filter(|_| feed.is_running()),
            )
        })
        .await?;
    let after = match wish.last_event_id {
        Some(text) => text.parse().ok().filter(|after| *after <= last_id).ok_or_else(|| {
            Problem::bad_request(format!(
                "bad cursor: last_event_id must be a number from 0 to {last_id}"
            ))
        })?,
        None => running
            .or(follows.then_some(last_id))
            .ok_or_else(|| Problem::new(StatusCode::CONFLICT, "no turn in progress"))?,
    };
    let (cursor, shared) =
        (Cursor::new(&session, after, (!follows).then_some(turn)), server.clone());
    let seat = session.seat(Client::Sdk);
    server.accept(upgrade, MAX_JSON_MIB, |socket| serve(socket, seat, cursor, shared))
}

async fn serve(mut socket: Socket, seat: Seat, cursor: Cursor, server: Arc<Server>) {
    match converse(&mut socket, &seat, cursor, &server).await {
        Ok(farewell) => {
            drop(seat);
            socket.close(farewell).await;
        }
        Err(Gone) => seat.abandon().await,
    }
}

async fn converse(
    socket: &mut Socket,
    seat: &Seat,
    mut cursor: Cursor,
    server: &Server,
) -> Result<Farewell, Gone> {
    let mut controls = Controls::new(&seat.session);
    loop {
        let step = tokio::select! {
            biased;
            text = socket.receive() => {
                if let Some(answer) = controls.take(&text?).await {
                    socket.send(answer.to_string()).await?;
                }
                continue;
            }
            step = cursor.next() => step,
        };
        match step {
            Step::Frame(frame) => {
                controls.note_sent(&frame);
                socket.send(&frame.json).await?;
            }
            Step::SessionIsClosed if server.sessions.is_stopping() => return Ok(Farewell::Away),
            Step::Halted(message) => return Ok(Farewell::Failed(message)),
            Step::TurnIsOver | Step::SessionIsClosed => {
                let now = Timestamp::now().as_millisecond();
                socket.send(json!({"type": "keep_alive", "ts": now}).to_string()).await?;
                return Ok(Farewell::Done);
            }
        }
    }
}
