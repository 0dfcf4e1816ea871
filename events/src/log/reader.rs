//! Reads the records of one log, and skips what is damaged.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use serde::Deserialize;

use super::seek::seek_near;
use super::unlabelled::Labeller;
use super::{FORMAT, LogError, MAX_LINE_BYTES, newer};
use crate::{Event, Record, Seq};

/// More than this many warnings about one file would bury the first.
const MAX_WARNINGS: usize = 20;

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a record")]
pub enum Entry {
    Record(Record),
    /// Something was skipped. The text says what, and where.
    Warning(String),
}

/// One record as it is stored, with only its number and its type parsed.
pub(super) struct StoredLine<'a> {
    pub(super) seq: Seq,
    pub(super) kind: String,
    pub(super) text: &'a [u8],
}

/// Reads one log a line at a time, past any damage.
pub struct LogReader<R> {
    path: PathBuf,
    input: R,
    line: Vec<u8>,
    line_number: usize,
    /// The entries that have been parsed, and not yet returned.
    ready: VecDeque<Entry>,
    warnings: usize,
    unknown_types: HashSet<String>,
    labeller: Labeller,
    /// If there are any, a line is parsed only if it has one of these texts.
    wanted: Vec<Finder<'static>>,
}

impl LogReader<BufReader<File>> {
    pub fn open(path: &Path) -> Result<Self, LogError> {
        let file = File::open(path).map_err(|cause| LogError::Read { path: path.into(), cause })?;
        Ok(Self::new(path, BufReader::with_capacity(16 << 10, file)))
    }

    /// Opens a log at or shortly before the record `from`. The line numbers in the reader's
    /// warnings are then wrong.
    pub(super) fn open_near(path: &Path, from: Seq) -> Result<Self, LogError> {
        let mut reader = Self::open(path)?;
        let sought = seek_near(&mut reader.input, from);
        sought.map_err(|cause| LogError::Read { path: path.into(), cause })?;
        Ok(reader)
    }
}

impl<R: BufRead> LogReader<R> {
    /// Creates a reader of `input`. `path` is used only in messages.
    pub fn new(path: &Path, input: R) -> Self {
        Self {
            path: path.into(),
            input,
            line: Vec::new(),
            line_number: 0,
            ready: VecDeque::new(),
            warnings: 0,
            unknown_types: HashSet::new(),
            labeller: Labeller::default(),
            wanted: Vec::new(),
        }
    }

    /// Skips the lines that have none of `texts`, such as the names of some types. That takes a fraction
    /// of the time that parsing them would.
    pub fn only_lines_with(mut self, texts: &[&str]) -> Self {
        self.wanted = texts.iter().map(|text| Finder::new(text).into_owned()).collect();
        self
    }

    /// Returns the next whole record as it is stored.
    pub(super) fn next_stored(&mut self) -> Result<Option<StoredLine<'_>>, LogError> {
        while self.read_line().map_err(|cause| LogError::Read { path: self.path.clone(), cause })? {
            self.check_format()?;
            if let Ok(Tag { name, seq: Some(seq) }) =
                serde_json::from_slice(split_damage(&self.line).1)
            {
                return Ok(Some(StoredLine { seq, kind: name, text: split_damage(&self.line).1 }));
            }
        }
        Ok(None)
    }

    /// Reads the next line into `self.line`, cut to `MAX_LINE_BYTES`. Returns false at the end of
    /// the input.
    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.line_number += 1;
        let limit = MAX_LINE_BYTES as u64;
        let length = (&mut self.input).take(limit).read_until(b'\n', &mut self.line)?;
        if length == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
            self.line.push(b'\n');
        }
        Ok(length > 0)
    }

    /// Fails if the line is the first of a log in another format.
    fn check_format(&self) -> Result<(), LogError> {
        if self.line_number > 1 {
            return Ok(());
        }
        let (_, text) = split_damage(&self.line);
        if let Ok(Header { format: found }) = serde_json::from_slice(text)
            && found > FORMAT
        {
            return Err(LogError::NewerFormat { path: self.path.clone(), found });
        }
        if let Ok(Tag { seq: None, .. }) = serde_json::from_slice(text) {
            return Err(LogError::NotImported { path: self.path.clone() });
        }
        Ok(())
    }

    fn parse_line(&mut self) -> Result<(), LogError> {
        self.check_format()?;
        if !self.wanted.is_empty()
            && !self.wanted.iter().any(|text| text.find(&self.line).is_some())
        {
            return Ok(());
        }
        let (zeros, text) = split_damage(&self.line);
        let is_torn_tail = !self.line.ends_with(b"\n");
        let parsed = serde_json::from_slice::<Record>(text);
        match parsed.or_else(|error| newer::read_with_stand_ins(text).ok_or(error)) {
            Ok(record) => {
                if matches!(record.event, Event::Unknown)
                    && let Ok(Tag { name, .. }) = serde_json::from_slice(text)
                    && self.unknown_types.insert(name.clone())
                {
                    self.warn(&format!("has the unknown type {name:?}; a newer biu can use it"));
                }
                if zeros > 0 {
                    self.warn("starts with damage; the rest was loaded");
                }
                self.ready.push_back(Entry::Record(record));
            }
            Err(_) if is_torn_tail || (text.is_empty() && zeros == 0) => {}
            Err(_) if serde_json::from_slice::<Tag>(text).is_ok() => {
                self.warn("is damaged, or from a newer biu, and was skipped");
            }
            Err(_) => self.warn("is damaged and was skipped"),
        }
        Ok(())
    }

    fn warn(&mut self, problem: &str) {
        self.warnings += 1;
        let (path, line) = (self.path.display(), self.line_number);
        let warning = match self.warnings {
            ..MAX_WARNINGS => format!("{path}: line {line} {problem}"),
            MAX_WARNINGS => format!("{path}: line {line} {problem}. Later ones are not listed"),
            _ => return,
        };
        self.ready.push_back(Entry::Warning(warning));
    }
}

/// The one field of the first line that every format has.
#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// The type and the number of a record, which can be read without knowing that type.
#[derive(Deserialize)]
struct Tag {
    #[serde(rename = "type")]
    name: String,
    seq: Option<Seq>,
}

/// After a power cut, a file system may show lost records as zeros in front of a whole one.
/// Returns how many bytes those are, and the rest.
fn split_damage(line: &[u8]) -> (usize, &[u8]) {
    let zeros = memchr::memrchr(0, line).map_or(0, |last| last + 1);
    let text = &line[zeros..];
    (zeros, text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii())
}

impl<R: BufRead> Iterator for LogReader<R> {
    type Item = Result<Entry, LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let parsed = match self.read_line() {
                Ok(true) => self.parse_line(),
                Ok(false) => break,
                Err(cause) => Err(LogError::Read { path: self.path.clone(), cause }),
            };
            if let Err(error) = parsed {
                return Some(Err(error));
            }
        }
        let mut entry = self.ready.pop_front()?;
        if let Entry::Record(record) = &mut entry {
            self.labeller.complete(&mut record.event);
        }
        Some(Ok(entry))
    }
}
