//! Logging in, and staying so.

use std::os::unix::fs::MetadataExt;

use super::sign_on::SignOn;
use super::*;

#[test]
fn the_model_can_start_a_login_only_where_a_person_is() {
    let sign_on = SignOn::start();
    let world = &sign_on.world;
    assert_has(&world.act([remote("authenticate")])[0].0, &["biu mcp login"]);
    assert_eq!(offered(&world.model.last()), ["mcp__x__authenticate"]);
    assert!(!sign_on.has_opened_a_page());

    world.model.script([remote("authenticate"), remote("echo")]);
    let running = world.start(&[BYPASS, STDIN]);
    sign_on.consent();
    let done = running.finish().exits(0);
    assert_eq!(world.model.last().results()[1].0, "echo got {}");
    let tokens = world.home.join(".biu/mcp-tokens.json");
    assert_eq!(tokens.metadata().unwrap().mode() & 0o777, 0o600);
    for text in [done.stdout, done.stderr, world.read(world.log())] {
        ["access-1", "refresh-1"].iter().for_each(|token| assert_lacks(&text, token));
    }
}

#[test]
fn subagents_of_two_processes_share_one_refresh() {
    let sign_on = SignOn::start();
    let world = &sign_on.world;
    sign_on.log_in();
    sign_on.state().calls_to_refuse = 4;
    let tasks = [["a", "b"], ["c", "d"]];
    tasks.as_flattened().iter().for_each(|task| world.model.script_for(task, [remote("echo")]));
    world.model.script(tasks.map(|[one, other]| {
        delegate("general-purpose", one).and("Agent", json!({"prompt": other}))
    }));
    for running in tasks.map(|_| world.start(&[ALLOW])) {
        running.finish().exits(0);
    }
    assert_eq!(sign_on.server.called(), "echo echo echo echo");
    assert_eq!(sign_on.state().refreshes, 1);
}

#[test]
fn a_fresh_login_reaches_a_session_whose_own_was_revoked() {
    let sign_on = SignOn::start();
    let world = &sign_on.world;
    sign_on.log_in();
    let waits_again = bash("until [ -e ../again ]; do sleep 0.02; done");
    let running = paused(world, [remote("echo"), waits_again, remote("echo")]);
    sign_on.state().generation += 1;
    world.write("../go", "");
    wait_until("the call has failed", || world.model.sent().len() == 3);
    assert!(!sign_on.has_opened_a_page());
    sign_on.log_in();
    world.write("../again", "");
    running.finish().exits(0);
    let results = world.model.last().results();
    assert_has(&results[1].0, &["biu mcp login x"]);
    assert_eq!(results[3].0, "echo got {}");
}

#[test]
fn a_first_login_reaches_a_session_that_started_without_one() {
    let sign_on = SignOn::start();
    let terminal = &mut sign_on.world.repl(&[BYPASS]);
    terminal.expect("mcp x needs login");
    sign_on.log_in();
    terminal.wait("it is ready", |screen| !screen.contains("mcp x needs login"));
    sign_on.world.model.script([remote("echo")]);
    terminal.submit("Go.");
    terminal.settle_on("echo got {}");
}
