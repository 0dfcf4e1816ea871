//! What each part must not know, as `docs/architecture.md` says.

mod imports;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use imports::Imports;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Each may import only those before it.
const LAYERS: [&str; 12] = [
    "system",
    "journal",
    "git",
    "workspace",
    "config",
    "permissions",
    "providers",
    "mcp",
    "extensions",
    "tools",
    "session",
    "app",
];
const FRONTENDS: [&str; 5] = ["acp", "bridge", "headless", "tui", "worker"];

fn dependencies(folder: &str) -> Vec<String> {
    let manifest = fs::read_to_string(format!("{ROOT}/{folder}/Cargo.toml")).unwrap();
    let tables = manifest
        .split("\n[")
        .filter(|table| table.contains("dependencies]") && !table.starts_with("dev-"));
    let lines = tables.flat_map(|table| table.lines().skip(1));
    let names: Vec<_> =
        lines.filter_map(|line| Some(line.split_once(['.', ' '])?.0.to_owned())).collect();
    assert!(names.contains(&"serde_json".to_owned()), "{folder}: {names:?}");
    names
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Outside comments and tests, and the modules `exempt`.
#[track_caller]
fn assert_never_says(folder: &str, exempt: &[&str], words: &[&str]) {
    let folder = Path::new(ROOT).join(folder);
    for file in sources(&folder)
        .into_iter()
        .filter(|file| !exempt.iter().any(|name| file.starts_with(folder.join(name))))
    {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
            assert!(!words.iter().any(|word| line.contains(word)), "{}: {line}", file.display());
        }
    }
}

#[test]
fn each_crate_knows_only_those_below_it() {
    let own = |folder: &str| {
        dependencies(folder).into_iter().filter(|name| name.starts_with("biu-")).collect::<Vec<_>>()
    };
    assert_eq!(own("events"), [""; 0]);
    assert_eq!(own("replay"), ["biu-events"]);
    assert_eq!(own("engine"), ["biu-events", "biu-replay"]);
    for frontend in FRONTENDS {
        assert!(
            !own(&format!("frontends/{frontend}")).contains(&"biu-engine".to_owned()),
            "{frontend}"
        );
    }
}

#[test]
fn the_folds_have_no_clock_files_network_terminal_or_runtime() {
    let effects = ["tokio", "futures", "reqwest", "crossterm", "ratatui", "rustix"];
    assert!(!dependencies("replay").iter().any(|name| effects.contains(&name.as_str())));
    let words = [
        "::now(",
        "std::fs",
        "std::net",
        "std::env",
        "std::process",
        "std::thread",
        "stdout()",
        "stderr()",
    ];
    assert_never_says("replay/src", &[], &words);
}

#[test]
fn the_engine_never_prints() {
    assert_never_says(
        "engine/src",
        &[],
        &["println!", "print!", "io::stdout", "io::stderr", "io::stdin"],
    );
}

#[test]
fn only_the_system_layer_differs_by_operating_system() {
    assert_never_says("engine/src", &["system"], &["target_os", "target_arch", "native_linux"]);
}

fn engine_imports() -> Imports {
    let imports = Imports::of(&Path::new(ROOT).join("engine/src"));
    let of_turn = &imports.by_file[Path::new("session/turn.rs")];
    assert!(of_turn.contains(Path::new("tools/toolbox.rs")), "re-exports are not followed");
    imports
}

#[test]
fn each_layer_of_the_engine_imports_only_those_below_it() {
    let height = |file: &Path| {
        let layer = LAYERS.iter().position(|layer| file.starts_with(layer));
        layer.unwrap_or_else(|| panic!("{} is in no layer", file.display()))
    };
    for (file, imported) in &engine_imports().by_file {
        for other in imported.iter().filter(|_| file != Path::new("lib.rs")) {
            assert!(
                height(other) <= height(file),
                "{} imports {}",
                file.display(),
                other.display()
            );
        }
    }
}

#[test]
fn no_cycle_of_imports_in_the_engine_crosses_a_folder() {
    let imports = engine_imports();
    for (file, imported) in &imports.by_file {
        for other in imported.iter().filter(|other| other.parent() != file.parent()) {
            let reached: BTreeSet<_> = imports.reached_from(other);
            assert!(
                !reached.contains(&**file),
                "{} imports {}, which leads back to it",
                file.display(),
                other.display()
            );
        }
    }
}
