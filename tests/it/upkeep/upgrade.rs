//! `biu upgrade`, on copies of the binary.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use super::releases::{NEW_BINARY, Releases, archive, manifest};
use super::*;
use crate::support::*;

const BUILT: &str = env!("CARGO_BIN_EXE_biu");

/// Made by `cp`: a file that this process had open for writing might be too busy to run.
fn copy_to(world: &World, folder: &str) -> PathBuf {
    let folder = world.home.join(folder);
    fs::create_dir_all(&folder).unwrap();
    Done::of(world.program("cp", &[BUILT, folder.to_str().unwrap()])).exits(0);
    folder.join("biu")
}

fn command(world: &World, binary: &Path, args: &[&str]) -> Command {
    world.program(binary.to_str().unwrap(), args)
}

fn run(world: &World, binary: &Path, args: &[&str]) -> Done {
    Done::of(command(world, binary, args))
}

fn is_as_built(binary: &Path) -> bool {
    fs::read(binary).unwrap() == fs::read(BUILT).unwrap()
}

fn folder_of(binary: &Path) -> String {
    let entries = fs::read_dir(binary.parent().unwrap()).unwrap();
    let mut names: Vec<_> = entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn an_upgrade_replaces_the_binary_behind_a_link_and_keeps_the_old_one() {
    let world = World::new();
    let (_releases, binary) = (Releases::of(&world), copy_to(&world, "my bin"));
    world.write(binary.with_file_name(".biu-update-crashed"), "half");
    let link = world.home.join("link");
    std::os::unix::fs::symlink(&binary, &link).unwrap();
    let checked = run(&world, &link, &["upgrade", "check"]).exits(0);
    assert_has(&checked.stdout, &["9.10.0 is available", "`biu upgrade`"]);
    assert!(is_as_built(&binary));
    let done = run(&world, &link, &["update"]).exits(0);
    assert_has(&done.stdout, &["Updated", VERSION, "9.10.0", "biu.old"]);
    assert_eq!(run(&world, &link, &[]).stdout, "biu 9.10.0\n");
    assert_eq!(folder_of(&binary), "biu biu.old");
    assert!(is_as_built(&binary.with_extension("old")) && link.is_symlink());
    run(&world, &binary.with_extension("old"), &["--version"]).exits(0);
    assert!(world.logs().is_empty() && world.model.sent().is_empty());
}

#[test]
fn a_bad_release_leaves_the_binary_whole() {
    let world = World::new();
    let (releases, binary) = (Releases::of(&world), copy_to(&world, "bin"));
    let good = archive(&[("biu", NEW_BINARY)]);
    let matching = |archive: Vec<u8>| (manifest("9.10.0", &archive).to_string(), archive);
    let lacking = |field: &str| {
        let mut manifest = manifest("9.10.0", &good);
        manifest["assets"].as_array_mut().unwrap().iter_mut().for_each(|a| a[field] = json!(""));
        (manifest.to_string(), good.clone())
    };
    for ((manifest, archive), expected) in [
        ((manifest("9.10.0", b"other").to_string(), good.clone()), "checksum"),
        (lacking("sha256"), "no SHA-256 checksum"),
        (lacking("platform"), "no archive"),
        (lacking("url"), "no http or https URL"),
        (matching(b"not gzip at all".into()), "cannot unpack"),
        (matching(good[..good.len() / 2].into()), "cannot unpack"),
        (matching(archive(&[("biu.txt", "x")])), "no file named biu"),
        (matching(archive(&[("biu", "#!/bin/sh\necho no libc >&2; exit 9")])), "no libc"),
        (("<html>".into(), vec![]), "not a release manifest"),
        ((manifest("newest", &good).to_string(), vec![]), "not a version"),
        ((" ".repeat(2 << 20), vec![]), "larger than 1 MiB"),
    ] {
        releases.serve(manifest, archive);
        assert_has(&run(&world, &binary, &["upgrade"]).exits(1).stderr, &["biu: ", expected]);
        assert_eq!(folder_of(&binary), "biu", "{expected}");
    }
    for (path, expected) in [("/gone?key=the-secret", "404"), ("/loop", "redirects more")] {
        releases.point(&world, path);
        let done = run(&world, &binary, &["upgrade"]).exits(1);
        assert_has(&done.stderr, &[expected, "update.url"]);
        assert_lacks(&done.stderr, "the-secret");
    }
    assert!(is_as_built(&binary));
}

#[test]
fn nothing_but_a_newer_release_is_downloaded() {
    let world = World::new();
    let (releases, binary) = (Releases::of(&world), copy_to(&world, "bin"));
    for version in [VERSION, "0.0.9", "9.0.0-rc.1"] {
        releases.offer(version);
        assert_has(&run(&world, &binary, &["upgrade"]).exits(0).stdout, &["up to date"]);
    }
    assert_eq!(releases.times_asked("/files/download"), 0);
}

#[test]
fn two_at_once_replace_it_once() {
    let world = World::new();
    let (releases, binary) = (Releases::of(&world), copy_to(&world, "bin"));
    let turn = File::open(binary.parent().unwrap()).unwrap();
    turn.lock().unwrap();
    let waiting = [(); 2].map(|()| {
        let mut command = command(&world, &binary, &["upgrade"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_has(&line, &["waiting for another upgrade"]);
        child
    });
    turn.unlock().unwrap();
    let said = waiting.map(|child| Done::from(child.wait_with_output().unwrap()).exits(0).stdout);
    assert_eq!(said.iter().filter(|said| said.contains("updated already")).count(), 1, "{said:?}");
    assert_eq!((world.read(&binary), releases.times_asked("/archive")), (NEW_BINARY.into(), 1));
    assert!(is_as_built(&binary.with_extension("old")));
}

#[test]
fn a_second_upgrade_in_one_session_keeps_the_backup() {
    let world = World::new();
    let (_releases, binary) = (Releases::of(&world), copy_to(&world, "bin"));
    let mut terminal = Terminal::start(command(&world, &binary, &[]));
    terminal.expect("ctx ");
    terminal.submit("/upgrade run");
    terminal.expect("biu.old");
    terminal.submit("/upgrade run");
    terminal.expect("already");
    assert!(is_as_built(&binary.with_extension("old")));
}

#[test]
fn a_folder_that_takes_no_writing_leaves_the_binary_whole() {
    let world = World::new();
    let (_releases, binary) = (Releases::of(&world), copy_to(&world, "bin"));
    let fails = || {
        let done = run(&world, &binary, &["upgrade"]).exits(1);
        assert_has(&done.stderr, &["cannot write in", "owner", "is unchanged"]);
        assert!(is_as_built(&binary));
    };
    // No mode stops root.
    if world.home.metadata().unwrap().uid() != 0 {
        world.sh("chmod 555 ~/bin");
        fails();
        world.sh("chmod 755 ~/bin");
    }
    world.write(binary.with_extension("old").join("in-the-way"), "");
    fails();
    assert_eq!(folder_of(&binary), "biu biu.old");
}

#[test]
fn a_managed_install_is_left_to_its_manager() {
    let mut world = World::new();
    let (releases, mut binary) = (Releases::of(&world), copy_to(&world, "bin"));
    world.write("tools/brew", "#!/bin/sh\necho \"brew got $*\"");
    world.write("tools/snap", "#!/bin/sh\necho access denied >&2; exit 1");
    world.sh("chmod +x tools/*");
    world.env.insert("PATH", world.project.join("tools").display().to_string());
    world.write(world.home.join("opt/.crates.toml"), "[v1]\n\"biu 0.1.0 (path)\" = [\"biu\"]");
    for (folder, method, code, expected) in [
        ("Cellar/biu/0.1.0/bin", "brew", 0, "brew got upgrade biu"),
        ("snap/biu/7/bin", "snap", 1, "access denied"),
        (".cargo/bin", "cargo", 0, "cargo install --locked"),
        ("opt/bin", "cargo", 0, "cargo install --locked"),
    ] {
        let moved = world.write(world.home.join(folder).join("biu"), "");
        fs::rename(std::mem::replace(&mut binary, moved), &binary).unwrap();
        let shown = run(&world, &binary, &["--prompt", "/install"]).exits(0).stdout;
        assert_has(&shown, &[VERSION, "Commit", "Install method", method, "Update with", method]);
        assert_has(&run(&world, &binary, &["upgrade"]).exits(code).stdout, &[expected]);
        assert_eq!(folder_of(&binary), "biu");
    }
    assert!(is_as_built(&binary) && releases.times_asked("/latest") == 0);
}

#[test]
fn a_package_is_updated_from_the_release_by_its_own_manager() {
    let mut world = World::new();
    let releases = Releases::of(&world);
    world.write("tools/npm", "#!/bin/sh\nprintf '[%s]' \"$@\"");
    world.sh("chmod +x tools/npm");
    let mut binary = copy_to(&world, "bin");
    world.env.insert("PATH", world.project.join("tools").display().to_string());
    world.write(world.home.join("root/var/lib/dpkg/info/biu.list"), "/usr/bin/biu\n");
    let source = "git+https://me:secret@example.com/biu?branch=next#1a2b";
    world.write(
        world.home.join("opt/.crates.toml"),
        format!("\"biu 0.1.0 ({source})\" = [\"biu\"]"),
    );
    let package = archive(&[("package/bin/biu", NEW_BINARY)]);
    releases.serve(manifest("9.10.0", &package), package.clone());
    for (folder, method, expected) in [
        (
            "my homebrew/lib/node_modules/biu/bin",
            "npm",
            &["[install][--global][--prefix][", "my homebrew][", "update/biu-9.10.0.tgz]"][..],
        ),
        ("app/node_modules/biu/bin", "npm", &["run `npm install ", "update/biu-9.10.0.tgz`"]),
        ("root/usr/bin", "deb", &["run `sudo dpkg --install ", "update/biu-9.10.0.deb`"]),
        ("opt/bin", "cargo", &["--git ", "https://example.com/biu", "--branch next biu --root "]),
    ] {
        let moved = world.write(world.home.join(folder).join("biu"), "");
        fs::rename(std::mem::replace(&mut binary, moved), &binary).unwrap();
        let shown = run(&world, &binary, &["--prompt", "/install"]).exits(0).stdout;
        assert_has(&shown, &["Install method", method, "Update with"]);
        assert_has(&run(&world, &binary, &["upgrade"]).exits(0).stdout, expected);
        assert!(is_as_built(&binary));
    }
    for saved in ["biu-9.10.0.tgz", "biu-9.10.0.deb"] {
        assert_eq!(fs::read(world.home.join(".biu/update").join(saved)).unwrap(), package);
    }

    let moved = world.home.join("my homebrew/lib/node_modules/biu/bin/biu");
    fs::rename(binary, &moved).unwrap();
    releases.serve(manifest("9.10.0", &package), b"something else".to_vec());
    let refused = run(&world, &moved, &["upgrade"]).exits(1);
    assert_has(&refused.stderr, &["checksum"]);
    assert_lacks(&refused.stdout, "[install]");
}

#[test]
fn an_older_binary_is_refused_whatever_the_manifest_says() {
    let world = World::new();
    let releases = Releases::of(&world);
    let binary = copy_to(&world, "homebrew/bin");
    let older = archive(&[("biu", "#!/bin/sh\necho biu 0.1.0\n")]);
    releases.serve(manifest("9.10.0", &older), older);
    assert_has(&run(&world, &binary, &["upgrade"]).exits(1).stderr, &["0.1.0, which is older"]);
    assert!(is_as_built(&binary));
}

/// The fixture was signed by minisign itself.
#[test]
fn with_a_public_key_only_a_manifest_that_is_signed_with_it_counts() {
    let fixture = |name: &str| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/signed-release");
        fs::read_to_string(Path::new(folder).join(name)).unwrap()
    };
    let world = World::new();
    let releases = Releases::of(&world);
    let config = world.read(world.home.join(".biu/config.toml"));
    let with_key = |key: &str| {
        world.configure(&config.replace("[update]", &format!("[update]\npublic_key = {key:?}")));
        world.biu(&["upgrade", "check"])
    };
    let key = fixture("minisign.pub");
    releases.serve(fixture("latest.json"), Vec::new());
    assert_has(&with_key(&key).exits(1).stderr, &["not signed with update.public_key", "404"]);
    releases.sign("<html>");
    assert_has(&with_key(&key).exits(1).stderr, &["not a minisign signature"]);
    releases.sign(&fixture("latest.json.minisig"));
    assert_has(
        &with_key(&fixture("another.pub")).exits(1).stderr,
        &["not signed", "different key"],
    );
    for bad in ["RWnonsense", ""] {
        assert_has(&with_key(bad).exits(1).stderr, &["not a minisign public key"]);
    }
    world.configure(&config.replace("[update]", "[update]\npublic-key = 'RW'"));
    assert_has(&world.biu(&["upgrade", "check"]).exits(1).stderr, &["meant as public_key"]);
    assert_lacks(&world.ask("/upgrade", &[]).stdout, "9.10.0");
    for written in [&key, key.lines().nth(1).unwrap()] {
        assert_has(&with_key(written).exits(0).stdout, &["9.10.0 is available"]);
    }

    releases.offer("9.11.0");
    let binary = copy_to(&world, "bin");
    assert_has(&run(&world, &binary, &["upgrade"]).exits(1).stderr, &["not signed"]);
    assert!(is_as_built(&binary) && releases.times_asked("/archive") == 0);
}

#[test]
fn without_a_url_the_key_is_named_and_no_provider_is_needed() {
    let world = World::without_provider();
    assert_has(&world.ask("/upgrade", &[]).stdout, &["Install method", "update.url"]);
    assert_has(&world.biu(&["upgrade", "check"]).exits(1).stderr, &["update.url is not set"]);
    assert_has(&world.biu(&["upgrade", "skip"]).exits(1).stderr, &["upgrade check"]);
    assert_has(&world.biu(&["upgrade", "skip", "soon"]).exits(2).stderr, &["not a version"]);
    assert_has(&world.biu(&["--prompt", "/upgrade now"]).exits(2).stderr, &["usage: /upgrade"]);
    world.configure("update.url = 'releases.json'");
    assert_has(&world.biu(&["upgrade", "check"]).exits(1).stderr, &["update.url is not an http"]);
}
