//! The fold behind every screen. It turns each record into [`Change`]s for the conversation that has
//! been shown, and holds what is open now: the prompt, the questions and the phase of the turn.

use std::path::{Path, PathBuf};
use std::time::Duration;

use biu_events::{
    AgentId, Attachment, CallId, CallKind, CallOutcome, CommandOutput, Count, Event, FilePath,
    GoalReport, Inquiry, PermissionPrompt, RebuildCause, Record, RestoreAction, Seq, StopReason,
    TaskStatus, Todo, TodoStatus, ToolCall, ToolOutput, TurnEnd, Withdrawal,
};

use crate::activity::OUTCOME_UNKNOWN;
use crate::changed_files::ChangedFiles;
use crate::{
    Activity, BYTES_PER_TOKEN, ChangedFile, QueuedMessage, Subagent, Tasks, one_line, shown,
};

const MAX_LABEL_BYTES: usize = 100;

#[derive(Debug, Default)]
pub struct Transcript {
    activity: Activity,
    tasks: Tasks,
    /// The text of the reply that is still arriving.
    streamed: String,
    files: ChangedFiles,
    /// The kind of the restore that is under way.
    restoring: Option<RestoreAction>,
    /// Where the latest log was started.
    project: PathBuf,
    worktree: Option<PathBuf>,
    prompt: Option<OpenPrompt>,
    inquiry: Option<OpenInquiry>,
    phase: Phase,
    todos: Vec<Todo>,
    title: Option<String>,
    first_message: Option<String>,
    /// Whether the running turn works on a message.
    has_message: bool,
    is_cut_short: bool,
}

/// A permission prompt that waits for its answer.
#[derive(Debug, Clone)]
pub struct OpenPrompt {
    /// The prompt's record, which the answer names.
    pub seq: Seq,
    pub call: ToolCall,
    pub prompt: PermissionPrompt,
    /// The subagent that made the call, if one did.
    pub subagent: Option<Subagent>,
}

impl OpenPrompt {
    pub fn title(&self) -> String {
        if self.call.label.kind == CallKind::Plan {
            return "Approve this plan?".to_owned();
        }
        let tool = one_line(&self.call.name, 64);
        match &self.subagent {
            Some(agent) => format!("Allow {tool} for {} ({})?", agent.id, agent.agent_type),
            None => format!("Allow {tool}?"),
        }
    }
}

/// Questions that wait for their answers.
#[derive(Debug, Clone)]
pub struct OpenInquiry {
    /// The inquiry's record, which the answers name.
    pub seq: Seq,
    pub inquiry: Inquiry,
}

/// What a running turn is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Working,
    Thinking,
    Streaming,
    Compacting,
    /// The model is writing a commit message or the like.
    Drafting,
    /// A request has failed, and is about to be sent again.
    Retrying,
}

/// What one record adds to the transcript.
#[derive(Debug)]
pub enum Change<'a> {
    UserSaid {
        text: &'a str,
        attachments: &'a [Attachment],
    },
    /// A queued message that will not be sent.
    Withdrawn {
        message: QueuedMessage,
        cause: Withdrawal,
    },
    Reasoned(&'a str),
    /// A piece of a reply, which a failed request may yet take back.
    Streamed(&'a str),
    /// A reply's whole text. `is_cut` means that the next reply goes on in mid-sentence.
    Replied {
        text: String,
        is_cut: bool,
    },
    /// What was streamed since the last reply does not count.
    Discarded,
    /// A call that has yet to pass the gate.
    Called(ToolCall),
    Started(&'a CallId),
    Asked {
        call: ToolCall,
        prompt: &'a PermissionPrompt,
    },
    /// A slash command that runs as a turn.
    Typed(&'a str),
    /// The output of a slash command.
    Printed(&'a CommandOutput),
    Questioned(&'a Inquiry),
    CallEnded {
        call: ToolCall,
        outcome: CallOutcome,
        output: &'a ToolOutput,
        /// Absent for a call that never started.
        elapsed: Option<Duration>,
    },
    /// The task list has been replaced.
    Planned(&'a [Todo]),
    /// The session now works in this worktree and on this branch, or with `None` in the project
    /// again.
    Moved(Option<(&'a FilePath, &'a str)>),
    Retrying {
        error: &'a str,
        wait: Duration,
    },
    /// The files that a turn has changed. This comes just before the end of that turn.
    FilesChanged(Vec<ChangedFile>),
    /// A restore that ran outside a turn, as in early logs. One in a turn prints its own report.
    Restored {
        action: RestoreAction,
        files: Vec<ChangedFile>,
    },
    /// The work towards a check has ended.
    GoalEnded(&'a GoalReport),
    Cleared,
    Rewound,
    Renamed(Option<&'a str>),
    Notice(String),
    /// News that is no cause for concern.
    Remark(String),
    TurnEnded {
        reason: TurnEnd,
        message: Option<&'a str>,
    },
}

impl Transcript {
    /// Starts a transcript that takes `project` for the project until a log says where it was
    /// started.
    pub fn within(project: &Path) -> Self {
        Self { project: project.into(), ..Self::default() }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn cwd(&self) -> &Path {
        self.worktree.as_ref().unwrap_or(&self.project)
    }

    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    pub fn prompt(&self) -> Option<&OpenPrompt> {
        self.prompt.as_ref()
    }

    pub fn inquiry(&self) -> Option<&OpenInquiry> {
        self.inquiry.as_ref()
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Describes what the running turn is doing, in a few words.
    pub fn status(&self) -> &str {
        let current = self.todos.iter().find(|todo| todo.status == TodoStatus::InProgress);
        match (self.phase, current.map(|todo| todo.active_form.as_ref().unwrap_or(&todo.content))) {
            (Phase::Retrying, _) => "Retrying",
            (Phase::Compacting, _) => "Compacting",
            (Phase::Drafting, _) => "Drafting",
            (Phase::Working, _)
                if self.activity.calls().iter().all(|it| it.agent.is_some())
                    && !self.activity.subagents().is_empty() =>
            {
                "Waiting for subagents"
            }
            (_, Some(task)) => task,
            (Phase::Thinking, None) => "Thinking",
            (Phase::Streaming, None) => "Writing",
            (Phase::Working, None) => "Working",
        }
    }

    /// Closes the prompt and the questions, as nobody can take their answers any more.
    pub fn abandon_questions(&mut self) {
        self.prompt = None;
        self.inquiry = None;
    }

    /// Returns the events with which a resume will close the turn that a crash has left open. A screen
    /// can apply them at once, and the real ones then change nothing more.
    pub fn closing_of_crashed_turn(&self) -> Vec<(Option<AgentId>, Event)> {
        if self.activity.turn().is_none() {
            return Vec::new();
        }
        let mut events = self.activity.closing_events();
        events.push((
            None,
            Event::TurnEnded { reason: TurnEnd::Crashed, message: None, title: None },
        ));
        events
    }

    /// Returns whether no turn runs, and `/continue` would carry the last one on.
    pub fn can_continue(&self) -> bool {
        self.is_cut_short && self.activity.turn().is_none()
    }

    /// Returns the task list, as long as a part of it is not done.
    pub fn open_todos(&self) -> &[Todo] {
        let is_open = self.todos.iter().any(|todo| todo.status != TodoStatus::Completed);
        if is_open { &self.todos } else { &[] }
    }

    /// Returns the conversation's title, or else the start of its first message.
    pub fn label(&self) -> Option<&str> {
        self.title.as_deref().or(self.first_message.as_deref())
    }

    pub fn apply<'a>(&mut self, record: &'a Record) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        if record.is_aside() {
            return changes;
        }
        self.follow_questions(record);
        self.follow_status(record);
        self.tasks.apply(record);
        if record.agent.is_none() {
            self.follow_replies(&record.event, &mut changes);
        }
        match &record.event {
            Event::SessionStarted { cwd, .. } => self.project = cwd.to_path_buf(),
            Event::WorktreeEntered { path, .. } => self.worktree = Some(path.to_path_buf()),
            Event::WorktreeLeft => self.worktree = None,
            _ => {}
        }
        changes.extend(self.follow_files(record));
        let call = |id| self.activity.call(id).map(|open| open.call.clone());
        changes.extend(match &record.event {
            Event::PermissionRequested(prompt) => call(&prompt.call)
                .map(|open| Change::Asked { call: prompt.shown_call(&open), prompt }),
            Event::ToolFinished { call: id, outcome, output } => {
                // A crash leaves no record of when the call ended.
                let is_timed = output.text != OUTCOME_UNKNOWN;
                let started =
                    self.activity.call(id).and_then(|open| open.started).filter(|_| is_timed);
                let elapsed = started.map(|at| record.ts.duration_since(at).unsigned_abs());
                call(id).map(|call| Change::CallEnded { call, outcome: *outcome, output, elapsed })
            }
            Event::ToolStarted { call } => Some(Change::Started(call)),
            Event::SessionRenamed { title } => Some(Change::Renamed(title.as_deref())),
            Event::RequestFailed { error, retry_in_ms: Some(wait) } => {
                Some(Change::Retrying { error, wait: Duration::from_millis(*wait) })
            }
            Event::MessageWithdrawn { uuid, cause } => {
                let message = self.activity.queued(uuid).cloned();
                message.map(|message| Change::Withdrawn { message, cause: *cause })
            }
            Event::CommandStarted { typed } => Some(Change::Typed(typed)),
            Event::TurnContinued => Some(Change::Typed("/continue")),
            Event::GoalEnded(report) => Some(Change::GoalEnded(report)),
            Event::AgentEnded { reason, message, .. } => {
                let agent =
                    self.activity.subagent_of(record).filter(|agent| agent.is_in_background);
                let fate = match message {
                    Some(problem) => format!("stopped: {problem}"),
                    None if *reason == TurnEnd::Answered => "finished.".to_owned(),
                    None => "stopped.".to_owned(),
                };
                agent.map(|agent| Change::Remark(format!("{} has {fate}", agent.name())))
            }
            Event::CommandFinished { output } => Some(Change::Printed(output)),
            Event::QuestionAsked(inquiry) => Some(Change::Questioned(inquiry)),
            Event::TodosUpdated { todos } if record.agent.is_none() => Some(Change::Planned(todos)),
            Event::WorktreeEntered { path, branch } => Some(Change::Moved(Some((path, branch)))),
            Event::WorktreeLeft => Some(Change::Moved(None)),
            Event::ContextCleared => Some(Change::Cleared),
            Event::ConversationRewound { .. } => Some(Change::Rewound),
            Event::ImageOmitted { blob, reason, .. } => {
                Some(Change::Notice(format!("going on without the image {blob:.12}: {reason}")))
            }
            Event::ContextRebuilt {
                cause: RebuildCause::ToolsChanged | RebuildCause::InstructionsChanged,
                ..
            } if record.agent.is_none() => {
                let text =
                    "the tools or the system prompt have changed, so the prompt cache starts anew";
                Some(Change::Notice(text.to_owned()))
            }
            Event::WarningRaised { message } => Some(Change::Notice(message.clone())),
            // Whoever has stopped a task knows of its end.
            Event::TaskEnded { task, status, .. } if *status != TaskStatus::Killed => {
                let task = self.tasks.get(task);
                task.map(|task| Change::Remark(format!("{}: {}.", task.name(), task.state())))
            }
            Event::InstructionsAdded { path, .. } if record.agent.is_none() => {
                Some(Change::Remark(format!("Loaded {}.", shown(path, self.cwd()))))
            }
            Event::ItemsSetAside { items, chosen: false } if record.agent.is_none() => {
                let results = Count::new(items.len(), "old tool result", "old tool results");
                Some(Change::Remark(format!("Set {results} aside, to keep the context small.")))
            }
            Event::CompactionStarted { tokens, .. } => {
                Some(Change::Notice(format!("compacting a conversation of about {tokens} tokens")))
            }
            Event::ContextCompacted { summary, .. } => {
                let tokens = summary.len() as u64 / BYTES_PER_TOKEN;
                Some(Change::Notice(format!("compacted it to a summary of about {tokens} tokens")))
            }
            Event::TurnEnded { reason: TurnEnd::Crashed, .. } if self.activity.turn().is_none() => {
                None
            }
            Event::TurnEnded { reason, message, .. } => {
                Some(Change::TurnEnded { reason: *reason, message: message.as_deref() })
            }
            _ => None,
        });
        let known = self.activity.calls().len();
        self.activity.apply(record);
        // The calls of a summary or a draft never run.
        if record.agent.is_none() || self.activity.subagent_of(record).is_some() {
            let new = self.activity.calls().iter().skip(known);
            changes.extend(new.map(|open| Change::Called(open.call.clone())));
        }
        changes
    }

    fn follow_questions(&mut self, record: &Record) {
        let seq = record.seq;
        match &record.event {
            Event::PermissionRequested(prompt) => {
                self.prompt = self.activity.call(&prompt.call).map(|open| OpenPrompt {
                    seq,
                    call: prompt.shown_call(&open.call),
                    prompt: prompt.clone(),
                    subagent: self.activity.subagent_of(record).cloned(),
                });
            }
            Event::PermissionDecided { call, .. } | Event::ToolFinished { call, .. } => {
                self.prompt.take_if(|open| open.call.id == *call);
            }
            Event::QuestionAsked(inquiry) => {
                self.inquiry = Some(OpenInquiry { seq, inquiry: inquiry.clone() })
            }
            Event::QuestionAnswered { .. } => self.inquiry = None,
            Event::TurnEnded { .. } => self.abandon_questions(),
            _ => {}
        }
    }

    fn follow_status(&mut self, record: &Record) {
        match &record.event {
            Event::RequestFailed { retry_in_ms: Some(_), .. } => self.phase = Phase::Retrying,
            Event::ContextRebuilt { cause: RebuildCause::Draft, .. } => {
                self.phase = Phase::Drafting
            }
            Event::QuestionAnswered { .. } => self.phase = Phase::Working,
            Event::ModelRequested(_) if record.agent.is_some() && self.phase == Phase::Retrying => {
                self.phase = Phase::Working;
            }
            _ if record.agent.is_some() => {}
            Event::TurnEnded { reason, .. } if std::mem::take(&mut self.has_message) => {
                self.is_cut_short =
                    !matches!(reason, TurnEnd::Answered | TurnEnd::Blocked | TurnEnd::Refused);
            }
            Event::TurnContinued => self.has_message = true,
            Event::ModelRequested(_) => self.phase = Phase::Thinking,
            Event::ReplyBegan | Event::TextStreamed { .. } => self.phase = Phase::Streaming,
            Event::CompactionStarted { .. } => self.phase = Phase::Compacting,
            Event::TurnStarted | Event::ModelReplied { .. } | Event::RequestFailed { .. } => {
                self.phase = Phase::Working
            }
            Event::TodosUpdated { todos } => self.todos.clone_from(todos),
            Event::ContextCleared | Event::ConversationRewound { .. } => {
                self.todos.clear();
                self.is_cut_short = false;
            }
            Event::SessionRenamed { title } => self.title.clone_from(title),
            Event::UserMessage { content, typed, .. } => {
                self.has_message = true;
                self.first_message.get_or_insert_with(|| {
                    one_line(typed.as_ref().unwrap_or(content), MAX_LABEL_BYTES)
                });
            }
            _ => {}
        }
    }

    fn follow_files<'a>(&mut self, record: &Record) -> Option<Change<'a>> {
        self.files.apply(record, self.restoring.is_some());
        match &record.event {
            Event::RestoreStarted { action, .. } => self.restoring = Some(*action),
            Event::RestoreEnded { .. } => {
                let action = self.restoring.take()?;
                let files = self.files.take();
                if self.activity.turn().is_none() {
                    return Some(Change::Restored { action, files });
                }
            }
            Event::TurnStarted => self.restoring = None,
            Event::TurnEnded { .. } if record.agent.is_none() => {
                // A crash can end a turn in the middle of its restore.
                let files = self.files.take();
                let was_restoring = self.restoring.take().is_some();
                if !files.is_empty() && !was_restoring {
                    return Some(Change::FilesChanged(files));
                }
            }
            _ => {}
        }
        None
    }

    fn follow_replies<'a>(&mut self, event: &'a Event, changes: &mut Vec<Change<'a>>) {
        let is_cut = matches!(event, Event::ModelReplied { stop: StopReason::OutputLimit, .. });
        match event {
            Event::UserMessage { content, typed, attachments, .. } => {
                let text = typed.as_ref().unwrap_or(content);
                changes.push(Change::UserSaid { text, attachments });
            }
            Event::ReasoningStreamed { text } => changes.push(Change::Reasoned(text)),
            Event::TextStreamed { text } => {
                self.streamed.push_str(text);
                changes.push(Change::Streamed(text));
            }
            _ if self.streamed.is_empty() => {}
            Event::RequestFailed { .. }
            | Event::ModelReplied { stop: StopReason::Refusal(_), .. } => {
                self.streamed.clear();
                changes.push(Change::Discarded);
            }
            Event::ModelReplied { .. } | Event::TurnEnded { .. } => {
                changes.push(Change::Replied { text: std::mem::take(&mut self.streamed), is_cut });
            }
            _ => {}
        }
    }
}
