//! A double of the scheduling server. It delivers again, restarts and lets tokens expire when it is told to.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Answer, Asked, Server, merged, wait_until};

const POLL_WAIT: Duration = Duration::from_millis(500);
const MAX_FRAME_BYTES: usize = 32_768;

pub(crate) struct Scheduler {
    server: Server,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The one credential that has not expired.
    pub(crate) token: String,
    /// Absent once the server has forgotten it.
    pub(crate) environment: Option<String>,
    pub(crate) registrations: Vec<Value>,
    /// The next requests to a route that ends so get these answers.
    pub(crate) faults: VecDeque<(&'static str, Answer)>,
    /// `ack` or `nak`, for each job that was settled with a token that the server knew.
    pub(crate) verdicts: Vec<String>,
    /// The last word of each request's path, and the status that it got.
    pub(crate) seen: Vec<(String, u16)>,
    frames: Vec<Value>,
    queues: HashMap<String, VecDeque<Value>>,
    /// By ack token: the queue, and the body.
    delivered: BTreeMap<String, (String, Value)>,
}

impl Scheduler {
    pub(crate) fn start(token: &str) -> Self {
        let shared = Arc::new((
            Mutex::new(State { token: token.to_owned(), ..State::default() }),
            Condvar::new(),
        ));
        let own = shared.clone();
        let server = Server::start(move |asked| {
            let (path, mut state) = (asked.path.replace("?wait=30s", ""), own.0.lock().unwrap());
            let route: Vec<_> = path.trim_start_matches("/v1/agent/").split('/').collect();
            if let [queue, _, "poll"] = route[..] {
                let is_empty = |state: &mut State| state.queue(queue).is_empty();
                state = own.1.wait_timeout_while(state, POLL_WAIT, is_empty).unwrap().0;
            }
            let fault = state.faults.pop_front_if(|(end, _)| path.ends_with(*end));
            let answer = fault.map_or_else(|| state.answer(&route, &asked), |(_, answer)| answer);
            state.seen.push((route.last().unwrap().to_string(), answer.status));
            answer
        });
        Self { server, shared }
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
        result
    }

    #[track_caller]
    pub(crate) fn wait(&self, what: &str, holds: impl Fn(&State) -> bool) {
        wait_until(what, || self.with(|state| holds(state)));
    }

    /// `queue` is `work` or `control`.
    pub(crate) fn send(&self, queue: &str, session: &str, fields: Value) {
        self.with(|state| {
            state.queue(queue).push_back(merged(json!({"session_id": session}), fields))
        });
    }

    /// Its ack tokens were in memory, so whatever is unsettled comes again.
    pub(crate) fn restart(&self) {
        self.with(|state| {
            for (queue, body) in std::mem::take(&mut state.delivered).into_values() {
                state.queue(&queue).push_back(body);
            }
        });
    }

    /// All of that session's, once one has that type.
    #[track_caller]
    pub(crate) fn frames_with(&self, session: &str, kind: &str) -> Vec<Value> {
        let own = |state: &State| -> Vec<_> {
            state.frames.iter().filter(|it| it["session_id"] == session).cloned().collect()
        };
        self.wait(kind, |state| own(state).iter().any(|frame| frame["type"] == kind));
        self.with(|state| own(state))
    }

    #[track_caller]
    pub(crate) fn run(&self, session: &str, job: Value) -> Vec<Value> {
        self.send("work", session, job);
        self.frames_with(session, "result")
    }

    pub(crate) fn refusal(status: u16, code: &str) -> Answer {
        Answer::json(status, json!({"error": {"code": code, "message": "no"}}))
    }
}

impl State {
    fn queue(&mut self, name: &str) -> &mut VecDeque<Value> {
        self.queues.entry(name.to_owned()).or_default()
    }

    fn answer(&mut self, route: &[&str], asked: &Asked) -> Answer {
        if asked.headers.get("authorization") != Some(&format!("Bearer {}", self.token)) {
            return Scheduler::refusal(401, "invalid_token");
        }
        let ok = Answer::json(200, json!({"ok": true}));
        match (&*asked.method, route) {
            ("POST", ["environments"]) => {
                self.registrations.push(serde_json::from_str(&asked.body).unwrap());
                self.environment = Some(format!("env-{}", self.registrations.len()));
                Answer::json(201, json!({"environment_id": self.environment}))
            }
            ("POST", ["sessions", _, "publish"]) if asked.body.len() > MAX_FRAME_BYTES => {
                Scheduler::refusal(413, "frame_too_large")
            }
            ("POST", ["sessions", _, "publish"]) => {
                self.frames.push(serde_json::from_str(&asked.body).unwrap());
                Answer::new(202, "")
            }
            (_, [_, id, ..]) if Some(*id) != self.environment.as_deref() => {
                Scheduler::refusal(404, "not_found")
            }
            ("DELETE", ["environments", _]) => {
                self.environment = None;
                Answer::new(204, "")
            }
            ("POST", ["environments", _, "heartbeat"]) => ok,
            ("POST", [queue, _, "poll"]) => {
                let Some(body) = self.queue(queue).pop_front() else { return Answer::new(204, "") };
                let token = format!("token-{}", self.seen.len());
                self.delivered.insert(token.clone(), (queue.to_string(), body.clone()));
                Answer::json(200, json!({"ack_token": token, "body": body}))
            }
            ("POST", [queue, _, verdict @ ("ack" | "nak"), token]) => {
                if self.delivered.remove(*token).is_some() && *queue == "work" {
                    self.verdicts.push(verdict.to_string());
                }
                ok
            }
            _ => Answer::new(404, "no such route"),
        }
    }
}
