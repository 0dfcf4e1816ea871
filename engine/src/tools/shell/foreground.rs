//! Waits for a command that runs in the foreground, and words its result.

use std::time::Duration;

use biu_events::{CallOutcome, Event, ToolOutput};
use tokio_util::sync::CancellationToken;

use super::confined::{Stopwatch, answer_questions};
use super::hints::hint_for;
use super::started::Started;
use super::terminal::Terminal;
use crate::permissions::sandbox::Confined;
use crate::system::process::CommandEnd;
use crate::tools::{CallContext, ToolError, ToolResult};

const MAX_LIVE_BYTES: usize = 8 << 10;
/// For these programs, exit status 1 is an answer such as "no match", and not a failure.
const STATUS_1_IS_AN_ANSWER: [&str; 6] = ["grep", "rg", "find", "diff", "test", "["];

/// How long a call waits for its command, and what happens then.
#[derive(Clone, Copy)]
pub(super) enum WaitLimit {
    /// The model has set this timeout, so the command is killed at it.
    Timeout(Duration),
    /// After this time the command becomes a background task.
    Default(Duration),
    /// biu needs the command's end, so it never becomes a background task, and is killed after this time.
    Own(Duration),
    /// The user has typed the command, and can interrupt it.
    Endless,
}

pub(super) enum Waited {
    Ended(ToolResult),
    /// The command runs on, and this is its output so far.
    Left(Box<Started>, ToolOutput),
}

pub(super) async fn wait(
    mut started: Started,
    limit: WaitLimit,
    cx: &CallContext,
) -> Result<Waited, ToolError> {
    let stopwatch = Stopwatch::start();
    let (killed_at, left_at) = match limit {
        WaitLimit::Timeout(time) | WaitLimit::Own(time) => (time, Duration::MAX),
        WaitLimit::Default(time) => (Duration::MAX, time),
        WaitLimit::Endless => (Duration::MAX, Duration::MAX),
    };
    let stop = cx.cancel.run_until_cancelled(stopwatch.reach(killed_at));
    let leave = async {
        tokio::select! {
            () = stopwatch.reach(left_at) => {}
            () = cx.tools.background.takeover(), if !matches!(limit, WaitLimit::Own(_) | WaitLimit::Endless) => {}
        }
    };
    let mut terminal = Terminal::new(cx.journal());
    let Started { running, filter, .. } = &mut started;
    let sink = |bytes: &[u8]| {
        let bytes = filter.push(bytes);
        terminal.push(&bytes);
        let latest = &bytes[bytes.len().saturating_sub(MAX_LIVE_BYTES)..];
        cx.journal().publish_output(&cx.call, || String::from_utf8_lossy(latest).into_owned());
    };
    let ended = CancellationToken::new();
    let finishing = async {
        let _ends = ended.drop_guard_ref();
        running.finish_unless(stop, leave, sink).await
    };
    let (end, answered) = tokio::join!(finishing, answer_questions(&ended, &stopwatch, cx));
    let Some(end) = end else {
        let mut output = terminal.finish();
        if let Some(hint) = hint_for(&output.text, false) {
            output = with_remark(output, hint);
        }
        output = with_ports(output, started.confined.as_ref(), cx);
        // An error in `answered` can be left alone: the task's first record fails too, and stops the command.
        return Ok(Waited::Left(Box::new(started), output));
    };
    let Started { command, running, mut filter, confined } = started;
    terminal.push(&filter.finish());
    tokio::spawn(running.linger(CancellationToken::new(), |_| {}));
    answered?;

    let mut output = terminal.finish();
    let has_failed = end != CommandEnd::Exited(0);
    let is_answer =
        end == CommandEnd::Exited(1) && STATUS_1_IS_AN_ANSWER.contains(&last_program(&command));
    if let Some(hint) = hint_for(&output.text, has_failed && !is_answer) {
        output = with_remark(output, hint);
    }
    output = with_ports(output, confined.as_ref(), cx);
    if let Some(message) = confined.as_ref().and_then(|it| it.explain(&output.text, has_failed)) {
        output = with_remark(output, &message);
        cx.journal().commit(Event::WarningRaised { message })?;
    }
    if let CommandEnd::Exited(status) = end {
        output.facts.exit_status = Some(status);
    }
    let (outcome, remark) = match end {
        CommandEnd::Exited(0) => return Ok(Waited::Ended(Ok(output))),
        CommandEnd::Exited(_) if is_answer => {
            return Ok(Waited::Ended(Ok(with_remark(output, "Exit status 1."))));
        }
        CommandEnd::Exited(code) => (CallOutcome::Error, format!("Exit status {code}.")),
        CommandEnd::Stopped if cx.cancel.is_cancelled() => {
            (CallOutcome::Interrupted, "Interrupted by the user.".to_owned())
        }
        CommandEnd::Stopped => {
            let seconds = killed_at.as_secs();
            (CallOutcome::Error, format!("Timed out after {seconds} s and was killed."))
        }
    };
    Ok(Waited::Ended(Err(ToolError::Result(outcome, with_remark(output, &remark)))))
}

/// Tells the sandbox that the call no longer waits, and the model of each port that has another number
/// outside. It must not send the user to a port at which another server answers.
fn with_ports(mut output: ToolOutput, confined: Option<&Confined>, cx: &CallContext) -> ToolOutput {
    let ports = confined.map(|confined| confined.end_call(cx.journal())).unwrap_or_default();
    for port in ports.iter().filter(|port| port.inside != port.outside) {
        output = with_remark(output, &format!("For the user, {port}."));
    }
    output
}

pub(super) fn result_with_remark(result: ToolResult, remark: &str) -> ToolResult {
    match result {
        Ok(output) => Ok(with_remark(output, remark)),
        Err(ToolError::Result(outcome, output)) => {
            Err(ToolError::Result(outcome, with_remark(output, remark)))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn with_remark(mut output: ToolOutput, remark: &str) -> ToolOutput {
    let separator = if output.text.is_empty() || output.text.ends_with('\n') { "" } else { "\n" };
    output.text += &format!("{separator}[{remark}]");
    output
}

/// Returns the program of the last command in a list or pipeline. That only decides how a result is worded,
/// so this need not understand all shell syntax.
fn last_program(script: &str) -> &str {
    let script = script.trim_end_matches([' ', '\n', ';']);
    let mut start = 0;
    // The open quote character, or `#` inside a comment.
    let mut quote = None;
    let mut depth = 0_u32;
    let mut previous = ' ';
    for (at, c) in script.char_indices() {
        let is_escaped = previous == '\\' && quote != Some('\'');
        match (quote, c) {
            _ if is_escaped => {}
            (Some('#'), '\n') => {
                quote = None;
                start = at + 1;
            }
            (Some('#'), _) => {}
            (None, '#') if previous.is_whitespace() => quote = Some(c),
            (Some(open), c) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            (None, '|' | ';' | '\n') if depth == 0 => start = at + 1,
            (None, '&') if depth == 0 && previous == '&' => start = at + 1,
            _ => {}
        }
        previous = if is_escaped { ' ' } else { c };
    }
    let word = script[start..].split_whitespace().find(|word| !word.contains('='));
    word.and_then(|word| word.rsplit('/').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::last_program;

    #[test]
    fn the_last_program_is_found_past_quotes_and_redirections() {
        for (script, program) in [
            ("cat a | grep b", "grep"),
            ("grep a b && false", "false"),
            ("LC_ALL=C /bin/grep 'a|b' \"c;d\" 2>&1\n", "grep"),
            ("diff <(ls; ls) b", "diff"),
            (r"find . -exec true {} \;", "find"),
            ("echo grep; exit 1", "exit"),
            ("# don't\ngrep a # b; c", "grep"),
        ] {
            assert_eq!(last_program(script), program, "{script}");
        }
    }
}
