//! Tests how plugins are read, installed and removed.

use std::path::Path;

use serde_json::json;

use super::*;
use crate::extensions::ExtensionCatalog;
use crate::extensions::scratch::Scratch;

const MANIFEST: &str = "project/.claude-plugin/plugin.json";

#[test]
fn a_manifest_is_checked() {
    let scratch = Scratch::new();
    scratch.write("project/more/a.md", "text");
    for (manifest, flaw) in [
        (r#"{"name": "kit", "author": "Ann", "commands": ["./more/a.md"], "other": 1}"#, ""),
        ("{", "not JSON"),
        ("[]", "no name"),
        (r#"{"name": "-kit"}"#, "is not 1 to 64"),
        (r#"{"name": "kit", "commandsPath": "gone"}"#, "does not exist"),
        (r#"{"name": "kit", "skillsPath": "../home"}"#, "leads out"),
        (r#"{"name": "kit", "hooks": "/hooks.json"}"#, "not relative"),
        (r#"{"name": "kit", "agents": "./more"}"#, ""),
        (&json!({"name": "kit", "description": "a".repeat(257)}).to_string(), ""),
    ] {
        scratch.write(MANIFEST, manifest);
        let failure = validate(Path::new("."), &scratch.env).failure.unwrap_or_default();
        assert!(failure.contains(flaw) && failure.is_empty() == flaw.is_empty(), "{failure}");
    }
}

#[test]
fn the_first_of_a_name_wins_unless_it_waits_for_trust() {
    let scratch = Scratch::new();
    scratch.write_all(&[
        ("project/.biumind/plugins/kit/commands/a.md", "text"),
        ("home/.claude/plugins/kit/commands/b.md", "text"),
        ("home/.claude/plugins/kit/.mcp.json", r#"{"notes": {"command": "notes"}}"#),
        ("home/.claude/plugins/cache/readme.md", "no plugin"),
    ]);
    let summary = |scope: SearchScope| {
        let catalog = ExtensionCatalog::load(&scope);
        let commands: String = catalog.commands.iter().map(|it| it.name.clone()).collect();
        (commands, catalog.plugin_servers().count(), catalog.notices.len())
    };
    assert_eq!(summary(scratch.trusted()), ("a".to_owned(), 0, 1));
    assert_eq!(summary(scratch.untrusted()), ("b".to_owned(), 1, 0));
    let disabled = SearchScope { disabled_plugins: &["kit".to_owned()], ..scratch.untrusted() };
    assert_eq!(summary(disabled), (String::new(), 0, 1));
}

#[test]
fn a_hook_finds_its_plugin_whatever_the_folder_is_called() {
    let (scratch, folder) = (Scratch::new(), r#"home/.biumind/plugins/it's "a" $kit"#);
    let command = r#"printf '%s\n' ${CLAUDE_PLUGIN_ROOT} "${BIU_PLUGIN_ROOT}" '${CLAUDE_PLUGIN_ROOT}'
        printenv CLAUDE_PLUGIN_ROOT"#;
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}});
    scratch.write(&format!("{folder}/hooks/hooks.json"), hooks.to_string());
    let manifest = r#"{"name": "kit", "hooks": "./hooks/hooks.json"}"#;
    scratch.write(&format!("{folder}/.claude-plugin/plugin.json"), manifest);
    let [hook] = &ExtensionCatalog::load(&scratch.trusted()).plugin_hooks()[..] else { panic!() };
    let command = hook.groups[0]["hooks"][0]["command"].as_str().unwrap();
    let variables = hook.plugin_variables.clone();
    let output =
        std::process::Command::new("sh").args(["-c", command]).envs(variables).output().unwrap();
    let expected = format!("{}\n", scratch.path(folder).display()).repeat(4);
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
}

#[tokio::test]
async fn a_failed_install_leaves_the_old_copy() {
    let scratch = Scratch::new();
    let (env, plugins_dir) = (&scratch.env, users_folder(&scratch.env));
    let text = || std::fs::read_to_string(plugins_dir.join("kit/commands/a.md")).unwrap();
    scratch.write_all(&[(MANIFEST, r#"{"name": "kit"}"#), ("project/real.md", "one")]);
    scratch.link("project/commands/a.md", "project/real.md");
    install(".", false, env).await.unwrap();
    scratch.write("project/real.md", "two");
    assert!(install(".", false, env).await.unwrap_err().contains("--force"));
    scratch.link("project/out", "home");
    assert!(install(".", true, env).await.unwrap_err().contains("leads out"));
    assert_eq!(text(), "one");
    std::fs::remove_file(scratch.path("project/out")).unwrap();
    install(".", true, env).await.unwrap();
    assert_eq!(text(), "two");

    assert!(uninstall("..", env).is_err());
    uninstall("kit", env).unwrap();
    scratch.link("home/.biumind/plugins/linked", "project");
    uninstall("kit", env).unwrap();
    assert!(scratch.path(MANIFEST).exists());
    assert_eq!(plugins_dir.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_repository_is_installed_under_its_name() {
    let scratch = Scratch::new();
    scratch.write("project/commands/a.md", "text");
    let url = format!("file://{}/", scratch.path("project").display());
    assert!(install(&url, false, &scratch.env).await.unwrap_err().contains("git failed"));
    for arguments in ["init", "add .", "commit -m start"] {
        scratch.git(arguments).await;
    }
    install(&url, false, &scratch.env).await.unwrap();
    let catalog = ExtensionCatalog::load(&scratch.trusted());
    assert!(catalog.command("project:a").is_some());
    assert!(!catalog.plugins[0].folder.join(".git").exists());
}
