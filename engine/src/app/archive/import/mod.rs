//! Implements `biu sessions import`. Start at [`Archive::import`]. `discovery` finds a project's transcripts,
//! `source` reads one, and `staging` holds the new log until it is whole.

mod discovery;
mod source;
mod staging;

use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, CommandOutput, Event, LogFile, Refusal, RefusalKind, SessionId};
use biu_replay::import::{Format, Importer, MAX_ENTRIES, Tree};
use biu_replay::masking::KnownSecrets;
use biu_replay::one_line;
use jiff::Timestamp;
use source::{Lines, MAX_LINE_BYTES, Source};
pub(super) use staging::{Staging, header};

use super::{Archive, bundle, size_in_words};
use crate::system::Environment;

/// This much of a transcript is searched for its first prompt.
const MAX_PEEKED_BYTES: u64 = 4 << 20;
const MAX_PROMPT_BYTES: usize = 100;
/// At a start, only this many of Codex's transcripts are looked into.
const MAX_GLANCED_AT: usize = 100;
const MAX_NAMED_LINES: usize = 5;

/// A transcript that can be imported.
pub struct FoundTranscript {
    pub path: PathBuf,
    /// The agent, the time, the size and the first prompt.
    pub cells: Vec<String>,
    pub is_imported: bool,
}

/// Counts the transcripts that other agents have written in the project, as far as that is quick.
pub(crate) fn count_transcripts(env: &Environment) -> usize {
    discovery::of_project(env, MAX_GLANCED_AT).len()
}

impl Archive {
    /// Returns this project's transcripts, newest first, and then the unnumbered logs of the store.
    pub fn transcripts(&self) -> Vec<FoundTranscript> {
        let mut sources = discovery::of_project(&self.env, usize::MAX);
        let logs = self.env.sessions().logs(None).into_iter().flatten();
        sources.extend(
            logs.filter(|log| log.needs_import).filter_map(|log| Source::open(&log.path).ok()),
        );
        let secrets = self.secrets();
        let mut found = Vec::new();
        for source in sources {
            let Some(prompt) = first_prompt(&source, &self.env) else { continue };
            let label = discovery::title_of(&source, &self.env).unwrap_or(prompt);
            let cells = vec![
                source.format.to_string(),
                source.written.strftime("%F %R UTC").to_string(),
                size_in_words(source.bytes),
                one_line(&secrets.masked(&label), MAX_PROMPT_BYTES),
            ];
            let is_imported = self.place_for(&source).1.exists();
            found.push(FoundTranscript { path: source.path, cells, is_imported });
        }
        found
    }

    /// Imports a transcript or a bundle into the project. `what` may also name a session from a folder that
    /// has been renamed. With `force`, a bundle is applied whichever commit is checked out.
    pub fn import(&mut self, what: &Path, force: bool) -> Result<CommandOutput, Refusal> {
        let path = self.env.cwd().join(what);
        let id = SessionId::new(what.to_string_lossy());
        let imported = if !path.exists() && self.env.sessions().find(&id).is_some() {
            self.import_session(&id, force)
        } else if bundle::is_bundle(&path) {
            self.import_bundle(&path, force)
        } else {
            self.import_transcript(&path)
        };
        imported.map_err(|cause| {
            let cause = cause.to_string();
            let message = format!(
                "cannot import {}: {}. Nothing was imported.",
                what.display(),
                cause.trim_end_matches('.')
            );
            Refusal::new(RefusalKind::Storage, message)
        })
    }

    /// Returns the id and the path of the log that `source` becomes. The same transcript gets the same ones.
    fn place_for(&self, source: &Source) -> (SessionId, PathBuf) {
        let store = self.env.sessions();
        if let Some(path) =
            store.import_path(&source.path).filter(|_| source.format == Format::Unnumbered)
        {
            return (SessionId::new(path.file_stem().unwrap_or_default().to_string_lossy()), path);
        }
        let name = source.path.file_name();
        let facts = format!("{:?} {name:?} {} {}", self.env.project(), source.bytes, source.first);
        // The logs that go on from this one must have later ids.
        let time =
            source.started.min(source.written).max(Timestamp::UNIX_EPOCH).strftime("%Y%m%d-%H%M%S");
        let id = SessionId::new(format!("{time}-{:.8}", BlobId::of(facts.as_bytes())));
        let path = store.log_path(self.env.project(), &id);
        (id, path)
    }

    fn import_transcript(&mut self, path: &Path) -> io::Result<CommandOutput> {
        let source = Source::open(path)?;
        let (id, log) = self.place_for(&source);
        let resume = format!("Go on with: biu --resume {id}");
        if log.exists() {
            return Ok(CommandOutput::text(format!(
                "{} was imported before. {resume}",
                path.display()
            )));
        }
        let mut importer = self.importer_for(&source, &id, &log)?;
        let secrets = self.secrets();
        let mut staging = Staging::new(&self.env)?;
        for (part, length) in discovery::parts_of(&source, &self.env, &mut self.notices) {
            let mut lines = Lines::open(&part, length)?;
            let mut damage = Damage::default();
            while lines.advance()? {
                match lines.parsed() {
                    Some(line) => importer.take(&line, lines.number),
                    None if lines.text().is_empty() => {}
                    None => damage.add(lines.number),
                }
                stage(&mut importer, &secrets, &mut staging)?;
                if importer.messages() > MAX_ENTRIES {
                    return Err(too_many_entries(lines.number));
                }
            }
            self.notices.extend(damage.notice(&part));
        }
        if importer.messages() == 0 {
            return Err(io::Error::other("it holds no message of the user's"));
        }
        if let Some(title) = discovery::title_of(&source, &self.env) {
            importer.set_title(&title);
        }
        importer.finish(source.cwd.as_deref().filter(|cwd| Path::new(cwd) != self.env.project()));
        stage(&mut importer, &secrets, &mut staging)?;
        staging.commit(&log)?;
        let count = biu_events::Count::new(importer.messages(), "message", "messages");
        Ok(CommandOutput::text(format!(
            "Imported {count} from {}. /undo covers only what biu changes from here on.\n{resume}",
            source.format
        )))
    }

    fn importer_for(&self, source: &Source, id: &SessionId, log: &Path) -> io::Result<Importer> {
        let is_child = |other: LogFile| other.parent.is_some_and(|parent| parent.id == *id);
        let is_beside = log.parent() == source.path.parent();
        if is_beside && self.env.sessions().logs(None).into_iter().flatten().any(is_child) {
            return Ok(Importer::line_by_line(source.started));
        }
        let mut tree = Tree::default();
        let mut lines = Lines::open(&source.path, source.bytes)?;
        while source.format.has_branches() && lines.advance()? {
            tree.add(lines.text(), lines.number);
            if tree.is_too_large() {
                return Err(too_many_entries(lines.number));
            }
        }
        Ok(Importer::new(source.format, tree, header(id, &self.env), source.started))
    }
}

fn stage(importer: &mut Importer, secrets: &KnownSecrets, staging: &mut Staging) -> io::Result<()> {
    let made = importer.drain();
    for contents in made.blobs {
        staging.own_blobs().put(&contents)?;
    }
    for mut record in made.records {
        secrets.mask_event(&mut record.event);
        staging.append(&record)?;
    }
    Ok(())
}

fn too_many_entries(line: u64) -> io::Error {
    io::Error::other(format!(
        "at line {line} it has more than {MAX_ENTRIES} entries, which is the limit"
    ))
}

fn first_prompt(source: &Source, env: &Environment) -> Option<String> {
    let mut importer =
        Importer::new(source.format, Tree::default(), Event::RecordOmitted, source.started);
    let (first_part, _) = discovery::parts_of(source, env, &mut Vec::new()).into_iter().next()?;
    let mut lines = Lines::open(&first_part, MAX_PEEKED_BYTES).ok()?;
    while lines.advance().ok()? {
        importer.take(&lines.parsed().unwrap_or_default(), lines.number);
        for record in importer.drain().records {
            if let Event::UserMessage { content, typed, .. } = record.event {
                return Some(typed.unwrap_or(content));
            }
        }
    }
    // A large image can hide the prompt.
    (source.bytes > MAX_PEEKED_BYTES).then(String::new)
}

/// The lines of a file that were skipped.
#[derive(Default)]
struct Damage {
    first_lines: Vec<String>,
    count: usize,
}

impl Damage {
    fn add(&mut self, line: u64) {
        self.count += 1;
        if self.count <= MAX_NAMED_LINES {
            self.first_lines.push(format!("line {line}"));
        }
    }

    fn notice(&self, path: &Path) -> Option<String> {
        let more = match self.count {
            0 => return None,
            1..=MAX_NAMED_LINES => String::new(),
            count => format!(" and {} more", count - MAX_NAMED_LINES),
        };
        let (lines, limit) = (self.first_lines.join(", "), MAX_LINE_BYTES >> 20);
        Some(format!(
            "{}: skipped what is damaged or longer than {limit} MiB: {lines}{more}",
            path.display()
        ))
    }
}
