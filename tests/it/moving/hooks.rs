//! Hooks that were written and tried with Claude Code.

use serde_json::{Value, json};

use crate::support::*;

fn with_hook(event: &str, matcher: &str, hook: Value) -> World {
    let world = World::new().trusted();
    world.write(
        ".claude/settings.json",
        json!({"hooks": {event: [{"matcher": matcher, "hooks": [hook]}]}}).to_string(),
    );
    world
}

fn running(command: &str) -> Value {
    json!({"type": "command", "command": command})
}

#[test]
fn edit_or_write_means_files() {
    let world = with_hook("PreToolUse", "Edit|Write", running("exit 2"));
    let todos = json!({"todos": [{"content": "plan", "status": "pending"}]});
    assert_eq!(errors(&world.act([call("TodoWrite", todos), create("a")])), [1]);
}

#[test]
fn plain_output_is_context_only_for_a_prompt_or_a_start() {
    for (event, is_sent) in
        [("SessionStart", true), ("UserPromptSubmit", true), ("PostToolUse", false)]
    {
        let world = with_hook(event, "", running("echo hook-words"));
        world.act([create("a")]);
        assert_eq!(world.model.last().text.contains("hook-words"), is_sent, "{event}");
    }
}

#[test]
fn an_async_hook_holds_nothing_up() {
    // If biu waited for the hook, the command that it waits for would never run.
    let command = "until [ -e go ]; do sleep 0.02; done; touch done";
    let world = with_hook(
        "PreToolUse",
        "Write",
        json!({"type": "command", "command": command, "async": true}),
    );
    let results = world.act([create("go"), bash("until [ -e done ]; do sleep 0.02; done")]);
    assert_eq!(errors(&results), [0; 0]);
}

#[test]
fn the_transcript_has_claude_codes_form_and_goes_with_the_session() {
    let copy = r#"path=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/'); echo "$path" > path; cp "$path" copy"#;
    let world = with_hook("Stop", "", running(copy));
    world.act([create("a"), say("the-answer")]);
    let lines: Vec<Value> =
        world.read("copy").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> =
        lines.iter().map(|line| line["message"]["role"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["user", "assistant", "user", "assistant"]);
    assert_eq!(lines[1]["message"]["content"][0]["name"], "Write");
    assert_eq!(lines[3]["message"]["content"][0]["text"], "the-answer");
    assert!(!world.has(world.read("path").trim()));
}

#[test]
fn a_start_hook_sets_variables_for_commands() {
    let world = with_hook(
        "SessionStart",
        "",
        running("echo 'export FISH=herring' >> \"$CLAUDE_ENV_FILE\""),
    );
    assert_has(&world.act([bash("echo $FISH")])[0].0, &["herring"]);
}

#[test]
fn a_permission_hook_can_approve_and_a_subagents_stop_hook_can_block() {
    let allow = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let world = with_hook("PermissionRequest", "Bash", running(&format!("echo '{allow}'")));
    assert_eq!(world.outcomes([bash("touch a"), create("b")], &[]), "ok asked");

    let world = with_hook(
        "SubagentStop",
        "",
        running("[ -e once ] || { touch once; echo look-again >&2; exit 2; }"),
    );
    world.act([call("Agent", json!({"prompt": "Look.", "description": "look"}))]);
    assert_has(&world.model.sent().iter().rev().nth(1).unwrap().text, &["look-again"]);
}

#[test]
fn a_loop_goes_on_while_files_change_and_its_command_knows_the_session() {
    let script = r#"grep -q "$(cat id)" && [ ! -e 11 ] && echo '{"decision": "block", "reason": "again"}'; true"#;
    let world = with_hook("Stop", "", running(script));
    let rounds = (0..12).flat_map(|round| [create(&round.to_string()), say("Done.")]);
    world.act(std::iter::once(bash("echo $CLAUDE_CODE_SESSION_ID > id")).chain(rounds));
    assert_eq!(world.read("id").trim(), world.session_id());
    assert!(world.has("11"));
}

#[test]
fn a_guard_knows_a_servers_tool_by_claude_codes_name() {
    let server = McpServer::start();
    let guard = running(r#"! grep -q '"tool_name":"mcp__My__Docs__echo"' || exit 2"#);
    let world = with_hook("PreToolUse", "mcp__My__Docs__echo", guard)
        .with_servers(json!({"My  Docs": server.stdio()}));
    assert_eq!(errors(&world.act([call("mcp__my_docs__echo", json!({}))])), [0]);
    assert!(server.received("tools/call").is_empty());
    assert_has(&world.model.last().results()[0].0, &["hook"]);
}

#[test]
fn a_prompt_hook_gets_a_command_as_it_was_typed() {
    let world = with_hook("UserPromptSubmit", "", running("cat > ../of-claude"));
    world.settings(json!({"hooks": {"UserPromptSubmit": [{"hooks": [running("cat > ../own")]}]}}));
    world.write(".claude/commands/fix.md", "Mend $ARGUMENTS");
    world.ask("/fix it", &[]).exits(0);
    assert_has(&world.read("../of-claude"), &[r#""prompt":"/fix it""#]);
    assert_has(&world.read("../own"), &[r#""prompt":"Mend it""#]);
}
