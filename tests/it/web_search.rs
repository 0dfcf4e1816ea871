//! `WebSearch`.

use serde_json::json;

use crate::support::*;

#[test]
fn it_asks_the_configured_server_and_names_what_goes_wrong() {
    let server = Server::start(|asked| match asked.path.as_str() {
        "/s/search?q=a+%26+b&format=json" => {
            let hit = |n| json!({"title": format!("Title\n{n}"), "url": format!("https://example.com/{n}"), "content": (n == 1).then_some("Snippet")});
            Answer::new(200, json!({"results": [hit(1), hit(2), hit(3)]}).to_string())
        }
        path if path.contains("page") => Answer::new(200, "<html>"),
        _ => Answer::new(403, ""),
    });
    let world = World::new();
    world.ask("Hello.", &[]);
    assert!(!world.model.last().tool_names().contains(&"WebSearch"));

    world.use_api(Api::Anthropic, &format!("[search]\nsearxng_url = '{}/s/'", server.url));
    world.settings(json!({"permissions": {"deny": ["WebSearch(*secret*)"]}}));
    let searches = ["a & b", "page", "other", "my secret"]
        .map(|query| call("WebSearch", json!({"query": query, "limit": 2})));
    assert_eq!(world.outcomes(searches, &[]), "ok error error denied");
    let results = world.model.last().results();
    assert_eq!(
        results[0].0.trim_end(),
        "1. Title 1\n   https://example.com/1\n   Snippet\n2. Title 2\n   https://example.com/2"
    );
    assert_has(&results[1].0, &["not SearXNG's JSON"]);
    assert_has(&results[2].0, &["403", "search.formats"]);
}
