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
    /// Until then it does nothing, and the session's records wait too.
    pub(super) pause: Option<Instant>,
    /// The turn that the last line began.
    pub(super) awaited: Seq,
}

impl Script {
    pub(crate) fn new(lines: Vec<String>) -> Self {
        Self { lines: lines.into(), pause: Some(Instant::now() + PAUSE), awaited: Seq::default() }
    }

    pub(super) fn linger(&mut self) {
        self.pause = Some(Instant::now() + PAUSE);
    }
}

impl App {
    pub(super) fn follow_script(&mut self) {
        let (Some(script), now) = (&mut self.script, Instant::now()) else { return };
        script.pause.take_if(|end| *end <= now);
        if script.pause.is_some() {
            return;
        }
        if let Some(open) = &mut self.permission
            && open.armed_at().is_some_and(|armed| armed + PAUSE <= now)
        {
            open.answer('a').into_iter().for_each(|op| self.requests.op(op, Asked::Quietly));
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
        script.pause = Some(now + if line.is_empty() { PAUSE } else { KEYSTROKE });
    }
}
