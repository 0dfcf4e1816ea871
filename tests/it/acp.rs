//! `biu acp`, through plain JSON-RPC. `tests/interop/acp.test.js` has the official clients.

use serde_json::{Value, json};

use crate::support::*;

struct Editor {
    agent: Running,
    session: Value,
    cwd: Value,
    /// Since the last request.
    updates: Vec<Value>,
}

impl Editor {
    fn start(world: &World, capabilities: Value) -> Self {
        let mut editor = Self {
            agent: world.start(&["acp"]),
            session: Value::Null,
            cwd: json!(world.project),
            updates: Vec::new(),
        };
        editor.ask("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        editor
    }

    fn with_session(world: &World) -> Self {
        let mut editor = Self::start(world, json!({}));
        editor.session = editor.ask("session/new", json!({}))["result"]["sessionId"].take();
        editor
    }

    /// Returns the response, or a request that comes before it.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.updates.clear();
        let params =
            merged(json!({"sessionId": self.session, "cwd": self.cwd, "mcpServers": []}), params);
        self.send(json!({"id": "own", "method": method, "params": params}))
    }

    fn prompt(&mut self, text: &str) -> Value {
        self.ask("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }

    fn choose(&mut self, request: &Value, option: &str) -> Value {
        assert_eq!(request["method"], "session/request_permission");
        self.send(json!({"id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}))
    }

    fn send(&mut self, message: Value) -> Value {
        self.agent.send(&merged(message, json!({"jsonrpc": "2.0"})).to_string());
        loop {
            let mut message = self.agent.read_until("");
            if message.get("id").is_some() {
                return message;
            }
            self.updates.push(message["params"]["update"].take());
        }
    }

    fn heard(&self, kind: &str) -> String {
        self.updates
            .iter()
            .filter(|update| update["sessionUpdate"] == kind)
            .map(Value::to_string)
            .collect()
    }
}

#[test]
fn an_edit_is_a_diff_when_it_is_asked_about_and_when_it_is_done() {
    let world = World::new();
    world.write("a.txt", "one\n");
    let edit = json!({"file_path": "a.txt", "old_string": "one", "new_string": "two"});
    let todos = json!({"todos": [{"content": "Mend-it", "status": "in_progress", "activeForm": "Mending"}]});
    world.model.script([
        call("TodoWrite", todos),
        read("a.txt"),
        call("Edit", edit),
        bash("touch never"),
    ]);
    let mut editor = Editor::with_session(&world);
    let request = editor.prompt("Go.");
    let diff = json!({"type": "diff", "path": world.project.join("a.txt"), "oldText": "one\n", "newText": "two\n"});
    assert_eq!(request["params"]["toolCall"]["content"][0], diff);
    let request = editor.choose(&request, "allow");
    assert_eq!(editor.choose(&request, "no-such-option")["result"]["stopReason"], "end_turn");
    assert!(editor.updates.iter().any(|update| update["content"][0] == diff));
    assert_has(&editor.heard("plan"), &["Mend-it", "in_progress"]);
    assert_has(&editor.heard("usage_update"), &["USD"]);
    assert!(!world.has("never"));

    editor.prompt("/undo");
    assert_has(&editor.heard("agent_message_chunk"), &["a.txt"]);
    assert_eq!(world.read("a.txt"), "one\n");
}

#[test]
fn a_terminals_conversation_is_listed_and_goes_on_under_its_id() {
    let world = World::new();
    world.model.script([say("First-answer."), say("Second-answer.")]);
    world.ask("First-question.", &[]);
    for expected in ["First-answer.", "Second-answer."] {
        let mut editor = Editor::start(&world, json!({}));
        let mut listed = editor.ask("session/list", json!({}))["result"]["sessions"].take();
        assert_eq!(
            (listed.as_array().unwrap().len(), &listed[0]["title"]),
            (1, &json!("First-question."))
        );
        editor.session = listed[0]["sessionId"].take();
        assert_eq!(editor.session, *world.logs()[0].file_stem().unwrap().to_str().unwrap());
        editor.ask("session/load", json!({}));
        assert_has(&editor.heard("agent_message_chunk"), &[expected]);
        editor.prompt("More.");
        editor.agent.signal(rustix::process::Signal::TERM);
        editor.agent.finish().exits(0);
    }
}

#[test]
fn the_editors_server_files_mode_and_model_are_used() {
    let (world, server) = (World::new(), McpServer::start().offering(&["look"], []));
    let linked = world.write("a b.txt", "linked-text");
    world.model.script([call("mcp__own__look", json!({}))]);
    let mut editor = Editor::start(&world, json!({}));
    let servers = json!([merged(server.stdio(), json!({"name": "own", "env": []}))]);
    editor.session =
        editor.ask("session/new", json!({"mcpServers": servers}))["result"]["sessionId"].take();
    editor.ask("session/set_mode", json!({"modeId": "bypassPermissions"}));
    editor.ask(
        "session/set_config_option",
        json!({"configId": "model", "value": "claude-haiku-4-5"}),
    );
    let uri = format!("file://{}", linked.display()).replace(' ', "%20");
    let prompt = json!([
        {"type": "resource_link", "name": "a", "uri": uri},
        {"type": "resource", "resource": {"uri": "file:///unsaved.rs#L1:2", "text": "embedded-text"}},
    ]);
    assert_eq!(
        editor.ask("session/prompt", json!({"prompt": prompt}))["result"]["stopReason"],
        "end_turn"
    );
    assert_has(&world.model.last().text, &["claude-haiku-4-5", "embedded-text", "linked-text"]);
    assert_eq!(server.called(), "look");
}

#[test]
fn a_question_is_a_form_where_the_editor_has_those() {
    let world = World::new();
    let questions = [crate::questions::question("Which?", false)];
    world.model.script([call("AskUserQuestion", json!({"questions": questions}))]);
    let mut editor = Editor::start(&world, json!({"elicitation": {"form": {}}}));
    editor.session = editor.ask("session/new", json!({}))["result"]["sessionId"].take();
    let form = editor.prompt("Go.");
    assert_eq!(form["method"], "elicitation/create");
    editor.send(
        json!({"id": form["id"], "result": {"action": "accept", "content": {"answer_00": "Blue"}}}),
    );
    assert_has(&world.model.last().results()[0].0, &["Blue"]);
}

#[test]
fn bad_input_gets_an_error_and_the_session_lives_on() {
    let world = World::new();
    let mut editor = Editor::with_session(&world);
    editor.agent.send("{ not json");
    assert_eq!(editor.agent.read_until("\"error\"")["error"]["code"], -32700);
    for (method, params, code) in [
        ("session/fly", json!({}), -32601),
        ("session/new", json!({"cwd": "relative"}), -32602),
        ("session/load", json!({"sessionId": "../none"}), -32002),
        ("session/set_mode", json!({"modeId": "wild"}), -32602),
        ("session/prompt", json!({"prompt": []}), -32602),
        ("session/prompt", json!({"prompt": [{"type": "text", "text": "/nothing"}]}), -32602),
    ] {
        assert_eq!(editor.ask(method, params)["error"]["code"], code, "{method}");
    }
    world.model.script([Reply::error(400, "the-cause")]);
    assert_has(&editor.prompt("Go.")["error"].to_string(), &["the-cause"]);
    assert_eq!(editor.prompt("Again.")["result"]["stopReason"], "end_turn");
}
