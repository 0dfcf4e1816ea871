//! A scripted user for the demo, which types at a pace that can be watched.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use biu_events::{Delivery, Seq};
use biu_headless::Exit;
use crossterm::event::KeyCode;

use super::{App, LoopAction};

const KEYSTROKE: Duration = Duration::from_millis(12);
const PAUSE: Duration = Duration::from_millis(250);
const TIME_TO_READ_A_HUNK: Duration = Duration::from_millis(1500);

/// One thing that the scripted user does.
pub enum ScriptStep {
    /// Types this line and submits it.
    Line(String),
    /// Reads what the review shows, and then presses this key.
    ReviewKey(char),
}

pub(crate) struct Script {
    /// The steps still to take. A line that is being typed loses each character once that is typed.
    steps: VecDeque<ScriptStep>,
    /// The end of the current pause. Until then the script does nothing, and the session's updates
    /// wait too.
    pub(super) pause: Option<Instant>,
    /// The first record of the turn that the last line began.
    pub(super) awaited: Seq,
    has_read_review: bool,
}

impl Script {
    pub(crate) fn new(steps: Vec<ScriptStep>) -> Self {
        let pause = Some(Instant::now() + PAUSE);
        Self { steps: steps.into(), pause, awaited: Seq::default(), has_read_review: false }
    }

    pub(super) fn linger(&mut self) {
        self.pause = Some(Instant::now() + PAUSE);
    }
}

impl App {
    /// Takes the script's next step, if there is a script and the step is due.
    pub(super) fn follow_script(&mut self) {
        let Some(script) = &mut self.script else { return };
        let now = Instant::now();
        script.pause.take_if(|end| *end <= now);
        if script.pause.is_some()
            || self.feed.turn.is_some()
            || self.feed.last_seq < script.awaited
            || !self.requests.is_idle()
        {
            return;
        }
        match script.steps.front_mut() {
            None => self.pending_action = Some(LoopAction::Leave(Exit::Done)),
            Some(ScriptStep::Line(line)) if line.is_empty() => {
                script.steps.pop_front();
                script.linger();
                self.submit(Delivery::Steer);
            }
            Some(ScriptStep::Line(line)) => {
                self.editor.paste(line.remove(0).encode_utf8(&mut [0; 4]));
                script.pause = Some(now + if line.is_empty() { PAUSE } else { KEYSTROKE });
            }
            Some(ScriptStep::ReviewKey(_)) if !script.has_read_review => {
                script.has_read_review = true;
                script.pause = Some(now + TIME_TO_READ_A_HUNK);
            }
            Some(&mut ScriptStep::ReviewKey(key)) => {
                script.steps.pop_front();
                script.has_read_review = false;
                script.linger();
                self.press_in_review(KeyCode::Char(key).into());
            }
        }
    }
}
