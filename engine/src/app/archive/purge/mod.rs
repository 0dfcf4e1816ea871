//! Removes one secret from all that biu has stored. This is the only code that rewrites a log.
//!
//! A [`Search`] finds the secret, and says what must change. Each file is then replaced in one step, in an
//! order that keeps every session resumable. After a crash, the same command finishes the work.

mod blobs;
mod files;
mod finder;
mod logs;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use biu_events::{CommandOutput, Count, LogFile, Refusal, RefusalKind};
use blobs::BlobPlan;
use files::FilePlan;
use finder::Finder;
use logs::{LogEditor, LogPlan};

use super::Archive;
use super::cleanup::hold_blobs_alone;
use crate::system::Environment;
use crate::system::atomic_file::remove_partial_files_in;
use crate::system::files::sync_file_system;
use crate::workspace::{forget_scans, forget_store_size};

/// Where the secret is.
struct Search {
    blobs: BlobPlan,
    /// The logs that hold the secret, or name a blob that does.
    logs: BTreeMap<PathBuf, LogPlan>,
    all_logs: Vec<PathBuf>,
    files: FilePlan,
}

impl Archive {
    /// Reports where `secret` is stored. Unless this is a dry run, it removes the secret, and searches
    /// again to show that none is left.
    pub fn purge(&self, secret: &str, is_dry_run: bool) -> Result<CommandOutput, Refusal> {
        let env = &self.env;
        let finder = Finder::new(secret)
            .map_err(|problem| Refusal::new(RefusalKind::Usage, format!("{problem}.")))?;
        let mut _hold = None;
        if !is_dry_run {
            refuse_running_session(env)?;
            let busy =
                "a running session or another purge is using the store. End it, and try again.";
            _hold =
                Some(hold_blobs_alone(&env.blobs())?.ok_or(Refusal::new(RefusalKind::Busy, busy))?);
        }
        let found = Search::run(env, &finder)?;
        let output = found.report(env, &finder, is_dry_run);
        if is_dry_run {
            return Ok(output.with_text("This was a dry run, so nothing was changed."));
        }
        found.remove(env, &finder).map_err(|cause| {
            let message = format!("the purge is unfinished: {cause}. Mend that, and run it again.");
            Refusal::new(RefusalKind::Storage, message)
        })?;
        if found.is_clean() {
            return Ok(output);
        }
        let left = Search::run(env, &finder)?;
        if !left.is_clean() {
            let mut output = output
                .with_text("A second search still finds it in:")
                .with_table(left.places(env, &finder));
            output.failure = Some("the secret is still stored. Run the purge again.".to_owned());
            return Ok(output);
        }
        Ok(output.with_text(format!(
            "A second search of {} found none. If the secret was ever sent to a model, change it.",
            left.extent()
        )))
    }
}

/// A running session has the secret in its memory, and would go on writing to the log that was replaced.
fn refuse_running_session(env: &Environment) -> Result<(), Refusal> {
    for path in env.sessions().every_path()? {
        let log = LogFile::open(&path)?;
        if log.is_running() {
            let message = format!("the session {} is running. End it, and try again.", log.id);
            return Err(Refusal::new(RefusalKind::Busy, message));
        }
    }
    Ok(())
}

impl Search {
    fn run(env: &Environment, finder: &Finder) -> Result<Self, Refusal> {
        let cannot = |path: &Path, cause: io::Error| {
            let path = finder.purged_text(&path.to_string_lossy());
            Refusal::new(
                RefusalKind::Storage,
                format!("cannot purge {path}: {cause}. Nothing more was changed."),
            )
        };
        let data = env.data_dir();
        let blobs = BlobPlan::new(&env.blobs(), finder).map_err(|cause| cannot(&data, cause))?;
        let mut all_logs = env.sessions().every_path()?;
        all_logs.sort();
        let editor = LogEditor::new(finder, &blobs);
        let mut logs = BTreeMap::new();
        for log in &all_logs {
            let plan = editor.plan(log, false).map_err(|cause| cannot(log, cause))?;
            if plan.changes_context
                || !plan.not_undoable.is_empty()
                || !plan.not_mergeable.is_empty()
            {
                logs.insert(log.clone(), plan);
            }
        }
        let files = FilePlan::new(env, &all_logs, finder).map_err(|cause| cannot(&data, cause))?;
        Ok(Self { blobs, logs, all_logs, files })
    }

    fn is_clean(&self) -> bool {
        self.blobs.doomed.is_empty() && self.logs.is_empty() && self.files.files.is_empty()
    }

    fn remove(&self, env: &Environment, finder: &Finder) -> io::Result<()> {
        // An unfinished blob cannot be searched, and nothing needs it.
        for file in &self.blobs.unfinished {
            fs::remove_file(file)?;
        }
        if self.is_clean() {
            return Ok(());
        }
        self.blobs.store_replacements(&env.blobs(), finder)?;
        let editor = LogEditor::new(finder, &self.blobs);
        for log in self.logs_to_rewrite().map_err(io::Error::other)? {
            remove_partial_files_in(log.parent().unwrap_or(&log));
            editor.plan(&log, true)?.apply(&log)?;
        }
        self.files.apply(finder)?;
        // The next scan would otherwise take a deleted copy to be stored, and undo would lose that file.
        forget_scans(env, |_| false)?;
        forget_store_size(env);
        sync_file_system(&env.data_dir())?;
        for file in &self.blobs.doomed {
            fs::remove_file(file)?;
        }
        sync_file_system(&env.data_dir())
    }

    /// Returns the logs whose conversation changes: those with the secret, and all that go on from one.
    /// The later logs of a chain come first, because after a crash only the earlier one's secret shows that
    /// their reasoning is still to be dropped.
    fn logs_to_rewrite(&self) -> Result<Vec<PathBuf>, biu_events::LogError> {
        let mut children = HashMap::<_, Vec<LogFile>>::new();
        let mut pending = Vec::new();
        for path in &self.all_logs {
            let log = LogFile::open(path)?;
            if self.logs.get(path).is_some_and(|plan| plan.changes_context) {
                pending.push(log.clone());
            }
            if let Some(parent) = &log.parent {
                children.entry(parent.id.clone()).or_default().push(log);
            }
        }
        let mut found = BTreeMap::new();
        while let Some(log) = pending.pop() {
            pending.extend(children.remove(&log.id).unwrap_or_default());
            // Records are numbered along a chain, so a later log goes on from a higher number.
            found.insert((log.parent.map(|parent| parent.seq), log.path.clone()), log.path);
        }
        Ok(found.into_values().rev().collect())
    }

    fn extent(&self) -> String {
        let logs = Count::new(self.all_logs.len(), "log", "logs");
        let blobs = Count::new(self.blobs.searched, "blob", "blobs");
        let files = Count::new(self.files.searched, "other file", "other files");
        format!("{logs}, {blobs} and {files}")
    }

    fn places(&self, env: &Environment, finder: &Finder) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        let mut add = |kind: &str, place: String| rows.push(vec![kind.to_owned(), place]);
        for (log, plan) in self.logs.iter().filter(|(_, plan)| !plan.kinds.is_empty()) {
            let kinds: Vec<_> = plan.kinds.iter().map(String::as_str).collect();
            add("log", format!("{}: {}", id_of(log), kinds.join(", ")));
        }
        if !self.blobs.replaced.is_empty() {
            add("blobs", format!("long outputs and uploads: {}", self.blobs.replaced.len()));
        }
        if !self.blobs.lost.is_empty() {
            add("blobs", format!("copies of files, or parts of them: {}", self.blobs.lost.len()));
        }
        for file in &self.files.files {
            let file =
                file.strip_prefix(env.home()).map_or(file.clone(), |it| Path::new("~").join(it));
            add("file", finder.purged_text(&file.to_string_lossy()));
        }
        rows
    }

    fn report(&self, env: &Environment, finder: &Finder, is_dry_run: bool) -> CommandOutput {
        let mut output = if self.is_clean() {
            CommandOutput::text(format!("A search of {} found none.", self.extent()))
        } else {
            let heading =
                if is_dry_run { "The secret is in:" } else { "The secret was removed from:" };
            CommandOutput::text(heading).with_table(self.places(env, finder))
        };
        let mut not_undoable = Vec::new();
        let mut not_mergeable = Vec::new();
        for (log, plan) in &self.logs {
            let row = |path: &String| vec![id_of(log), path.clone()];
            not_undoable.extend(plan.not_undoable.iter().map(row));
            not_mergeable.extend(plan.not_mergeable.difference(&plan.not_undoable).map(row));
        }
        let can = if is_dry_run { "could" } else { "can" };
        if !not_undoable.is_empty() {
            output = output.with_text(format!("Changes to these files {can} no longer be undone:"));
            output = output.with_table(not_undoable);
        }
        if !not_mergeable.is_empty() {
            output = output.with_text(format!(
                "Changes to these files {can} no longer be undone once the file has changed again:"
            ));
            output = output.with_table(not_mergeable);
        }
        for file in &self.files.set_up {
            let file = file.display();
            output = output.with_text(format!(
                "It is also in {file}, which is your set-up and stays as it is."
            ));
        }
        output
    }
}

fn id_of(log: &Path) -> String {
    log.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
