//! `--tool-policy` and `--allowed-roots` against rules, modes, subagents and commands.

use serde_json::json;

use crate::support::*;

/// In bypass mode and with rules that allow everything. A prompt is denied at once.
fn outcomes(world: &World, flags: &[&str], replies: impl IntoIterator<Item = Reply>) -> String {
    world.settings(json!({"permissions": {"allow": ["Bash", "Write", "Edit", "Read", "Agent"]}}));
    world.model.script(replies);
    let daemon =
        world.serve(&[flags, &["--permission-mode=bypass", "--permission-timeout=0.01"]].concat());
    daemon.turn(&daemon.session(), "Go.");
    assert_eq!(world.records("permission_requested").len(), 0);
    let finished = world.records("tool_finished");
    finished.iter().map(|call| call["outcome"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_policy_goes_by_what_a_tool_does() {
    for (policy, expected) in [
        ("readonly", "ok ok denied denied"),
        ("workspace-write", "ok ok ok denied"),
        ("full", "ok ok ok ok"),
    ] {
        let world = World::new();
        world.write("old", "text");
        let calls =
            [read("old"), call("TodoWrite", json!({"todos": []})), create("new"), bash("ls")];
        assert_eq!(outcomes(&world, &["--tool-policy", policy], calls), expected, "{policy}");
    }
}

#[test]
fn no_file_tool_leaves_the_roots() {
    let world = World::new();
    let secret = world.write(world.home.join("secret"), "hidden-text");
    world.sh("ln -s ~ home; ln -s ~/unborn dangling; mkdir ../project-2");
    let calls = [
        read(secret.to_str().unwrap()),
        read("home/secret"),
        create("dangling"),
        create("../project-2/new"),
        call("Grep", json!({"pattern": "hidden", "path": "home"})),
        call("Glob", json!({"pattern": "*", "path": ".."})),
    ];
    assert_eq!(outcomes(&world, &["--allowed-roots=."], calls), ["denied"; 6].join(" "));
    let daemon = world.serve(&["--allowed-roots=."]);
    daemon.turn(&daemon.session(), "Look at @home/secret");
    assert_lacks(&world.model.last().text, "hidden-text");
}

#[test]
fn below_full_nothing_can_be_planted_or_delegated() {
    let world = World::new();
    world.commit_all();
    world.model.script_for("Run it.", [bash("touch ran")]);
    let calls = [
        create(".git/hooks/pre-commit"),
        create(".biumind/settings.json"),
        delegate("general-purpose", "Run it."),
    ];
    assert_eq!(
        outcomes(&world, &["--tool-policy=workspace-write"], calls),
        "denied denied denied ok"
    );
    assert!(!world.has("ran"));
}

#[test]
fn commands_and_modes_obey_it_too() {
    let world = World::new();
    world.commit_all();
    let daemon = world.serve(&["--tool-policy=readonly"]);
    let session = daemon.session();
    let bypass = json!({"subtype": "set_permission_mode", "mode": "bypassPermissions"});
    assert_eq!(daemon.follow(&session).control(bypass)["response"]["mode"], "default");
    daemon.turn(&session, "Hello.");
    for command in ["/export out.md", "/commit -m x", "/add-dir /", "/remember this"] {
        let (status, reason) =
            daemon.ask(&format!("POST {session}/messages"), json!({"prompt": command}));
        assert_eq!(status, 403, "{command}: {reason}");
    }
    let mut native = daemon.socket(&format!("{session}/native")).unwrap();
    native.send(json!({"id": 1, "request": {"op": {"type": "run_shell", "command": "touch ran"}}}));
    assert_eq!(native.first("refusal")["refusal"]["kind"], "forbidden");
    assert_has(&text_of(&daemon.turn(&session, "/cost")), &["$"]);
}
