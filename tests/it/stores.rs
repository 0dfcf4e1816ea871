//! What a release has stored opens whole in this one. `fixtures/stores` has a home and a project for
//! each release, as that release's own binary left them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::*;

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/stores");
/// The fixtures are written here, so that they name no folder of the machine that wrote them.
const WRITTEN_IN: &str = "/tmp/stored";
const BEFORE: &str = "echo 'def area(r): return 3 * r * r' > area.py; echo 'my notes' > notes.txt
    mkdir old; echo 'echo hi' > old/run.sh";
const SETTINGS: &str = r#"{"permissions": {"deny": ["Bash(shred:*)"]}}"#;

/// A stored config names no address, so the server's comes from a variable.
fn world_with_own_config() -> World {
    let mut world = World::without_provider();
    world.env.insert("ANTHROPIC_BASE_URL", world.model.url().to_string());
    world
}

/// Adds the store of a release: `BIU=<its binary> cargo test --test it -- --ignored write_a_store`.
#[test]
#[ignore = "it writes a fixture"]
fn write_a_store() {
    let binary = std::env::var("BIU").expect("BIU names a binary");
    let mut world = world_with_own_config();
    world.home = Path::new(WRITTEN_IN).join("home");
    world.project = Path::new(WRITTEN_IN).join("project");
    world.env.insert("HOME", world.home.display().to_string());
    fs::create_dir(WRITTEN_IN).unwrap();
    fs::create_dir(&world.project).unwrap();
    world.write(world.home.join(".biumind/settings.json"), SETTINGS);
    world.sh(BEFORE);
    let run = |args: &[&str]| Done::of(world.program(&binary, args)).exits(0).stdout;
    run(&["init", "--yes", "--provider=anthropic", "--api-key=test-key", "--model", MODEL]);
    run(&["--prompt", "/remember The user prefers tabs."]);
    world.model.script([
        read("area.py"),
        call(
            "Edit",
            json!({"file_path": "area.py", "old_string": "3 *", "new_string": "3.14159 *"}),
        ),
        say("Pi is more exact now."),
    ]);
    run(&["--prompt", "Mend the area.", ALLOW]);
    world.model.script([
        bash("rm notes.txt; mv old bin; chmod +x bin/run.sh; ln -s bin/run.sh run"),
        say("It is tidy."),
    ]);
    run(&["--continue", "--prompt", "Tidy up.", ALLOW]);
    assert_has(&world.read("area.py"), &["3.14159"]);
    let store = format!("{STORES}/{}", run(&["version", "--short"]).trim());
    world.sh(&format!(
        "mkdir -p '{STORES}'; mkdir '{store}'; mv {WRITTEN_IN}/* '{store}'; rmdir {WRITTEN_IN}"
    ));
}

#[test]
fn the_store_of_each_release_is_listed_resumed_exported_and_undone() {
    let stores = fs::read_dir(STORES).unwrap().map(|store| store.unwrap().path());
    let mut stores: Vec<_> = stores.collect();
    stores.sort();
    assert!(stores[0].ends_with("0.1.0") && stores.len() >= 2, "{stores:?}");
    for store in stores {
        let world = moved_in(&store);
        assert_has(&world.sessions(&["list"]), &["Mend the area."]);
        assert_eq!(world.sessions(&["list"]).matches("Mend the area.").count(), 1);
        let said =
            ["Mend the area.", "3.14159", "Pi is more exact now.", "Tidy up.", "It is tidy."];
        assert_has(&world.sessions(&["export", &world.session_id()]), &said);
        assert_has(
            &world.biu(&["usage", "--since=all"]).exits(0).stdout,
            &[MODEL, "total", "$0.0"],
        );
        assert_has(&world.ask("/permissions explain Bash(shred a)", &[]).stdout, &["deny"]);

        world.go_on("/undo").exits(0);
        assert_eq!(world.read("notes.txt"), "my notes\n");
        let script = world.project.join("old/run.sh").metadata().unwrap();
        assert_eq!(script.permissions().mode() & 0o111, 0);
        assert!(!world.has("bin") && !world.has("run") && world.read("area.py").contains("3.14"));
        world.go_on("/undo").exits(0);
        assert_eq!(world.read("area.py"), "def area(r): return 3 * r * r\n");

        let resumed = world.go_on("Go on.").exits(0);
        assert_lacks(&resumed.stderr, "damaged");
        assert_has(&world.model.last().text, &[&said[..], &["Go on."]].concat());
        assert_has(&world.model.last().body["system"].to_string(), &["prefers tabs"]);
    }
}

/// Copies a store into a new world. Only the project's path is changed, in the logs and in the names
/// of the folders that stand for it.
fn moved_in(store: &Path) -> World {
    let world = world_with_own_config();
    let project = world.project.to_str().unwrap();
    let folder_name = |path: &str| path.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let written = format!("{WRITTEN_IN}/project");
    world.sh(&format!(
        "cp -RPp '{store}/home/.' ~; cp -RPp '{store}/project/.' .; chmod -R go= ~; chmod -R go=u,go-w .
        for folder in $(find ~ -depth -name '{old}'); do mv $folder ${{folder%/*}}/{new}; done",
        store = store.display(),
        old = folder_name(&written),
        new = folder_name(project),
    ));
    let mut logs = world.logs();
    // A checkout gives files the times that it likes, and `--continue` takes the last one written.
    logs.sort_by_key(|log| world.read(log).lines().next().unwrap().contains("\"parent\""));
    for log in logs {
        world.write(&log, world.read(&log).replace(&written, project));
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    world
}
