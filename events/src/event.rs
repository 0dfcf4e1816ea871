//! The lines of a session log. `docs/log-format.md` describes each one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    AgentId, AgentManner, Alias, Attachment, BlobId, Block, ByteRange, CallId, CallLabel,
    ChangeFlags, ChangeOrigin, CommandOutput, DecidedBy, Decision, FilePath, FileState, Goal,
    GoalReport, Head, Inquiry, MessageId, ModelChoice, PermissionMode, PermissionPrompt,
    RequestSettings, RestoreAction, ReviewMark, Seq, SessionId, StopReason, TaskId, Todo,
    ToolOutput, ToolSpec, Uncovered, Upload, Usage,
};

/// One line of a session log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: Seq,
    #[serde(serialize_with = "with_milliseconds")]
    pub ts: Timestamp,
    /// The agent whose conversation the record belongs to, or `None` for the main conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentId>,
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    /// Returns whether the record belongs to a question that the user has asked aside. That runs beside
    /// the turns, and is no part of any.
    pub fn is_aside(&self) -> bool {
        self.agent.as_ref().is_some_and(AgentId::is_aside)
    }
}

/// Writes exactly three decimals, so that timestamps have a fixed width and sort as text.
fn with_milliseconds<S: Serializer>(ts: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{ts:.3}"))
}

/// A fact about a session. Every change of state is one of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first record of every log.
    SessionStarted {
        format: u32,
        id: SessionId,
        cwd: FilePath,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<Parent>,
        /// This log is a branch: the parent stays a conversation of its own, which may go on.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        branch: bool,
        /// The title is repeated here and in `TurnEnded`, so that a list reads only a log's ends.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        title: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        alias: Option<Alias>,
        /// The version of biu that wrote this log.
        #[serde(default)]
        biu: String,
    },
    /// The alias no longer names this conversation. This is always a log's last record.
    AliasReleased,
    SessionRenamed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        title: Option<String>,
    },
    ModelSelected(ModelChoice),
    /// Requests skip the prompt cache until one is answered.
    CacheBreakRequested,
    /// Sets the system prompt and the tools from here on. Earlier reasoning is no longer sent.
    ContextRebuilt {
        cause: RebuildCause,
        instructions: String,
        surroundings: String,
        tools: Vec<ToolSpec>,
    },
    /// These tools join the others from here on, in a way that leaves the prompt cache warm.
    ToolsAdded {
        tools: Vec<ToolSpec>,
    },
    /// The model has asked to load these deferred tools.
    ToolsLoaded {
        names: Vec<String>,
    },
    StyleSelected {
        name: String,
    },
    /// Tells the model something that it must know. The text is appended to the conversation, so
    /// that earlier requests stay a valid prefix.
    NewsAdded {
        topic: NewsTopic,
        text: String,
    },
    /// This image was refused for `model`, so its requests leave it out from here on.
    ImageOmitted {
        blob: BlobId,
        model: String,
        reason: String,
    },
    /// This agent starts from another's context, without the items from `before` on.
    ContextForked {
        before: Seq,
        /// The agent whose context is copied, or `None` for the main conversation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        of: Option<AgentId>,
    },
    CompactionStarted {
        reason: CompactionReason,
        /// An estimate of the context's size.
        tokens: u64,
    },
    /// The summary stands in for the items before `kept_from`, apart from the `pinned` ones.
    ContextCompacted {
        summary: String,
        kept_from: Seq,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pinned: Vec<Seq>,
        /// An estimate of the context's new size.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tokens: Option<u64>,
    },
    /// A short note stands in for each of these tool results and messages, which are named by their
    /// records. Earlier reasoning is no longer sent.
    ItemsSetAside {
        items: Vec<Seq>,
        /// The user has asked for it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        chosen: bool,
    },
    /// While the item of this record is pinned, it is neither set aside nor replaced by a summary.
    ItemPinned {
        item: Seq,
        pinned: bool,
    },
    /// Tells the model of the instruction file in a subfolder in which it has begun to work.
    InstructionsAdded {
        path: FilePath,
        text: String,
    },
    ContextCleared,
    /// The conversation is again as it was just after the record `to`.
    ConversationRewound {
        to: Seq,
    },

    FileUploaded(Upload),
    TurnStarted,
    /// This turn carries on the last message's work, which was cut short.
    TurnContinued,
    /// Says how the message that follows in this turn is to be worked on.
    GoalSet(Goal),
    GoalEnded(GoalReport),
    UserMessage {
        uuid: MessageId,
        content: String,
        /// The slash command that `content` came from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        typed: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// A message is waiting in the queue, until a `UserMessage` or `MessageWithdrawn` has its uuid.
    MessageQueued {
        uuid: MessageId,
        content: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        delivery: Delivery,
        /// `content` is a slash command, which becomes a prompt when its turn comes.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        command: bool,
    },
    MessageWithdrawn {
        uuid: MessageId,
        cause: Withdrawal,
    },
    /// The user has typed a shell command. It starts and finishes like a call of the model's.
    ShellRequested {
        call: CallId,
        command: String,
    },
    /// A slash command has started as a turn of its own. It stays out of the conversation.
    CommandStarted {
        typed: String,
    },
    CommandFinished {
        output: CommandOutput,
    },
    /// A slash command or a skill makes a call. Its permissions are checked like those of a call of
    /// the model's.
    CallRequested {
        call: CallId,
        name: String,
        arguments: String,
        #[serde(flatten)]
        label: CallLabel,
    },
    /// The first record of a subagent or an attempt, and of each time that it goes on after its end.
    AgentStarted {
        call: CallId,
        agent_type: String,
        description: String,
        #[serde(flatten)]
        manner: AgentManner,
    },
    /// A message waits for this running subagent, until its next `UserMessage`.
    AgentMessaged {
        text: String,
    },
    AgentEnded {
        reason: TurnEnd,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// Its last message.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        answer: String,
    },
    /// Until its end, this agent works in `folder`, a private copy of `source`. What it changes there is no
    /// change to the user's files.
    CopyMade {
        folder: FilePath,
        source: FilePath,
        /// The copy has the changes from this agent's earlier one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        goes_on: bool,
    },
    /// What the agent `of` changed in its copy has been merged into the user's files.
    CopyMerged {
        of: AgentId,
    },
    TurnEnded {
        reason: TurnEnd,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        title: Option<String>,
    },

    /// One attempt at a request begins. These settings and the earlier records determine its body.
    ModelRequested(RequestSettings),
    TextStreamed {
        text: String,
    },
    ReasoningStreamed {
        text: String,
    },
    /// The model has begun to write something that is logged only once it is whole, such as a call.
    ReplyBegan,
    /// The open request's usage so far. It replaces an earlier report for that request.
    UsageReported {
        #[serde(flatten)]
        usage: Usage,
        /// The cost in dollars, or `None` when the price is unknown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usd: Option<f64>,
    },
    ModelReplied {
        stop: StopReason,
        blocks: Vec<Block>,
    },
    /// The attempt has failed. What it streamed is no part of the conversation.
    RequestFailed {
        error: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_in_ms: Option<u64>,
    },

    /// The permission mode has changed. A resume keeps it only if it is stricter than that run's own.
    ModeChanged {
        mode: PermissionMode,
        /// The user switched to it in the session. Otherwise it comes from a flag or the settings.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        chosen: bool,
    },
    /// The sandbox is on or off from here on, whatever the mode is. A resume only says that it was on.
    SandboxChanged {
        on: bool,
    },
    /// A working directory was added. This event, `DirectoryRemoved` and `TrustChanged` are kept
    /// only for audit.
    DirectoryAdded {
        path: FilePath,
    },
    DirectoryRemoved {
        path: FilePath,
    },
    TrustChanged {
        path: FilePath,
        trusted: bool,
    },
    HookRan {
        event: String,
        command: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        outcome: HookOutcome,
        elapsed_ms: u64,
    },
    /// A hook replaced the call's arguments. The model's own stay in the conversation.
    CallRewritten {
        call: CallId,
        arguments: String,
        #[serde(flatten)]
        label: CallLabel,
    },
    PermissionRequested(PermissionPrompt),
    /// A call was allowed or denied. This is kept for audit, and grants nothing after a resume.
    PermissionDecided {
        call: CallId,
        decision: Decision,
        by: DecidedBy,
        /// The rule that decided, or that the answer granted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        /// The file that holds that rule.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<String>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reason: String,
    },
    QuestionAsked(Inquiry),
    QuestionAnswered {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        /// One list of answers for each question, or `None` if the user gave no answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answers: Option<Vec<Vec<String>>>,
    },
    ToolStarted {
        call: CallId,
    },
    ToolFinished {
        call: CallId,
        outcome: CallOutcome,
        #[serde(flatten)]
        output: ToolOutput,
    },

    /// The model has seen this version of a file. Its contents are not stored.
    FileRead {
        call: CallId,
        path: FilePath,
        hash: BlobId,
        /// The parts that the model was not shown, if that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unseen: Option<Vec<ByteRange>>,
    },
    /// A traced command is about to change this path. The change counts as unfinished until a
    /// traced `FileChanged` or a `FileUnchanged` names the path.
    FileTouched {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        path: FilePath,
        before: FileState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        moved_from: Option<FilePath>,
        /// The process is a daemon, which may be working for someone else by now.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unsure: bool,
    },
    /// A path that `FileTouched` named has not changed after all.
    FileUnchanged {
        path: FilePath,
    },
    /// Replaces the `unsure` flag of these earlier changes, now that more is known of who made
    /// them.
    ChangesReassessed {
        changes: Vec<Seq>,
        unsure: bool,
    },
    /// Tracing has kept this command from working, so it runs untraced from here on.
    CommandUntraced {
        command: String,
    },
    /// A command has changed something that undo does not take back.
    UncoveredChanged {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        path: FilePath,
        place: Uncovered,
    },
    /// A path has changed. biu logs its own changes before it makes them, and logs the reverse
    /// change if one then fails.
    FileChanged {
        /// The call that made the change, or `None` if no call did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        origin: ChangeOrigin,
        path: FilePath,
        before: FileState,
        after: FileState,
        /// Where the file or folder that is now at `path` was before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        moved_from: Option<FilePath>,
        /// The changes that this one takes back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        reverts: Vec<Seq>,
        #[serde(flatten)]
        flags: ChangeFlags,
    },
    /// A scan has recorded the state of the files. Scans find the changes of commands that tracing
    /// cannot follow.
    SnapshotTaken {
        manifest: BlobId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        /// When the command times out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
        /// The paths that the text of the running commands names.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        named: Vec<FilePath>,
        /// Only background tasks are running.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        background: bool,
    },
    /// Every change since the snapshot is in the log. Later ones are the user's.
    SnapshotClosed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        manifest: Option<BlobId>,
    },
    /// Records where git's HEAD is, after it has moved.
    HeadSeen {
        repository: FilePath,
        #[serde(flatten)]
        head: Head,
    },
    RestoreStarted {
        action: RestoreAction,
        /// The message that an undo or a rewind names.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        uuid: Option<MessageId>,
        /// The restore that a redo takes back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        of: Option<Seq>,
    },
    RestoreEnded {
        /// The changes that needed no restoring, because nothing of them was left.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        moot: Vec<Seq>,
        /// Changes that the user kept, or that no second try could take back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skipped: Vec<Seq>,
    },
    /// The user has reviewed these parts of the agent's changes to a file.
    ChangesReviewed(ReviewMark),
    TodosUpdated {
        todos: Vec<Todo>,
    },
    PlanApproved {
        plan: String,
        /// The command prefixes that were approved with the plan. A resume does not grant them
        /// again.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvals: Vec<String>,
    },
    WorktreeEntered {
        path: FilePath,
        branch: String,
    },
    WorktreeLeft,
    /// A command has started in the background.
    TaskStarted {
        task: TaskId,
        call: CallId,
        command: String,
    },
    TaskEnded {
        task: TaskId,
        status: TaskStatus,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        last_lines: String,
    },
    WarningRaised {
        message: String,
    },

    /// Stands in for a record that an import has left out, so that the others keep their numbers.
    RecordOmitted,

    /// A type that a newer biu wrote.
    #[serde(other)]
    Unknown,
}

/// Names the earlier log, and the record in it, that a log continues from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub id: SessionId,
    pub seq: Seq,
}

/// Says why the system prompt and the tools were set anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RebuildCause {
    Start,
    InstructionsChanged,
    ToolsChanged,
    ReasoningRejected,
    Compacted,
    Cleared,
    /// A side conversation begins, in which a part of the main one is summarised.
    Summary,
    /// A side conversation begins, in which a commit message or a similar text is written.
    Draft,
    /// A side conversation begins, in which the user asks something before the main one has begun.
    Aside,
    #[serde(other)]
    Other,
}

/// Says what an [`Event::NewsAdded`] tells the model about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewsTopic {
    /// The date or the working directory has changed.
    Surroundings,
    TasksEnded,
    OutputLimit,
    RepeatedFailure,
    /// The text describes plan mode, the working directories and the sandbox.
    Permissions,
    Hook,
    FilesRestored,
    /// The text repeats what a summary must not lose: the plan, the task list and the running
    /// commands.
    OpenWork,
    SummaryWanted,
    DraftWanted,
    /// The text has a question that the user asks aside.
    Aside,
    /// The text is the output of a shell command that the user ran.
    Shell,
    /// The text lists the skills, agent types and deferred tools.
    Inventory,
    /// The text has the memories that the user has saved since the memory's index was rendered.
    Memory,
    /// The text says that the work was cut short, and is to go on.
    Continued,
    /// The text names the check that must pass, or has the output of one that has failed.
    Goal,
    /// The text has the answer of each subagent that has ended, and that no call has reported.
    Subagents,
    /// The text says where an agent's private copy is, or what was merged from one.
    Copy,
    /// The text has the schema that the answer must fit, or says how it does not.
    AnswerSchema,
    /// The text says that the conversation comes from another agent or folder, or repeats what that agent
    /// has told its model.
    Imported,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionReason {
    Manual,
    /// The provider refused the conversation as too long.
    Overflow,
    #[serde(other)]
    Auto,
}

/// When a message that arrives during a turn reaches the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The message is sent with the running turn's next request.
    #[default]
    Steer,
    /// The message starts a turn of its own, once the running turn has been answered.
    #[serde(other)]
    AfterTurn,
}

/// Says who or what took a queued message back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    User,
    Hook,
    /// The turn that it waited for ended without an answer, so it is a draft again.
    #[serde(other)]
    TurnStopped,
}

/// Says why a turn, or a subagent's work, has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    Answered,
    Interrupted,
    /// The log stops inside this turn. The session that resumes the log writes this.
    Crashed,
    MaxTurns,
    MaxCost,
    /// A goal's check keeps failing, and the work no longer gets any closer to it.
    NoProgress,
    RepeatedFailure,
    OutputLimit,
    Refused,
    /// A hook ended the turn, or dropped the message that would have opened it.
    Blocked,
    #[serde(other)]
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Ok,
    Denied,
    Interrupted,
    #[serde(other)]
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Running,
    Done,
    Killed,
    #[serde(other)]
    Failed,
}

impl CallOutcome {
    /// Returns the word with which a screen marks a call that did not succeed.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Ok => None,
            Self::Denied => Some("denied"),
            Self::Interrupted => Some("interrupted"),
            Self::Error => Some("failed"),
        }
    }
}

impl TaskStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookOutcome {
    Ok,
    Blocked,
    #[serde(other)]
    Failed,
}
