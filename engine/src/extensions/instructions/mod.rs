//! Finds the instruction files for the model: biu's own, Claude Code's and Codex's. `loader` reads each with its
//! imports, and `rules` finds the files in `.claude/rules`.

mod loader;
mod rules;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use loader::Loader;
pub(crate) use rules::PathRule;

use super::SearchScope;
use super::text::{self, is_there};
use crate::system::Environment;

/// The files of other agents that a `BIUMIND.md` beside them takes the place of.
pub(super) const FALLBACK_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const FILE_NAME: &str = "BIUMIND.md";
/// Codex reads this in the place of the `AGENTS.md` beside it.
const OVERRIDE_FILE: &str = "AGENTS.override.md";
const IN_CLAUDE_FOLDER: &str = ".claude/CLAUDE.md";
const IN_OWN_FOLDER: &str = ".biumind/BIUMIND.md";
const LOCAL_FILES: [&str; 2] = ["CLAUDE.local.md", "BIUMIND.local.md"];
/// Where an organisation puts its instructions for Claude Code.
const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
const MAX_CHARS: usize = 40_000;

#[derive(Debug, Default)]
pub(crate) struct Instructions {
    /// The files that were loaded, the most general first.
    pub(crate) files: Vec<InstructionFile>,
    /// The rules that load only once the model works on a file that they name.
    pub(crate) path_rules: Vec<PathRule>,
    /// Each file that another takes the place of, with that other one.
    pub(crate) hidden: Vec<(PathBuf, PathBuf)>,
    /// Each file with an import of a Markdown file that does not exist, with the path as it is written.
    pub(crate) missing_imports: BTreeSet<(PathBuf, String)>,
    pub(crate) notices: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct InstructionFile {
    pub(crate) layer: Layer,
    pub(crate) path: PathBuf,
    /// The size of the text that the model gets, imports included.
    pub(crate) bytes: usize,
    pub(crate) is_truncated: bool,
    pub(crate) imports: Vec<PathBuf>,
    text: String,
}

/// Whose instructions a file holds: the user's for all projects, the project's, or the user's for
/// this project.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layer {
    User,
    Project,
    Local,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::User => "user",
            Self::Project => "project",
            Self::Local => "local",
        })
    }
}

impl Instructions {
    pub(crate) fn load(scope: &SearchScope) -> Self {
        let mut loader = Loader::new(scope);
        let env = scope.env;
        for folder in MANAGED_FOLDERS {
            loader.add(Layer::User, folder.as_ref(), "CLAUDE.md");
        }
        add_first(&mut loader, Layer::User, &env.codex_dir(), &[OVERRIDE_FILE, "AGENTS.md"]);
        loader.add(Layer::User, &env.claude_dir(), "CLAUDE.md");
        rules::add(&mut loader, Layer::User, &env.claude_dir(), env.root());
        loader.add(Layer::User, &env.settings_dir(), FILE_NAME);
        let fallbacks = codex_fallbacks(env);
        let from_the_top: Vec<_> = env.project().ancestors().collect();
        for directory in from_the_top.iter().rev() {
            add_directory(&mut loader, directory, &fallbacks);
        }
        for directory in env.project_folders() {
            for name in LOCAL_FILES {
                loader.add(Layer::Local, directory, name);
            }
        }
        for directory in scope.further_directories {
            add_directory(&mut loader, directory, &fallbacks);
        }
        loader.instructions
    }

    /// Returns whether `folder` has an instruction file.
    pub(crate) fn are_in(folder: &Path) -> bool {
        let others = [FILE_NAME, OVERRIDE_FILE, ".claude/rules", "CLAUDE.local.md"];
        let mut names =
            others.into_iter().chain(FALLBACK_FILES).chain([IN_CLAUDE_FOLDER, IN_OWN_FOLDER]);
        folder.is_dir() && names.any(|name| is_there(&folder.join(name)))
    }

    /// Loads the files of one of the project's subfolders.
    pub(crate) fn of_folder(folder: &Path, scope: &SearchScope) -> Self {
        let mut loader = Loader::new(scope);
        add_directory(&mut loader, folder, &[]);
        loader.add(Layer::Local, folder, "CLAUDE.local.md");
        loader.instructions
    }

    /// Returns the files as a section of the system prompt, which is empty if there are none.
    pub(crate) fn render(&self) -> String {
        if self.files.is_empty() {
            return String::new();
        }
        let mut prompt = "Follow these instruction files. Later ones are more specific.".to_owned();
        for file in &self.files {
            prompt += &format!("\n\n## {} ({}){}", file.path.display(), file.layer, file.body());
        }
        prompt
    }
}

impl InstructionFile {
    /// Returns whether the system prompt has this text already, as it does if the file links to the root's.
    pub(crate) fn is_part_of(&self, prompt: &str) -> bool {
        prompt.contains(&format!("){}", self.body()))
    }

    pub(crate) fn as_news(&self, name: &str, folder: &str) -> String {
        format!("Follow {name} for your work in {folder}:{}", self.body())
    }

    fn body(&self) -> String {
        let mut body = format!("\n\n{}", self.text);
        if self.is_truncated {
            body += &format!(
                "\n[truncated at {} characters]",
                self.text.chars().count().next_multiple_of(MAX_CHARS)
            );
        }
        body
    }
}

fn add_directory(loader: &mut Loader, directory: &Path, codex_fallbacks: &[String]) {
    let mut names = vec![FILE_NAME, OVERRIDE_FILE, "AGENTS.md"];
    names.extend(codex_fallbacks.iter().map(String::as_str));
    // A project with a `BIUMIND.md` is written for biu, where a folder has one such file and imports the others.
    if directory.ancestors().any(|folder| is_there(&folder.join(FILE_NAME))) {
        names.push("CLAUDE.md");
        add_first(loader, Layer::Project, directory, &names);
    } else {
        add_first(loader, Layer::Project, directory, &names);
        loader.add(Layer::Project, directory, "CLAUDE.md");
    }
    // In the home folder these are the user's own, which have been looked for in their proper places.
    if is_there(&directory.join(".claude")) && !loader.scope.is_home(directory) {
        loader.add(Layer::Project, directory, IN_CLAUDE_FOLDER);
        rules::add(loader, Layer::Project, &directory.join(".claude"), directory);
    }
    loader.add(Layer::Project, directory, IN_OWN_FOLDER);
}

/// Adds the first of `names` that is there and not empty.
fn add_first(loader: &mut Loader, layer: Layer, directory: &Path, names: &[&str]) {
    let is_filled = |name: &&&str| {
        let found = directory.join(name).symlink_metadata();
        found.is_ok_and(|file| file.len() > 0 || **name == FILE_NAME)
    };
    let mut present = names.iter().filter(is_filled);
    let Some(first) = present.next() else { return };
    loader.add(layer, directory, first);
    for name in present {
        loader.note_hidden(directory.join(name), directory.join(first));
    }
}

/// Returns the further names of instruction files that the user has told Codex.
fn codex_fallbacks(env: &Environment) -> Vec<String> {
    let config = text::read(&env.codex_dir().join("config.toml")).unwrap_or_default();
    let config: toml::Table = toml::from_str(&config).unwrap_or_default();
    let names = config.get("project_doc_fallback_filenames").and_then(toml::Value::as_array);
    let names = names.into_iter().flatten().filter_map(toml::Value::as_str);
    names.filter(|name| !name.contains('/')).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::scratch::Scratch;

    fn texts(scope: &SearchScope) -> Vec<String> {
        Instructions::load(scope).files.into_iter().map(|file| file.text).collect()
    }

    #[test]
    fn files_load_once_from_the_general_to_the_specific() {
        let scratch = Scratch::started_in("home/repo/app");
        scratch.write_all(&[
            ("home/.biumind/BIUMIND.md", "user"),
            ("home/repo/BIUMIND.md", "root"),
            ("home/repo/AGENTS.md", "hidden"),
            ("home/repo/.biumind/BIUMIND.md", "inner"),
            ("home/repo/app/AGENTS.md", "app"),
            ("home/repo/app/CLAUDE.md", "hidden"),
            ("home/repo/app/BIUMIND.local.md", "local"),
            ("more/CLAUDE.md", "more"),
        ]);
        let scope =
            SearchScope { further_directories: &[scratch.path("more")], ..scratch.untrusted() };
        assert_eq!(texts(&scope), ["user", "root", "inner", "app", "local", "more"]);
        let excludes = &["~/repo/*.md", "*.local.md", "more/CLA"].map(str::to_owned);
        assert_eq!(texts(&SearchScope { excludes, ..scope }), ["user", "inner", "app"]);
    }

    #[test]
    fn the_files_of_other_agents_load_and_copies_and_links_only_once() {
        let scratch = Scratch::started_in("home/repo/app");
        scratch.write_all(&[
            ("home/.codex/AGENTS.md", "overridden"),
            ("home/.codex/AGENTS.override.md", "codex"),
            ("home/.codex/config.toml", "project_doc_fallback_filenames = ['TEAM.md']"),
            ("home/.claude/CLAUDE.md", "claude\n<!-- for people\nonly -->"),
            ("home/.claude/rules/mine.md", "my rule"),
            ("home/repo/AGENTS.md", "same"),
            ("home/repo/CLAUDE.md", "\u{feff}same\r\n"),
            ("home/repo/.claude/CLAUDE.md", "inner"),
            ("home/repo/.claude/rules/deep/all.md", "---\ndescription: a\n---\nrule"),
            ("home/repo/.claude/rules/some.md", "---\npaths: src/**\n---\nlater"),
            ("home/repo/app/TEAM.md", "team"),
            ("home/repo/app/CLAUDE.md", "@TEAM.md"),
            ("home/repo/app/CLAUDE.local.md", "local"),
        ]);
        scratch.link("home/repo/app/.claude/CLAUDE.md", "home/repo/AGENTS.md");
        let expected = ["codex", "claude", "my rule", "same", "inner", "rule", "team", "local"];
        assert_eq!(texts(&scratch.trusted()), expected);
        let Instructions { path_rules, hidden, .. } = Instructions::load(&scratch.trusted());
        assert_eq!((path_rules.len(), hidden.len()), (1, 1));
    }

    #[test]
    fn an_import_in_a_sentence_follows_that_line() {
        let scratch = Scratch::new();
        scratch.write_all(&[
            ("project/a.md", "A"),
            ("project/b.md", "B"),
            ("project/docs/c.md", "C"),
        ]);
        scratch.write(
            "project/CLAUDE.md",
            "See **@a.md**, `@b.md`, me@b.md, @docs (@docs/c.md).\nEnd.",
        );
        let text = "See **@a.md**, `@b.md`, me@b.md, @docs (@docs/c.md).\n\
                    <file name=\"a.md\">\nA\n</file>\n<file name=\"docs/c.md\">\nC\n</file>\nEnd.";
        assert_eq!(texts(&scratch.trusted()), [text]);
    }

    #[test]
    fn a_line_of_its_own_imports() {
        let scratch = Scratch::new();
        scratch.write_all(&[
            ("project/docs/a b.md", "\u{feff}a\r\n@c.md\r\n"),
            ("project/docs/c.md", "c"),
            ("home/h.md", "h"),
        ]);
        for (text, expected) in [
            ("@docs/a b.md\n @~/h.md \nend", "a\nc\nh\nend"),
            ("@docs/c.md\n@docs/c.md\n@BIUMIND.md\n@gone", "c\n@docs/c.md\n@BIUMIND.md\n@gone"),
            ("see @docs/c.md", "see @docs/c.md"),
            ("````\n```\n@docs/c.md\n````\n@docs/c.md", "````\n```\n@docs/c.md\n````\nc"),
        ] {
            scratch.write("project/BIUMIND.md", text);
            assert_eq!(texts(&scratch.trusted()), [expected]);
        }
    }

    #[test]
    fn an_untrusted_project_reaches_nothing_outside() {
        let scratch = Scratch::new();
        scratch.write_all(&[("home/a", "1"), ("home/b", "2"), ("home/c", "3")]);
        scratch.write("project/BIUMIND.md", "@../home/a\n@door");
        scratch.link("project/door", "home/b");
        scratch.link("project/BIUMIND.local.md", "home/c");
        assert_eq!(texts(&scratch.untrusted()), ["@../home/a\n@door"]);
        assert_eq!(Instructions::load(&scratch.untrusted()).notices.len(), 3);
        assert_eq!(texts(&scratch.trusted()), ["1\n2", "3"]);
    }

    #[test]
    fn imports_do_not_push_out_the_lines_of_another_agents_file() {
        let scratch = Scratch::new();
        let imports: String = (0..9).map(|number| format!("See @{number}.md\n")).collect();
        scratch.write("project/CLAUDE.md", imports + "The last line.");
        for number in 0..9 {
            scratch.write(&format!("project/{number}.md"), "x".repeat(30_000));
        }
        let instructions = Instructions::load(&scratch.trusted());
        assert!(instructions.files[0].text.ends_with("The last line."));
        assert_eq!((instructions.files[0].imports.len(), instructions.notices.len()), (6, 3));
    }

    #[test]
    fn a_long_file_is_cut_and_marked() {
        let scratch = Scratch::new();
        for (chars, is_truncated) in [(MAX_CHARS, false), (MAX_CHARS + 1, true), (1 << 20, true)] {
            scratch.write("project/BIUMIND.md", "é".repeat(chars) + "\n");
            let instructions = Instructions::load(&scratch.trusted());
            assert_eq!(instructions.files[0].bytes, 2 * MAX_CHARS);
            assert_eq!(instructions.render().contains("[truncated"), is_truncated);
        }
    }
}
