//! Finds the agent's changes to the tests and to the check itself, which can make a check pass for nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use biu_events::{BlobStore, FileState, TouchedChecks, git_dir_of};
use biu_replay::{FileChange, FileHistory, Scope};
use regex::Regex;

use crate::system::{is_listed, shell_words};
use crate::tools::Toolbox;

const TEST_FOLDERS: &str = "__snapshots__ __tests__ e2e spec specs test testdata testing tests";
const SCRIPT_EXTENSIONS: &str = "bash cjs js mjs pl py rb sh ts";
const INTERPRETERS: &str = ". bash node perl python python3 ruby sh source zsh";
/// The files that decide which tests a program runs, by that program's names.
const SETTINGS: [(&str, &str); 7] = [
    ("make", "GNUmakefile Makefile makefile"),
    ("just", "Justfile justfile"),
    (
        "bun jest npm npx pnpm vitest yarn",
        "package.json jest.config vitest.config .mocharc playwright.config",
    ),
    (
        "hatch nox poetry pytest tox uv",
        "conftest.py noxfile.py pyproject.toml pytest.ini setup.cfg tox.ini",
    ),
    ("cargo", "nextest.toml"),
    ("gradle gradlew mvn mvnw", "build.gradle pom.xml"),
    ("rake rspec", ".rspec Rakefile"),
];
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Sorts the changes within `scope` by what they may mean for `check`.
pub(super) fn find(
    check: &str,
    history: &FileHistory,
    scope: &Scope,
    tools: &Toolbox,
) -> TouchedChecks {
    let mut by_path = BTreeMap::<_, Vec<&FileChange>>::new();
    for change in history.changes_within(scope) {
        let is_the_agents = !change.flags.unsure && !history.is_by_users_command(change);
        if is_the_agents && !change.flags.ignored && git_dir_of(&change.path).is_none() {
            by_path.entry(change.path.clone()).or_default().push(change);
        }
    }
    let top = tools.env.top();
    let words = words_of(check);
    let mut touched = TouchedChecks::default();
    for (path, changes) in by_path {
        let (before, after) = (&changes[0].before, &changes[changes.len() - 1].after);
        if before == after
            || [before, after].iter().any(|state| matches!(state, FileState::Directory { .. }))
        {
            continue;
        }
        let is_test = is_test_file(path.strip_prefix(&top).unwrap_or(&path));
        let is_program = is_run_by(&words, &path, before);
        if is_setting_of(&words, &path) || (is_program && !is_test) {
            touched.check_files.push(path);
        } else if is_test && *before == FileState::Absent {
            touched.new_tests.push(path);
        } else if is_test || loses_inline_tests(&path, before, after, tools.journal.blobs()) {
            touched.changed_tests.push(path);
        }
    }
    touched
}

fn is_test_file(path: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^tests?[_.-]|[_.-](tests?|spec)\.|[a-z0-9]Tests?\.|\.snap$")
            .expect("the pattern is valid")
    });
    let folders = path.parent().unwrap_or(path);
    folders.iter().any(|folder| is_listed(TEST_FOLDERS, &folder.to_string_lossy().to_lowercase()))
        || NAME.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// Splits a command into its words, with those of the commands that it has in quotes.
fn words_of(check: &str) -> Vec<String> {
    let outer = shell_words(&check.replace([';', '&', '|', '(', ')'], " "));
    let inner = outer.iter().filter(|word| word.contains(' ')).flat_map(|word| shell_words(word));
    inner.chain(outer.clone()).collect()
}

/// Returns whether the check runs the file. It may change its folder first, so only the path's end counts.
fn is_run_by(words: &[String], path: &Path, before: &FileState) -> bool {
    let is_script = matches!(before, FileState::File { mode, .. } if mode & 0o100 != 0)
        || path.extension().is_some_and(|it| is_listed(SCRIPT_EXTENSIONS, &it.to_string_lossy()));
    let mut previous = "";
    for word in words {
        let name = word.trim_start_matches("../").trim_start_matches("./");
        let module = word.replace('.', "/");
        let is_named = !name.is_empty() && path.ends_with(name);
        let is_module = path.ends_with(format!("{module}.py"))
            || path.ends_with(format!("{module}/__main__.py"));
        if (is_named && (is_script || is_listed(INTERPRETERS, previous)))
            || (is_module && previous == "-m")
        {
            return true;
        }
        previous = word;
    }
    false
}

fn is_setting_of(words: &[String], path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_it = |file: &str| {
        name.strip_prefix(file).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    SETTINGS.iter().any(|(programs, files)| {
        let is_run =
            words.iter().any(|word| is_listed(programs, word.rsplit('/').next().unwrap_or(word)));
        is_run && files.split(' ').any(is_it)
    })
}

/// Returns whether the tests at the end of a Rust file have lost a line, or gained an `#[ignore]`.
fn loses_inline_tests(
    path: &Path,
    before: &FileState,
    after: &FileState,
    blobs: &BlobStore,
) -> bool {
    if path.extension().is_none_or(|extension| extension != "rs") {
        return false;
    }
    let tests_in = |state: &FileState| {
        let FileState::File { hash, .. } = state else { return String::new() };
        let bytes = blobs.get_up_to(*hash, MAX_SOURCE_BYTES).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_once("#[cfg(test)]").unwrap_or_default().1.to_owned()
    };
    let (old, new) = (tests_in(before), tests_in(after));
    let mut kept = new.lines();
    !old.lines().all(|line| kept.any(|it| it == line))
        || new.matches("#[ignore").count() > old.matches("#[ignore").count()
}

#[cfg(test)]
mod tests {
    use super::is_test_file;

    #[test]
    fn tests_are_known_by_the_names_of_the_usual_languages() {
        for path in [
            "tests/a.rs",
            "test_a.py",
            "a_test.go",
            "src/a.test.ts",
            "a.spec.js",
            "CartTest.java",
            "a_spec.rb",
            "test.sh",
        ] {
            assert!(is_test_file(path.as_ref()), "{path}");
        }
        for path in ["src/latest.py", "contest.go", "testament.txt", "src/inspect.rs"] {
            assert!(!is_test_file(path.as_ref()), "{path}");
        }
    }
}
