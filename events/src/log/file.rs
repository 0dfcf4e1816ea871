//! Reads facts about a log from its start and its end, so that a list never reads a whole log.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Entry, LogError, LogReader};
use crate::{Alias, DecidedBy, Event, FilePath, Parent, Record, SessionId};

/// How much of a log's end is read first. Nearly every log ends in a record that has its title.
const SHORT_TAIL_BYTES: u64 = 2 << 10;
/// How much of a log's end is searched for the title if the short tail does not have it.
const LONG_TAIL_BYTES: u64 = 256 << 10;
const MAX_RECORDS_BEFORE_PROMPT: usize = 1000;

/// One log on the disk, with its metadata and the fields of its header.
#[derive(Debug, Clone)]
pub struct LogFile {
    pub id: SessionId,
    pub path: PathBuf,
    pub written: Timestamp,
    pub bytes: u64,
    /// The folder in which the session started. It is `None` if the header is missing or damaged.
    pub cwd: Option<FilePath>,
    pub parent: Option<Parent>,
    pub is_branch: bool,
    pub alias: Option<Alias>,
    /// The log is unnumbered, so its records cannot be read until it has been imported.
    pub needs_import: bool,
    /// The title in the header, which comes from the parent log.
    inherited_title: Option<String>,
}

impl LogFile {
    pub fn open(path: &Path) -> Result<Self, LogError> {
        let metadata =
            path.metadata().map_err(|cause| LogError::Read { path: path.into(), cause })?;
        let written = metadata.modified().ok().and_then(|time| time.try_into().ok());
        let mut reader = LogReader::open(path)?;
        let first = reader.find(|entry| !matches!(entry, Ok(Entry::Warning(_))));
        let needs_import = matches!(first, Some(Err(LogError::NotImported { .. })));
        let first = if needs_import { None } else { first.transpose()? };
        let mut log = Self {
            id: id_of(path),
            path: path.into(),
            written: written.unwrap_or_default(),
            bytes: metadata.len(),
            cwd: None,
            parent: None,
            is_branch: false,
            alias: None,
            needs_import,
            inherited_title: None,
        };
        if let Some(Entry::Record(Record { event, .. })) = first
            && let Event::SessionStarted { cwd, parent, branch, title, alias, .. } = event
        {
            log.cwd = Some(cwd);
            log.parent = parent;
            log.alias = alias;
            log.is_branch = branch;
            log.inherited_title = title;
        }
        Ok(log)
    }

    pub fn is_running(&self) -> bool {
        is_locked(&self.path)
    }

    /// Returns the log that this one continues and so supersedes. A branch supersedes none.
    pub fn succeeds(&self) -> Option<&SessionId> {
        if self.is_branch {
            return None;
        }
        self.parent.as_ref().map(|parent| &parent.id)
    }

    /// Returns whether the log ends with a prompt or a question that has no answer.
    pub fn is_waiting(&self) -> bool {
        let kinds = ["permission_requested", "permission_decided", "question_", "turn_ended"];
        let mut is_waiting = false;
        for record in last_records(&self.path, LONG_TAIL_BYTES, &kinds) {
            match record.event {
                Event::PermissionRequested(_) | Event::QuestionAsked(_) => is_waiting = true,
                // The gate decides other calls while a prompt is open.
                Event::PermissionDecided {
                    by: DecidedBy::Answer | DecidedBy::Interrupt, ..
                }
                | Event::QuestionAnswered { .. }
                | Event::TurnEnded { .. } => is_waiting = false,
                _ => {}
            }
        }
        is_waiting
    }

    pub fn has_released_alias(&self) -> bool {
        let ending = last_records(&self.path, SHORT_TAIL_BYTES, &["alias_released"]);
        ending.iter().any(|record| record.event == Event::AliasReleased)
    }

    pub fn first_prompt(&self) -> Option<String> {
        let mut entries = LogReader::open(&self.path).ok()?.take(MAX_RECORDS_BEFORE_PROMPT);
        entries.find_map(|entry| match entry {
            Ok(Entry::Record(Record {
                event: Event::UserMessage { content, typed, .. }, ..
            })) => Some(typed.unwrap_or(content)),
            _ => None,
        })
    }

    pub fn title(&self) -> Option<String> {
        for reach in [SHORT_TAIL_BYTES, LONG_TAIL_BYTES] {
            let ending = last_records(&self.path, reach, &["session_renamed", "turn_ended"]);
            for record in ending.into_iter().rev() {
                if let Event::SessionRenamed { title } | Event::TurnEnded { title, .. } =
                    record.event
                {
                    return title;
                }
            }
        }
        self.inherited_title.clone()
    }
}

/// Returns the records of the types `kinds` within `reach` bytes of a log's end. It looks for the
/// types' names anywhere in a line, so other records may be among them.
fn last_records(path: &Path, reach: u64, kinds: &[&str]) -> Vec<Record> {
    let tail = last_bytes(path, reach).unwrap_or_default();
    let is_wanted = |line: &&[u8]| {
        kinds.iter().any(|kind| memchr::memmem::find(line, kind.as_bytes()).is_some())
    };
    let lines: Vec<_> = tail.split_inclusive(|&byte| byte == b'\n').filter(is_wanted).collect();
    let lines = lines.concat();
    let records = LogReader::new(path, &lines[..]).filter_map(|entry| match entry {
        Ok(Entry::Record(record)) => Some(record),
        _ => None,
    });
    records.collect()
}

fn last_bytes(path: &Path, count: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(count) as usize];
    file.read_exact_at(&mut bytes, length.saturating_sub(count))?;
    Ok(bytes)
}

pub(super) fn id_of(path: &Path) -> SessionId {
    SessionId::new(path.file_stem().unwrap_or_default().to_string_lossy())
}

/// Returns whether a process holds the writer's lock on this log.
pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
