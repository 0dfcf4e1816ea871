//! Handles `/continue`, `/goal`, `/try` and `/pick`.

use std::path::Path;

use biu_events::{AgentId, CommandOutput, Goal, Refusal};
use clap::Parser;

use super::arguments::{NoArguments, not_a_flag};
use super::{Arguments, TurnResult, cannot};
use crate::session::{CommandOutcome, GoalRequest, Session, TurnOpening};
use crate::system::paths::as_logged;
use crate::system::shell_words;

#[derive(Parser)]
struct PickArguments {
    attempt: Option<String>,
    #[arg(long, requires = "attempt")]
    keep: Vec<String>,
}

pub(super) async fn carry_on(session: &Session, given: &Arguments<'_>) -> TurnResult {
    let NoArguments {} = given.parse()?;
    // A later log may have finished the work already.
    if let Some(notice) = session.follow_to_tip().await? {
        session.journal.announce_status(vec![notice]);
    }
    let (is_cut_short, has_begun) = session
        .journal
        .conversation(|main| (main.is_cut_short(), !main.context.items().is_empty()));
    // An earlier answer may not meet what this run asks for.
    if is_cut_short || (has_begun && session.has_demands()) {
        return Ok(CommandOutcome::Continue);
    }
    Ok(CommandOutcome::Output(CommandOutput::text(
        "There is nothing to continue: no work was cut short. Send a message to go on.",
    )))
}

pub(super) async fn goal(session: &Session, given: &Arguments<'_>) -> TurnResult {
    let (task, until) = split_off_check(given.text);
    let until = Some(until.ok_or_else(|| given.usage())?);
    open(session, given, task, GoalRequest { until, ..GoalRequest::default() }).await
}

pub(super) async fn attempts(session: &Session, given: &Arguments<'_>) -> TurnResult {
    let (count, rest) = given.text.split_once(char::is_whitespace).ok_or_else(|| given.usage())?;
    let attempts = Some(count.parse().map_err(|_| given.usage())?);
    let mut rest = rest.to_owned();
    let mut models = Vec::new();
    if let Some((before, after)) = split_at_flag(&rest, "--models") {
        let (names, after) = after.split_once(char::is_whitespace).unwrap_or((after, ""));
        models = names.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect();
        rest = format!("{before} {after}");
    }
    let (task, until) = split_off_check(rest.trim());
    open(session, given, task, GoalRequest { until, attempts, models }).await
}

async fn open(
    session: &Session,
    given: &Arguments<'_>,
    task: &str,
    request: GoalRequest,
) -> TurnResult {
    if task.is_empty() || not_a_flag(task).is_err() {
        return Err(given.usage());
    }
    let goal = session.goal_for(&request).await?;
    Ok(CommandOutcome::Open(TurnOpening::Goal { task: task.to_owned(), goal }))
}

/// Returns the task, and the command after `--until`. That is the rest of the text, or else it is in quotes.
fn split_off_check(text: &str) -> (&str, Option<String>) {
    let Some((task, command)) = split_at_flag(text, "--until") else { return (text, None) };
    if task.is_empty()
        && let Some(quote) = command.chars().next().filter(|first| "\"'".contains(*first))
        && let Some((command, task)) = command[1..].split_once(quote)
    {
        return (task.trim(), Some(command.to_owned()));
    }
    match &shell_words(command)[..] {
        [only] if command.starts_with(['"', '\'']) => (task, Some(only.clone())),
        _ => (task, Some(command.to_owned())),
    }
}

/// Returns the text before and after the last word that is `flag`.
fn split_at_flag<'a>(text: &'a str, flag: &str) -> Option<(&'a str, &'a str)> {
    text.rmatch_indices(flag).find_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + flag.len()..]);
        let starts_word = before.is_empty() || before.ends_with(char::is_whitespace);
        let ends_word = after.is_empty() || after.starts_with(char::is_whitespace);
        (starts_word && ends_word).then(|| (before.trim(), after.trim()))
    })
}

pub(super) async fn pick(session: &Session, given: &Arguments<'_>) -> TurnResult {
    let PickArguments { attempt, keep } = given.parse_quoted()?;
    let Some(attempt) = attempt else {
        let table = session.compare_last_attempts().await?;
        return Ok(CommandOutcome::Output(table.unwrap_or_else(|| {
            CommandOutput::text("There has been no attempt. /try starts some.")
        })));
    };
    let id = AgentId::new(format!("attempt-{}", attempt.trim_start_matches("attempt-")));
    let task = session.message_that_applies(&id).await?;
    let task =
        task.ok_or_else(|| cannot(format!("there is no attempt {attempt:.64}. /pick lists them")))?;
    let keep = kept_paths(session, &id, keep).await?;
    Ok(CommandOutcome::Open(TurnOpening::Goal {
        task,
        goal: Goal { pick: Some(id), keep, ..Goal::default() },
    }))
}

/// Resolves the paths of `--keep`, and refuses one that the attempt has not changed.
async fn kept_paths(
    session: &Session,
    id: &AgentId,
    written: Vec<String>,
) -> Result<Vec<biu_events::FilePath>, Refusal> {
    session.filter_changes([vec![id.to_string()], written.clone()].concat()).await?;
    Ok(written.iter().map(|path| as_logged(Path::new(path), &session.env.cwd())).collect())
}

#[cfg(test)]
mod tests {
    use super::split_off_check;

    #[test]
    fn the_check_is_the_rest_of_the_line_or_in_quotes() {
        for (text, task, check) in [
            ("fix it --until npm test -- --ci", "fix it", Some("npm test -- --ci")),
            ("fix it's name --until \"grep -q 'a b' f\"", "fix it's name", Some("grep -q 'a b' f")),
            ("fix it --until \"$PY\" -m pytest", "fix it", Some("\"$PY\" -m pytest")),
            ("--until 'make test' fix it", "fix it", Some("make test")),
            ("add --until to git log\n--until make", "add --until to git log", Some("make")),
            ("explain --until=now", "explain --until=now", None),
        ] {
            assert_eq!(split_off_check(text), (task, check.map(str::to_owned)), "{text}");
        }
    }
}
