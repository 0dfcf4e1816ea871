//! Instruction files and auto-memory.

use biu_events::Delivery;
use serde_json::json;

use crate::support::*;

#[test]
fn the_files_reach_the_model_in_order_and_an_untrusted_one_imports_nothing_from_outside() {
    let world = World::new();
    world.extend("BIUMIND.md", "\u{feff}from-user\r\n@~/shared.md\r\n");
    world.write(world.home.join("shared.md"), "from-import");
    world.write(world.home.join("private.md"), "from-outside");
    world.write("CLAUDE.md", "from-project\n@~/private.md\n");
    world.write("BIUMIND.local.md", "from-local");
    world.write("../more/AGENTS.md", "from-further");
    world.ask("Hello.", &["--add-dir=../more"]);
    let sent = world.model.last().text;
    assert_has(&sent, &["from-user", "from-import", "from-project", "from-local", "from-further"]);
    assert_lacks(&sent, "from-outside");
    assert_has(
        &world.ask("/memory", &[]).stdout,
        &["user", "project", "CLAUDE.md", "local", "Memories"],
    );

    world.write(".env", "from-denied");
    world.write("BIUMIND.local.md", "from-local\n@.env");
    world.settings(json!({"permissions": {"deny": ["Read(./.env)"]}}));
    assert_has(&world.ask("Hello.", &[]).stderr, &[".env", "a permission rule"]);
    assert_lacks(&world.model.last().text, "from-denied");

    world.settings(json!({"claudeMdExcludes": ["**/CLAUDE.md"]}));
    world.act([delegate("Explore", "look")]);
    assert_lacks(&world.model.last().text, "from-project");
    assert_has(&world.model.sent_for("look")[0].text, &["from-local"]);
}

#[tokio::test]
async fn the_prompt_changes_only_on_a_reload() {
    let world = World::new();
    world.write("BIUMIND.md", "first-version");
    let mut frontend = Frontend::open(&world, None);
    let mut after = async |command: &str| {
        frontend.command(command).await;
        frontend.submit("Hello.", Delivery::Steer).await;
        frontend.turn_end().await;
        world.model.last()
    };
    let first = after("/help").await;
    world.write("BIUMIND.md", "second-version");
    let second = after("/remember -t feedback Rebase  first").await;
    assert!(second.parts().starts_with(&first.parts()));
    assert_has(&second.text, &["first-version", "Rebase  first"]);
    assert_has(
        &after("/memory reload").await.body["system"].to_string(),
        &["second-version", "feedback-rebase-first-"],
    );
    assert_eq!(world.records("context_rebuilt")[1]["cause"], "instructions_changed");
}

#[test]
fn the_tool_saves_lists_and_removes_each_by_its_class() {
    let world = World::new();
    let save = || call("Memory", json!({"memory_type": "user", "body": "Likes tabs"}));
    let list = || call("Memory", json!({"action": "list"}));
    assert_eq!(
        world.outcomes([save(), list(), call("Memory", json!({"body": "x"}))], &[]),
        "asked ok error"
    );
    assert_eq!(world.outcomes([save()], &["--permission-mode=acceptEdits"]), "ok");
    let saved = world.model.last().results()[0]
        .0
        .trim_start_matches("Saved ")
        .trim_end_matches('.')
        .to_owned();
    let remove = |file: &str| call("Memory", json!({"action": "remove", "file": file}));
    let name = saved.rsplit('/').next().unwrap();
    assert_eq!(
        world.outcomes(
            [read(&saved), read("~/.biu/config.toml"), remove(name)],
            &["--permission-mode=acceptEdits"]
        ),
        "ok asked asked"
    );
    assert_has(&world.model.last().body["system"].to_string(), &["[Likes tabs]"]);

    world.extend("settings.json", "{}");
    let results =
        world.act([remove("MEMORY.md"), remove("../settings.json"), remove(name), list()]);
    assert!(results[0].1 && results[1].1 && results[2].0.contains("Likes tabs"));
    assert_eq!(
        (&*results[3].0, world.read(world.home.join(".biumind/memory/MEMORY.md")).trim()),
        ("There are no memories.", "")
    );
}

#[test]
fn init_keeps_what_is_there() {
    let world = World::without_provider();
    world.write("package.json", r#"{"scripts": {"test": "vitest"}}"#);
    world.write("pnpm-lock.yaml", "");
    world.write("AGENTS.md", "earlier");
    assert_has(&world.ask("/init --dry-run", &[]).stdout, &["@AGENTS.md", "pnpm"]);
    assert!(!world.has("BIUMIND.md"));
    world.write("BIUMIND.md", "mine");
    assert_has(&world.biu(&["-p", "/init"]).exits(1).stderr, &["--force"]);
    assert_eq!(world.read("BIUMIND.md"), "mine");
    world.ask("/init --force", &[]);
    assert_has(&world.read("BIUMIND.md"), &["@AGENTS.md", "pnpm"]);
    assert!(world.logs().is_empty());
}
