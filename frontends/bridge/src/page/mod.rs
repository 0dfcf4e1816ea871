//! The web page: its files, and the socket that tells it what to draw.

mod cells;
mod markdown;
mod patches;
mod undone;
mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Response;
use axum::routing::get;
use biu_events::Alias;
use serde::Deserialize;

use crate::problem::Problem;
use crate::socket::Upgrade;
use crate::{Server, Shared, native};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const DEFAULT_CELLS: usize = 400;

macro_rules! files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        [$($(($name, $media_type, include_str!(concat!("../../../web/", $name))),)*)*]
    };
}

const FILES: [(&str, &str, &str); 14] = files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8": "app.js" "asking.js" "bridge.js" "cells.js" "composer.js" "dom.js"
        "main.js" "session.js" "sessions.js" "status.js" "transcript.js";
};

#[derive(Deserialize)]
struct Wish {
    /// How many of the last cells to start with.
    cells: Option<usize>,
}

pub(crate) fn routes() -> Router<Arc<Server>> {
    let router = Router::new().route("/v1/code/sessions/{id}/view", get(connect));
    FILES.into_iter().fold(router, |router, (name, media_type, text)| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(
            &format!("/{}", name.trim_end_matches("index.html")),
            get(async move || (headers, text)),
        )
    })
}

async fn connect(
    State(server): Shared,
    Path(id): Path<Alias>,
    wish: Result<Query<Wish>, QueryRejection>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let session = server.sessions.get(id).await?;
    let Query(Wish { cells }) =
        wish.map_err(|refused| Problem::bad_request(refused.body_text()))?;
    let patches =
        patches::of(session.handle.clone(), cells.unwrap_or(DEFAULT_CELLS).max(1)).await?;
    native::accept(server, upgrade, session, Some(patches))
}
