//! The sequence of scans around the commands that tracing cannot follow. While any such command
//! runs, each scan is compared with the one before it, so no change can fall between two commands.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use biu_events::{
    BlobId, ChangeFlags, ChangeOrigin, Event, FileState, LogError, Uncovered, copy_of,
};
use biu_replay::{OpenSnapshot, some_of};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::attribution::{Attribution, Certainty, Verdict, move_sources, uncapture_only_copies};
use super::change_log::{Change, ChangeLog, MAX_NAMED_PATHS};
use super::{Presence, RecordError, Run, note_head};
use crate::system::lock;
use crate::workspace::coverage::{TrackedFiles, is_git_litter};
use crate::workspace::scan::{Difference, Gap, Scan, Scanner};
use crate::workspace::stored::state_found_at;

pub(super) struct Scans {
    /// The scanner, which is created for the first scan.
    scanner: Option<Scanner>,
    /// The runs that have not ended, or whose end no scan has seen yet.
    runs: Vec<Arc<Run>>,
    /// When the latest scan began.
    last_scan: SystemTime,
    /// The gaps that the user has already been warned of.
    told_gaps: BTreeSet<(Gap, PathBuf)>,
    tracked_files: Arc<TrackedFiles>,
    presence: Arc<Presence>,
}

impl Scans {
    pub(super) fn new(tracked_files: Arc<TrackedFiles>, presence: Arc<Presence>) -> Self {
        Self {
            scanner: None,
            runs: Vec::new(),
            last_scan: SystemTime::UNIX_EPOCH,
            told_gaps: BTreeSet::new(),
            tracked_files,
            presence,
        }
    }

    /// Returns whether scans are following any command.
    pub(super) fn is_open(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Takes the scan before `run`, and makes sure that it is on the disk and in the log.
    pub(super) fn begin(
        &mut self,
        run: &Arc<Run>,
        roots: &[PathBuf],
        cancel: &CancellationToken,
        log: &mut ChangeLog,
    ) -> Result<(), RecordError> {
        let scan = match self.compare(roots, log)? {
            Some(scan) => scan,
            None => {
                self.last_scan = SystemTime::now();
                let scan = self.scanner(log).baseline(roots, cancel)?;
                if !cancel.is_cancelled() {
                    self.tell_of(&scan, log)?;
                }
                scan
            }
        };
        let synced = self.scanner(log).sync(&scan);
        if synced.is_ok() {
            self.runs.push(run.clone());
        }
        let logged = self.advance_snapshot(&scan, log).and_then(|()| log.journal.sync());
        if logged.is_err() {
            self.runs.retain(|other| !Arc::ptr_eq(other, run));
        }
        run.started.get_or_init(SystemTime::now);
        synced?;
        Ok(logged?)
    }

    /// Takes the scan after `run`, unless another scan has already seen its end.
    pub(super) fn end(&mut self, run: &Arc<Run>, log: &mut ChangeLog) -> Result<(), LogError> {
        let is_listed = self.runs.iter().any(|other| Arc::ptr_eq(other, run));
        if is_listed { self.catch_up(log) } else { Ok(()) }
    }

    /// Scans, and logs what has changed since the last scan.
    pub(super) fn catch_up(&mut self, log: &mut ChangeLog) -> Result<(), LogError> {
        match self.compare(&[], log)? {
            Some(scan) => self.advance_snapshot(&scan, log),
            None => Ok(()),
        }
    }

    /// Compares the snapshot that a crash left open. `run` stands for the commands of that time.
    pub(super) fn recover(
        &mut self,
        run: Arc<Run>,
        taken: SystemTime,
        log: &mut ChangeLog,
    ) -> Result<(), LogError> {
        self.runs = vec![run];
        self.last_scan = taken;
        let compared = self.catch_up(log);
        self.runs.clear();
        compared
    }

    /// Logs how one path has changed since the last scan, before a change of another kind follows.
    pub(super) fn catch_up_with_path(
        &mut self,
        path: &Path,
        now: &FileState,
        log: &mut ChangeLog,
    ) -> Result<(), LogError> {
        let Some(scanner) = &self.scanner else { return Ok(()) };
        if !self.is_open() {
            return Ok(());
        }
        let logged = log.journal.read(|state| {
            let open = state.open_snapshot.as_ref()?;
            Some((open.manifest, open.known.get(&path.into()).cloned()))
        });
        let Some((manifest, known)) = logged else { return Ok(()) };
        let Some(before) = known.or_else(|| scanner.state_in(manifest, path)) else {
            return Ok(());
        };
        if before == *now || before == FileState::Uncaptured || *now == FileState::Uncaptured {
            return Ok(());
        }
        self.commit_all(vec![Difference::new(path.to_owned(), before, now.clone())], log)
    }

    /// Scans, and logs the differences from the last scan. The new scan also covers `more_roots`.
    /// Returns `None` if no scan was open, or it cannot be compared.
    fn compare(
        &mut self,
        more_roots: &[PathBuf],
        log: &mut ChangeLog,
    ) -> Result<Option<Scan>, LogError> {
        let open = log.journal.read(|state| state.open_snapshot.clone());
        let open = match open {
            Some(open) if self.is_open() => open,
            _ => {
                self.runs.clear();
                return Ok(None);
            }
        };
        let began = SystemTime::now();
        let (scan, found) = match self.scanner(log).compare(open.manifest, more_roots) {
            Ok(compared) => compared,
            Err(cause) => {
                self.give_up(&cause, log)?;
                return Ok(None);
            }
        };
        let mut found = unlogged(found, &open, log);
        uncapture_only_copies(&mut found, &self.runs, open.turn_began.into(), self.last_scan);
        let listed: BTreeSet<_> = found.iter().map(|it| it.path.clone()).collect();
        for (cache, modified) in &scan.caches {
            if *modified > self.last_scan && !listed.contains(cache) {
                let changed =
                    Difference::new(cache.clone(), FileState::Uncaptured, FileState::Uncaptured);
                found.push(Difference { is_cache: true, ..changed });
            }
        }
        self.commit_all(found, log)?;
        self.tell_of(&scan, log)?;
        self.last_scan = began;
        let has_ended = |run: &mut Arc<Run>| run.ended.get().is_some_and(|ended| *ended <= began);
        for run in self.runs.extract_if(.., has_ended).collect::<Vec<_>>() {
            if run.is_quick() {
                log.reassess(std::mem::take(&mut lock(&run.undecided)), false)?;
            }
        }
        Ok(Some(scan))
    }

    /// Logs each difference under the run that most likely made it, apart from the removal of a private copy.
    fn commit_all(&self, mut found: Vec<Difference>, log: &mut ChangeLog) -> Result<(), LogError> {
        found.retain(|difference| copy_of(&difference.path).is_none_or(Path::exists));
        if found.is_empty() {
            return Ok(());
        }
        let sources = move_sources(&found);
        let has_had_company = self.presence.has_had_company(self.last_scan);
        let mut attribution = Attribution::new(&self.runs, self.last_scan, has_had_company);
        for difference in found {
            let Verdict { run, certainty } = attribution.judge(&difference);
            let author = &run.author;
            let is_sure = certainty == Certainty::Sure;
            let is_moved_away = sources.contains(&difference.path);
            if difference.is_cache && difference.moved_from.is_none() && !is_moved_away {
                if is_sure {
                    author.journal.commit(Event::UncoveredChanged {
                        call: author.call.clone(),
                        path: difference.path.clone().into(),
                        place: Uncovered::Cache,
                    })?;
                }
                if is_sure && difference.after == FileState::Absent {
                    super::tell_of_deleted_cache(&log.journal, &difference.path, &log.env)?;
                }
                continue;
            }
            let change = Change {
                origin: ChangeOrigin::Observed,
                path: difference.path,
                before: difference.before,
                after: difference.after,
                moved_from: difference.moved_from.map(|source| source.path),
                flags: ChangeFlags { unsure: !is_sure, ..ChangeFlags::default() },
                is_moved_away,
            };
            let seq = log.commit(author, change)?;
            if certainty == Certainty::Undecided {
                lock(&run.undecided).push(seq);
            }
        }
        Ok(())
    }

    /// Makes `scan` the one that the next is compared with, or ends the sequence.
    fn advance_snapshot(&self, scan: &Scan, log: &ChangeLog) -> Result<(), LogError> {
        let manifest: Option<BlobId> = scan.is_stored.then_some(scan.manifest);
        let foreground: Vec<_> = self.runs.iter().filter(|run| !run.is_background).collect();
        let Some(latest) = foreground.last().copied().or(self.runs.last()) else {
            if log.journal.read(|state| state.open_snapshot.is_some()) {
                log.journal.commit(Event::SnapshotClosed { manifest })?;
            }
            return Ok(());
        };
        // Without room for the new manifest, the old one stays in force.
        let Some(manifest) = manifest else { return Ok(()) };
        // There is a deadline only if every foreground run has a timeout.
        let timeouts: Option<Vec<_>> = foreground.iter().map(|run| run.timeout).collect();
        let longest = timeouts.and_then(|all| all.into_iter().max());
        let taken = Event::SnapshotTaken {
            manifest,
            call: latest.author.call.clone(),
            deadline: longest.map(|timeout| Timestamp::now() + timeout),
            named: foreground.iter().flat_map(|run| &run.named).map(Into::into).collect(),
            background: foreground.is_empty(),
        };
        latest.author.journal.commit(taken)?;
        Ok(())
    }

    /// Ends the scans after one has failed. It logs that something unknown has changed, so that no
    /// restore claims success.
    fn give_up(&mut self, cause: &io::Error, log: &mut ChangeLog) -> Result<(), LogError> {
        log.warn(format!(
            "what a command changed cannot be found, so undo does not cover it: {cause}"
        ))?;
        for run in std::mem::take(&mut self.runs) {
            let change = Change {
                origin: ChangeOrigin::Observed,
                path: log.env.cwd().to_path_buf(),
                before: FileState::Uncaptured,
                after: FileState::Uncaptured,
                moved_from: None,
                flags: ChangeFlags::default(),
                is_moved_away: true,
            };
            log.commit(&run.author, change)?;
        }
        log.journal.commit(Event::SnapshotClosed { manifest: None })?;
        Ok(())
    }

    /// Logs where each repository's HEAD is, and names each path that the scan has newly left out.
    fn tell_of(&mut self, scan: &Scan, log: &mut ChangeLog) -> Result<(), LogError> {
        log.note_stored(scan.stored_bytes);
        let cwd = log.env.cwd();
        for place in scan.repositories.iter().map(PathBuf::as_path).chain([&*cwd]) {
            note_head(&log.journal, place)?;
        }
        for (gap, paths) in &scan.gaps {
            let untold = paths.iter().filter(|path| self.told_gaps.insert((*gap, (*path).clone())));
            let paths = some_of(untold.map(PathBuf::as_path), MAX_NAMED_PATHS, &cwd);
            if !paths.is_empty() {
                let cause = gap.in_words();
                log.warn(format!(
                    "{cause}, so undo does not cover what this command does to {paths}"
                ))?;
            }
        }
        Ok(())
    }

    fn scanner(&mut self, log: &ChangeLog) -> &mut Scanner {
        self.scanner
            .get_or_insert_with(|| Scanner::new(&log.env, &log.journal, self.tracked_files.clone()))
    }
}

/// Returns the differences that the log does not have yet, with parents first.
fn unlogged(mut found: Vec<Difference>, open: &OpenSnapshot, log: &ChangeLog) -> Vec<Difference> {
    let touched: BTreeSet<_> = log.journal.read(|state| state.touched.keys().cloned().collect());
    // Tracing is following some paths, and for others the log has a later state than the snapshot.
    found.retain(|difference| {
        let path = difference.path.clone().into();
        !touched.contains(&path)
            && !open.known.contains_key(&path)
            && !is_git_litter(
                &path,
                difference.before == FileState::Absent && difference.moved_from.is_none(),
            )
    });
    for (path, before) in &open.known {
        if *before != FileState::Uncaptured
            && !touched.contains(path)
            && let Some(after) = state_found_at(path, log.journal.blobs())
            && after != *before
        {
            found.push(Difference::new(path.to_path_buf(), before.clone(), after));
        }
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found
}
