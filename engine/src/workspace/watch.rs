//! Recording one command, hook or call: by tracing where that works, and otherwise by scans.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use biu_events::{CallId, Event, LogError, Uncovered};
use rustix::process::Pid;
use tokio_util::sync::CancellationToken;

use super::coverage::{Coverage, excluded_folders};
use super::hard_links::HardLinks;
use super::record::{AtWork, Author, RecordError, Recorder, Run, note_head};
use super::tracer::CommandTracer;
use super::{RecordingMethod, Workspace};
use crate::git::Repository;
use crate::journal::Journal;
use crate::system::paths::real_path;
use crate::system::process::{Launch, RunningCommand, Supervisor};
use crate::system::{Environment, blocking, lock};

/// Something that is about to change files.
pub(crate) struct WatchedWork {
    /// The journal of the agent that the work is done for.
    pub(crate) journal: Journal,
    pub(crate) call: Option<CallId>,
    /// The working directories.
    pub(crate) roots: Vec<PathBuf>,
    /// The absolute paths that the command's text says it may change.
    pub(crate) named: Vec<PathBuf>,
    /// Whether the command's text shows that it copies or unpacks files, and moves none.
    pub(crate) is_copier: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_background: bool,
    pub(crate) cancel: CancellationToken,
    /// If this is set, a traced command waits for its consent before it changes a file that undo cannot keep.
    pub(crate) may_lose: Option<LossConsent>,
}

pub(crate) type LossConsent = Box<dyn Fn(&std::path::Path) -> bool + Send + Sync>;

/// Records what a piece of work changes, so that it can be undone. Call [`Watch::end`] when the
/// work is over.
#[must_use]
pub(crate) struct Watch {
    command: Arc<Watched>,
    method: RecordingMethod,
    supervisor: Supervisor,
    _at_work: AtWork,
}

/// What a watch shares with the tracer, which lives for as long as any process of the command does.
pub(super) struct Watched {
    pub(super) work: WatchedWork,
    pub(super) env: Environment,
    pub(super) author: Arc<Author>,
    pub(super) recorder: Arc<Mutex<Recorder>>,
    pub(super) coverage: Mutex<Coverage>,
    /// The command's part in the scans, or `None` while no scans follow it.
    pub(super) run: Mutex<Option<Arc<Run>>>,
    /// The POSIX session of the command's processes. A process that has left it is a daemon.
    pub(super) session: OnceLock<Pid>,
    pub(super) has_ended: AtomicBool,
    /// Whether the command has become a background task after its start.
    has_moved_to_background: AtomicBool,
    /// The folders of the repositories whose HEAD is logged when the command ends.
    pub(super) repositories: Mutex<Vec<PathBuf>>,
    /// The caches that it has made or changed, and the files outside that it has changed.
    pub(super) uncovered: Mutex<BTreeSet<PathBuf>>,
    pub(super) trouble: Mutex<Option<Trouble>>,
    pub(super) hard_links: Mutex<HardLinks>,
}

/// Why a traced command may not have worked as it would have untraced.
pub(super) enum Trouble {
    /// This program, such as `sudo`, cannot gain its privileges while it is traced.
    NeedsPrivileges(PathBuf),
    /// A program tried to install a seccomp listener of its own.
    TracesOthers,
    /// A signal can make a held call fail with `EINTR` in the moment before biu has received it.
    Interrupted,
    /// A change was refused, for this reason.
    CannotRecord(String),
}

impl Workspace {
    /// Starts to record `work`. With [`RecordingMethod::Scan`], it returns once the scan before the
    /// work is done.
    pub(crate) async fn watch(
        self: &Arc<Self>,
        mut work: WatchedWork,
        method: RecordingMethod,
    ) -> Result<Watch, RecordError> {
        let workspace = self.clone();
        blocking(move || {
            workspace.recover()?;
            workspace.has_watched.store(true, Ordering::Relaxed);
            let env = &workspace.env;
            let journal = &workspace.journal;
            let at_work = workspace.presence.enter(&work.roots);
            if let Some(git_dir) = git_dir_outside(&work.roots, env) {
                work.roots.push(git_dir);
            }
            note_head(journal, &env.cwd())?;
            workspace.supervisor.note_end_in(&journal.own_id());
            let excluded = excluded_folders(env, journal);
            let mut coverage =
                Coverage::new(&work.roots, &excluded, workspace.tracked_files.clone());
            // A command in a copy can still reach the user's files by a full path.
            if let Some(source) = &workspace.source {
                coverage.add_root(source);
            }
            let command = Arc::new(Watched {
                author: Author::new(work.journal.clone(), work.call.clone()),
                env: env.clone(),
                recorder: workspace.recorder.clone(),
                coverage: Mutex::new(coverage),
                run: Mutex::default(),
                session: OnceLock::new(),
                has_ended: AtomicBool::new(false),
                has_moved_to_background: AtomicBool::new(false),
                repositories: Mutex::new(vec![env.cwd().to_path_buf()]),
                uncovered: Mutex::default(),
                trouble: Mutex::default(),
                hard_links: Mutex::default(),
                work,
            });
            if method == RecordingMethod::Scan {
                command.begin_scanning(&mut lock(&command.recorder))?;
            }
            Ok(Watch {
                command,
                method,
                supervisor: workspace.supervisor.clone(),
                _at_work: at_work,
            })
        })
        .await
    }
}

/// Returns the first root's `.git` if that lies outside all the roots. It does for a subfolder of a
/// repository, and for a linked worktree.
fn git_dir_outside(roots: &[PathBuf], env: &Environment) -> Option<PathBuf> {
    let git_dir = Repository::own_git_dir(roots.first()?, env.home())?;
    let is_outside = !roots.iter().any(|root| git_dir.starts_with(root));
    is_outside.then_some(git_dir)
}

impl Watch {
    /// Starts the command, traced if that is the method.
    pub(crate) fn spawn(
        &self,
        env: &Environment,
        mut launch: Launch,
    ) -> std::io::Result<RunningCommand> {
        launch.call.clone_from(&self.command.work.call);
        if self.method != RecordingMethod::Scan {
            launch.tracer = Some(Box::new(CommandTracer::new(self.command.clone())));
        }
        let running = self.supervisor.spawn(env, launch)?;
        self.command.session.get_or_init(|| running.session());
        Ok(running)
    }

    /// Notes that the command runs on as a background task. If scans follow it, they no longer take what
    /// they find for surely its own, since the user goes on working too.
    pub(crate) async fn move_to_background(&self) -> Result<(), LogError> {
        let command = self.command.clone();
        blocking(move || {
            let mut recorder = lock(&command.recorder);
            command.has_moved_to_background.store(true, Ordering::Relaxed);
            let Some(run) = lock(&command.run).take() else { return Ok(()) };
            run.note_end();
            // The new run begins first, so that no change falls between the two.
            match command.begin_scanning(&mut recorder) {
                Ok(()) => recorder.end_run(&run),
                Err(RecordError::Log(error)) => Err(error),
                Err(RecordError::Store(_)) => {
                    *lock(&command.run) = Some(run);
                    Ok(())
                }
            }
        })
        .await
    }

    /// Looks in a command's output for the one sign that tracing has made a call fail.
    pub(crate) fn note_output(&self, output: &str) {
        // The first letter is left out, as it may be in either case.
        let is_interrupted =
            ["nterrupted system call", "EINTR"].iter().any(|it| output.contains(it));
        if is_interrupted {
            lock(&self.command.trouble).get_or_insert(Trouble::Interrupted);
        }
    }

    /// Logs what the work has changed. If tracing got in its way, this returns a note for whoever
    /// ran it.
    pub(crate) async fn end(self, has_failed: bool) -> Result<Option<String>, LogError> {
        self.command.has_ended.store(true, Ordering::Relaxed);
        if let Some(run) = &*lock(&self.command.run) {
            run.note_end();
        }
        blocking(move || {
            self.command.catch_up()?;
            self.explain_trouble(has_failed)
        })
        .await
    }

    fn explain_trouble(&self, has_failed: bool) -> Result<Option<String>, LogError> {
        let RecordingMethod::Trace(command) = &self.method else { return Ok(None) };
        let cause = match lock(&self.command.trouble).take() {
            Some(Trouble::CannotRecord(reason)) => {
                return Ok(Some(format!("A change to a file was refused, because {reason}.")));
            }
            Some(Trouble::NeedsPrivileges(program)) => {
                format!("{} could not gain its privileges", program.display())
            }
            // This matters only after a failure: a nested biu tries it too, and works without it.
            Some(Trouble::TracesOthers) if has_failed => {
                "A program could not install its seccomp listener".to_owned()
            }
            Some(Trouble::Interrupted) if has_failed => {
                "A signal may have interrupted a system call".to_owned()
            }
            Some(Trouble::TracesOthers | Trouble::Interrupted) | None => return Ok(None),
        };
        self.command.author.journal.commit(Event::CommandUntraced { command: command.clone() })?;
        Ok(Some(format!(
            "{cause}, because the command was traced for undo. From now on this same command runs untraced, so run it again if it has failed."
        )))
    }
}

impl Drop for Watch {
    /// A watch that is dropped without being ended must not keep the scans going.
    fn drop(&mut self) {
        if !self.command.has_ended.swap(true, Ordering::Relaxed)
            && let Some(run) = &*lock(&self.command.run)
        {
            run.note_end();
        }
    }
}

impl Watched {
    /// Makes scans follow the command from now on, unless they already do.
    pub(super) fn begin_scanning(&self, recorder: &mut Recorder) -> Result<(), RecordError> {
        if lock(&self.run).is_some() {
            return Ok(());
        }
        let WatchedWork { roots, named, timeout, is_background, cancel, .. } = &self.work;
        let mut real = BTreeSet::new();
        for path in named {
            // A command may replace a link, or write through it.
            let folder = path.parent().and_then(|folder| real_path(folder).ok());
            real.extend(folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)));
            real.extend(real_path(path).ok());
        }
        let has_ended = self.has_ended.load(Ordering::Relaxed);
        let is_background =
            *is_background || has_ended || self.has_moved_to_background.load(Ordering::Relaxed);
        let run = Run::new(self.author.clone(), real, self.work.is_copier, is_background, *timeout);
        // A background task outlives its turn, so an interrupt of that turn must not cancel its
        // scan.
        let cancel = if is_background { &CancellationToken::new() } else { cancel };
        recorder.begin_run(&run, roots, cancel)?;
        *lock(&self.run) = Some(run);
        Ok(())
    }

    /// Logs all that the command has changed so far, and ends its scans.
    pub(super) fn catch_up(&self) -> Result<(), LogError> {
        let mut recorder = lock(&self.recorder);
        let mut coverage = lock(&self.coverage);
        coverage.judge_new_folders();
        let new_caches = coverage.take_findings().new_caches;
        drop(coverage);
        self.note_new_caches(&new_caches, &mut recorder)?;
        recorder.catch_up_with(&self.author)?;
        let run = lock(&self.run).take();
        if let Some(run) = run {
            run.note_end();
            recorder.end_run(&run)?;
        }
        for repository in &*lock(&self.repositories) {
            note_head(&self.author.journal, repository)?;
        }
        Ok(())
    }

    /// Stops following the paths in these new caches, and logs each cache as not covered.
    pub(super) fn note_new_caches(
        &self,
        caches: &[PathBuf],
        recorder: &mut Recorder,
    ) -> Result<(), LogError> {
        for cache in caches {
            recorder.close_below(cache)?;
            self.log_uncovered(cache.clone(), Uncovered::Cache)?;
        }
        Ok(())
    }

    /// Logs that a path which undo does not cover has changed, once for each path. Returns whether
    /// this was the first time.
    pub(super) fn note_uncovered(&self, path: PathBuf, place: Uncovered) -> Result<bool, LogError> {
        if !lock(&self.uncovered).insert(path.clone()) {
            return Ok(false);
        }
        self.log_uncovered(path, place)?;
        Ok(true)
    }

    fn log_uncovered(&self, path: PathBuf, place: Uncovered) -> Result<(), LogError> {
        let call = self.author.call.clone();
        self.author.journal.commit(Event::UncoveredChanged { call, path: path.into(), place })?;
        Ok(())
    }
}
