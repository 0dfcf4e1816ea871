//! Writes the text of a first `BIUMIND.md`, from what the project's files show about its tools.

use std::path::Path;

use super::instructions::FALLBACK_FILES;
use super::text::{self, file_name};

const TASKS: [&str; 3] = ["build", "test", "lint"];
/// The stacks whose commands are always the same. Each has a name, the files that show it, and a
/// command for each of [`TASKS`], which is empty if there is none.
const FIXED_STACKS: [(&str, &str, [&str; 3]); 11] = [
    ("Rust", "Cargo.toml", ["cargo build", "cargo test", "cargo clippy --all-targets"]),
    ("Go", "go.mod", ["go build ./...", "go test ./...", "go vet ./..."]),
    ("Deno", "deno.json deno.jsonc", ["", "deno test", "deno lint"]),
    ("Maven", "pom.xml", ["mvn package", "mvn test", ""]),
    ("Gradle", "build.gradle build.gradle.kts", ["gradle assemble", "gradle test", "gradle check"]),
    (".NET", ".sln .slnx .csproj .fsproj", ["dotnet build", "dotnet test", ""]),
    ("Swift", "Package.swift", ["swift build", "swift test", ""]),
    ("Elixir", "mix.exs", ["mix compile", "mix test", "mix format --check-formatted"]),
    ("Zig", "build.zig", ["zig build", "zig build test", ""]),
    ("Dart", "pubspec.yaml", ["", "dart test", "dart analyze"]),
    (
        "CMake",
        "CMakeLists.txt",
        ["cmake -B build && cmake --build build", "ctest --test-dir build", ""],
    ),
];
/// Each pair is a program, and the script that takes its place in a project that has one.
const WRAPPERS: [(&str, &str); 2] = [("gradle", "gradlew"), ("mvn", "mvnw")];

/// A language or build tool that the project uses.
struct Stack {
    name: String,
    /// The command for each of [`TASKS`], if there is one.
    commands: [Option<String>; 3],
}

/// The files at the top of a project.
struct Survey<'a> {
    project: &'a Path,
    names: Vec<String>,
}

pub(crate) fn starter_instructions(project: &Path) -> String {
    let paths = text::visible_entries(project).unwrap_or_default();
    let survey = Survey { project, names: paths.iter().map(|path| file_name(path)).collect() };
    // A folder's `BIUMIND.md` hides its `AGENTS.md` and `CLAUDE.md`, so the new file imports those.
    let earlier = FALLBACK_FILES.iter().filter(|name| text::is_there(&project.join(name)));
    let import: String = earlier.map(|name| format!("@{name}\n\n")).collect();
    let mut page = format!("# {}\n\n{import}## Commands\n", file_name(project));
    let stacks = survey.stacks();
    if stacks.is_empty() {
        page += "\n<!-- How to build, test and lint this project. -->\n";
    }
    for Stack { name, commands } in stacks {
        page += &format!("\n{name}\n");
        for (task, command) in TASKS.iter().zip(commands) {
            if let Some(command) = command {
                page += &format!("- {task}: `{command}`\n");
            }
        }
    }
    page + "\n## Conventions\n\n<!-- What a newcomer would get wrong, and the code does not show. -->\n"
}

impl Survey<'_> {
    fn stacks(&self) -> Vec<Stack> {
        let fixed = FIXED_STACKS.iter().filter(|(_, signs, _)| self.has(signs));
        let fixed = fixed.map(|(name, _, commands)| Stack {
            name: name.to_string(),
            commands: commands.map(|command| (!command.is_empty()).then(|| self.wrapped(command))),
        });
        let others = [
            self.node(),
            self.python(),
            self.ruby(),
            self.scripts("PHP", "composer.json", "composer run"),
            self.targets("Make", "GNUmakefile Makefile makefile", "make"),
            self.targets("just", "justfile Justfile", "just"),
        ];
        fixed.chain(others.into_iter().flatten()).collect()
    }

    /// Returns whether the project has one of `signs`. They are separated by spaces, and each is a
    /// file's name, or an ending if it starts with a dot.
    fn has(&self, signs: &str) -> bool {
        let fits = |name: &str, sign: &str| {
            name == sign || (sign.starts_with('.') && name.ends_with(sign))
        };
        signs.split(' ').any(|sign| self.names.iter().any(|name| fits(name, sign)))
    }

    /// Returns the joined text of those of the space-separated `files` that can be read.
    fn text_of(&self, files: &str) -> String {
        let texts = files.split(' ').flat_map(|file| text::read(&self.project.join(file)));
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Returns `command` with its program replaced by the project's wrapper script, if there is
    /// one.
    fn wrapped(&self, command: &str) -> String {
        for (program, script) in WRAPPERS {
            if self.has(script)
                && let Some(arguments) = command.strip_prefix(program)
            {
                return format!("./{script}{arguments}");
            }
        }
        command.to_owned()
    }

    fn node(&self) -> Option<Stack> {
        let package = text::read_json(&self.project.join("package.json")).unwrap_or_default();
        let declared = package["packageManager"].as_str().and_then(|it| it.split('@').next());
        let managers = [
            ("pnpm", "pnpm-lock.yaml"),
            ("yarn", "yarn.lock"),
            ("bun", "bun.lock bun.lockb"),
            ("npm", "package-lock.json"),
        ];
        let manager = managers.iter().find(|(name, _)| declared == Some(name));
        let manager = manager.or_else(|| managers.iter().find(|(_, locks)| self.has(locks)));
        let manager = manager.map_or("npm", |(name, _)| name);
        self.scripts(&format!("Node ({manager})"), "package.json", &format!("{manager} run"))
    }

    /// Returns the stack whose tasks are the `scripts` of a JSON manifest, if the project has that
    /// file.
    fn scripts(&self, name: &str, manifest: &str, runner: &str) -> Option<Stack> {
        let json = text::read_json(&self.project.join(manifest)).unwrap_or_default();
        let command = |task| json["scripts"].get(task).map(|_| format!("{runner} {task}"));
        self.has(manifest).then(|| Stack { name: name.to_owned(), commands: TASKS.map(command) })
    }

    /// Returns the stack whose tasks are targets in a file like a Makefile, if the project has one.
    fn targets(&self, name: &str, files: &str, runner: &str) -> Option<Stack> {
        let text = self.text_of(files);
        let defines = |task| text.lines().any(|line| line.starts_with(&format!("{task}:")));
        let mut commands = TASKS.map(|task| defines(task).then(|| format!("{runner} {task}")));
        if runner == "make" {
            // Without a `build` target, a bare `make` builds.
            commands[0].get_or_insert_with(|| runner.to_owned());
        }
        self.has(files).then(|| Stack { name: name.to_owned(), commands })
    }

    fn python(&self) -> Option<Stack> {
        let files =
            "pyproject.toml setup.py setup.cfg requirements.txt requirements-dev.txt Pipfile";
        let text = self.text_of(files);
        let runners =
            [("uv.lock", "uv run "), ("poetry.lock", "poetry run "), ("Pipfile", "pipenv run ")];
        let runner = runners.iter().find(|(sign, _)| self.has(sign)).map_or("", |(_, run)| run);
        let test = if self.has("manage.py") && !text.contains("pytest") {
            "python manage.py test"
        } else {
            "pytest"
        };
        let lint = if text.contains("ruff") || self.has("ruff.toml") {
            Some("ruff check .")
        } else if text.contains("flake8") {
            Some("flake8")
        } else {
            None
        };
        let commands =
            [None, Some(test), lint].map(|command| command.map(|line| format!("{runner}{line}")));
        self.has(files).then(|| Stack { name: "Python".to_owned(), commands })
    }

    fn ruby(&self) -> Option<Stack> {
        let gems = self.text_of("Gemfile");
        let test = if gems.contains("rspec") { "rspec" } else { "rake test" };
        let commands = [None, Some(test), gems.contains("rubocop").then_some("rubocop")];
        let commands = commands.map(|command| command.map(|it| format!("bundle exec {it}")));
        self.has("Gemfile").then(|| Stack { name: "Ruby".to_owned(), commands })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extensions::scratch::Scratch;

    #[test]
    fn commands_follow_the_projects_files() {
        let scripts = r#"{"scripts": {"test": "vitest", "dev": "vite"}}"#;
        for (files, contents, expected) in [
            ("Cargo.toml", "", "cargo build, cargo test, cargo clippy --all-targets"),
            ("package.json pnpm-lock.yaml", scripts, "pnpm run test"),
            ("package.json", "[broken", ""),
            ("pyproject.toml uv.lock", "[tool.ruff]", "uv run pytest, uv run ruff check ."),
            ("pom.xml mvnw", "", "./mvnw package, ./mvnw test"),
            ("Makefile app.sln", "lint: all", "dotnet build, dotnet test, make, make lint"),
        ] {
            let scratch = Scratch::new();
            for file in files.split(' ') {
                scratch.write(&format!("project/{file}"), contents);
            }
            let page = starter_instructions(scratch.env.project());
            assert_eq!(page.split('`').skip(1).step_by(2).collect::<Vec<_>>().join(", "), expected);
        }
    }
}
