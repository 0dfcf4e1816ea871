//! All that a session needs in order to go on.

use std::collections::{HashMap, HashSet};

use biu_events::{
    BlobId, Block, CallId, ChangeOrigin, Event, FilePath, FileState, ModelChoice, NewsTopic,
    PermissionMode, Record, Seq, SessionId, Todo,
};
use jiff::Timestamp;

use crate::{Activity, Context, Tasks};

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SessionState {
    pub last_seq: Seq,
    /// The first log of the chain.
    pub root: Option<SessionId>,
    pub context: Context,
    pub activity: Activity,
    pub tasks: Tasks,
    pub todos: Vec<Todo>,
    pub model: Option<ModelChoice>,
    /// The model that last reported usage, and the tokens of that request and its reply.
    pub context_use: Option<(String, u64)>,
    pub skips_cache_next: bool,
    /// When the model was last told the date and its directory, and which directory that was.
    pub last_oriented: Option<(Timestamp, FilePath)>,
    pub mode: PermissionMode,
    /// What the model was last told of its permissions.
    pub permission_news: Option<String>,
    /// The version of each file that the model last read or wrote.
    pub seen_files: HashMap<FilePath, BlobId>,
    /// The full outputs that results have pointed the model to.
    pub full_outputs: HashSet<BlobId>,
    pub call_ids: HashSet<CallId>,
    cwd: Option<FilePath>,
    requested_model: String,
}

impl SessionState {
    pub fn apply(&mut self, record: &Record) {
        self.last_seq = self.last_seq.max(record.seq);
        self.activity.apply(record);
        self.tasks.apply(&record.event);
        match &record.event {
            Event::ModelReplied { blocks, .. } => {
                let calls = blocks.iter().filter_map(Block::as_call);
                self.call_ids.extend(calls.map(|call| call.id.clone()));
            }
            Event::ToolFinished { output, .. } => self.full_outputs.extend(output.full_output),
            _ => {}
        }
        if record.agent.is_none() {
            self.apply_to_main_conversation(record);
        }
    }

    fn apply_to_main_conversation(&mut self, record: &Record) {
        self.context.apply(&record.event);
        match &record.event {
            Event::SessionStarted { id, cwd, .. } => {
                self.root.get_or_insert_with(|| id.clone());
                self.cwd = Some(cwd.clone());
            }
            Event::ContextRebuilt { .. }
            | Event::NewsAdded { topic: NewsTopic::Surroundings, .. } => {
                self.last_oriented = self.cwd.clone().map(|cwd| (record.ts, cwd));
            }
            Event::NewsAdded { topic: NewsTopic::Permissions, text } => {
                self.permission_news = Some(text.clone());
            }
            Event::ModeChanged { mode } => self.mode = *mode,
            Event::ModelSelected(choice) => self.model = Some(choice.clone()),
            Event::ModelRequested(settings) => {
                self.requested_model.clone_from(&settings.choice.model);
            }
            Event::UsageReported { usage, .. } => {
                self.context_use = Some((self.requested_model.clone(), usage.total()));
            }
            Event::CacheBreakRequested => self.skips_cache_next = true,
            Event::ModelReplied { .. } => self.skips_cache_next = false,
            Event::TodosUpdated { todos } => self.todos.clone_from(todos),
            Event::FileRead { path, hash, .. }
            | Event::FileChanged {
                origin: ChangeOrigin::Exact,
                path,
                after: FileState::File { hash, .. },
                ..
            } => {
                self.seen_files.insert(path.clone(), *hash);
            }
            _ => {}
        }
    }
}
