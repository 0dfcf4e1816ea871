//! What "allow and remember" gives, until this process ends.

use std::fmt;
use std::path::PathBuf;

use super::Confinement;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Grant {
    /// Such as `cargo test`, with any arguments that are not risky.
    Prefix(String, Confinement),
    Command(String, Confinement),
    /// A prefix that was approved with a plan.
    Planned(String),
    OrdinaryEdits,
    Path(String, PathBuf),
    /// With its port, if that is not the usual one.
    Host(String),
    Tool(String),
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(prefix, confinement) => {
                write!(f, "Bash({prefix}:*){}", confinement.remark())
            }
            Self::Command(text, confinement) => {
                write!(f, "Bash({}){}", text.replace('*', "\\*"), confinement.remark())
            }
            Self::Planned(prefix) => write!(f, "Bash({}:*)", prefix.replace('*', "\\*")),
            Self::OrdinaryEdits => {
                write!(f, "edits in the working directories, apart from sensitive paths")
            }
            Self::Path(tool, path) => write!(f, "{tool}({})", path.display()),
            Self::Host(host) => write!(f, "WebFetch({host})"),
            Self::Tool(tool) => write!(f, "{tool}"),
        }
    }
}

pub(super) fn listed(grants: &[Grant]) -> String {
    grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(" and ")
}
