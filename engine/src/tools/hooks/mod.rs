//! Runs hooks, which are the user's own commands for events of a session. They are read once, at its start.

mod background;
mod config;
mod files;
mod matcher;
mod process;
mod response;
mod run;
mod status_line;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use biu_events::{CallId, Event, LogError, NewsTopic};
pub(crate) use config::{Hook, read};
pub(crate) use matcher::Matcher;
pub(crate) use response::HookResponse;
use serde_json::{Value, json};
pub(crate) use status_line::StatusLine;
use tokio_util::sync::CancellationToken;

use crate::config::FileDialect;
use crate::config::settings::{HookSetting, SettingsStore};
use crate::journal::Journal;
use crate::permissions::{Action, Authority, Permission, RuleCoverage};
use crate::system::{Environment, blocking, lock};
use crate::workspace::Workspace;

/// The events that a hook can block. At any other, a hook's objection is only shown as a warning.
const BLOCKABLE: [&str; 8] = [
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "Stop",
    "SubagentStop",
    "UserPromptSubmit",
];

#[derive(Clone)]
pub(crate) struct Hooks {
    pub(crate) all: Arc<[Hook]>,
    settings: Arc<SettingsStore>,
    authority: Arc<Authority>,
    journal: Journal,
    workspace: Arc<Workspace>,
    env: Environment,
    /// The reason of the first hook that has asked for the turn to end. Subagents share it.
    halt: Arc<Mutex<Option<String>>>,
    /// The warnings about unknown fields that the user has had.
    told: Arc<Mutex<HashSet<String>>>,
    background: Arc<background::Background>,
    files: Arc<files::HookFiles>,
}

/// An event, with the details that decide which hooks run for it.
#[derive(Clone, Copy)]
pub(crate) struct HookEvent<'a> {
    event: &'static str,
    /// The text that a hook's matcher is tested against, such as a tool's name.
    key: Option<&'a str>,
    call: Option<(&'a CallId, &'a Action)>,
    /// Whether to scan for the changes of this event's hooks when they cannot be traced, so that undo
    /// covers them.
    is_worth_a_scan: bool,
    audience: Audience,
    /// A field of the input that Claude Code words differently, with the value that its hooks expect.
    claude_code_field: Option<(&'static str, &'a str)>,
}

/// Which of an event's hooks run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    All,
    /// Claude Code has a `PermissionRequest` only when it asks the user, so its hooks expect no other.
    WithoutClaudeCodes,
    /// Only the hooks with `onFailure: "block"` run.
    Required,
}

impl<'a> HookEvent<'a> {
    pub(crate) fn new(event: &'static str) -> Self {
        Self {
            event,
            key: None,
            call: None,
            is_worth_a_scan: false,
            audience: Audience::All,
            claude_code_field: None,
        }
    }

    pub(crate) fn keyed(event: &'static str, key: &'a str) -> Self {
        Self { key: Some(key), ..Self::new(event) }
    }

    pub(crate) fn of_call(event: &'static str, call: &'a CallId, action: &'a Action) -> Self {
        Self { call: Some((call, action)), ..Self::keyed(event, &action.tool) }
    }

    pub(crate) fn only_for(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }

    pub(crate) fn for_claude_code(self, field: &'static str, value: Option<&'a str>) -> Self {
        Self { claude_code_field: value.map(|value| (field, value)), ..self }
    }

    fn is_matched_by(self, hook: &Hook) -> bool {
        let Some(key) = self.key else { return true };
        hook.matches(key)
            || matches!(self.claude_code_field, Some(("tool_name", name)) if hook.matches(name))
    }

    pub(crate) fn worth_a_scan(self) -> Self {
        Self { is_worth_a_scan: true, ..self }
    }
}

impl Hooks {
    pub(crate) fn new<'a>(
        settings: impl Iterator<Item = &'a HookSetting>,
        store: Arc<SettingsStore>,
        authority: Arc<Authority>,
        journal: Journal,
        workspace: Arc<Workspace>,
        notices: &mut Vec<String>,
    ) -> Self {
        let env = workspace.env().clone();
        let mut all = Vec::<Hook>::new();
        for hook in settings.flat_map(|setting| read(setting, &env, notices)) {
            all.retain(|earlier| !earlier.is_copy_of(&hook));
            all.push(hook);
        }
        let (halt, told, background, files) = Default::default();
        Self {
            all: all.into(),
            settings: store,
            authority,
            journal,
            workspace,
            env,
            halt,
            told,
            background,
            files,
        }
    }

    pub(crate) fn for_agent(&self, journal: Journal) -> Self {
        Self { journal, ..self.clone() }
    }

    pub(crate) fn in_copy(&self, authority: Arc<Authority>, workspace: Arc<Workspace>) -> Self {
        Self { env: workspace.env().clone(), authority, workspace, ..self.clone() }
    }

    /// Returns whether any hook would run for the event.
    pub(crate) fn any_match(&self, hook_event: HookEvent) -> bool {
        !self.matching(hook_event).is_empty() || self.absent_prompt_guard(hook_event).is_some()
    }

    /// Runs the matching hooks side by side, and merges their responses. Returns `None` when no hook
    /// matches, or the turn has been interrupted.
    pub(crate) async fn fire(
        &self,
        hook_event: HookEvent<'_>,
        fields: impl FnOnce() -> Value,
        cancel: &CancellationToken,
    ) -> Result<Option<HookResponse>, LogError> {
        if let Some(why) = self.absent_prompt_guard(hook_event) {
            return Ok(Some(HookResponse::blocking(&why)));
        }
        let mut hooks = self.matching(hook_event);
        if hooks.is_empty() || cancel.is_cancelled() {
            return Ok(None);
        }
        let mut fields = fields();
        if hooks.iter().any(|(hook, _)| hook.wants_transcript) {
            self.add_transcripts(&mut fields).await?;
        }
        let input = self.input(hook_event, fields.clone());
        for (hook, _) in hooks.extract_if(.., |(hook, _)| hook.is_async && !hook.blocks_on_failure)
        {
            self.start_in_background(hook, input.of(hook));
        }
        let runs = hooks
            .iter()
            .map(|&(hook, coverage)| self.run(hook, coverage, hook_event, input.of(hook), cancel));
        let mut responses =
            futures::future::join_all(runs).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        // Each hook has seen the original result. If several replace it, the later ones run again on the
        // text of the earlier, or one would bring back what another has redacted.
        let mut replaced: Option<String> = None;
        for (response, &(hook, coverage)) in responses.iter_mut().zip(&hooks) {
            if let (Some(text), Some(_)) = (&replaced, &response.output) {
                set_result(&mut fields, text);
                let input = self.input(hook_event, fields.clone()).of(hook);
                *response = self.run(hook, coverage, hook_event, input, cancel).await?;
            }
            replaced = response.output.clone().or(replaced);
        }
        if hook_event.event == "SessionStart" {
            self.files.take_variables();
        }
        let last_rewriter = responses.iter().rposition(|each| each.input.is_some());
        let mut response = HookResponse::default();
        for (index, mut each) in responses.into_iter().enumerate() {
            // A hook's approval lapses if its condition was tested on input that another hook has replaced.
            let is_outdated =
                hooks[index].0.has_condition() && last_rewriter.is_some_and(|last| last != index);
            if is_outdated && matches!(each.permission, Some((Permission::Allow, _))) {
                each.permission = None;
            }
            response.absorb(each);
        }
        let unheeded =
            if BLOCKABLE.contains(&hook_event.event) { None } else { response.block.as_ref() };
        for message in response.messages.iter().chain(unheeded) {
            self.journal.commit(Event::WarningRaised {
                message: format!("a {} hook says: {message}", hook_event.event),
            })?;
        }
        if let Some(reason) = &response.halt {
            lock(&self.halt).get_or_insert_with(|| reason.clone());
        }
        Ok(Some(response))
    }

    /// Brings the transcripts up to date, and names them in a hook's input.
    async fn add_transcripts(&self, fields: &mut Value) -> Result<(), LogError> {
        let mut wanted = vec![("transcript_path", None)];
        wanted.extend(self.journal.agent().map(|id| ("agent_transcript_path", Some(id.clone()))));
        for (field, agent) in wanted {
            let (files, journal) = (self.files.clone(), self.journal.clone());
            match blocking(move || files.transcript(&journal, agent.as_ref())).await {
                Ok(path) => fields[field] = path.to_string_lossy().into(),
                Err(cause) => {
                    let message = format!("the transcript for a hook cannot be written: {cause}");
                    self.journal.commit(Event::WarningRaised { message })?;
                }
            }
        }
        Ok(())
    }

    /// Returns the `session_id` of hooks, if any is written for Claude Code. A plugin's commands note it, so that its
    /// hooks can tell this session from others.
    pub(crate) fn claude_session_id(&self) -> Option<biu_events::SessionId> {
        let is_wanted = self.all.iter().any(|hook| hook.source.dialect == FileDialect::ClaudeCode);
        is_wanted.then(|| self.journal.own_id())
    }

    /// Returns the shell code with which `SessionStart` hooks want each command to begin.
    pub(crate) fn prelude(&self) -> String {
        self.files.variables()
    }

    /// Passes the hooks' additional context to the model.
    pub(crate) fn add_context(&self, response: &HookResponse) -> Result<(), LogError> {
        for text in &response.context {
            self.journal.commit(Event::NewsAdded {
                topic: NewsTopic::Hook,
                text: format!("From the user's hook: {text}"),
            })?;
        }
        Ok(())
    }

    pub(crate) fn have_halted(&self) -> bool {
        lock(&self.halt).is_some()
    }

    /// Returns and clears a hook's reason for ending the turn, if one has asked for that.
    pub(crate) fn take_halt(&self) -> Option<String> {
        lock(&self.halt).take()
    }

    /// Returns why a guard that should judge this call cannot, if there is such a guard: it is malformed,
    /// or it is the user's own and the folder is not trusted.
    pub(crate) fn absent_guard(&self, call: &CallId, action: &Action) -> Option<String> {
        for event in ["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"] {
            for (hook, _) in self.listening(HookEvent::of_call(event, call, action)) {
                let judges =
                    event == "PermissionRequest" && hook.source.dialect == FileDialect::Biu;
                if (hook.is_guard() || judges)
                    && let Some(why) = self.why_absent(hook)
                {
                    return Some(why);
                }
            }
        }
        None
    }

    /// Works like [`Self::absent_guard`], for the hooks that judge the user's message.
    fn absent_prompt_guard(&self, hook_event: HookEvent) -> Option<String> {
        if hook_event.event != "UserPromptSubmit" {
            return None;
        }
        let mut guards = self.listening(hook_event).into_iter().filter(|(hook, _)| hook.is_guard());
        guards.find_map(|(hook, _)| self.why_absent(hook))
    }

    /// Says why a hook cannot run. The hooks of an untrusted project do not count, as nobody relies on them.
    fn why_absent(&self, hook: &Hook) -> Option<String> {
        let Hook { event, source, defect, .. } = hook;
        let file = &source.file;
        match (self.is_trusted(hook), &source.folder, defect) {
            (false, Some(_), _) | (true, _, None) => None,
            (_, _, Some(defect)) => {
                Some(format!("the {event} hook in {file} cannot judge it, as {defect}"))
            }
            (false, None, None) => Some(format!(
                "your {event} hook in {file} does not run in a folder that is not trusted. \
                 To trust it: /trust here"
            )),
        }
    }

    /// Returns whether a hook that must not be skipped listens for the event.
    pub(crate) fn any_is_required(&self, hook_event: HookEvent) -> bool {
        self.matching(hook_event).iter().any(|(hook, _)| hook.blocks_on_failure)
    }

    /// Returns whether the hook may run here. A project's hook needs its own folder to be trusted. So does
    /// the user's need the project to be, since a hook usually runs the project's tools.
    pub(crate) fn is_trusted(&self, hook: &Hook) -> bool {
        let folder = hook.source.folder.as_deref().unwrap_or(self.env.project());
        self.settings.trust().of(folder).is_some()
    }

    /// Returns the hooks that run for the event.
    fn matching(&self, hook_event: HookEvent) -> Vec<(&Hook, RuleCoverage)> {
        let mut hooks = self.listening(hook_event);
        hooks.retain(|(hook, _)| hook.defect.is_none() && self.is_trusted(hook));
        hooks
    }

    /// Returns the hooks that are set for the event, whether or not they can run.
    fn listening(&self, hook_event: HookEvent) -> Vec<(&Hook, RuleCoverage)> {
        let mut hooks = Vec::new();
        for hook in self.all.iter() {
            let is_addressed = match hook_event.audience {
                Audience::All => true,
                Audience::WithoutClaudeCodes => hook.source.dialect != FileDialect::ClaudeCode,
                Audience::Required => hook.blocks_on_failure,
            };
            if is_addressed && hook.event == hook_event.event && hook_event.is_matched_by(hook) {
                let coverage = hook.coverage(hook_event.call.map(|(_, action)| action));
                if coverage != RuleCoverage::Nothing {
                    hooks.push((hook, coverage));
                }
            }
        }
        hooks
    }

    /// Returns the environment in which a hook runs. One from a folder above the project runs there,
    /// because its relative paths start there.
    fn env_of(&self, hook: &Hook) -> Environment {
        match &hook.source.folder {
            Some(folder) if folder != self.env.project() => {
                self.env.clone().with_project(folder.clone())
            }
            _ => self.env.clone(),
        }
    }

    fn input(&self, hook_event: HookEvent, mut fields: Value) -> HookInput {
        let log = self.journal.log_path().map(|path| path.display().to_string());
        let mut input = json!({
            "hook_event_name": hook_event.event,
            "session_id": self.journal.tip(),
            "log_path": log,
            "transcript_path": log,
            "cwd": self.env.cwd().to_string_lossy(),
            "permission_mode": self.authority.mode(),
        });
        if let Some(agent) = self.journal.agent() {
            input["agent_id"] = json!(agent);
            let agent_type = self
                .journal
                .read(|state| Some(state.conversation.subagents.get(agent)?.agent_type.clone()));
            input["agent_type"] = json!(agent_type);
        }
        if let (Some(input), Some(fields)) = (input.as_object_mut(), fields.as_object_mut()) {
            input.append(fields);
        }
        let own: Arc<str> = format!("{input}\n").into();
        let Some((field, value)) = hook_event.claude_code_field else {
            return HookInput { for_claude_code: own.clone(), own };
        };
        input[field] = value.into();
        HookInput { own, for_claude_code: format!("{input}\n").into() }
    }
}

/// What a hook reads on its stdin, which depends on the program that it was written for.
struct HookInput {
    own: Arc<str>,
    for_claude_code: Arc<str>,
}

impl HookInput {
    fn of(&self, hook: &Hook) -> Arc<str> {
        match hook.source.dialect {
            FileDialect::Biu => self.own.clone(),
            FileDialect::ClaudeCode => self.for_claude_code.clone(),
        }
    }
}

/// Puts a call's result into a hook's input, in each of the fields in which hooks look for it.
fn set_result(fields: &mut Value, text: &str) {
    fields["response"] = text.into();
    let own = if fields["tool_response"].get("stdout").is_some() { "stdout" } else { "output" };
    fields["tool_response"][own] = text.into();
    if fields["is_error"] == true {
        fields["error"] = text.into();
    }
}
