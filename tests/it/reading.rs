//! Read, Glob and Grep.

use std::fs;
use std::time::{Duration, SystemTime};

use image::{Rgb, RgbImage};
use serde_json::json;

use crate::support::*;

#[test]
fn a_partial_view_says_how_much_remains() {
    let world = World::new();
    world.sh("seq 2500 > long; : > empty");
    let part = |offset| call("Read", json!({"file_path": "long", "offset": offset, "limit": 1}));
    let results = world.act([read("long"), part(2499), part(2501), read("empty")]);
    assert!(results[0].0.ends_with("  2000\t2000\n[500 more lines; go on with offset 2001.]\n"));
    assert_has(&results[1].0, &["  2499\t2499\n[1 more"]);
    assert_has(&results[2].0, &["the last is 2500"]);
    assert_eq!(results[3], ("[The file is empty.]".into(), false));
}

#[test]
fn what_is_not_a_text_file_gets_a_short_answer() {
    let world = World::new();
    world.sh("mkfifo pipe");
    world.write("binary", b"\x7fELF\0\0");
    world.write("one-line", "é".repeat(6 << 20));
    let results = world.act(["pipe", "/dev/zero", "binary", ".", "missing", "one-line"].map(read));
    let reasons = [
        "not a regular file",
        "not a regular file",
        "binary",
        "folder",
        "No such file",
        "past the 8 MiB",
    ];
    for ((text, _), reason) in results.iter().zip(reasons) {
        assert_has(text, &[reason]);
        assert!(text.len() < 3000);
    }
}

#[test]
fn an_image_reaches_each_api_shrunk_and_is_stored_once() {
    for (api, mark) in Api::ALL.into_iter().zip([
        "\"data\":\"iVBOR",
        "\"url\":\"data:image/png;base64,",
        "\"input_image\"",
    ]) {
        let world = World::on(api);
        RgbImage::from_pixel(4000, 10, Rgb([9, 9, 9]))
            .save(world.project.join("wide.png"))
            .unwrap();
        world.write("broken.png", &fs::read(world.project.join("wide.png")).unwrap()[..60]);
        let results = world.act([
            read("wide.png").and("Read", json!({"file_path": "broken.png"})),
            read("wide.png"),
        ]);
        assert_has(&results[1].0, &["cannot be used"]);
        assert_eq!(world.model.last().text.matches(mark).count(), 2);

        let folders: Vec<_> =
            fs::read_dir(world.home.join(".biu/blobs")).unwrap().flatten().collect();
        let blobs: Vec<_> = folders
            .iter()
            .flat_map(|folder| fs::read_dir(folder.path()).unwrap())
            .flatten()
            .collect();
        assert_eq!(blobs.len(), 1);
        assert_eq!(
            image::load_from_memory(&fs::read(blobs[0].path()).unwrap()).unwrap().width(),
            2000
        );
        assert_lacks(&world.read(world.log()), "iVBOR");
    }
}

#[test]
fn an_image_that_the_provider_refuses_is_named_and_left_out_for_that_model() {
    let world = World::new();
    for (name, side) in [("accepted.png", 90), ("refused.png", 9)] {
        RgbImage::new(side, side).save(world.project.join(name)).unwrap();
    }
    world.model.script([
        read("accepted.png"),
        read("refused.png"),
        Reply::error(400, "Could not process image"),
    ]);
    assert_has(&world.ask("Look.", &[]).stderr, &["without the image", "Could not process image"]);
    world.ask("More.", &["--continue"]);
    assert_has(&world.model.last().text, &["90×90", "base64", "9×9", "left out"]);
    assert_eq!(world.model.last().text.matches("base64").count(), 1);
    world.ask("More.", &["--continue", "--model", "sharper"]);
    assert_eq!(world.model.last().text.matches("base64").count(), 2);
}

#[test]
fn glob_lists_the_newest_first_and_skips_other_peoples_code() {
    let world = World::new();
    let names = [
        "src/deep/new.rs",
        ".hidden/mid.rs",
        "old.rs",
        "node_modules/x/a.rs",
        "vendor/a.rs",
        ".git/a.rs",
    ];
    for (name, age) in names.into_iter().zip(1..) {
        let file = fs::File::open(world.write(name, "")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age * 100)).unwrap();
    }
    let absolute = format!("{}/src/**/*.{{rs,c}}", world.project.display());
    let patterns = ["**/*.rs", "*.rs", &absolute, "absent/*", "[z"];
    let results = world.act(patterns.map(|pattern| call("Glob", json!({"pattern": pattern}))));
    let listed = |n: usize| results[n].0.replace(&format!("{}/", world.project.display()), "@");
    assert_eq!(
        [0, 1, 2, 3].map(listed),
        [
            "@src/deep/new.rs\n@.hidden/mid.rs\n@old.rs",
            "@old.rs",
            "@src/deep/new.rs",
            "No files match."
        ]
    );
    assert!(results[4].1);
}

#[test]
fn grep_honours_gitignore_and_reads_windows_files() {
    let world = World::new();
    world.write(".gitignore", "built/\n");
    for name in ["built/a.rs", ".config/b.toml", "src/c.rs", ".git/d"] {
        world.write(name, "\u{feff}first\r\nneedle\r\n");
    }
    world.write("binary", "needle\n\0");
    let results = world.act(
        [
            json!({"pattern": "^needle$"}),
            json!({"pattern": "^first", "include": "*.rs"}),
            json!({"pattern": "needle", "path": "built/a.rs"}),
            json!({"pattern": "absent"}),
            json!({"pattern": "("}),
        ]
        .map(|input| call("Grep", input)),
    );
    let rows = [
        ".config/b.toml:2:needle\nsrc/c.rs:2:needle",
        "src/c.rs:1:first",
        "built/a.rs:2:needle",
        "No matches.",
    ];
    assert_eq!(results[..4], rows.map(|text| (text.to_owned(), false)));
    assert!(results[4].1);
}

#[test]
fn both_searches_announce_a_cut() {
    let world = World::new();
    for n in 0..1001 {
        world.write(n.to_string(), "x");
    }
    for (text, _) in
        world.act([call("Glob", json!({"pattern": "*"})), call("Grep", json!({"pattern": "x"}))])
    {
        assert_eq!(text.lines().count(), 1001);
        assert_has(text.lines().last().unwrap(), &["Only the", "1000"]);
    }
}

#[test]
fn an_ignore_file_above_the_project_hides_nothing() {
    let world = World::new();
    world.write("../.gitignore", "*\n");
    world.write("a.txt", "needle");
    let grep = || call("Grep", json!({"pattern": "needle"}));
    let results = world.act([grep(), bash("git init -q"), grep()]);
    assert_eq!([&results[0].0, &results[2].0], ["a.txt:1:needle"; 2]);
}

#[test]
fn numbers_are_understood_as_small_models_write_them() {
    let world = World::new();
    world.write("7", "a\nb\nc\n");
    let results = world.act([call("Read", json!({"file_path": "7", "offset": "2", "limit": 1.0}))]);
    assert_has(&results[0].0, &["     2\tb\n[1 more"]);
}
