//! The scrollback, resizing, and the ways out.

use std::time::Duration;

use biu_events::{Refusal, Reply as Answered, Request, Seq, SessionHandle, Transport, Update};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use rustix::process::Signal;

use super::*;
use crate::support::*;

fn numbered_rows() -> Vec<String> {
    (0..150).map(|number| format!("row{number:03}")).collect()
}

fn rows_in(history: &str) -> Vec<&str> {
    history.lines().map(str::trim).filter(|line| line.starts_with("row")).collect()
}

fn after_shell_output(world: &World) -> std::process::Command {
    world.program("sh", &["-c", "echo earlier-output; exec \"$0\"", env!("CARGO_BIN_EXE_biu")])
}

#[test]
fn a_tall_reply_enters_the_scrollback_once_and_nothing_is_cleared_or_redrawn_when_idle() {
    let world = World::new();
    world.model.script([say(&format!("{} \nthe-end", numbered_rows().join(" \n")))]);
    let mut terminal = Terminal::start(after_shell_output(&world));
    terminal.expect("ctx 0% [░░░░░░░░░░]");
    terminal.submit("Count.");
    terminal.wait("the bill", |screen| {
        screen.contains("the-end") && screen.contains("$0.0008 · ctx 0% [░░░░░░░░░░] · ready")
    });
    let history = terminal.history();
    assert_has(&history, &["earlier-output", "[biu] mode=direct", "› Count."]);
    assert_eq!(rows_in(&history), numbered_rows());
    let written = terminal.written();
    for clearing in ["\x1b[2J", "\x1b[3J", "\x1b[?1049h", "\x1b[H"] {
        assert_lacks(&written, clearing);
    }
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(terminal.written(), written);
}

#[test]
fn no_size_breaks_the_box_a_list_or_the_draft() {
    let world = World::new();
    world.model.script([say("| 世界 | b |\n|-|-|\n| - x | y |\n\n> 1. 世界")
        .and("Bash", r#"{"command":"touch 世界"}"#)]);
    let mut terminal = world.repl(&[]);
    let sizes = [(9, 5), (4, 3), (3, 2), (200, 50), (12, 7), (80, 24)];
    for (keys, shown) in
        [("Go.\r", "allow once"), ("/c", "/compact"), ("\x03", "Interrupted"), ("\x12", "History")]
    {
        keys.split_inclusive('.').for_each(|part| terminal.press(&[part]));
        terminal.expect(shown);
        for (columns, rows) in sizes {
            terminal.resize(columns, rows);
            std::thread::sleep(Duration::from_millis(30));
        }
    }
    terminal.press(&[CTRL_C, CTRL_U, CTRL_D]);
    assert_eq!(terminal.exit_code(), 0);
}

/// Unlike the emulator, tmux wraps the live area anew when it narrows.
#[test]
fn in_tmux_each_finished_line_outlasts_every_resize_once() {
    let world = World::new();
    let tmux = |args: &[&str]| {
        Done::of(
            world.program("tmux", &[&["-u", "-f", "/dev/null", "-S", "../socket"], args].concat()),
        )
        .stdout
    };
    let history = || tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
    let reply = say(&numbered_rows().join("\n")).and("Bash", serde_json::json!({"command": WAITS}));
    world.model.script([reply, say("the-end")]);
    // The pane ends by itself, and the server with it, should this test fail.
    let program = ["timeout", "--foreground", "90", env!("CARGO_BIN_EXE_biu"), BYPASS, "Count."];
    tmux(&[&["new-session", "-d", "-x", "120", "-y", "40"], &program[..]].concat());
    wait_until("the command runs", || history().contains("started-2"));
    for (columns, rows) in [("50", "40"), ("30", "30"), ("140", "20"), ("5", "3"), ("90", "30")] {
        tmux(&["resize-window", "-x", columns, "-y", rows]);
        std::thread::sleep(Duration::from_millis(350));
        if columns == "140" {
            assert_eq!(history().matches("esc interrupts").count(), 1, "{}", history());
        }
    }
    world.write("../go", "");
    wait_until("the turn ends", || history().contains("the-end"));
    let history = history();
    tmux(&["send-keys", "C-d"]);
    assert_eq!(rows_in(&history), numbered_rows());
}

#[test]
fn every_way_out_restores_the_terminal_and_stops_the_commands() {
    let ways = [
        (Ok(CTRL_D), 0),
        (Err(Signal::INT), 130),
        (Err(Signal::TERM), 143),
        (Err(Signal::HUP), 129),
    ];
    for (way, code) in ways {
        let world = World::new();
        world.model.script([bash("echo $$ > pid; sleep 100")]);
        let mut terminal = world.repl(&[BYPASS, "Go."]);
        let pid = world.wait_for_line("pid");
        match way {
            Ok(key) => terminal.press(&[key]),
            Err(signal) => terminal.signal(signal),
        }
        assert_eq!(terminal.exit_code(), code);
        assert!(!is_running(&pid));
        terminal.expect(&format!("biu --resume {}", world.session_id()));
        assert_has(&terminal.screen(), &["interrupted", "Interrupted."]);
        assert_lacks(&terminal.screen(), "ctx");
    }
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_fg_brings_the_draft_back() {
    let world = World::new();
    let script = "set -m; \"$0\"; echo in-the-shell; read; fg";
    let mut terminal =
        Terminal::start(world.program("bash", &["-c", script, env!("CARGO_BIN_EXE_biu")]));
    terminal.expect("ctx ");
    terminal.press(&["kept", "\x1a"]);
    terminal.expect("in-the-shell");
    assert!(terminal.is_restored());
    terminal.press(&[ENTER]);
    terminal.expect("› kept");
    terminal.press(&[CTRL_C, CTRL_C]);
    assert_eq!(terminal.exit_code(), 0);
}

struct Panicking(SessionHandle);

impl Transport for Panicking {
    fn request(&self, request: Request) -> BoxFuture<'_, Result<Answered, Refusal>> {
        Box::pin(self.0.request(request))
    }

    fn follow(&self, _: Seq) -> BoxStream<'static, Update> {
        futures::stream::once(async { panic!("a planted fault") }).boxed()
    }
}

/// It runs itself again, in a terminal, where the interface then panics.
#[tokio::test]
async fn a_panic_restores_the_terminal_before_it_is_reported() {
    if std::env::var_os("PLANT_A_FAULT").is_some() {
        let session = biu_engine::open(
            biu_engine::Environment::of_this_process().unwrap(),
            &Default::default(),
        );
        let _ = biu_tui::Tui::new(".".into())
            .run(&SessionHandle::new(Panicking(session.unwrap())), None)
            .await;
        return;
    }
    let mut world = World::new();
    world.env.insert("PLANT_A_FAULT", "1".into());
    let tests = std::env::current_exe().unwrap();
    let mut terminal = Terminal::start(
        world.program(tests.to_str().unwrap(), &["a_panic_restores", "--nocapture"]),
    );
    assert_eq!(terminal.exit_code(), 101);
    assert_has(&terminal.written(), &["\x1b[?2004h", "\x1b[?2004l", "a planted fault\r\n"]);
}

#[test]
fn no_color_leaves_out_every_colour_and_a_theme_lasts() {
    let mut world = World::new();
    let code = || [say("```rust\nlet a = 1;\n```")];
    world.model.script(code());
    let mut terminal = world.repl(&[]);
    terminal.submit("/theme light");
    terminal.expect("The theme is light.");
    let terminal = world.repl(&["Go."]);
    terminal.settle_on("let a");
    assert_eq!(terminal.cell("let").fgcolor(), vt100::Color::Idx(90));

    world.env.insert("NO_COLOR", "1".into());
    world.model.script(code());
    let terminal = world.repl(&["Go.", "--permission-mode=plan"]);
    terminal.settle_on("let a");
    assert!(terminal.cell("❙❙ Plan").inverse());
    ["\x1b[38;", "\x1b[48;"].iter().for_each(|colour| assert_lacks(&terminal.written(), colour));
}

#[test]
fn on_a_terminal_the_demo_plays_in_the_interface() {
    let world = World::without_provider();
    let mut terminal = Terminal::start(world.command(&["demo"]));
    // Only the review shows the deleted file before the undo.
    terminal.expect("has no backup");
    assert_lacks(&terminal.written(), "brought back");
    assert_eq!(terminal.exit_code(), 0);
    assert_lacks(&terminal.written(), "Allow");
    assert_has(
        &terminal.history(),
        &["FAIL  3725", "✓ Edit duration.sh", "› /undo", "brought back  notes.txt", "Yes to both"],
    );
    assert_eq!(std::fs::read_dir(&world.home).unwrap().count(), 0);
}
