//! A running `biu serve`, and plain clients of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, HandshakeError, Message, WebSocket};

use super::{PATIENCE, World, assert_lacks};

pub(crate) struct Daemon {
    /// Such as `127.0.0.1:40117`.
    pub(crate) address: String,
    /// They go with every request, in place of any of the same name.
    pub(crate) headers: Vec<(&'static str, String)>,
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: PathBuf,
}

pub(crate) struct Socket {
    inner: WebSocket<TcpStream>,
    /// The code and reason with which the server has closed it.
    pub(crate) farewell: Option<(u16, String)>,
}

impl World {
    pub(crate) fn serve(&self, args: &[&str]) -> Daemon {
        Daemon::start(self, self.command(&[&["serve"], args].concat()))
    }
}

impl Daemon {
    pub(crate) fn start(world: &World, mut command: Command) -> Self {
        let stderr = world.home.join(format!("stderr-{}", fastrand::u64(..)));
        command.stdout(Stdio::piped()).stderr(File::create(&stderr).unwrap());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut daemon =
            Self { address: String::new(), headers: Vec::new(), child, stdout, stderr };
        if let Some(token) = world.env.get("BIU_BRIDGE_TOKEN").filter(|_| cfg!(not(native_linux))) {
            daemon.headers.push(("authorization", format!("Bearer {token}")));
        }
        let line = daemon.next_line();
        let address = line.strip_prefix("BIU_BRIDGE_URL=http://");
        daemon.address = address.unwrap_or_else(|| panic!("{}", daemon.stderr())).to_owned();
        daemon
    }

    pub(crate) fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    pub(crate) fn port(&self) -> String {
        self.address.rsplit(':').next().unwrap().to_owned()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn stop(&mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.exit_code()
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        super::wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        assert_lacks(&self.stderr(), "panicked");
        self.child.wait().unwrap().code()
    }

    /// `line` is a method and a path. In HTTP/1.0, the answer is not cut into chunks.
    pub(crate) fn begin(&self, line: &str, content_type: &str, body: &[u8]) -> TcpStream {
        let own = [
            ("host", self.address.clone()),
            ("content-type", content_type.to_owned()),
            ("content-length", body.len().to_string()),
        ];
        let headers: std::collections::BTreeMap<_, _> =
            own.into_iter().chain(self.headers.clone()).collect();
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = self.stream();
        stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        // The server may refuse it before its end.
        let _ = stream.write_all(body);
        stream
    }

    pub(crate) fn send(&self, line: &str, content_type: &str, body: &[u8]) -> (u16, String) {
        let answer = std::io::read_to_string(self.begin(line, content_type, body)).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.to_owned())
    }

    pub(crate) fn ask(&self, line: &str, body: impl ToString) -> (u16, String) {
        self.send(line, "application/json", body.to_string().as_bytes())
    }

    #[track_caller]
    pub(crate) fn json(&self, status: u16, line: &str, body: impl ToString) -> Value {
        let (found, body) = self.ask(line, body);
        assert_eq!(found, status, "{line}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Returns the path of a new session.
    #[track_caller]
    pub(crate) fn session(&self) -> String {
        let created = self.json(201, "POST /v1/code/sessions", "");
        format!("/v1/code/sessions/{}", created["id"].as_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn post(&self, session: &str, prompt: &str) {
        self.json(202, &format!("POST {session}/messages"), json!({"prompt": prompt}));
    }

    /// From the next frame on, across turns.
    pub(crate) fn follow(&self, session: &str) -> Socket {
        self.socket(&format!("{session}/ws?follow=1")).unwrap()
    }

    /// Up to the end of the latest turn.
    pub(crate) fn frames_after(&self, session: &str, cursor: usize) -> Vec<Value> {
        let mut socket = self.socket(&format!("{session}/ws?last_event_id={cursor}")).unwrap();
        let mut frames = socket.until("keep_alive");
        frames.pop();
        frames
    }

    #[track_caller]
    pub(crate) fn turn(&self, session: &str, prompt: &str) -> Vec<Value> {
        let mut socket = self.follow(session);
        self.post(session, prompt);
        socket.until("result")
    }

    /// The error is the status of the refusal.
    pub(crate) fn socket(&self, path: &str) -> Result<Socket, u16> {
        let mut request = format!("ws://{}{path}", self.address).into_client_request().unwrap();
        for (name, value) in &self.headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        match tungstenite::client(request, self.stream()) {
            Ok((inner, _)) => Ok(Socket { inner, farewell: None }),
            Err(HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
                Err(refusal.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    /// The value of a series, such as `biu_tokens_total{kind="input"}`.
    pub(crate) fn metric(&self, series: &str) -> Option<f64> {
        let (_, all) = self.ask("GET /metrics", "");
        all.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    fn stream(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and(stream.set_nodelay(true)).unwrap();
        stream
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Iterator for Socket {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            match self.inner.read() {
                Ok(Message::Text(text)) => return Some(serde_json::from_str(&text).unwrap()),
                Ok(Message::Close(frame)) => {
                    self.farewell = frame.map(|it| (it.code.into(), it.reason.to_string()))
                }
                Ok(_) => {}
                Err(tungstenite::Error::Io(cause))
                    if cause.kind() == std::io::ErrorKind::WouldBlock =>
                {
                    panic!("the socket has gone silent")
                }
                Err(_) => return None,
            }
        }
    }
}

impl Socket {
    /// A failure shows when the socket is next read.
    pub(crate) fn send(&mut self, message: impl ToString) {
        let _ = self.inner.send(Message::text(message.to_string()));
    }

    /// Up to and with the first of that type.
    #[track_caller]
    pub(crate) fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut frames: Vec<Value> = Vec::new();
        while frames.last().is_none_or(|last| last["type"] != kind) {
            let Some(frame) = self.next() else {
                panic!("no {kind} in {frames:#?}, {:?}", self.farewell)
            };
            frames.push(frame);
        }
        frames
    }

    #[track_caller]
    pub(crate) fn first(&mut self, kind: &str) -> Value {
        self.until(kind).pop().unwrap()
    }

    /// Answers a `control_request`.
    pub(crate) fn respond(&mut self, request: &Value, response: Value) {
        let response = json!({"subtype": "success", "request_id": request["request_id"], "response": response});
        self.send(json!({"type": "control_response", "response": response}));
    }

    /// Sends a `control_request`, and returns what comes of it.
    #[track_caller]
    pub(crate) fn control(&mut self, request: Value) -> Value {
        self.send(json!({"type": "control_request", "request_id": "own", "request": request}));
        self.first("control_response")["response"].take()
    }
}

/// Each frame's type, with a run of the same type as one.
pub(crate) fn kinds(frames: &[Value]) -> String {
    let mut kinds: Vec<_> = frames.iter().map(|frame| frame["type"].as_str().unwrap()).collect();
    kinds.dedup();
    kinds.join(" ")
}

pub(crate) fn text_of(frames: &[Value]) -> String {
    frames.iter().filter_map(|frame| frame["text"].as_str()).collect()
}
