//! What the user and the model are told of a restore.

use std::path::Path;

use biu_events::{Checkpoint, CommandOutput, FileState, RestoreAction, RestoredFile, Section};
use biu_replay::{FileHistory, shown, some_of};

use super::{Order, Selection, net_paths};
use crate::tools::Toolbox;
use crate::workspace::restore::{Plan, Step};

pub(in crate::commands) const MAX_NAMED_PATHS: usize = 50;
const OBSERVED: &str =
    "Changed while a command ran (if you saved one yourself, --keep <path> leaves it out):";
const UNRECORDED: &str = "this message is from a log in the older format, which records no files, so what its turn changed cannot be restored.";

pub(super) fn listing(history: &FileHistory, tools: &Toolbox) -> CommandOutput {
    let (changes, timeline) =
        (history.changes_by_message(), tools.journal.read(|state| state.timeline.clone()));
    let checkpoints = history.messages().iter().map(|message| {
        let remark = if timeline.is_live(message.seq) { "" } else { " (rewound)" };
        let files =
            match changes.get(&message.seq).map(|changes| net_paths(changes)).unwrap_or_default() {
                _ if !history.records_files_of(message) => "files not recorded".to_owned(),
                paths if paths.is_empty() => "no changes".to_owned(),
                paths => some_of(paths, MAX_NAMED_PATHS, &tools.env.cwd()),
            };
        let text = format!("{}{remark}", message.text);
        Checkpoint { uuid: message.uuid.clone(), ts: message.ts, text, files }
    });
    let checkpoints: Vec<_> = checkpoints.collect();
    if checkpoints.is_empty() {
        return CommandOutput::text("There is no message to rewind to.");
    }
    let lines = checkpoints.iter().map(|Checkpoint { uuid, ts, text, files }| {
        format!("{uuid}  {}  {text}\n    {files}", ts.strftime("%F %R"))
    });
    let mut output = CommandOutput::text(lines.collect::<Vec<_>>().join("\n"));
    output.sections.push(Section::Checkpoints { checkpoints });
    output
}

fn restored_files(plan: &Plan, order: &Order, cwd: &Path) -> Section {
    let steps =
        plan.steps.iter().map(|s| (&s.path, verb(s, order.is_dry_run).to_owned(), s.is_observed));
    let left = plan.left.iter().map(|left| (&left.path, format!("stays: {}", left.why), false));
    let files = steps.chain(left).map(|(path, fate, is_observed)| RestoredFile {
        path: shown(path, cwd),
        fate,
        is_observed,
    });
    Section::Restoring { files: files.collect() }
}

pub(super) fn outcome(
    plan: &Plan,
    selection: &Selection,
    order: &Order,
    tools: &Toolbox,
) -> CommandOutput {
    let cwd = &tools.env.cwd();
    let mut output = CommandOutput::text(headline(plan, selection, order));
    let row =
        |step: &Step| vec![format!("  {}", verb(step, order.is_dry_run)), shown(&step.path, cwd)];
    let steps = |is_observed| {
        plan.steps.iter().filter(|step| step.is_observed == is_observed).map(row).collect()
    };
    let left = plan
        .left
        .iter()
        .map(|left| vec![format!("  {}", shown(&left.path, cwd)), left.why.to_string()]);
    let tables: [(_, Vec<_>); 3] = [
        (None, steps(false)),
        (Some(OBSERVED), steps(true)),
        (Some("Left as they are:"), left.collect()),
    ];
    for (heading, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        output = heading.into_iter().fold(output, CommandOutput::with_text).with_table(rows);
    }
    output.sections.push(restored_files(plan, order, cwd));
    let conversation = selection.conversation_to.map(|_| match (order.is_dry_run, order.action) {
        (true, _) => "The conversation would go back too.",
        (false, RestoreAction::Redo) => "The conversation is back too.",
        (false, _) => "The conversation is rewound too.",
    });
    let redo = (!order.is_dry_run && order.action != RestoreAction::Redo && !plan.steps.is_empty())
        .then(|| match tools.journal.scratch() {
            Some(_) => "/redo takes this back, but with --no-log only until this run ends.",
            None => "/redo takes this back.",
        });
    let remarks =
        conversation.into_iter().chain(selection.remarks.iter().map(String::as_str)).chain(redo);
    CommandOutput {
        failure: failure(plan, selection, order, cwd),
        ..remarks.fold(output, CommandOutput::with_text)
    }
}

fn headline(plan: &Plan, selection: &Selection, order: &Order) -> String {
    let message = selection.message.as_ref().map(|message| format!("\"{}\"", message.text));
    let subject = match (order.action, message) {
        (RestoreAction::Redo, _) if selection.is_empty() => {
            return "There is nothing to redo.".to_owned();
        }
        (RestoreAction::Redo, _) => "Redo".to_owned(),
        (_, None) => return "There is nothing to undo.".to_owned(),
        (RestoreAction::Rewind, Some(message)) => format!("Rewind to before {message}"),
        (_, Some(message)) => format!("Undo of {message}"),
    };
    let kind = if order.is_dry_run { " (dry run)" } else { "" };
    let ending = if plan.steps.is_empty() && plan.left.is_empty() {
        ": no file has to change."
    } else {
        ":"
    };
    format!("{subject}{kind}{ending}")
}

fn verb(step: &Step, is_dry_run: bool) -> &'static str {
    let (planned, done) = match (&step.current, &step.target) {
        (FileState::Uncaptured, _) => ("would move away", "moved away"),
        (_, FileState::Absent) => ("would remove", "removed"),
        (FileState::Absent, _) => ("would bring back", "brought back"),
        _ if step.is_merged => ("would merge", "merged"),
        _ => ("would restore", "restored"),
    };
    if is_dry_run { planned } else { done }
}

fn failure(plan: &Plan, selection: &Selection, order: &Order, cwd: &Path) -> Option<String> {
    let failed: Vec<_> = plan.left.iter().filter(|left| left.why.is_failure()).collect();
    if failed.is_empty() {
        return (selection.is_unrecorded && !order.rewinds_conversation)
            .then(|| UNRECORDED.to_owned());
    }
    let paths = some_of(failed.iter().map(|left| &*left.path), MAX_NAMED_PATHS, cwd);
    let advice = match failed.iter().any(|left| left.why.may_pass()) {
        true => " Mend that and try again, or settle for what is there with --keep <path>.",
        false => "",
    };
    Some(format!(
        "{} restored: {paths}.{advice}",
        if order.is_dry_run { "cannot be" } else { "not" }
    ))
}

/// Absent when the files are as the model remembers them.
pub(super) fn news(
    plan: &Plan,
    selection: &Selection,
    order: &Order,
    cwd: &Path,
) -> Option<String> {
    let restored = plan.steps.iter().map(|step| &*step.path);
    let (opening, paths): (_, Vec<_>) =
        match (selection.conversation_to, order.action, &selection.message) {
            (Some(_), ..) => {
                let unexpected =
                    plan.steps.iter().filter(|step| step.is_merged).map(|step| &*step.path);
                let paths = unexpected.chain(plan.left.iter().map(|left| &*left.path));
                (
                    "These files may differ from what this conversation shows".to_owned(),
                    paths.collect(),
                )
            }
            (_, RestoreAction::Rewind, Some(message)) => (
                format!(
                    "The user has reverted your changes, from their message \"{}\" on, in",
                    message.text
                ),
                restored.collect(),
            ),
            (_, _, Some(message)) => (
                format!(
                    "The user has reverted what you changed for their message \"{}\" in",
                    message.text
                ),
                restored.collect(),
            ),
            _ => (
                "The user has brought back the changes that they had reverted in".to_owned(),
                restored.collect(),
            ),
        };
    let paths = Some(some_of(paths, MAX_NAMED_PATHS, cwd)).filter(|paths| !paths.is_empty())?;
    Some(format!("{opening}: {paths}. Read them again before you rely on them."))
}
