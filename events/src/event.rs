//! The lines of a session log. `docs/log-format.md` describes each one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    AgentId, AgentManner, Alias, Attachment, BlobId, Block, ByteRange, CallId, CallLabel,
    CallOutcome, ChangeFlags, ChangeOrigin, CommandOutput, CompactionReason, DecidedBy, Decision,
    Delivery, FilePath, FileState, Goal, GoalReport, Head, HookOutcome, Inquiry, MessageId,
    ModelChoice, NewsTopic, PermissionMode, PermissionPrompt, RebuildCause, RequestSettings,
    RestoreAction, ReviewMark, Seq, SessionId, StopReason, TaskId, TaskStatus, Todo, ToolOutput,
    ToolSpec, TurnEnd, Uncovered, Upload, Usage, Withdrawal,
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
