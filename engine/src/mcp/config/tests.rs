//! Tests of how server entries are read and combined.

use super::*;
use crate::mcp::State;

fn load(user: &str, json: &str, plugin: Value, is_trusted: bool) -> Configured {
    let project = tempfile::tempdir().unwrap();
    fs::write(project.path().join(PROJECT_JSON), json).unwrap();
    let variables = [("TOKEN", "s3cret-value"), ("EMPTY", "")];
    let env = Environment::new("/home/me".into(), project.path(), variables).unwrap();
    let user: toml::Table = toml::from_str(&format!("servers = [{user}]")).unwrap();
    let (variables, file) =
        (vec![("CLAUDE_PLUGIN_ROOT", "/plugin".into())], "/plugin/.mcp.json".into());
    let plugin = PluginServers { plugin: "p".into(), variables, file, servers: plugin };
    let user = user["servers"].as_array().unwrap();
    let trusted_folders = if is_trusted { vec![env.project().to_owned()] } else { Vec::new() };
    configured(
        &[],
        user,
        Path::new("config.toml"),
        &[plugin],
        &Settings { trusted_folders, ..Settings::default() },
        &env,
    )
}

fn program(server: &ServerConfig) -> &Program {
    let Target::Stdio(program) = &server.target else { panic!("{} is remote", server.name) };
    program
}

#[test]
fn the_first_name_or_command_line_wins() {
    let json = r#"{"mcpServers": {
        "a": {"command": "shadowed"}, "b": {"command": "one"}, "c": {"command": "two"}
    }}"#;
    let plugin = json!({"c": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}, "d": {"command": "two"}});
    let commands = |is_trusted| {
        let found = load(r#"{name = "a", command = "one"}"#, json, plugin.clone(), is_trusted);
        assert_eq!(found.awaiting_trust.is_empty(), is_trusted);
        found
            .servers
            .iter()
            .map(|it| format!("{} {}", it.name, program(it).command))
            .collect::<Vec<_>>()
    };
    assert_eq!(commands(true), ["a one", "c two", "p__c /plugin/run"]);
    assert_eq!(commands(false), ["a one", "p__c /plugin/run", "p__d two"]);
}

#[test]
fn variables_expand_and_stay_out_of_messages() {
    let user = r#"{name = "a", command = "x", args = ["${TOKEN}", "${EMPTY:-b}", "${NO}", 80]}"#;
    let server = &load(user, "{}", json!({}), true).servers[0];
    assert_eq!(program(server).args, ["s3cret-value", "b", "${NO}", "80"]);
    assert_eq!(server.warnings, ["the variable NO is not set"]);
    assert_eq!(server.secrets.hidden_in("bad key s3cret-value"), "bad key [hidden]");
}

#[test]
fn other_agents_spellings_are_read() {
    let json = json!({"mcpServers": {
        "a": {"type": "streamable-http", "url": "https://a.test", "env": null},
        "b": {"url": "https://b.test", "oauth": {"clientId": "id", "scopes": "x y"}},
    }});
    let found = load("", &format!("\u{feff}{json}"), json!({}), false);
    assert_eq!(found.notices, [""; 0]);
    let Target::Http(remote) = &found.servers[1].target else { panic!("b is local") };
    assert_eq!((remote.oauth.client_id.as_deref(), remote.oauth.scopes.len()), (Some("id"), 2));
    assert_eq!(found.servers[0].idle_state(), Some(State::Untrusted));
}

#[test]
fn a_bad_entry_is_named_without_its_values_and_skipped() {
    let user = r#"{command = "x"}, {name = "a", url = "https://a.test", headers = "Bearer abc"},
        {name = "b", transport = "sse"}, {name = "good", command = "x"}"#;
    let found = load(user, "{", json!({}), true);
    assert_eq!(found.servers.len(), 1);
    let expected =
        ["number 1 of config.toml: it has no name", "`headers` must be", "SSE", "line 1"];
    assert_eq!(found.notices.len(), expected.len());
    for (notice, expected) in found.notices.iter().zip(expected) {
        assert!(notice.contains(expected) && !notice.contains("abc"), "{notice}");
    }
}
