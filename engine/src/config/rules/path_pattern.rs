//! Matches paths against the pattern of a rule such as `Edit(src/**)`.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::mistakes::is_meant_for_project;
use super::{Glob, RuleEffect, RuleSource};
use crate::config::FileDialect;
use crate::system::files::NAMES_IGNORE_CASE;
use crate::system::paths::is_below;
use crate::system::paths::{ResolvedPath, real_path, without_dots};
use crate::system::{Environment, paths};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// A pattern's braces, as in `*.{pem,key}`, stand for at most this many patterns.
const MAX_ALTERNATIVES: usize = 64;

#[derive(Debug)]
pub(crate) struct PathPattern {
    /// What the pattern surely means, with its symlinks resolved.
    forms: Vec<Form>,
    /// What else it may mean. A rule that forbids covers these too.
    wider_forms: Vec<Form>,
    /// The names that the pattern gives without any folder. A rule that forbids covers them at any depth.
    bare_names: Vec<Glob>,
    /// The folder whose settings have the rule, or `None` if it is the user's own.
    owner: Option<PathBuf>,
    content: String,
    /// The pattern has a wildcard but ends in a slash or a plain name. A rule that forbids then
    /// covers everything inside a folder that it matches.
    means_folders: bool,
    project: PathBuf,
    /// The top of the repository, which is what a worktree is a copy of.
    root: PathBuf,
    worktrees: PathBuf,
}

/// One spelling of a pattern. A path matches if any of the three fields matches it.
#[derive(Debug)]
struct Form {
    glob: Option<Glob>,
    /// This path matches, and so does everything below it.
    tree: Option<PathBuf>,
    /// For a pattern `folder/**`, this matches the folder itself.
    folder: Option<Glob>,
    /// The same in lower case, where the file system ignores case.
    folded: Option<Box<Form>>,
}

impl PathPattern {
    pub(crate) fn new(content: &str, source: &RuleSource, env: &Environment) -> Self {
        let last_segment = content.rsplit('/').next().unwrap_or_default();
        let mut pattern = Self {
            forms: Vec::new(),
            wider_forms: Vec::new(),
            bare_names: Vec::new(),
            owner: source.folder.clone(),
            content: content.to_owned(),
            project: env.project().to_owned(),
            root: env.root().to_owned(),
            worktrees: env.worktrees(),
            means_folders: content.contains(WILDCARDS) && !last_segment.contains(WILDCARDS),
        };
        for alternative in alternatives(content) {
            pattern.add(&alternative, source, env);
        }
        pattern
    }

    /// Adds all that one pattern without braces may mean.
    fn add(&mut self, written: &str, source: &RuleSource, env: &Environment) {
        let mut start = source.folder.as_deref().unwrap_or(env.project());
        let name = written.trim_end_matches('/');
        let is_bare = !name.contains('/')
            && !name.starts_with(['~', '$'])
            && !["", ".", "..", "**"].contains(&name);
        if is_bare {
            self.bare_names.push(Glob::new("", &folded(name)));
        }
        let mut pattern = match written.strip_prefix("${PROJECT_ROOT}") {
            Some(rest) => format!(".{rest}"),
            None => written.to_owned(),
        };
        // To Claude Code, these are lines of a `.gitignore`, and only `//` starts at the disk's root.
        if source.dialect == FileDialect::ClaudeCode && !pattern.starts_with("//") {
            if pattern.starts_with('/') {
                start = source.folder.as_deref().unwrap_or(env.root());
                pattern.insert(0, '.');
            } else if is_bare {
                pattern.insert_str(0, "./**/");
            } else if pattern.starts_with("**") {
                pattern.insert_str(0, "./");
            }
        }
        let (real, as_written) = Form::both(&pattern, start, env);
        self.forms.push(real);
        self.wider_forms.extend(as_written);

        // The user's own rules hold in every folder of the project. Claude Code starts a relative path at
        // the folder that it was started in.
        let mut other_starts = match (&source.folder, source.dialect) {
            _ if written.starts_with(['/', '~']) => Vec::new(),
            (None, _) => env.project_folders(),
            (Some(_), FileDialect::ClaudeCode) => vec![env.project()],
            (Some(_), FileDialect::Biu) => Vec::new(),
        };
        other_starts.retain(|other| *other != start);
        if source.dialect == FileDialect::Biu && is_meant_for_project(written, source, env) {
            pattern.insert(0, '.');
            other_starts.push(source.folder.as_deref().unwrap_or(env.root()));
        }
        for other in other_starts {
            self.wider_forms.push(Form::both(&pattern, other, env).0);
        }
    }

    /// Returns whether the pattern matches `target`. A rule that permits is judged only by where
    /// the path really leads. One that forbids is also judged by the path as it was named.
    pub(crate) fn matches(&self, target: &ResolvedPath, effect: RuleEffect) -> bool {
        match effect {
            RuleEffect::Permits => self.holds(&self.forms, &target.real, 1, effect),
            RuleEffect::Forbids => {
                self.forbids(&target.real)
                    || (target.named != target.real && self.forbids(&target.named))
            }
        }
    }

    /// Returns the files and folders that the pattern names without a wildcard.
    pub(crate) fn plain_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.forms.iter().filter_map(|form| form.tree.as_ref())
    }

    fn forbids(&self, path: &Path) -> bool {
        let levels = if self.means_folders { usize::MAX } else { 1 };
        self.holds(&self.forms, path, levels, RuleEffect::Forbids)
            || self.holds(&self.wider_forms, path, levels, RuleEffect::Forbids)
            || self.has_bare_name(path)
    }

    /// Returns whether one of `forms` matches `path`, or one of the folders that hold it, up to `levels`
    /// paths in all.
    fn holds(&self, forms: &[Form], path: &Path, levels: usize, effect: RuleEffect) -> bool {
        let in_project = self.in_project(path);
        let places = [path].into_iter().chain(in_project.as_deref());
        let mut places = places.flat_map(|path| path.ancestors().take(levels));
        places.any(|place| forms.iter().any(|form| form.matches_for(place, effect)))
    }

    /// Returns whether the file, or a folder on the way to it, has one of the bare names. The folders that
    /// hold the project do not count, or a name such as `build` could cover all of it.
    fn has_bare_name(&self, path: &Path) -> bool {
        if self.bare_names.is_empty() {
            return false;
        }
        let in_project = self.in_project(path);
        let path = in_project.as_deref().unwrap_or(path);
        let mut shared = path.iter().zip(&self.project).take_while(|(a, b)| a == b).count();
        // A project's `tmp/` is no word about `/var/tmp`, so outside it only the file's own name counts.
        if self.owner.as_ref().is_some_and(|owner| !is_below(path, owner)) {
            shared = path.iter().count().saturating_sub(1);
        }
        let mut names = path.iter().skip(shared).map(|name| folded(&name.to_string_lossy()));
        names.any(|name| self.bare_names.iter().any(|bare| bare.matches(&name)))
    }

    /// Matches the pattern, as it is written, against text that is no path, such as a search query.
    pub(crate) fn matches_text(&self, text: &str) -> bool {
        Glob::new("", &self.content).matches(text)
    }

    /// Works like [`Self::matches_text`], but also accepts text that starts with the pattern and a
    /// slash, unless `/..` follows.
    pub(crate) fn starts_text(&self, text: &str) -> bool {
        let rest = text.strip_prefix(self.content.trim_end_matches('/'));
        self.matches_text(text)
            || rest.is_some_and(|rest| rest.starts_with('/') && !rest.contains("/.."))
    }

    /// Maps a path in a worktree to the same path in the project, because a rule about a file of
    /// the project also applies to its copies. Returns `None` for any other path.
    fn in_project(&self, path: &Path) -> Option<PathBuf> {
        if !is_below(path, &self.worktrees) {
            return None;
        }
        let below = path.strip_prefix(&self.worktrees).ok()?;
        Some(self.root.components().chain(below.components().skip(1)).collect())
    }

    /// Returns whether the pattern could match something inside `folder`, or a worktree's copy of
    /// it.
    pub(crate) fn may_match_below(&self, folder: &Path) -> bool {
        !self.bare_names.is_empty()
            || self.may_match_just_below(folder)
            || (is_below(&self.worktrees, folder)
                && self.worktrees.exists()
                && self.may_match_just_below(&self.root))
            || self.in_project(folder).is_some_and(|folder| self.may_match_just_below(&folder))
    }

    /// Works like [`Self::may_match_below`], but takes no account of worktrees.
    fn may_match_just_below(&self, folder: &Path) -> bool {
        let start = format!("{}/", folder.to_string_lossy().trim_end_matches('/'));
        self.forms.iter().chain(&self.wider_forms).any(|form| {
            form.tree.as_ref().is_some_and(|tree| is_below(tree, folder))
                || form.glob.as_ref().is_some_and(|glob| glob.may_match(&start))
        })
    }
}

/// Returns the pattern as it is, and what its braces stand for.
fn alternatives(content: &str) -> Vec<String> {
    let mut all = vec![content.to_owned()];
    let mut next = 0;
    while let Some(pattern) = all.get(next).cloned()
        && all.len() < MAX_ALTERNATIVES
    {
        next += 1;
        let Some(comma) = pattern.find(',') else { continue };
        if let Some(open) = pattern[..comma].rfind('{')
            && let Some((choices, after)) = pattern[open + 1..].split_once('}')
            && choices.contains(',')
        {
            all.extend(
                choices.split(',').map(|choice| format!("{}{choice}{after}", &pattern[..open])),
            );
        }
    }
    all
}

/// Returns the name in lower case and with its accents composed, where the file system ignores those
/// differences. Elsewhere the name stays as it is.
fn folded(name: &str) -> String {
    if NAMES_IGNORE_CASE { name.to_lowercase().nfc().collect() } else { name.to_owned() }
}

impl Form {
    /// Compiles a pattern whose relative paths start at `base`. Returns it with its symlinks resolved, and
    /// also as it is written if that differs.
    fn both(content: &str, base: &Path, env: &Environment) -> (Self, Option<Self>) {
        let plain = match content.find(WILDCARDS) {
            Some(at) => content[..at].rfind('/').map_or(0, |slash| slash + 1),
            None => content.len(),
        };
        let (start, pattern) = content.split_at(plain);
        let start = if content.starts_with("**") {
            "/".into()
        } else {
            base.join(paths::expand(start, env))
        };
        let written = without_dots(&start);
        let real = real_path(&start).unwrap_or(start);
        (Self::new(&real, pattern), (written != real).then(|| Self::new(&written, pattern)))
    }

    /// Compiles `pattern`, which is empty or has a wildcard in its first segment, below `start`.
    fn new(start: &Path, pattern: &str) -> Self {
        let mut form = Self::exact(start, pattern);
        if NAMES_IGNORE_CASE {
            let start = folded(&start.to_string_lossy());
            form.folded = Some(Box::new(Self::exact(start.as_ref(), &folded(pattern))));
        }
        form
    }

    fn exact(start: &Path, pattern: &str) -> Self {
        let text = format!("{}/", start.to_string_lossy().trim_end_matches('/'));
        let is_below = pattern == "**";
        let glob = if pattern.is_empty() || is_below {
            None
        } else {
            Some(Glob::new(&text, pattern.trim_end_matches('/')))
        };
        let tree = if is_below {
            Some(start.to_owned())
        } else if pattern.contains("**") {
            None
        } else {
            Some(start.join(pattern))
        };
        Self {
            glob,
            tree,
            folder: pattern.strip_suffix("/**").map(|folder| Glob::new(&text, folder)),
            folded: None,
        }
    }

    /// A file that exists is judged as it is spelt on the disk. But `GEN/a` can also create what will
    /// later be read as `gen/a`, so a rule that forbids ignores case where the file system does.
    fn matches_for(&self, path: &Path, effect: RuleEffect) -> bool {
        if effect == RuleEffect::Forbids
            && let Some(form) = &self.folded
            && form.matches(folded(&path.to_string_lossy()).as_ref())
        {
            return true;
        }
        self.matches(path)
    }

    fn matches(&self, path: &Path) -> bool {
        let mut globs = self.glob.iter().chain(&self.folder);
        self.tree.as_ref().is_some_and(|tree| is_below(path, tree))
            || globs.any(|glob| glob.matches(&path.to_string_lossy()))
    }
}
