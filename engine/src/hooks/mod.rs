//! The user's own commands, run at events of a session. They are read once, at its start.

mod config;
mod process;
mod response;
mod status_line;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use biu_events::{CallId, Event, HookOutcome, LogError, NewsTopic};
pub(crate) use config::{Hook, read};
use process::{Ending, Script};
pub(crate) use response::Response;
use serde_json::{Value, json};
pub(crate) use status_line::StatusLine;
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::permissions::{Action, Authority, Coverage, Outcome};
use crate::process::Supervisor;
use crate::settings::HookSetting;
use crate::{Environment, lock};

const BLOCKABLE: [&str; 7] = [
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "Stop",
    "UserPromptSubmit",
];

#[derive(Clone)]
pub(crate) struct Hooks {
    pub(crate) all: Arc<[Hook]>,
    authority: Arc<Authority>,
    journal: Journal,
    supervisor: Supervisor,
    env: Environment,
    halt: Arc<Mutex<Option<String>>>,
}

/// One event, as hooks choose it.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    event: &'static str,
    /// What a matcher is tried on.
    key: Option<&'a str>,
    call: Option<(&'a CallId, &'a Action)>,
}

impl<'a> Occasion<'a> {
    pub(crate) fn new(event: &'static str) -> Self {
        Self { event, key: None, call: None }
    }

    pub(crate) fn keyed(event: &'static str, key: &'a str) -> Self {
        Self { event, key: Some(key), call: None }
    }

    pub(crate) fn of_call(event: &'static str, call: &'a CallId, action: &'a Action) -> Self {
        Self { event, key: Some(&action.tool), call: Some((call, action)) }
    }
}

impl Hooks {
    pub(crate) fn new<'a>(
        settings: impl Iterator<Item = &'a HookSetting>,
        authority: Arc<Authority>,
        journal: Journal,
        supervisor: Supervisor,
        env: Environment,
        notices: &mut Vec<String>,
    ) -> Self {
        let all = settings.flat_map(|setting| read(setting, &env, notices)).collect();
        Self { all, authority, journal, supervisor, env, halt: Arc::default() }
    }

    pub(crate) fn for_agent(&self, journal: Journal) -> Self {
        Self { journal, ..self.clone() }
    }

    pub(crate) fn listen_to(&self, occasion: Occasion) -> bool {
        !self.matching(occasion).is_empty()
    }

    /// Absent when no hook matches.
    pub(crate) fn longest_timeout(&self, occasion: Occasion) -> Option<Duration> {
        self.matching(occasion).into_iter().map(|(hook, _)| hook.timeout).max()
    }

    /// Runs the matching hooks side by side, and waits for all. Absent when none matches.
    pub(crate) async fn fire(
        &self,
        occasion: Occasion<'_>,
        fields: impl FnOnce() -> Value,
        cancel: &CancellationToken,
    ) -> Result<Option<Response>, LogError> {
        let hooks = self.matching(occasion);
        if hooks.is_empty() || cancel.is_cancelled() {
            return Ok(None);
        }
        let input = self.input(occasion.event, fields());
        let runs = hooks
            .iter()
            .map(|&(hook, coverage)| self.run(hook, coverage, occasion, input.clone(), cancel));
        let responses =
            futures::future::join_all(runs).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let last_rewriter = responses.iter().rposition(|each| each.input.is_some());
        let mut response = Response::default();
        for (index, mut each) in responses.into_iter().enumerate() {
            // Its condition was tried on a call that another hook has replaced.
            let is_outdated =
                hooks[index].0.has_condition() && last_rewriter.is_some_and(|last| last != index);
            each.permission.take_if(|(outcome, _)| is_outdated && *outcome == Outcome::Allow);
            response.absorb(each);
        }
        let unheeded = response.block.iter().filter(|_| !BLOCKABLE.contains(&occasion.event));
        for message in response.messages.iter().chain(unheeded) {
            self.journal.commit(Event::WarningRaised {
                message: format!("a {} hook says: {message}", occasion.event),
            })?;
        }
        if let Some(reason) = &response.halt {
            lock(&self.halt).get_or_insert_with(|| reason.clone());
        }
        Ok(Some(response))
    }

    pub(crate) fn add_context(&self, response: &Response) -> Result<(), LogError> {
        let news = |text: &String| Event::NewsAdded {
            topic: NewsTopic::Hook,
            text: format!("From the user's hook: {text}"),
        };
        response.context.iter().try_for_each(|text| self.journal.commit(news(text)).map(drop))
    }

    pub(crate) fn have_halted(&self) -> bool {
        lock(&self.halt).is_some()
    }

    /// Why a hook has asked for the turn to end, if one has since the last look.
    pub(crate) fn take_halt(&self) -> Option<String> {
        lock(&self.halt).take()
    }

    fn matching(&self, occasion: Occasion) -> Vec<(&Hook, Coverage)> {
        let listening = self.all.iter().filter(|hook| {
            hook.event == occasion.event && occasion.key.is_none_or(|key| hook.matches(key))
        });
        let covered =
            listening.map(|hook| (hook, hook.coverage(occasion.call.map(|(_, action)| action))));
        let hooks: Vec<_> =
            covered.filter(|(_, coverage)| *coverage != Coverage::Nothing).collect();
        let is_trusted = || self.authority.settings.trust().of_project().is_some();
        if hooks.is_empty() || is_trusted() { hooks } else { Vec::new() }
    }

    fn input(&self, event: &str, mut fields: Value) -> Arc<str> {
        let mut input = json!({
            "hook_event_name": event,
            "session_id": self.journal.tip(),
            "transcript_path": self.journal.log_path().as_deref().map(|path| path.to_string_lossy()),
            "cwd": self.env.cwd().to_string_lossy(),
            "permission_mode": self.authority.mode(),
        });
        self.journal.agent().into_iter().for_each(|agent| input["agent_id"] = json!(agent));
        if let (Some(input), Some(fields)) = (input.as_object_mut(), fields.as_object_mut()) {
            input.append(fields);
        }
        format!("{input}\n").into()
    }

    async fn run(
        &self,
        hook: &Hook,
        coverage: Coverage,
        occasion: Occasion<'_>,
        input: Arc<str>,
        cancel: &CancellationToken,
    ) -> Result<Response, LogError> {
        let started = Instant::now();
        let said = match process::run(
            Script { shell: hook.shell, command: &hook.command, timeout: hook.timeout },
            input,
            &self.supervisor,
            &self.env,
            cancel,
        )
        .await
        {
            Ending::Succeeded { output } => Response::read(&output, coverage == Coverage::All),
            Ending::Blocked { reason } => Ok(Response::blocking(&reason)),
            Ending::Failed(problem) => Err(problem),
        };
        self.journal.commit(Event::HookRan {
            event: hook.event.to_owned(),
            command: hook.command.clone(),
            call: occasion.call.map(|(call, _)| call.clone()),
            outcome: match &said {
                Ok(response) if response.veto().is_some() => HookOutcome::Blocked,
                Ok(_) => HookOutcome::Ok,
                Err(_) => HookOutcome::Failed,
            },
            elapsed_ms: started.elapsed().as_millis() as u64,
        })?;
        if let Err(problem) = said.as_ref().map(drop)
            && !cancel.is_cancelled()
        {
            let Hook { event, command, source, .. } = hook;
            let message = format!(
                "the {event} hook `{command:.200}` in {source} {problem}; going on without it"
            );
            self.journal.commit(Event::WarningRaised { message })?;
        }
        Ok(said.unwrap_or_default())
    }
}
