//! Masks the known secrets in an event, before it is logged.
//!
//! Only free text is masked. Paths and ids stay as they are, because undo and resume act on them.

use biu_events::{
    Attachment, Block, CommandOutput, Event, Inquiry, JsonObject, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};

use super::KnownSecrets;

impl KnownSecrets {
    /// Masks each text of the event. The match has no wildcard, so that a new kind of event cannot be
    /// logged without a decision about its texts.
    pub fn mask_event(&self, event: &mut Event) {
        if self.is_empty() {
            return;
        }
        match event {
            Event::NewsAdded { text, .. }
            | Event::InstructionsAdded { text, .. }
            | Event::TextStreamed { text }
            | Event::ReasoningStreamed { text }
            | Event::ImageOmitted { reason: text, .. }
            | Event::ContextCompacted { summary: text, .. }
            | Event::ShellRequested { command: text, .. }
            | Event::CommandStarted { typed: text }
            | Event::AgentStarted { description: text, .. }
            | Event::AgentMessaged { text }
            | Event::RequestFailed { error: text, .. }
            | Event::HookRan { command: text, .. }
            | Event::CommandUntraced { command: text }
            | Event::TaskStarted { command: text, .. }
            | Event::TaskEnded { last_lines: text, .. }
            | Event::WarningRaised { message: text } => self.mask(text),
            Event::SessionStarted { title: text, .. } | Event::SessionRenamed { title: text } => {
                self.mask_each(text)
            }
            Event::GoalSet(goal) => self.mask_each(&mut goal.check),
            Event::AgentEnded { message, answer, .. } => {
                self.mask_each(message.iter_mut().chain([answer]))
            }
            Event::TurnEnded { message, title, .. } => {
                self.mask_each(message.iter_mut().chain(title))
            }
            Event::ContextRebuilt { instructions, surroundings, tools, .. } => {
                self.mask_each([instructions, surroundings]);
                self.mask_tools(tools);
            }
            Event::ToolsAdded { tools } => self.mask_tools(tools),
            Event::UserMessage { content, typed, attachments, .. } => {
                self.mask(content);
                self.mask_each(typed);
                self.mask_attachments(attachments);
            }
            Event::MessageQueued { content, attachments, .. } => {
                self.mask(content);
                self.mask_attachments(attachments);
            }
            Event::CommandFinished { output } => self.mask_command_output(output),
            Event::CallRequested { arguments, label, .. }
            | Event::CallRewritten { arguments, label, .. } => {
                self.mask_arguments(arguments);
                self.mask(&mut label.subject);
            }
            Event::ModelReplied { blocks, .. } => {
                for block in blocks {
                    self.mask_block(block);
                }
            }
            Event::PermissionRequested(prompt) => {
                self.mask_each([&mut prompt.reason, &mut prompt.grant]);
                self.mask_each(prompt.running_command.iter_mut().chain(&mut prompt.rules));
            }
            Event::PermissionDecided { rule, reason, .. } => {
                self.mask_each(rule);
                self.mask(reason);
            }
            Event::QuestionAsked(inquiry) => self.mask_inquiry(inquiry),
            Event::QuestionAnswered { answers, .. } => {
                self.mask_each(answers.iter_mut().flatten().flatten());
            }
            Event::ToolFinished { output, .. } => self.mask_output(output),
            Event::TodosUpdated { todos } => {
                for todo in todos {
                    self.mask(&mut todo.content);
                    self.mask_each(&mut todo.active_form);
                }
            }
            Event::PlanApproved { plan, approvals } => {
                self.mask(plan);
                self.mask_each(approvals);
            }
            // Any word of a command can end up among these. Without it, a change is at worst unsure.
            Event::SnapshotTaken { named, .. } => {
                named.retain(|path| !self.is_in(&path.to_string_lossy()))
            }
            Event::AliasReleased
            | Event::ModelSelected(_)
            | Event::CacheBreakRequested
            | Event::ToolsLoaded { .. }
            | Event::StyleSelected { .. }
            | Event::ContextForked { .. }
            | Event::CompactionStarted { .. }
            | Event::ItemsSetAside { .. }
            | Event::ItemPinned { .. }
            | Event::ContextCleared
            | Event::ConversationRewound { .. }
            | Event::FileUploaded(_)
            | Event::TurnStarted
            | Event::TurnContinued
            | Event::GoalEnded(_)
            | Event::CopyMade { .. }
            | Event::CopyMerged { .. }
            | Event::MessageWithdrawn { .. }
            | Event::ModelRequested(_)
            | Event::ReplyBegan
            | Event::UsageReported { .. }
            | Event::ModeChanged { .. }
            | Event::SandboxChanged { .. }
            | Event::DirectoryAdded { .. }
            | Event::DirectoryRemoved { .. }
            | Event::TrustChanged { .. }
            | Event::ToolStarted { .. }
            | Event::FileRead { .. }
            | Event::FileTouched { .. }
            | Event::FileUnchanged { .. }
            | Event::ChangesReassessed { .. }
            | Event::UncoveredChanged { .. }
            | Event::FileChanged { .. }
            | Event::SnapshotClosed { .. }
            | Event::HeadSeen { .. }
            | Event::RestoreStarted { .. }
            | Event::RestoreEnded { .. }
            | Event::ChangesReviewed(_)
            | Event::WorktreeEntered { .. }
            | Event::WorktreeLeft
            | Event::RecordOmitted
            | Event::Unknown => {}
        }
    }

    pub fn mask_tools(&self, tools: &mut [ToolSpec]) {
        for tool in tools {
            self.mask(&mut tool.description);
            self.mask_json(&mut tool.input_schema);
        }
    }

    pub fn mask_output(&self, output: &mut ToolOutput) {
        self.mask(&mut output.text);
        self.mask_each(&mut output.facts.answer);
        if let Some(diff) = &mut output.facts.diff {
            self.mask(&mut diff.text);
        }
    }

    fn mask_each<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            self.mask(text);
        }
    }

    fn mask_fields(&self, fields: &mut JsonObject) {
        for field in fields.values_mut() {
            self.mask_json(field);
        }
    }

    fn mask_attachments(&self, attachments: &mut [Attachment]) {
        self.mask_each(attachments.iter_mut().map(|attachment| &mut attachment.text));
    }

    fn mask_block(&self, block: &mut Block) {
        match block {
            Block::Text { text, extra } => {
                self.mask(text);
                self.mask_fields(extra);
            }
            Block::ToolCall(call) => {
                self.mask_arguments(&mut call.arguments);
                self.mask(&mut call.label.subject);
            }
            // This spoils the signature of reasoning that holds a secret. The provider then refuses it,
            // and the turn goes on without it.
            Block::Reasoning { raw } | Block::Opaque { raw } => self.mask_fields(raw),
            Block::Unknown => {}
        }
    }

    /// Masks the JSON text of a call's arguments, which keeps its layout unless it holds a secret.
    fn mask_arguments(&self, arguments: &mut String) {
        let Ok(parsed) = serde_json::from_str::<Value>(arguments) else {
            return self.mask(arguments);
        };
        let mut masked = parsed.clone();
        self.mask_json(&mut masked);
        if masked != parsed {
            *arguments = masked.to_string();
        }
    }

    fn mask_inquiry(&self, inquiry: &mut Inquiry) {
        self.mask(&mut inquiry.message);
        for question in &mut inquiry.questions {
            self.mask_each([&mut question.header, &mut question.text]);
            self.mask_each(&mut question.default);
            for option in &mut question.options {
                self.mask_each([&mut option.label, &mut option.description]);
                self.mask_each(&mut option.preview);
            }
        }
    }

    fn mask_command_output(&self, output: &mut CommandOutput) {
        let mut masked = json!(output);
        self.mask_json(&mut masked);
        *output = serde_json::from_value(masked).unwrap_or_default();
    }
}
