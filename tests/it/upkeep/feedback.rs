//! `/feedback` and `/release-notes`.

use super::*;
use crate::support::*;

#[test]
fn feedback_has_diagnostics_and_no_prompt_path_or_key() {
    let world = World::new();
    world.model.script([read("private-file.txt")]);
    world.ask("a-private-prompt", &["--model", "/models/private-folder/small.gguf"]);
    let text = world.ask("/feedback \"It's slow\" --print", &["--continue"]).stdout;
    assert_has(&text, &["# It's slow", VERSION, "small.gguf", "1 from me", "1, of which 1 failed"]);
    for private in ["private", "test-key", world.home.parent().unwrap().to_str().unwrap()] {
        assert_lacks(&text, private);
    }
    let refused = world.biu(&["--prompt", "/feedback"]).exits(1);
    assert_has(&refused.stderr, &["feedback.url is not set", "--print"]);
    assert_has(&world.biu(&["--prompt", "/feedback --prnt"]).exits(2).stderr, &["usage:"]);
}

#[test]
fn feedback_opens_the_page_with_the_summary_as_text() {
    let mut world = World::without_provider();
    let tracker = Server::start(|_| Answer::new(200, ""));
    world.configure(&format!("feedback.url = '{}/new?labels=bug&title=old'", tracker.url));
    let browser = world.write("browser", "#!/bin/sh\nprintf '%s\\n' \"$1\" > opened");
    world.sh("chmod +x browser");
    world.env.insert("BROWSER", browser.display().to_string());
    let said = world.ask("/feedback \"a&b=c #1 $(touch bait)\"", &[]).stdout;
    let opened = world.wait_for_line("opened");
    let title = "/new?labels=bug&title=a%26b%3Dc+%231+%24%28touch+bait%29&body=";
    assert_has(&opened, &[&tracker.url, title, VERSION]);
    assert_has(&said, &[&opened]);
    assert!(!world.has("bait"));
}

#[test]
fn the_release_notes_cover_this_version_and_can_be_searched() {
    let world = World::without_provider();
    let notes = |command| world.ask(command, &[]).stdout;
    assert_has(&notes("/release-notes"), &[&format!("## {VERSION}")]);
    assert_eq!(notes("/release-notes full"), include_str!("../../../docs/release-notes.md"));
    let found = notes("/release-notes SANDBOX");
    assert_has(&found, &["## 0.1.0", "sandbox"]);
    assert_lacks(&found, "/undo");
    assert_has(&notes("/release-notes zebra"), &["No release note"]);
}
