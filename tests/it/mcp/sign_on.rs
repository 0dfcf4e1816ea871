//! An HTTP server behind OAuth, whose refresh tokens work only once, and its user's browser.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use super::*;

pub(super) struct SignOn {
    pub(super) world: World,
    pub(super) server: McpServer,
    state: Arc<Mutex<State>>,
    _http: Server,
}

#[derive(Default)]
pub(super) struct State {
    /// Only tokens with this number are valid.
    pub(super) generation: usize,
    pub(super) refreshes: usize,
    /// The next so many calls wait for each other, and then all find their token expired.
    pub(super) calls_to_refuse: usize,
}

impl SignOn {
    pub(super) fn start() -> Self {
        let (server, state) = (McpServer::start(), Arc::default());
        let shared = (server.clone(), Arc::clone(&state));
        let http = Server::start(move |asked| answer(&asked, &shared.0, &shared.1));
        let mut world =
            World::new().with_servers(json!({"x": {"url": format!("{}/mcp", http.url)}}));
        let browser = world.write("../browser", "echo \"$1\" > \"$HOME/page\"");
        world.env.insert("BROWSER", format!("sh {}", browser.display()));
        Self { world, server, state, _http: http }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn has_opened_a_page(&self) -> bool {
        self.world.has("../home/page")
    }

    /// Waits for the browser to open, and follows the redirect that a consent would bring.
    pub(super) fn consent(&self) {
        let page = self.world.wait_for_line("../home/page");
        self.world.sh("rm ~/page");
        let parameter = |name| page.split(['?', '&']).find_map(|it| it.strip_prefix(name)).unwrap();
        assert_eq!(parameter("code_challenge_method="), "S256");
        let redirect = parameter("redirect_uri=").replace("%3A", ":").replace("%2F", "/");
        let (host, path) = redirect.trim_start_matches("http://").split_once('/').unwrap();
        let (mut stream, state) = (TcpStream::connect(host).unwrap(), parameter("state="));
        let request = format!("GET /{path}?code=c&state={state} HTTP/1.1\r\nhost: {host}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }

    pub(super) fn log_in(&self) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.consent());
            self.world.biu(&["mcp", "login", "x"]).exits(0);
        });
    }
}

fn answer(asked: &Asked, server: &McpServer, state: &Mutex<State>) -> Answer {
    let origin = format!("http://{}", asked.headers["host"]);
    let body = match &*asked.path {
        "/mcp" if is_admitted(asked, state) => return server.over_http(asked),
        "/mcp" => return Answer::new(401, "").header("www-authenticate", "Bearer"),
        "/token" => return grant(&asked.body, &mut state.lock().unwrap()),
        "/register" => json!({"client_id": "registered", "redirect_uris": []}),
        "/.well-known/oauth-protected-resource/mcp" => {
            json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})
        }
        "/.well-known/oauth-authorization-server" => json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }),
        _ => return Answer::new(404, ""),
    };
    Answer::json(200, body)
}

fn is_admitted(asked: &Asked, state: &Mutex<State>) -> bool {
    let mut locked = state.lock().unwrap();
    if asked.body.contains("tools/call") && locked.calls_to_refuse > 0 {
        locked.calls_to_refuse -= 1;
        drop(locked);
        wait_until("all calls are here", || state.lock().unwrap().calls_to_refuse == 0);
        return false;
    }
    asked.headers.get("authorization") == Some(&format!("Bearer access-{}", locked.generation))
}

fn grant(form: &str, state: &mut State) -> Answer {
    if form.contains("grant_type=refresh_token") {
        state.refreshes += 1;
        if !form.contains(&format!("refresh-{}", state.generation)) {
            return Answer::json(400, json!({"error": "invalid_grant"}));
        }
    }
    state.generation += 1;
    let [access, refresh] = ["access", "refresh"].map(|it| format!("{it}-{}", state.generation));
    Answer::json(
        200,
        json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh}),
    )
}
