//! Settings hold in subfolders, Claude Code's are read, and a rule holds or is named.

use serde_json::{Value, json};

use crate::support::*;

/// Returns what the gate says to each call, when biu is started in `folder`.
fn verdicts(world: &World, folder: &str, calls: &[&str]) -> String {
    let verdict = |call: &&str| {
        let mut command = world.command(&["permissions", "explain", call]);
        command.current_dir(world.project.join(folder));
        Done::of(command).exits(0).stdout.split_whitespace().nth(1).unwrap().to_owned()
    };
    calls.iter().map(verdict).collect::<Vec<_>>().join(" ")
}

fn in_folder(world: &World, folder: &str, args: &[&str]) -> Done {
    let mut command = world.command(args);
    command.current_dir(world.project.join(folder));
    Done::of(command)
}

fn denying(rules: &[&str]) -> Value {
    json!({"permissions": {"deny": rules}})
}

#[test]
fn a_projects_files_hold_in_its_subfolders_and_not_past_its_repository() {
    let world =
        World::new().with_servers(json!({"x": McpServer::start().stdio_after("pwd > served")}));
    let hooks =
        json!({"PreToolUse": {"matcher": "Bash", "hooks": {"command": "sh scripts/guard.sh"}}});
    let permissions = json!({"deny": ["Read(api/private/**)"], "allow": ["Edit(./api/src/**)"]});
    world.write(
        ".biumind/settings.json",
        json!({"permissions": permissions, "hooks": hooks}).to_string(),
    );
    world.write("scripts/guard.sh", "echo \"guarded in $CLAUDE_PROJECT_DIR.\" >&2; exit 2");
    world.write(".claude/commands/greet.md", "Say hello.");
    world.write("BIUMIND.local.md", "Be brief.");
    world.write("api/private/a", "");
    world.commit_all();
    world.sh("git init -q vendored");
    assert_eq!(
        verdicts(&world, "api", &["Read(private/a)", "Write(src/a)", "Write(a)"]),
        "deny allow ask"
    );
    assert_eq!(verdicts(&world, "vendored", &["Read(../api/private/a)"]), "ask");
    world.model.script([bash("ls"), remote("echo")]);
    in_folder(&world, "api", &["-p", "/greet", ALLOW]).exits(0);
    let guarded = format!("guarded in {}.", world.project.display());
    assert_has(&world.model.last().text, &["Be brief."]);
    assert_has(&world.model.last().text, &["Say hello.", &guarded, "echo got"]);
    assert_eq!(world.read("served").trim(), world.project.to_str().unwrap());
}

#[test]
fn trust_in_a_subfolder_does_not_reach_upwards_but_trust_here_does() {
    let world = World::new();
    let hooks = json!({"SessionStart": {"hooks": {"command": "touch ran"}}});
    world.write(
        ".claude/settings.json",
        json!({"permissions": {"allow": ["Bash(make)"]}, "hooks": hooks}).to_string(),
    );
    world.write("api/.biumind/settings.json", r#"{"permissions": {"allow": ["Bash(tox)"]}}"#);
    world.commit_all();
    world.ask("/trust add api", &[]);
    assert_eq!(verdicts(&world, "api", &["Bash(make)", "Bash(tox)"]), "ask allow");
    assert_has(
        &in_folder(&world, "api", &["-p", "Go."]).exits(0).stderr,
        &["skipped", ".claude/settings.json"],
    );
    assert!(!world.has("ran") && !world.has("api/ran"));
    in_folder(&world, "api", &["-p", "/trust here"]).exits(0);
    assert_eq!(verdicts(&world, "api", &["Bash(make)"]), "allow");
}

#[test]
fn claude_codes_rules_mean_what_they_mean_there() {
    let world = World::new().trusted();
    let deny =
        ["Read(/private/**)", "Read(//etc/hostname)", "Edit(*.lock)", "mcp__*", "NotebookEdit"];
    let allow = ["Read(**)", "Edit(/docs/**)", "Edit(*.md)", "Bash(echo 'unclosed"];
    let settings =
        json!({"permissions": {"deny": deny, "allow": allow}, "model": "opus", "statusLine": 7});
    world.write(".claude/settings.json", format!("\u{feff}{settings}\r\n"));
    world.write(".claude/settings.local.json", denying(&["Task(Explore)"]).to_string());
    let calls = [
        "Read(private/a)",
        "Read(/etc/hostname)",
        "Write(a/b.lock)",
        "mcp__x__y",
        "Read(/etc/hosts)",
        "Write(docs/a)",
        "Write(a/b.md)",
        "Write(/docs/a)",
    ];
    assert_eq!(verdicts(&world, "", &calls), "deny deny deny deny ask allow allow ask");
    let agents = [delegate("Explore", "Look."), delegate("Plan", "Plan.")];
    assert_eq!(world.outcomes(agents, &[]), "denied ok");
    assert_eq!(world.model.last().body["model"], MODEL);
    assert_lacks(&world.ask("Go.", &[]).stderr, "settings");
}

#[test]
fn the_users_claude_settings_give_rules_and_hooks_and_nothing_else() {
    let world = World::new().trusted();
    let settings = json!({
        "permissions": {"deny": ["Bash(curl:*)"], "defaultMode": "acceptEdits", "disableBypassPermissionsMode": "disable"},
        "model": "opus",
        "env": {"WORD": "heliotrope"},
        "hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "echo $WORD. >> ran"}]}]},
    });
    world.write(world.home.join(".claude/settings.json"), settings.to_string());
    let todos = call("TodoWrite", json!({"todos": []}));
    assert_eq!(
        world.outcomes([bash("curl --version"), create("a"), todos], &[]),
        "denied asked ok"
    );
    assert_eq!(world.read("ran"), ".\n");
    assert_has(
        &world.ask("Go.", &[]).stderr,
        &["cannot apply permissions.disableBypassPermissionsMode"],
    );
}

#[test]
fn claude_codes_project_settings_wait_for_trust_and_yield_to_bius() {
    let world = World::new();
    let settings = json!({"permissions": {"deny": ["Read(a)"], "defaultMode": "acceptEdits"}, "disableAllHooks": true});
    world.write(".claude/settings.json", settings.to_string());
    assert_eq!(verdicts(&world, "", &["Read(a)", "Write(b)"]), "deny ask");
    let world = world.trusted();
    assert_eq!(verdicts(&world, "", &["Write(b)"]), "allow");
    world.settings(json!({"permissions": {"defaultMode": "default"}}));
    assert_eq!(verdicts(&world, "", &["Write(b)"]), "ask");
    world.write(".claude/settings.json", "{\"permissions\": // no\n}");
    assert_has(&world.biu(&["-p", "Go."]).exits(1).stderr, &[".claude/settings.json, line 1"]);
}

#[test]
fn a_bare_name_holds_at_any_depth_but_not_for_the_folders_above_the_project() {
    let world = World::new();
    let rules = json!({"deny": ["Read(notes.txt)", "Read(project)", "Read(vault/)", "Read(*.{a,b})"], "ask": ["Read(*.csv)"], "allow": ["Edit(*.md)"]});
    world.settings(json!({"permissions": rules}));
    let calls = [
        "Read(a/b/notes.txt)",
        "Read(a/vault/b)",
        "Read(x/y.b)",
        "Read(a/b.csv)",
        "Read(c)",
        "Write(a.md)",
        "Write(a/b.md)",
    ];
    assert_eq!(verdicts(&world, "", &calls), "deny deny deny ask allow allow ask");
}

#[test]
fn what_can_match_nothing_is_named_at_the_start_with_the_right_spelling() {
    let world = World::new().with_servers(json!({"github": McpServer::start().stdio()}));
    world.write("private/a", "");
    for (settings, hint) in [
        (json!({"permission": {}}), "Did you mean permissions?"),
        (json!({"permissions": {"denied": []}}), "Did you mean permissions.deny?"),
        (json!({"deny": []}), "Did you mean permissions.deny?"),
        (json!({"sandbox": {"fs_read_deny": []}}), "Did you mean sandbox.fsReadDeny?"),
        (json!({"colour": 1}), "colour is ignored"),
        (denying(&["Raed(a)"]), "Did you mean Read?"),
        (denying(&["Shell(rm:*)"]), "Did you mean Bash?"),
        (denying(&["mcp__githbu__push"]), "Did you mean mcp__github?"),
        (denying(&["Agent(Explor)"]), "Did you mean Agent(Explore)?"),
        (denying(&["Memory(remove)"]), "takes no pattern"),
        (denying(&["Bash(git:* push)"]), "Did you mean Bash(git * push)?"),
        (denying(&["Bash(curl:*, wget:*)"]), "Write Bash(curl:*) and Bash(wget:*)"),
        (denying(&["Bash(git:push:*)"]), "Did you mean Bash(git push:*)?"),
        (denying(&["Bash(git push.*)"]), "Did you mean Bash(git push*)?"),
        (denying(&["Read(.env,.env.local)"]), "Write Read(.env) and Read(.env.local)"),
        (denying(&["Bash(command:rm*)"]), "Did you mean Bash(rm*)?"),
        (denying(&["Read(\"a\")"]), "Did you mean Read(a)?"),
        (denying(&["Read($HOME/a)"]), "Did you mean Read(${HOME}/a)?"),
        (denying(&["Read(${UNSET}/a)"]), "variable is not set"),
        (denying(&["Read(.*\\.csv)"]), "Did you mean Read(*.csv)?"),
        (denying(&["Read(/private/a)"]), "Did you mean Read(./private/a)?"),
    ] {
        world.settings(settings);
        assert_has(&world.ask("/cost", &[]).stderr, &["settings.json: ", hint]);
        assert_has(&world.biu(&["config", "validate"]).stdout, &[hint]);
    }
    assert_eq!(verdicts(&world, "", &["Read(private/a)"]), "deny");
    world.use_api(Api::Anthropic, "[permissions]\ndeny = ['Bash']");
    assert_has(&world.ask("/cost", &[]).stderr, &["config.toml: permissions.deny is ignored"]);
}

#[test]
fn a_projects_rules_hold_in_its_submodules_and_spare_folders_elsewhere() {
    let world = World::new();
    world.write(
        ".biumind/settings.json",
        denying(&["Read(notes.txt)", "Read(lib/)", "Agent(Explore)"]).to_string(),
    );
    world.commit_all();
    world.write("part/.git", "gitdir: ../.git/modules/part\n");
    let calls = ["Read(notes.txt)", "Read(/usr/lib/a)", "Agent(Explore)", "Agent(Plan)"];
    assert_eq!(verdicts(&world, "part", &calls), "deny ask deny allow");
}

#[cfg(not(native_linux))]
#[tokio::test]
async fn where_names_ignore_case_so_do_the_rules_that_forbid() {
    let world = World::new();
    let deny = ["Bash(touch:*)", "Edit(Makefile)", "Edit(./gen/**)", "Edit(./caf\u{e9}/*.rs)"];
    world.settings(json!({"permissions": {"allow": ["Edit(./docs/**)"], "deny": deny}}));
    let biu = Frontend::open(&world, None);
    for call in ["Bash(Touch x)", "Edit(a/makefile)", "Edit(GEN/a)", "Edit(CAFE\u{301}/a.RS)"] {
        assert_eq!(biu.explain(call).await.0, "deny", "{call}");
    }
    assert_eq!(biu.explain("Edit(DOCS/a)").await.0, "ask");
}
