//! The commands for git and GitHub, on real repositories with a bare remote.

mod commit;
mod gh;
mod github;
mod history;

use crate::support::*;

/// A shell that saw it would make the file `bait`.
const BAIT: &str = "$(touch bait) `touch bait`; touch bait";

/// On `main`, which is pushed, with `app.txt` changed since.
fn repository() -> World {
    let world = World::new();
    world.write("app.txt", "old line\n");
    world.commit_all();
    world.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -qu origin main");
    world.write("app.txt", "changed line\n");
    world
}

impl World {
    #[track_caller]
    fn git(&self, arguments: &str) -> String {
        Done::of(self.program("sh", &["-c", &format!("git {arguments}")])).exits(0).stdout
    }

    /// The refs here and on the remote, the index and the files.
    fn git_state(&self) -> [String; 4] {
        ["show-ref --head", "ls-remote origin", "ls-files -s", "status -s"]
            .map(|look| self.git(look))
    }

    /// Each file in `.git`, with a sum of its bytes.
    fn git_folder(&self) -> String {
        Done::of(self.program("sh", &["-c", "find .git -type f -exec cksum {} + | sort"])).stdout
    }

    fn git_hook(&self, name: &str, script: &str) {
        self.write(format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x .git/hooks/{name}"));
    }

    /// What a command that must fail says.
    #[track_caller]
    fn refused(&self, command: &str) -> String {
        self.biu(&["--prompt", command]).exits(1).stderr
    }
}

#[test]
fn outside_a_repository_each_command_names_the_next_step_and_leaves_no_log() {
    let mut world = World::new();
    world.env.insert("GIT_CEILING_DIRECTORIES", world.home.parent().unwrap().display().to_string());
    for command in
        ["/commit", "/pr", "/issue", "/pr-comments", "/branch", "/diff", "/tag", "/tag v1"]
    {
        assert_has(&world.refused(command), &["not in a git repository", "git init"]);
    }
    assert!(world.model.sent().is_empty() && world.logs().is_empty());
}

#[test]
fn wrong_arguments_print_the_usage_and_change_nothing() {
    let world = repository();
    let before = world.git_state();
    for typed in [
        "/commit --amend",
        "/commit --dry-run --nonsense",
        "/commit -m",
        "/commit -m two words",
        "/commit -m \"\"",
        "/pr --base",
        "/pr main",
        "/issue close",
        "/issue close --help",
        "/issue comment 7",
        "/pr-comments seven",
        "/branch topic",
        "/diff --output=bait",
        "/tag v1 --from v0",
        "/tag v1 --auto -m x",
        "/tag -d v1",
    ] {
        let usage = format!("usage: {}", typed.split(' ').next().unwrap());
        assert_has(&world.biu(&["--prompt", typed]).exits(2).stderr, &[&usage]);
    }
    assert_eq!(world.git_state(), before);
    assert!(world.model.sent().is_empty() && !world.has("bait"));
}
