//! The one gate that every tool call passes.

mod policy;

use std::path::Path;
use std::sync::Mutex;

use biu_events::{Answer, CallId, DecidedBy, Decision, Event, LogError, PermissionPrompt, Seq};
pub(crate) use policy::{Access, EditScope};
use policy::{Grant, Policy, Verdict};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::lock;

pub(crate) struct Gate {
    journal: Journal,
    policy: Mutex<Policy>,
    /// Held while a prompt is open, so that there is one at a time.
    floor: tokio::sync::Mutex<()>,
    open: Mutex<Option<OpenPrompt>>,
}

struct OpenPrompt {
    seq: Seq,
    call: CallId,
    grant: Grant,
    ruling: oneshot::Sender<Result<Ruling, LogError>>,
}

#[derive(Debug)]
pub(crate) enum Ruling {
    Allowed,
    Denied(String),
    Interrupted,
}

impl Gate {
    pub(crate) fn new(journal: Journal, project: &Path, edit_scope: EditScope) -> Self {
        let policy = Mutex::new(Policy::new(project, edit_scope));
        Self { journal, policy, floor: Default::default(), open: Mutex::default() }
    }

    /// Decides, asking the user if it must. The decision is in the log before this returns.
    pub(crate) async fn authorize(
        &self,
        call: &CallId,
        access: &Access,
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let mut floor = None;
        loop {
            let verdict = lock(&self.policy).judge(access, |path| self.is_own_output(path));
            match verdict {
                Verdict::Allow(grant) => {
                    self.record(call, Decision::Allow, DecidedBy::Gate, grant.as_ref())?;
                    return Ok(Ruling::Allowed);
                }
                Verdict::Deny(reason) => {
                    self.record(call, Decision::Deny, DecidedBy::Gate, None)?;
                    return Ok(Ruling::Denied(reason));
                }
                // The answer to the prompt before this one may cover this call too.
                Verdict::Ask { .. } if floor.is_none() => floor = Some(self.floor.lock().await),
                Verdict::Ask { .. } if cancel.is_cancelled() => return Ok(Ruling::Interrupted),
                Verdict::Ask { reason, grant } => {
                    return self.ask(call, reason, grant, cancel).await;
                }
            }
        }
    }

    /// Returns false when that prompt is not open, such as after an earlier answer.
    pub(crate) fn answer(&self, prompt: Seq, answer: Answer) -> bool {
        let Some(open) = lock(&self.open).take_if(|open| open.seq == prompt) else { return false };
        let ruling = self.rule_on(&open.call, open.grant, answer);
        let _ = open.ruling.send(ruling);
        true
    }

    fn rule_on(&self, call: &CallId, grant: Grant, answer: Answer) -> Result<Ruling, LogError> {
        let grant = match answer {
            Answer::Allow => Some(grant).filter(Grant::comes_with_any_approval),
            Answer::Remember => Some(grant),
            refusal => {
                self.record(call, Decision::Deny, DecidedBy::Answer, None)?;
                let Answer::Deny { reason } = refusal else { return Ok(Ruling::Interrupted) };
                return Ok(Ruling::Denied(reason));
            }
        };
        self.record(call, Decision::Allow, DecidedBy::Answer, grant.as_ref())?;
        lock(&self.policy).remember(grant);
        Ok(Ruling::Allowed)
    }

    async fn ask(
        &self,
        call: &CallId,
        reason: String,
        grant: Grant,
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let (ruling, answered) = oneshot::channel();
        {
            // Locked first, so that no answer can arrive before the prompt counts as open.
            let mut open = lock(&self.open);
            let (call, suggestions) = (call.clone(), Vec::new());
            let prompt = PermissionPrompt {
                call: call.clone(),
                reason,
                grant: grant.to_string(),
                suggestions,
            };
            let seq = self.journal.commit(Event::PermissionRequested(prompt))?;
            *open = Some(OpenPrompt { seq, call, grant, ruling });
        }
        if let Some(Ok(ruling)) = cancel.run_until_cancelled(answered).await {
            return ruling;
        }
        if lock(&self.open).take().is_some() {
            self.record(call, Decision::Deny, DecidedBy::Interrupt, None)?;
        }
        Ok(Ruling::Interrupted)
    }

    /// Whether a result of this conversation pointed the model to that file.
    fn is_own_output(&self, path: &Path) -> bool {
        let blob = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        blob.is_some_and(|blob| {
            self.journal.read(|state| state.full_outputs.contains(&blob))
                && self.journal.blobs().path(blob).canonicalize().is_ok_and(|own| own == path)
        })
    }

    fn record(
        &self,
        call: &CallId,
        decision: Decision,
        by: DecidedBy,
        grant: Option<&Grant>,
    ) -> Result<(), LogError> {
        let (call, rule) = (call.clone(), grant.map(Grant::to_string));
        self.journal.commit(Event::PermissionDecided { call, decision, by, rule }).map(drop)
    }
}
