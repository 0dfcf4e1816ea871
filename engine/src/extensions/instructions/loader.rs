//! Reads instruction files with their imports, each once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{InstructionFile, Instructions, Layer, MAX_CHARS};
use crate::extensions::SearchScope;
use crate::extensions::frontmatter::Document;
use crate::extensions::markdown::{Fence, code_spans};
use crate::extensions::path_pattern::PathPattern;
use crate::extensions::text::{self, file_name, is_there, skipped};

const MAX_IMPORT_DEPTH: usize = 64;
/// Other agents cut nothing, so their files get more room. The last [`MAX_CHARS`] of it are kept from further
/// imports, so that those do not push out the file's own lines.
const MAX_FOREIGN_CHARS: usize = 5 * MAX_CHARS;
const LEADS_OUT: &str = "it lies outside the working directories, and this folder is not trusted. To trust it: /trust here";

pub(super) struct Loader<'a> {
    pub(super) scope: &'a SearchScope<'a>,
    pub(super) instructions: Instructions,
    excludes: Vec<PathPattern>,
    /// The real paths of the files that were loaded, so that none is loaded twice.
    seen: HashSet<PathBuf>,
    /// Their texts before any import, by which a copy is known.
    originals: Vec<(PathBuf, String)>,
}

/// One file's text, while its imports are being filled in.
#[derive(Default)]
struct Draft {
    text: String,
    chars: usize,
    limit: usize,
    is_truncated: bool,
    imports: Vec<PathBuf>,
    /// Whether imports must stay in the working directories, because the project is not trusted.
    is_confined: bool,
}

impl<'a> Loader<'a> {
    pub(super) fn new(scope: &'a SearchScope) -> Self {
        let mut excludes = Vec::new();
        let mut instructions = Instructions::default();
        for written in scope.excludes {
            match PathPattern::new(written, scope.env.home()) {
                Ok(pattern) => excludes.push(pattern),
                Err(cause) => instructions.notices.push(format!("in claudeMdExcludes, {cause}")),
            }
        }
        Self { scope, instructions, excludes, seen: HashSet::new(), originals: Vec::new() }
    }

    pub(super) fn add(&mut self, layer: Layer, directory: &Path, name: &str) {
        self.add_part(layer, directory, directory.join(name), |text| text);
    }

    /// Adds a file of a `rules` folder, without its frontmatter.
    pub(super) fn add_rule(&mut self, layer: Layer, directory: &Path, path: PathBuf) {
        self.add_part(layer, directory, path, |text| {
            Document::parse(&text).map_or(text, |it| it.body)
        });
    }

    fn add_part(
        &mut self,
        layer: Layer,
        directory: &Path,
        path: PathBuf,
        part: fn(String) -> String,
    ) {
        if !is_there(&path) {
            return;
        }
        let is_confined =
            layer != Layer::User && !self.scope.is_trusted && !self.scope.is_home(directory);
        // The file of a parent directory loads although it lies outside the working directories. It
        // must not be a link that leads out of that directory, though.
        let may_load = |real: &Path| !is_confined || real.starts_with(directory);
        // The user's own instruction file is sent whatever the rules let the model read.
        let Some(text) = self.open(&path, layer == Layer::User, may_load).map(part) else { return };
        if self.is_copy(&path, &text) {
            return;
        }
        let limit = if is_own(&path) { MAX_CHARS } else { MAX_FOREIGN_CHARS };
        let mut draft = Draft { is_confined, limit, ..Draft::default() };
        self.inline(&text, &path, &mut draft, 0);
        let only_repeats =
            draft.text.trim().lines().all(|line| {
                self.import_on(line, &path).is_some_and(|import| self.has_loaded(&import))
            });
        self.originals.push((path.clone(), text));
        let Draft { text, is_truncated, imports, .. } = draft;
        if is_truncated {
            self.notice(format!("{} is cut at {limit} characters", path.display()));
        }
        let text = text.trim_end().to_owned();
        if !only_repeats {
            let bytes = text.len();
            self.instructions.files.push(InstructionFile {
                layer,
                path,
                bytes,
                is_truncated,
                imports,
                text,
            });
        }
    }

    /// Notes that `by` takes the place of `path`, unless the model gets that text anyway.
    pub(super) fn note_hidden(&mut self, path: PathBuf, by: PathBuf) {
        let text = text::read_start(&path).unwrap_or_default();
        let only_imports =
            |line| self.import_on(line, &path).is_some_and(|it| self.has_loaded(&it));
        if !self.has_loaded(&path)
            && !self.is_copy(&path, &text)
            && !text.trim().lines().all(only_imports)
        {
            self.instructions.hidden.push((path, by));
        }
    }

    fn has_loaded(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.seen.contains(&real))
    }

    /// Returns whether a file with this text has been loaded. In another folder, its imports may be other files.
    fn is_copy(&self, path: &Path, text: &str) -> bool {
        self.originals.iter().any(|(earlier, original)| {
            original.trim() == text.trim()
                && (earlier.parent() == path.parent() || !text.contains('@'))
        })
    }

    /// Reads a file, unless it is excluded, was loaded before or may not be loaded. `may_load`
    /// decides about a file whose real path is outside the working directories.
    fn open(
        &mut self,
        path: &Path,
        is_users: bool,
        may_load: impl Fn(&Path) -> bool,
    ) -> Option<String> {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_excluded = self.excludes.iter().any(|it| it.matches(path) || it.matches(&real));
        if is_excluded || self.seen.contains(&real) {
            return None;
        }
        let text = if !is_users && (self.scope.is_withheld)(path) {
            Err("it holds secrets, or a permission rule keeps it from the model".to_owned())
        } else if self.scope.is_in_working_directories(&real) || may_load(&real) {
            self.seen.insert(real);
            text::read_start(path)
        } else {
            Err(LEADS_OUT.to_owned())
        };
        text.map_err(|cause| self.notice(skipped(path, &cause))).ok()
    }

    /// Appends `text` to the draft. An import on a line of its own is replaced by the file that it names, and
    /// one in a sentence follows that line. An import that cannot be loaded stays as it is written.
    fn inline(&mut self, text: &str, file: &Path, draft: &mut Draft, depth: usize) {
        // In biu's own files, a comment is sent and an `@` in a sentence is plain text.
        let is_own = is_own(file);
        let mut fence = Fence::default();
        let mut lines = text.lines();
        while let Some(mut line) = lines.next().filter(|_| !draft.is_truncated) {
            if fence.covers(line) {
                draft.push_line(line);
                continue;
            }
            if !is_own && line.starts_with("<!--") {
                let mut later = lines.clone();
                if let Some((_, rest)) =
                    std::iter::once(line).chain(&mut later).find_map(|it| it.split_once("-->"))
                {
                    lines = later;
                    line = rest;
                }
            }
            if let Some(path) = self.import_on(line, file) {
                match self.open_import(&path, draft, depth) {
                    Some(imported) => self.inline(&imported, &path, draft, depth + 1),
                    None => draft.push_line(line),
                }
                continue;
            }
            draft.push_line(line);
            for written in mentions(line).into_iter().filter(|_| !is_own) {
                let found = self.locate(written, file);
                if found.is_none() && written.ends_with(".md") {
                    self.instructions.missing_imports.insert((file.to_owned(), written.to_owned()));
                }
                if let Some(path) = found.filter(|path| path.is_file())
                    && let Some(imported) = self.open_import(&path, draft, depth)
                {
                    draft.push_line(&format!("<file name={written:?}>"));
                    self.inline(&imported, &path, draft, depth + 1);
                    draft.push_line("</file>");
                }
            }
        }
    }

    fn open_import(&mut self, path: &Path, draft: &mut Draft, depth: usize) -> Option<String> {
        if depth == MAX_IMPORT_DEPTH {
            self.notice(skipped(path, &format!("imports go at most {depth} deep")));
            return None;
        }
        if draft.chars > MAX_FOREIGN_CHARS - MAX_CHARS && !self.has_loaded(path) {
            self.notice(skipped(path, "the file that imports it is too long already"));
            return None;
        }
        let text = self.open(path, false, |_| !draft.is_confined)?;
        draft.imports.push(path.components().collect());
        Some(text)
    }

    /// Returns the path that a line of `file` imports, if the line is `@path` and that path exists.
    fn import_on(&self, line: &str, file: &Path) -> Option<PathBuf> {
        self.locate(line.trim().strip_prefix('@').filter(|written| !written.is_empty())?, file)
    }

    fn locate(&self, written: &str, file: &Path) -> Option<PathBuf> {
        let written = &written.replace("\\ ", " ");
        if let Some(below_home) = written.strip_prefix("~/") {
            return Some(self.scope.env.home().join(below_home)).filter(|path| path.exists());
        }
        // If `file` is a link, the import may be relative to the link or to its target.
        let beside = |file: &Path| Some(file.parent()?.join(written)).filter(|path| path.exists());
        beside(file).or_else(|| beside(&file.canonicalize().ok()?))
    }

    pub(super) fn notice(&mut self, notice: String) {
        if !self.instructions.notices.contains(&notice) {
            self.instructions.notices.push(notice);
        }
    }
}

fn is_own(file: &Path) -> bool {
    file_name(file).starts_with("BIUMIND")
}

/// Returns the word after each `@` that starts a word and is not in a code span, without punctuation.
fn mentions(line: &str) -> Vec<&str> {
    let spans = code_spans(line);
    let mut words = Vec::new();
    for (at, _) in line.match_indices('@') {
        let starts_word =
            line[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || "([*_".contains(c));
        if starts_word && !spans.iter().any(|span| span.contains(&at)) {
            let word = first_word(&line[at + 1..]);
            words.push(word.trim_end_matches(['.', ';', ':', '!', '?', '*', '_']));
        }
    }
    words
}

/// Returns the path at the start of `text`. A space belongs to it if a backslash comes first.
fn first_word(text: &str) -> &str {
    for (at, c) in text.char_indices() {
        let is_escaped = c == ' ' && text[..at].ends_with('\\');
        if (c.is_whitespace() && !is_escaped) || "#]),".contains(c) {
            return &text[..at];
        }
    }
    text
}

impl Draft {
    /// Appends as much of the line as fits within the limit.
    fn push_line(&mut self, line: &str) {
        let separator = if self.chars > 0 { "\n" } else { "" };
        let mut chars = separator.chars().chain(line.chars());
        for c in chars.by_ref().take(self.limit - self.chars) {
            self.text.push(c);
            self.chars += 1;
        }
        self.is_truncated = chars.any(|c| !c.is_whitespace());
    }
}
