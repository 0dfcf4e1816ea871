//! The journal holds a session's state, and is the only way to change it. A commit appends a record
//! to the log, folds it into the state, and then publishes it to the frontends that follow the
//! session. A resume folds the same records, so it arrives at the same state.
//!
//! Start with [`Journal::commit`]. `resumed` loads a stored conversation, `follow` streams updates,
//! `history` reads what the live state does not keep, `listing` lists the stored conversations, and
//! `search` finds words in them.

mod aliases;
mod follow;
mod history;
pub(crate) mod listing;
mod resumed;
pub(crate) mod search;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use biu_events::{
    AgentId, Alias, BlobStore, CallId, CallLabel, Chain, Entry, Event, FORMAT, FileState, LogError,
    LogWriter, Parent, Progress, Record, Seq, SessionId, SessionStore, TaskStatus, ToolCall,
    TurnEnd, Update,
};
use biu_replay::masking::KnownSecrets;
use biu_replay::{Conversation, SessionState};
pub(crate) use history::{each_passage, file_history};
use jiff::Timestamp;
pub use listing::SessionScope;
pub(crate) use resumed::{Resumed, state_of};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{broadcast, watch};

use crate::system::secrets::{Secrets, is_env_file};

/// A follower that falls further behind than this catches up from the log.
const RECORD_BACKLOG: usize = 256;
const OUTPUT_BACKLOG: usize = 64;

/// A handle to a session's log and state. Its clones share both.
#[derive(Clone)]
pub(crate) struct Journal {
    shared: Arc<Shared>,
    /// The agent whose records this handle writes, or `None` for the main conversation.
    agent: Option<AgentId>,
}

struct Shared {
    inner: Mutex<Inner>,
    storage: Storage,
    project: PathBuf,
}

/// Where a session's log and blobs go.
pub(crate) struct Storage {
    sessions: SessionStore,
    blobs: BlobStore,
    /// The temporary folder that holds both stores, if any. It is removed with the session.
    scratch: Option<TempDir>,
}

impl Storage {
    pub(crate) fn lasting(sessions: SessionStore, blobs: BlobStore) -> Self {
        Self { sessions, blobs, scratch: None }
    }

    /// Returns a storage that writes to a temporary folder, and still reads what `blobs` holds.
    pub(crate) fn temporary(blobs: BlobStore) -> std::io::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("biu-").tempdir()?;
        Ok(Self {
            sessions: SessionStore::new(scratch.path().join("sessions")),
            blobs: blobs.overlay(scratch.path().join("blobs")),
            scratch: Some(scratch),
        })
    }
}

/// The part of a journal that its lock protects.
struct Inner {
    state: SessionState,
    chain: Chain,
    id: SessionId,
    path: PathBuf,
    /// The `SessionStarted` event that is written when the log is created.
    header: Event,
    /// How many conversations the session has held before this one.
    restarts: u64,
    /// This is `None` until the first change, so that a run that changes nothing leaves no log.
    writer: Option<LogWriter>,
    /// This is `None` once the session is closed.
    live: Option<Live>,
    /// The failure that kept the last turn from logging its end. The next record clears it.
    halted: Option<String>,
    /// The working directory, which follows the records that are folded.
    cwd: watch::Sender<Arc<Path>>,
    project: Arc<Path>,
    /// The folder that this run starts in. It stands in for the logged one until the first turn logs the
    /// move, because a run that only looks must leave no log.
    start_folder: Option<Arc<Path>>,
    /// The first record of this session's own log.
    first_seq: Seq,
    observer: Option<RecordObserver>,
    secrets: Secrets,
}

/// A function that is called with each new record, while the journal is locked.
pub(crate) type RecordObserver = Arc<dyn Fn(&Record) + Send + Sync>;

/// The channels to the followers. Output and progress have a channel of their own, because a slow
/// follower may miss them.
struct Live {
    records: broadcast::Sender<Update>,
    output: broadcast::Sender<Update>,
}

impl Journal {
    pub(crate) fn new(
        storage: Storage,
        project: &Path,
        resumed: Resumed,
        observer: Option<RecordObserver>,
        secrets: Secrets,
    ) -> Self {
        let cwd = watch::Sender::new(project.into());
        let inner = Mutex::new(Inner::new(&storage, project, resumed, cwd, observer, secrets));
        Self {
            shared: Arc::new(Shared { inner, storage, project: project.to_owned() }),
            agent: None,
        }
    }

    /// Returns a receiver for the working directory, which changes when a record says so.
    pub(crate) fn cwd(&self) -> watch::Receiver<Arc<Path>> {
        self.lock().cwd.subscribe()
    }

    /// Returns whether this session wrote that record, and did not inherit it from a resumed log.
    pub(crate) fn has_written(&self, seq: Seq) -> bool {
        seq >= self.lock().first_seq
    }

    /// Returns a handle to the same log that tags its records with `agent`.
    pub(crate) fn of_agent(&self, agent: AgentId) -> Self {
        Self { shared: self.shared.clone(), agent: Some(agent) }
    }

    pub(crate) fn agent(&self) -> Option<&AgentId> {
        self.agent.as_ref()
    }

    /// Calls `look` with the conversation that this handle writes, while the journal is locked.
    pub(crate) fn conversation<T>(&self, look: impl FnOnce(&Conversation) -> T) -> T {
        self.read(|state| look(state.conversation.of(self.agent())))
    }

    /// Logs the first record of a new subagent, or of the `known` one that goes on. Returns its journal.
    pub(crate) fn begin_agent(
        &self,
        known: Option<AgentId>,
        started: Event,
    ) -> Result<Self, LogError> {
        let mut inner = self.lock_open()?;
        let agent =
            known.unwrap_or_else(|| AgentId::new(format!("agent-{}", inner.state.agents + 1)));
        inner.append(Some(agent.clone()), started)?;
        Ok(self.of_agent(agent))
    }

    /// Logs a call that no model made.
    pub(crate) fn request_call(
        &self,
        name: &str,
        input: &Value,
        label: CallLabel,
    ) -> Result<ToolCall, LogError> {
        let mut inner = self.lock_open()?;
        let id = CallId::new(format!("biu_{}", inner.state.last_seq.next()));
        let call = ToolCall::new(id.clone(), name, input.to_string()).labelled(label.clone());
        let arguments = call.arguments.clone();
        let event = Event::CallRequested { call: id, name: name.to_owned(), arguments, label };
        inner.append(self.agent.clone(), event)?;
        Ok(call)
    }

    /// Leaves this conversation for another. Followers start again from its first record.
    pub(crate) fn restart(&self, resumed: Resumed) {
        let mut inner = self.lock();
        let restarts = inner.restarts + 1;
        let Shared { storage, project, .. } = &*self.shared;
        let fresh = Inner::new(
            storage,
            project,
            resumed,
            inner.cwd.clone(),
            inner.observer.clone(),
            inner.secrets.clone(),
        );
        *inner = Inner { restarts, ..fresh };
    }

    /// Returns the temporary folder of the log and the blobs, if they will not outlive the session.
    pub(crate) fn scratch(&self) -> Option<&Path> {
        self.shared.storage.scratch.as_ref().map(TempDir::path)
    }

    pub(crate) fn log_folder(&self) -> PathBuf {
        self.shared.storage.sessions.folder(&self.shared.project)
    }

    /// Returns the id of this session's own log, whether or not that has been created yet.
    pub(crate) fn own_id(&self) -> SessionId {
        self.lock().id.clone()
    }

    pub(crate) fn alias(&self) -> Option<Alias> {
        let Event::SessionStarted { alias, .. } = &self.lock().header else { return None };
        alias.clone()
    }

    /// Creates the log now, and closes what its parent left open.
    pub(crate) fn open(&self) -> Result<(), LogError> {
        self.lock().open()
    }

    /// Works like [`Self::open`], but calls `commit_more` before it closes the parent's open work.
    /// What that commits thus belongs to the turn that a crash left open.
    pub(crate) fn before_closing_inherited_work(
        &self,
        commit_more: impl FnOnce() -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        let is_new = self.lock().create()?;
        let committed = commit_more();
        if is_new {
            self.lock().close_inherited_work()?;
        }
        committed
    }

    /// Returns the resumed log's id, as long as this session has written nothing and is no branch.
    pub(crate) fn untouched_parent(&self) -> Option<SessionId> {
        let inner = self.lock();
        let is_branch = matches!(inner.header, Event::SessionStarted { branch: true, .. });
        if inner.writer.is_some() || is_branch {
            return None;
        }
        inner.chain.tip_id()
    }

    /// Returns the chain of the records so far, for reading them from the disk.
    pub(crate) fn chain(&self) -> Chain {
        self.lock().stored()
    }

    /// Returns the secrets that are masked in each record. Whoever cuts a text short must mask it first,
    /// because half a secret is not recognised.
    pub(crate) fn secrets(&self) -> Arc<KnownSecrets> {
        self.lock().secrets.known()
    }

    pub(crate) fn blobs(&self) -> &BlobStore {
        &self.shared.storage.blobs
    }

    /// Calls `look` with the session's state, while the journal is locked.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&SessionState) -> T) -> T {
        look(&self.lock().state)
    }

    /// Returns the id of the log that holds the conversation as it stands.
    pub(crate) fn tip(&self) -> Option<SessionId> {
        self.lock().chain.tip_id()
    }

    pub(crate) fn log_path(&self) -> Option<PathBuf> {
        self.lock().chain.tip().map(Path::to_owned)
    }

    /// Appends the event to the log, folds it into the state and publishes it. Returns its number.
    pub(crate) fn commit(&self, event: Event) -> Result<Seq, LogError> {
        self.lock_open()?.append(self.agent.clone(), event)
    }

    /// Commits the event that `decide` returns, if any. The journal stays locked in between, so the
    /// state that `decide` saw cannot change.
    pub(crate) fn commit_from(
        &self,
        decide: impl FnOnce(&SessionState) -> Option<Event>,
    ) -> Result<Option<Seq>, LogError> {
        let mut inner = self.lock();
        let Some(event) = decide(&inner.state) else { return Ok(None) };
        inner.open()?;
        inner.append(self.agent.clone(), event).map(Some)
    }

    /// Works like [`Self::commit_from`], but `decide` sees the conversation that this handle
    /// writes.
    pub(crate) fn commit_from_conversation(
        &self,
        decide: impl FnOnce(&Conversation) -> Option<Event>,
    ) -> Result<Option<Seq>, LogError> {
        self.commit_from(|state| decide(state.conversation.of(self.agent())))
    }

    /// Works like [`Self::commit`], but returns only when the log is on the disk.
    pub(crate) fn commit_synced(&self, event: Event) -> Result<Seq, LogError> {
        let seq = self.commit(event)?;
        self.sync()?;
        Ok(seq)
    }

    /// Creates the log if need be, and returns when it is on the disk. It blocks the calling thread,
    /// but others can append meanwhile.
    pub(crate) fn sync(&self) -> Result<(), LogError> {
        let syncer = self.lock_open()?.writer.as_ref().map(LogWriter::syncer);
        match syncer {
            Some(syncer) if self.scratch().is_none() => syncer.sync(),
            _ => Ok(()),
        }
    }

    /// Makes the conversation what it was just after `to`, by the same fold as a resume. It blocks the
    /// calling thread while it reads the whole chain.
    pub(crate) fn rewind_conversation(&self, to: Seq) -> Result<(), LogError> {
        self.open()?;
        let timeline = self.read(|state| state.timeline.rewound_to(to));
        let mut state = SessionState::on_timeline(timeline);
        self.chain().fold(|record| state.apply(record))?;
        let mut inner = self.lock();
        // A background task may have logged something meanwhile.
        for entry in inner.stored().entries_from(state.last_seq.next()) {
            if let Entry::Record(record) = entry? {
                state.apply(&record);
            }
        }
        state.go_live();
        let record = inner.write(None, Event::ConversationRewound { to })?;
        inner.state = state;
        inner.fold_and_publish(record);
        Ok(())
    }

    /// Opens a turn. If the end of the previous turn could not be logged, it logs that first.
    pub(crate) fn begin_turn(&self) -> Result<Seq, LogError> {
        let mut inner = self.lock_open()?;
        if inner.state.activity.turn().is_some() {
            let message = inner.halted.clone();
            inner.end_turn(TurnEnd::Failed, message)?;
        }
        inner.append(None, Event::TurnStarted)
    }

    /// Closes whatever the open turn leaves open, then the turn.
    pub(crate) fn end_turn(
        &self,
        reason: TurnEnd,
        message: Option<String>,
    ) -> Result<(), LogError> {
        self.lock_open()?.end_turn(reason, message)
    }

    /// Tells the followers of a failure that cannot be written to the log.
    pub(crate) fn halt(&self, message: String) {
        let mut inner = self.lock();
        inner.halted = Some(message.clone());
        inner.publish(Update::Halted { message });
    }

    /// Tells the followers that the status has changed. During a turn, the notices are logged as
    /// warnings. Outside one they are only published, so that a notice never creates a log.
    pub(crate) fn announce_status(&self, notices: Vec<String>) {
        let mut unlogged = Vec::new();
        for message in notices {
            let logged = self.commit_from(|state| {
                let is_in_turn = state.activity.turn().is_some();
                is_in_turn.then(|| Event::WarningRaised { message: message.clone() })
            });
            if !matches!(logged, Ok(Some(_))) {
                unlogged.push(message);
            }
        }
        for notice in &mut unlogged {
            self.secrets().mask(notice);
        }
        self.lock().publish(Update::StatusChanged { notices: unlogged });
    }

    pub(crate) fn publish_output(&self, call: &CallId, text: impl FnOnce() -> String) {
        if let Some(live) = &self.lock().live {
            let _ = live.output.send(Update::Output { call: call.clone(), text: text() });
        }
    }

    pub(crate) fn publish_progress(&self, progress: Progress) {
        if let Some(live) = &self.lock().live {
            let _ = live.output.send(Update::Progress(progress));
        }
    }

    /// Ends each follower's stream once it has had every record. It also releases the log's lock,
    /// so that the session no longer counts as running.
    pub(crate) fn close(&self) {
        let mut inner = self.lock();
        inner.live = None;
        if let Some(writer) = &inner.writer {
            writer.release();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        crate::system::lock(&self.shared.inner)
    }

    /// Locks the journal, and creates the log if it does not exist yet.
    fn lock_open(&self) -> Result<MutexGuard<'_, Inner>, LogError> {
        let mut inner = self.lock();
        inner.open()?;
        Ok(inner)
    }
}

impl Inner {
    fn new(
        storage: &Storage,
        project: &Path,
        resumed: Resumed,
        cwd: watch::Sender<Arc<Path>>,
        observer: Option<RecordObserver>,
        secrets: Secrets,
    ) -> Self {
        let Resumed { mut chain, state, is_branch, alias, start_folder } = resumed;
        chain.cut_after(state.last_seq);
        let id = SessionId::generate(Timestamp::now());
        let path = storage.sessions.log_path(project, &id);
        let header = Event::SessionStarted {
            format: FORMAT,
            id: id.clone(),
            cwd: project.into(),
            parent: chain.tip_id().map(|id| Parent { id, seq: state.last_seq }),
            branch: is_branch,
            title: state.title.clone(),
            alias,
            biu: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let live = Some(Live {
            records: broadcast::Sender::new(RECORD_BACKLOG),
            output: broadcast::Sender::new(OUTPUT_BACKLOG),
        });
        let first_seq = state.last_seq.next();
        let inner = Self {
            state,
            chain,
            id,
            path,
            header,
            restarts: 0,
            writer: None,
            live,
            halted: None,
            cwd,
            project: project.into(),
            start_folder,
            first_seq,
            observer,
            secrets,
        };
        inner.publish_cwd();
        inner
    }

    fn publish_cwd(&self) {
        let cwd = match (&self.start_folder, &self.state.worktree) {
            (Some(folder), _) => folder.clone(),
            (None, Some((worktree, _))) => Arc::from(&**worktree),
            (None, None) => self.project.clone(),
        };
        self.cwd.send_replace(cwd);
    }

    fn stored(&self) -> Chain {
        let mut stored = self.chain.clone();
        stored.cut_after(self.state.last_seq);
        stored
    }

    fn open(&mut self) -> Result<(), LogError> {
        if self.create()? { self.close_inherited_work() } else { Ok(()) }
    }

    /// Creates the log, unless it exists. Returns whether it was created.
    fn create(&mut self) -> Result<bool, LogError> {
        if self.writer.is_some() {
            return Ok(false);
        }
        let record = self.next_record(None, self.header.clone());
        self.writer = Some(LogWriter::create(self.path.clone(), &record)?);
        self.chain.push(self.path.clone());
        self.fold_and_publish(record);
        Ok(true)
    }

    /// Logs the end of what the parent log left open: background tasks, and the
    /// turn with its calls. That work belonged to the process that wrote the parent log.
    fn close_inherited_work(&mut self) -> Result<(), LogError> {
        let lost: Vec<_> = self.state.tasks.running().map(|task| task.id.clone()).collect();
        for task in lost {
            let event = Event::TaskEnded {
                task,
                status: TaskStatus::Killed,
                exit_code: None,
                last_lines: String::new(),
            };
            self.append(None, event)?;
        }
        match self.state.activity.turn() {
            Some(_) => self.end_turn(TurnEnd::Crashed, None),
            None => self.close_open_work(),
        }
    }

    fn close_open_work(&mut self) -> Result<(), LogError> {
        for (agent, event) in self.state.activity.closing_events() {
            self.append(agent, event)?;
        }
        Ok(())
    }

    fn end_turn(&mut self, reason: TurnEnd, message: Option<String>) -> Result<(), LogError> {
        if reason != TurnEnd::Answered {
            self.close_open_work()?;
        }
        let title = self.state.title.clone();
        self.append(None, Event::TurnEnded { reason, message, title })?;
        Ok(())
    }

    fn append(&mut self, agent: Option<AgentId>, event: Event) -> Result<Seq, LogError> {
        // The write comes first, so that nobody sees what a resume would lose.
        let record = self.write(agent, event)?;
        Ok(self.fold_and_publish(record))
    }

    fn write(&mut self, agent: Option<AgentId>, mut event: Event) -> Result<Record, LogError> {
        // Requests and screens are folds of the log, so what is masked here reaches neither.
        self.secrets.known().mask_event(&mut event);
        self.secrets.write_fingerprints();
        if let Event::FileChanged { path, after: FileState::File { .. }, .. } = &event
            && is_env_file(path)
        {
            self.secrets.watch(path);
        }
        let record = self.next_record(agent, event);
        self.writer.as_mut().expect("the log is opened first").append(&record)?;
        Ok(record)
    }

    fn next_record(&self, agent: Option<AgentId>, event: Event) -> Record {
        // The log keeps milliseconds, and live folds must see what resumed ones will.
        let now = Timestamp::now();
        let ts = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        Record { seq: self.state.last_seq.next(), ts, agent, event }
    }

    fn fold_and_publish(&mut self, record: Record) -> Seq {
        let seq = record.seq;
        self.halted = None;
        self.state.apply(&record);
        if matches!(record.event, Event::WorktreeEntered { .. } | Event::WorktreeLeft) {
            self.start_folder = None;
            self.publish_cwd();
        }
        if let Some(observe) = &self.observer {
            observe(&record);
        }
        self.publish(Update::Record(Arc::new(record)));
        seq
    }

    fn publish(&self, update: Update) {
        if let Some(live) = &self.live {
            // Sending fails only if there is no follower, which is fine.
            let _ = live.records.send(update);
        }
    }
}
