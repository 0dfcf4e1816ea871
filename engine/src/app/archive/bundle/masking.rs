//! Keeps secrets out of a bundle's conversation.

use std::collections::HashSet;
use std::path::Path;

use biu_events::{Block, CallId, CallKind, CallLabel, Event, NewsTopic, PermissionPrompt};
use biu_replay::masking::{mask_json, mask_text};
use serde_json::{Value, json};

use crate::permissions::{Confinement, ShellCall};
use crate::system::Environment;
use crate::system::secrets::{has_secret_name, is_secret_file};

/// The fields of a record that hold ids, which must never be masked.
const ID_FIELDS: [&str; 6] = ["agent", "blob", "call", "id", "type", "uuid"];
const HIDDEN: &str = "[This was about a secret file, and is left out.]";

/// Follows the calls that read or change a secret file.
pub(super) struct SecretCalls<'a> {
    env: &'a Environment,
    /// The commands that have written one. Their own text may hold what they wrote.
    writers: HashSet<CallId>,
    /// The calls whose results are to be hidden.
    open: HashSet<CallId>,
    /// Those of them that the user has run, and their outputs, which the log repeats as news for the model.
    users_calls: HashSet<CallId>,
    users_outputs: Vec<String>,
}

impl<'a> SecretCalls<'a> {
    pub(super) fn new(writers: HashSet<CallId>, env: &'a Environment) -> Self {
        Self {
            env,
            writers,
            open: HashSet::new(),
            users_calls: HashSet::new(),
            users_outputs: Vec::new(),
        }
    }

    /// Takes out of an event what it shows of a secret file.
    pub(super) fn hide(&mut self, event: &mut Event) {
        match event {
            Event::ModelReplied { blocks, .. } => {
                for block in blocks {
                    if let Block::ToolCall(call) = block {
                        self.hide_arguments(&call.id, &mut call.label, &mut call.arguments);
                    }
                }
            }
            Event::CallRequested { call, label, arguments, .. }
            | Event::CallRewritten { call, label, arguments } => {
                self.hide_arguments(call, label, arguments)
            }
            Event::PermissionRequested(PermissionPrompt { call, .. })
            | Event::PermissionDecided { call, .. }
                if self.writers.contains(call) =>
            {
                *event = Event::RecordOmitted
            }
            Event::ShellRequested { call, command } if self.prints_secret_file(command) => {
                self.open.insert(call.clone());
                self.users_calls.insert(call.clone());
            }
            Event::ToolFinished { call, output, .. } if self.open.remove(call) => {
                let shown = std::mem::replace(output, HIDDEN.to_owned().into());
                if self.users_calls.remove(call) && !shown.text.is_empty() {
                    self.users_outputs.push(shown.text);
                }
            }
            Event::NewsAdded { topic: NewsTopic::Shell, text } => {
                if let Some(rest) =
                    self.users_outputs.iter().find_map(|output| text.strip_suffix(output))
                {
                    *text = format!("{rest}{HIDDEN}");
                }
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

    fn hide_arguments(&mut self, call: &CallId, label: &mut CallLabel, arguments: &mut String) {
        if label.kind == CallKind::Command {
            if self.writers.contains(call) {
                self.open.insert(call.clone());
                label.subject = HIDDEN.to_owned();
                *arguments = json!({ "command": HIDDEN }).to_string();
            } else if self.prints_secret_file(&label.subject) {
                self.open.insert(call.clone());
            }
        } else if let Some(path) =
            label.files().into_iter().find(|path| has_secret_name(path.as_ref()))
        {
            self.open.insert(call.clone());
            *arguments = json!({ "file_path": path }).to_string();
        }
    }

    fn prints_secret_file(&self, command: &str) -> bool {
        let printed =
            ShellCall::new(command, Confinement::NoSandbox, self.env).printed_files(self.env);
        printed.named.iter().any(|path| is_or_was_secret_file(path))
    }
}

/// Goes by the name alone if the file is gone.
pub(super) fn is_or_was_secret_file(path: &Path) -> bool {
    if path.exists() { is_secret_file(path) } else { has_secret_name(path) }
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
