//! What runs unasked: reading inside the project, and what the user has granted in this run.

use std::fmt;
use std::path::{Path, PathBuf};

/// What a call is about to do. Paths are where they really lead.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Access {
    /// Nothing outside the session.
    Session,
    Read(PathBuf),
    Edit(PathBuf),
    Run(String),
    StopTask,
    /// A host, with its port if that is not the usual one.
    Fetch(String),
}

/// Where the editing tools may write at all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EditScope {
    Anywhere,
    ProjectOnly,
}

pub(super) struct Policy {
    project: PathBuf,
    edit_scope: EditScope,
    grants: Vec<Grant>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Grant {
    Exactly(Access),
    ProjectEdits,
}

pub(super) enum Verdict {
    Allow(Option<Grant>),
    Ask { reason: String, grant: Grant },
    Deny(String),
}

impl Policy {
    pub(super) fn new(project: &Path, edit_scope: EditScope) -> Self {
        Self { project: project.to_owned(), edit_scope, grants: Vec::new() }
    }

    pub(super) fn remember(&mut self, grant: Option<Grant>) {
        self.grants.extend(grant);
    }

    pub(super) fn judge(&self, access: &Access, is_own_output: impl Fn(&Path) -> bool) -> Verdict {
        let is_inside = |path: &Path| path.starts_with(&self.project);
        let outside = |path: &Path| format!("{} is outside the project", path.display());
        let mut grant = Grant::Exactly(access.clone());
        let reason = match access {
            Access::Session => return Verdict::Allow(None),
            Access::Read(path) if is_inside(path) || is_own_output(path) => {
                return Verdict::Allow(None);
            }
            Access::Edit(path) if is_inside(path) => {
                // A hook or a setting in a hidden folder can run commands.
                let mut names = path.strip_prefix(&self.project).unwrap_or(path).iter();
                if !names.any(|name| name.as_encoded_bytes().starts_with(b".")) {
                    grant = Grant::ProjectEdits;
                }
                format!("it changes {}", path.display())
            }
            Access::Edit(path) if self.edit_scope == EditScope::ProjectOnly => {
                return Verdict::Deny(outside(path));
            }
            Access::Read(path) | Access::Edit(path) => outside(path),
            Access::Run(_) => "it runs a command".to_owned(),
            Access::StopTask => "it stops a background command".to_owned(),
            Access::Fetch(host) => format!("it contacts {host}, which then stays allowed"),
        };
        match self.grants.contains(&grant) {
            true => Verdict::Allow(Some(grant)),
            false => Verdict::Ask { reason, grant },
        }
    }
}

impl Grant {
    /// A host is asked about once.
    pub(super) fn comes_with_any_approval(&self) -> bool {
        matches!(self, Self::Exactly(Access::Fetch(_)))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ProjectEdits => write!(f, "edits in the project, apart from hidden paths"),
            Self::Exactly(Access::Read(path)) => write!(f, "Read({})", path.display()),
            Self::Exactly(Access::Edit(path)) => write!(f, "Edit({})", path.display()),
            Self::Exactly(Access::Run(command)) => write!(f, "Bash({command})"),
            Self::Exactly(Access::Fetch(host)) => write!(f, "WebFetch({host})"),
            Self::Exactly(Access::StopTask) => write!(f, "KillBash"),
            Self::Exactly(Access::Session) => write!(f, "nothing more"),
        }
    }
}
