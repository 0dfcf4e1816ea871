//! The HTTP proxy protocol, for one connection: reading what a client asks for, and carrying it out
//! directly or through the user's own proxy. The caller decides what is allowed. All of it blocks.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::Url;

use super::sockets::{copy_all, relay};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 200;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// These headers are about one connection, or are written anew so that they agree with the request.
const NOT_PASSED_ON: [&str; 5] =
    ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

/// A header's name and value.
type Header = (String, Vec<u8>);

/// What a client has asked the proxy for.
pub(crate) struct ProxyRequest {
    client: TcpStream,
    url: Url,
    /// The method and headers of a plain HTTP request, or `None` for a tunnel.
    plain: Option<(String, Vec<Header>)>,
    /// What the client has already sent after the head.
    early_bytes: Vec<u8>,
}

/// The proxies through which the user's programs reach the network.
pub(crate) struct Upstream(Matcher);

impl Upstream {
    /// `exceptions` has the syntax of `NO_PROXY`. An empty URL stands for no proxy.
    pub(crate) fn new(for_http: &str, for_https: &str, exceptions: &str) -> Self {
        Self(Matcher::builder().http(for_http).https(for_https).no(exceptions).build())
    }

    pub(crate) fn for_request(&self, request: &ProxyRequest) -> Option<Intercept> {
        self.0.intercept(&request.url.origin().ascii_serialization().parse().ok()?)
    }
}

impl ProxyRequest {
    pub(crate) fn read(client: TcpStream) -> io::Result<Self> {
        let mut bytes = Vec::new();
        read_head(&client, &mut bytes)?;
        Self::parse(client, &bytes)
    }

    /// Parses the head at the start of what the client has sent.
    fn parse(client: TcpStream, bytes: &[u8]) -> io::Result<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        // Empty lines before the request end what is read, but not the head.
        let httparse::Status::Complete(length) = head.parse(bytes).map_err(io::Error::other)?
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let (method, target) = head.method.zip(head.path).ok_or(io::ErrorKind::InvalidData)?;
        let is_tunnel = method == "CONNECT";
        let url =
            if is_tunnel { Url::parse(&format!("https://{target}")) } else { Url::parse(target) };
        let url = url.ok().filter(|url| url.has_host() && (is_tunnel || url.scheme() == "http"));
        let Some(url) = url else {
            answer(&client, "400 Bad Request", "This proxy takes CONNECT and http:// URLs.");
            return Err(io::ErrorKind::InvalidData.into());
        };
        let headers = head.headers.iter().map(|it| (it.name.to_owned(), it.value.to_vec()));
        let plain = (!is_tunnel).then(|| (method.to_owned(), headers.collect()));
        Ok(Self { client, url, plain, early_bytes: bytes[length..].to_vec() })
    }

    /// Returns the host in its one spelling: lower case, with no final dot, and an address as digits.
    pub(crate) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.')
    }

    pub(crate) fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
    }

    pub(crate) fn refuse(&self, reason: &str) {
        answer(&self.client, "403 Forbidden", reason);
    }

    pub(crate) fn fail(&self, reason: &str) {
        answer(&self.client, "502 Bad Gateway", reason);
    }

    /// Carries the request out with the first of these addresses that answers.
    pub(crate) fn send_to(&self, addresses: &[SocketAddr]) -> io::Result<()> {
        let server = dial(addresses)?;
        let mut target = self.url.path().to_owned();
        if let Some(query) = self.url.query() {
            target += &format!("?{query}");
        }
        let begun = match self.head_for(&target, None) {
            Some(head) => (&server).write_all(&head),
            None => (&self.client).write_all(b"HTTP/1.1 200 OK\r\n\r\n"),
        };
        begun?;
        (&server).write_all(&self.early_bytes)?;
        relay(&self.client, &server);
        Ok(())
    }

    /// Carries the request out through the user's own proxy.
    pub(crate) fn send_through(&self, proxy: &Intercept) -> io::Result<()> {
        let address = proxy.uri();
        if address.scheme_str() != Some("http") {
            return Err(io::Error::other("biu supports only an http:// proxy"));
        }
        let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
        let addresses: Vec<_> =
            (host, address.port_u16().unwrap_or(80)).to_socket_addrs()?.collect();
        let mut server = &dial(&addresses)?;
        let login = proxy.basic_auth().and_then(|value| value.to_str().ok());
        if let Some(head) = self.head_for(self.url.as_str(), login) {
            // That proxy would also serve a second request, for any host. So only this one's body passes.
            let length = self.body_length()?;
            server.write_all(&head)?;
            io::copy(
                &mut self.early_bytes.as_slice().chain(&self.client).take(length),
                &mut server,
            )?;
            copy_all(server, &self.client);
            return Ok(());
        }
        let place = format!("{}:{}", self.url.host_str().unwrap_or_default(), self.port());
        let login = login.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
        server.write_all(
            format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n").as_bytes(),
        )?;
        let mut reply = Vec::new();
        read_head(server, &mut reply)?;
        let status = String::from_utf8_lossy(&reply).lines().next().unwrap_or_default().to_owned();
        if status.split(' ').nth(1) != Some("200") {
            return Err(io::Error::other(status));
        }
        (&self.client).write_all(&reply)?;
        server.write_all(&self.early_bytes)?;
        relay(&self.client, server);
        Ok(())
    }

    /// Returns the head to send on for a plain request, or `None` for a tunnel.
    fn head_for(&self, target: &str, proxy_login: Option<&str>) -> Option<Vec<u8>> {
        let (method, headers) = self.plain.as_ref()?;
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let host = self.url.host_str().unwrap_or_default();
        // The client's next request may be for another host, so it needs a connection of its own.
        let mut head =
            format!("{method} {target} HTTP/1.1\r\nHost: {host}{port}\r\nConnection: close\r\n");
        if let Some(login) = proxy_login {
            head += &format!("Proxy-Authorization: {login}\r\n");
        }
        let mut head = head.into_bytes();
        for (name, value) in headers {
            if !NOT_PASSED_ON.contains(&name.to_lowercase().as_str()) {
                head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        Some(head)
    }

    fn body_length(&self) -> io::Result<u64> {
        let unclear = || io::Error::other("a request to it must have one Content-Length");
        let mut length = None;
        for (name, value) in self.plain.iter().flat_map(|(_, headers)| headers) {
            let is_length = name.eq_ignore_ascii_case("content-length");
            if name.eq_ignore_ascii_case("transfer-encoding") || (is_length && length.is_some()) {
                return Err(unclear());
            } else if is_length {
                length = Some(String::from_utf8_lossy(value).parse().map_err(|_| unclear())?);
            }
        }
        Ok(length.unwrap_or(0))
    }
}

/// Connects to the first of these addresses that answers.
pub(crate) fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in addresses {
        match TcpStream::connect_timeout(address, CONNECT_TIMEOUT) {
            Ok(server) => return Ok(server),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

/// Reads into `bytes` until they hold an empty line, which ends a head.
fn read_head(mut from: &TcpStream, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut piece = [0; 4096];
    while bytes.len() < MAX_HEAD_BYTES {
        let length = from.read(&mut piece)?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        bytes.extend(&piece[..length]);
        if memchr::memmem::find(bytes, b"\r\n\r\n").is_some() {
            return Ok(());
        }
    }
    Err(io::Error::other("its head is longer than 64 KiB"))
}

fn answer(mut client: &TcpStream, status: &str, text: &str) {
    let length = text.len() + 1;
    let head = format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    // A client that has gone needs no answer.
    let _ = client.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{text}\n").as_bytes());
}

/// Whatever a client sends, what is passed on must be one request, to the host that was judged.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_proxy(input: &[u8]) {
    use std::net::{Shutdown, TcpListener};
    // It only takes the place of the client. It is shut down, so that answers to it fail at once.
    static CLIENT: std::sync::LazyLock<TcpStream> = std::sync::LazyLock::new(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.shutdown(Shutdown::Both).unwrap();
        client
    });
    let Ok(request) = ProxyRequest::parse(CLIENT.try_clone().unwrap(), input) else {
        return;
    };
    assert_eq!(request.host(), request.host().to_lowercase());
    let _ = request.body_length();
    let Some(sent) = request.head_for("/", None) else { return };
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS + 2];
    let mut head = httparse::Request::new(&mut headers);
    assert_eq!(head.parse(&sent), Ok(httparse::Status::Complete(sent.len())));
    let hosts: Vec<_> =
        head.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("host")).collect();
    assert_eq!(hosts.len(), 1);
    assert!(String::from_utf8_lossy(hosts[0].value).contains(request.host()));
}
