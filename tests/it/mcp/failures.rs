//! Servers that hang, flood or die, and biu's own end.

use rustix::process::Signal;

use super::*;

#[test]
fn one_that_never_answers_is_named_and_the_others_work() {
    let mute = json!({"command": "sleep", "args": ["600"], "defer_tools": true});
    let world = World::new().with_servers(json!({"mute": mute, "x": McpServer::start().stdio()}));
    world.model.script([
        remote("echo"),
        call("ToolSearch", json!({"query": "mute"})),
        call("mcp__mute__any", json!({})),
    ]);
    assert_has(&world.ask("Go.", &[ALLOW]).stderr, &["mute is still starting"]);
    let results = world.model.last().results();
    assert_eq!(results[0].0, "echo got {}");
    results[1..]
        .iter()
        .for_each(|(text, _)| assert_has(text, &["mute is not connected (starting)"]));
}

#[test]
fn noise_and_floods_neither_drop_nor_block_the_connection() {
    let noise = r#"echo Listening; echo '{"level": 1}'; echo '{"jsonrpc": broken'; printf '\377\n'
        yes noise | head -n 50000; yes flood >&2 &"#;
    let server = McpServer::start();
    let world = World::new().with_servers(json!({"x": server.stdio_after(noise)}));
    world.model.script([remote("echo"), remote("echo")]);
    assert_lacks(&world.ask("Go.", &[ALLOW]).stderr, "flood");
    assert_eq!(world.model.last().results(), [(); 2].map(|()| ("echo got {}".to_owned(), false)));
    assert_eq!(server.received("initialize").len(), 1);
}

#[test]
fn a_call_that_dies_or_hangs_fails_once_and_the_next_works() {
    let server = McpServer::start();
    let entry = merged(server.stdio_after("echo last words >&2"), json!({"timeout_sec": 2}));
    let world = World::new().with_servers(json!({"x": entry}));
    let results = world.act(["crash", "echo", "hang", "echo"].map(remote));
    assert_has(&results[0].0, &["last words", "not repeated"]);
    assert_has(&results[2].0, &["did not answer within 2 s", "not repeated"]);
    assert_eq!(results.iter().map(|it| it.1).collect::<Vec<_>>(), [true, false, true, false]);
    assert_eq!(server.called(), "crash echo hang echo");
    assert_eq!(server.received("notifications/cancelled").len(), 1);
    assert_eq!(world.records("context_rebuilt").len(), 1);
}

#[test]
fn a_call_over_http_that_fails_is_not_repeated() {
    let server = McpServer::start();
    let shared = server.clone();
    let http = Server::start(move |asked| match shared.over_http(&asked) {
        _ if asked.body.contains("crash") => Answer::new(502, "gone"),
        answer => answer,
    });
    let world = World::new().with_servers(json!({"x": {"url": http.url}}));
    let results = world.act(["crash", "echo"].map(remote));
    assert_eq!((results[0].1, results[1].1, &*server.called()), (true, false, "crash echo"));
}

#[test]
fn no_process_is_left_however_biu_ends() {
    // The second child has a process group of its own, and none of the three heeds SIGTERM.
    let launcher =
        "trap '' TERM; sleep 600 & A=$!; set -m; sleep 600 & set +m; echo $$ $A $! > ../pids";
    let leaves_none = |run: &dyn Fn(&World, &McpServer)| {
        let server = McpServer::start();
        let world = World::new().with_servers(json!({"x": server.stdio_after(launcher)}));
        run(&world, &server);
        let pids = world.wait_for_line("../pids");
        wait_until("all have ended", || !pids.split(' ').any(is_running));
    };
    leaves_none(&|world, _| drop(world.act([remote("echo")])));
    leaves_none(&|world, _| drop(world.biu(&["mcp", "list"]).exits(0)));
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        leaves_none(&|world, server| {
            world.model.script([remote("hang")]);
            let running = world.start(&[ALLOW]);
            wait_until("it is called", || server.called() == "hang");
            assert!(world.wait_for_line("../pids").split(' ').all(is_running));
            running.signal(signal);
            running.finish();
        });
    }
}
