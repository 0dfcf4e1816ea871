//! Keeps secrets out of a bundle's conversation.

use std::collections::HashSet;

use biu_events::{Block, CallId, CallLabel, Event};
use biu_replay::masking::{mask_json, mask_text};
use serde_json::{Value, json};

use crate::system::secrets::has_secret_name;

/// The fields of a record that hold ids, which must never be masked.
const ID_FIELDS: [&str; 6] = ["agent", "blob", "call", "id", "type", "uuid"];
const HIDDEN: &str = "[This was about a secret file, and is left out.]";

/// The calls that have read or changed a secret file, and have no result yet.
#[derive(Default)]
pub(super) struct SecretCalls(HashSet<CallId>);

impl SecretCalls {
    /// Takes out of an event what it shows of a secret file.
    pub(super) fn hide(&mut self, event: &mut Event) {
        match event {
            Event::ModelReplied { blocks, .. } => {
                for block in blocks {
                    if let Block::ToolCall(call) = block {
                        self.hide_arguments(&call.id, &call.label, &mut call.arguments);
                    }
                }
            }
            Event::CallRequested { call, label, arguments, .. }
            | Event::CallRewritten { call, label, arguments } => {
                self.hide_arguments(call, label, arguments)
            }
            Event::ToolFinished { call, output, .. } if self.0.remove(call) => {
                *output = HIDDEN.to_owned().into()
            }
            Event::UserMessage { attachments, .. } | Event::MessageQueued { attachments, .. } => {
                for attachment in
                    attachments.iter_mut().filter(|it| has_secret_name(it.name.as_ref()))
                {
                    attachment.text = HIDDEN.to_owned();
                }
            }
            _ => {}
        }
    }

    fn hide_arguments(&mut self, call: &CallId, label: &CallLabel, arguments: &mut String) {
        if let Some(path) = label.files().into_iter().find(|path| has_secret_name(path.as_ref())) {
            self.0.insert(call.clone());
            *arguments = json!({ "file_path": path }).to_string();
        }
    }
}

/// Masks what looks like a credential in every text of a record, as any other export does.
pub(super) fn mask_shapes(value: &mut Value) {
    match value {
        Value::String(text) => *text = mask_text(text),
        Value::Array(items) => items.iter_mut().for_each(mask_shapes),
        Value::Object(fields) => {
            for (key, field) in
                fields.iter_mut().filter(|(key, _)| !ID_FIELDS.contains(&key.as_str()))
            {
                // The arguments of a call must stay JSON.
                match field.as_str().filter(|_| key == "arguments").map(serde_json::from_str) {
                    Some(Ok(arguments)) => *field = mask_json(arguments).to_string().into(),
                    _ => mask_shapes(field),
                }
            }
        }
        _ => {}
    }
}
