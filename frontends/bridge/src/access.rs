//! Who is served. Any page that the user visits can send requests to loopback.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

use crate::Shared;
use crate::problem::Problem;

pub(crate) async fn guard(State(server): Shared, request: Request, next: Next) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let what = format!("{} {path}", request.method());
    let response = if !headers.get_all(ORIGIN).iter().all(|origin| is_own(origin, headers)) {
        Problem::new(StatusCode::FORBIDDEN, "foreign Origin").into_response()
    } else if server.token.is_none() && !is_for_loopback(headers) {
        Problem::new(StatusCode::FORBIDDEN, "foreign Host").into_response()
    } else if path.starts_with("/v1/")
        && !server.token.as_ref().is_none_or(|token| bears(headers, token))
    {
        (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], "unauthorized").into_response()
    } else {
        next.run(request).await
    };
    log::debug!("{what}: {}", response.status());
    response
}

/// A name that only resolves to loopback does not count: its owner decides that.
pub(crate) fn is_for_loopback(headers: &HeaderMap) -> bool {
    host(headers).is_some_and(|host| is_loopback(&host))
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    let mut all = headers.get_all(HOST).iter();
    all.next().filter(|_| all.next().is_none())?.as_bytes().try_into().ok()
}

fn is_loopback(authority: &Authority) -> bool {
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_own(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).ok();
    let origin = origin.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    origin.as_ref().and_then(Uri::authority).zip(host(headers)).is_some_and(|(origin, host)| {
        *origin == host
            || (is_loopback(origin) && is_loopback(&host) && origin.port() == host.port())
    })
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = in_authorization(headers).or_else(|| in_subprotocol(headers));
    given.is_some_and(|given| given.ct_eq(token.as_bytes()).into())
}

fn in_authorization(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, given) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| given.trim_ascii().into())
}

/// A browser can set no other header of a WebSocket, and a URL ends up in logs.
fn in_subprotocol(headers: &HeaderMap) -> Option<Vec<u8>> {
    let mut offered = headers.get(SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?.split(',');
    BASE64_URL_SAFE_NO_PAD
        .decode(offered.find_map(|name| name.trim().strip_prefix("bearer."))?)
        .ok()
}
