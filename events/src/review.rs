//! The agent's own changes to files, as a frontend gets them for a review.

use serde::{Deserialize, Serialize};

use crate::{AgentId, Comparison, FilePath, MessageId, RestoreAction, RestoreRequest};

/// Says which of the agent's changes a review is about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewScope {
    /// The message whose turn is reviewed, or `None` for the whole conversation.
    pub message: Option<MessageId>,
    /// The attempt whose changes are reviewed. They are not in the user's files, so none can be reverted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<AgentId>,
    /// What the user has marked as reviewed is shown too.
    pub with_reviewed: bool,
}

/// The list of files in a review.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub scope: ReviewScope,
    pub title: String,
    pub files: Vec<FileSummary>,
    /// How many further files have only changes that the user has reviewed.
    pub hidden: usize,
    /// Names the changes that are left out because they may be somebody else's.
    pub notice: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSummary {
    pub path: FilePath,
    /// The path as it is shown.
    pub name: String,
    /// What has happened to the file apart from its lines, such as "new" or "moved from a.txt".
    pub remark: String,
    pub added: usize,
    pub removed: usize,
    /// The ids of the shown hunks, and last that of the file itself.
    pub parts: Vec<String>,
    /// Some of the agent's changes to the file are not shown, because the user has reviewed them.
    pub has_hidden: bool,
    pub is_reviewed: bool,
}

/// One file of a review, with its hunks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileReview {
    pub summary: FileSummary,
    pub hunks: Vec<Hunk>,
    /// The whole text before and after, if that was asked for.
    pub sides: Option<Comparison>,
}

/// Changed lines that lie close together, with a few lines around them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// Names the hunk by its contents, so that it never comes to mean another.
    pub id: String,
    /// The number that `/undo --hunk` takes. What is left of a partly reviewed hunk has none.
    pub number: Option<usize>,
    /// The hunk in the unified format. Its line numbers are those of the file as it is now.
    pub diff: String,
    pub is_reviewed: bool,
    /// Some of these lines have been changed again, so the hunk cannot be reverted.
    pub is_changed_since: bool,
}

/// Marks parts of one file's changes as reviewed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReviewMark {
    pub path: FilePath,
    /// Ids from [`FileSummary::parts`].
    pub parts: Vec<String>,
}

impl FileSummary {
    pub fn mark(&self) -> ReviewMark {
        ReviewMark { path: self.path.clone(), parts: self.parts.clone() }
    }

    /// Returns the request that reverts one hunk, or with `None` all that is shown of the file.
    pub fn revert(&self, hunk: Option<&Hunk>, scope: &ReviewScope) -> RestoreRequest {
        let parts = match hunk {
            Some(hunk) => vec![hunk.id.clone()],
            None => self.parts.clone(),
        };
        let message = scope.message.as_ref().map(MessageId::to_string);
        let undo = RestoreRequest::new(RestoreAction::Undo, message);
        RestoreRequest { paths: vec![self.path.clone()], parts, ..undo }
    }
}
