//! Carrying out a verdict: asking the user if it says so, and logging what was decided.

use std::path::Path;
use std::sync::Mutex;

use biu_events::{
    Answer, CallId, DecidedBy, Decision, Event, LogError, PermissionPrompt, Seq, Suggestion,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::policy::Novelty;
use super::{Action, Authority, Cause, Outcome, Verdict, grant};
use crate::journal::Journal;
use crate::lock;

pub(crate) struct Gate {
    pub(crate) authority: Authority,
    journal: Journal,
    /// Held while a prompt is open, so that there is one at a time.
    floor: tokio::sync::Mutex<()>,
    open: Mutex<Option<OpenPrompt>>,
}

struct OpenPrompt {
    seq: Seq,
    call: CallId,
    verdict: Verdict,
    ruling: oneshot::Sender<Result<Ruling, LogError>>,
}

#[derive(Debug)]
pub(crate) enum Ruling {
    Allowed,
    Denied(Denial),
    Interrupted,
}

#[derive(Debug)]
pub(crate) struct Denial {
    /// `rule`, `mode`, `hook` or `user`.
    pub(crate) source: &'static str,
    pub(crate) reason: String,
}

impl Gate {
    pub(crate) fn new(journal: Journal, authority: Authority) -> Self {
        Self { authority, journal, floor: Default::default(), open: Mutex::default() }
    }

    pub(crate) fn decide(&self, action: &Action, hook: Option<&(Outcome, String)>) -> Verdict {
        self.authority.decide(action, hook, &|path| self.is_own_output(path))
    }

    /// The decision is in the log before this returns. `while_asking` gets the prompt's reason.
    pub(crate) async fn settle(
        &self,
        call: &CallId,
        mut verdict: Verdict,
        decide_again: impl Fn() -> Verdict,
        while_asking: impl FnOnce(&str),
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let mut _floor = None;
        if verdict.outcome == Outcome::Ask {
            _floor = Some(self.floor.lock().await);
            // The answer to an earlier prompt may cover this call too.
            verdict = decide_again();
        }
        self.announce_settings_news()?;
        match verdict.outcome {
            Outcome::Allow => self
                .record(call, Decision::Allow, DecidedBy::Gate, verdict.cause)
                .map(|()| Ruling::Allowed),
            Outcome::Deny => {
                let source = if verdict.cause.rule.is_some() { "rule" } else { "mode" };
                self.deny(call, DecidedBy::Gate, source, verdict.cause)
            }
            Outcome::Ask if cancel.is_cancelled() => Ok(Ruling::Interrupted),
            Outcome::Ask => self.ask(call, verdict, while_asking, cancel).await,
        }
    }

    pub(crate) fn veto(&self, call: &CallId, reason: &str) -> Result<Ruling, LogError> {
        self.deny(call, DecidedBy::Hook, "hook", Cause::new(format!("a hook blocked it: {reason}")))
    }

    /// Returns false when that prompt is not open, such as after an earlier answer.
    pub(crate) fn answer(&self, prompt: Seq, answer: Answer) -> bool {
        let Some(open) = lock(&self.open).take_if(|open| open.seq == prompt) else { return false };
        let ruling = self.rule_on(&open.call, open.verdict, answer);
        let _ = open.ruling.send(ruling);
        true
    }

    pub(crate) fn add_directory(&self, folder: &Path) -> Result<(), LogError> {
        self.journal.commit(Event::DirectoryAdded { path: folder.into() })?;
        self.authority.add_directory(folder);
        Ok(())
    }

    /// What reloading the settings has found.
    pub(crate) fn announce_settings_news(&self) -> Result<(), LogError> {
        let mut news = self.authority.settings.take_news().into_iter();
        news.try_for_each(|message| self.journal.commit(Event::WarningRaised { message }).map(drop))
    }

    fn rule_on(&self, call: &CallId, verdict: Verdict, answer: Answer) -> Result<Ruling, LogError> {
        let grants = match &answer {
            Answer::Allow | Answer::Suggestion { .. } => Vec::new(),
            Answer::Remember => verdict.grants,
            Answer::Deny { reason } => {
                return self.deny(call, DecidedBy::Answer, "user", Cause::new(reason));
            }
            _ => {
                return self
                    .record(call, Decision::Deny, DecidedBy::Answer, Cause::default())
                    .map(|()| Ruling::Interrupted);
            }
        };
        let rule = (!grants.is_empty()).then(|| grant::listed(&grants));
        self.record(call, Decision::Allow, DecidedBy::Answer, Cause { rule, ..Cause::default() })?;
        lock(&self.authority.given).grants.extend(grants);
        match verdict.novelty {
            Some(Novelty::Host(host)) => lock(&self.authority.given).hosts.push(host),
            Some(Novelty::Folder(folder)) if answer == (Answer::Suggestion { index: 0 }) => {
                self.add_directory(&folder)?;
            }
            _ => {}
        }
        Ok(Ruling::Allowed)
    }

    async fn ask(
        &self,
        call: &CallId,
        verdict: Verdict,
        while_asking: impl FnOnce(&str),
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let ((ruling, answered), reason) = (oneshot::channel(), verdict.cause.reason.clone());
        {
            // Locked first, so that no answer can arrive before the prompt counts as open.
            let mut open = lock(&self.open);
            let seq = self.journal.commit(Event::PermissionRequested(prompt(call, &verdict)))?;
            *open = Some(OpenPrompt { seq, call: call.clone(), verdict, ruling });
        }
        while_asking(&reason);
        if let Some(Ok(ruling)) = cancel.run_until_cancelled(answered).await {
            return ruling;
        }
        if lock(&self.open).take().is_some() {
            self.record(call, Decision::Deny, DecidedBy::Interrupt, Cause::default())?;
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

    fn deny(
        &self,
        call: &CallId,
        by: DecidedBy,
        source: &'static str,
        cause: Cause,
    ) -> Result<Ruling, LogError> {
        let reason = cause.reason.clone();
        self.record(call, Decision::Deny, by, cause)
            .map(|()| Ruling::Denied(Denial { source, reason }))
    }

    fn record(
        &self,
        call: &CallId,
        decision: Decision,
        by: DecidedBy,
        cause: Cause,
    ) -> Result<(), LogError> {
        let (call, Cause { reason, rule, source }) = (call.clone(), cause);
        self.journal
            .commit(Event::PermissionDecided { call, decision, by, rule, source, reason })
            .map(drop)
    }
}

fn prompt(call: &CallId, verdict: &Verdict) -> PermissionPrompt {
    let suggestions = match &verdict.novelty {
        Some(Novelty::Folder(folder)) => {
            let label = format!("Allow and add {}", folder.display());
            vec![Suggestion { label, hot_key: 'w', kind: "addDirectories".to_owned() }]
        }
        _ => Vec::new(),
    };
    PermissionPrompt {
        call: call.clone(),
        reason: verdict.cause.reason.clone(),
        grant: verdict.remembered(),
        suggestions,
    }
}
