//! A stand-in for `gh`, whose calls are held against the real one.

use std::path::PathBuf;

use crate::support::*;

const STAND_IN: &str = r#"#!/bin/sh
{ printf '%s\0' "$@"; cat; printf '\36'; } >> "$0.calls"
case "$*" in
ANSWERS
"pr view --json"*) echo 'no pull requests found for branch "topic"' >&2; exit 1 ;;
"pr create"*) echo https://github.example/o/r/pull/12 ;;
esac
"#;
const NEEDS_LOGIN: i32 = 4;

impl World {
    /// `answers` are branches of a shell's `case` on the arguments.
    pub(super) fn with_gh(mut self, answers: &str) -> Self {
        let program = self.write(self.home.join("bin/gh"), STAND_IN.replace("ANSWERS", answers));
        self.sh("chmod +x ~/bin/gh");
        self.env.insert(
            "PATH",
            format!("{}:{}", program.parent().unwrap().display(), self.env["PATH"]),
        );
        self
    }

    /// The arguments of each call that starts so, and then its input.
    #[track_caller]
    pub(super) fn gh_calls(&self, start: &[&str]) -> Vec<Vec<String>> {
        let noted = std::fs::read_to_string(self.home.join("bin/gh.calls")).unwrap_or_default();
        let calls: Vec<Vec<_>> =
            noted.split_terminator('\x1e').map(|call| call.split('\0').collect()).collect();
        for call in &calls {
            self.assert_real_gh_takes(&call[..call.len() - 1]);
        }
        let wanted = calls.into_iter().filter(|call| call.starts_with(start));
        wanted.map(|call| call.into_iter().map(str::to_owned).collect()).collect()
    }

    /// Without a login, it reads its arguments and stops before it would reach GitHub.
    #[track_caller]
    fn assert_real_gh_takes(&self, arguments: &[&str]) {
        let Some(gh) = real_gh() else { return };
        let run = |arguments: &[&str]| Done::of(self.program(gh.to_str().unwrap(), arguments));
        let command = &arguments[..if arguments[0] == "api" { 1 } else { 2 }];
        let help = run(&[command, &["--help"]].concat()).exits(0).stdout;
        assert_has(&help, &["USAGE", &format!("gh {}", command.join(" "))]);
        for flag in arguments.iter().filter(|argument| argument.starts_with("--")) {
            assert_has(&help, &["FLAGS", &format!("{flag} ")]);
        }
        let fields = arguments.iter().skip_while(|argument| **argument != "--json").nth(1);
        for field in fields.iter().flat_map(|fields| fields.split(',')) {
            assert_has(&run(&[command, &["--json"]].concat()).stderr, &[&format!("  {field}\n")]);
        }
        run(arguments).exits(NEEDS_LOGIN);
    }
}

pub(super) fn real_gh() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join("gh")).find(|gh| gh.is_file());
    assert!(found.is_some() || std::env::var_os("BIU_TEST_GH").is_none(), "gh is not installed");
    found
}
