//! Reads a whole conversation. Each resume starts a new log that names its parent, so a
//! conversation is a chain of logs.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::{Entry, LogError, LogFile, LogReader, SessionStore};
use crate::{Record, Seq, SessionId};

/// A log and its ancestors, which together are one conversation.
#[derive(Debug, Clone, Default)]
pub struct Chain {
    /// The logs, oldest first.
    links: Vec<Link>,
    warnings: Vec<String>,
}

/// One log of a chain.
#[derive(Debug, Clone)]
struct Link {
    path: PathBuf,
    /// The last record that belongs to the chain, or `None` if the whole file does.
    last: Option<Seq>,
}

impl Chain {
    /// Follows the parents of the log at `tip`, reading only the first line of each.
    pub fn ending_at(tip: &Path, store: &SessionStore) -> Result<Self, LogError> {
        let mut chain = Self::default();
        let mut seen = HashSet::new();
        let mut path = tip.to_owned();
        let mut last = None;
        loop {
            let parent = LogFile::open(&path)?.parent;
            chain.links.push(Link { path: path.clone(), last });
            let Some(parent) = parent else { break };
            let found = store.find_near(&parent.id, &path);
            seen.insert(path);
            match found.filter(|path| !seen.contains(path)) {
                Some(found) => {
                    path = found;
                    last = Some(parent.seq);
                }
                None => {
                    let id = parent.id;
                    chain.warnings.push(format!(
                        "the earlier log {id} of this conversation is missing; going on without it"
                    ));
                    break;
                }
            }
        }
        chain.links.reverse();
        Ok(chain)
    }

    /// Returns the path of the newest log.
    pub fn tip(&self) -> Option<&Path> {
        self.links.last().map(|link| link.path.as_path())
    }

    pub fn tip_id(&self) -> Option<SessionId> {
        self.tip().map(super::file::id_of)
    }

    /// Returns the paths of the logs, oldest first.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|link| link.path.as_path())
    }

    /// Returns whether a live process is still writing the last log.
    pub fn is_running(&self) -> bool {
        self.tip().is_some_and(super::file::is_locked)
    }

    /// Leaves out all records after `last`, and the logs that hold no others.
    pub fn cut_after(&mut self, last: Seq) {
        if let Some(index) = self.links.iter().position(|link| link.last >= Some(last)) {
            self.links.truncate(index + 1);
        }
        for link in &mut self.links {
            link.last = Some(link.last.map_or(last, |own| own.min(last)));
        }
    }

    /// Adds the log that goes on from this chain.
    pub fn push(&mut self, path: PathBuf) {
        self.links.push(Link { path, last: None });
    }

    /// Passes each record to `apply`, and returns the warnings.
    pub fn fold(&self, mut apply: impl FnMut(&Record)) -> Result<Vec<String>, LogError> {
        let mut warnings = Vec::new();
        for entry in self.entries() {
            match entry? {
                Entry::Record(record) => apply(&record),
                Entry::Warning(warning) => warnings.push(warning),
            }
        }
        Ok(warnings)
    }

    /// Passes the type and the line of each record, as they are stored, to `take`.
    pub fn each_line<E: From<LogError>>(
        &self,
        mut take: impl FnMut(&str, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for link in &self.links {
            let mut reader = LogReader::open(&link.path)?;
            while let Some(line) = reader.next_stored()?
                && link.last.is_none_or(|last| line.seq <= last)
            {
                take(&line.kind, line.text)?;
            }
        }
        Ok(())
    }

    /// Returns every record in order, with a warning before each gap in the numbers. Only one line
    /// is in memory at a time.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, LogError>> + Send + use<> {
        let mut expected = Seq::FIRST;
        let mut follows_warning = false;
        self.entries_from(Seq::FIRST).flat_map(move |entry| {
            let mut gap_warning = None;
            if let Some(seq) = seq_of(&entry) {
                // The warning about a skipped line already accounts for one missing record.
                let highest_without_gap = if follows_warning { expected.next() } else { expected };
                if seq > highest_without_gap {
                    let last_missing = seq.previous();
                    gap_warning = Some(Ok(Entry::Warning(format!(
                        "records {expected} to {last_missing} of this conversation are missing"
                    ))));
                }
                expected = seq.next();
                follows_warning = false;
            } else {
                follows_warning = true;
            }
            gap_warning.into_iter().chain([entry])
        })
    }

    /// Returns the records whose lines have one of `texts`, as [`LogReader::only_lines_with`] does.
    pub fn entries_with<'a>(
        &'a self,
        texts: &'a [&str],
    ) -> impl Iterator<Item = Result<Entry, LogError>> + 'a {
        self.links.iter().flat_map(move |link| {
            link.clone()
                .entries(LogReader::open(&link.path).map(|reader| reader.only_lines_with(texts)))
        })
    }

    /// Works like [`Self::entries`], but skips the records before `from` and does not warn of gaps.
    pub fn entries_from(
        &self,
        from: Seq,
    ) -> impl Iterator<Item = Result<Entry, LogError>> + Send + use<> {
        let Self { mut links, warnings } = self.clone();
        links.retain(|link| link.last.is_none_or(|last| last >= from));
        let warnings = warnings.into_iter().map(|warning| Ok(Entry::Warning(warning)));
        let is_early = move |entry: &_| seq_of(entry).is_some_and(|seq| seq < from);
        warnings
            .chain(links.into_iter().flat_map(move |link| link.entries_from(from)))
            .filter(move |e| !is_early(e))
    }
}

impl Link {
    /// Returns this log's entries. They may start with a few records before `from`.
    fn entries_from(self, from: Seq) -> impl Iterator<Item = Result<Entry, LogError>> {
        let opened = if from > Seq::FIRST {
            LogReader::open_near(&self.path, from)
        } else {
            LogReader::open(&self.path)
        };
        self.entries(opened)
    }

    /// Returns the entries of an opened log, as far as they belong to the chain.
    fn entries(
        self,
        opened: Result<LogReader<BufReader<File>>, LogError>,
    ) -> impl Iterator<Item = Result<Entry, LogError>> {
        let (reader, failure) = match opened {
            Ok(reader) => (Some(reader), None),
            Err(error) => (None, Some(Err(error))),
        };
        let is_past = move |entry: &_| self.last.is_some_and(|last| seq_of(entry) > Some(last));
        reader.into_iter().flatten().take_while(move |entry| !is_past(entry)).chain(failure)
    }
}

fn seq_of(entry: &Result<Entry, LogError>) -> Option<Seq> {
    match entry {
        Ok(Entry::Record(record)) => Some(record.seq),
        _ => None,
    }
}
