//! Editing what the model has drafted, before it is used.

use super::*;
use crate::support::*;

#[test]
fn a_commit_message_can_be_dropped_typed_into_or_rewritten_in_the_editor() {
    let mut world = World::new();
    world.commit_all();
    world.env.insert("EDITOR", "sh -c 'echo from the editor > \"$0\"'".to_owned());
    world.model.script([say("fix: dropped"), say("fix: kept\n\nBody"), say("fix: replaced")]);
    let history = || Done::of(world.program("git", &["log", "--format=%B"])).stdout;
    world.write("first", "1");
    let mut terminal = world.repl(&[]);
    let mut draft = |text: &str, keys: &[&str], result: &str| {
        terminal.submit("/commit");
        terminal.wait(text, |screen| screen.contains(text) && screen.contains("enter goes ahead"));
        std::thread::sleep(BOX_WAIT);
        for key in keys {
            terminal.press(&[key]);
            if *key == "\x07" {
                terminal.expect("from the editor");
            }
        }
        terminal.settle_on(result);
    };
    draft("fix: dropped", &[ESC], "Nothing was committed.");
    assert_eq!(history().trim(), "start");
    draft("fix: kept", &["!", UP, UP, "\x05", "?", ENTER], "first | 1");
    world.write("second", "1");
    draft("fix: replaced", &["\x07", ENTER], "second | 1");
    assert_eq!(history(), "from the editor\n\nfix: kept?\n\nBody!\n\nstart\n\n");
}
