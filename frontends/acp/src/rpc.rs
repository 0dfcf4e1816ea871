//! JSON-RPC 2.0, a message to a line.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol_schema::v1::{Error, ErrorCode};
use biu_events::plumbing::lock;
use biu_events::{Refusal, RefusalKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// The largest upload, in base64.
const MAX_LINE_MIB: u64 = 70;
const OUTPUT_BACKLOG: usize = 256;
const FAREWELL_WAIT: Duration = Duration::from_secs(15);

pub(crate) type Outcome<T = Value> = Result<T, Error>;

pub(crate) struct Connection {
    pub(crate) client: Client,
    incoming: mpsc::Receiver<Outcome>,
    /// Closed once the last line is out.
    written: oneshot::Receiver<()>,
}

/// A request of the client's, or without an id a notification.
pub(crate) struct Call {
    pub(crate) id: Option<Value>,
    pub(crate) method: String,
    pub(crate) params: Value,
}

#[derive(Clone)]
pub(crate) struct Client {
    lines: mpsc::Sender<String>,
    last_id: Arc<AtomicU64>,
    awaited: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
}

pub(crate) fn error(code: ErrorCode, message: impl ToString) -> Error {
    Error::new(code.into(), message.to_string())
}

pub(crate) fn invalid(message: impl ToString) -> Error {
    error(ErrorCode::InvalidParams, message)
}

pub(crate) fn refused(Refusal { kind, message }: Refusal) -> Error {
    match kind {
        RefusalKind::Usage | RefusalKind::Forbidden => invalid(message),
        RefusalKind::Unknown => error(ErrorCode::ResourceNotFound, message),
        _ => error(ErrorCode::InternalError, message),
    }
}

impl Connection {
    /// Each stream has a thread, so a client that stalls holds up no signal.
    pub(crate) fn open(
        input: impl Read + Send + 'static,
        mut output: impl Write + Send + 'static,
    ) -> Self {
        let ((messages, incoming), (lines, mut outgoing)) =
            (mpsc::channel(1), mpsc::channel::<String>(OUTPUT_BACKLOG));
        let (writing, written) = oneshot::channel();
        std::thread::spawn(move || read_messages(BufReader::new(input), &messages));
        std::thread::spawn(move || {
            while outgoing
                .blocking_recv()
                .is_some_and(|line| output.write_all(line.as_bytes()).is_ok())
            {}
            drop(writing);
        });
        Self {
            client: Client { lines, last_id: Arc::default(), awaited: Arc::default() },
            incoming,
            written,
        }
    }

    /// Absent once the client has gone.
    pub(crate) async fn next_call(&mut self) -> Option<Call> {
        loop {
            let message = tokio::select! {
                message = self.incoming.recv() => message?,
                () = self.client.lines.closed() => return None,
            };
            match message.and_then(|message| self.client.sort(message)) {
                Ok(Some(call)) => return Some(call),
                Ok(None) => {}
                Err(problem) => self.client.respond(Some(Value::Null), Err(problem)).await,
            }
        }
    }

    /// `closing` must drop every clone of the client.
    pub(crate) async fn close_after(self, closing: impl Future<Output = ()>) {
        drop(self.client);
        let _ = tokio::time::timeout(FAREWELL_WAIT, async { tokio::join!(closing, self.written) })
            .await;
    }
}

fn read_messages(mut input: impl BufRead, messages: &mpsc::Sender<Outcome>) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        let length = input.by_ref().take(MAX_LINE_MIB << 20).read_until(b'\n', &mut line)?;
        let message = match line.trim_ascii() {
            _ if length == 0 => return Ok(()),
            _ if length as u64 == MAX_LINE_MIB << 20 && !line.ends_with(b"\n") => {
                input.skip_until(b'\n')?;
                Err(error(
                    ErrorCode::InvalidRequest,
                    format!("a message may have {MAX_LINE_MIB} MiB"),
                ))
            }
            [] => continue,
            text => {
                serde_json::from_slice(text).map_err(|cause| error(ErrorCode::ParseError, cause))
            }
        };
        messages.blocking_send(message).map_err(|_| io::ErrorKind::BrokenPipe)?;
    }
}

impl Call {
    pub(crate) fn params<T: DeserializeOwned>(&self) -> Outcome<T> {
        let none = json!({});
        T::deserialize(if self.params.is_null() { &none } else { &self.params })
            .map_err(|cause| invalid(format!("{}: {:.300}", self.method, cause.to_string())))
    }
}

impl Client {
    pub(crate) async fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    pub(crate) async fn respond(&self, id: Option<Value>, outcome: Outcome) {
        match (id, outcome) {
            (None, _) => {}
            (id, Ok(result)) => {
                self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await
            }
            (id, Err(error)) => {
                self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})).await
            }
        }
    }

    /// It sends the request, and gives the wait for its result. That is null after an error.
    pub(crate) async fn ask(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> oneshot::Receiver<Value> {
        let (id, (sender, result)) =
            (self.last_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&self.awaited).insert(id, sender);
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
        result
    }

    /// A response goes to whoever waits for it.
    fn sort(&self, mut message: Value) -> Outcome<Option<Call>> {
        let id = message.get("id").cloned();
        if let Some(method) = message["method"].as_str().map(str::to_owned) {
            return Ok(Some(Call { id, method, params: message["params"].take() }));
        }
        if message.get("result").or(message.get("error")).is_none() {
            return Err(error(
                ErrorCode::InvalidRequest,
                "a message needs a method, a result or an error",
            ));
        }
        let mut awaited = lock(&self.awaited);
        let asker = id.and_then(|id| awaited.remove(&id.as_u64()?));
        asker.map(|asker| asker.send(message["result"].take()));
        Ok(None)
    }

    /// If the client has gone, the connection is about to end.
    async fn send(&self, message: Value) {
        let _ = self.lines.send(format!("{message}\n")).await;
    }
}
