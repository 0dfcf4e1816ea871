//! Writes a conversation's chain of logs out as a document.

use std::fs::OpenOptions;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use biu_events::plumbing::PARTIAL_FILE_PREFIX;
use biu_events::{Chain, Entry, LogError, Refusal, RefusalKind, SessionId};
use biu_replay::{Export, ExportOptions, Overview};

use super::OutputError;
use crate::system::Environment;
use crate::system::paths::real_path;
use biu_replay::masking::KnownSecrets;

/// Writes the document to `out`, and returns the warnings from reading the logs.
pub(super) fn export(
    chain: &Chain,
    options: ExportOptions,
    secrets: &KnownSecrets,
    out: &mut dyn Write,
) -> Result<Vec<String>, OutputError> {
    let mut overview = Overview::new(chain.tip_id().unwrap_or_else(|| SessionId::new("")));
    chain.each_line(|kind, line| {
        overview.count(kind, line);
        Ok::<_, LogError>(())
    })?;
    let warnings = chain.fold(|record| overview.apply(record))?;
    let mut export = Export::begin(overview, options, secrets, out)?;
    for entry in chain.entries() {
        if let Entry::Record(record) = entry? {
            export.apply(&record)?;
        }
    }
    export.finish()?;
    Ok(warnings)
}

pub(crate) fn export_to_file(
    chain: &Chain,
    options: ExportOptions,
    secrets: &KnownSecrets,
    path: &Path,
    env: &Environment,
) -> Result<Vec<String>, Refusal> {
    write_file(path, env, |out| export(chain, options, secrets, out))
}

/// Lets `fill` write a file that only its owner can read. An existing file stays whole until the new one is
/// complete.
pub(super) fn write_file<T>(
    path: &Path,
    env: &Environment,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, OutputError>,
) -> Result<T, Refusal> {
    let write = || {
        let path = env.cwd().join(path);
        let data_dir = real_path(&env.data_dir())?;
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        // A pipe or a device is written to as it is, and a folder is refused.
        if names_folder || path.metadata().is_ok_and(|found| !found.is_file()) {
            return fill(&mut BufWriter::new(OpenOptions::new().write(true).open(path)?));
        }
        let path = real_path(&path)?;
        if path.starts_with(data_dir) {
            return Err(io::Error::other("that is where biu keeps its own files").into());
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().prefix(PARTIAL_FILE_PREFIX).tempfile_in(folder)?;
        let filled = fill(&mut BufWriter::new(file.as_file_mut()))?;
        file.persist(&path).map_err(io::Error::from)?;
        Ok(filled)
    };
    write().map_err(|error| match error {
        OutputError::Write(cause) => Refusal::new(
            RefusalKind::Storage,
            format!("cannot write {}: {cause}. Choose another path.", path.display()),
        ),
        OutputError::Refused(refusal) => refusal,
    })
}
