//! Logging in and out.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::relay::{Relay, access, file, logged_in, refresh, relayed, stored};
use crate::support::{Answer, World, assert_has, assert_lacks};

#[test]
fn a_login_proves_itself_with_pkce_and_is_kept_privately() {
    let (mut world, relay) = relayed();
    world.env.insert("BROWSER", "sh -c 'echo \"$0\" > opened'".to_owned());
    let login = relay.begin(&world, &[]);
    assert_eq!(world.wait_for_line("opened"), login.page.as_str());
    let asked = login.asked.clone();
    assert_eq!(
        ["response_type", "client_id", "code_challenge_method", "scope"].map(|key| &*asked[key]),
        ["code", "biu-cli", "S256", "openid profile"]
    );
    assert_has(&asked["redirect_uri"], &["http://localhost:", "/callback"]);
    assert_has(&login.visit("/favicon.ico"), &["404"]);
    assert_has(&login.visit(&format!("/callback?{}", login.consent())), &["200"]);
    assert_has(&login.finish().exits(0).stdout, &["Logged in to", relay.url(), "auth.json"]);

    assert_eq!(relay.forms("token")[0]["redirect_uri"], asked["redirect_uri"]);
    let kept = stored(&world);
    assert_eq!(kept["provider"], format!("{}/oauth/authorize", relay.url()));
    assert_eq!([&kept["access_token"], &kept["token_type"]], [&access(1), "Bearer"]);
    assert_eq!(file(&world).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for status in [world.biu(&["auth", "status"]).exits(0), world.ask("/login", &[])] {
        let expiry = kept["expires_at"].as_str().unwrap();
        assert_has(&status.stdout, &["Logged in.", "file", "****0001", "openid profile", expiry]);
        assert_lacks(&status.stdout, "0123456789");
    }
    assert!(!world.has(world.home.join(".biu/sessions")));
}

#[test]
fn a_failed_login_says_why_and_keeps_the_earlier_one() {
    let (world, relay) = logged_in();
    for (query, reason) in [
        ("code=c%2F1&state=another", "wrong state"),
        ("code=c%2F1", "wrong state"),
        ("error=access_denied&error_description=No%1B[2J&state=STATE", "access_denied: No [2J"),
        ("code=stale&state=STATE", "HTTP 400 (invalid_grant)"),
    ] {
        let login = relay.begin(&world, &[]);
        login.visit(&format!("/callback?{}", query.replace("STATE", &login.asked["state"])));
        assert_has(&login.finish().exits(1).stderr, &["biu: ", reason, "biu auth login"]);
        assert_eq!(stored(&world)["access_token"], access(1));
    }
    assert_eq!(relay.forms("token").len(), 2);
}

#[test]
fn a_manual_login_takes_the_pasted_address() {
    let (world, relay) = relayed();
    for (pasted, reason) in
        [("", "no address"), ("hello\n", "no address"), ("x?code=c%2F1&state=no\n", "wrong state")]
    {
        assert_has(&relay.begin(&world, &["--manual"]).paste(pasted).exits(1).stderr, &[reason]);
    }
    assert!(relay.forms("token").is_empty());
    for pasted in ["urn:ietf:wg:oauth:2.0:oob?QUERY\n", "\r\n 'example.test/done?QUERY#' \r\n"] {
        let login = relay.begin(&world, &["--manual"]);
        assert_eq!(login.asked["redirect_uri"], "urn:ietf:wg:oauth:2.0:oob");
        let pasted = pasted.replace("QUERY", &login.consent());
        login.paste(&pasted).exits(0);
    }
    assert_eq!(stored(&world)["access_token"], access(2));
}

#[test]
fn the_config_beats_the_variables_which_beat_the_relay() {
    let (mut world, relay) = relayed();
    let sign_on = Relay::of(&world);
    world.configure("[auth]\nclient_id = 'mine'\nscopes = ['a', 'b']");
    world.env.extend([
        ("BIU_OAUTH_CLIENT_ID", "theirs".to_owned()),
        ("BIU_OAUTH_MANUAL_REDIRECT", "https://example.test/done".to_owned()),
        ("BIU_OAUTH_TOKEN_URL", format!("{}/oauth/token", sign_on.url())),
    ]);
    let login = sign_on.begin(&world, &["--manual"]);
    assert_has(login.page.as_str(), &[relay.url(), "/oauth/authorize?", "mine", "a+b", "done"]);
    let consent = login.consent();
    login.paste(&consent).exits(0);
    assert_eq!(sign_on.forms("token")[0]["client_id"], "mine");
    assert!(relay.forms("token").is_empty());
}

#[test]
fn a_login_that_cannot_begin_names_the_setting() {
    let world = World::without_provider();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("auth.callback_port = {}", taken.local_addr().unwrap().port());
    let relay = format!("model-relay.endpoint = '{}'", world.model.url());
    for (config, key) in [
        (String::new(), "model-relay.endpoint"),
        (format!("{relay}\nauth.authorize_url = 'file:///page'"), "auth.authorize_url"),
        (format!("{relay}\nauth.token_url = 'http://example.test/token'"), "auth.token_url"),
        (format!("{relay}\n{port}"), "auth.callback_port"),
    ] {
        world.configure(&config);
        assert_has(&world.biu(&["auth", "login"]).exits(1).stderr, &["biu: ", key]);
    }
}

#[test]
fn ctrl_c_ends_the_wait() {
    let (world, relay) = relayed();
    for args in [&[][..], &["--manual"]] {
        let mut login = relay.begin(&world, args);
        let _still_open = login.child.stdin.take();
        kill_process(Pid::from_child(&login.child), Signal::INT).unwrap();
        login.finish().exits(130);
    }
}

#[test]
fn a_logout_revokes_where_the_login_was_made_and_deletes_even_if_that_fails() {
    let (world, relay) = logged_in();
    let other = Relay::of(&world);
    let done = world.biu(&["auth", "logout", "--model-relay-url", other.url()]).exits(0);
    assert_eq!((&*done.stderr, &relay.forms("revoke")[0]["token"]), ("", &refresh(1)));
    assert!(!file(&world).exists() && other.state().forms.is_empty());
    assert_has(&world.biu(&["auth", "logout"]).exits(0).stdout, &["Not logged in"]);

    relay.log_in(&world);
    relay.state().fault = Some(Answer::json(503, json!({"error": "down"})));
    assert_has(&world.biu(&["auth", "logout"]).exits(0).stderr, &["[biu] ", "not revoked", "503"]);
    assert!(!file(&world).exists());
}

#[test]
fn the_slash_command_deletes_without_revoking() {
    let (world, relay) = logged_in();
    assert_has(&world.biu(&["--prompt", "/logout now"]).exits(2).stderr, &["usage: /logout"]);
    assert_has(&world.ask("/logout", &[]).stdout, &["Logged out", "not revoked"]);
    assert!(!file(&world).exists() && relay.forms("revoke").is_empty());
    assert_has(&world.ask("/login", &[]).stdout, &["Not logged in", "biu auth login"]);
}
