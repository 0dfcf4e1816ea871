//! Decides which tools an agent has at the moment.

use std::borrow::Cow;
use std::sync::Arc;

use biu_events::{Block, CallKind, CallLabel, JsonObject, ToolSpec};
use reqwest::Url;
use serde_json::Value;

use super::{
    CallContext, Concurrency, PreparedCall, ToolEntry, ToolError, Toolbox, failed, mcp_call,
    mcp_servers,
};
use crate::config::rules::spellings_of_tool;
use crate::mcp::RemoteTool;
use crate::system::lock;

/// In a window of up to this many tokens, all tools together would leave no room for the task.
const CRAMPED_WINDOW: u64 = 8192;
const CORE_TOOLS: [&str; 10] = [
    "Read",
    "Write",
    "Edit",
    "apply_patch",
    "Glob",
    "Grep",
    "Bash",
    "BashOutput",
    "KillBash",
    "ExitPlanMode",
];

/// What the tools must know of an agent's model.
#[derive(Default)]
pub(crate) struct ModelFit {
    /// Whether it was trained to edit with `apply_patch`.
    prefers_patches: bool,
    window: Option<u64>,
}

/// The facts that decide which tools are offered, and that stay the same for the whole run.
#[derive(Clone, Default)]
pub(crate) struct ToolOffer {
    built_in: &'static [ToolEntry],
    /// The names that `--tools` gave, or `None` for all tools.
    chosen: Option<Vec<String>>,
    pub(crate) search_url: Option<Url>,
    /// Whether the frontend can answer questions.
    pub(crate) can_ask: bool,
    pub(crate) is_in_repository: bool,
    /// Whether the session is a replay, in which nothing outside the project may change.
    pub(crate) is_replay: bool,
}

impl ToolOffer {
    pub(super) fn among(
        built_in: &'static [ToolEntry],
        names: Option<&[String]>,
    ) -> Result<Self, String> {
        let mut offer = Self { built_in, ..Self::default() };
        let Some(names) = names else { return Ok(offer) };
        let mut chosen = Vec::new();
        for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            let name =
                if mcp_servers::is_remote(name) { name } else { offer.built_in_named(name)?.name };
            chosen.push(name.to_owned());
        }
        offer.chosen = Some(chosen);
        Ok(offer)
    }

    /// Finds a built-in tool by its name in any letter case, as users may write it.
    pub(super) fn built_in_named(&self, name: &str) -> Result<&'static ToolEntry, String> {
        self.built_in.iter().find(|tool| tool.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known: Vec<_> = self.built_in.iter().map(|tool| tool.name).collect();
            format!("there is no tool {name:?}. Choose from {}.", known.join(", "))
        })
    }

    fn includes(&self, name: &str) -> bool {
        let is_of_server = |own: &str| {
            let rest = name.strip_prefix(own.trim_end_matches("__*"));
            mcp_servers::is_remote(own) && rest.is_some_and(|rest| rest.starts_with("__"))
        };
        self.chosen
            .as_ref()
            .is_none_or(|chosen| chosen.iter().any(|own| own == name || is_of_server(own)))
    }

    pub(super) fn needs_servers(&self) -> bool {
        let needs =
            |name: &String| mcp_servers::is_remote(name) || mcp_servers::needs_mcp_server(name);
        !self.is_replay && self.chosen.as_ref().is_none_or(|chosen| chosen.iter().any(needs))
    }
}

/// A tool that the model can call: biu's own, an MCP server's, or the login to a server.
#[derive(Clone)]
pub(crate) enum Callable {
    BuiltIn(&'static ToolEntry),
    Remote(Arc<RemoteTool>),
    Login(Arc<mcp_call::Login>),
}

impl Callable {
    pub(super) fn name(&self) -> Cow<'static, str> {
        match self {
            Self::BuiltIn(tool) => tool.name.into(),
            Self::Remote(_) | Self::Login(_) => self.spec().name.clone().into(),
        }
    }

    pub(super) fn concurrency(&self) -> Concurrency {
        match self {
            Self::BuiltIn(tool) => tool.concurrency,
            Self::Remote(_) | Self::Login(_) => Concurrency::Alone,
        }
    }

    /// Returns the input in the form of the tool's schema. A server checks its own tools' input.
    pub(super) fn normalised(&self, input: JsonObject) -> Result<JsonObject, ToolError> {
        let Self::BuiltIn(tool) = self else { return Ok(input) };
        let invalid = |problem| failed(format!("Invalid input for {}: {problem}.", tool.name));
        tool.normalised(input).map_err(invalid)
    }

    pub(super) fn prepare<'a>(
        &self,
        input: JsonObject,
        cx: &'a CallContext,
    ) -> Result<PreparedCall<'a>, ToolError> {
        match self {
            Self::BuiltIn(tool) => (tool.prepare)(input, cx),
            Self::Remote(tool) => mcp_call::prepare_call(tool.clone(), input, cx),
            Self::Login(login) => Ok(login.prepare(cx)),
        }
    }

    pub(crate) fn spec(&self) -> &ToolSpec {
        match self {
            Self::BuiltIn(tool) => tool.spec(),
            Self::Remote(tool) => &tool.spec,
            Self::Login(login) => &login.spec,
        }
    }
}

impl Toolbox {
    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.offered().iter().map(|tool| tool.spec().clone()).collect()
    }

    /// Gives each call of a reply its kind and subject, which go into the log with it.
    pub(crate) fn label_calls(&self, blocks: &mut [Block]) {
        for block in blocks {
            if let Block::ToolCall(call) = block {
                call.label = self.label(&call.name, call.input().unwrap_or_default());
            }
        }
    }

    pub(super) fn label(&self, name: &str, input: JsonObject) -> CallLabel {
        if mcp_servers::is_remote(name) {
            // Any argument of a server's tool may be the one that matters.
            let all = if input.is_empty() { String::new() } else { Value::from(input).to_string() };
            return CallLabel::new(CallKind::Remote, all);
        }
        let Some(tool) = self.offer.built_in.iter().find(|tool| tool.name == name) else {
            return CallLabel::default();
        };
        match self.understand(Callable::BuiltIn(tool), input) {
            Ok((Callable::BuiltIn(meant), input)) => {
                CallLabel::new(meant.kind, (meant.subject)(input).unwrap_or_default())
            }
            _ => CallLabel::new(tool.kind, ""),
        }
    }

    /// Returns the call that the model means: its input in the form of the schema, and for a command that
    /// is a patch, the tool that applies it.
    pub(super) fn understand(
        &self,
        tool: Callable,
        input: JsonObject,
    ) -> Result<(Callable, JsonObject), ToolError> {
        let input = tool.normalised(input)?;
        if let Callable::BuiltIn(called) = tool
            && let Some((name, meant_input)) = (called.stands_for)(&input)
            && let Some(meant) = self.stand_in(name)
        {
            return Ok((meant, meant_input));
        }
        Ok((tool, input))
    }

    /// Returns the tool that may do the work of a call of another, whether or not it is listed.
    pub(super) fn stand_in(&self, name: &str) -> Option<Callable> {
        let tool = self.offer.built_in_named(name).ok()?;
        self.agent_may_use(name).then_some(Callable::BuiltIn(tool))
    }

    /// Fits the tools to `model` and to its `window`, from now on.
    pub(crate) fn fit_to_model(&self, model: &str, window: Option<u64>) {
        let name = model.rsplit('/').next().unwrap_or(model);
        let is_gpt = name.starts_with("gpt-") || name.contains("codex");
        *lock(&self.fit) = ModelFit { prefers_patches: is_gpt, window };
    }

    /// Returns whether `apply_patch` takes the place of `Edit`. It does not where `--tools` has made the choice.
    pub(super) fn edits_by_patches(&self) -> bool {
        let prefers_patches = lock(&self.fit).prefers_patches;
        prefers_patches && self.offer.chosen.is_none() && self.may_use("apply_patch")
    }

    /// Returns whether `--tools` names this tool.
    pub(super) fn is_chosen(&self, name: &str) -> bool {
        self.offer.chosen.is_some() && self.offer.includes(name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub(crate) fn concurrency_of(&self, name: &str) -> Concurrency {
        self.find(name).map_or(Concurrency::Alone, |tool| tool.concurrency())
    }

    /// Returns a notice if this agent's type lists tools that biu does not have.
    pub(crate) fn unknown_tools(&self) -> Option<String> {
        let own = self.agent_type.as_ref()?;
        let unknown = own
            .named_tools()
            .filter(|name| self.offer.built_in.iter().all(|tool| tool.name != *name));
        let unknown: Vec<String> = unknown.cloned().collect();
        if unknown.is_empty() {
            return None;
        }
        let unknown = unknown.join(", ");
        Some(format!("the agent type {} lists tools that biu does not have: {unknown}", own.name))
    }

    pub(super) fn is_main(&self) -> bool {
        self.agent_type.is_none()
    }

    pub(super) fn find(&self, name: &str) -> Option<Callable> {
        if mcp_servers::is_remote(name) {
            let mut tools = self.of_servers();
            // A prompt that was written for Claude Code has that agent's spelling.
            let is_spelt_so = |tool: &Callable| {
                spellings_of_tool(&tool.spec().name).contains(&name.to_lowercase())
            };
            let exact = tools.iter().position(|tool| tool.spec().name == name);
            return exact
                .or_else(|| tools.iter().position(is_spelt_so))
                .map(|at| tools.swap_remove(at));
        }
        let tool = self.offer.built_in.iter().find(|tool| tool.name == name)?;
        self.offers_built_in(tool).then_some(Callable::BuiltIn(tool))
    }

    /// Returns the tools on offer. They are in the table's order, whatever that of `--tools`, so that the
    /// same set gives the same request.
    pub(crate) fn offered(&self) -> Vec<Callable> {
        let built_in = self
            .offer
            .built_in
            .iter()
            .filter(|tool| self.offers_built_in(tool) && (tool.is_listed)(self));
        if self.is_cramped() {
            return built_in.map(Callable::BuiltIn).collect();
        }
        built_in.map(Callable::BuiltIn).chain(self.of_servers()).collect()
    }

    /// Returns the most bytes of one result that the model's window has room for.
    pub(super) fn room_for_result(&self) -> usize {
        let window = lock(&self.fit).window.unwrap_or(u64::MAX);
        // That is about a third of the window.
        usize::try_from(window.saturating_mul(4) / 3).unwrap_or(usize::MAX)
    }

    fn offers_built_in(&self, tool: &ToolEntry) -> bool {
        self.may_use(tool.name) && (tool.is_usable)(self)
    }

    pub(crate) fn may_use(&self, name: &str) -> bool {
        let has_room = !self.is_cramped() || CORE_TOOLS.contains(&name);
        has_room && self.offer.includes(name) && self.agent_may_use(name)
    }

    /// Returns whether the model's window has room for only the core tools. `--tools` overrides that.
    fn is_cramped(&self) -> bool {
        self.offer.chosen.is_none() && lock(&self.fit).window.is_some_and(|it| it <= CRAMPED_WINDOW)
    }

    fn agent_may_use(&self, name: &str) -> bool {
        self.agent_type.as_ref().is_none_or(|own| own.may_use(name))
    }
}
