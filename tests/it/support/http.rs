//! An HTTP server on loopback that can also break off or stall in mid-answer.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

pub(crate) struct Server {
    pub(crate) url: String,
    is_stopped: Arc<AtomicBool>,
}

#[derive(Clone)]
pub(crate) struct Asked {
    pub(crate) method: String,
    pub(crate) path: String,
    /// By lower-case name.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub(super) status: u16,
    headers: String,
    pub(super) chunks: Vec<Vec<u8>>,
    /// Before each chunk.
    pub(super) pause: Option<Duration>,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Whole,
    Cut,
    Stall,
}

impl Answer {
    /// In a paced answer, it stands for the time of its sending, in microseconds since 1970.
    pub(crate) const CLOCK: &str = "@clock";

    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: String::new(),
            chunks: vec![body.into()],
            pause: None,
            ending: Ending::Whole,
        }
    }

    pub(crate) fn json(status: u16, body: serde_json::Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

impl Server {
    pub(crate) fn start(answer: impl Fn(Asked) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (answer, is_stopped) = (Arc::new(answer), Arc::new(AtomicBool::new(false)));
        let stop = is_stopped.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst))
            {
                let answer = answer.clone();
                // A client is free to hang up, or to be killed.
                std::thread::spawn(move || serve(&stream, &*answer).ok());
            }
        });
        Self { url, is_stopped }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

fn serve(mut stream: &TcpStream, answer: &dyn Fn(Asked) -> Answer) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Answer { status, headers, chunks, pause, ending } = answer(read_request(stream)?);
    let framing = "connection: close\r\ntransfer-encoding: chunked\r\n";
    stream.write_all(format!("HTTP/1.1 {status} \r\n{framing}{headers}\r\n").as_bytes())?;
    for mut chunk in chunks.into_iter().filter(|chunk| !chunk.is_empty()) {
        if let Some(pause) = pause {
            std::thread::sleep(pause);
            let now = UNIX_EPOCH.elapsed().unwrap().as_micros().to_string();
            chunk = String::from_utf8(chunk).unwrap().replace(Answer::CLOCK, &now).into();
        }
        stream
            .write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat())?;
    }
    match ending {
        Ending::Whole => stream.write_all(b"0\r\n\r\n"),
        Ending::Cut => Ok(()),
        Ending::Stall => stream.read(&mut [0]).map(drop),
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Asked> {
    let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let headers: HashMap<_, _> = (request.headers.iter())
        .map(|header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        })
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Asked {
        method: request.method.unwrap().to_owned(),
        path: request.path.unwrap().to_owned(),
        headers,
        body: String::from_utf8(body).unwrap(),
    })
}
