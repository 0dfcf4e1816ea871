//! Reads keys on a thread of its own, so that their arrival times are accurate however busy the
//! screen is.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use filedescriptor::{POLLIN, pollfd};
use rustix::io::retry_on_intr;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::decoder::Decoder;

/// Keys that arrive closer together than this were sent at once, since nobody types so fast.
const BURST_GAP: Duration = Duration::from_millis(3);
/// Keys within this time of a multi-line paste continue it, because a long paste can arrive in
/// parts.
const PASTE_CONTINUATION: Duration = Duration::from_millis(120);

#[derive(Debug, PartialEq)]
pub(crate) enum Input {
    Key(KeyEvent),
    Paste(String),
    Resized,
    Focused(bool),
}

/// The inputs that arrived together, and the time at which the first did.
pub(crate) type Batch = (Instant, Vec<Input>);

pub(crate) struct Keyboard {
    batches: mpsc::UnboundedReceiver<Batch>,
    resizes: Signal,
    /// Closing this end of a pipe stops the thread.
    stopper: Option<PipeWriter>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Keyboard {
    pub(super) fn listen() -> io::Result<Self> {
        let resizes = signal(SignalKind::window_change())?;
        let (sender, batches) = mpsc::unbounded_channel();
        let (stop, stopper) = io::pipe()?;
        let thread = std::thread::Builder::new().spawn(move || read_keys(&stop, &sender))?;
        Ok(Self { batches, resizes, stopper: Some(stopper), thread: Some(thread) })
    }

    pub(super) async fn next(&mut self) -> Option<Batch> {
        tokio::select! {
            batch = self.batches.recv() => batch,
            _ = self.resizes.recv() => Some((Instant::now(), vec![Input::Resized])),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.stopper = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Sends each batch of input, until the other end of `stop` is closed or the terminal is gone.
fn read_keys(stop: &PipeReader, batches: &mpsc::UnboundedSender<Batch>) -> io::Result<()> {
    let mut decoder = Decoder::default();
    let mut bursts = Bursts::default();
    let mut buffer = [0; 4096];
    while has_input(stop, None)? {
        let at = Instant::now();
        let mut events = Vec::new();
        let mut has_more = true;
        while has_more {
            let length = retry_on_intr(|| rustix::io::read(io::stdin(), &mut buffer))?;
            if length == 0 {
                return Ok(());
            }
            has_more = has_input(stop, Some(BURST_GAP))?;
            decoder.feed(&buffer[..length], has_more, &mut events);
        }
        batches.send((at, bursts.inputs(events, Instant::now()))).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Waits for input. Returns false if none has come within `limit`, or the reader is to stop.
fn has_input(stop: &PipeReader, limit: Option<Duration>) -> io::Result<bool> {
    let mut sources = [io::stdin().as_raw_fd(), stop.as_raw_fd()].map(|fd| pollfd {
        fd,
        events: POLLIN,
        revents: 0,
    });
    // This crate's `poll` uses `select` on macOS, whose own `poll` does not work on `/dev/tty`.
    while let Err(error) = filedescriptor::poll(&mut sources, limit) {
        match error {
            filedescriptor::Error::Poll(cause) | filedescriptor::Error::Io(cause)
                if cause.kind() == io::ErrorKind::Interrupted => {}
            error => return Err(io::Error::other(error)),
        }
    }
    Ok(sources[0].revents != 0 && sources[1].revents == 0)
}

/// Tells a paste from typing on a terminal that does not bracket it.
#[derive(Default)]
struct Bursts {
    /// The time at which the last paste with a line break ended.
    last_lines: Option<Instant>,
}

impl Bursts {
    fn inputs(&mut self, events: Vec<Event>, now: Instant) -> Vec<Input> {
        let mut inputs = Vec::new();
        for run in events.chunk_by(|a, b| typed(a).is_some() && typed(b).is_some()) {
            let text: String = run.iter().filter_map(typed).collect();
            let goes_on = self.last_lines.is_some_and(|last| now - last < PASTE_CONTINUATION);
            // A slow link can deliver the last letter of a message together with Enter.
            let is_burst = run.len() > 2 || (run.len() == 2 && !text.ends_with('\r'));
            if !text.is_empty() && (is_burst || goes_on) {
                self.last_lines = (goes_on || text.contains(['\r', '\n'])).then_some(now);
                inputs.push(Input::Paste(text));
            } else {
                inputs.extend(run.iter().cloned().filter_map(input));
            }
        }
        inputs
    }
}

/// Returns the character that this key would be in pasted text, or `None` if a paste cannot contain
/// it.
fn typed(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        (KeyCode::Char(c), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(c),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}

fn input(event: Event) -> Option<Input> {
    match event {
        Event::Key(key) => (key.kind != KeyEventKind::Release).then_some(Input::Key(key)),
        Event::Paste(text) => Some(Input::Paste(text)),
        Event::Resize(..) => Some(Input::Resized),
        Event::FocusGained => Some(Input::Focused(true)),
        Event::FocusLost => Some(Input::Focused(false)),
        Event::Mouse(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enter_is_part_of_a_burst_and_of_what_closely_follows_its_lines() {
        let (mut bursts, start) = (Bursts::default(), Instant::now());
        let mut send = |text: &str, ms| {
            let code = |c| if c == '\r' { KeyCode::Enter } else { KeyCode::Char(c) };
            let keys = text.chars().map(|c| Event::Key(code(c).into())).collect();
            bursts.inputs(keys, start + Duration::from_millis(ms)).pop().unwrap()
        };
        let enter = Input::Key(KeyCode::Enter.into());
        assert_eq!(send("a\r", 0), enter);
        assert_eq!(send("word", 10), Input::Paste("word".into()));
        assert_eq!(send("\r", 30), enter);
        assert_eq!(send("a\rb", 100), Input::Paste("a\rb".into()));
        assert_eq!(send("\r", 200), Input::Paste("\r".into()));
        assert_eq!(send("\r", 400), enter);
    }
}
