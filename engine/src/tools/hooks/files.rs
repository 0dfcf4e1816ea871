//! The files that hooks written for Claude Code expect: a transcript in its format, and one for variables. They
//! are made when a hook first needs them, and go with the session.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use biu_events::{AgentId, Entry, Seq};
use biu_replay::hook_transcript_lines;
use tempfile::TempDir;

use crate::journal::Journal;
use crate::system::files::read_small;
use crate::system::lock;

const VARIABLES_FILE: &str = "variables.sh";

#[derive(Default)]
pub(super) struct HookFiles {
    folder: OnceLock<Option<TempDir>>,
    /// The last record that each transcript has been brought up to.
    written: Mutex<HashMap<PathBuf, Seq>>,
    variables: Mutex<String>,
}

impl HookFiles {
    fn path(&self, name: &str) -> Option<PathBuf> {
        let private = Permissions::from_mode(0o700);
        let make =
            || tempfile::Builder::new().prefix("biu-hooks-").permissions(private).tempdir().ok();
        Some(self.folder.get_or_init(make).as_ref()?.path().join(name))
    }

    /// Appends what is new to the transcript of `agent`, and returns its path. It blocks meanwhile.
    pub(super) fn transcript(
        &self,
        journal: &Journal,
        agent: Option<&AgentId>,
    ) -> io::Result<PathBuf> {
        let name = format!(
            "{}{}.jsonl",
            journal.own_id(),
            agent.map(|id| format!("-{id}")).unwrap_or_default()
        );
        let path =
            self.path(&name).ok_or_else(|| io::Error::other("there is no temporary folder"))?;
        let mut written = lock(&self.written);
        let last = written.entry(path.clone()).or_default();
        let mut file = BufWriter::new(File::options().create(true).append(true).open(&path)?);
        for entry in journal.chain().entries_from(last.next()) {
            let Entry::Record(record) = entry.map_err(io::Error::other)? else { continue };
            *last = record.seq;
            if record.agent.as_ref() == agent {
                for line in hook_transcript_lines(&record) {
                    writeln!(file, "{line}")?;
                }
            }
        }
        file.flush()?;
        Ok(path)
    }

    /// Returns the file to which a `SessionStart` hook may append lines such as `export NAME=value`.
    pub(super) fn for_variables(&self) -> Option<PathBuf> {
        self.path(VARIABLES_FILE)
    }

    /// Reads that file. It is not read again later, when a command of the model's may have written it.
    pub(super) fn take_variables(&self) {
        let Some(folder) = self.folder.get().and_then(Option::as_ref) else { return };
        let file = folder.path().join(VARIABLES_FILE);
        if let Some(text) = read_small(&file).filter(|text| !text.trim().is_empty()) {
            *lock(&self.variables) += &format!("{text}\n");
        }
        let _ = std::fs::remove_file(file);
    }

    pub(super) fn variables(&self) -> String {
        lock(&self.variables).clone()
    }
}
