//! Finding and reading the Markdown files of one kind in one place.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::frontmatter::Document;
use super::text::{self, file_name, is_there, skipped};

pub(super) const SKILL_FILE: &str = "SKILL.md";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    BuiltIn,
    User,
    Project,
    Plugin(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Command,
    Workflow,
    Skill,
    Agent,
    Style,
}

/// Whose rules a file was written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Biu,
    ClaudeCode,
}

#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) kind: Kind,
    /// A folder, or the one file that a manifest names.
    pub(super) path: PathBuf,
    pub(super) source: Source,
    pub(super) dialect: Dialect,
    pub(super) plugin_root: Option<PathBuf>,
}

pub(super) struct Found<'a> {
    /// What its path calls it.
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) document: Document,
    pub(super) place: &'a Place,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::User => f.write_str("user"),
            Self::Project => f.write_str("project"),
            Self::Plugin(name) => write!(f, "plugin {name}"),
        }
    }
}

impl Source {
    /// Text written for Claude Code puts the plugin's name and a colon first.
    pub(super) fn is_qualified_name(&self, asked: &str, name: &str) -> bool {
        matches!(self, Self::Plugin(plugin) if asked.split_once(':') == Some((plugin, name)))
    }
}

impl Kind {
    pub(super) const ALL: [Self; 5] =
        [Self::Command, Self::Workflow, Self::Skill, Self::Agent, Self::Style];

    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Command => "commands",
            Self::Workflow => "workflows",
            Self::Skill => "skills",
            Self::Agent => "agents",
            Self::Style => "output-styles",
        }
    }
}

impl Place {
    /// Hands each file to `take`. One that cannot be read, or that `take` refuses, is named.
    pub(super) fn read(
        &self,
        notices: &mut Vec<String>,
        mut take: impl FnMut(Found) -> Result<(), String>,
    ) {
        if !is_there(&self.path) {
            return;
        }
        let mut search = Search { place: self, seen: HashSet::new(), files: Vec::new(), notices };
        // A stray skill file at the top must not hide the folders beside it.
        if !search.try_file(&self.path, "") || self.kind == Kind::Skill {
            search.enter(&self.path, "");
        }
        for (name, path) in search.files {
            let taken = Document::read(&path).and_then(|document| {
                take(Found { name, path: path.clone(), document, place: self })
            });
            notices.extend(taken.err().map(|cause| skipped(&path, &cause)));
        }
    }
}

struct Search<'a> {
    place: &'a Place,
    /// Links can make a circle of folders.
    seen: HashSet<PathBuf>,
    files: Vec<(String, PathBuf)>,
    notices: &'a mut Vec<String>,
}

impl Search<'_> {
    fn enter(&mut self, folder: &Path, prefix: &str) {
        if folder.canonicalize().is_ok_and(|real| !self.seen.insert(real)) {
            return;
        }
        let entries = text::visible_entries(folder);
        let entries = entries.map_err(|cause| self.notices.push(skipped(folder, &cause)));
        for path in entries.unwrap_or_default() {
            if self.try_file(&path, prefix) {
                continue;
            }
            match (self.place.dialect, self.place.kind) {
                _ if !path.exists() => self.notices.push(skipped(&path, "its link leads nowhere")),
                (Dialect::ClaudeCode, Kind::Command) if path.is_dir() => {
                    self.enter(&path, &format!("{prefix}{}:", file_name(&path)));
                }
                (Dialect::ClaudeCode, Kind::Agent) if path.is_dir() => self.enter(&path, ""),
                _ => {}
            }
        }
    }

    /// Notes `path` if it is of the kind that is sought.
    fn try_file(&mut self, path: &Path, prefix: &str) -> bool {
        let name = file_name(path);
        let file = match self.place.kind {
            Kind::Skill => Some((name, path.join(SKILL_FILE))).filter(|(_, file)| is_there(file)),
            _ => name.strip_suffix(".md").map(|stem| (format!("{prefix}{stem}"), path.to_owned())),
        };
        file.map(|file| self.files.push(file)).is_some()
    }
}

impl Found<'_> {
    pub(super) fn declared_name(&self) -> String {
        text::summary(&self.document.word("name").unwrap_or_else(|| self.name.clone()), 128)
    }

    /// A sentence for each key that the file sets, and that means nothing to biu.
    pub(super) fn unhonoured(&self, keys: &[(&str, &str)]) -> Vec<String> {
        let is_set = |key| self.document.word(key).is_some_and(|value| value != "false");
        let set = keys.iter().filter(|(key, _)| is_set(key));
        set.map(|(key, instead)| self.ignores(key, instead)).collect()
    }

    pub(super) fn ignores(&self, what: &str, instead: &str) -> String {
        format!("biu ignores `{what}` in {}: {instead}.", self.path.display())
    }
}
