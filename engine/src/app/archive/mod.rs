//! Reads and cleans up what earlier sessions have left: their logs, their blobs and the ledger of
//! their costs. It needs no running session.

mod blame;
mod bundle;
mod cleanup;
mod export;
pub(crate) mod import;
mod listing;
mod moved;
mod purge;
mod tree;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use biu_events::{CommandOutput, Event, LogError, Refusal, RefusalKind, SessionId, SessionInfo};
use biu_replay::ExportOptions;
use biu_replay::masking::KnownSecrets;
pub use blame::{Blamed, BlamedLine, BlamedPrompt};
pub(crate) use export::export_to_file;
pub(crate) use listing::row;

use crate::journal::listing::conversations;
use crate::journal::{SessionScope, state_of};
use crate::providers::ModelRequest;
use crate::session::SessionOptions;
use crate::session::ledger::{Ledger, UsageQuery, UsageRow, usage_table};
use crate::system::Environment;

/// The stored sessions of this user. Every method blocks while it reads or writes files.
pub struct Archive {
    env: Environment,
    notices: Vec<String>,
}

/// The reason why a log or an export was not written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot write the output: {0}")]
    Write(#[from] io::Error),
}

impl From<LogError> for OutputError {
    fn from(error: LogError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<OutputError> for Refusal {
    fn from(error: OutputError) -> Self {
        match error {
            OutputError::Refused(refusal) => refusal,
            OutputError::Write(_) => Self::new(RefusalKind::Storage, error),
        }
    }
}

impl Archive {
    pub fn new(env: Environment) -> Self {
        Self { env, notices: Vec::new() }
    }

    /// Returns the notices since the last call, such as that a damaged line was skipped.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Returns the conversations, newest first. It reads only the ends of their logs.
    pub fn conversations(&mut self, scope: SessionScope) -> Vec<SessionInfo> {
        let (conversations, problems) = conversations(&self.env, scope);
        self.notices.extend(problems);
        conversations
    }

    /// Writes the records of the chain that ends in `id`, as they are stored.
    pub fn show(&self, id: &SessionId, out: &mut dyn Write) -> Result<(), OutputError> {
        let write =
            |_: &str, line: &[u8]| Ok(out.write_all(line).and_then(|()| out.write_all(b"\n"))?);
        self.env.sessions().chain(id)?.each_line(write)
    }

    pub fn export(
        &mut self,
        id: &SessionId,
        options: ExportOptions,
        out: &mut dyn Write,
    ) -> Result<(), OutputError> {
        let chain = self.env.sessions().chain(id)?;
        self.notices.extend(export::export(&chain, options, &self.secrets(), out)?);
        Ok(())
    }

    pub fn export_to_file(
        &mut self,
        id: &SessionId,
        options: ExportOptions,
        path: &Path,
    ) -> Result<(), Refusal> {
        let chain = self.env.sessions().chain(id)?;
        self.notices.extend(export_to_file(&chain, options, &self.secrets(), path, &self.env)?);
        Ok(())
    }

    fn secrets(&self) -> Arc<KnownSecrets> {
        crate::session::secrets::known_secrets(&self.env, &SessionOptions::default())
    }

    /// Returns the body of the chain's model request `number`, counted from 1, as it was sent.
    pub fn request(&mut self, id: &SessionId, number: usize) -> Result<Vec<u8>, Refusal> {
        let mut chain = self.env.sessions().chain(id)?;
        let mut count = 0;
        let mut found = None;
        chain.fold(|record| {
            if let Event::ModelRequested(settings) = &record.event {
                count += 1;
                if count == number {
                    found = Some((record.seq, record.agent.clone(), settings.clone()));
                }
            }
        })?;
        let (seq, agent, settings) = found.ok_or_else(|| {
            Refusal::new(
                RefusalKind::Stale,
                format!("there is no request {number}: {id} has {count}, counted from 1."),
            )
        })?;
        chain.cut_after(seq);
        let state = state_of(&chain, &mut self.notices)?;
        let context = &state.conversation.of(agent.as_ref()).context;
        Ok(ModelRequest::new(&settings, context, state.root.as_ref(), &self.env.blobs())
            .body()
            .into())
    }

    /// Returns the tokens and the cost for each period and model, newest first.
    pub fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>, Refusal> {
        let rows = Ledger::new(&self.env).by_period(query)?.into_iter();
        Ok(rows.map(|(labels, totals)| UsageRow::new(labels, totals)).collect())
    }

    pub fn usage_table(&self, query: &UsageQuery) -> Result<CommandOutput, Refusal> {
        let rows = Ledger::new(&self.env).by_period(query)?;
        Ok(CommandOutput::table(usage_table(["period", "model"], rows)))
    }
}

pub(crate) fn size_in_words(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{} kB", bytes / 1_000),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
