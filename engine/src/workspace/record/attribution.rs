//! Whose work an observed change is. A scan shows only that a path has changed, so a change is surely
//! a command's only if the command names the path, or was too quick for anyone else to have acted.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use biu_events::{FileState, Seq, git_dir_of};

use super::Author;
use crate::workspace::coverage::is_at_or_above_any;
use crate::workspace::scan::Difference;
use crate::workspace::stored::{FILE_TIME_LAG, Stamp};

/// A run that is shorter than this is taken to leave nobody else the time to act.
const MAX_QUICK_RUN: Duration = Duration::from_secs(1);

/// A time during which a command can change files without being traced.
pub(in crate::workspace) struct Run {
    pub(super) author: Arc<Author>,
    /// The real paths that the command's text names.
    pub(super) named: BTreeSet<PathBuf>,
    /// Whether the command's text shows that it copies or unpacks files, and moves none.
    is_copier: bool,
    pub(super) is_background: bool,
    pub(super) timeout: Option<Duration>,
    /// When the command started, which is when the scan before it was done.
    pub(super) started: OnceLock<SystemTime>,
    pub(super) ended: OnceLock<SystemTime>,
    /// Changes that were found while it ran, and that are surely its own if it turns out to be quick.
    pub(super) undecided: Mutex<Vec<Seq>>,
}

impl Run {
    pub(in crate::workspace) fn new(
        author: Arc<Author>,
        named: BTreeSet<PathBuf>,
        is_copier: bool,
        is_background: bool,
        timeout: Option<Duration>,
    ) -> Arc<Self> {
        Arc::new(Self {
            author,
            named,
            is_copier,
            is_background,
            timeout,
            started: OnceLock::new(),
            ended: OnceLock::new(),
            undecided: Mutex::default(),
        })
    }

    /// Records that the command has ended now. The scan after it may have to wait its turn, which
    /// is no part of the command's time.
    pub(in crate::workspace) fn note_end(&self) {
        self.ended.get_or_init(SystemTime::now);
    }

    fn span(&self) -> (SystemTime, SystemTime) {
        let now = SystemTime::now();
        (self.started.get().copied().unwrap_or(now), self.ended.get().copied().unwrap_or(now))
    }

    fn includes(&self, file_time: SystemTime) -> bool {
        let (start, end) = self.span();
        start <= file_time + FILE_TIME_LAG && file_time <= end
    }

    /// Returns whether the run was quick or, if it is still running, has been so far.
    pub(super) fn is_quick(&self) -> bool {
        let (start, end) = self.span();
        end.duration_since(start).is_ok_and(|time| time < MAX_QUICK_RUN)
    }

    /// Returns whether the command's text names the path that has changed.
    fn names(&self, difference: &Difference) -> bool {
        let path = &difference.path;
        self.named.contains(path)
            // `mkdir -p a/b` makes `a` too.
            || (is_new_folder(difference) && is_at_or_above_any(path, &self.named))
            || difference.moved_from.as_ref().is_some_and(|it| self.named.contains(&it.path))
            || git_dir_of(path).is_some_and(|git_dir| self.named.contains(git_dir))
    }
}

/// Judges the differences between two scans. They must come with parents first.
pub(super) struct Attribution<'a> {
    /// The runs that may have made the changes. There is always at least one.
    runs: &'a [Arc<Run>],
    last_scan: SystemTime,
    /// Whether another session has been at work in the folder, or may have been.
    has_had_company: bool,
    /// A folder that a run names, and that has come or gone with all that is in it.
    named_folder: Option<(PathBuf, &'a Run)>,
    /// A folder that someone else may have put here. What is in a folder keeps its times when that
    /// is moved.
    unsure_folder: Option<PathBuf>,
    /// The last folder that was found to have moved. What moved along with it gets the same
    /// verdict.
    moved_folder: Option<MovedFolder<'a>>,
}

struct MovedFolder<'a> {
    from: PathBuf,
    to: PathBuf,
    verdict: Verdict<'a>,
}

/// The run that most likely made a change, and how certain that is.
#[derive(Clone, Copy)]
pub(super) struct Verdict<'a> {
    pub(super) run: &'a Run,
    pub(super) certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    Sure,
    /// It is sure if the run, which has not ended, turns out to be quick.
    Undecided,
    Unsure,
}

impl<'a> Attribution<'a> {
    pub(super) fn new(runs: &'a [Arc<Run>], last_scan: SystemTime, has_had_company: bool) -> Self {
        Self {
            runs,
            last_scan,
            has_had_company,
            named_folder: None,
            unsure_folder: None,
            moved_folder: None,
        }
    }

    pub(super) fn judge(&mut self, difference: &Difference) -> Verdict<'a> {
        let Some(source) = &difference.moved_from else { return self.judge_alone(difference) };
        // What has only gone along with its folder has the times of an earlier change.
        if let Some(MovedFolder { from, to, verdict }) = &self.moved_folder
            && source.state == difference.after
            && source.path.starts_with(from)
            && difference.path.starts_with(to)
        {
            return *verdict;
        }
        let verdict = self.judge_alone(difference);
        if is_folder(&difference.after) {
            let (from, to) = (source.path.clone(), difference.path.clone());
            self.moved_folder = Some(MovedFolder { from, to, verdict });
        }
        verdict
    }

    fn judge_alone(&mut self, difference: &Difference) -> Verdict<'a> {
        let path = &difference.path;
        let time = self.time_of(difference);
        let is_in_unsure_folder =
            self.unsure_folder.as_ref().is_some_and(|it| path.starts_with(it));
        let mut suspects: Vec<&Run> = Vec::new();
        for run in self.runs {
            if !run.is_background && time.map_or(!is_in_unsure_folder, |time| run.includes(time)) {
                suspects.push(run);
            }
        }
        let is_in_folder_of = |run: &Run| {
            let named = self.named_folder.as_ref();
            named.is_some_and(|(folder, own)| std::ptr::eq(*own, run) && path.starts_with(folder))
        };
        if let Some(&run) = suspects.iter().find(|run| is_in_folder_of(run)) {
            return Verdict { run, certainty: Certainty::Sure };
        }
        if let Some(&run) = suspects.iter().find(|run| run.names(difference)) {
            let has_come_or_gone = is_folder(&difference.before) != is_folder(&difference.after);
            if has_come_or_gone && (run.named.contains(path) || difference.moved_from.is_some()) {
                self.named_folder = Some((path.clone(), run));
            }
            return Verdict { run, certainty: Certainty::Sure };
        }
        let quick = suspects.iter().filter(|run| run.is_quick() && !self.has_had_company);
        if let Some(&run) = quick.max_by_key(|run| run.ended.get().is_some()) {
            let has_ended = run.ended.get().is_some();
            return Verdict {
                run,
                certainty: if has_ended { Certainty::Sure } else { Certainty::Undecided },
            };
        }
        if is_new_folder(difference) && !is_in_unsure_folder {
            self.unsure_folder = Some(path.clone());
        }
        let background = self.runs.iter().map(|run| &**run).rfind(|run| run.is_background);
        let likeliest = suspects.first().copied().or(background).unwrap_or(&self.runs[0]);
        Verdict { run: likeliest, certainty: Certainty::Unsure }
    }

    /// Returns when the path changed, or `None` for a deletion and for what was moved with its
    /// folder.
    fn time_of(&self, difference: &Difference) -> Option<SystemTime> {
        let now = difference.path.symlink_metadata().ok()?;
        let is_recent = |time: &SystemTime| *time + FILE_TIME_LAG >= self.last_scan;
        // A new folder's ctime also moves when the user adds to it.
        let born = now.created().ok().filter(|born| is_new_folder(difference) && is_recent(born));
        born.or(Some(Stamp::of(&now).changed_at()).filter(is_recent))
    }
}

fn is_folder(state: &FileState) -> bool {
    matches!(state, FileState::Directory { .. })
}

fn is_new_folder(difference: &Difference) -> bool {
    is_folder(&difference.after) && !is_folder(&difference.before)
}

/// Marks as uncaptured what was moved in from a place that no scan captures. It cannot be made
/// again there, so undo must not delete it, and undo never deletes what is uncaptured. `found` must
/// have parents first.
pub(super) fn uncapture_only_copies(
    found: &mut Vec<Difference>,
    runs: &[Arc<Run>],
    turn_began: SystemTime,
    last_scan: SystemTime,
) {
    let is_copier = runs.iter().all(|run| run.is_copier);
    let mut only_copy: Option<PathBuf> = None;
    found.retain_mut(|difference| {
        if only_copy.as_ref().is_some_and(|folder| difference.path.starts_with(folder)) {
            return false;
        }
        let is_only_copy = match &difference.moved_from {
            Some(source) => source.state == FileState::Uncaptured,
            None => {
                difference.before == FileState::Absent
                    && !difference.is_cache
                    && is_foreign(&difference.path, is_copier, turn_began, last_scan)
            }
        };
        if is_only_copy {
            difference.after = FileState::Uncaptured;
            only_copy = Some(difference.path.clone());
        }
        true
    });
}

/// Whether something that has just arrived is older than the turn, and so was moved here.
fn is_foreign(path: &Path, is_copier: bool, turn_began: SystemTime, last_scan: SystemTime) -> bool {
    use std::os::unix::fs::MetadataExt;
    let Ok(now) = path.symlink_metadata() else { return false };
    // The first scan of a turn may have been taken in an earlier one, for a background task.
    let is_old = now.created().is_ok_and(|born| born + FILE_TIME_LAG < turn_began.min(last_scan));
    // If even the ctime is old, the file only looks old because the file system's clock is behind.
    let has_just_arrived = Stamp::of(&now).changed_at() + FILE_TIME_LAG >= last_scan;
    let has_one_name = now.is_dir() || (now.is_file() && now.nlink() == 1);
    // On macOS, `tar` and `cp -p` make a new file look old: its birth time drops to the mtime that they
    // set. A file that was unpacked long ago looks the same, so the command has to tell them apart.
    let may_be_new = !crate::system::files::COPY_GETS_NEW_BIRTH_TIME
        && now.created().ok() == now.modified().ok()
        && is_copier;
    has_one_name && is_old && has_just_arrived && !may_be_new
}

/// Returns the paths that the moves among `found` have left.
pub(super) fn move_sources(found: &[Difference]) -> HashSet<PathBuf> {
    found.iter().filter_map(|it| Some(it.moved_from.as_ref()?.path.clone())).collect()
}
