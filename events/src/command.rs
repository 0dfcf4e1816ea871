//! Slash commands, as a frontend sees them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::AttemptSummary;
use crate::{MessageId, RestoreRequest, RestoredFile};

/// Returns the name after the slash, if the text has the form of a slash command. A first word with
/// a further slash or a dot in it is a path. This does not check that the command exists.
pub fn command_name(text: &str) -> Option<&str> {
    let name = text.split(char::is_whitespace).next()?.strip_prefix('/')?;
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    is_name.then_some(name)
}

/// Describes one slash command, for help texts and lists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandInfo {
    pub name: String,
    pub arguments: String,
    pub help: String,
    pub effect: CommandEffect,
    /// The heading under which a list shows the command.
    pub group: String,
    /// Where a command that is not built in comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl CommandInfo {
    pub fn new(
        name: &str,
        arguments: &str,
        help: &str,
        effect: CommandEffect,
        group: &str,
    ) -> Self {
        Self {
            name: name.to_owned(),
            arguments: arguments.to_owned(),
            help: help.to_owned(),
            effect,
            group: group.to_owned(),
            source: None,
        }
    }

    pub fn synopsis(&self) -> String {
        format!("/{} {}", self.name, self.arguments).trim_end().to_owned()
    }

    /// Returns the help text, preceded by the source in brackets if there is one.
    pub fn described(&self) -> String {
        match &self.source {
            Some(source) => format!("[{source}] {}", self.help),
            None => self.help.clone(),
        }
    }
}

/// The most that a slash command can change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandEffect {
    None,
    Session,
    /// The command changes what may run without a prompt, in this run or in later ones.
    Permissions,
    Processes,
    /// The command changes what the model remembers. It is refused while a turn runs.
    Conversation,
    /// The command changes the working files and the conversation. It is refused while a turn runs.
    Restore,
    /// The command writes a new file at a path that the user chooses.
    Export,
    /// The command changes instruction files, memories, plans, agent types or plugins.
    Extensions,
    /// The command sends a message to the model, so it can change whatever a message can.
    Prompt,
    /// The command changes the git repository, its remote, or GitHub.
    Repository,
    /// The command changes biu's own binary, login or telemetry.
    Installation,
    /// The command exists only in the terminal interface.
    Screen,
}

/// What a slash command shows to the user.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandOutput {
    pub sections: Vec<Section>,
    /// If the command did only a part of its work, this says what is left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// One part of a command's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Section {
    Text {
        text: String,
    },
    Table {
        rows: Vec<Vec<String>>,
    },
    /// Text to put on the clipboard, if the frontend has one.
    Copy {
        text: String,
    },
    /// The checkpoints that the output's text also lists, as data from which to build a picker.
    Checkpoints {
        checkpoints: Vec<Checkpoint>,
    },
    /// The attempts that the output's text also compares, as data from which to offer a choice.
    Attempts {
        attempts: Vec<AttemptSummary>,
        /// Whether it is up to the user to apply one.
        awaits_pick: bool,
    },
    /// The files of a restore or of its dry run, as data from which to build a picker.
    Restoring {
        files: Vec<RestoredFile>,
        /// Asks for the same changes again. A frontend adds the paths that the user has ticked.
        #[serde(default)]
        request: RestoreRequest,
    },
}

/// A message that a rewind can go back to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub uuid: MessageId,
    pub ts: Timestamp,
    /// The start of the message, on one line.
    pub text: String,
    /// Describes the changes to files that the message led to.
    pub files: String,
}

impl CommandOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().with_text(text)
    }

    pub fn table(rows: Vec<Vec<String>>) -> Self {
        Self::default().with_table(rows)
    }

    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.sections.push(Section::Text { text: text.into() });
        self
    }

    pub fn with_table(mut self, rows: Vec<Vec<String>>) -> Self {
        self.sections.push(Section::Table { rows });
        self
    }
}

/// Returns a built-in command's own name for one that was typed. `/exit` is the only alias.
pub fn without_alias(name: &str) -> &str {
    if name.eq_ignore_ascii_case("exit") { "quit" } else { name }
}
