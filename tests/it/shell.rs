//! Bash.

use serde_json::json;

use crate::support::*;

#[test]
fn a_result_is_the_merged_output_and_any_failing_status() {
    let world = World::new();
    let commands = [
        r"echo 1; echo 2 >&2; printf '\033[31m3\033[0m\n'; cd /; X=1",
        r#"[[ -z $X && $PWD == */project ]] && echo fresh"#,
        "printf oops; exit 7",
        "echo a | grep b",
        "grep a missing-file 2>/dev/null",
        "kill -9 $$",
    ];
    let expected = [
        ("1\n2\n3\n", false),
        ("fresh\n", false),
        ("oops\n[Exit status 7.]", true),
        ("[Exit status 1.]", false),
        ("[Exit status 2.]", true),
        ("[Exit status 137.]", true),
    ];
    assert_eq!(
        world.act(commands.map(bash)),
        expected.map(|(text, is_error)| (text.to_owned(), is_error))
    );
}

#[test]
fn a_child_that_holds_the_pipe_does_not_hold_the_turn_and_lives_until_biu_ends() {
    let world = World::new();
    let chatty = "(until [ -e go ]; do sleep 0.02; done; echo late; touch survived; sleep 600) & echo $! > pid; echo started";
    let results =
        world.act([bash(chatty), bash("touch go; until [ -e survived ]; do sleep 0.02; done")]);
    assert_eq!((&*results[0].0, results[1].1), ("started\n", false));
    assert!(!is_running(&world.read("pid")));
}

#[cfg(native_linux)]
#[test]
fn a_child_in_its_own_session_does_not_hold_the_turn() {
    let world = World::new();
    let daemon =
        "setsid sh -c 'echo $$ > pid; while [ -e pid ]; do sleep 0.02; done' & echo started";
    assert_eq!(world.act([bash(daemon)])[0].0, "started\n");
    let pid = world.wait_for_line("pid");
    std::fs::remove_file(world.project.join("pid")).unwrap();
    wait_until("the daemon ends", || !is_running(&pid));
}

/// Starts a child that ignores SIGTERM and, where biu can follow it, one in another process group.
fn stubborn() -> String {
    let job_control = if cfg!(native_linux) { "set -m" } else { ":" };
    format!(
        "trap '' TERM; echo partial; sleep 600 & echo $! > one; {job_control}; sleep 600 & echo $! > two; wait"
    )
}

#[test]
fn a_timeout_kills_all_that_the_command_started_and_returns_its_output() {
    let world = World::new();
    let check = bash("sleep 0.2; ps -o stat= -p $(cat one),$(cat two) | grep -cv Z");
    let results =
        world.act([call("Bash", json!({"command": stubborn(), "timeout_sec": 1})), check]);
    assert_has(&results[0].0, &["partial", "Timed out after 1 s"]);
    assert_has(&results[1].0, &["0\n"]);
}

#[test]
fn nothing_outlives_kill_9() {
    for reply in [bash(&stubborn()), in_background(&stubborn())] {
        let world = World::new();
        world.model.script([reply, say("").fault(Fault::Stall)]);
        let biu = world.start(&[ALLOW]);
        let pids = ["one", "two"].map(|name| world.wait_for_line(name));
        assert!(pids.iter().all(|pid| is_running(pid)));
        biu.crash();
        wait_until("the children end", || !pids.iter().any(|pid| is_running(pid)));
    }
}

#[test]
fn huge_binary_output_gives_head_tail_and_a_capped_file_that_may_be_read() {
    let world = World::new();
    let flood =
        r"echo head; seq 20000; head -c 30000000 /dev/zero | tr '\0' '\377'; printf '\ntail\n'";
    let text = world.act([bash(flood)]).remove(0).0;
    assert_has(&text, &["head\n1\n", "bytes cut. The first 8 MiB are in ", "\ntail\n"]);
    assert!(text.len() < 70_000);
    let file = text.split_once(" are in ").unwrap().1.split_once(';').unwrap().0;
    assert_eq!(std::fs::metadata(file).unwrap().len(), 8 << 20);

    let middle = call("Read", json!({"file_path": file, "offset": 15_001, "limit": 1}));
    world.model.script([middle.clone()]);
    world.ask("Look.", &["--continue"]);
    assert_has(&world.model.last().results()[1].0, &["\t15000\n"]);
    world.model.script([middle]);
    world.biu(&["-p", "Look, in another session."]).exits(3);
}

#[test]
fn a_command_gets_no_input_no_terminal_no_editor_and_none_of_bius_files() {
    let world = World::new();
    let list_files = "echo files; for fd in $(seq 3 40); do [ ! -e /dev/fd/$fd ] || echo $fd; done";
    let inherited = Done::of(world.program("bash", &["-c", list_files])).stdout;
    let commands = [
        "cat; read answer || echo no-input",
        "(: < /dev/tty) 2>/dev/null || echo no-terminal",
        "git init -q; git -c user.name=a -c user.email=a@example.com commit --allow-empty || echo no-editor",
        list_files,
    ];
    world.model.script(commands.map(bash));
    world.biu_with_input(&["--prompt", "Go.", ALLOW], "for-biu-only\n").exits(0);
    let results = world.model.last().results();
    assert_eq!([0, 1, 3].map(|n| &*results[n].0), ["no-input\n", "no-terminal\n", &inherited]);
    assert_has(&results[2].0, &["no-editor"]);
}

#[test]
fn a_deleted_working_directory_is_explained_and_can_be_made_again() {
    let world = World::new();
    let project = world.project.display();
    let results = world.act([
        bash("rmdir \"$PWD\""),
        read("a"),
        bash(&format!("mkdir '{project}'")),
        bash("pwd"),
    ]);
    assert_has(&results[1].0, &[&project.to_string(), "no longer exists"]);
    assert_has(&results[2].0, &["no longer exists", "empty folder"]);
    assert_eq!(results[3].0, format!("{project}\n"));
}

#[test]
fn a_progress_bar_takes_no_room_from_the_real_output() {
    let bar = r"seq 60000 | sed 's/$/ of 60000/' | tr '\n' '\r'; echo";
    let results = World::new().act([bash(&format!("{bar}; echo warning; {bar}"))]);
    assert_eq!(results[0].0, "60000 of 60000\nwarning\n60000 of 60000\n");
}

#[test]
fn a_command_that_wanted_a_person_gets_a_hint_that_works() {
    let world = World::new();
    world.commit_all();
    world.write("ask.py", "print('You said', input('Sure? '))");
    world.write("tty.sh", "read answer < /dev/tty && echo \"You said $answer\"");
    let results = world.act([
        bash("git commit --amend --allow-empty"),
        bash("GIT_EDITOR=true git commit --amend --allow-empty"),
        bash("python3 ask.py"),
        bash(r"printf 'y\n' | python3 ask.py"),
        bash("bash tty.sh"),
        bash(r"printf 'y\n' | python3 -c 'import pty,sys; pty.spawn(sys.argv[1:])' bash tty.sh"),
        bash("echo 'Proceed? [y/N]'"),
    ]);
    assert_eq!(errors(&results), [0, 2, 4]);
    assert_has(&results[0].0, &["GIT_EDITOR=true"]);
    assert_has(&results[2].0, &[r"printf 'y\n' | command"]);
    assert_has(&results[4].0, &["pty.spawn(sys.argv[1:])' command"]);
    assert_has(&results[5].0, &["You said y"]);
    assert_lacks(&results[6].0, "wanted");
}

#[test]
fn a_command_may_be_longer_than_an_argument() {
    let command = format!("wc -l <<EOF\n{}EOF", "a line\n".repeat(30_000));
    assert_eq!(World::new().act([bash(&command.replace(' ', "\t"))])[0].0.trim(), "30000");
}

#[test]
fn a_command_with_a_nul_is_not_run() {
    let results = World::new().act([bash("echo a\0b")]);
    assert_has(&results[0].0, &["Cannot start", "NUL"]);
}
