//! Finds and reads the Markdown files of one kind of extension in one place.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::frontmatter::Document;
use super::syntax::Syntax;
use super::text::{self, file_name, is_there, skipped};

/// These keys only describe a file, so nothing is lost by ignoring them.
const DESCRIPTIVE_KEYS: &str =
    "author category color compatibility description homepage license metadata name tags version";
pub(super) const SKILL_FILE: &str = "SKILL.md";

/// Where an extension comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    BuiltIn,
    User,
    Project,
    Plugin(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ExtensionKind {
    Command,
    Workflow,
    Skill,
    Agent,
    Style,
}

/// A place that holds extensions of one kind.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) kind: ExtensionKind,
    /// A folder, or a single file that a plugin's manifest names.
    pub(super) path: PathBuf,
    pub(super) source: Source,
    pub(super) syntax: Syntax,
    /// The variables that name the folders of the plugin that this is a part of, if any.
    pub(super) plugin_variables: Vec<(&'static str, PathBuf)>,
}

/// An extension's file that has been found and parsed.
pub(super) struct FoundFile<'a> {
    /// The name that its path gives it. Its frontmatter may declare another.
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
    /// Returns the names by which a rule can refer to this source's extension `name`.
    pub(crate) fn names_of(&self, name: &str) -> Vec<String> {
        match self {
            Self::Plugin(plugin) => {
                let bare = name.strip_prefix(&format!("{plugin}:")).unwrap_or(name);
                vec![bare.to_owned(), format!("{plugin}:{bare}")]
            }
            Self::BuiltIn | Self::User | Self::Project => vec![name.to_owned()],
        }
    }

    /// Returns whether `asked` is `plugin:name`, for this source's plugin. Text that was written
    /// for Claude Code refers to a plugin's extensions in that way.
    pub(super) fn is_qualified_name(&self, asked: &str, name: &str) -> bool {
        matches!(self, Self::Plugin(_)) && self.names_of(name)[1] == asked
    }
}

impl ExtensionKind {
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
    /// Hands each file of this place to `take`. A file that cannot be read, or that `take` refuses,
    /// gets a notice.
    pub(super) fn read(
        &self,
        notices: &mut Vec<String>,
        mut take: impl FnMut(FoundFile) -> Result<(), String>,
    ) {
        if !is_there(&self.path) {
            return;
        }
        let mut search = Search { place: self, seen: HashSet::new(), files: Vec::new(), notices };
        // A stray skill file at the top must not hide the folders beside it.
        if !search.try_file(&self.path, "") || self.kind == ExtensionKind::Skill {
            search.enter(&self.path, "");
        }
        for (name, path) in search.files {
            let is_toml = path.extension().is_some_and(|extension| extension == "toml");
            let document =
                if is_toml { Document::of_codex_agent(&path) } else { Document::read(&path) };
            let taken = document.and_then(|document| {
                take(FoundFile { name, path: path.clone(), document, place: self })
            });
            if let Err(cause) = taken {
                notices.push(skipped(&path, &cause));
            }
        }
    }
}

/// The state of the search through one place.
struct Search<'a> {
    place: &'a Place,
    /// The real paths of the folders entered so far, since links can make a circle of folders.
    seen: HashSet<PathBuf>,
    /// The name and the path of each file that was found.
    files: Vec<(String, PathBuf)>,
    notices: &'a mut Vec<String>,
}

impl Search<'_> {
    /// Searches a folder. `prefix` starts the names of its files, as in the command `git:push`.
    fn enter(&mut self, folder: &Path, prefix: &str) {
        if let Ok(real) = folder.canonicalize()
            && !self.seen.insert(real)
        {
            return;
        }
        let entries = match text::visible_entries(folder) {
            Ok(entries) => entries,
            Err(cause) => {
                self.notices.push(skipped(folder, &cause));
                return;
            }
        };
        for path in entries {
            if self.try_file(&path, prefix) {
                continue;
            }
            let has_subfolders = self.place.syntax.is_like_claude_code();
            match self.place.kind {
                _ if !path.exists() => self.notices.push(skipped(&path, "its link leads nowhere")),
                ExtensionKind::Command if has_subfolders && path.is_dir() => {
                    self.enter(&path, &format!("{prefix}{}:", file_name(&path)));
                }
                ExtensionKind::Agent if has_subfolders && path.is_dir() => self.enter(&path, ""),
                _ => {}
            }
        }
    }

    /// Notes `path` if it is an extension of the kind that is sought, and returns whether it is.
    fn try_file(&mut self, path: &Path, prefix: &str) -> bool {
        let name = file_name(path);
        match self.place.kind {
            ExtensionKind::Skill => {
                let file = path.join(SKILL_FILE);
                if !is_there(&file) {
                    return false;
                }
                self.files.push((name, file));
            }
            ExtensionKind::Command
            | ExtensionKind::Workflow
            | ExtensionKind::Agent
            | ExtensionKind::Style => {
                let of_codex =
                    name.strip_suffix(".toml").filter(|_| self.place.kind == ExtensionKind::Agent);
                let Some(stem) = name.strip_suffix(".md").or(of_codex) else { return false };
                if stem == "README" && self.place.kind == ExtensionKind::Agent {
                    return true;
                }
                self.files.push((format!("{prefix}{stem}"), path.to_owned()));
            }
        }
        true
    }
}

impl FoundFile<'_> {
    /// Returns the name in the frontmatter, or else the name that the path gives.
    pub(super) fn declared_name(&self) -> String {
        text::summary(&self.document.word("name").unwrap_or_else(|| self.name.clone()), 128)
    }

    /// Returns a sentence for each key that the file sets and biu ignores. `honoured` lists the keys that biu
    /// uses, and `explained` says for some of the others what happens instead.
    pub(super) fn unhonoured(&self, honoured: &str, explained: &[(&str, &str)]) -> Vec<String> {
        let mut sentences = Vec::new();
        for key in self.document.keys_other_than(&format!("{honoured} {DESCRIPTIVE_KEYS}")) {
            let instead = explained.iter().find(|(known, _)| known.eq_ignore_ascii_case(key));
            if self.document.word(key).is_some_and(|value| value != "false") {
                sentences
                    .push(self.ignores(key, instead.map_or("it has no effect", |(_, text)| text)));
            }
        }
        sentences
    }

    /// Returns `text` with the placeholders for a plugin's folders filled in.
    pub(super) fn with_plugin_folders(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, folder) in &self.place.plugin_variables {
            text = text.replace(&format!("${{{name}}}"), &folder.to_string_lossy());
        }
        text
    }

    /// Returns the sentence that biu ignores `what` in this file, and what happens `instead`.
    pub(super) fn ignores(&self, what: &str, instead: &str) -> String {
        format!("biu ignores `{what}` in {}: {instead}.", self.path.display())
    }
}
