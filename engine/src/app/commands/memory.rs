//! Handles `/init`, `/memory` and `/remember`.

use biu_events::{CommandOutput, Event, NewsTopic};
use clap::{Parser, Subcommand};

use super::{Arguments, CommandResult, cannot, row, usage};
use crate::extensions::{Instructions, MemoryKind, MemoryStore, starter_instructions};
use crate::session::Session;
use crate::system::atomic_file::replace_whole;
use crate::system::paths::real_path;

#[derive(Parser)]
#[command(args_override_self = true)]
struct InitArguments {
    #[arg(long)]
    force: bool,
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn init(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let InitArguments { force, dry_run } = given.parse()?;
    let folder = session.env.project();
    let path = folder.join("BIUMIND.md");
    let text = starter_instructions(folder);
    let name = path.display();
    if dry_run {
        return Ok(CommandOutput::text(format!(
            "/init would write {name}:\n\n{}",
            text.trim_end()
        )));
    }
    if !force && path.symlink_metadata().is_ok() {
        return Err(cannot(format!("{name} exists. /init --force replaces it")));
    }
    let written = match real_path(&path) {
        Ok(real) if !real.starts_with(folder) => {
            Err("it is a link that leads out of the project".to_owned())
        }
        real => real
            .and_then(|real| replace_whole(&real, text.as_bytes(), 0o666))
            .map_err(|cause| cause.to_string()),
    };
    session.system_prompt.forget_files();
    written.map_err(|cause| cannot(format!("cannot write {name}: {cause}")))?;
    Ok(CommandOutput::text(format!("Wrote {name}. Add what the code does not show.")))
}

#[derive(Parser)]
struct MemoryArguments {
    #[command(subcommand)]
    action: Option<MemoryAction>,
}

#[derive(Subcommand)]
enum MemoryAction {
    List,
    Reload,
}

pub(super) async fn memory(session: &Session, given: &Arguments<'_>) -> CommandResult {
    let MemoryArguments { action } = given.parse()?;
    match action.unwrap_or(MemoryAction::List) {
        MemoryAction::List => Ok(overview(session)),
        MemoryAction::Reload => {
            session.system_prompt.forget_files();
            Ok(overview(session).with_text("Reloaded. The model has these from the next turn on."))
        }
    }
}

fn overview(session: &Session) -> CommandOutput {
    let Instructions { files, path_rules, hidden, missing_imports, notices } =
        session.extensions.with_search_scope(Instructions::load);
    let mut rows = Vec::new();
    for file in &files {
        let size =
            format!("{} bytes{}", file.bytes, if file.is_truncated { ", truncated" } else { "" });
        rows.push(row([&file.layer.to_string(), &size, &file.path.to_string_lossy()]));
        rows.extend(file.imports.iter().map(|path| row(["", "imports", &path.to_string_lossy()])));
    }
    for rule in &path_rules {
        let place = format!("{}, for {}", rule.file.display(), rule.patterns.join(", "));
        rows.push(row(["rule", "when needed", &place]));
    }
    for (path, by) in &hidden {
        let place = format!("{}, as {} takes its place", path.display(), by.display());
        rows.push(row(["", "not loaded", &place]));
    }
    for (file, written) in &missing_imports {
        rows.push(row(["", "not found", &format!("{written}, which {} imports", file.display())]));
    }
    let output = match rows.len() {
        0 => CommandOutput::text("There are no instruction files. /init writes one."),
        _ => CommandOutput::table(rows),
    };
    let store = MemoryStore::new(&session.env);
    let entries: Vec<_> =
        store.entries().iter().map(|entry| row([&entry.file, &entry.description])).collect();
    let output =
        output.with_text(format!("Memories in {}: {}", store.folder().display(), entries.len()));
    let notices = notices.into_iter().chain(store.index().err());
    notices.fold(output.with_table(entries), |output, notice| {
        output.with_text(format!("Note: {notice}."))
    })
}

/// The arguments of `/remember` when they start with `-t`.
#[derive(Parser)]
struct MemoryWithKind {
    #[arg(short = 't', allow_hyphen_values = true)]
    kind: String,
    text: String,
}

pub(super) async fn remember(session: &Session, given: &Arguments<'_>) -> CommandResult {
    if given.first_word() == Some("-t") {
        let MemoryWithKind { kind, text } = given.parse_with_text_after(2)?;
        return save(session, kind.parse().map_err(usage)?, &text);
    }
    let text = given.free_text()?;
    if text.is_empty() {
        return Err(given.usage());
    }
    save(session, MemoryKind::default(), &text)
}

fn save(session: &Session, kind: MemoryKind, text: &str) -> CommandResult {
    let path = MemoryStore::new(&session.env).save(kind, text, None, None).map_err(cannot)?;
    // A conversation that has begun is told in a message, because a change to its system prompt
    // would empty the prompt cache.
    let news = Event::NewsAdded {
        topic: NewsTopic::Memory,
        text: format!("The user has saved this memory: {text}"),
    };
    if session.journal.commit_from_conversation(|own| own.context.prompt().map(|_| news))?.is_none()
    {
        session.system_prompt.forget_files();
    }
    Ok(CommandOutput::text(format!("Saved {}.", path.display())))
}
