//! Goals, attempts and subagents that work beside the conversation.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{AgentId, FilePath, ModelChoice, TurnEnd};

/// The names of the calls that biu itself makes: for a goal's check, for the set-up of a worktree or a
/// copy, and for an attempt. No tool has such a name.
pub const CHECK_CALL: &str = "Check";
pub const SETUP_CALL: &str = "Setup";
pub const ATTEMPT_CALL: &str = "Attempt";

/// The name of a private copy's folder starts so. That of a worktree cannot.
pub const COPY_PREFIX: &str = "copy@";

/// Says how a message is to be worked on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    /// The work goes on until this command passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The model of each attempt, if there are to be attempts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<ModelChoice>,
    /// The work is only to apply this earlier attempt, apart from the paths in `keep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pick: Option<AgentId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<FilePath>,
}

/// How the work towards a check has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GoalReport {
    pub passed: bool,
    /// How often the check has run in this turn.
    pub rounds: u32,
    #[serde(flatten)]
    pub touched: TouchedChecks,
}

/// The changed files that may make a check pass although the work is not done.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TouchedChecks {
    pub changed_tests: Vec<FilePath>,
    pub new_tests: Vec<FilePath>,
    /// The scripts that the check runs, and the settings of its tools.
    pub check_files: Vec<FilePath>,
}

impl TouchedChecks {
    pub fn may_be_weakened(&self) -> bool {
        !self.changed_tests.is_empty() || !self.check_files.is_empty()
    }
}

/// How a subagent works.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentManner {
    /// Its call ends at once, and its answer comes later, as news.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// It works in a private copy of the files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub isolated: bool,
    /// The attempt that has started it, if one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<AgentId>,
}

/// One row in the comparison of attempts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptSummary {
    pub id: AgentId,
    pub model: String,
    /// If there is a check, `answered` means that it has passed.
    pub end: TurnEnd,
    /// That in a few words.
    pub outcome: String,
    pub files: usize,
    pub added: usize,
    pub removed: usize,
    pub usd: Option<f64>,
    #[serde(flatten)]
    pub touched: TouchedChecks,
}

/// Returns the private copy that `path` is or lies in, if any.
pub fn copy_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| {
        let name = folder.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(COPY_PREFIX.as_bytes())
            && folder.parent().is_some_and(|parent| parent.ends_with(".biumind/worktrees"))
    })
}
