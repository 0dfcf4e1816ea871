//! Describes a restore to the user and to the model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use biu_events::{
    Checkpoint, CommandOutput, FileState, RestoreAction, RestoreRequest, RestoredFile,
    RestoredStatus, Section, Uncovered, git_dir_of,
};
use biu_replay::{
    FileChange, FileHistory, Listed, net_changes, paths_in_words, some_of, summarise_paths,
};

use super::Selection;
use crate::tools::Toolbox;
use crate::workspace::restore::{Obstacle, RestorePlan, RestoreStep, SkippedPath};

/// The most rows in a table. Past that, paths are summed up by folder.
const MAX_ROWS: usize = 40;
/// The most paths that a sentence names.
const MAX_NAMED_PATHS: usize = 20;
const UNSURE: &str = "Changed while a command ran, but perhaps not by it, so left as they are:";

/// Names the files that `changes` leave different, apart from git's own and those that may not be the
/// agent's work.
pub(crate) fn changes_in_words(changes: &[&FileChange], cwd: &Path) -> String {
    let is_listed =
        |change: &&FileChange| !change.flags.unsure && git_dir_of(&change.path).is_none();
    paths_in_words(&net_changes(changes.iter().copied().filter(is_listed)), MAX_NAMED_PATHS, cwd)
}

/// Lists each message that a rewind can go back to, with the files that it changed.
pub(super) fn listing(history: &FileHistory, tools: &Toolbox) -> CommandOutput {
    let changes = history.changes_by_message();
    let timeline = tools.journal.read(|state| state.timeline.clone());
    let mut checkpoints = Vec::new();
    for message in history.messages() {
        let changes = changes.get(&message.seq).map_or(&[][..], |changes| changes);
        let files = match changes_in_words(changes, &tools.workspace.cwd()) {
            paths if paths.is_empty() => "no changes".to_owned(),
            paths => paths,
        };
        let remark = if timeline.is_live(message.seq) { "" } else { " (rewound)" };
        let text = format!("{}{remark}", message.text);
        checkpoints.push(Checkpoint { uuid: message.uuid.clone(), ts: message.ts, text, files });
    }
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

/// Builds the report of a restore or a dry run, for the user.
pub(super) fn outcome(
    plan: &RestorePlan,
    selection: &Selection,
    request: &RestoreRequest,
    tools: &Toolbox,
) -> CommandOutput {
    let cwd = &tools.workspace.cwd();
    let limit = if request.list { usize::MAX } else { MAX_ROWS };
    let mut output = CommandOutput::text(headline(plan, selection, request));
    let mut files = Vec::new();

    let mut restored = Vec::new();
    for row in summarise_paths(&plan.steps, limit, cwd) {
        let verbs: BTreeSet<_> = row.items.iter().map(|step| verb(step, request.dry_run)).collect();
        let mixed = if request.dry_run { "would restore" } else { "restored" };
        let verb = match verbs.first() {
            Some(&only) if verbs.len() == 1 => only,
            _ => mixed,
        };
        restored.push(vec![format!("  {verb}"), row.label(cwd)]);
        files.push(file_of(&row, verb.to_owned(), RestoredStatus::Restored, cwd));
    }
    let mut by_obstacle = BTreeMap::<_, Vec<_>>::new();
    if plan.unfinished == 0 {
        for left in &plan.left {
            by_obstacle.entry(&left.why).or_default().push(left);
        }
    }
    let mut left = Vec::new();
    let mut unsure = Vec::new();
    for (why, paths) in by_obstacle {
        for row in summarise_paths(&paths, limit, cwd) {
            let label = format!("  {}", row.label(cwd));
            if *why == Obstacle::Unsure {
                unsure.push(vec![label]);
                files.push(file_of(&row, why.to_string(), RestoredStatus::Unsure, cwd));
            } else {
                left.push(vec![label, why.to_string()]);
                files.push(file_of(&row, format!("stays: {why}"), RestoredStatus::Left, cwd));
            }
        }
    }

    if !restored.is_empty() {
        output = output.with_table(restored);
    }
    if !left.is_empty() {
        output = output.with_text("Left as they are:").with_table(left);
    }
    let again = selection.pinned(request);
    if !unsure.is_empty() {
        let all = RestoreRequest { all: true, ..follow_up(selection, request) };
        let advice = format!("`{all}` takes them back too, and --take <path> only some.");
        output = output.with_text(UNSURE).with_table(unsure).with_text(advice);
    }
    output.sections.push(Section::Restoring { files, request: again });
    for remark in remarks(plan, selection, request, tools) {
        output = output.with_text(remark);
    }
    CommandOutput { failure: failure(plan, request, cwd), ..output }
}

fn file_of<T: Listed>(
    row: &biu_replay::SummaryRow<T>,
    fate: String,
    status: RestoredStatus,
    cwd: &Path,
) -> RestoredFile {
    // A row for the remaining files of the working directory lists them, since its own path would include
    // the files of the other rows too.
    let real_paths = if cwd.starts_with(&row.path) {
        row.items.iter().map(|item| item.path().into()).collect()
    } else {
        vec![row.path.clone().into()]
    };
    RestoredFile { path: row.label(cwd), real_paths, fate, status }
}

/// Returns the shortest request that reaches the same changes again, once this one has been carried out.
fn follow_up(selection: &Selection, request: &RestoreRequest) -> RestoreRequest {
    RestoreRequest {
        paths: request.paths.clone(),
        keep: request.keep.clone(),
        git: request.git,
        force: request.force,
        ..RestoreRequest::new(
            request.action,
            request.message.clone().and(selection.pinned(request).message),
        )
    }
}

fn headline(plan: &RestorePlan, selection: &Selection, request: &RestoreRequest) -> String {
    let message = selection.message.as_ref().map(|message| format!("\"{}\"", message.text));
    let subject = match (request.action, message) {
        (RestoreAction::Redo, _) if selection.is_empty() => {
            return "There is nothing to redo.".to_owned();
        }
        (RestoreAction::Redo, _) => "Redo".to_owned(),
        _ if let Some(hunks) = reverted_hunks(selection) => format!("Undo of {hunks}"),
        (_, None) if !request.paths.is_empty() => "Undo of the agent's changes".to_owned(),
        (_, None) => return "There is nothing to undo.".to_owned(),
        (RestoreAction::Rewind, Some(message)) => format!("Rewind to before {message}"),
        (RestoreAction::Undo, Some(message)) => format!("Undo of {message}"),
    };
    let kind = if request.dry_run { " (dry run)" } else { "" };
    let is_empty = plan.steps.is_empty() && plan.left.is_empty() && plan.unfinished == 0;
    let is_uncovered = !selection.uncovered.is_empty() || selection.leaves_git;
    let ending = match (is_empty, is_uncovered) {
        (true, true) => ": it changed only what undo leaves alone.",
        (true, false) => ": no file has to change.",
        (false, _) => ":",
    };
    format!("{subject}{kind}{ending}")
}

/// Names the hunks of an undo that leaves the rest of a file's changes, as in "the hunk at line 38".
fn reverted_hunks(selection: &Selection) -> Option<String> {
    let revert = selection.wanted.text_reverts.values().next()?.as_ref().ok()?;
    let lines: Vec<_> = revert.hunk_lines.iter().map(usize::to_string).collect();
    match lines.len() {
        0 => None,
        1 => Some(format!("the hunk at line {}", lines[0])),
        _ => Some(format!("the hunks at lines {}", lines.join(", "))),
    }
}

fn verb(step: &RestoreStep, is_dry_run: bool) -> &'static str {
    let (planned, done) = match (&step.current, &step.target) {
        (FileState::Uncaptured, _) => ("would move away", "moved away"),
        (_, FileState::Absent) => ("would remove", "removed"),
        (FileState::Absent, _) => ("would bring back", "brought back"),
        _ if step.is_merged => ("would merge", "merged"),
        _ => ("would restore", "restored"),
    };
    if is_dry_run { planned } else { done }
}

fn remarks(
    plan: &RestorePlan,
    selection: &Selection,
    request: &RestoreRequest,
    tools: &Toolbox,
) -> Vec<String> {
    if plan.unfinished > 0 {
        let done = plan.steps.len();
        let total = done + plan.unfinished;
        let way_back = if done > 0 && request.action != RestoreAction::Redo {
            ", or /redo to go back"
        } else {
            ""
        };
        return vec![format!(
            "Stopped after {done} of {total} paths. Run `{request}` again to finish{way_back}."
        )];
    }
    let mut remarks = Vec::new();
    if selection.conversation_to.is_some() {
        remarks.push(String::from(match (request.dry_run, request.action) {
            (true, _) => "The conversation would go back too.",
            (false, RestoreAction::Redo) => "The conversation is back too.",
            (false, RestoreAction::Undo | RestoreAction::Rewind) => {
                "The conversation is rewound too."
            }
        }));
    }
    remarks.extend(uncovered_in_words(selection, &tools.workspace.cwd()));
    let with_git = RestoreRequest { git: true, ..follow_up(selection, request) };
    match (selection.leaves_commits, selection.leaves_git) {
        (true, true) => remarks.push(format!(
            "The commits made since then remain. `{with_git}` takes back the agent's."
        )),
        (true, false) => remarks.push("The commits made since then remain.".to_owned()),
        (false, true) => remarks.push(format!(
            "Git's branches, index and stash stay as they are. `{with_git}` puts them back too."
        )),
        (false, false) => {}
    }
    remarks.extend(selection.remarks.iter().cloned());
    let has_run = !request.dry_run && request.action != RestoreAction::Redo;
    if has_run && !plan.steps.is_empty() {
        remarks.push(String::from(match tools.journal.scratch() {
            Some(_) => "/redo takes this back, but with --no-log only until this run ends.",
            None => "/redo takes this back.",
        }));
    } else if has_run && request.message.is_none() && !selection.passed_over.is_empty() {
        remarks.push("Another /undo goes on to the turn before.".to_owned());
    }
    remarks
}

fn uncovered_in_words(selection: &Selection, cwd: &Path) -> Vec<String> {
    let mut caches = BTreeSet::new();
    let mut outside = BTreeSet::new();
    for change in &selection.uncovered {
        match change.place {
            Uncovered::Cache => caches.insert(&*change.path),
            Uncovered::Outside => outside.insert(&*change.path),
        };
    }
    // A tool may have built its cache under a temporary name, which is gone now and not worth listing.
    if caches.iter().any(|cache| cache.exists()) {
        caches.retain(|cache| cache.exists() || cache.ends_with("node_modules"));
    }
    // A project can have a hundred `__pycache__` folders, so they are named once.
    let (python, others): (Vec<_>, Vec<_>) =
        caches.into_iter().partition(|it| it.ends_with("__pycache__"));
    let caches = others.into_iter().chain(python.first().map(|_| Path::new("__pycache__")));
    let mut remarks = Vec::new();
    for (heading, paths) in [
        ("Caches stay as they are", some_of(caches, MAX_NAMED_PATHS, cwd)),
        (
            "Undo does not cover files outside the working directories",
            some_of(outside, MAX_NAMED_PATHS, cwd),
        ),
    ] {
        if !paths.is_empty() {
            remarks.push(format!("{heading}: {paths}."));
        }
    }
    remarks
}

fn failure(plan: &RestorePlan, request: &RestoreRequest, cwd: &Path) -> Option<String> {
    let failed: Vec<&SkippedPath> = plan.left.iter().filter(|left| left.why.is_failure()).collect();
    if failed.is_empty() || plan.unfinished > 0 {
        return None;
    }
    let verb = if request.dry_run { "cannot be" } else { "not" };
    let advice = if request.paths.is_empty() && failed.iter().any(|left| left.why.may_pass()) {
        let command = match (request.action, &request.message) {
            (RestoreAction::Redo, _) => "/redo".to_owned(),
            (RestoreAction::Undo, None) => "/undo".to_owned(),
            (RestoreAction::Undo, Some(uuid)) => format!("/undo {uuid}"),
            (RestoreAction::Rewind, uuid) => {
                format!("/rewind {}", uuid.as_deref().unwrap_or("<uuid>"))
            }
        };
        format!(
            " Mend that and try again, or settle for what is there with {command} --keep <path>."
        )
    } else {
        String::new()
    };
    Some(format!("{verb} restored: {}.{advice}", paths_in_words(&failed, MAX_NAMED_PATHS, cwd)))
}

/// Returns what the model is told of the restore, or `None` when the files are as the model remembers them.
pub(super) fn news(
    plan: &RestorePlan,
    selection: &Selection,
    request: &RestoreRequest,
    cwd: &Path,
) -> Option<String> {
    let mut paths: Vec<&dyn Listed> = plan.steps.iter().map(|step| step as &dyn Listed).collect();
    let opening = match (request.action, &selection.message) {
        _ if selection.conversation_to.is_some() && plan.unfinished == 0 => {
            paths = plan
                .steps
                .iter()
                .filter(|step| step.is_merged)
                .map(|it| it as &dyn Listed)
                .collect();
            paths.extend(plan.left.iter().map(|left| left as &dyn Listed));
            "These files may differ from what this conversation shows".to_owned()
        }
        _ if let Some(hunks) = reverted_hunks(selection) => {
            format!("The user has reverted {hunks}, and left your other changes, in")
        }
        (RestoreAction::Undo, None) => "The user has reverted your changes in".to_owned(),
        (RestoreAction::Rewind, Some(message)) => {
            format!(
                "The user has reverted your changes, from their message \"{}\" on, in",
                message.text
            )
        }
        (_, Some(message)) => {
            format!(
                "The user has reverted what you changed for their message \"{}\" in",
                message.text
            )
        }
        (_, None) => "The user has brought back the changes that they had reverted in".to_owned(),
    };
    if paths.is_empty() {
        return None;
    }
    let paths = paths_in_words(&paths, MAX_ROWS, cwd);
    Some(format!("{opening}: {paths}. Read them again before you rely on them."))
}
