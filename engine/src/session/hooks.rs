//! Fires the hooks of a conversation: at its start and end, for each message, around a compaction and at
//! the end of a turn. A replay's conversation is recorded, so it runs only the hooks of its tool calls.

use std::sync::atomic::Ordering;

use biu_events::{CompactionReason, Event, LogError, NewsTopic, RebuildCause, TurnEnd, Withdrawal};
use biu_replay::{QueuedMessage, SessionState};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::turn::Turn;
use super::{Session, Stop};
use crate::tools::hooks::{HookEvent, HookResponse};

/// How often `Stop` hooks may prolong one turn, and how often in a row while no file changes. Without limits, a hook
/// could spend money for ever.
const MAX_STOP_BLOCKS: u32 = 100;
const MAX_IDLE_STOP_BLOCKS: u32 = 8;

impl Session {
    /// Returns whether a `UserPromptSubmit` hook must see each message before the model does.
    pub(super) fn has_message_hooks(&self) -> bool {
        self.models().is_ok() && self.tools.hooks.any_match(HookEvent::new("UserPromptSubmit"))
    }

    /// Fires the `SessionEnd` hooks, if the session has started.
    pub(super) async fn announce_end(&self) {
        if self.has_started.load(Ordering::Relaxed) {
            let fields = || json!({"model": self.model_name(), "reason": "other"});
            // The session is over, so a failure to write the log can be ignored.
            let _ = self
                .fire(HookEvent::keyed("SessionEnd", "other"), fields, &CancellationToken::new())
                .await;
        }
    }

    async fn fire(
        &self,
        hook_event: HookEvent<'_>,
        fields: impl FnOnce() -> Value,
        cancel: &CancellationToken,
    ) -> Result<HookResponse, LogError> {
        let is_replay = self.models().is_err();
        if is_replay {
            return Ok(HookResponse::default());
        }
        Ok(self.tools.hooks.fire(hook_event, fields, cancel).await?.unwrap_or_default())
    }

    pub(super) fn model_name(&self) -> Option<String> {
        Some(self.models().ok()?.known(&self.journal)?.model)
    }
}

impl Turn {
    /// Fires the `SessionStart` hooks once. That waits for the first turn, so that a run which only
    /// inspects the session starts no hook.
    pub(super) async fn announce_start(&self) -> Result<(), LogError> {
        let session = &self.session;
        if session.has_started.swap(true, Ordering::Relaxed) {
            let is_cleared = session
                .journal
                .conversation(|main| main.outdated_by == Some(RebuildCause::Cleared));
            return if is_cleared { self.announce_source("clear").await } else { Ok(()) };
        }
        let is_resumed = session.is_resumed.load(Ordering::Relaxed);
        self.announce_source(if is_resumed { "resume" } else { "startup" }).await
    }

    async fn announce_source(&self, source: &str) -> Result<(), LogError> {
        let session = &self.session;
        let fields = || json!({"model": session.model_name(), "source": source});
        let response =
            session.fire(HookEvent::keyed("SessionStart", source), fields, &self.cancel).await?;
        session.tools.hooks.add_context(&response)
    }

    /// Fires the `PreCompact` hooks, and returns a hook's reason for cancelling the compaction.
    pub(super) async fn announce_compaction(
        &self,
        reason: CompactionReason,
        focus: &str,
        count: usize,
    ) -> Result<Option<String>, LogError> {
        if !self.is_main() {
            return Ok(None);
        }
        let fields = || json!({"reason": reason, "message_count": count, "trigger": trigger(reason), "custom_instructions": focus});
        let response = self
            .session
            .fire(HookEvent::keyed("PreCompact", trigger(reason)), fields, &self.cancel)
            .await?;
        Ok(response.veto().map(str::to_owned))
    }

    /// Fires the `PostCompact` hooks, then `SessionStart`. The counts are the numbers of items in the
    /// context before and after the compaction.
    pub(super) async fn announce_compacted(
        &self,
        reason: CompactionReason,
        summary: &str,
        original_count: usize,
        new_count: usize,
    ) -> Result<(), LogError> {
        if !self.is_main() {
            return Ok(());
        }
        let fields = || {
            json!({"summary": summary, "original_count": original_count, "new_count": new_count, "reason": reason,
            "trigger": trigger(reason), "compact_summary": summary})
        };
        self.session
            .fire(HookEvent::keyed("PostCompact", trigger(reason)), fields, &self.cancel)
            .await?;
        self.announce_source("compact").await
    }

    /// Shows a queued message to the hooks, and moves it into the conversation unless one of them objects.
    pub(super) async fn admit(
        &self,
        QueuedMessage { uuid, content, attachments, .. }: QueuedMessage,
        typed: Option<String>,
    ) -> Result<Admission, Stop> {
        let Session { journal, tools, .. } = &*self.session;
        // Claude Code shows its hooks a slash command as it was typed.
        let hook_event =
            HookEvent::new("UserPromptSubmit").for_claude_code("prompt", typed.as_deref());
        let response =
            self.session.fire(hook_event, || json!({"prompt": content}), &self.cancel).await?;
        self.stop_if_interrupted()?;
        let veto = response.veto().map(|reason| format!("a hook dropped the message: {reason}"));
        let event = match veto {
            Some(_) => Event::MessageWithdrawn { uuid: uuid.clone(), cause: Withdrawal::Hook },
            None => Event::UserMessage {
                uuid: uuid.clone(),
                content: response.prompt.clone().unwrap_or(content),
                typed,
                attachments,
            },
        };
        let still_waits = |state: &SessionState| state.activity.queued(&uuid).is_some();
        let committed = journal.commit_from(|state| still_waits(state).then_some(event))?;
        if committed.is_none() {
            return Ok(Admission::TakenBack);
        }
        if let Some(message) = veto {
            return Ok(Admission::Dropped(message));
        }
        tools.hooks.add_context(&response)?;
        Ok(Admission::Admitted)
    }

    /// Fires the `Stop` hooks, or a subagent's `SubagentStop` hooks, and returns whether one wants the work to go
    /// on. If so, the model has been told why.
    pub(super) async fn stop_hook_objects(&mut self) -> Result<bool, Stop> {
        let changes = |turn: &Self| {
            turn.tools.journal.read(|state| state.changes_around(&turn.tools.env.cwd()))
        };
        if changes(self) != self.changes_at_stop {
            self.idle_stop_blocks = 0;
        }
        let response = if self.is_main() {
            let hook_event = HookEvent::new("Stop").worth_a_scan();
            self.session
                .fire(hook_event, || self.stop_fields(TurnEnd::Answered), &self.cancel)
                .await?
        } else {
            self.announce_subagents_stop(TurnEnd::Answered).await?
        };
        self.tools.hooks.add_context(&response)?;
        // What a hook changes itself is no progress.
        self.changes_at_stop = changes(self);
        if response.block.is_none() && response.context.is_empty() {
            return Ok(false);
        }
        let reason = response.block.unwrap_or_else(|| "see what it has said above".to_owned());
        // A hook that ends the turn wins over one that prolongs it.
        let is_halted = if self.is_main() {
            self.tools.hooks.take_halt().is_some()
        } else {
            self.tools.hooks.have_halted()
        };
        if is_halted {
            return Ok(false);
        }
        self.stop_blocks += 1;
        self.idle_stop_blocks += 1;
        if self.stop_blocks > MAX_STOP_BLOCKS || self.idle_stop_blocks > MAX_IDLE_STOP_BLOCKS {
            let message = format!(
                "a Stop hook has sent the model back {} times, and still objects: {reason}",
                self.stop_blocks - 1
            );
            self.commit(Event::WarningRaised { message })?;
            return Ok(false);
        }
        self.tell_model(
            NewsTopic::Hook,
            format!("The user's hook says that you are not done: {reason}"),
        )?;
        Ok(true)
    }

    pub(super) async fn announce_subagents_stop(
        &self,
        reason: TurnEnd,
    ) -> Result<HookResponse, LogError> {
        let Some((agent_type, role)) = self.tools.agent_type.as_ref().zip(self.subagent.as_ref())
        else {
            return Ok(HookResponse::default());
        };
        let fields = || {
            let mut fields = self.stop_fields(reason);
            fields["description"] = json!(role.description);
            fields["prompt"] = json!(role.prompt);
            fields["output"] = json!(self.answer.trim());
            fields["elapsed_ms"] = json!(role.started.elapsed().as_millis() as u64);
            fields
        };
        let hook_event = HookEvent::keyed("SubagentStop", &agent_type.name);
        Ok(self.tools.hooks.fire(hook_event, fields, &self.cancel).await?.unwrap_or_default())
    }

    fn stop_fields(&self, reason: TurnEnd) -> Value {
        let reason = if reason == TurnEnd::Answered { json!("end_turn") } else { json!(reason) };
        json!({"stop_reason": reason, "stop_hook_active": self.stop_blocks > 0, "last_assistant_message": self.answer})
    }

    pub(super) fn stop_if_a_hook_says_so(&self) -> Result<(), Stop> {
        // A subagent leaves the halt in place, so that the main turn ends too.
        if !self.is_main() {
            if self.tools.hooks.have_halted() {
                return Err(Stop::new(TurnEnd::Blocked, "a hook ended the turn."));
            }
            return Ok(());
        }
        match self.session.tools.hooks.take_halt() {
            Some(reason) => {
                Err(Stop::new(TurnEnd::Blocked, format!("a hook ended the turn: {reason}")))
            }
            None => Ok(()),
        }
    }

    /// Fires the `StopFailure` hooks, unless the user or a hook ended the turn.
    pub(super) async fn announce_failure(&self, stop: &Stop) {
        if !matches!(stop.reason, TurnEnd::Interrupted | TurnEnd::Blocked) {
            let fields = || json!({"kind": stop.reason, "error": stop.message, "error_details": stop.message});
            // The turn's own failure is the one to report.
            let _ = self.session.fire(HookEvent::new("StopFailure"), fields, &self.cancel).await;
        }
    }
}

/// Names the reason for a compaction as the matchers of hooks written for Claude Code expect it.
fn trigger(reason: CompactionReason) -> &'static str {
    if reason == CompactionReason::Manual { "manual" } else { "auto" }
}

/// What became of a queued message when its turn came.
pub(super) enum Admission {
    Admitted,
    /// A hook rejected the message. The text tells the user why.
    Dropped(String),
    /// The user withdrew the message while the hooks ran.
    TakenBack,
}
