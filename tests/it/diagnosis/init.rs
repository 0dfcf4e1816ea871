use serde_json::json;

use super::*;

#[test]
fn flags_answer_every_question_and_the_result_runs_a_turn() {
    let mut world = World::without_provider();
    world.env.insert("ANTHROPIC_BASE_URL", world.model.url().to_owned());
    world.write("Cargo.toml", "[package]\nname = 'app'\n");
    let flags = ["--mode", "direct", "--model", MODEL, "--api-key", SECRET];
    let done =
        world.biu(&[&["init", "--with-memory", "--with-settings"], &flags[..]].concat()).exits(0);
    assert_has(&done.stdout, &["Saved in", "BIUMIND.md", "settings.json", "✓ provider"]);
    assert_lacks(&done.stdout, SECRET);
    assert!(world.model.sent().is_empty() && world.logs().is_empty());
    assert_eq!(mode_of(&config_of(&world)), 0o600);
    assert_has(&world.read("BIUMIND.md"), &["cargo test"]);
    assert_lacks(&world.biu(&["config", "validate"]).exits(0).stdout, "warn");
    world.ask("Hello.", &[]);
    assert_eq!(world.model.last().headers["x-api-key"], SECRET);
}

#[test]
fn piped_answers_may_have_a_bom_and_crlf_and_a_wrong_one_saves_nothing() {
    let world = World::without_provider();
    assert_lacks(&world.biu_with_input(&["init"], &format!("{SECRET}\n")).exits(2).stderr, SECRET);
    assert_has(&world.biu_with_input(&["init"], "6\n").exits(1).stderr, &["nothing was saved"]);
    assert!(!config_of(&world).exists());
    let answers = format!("\u{feff}6\r\n{}\r\nthe-key\r\nother\r\n", world.model.url());
    world.biu_with_input(&["init"], &answers).exits(0);
    world.ask("Hello.", &[]);
    let sent = world.model.last();
    assert_eq!(
        (&sent.body["model"], &*sent.headers["authorization"]),
        (&json!("other"), "Bearer the-key")
    );
}

#[test]
fn overwriting_is_asked_and_keeps_every_earlier_file() {
    let world = World::without_provider();
    world.configure("[broken\n");
    world.write("BIUMIND.md", "mine");
    let settings = world.settings(json!({"model": "mine"}));
    let init = ["init", "--endpoint", world.model.url(), "--with-memory", "--with-settings"];
    assert_has(
        &world.biu_with_input(&init, "n\n").exits(0).stdout,
        &["Overwrite", "stays as it is"],
    );
    world.biu(&init).exits(1);
    assert_eq!(world.read(config_of(&world)), "[broken\n");

    world.biu_with_input(&init, "y\nfirst-key\n").exits(0);
    world.biu(&[&init[..], &["--yes"]].concat()).exits(0);
    let backup = |name| config_of(&world).with_added_extension(name);
    assert_eq!((world.read(backup("bak")), mode_of(&backup("bak"))), ("[broken\n".into(), 0o600));
    assert_has(&world.read(backup("bak.2")), &["first-key"]);
    assert_lacks(&world.read(config_of(&world)), "first-key");
    assert_eq!([world.read("BIUMIND.md"), world.read(settings)], ["mine", r#"{"model":"mine"}"#]);
}

#[test]
fn a_relay_goes_into_the_named_file_without_its_default_model() {
    let world = World::without_provider();
    let relay = ["--model-relay-url", world.model.url(), "--model-relay-token", "the-token"];
    let init = ["init", "--yes", "--config", "new/biu.toml", "--mode", "byo_endpoint"];
    assert_has(&world.biu(&[&init[..], &relay].concat()).exits(0).stdout, &["relay-default"]);
    assert_lacks(&world.read("new/biu.toml"), "relay-default");
    world.ask("Hello.", &["--config", "new/biu.toml"]);
    assert_eq!(world.model.last().headers["authorization"], "Bearer the-token");
}

#[test]
fn yes_takes_the_local_server_that_runs() {
    let mut world = World::without_provider();
    world.env.insert("BIU_LOCAL_SERVERS", world.model.url().to_owned());
    world.biu(&["init", "--yes"]).exits(0);
    world.env.insert("BIU_LOCAL_SERVERS", String::new());
    world.ask("Hello.", &[]);
    assert_eq!(world.model.last().body["model"], "first-listed");
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_written() {
    let world = World::without_provider();
    world.configure("# mine\n");
    for (flags, code, part) in [
        (&[][..], 2, "--api-key"),
        (&["--mode", "cloud", "--api-key", "k"], 2, "--model-relay-token"),
        (&["--mode", "direct", "--model-relay-token", "k"], 2, "--mode cloud"),
        (&["--mode", "cloud"], 2, "--model-relay-url"),
        (&["--endpoint", "ftp://me:hunter2@files"], 1, "http://"),
        (&["--endpoint", world.model.url(), "--api-key", "“key”"], 1, "typographic"),
    ] {
        let done = world.biu(&[&["init", "--yes"], flags].concat()).exits(code);
        assert_has(&done.stderr, &[part]);
        assert_lacks(&done.stderr, "hunter2");
    }
    assert_eq!(world.read(config_of(&world)), "# mine\n");
}

#[test]
fn a_refused_key_is_a_failure_and_a_server_that_is_away_is_not() {
    let (world, refusing) = (World::without_provider(), refusing_server());
    for (url, code) in [(refusing.url.clone(), 1), (mute_server(), 0)] {
        let done =
            world.biu(&["init", "--yes", "--endpoint", &url, "--api-key", SECRET]).exits(code);
        assert_has(&done.stdout, &["Saved in", "✗ provider", "Check"]);
        assert_lacks(&done.stdout, SECRET);
    }
}
