use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::{Entry, LogError, LogReader, SessionStore};
use crate::{Event, FilePath, Parent, Record, Seq, SessionId};

/// A log and its ancestors, which together are one conversation.
#[derive(Debug, Clone, Default)]
pub struct Chain {
    /// Oldest first.
    links: Vec<Link>,
    warnings: Vec<String>,
}

#[derive(Debug, Clone)]
struct Link {
    path: PathBuf,
    /// The last record that belongs to the chain. Absent for the whole file.
    last: Option<Seq>,
}

impl Chain {
    /// Follows the parents of the log at `tip`, reading only the first line of each.
    pub fn ending_at(tip: &Path, store: &SessionStore) -> Result<Self, LogError> {
        let mut chain = Self::default();
        let mut seen = HashSet::new();
        let mut link = Link { path: tip.into(), last: None };
        loop {
            let path = link.path.clone();
            chain.links.push(link);
            let Some(Header { parent: Some(parent), .. }) = Header::read(&path)? else { break };
            let found = store.find_near(&parent.id, &path);
            seen.insert(path);
            match found.filter(|path| !seen.contains(path)) {
                Some(path) => link = Link { path, last: Some(parent.seq) },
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

    pub fn tip(&self) -> Option<&Path> {
        self.links.last().map(|link| link.path.as_path())
    }

    pub fn tip_id(&self) -> Option<SessionId> {
        Some(SessionId::new(self.tip()?.file_stem()?.to_string_lossy()))
    }

    /// Whether a live process is still writing the last log.
    pub fn is_running(&self) -> bool {
        let Some(Ok(file)) = self.tip().map(File::open) else { return false };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Leaves out all records after `last`.
    pub fn cut_after(&mut self, last: Seq) {
        for link in &mut self.links {
            link.last = Some(link.last.map_or(last, |own| own.min(last)));
        }
    }

    /// Adds the log that goes on from this chain.
    pub fn push(&mut self, path: PathBuf) {
        self.links.push(Link { path, last: None });
    }

    /// Every record in order, with one line in memory at a time.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, LogError>> + Send + use<> {
        let (mut expected, mut is_explained) = (Seq::FIRST, false);
        self.entries_from(Seq::FIRST).flat_map(move |entry| {
            // A skipped line accounts for one missing record. More is a loss that nothing has named.
            let gap = seq_of(&entry)
                .filter(|&seq| seq > if is_explained { expected.next() } else { expected });
            let gap = gap.map(|seq| {
                format!("records {expected} to {} of this conversation are missing", seq.previous())
            });
            is_explained = seq_of(&entry).is_none();
            expected = seq_of(&entry).map_or(expected, Seq::next);
            gap.map(|gap| Ok(Entry::Warning(gap))).into_iter().chain([entry])
        })
    }

    /// Like [`Self::entries`], without the records before `from` or warnings of gaps.
    pub fn entries_from(
        &self,
        from: Seq,
    ) -> impl Iterator<Item = Result<Entry, LogError>> + Send + use<> {
        let Self { mut links, warnings } = self.clone();
        links.retain(|link| link.last.is_none_or(|last| last >= from));
        let warnings = warnings.into_iter().map(|warning| Ok(Entry::Warning(warning)));
        let is_early = move |entry: &_| seq_of(entry).is_some_and(|seq| seq < from);
        warnings.chain(links.into_iter().flat_map(Link::entries)).filter(move |e| !is_early(e))
    }
}

impl Link {
    fn entries(self) -> impl Iterator<Item = Result<Entry, LogError>> {
        let (reader, failure) = match LogReader::open(&self.path) {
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

/// What a log's first line says.
pub(super) struct Header {
    pub(super) cwd: FilePath,
    pub(super) parent: Option<Parent>,
}

impl Header {
    /// Absent when the log's first record is something else, or it has none.
    pub(super) fn read(path: &Path) -> Result<Option<Self>, LogError> {
        for entry in LogReader::open(path)? {
            match entry? {
                Entry::Record(Record {
                    event: Event::SessionStarted { cwd, parent, .. }, ..
                }) => {
                    return Ok(Some(Self { cwd, parent }));
                }
                Entry::Record(_) => break,
                Entry::Warning(_) => {}
            }
        }
        Ok(None)
    }
}
