use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{FORMAT, LogError, MAX_LINE_BYTES};
use crate::{Event, Record};

/// More than this many warnings about one file would bury the first.
const MAX_WARNINGS: usize = 20;

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::exhaustive_enums, reason = "a line is a record or it is not")]
pub enum Entry {
    Record(Record),
    /// Something was skipped; says what and where.
    Warning(String),
}

/// Reads one log a line at a time, past any damage.
pub struct LogReader<R> {
    path: PathBuf,
    input: R,
    line: Vec<u8>,
    line_number: usize,
    ready: VecDeque<Entry>,
    warnings: usize,
    unknown_types: HashSet<String>,
}

impl LogReader<BufReader<File>> {
    pub fn open(path: &Path) -> Result<Self, LogError> {
        let file = File::open(path).map_err(|cause| LogError::Read { path: path.into(), cause })?;
        Ok(Self::new(path, BufReader::with_capacity(64 << 10, file)))
    }
}

impl<R: BufRead> LogReader<R> {
    /// `path` is used only in messages.
    pub fn new(path: &Path, input: R) -> Self {
        Self {
            path: path.into(),
            input,
            line: Vec::new(),
            line_number: 0,
            ready: VecDeque::new(),
            warnings: 0,
            unknown_types: HashSet::new(),
        }
    }

    /// Returns false at the end of the input.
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

    fn parse_line(&mut self) -> Result<(), LogError> {
        // After a power cut, a file system may show lost records as zeros in front of a whole one.
        let zeros = memchr::memrchr(0, &self.line).map_or(0, |last| last + 1);
        let text = &self.line[zeros..];
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        if self.line_number == 1
            && let Ok(Header { format: found }) = serde_json::from_slice(text)
            && found > FORMAT
        {
            return Err(LogError::NewerFormat { path: self.path.clone(), found });
        }
        let is_torn_tail = !self.line.ends_with(b"\n");
        match serde_json::from_slice::<Record>(text) {
            Ok(record) => {
                let is_unknown = matches!(record.event, Event::Unknown);
                if let Some(Ok(Tag { name })) = is_unknown.then(|| serde_json::from_slice(text))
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

#[derive(Deserialize)]
struct Tag {
    #[serde(rename = "type")]
    name: String,
}

impl<R: BufRead> Iterator for LogReader<R> {
    type Item = Result<Entry, LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let parsed = match self.read_line() {
                Ok(true) => self.parse_line(),
                Ok(false) => return None,
                Err(cause) => Err(LogError::Read { path: self.path.clone(), cause }),
            };
            if let Err(error) = parsed {
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
