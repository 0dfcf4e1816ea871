//! Tools that come late, and the prompt cache.

use super::*;

const APPENDS: &str = "appends_tools = true";

fn world_on(api: Api, provider_keys: &str, server: &McpServer, is_deferred: bool) -> World {
    let world = world_with(server, json!({"defer_tools": is_deferred}));
    world.use_api(api, provider_keys);
    world
}

/// A turn whose first request lacks `echo`, which then arrives and is called.
fn gain_a_tool(api: Api, provider_keys: &str, is_deferred: bool) -> World {
    let server = McpServer::start();
    let world = world_on(api, provider_keys, &server, is_deferred);
    let echo = remote("echo").thinking("signed").prompt_tokens(9000);
    if is_deferred {
        world.turn("Go.", [load("echo").prompt_tokens(5000), echo]);
    } else {
        server.hold();
        let running = paused(&world, [echo]);
        server.release();
        resumed(&world, running);
    }
    assert_eq!((offered(&world.model.sent()[0]).len(), &*server.called()), (0, "echo"));
    world
}

fn rebuilds(world: &World) -> Vec<Value> {
    world.all_records("context_rebuilt").iter().map(|record| record["cause"].clone()).collect()
}

#[track_caller]
fn assert_each_extends_the_last(sent: &[Sent]) {
    for (pair, number) in sent.windows(2).zip(2..) {
        assert!(pair[1].parts().starts_with(&pair[0].parts()), "request {number}");
    }
}

#[test]
fn a_late_or_loaded_tool_is_appended_where_the_provider_allows() {
    for (api, kind) in [(Api::Anthropic, "tool_addition"), (Api::Responses, "additional_tools")] {
        for is_deferred in [false, true] {
            let world = gain_a_tool(api, APPENDS, is_deferred);
            world.go_on("Again.").exits(0);
            let sent = world.model.sent();
            assert_each_extends_the_last(&sent);
            assert_eq!(rebuilds(&world), ["start"]);
            assert_eq!(world.all_records("tools_added").len(), 1);
            let added = sent[1].parts().into_iter().filter(|part| part["type"] == kind);
            assert_has(&added.collect::<Value>().to_string(), &["mcp__x__echo", "Does echo"]);
            for (request, number) in sent.iter().zip(1..) {
                let rebuilt =
                    world.sessions(&["request", &world.session_id(), &format!("{number}")]);
                assert_eq!(rebuilt.trim_end(), request.text);
                let betas = request.headers.get("anthropic-beta");
                let has_beta = betas.is_some_and(|betas| betas.contains("inline-tools-2026-09-15"));
                assert_eq!(has_beta, api == Api::Anthropic && number > 1);
            }
        }
    }
}

#[test]
fn a_provider_that_refuses_an_appended_tool_gets_it_at_the_start() {
    for api in [Api::Anthropic, Api::Responses] {
        let server = McpServer::start();
        let world = world_on(api, APPENDS, &server, true);
        world.turn("Go.", [load("echo"), Reply::error(400, "unknown block"), remote("echo")]);
        world.go_on("Again.").exits(0);
        let sent = world.model.sent();
        assert_eq!((offered(&sent[1]), offered(&sent[2])), (vec![], vec!["mcp__x__echo"]));
        assert_each_extends_the_last(&sent[2..]);
        assert_eq!(rebuilds(&world), ["start", "tools_changed"]);
        assert_eq!(server.called(), "echo");
    }
}

#[test]
fn elsewhere_it_costs_one_miss_which_is_named() {
    for (api, keys, is_deferred) in
        [(Api::Anthropic, "", false), (Api::Responses, "", true), (Api::Chat, APPENDS, true)]
    {
        let world = gain_a_tool(api, keys, is_deferred);
        world.go_on("Again.").exits(0);
        assert_each_extends_the_last(&world.model.sent()[1..]);
        assert_eq!(rebuilds(&world), ["start", "tools_changed"]);
        assert_eq!(world.all_records("tools_added").len(), 0);
        assert_has(&world.go_on("/cost").exits(0).stdout, &["the tools changed"]);
    }
}

#[test]
fn a_reconnect_and_a_resume_whose_server_is_late_change_nothing() {
    for is_deferred in [false, true] {
        let server = McpServer::start();
        let world = world_on(Api::Anthropic, "", &server, is_deferred);
        world.turn("Go.", [load("crash"), remote("crash"), remote("crash")]);
        assert_eq!(server.received("initialize").len(), 2);
        let before = rebuilds(&world);
        server.hold();
        assert_has(&world.go_on("Again.").exits(0).stderr, &["x is still starting"]);
        assert_each_extends_the_last(&world.model.sent()[1..]);
        assert_eq!(rebuilds(&world), before);
    }
}
