//! `/undo`, `/rewind` and `/redo`.

mod report;
mod selection;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::{Ceiling, CommandOutput, Event, NewsTopic, Refusal, RestoreAction, Section};
use biu_replay::FileHistory;
pub(super) use report::MAX_NAMED_PATHS;
pub(super) use selection::net_paths;
use selection::{Selection, select};

use super::{Arguments, CommandResult, Handled};
use crate::journal::file_history;
use crate::session::Session;
use crate::tools::Toolbox;
use crate::workspace::{real_path, restore, without_dots};
use crate::{blocking, settings};

/// A restore, as the user typed it.
struct Order {
    action: RestoreAction,
    uuid: Option<String>,
    kept: Vec<PathBuf>,
    is_dry_run: bool,
    rewinds_conversation: bool,
    is_forced: bool,
}

pub(super) async fn undo(session: &Session, given: &Arguments<'_>) -> Handled {
    let order = Order::parse(RestoreAction::Undo, session, given)?;
    Some(run(session, Some(order)).await)
}

pub(super) async fn rewind(session: &Session, given: &Arguments<'_>) -> Handled {
    let order = match given.text {
        "" => None,
        _ => Some(
            Order::parse(RestoreAction::Rewind, session, given)
                .filter(|order| order.uuid.is_some())?,
        ),
    };
    Some(run(session, order).await)
}

pub(super) async fn redo(session: &Session, given: &Arguments<'_>) -> Handled {
    let order =
        Order::parse(RestoreAction::Redo, session, given).filter(|order| order.uuid.is_none())?;
    Some(run(session, Some(order)).await)
}

impl Order {
    fn parse(action: RestoreAction, session: &Session, given: &Arguments) -> Option<Self> {
        let mut order = Self {
            action,
            uuid: None,
            kept: Vec::new(),
            is_dry_run: false,
            rewinds_conversation: false,
            is_forced: false,
        };
        let mut words = given.quoted_words().into_iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "--dry-run" => order.is_dry_run = true,
                "--force" => order.is_forced = true,
                "--conversation" if action == RestoreAction::Rewind => {
                    order.rewinds_conversation = true
                }
                "--keep" => order.kept.push(kept_path(&words.next()?, session)),
                _ if word.starts_with("--") => {
                    order.kept.push(kept_path(word.strip_prefix("--keep=")?, session))
                }
                _ if order.uuid.is_none() => order.uuid = Some(word),
                _ => return None,
            }
        }
        Some(order)
    }
}

/// As the log names it: a link at its end is meant itself.
fn kept_path(written: &str, session: &Session) -> PathBuf {
    let path = without_dots(&settings::locate(written, &session.tools.env));
    let real = path
        .parent()
        .zip(path.file_name())
        .and_then(|(folder, name)| Some(real_path(folder).ok()?.join(name)));
    real.unwrap_or(path)
}

/// Without an order, it lists the messages.
async fn run(session: &Session, order: Option<Order>) -> CommandResult {
    let moved = session.follow_to_tip().await?;
    let mut output = match order {
        Some(order) => restore(session.tools.clone(), Arc::new(order)).await?,
        None => {
            let tools = session.tools.clone();
            blocking(move || history(&tools).map(|history| report::listing(&history, &tools)))
                .await?
        }
    };
    output.sections.splice(..0, moved.map(|text| Section::Text { text }));
    Ok(output)
}

async fn restore(tools: Arc<Toolbox>, order: Arc<Order>) -> CommandResult {
    let choose = || {
        let (tools, order) = (tools.clone(), order.clone());
        blocking(move || select(&history(&tools)?, &order, &tools.env.cwd()))
    };
    // A restore that is refused leaves the background tasks running.
    let mut selection = choose().await?;
    for change in selection.changes.iter().filter(|_| !order.is_dry_run) {
        tools.gate.authority.within_ceiling(|ceiling| allow_restoring(&change.path, ceiling))?;
    }
    if !order.is_dry_run && !selection.is_empty() && tools.supervisor.is_busy() {
        tools.stop_processes().await;
        selection = choose().await?;
        selection.remarks.push("Background commands were stopped first.".to_owned());
    }
    blocking(move || carry_out(selection, &order, &tools)).await
}

/// A link is itself what is restored, wherever it leads.
fn allow_restoring(path: &Path, ceiling: &Ceiling) -> Result<PathBuf, String> {
    ceiling.allow_changing(path.parent().filter(|_| path.is_symlink()).unwrap_or(path))
}

/// After it has dealt with whatever a crash left open.
fn history(tools: &Toolbox) -> Result<FileHistory, Refusal> {
    tools.observer.catch_up()?;
    let history = file_history(&tools.journal.chain())?;
    let Some(unfinished) = history.unfinished_restore() else { return Ok(history) };
    restore::close_unfinished(&history.changes_of(unfinished), &tools.journal)?;
    Ok(file_history(&tools.journal.chain())?)
}

fn carry_out(
    selection: Selection,
    order: &Order,
    tools: &Toolbox,
) -> Result<CommandOutput, Refusal> {
    let (journal, cwd) = (&tools.journal, &tools.env.cwd());
    let _until_the_log_names_them = journal.blobs().hold();
    let mut plan =
        restore::plan(&selection.changes.iter().collect::<Vec<_>>(), &order.kept, journal.blobs());
    if !order.is_dry_run && !selection.is_empty() {
        selection
            .repositories
            .iter()
            .try_for_each(|repository| tools.observer.note_head(repository))?;
        let uuid = selection.message.as_ref().map(|message| message.uuid.clone());
        journal.commit(Event::RestoreStarted {
            action: order.action,
            uuid,
            of: selection.redone,
        })?;
        restore::apply(&mut plan, journal)?;
        let approved = || journal.conversation(|own| own.plan.as_ref().map(|(seq, _)| *seq));
        let approved_before = approved();
        selection.conversation_to.map_or(Ok(()), |to| journal.rewind_conversation(to))?;
        if approved() != approved_before {
            tools.gate.authority.drop_plan_approvals();
        }
        if let Some(text) = report::news(&plan, &selection, order, cwd) {
            journal.commit(Event::NewsAdded { topic: NewsTopic::FilesRestored, text })?;
        }
        journal.commit_synced(Event::RestoreEnded {
            moot: plan.moot.clone(),
            skipped: plan.skipped(),
        })?;
    }
    Ok(report::outcome(&plan, &selection, order, tools))
}
