//! Decides which tools of MCP servers an agent is offered. A deferred tool is known to the model only by
//! name until `ToolSearch` loads it.

use std::sync::Arc;

use super::mcp_call::Login;
use super::mcp_resources::{GetMcpPrompt, ListMcpPrompts, ListMcpResources, ReadMcpResource};
use super::tool_search::ToolSearch;

use super::offer::Callable;
use super::{Tool, Toolbox};
use crate::mcp::{RemoteTool, ServerInfo, State};

pub(super) fn is_remote(name: &str) -> bool {
    name.starts_with("mcp__")
}

/// Returns whether `name` is a built-in tool that works only through MCP servers.
pub(super) fn needs_mcp_server(name: &str) -> bool {
    [
        ToolSearch::NAME,
        ListMcpResources::NAME,
        ReadMcpResource::NAME,
        ListMcpPrompts::NAME,
        GetMcpPrompt::NAME,
    ]
    .contains(&name)
}

pub(super) fn not_connected(server: &str, state: &str) -> String {
    format!("The MCP server {server} is not connected ({state}).")
}

impl Toolbox {
    pub(crate) fn start_servers(&self) {
        if self.offer.needs_servers() {
            self.extensions.mcp.start();
        }
    }

    /// Returns a test for tools that may stay in the model's context although they are not on offer, since
    /// removing them would empty the prompt cache. They are the tools of a server that is still starting,
    /// and the login tools that have done their job.
    pub(crate) fn lingering(&self) -> impl Fn(&str) -> bool {
        let servers = self.servers();
        move |name| {
            let lingers = |server: &ServerInfo| match server.state {
                State::Starting => server.may_own(name) || needs_mcp_server(name),
                _ => name == Login::name(server),
            };
            self.may_use(name) && servers.iter().any(lingers)
        }
    }

    /// Lists the deferred tools' names, and the servers' instructions for their tools.
    pub(crate) fn servers_inventory(&self) -> String {
        let deferred: Vec<_> = self.deferred().iter().map(|tool| tool.spec.name.clone()).collect();
        let deferred = (!deferred.is_empty())
            .then(|| format!("Tools that ToolSearch loads: {}", deferred.join(", ")));
        let in_use = self
            .servers()
            .into_iter()
            .filter(|server| server.tools.iter().any(|tool| self.may_call(tool)));
        let advice = in_use.filter_map(|server| {
            Some(format!(
                "The MCP server {} says of its tools:\n{}",
                server.name, server.instructions?
            ))
        });
        deferred.into_iter().chain(advice).collect::<Vec<_>>().join("\n\n")
    }

    /// Returns the servers' tools that this agent can call now, with any login tools.
    pub(super) fn of_servers(&self) -> Vec<Callable> {
        let mut offered = Vec::new();
        for server in self.servers() {
            let is_loaded = |tool: &RemoteTool| {
                !self.defers(&server)
                    || self.journal.conversation(|own| own.loaded_tools.contains(&tool.spec.name))
            };
            let tools = server.tools.iter().filter(|tool| self.may_call(tool) && is_loaded(tool));
            offered.extend(tools.cloned().map(Callable::Remote));
            let login = Login::of(&server).filter(|login| self.may_use(&login.spec.name));
            offered.extend(login.map(|login| Callable::Login(login.into())));
        }
        offered
    }

    /// Explains why a server's tool is not on offer, if it is not loaded or its server is not connected.
    pub(super) fn why_absent(&self, name: &str) -> Option<String> {
        let server = self.servers().into_iter().find(|server| server.may_own(name))?;
        if self.deferred().iter().any(|tool| tool.spec.name == name) {
            return Some(format!(
                "Not run: load it first, with the ToolSearch query select:{name}."
            ));
        }
        if server.state == State::Ready {
            return None;
        }
        Some(format!("Not run. {}", not_connected(&server.name, server.state.name())))
    }

    /// Returns the name that a server's tool has in Claude Code, or `None` for a built-in tool.
    pub(super) fn name_in_claude_code(&self, name: &str) -> Option<String> {
        if !is_remote(name) {
            return None;
        }
        let mut tools = self.servers().into_iter().flat_map(|server| server.tools);
        tools.find(|tool| tool.spec.name == name).map(|tool| tool.claude_code_name.clone())
    }

    pub(super) fn servers(&self) -> Vec<ServerInfo> {
        self.extensions.mcp.servers.overview()
    }

    /// Returns the deferred tools that this agent may call, whether or not it has loaded them.
    pub(super) fn deferred(&self) -> Vec<Arc<RemoteTool>> {
        let servers = self.servers().into_iter().filter(|server| self.defers(server));
        servers.flat_map(|server| server.tools).filter(|tool| self.may_call(tool)).collect()
    }

    /// Returns whether the server's tools must be loaded first. An agent without `ToolSearch` gets them at
    /// once.
    fn defers(&self, server: &ServerInfo) -> bool {
        server.is_deferred && self.may_use(ToolSearch::NAME)
    }

    fn may_call(&self, tool: &RemoteTool) -> bool {
        self.may_use(&tool.full_name) || (self.is_main() && self.may_use(&tool.spec.name))
    }
}
