//! A relay with a sign-on of its own, which checks PKCE and lets each refresh token work once.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use oauth2::url::{Url, form_urlencoded};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use serde_json::{Value, json};

use crate::support::{Answer, Asked, Done, Server, World, merged, wait_until};

pub(super) type Form = HashMap<String, String>;

pub(super) const LONG_AGO: &str = "2020-01-01T00:00:00Z";

pub(super) struct Relay {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    /// Only the tokens with this number work.
    pub(super) serial: u32,
    pub(super) forms: Vec<(String, Form)>,
    /// Of each request for a model; empty where there was none.
    pub(super) bearers: Vec<String>,
    /// In place of the sign-on's own answers.
    pub(super) fault: Option<Answer>,
    pub(super) refuses_bearers: bool,
    /// No bearer is refused until this many requests have come.
    pub(super) gathers: usize,
    challenge: String,
}

pub(super) fn access(serial: u32) -> String {
    format!("access-0123456789abcdefghij-{serial:04}")
}

pub(super) fn refresh(serial: u32) -> String {
    format!("refresh+0123456789/abcdefghij={serial:04}")
}

impl Relay {
    /// Hands the requests that it accepts to the world's model.
    pub(super) fn of(world: &World) -> Self {
        let (state, model) = (Arc::new(Mutex::new(State::default())), world.model.url().to_owned());
        let shared = state.clone();
        let server = Server::start(move |asked| match asked.path.strip_prefix("/oauth/") {
            Some(endpoint) => shared.lock().unwrap().sign_on(endpoint, &asked.body),
            None => relay(&shared, &model, &asked),
        });
        Self { server, state }
    }

    pub(super) fn url(&self) -> &str {
        &self.server.url
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn forms(&self, endpoint: &str) -> Vec<Form> {
        let forms = self.state().forms.clone();
        forms.into_iter().filter(|(to, _)| to == endpoint).map(|(_, form)| form).collect()
    }

    pub(super) fn refreshes(&self) -> Vec<Form> {
        self.forms("token").into_iter().filter(|it| it["grant_type"] == "refresh_token").collect()
    }

    /// Runs `biu auth login` up to the point at which the user has agreed.
    pub(super) fn begin(&self, world: &World, args: &[&str]) -> Login {
        let mut command = world.command(&[&["auth", "login"], args].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let page = Url::parse(line.split_once("visit ").expect(&line).1.trim()).unwrap();
        let asked: Form = page.query_pairs().into_owned().collect();
        self.state().challenge = asked["code_challenge"].clone();
        Login { child, stderr, page, asked }
    }

    pub(super) fn log_in(&self, world: &World) -> Done {
        let login = self.begin(world, &[]);
        login.visit(&format!("/callback?{}", login.consent()));
        login.finish().exits(0)
    }
}

fn relay(state: &Mutex<State>, model: &str, asked: &Asked) -> Answer {
    let state = || state.lock().unwrap();
    let header = asked.headers.get("authorization").map_or("", String::as_str);
    let bearer = header.trim_start_matches("Bearer ");
    let is_valid = {
        let mut state = state();
        state.bearers.push(bearer.to_owned());
        bearer == access(state.serial) && !state.refuses_bearers
    };
    if !is_valid {
        wait_until("all have asked", || {
            Some(state()).is_some_and(|it| it.bearers.len() >= it.gathers)
        });
        return Answer::json(401, json!({"error": {"message": format!("bad token {bearer}")}}));
    }
    let Asked { path, body, .. } = asked;
    let head = format!("POST {path} HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
    let answer = exchange(model.trim_start_matches("http://"), &(head + body));
    // Past the head, the lines alternate between a chunk's length and the chunk.
    let chunks = answer.split_once("\r\n\r\n").unwrap().1.split("\r\n").skip(1).step_by(2);
    Answer::new(200, chunks.collect::<String>()).header("content-type", "text/event-stream")
}

fn exchange(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

impl State {
    fn sign_on(&mut self, endpoint: &str, body: &str) -> Answer {
        let form: Form = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        self.forms.push((endpoint.to_owned(), form.clone()));
        if let Some(fault) = &self.fault {
            return fault.clone();
        }
        let is_valid = match form.get("grant_type").map(String::as_str) {
            Some("authorization_code") => {
                let verifier = PkceCodeVerifier::new(form["code_verifier"].clone());
                let challenge = PkceCodeChallenge::from_code_verifier_sha256(&verifier);
                form["code"] == "c/1" && challenge.as_str() == self.challenge
            }
            Some(_) => form["refresh_token"] == refresh(self.serial),
            None => return Answer::new(200, ""),
        };
        if !is_valid {
            return Answer::json(
                400,
                json!({"error": "invalid_grant", "error_description": form.get("refresh_token")}),
            );
        }
        self.serial += 1;
        let (access, refresh) = (access(self.serial), refresh(self.serial));
        Answer::json(
            200,
            json!({"access_token": access, "refresh_token": refresh, "expires_in": 3600}),
        )
    }
}

pub(super) struct Login {
    pub(super) child: Child,
    stderr: BufReader<ChildStderr>,
    pub(super) page: Url,
    pub(super) asked: Form,
}

impl Login {
    /// The query with which the sign-on sends the browser back.
    pub(super) fn consent(&self) -> String {
        format!("code=c%2F1&state={}", self.asked["state"])
    }

    pub(super) fn visit(&self, path: &str) -> String {
        let port = Url::parse(&self.asked["redirect_uri"]).unwrap().port().unwrap();
        exchange(&format!("127.0.0.1:{port}"), &format!("GET {path} HTTP/1.1\r\n\r\n"))
    }

    pub(super) fn paste(self, text: &str) -> Done {
        self.child.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
        self.finish()
    }

    pub(super) fn finish(mut self) -> Done {
        let (output, mut stderr) = (self.child.wait_with_output().unwrap(), Vec::new());
        self.stderr.read_to_end(&mut stderr).unwrap();
        Output { stderr, ..output }.into()
    }
}

/// A world whose only way to a model is the relay.
pub(super) fn relayed() -> (World, Relay) {
    let mut world = World::without_provider();
    let relay = Relay::of(&world);
    world.env.insert("BIUMIND_MODEL_RELAY_URL", relay.url().to_owned());
    world.env.insert("BROWSER", "true".to_owned());
    world.configure("default.model = 'm'");
    (world, relay)
}

pub(super) fn logged_in() -> (World, Relay) {
    let (world, relay) = relayed();
    relay.log_in(&world);
    (world, relay)
}

pub(super) fn file(world: &World) -> PathBuf {
    world.home.join(".biu/auth.json")
}

pub(super) fn stored(world: &World) -> Value {
    serde_json::from_str(&world.read(file(world))).unwrap()
}

pub(super) fn alter(world: &World, fields: Value) {
    world.write(file(world), merged(stored(world), fields).to_string());
}
