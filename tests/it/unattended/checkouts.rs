use serde_json::json;

use super::*;

/// Makes a Python project with an editable install, in an environment at `venv`.
fn python_project(world: &World, venv: &str) {
    world.write("src/shop.py", "PLACE = __file__\n");
    world.write(".gitignore", ".env\n.venv\nnode_modules\n");
    world.commit_all();
    world.write(".env", "GREETING=hello\n");
    world.write("node_modules/left/index.js", "");
    world.sh(&format!(
        r#"python3 -m venv --without-pip {venv}
        echo "$PWD/src" > "$(echo {venv}/lib/python*/site-packages)/shop.pth"
        printf '#!%s\nimport shop; print(shop.PLACE)\n' "$(cd {venv}; pwd)/bin/python" > {venv}/bin/where
        chmod +x {venv}/bin/where"#
    ));
}

fn activate(world: &mut World, venv: &std::path::Path) {
    let path = format!("{}/bin:{}", venv.display(), world.env["PATH"]);
    world.env.extend([("VIRTUAL_ENV", venv.display().to_string()), ("PATH", path)]);
}

#[test]
fn a_worktree_and_a_copy_run_their_own_code_with_the_projects_dependencies() {
    for venv in [".venv", "../elsewhere"] {
        for (flag, folder) in [("--worktree=w", "w/"), ("--attempts=1", "copy@")] {
            let mut world = World::new();
            python_project(&world, venv);
            let real = world.project.join(venv).canonicalize().unwrap();
            activate(&mut world, &real);
            world.model.script([bash(
                "test -e .env -a -e node_modules/left/index.js && git status --short && where",
            )]);
            world.ask("Go.", &[ALLOW, flag]);
            let (output, is_error) = world.model.last().results().remove(0);
            let start = format!("{}/.biumind/worktrees/{folder}", world.project.display());
            assert!(!is_error && output.starts_with(&start), "{venv} {flag}: {output}");
        }
    }
}

#[test]
fn a_set_up_command_runs_once_if_it_is_trusted_and_its_files_are_not_merged() {
    let world = World::new();
    world.write(
        ".biumind/settings.json",
        json!({"worktree": {"setup": "echo $BIU_MAIN_CHECKOUT >> made"}}).to_string(),
    );
    world.commit_all();
    assert_has(&world.ask("Go.", &["--worktree=untrusted"]).stderr, &["worktree.setup"]);
    assert!(!world.has(".biumind/worktrees/untrusted/made"));
    let world = world.trusted();
    world.ask("Go.", &["--worktree=w"]);
    world.ask("Again.", &["--worktree=w"]);
    assert_eq!(world.read(".biumind/worktrees/w/made"), format!("{}\n", world.project.display()));
    world.model.script([bash("cp made seen")]);
    world.ask("Go.", &[ALLOW, "--attempts=1", "--until=true"]);
    assert!(world.has("seen") && !world.has("made"));
    world.write("made", "mine\n");
    world.model.script([bash("echo more >> made")]);
    world.ask("Go.", &[ALLOW, "--attempts=1", "--until=true"]);
    assert_eq!(world.read("made"), format!("mine\n{}\nmore\n", world.project.display()));
}

#[test]
fn leaving_a_worktree_names_its_unmerged_work() {
    let world = World::new();
    world.write("a", "a");
    world.commit_all();
    world.write(".env", "A=1\n");
    assert_lacks(&world.ask("Go.", &["--worktree=w"]).stderr, "not merged");
    world.model.script([bash(
        "echo b > a; git -c user.name=a -c user.email=a commit -qam 'Change a'; touch loose",
    )]);
    let named = ["biu/w", "not merged", "1 commit", "Change a", "1 uncommitted change", "loose"];
    assert_has(&world.ask("Go.", &[ALLOW, "--worktree=w"]).stderr, &named);
    world.model.script([call("ExitWorktree", json!({"action": "keep"}))]);
    assert_has(&world.ask("Go.", &[ALLOW, "--worktree=w"]).stderr, &named);
    assert_has(&world.model.last().results()[0].0, &named);
}

#[test]
fn attempts_from_a_worktree_have_its_branch_and_are_applied_there() {
    let world = World::new();
    world.write("a", "a");
    world.commit_all();
    world.model.script([bash("git branch --show-current > branch; git -c user.name=a -c user.email=a commit -q --allow-empty -m x")]);
    world.ask("Go.", &[ALLOW, "--worktree=w", "--attempts=1", "--until=true"]);
    assert_eq!(world.read(".biumind/worktrees/w/branch"), "biu/w\n");
    assert!(!world.has("branch"));
    world.sh("test $(git rev-list --all | wc -l) = 1");
}
