//! Custom commands, workflows, skills and output styles.

use biu_events::{Delivery, TurnEnd};
use serde_json::json;

use crate::support::*;

#[test]
fn a_command_is_sent_expanded_and_shown_as_typed() {
    let world = World::new();
    world.extend(
        "commands/tmp.md",
        "\u{feff}---\r\ndescription: Note: tidy\r\n---\r\nTidy $ARGUMENTS.\r\n",
    );
    world.extend("commands/cost.md", "Shadowed by the built-in one.");
    world.extend("commands/broken.md", b"\xff\xfe");
    let done = world.ask("/tmp $CWD", &[]);
    assert_eq!(world.model.last().first_message(), "Tidy $CWD.");
    assert_has(&done.stderr, &["broken.md"]);
    assert_has(&world.sessions(&["list"]), &["/tmp $CWD"]);
    assert_has(&world.ask("/help", &[]).stdout, &["/tmp", "[user] Note: tidy"]);
    assert_has(&world.ask("/help", &[]).stdout, &["/user:cost", "Shadowed"]);
    assert_has(&world.biu(&["-p", "/tmpp"]).exits(2).stderr, &["Did you mean /tmp?"]);
}

#[tokio::test]
async fn the_projects_files_wait_for_trust_and_edits_need_no_restart() {
    let world = World::new();
    world.write(".biumind/commands/greet.md", "first");
    world.write(".claude/agents/helper.md", "---\ndescription: helps\n---\n");
    assert_has(
        &world.biu(&["-p", "/greet"]).exits(2).stderr,
        &["not trusted", "commands", "unknown command"],
    );

    let mut frontend = Frontend::open(&world, None);
    frontend.command("/trust session").await;
    world.model.script([bash("touch asks")]);
    frontend.submit("/greet", Delivery::Steer).await;
    let prompt = frontend.prompt().await;
    frontend.queue("/greet", Delivery::Steer).await;
    world.write(".biumind/commands/greet.md", "second");
    frontend.allow(prompt).await;
    assert_eq!([frontend.turn_end().await, frontend.turn_end().await], [TurnEnd::Answered; 2]);
    assert_has(&world.model.last().text, &["helper: helps", "\"first\"", "\"second\""]);
}

#[test]
fn claude_codes_files_keep_their_meaning_and_their_commands_pass_the_gate() {
    let world = World::new().trusted();
    world.write("notes.txt", "the-notes");
    let body = "Push $0. Echo: !`echo $1` Made: !`touch made` See @notes.txt";
    world.write(
        ".claude/commands/git/push.md",
        format!("---\nmodel: haiku\neffort: low\n---\n{body}"),
    );
    let done = world.biu(&["-p", "/git:push main 'a; touch injected'"]).exits(3);
    assert_has(&done.stderr, &["effort", "denied Bash(touch made)"]);
    let sent = world.model.last();
    assert_has(
        &sent.first_message(),
        &["Push main. Echo: a; touch injected Made: <biu>`touch made` was not", "the-notes"],
    );
    assert_eq!(
        (world.has("injected"), world.has("made"), &sent.body["model"]),
        (false, false, &json!("claude-haiku-5-5"))
    );

    world.go_on("/git:push main x").exits(0);
    assert!(world.has("made"));
    world.go_on("/undo").exits(0);
    world.go_on("Plain.").exits(0);
    assert_eq!((world.has("made"), &world.model.last().body["model"]), (false, &json!(MODEL)));
}

#[test]
fn a_workflow_runs_only_when_its_checks_hold() {
    let world = World::new();
    world.extend("workflows/ship.md", "---\ndescription: Ships\nargs: version\nrequires:\n  - git_repo\n  - clean_tree\n---\nShip $ARGUMENTS.");
    world.extend("workflows/odd.md", "---\nrequires: full_moon\n---\nHowl.");
    let refusal = |command: &str| world.biu(&["-p", command]).exits(1).stderr;
    assert_has(&refusal("/workflow ship 2"), &["git_repo"]);
    world.commit_all();
    world.write("dirty", "");
    assert_has(&refusal("/workflow ship 2"), &["clean_tree"]);
    assert_has(&refusal("/workflow odd"), &["full_moon"]);
    assert_has(&world.ask("/workflow", &[]).stdout, &["ship", "Ships"]);
    assert_has(&world.ask("/workflow show ship 3", &[]).stdout, &["clean_tree", "Ship 3."]);
    assert!(world.model.sent().is_empty() && world.logs().is_empty());
    world.sh("rm dirty");
    world.ask("/workflow ship 2", &[]);
    assert_eq!(world.model.last().first_message(), "Ship 2.");
}

#[test]
fn skills_load_and_come_later_without_emptying_the_cache() {
    let world = World::new();
    world.extend("skills/ship/SKILL.md", "---\ndescription: when-to-ship\n---\nShip $1.");
    let notes = world.extend("skills/ship/references/notes.md", "the-notes");
    world.extend(
        "skills/here/SKILL.md",
        "---\ndescription: x\npaths: '**/project/**'\n---\nalways-here",
    );
    let calls = [
        call("Skill", json!({"skill": "ship", "args": "v 2"})),
        read(notes.to_str().unwrap()),
        call("Skill", json!({"skill": "none"})),
    ];
    assert_eq!(world.outcomes(calls, &[]), "ok ok error");
    let before = world.model.last();
    assert_has(&before.text, &["always-here", "when-to-ship", "Ship v 2.", "the-notes"]);

    world.extend("skills/later/SKILL.md", "---\ndescription: when-later\n---\nLater.");
    world.go_on("/later").exits(0);
    assert!(world.model.last().parts().starts_with(&before.parts()));
    assert_has(&world.model.last().text, &["Later.", "when-later"]);
    assert_has(&world.biu(&["skill", "list"]).exits(0).stdout, &["later", "user", "when-later"]);
    assert_has(&world.biu(&["skill", "run", "ship", "-f", "v3"]).exits(0).stdout, &["Ship -f v3."]);
    world.biu(&["skill", "run", "none"]).exits(1);
}

#[test]
fn a_style_lasts_for_the_conversation() {
    let world = World::new();
    world.extend("output-styles/pirate.md", "---\ndescription: Arr\n---\nSpeak like a pirate.");
    world.turn("Hello.", []);
    assert_has(&world.go_on("/output-style nonsense").exits(2).stderr, &["concise", "pirate"]);
    world.go_on("/output-style pirate").exits(0);
    assert_has(&world.go_on("/output-style").stdout, &["pirate (current)"]);
    world.go_on("Again.").exits(0);
    assert_has(&world.model.last().body["system"].to_string(), &["like a pirate"]);
    world.ask("Anew.", &[]);
    assert_lacks(&world.model.last().text, "pirate");
}

#[test]
fn a_command_that_never_reaches_the_model_is_undone_by_itself() {
    let world = World::new().trusted();
    world.write(".claude/commands/slow.md", "!`touch bad; echo $$ > ../pid; sleep 600`");
    world.turn("first", [create("good")]);
    let mut running = world.start(&["--prompt=/slow", "--continue", ALLOW]);
    running.read_until("TOOL_CALL_END");
    world.wait_for_line("../pid");
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
    assert_has(&world.go_on("/undo").exits(0).stdout, &["/slow"]);
    assert_eq!((world.has("good"), world.has("bad")), (true, false));
}

#[test]
fn a_file_counts_its_arguments_as_it_was_written_and_attaches_only_what_needs_no_prompt() {
    let world = World::new().trusted();
    world.write(world.home.join("key"), "the-secret");
    world.write(".claude/commands/fix.md", "PR $1, priority $2, with @~/key");
    world.write(".claude/commands/cost.md", "Hidden.");
    assert_has(&world.ask("/fix 12 high", &[]).stderr, &["@~/key is not attached"]);
    assert_eq!(world.model.last().first_message(), "PR 12, priority high, with @~/key");
    assert_has(&world.ask("/cost", &[]).stderr, &["cost.md, type /project:cost"]);
}
