//! Carries out a verdict: asks the user if the verdict says so, and logs what was decided.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use biu_events::{
    Answer, CallId, DecidedBy, Decision, Event, LogError, PermissionMode, PermissionPrompt,
    PlanApproval, Seq,
};
use biu_replay::SessionState;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::offers::Offer;
use super::policy::NewPlace;
use super::{Action, Authority, Permission, Verdict, VerdictReason, grant};
use crate::journal::Journal;
use crate::system::lock;
use crate::system::paths::ResolvedPath;
use crate::system::secrets::is_secret_file;

/// The gate that every tool call passes. Each agent has its own, and all of a session's gates share
/// one open prompt.
#[derive(Clone)]
pub(crate) struct Gate {
    authority: Arc<Authority>,
    journal: Journal,
    /// A subagent's own mode, which can only tighten the session's.
    limit: Option<PermissionMode>,
    shared: Arc<Shared>,
}

/// The state that the gates of the main agent and its subagents have in common.
#[derive(Default)]
struct Shared {
    /// This lock is held while the user is asked something, so that there is one question at a
    /// time.
    prompt_lock: tokio::sync::Mutex<()>,
    open: Mutex<Option<OpenPrompt>>,
    /// Folders that the model may read even outside the working directories: its memory, and
    /// skills.
    readable: Mutex<Vec<PathBuf>>,
    /// What the user has changed about the plan of that call when they approved it.
    plan_approval: Mutex<Option<(CallId, PlanApproval)>>,
}

/// A permission prompt that waits for the user's answer.
struct OpenPrompt {
    /// The sequence number of the prompt's record, by which an answer names it.
    seq: Seq,
    /// The journal of the agent that asks.
    journal: Journal,
    call: CallId,
    verdict: Verdict,
    offers: Vec<Offer>,
    ruling: oneshot::Sender<Result<Ruling, LogError>>,
}

/// The final outcome for a call, after any prompt has been answered.
#[derive(Debug)]
pub(crate) enum Ruling {
    Allowed,
    Denied(Denial),
    Interrupted,
}

#[derive(Debug)]
pub(crate) struct Denial {
    pub(crate) source: DenialSource,
    pub(crate) reason: String,
    /// Whether the reason has the user's or a hook's own words, which often say what to do instead.
    pub(crate) has_advice: bool,
}

/// What has denied a call. Hooks get it as `denial_source`.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DenialSource {
    Rule,
    Mode,
    Hook,
    User,
}

impl Gate {
    pub(crate) fn new(journal: Journal, authority: Arc<Authority>) -> Self {
        Self { authority, journal, limit: None, shared: Arc::default() }
    }

    /// Returns a gate for a subagent, which logs to `journal` and is also bound by the mode
    /// `limit`.
    pub(crate) fn for_agent(&self, journal: Journal, limit: Option<PermissionMode>) -> Self {
        Self { journal, limit, ..self.clone() }
    }

    /// Returns this gate for an agent that has moved to a private copy.
    pub(crate) fn in_copy(&self, authority: Arc<Authority>) -> Self {
        Self { authority, ..self.clone() }
    }

    /// Returns whether the session, or this subagent, is in plan mode.
    pub(crate) fn is_planning(&self) -> bool {
        self.authority.mode() == PermissionMode::Plan || self.limit == Some(PermissionMode::Plan)
    }

    /// Returns the verdict on `action`, without asking or logging. `hook` is what the `PreToolUse`
    /// hooks said about the call, with their reason.
    pub(crate) fn decide(&self, action: &Action, hook: Option<&(Permission, String)>) -> Verdict {
        self.authority.decide(action, self.limit, hook, &|path| self.is_pointed_to(path))
    }

    /// Returns the verdict on a call that one of the user's guard hooks should have judged, and cannot.
    /// The call asks in every mode that would run it, since the guard could have vetoed it in any.
    pub(crate) fn decide_unguarded(&self, action: &Action, why: &str) -> Verdict {
        let limit = self.limit.filter(|limit| limit.is_stricter_than(PermissionMode::Default));
        let limit = limit.unwrap_or(PermissionMode::Default);
        let opinion = (Permission::Ask, why.to_owned());
        self.authority.decide(action, Some(limit), Some(&opinion), &|path| self.is_pointed_to(path))
    }

    /// Returns whether that file is kept from the model, by a rule or because it holds secrets. This is for
    /// files that biu sends without a tool call. There is no call to ask about, so what would ask is
    /// withheld too.
    pub(crate) fn withholds(&self, path: &Path) -> bool {
        let verdict =
            ResolvedPath::of(path).map(|target| self.decide(&Action::reading(target), None));
        verdict.is_ok_and(|verdict| {
            verdict.outcome != Permission::Allow
                && (verdict.cause.rule.is_some() || is_secret_file(path))
        })
    }

    /// Sets the folders whose files may be read without a prompt. They must be real paths.
    pub(crate) fn set_readable(&self, folders: Vec<PathBuf>) {
        *lock(&self.shared.readable) = folders;
    }

    /// Waits until no other question is before the user. Others wait until the guard is dropped.
    pub(crate) async fn wait_to_ask(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.shared.prompt_lock.lock().await
    }

    /// Logs a change to `mode`, unless the log has that mode already or this is a subagent's gate.
    pub(crate) fn record_mode(&self, mode: PermissionMode) -> Result<(), LogError> {
        let is_new = |state: &SessionState| state.mode != mode && self.journal.agent().is_none();
        self.journal.commit_from(|state| {
            is_new(state).then_some(Event::ModeChanged { mode, chosen: false })
        })?;
        Ok(())
    }

    /// Logs whether a flag or the settings have the sandbox on, if the log says otherwise.
    pub(crate) fn record_sandbox(&self) -> Result<(), LogError> {
        let on = self.authority.requires_sandbox();
        let is_new =
            |state: &SessionState| state.is_sandboxed != on && self.journal.agent().is_none();
        self.journal.commit_from(|state| is_new(state).then_some(Event::SandboxChanged { on }))?;
        Ok(())
    }

    /// Switches to `mode` as far as the ceiling allows, and returns the mode that now applies.
    pub(crate) fn switch_mode(&self, mode: PermissionMode) -> Result<PermissionMode, LogError> {
        let mode = self.authority.capped(mode);
        let is_change = mode != self.authority.mode();
        let event = Event::ModeChanged { mode, chosen: true };
        self.journal.commit_from(|state| (is_change || state.mode != mode).then_some(event))?;
        self.authority.choose_mode(mode);
        if mode == PermissionMode::Auto {
            self.authority.sandbox.forget_problem();
            self.prepare_sandbox();
        }
        Ok(mode)
    }

    /// Turns a verdict into a ruling, and asks the user if need be. The decision is in the log
    /// before this returns. `while_asking` is called with the prompt's reason once the prompt is
    /// open.
    pub(crate) async fn settle(
        &self,
        call: &CallId,
        mut verdict: Verdict,
        decide_again: impl Fn() -> Verdict,
        while_asking: impl FnOnce(&str),
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let mut _prompt_guard = None;
        if verdict.outcome == Permission::Ask {
            _prompt_guard = Some(self.wait_to_ask().await);
            // The answer to an earlier prompt may cover this call too.
            verdict = decide_again();
        }
        self.announce_settings_news()?;
        match verdict.outcome {
            Permission::Allow => {
                self.record(call, Decision::Allow, DecidedBy::Gate, verdict.cause)?;
                Ok(Ruling::Allowed)
            }
            Permission::Deny => {
                let source = if verdict.cause.rule.is_some() {
                    DenialSource::Rule
                } else {
                    DenialSource::Mode
                };
                self.deny(call, DecidedBy::Gate, source, verdict.cause)
            }
            Permission::Ask if cancel.is_cancelled() => Ok(Ruling::Interrupted),
            Permission::Ask => self.ask(call, verdict, while_asking, cancel).await,
        }
    }

    /// Denies a call that a hook has blocked, and logs that.
    pub(crate) fn veto(&self, call: &CallId, reason: &str) -> Result<Ruling, LogError> {
        self.deny(
            call,
            DecidedBy::Hook,
            DenialSource::Hook,
            VerdictReason::new(format!("a hook blocked it: {reason}")),
        )
    }

    /// Answers the prompt with that sequence number. Returns false if it is not open, for example
    /// because it has been answered already.
    pub(crate) fn answer(&self, prompt: Seq, answer: Answer) -> bool {
        let Some(open) = lock(&self.shared.open).take_if(|open| open.seq == prompt) else {
            return false;
        };
        let offer = match answer {
            Answer::Suggestion { index } => open.offers.into_iter().nth(index),
            _ => None,
        };
        let mut ruling =
            self.for_agent(open.journal, None).rule_on(&open.call, open.verdict, answer);
        if let Some(offer) = offer
            && ruling.is_ok()
        {
            ruling = self.take_up(offer).and(ruling);
        }
        let _ = open.ruling.send(ruling);
        true
    }

    pub(crate) fn take_plan_approval(&self, call: &CallId) -> PlanApproval {
        let approval = lock(&self.shared.plan_approval).take_if(|(approved, _)| approved == call);
        approval.map(|(_, approval)| approval).unwrap_or_default()
    }

    pub(crate) fn add_directory(&self, folder: &Path) -> Result<(), LogError> {
        self.journal.commit(Event::DirectoryAdded { path: folder.into() })?;
        self.authority.add_directory(folder);
        Ok(())
    }

    /// Logs a warning for each thing that reloading the settings has found since the last call.
    pub(crate) fn announce_settings_news(&self) -> Result<(), LogError> {
        for message in self.authority.settings.take_news() {
            self.journal.commit(Event::WarningRaised { message })?;
        }
        Ok(())
    }

    /// Logs the user's answer, and stores whatever it allows beyond this call.
    fn rule_on(&self, call: &CallId, verdict: Verdict, answer: Answer) -> Result<Ruling, LogError> {
        let grants = match &answer {
            Answer::Allow | Answer::Suggestion { .. } => Vec::new(),
            Answer::ApprovePlan(approval) => {
                *lock(&self.shared.plan_approval) = Some((call.clone(), approval.clone()));
                Vec::new()
            }
            Answer::Remember => verdict.grants,
            Answer::Deny { reason, message } => {
                let has_advice = !message.is_empty();
                let reason = if has_advice {
                    format!("{reason}, and says: {message}")
                } else {
                    reason.clone()
                };
                self.record(call, Decision::Deny, DecidedBy::Answer, VerdictReason::new(&reason))?;
                return Ok(Ruling::Denied(Denial {
                    source: DenialSource::User,
                    reason,
                    has_advice,
                }));
            }
        };
        let rule = (!grants.is_empty()).then(|| grant::listed(&grants));
        self.record(
            call,
            Decision::Allow,
            DecidedBy::Answer,
            VerdictReason { rule, ..VerdictReason::default() },
        )?;
        lock(&self.authority.choices).grants.extend(grants);
        match verdict.new_place {
            Some(NewPlace::Host(host)) => lock(&self.authority.choices).hosts.push(host),
            Some(NewPlace::FromSandbox(need)) => self.authority.sandbox.consents.approve(&need),
            Some(NewPlace::Folder(_)) | None => {}
        }
        Ok(Ruling::Allowed)
    }

    /// Makes the change that the user has chosen along with allowing a call.
    fn take_up(&self, offer: Offer) -> Result<(), LogError> {
        match offer {
            Offer::AddDirectory(folder) => self.add_directory(&folder),
            Offer::SwitchToAuto => self.switch_mode(PermissionMode::Auto).map(drop),
            Offer::Save { keys, items, also_trusts } => {
                let message = match self.save(keys, &items, also_trusts) {
                    Ok(file) => format!("saved {} in {}", items.join(" and "), file.display()),
                    Err(problem) => format!("nothing was saved: {problem}"),
                };
                self.journal.announce_status(vec![message]);
                Ok(())
            }
        }
    }

    fn save(&self, keys: &[&str], items: &[String], also_trusts: bool) -> Result<PathBuf, String> {
        // A command may have brought settings while the prompt was open.
        if also_trusts && !self.trust_blank_project()? {
            return Err(
                "the project has settings of its own now. To trust them: /trust here".into()
            );
        }
        let mut file = PathBuf::new();
        for item in items {
            file = self.authority.save_locally(keys, item).map_err(|problem| problem.0)?;
        }
        Ok(file)
    }

    /// Trusts the project if it has brought no settings, so that the user's own local ones count. Returns
    /// whether it has.
    pub(crate) fn trust_blank_project(&self) -> Result<bool, String> {
        let settings = &self.authority.settings;
        if !settings.is_project_blank() {
            return Ok(false);
        }
        let folder = settings.trust().here();
        settings.trust().add(folder)?;
        let event = Event::TrustChanged { path: folder.into(), trusted: true };
        self.journal.commit(event).map_err(|error| error.to_string())?;
        Ok(true)
    }

    /// Starts the sandbox beside the session if the mode is `auto`, and tells the user if there can be none.
    pub(crate) fn prepare_sandbox(&self) {
        if !self.authority.is_auto() {
            return;
        }
        let Self { authority, journal, .. } = self.clone();
        tokio::task::spawn_blocking(move || {
            if let Some(problem) = authority.auto_mode_problem() {
                journal.announce_status(vec![problem]);
            }
        });
    }

    async fn ask(
        &self,
        call: &CallId,
        verdict: Verdict,
        while_asking: impl FnOnce(&str),
        cancel: &CancellationToken,
    ) -> Result<Ruling, LogError> {
        let (ruling, answered) = oneshot::channel();
        let reason = verdict.cause.reason.clone();
        let offers = self.authority.offers_for(&verdict);
        let label = self
            .journal
            .read(|state| state.activity.call(call).map(|open| open.call.label.clone()));
        let label = label.unwrap_or_default();
        let files = label.files();
        let prompt = PermissionPrompt {
            call: call.clone(),
            reason: reason.clone(),
            grant: verdict.remembered(),
            rules: self.authority.rules_for(&verdict, &files),
            suggestions: offers.iter().map(Offer::suggestion).collect(),
            running_command: verdict.running_command.clone(),
        };
        {
            // Locked first, so that no answer can arrive before the prompt counts as open.
            let mut open = lock(&self.shared.open);
            let seq = self.journal.commit(Event::PermissionRequested(prompt))?;
            *open = Some(OpenPrompt {
                seq,
                journal: self.journal.clone(),
                call: call.clone(),
                verdict,
                offers,
                ruling,
            });
        }
        while_asking(&reason);
        if let Some(Ok(ruling)) = cancel.run_until_cancelled(answered).await {
            return ruling;
        }
        if lock(&self.shared.open).take().is_some() {
            self.record(call, Decision::Deny, DecidedBy::Interrupt, VerdictReason::default())?;
        }
        Ok(Ruling::Interrupted)
    }

    /// Returns whether biu itself has pointed the model to `path`: it is a memory, a skill's file,
    /// or the stored full output that a tool result named.
    fn is_pointed_to(&self, path: &Path) -> bool {
        if lock(&self.shared.readable).iter().any(|folder| path.starts_with(folder)) {
            return true;
        }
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
        source: DenialSource,
        cause: VerdictReason,
    ) -> Result<Ruling, LogError> {
        let reason = cause.reason.clone();
        self.record(call, Decision::Deny, by, cause)?;
        Ok(Ruling::Denied(Denial { source, reason, has_advice: source == DenialSource::Hook }))
    }

    fn record(
        &self,
        call: &CallId,
        decision: Decision,
        by: DecidedBy,
        cause: VerdictReason,
    ) -> Result<(), LogError> {
        let call = call.clone();
        let VerdictReason { reason, rule, source } = cause;
        self.journal.commit(Event::PermissionDecided {
            call,
            decision,
            by,
            rule,
            source,
            reason,
        })?;
        Ok(())
    }
}
