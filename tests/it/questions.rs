//! `AskUserQuestion`.

use biu_events::{Delivery, Event, Op, RefusalKind, TurnEnd};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn question(text: &str, is_multiple: bool) -> Value {
    let options = json!([{"label": "Red", "description": "warm", "preview": "a rose"}, {"label": "Blue", "description": "cold"}]);
    json!({"question": text, "header": "Colour", "options": options, "multiSelect": is_multiple})
}

fn ask(questions: Value) -> Reply {
    call("AskUserQuestion", json!({"questions": questions}))
}

#[test]
fn it_is_offered_and_answered_only_where_a_person_is() {
    let world = World::new();
    world.ask("Hello.", &[ALLOW]);
    assert!(!world.model.last().tool_names().contains(&"AskUserQuestion"));

    let mut long_header = question("Which?", false);
    long_header["header"] = json!("thirteen long");
    world.model.script([
        ask(json!([question("One?", false), question("Many?", true)])),
        call("AskUserQuestion", question("Own?", false)),
        ask(json!([question("Cancelled?", false)])),
        ask(json!([question("Twice?", false), question("Twice?", false)])),
        ask(json!([long_header])),
        ask(json!([])),
    ]);
    let done = world
        .biu_with_input(
            &["--prompt=Ask.", "--permission-policy=stdin"],
            "2\n1, 2\nGreen, please\n\n",
        )
        .exits(0);
    assert_has(&done.stderr, &["One?", "1: Red  warm"]);
    let results = world.model.last().results();
    assert_eq!(
        [&results[0].0, &results[1].0],
        ["One? → Blue\nMany? → Red, Blue", "Own? → Green, please"]
    );
    assert!(results[2..].iter().all(|(_, is_error)| *is_error));
    assert_eq!(world.records("question_asked").len(), 3);
}

#[tokio::test]
async fn answers_must_fit_and_an_interrupt_closes_the_question() {
    let world = World::new();
    world.model.script([ask(json!([question("One?", false)]))]);
    let mut frontend = Frontend::with(&world, |options| options.answers_questions = true);
    frontend.submit("Ask.", Delivery::Steer).await;
    let prompt = frontend.until(|event| matches!(event, Event::QuestionAsked(_))).await.seq;
    let respond =
        |answers: Value| Op::Respond { prompt, answers: serde_json::from_value(answers).unwrap() };
    for unfit in [json!([]), json!([[]]), json!([["Red", "Blue"]])] {
        assert_eq!(frontend.handle.op(respond(unfit)).await.unwrap_err().kind, RefusalKind::Usage);
    }
    frontend.handle.op(Op::Interrupt).await.unwrap();
    assert_eq!(frontend.turn_end().await, TurnEnd::Interrupted);
    assert_eq!(
        frontend.handle.op(respond(json!([["Red"]]))).await.unwrap_err().kind,
        RefusalKind::Stale
    );
    assert_eq!(world.records("question_answered").len(), 1);
}
