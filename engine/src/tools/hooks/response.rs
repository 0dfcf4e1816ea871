//! Parses what hooks print, and merges the responses to one event in the order of the settings.

use biu_events::JsonObject;
use serde_json::Value;

use crate::permissions::Permission;
use crate::system::nearest;

/// The limit on each text that reaches the model or the user.
const MAX_TEXT_CHARS: usize = 30_000;
const TOP_FIELDS: [&str; 10] = [
    "additionalContext",
    "block",
    "continue",
    "decision",
    "hookSpecificOutput",
    "reason",
    "replacePrompt",
    "stopReason",
    "suppressOutput",
    "systemMessage",
];
const SPECIFIC_FIELDS: [&str; 8] = [
    "additionalContext",
    "decision",
    "hookEventName",
    "permissionDecision",
    "permissionDecisionReason",
    "updatedInput",
    "updatedMCPToolOutput",
    "updatedToolOutput",
];
/// The fields that hold the text of a result, in the shapes that hooks return.
const RESULT_FIELDS: [&str; 6] = ["output", "stdout", "stderr", "content", "file", "text"];

#[derive(Default)]
pub(crate) struct HookResponse {
    /// The reason of the first hook that blocked the event.
    pub(crate) block: Option<String>,
    /// The strictest permission decision, with its reason.
    pub(crate) permission: Option<(Permission, String)>,
    /// The input that replaces the call's.
    pub(crate) input: Option<JsonObject>,
    /// The text that replaces the call's result.
    pub(crate) output: Option<String>,
    /// The text that replaces the user's message.
    pub(crate) prompt: Option<String>,
    /// The additional context for the model.
    pub(crate) context: Vec<String>,
    /// What one hook has printed, if that is not JSON.
    pub(super) plain: Option<String>,
    /// Why the whole turn should end.
    pub(super) halt: Option<String>,
    /// The warnings for the user.
    pub(super) messages: Vec<String>,
    /// The fields that the hook printed and biu does not know, each with the one that it may stand for.
    pub(super) unknown_fields: Vec<String>,
}

impl HookResponse {
    pub(super) fn blocking(reason: &str) -> Self {
        Self { block: Some(or_no_reason(reason)), ..Self::default() }
    }

    /// Parses a hook's output. Output that does not start like a JSON object is plain text, or blocks. Most
    /// fields of the wrong type are ignored. An "allow" counts only if `may_approve` is set.
    pub(super) fn read(output: &str, may_approve: bool) -> Result<Self, String> {
        if !output.starts_with('{') {
            // A stray line before the JSON must not undo a refusal.
            let json = output.rfind("\n{").and_then(|at| Self::read(&output[at + 1..], false).ok());
            let block = json.and_then(|it| it.block);
            return Ok(Self { block, plain: text(&output.into()), ..Self::default() });
        }
        let said: Value = serde_json::from_str(output)
            .map_err(|problem| format!("printed JSON that does not parse ({problem})"))?;
        let specific = &said["hookSpecificOutput"];
        let is = |value: &Value, word: &str| {
            value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
        };
        let permission = match &specific["permissionDecision"] {
            Value::Null
                if is(&said["decision"], "approve")
                    || is(&specific["decision"]["behavior"], "allow") =>
            {
                // An approval that comes with other input is about that input, which biu cannot take from here.
                (may_approve && specific["decision"]["updatedInput"].is_null())
                    .then_some(Permission::Allow)
            }
            Value::Null => None,
            decision if is(decision, "defer") => None,
            decision if is(decision, "allow") => may_approve.then_some(Permission::Allow),
            decision if is(decision, "deny") => Some(Permission::Deny),
            _ => Some(Permission::Ask),
        };
        let reasons = [
            &specific["permissionDecisionReason"],
            &specific["decision"]["message"],
            &said["reason"],
            &said["stopReason"],
            &said["systemMessage"],
        ];
        let reason = reasons.into_iter().find_map(text).unwrap_or_default();
        let blocks = said["block"] == true
            || is(&said["decision"], "block")
            || is(&said["decision"], "deny")
            || is(&specific["decision"]["behavior"], "deny")
            || permission == Some(Permission::Deny);
        let has_broken_input = !matches!(specific["updatedInput"], Value::Null | Value::Object(_));
        if has_broken_input && !blocks && permission != Some(Permission::Ask) {
            return Err("printed an updatedInput that is no object".to_owned());
        }
        Ok(Self {
            block: blocks.then(|| or_no_reason(&reason)),
            halt: (said["continue"] == false || specific["decision"]["interrupt"] == true)
                .then(|| or_no_reason(&text(&said["stopReason"]).unwrap_or(reason.clone()))),
            permission: permission.map(|outcome| (outcome, reason)),
            input: specific["updatedInput"].as_object().cloned(),
            output: [&specific["updatedToolOutput"], &specific["updatedMCPToolOutput"]]
                .into_iter()
                .find(|output| !output.is_null())
                .map(result_text),
            unknown_fields: unknown_fields(&said),
            plain: None,
            prompt: said["replacePrompt"]
                .as_str()
                .filter(|prompt| !prompt.trim().is_empty())
                .map(str::to_owned),
            context: [&said["additionalContext"], &specific["additionalContext"]]
                .into_iter()
                .filter_map(text)
                .collect(),
            messages: Vec::from_iter(text(&said["systemMessage"])),
        })
    }

    /// Merges in the response of a later hook. The first objection wins, and so does the last replacement.
    pub(crate) fn absorb(&mut self, later: Self) {
        self.block = self.block.take().or(later.block);
        self.halt = self.halt.take().or(later.halt);
        let both = later.permission.into_iter().chain(self.permission.take());
        self.permission = both.max_by_key(|(outcome, _)| *outcome);
        self.input = later.input.or(self.input.take());
        self.output = later.output.or(self.output.take());
        self.prompt = later.prompt.or(self.prompt.take());
        self.context.extend(later.context);
        self.messages.extend(later.messages);
    }

    /// Returns a hook's reason to prevent what the event announces. Both a block and a halt prevent it.
    pub(crate) fn veto(&self) -> Option<&str> {
        self.block.as_deref().or(self.halt.as_deref())
    }
}

/// Returns the text of a replaced result. Hooks give it as a string, in the shape of the `tool_response`
/// that they got, or as a list of content blocks. Any other shape is passed on as JSON.
fn result_text(output: &Value) -> String {
    match output {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(result_text).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => {
            let parts: Vec<_> = RESULT_FIELDS.iter().filter_map(|name| fields.get(*name)).collect();
            if parts.is_empty() {
                return output.to_string();
            }
            let texts = parts.into_iter().map(result_text).filter(|text| !text.is_empty());
            texts.collect::<Vec<_>>().join("\n")
        }
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => output.to_string(),
    }
}

/// Names each field that looks like one of biu's, but is misspelt or in the wrong place, and each unknown
/// one in `hookSpecificOutput`. Other fields are a script's own business.
fn unknown_fields(said: &Value) -> Vec<String> {
    let names = |object: &Value| -> Vec<String> {
        object.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
    };
    let mut unknown = Vec::new();
    for name in names(said).iter().filter(|name| !TOP_FIELDS.contains(&name.as_str())) {
        if SPECIFIC_FIELDS.contains(&name.as_str()) && name != "hookEventName" {
            unknown.push(format!("{name}. Did you mean hookSpecificOutput.{name}?"));
        } else if let Some(meant) = nearest(name, TOP_FIELDS) {
            unknown.push(format!("{name:.80}. Did you mean {meant}?"));
        }
    }
    for name in names(&said["hookSpecificOutput"]) {
        if !SPECIFIC_FIELDS.contains(&name.as_str()) {
            let hint = nearest(&name, SPECIFIC_FIELDS).map(|it| format!(". Did you mean {it}?"));
            unknown.push(format!("hookSpecificOutput.{name:.80}{}", hint.unwrap_or_default()));
        }
    }
    for name in names(&said["hookSpecificOutput"]["decision"]) {
        if !["behavior", "interrupt", "message"].contains(&name.as_str()) {
            unknown.push(format!("hookSpecificOutput.decision.{name:.80}"));
        }
    }
    unknown
}

fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(|text| format!("{text:.MAX_TEXT_CHARS$}"))
}

fn or_no_reason(reason: &str) -> String {
    if reason.is_empty() {
        "no reason was given".to_owned()
    } else {
        format!("{reason:.MAX_TEXT_CHARS$}")
    }
}
