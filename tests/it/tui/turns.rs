//! What a turn shows, and typing during one.

use serde_json::json;
use vt100::Color;

use super::*;
use crate::support::*;

#[test]
fn a_turn_shows_its_work_and_looks_the_same_when_it_is_resumed() {
    let world = World::new();
    world.write("a.txt", "old\n");
    world.model.script([
        say("A **plan**.").thinking("pondering").and("Read", json!({"file_path": "a.txt"})),
        call("TodoWrite", json!({"todos": [{"content": "Change it", "status": "in_progress"}]})),
        say("broken off").fault(Fault::Cut),
        bash(r"seq 99; printf 'half\r100\n'; mkdir d; touch d/new; false"),
        call("Edit", json!({"file_path": "a.txt", "old_string": "old", "new_string": "new"})),
        say("the-end").thinking("musing"),
    ]);
    let mut terminal = world.repl(&[BYPASS, "Go."]);
    terminal.settle_on("Changed a.txt, d/new");
    assert_eq!(
        [terminal.cell("- old").fgcolor(), terminal.cell("+ new").fgcolor()],
        [Color::Idx(1), Color::Idx(2)]
    );
    assert!(terminal.cell("musing").dim());
    assert_has(&terminal.screen(), &["/undo", "▸ Change it"]);
    let conversation = |history: String| {
        history[history.find("› Go.").unwrap()..history.find("/undo").unwrap()].to_owned()
    };
    let live = conversation(terminal.history());
    assert_has(
        &live,
        &[
            "pondering",
            "A plan.",
            "✓ Read a.txt  1 line",
            "broken off",
            "does not count",
            "trying again",
            "✗ Bash seq 99",
            "failed",
            "93 more lines",
            "│ 100",
            "✓ Edit a.txt  +1 −1",
        ],
    );
    terminal.press(&[CTRL_O]);
    terminal.wait("all of the output", |_| terminal.history().contains("\n49\n50\n51\n"));
    terminal.press(&[CTRL_D]);
    terminal.exit_code();
    assert_eq!(conversation(world.repl(&["--continue"]).history()), live);
}

#[test]
fn a_retry_counts_down_and_output_beyond_the_result_can_be_opened() {
    let world = World::new();
    let busy = Answer::new(503, "{}").header("retry-after", "2");
    world.model.script([busy.into(), bash("seq 20000")]);
    let mut terminal = world.repl(&[BYPASS, "Go."]);
    terminal.expect("Retrying in 2s");
    terminal.expect("Retrying in 1s");
    terminal.settle_on("done");
    terminal.press(&[CTRL_O]);
    terminal.wait("the middle", |_| terminal.written().contains("\n10000\r"));
}

#[test]
fn enter_steers_tab_waits_and_either_can_be_taken_back() {
    let world = World::new();
    world.model.script([bash(WAITS), say("first-answer"), say("second-answer")]);
    let mut terminal = world.repl(&[BYPASS, "Go."]);
    terminal.expect("│ started-2");
    terminal.press(&["afterwards", TAB, "right now", ENTER, "regretted", ENTER]);
    terminal.expect("  queued: afterwards\n  steers: right now\n  steers: regretted");
    terminal.press(&[UP]);
    terminal.expect("› regretted");
    world.write("../go", "");
    terminal.settle_on("second-answer");
    assert_has(
        &terminal.history(),
        &["› right now", "first-answer", "› afterwards", "second-answer", "› regretted"],
    );
    assert_lacks(&world.model.sent()[1].text, "afterwards");
    assert_lacks(&world.model.last().text, "regretted");
}

#[test]
fn an_interrupt_keeps_what_was_generated_and_returns_waiting_messages_to_the_draft() {
    for key in [ESC, CTRL_C] {
        let world = World::new();
        world.model.script([say("kept words").fault(Fault::Stall)]);
        let mut terminal = world.repl(&["Go."]);
        terminal.expect("kept words");
        terminal.press(&["first", ENTER, "second", TAB, "third"]);
        terminal.expect("queued: second");
        terminal.press(&[key]);
        terminal.settle_on("› first\n  second\n  third");
        terminal.expect("/continue carries that work on.");
        terminal.press(&[ENTER]);
        terminal.settle_on("done");
        assert_has(&world.model.last().text, &["kept words", "first\\nsecond\\nthird"]);
    }
}

#[test]
fn after_a_crash_nothing_seems_to_run_and_a_waiting_message_is_a_draft_once() {
    let world = World::new();
    world.model.script([bash("touch a")]);
    let mut terminal = world.repl(&["Go."]);
    terminal.expect("allow once");
    terminal.submit("unsent");
    terminal.expect("steers: unsent");
    drop(terminal);
    let mut terminal = world.repl(&["--continue"]);
    terminal.settle_on("› unsent");
    assert_lacks(&terminal.screen(), "allow once");
    terminal.press(&[ENTER]);
    terminal.settle_on("done\n\n› Ask anything");
    assert_has(&terminal.history(), &["Bash touch a  interrupted", "biu was stopped", "› unsent"]);
}

#[test]
fn nothing_from_a_model_a_command_or_a_file_name_reaches_the_terminal_as_a_sequence() {
    let world = World::new();
    let noise = "\x1b]2;title\x07\u{9b}2J&#27;[2J";
    world.write(format!("name{noise}"), "");
    let markdown =
        format!("{noise}\n```{noise}\n{noise}\n```\n| {noise} |\n|-|\n[a]({noise}) `{noise}`");
    world.model.script([
        say(&markdown).thinking(noise).and(noise, "{}"),
        call("TodoWrite", json!({"todos": [{"content": noise, "status": "in_progress"}]})),
        bash(&format!("echo '{noise}'; touch 'new{noise}'; sleep 0.2")),
        Reply::error(401, noise),
    ]);
    let mut terminal = world.repl(&[BYPASS, noise]);
    terminal.settle_on("401");
    terminal.press(&[CTRL_O, CTRL_O, "@name"]);
    terminal.expect(r"▸ name\u{1b}]2;title");
    for sequence in ["\x1b]2;title", "\u{9b}", "\x1b[2J"] {
        assert_lacks(&terminal.written(), sequence);
    }
}

#[test]
fn the_status_line_script_is_told_the_totals_and_keeps_its_last_good_text() {
    let mut world = World::new();
    let command =
        "tee -a ../inputs | grep -q '\"turns\":0' && printf '\\n \\033[1mfrom-the-script\\nmore'";
    world.settings(
        json!({"statusLine": {"type": "command", "command": command, "timeoutMs": 5000.0}}),
    );
    world.repl(&[]).expect("skipped statusLine");
    assert!(!world.has("../inputs"));

    world = world.trusted();
    let started = std::time::Instant::now();
    let mut terminal = world.repl(&[]);
    terminal.expect("from-the-script");
    world.model.script([say("done").prompt_tokens(249_400)]);
    terminal.submit("Go.");
    terminal.expect("$0.7487 · ctx 25% [███░░░░░░░]");
    wait_until("it has run again", || world.read("../inputs").contains("250000"));
    let inputs = world.read("../inputs");
    assert_has(&inputs, &[MODEL, r#""mode":"default","turns":1,"cost_usd":0.748"#]);
    let most = started.elapsed().as_secs() as usize / 2 + 1;
    assert!(inputs.lines().count() <= most && terminal.screen().contains("from-the-script"));
}

#[test]
fn ctrl_b_moves_a_command_to_the_background_and_its_end_is_shown() {
    let world = World::new();
    let command = "echo wait-$((6 * 7)); until [ -e go ]; do sleep 0.02; done";
    world.model.script([bash(command), say("the-end")]);
    let mut terminal = world.repl(&[BYPASS, "Go."]);
    terminal.expect("wait-42");
    terminal.send("\x02");
    terminal.settle_on("the-end");
    world.write("go", "");
    terminal.expect("done (exit code 0)");
    // A person is at the keyboard, so the cache must outlast their pauses.
    assert_eq!(world.model.last().body["system"][0]["cache_control"]["ttl"], "1h");
}
