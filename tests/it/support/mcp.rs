//! An MCP server whose logic runs in the test. On stdio, biu starts a shell that relays to it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::http::Asked;
use super::{Answer, Reply, World, call, wait_until};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const TOOLS: [&str; 6] = ["echo", "write", "image", "ask", "hang", "crash"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Era {
    Handshake,
    Stateless,
}

#[derive(Clone)]
pub(crate) struct McpServer {
    era: Era,
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    tools: Value,
    received: Vec<Value>,
    is_held: bool,
}

impl World {
    /// Trusts the project, and writes its `.mcp.json`.
    pub(crate) fn with_servers(self, servers: Value) -> Self {
        self.write(".mcp.json", json!({"mcpServers": servers}).to_string());
        self.trusted()
    }
}

/// A call, without arguments, of a tool of the server that is configured as `x`.
pub(crate) fn remote(tool: &str) -> Reply {
    call(&format!("mcp__x__{tool}"), json!({}))
}

pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

impl McpServer {
    pub(crate) fn start() -> Self {
        Self::of(Era::Handshake)
    }

    pub(crate) fn of(era: Era) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { era, port, state: Arc::default() }.offering(&TOOLS, []);
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                // biu is free to kill the relay.
                std::thread::spawn(move || server.converse(&stream).ok());
            }
        });
        server
    }

    /// Tools that take any object, and tools that are given whole.
    pub(crate) fn offering(self, names: &[&str], more: impl IntoIterator<Item = Value>) -> Self {
        let tools = names.iter().map(|name| {
            json!({"name": name, "description": format!("Does {name}"), "inputSchema": {"type": "object"}})
        });
        self.state().tools = tools.chain(more).collect();
        self
    }

    /// Its entry in `.mcp.json`.
    pub(crate) fn stdio(&self) -> Value {
        self.stdio_after("")
    }

    /// The shell runs `prelude` first.
    pub(crate) fn stdio_after(&self, prelude: &str) -> Value {
        let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", self.port);
        let script = format!("{prelude}\n{connect}\n(cat <&3; kill $$) &\nexec cat >&3");
        json!({"command": "bash", "args": ["-c", script]})
    }

    pub(crate) fn over_http(&self, asked: &Asked) -> Answer {
        let Ok(message) = serde_json::from_str(&asked.body) else { return Answer::new(405, "") };
        match self.reply(&message) {
            Some(reply) => Answer::json(200, reply),
            None => Answer::new(202, ""),
        }
    }

    /// The parameters of each message with that method.
    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        let all = &self.state().received;
        all.iter().filter(|it| it["method"] == method).map(|it| it["params"].clone()).collect()
    }

    pub(crate) fn called(&self) -> String {
        let calls = self.received("tools/call");
        calls.iter().map(|call| call["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// Makes it late: it lists no tools until it is released.
    pub(crate) fn hold(&self) {
        self.state().is_held = true;
    }

    /// Returns when biu lists the tools again, which it does only for a server that is ready.
    pub(crate) fn release(&self) {
        wait_until("the tools are asked for", || !self.received("tools/list").is_empty());
        self.state().is_held = false;
        wait_until("the server is ready", || self.received("tools/list").len() > 1);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn converse(&self, mut stream: &TcpStream) -> io::Result<()> {
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line).unwrap());
        let mut send = |message| {
            stream.write_all(format!("{}\n", merged(json!({"jsonrpc": "2.0"}), message)).as_bytes())
        };
        while let Some(mut message) = messages.next() {
            let tool = message["params"]["name"].clone();
            if tool == "ask" && self.era == Era::Handshake {
                send(merged(form(), json!({"id": "form"})))?;
                let answer = messages.next().unwrap_or_default();
                message["params"]["inputResponses"]["form"] = answer["result"].clone();
            }
            let is_late = message["method"] == "tools/list" && self.state().is_held;
            match self.reply(&message) {
                _ if tool == "crash" => break,
                Some(reply) if is_late => {
                    wait_until("it is released", || !self.state().is_held);
                    send(reply)?;
                    send(json!({"method": "notifications/tools/list_changed"}))?;
                }
                Some(reply) if tool != "hang" => send(reply)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn reply(&self, message: &Value) -> Option<Value> {
        self.state().received.push(message.clone());
        let head = json!({"jsonrpc": "2.0", "id": message.get("id")?});
        let body = match (self.result(message["method"].as_str()?, &message["params"]), self.era) {
            (None, _) => json!({"error": {"code": -32601, "message": "no such method"}}),
            (Some(result), Era::Handshake) => json!({"result": result}),
            (Some(result), Era::Stateless) => {
                let usual = json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
                json!({"result": merged(usual, result)})
            }
        };
        Some(merged(head, body))
    }

    fn result(&self, method: &str, params: &Value) -> Option<Value> {
        let capabilities = json!({"tools": {}, "resources": {}, "prompts": {}});
        Some(match (method, self.era) {
            ("initialize", Era::Handshake) => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": capabilities,
                "serverInfo": {"name": "fake", "version": "1"},
            }),
            ("server/discover", Era::Stateless) => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities})
            }
            ("tools/list", _) => json!({"tools": self.state().tools}),
            ("tools/call", _) => run_tool(params),
            ("resources/list", _) => json!({"resources": [{"uri": "note://a", "name": "a"}]}),
            ("resources/read", _) if params["uri"] == "note://a" => {
                json!({"contents": [{"uri": "note://a", "text": "the note"}]})
            }
            ("prompts/list", _) => json!({"prompts": [{"name": "greet"}]}),
            ("prompts/get", _) => {
                let content = text(format!("Greet {}", params["arguments"]["who"]));
                json!({"messages": [{"role": "user", "content": content}]})
            }
            _ => return None,
        })
    }
}

fn run_tool(params: &Value) -> Value {
    let (arguments, answer) = (&params["arguments"], &params["inputResponses"]["form"]);
    let content = match params["name"].as_str().unwrap() {
        "write" => {
            std::fs::write(arguments["path"].as_str().unwrap(), "by the server").unwrap();
            text("written".to_owned())
        }
        "image" => json!({"type": "image", "mimeType": "image/png", "data": PIXEL}),
        "ask" if answer.is_null() => {
            return json!({"resultType": "input_required", "inputRequests": {"form": form()}});
        }
        "ask" => text(format!("{} {}", answer["action"], answer["content"])),
        name => text(format!("{name} got {arguments}")),
    };
    json!({"content": [content], "isError": arguments["fail"] == true})
}

fn text(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn form() -> Value {
    let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 30}});
    let schema = json!({"type": "object", "properties": fields, "required": ["name"]});
    json!({"method": "elicitation/create", "params": {"message": "Who is it?", "requestedSchema": schema}})
}
