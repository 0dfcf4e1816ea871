//! What a job may ask for, and what its user can say while it runs.

use serde_json::{Value, json};

use super::{job, register, set_up};
use crate::support::*;

fn failures(frames: &[Value]) -> Vec<bool> {
    let results = frames.iter().filter(|frame| frame["type"] == "tool_use_summary");
    results.map(|result| result["is_error"] == true).collect()
}

#[test]
fn a_job_has_its_history_model_and_folder_and_is_never_a_command() {
    let (world, scheduler) = set_up();
    world.write("sub/file", "in-the-subfolder");
    world.model.script([read("file")]);
    let _daemon = register(&world, &[]);
    let history = json!([{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Noted."}]);
    let fields = json!({"prompt": "/cost", "history": history, "model": "claude-haiku-4-5", "workdir": world.project.join("sub"), "user_bearer": "users-secret"});
    scheduler.run("a", job(fields));
    assert_has(
        &world.model.last().text,
        &["claude-haiku-4-5", "Earlier.", "Noted.", "/cost", "in-the-subfolder"],
    );
    assert_lacks(
        &format!("{}{:?}", world.read(world.log()), world.model.last().headers),
        "users-secret",
    );
}

#[test]
fn a_job_that_cannot_run_gets_one_error_and_an_unreadable_one_goes_back() {
    let (world, scheduler) = set_up();
    world.sh("ln -s ~ home");
    let _daemon = register(&world, &[]);
    for (session, fields, reason) in [
        ("a", json!({"workdir": world.home}), "outside the allowed roots"),
        ("b", json!({"workdir": world.project.join("home")}), "outside the allowed roots"),
        ("c", json!({"backend": "other"}), "no backend"),
        ("d", json!({"prompt": " "}), "no prompt"),
    ] {
        let [result] = &scheduler.run(session, job(fields))[..] else { panic!("{reason}") };
        assert_has(&result.to_string(), &["error_during_execution", reason]);
    }
    scheduler.send("work", "e", job(json!({"prompt": 1})));
    scheduler.send("work", "../f", job(json!({})));
    scheduler
        .wait("each verdict", |state| state.verdicts == ["ack", "ack", "ack", "ack", "nak", "nak"]);
    assert!(world.model.sent().is_empty());
}

#[test]
fn a_job_can_lower_the_ceiling_and_never_raise_it() {
    for (flag, fields, expected) in [
        (None, json!({"tool_policy": "full"}), [false, true]),
        (Some("--tool-policy=full"), json!({}), [false, false]),
        (Some("--tool-policy=full"), json!({"tool_policy": "readonly"}), [true, true]),
        (Some("--tool-policy=full"), json!({"tool_policy": "novel"}), [false, true]),
        (Some("--tool-policy=full"), json!({"runtime_env_mode": "cloud"}), [false, true]),
    ] {
        let (world, scheduler) = set_up();
        world.settings(json!({"permissions": {"allow": ["Bash", "Write"]}}));
        world.model.script([create("made"), bash("touch ran")]);
        let _daemon = register(&world, flag.as_slice());
        assert_eq!(failures(&scheduler.run("a", job(fields.clone()))), expected, "{fields}");
    }
}

#[test]
fn the_remote_user_answers_changes_the_mode_and_cancels() {
    let (world, scheduler) = set_up();
    world.model.script([create("asked"), create("unasked"), say("Half").fault(Fault::Stall)]);
    let _daemon = register(&world, &[]);
    scheduler.send("work", "a", job(json!({})));
    let prompt = scheduler.frames_with("a", "control_request").pop().unwrap();
    scheduler.send("control", "a", json!({"type": "novel"}));
    scheduler.send("control", "b", json!({"type": "cancel_session"}));
    for mode in ["bypassPermissions", "acceptEdits"] {
        scheduler.send(
            "control",
            "a",
            json!({"type": "set_permission_mode", "request_id": "m", "mode": mode}),
        );
    }
    let answer = json!({"type": "permission_response", "request_id": prompt["request_id"], "subtype": "success", "response": {"behavior": "allow"}});
    scheduler.send("control", "a", answer);
    let frames = scheduler.frames_with("a", "streamlined_text");
    assert_has(&json!(frames).to_string(), &[r#"{"mode":"default"}"#, r#"{"mode":"acceptEdits"}"#]);
    assert!(world.has("asked") && world.has("unasked"));
    scheduler.send("control", "a", json!({"type": "cancel_session"}));
    assert_eq!(scheduler.frames_with("a", "result").pop().unwrap()["stop_reason"], "interrupted");
    assert_eq!(scheduler.run("b", job(json!({})))[0]["stop_reason"], "interrupted");
    assert_eq!(world.model.sent().len(), 3);
}

#[test]
fn silence_denies() {
    let (world, scheduler) = set_up();
    world.model.script([create("made")]);
    let _daemon = register(&world, &["--permission-timeout=0.05"]);
    assert_eq!(
        (failures(&scheduler.run("a", job(json!({})))), world.has("made")),
        (vec![true], false)
    );
}

#[test]
fn a_job_uses_its_users_own_key_or_else_the_relay_with_their_token() {
    let (mut world, scheduler) = set_up();
    let model = world.model.url().to_owned();
    world.configure(&format!("[default]\nmode = 'cloud'\nmodel = '{MODEL}'\n[model-relay]\nendpoint = '{model}'\nvirtual_key = 'own-key'"));
    let identity =
        Server::start(move |asked| match (&*asked.path, &*asked.headers["authorization"]) {
            ("/v1/identity/me/api-keys/known/credentials", "Bearer users-secret") => Answer::json(
                200,
                json!({"api_key": "users-key", "base_url": model, "protocol": "anthropic"}),
            ),
            _ => Answer::new(404, ""),
        });
    world.env.insert("BIUMIND_IDENTITY_URL", identity.url.clone());
    let _daemon = register(&world, &[]);
    for (record, header, value) in
        [("known", "x-api-key", "users-key"), ("other", "authorization", "Bearer users-secret")]
    {
        scheduler.run(
            record,
            job(json!({"user_bearer": "users-secret", "client_side_record_id": record})),
        );
        assert_eq!(world.model.last().headers[header], value);
        assert_lacks(&world.read(world.log()), "users-");
    }
}
