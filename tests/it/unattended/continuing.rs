use rustix::process::Signal;
use serde_json::json;

use super::*;

#[test]
fn after_a_crash_finished_work_is_kept_and_an_unfinished_subagent_goes_on() {
    for api in Api::ALL {
        let world = World::on(api);
        let both = say("Both.")
            .and("Agent", json!({"prompt": "SLOW"}))
            .and("Agent", json!({"prompt": "QUICK"}));
        world.model.script([bash("echo once >> count"), both]);
        world.model.script_for("QUICK", [say("quick-answer")]);
        world.model.script_for(
            "SLOW",
            [
                bash("echo first >> slow"),
                bash(&held("slow")),
                bash("echo second >> slow"),
                say("slow-answer"),
            ],
        );
        let running = world.start(&[ALLOW]);
        wait_for_hold(&world, "slow");
        wait_until("the quick one", || !world.all_records("agent_ended").is_empty());
        running.crash();

        world.model.script([say("All finished.")]);
        assert_eq!(world.go_on("/continue").exits(0).stdout, "All finished.\n");
        assert_eq!([world.read("count"), world.read("slow")], ["once\n", "first\nsecond\n"]);
        assert!(world.model.sent_for("QUICK").is_empty());
        let main = world.model.sent_for("Do it.");
        assert_eq!(main.len(), 1);
        assert_has(&main[0].text, &["quick-answer", "slow-answer"]);
        assert_lacks(&main[0].text, "/continue");

        assert_has(&world.go_on("/continue").exits(0).stdout, &["nothing to continue"]);
        world.go_on("/undo").exits(0);
        assert!(world.tree().is_empty(), "both parts are one turn");
    }
}

#[test]
fn it_goes_on_after_a_limit_an_interrupt_and_a_provider_that_has_failed() {
    let world = World::new();
    world.model.script([
        bash("echo 1 >> steps"),
        bash(&held("step")),
        Reply::error(401, "no"),
        bash("echo 2 >> steps"),
        say("Finished."),
    ]);
    let stopped = world.biu(&["-p", "Go.", ALLOW, "--max-turns=1"]).exits(4);
    assert_has(&stopped.stderr, &[&format!("--resume {} -p /continue", world.session_id())]);
    let running = world.start_with("/continue", &["-c", ALLOW]);
    wait_for_hold(&world, "step");
    running.signal(Signal::INT);
    running.finish().exits(130);
    world.go_on("/continue").exits(1);
    assert_eq!(world.go_on("/continue").exits(0).stdout, "Finished.\n");
    assert_eq!(world.read("steps"), "1\n2\n");
    assert_eq!(world.all_records("user_message").len(), 1);
}

#[test]
fn a_usage_limit_is_waited_for_only_as_long_as_the_flag_says() {
    let world = World::new();
    let limit = |seconds: u32| {
        Reply::from(Answer::json(
            429,
            json!({"error": {"type": "usage_limit_reached", "message": "x", "resets_in_seconds": seconds}}),
        ))
    };
    world.model.script([limit(7200)]);
    assert_has(&world.biu(&["-p", "Go."]).exits(1).stderr, &["7200 s", "--max-wait"]);

    world.model.script([limit(7200)]);
    let mut waiting = world.start(&["--max-wait=3h"]);
    assert_eq!(waiting.read_until("biu.retry")["value"]["retryInMs"], 7_200_000);
    waiting.crash();

    world.model.script([limit(1), say("Back.")]);
    assert_eq!(world.ask("Go.", &["--max-wait=1m"]).stdout, "Back.\n");
    world.model.script([limit(1), limit(1), say("Too late.")]);
    assert_lacks(
        &world.biu(&["-p", "Go.", "--max-wait=1s", "--no-log"]).exits(1).stderr,
        "/continue",
    );
    assert_has(&world.biu(&["-p", "Go.", "--max-wait=soon"]).exits(2).stderr, &["such as 6h"]);
}
