//! The methods that concern no single session, or that open one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1 as acp;
use biu_events::{
    Alias, Host, JsonObject, Opening, Refusal, RefusalKind, SessionHandle, SessionId, Start,
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::rpc::{Call, Client, Outcome, error, invalid, refused};
use crate::session::Session;

const SESSIONS_PER_PAGE: usize = 100;

/// Answers one client's calls, or passes them to the session that they name.
pub(crate) struct Agent {
    host: Arc<dyn Host>,
    client: Client,
    /// Whether the client can show forms, which questions need.
    has_forms: bool,
    sessions: HashMap<String, OpenSession>,
}

/// A session's task, and the channel to it. Dropping `calls` makes the task close the session and
/// end.
struct OpenSession {
    calls: mpsc::UnboundedSender<Call>,
    task: JoinHandle<()>,
}

impl Agent {
    pub(crate) fn new(host: Arc<dyn Host>, client: Client) -> Self {
        Self { host, client, has_forms: false, sessions: HashMap::new() }
    }

    pub(crate) async fn handle_call(&mut self, call: Call) {
        let outcome = match call.method.as_str() {
            "initialize" => self.initialize(&call),
            "session/list" => self.list(&call).await,
            "session/close" => {
                let was_open = self.close_one(session_of(&call)).await;
                if was_open { Ok(json!({})) } else { Err(not_open()) }
            }
            "session/new" | "session/load" | "session/resume" => match self.open(&call).await {
                Ok((id, handle)) => return self.start(id, handle, call),
                Err(problem) => Err(problem),
            },
            "session/prompt"
            | "session/cancel"
            | "session/set_mode"
            | "session/set_config_option" => {
                match self.sessions.get(session_of(&call)).filter(|open| !open.calls.is_closed()) {
                    Some(open) => {
                        let _ = open.calls.send(call);
                        return;
                    }
                    None => Err(not_open()),
                }
            }
            other => Err(error(
                acp::ErrorCode::MethodNotFound,
                format!("biu has no method \"{other:.64}\""),
            )),
        };
        self.client.respond(call.id, outcome).await;
    }

    pub(crate) async fn close(self) {
        let tasks: Vec<_> = self.sessions.into_values().map(|open| open.task).collect();
        futures::future::join_all(tasks).await;
    }

    fn initialize(&mut self, call: &Call) -> Outcome {
        let acp::InitializeRequest { client_capabilities, .. } = call.params()?;
        self.has_forms = client_capabilities.elicitation.is_some_and(|kinds| kinds.form.is_some());
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        let about = acp::Implementation::new("biu", env!("CARGO_PKG_VERSION"));
        Ok(json!(
            acp::InitializeResponse::new(ProtocolVersion::V1)
                .agent_capabilities(capabilities)
                .agent_info(about)
        ))
    }

    async fn list(&self, call: &Call) -> Outcome {
        let acp::ListSessionsRequest { cwd, cursor, .. } = call.params()?;
        let skipped: usize = match cursor {
            Some(cursor) => cursor.parse().map_err(|_| invalid("that cursor is not biu's"))?,
            None => 0,
        };
        let all = self.host.conversations(cwd.clone().map(absolute).transpose()?).await;
        let next = Some(skipped.saturating_add(SESSIONS_PER_PAGE)).filter(|next| *next < all.len());
        // A log without a header does not say where it ran, so it is left out unless the client named a
        // folder.
        let page = all.into_iter().skip(skipped).take(SESSIONS_PER_PAGE).filter_map(|info| {
            let id = info.alias.map_or(info.id.to_string(), |alias| alias.to_string());
            let folder = cwd.clone().or(absolute(info.project.into()).ok())?;
            Some(
                acp::SessionInfo::new(id, folder)
                    .title(info.label)
                    .updated_at(format!("{:.3}", info.written)),
            )
        });
        Ok(json!(
            acp::ListSessionsResponse::new(page.collect())
                .next_cursor(next.map(|next| next.to_string()))
        ))
    }

    /// Opens a new session or an earlier one, and returns its id and its handle. An earlier
    /// session's id is tried as an alias first, and then as the id of a log, such as one from the
    /// terminal.
    async fn open(&mut self, call: &Call) -> Outcome<(String, SessionHandle)> {
        let (named, cwd, servers) = if call.method == "session/new" {
            let request: acp::NewSessionRequest = call.params()?;
            (None, request.cwd, request.mcp_servers)
        } else {
            let request: acp::ResumeSessionRequest = call.params()?;
            (Some(request.session_id.to_string()), request.cwd, request.mcp_servers)
        };
        let mut opening = Opening {
            folder: Some(absolute(cwd)?),
            answers_questions: self.has_forms,
            is_attended: true,
            mcp_servers: servers.into_iter().filter_map(mcp_entry).collect(),
            ..Opening::default()
        };
        let Some(id) = named else {
            let alias = Alias::generate();
            opening.start = Start::NewAs(alias.clone());
            return Ok((alias.to_string(), self.host.open(opening).await.map_err(refused)?));
        };
        self.close_one(&id).await;
        opening.start = Start::Alias(Alias::new(&id));
        let mut opened = self.host.open(opening.clone()).await;
        if let Err(Refusal { kind: RefusalKind::Unknown, .. }) = opened {
            opening.start = Start::Session(SessionId::new(&id));
            opened = self.host.open(opening).await;
        }
        Ok((id, opened.map_err(refused)?))
    }

    fn start(&mut self, id: String, handle: SessionHandle, opening: Call) {
        let (calls, inbox) = mpsc::unbounded_channel();
        let task =
            tokio::spawn(Session::run(id.clone(), handle, self.client.clone(), opening, inbox));
        self.sessions.insert(id, OpenSession { calls, task });
    }

    /// Closes a session and waits for its task. Returns whether the session was open.
    async fn close_one(&mut self, id: &str) -> bool {
        let Some(OpenSession { calls, task }) = self.sessions.remove(id) else { return false };
        drop(calls);
        task.await.is_ok()
    }
}

fn session_of(call: &Call) -> &str {
    call.params["sessionId"].as_str().unwrap_or_default()
}

fn not_open() -> acp::Error {
    error(acp::ErrorCode::ResourceNotFound, "no such session is open. Start one, or load it.")
}

fn absolute(cwd: PathBuf) -> Outcome<PathBuf> {
    if cwd.is_absolute() { Ok(cwd) } else { Err(invalid("cwd must be an absolute path")) }
}

/// Converts a client's MCP server to a name and an entry in the format of `.mcp.json`.
fn mcp_entry(server: acp::McpServer) -> Option<(String, serde_json::Value)> {
    let field = |name: String, value: String| (name, value.into());
    Some(match server {
        acp::McpServer::Stdio(server) => {
            let env: JsonObject =
                server.env.into_iter().map(|it| field(it.name, it.value)).collect();
            (server.name, json!({"command": server.command, "args": server.args, "env": env}))
        }
        acp::McpServer::Http(server) => {
            let headers: JsonObject =
                server.headers.into_iter().map(|it| field(it.name, it.value)).collect();
            (server.name, json!({"url": server.url, "headers": headers}))
        }
        acp::McpServer::Sse(server) => (server.name, json!({"type": "sse"})),
        _ => return None,
    })
}
