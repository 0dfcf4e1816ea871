//! The fold that the engine runs on. It holds all that a session needs in order to go on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use biu_events::{
    AgentId, BlobId, Block, CallId, ChangeOrigin, Event, FilePath, FileState, Head, MessageId,
    ModelChoice, PermissionMode, Record, Seq, SessionId, TurnEnd, Upload, copy_of, git_dir_of,
};
use jiff::Timestamp;

use crate::{Activity, Conversation, Cost, Tasks, Timeline};

#[derive(Debug, Default)]
pub struct SessionState {
    pub last_seq: Seq,
    /// The first log of the chain.
    pub root: Option<SessionId>,
    pub title: Option<String>,
    pub conversation: Conversation,
    pub timeline: Timeline,
    /// The rewinds that were known when the fold began. What they take back never enters `conversation`.
    known_rewinds: Timeline,
    pub activity: Activity,
    pub tasks: Tasks,
    pub model: Option<ModelChoice>,
    /// The record that selected `model`.
    pub model_selected_at: Seq,
    /// Whether the user has asked that the next request skip the prompt cache.
    pub skips_cache_next: bool,
    pub mode: PermissionMode,
    /// The last mode other than plan that the user switched to in the session.
    pub chosen_mode: Option<PermissionMode>,
    /// The last mode other than plan, however it was set.
    pub working_mode: PermissionMode,
    /// Whether a flag or the settings had turned the sandbox on.
    pub is_sandboxed: bool,
    pub cost: Cost,
    /// The cost of the latest turn alone.
    pub turn_cost: Cost,
    /// How many messages the user has sent in the main conversation.
    pub messages: u64,
    /// How many subagents have been started, and how many attempts.
    pub agents: u64,
    pub attempts: u64,
    /// How many changes the files have had since the log began, in each private copy and, under `None`, outside them.
    changes: HashMap<Option<FilePath>, u64>,
    /// How the last subagent of the latest turn ended.
    pub agent_end: Option<TurnEnd>,
    pub style: Option<String>,
    /// Where the latest log was started.
    project: FilePath,
    /// The folder and the branch of the worktree that the session works in.
    pub worktree: Option<(FilePath, String)>,
    pub open_snapshot: Option<OpenSnapshot>,
    /// The paths that traced commands have touched, and whose changes are not in the log yet.
    pub touched: BTreeMap<FilePath, Touch>,
    /// The commands that tracing kept from working, and that run untraced from now on.
    pub untraced_commands: HashSet<String>,
    pub uploads: Vec<Upload>,
    /// How many of `uploads` came before the last message.
    pub earlier_uploads: usize,
    /// Where each repository's HEAD was last seen.
    pub heads: HashMap<FilePath, Head>,
    /// The full outputs and uploads that the model may be pointed to.
    pub full_outputs: HashSet<BlobId>,
    /// The hashes of the call ids that models have used. Hashes keep a long log small in memory.
    call_ids: HashSet<u64>,
    /// The same for the uuids of the user's messages, whether they were sent or only queued.
    message_ids: HashSet<u64>,
    hasher: RandomState,
    pub turn_began: Timestamp,
    /// The latest log of the chain.
    log: Option<SessionId>,
}

/// What a traced command found at a path that it was about to change.
#[derive(Debug, Clone)]
pub struct Touch {
    pub before: FileState,
    pub moved_from: Option<FilePath>,
    pub is_unsure: bool,
    pub call: Option<CallId>,
    pub agent: Option<AgentId>,
    pub ts: Timestamp,
    /// The log that recorded the touch.
    pub log: Option<SessionId>,
}

/// The files as they were before commands whose changes are not all in the log yet.
#[derive(Debug, Clone)]
pub struct OpenSnapshot {
    pub manifest: BlobId,
    pub call: Option<CallId>,
    pub agent: Option<AgentId>,
    pub named: Vec<FilePath>,
    pub is_background: bool,
    pub taken: Timestamp,
    pub turn_began: Timestamp,
    pub deadline: Option<Timestamp>,
    /// The log that recorded the snapshot.
    pub log: Option<SessionId>,
    /// The states that the log has recorded for paths since the snapshot.
    pub known: BTreeMap<FilePath, FileState>,
}

impl SessionState {
    /// Begins a fold of records that `timeline` has already seen.
    ///
    /// The state keeps only the live context, as memory must not grow with the log. So it cannot go back
    /// when it meets a rewind, and has to know of each one beforehand.
    pub fn on_timeline(timeline: Timeline) -> Self {
        Self { known_rewinds: timeline, ..Self::default() }
    }

    /// Ends a fold that began [`Self::on_timeline`]. Every record from here on is live.
    pub fn go_live(&mut self) {
        self.known_rewinds = Timeline::default();
    }

    pub fn apply(&mut self, record: &Record) {
        if self.known_rewinds.is_live(record.seq) {
            let cwd = self.worktree.as_ref().map_or(&self.project, |(path, _)| path);
            self.conversation.apply(record, cwd);
        }
        self.apply_without_context(record);
    }

    /// Works like [`Self::apply`], but leaves `conversation` empty. That is by far the largest part of the state.
    pub fn apply_without_context(&mut self, record: &Record) {
        self.last_seq = self.last_seq.max(record.seq);
        self.follow_uploads(record);
        self.timeline.apply(record);
        self.activity.apply(record);
        self.tasks.apply(record);
        self.cost.apply(record);
        if !record.is_aside() {
            self.turn_cost.apply(record);
        }
        self.follow_files(record);
        match &record.event {
            Event::ModelReplied { blocks, .. } => {
                let calls = blocks.iter().filter_map(Block::as_call);
                self.call_ids.extend(calls.map(|call| self.hasher.hash_one(&call.id)));
            }
            Event::AgentStarted { .. } if let Some(agent) = &record.agent => {
                let count = if agent.is_attempt() { &mut self.attempts } else { &mut self.agents };
                *count = agent.number().max(*count);
            }
            Event::SessionStarted { .. } => self.changes.clear(),
            Event::FileChanged { path, .. } if git_dir_of(path).is_none() => {
                *self.changes.entry(copy_of(path).map(FilePath::from)).or_default() += 1;
            }
            Event::AgentEnded { reason, .. } if !record.is_aside() => {
                self.agent_end = Some(*reason)
            }
            Event::ToolFinished { output, .. } => self.full_outputs.extend(output.full_output),
            _ => {}
        }
        if record.agent.is_none() {
            self.apply_to_main_conversation(record);
        }
    }

    /// Returns a number that grows with each change to the files that an agent in `cwd` works on.
    pub fn changes_around(&self, cwd: &Path) -> u64 {
        self.changes.get(&copy_of(cwd).map(FilePath::from)).copied().unwrap_or(0)
    }

    /// Returns whether a model has already used this call id.
    pub fn has_used(&self, call: &CallId) -> bool {
        self.call_ids.contains(&self.hasher.hash_one(call))
    }

    pub fn has_received(&self, message: &MessageId) -> bool {
        self.message_ids.contains(&self.hasher.hash_one(message))
    }

    fn apply_to_main_conversation(&mut self, record: &Record) {
        match &record.event {
            Event::SessionStarted { id, title, cwd, .. } => {
                self.project = cwd.clone();
                self.root.get_or_insert_with(|| id.clone());
                self.log = Some(id.clone());
                if title.is_some() {
                    self.title.clone_from(title);
                }
            }
            Event::SessionRenamed { title } => self.title.clone_from(title),
            Event::UserMessage { uuid, .. } => {
                self.messages += 1;
                self.message_ids.insert(self.hasher.hash_one(uuid));
            }
            Event::MessageQueued { uuid, .. } => {
                self.message_ids.insert(self.hasher.hash_one(uuid));
            }
            Event::TurnStarted => {
                self.turn_cost = Cost::default();
                self.agent_end = None;
            }
            Event::ModeChanged { mode, chosen } => {
                self.mode = *mode;
                if *mode != PermissionMode::Plan {
                    self.working_mode = *mode;
                    if *chosen {
                        self.chosen_mode = Some(*mode);
                    }
                }
            }
            Event::SandboxChanged { on } => self.is_sandboxed = *on,
            Event::ModelSelected(choice) => {
                self.model = Some(choice.clone());
                self.model_selected_at = record.seq;
            }
            Event::StyleSelected { name } => self.style = Some(name.clone()),
            Event::WorktreeEntered { path, branch } => {
                self.worktree = Some((path.clone(), branch.clone()));
            }
            Event::WorktreeLeft => self.worktree = None,
            Event::CacheBreakRequested => self.skips_cache_next = true,
            Event::ModelReplied { .. } => self.skips_cache_next = false,
            _ => {}
        }
    }

    fn follow_uploads(&mut self, record: &Record) {
        match &record.event {
            Event::FileUploaded(upload) => {
                self.full_outputs.insert(upload.blob);
                self.uploads.push(upload.clone());
            }
            Event::UserMessage { uuid, .. } | Event::MessageQueued { uuid, .. }
                if record.agent.is_none() && self.activity.queued(uuid).is_none() =>
            {
                self.earlier_uploads = self.uploads.len();
            }
            _ => {}
        }
    }

    /// Forgets the open snapshot and the touched paths. A branch needs this, because the commands
    /// that were running where it starts went on in the original session.
    pub fn forget_running_commands(&mut self) {
        self.open_snapshot = None;
        self.touched.clear();
    }

    fn note_state(&mut self, path: &FilePath, state: &FileState) {
        if let Some(open) = &mut self.open_snapshot {
            open.known.insert(path.clone(), state.clone());
        }
    }

    fn follow_files(&mut self, record: &Record) {
        match &record.event {
            Event::TurnStarted if record.agent.is_none() => self.turn_began = record.ts,
            Event::SnapshotTaken { manifest, call, deadline, named, background } => {
                self.open_snapshot = Some(OpenSnapshot {
                    manifest: *manifest,
                    call: call.clone(),
                    agent: record.agent.clone(),
                    named: named.clone(),
                    is_background: *background,
                    taken: record.ts,
                    turn_began: self.turn_began,
                    deadline: *deadline,
                    log: self.log.clone(),
                    known: BTreeMap::new(),
                });
            }
            Event::SnapshotClosed { .. } => self.open_snapshot = None,
            Event::SessionStarted { branch: true, .. } => self.forget_running_commands(),
            Event::FileTouched { call, path, before, moved_from, unsure } => {
                let touch = Touch {
                    before: before.clone(),
                    moved_from: moved_from.clone(),
                    is_unsure: *unsure,
                    call: call.clone(),
                    agent: record.agent.clone(),
                    ts: record.ts,
                    log: self.log.clone(),
                };
                self.touched.insert(path.clone(), touch);
            }
            Event::CommandUntraced { command } => {
                self.untraced_commands.insert(command.clone());
            }
            Event::FileUnchanged { path } => {
                if let Some(touch) = self.touched.remove(path) {
                    self.note_state(path, &touch.before);
                }
            }
            Event::FileChanged { origin, path, after, .. } => {
                if *origin == ChangeOrigin::Traced {
                    self.touched.remove(path);
                }
                self.note_state(path, after);
            }
            Event::HeadSeen { repository, head } => {
                self.heads.insert(repository.clone(), head.clone());
            }
            _ => {}
        }
    }
}
