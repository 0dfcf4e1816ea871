//! The loopback address to which the browser brings the outcome of a login.

use std::net::Ipv4Addr;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::extensions::mcp::config::OAuth;

const PATH: &str = "/callback";
const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

pub(super) struct Reply {
    pub(super) code: String,
    pub(super) issuer: Option<String>,
}

impl Callback {
    pub(super) async fn listen(config: &OAuth) -> Result<Self, String> {
        let (host, port) = match config.localhost_port {
            Some(port) => ("localhost", port),
            None => ("127.0.0.1", config.callback_port),
        };
        let cannot = |cause| format!("cannot listen on port {port} for the browser: {cause}");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot)?;
        let port = listener.local_addr().map_err(cannot)?.port();
        Ok(Self { listener, url: format!("http://{host}:{port}{PATH}") })
    }

    /// Only a request that knows `state` counts.
    pub(super) async fn reply(self, state: &str) -> Result<Reply, String> {
        // Browsers open connections on which they send nothing, so none may hold up the next.
        let mut visits = FuturesUnordered::new();
        let url = loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let lost = |cause| format!("cannot hear from the browser: {cause}");
                    visits.push(serve(accepted.map_err(lost)?.0, state));
                }
                Some(visit) = visits.next() => if let Some(url) = visit { break url },
            }
        };
        let Some(code) = parameter(&url, "code") else {
            let reason = parameter(&url, "error_description").or(parameter(&url, "error"));
            return Err(format!("it was refused: {}", reason.as_deref().unwrap_or("no code came")));
        };
        Ok(Reply { code, issuer: parameter(&url, "iss") })
    }
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn serve(mut stream: TcpStream, state: &str) -> Option<Url> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await.ok()??;
    // Closing with headers unread would reset the connection.
    while !lines.next_line().await.ok()??.is_empty() {}
    let url = Url::parse(&format!("http://localhost{}", request.split(' ').nth(1)?)).ok()?;
    let is_ours = url.path() == PATH && parameter(&url, "state").as_deref() == Some(state);
    let (status, text) = match is_ours {
        true => ("200 OK", "You can close this tab and go back to biu.\n"),
        false => ("404 Not Found", "This is not the login that biu is waiting for.\n"),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(response.as_bytes()).await;
    is_ours.then_some(url)
}
