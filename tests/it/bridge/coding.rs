use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

struct Desk {
    daemon: Daemon,
    socket: Socket,
    root: Value,
}

impl Desk {
    fn open(world: &World, flags: &[&str]) -> Self {
        let daemon = world.serve(flags);
        Self { socket: daemon.socket("/v1/code/ws").unwrap(), daemon, root: json!(world.project) }
    }

    /// `root` and `cwd` are the project, unless they are given.
    fn send(&mut self, method: &str, params: Value) {
        let params = merged(json!({"root": self.root, "cwd": self.root}), params);
        self.socket.send(
            json!({"type": "code_request", "request_id": "1", "method": method, "params": params}),
        );
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.send(method, params);
        let mut response = self.socket.first("code_response");
        response["error"].as_str().map(str::to_owned).map_or(Ok(response["result"].take()), Err)
    }

    #[track_caller]
    fn ok(&mut self, method: &str, params: Value) -> Value {
        self.call(method, params).unwrap()
    }
}

#[test]
fn files_are_written_listed_found_and_deleted() {
    let world = World::new();
    world.write(".gitignore", "ignored\n");
    world.commit_all();
    let mut desk = Desk::open(&world, &[]);
    desk.ok("fs.write", json!({"path": "main.rs", "content": "héllo"}));
    desk.ok("fs.writeBytes", json!({"path": "src/deep/domain.rs", "data": "aGk="}));
    desk.ok("fs.createFile", json!({"path": "ignored"}));
    assert_has(&desk.call("fs.createDirectory", json!({"path": "src"})).unwrap_err(), &["exists"]);
    let cut = desk.ok("fs.read", json!({"path": "main.rs", "max_bytes": 2}));
    assert_eq!(
        (&cut["content"], &cut["size"], &cut["truncated"]),
        (&json!("h"), &json!(6), &json!(true))
    );
    assert_has(
        &desk.ok("fs.list", json!({"path": world.project})).to_string(),
        &["src", "ignored", "main.rs"],
    );
    assert_eq!(
        desk.ok("fs.listProjectFiles", json!({}))["files"],
        json!([".gitignore", "main.rs", "src/deep/domain.rs"])
    );
    assert_has(
        &desk.ok("fs.search", json!({"query": "MAIN"})).to_string(),
        &["\"main.rs", "domain.rs"],
    );
    for path in [".git", "src/../.git/HEAD", "."] {
        assert_has(&desk.call("fs.delete", json!({"path": path})).unwrap_err(), &["protected"]);
    }
    desk.ok("fs.delete", json!({"path": "src"}));
    assert!(!world.has("src") && world.has(".git/HEAD"));
    assert_has(&desk.call("fs.novel", json!({})).unwrap_err(), &["unknown method"]);
}

#[test]
fn no_method_leaves_the_roots() {
    let world = World::new();
    let secret = world.write(world.home.join("secret"), "hidden");
    world.sh("ln -s ~ home; ln -s ~/unborn dangling");
    let mut desk = Desk::open(&world, &[]);
    for (method, params) in [
        ("fs.read", json!({"path": secret})),
        ("fs.read", json!({"path": "home/secret"})),
        ("fs.list", json!({"path": ".."})),
        ("fs.write", json!({"path": "dangling", "content": ""})),
        ("fs.write", json!({"root": world.home, "path": "secret", "content": ""})),
        ("fs.delete", json!({"path": "home/secret"})),
        ("fs.search", json!({"root": world.home, "query": "s"})),
        ("git.status", json!({"cwd": world.home})),
        ("pty.open", json!({"cwd": world.home, "cmd": "true"})),
    ] {
        assert_has(&desk.call(method, params).unwrap_err(), &["outside"]);
    }
    desk.ok("fs.delete", json!({"path": "home"}));
    assert_eq!((world.has("home"), &*world.read(secret)), (false, "hidden"));
}

#[test]
fn git_stages_commits_and_branches() {
    let world = World::new();
    world.write("old", "one\n");
    world.commit_all();
    world.sh("echo two > old; echo new > '-é *'");
    let mut desk = Desk::open(&world, &[]);
    desk.ok("git.stage", json!({"paths": ["-é *"]}));
    let status = json!({"branch": "main", "staged": ["-é *"], "modified": ["old"], "untracked": [], "conflicts": [], "clean": false});
    assert_eq!(desk.ok("git.status", json!({})), status);
    assert_has(
        &desk.ok("git.fileDiff", json!({"path": "old", "staged": false})).to_string(),
        &["-one", "+two"],
    );
    desk.ok("git.unstageAll", json!({}));
    assert_has(&desk.ok("git.statusFiles", json!({})).to_string(), &[r#""status":"?""#]);
    desk.ok("git.createBranch", json!({"name": "side", "checkout": true}));
    desk.ok("git.stageAll", json!({}));
    desk.ok("git.commit", json!({"message": "$(touch ran)"}));
    assert_eq!(desk.ok("git.log", json!({"limit": 1}))["commits"][0]["message"], "$(touch ran)");
    assert!(desk.call("git.checkoutBranch", json!({"name": "--orphan=x"})).is_err());
    desk.ok("git.checkoutBranch", json!({"name": "main"}));
    let branches = [("main", true), ("side", false)]
        .map(|(name, current)| json!({"name": name, "current": current, "remote": ""}));
    assert_eq!(desk.ok("git.listBranches", json!({}))["branches"], json!(branches));
    assert_eq!(
        (desk.ok("git.repoRoot", json!({}))["root"].take(), world.has("ran")),
        (json!(world.project), false)
    );
}

#[test]
fn a_terminal_takes_keys_outlives_its_socket_and_ends_with_the_daemon() {
    let world = World::new();
    let mut desk = Desk::open(&world, &[]);
    let script = "read word; echo $word $TERM $(stty size); exit 3";
    desk.ok("pty.open", json!({"pty_id": "t", "cmd": "sh", "args": ["-c", script]}));
    desk.socket.send(json!({"type": "code_pty_resize", "pty_id": "t", "cols": 120, "rows": 40}));
    desk.socket.send(
        json!({"type": "code_pty_input", "pty_id": "t", "data": BASE64_STANDARD.encode("typed\n")}),
    );
    let frames = desk.socket.until("code_pty_exit");
    let chunks =
        frames.iter().filter_map(|frame| BASE64_STANDARD.decode(frame["data"].as_str()?).ok());
    assert_has(
        &String::from_utf8(chunks.flatten().collect()).unwrap(),
        &["typed xterm-256color 40 120"],
    );
    assert_eq!(frames.last().unwrap()["exit_code"], 3);

    desk.ok("pty.open", json!({"pty_id": "long", "cmd": "sh", "args": ["-c", "trap '' HUP; echo $$ > pid; sleep 600"]}));
    let pid = world.wait_for_line("pid");
    desk.socket = desk.daemon.socket("/v1/code/ws").unwrap();
    assert_eq!(desk.ok("pty.active", json!({}))["pty_ids"], json!(["long"]));
    assert_eq!(desk.daemon.stop(Signal::TERM), Some(0));
    assert!(!is_running(&pid));
}

#[test]
fn a_tool_policy_binds_the_socket() {
    for (policy, expected) in [
        ("readonly", [true, false, false, false, false]),
        ("workspace-write", [true, true, true, false, false]),
    ] {
        let world = World::new();
        world.commit_all();
        world.sh("printf '#!/bin/sh\ntouch ran' > .git/hooks/post-checkout; chmod +x .git/hooks/*");
        let mut desk = Desk::open(&world, &["--tool-policy", policy]);
        let calls = [
            ("git.status", json!({})),
            ("fs.write", json!({"path": "new", "content": ""})),
            ("git.createBranch", json!({"name": "side", "checkout": true})),
            ("fs.write", json!({"path": ".git/config", "content": ""})),
            ("pty.open", json!({"cmd": "true"})),
        ];
        assert_eq!(
            calls.map(|(method, params)| desk.call(method, params).is_ok()),
            expected,
            "{policy}"
        );
        assert!(!world.has("ran"));
    }
}

#[test]
fn below_full_no_deletion_or_checkout_reaches_what_would_run() {
    let world = World::new();
    world.commit_all();
    world.sh("git branch plain; git switch -qc planted; echo {} > .mcp.json; git add .; git -c user.name=a -c user.email=a@b commit -qm x; git switch -q -");
    world.sh("mkdir -p nested/.git ordinary/deep");
    let mut desk = Desk::open(&world, &["--tool-policy=workspace-write"]);
    for (method, params) in [
        ("fs.delete", json!({"path": "nested"})),
        ("fs.write", json!({"path": ".gitconfig", "content": ""})),
        ("git.checkoutBranch", json!({"name": "planted"})),
    ] {
        assert_has(&desk.call(method, params).unwrap_err(), &["would run"]);
    }
    desk.ok("fs.delete", json!({"path": "ordinary"}));
    desk.ok("git.checkoutBranch", json!({"name": "plain"}));
    assert!(world.has("nested/.git") && !world.has(".mcp.json"));
}

#[test]
fn a_terminal_gets_no_token_and_an_unread_socket_is_dropped() {
    let mut world = World::new();
    world.env.extend([("BIUMIND_PAT", "the-secret".into())]);
    let mut desk = Desk::open(&world, &[]);
    let mut unread = desk.daemon.socket("/v1/code/ws").unwrap();
    let script = "env > variables; head -c 20000000 /dev/zero";
    desk.ok("pty.open", json!({"cmd": "sh", "args": ["-c", script]}));
    assert_eq!(desk.socket.first("code_pty_exit")["exit_code"], 0);
    assert_lacks(&world.read("variables"), "the-secret");
    assert!(unread.all(|frame| frame["type"] == "code_pty_chunk"));
}
