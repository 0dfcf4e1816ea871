//! The built-in tools. A new one is a file and a line in [`ALL`].

mod call;
mod capture;
mod files;
mod recall;
mod schema;
mod shell;
mod todo;
mod web_fetch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use biu_events::{
    CallId, CallOutcome, Event, JsonObject, LogError, Preview, ToolCall, ToolOutput, ToolSpec,
};
use biu_replay::SessionState;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
pub(crate) use shell::Background;
use tokio_util::sync::CancellationToken;

use crate::Environment;
use crate::hooks::{Hooks, Occasion};
use crate::journal::Journal;
use crate::permissions::{Access, Action, Gate, Target, Verdict};
use crate::process::Supervisor;
use crate::sandbox::Sandbox;
use crate::workspace::{ObserveError, Observer, Watch, WatchRequest};

/// No result is longer. Most tools stop sooner, at a place that they can name.
const MAX_RESULT_BYTES: usize = 128 << 10;

pub(crate) const ALL: &[ToolEntry] = &[
    entry::<files::Read>(),
    entry::<files::Write>(),
    entry::<files::Edit>(),
    entry::<files::MultiEdit>(),
    entry::<files::Glob>(),
    entry::<files::Grep>(),
    entry::<shell::Bash>(),
    entry::<shell::BashOutput>(),
    entry::<shell::KillBash>(),
    entry::<todo::TodoWrite>(),
    entry::<web_fetch::WebFetch>(),
    entry::<recall::Recall>(),
];

/// As a user may write it, in any case.
pub(crate) fn named(name: &str) -> Result<&'static ToolEntry, String> {
    ALL.iter().find(|tool| tool.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known = ALL.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        format!("there is no tool {name:?}. Choose from {known}.")
    })
}

/// A tool's input, which also gives the model its schema.
trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// It changes nothing, so it may run beside others and be dropped halfway.
    const IS_PARALLEL: bool = false;

    /// Until it can be used, it is not offered.
    fn is_usable(_: &SessionState) -> bool {
        true
    }

    fn plan(self, cx: &CallContext) -> Result<Plan<'_>, ToolError>;
}

/// What a call would do, and the work, which starts only once the gate allows that.
struct Plan<'a> {
    access: Access,
    work: BoxFuture<'a, ToolResult>,
    /// Of an edit. It blocks on files, and gives nothing for an edit that would fail.
    diff: Option<Box<dyn FnOnce() -> Option<String> + Send>>,
}

impl<'a> Plan<'a> {
    fn new(access: Access, work: impl Future<Output = ToolResult> + Send + 'a) -> Self {
        Self { access, work: work.boxed(), diff: None }
    }

    /// For work that blocks on files.
    fn blocking(access: Access, work: impl FnOnce() -> ToolResult + Send + 'static) -> Self {
        Self::new(access, crate::blocking(work))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ToolEntry {
    pub(crate) name: &'static str,
    pub(crate) is_parallel: bool,
    is_usable: fn(&SessionState) -> bool,
    spec: fn() -> ToolSpec,
    respell: fn(JsonObject) -> JsonObject,
    plan: fn(JsonObject, &CallContext) -> Result<Plan<'_>, ToolError>,
}

const fn entry<T: Tool>() -> ToolEntry {
    ToolEntry {
        name: T::NAME,
        is_parallel: T::IS_PARALLEL,
        is_usable: T::is_usable,
        spec: || ToolSpec {
            name: T::NAME.to_owned(),
            description: T::DESCRIPTION.to_owned(),
            input_schema: schema::of::<T>(),
        },
        respell: schema::respelled::<T>,
        plan: |input, cx| match serde_path_to_error::deserialize::<_, T>(input) {
            Ok(input) => input.plan(cx),
            Err(error) => Err(failed(format!("Invalid input for {}: {error}.", T::NAME))),
        },
    }
}

type ToolResult = Result<ToolOutput, ToolError>;

#[derive(Debug)]
enum ToolError {
    /// A result like any other: the model reads it and the turn goes on.
    Result(CallOutcome, ToolOutput),
    Log(LogError),
}

impl From<LogError> for ToolError {
    fn from(error: LogError) -> Self {
        Self::Log(error)
    }
}

fn outcome_of(result: ToolResult) -> Result<(CallOutcome, ToolOutput), LogError> {
    match result {
        Ok(output) => Ok((CallOutcome::Ok, output)),
        Err(ToolError::Result(outcome, output)) => Ok((outcome, output)),
        Err(ToolError::Log(error)) => Err(error),
    }
}

fn failed(text: impl Into<String>) -> ToolError {
    ToolError::Result(CallOutcome::Error, text.into().into())
}

fn interrupted(text: &str) -> ToolError {
    ToolError::Result(CallOutcome::Interrupted, text.to_owned().into())
}

/// The tools on offer, and what they work with for as long as the session lives.
pub(crate) struct Toolbox {
    pub(crate) offered: Vec<ToolEntry>,
    pub(crate) env: Environment,
    pub(crate) journal: Journal,
    pub(crate) gate: Arc<Gate>,
    pub(crate) hooks: Hooks,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) observer: Arc<Observer>,
    pub(crate) supervisor: Supervisor,
    pub(crate) background: Background,
}

impl Toolbox {
    pub(crate) fn find(&self, name: &str) -> Option<&ToolEntry> {
        self.usable().find(|tool| tool.name == name)
    }

    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.usable().map(|tool| (tool.spec)()).collect()
    }

    fn usable(&self) -> impl Iterator<Item = &ToolEntry> {
        self.offered.iter().filter(|tool| self.journal.read(tool.is_usable))
    }

    /// Takes a snapshot of the working directories, so that what follows can be undone.
    async fn watch(
        &self,
        call: Option<&CallId>,
        timeout: Option<Duration>,
        cancel: &CancellationToken,
    ) -> Result<Watch, ObserveError> {
        let (roots, call, cancel) =
            (self.gate.authority.directories(), call.cloned(), cancel.clone());
        self.observer.watch(WatchRequest { roots, call, timeout, cancel }).await
    }

    /// Awaits `firing`, and logs what the hooks of that occasion change, as a formatter would.
    pub(crate) async fn watching_hooks<T>(
        &self,
        occasion: Occasion<'_>,
        call: Option<&CallId>,
        cancel: &CancellationToken,
        firing: impl Future<Output = Result<T, LogError>>,
    ) -> Result<T, LogError> {
        let Some(timeout) = self.hooks.longest_timeout(occasion).filter(|_| !cancel.is_cancelled())
        else {
            return firing.await;
        };
        match self.watch(call, Some(timeout), cancel).await {
            Ok(watch) => {
                let fired = firing.await;
                watch.end().await.and(fired)
            }
            Err(ObserveError::Log(error)) => Err(error),
            // A hook may be a guard, so it runs all the same.
            Err(unwatched) => {
                self.journal.commit(Event::WarningRaised { message: unwatched.to_string() })?;
                firing.await
            }
        }
    }

    /// Takes one call through the gate and its tool. Only a failure of the log leaves no result.
    pub(crate) async fn run(
        self: &Arc<Self>,
        call: &ToolCall,
        cancel: &CancellationToken,
    ) -> Result<(CallOutcome, ToolOutput), LogError> {
        let cx = CallContext { tools: self.clone(), call: call.id.clone(), cancel: cancel.clone() };
        let (outcome, output) = outcome_of(cx.run(call).await)?;
        Ok((outcome, capture::clip(output, MAX_RESULT_BYTES, self.journal.blobs())))
    }

    /// What the gate would say to a call, before any hook. Nothing runs.
    pub(crate) fn judge(
        self: &Arc<Self>,
        tool: &ToolEntry,
        input: JsonObject,
    ) -> Result<Verdict, String> {
        match (tool.plan)(input, &self.context_without_call()) {
            Ok(Plan { access, .. }) => {
                Ok(self.gate.decide(&Action { tool: tool.name, access }, None))
            }
            Err(ToolError::Result(_, output)) => Err(output.text),
            Err(ToolError::Log(error)) => Err(error.to_string()),
        }
    }

    /// What the user is shown of a call before they allow it. Nothing runs.
    pub(crate) async fn preview(self: &Arc<Self>, call: &ToolCall) -> Preview {
        let cx = self.context_without_call();
        let plan = self.find(&call.name).zip(call.input().ok()).and_then(|(tool, input)| {
            let Plan { access, diff, .. } = (tool.plan)((tool.respell)(input), &cx).ok()?;
            Some((access.subject(), diff))
        });
        let (subject, diff) = plan.unwrap_or_default();
        let diff = crate::blocking(move || diff?()).await;
        Preview { subject: subject.unwrap_or_else(|| call.arguments.clone()), diff }
    }

    fn context_without_call(self: &Arc<Self>) -> CallContext {
        CallContext { tools: self.clone(), call: CallId::new(""), cancel: CancellationToken::new() }
    }

    /// Ends every process that the tools started.
    pub(crate) async fn stop_processes(&self) {
        tokio::join!(self.background.stop_all(), self.supervisor.stop_all());
    }
}

/// One call's view of the session.
#[derive(Clone)]
struct CallContext {
    tools: Arc<Toolbox>,
    call: CallId,
    cancel: CancellationToken,
}

impl CallContext {
    fn journal(&self) -> &Journal {
        &self.tools.journal
    }

    fn cwd(&self) -> &Path {
        self.tools.env.cwd()
    }

    /// Where a path from the model really leads.
    fn resolve(&self, path: &str) -> Result<Target, ToolError> {
        if let Some(problem) = self.missing_cwd().filter(|_| !path.starts_with(['/', '~'])) {
            return Err(failed(format!("{problem} Use an absolute path, or create it again.")));
        }
        let absolute = match path.strip_prefix("~/") {
            Some(below_home) => self.cwd().join(self.tools.env.home()).join(below_home),
            None => self.cwd().join(path),
        };
        Target::of(&absolute).map_err(|cause| failed(format!("{path}: {cause}")))
    }

    fn missing_cwd(&self) -> Option<String> {
        let cwd = self.cwd();
        (!cwd.is_dir()).then(|| {
            format!("The working directory {} was deleted and no longer exists.", cwd.display())
        })
    }

    /// A real path as briefly as the model can use it.
    fn shown<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        let inside = path.strip_prefix(self.cwd()).ok();
        inside.filter(|inside| !inside.as_os_str().is_empty()).unwrap_or(path).display()
    }
}
