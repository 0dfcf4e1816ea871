//! A stand-in for the user, who types at a pace that can be watched and allows every call.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use biu_events::{Delivery, Seq};
use biu_headless::Exit;

use super::{App, Asked, Errand};

const KEYSTROKE: Duration = Duration::from_millis(12);
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Script {
    /// The first is being typed.
    lines: VecDeque<String>,
    next_act: Instant,
    /// The turn that the last line began.
    awaited: Seq,
}

impl Script {
    pub(crate) fn new(lines: Vec<String>) -> Self {
        Self { lines: lines.into(), next_act: Instant::now() + PAUSE, awaited: Seq::default() }
    }

    pub(super) fn linger(&mut self) {
        self.next_act = Instant::now() + PAUSE;
    }

    pub(super) fn await_turn(&mut self, turn: Seq) {
        self.awaited = turn;
    }

    pub(super) fn holds_updates(&self) -> bool {
        self.next_act().is_some()
    }

    pub(super) fn next_act(&self) -> Option<Instant> {
        Some(self.next_act).filter(|at| *at > Instant::now())
    }
}

impl App {
    pub(super) fn follow_script(&mut self) {
        let Some(script) = self.script.as_mut().filter(|script| !script.holds_updates()) else {
            return;
        };
        if let Some(op) =
            self.permission.as_mut().and_then(|open| open.press('a', Instant::now() - PAUSE))
        {
            self.requests.op(op, Asked::Quietly);
        }
        if self.feed.turn.is_some()
            || self.feed.last_seq < script.awaited
            || !self.requests.is_idle()
        {
            return;
        }
        let Some(line) = script.lines.front_mut() else {
            return self.errand = Some(Errand::Leave(Exit::Done));
        };
        if line.is_empty() {
            script.lines.pop_front();
            script.linger();
            return self.submit(Delivery::Steer);
        }
        self.editor.paste(line.remove(0).encode_utf8(&mut [0; 4]));
        script.next_act = Instant::now() + if line.is_empty() { PAUSE } else { KEYSTROKE };
    }
}
