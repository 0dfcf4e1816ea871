//! Finds the files in a `.claude/rules` folder. One with `paths` waits until the model works on such a file.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;

use super::loader::Loader;
use super::{Instructions, Layer};
use crate::extensions::SearchScope;
use crate::extensions::frontmatter::Document;

/// A link in a repository may lead to a tree of any size.
const MAX_ENTRIES: usize = 2000;

#[derive(Debug)]
pub(crate) struct PathRule {
    pub(crate) file: PathBuf,
    pub(crate) patterns: Vec<String>,
    /// The folder at which the patterns start.
    base: PathBuf,
    layer: Layer,
}

impl PathRule {
    /// Returns the rules with `paths` in the user's folder, and in the `.claude` of each of `folders`.
    pub(crate) fn all(folders: &[&Path], scope: &SearchScope) -> Vec<Self> {
        let env = scope.env;
        let mut rules = find(Layer::User, &env.claude_dir(), env.root());
        for folder in folders {
            rules.extend(find(Layer::Project, &folder.join(".claude"), folder));
        }
        rules.retain(|rule| !rule.patterns.is_empty());
        rules
    }

    /// Returns whether a pattern names `path`. As in a `.gitignore`, one without a slash holds at any depth.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let mut builder = GitignoreBuilder::new(&self.base);
        for pattern in &self.patterns {
            // A pattern that is not understood names nothing. `add` has told the user of it.
            let _ = builder.add_line(None, pattern.trim_start_matches("./"));
        }
        path.starts_with(&self.base)
            && builder
                .build()
                .is_ok_and(|it| it.matched_path_or_any_parents(path, path.is_dir()).is_ignore())
    }

    pub(crate) fn load(&self, scope: &SearchScope) -> Instructions {
        let mut loader = Loader::new(scope);
        loader.add_rule(self.layer, &self.base, self.file.clone());
        loader.instructions
    }
}

/// Adds the rules in `claude_dir` that always hold, and notes the others.
pub(super) fn add(loader: &mut Loader, layer: Layer, claude_dir: &Path, base: &Path) {
    for rule in find(layer, claude_dir, base) {
        for pattern in &rule.patterns {
            if let Err(cause) = GitignoreBuilder::new(base).add_line(None, pattern) {
                loader.notice(format!("in the paths of {}: {cause}", rule.file.display()));
            }
        }
        if rule.patterns.is_empty() {
            loader.add_rule(layer, base, rule.file);
        } else {
            loader.instructions.path_rules.push(rule);
        }
    }
}

fn find(layer: Layer, claude_dir: &Path, base: &Path) -> Vec<PathRule> {
    let folder = claude_dir.join("rules");
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
    let mut rules = Vec::new();
    for entry in walk.build().take(MAX_ENTRIES).flatten() {
        let file = entry.into_path();
        if file.extension().is_some_and(|extension| extension == "md") {
            let patterns = Document::read(&file).ok().and_then(|document| document.list("paths"));
            let patterns =
                patterns.filter(|all| !all.iter().any(|it| it == "**")).unwrap_or_default();
            rules.push(PathRule { file, patterns, base: base.to_owned(), layer });
        }
    }
    rules
}
