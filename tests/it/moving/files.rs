//! The instructions, commands, skills, agents and plugins that were written for other agents.

use serde_json::json;

use crate::support::*;

fn agent(prompt: &str) -> String {
    format!("---\nname: reviewer\ndescription: reviews\n---\n{prompt}")
}

#[test]
fn the_first_start_sums_up_and_the_doctor_lists_what_is_ignored() {
    let world = World::new().trusted();
    world.write(".claude/CLAUDE.md", "Be brief.");
    world.write(".claude/settings.json", r#"{"spinnerTipsEnabled": false}"#);
    world.write(".claude/skills/flat.md", "Flat.");
    world.write(".claude/settings.local.json", r#"{"enabledPlugins": {"kit@shop": true}}"#);
    world.write(".cursorrules", "Be long.");
    world.write(
        world.home.join(".claude/skills/feed/SKILL.md"),
        "---\ndescription: feeds\neffort: low\n---\nFeed.",
    );
    world.write(world.home.join(".codex/config.toml"), "approval_policy = 'never'");
    assert_has(&world.ask("Hello.", &[]).stderr, &[".claude/CLAUDE.md", "1 skill", "biu doctor"]);
    assert_lacks(&world.ask("Again.", &[]).stderr, "first start");
    assert_has(
        &world.biu(&["doctor"]).stdout,
        &["kit@shop", "spinnerTipsEnabled", "approval_policy", "effort", "flat.md", ".cursorrules"],
    );
}

#[test]
fn a_rule_by_path_arrives_with_the_first_work_on_such_a_file() {
    let world = World::new();
    world.write(".claude/rules/web.md", "---\npaths:\n  - \"web/**/*.{ts,tsx}\"\n---\nweb-rule");
    world.write("web/app/a.tsx", "");
    world.write("b.ts", "");
    world.act([read("b.ts")]);
    assert_lacks(&world.model.last().text, "web-rule");
    world.act([read("web/app/a.tsx"), read("web/app/a.tsx")]);
    assert_eq!(world.model.last().text.matches("web-rule").count(), 1);
    assert_has(&world.ask("/memory", &[]).stdout, &["web.md", "web/**"]);
}

#[test]
fn allowed_tools_grant_only_in_a_trusted_place_and_only_for_that_command() {
    for (world, expected) in [(World::new().trusted(), "ok asked"), (World::new(), "asked asked")] {
        world.write(
            world.home.join(".claude/commands/make.md"),
            "---\nallowed-tools: Bash(touch:*)\n---\nMake it.",
        );
        world.model.script([bash("touch a"), bash("mkdir b")]);
        world.biu(&["-p", "/make"]);
        assert_eq!((world.has("a"), world.has("b")), (expected.starts_with("ok"), false));
        assert_eq!(world.outcomes([bash("touch c")], &["--continue"]), "asked");
    }
}

#[test]
fn a_skill_runs_its_command_and_not_the_one_that_it_quotes() {
    let world = World::new().trusted();
    let body = "---\ndescription: d\n---\n!`touch ran`\n\nWrite `` !`touch inline` `` or:\n\n```md\n!`touch fenced`\n```\n";
    world.write(".claude/skills/teach/SKILL.md", body);
    world.act([call("Skill", json!({"skill": "teach"}))]);
    assert_eq!(["ran", "inline", "fenced"].map(|name| world.has(name)), [true, false, false]);
}

#[test]
fn a_forked_skill_runs_in_a_subagent_and_an_agent_has_its_skills() {
    let world = World::new().trusted();
    world.write(
        ".claude/skills/dig/SKILL.md",
        "---\ndescription: d\ncontext: fork\nagent: digger\n---\ndig-task",
    );
    world.write(".claude/skills/lore/SKILL.md", "---\ndescription: d\n---\nlore-body");
    world.write(
        ".claude/agents/digger.md",
        "---\ndescription: d\nskills: [lore]\n---\ndigger-prompt",
    );
    world.ask("/dig", &[]);
    assert_has(&world.model.sent()[0].text, &["digger-prompt", "lore-body", "dig-task"]);
    assert_eq!(world.records("agent_started")[0]["agent_type"], "digger");
}

#[test]
fn plugins_come_from_a_marketplace_and_from_claude_code_and_replace_nothing() {
    let world = World::new().trusted();
    let market = world.home.join("market");
    let listing = json!({"name": "shop", "plugins": [{"name": "alpha", "source": "./alpha"}]});
    world.write(market.join(".claude-plugin/marketplace.json"), listing.to_string());
    world.write(market.join("alpha/agents/reviewer.md"), agent("of-alpha"));
    world.sh("cd ~/market; git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a");
    world.biu(&["plugin", "marketplace", "add", &format!("file://{}", market.display())]).exits(0);
    assert_has(&world.biu(&["plugin", "install", "alpah@shop"]).exits(1).stderr, &["alpha?"]);
    world.biu(&["plugin", "install", "alpha@shop"]).exits(0);

    let claude = world.home.join(".claude");
    let cached = |name: &str| {
        let folder = claude.join("plugins/cache/shop").join(name).join("1.0.0");
        world.write(folder.join("agents/reviewer.md"), agent(&format!("of-{name}")));
        json!([{"scope": "user", "installPath": folder}])
    };
    let installed =
        json!({"version": 2, "plugins": {"beta@shop": cached("beta"), "off@shop": cached("off")}});
    world.write(claude.join("plugins/installed_plugins.json"), installed.to_string());
    world.write(
        claude.join("settings.json"),
        json!({"enabledPlugins": {"beta@shop": true, "off@shop": false}}).to_string(),
    );
    world.write(".claude/agents/reviewer.md", agent("of-project"));
    for (name, prompt) in
        [("reviewer", "of-project"), ("alpha:reviewer", "of-alpha"), ("beta:reviewer", "of-beta")]
    {
        world.act([call(
            "Agent",
            json!({"prompt": "Look.", "description": "look", "subagent_type": name}),
        )]);
        assert_has(&world.model.sent().iter().rev().nth(1).unwrap().text, &[prompt]);
    }
    assert_lacks(&world.model.last().text, "off:reviewer");
}

#[test]
fn the_users_servers_for_claude_code_and_codex_are_listed() {
    let world = World::new();
    let local = json!({"mcpServers": {"local": {"command": "false", "args": ["1"]}}});
    let state = json!({"mcpServers": {"everywhere": {"command": "false"}}, "projects": {world.project.to_str().unwrap(): local}});
    world.write(world.home.join(".claude.json"), state.to_string());
    world.write(
        world.home.join(".codex/config.toml"),
        "[mcp_servers.of_codex]\ncommand = 'false'\nargs = ['2']",
    );
    assert_has(&world.biu(&["mcp", "list"]).stdout, &["local", "everywhere", "of_codex"]);
}

#[test]
fn what_a_built_in_command_hides_is_named_and_runs_by_its_long_name() {
    let world = World::new().trusted();
    world.write(".claude/commands/review.md", "own-review");
    world.write(world.home.join(".claude/skills/commit/SKILL.md"), "own-commit");
    world.write(world.home.join(".codex/prompts/pr.md"), "own-pr $TITLE");
    world.write(".claude/commands/exit.md", "own-exit");
    let doctor = world.biu(&["doctor"]).stdout;
    for (typed, sent) in [
        ("/project:exit", "own-exit"),
        ("/project:review", "own-review"),
        ("/user:commit", "own-commit"),
        ("/prompts:pr TITLE=\"a b\"", "own-pr a b"),
    ] {
        assert_has(&doctor, &[typed.split(' ').next().unwrap()]);
        world.ask(typed, &[]).exits(0);
        assert_has(&world.model.last().text, &[sent]);
    }
    world.write(".claude/commands/pr.md", "projects-pr");
    world.ask("/prompts:pr TITLE=still", &[]).exits(0);
    assert_has(&world.model.last().text, &["own-pr still"]);
}

#[test]
fn imports_and_skills_that_do_not_load_are_named() {
    let world = World::new().trusted();
    world.write("CLAUDE.md", "See @My\\ Notes.md, @gone.md and @.env but not @someone.");
    world.write("My Notes.md", "spaced-notes");
    world.write(".env", "A=1");
    world.write(".agents/skills/group/deep/SKILL.md", "Deep.");
    world.write(".agents/skills/docs/SKILL.md", "Look it up.");
    world.write(".agents/skills/docs/agents/openai.yaml", "dependencies:\n  tools: []\n");
    world.write(".claude/rules/web.md", "---\npaths:\n  - 'web/*.{ts,tsx'\n---\nBe brief.");
    let doctor = world.biu(&["doctor"]).stdout;
    assert_has(&doctor, &["rules/web.md", "{ts,tsx"]);
    assert_has(&doctor, &[".env", "`dependencies`", "gone.md", "skills/group"]);
    assert_lacks(&doctor, "someone");
    world.ask("Hello.", &[]);
    assert_has(&world.model.last().text, &["spaced-notes"]);
}

#[test]
fn one_file_can_start_a_server_twice_with_different_variables() {
    let entry = |database: &str| json!({"command": "true", "env": {"DB": database}});
    let world =
        World::new().with_servers(json!({"a": entry("1"), "b": entry("2"), "c": entry("2")}));
    let listed = world.biu(&["mcp", "list"]).stderr;
    assert_has(&listed, &["server c", "same command as b"]);
    assert_lacks(&listed, "same command as a");
}
