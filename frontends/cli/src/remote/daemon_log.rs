//! What a server has to say, on stderr and in `daemon.log`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use biu_events::{Refusal, create_private_dir};
use biu_headless::notice;
use biu_replay::one_line;
use jiff::Timestamp;
use log::{LevelFilter, Log, Metadata, Record};

const MAX_FILE_BYTES: u64 = 10_000_000;
const KEPT_BYTES: u64 = 1_000_000;
const MAX_LINE_BYTES: usize = 4000;
const STDERR_BACKLOG: usize = 1024;
const FLUSH_WAIT: Duration = Duration::from_millis(200);
/// For what stderr gets in another way.
const FILE_ONLY: &str = "biu::file";

struct DaemonLog {
    file: Option<PathBuf>,
    /// A parent that does not read stderr must not hold up the server.
    stderr: SyncSender<Message>,
}

enum Message {
    Line(String),
    Flush(SyncSender<()>),
}

pub(super) fn start(file: Option<PathBuf>) {
    let (stderr, messages) = mpsc::sync_channel(STDERR_BACKLOG);
    std::thread::spawn(move || {
        messages.iter().for_each(|message| match message {
            Message::Line(line) => notice(&line),
            Message::Flush(done) => drop(done),
        })
    });
    let is_debug = std::env::var("BIUMIND_LOG_LEVEL")
        .is_ok_and(|level| level.trim().eq_ignore_ascii_case("debug"));
    log::set_max_level(if is_debug { LevelFilter::Debug } else { LevelFilter::Info });
    let _ = log::set_boxed_logger(Box::new(DaemonLog { file, stderr }));
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log::error!(target: FILE_ONLY, "{panic}");
        report(panic);
    }));
}

pub(super) fn note_end(ended: &Result<(), Refusal>) {
    match ended {
        Ok(()) => log::info!("stopped"),
        Err(refusal) => log::error!(target: FILE_ONLY, "{refusal}"),
    }
}

impl Log for DaemonLog {
    /// Libraries would log headers and frames.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("biu")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let line = one_line(&record.args().to_string(), MAX_LINE_BYTES);
        // There is nowhere to report that either fails.
        let _ = self.file.as_deref().map(|file| {
            append(file, &format!("{:.3} {} {line}\n", Timestamp::now(), record.level()))
        });
        if record.target() != FILE_ONLY {
            let _ = self.stderr.try_send(Message::Line(line));
        }
    }

    fn flush(&self) {
        let (done, flushed) = mpsc::sync_channel(0);
        let _ = self.stderr.try_send(Message::Flush(done));
        let _ = flushed.recv_timeout(FLUSH_WAIT);
    }
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let length = file.metadata()?.len();
    if length + line.len() as u64 > MAX_FILE_BYTES {
        keep_the_end(&mut file, length)?;
    }
    file.write_all(line.as_bytes())
}

fn keep_the_end(file: &mut File, length: u64) -> io::Result<()> {
    let mut end = vec![0; KEPT_BYTES as usize];
    file.read_exact_at(&mut end, length - KEPT_BYTES)?;
    let first_whole_line =
        end.iter().position(|&byte| byte == b'\n').map_or(end.len(), |at| at + 1);
    file.set_len(0).and_then(|()| file.write_all(&end[first_whole_line..]))
}
