//! What was typed in this project before. The file is read only when it is first wanted.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How far back from the file's end it is read.
const REACH: u64 = 4 << 20;
/// A longer message is in the session's log, and would push all others out of reach.
const MAX_STORED_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Line {
    project: String,
    text: String,
}

pub(crate) struct History {
    file: PathBuf,
    project: String,
    /// False under `--no-log`.
    is_written: bool,
    /// Oldest first, and each text once.
    entries: Vec<String>,
    is_loaded: bool,
    /// How many entries back the draft is, and what had been typed before that.
    browsing: Option<(usize, String)>,
}

impl History {
    pub(crate) fn new(file: PathBuf, project: String, is_written: bool) -> Self {
        Self { file, project, is_written, entries: Vec::new(), is_loaded: false, browsing: None }
    }

    pub(crate) fn add(&mut self, text: &str) -> io::Result<()> {
        self.browsing = None;
        self.entries.retain(|earlier| earlier != text);
        self.entries.push(text.to_owned());
        if !self.is_written || text.len() > MAX_STORED_BYTES {
            return Ok(());
        }
        let line =
            serde_json::to_string(&Line { project: self.project.clone(), text: text.to_owned() })?;
        self.file.parent().map_or(Ok(()), biu_events::create_private_dir)?;
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.file)?;
        file.write_all(format!("{line}\n").as_bytes())
    }

    pub(crate) fn newest_first(&mut self) -> impl Iterator<Item = &String> {
        if !std::mem::replace(&mut self.is_loaded, true) {
            let (mut seen, mut all) =
                (std::collections::HashSet::new(), self.stored().unwrap_or_default());
            all.append(&mut self.entries);
            self.entries = all.into_iter().rev().filter(|text| seen.insert(text.clone())).collect();
            self.entries.reverse();
        }
        self.entries.iter().rev()
    }

    /// `draft` comes back when the user has gone forward past the newest entry.
    pub(crate) fn older(&mut self, draft: String) -> Option<String> {
        let back = self.browsing.as_ref().map_or(0, |(back, _)| back + 1);
        let entry = self.newest_first().nth(back)?.clone();
        self.browsing.get_or_insert((back, draft)).0 = back;
        Some(entry)
    }

    pub(crate) fn newer(&mut self) -> Option<String> {
        let (back, draft) = self.browsing.take()?;
        let Some(back) = back.checked_sub(1) else { return Some(draft) };
        self.browsing = Some((back, draft));
        self.newest_first().nth(back).cloned()
    }

    fn stored(&self) -> io::Result<Vec<String>> {
        let mut file = File::open(&self.file)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(REACH)))?;
        let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
        let lines = lines.filter_map(|line| serde_json::from_slice::<Line>(&line).ok());
        Ok(lines.filter(|line| line.project == self.project).map(|line| line.text).collect())
    }
}
