//! Parses `/undo`, `/rewind` and `/redo` into a request, which the session carries out.

use biu_events::{Refusal, RestoreAction, RestoreRequest};
use clap::Parser;

use super::{Arguments, TurnResult};
use crate::session::{CommandOutcome, Session};
use crate::system::paths;

/// The arguments of all three commands. [`RestoreRequest`] says what each means, and which
/// command takes it.
#[derive(Parser)]
#[command(args_override_self = true)]
struct RestoreArguments {
    #[arg(allow_negative_numbers = true)]
    words: Vec<String>,
    #[arg(long, value_delimiter = ',')]
    hunk: Vec<usize>,
    #[arg(long, allow_hyphen_values = true)]
    keep: Vec<String>,
    #[arg(long, allow_hyphen_values = true)]
    take: Vec<String>,
    #[arg(long)]
    all: bool,
    #[arg(long)]
    git: bool,
    #[arg(long)]
    conversation: bool,
    #[arg(long)]
    force: bool,
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    list: bool,
}

pub(super) async fn undo(session: &Session, given: &Arguments<'_>) -> TurnResult {
    restore(RestoreAction::Undo, session, given).await
}

pub(super) async fn rewind(session: &Session, given: &Arguments<'_>) -> TurnResult {
    if given.text.is_empty() {
        return session.list_checkpoints().await.map(CommandOutcome::Output);
    }
    restore(RestoreAction::Rewind, session, given).await
}

pub(super) async fn redo(session: &Session, given: &Arguments<'_>) -> TurnResult {
    restore(RestoreAction::Redo, session, given).await
}

async fn restore(action: RestoreAction, session: &Session, given: &Arguments<'_>) -> TurnResult {
    let RestoreArguments { words, hunk, keep, take, all, git, conversation, force, dry_run, list } =
        given.parse_quoted()?;
    let (message, paths) = match (action, &words[..]) {
        (_, []) => (None, Vec::new()),
        (RestoreAction::Undo, _) => {
            let filter = session.filter_changes(words).await?;
            if let Some(attempt) = filter.attempt {
                let message = format!(
                    "{attempt} has worked in a copy. If it is applied, /undo takes that turn back."
                );
                return Err(Refusal::new(given.usage().kind, message));
            }
            (filter.message.map(|uuid| uuid.to_string()), filter.paths)
        }
        (_, [uuid]) => (Some(uuid.clone()), Vec::new()),
        _ => return Err(given.usage()),
    };
    if action == RestoreAction::Undo && !hunk.is_empty() && paths.len() != 1 {
        let usage = given.usage();
        let message = format!("--hunk needs the path of one changed file.\n{}", usage.message);
        return Err(Refusal::new(usage.kind, message));
    }
    let expand = |written: Vec<String>| {
        written.iter().map(|path| paths::expand(path, &session.env).into()).collect()
    };
    let request = RestoreRequest {
        action,
        message,
        paths,
        hunks: hunk,
        parts: Vec::new(),
        keep: expand(keep),
        take: expand(take),
        all,
        git,
        conversation,
        force,
        dry_run,
        list,
    };
    if !request.is_valid() {
        return Err(given.usage());
    }
    Ok(CommandOutcome::Restore(request))
}
