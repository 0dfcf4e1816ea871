//! Opens a transcript, and reads its lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use biu_replay::import::{Format, time_of};
use jiff::Timestamp;
use serde_json::Value;

/// A longer line is skipped. That bounds the memory, and leaves room for the largest images.
pub(super) const MAX_LINE_BYTES: usize = 32 << 20;
/// A transcript's first lines show what it is, unless they are damaged or only keep the books.
const MAX_OPENING_LINES: u64 = 50;
const MAX_OPENING_BYTES: u64 = 2 * MAX_LINE_BYTES as u64;
/// The newest version of pi's format that biu knows.
const PI_VERSION: u64 = 3;

/// What the start of a transcript says of it.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) format: Format,
    /// The line that has shown the format, which is the header if there is one.
    pub(super) first: Value,
    pub(super) cwd: Option<String>,
    pub(super) started: Timestamp,
    pub(super) written: Timestamp,
    pub(super) bytes: u64,
}

impl Source {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let written: Timestamp = metadata.modified()?.try_into().unwrap_or_default();
        let (mut found, mut cwd, mut started) = (None, None, None);
        let mut lines = Lines::open(path, MAX_OPENING_BYTES)?;
        while lines.advance()? && lines.number <= MAX_OPENING_LINES {
            let line = lines.parsed().unwrap_or_default();
            if line["seq"].is_u64() && line["ts"].is_string() {
                return Err(io::Error::other(
                    "it is one of biu's own logs. To move one, export it with --format bundle",
                ));
            }
            cwd =
                cwd.or(line["cwd"].as_str().or(line["payload"]["cwd"].as_str()).map(str::to_owned));
            started = started.or(time_of(&line));
            found = found.or(Format::of(&line).map(|format| (format, line)));
            if found.is_some() && cwd.is_some() {
                break;
            }
        }
        let (format, first) = found.ok_or_else(|| {
            io::Error::other("it is no bundle, and no transcript of Claude Code, Codex or pi")
        })?;
        if let Some(version) =
            first["version"].as_u64().filter(|&it| format == Format::Pi && it > PI_VERSION)
        {
            let problem = format!(
                "line 1 says that it has pi's format {version}, and this biu reads up to {PI_VERSION}"
            );
            return Err(io::Error::other(problem));
        }
        let started = started.unwrap_or(written);
        Ok(Self { path: path.into(), format, first, cwd, started, written, bytes: metadata.len() })
    }
}

/// The lines of one file, one at a time.
pub(super) struct Lines {
    input: Box<dyn BufRead>,
    line: Vec<u8>,
    pub(super) number: u64,
}

impl Lines {
    /// Opens the first `limit` bytes of a file's text. Codex compresses its older transcripts.
    pub(super) fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let file = File::open(path)?;
        let input: Box<dyn BufRead> = if path.extension().is_some_and(|it| it == "zst") {
            Box::new(BufReader::new(zstd::Decoder::new(file)?.take(limit)))
        } else {
            Box::new(BufReader::new(file.take(limit)))
        };
        Ok(Self { input, line: Vec::new(), number: 0 })
    }

    /// Goes to the next line. Returns false at the end.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.number += 1;
        let at_line = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("line {}: {cause}", self.number))
        };
        let length = (&mut self.input)
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut self.line)
            .map_err(at_line)?;
        if length == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n').map_err(at_line)?;
        }
        Ok(length > 0)
    }

    pub(super) fn text(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    /// Returns the line as an object, or `None` if it is none.
    pub(super) fn parsed(&self) -> Option<Value> {
        let parsed = serde_json::from_slice(self.text())
            .or_else(|_| serde_json::from_str(&mended(self.text())));
        parsed.ok().filter(Value::is_object)
    }
}

/// Replaces what is no Unicode. JavaScript writes half a surrogate pair where it has cut a text inside an emoji.
fn mended(line: &[u8]) -> String {
    static ESCAPE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\\\")
            .expect("the pattern is valid")
    });
    let replace = |found: &regex::Captures| {
        if found.get(1).is_some() { "\u{fffd}" } else { &found[0] }.to_owned()
    };
    ESCAPE.replace_all(&String::from_utf8_lossy(line), replace).into_owned()
}
