//! A model server that answers from a script, and refuses what the real ones would.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::http::Asked;
use super::{Answer, Reply, Server, say, validate};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Api {
    Anthropic,
    Chat,
    Responses,
}

impl Api {
    pub(crate) const ALL: [Self; 3] = [Self::Anthropic, Self::Chat, Self::Responses];
}

pub(crate) struct Model {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    /// By the first message of their conversation, or by their model.
    other_scripts: HashMap<String, VecDeque<Reply>>,
    /// This takes the place of all scripts.
    responder: Option<fn(&Sent) -> Reply>,
    sent: Vec<Sent>,
    rejected: Vec<String>,
    serial: u64,
}

/// An accepted request.
#[derive(Clone)]
pub(crate) struct Sent {
    pub(crate) api: Api,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) text: String,
    pub(crate) body: Value,
}

impl Model {
    pub(super) fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        Self { server: Server::start(move |asked| shared.lock().unwrap().answer(asked)), state }
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    /// Forgets the requests so far. After the script, every reply is "done".
    pub(crate) fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        let mut state = self.state.lock().unwrap();
        (state.script, state.sent) = (replies.into_iter().collect(), Vec::new());
    }

    /// For the conversation whose first message is `task`, such as a subagent's, or else for the model
    /// of that name.
    pub(crate) fn script_for(&self, task: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state
            .lock()
            .unwrap()
            .other_scripts
            .insert(task.to_owned(), replies.into_iter().collect());
    }

    /// Makes each reply depend on its request alone.
    pub(crate) fn answer_with(&self, responder: fn(&Sent) -> Reply) {
        self.state.lock().unwrap().responder = Some(responder);
    }

    pub(crate) fn sent_for(&self, task: &str) -> Vec<Sent> {
        self.sent()
            .into_iter()
            .filter(|sent| sent.first_message() == task || sent.model() == task)
            .collect()
    }

    pub(crate) fn sent(&self) -> Vec<Sent> {
        self.state.lock().unwrap().sent.clone()
    }

    pub(crate) fn last(&self) -> Sent {
        self.state.lock().unwrap().sent.last().expect("nothing was sent").clone()
    }

    /// Unless a test takes them, refused requests fail it.
    pub(crate) fn take_rejected(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().rejected)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.take_rejected(), [""; 0], "the model server refused a request");
        }
    }
}

impl State {
    fn answer(&mut self, Asked { path, headers, body: text, .. }: Asked) -> Answer {
        let api = match path.as_str() {
            "/v1/messages" => Api::Anthropic,
            "/v1/chat/completions" => Api::Chat,
            "/v1/responses" => Api::Responses,
            "/v1/models" => {
                return Answer::new(200, r#"{"data":[{"id":"first-listed"},{"id":"other"}]}"#);
            }
            "/v1/me/models?status=active" => {
                let items =
                    json!([{"code": "other"}, {"code": "relay-default", "is_default_chat": true}]);
                return Answer::new(200, json!({"items": items}).to_string());
            }
            _ => return Answer::new(404, "no such route"),
        };
        let body = serde_json::from_str(&text).unwrap();
        if let Err(rule) = validate::check(api, &body) {
            self.rejected.push(rule.clone());
            return Reply::error(400, &rule).answer(api, 0, "");
        }
        let signature = validate::signature(&validate::parts(api, &body));
        let sent = Sent { api, headers, text, body };
        let key = if self.other_scripts.contains_key(sent.model()) {
            sent.model().to_owned()
        } else {
            sent.first_message()
        };
        let script = self.other_scripts.get_mut(&key).unwrap_or(&mut self.script);
        let reply = self.responder.map(|respond| respond(&sent)).or_else(|| script.pop_front());
        self.sent.push(sent);
        self.serial += 1;
        reply.unwrap_or_else(|| say("done")).answer(api, self.serial, &signature)
    }
}

impl Sent {
    pub(crate) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(crate) fn parts(&self) -> Vec<Value> {
        validate::parts(self.api, &self.body)
    }

    pub(crate) fn first_message(&self) -> String {
        let first = self.parts().into_iter().find(|part| part["role"] == "user").unwrap();
        let text = [&first["text"], &first["content"], &first["content"][0]["text"]];
        text.into_iter().find_map(Value::as_str).unwrap().to_owned()
    }

    /// Of those at the start of the request.
    pub(crate) fn tool_names(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools
            .map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()).unwrap())
            .collect()
    }

    /// Each tool result's text, and whether it is flagged as an error, which only Anthropic's are.
    pub(crate) fn results(&self) -> Vec<(String, bool)> {
        let results = self.parts().into_iter().filter(|part| validate::result_id(part).is_some());
        let read = |part: Value| {
            let content = part.get("content").unwrap_or(&part["output"]);
            (
                content.as_str().or(content[0]["text"].as_str()).unwrap().to_owned(),
                part["is_error"] == true,
            )
        };
        results.map(read).collect()
    }
}
