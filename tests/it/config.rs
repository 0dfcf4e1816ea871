//! Finding a provider and a model.

use crate::support::*;

#[test]
fn a_key_alone_gives_the_medium_tier() {
    let mut world = World::without_provider();
    world.env.insert("ANTHROPIC_API_KEY", "the-key".into());
    world.env.insert("ANTHROPIC_BASE_URL", world.model.url().into());
    let done = world.ask("Hi.", &[]);
    assert_eq!(done.stderr, "[biu] mode=direct provider=anthropic model=claude-sonnet-5-6\n");
    let sent = world.model.last();
    assert_eq!(sent.body["output_config"]["effort"], "medium");
    assert_eq!(sent.headers["x-api-key"], "the-key");
    assert_lacks(&world.read(world.log()), "the-key");
}

#[test]
fn with_nothing_set_the_first_local_model_server_is_used() {
    let mut world = World::without_provider();
    let done = world.biu(&["-p", "Hi."]).exits(1);
    assert_has(&done.stderr, &["ANTHROPIC_API_KEY", "OPENAI_BASE_URL", "Ollama", "config.toml"]);
    assert!(world.logs().is_empty());

    let other_service = Server::start(|_| Answer::new(200, "<html>Welcome</html>"));
    world.env.insert("BIU_LOCAL_SERVERS", format!("{}, {}", other_service.url, world.model.url()));
    world.ask("Hi.", &[]);
    assert_eq!(
        (world.model.last().api, &world.model.last().body["model"]),
        (Api::Chat, &"first-listed".into())
    );
}

#[test]
fn a_relay_gets_the_anthropic_format_and_names_its_own_default() {
    let world = World::new();
    world.configure("[model-relay]\nvirtual_key = 'from-config'");
    for (args, token) in
        [(&["--mode", "byo_endpoint"][..], "from-config"), (&["--token", "flag"], "flag")]
    {
        world.ask("Hi.", &[&["--model-relay-url", world.model.url()], args].concat());
        let sent = world.model.last();
        assert_eq!((sent.api, &sent.body["model"]), (Api::Anthropic, &"relay-default".into()));
        assert_eq!(sent.headers["authorization"], format!("Bearer {token}"));
        assert_eq!(sent.headers["x-stream-format"], "anthropic");
    }
}

#[test]
fn the_flag_beats_the_conversations_model_which_beats_the_configs() {
    let world = World::new();
    for (args, model) in [
        (&[][..], MODEL),
        (&["--continue", "--model=mine"], "mine"),
        (&["--continue"], "mine"),
        (&[], MODEL),
    ] {
        world.ask("Hi.", args);
        assert_eq!(world.model.last().body["model"], model);
    }
}

#[test]
fn a_config_reads_the_same_with_a_bom_crlf_and_unknown_keys() {
    let mut world = World::without_provider();
    let config = format!(
        "\u{feff}# Mine\nlater = 1\n[providers.lab]\nendpoint = \"{}/\"\n[default]\nmodel = \"m\"\n\
         [models.m]\nmax_output = 77\ninput = 10000\noutput = 0\ncache_read = 0.0",
        world.model.url()
    );
    let file = world.write("elsewhere.toml", config.replace('\n', "\r\n"));
    world.env.insert("BIU_CONFIG", file.display().to_string());
    assert_eq!(world.ask("Hi.", &["--json"]).closing()["metadata"]["biu"]["costUsd"], 1.0);
    assert_eq!(world.model.last().body["max_tokens"], 77);
}

#[test]
fn a_broken_config_is_named_with_its_line_and_never_quoted() {
    let world = World::new();
    for (config, words) in [
        ("[providers.a]\n\napi_key = \"sk-secret", &["line 3"][..]),
        ("[default]\nmode = 'sideways'", &["line 2", "sideways", "direct"]),
        ("[providers.a]\napi = 'grpc'", &["line 2", "responses"]),
        ("[models.m]\ninput = -1", &["line 2", "price"]),
    ] {
        world.configure(config);
        let done = world.biu(&["-p", "Hi."]).exits(1);
        assert_has(&done.stderr, &[&["config.toml"], words].concat());
        assert_lacks(&done.stderr, "sk-secret");
    }
}
