//! Questions and answers as plain lines, at a terminal or through a pipe.

use std::io::{self, BufRead, IsTerminal, Write};

use biu_events::{Refusal, RefusalKind};
use biu_replay::inert;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

pub(super) fn stdin_is_terminal() -> bool {
    io::stdin().is_terminal()
}

pub(super) fn say(text: &str) -> Result<(), Refusal> {
    writeln!(io::stdout(), "{}", inert(text)).map_err(unanswered)
}

pub(super) fn confirm(question: &str) -> Result<bool, Refusal> {
    Ok(matches!(ask(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// Repeats a question until `read` accepts the answer. A pipe gets no second try, as its next line
/// is meant for the next question.
pub(crate) fn ask_until<T>(question: &str, read: impl Fn(&str) -> Option<T>) -> Result<T, Refusal> {
    loop {
        match read(&ask(question)?) {
            Some(answer) => return Ok(answer),
            None if stdin_is_terminal() => {}
            // The answer is not repeated: it may be a key, one line too early.
            None => {
                let message =
                    format!("the answer to {question:?} does not fit; nothing was saved.");
                return Err(Refusal::new(RefusalKind::Usage, message));
            }
        }
    }
}

/// Asks a question that may go unanswered. Returns `None` for an empty line, or at the end of a
/// pipe.
pub(super) fn ask_optionally(question: &str) -> Result<Option<String>, Refusal> {
    let answer = if stdin_is_terminal() { Some(ask(question)?) } else { next_line(question)? };
    Ok(answer.filter(|answer| !answer.is_empty()))
}

fn ask(question: &str) -> Result<String, Refusal> {
    next_line(question)?.ok_or_else(|| unanswered(io::ErrorKind::UnexpectedEof.into()))
}

fn next_line(question: &str) -> Result<Option<String>, Refusal> {
    write!(io::stdout(), "{} ", inert(question))
        .and_then(|()| io::stdout().flush())
        .map_err(unanswered)?;
    let line = io::stdin().lock().lines().next().transpose().map_err(unanswered)?;
    if line.is_none() || !stdin_is_terminal() {
        say("")?;
    }
    Ok(line.map(|line| line.trim_start_matches('\u{feff}').trim().to_owned()))
}

/// Like [`ask_optionally`], but the terminal does not show the answer. Ctrl-C ends the line and not
/// the process, so that the echo is always turned on again.
pub(crate) fn ask_secretly(question: &str) -> Result<Option<String>, Refusal> {
    const CTRL_C: u8 = 3;
    if !stdin_is_terminal() {
        return ask_optionally(question);
    }
    let usual = tcgetattr(io::stdin()).map_err(|cause| unanswered(cause.into()))?;
    let mut quiet = usual.clone();
    quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    quiet.special_codes[rustix::termios::SpecialCodeIndex::VEOL] = CTRL_C;
    let mut line = [0; 4096];
    let mut read_quietly = || -> io::Result<usize> {
        tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
        write!(io::stdout(), "{question} ")?;
        io::stdout().flush()?;
        Ok(rustix::io::read(io::stdin(), &mut line)?)
    };
    let read = read_quietly();
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &usual);
    say("")?;
    match &line[..read.map_err(unanswered)?] {
        [] | [.., CTRL_C] => Err(unanswered(io::ErrorKind::UnexpectedEof.into())),
        typed => {
            Ok(Some(String::from_utf8_lossy(typed).trim().to_owned()).filter(|key| !key.is_empty()))
        }
    }
}

fn unanswered(cause: io::Error) -> Refusal {
    let message = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "left without an answer; nothing was saved.".to_owned(),
        _ => format!("cannot ask: {cause}."),
    };
    Refusal::new(RefusalKind::Closed, message)
}
