//! The real binary in a pseudo-terminal, with an emulator on the other side.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::{PATIENCE, World};

/// Keys that come closer together than a few milliseconds count as a paste.
const KEY_GAP: Duration = Duration::from_millis(40);
/// Longer than the permission box ignores keys.
pub(crate) const BOX_WAIT: Duration = Duration::from_millis(700);

pub(crate) struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    seen: Arc<Mutex<Seen>>,
}

struct Seen {
    emulator: vt100::Parser,
    bytes: Vec<u8>,
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl World {
    /// At 80×24, once it takes keys.
    pub(crate) fn repl(&self, args: &[&str]) -> Terminal {
        let terminal = Terminal::start(self.command(args));
        terminal.expect("ctx ");
        terminal
    }
}

impl Terminal {
    pub(crate) fn start(command: Command) -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        // Like xterm, the emulator does not wrap its rows anew when it narrows.
        builder.env("XTERM_VERSION", "emulated");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        let child = pair.slave.spawn_command(builder).unwrap();
        let seen = Arc::new(Mutex::new(Seen {
            emulator: vt100::Parser::new(cells(24), cells(80), 100_000),
            bytes: Vec::new(),
        }));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut seen = shared.lock().unwrap();
                seen.emulator.process(&buffer[..length]);
                seen.bytes.extend(&buffer[..length]);
            }
        });
        Self { keyboard: pair.master.take_writer().unwrap(), master: pair.master, child, seen }
    }

    /// All at once.
    pub(crate) fn send(&mut self, bytes: &str) {
        self.keyboard.write_all(bytes.as_bytes()).unwrap();
    }

    /// Each after a pause.
    pub(crate) fn press(&mut self, keys: &[&str]) {
        for key in keys {
            std::thread::sleep(KEY_GAP);
            self.send(key);
        }
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.press(&[&format!("\x1b[200~{text}\x1b[201~")]);
    }

    pub(crate) fn submit(&mut self, text: &str) {
        self.paste(text);
        self.press(&["\r"]);
    }

    /// Presses a key of the permission box that shows `part`.
    pub(crate) fn answer(&mut self, part: &str, key: &str) {
        self.wait(part, |screen| {
            screen.contains("d deny") && screen.contains(&format!("▌ {part}"))
        });
        std::thread::sleep(BOX_WAIT);
        self.send(key);
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        self.seen.lock().unwrap().emulator.screen_mut().set_size(cells(rows), cells(columns));
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    pub(crate) fn look<T>(&self, at: impl FnOnce(&vt100::Screen) -> T) -> T {
        at(self.seen.lock().unwrap().emulator.screen())
    }

    pub(crate) fn screen(&self) -> String {
        self.look(vt100::Screen::contents)
    }

    /// The scrollback and the screen, a row to a line.
    pub(crate) fn history(&self) -> String {
        let mut screen = self.look(Clone::clone);
        let (mut rows, columns) = (Vec::new(), screen.size().1.get());
        screen.set_scrollback(usize::MAX);
        for back in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, columns));
        rows.join("\n")
    }

    /// All that the program has written.
    pub(crate) fn written(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().bytes).into_owned()
    }

    /// Of the first cell of the last place where `text` is on the screen.
    pub(crate) fn cell(&self, text: &str) -> vt100::Cell {
        self.look(|screen| {
            let rows: Vec<_> = screen.rows(0, screen.size().1.get()).collect();
            let row = rows.iter().rposition(|row| row.contains(text)).unwrap();
            let column = rows[row].split(text).next().unwrap().chars().count();
            screen.cell(row as u16, column as u16).unwrap().clone()
        })
    }

    #[track_caller]
    pub(crate) fn expect(&self, text: &str) {
        self.wait(text, |screen| screen.contains(text));
    }

    #[track_caller]
    pub(crate) fn wait(&self, what: &str, mut holds: impl FnMut(&str) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(&self.screen()) {
            assert!(
                Instant::now() < deadline,
                "gave up waiting for {what:?} on:\n{}",
                self.screen()
            );
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// Until `text` has been shown and the turn is over.
    #[track_caller]
    pub(crate) fn settle_on(&self, text: &str) {
        self.wait(text, |screen| screen.contains(text) && screen.contains("· ready"));
    }

    pub(crate) fn is_restored(&self) -> bool {
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        ["ICANON", "ECHO ", "ISIG"].iter().all(|flag| modes.contains(flag))
            && self.look(|screen| !screen.bracketed_paste() && !screen.hide_cursor())
    }

    /// Also asserts that the terminal is as it was found.
    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> u32 {
        super::wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        self.wait("the terminal's modes", |_| self.is_restored());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
