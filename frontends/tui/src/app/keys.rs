//! Routes each key to the review, the inquiry box, the permission box, a picker, the completions or the draft.

use std::io;
use std::time::Instant;

use biu_events::{Delivery, Op, PermissionMode, Query, Submission};
use biu_headless::Exit;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{App, LoopAction, Purpose};
use crate::completion::Word;
use crate::picker::{Choice, Outcome, Picker};
use crate::terminal::{Input, request_suspension};
use crate::transcript::{Cell, Tone};

const NONE: KeyModifiers = KeyModifiers::NONE;
const CTRL: KeyModifiers = KeyModifiers::CONTROL;

impl App {
    pub(super) fn take_input(&mut self, input: Input, at: Instant) -> io::Result<()> {
        if matches!(input, Input::Key(_) | Input::Paste(_))
            && let Some(held) = self.permission.as_mut().and_then(|open| open.take_followed_key(at))
        {
            self.editor.press(KeyCode::Char(held).into());
            self.after_typing(at);
        }
        let look = self.look();
        match input {
            Input::Resized => self.terminal.screen.note_resize(),
            Input::Focused(is_focused) => self.has_focus = is_focused,
            Input::Key(key) if self.script.is_some() => {
                let is_leaving = matches!(
                    (key.code, key.modifiers),
                    (KeyCode::Esc | KeyCode::Char('q'), _) | (KeyCode::Char('c' | 'd'), CTRL)
                );
                self.pending_action = is_leaving.then_some(LoopAction::Leave(Exit::Interrupted));
            }
            Input::Paste(_) if self.script.is_some() => {}
            Input::Paste(text) if let Some(screen) = &mut self.review => screen.paste(&text),
            Input::Key(key)
                if self.review.is_some() && key != KeyEvent::new(KeyCode::Char('z'), CTRL) =>
            {
                self.press_in_review(key)
            }
            Input::Paste(text)
                if let Some(open) = self.inquiry.as_mut()
                    && open.takes_input(at) =>
            {
                if let Some(editor) = open.editor() {
                    editor.paste(&text);
                }
            }
            Input::Key(key)
                if !is_for_the_terminal(key)
                    && let Some(open) = self.inquiry.as_mut()
                    && open.takes_input(at) =>
            {
                if let Some(op) = open.press(key, look) {
                    self.requests.op(op, Purpose::Quietly);
                }
            }
            Input::Paste(text) => {
                self.picker.take_if(|picker| picker.gives_way());
                match &mut self.picker {
                    Some(picker) => picker.type_text(&text),
                    None => self.editor.paste(&text),
                }
                self.after_typing(at);
            }
            Input::Key(key) => {
                if !self.answer_box(key, at) {
                    self.press(key)?;
                    self.after_typing(at);
                }
            }
        }
        Ok(())
    }

    /// Offers a key to the permission box, and returns whether the box took it.
    fn answer_box(&mut self, key: KeyEvent, at: Instant) -> bool {
        if let Some(open) = self.permission.as_mut().filter(|open| open.is_explaining()) {
            match (key.code, key.modifiers) {
                (KeyCode::Enter, NONE) => {
                    self.requests.op(open.deny_with(&self.editor.take()), Purpose::Quietly)
                }
                (KeyCode::Esc, _) => open.stop_explaining(),
                _ => return false,
            }
            return true;
        }
        let (Some(open), KeyCode::Char(c), NONE) =
            (&mut self.permission, key.code, key.modifiers - KeyModifiers::SHIFT)
        else {
            return false;
        };
        if !open.takes(c, at) {
            return false;
        }
        if self.editor.is_empty() && !open.is_slow_key(c) {
            self.send_answer(c);
        } else {
            open.hold(c, at);
        }
        true
    }

    /// Answers the permission box with its held key, once no further typing has followed that key.
    pub(super) fn release_held_key(&mut self) {
        if let Some(key) =
            self.permission.as_mut().and_then(|open| open.take_due_key(Instant::now()))
        {
            self.send_answer(key);
        }
    }

    fn send_answer(&mut self, key: char) {
        if let Some(op) = self.permission.as_mut().and_then(|open| open.answer(key)) {
            self.requests.op(op, Purpose::Quietly);
        }
    }

    /// Restarts the permission box's quiet time, and updates the completions.
    fn after_typing(&mut self, at: Instant) {
        if let Some(open) = &mut self.permission {
            open.note_typing(at);
        }
        self.search_for_picker();
        let word = Word::ending(self.editor.before_cursor());
        // The user's own commands may have changed since the palette was last open.
        if matches!(word, Word::Command(_)) && !matches!(self.completions.word(), Word::Command(_))
        {
            self.requests.query(Query::Commands, Purpose::Palette);
        }
        if let Some(typed) = self.completions.follow(word, &self.commands) {
            self.requests
                .query(Query::Paths { typed }, Purpose::Paths(self.completions.word().clone()));
        }
    }

    fn press(&mut self, key: KeyEvent) -> io::Result<()> {
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        let is_busy = self.feed.turn.is_some();
        let is_completing = self.completions.is_open();
        let is_in_chord = std::mem::take(&mut self.is_in_chord);
        match (key.code, key.modifiers) {
            (Char('z'), CTRL) => {
                if !request_suspension() {
                    self.feed.note(Tone::Quiet, "There is no shell here to go back to.");
                }
            }
            (Char('l'), CTRL) => self.terminal.screen.scroll_away()?,
            (Char(_), NONE | KeyModifiers::SHIFT)
                if self.picker.take_if(|picker| picker.gives_way()).is_some() =>
            {
                self.editor.press(key)
            }
            _ if self.picker.is_some() => self.press_in_picker(key),
            (Esc, _) if is_completing && self.permission.is_none() => self.dismiss_completions(),
            (Esc, _) | (Char('c'), CTRL) if is_busy => {
                self.requests.op(Op::Interrupt, Purpose::Quietly)
            }
            (Char('c'), CTRL) if !self.editor.is_empty() => {
                let draft = self.editor.take();
                self.add_to_history(&draft);
            }
            (Char('c' | 'd'), CTRL) if self.editor.is_empty() => {
                self.pending_action = Some(LoopAction::Leave(Exit::Done))
            }
            (Char('b'), CTRL) if is_busy && self.editor.is_empty() => {
                self.requests.op(Op::MoveToBackground, Purpose::Quietly)
            }
            (Char('x'), CTRL) => self.is_in_chord = true,
            (Char('e'), CTRL) if is_in_chord => self.pending_action = Some(LoopAction::EditOutside),
            (Char('g'), CTRL) => self.pending_action = Some(LoopAction::EditOutside),
            (Char('o'), CTRL) => self.open_folded(),
            (Char('r'), CTRL) if self.permission.is_none() => {
                self.picker = Some(Picker::of_history(self.history.newest_first()))
            }
            (BackTab, _) => self.cycle_mode(),
            (Up, _) | (Char('p'), CTRL) if is_completing => self.completions.step(-1),
            (Down, _) | (Char('n'), CTRL) if is_completing => self.completions.step(1),
            (Up, _) | (Char('p'), CTRL) => self.go_up(),
            (Down, _) | (Char('n'), CTRL) => self.go_down(),
            (Tab, _) if is_completing => self.complete(),
            (Tab, _) if is_busy => self.submit(Delivery::AfterTurn),
            (Enter, NONE) => self.enter(),
            _ => self.editor.press(key),
        }
        Ok(())
    }

    fn press_in_picker(&mut self, key: KeyEvent) {
        match self.picker.as_mut().map(|picker| picker.press(key)) {
            Some(Outcome::Open) | None => return,
            Some(Outcome::Chosen(Choice::Command(command))) => self.run_command(&command),
            Some(Outcome::Chosen(Choice::Draft(text))) => self.recall(Some(text)),
            Some(Outcome::Chosen(Choice::Restore(request))) => {
                let asked =
                    if request.dry_run { Purpose::RewindPlan } else { Purpose::Command(None) };
                self.requests.op(Op::Restore(request), asked);
            }
            Some(Outcome::Closed | Outcome::Chosen(Choice::Toggle { .. } | Choice::Nothing)) => {}
        }
        self.picker = None;
    }

    fn enter(&mut self) {
        if self.completions.takes_enter() {
            let is_palette = matches!(self.completions.word(), Word::Command(_));
            self.complete();
            let needs_more = |command: &biu_events::CommandInfo| {
                self.editor.typed().trim_end()[1..] == command.name
                    && command.arguments.starts_with('<')
            };
            if !is_palette || self.commands.iter().any(needs_more) {
                return;
            }
        }
        if self.editor.before_cursor().ends_with('\\') {
            self.editor.complete(1, "\n");
        } else {
            self.submit(Delivery::Steer);
        }
    }

    fn complete(&mut self) {
        // An outside editor, or a message that came back, may have changed the draft since.
        if *self.completions.word() != Word::ending(self.editor.before_cursor()) {
            return self.dismiss_completions();
        }
        if let Some((length, text)) = self.completions.choice() {
            self.editor.complete(length, &text);
        }
    }

    fn dismiss_completions(&mut self) {
        self.completions.dismiss(Word::ending(self.editor.before_cursor()));
    }

    /// Handles the Up key, which withdraws the last queued message, moves up a row or recalls an
    /// older entry.
    fn go_up(&mut self) {
        if self.editor.is_empty()
            && let Some(queued) = self.feed.queue().last()
        {
            self.requests.op(Op::Withdraw { uuid: queued.uuid.clone() }, Purpose::Quietly);
        } else if !self.editor.move_by_rows(-1, self.look()) {
            let older = self.history.older(self.editor.whole());
            self.recall(older);
        }
    }

    fn go_down(&mut self) {
        if !self.editor.move_by_rows(1, self.look()) {
            let newer = self.history.newer();
            self.recall(newer);
        }
    }

    /// Puts an entry of the history into the draft. Completions are dismissed, because their list
    /// would take the arrow keys.
    fn recall(&mut self, text: Option<String>) {
        if let Some(text) = text {
            self.editor.replace(&text);
        }
        self.dismiss_completions();
    }

    /// Prints in full the call that awaits permission, or else the latest folded output.
    fn open_folded(&mut self) {
        let folded = match &self.permission {
            Some(open) => Some(open.whole()),
            None => self.feed.scrollback.take_folded(),
        };
        match folded {
            Some(whole) => match whole.blob {
                Some(blob) => self.requests.query(Query::Blob { blob }, Purpose::FullText(whole)),
                None => self.feed.scrollback.add(Cell::FullText(whole)),
            },
            None => self.feed.note(Tone::Quiet, "Nothing is folded."),
        }
    }

    /// Switches to the next permission mode. The cycle leaves out the bypass mode, so that no
    /// single key can enter it.
    fn cycle_mode(&mut self) {
        let mode = match self.status.permission_mode {
            PermissionMode::Default => PermissionMode::AcceptEdits,
            PermissionMode::AcceptEdits => PermissionMode::Auto,
            PermissionMode::Auto => PermissionMode::Plan,
            PermissionMode::Plan => PermissionMode::DontAsk,
            PermissionMode::DontAsk | PermissionMode::BypassPermissions => PermissionMode::Default,
        };
        self.status.permission_mode = mode;
        let text = format!("/mode {}", mode.name());
        self.requests.op(Op::Submit(Submission::typed(text, Delivery::Steer)), Purpose::Quietly);
    }
}

/// Returns whether the key keeps its usual meaning while an inquiry has the keyboard.
fn is_for_the_terminal(key: KeyEvent) -> bool {
    matches!((key.code, key.modifiers), (KeyCode::Char('g' | 'l' | 'o' | 'z'), CTRL))
}
