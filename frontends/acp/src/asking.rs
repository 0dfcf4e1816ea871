//! Prompts and questions as requests to the client.

use agent_client_protocol_schema::v1 as acp;
use biu_events::{Answer, Inquiry, JsonObject, Op, PermissionPrompt, Question, Seq};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::rpc::Client;

/// It ends in the user's answer.
pub(crate) type Asking = BoxFuture<'static, Op>;

pub(crate) async fn permission(
    client: &Client,
    session: &acp::SessionId,
    seq: Seq,
    call: acp::ToolCallUpdate,
    prompt: &PermissionPrompt,
) -> Asking {
    use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
    let offer = |id: &str, name: &str, kind, answer| {
        (acp::PermissionOption::new(id.to_owned(), name, kind), answer)
    };
    let remembering = (!prompt.grant.is_empty()).then(|| {
        offer(
            "remember",
            &format!("Allow {} for this session", prompt.grant),
            AllowAlways,
            Answer::Remember,
        )
    });
    let suggestions = prompt.suggestions.iter().enumerate();
    let suggestions = suggestions.map(|(index, it)| {
        offer(&format!("suggestion-{index}"), &it.label, AllowAlways, Answer::Suggestion { index })
    });
    let offers: Vec<_> = [offer("allow", "Allow", AllowOnce, Answer::Allow)]
        .into_iter()
        .chain(remembering)
        .chain(suggestions)
        .chain([offer("deny", "Deny", RejectOnce, Answer::refusal())])
        .collect();
    let options = offers.iter().map(|(option, _)| option.clone()).collect();
    let result = client
        .ask(
            "session/request_permission",
            acp::RequestPermissionRequest::new(session.clone(), call, options),
        )
        .await;
    async move {
        let response =
            acp::RequestPermissionResponse::deserialize(result.await.unwrap_or_default());
        let chosen = match response.map(|response| response.outcome) {
            Ok(acp::RequestPermissionOutcome::Selected(choice)) => {
                offers.into_iter().find(|(option, _)| option.option_id == choice.option_id)
            }
            _ => None,
        };
        Op::Answer {
            prompt: seq,
            answer: chosen.map_or_else(Answer::refusal, |(_, answer)| answer),
        }
    }
    .boxed()
}

/// As one form, whose fields are numbered.
pub(crate) async fn questions(
    client: &Client,
    session: &acp::SessionId,
    seq: Seq,
    inquiry: &Inquiry,
) -> Asking {
    let questions = inquiry.questions.clone();
    let fields =
        || questions.iter().enumerate().map(|(index, question)| (field_name(index), question));
    let properties: JsonObject =
        fields().map(|(name, question)| (name, schema_of(question))).collect();
    let required: Vec<_> =
        fields().filter(|(_, question)| !question.may_stay_empty()).map(|(name, _)| name).collect();
    let asker = inquiry
        .server
        .as_ref()
        .map_or("biu".to_owned(), |server| format!("The MCP server {server}"));
    let form = json!({
        "mode": "form",
        "sessionId": session,
        "message": format!("{asker} asks. {}", inquiry.message).trim_end(),
        "requestedSchema": {"type": "object", "properties": properties, "required": required},
    });
    let result = client.ask("elicitation/create", form).await;
    async move {
        let result = result.await.unwrap_or_default();
        let answer = |(index, question): (usize, &Question)| {
            let given = match &result["content"][field_name(index)] {
                Value::Null => Vec::new(),
                Value::String(one) => vec![one.clone()],
                many => Vec::deserialize(many).ok()?,
            };
            question.accepts(&given).then_some(given)
        };
        let answers = (result["action"] == "accept")
            .then(|| questions.iter().enumerate().map(answer).collect());
        Op::Respond { prompt: seq, answers: answers.flatten() }
    }
    .boxed()
}

fn field_name(index: usize) -> String {
    format!("answer_{index:02}")
}

fn schema_of(question: &Question) -> Value {
    let labels: Vec<_> = question.options.iter().map(|option| &option.label).collect();
    let mut schema = match (labels.is_empty(), question.is_multiple) {
        (true, _) => json!({"type": "string"}),
        (_, false) => json!({"type": "string", "enum": labels}),
        (_, true) => json!({"type": "array", "items": {"type": "string", "enum": labels}}),
    };
    let explained = question.options.iter().filter(|option| !option.description.is_empty());
    let explained: String =
        explained.map(|option| format!("{}: {}\n", option.label, option.description)).collect();
    (schema["title"], schema["description"]) = (json!(question.text), json!(explained.trim_end()));
    question
        .default
        .iter()
        .filter(|_| !question.is_multiple)
        .for_each(|text| schema["default"] = json!(text));
    schema
}
