//! The `Bash` tool, which runs a shell command.

use std::path::PathBuf;
use std::time::Duration;

use biu_events::{CallKind, JsonObject, LogError, TaskId};
use biu_replay::NEVER_STARTED;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::MAX_WAIT_SECONDS;
use super::confined::{confine, with_real_temp_paths};
use super::foreground::{WaitLimit, Waited, result_with_remark, wait, with_remark};
use super::output_filter::OutputFilter;
use super::patch_command::{PatchCommand, one_after_the_other};
use super::started::Started;
use crate::permissions::sandbox::Confined;
use crate::permissions::{Access, Confinement, PrintedFiles, ShellCall};
use crate::system::Environment;
use crate::system::process::{Launch, RunningCommand};
use crate::tools::arguments::{self, Alias};
use crate::tools::files::ApplyPatch;
use crate::tools::hooks::HookEvent;
use crate::tools::{
    CallContext, OtherCall, PreparedCall, Tool, ToolError, ToolResult, Toolbox, failed, interrupted,
};
use crate::workspace::{RecordingMethod, Watch, WatchedWork};

const DEFAULT_WAIT: Duration = Duration::from_secs(120);

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Bash {
    command: String,
    cwd: Option<String>,
    /// Kills it; at most 600. Unset, it goes on in the background after 120
    timeout_sec: Option<u64>,
    run_in_background: Option<bool>,
    /// Only in a sandbox
    allow_network: Option<bool>,
    /// Only after a sandbox stopped it
    dangerously_disable_sandbox: Option<bool>,
}

/// What has been worked out about a command before the gate decides on it.
pub(super) struct Prepared {
    command: String,
    confinement: Confinement,
    limit: WaitLimit,
    is_background: bool,
    /// How to record its changes, or `None` if it can make none.
    pub(super) method: Option<RecordingMethod>,
    /// The paths that it names and may change.
    named: Vec<PathBuf>,
    is_copier: bool,
    printed: PrintedFiles,
    temp_paths: Vec<String>,
}

impl Tool for Bash {
    const NAME: &str = "Bash";
    const KIND: CallKind = CallKind::Command;
    const DESCRIPTION: &str = "Run a command in a fresh shell in the working directory, with no \
        input or terminal. cd and variables do not carry over.";
    const ALIASES: &[Alias] = &[
        ("command", "cmd"),
        ("cwd", "workdir working_directory dir_path"),
        ("timeout_sec", "timeout_seconds"),
        ("run_in_background", "background is_background"),
        ("dangerously_disable_sandbox", "dangerouslyDisableSandbox"),
    ];
    const UNLISTED: &[&str] = &["justification"];

    /// Some models write a command as a list of words.
    fn respell(input: &mut JsonObject) -> Result<(), String> {
        if let Some(Value::Array(words)) = input.get("command") {
            let words: Option<Vec<_>> = words.iter().map(Value::as_str).collect();
            let command = match &words.ok_or("command is a text")?[..] {
                ["bash" | "sh", "-c" | "-lc", script] => (*script).to_owned(),
                words => shlex::try_join(words.iter().copied()).map_err(|it| it.to_string())?,
            };
            input.insert("command".to_owned(), command.into());
        }
        match input.shift_remove("sandbox_permissions") {
            Some(wish) if wish == "require_escalated" => {
                arguments::set(input, "dangerously_disable_sandbox", true.into())?;
            }
            Some(wish) if !wish.is_null() && wish != "use_default" => {
                return Err("sandbox_permissions is use_default or require_escalated".to_owned());
            }
            _ => {}
        }
        take_milliseconds(input, "timeout_sec")
    }

    fn stands_for(input: &JsonObject) -> Option<OtherCall> {
        let text = |name| input.get(name).and_then(Value::as_str);
        let PatchCommand { patch, rest } = PatchCommand::parse(text("command")?, text("cwd"))?;
        let input = json!({"input": patch.input, "cwd": patch.cwd}).as_object()?.clone();
        rest.is_empty().then_some((ApplyPatch::NAME, input))
    }

    fn subject(&self) -> String {
        match self.cwd.as_deref() {
            None | Some("" | ".") => self.command.clone(),
            Some(folder) => format!("cd {folder} && {}", self.command),
        }
    }

    fn prepare(mut self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        if self.command.trim().is_empty() {
            return Err(failed("command is empty."));
        }
        if self.command.contains(['<', '>']) {
            let refuse = |problem| failed(format!("Not run: {problem}"));
            cx.refuse_omissions(&[], self.command.as_bytes()).map_err(refuse)?;
        }
        if let Some(PatchCommand { patch, rest }) =
            PatchCommand::parse(&self.command, self.cwd.as_deref())
        {
            if cx.tools.stand_in(ApplyPatch::NAME).is_none() {
                return Err(failed("Not run: you have no tool that edits files."));
            }
            let input = JsonObject::from_iter([("command".to_owned(), json!(rest))]);
            let command = Self { command: rest, cwd: patch.cwd.clone(), ..self }.prepare(cx)?;
            return Ok(one_after_the_other(patch.prepare(cx)?, command, input));
        }
        if let Some(folder) = self.cwd.take() {
            self.command = in_folder(&folder, self.command, cx)?;
        }
        self.command = cx.tools.as_meant_here(&self.command);
        let Toolbox { authority, env, gate, .. } = &*cx.tools;
        let run =
            authority.shell_call(&self.command, self.wanted_confinement(), gate.is_planning());
        if self.command.contains("*** Begin Patch")
            && run.programs().iter().any(|program| program == "apply_patch")
            && env.find_program("apply_patch").is_none()
        {
            return Err(failed(
                "Not run: apply_patch must start the command, with the patch in a here-document. Put other \
                 commands on the lines after that.",
            ));
        }
        let limit = self.wait_limit(env);
        let is_background = self.run_in_background == Some(true);
        let prepared = Prepared { is_background, ..Prepared::new(self.command, &run, limit, cx) };
        Ok(PreparedCall::new(Access::Run(run), prepared.run(cx)))
    }
}

impl Bash {
    fn wanted_confinement(&self) -> Confinement {
        if self.dangerously_disable_sandbox == Some(true) {
            Confinement::Lifted
        } else if self.allow_network == Some(true) {
            Confinement::Networked
        } else {
            Confinement::Full
        }
    }

    fn wait_limit(&self, env: &Environment) -> WaitLimit {
        if let Some(seconds @ 1..) = self.timeout_sec {
            return WaitLimit::Timeout(Duration::from_secs(seconds.min(MAX_WAIT_SECONDS)));
        }
        let chosen = env.var("BASH_DEFAULT_TIMEOUT_MS").and_then(|it| it.parse().ok());
        WaitLimit::Default(chosen.map_or(DEFAULT_WAIT, Duration::from_millis))
    }
}

impl Prepared {
    pub(super) fn new(
        command: String,
        run: &ShellCall,
        limit: WaitLimit,
        cx: &CallContext,
    ) -> Self {
        let Toolbox { authority, env, workspace, .. } = &*cx.tools;
        let mut method = (!run.only_reads(env)).then(|| authority.method_for(run, workspace));
        // Scans would find nothing to record, and only take time.
        method
            .take_if(|it| *it == RecordingMethod::Scan && run.confinement == Confinement::ReadOnly);
        Self {
            command,
            confinement: run.confinement,
            limit,
            is_background: false,
            named: if method.is_some() { run.named_paths(env) } else { Vec::new() },
            is_copier: run.is_copier(),
            method,
            printed: run.printed_files(env),
            temp_paths: run.temp_paths(),
        }
    }

    /// Runs the command in the working directory, or in an empty folder if that is gone.
    pub(super) async fn run(self, cx: &CallContext) -> ToolResult {
        let Some(problem) = cx.missing_cwd() else {
            return self.run_in(&cx.tools.env, cx).await;
        };
        // In any existing folder, the command's relative paths would hit other files.
        let stand_in = tempfile::tempdir().map_err(|_| failed(&problem))?;
        let remark = format!("{problem} This ran in an empty folder that is not kept.");
        let env = cx.tools.env.clone().with_project(stand_in.path().into());
        result_with_remark(self.run_in(&env, cx).await, &remark)
    }

    async fn run_in(self, env: &Environment, cx: &CallContext) -> ToolResult {
        let Self {
            command,
            confinement,
            limit,
            is_background,
            method,
            named,
            is_copier,
            printed,
            temp_paths,
        } = self;
        let script = match confinement {
            Confinement::Outside | Confinement::Lifted => {
                with_real_temp_paths(&command, &temp_paths, cx)
            }
            _ => command.clone(),
        };
        let mut launch =
            Launch::of_script(&(cx.tools.hooks.prelude() + &script), env).map_err(cannot_start)?;
        if let Some(id) = cx.tools.hooks.claude_session_id() {
            launch.set("CLAUDE_CODE_SESSION_ID", id.as_str());
        }
        let confined = confine(&mut launch, &command, confinement, is_background, env, cx)?;
        let mut watch = None;
        if let Some(method) = method {
            let timeout = match limit {
                WaitLimit::Timeout(time) | WaitLimit::Default(time) if !is_background => Some(time),
                _ => None,
            };
            let may_lose = confined.as_ref().and_then(Confined::loss_consent);
            let work =
                WatchedWork { named, is_copier, is_background, may_lose, ..cx.work(timeout) };
            watch = Some(cx.watch(work, method).await?);
        }
        let filter = OutputFilter::new(printed, &cx.tools.authority, &cx.tools.env);
        let started = start(launch, watch.as_ref(), env, cx).map(|running| Started {
            command,
            running,
            filter,
            confined,
        });
        let waited = match started {
            Ok(started) if is_background => {
                let task = adopt(started, watch, cx)?;
                let remark = match limit {
                    WaitLimit::Timeout(_) => " A task has no timeout; KillBash stops it.",
                    _ => "",
                };
                return Ok(format!("Started {task}. BashOutput shows its output.{remark}").into());
            }
            Ok(started) => Box::pin(wait(started, limit, cx)).await,
            Err(error) => Err(error),
        };
        let result = match waited {
            Ok(Waited::Left(started, output)) => {
                if let Some(watch) = &watch {
                    watch.move_to_background().await?;
                }
                let task = adopt(*started, watch, cx)?;
                let remark = format!(
                    "It is still running, now in the background as {task}. Wait for it with BashOutput, \
                     or stop it with KillBash."
                );
                return Ok(with_remark(output, &remark));
            }
            Ok(Waited::Ended(result)) => result,
            Err(error) => Err(error),
        };
        let Some(watch) = watch else { return result };
        if let Err(ToolError::Result(_, output)) = &result {
            watch.note_output(&output.text);
        }
        match watch.end(result.is_err()).await? {
            Some(remark) => result_with_remark(result, &remark),
            None => result,
        }
    }
}

/// Makes the command a background task, which takes `watch` with it.
fn adopt(started: Started, watch: Option<Watch>, cx: &CallContext) -> Result<TaskId, LogError> {
    let is_redacted = cx.tools.hooks.any_is_required(HookEvent::keyed("PostToolUse", "Bash"));
    cx.tools.background.adopt(started, watch, is_redacted, cx.journal(), &cx.call)
}

/// Returns the command with a `cd` before it. The gate, the prompt and the sandbox then all know where it runs.
fn in_folder(folder: &str, command: String, cx: &CallContext) -> Result<String, ToolError> {
    let target = cx.existing_folder(folder)?;
    if *target.real == *cx.cwd() {
        return Ok(command);
    }
    let mut path = cx.shown(&target.real);
    // `cd` would take the one for an option, and could look for the other in other places.
    if path.starts_with('-') || (cx.tools.env.var("CDPATH").is_some() && !path.starts_with('/')) {
        path.insert_str(0, "./");
    }
    let path = shlex::try_quote(&path).map_err(|cause| failed(format!("Invalid cwd: {cause}.")))?;
    // No part of the command may run if the `cd` fails.
    let separators = command.replace("&&", "").replace(">&", "");
    if separators.contains([';', '\n', '&']) || separators.contains("||") {
        Ok(format!("cd {path} && {{\n{command}\n}}"))
    } else {
        Ok(format!("cd {path} && {command}"))
    }
}

/// Turns a `timeout` in milliseconds into the argument `name`, which is in seconds.
pub(super) fn take_milliseconds(input: &mut JsonObject, name: &str) -> Result<(), String> {
    /// Nothing is meant to have so few milliseconds, so such a `timeout` is in seconds.
    const MOST_SECONDS: u64 = 120;
    for key in ["timeout", "timeout_ms"] {
        let Some(mut value) = input.shift_remove(key).filter(|it| !it.is_null()) else { continue };
        arguments::unquote(&mut value);
        let seconds =
            match value.as_u64().ok_or(format!("{key} is a whole number of milliseconds"))? {
                number if key == "timeout" && number <= MOST_SECONDS => number,
                milliseconds => milliseconds.div_ceil(1000),
            };
        arguments::set(input, name, seconds.into())
            .map_err(|problem| format!("{key} and {problem}"))?;
    }
    Ok(())
}

fn start(
    launch: Launch,
    watch: Option<&Watch>,
    env: &Environment,
    cx: &CallContext,
) -> Result<RunningCommand, ToolError> {
    if cx.cancel.is_cancelled() {
        return Err(interrupted(NEVER_STARTED));
    }
    let running = match watch {
        Some(watch) => watch.spawn(env, launch),
        None => cx.tools.workspace.supervisor().spawn(env, launch),
    };
    running.map_err(cannot_start)
}

pub(super) fn cannot_start(cause: std::io::Error) -> ToolError {
    failed(format!("Cannot start the command: {cause}."))
}
