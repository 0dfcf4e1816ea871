//! The terminal: its modes, its keyboard and its screen, and lending it to others.

mod clipboard;
mod keyboard;
mod modes;
mod screen;

use std::io;

pub(crate) use keyboard::{Input, Keyboard};
use rustix::process::{Signal, getpid, getsid, kill_current_process_group, kill_process};
pub(crate) use screen::{Frame, Screen, Size};

/// Dropping it restores the terminal.
pub(crate) struct Terminal {
    pub(crate) screen: Screen,
    /// Absent while another program reads the keys.
    keyboard: Option<Keyboard>,
}

impl Terminal {
    pub(crate) fn open() -> io::Result<Self> {
        modes::restore_on_panic();
        let mut terminal = Self { screen: Screen::new(), keyboard: None };
        terminal.take()?;
        Ok(terminal)
    }

    /// Makes it ours, if it has been lent, or given back by a panic that biu has outlived.
    /// Returns whether it had been.
    pub(crate) fn take(&mut self) -> io::Result<bool> {
        let was_away = modes::enter()?;
        if was_away {
            self.screen.forget();
        }
        if self.keyboard.is_none() {
            self.keyboard = Some(Keyboard::listen()?);
        }
        Ok(was_away)
    }

    /// Leaves it as the shell had it, until the next [`Self::take`].
    pub(crate) fn lend(&mut self) {
        self.keyboard = None;
        if modes::are_ours() {
            // A terminal that has gone needs no tidying.
            let _ = self.screen.draw(&[], Frame::default(), Size::now());
        }
        modes::leave();
    }

    /// Absent once the terminal is gone.
    pub(crate) async fn input(&mut self) -> Option<keyboard::Batch> {
        self.keyboard.as_mut()?.next().await
    }

    pub(crate) fn copy(&mut self, text: &str) -> io::Result<()> {
        clipboard::copy_locally(text);
        self.screen.send(&biu_headless::copy_request(text))
    }

    /// A desktop notification where the terminal has those, and its bell.
    pub(crate) fn notify(&mut self, text: &'static str) -> io::Result<()> {
        self.screen.send(&format!("\x1b]9;biu: {text}\x1b\\\x07"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.lend();
    }
}

/// What Ctrl-Z does outside raw mode. A process that leads its session has no shell to go back to.
pub(crate) fn request_suspension() -> bool {
    getsid(None) != Ok(getpid()) && kill_current_process_group(Signal::TSTP).is_ok()
}

/// Returns when the process is continued.
pub(crate) fn stop_process() {
    let _ = kill_process(getpid(), Signal::STOP);
}
