//! Goals and attempts in auto mode.

use super::*;

#[test]
fn a_check_is_confined_with_the_session() {
    let Some(world) = world_with_bubblewrap() else { return };
    world.ask("Go.", &[AUTO, "--until", "! echo x > ~/outside"]);
    assert!(!world.home.join("outside").exists());
}

#[test]
fn each_attempt_has_a_sandbox_of_its_own_and_cannot_reach_the_users_files() {
    let Some(world) = world_with_bubblewrap() else { return };
    let text = r#"set -e
        test ! -e /tmp/taken; touch /tmp/taken
        python3 -c 'import socket, time; s = socket.create_server(("127.0.0.1", 48123)); time.sleep(0.5)'
        if touch "$BIU_MAIN_CHECKOUT/escaped"; then exit 1; fi
        if grep -rq hunter2hunter2 "$BIU_MAIN_CHECKOUT" --include=.env; then exit 1; fi
        git -c user.name=a -c user.email=a commit -q --allow-empty -m x
        touch worked"#;
    let run = script(&world, "try.sh", text);
    world.commit_all();
    world.write(".env", "PASSWORD=hunter2hunter2\n");
    for model in ["a", "b"] {
        world.model.script_for(model, [run.clone()]);
    }
    let done = world.biu(&[
        "-p",
        "Go.",
        AUTO,
        "--models=a,b",
        "--deny=Read(./.env)",
        "--until=test -e worked",
    ]);
    assert_eq!(done.stdout.matches("passes").count(), 2, "{}", result(&world, 0));
    assert!(world.has("worked") && !world.has("escaped"));
}
