//! `biu sessions import`, with its list of this project's transcripts.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use biu_engine::{Archive, FoundTranscript, OutputError};
use biu_events::{CommandOutput, Refusal, RefusalKind};
use biu_headless::notice;

use crate::output::print;
use crate::setup::ask_until;

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Transcripts, bundles, or the id of a session from before a rename; without any, pick from a list
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take all that the list has
    #[arg(long, conflicts_with = "files")]
    all: bool,
    /// Apply a bundle although its commit is not checked out
    #[arg(long)]
    force: bool,
}

impl Import {
    pub(crate) fn run(
        &self,
        archive: &mut Archive,
        out: &mut dyn Write,
    ) -> Result<(), OutputError> {
        let files = if self.files.is_empty() {
            self.pick(&archive.transcripts(), out)?
        } else {
            self.files.clone()
        };
        let mut failures = Vec::new();
        for file in &files {
            match archive.import(file, self.force) {
                Ok(output) => print(&output, out)?,
                Err(refusal) if files.len() == 1 => return Err(refusal.into()),
                Err(refusal) => failures.push(refusal),
            }
        }
        if failures.is_empty() {
            return Ok(());
        }
        for failure in &failures {
            notice(&failure.to_string());
        }
        let message = format!("{} of {} were not imported.", failures.len(), files.len());
        Err(Refusal::new(RefusalKind::Storage, message).into())
    }

    /// Returns the chosen transcripts, oldest first, so that `--continue` then takes the newest.
    fn pick(
        &self,
        found: &[FoundTranscript],
        out: &mut dyn Write,
    ) -> Result<Vec<PathBuf>, OutputError> {
        if found.is_empty() {
            notice(
                "Claude Code, Codex and pi have no conversation in this folder. Name a file to import it",
            );
            return Ok(Vec::new());
        }
        let mut chosen: Vec<usize> = (1..=found.len()).collect();
        if !self.all {
            let can_ask = io::stdin().is_terminal() && io::stdout().is_terminal();
            print(&table(found, can_ask), out)?;
            out.flush()?;
            if !can_ask {
                notice("name one of these files to import it, or add --all");
                return Ok(Vec::new());
            }
            let question = "Import which? Numbers, `all`, or Enter for none:";
            chosen = ask_until(question, |answer| numbers_in(answer, found.len()))?;
            chosen.sort();
        }
        Ok(chosen.iter().rev().map(|number| found[number - 1].path.clone()).collect())
    }
}

fn table(found: &[FoundTranscript], is_numbered: bool) -> CommandOutput {
    let mut rows = Vec::new();
    for (transcript, number) in found.iter().zip(1..) {
        let mut row = transcript.cells.clone();
        if let Some(label) = row.last_mut().filter(|_| transcript.is_imported) {
            label.push_str(" (imported)");
        }
        if is_numbered {
            row.insert(0, format!("{number}."));
        } else {
            row.push(transcript.path.display().to_string());
        }
        rows.push(row);
    }
    CommandOutput::table(rows)
}

fn numbers_in(answer: &str, count: usize) -> Option<Vec<usize>> {
    if answer.eq_ignore_ascii_case("all") {
        return Some((1..=count).collect());
    }
    let words = answer.split([' ', ',']).filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok().filter(|number| (1..=count).contains(number))).collect()
}
