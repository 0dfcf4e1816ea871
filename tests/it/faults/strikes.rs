//! The faults. Each says whether it came in time to matter.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Round, work};
use crate::support::*;

type Strike = fn(&mut Round, &str) -> bool;

pub(super) const STRIKES: [(&str, Strike); 9] = [
    ("kill -9 in a turn", kill_a_turn),
    ("kill -9 in a turn", kill_a_turn),
    ("cut and stalled streams", break_streams),
    ("a full disk", fill_the_disk),
    ("an unwritable folder", freeze_a_folder),
    ("two processes on one session", run_twice_at_once),
    ("kill -9 in a restore", kill_a_restore),
    ("kill -9 in a compaction", kill_a_compaction),
    ("kill -9 in gc", kill_gc),
];
const BIU: &str = env!("CARGO_BIN_EXE_biu");

fn going_on(prompt: &str) -> [&str; 5] {
    ["--json", "--continue", ALLOW, "--prompt", prompt]
}

impl Round {
    pub(super) fn spawn(&self, args: &[&str]) -> Child {
        self.world
            .command(args)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap()
    }

    /// A resumed session opens its log at its first change of state.
    fn spawn_until_it_logs(&self, args: &[&str]) -> Child {
        let (count, mut child) = (self.world.logs().len(), self.spawn(args));
        while self.world.logs().len() == count && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(50));
        }
        child
    }

    fn script_a_turn(&mut self) {
        let replies = work::turn(&mut self.random);
        self.script(replies);
    }

    /// After up to `lines` of its stream, and then a part of `time`.
    pub(super) fn kill(&mut self, mut child: Child, lines: usize, time: Duration) -> bool {
        let (mut stdout, mut shown) = (BufReader::new(child.stdout.take().unwrap()), Vec::new());
        (0..self.random.usize(..=lines)).for_each(|_| drop(stdout.read_until(b'\n', &mut shown)));
        std::thread::sleep(time.mul_f64(self.random.f64()));
        let kill = if self.random.bool() { kill_process } else { kill_process_group };
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        stdout.read_to_end(&mut shown).unwrap();
        self.shown.push(String::from_utf8_lossy(&shown).into_owned());
        Done::from(child.wait_with_output().unwrap()).code.is_none()
    }

    /// How long biu takes for that on this machine, now.
    fn time(&self, args: &[&str]) -> Duration {
        let started = Instant::now();
        self.world.biu(args);
        started.elapsed()
    }

    /// A run that fails must say why.
    fn finish(&mut self, done: Done) -> bool {
        assert!(matches!(done.code, Some(0 | 1)), "{:?}: {}", done.code, done.stderr);
        let has_failed = done.code == Some(1);
        assert!(
            !has_failed
                || done.closing()["message"]
                    .as_str()
                    .is_some_and(|why| !why.contains("internal error")),
            "{}",
            done.stdout
        );
        self.shown.push(done.stdout);
        has_failed
    }

    /// A turn or a rewind, in a mount namespace of its own. `script` runs biu as `"$@"`.
    fn confine(&mut self, mounts: &[&str], script: &str, first_message: &str) -> bool {
        self.script_a_turn();
        let prompt =
            if self.random.u8(..3) == 0 { self.rewind(first_message) } else { "Work.".to_owned() };
        let command = [
            &["--dev-bind", "/", "/"],
            mounts,
            &["sh", "-c", script, "sh", BIU],
            &going_on(&prompt),
        ]
        .concat();
        let done = Done::of(self.world.program("bwrap", &command));
        let is_refused = ["No space", "Read-only"].iter().any(|cause| done.stdout.contains(cause));
        self.finish(done) || is_refused
    }

    /// As in the sandbox's tests, a machine may lack it.
    fn has_bubblewrap(&self) -> bool {
        let tried = self.world.program("bwrap", &["--dev-bind", "/", "/", "true"]).output();
        tried.is_ok_and(|tried| tried.status.success())
            || std::env::var_os("BIU_TEST_SANDBOX").is_some()
    }
}

fn kill_a_turn(round: &mut Round, _: &str) -> bool {
    round.script_a_turn();
    let (child, time) =
        (round.spawn(&going_on("Work.")), Duration::from_millis(1 << round.random.u8(..6)));
    round.kill(child, 36, time)
}

fn break_streams(round: &mut Round, _: &str) -> bool {
    let mut replies = work::turn(&mut round.random);
    for _ in 0..round.random.usize(1..3) {
        let faults = [Fault::Cut, Fault::Stall, Fault::EarlyEnd, Fault::ErrorEvent];
        let (at, fault) = (round.random.usize(..replies.len()), faults[round.random.usize(..4)]);
        replies.insert(at, replies[at].clone().fault(fault));
    }
    round.script(replies);
    round.finish(round.world.biu(&going_on("Work.")));
    !round.world.records("request_failed").is_empty()
}

/// biu's store, or the project, moves to a small file system that is then nearly filled.
fn fill_the_disk(round: &mut Round, first_message: &str) -> bool {
    let folder = if round.random.u8(..4) == 0 {
        round.world.project.clone()
    } else {
        round.world.home.join(".biu")
    };
    let (folder, room) = (folder.to_str().unwrap(), 4096 * round.random.usize(..12));
    let real = format!("{}/real", round.world.env["TMPDIR"]);
    let script = format!(
        "cp -a {real}/. {folder}; cd {project}; cat /dev/zero > {folder}/.filler 2>/dev/null; truncate -s -{room} {folder}/.filler
        \"$@\"; code=$?; rm {folder}/.filler; find {real} -mindepth 1 -delete; cp -a {folder}/. {real}; exit $code",
        project = round.world.project.display()
    );
    let mounts = ["--bind", folder, &real, "--size", "2000000", "--tmpfs", folder];
    round.has_bubblewrap() && round.confine(&mounts, &script, first_message)
}

/// Read-only, as a mode would not stop root.
fn freeze_a_folder(round: &mut Round, first_message: &str) -> bool {
    let folders = [
        "../home/.biu",
        "../home/.biu/sessions",
        "../home/.biu/blobs",
        "../home/.biu/unbilled",
        "../home/.biu/usage.jsonl",
        ".",
        "bulk",
    ];
    let folder = round
        .world
        .project
        .join(folders[round.random.usize(..folders.len())])
        .canonicalize()
        .unwrap();
    let folder = folder.to_str().unwrap();
    round.has_bubblewrap() && round.confine(&["--ro-bind", folder, folder], "\"$@\"", first_message)
}

/// They change different files, and a third process collects blobs meanwhile.
fn run_twice_at_once(round: &mut Round, _: &str) -> bool {
    let step = |random: &mut fastrand::Rng, n| match random.bool() {
        true => create(&format!("own-{n}")),
        false => work::words(random)
            .and("Bash", serde_json::json!({"command": format!("ln -s a own-{n}; sleep 0.02")})),
    };
    let replies = (0..6).map(|n| step(&mut round.random, n)).collect();
    round.script(replies);
    let first = round.spawn(&going_on("One."));
    std::thread::sleep(Duration::from_millis(round.random.u64(..40)));
    let [second, gc] = [&going_on("Two.")[..], &["sessions", "gc"]].map(|args| round.spawn(args));
    for child in [first, second] {
        round.shown.push(Done::from(child.wait_with_output().unwrap()).exits(0).stdout);
    }
    Done::from(gc.wait_with_output().unwrap()).exits(0);
    super::audit::tips(&round.world).len() == 2
}

fn kill_a_restore(round: &mut Round, first_message: &str) -> bool {
    round.script_a_turn();
    round.world.go_on("Work.").exits(0);
    let rewind = round.rewind(first_message);
    let mut whole = round.spawn_until_it_logs(&going_on(&rewind));
    let started = Instant::now();
    assert!(whole.wait().unwrap().success());
    // Most of that time goes to syncing and exiting, so early moments are tried more often.
    let time = started.elapsed() / (1 << round.random.u8(..4));
    // Now the files are back, and either way can be cut short.
    let command = if round.random.bool() { &rewind } else { "/redo" };
    if command == rewind {
        round.world.go_on("/redo").exits(0);
    }
    round.kill(round.spawn_until_it_logs(&going_on(command)), 0, time);
    round.world.all_records("restore_started").len()
        > round.world.all_records("restore_ended").len()
}

fn kill_a_compaction(round: &mut Round, _: &str) -> bool {
    let summary = work::words(&mut round.random).paced(4);
    round.script(vec![summary]);
    round.kill(round.spawn(&going_on("/compact")), 3, Duration::from_millis(60));
    round.world.all_records("compaction_started").len()
        > round.world.all_records("context_compacted").len()
}

fn kill_gc(round: &mut Round, _: &str) -> bool {
    let litter = |world: &World| {
        (0..200)
            .map(|n| world.write(world.blob(&format!("{n:02x}").repeat(32)), "litter"))
            .collect::<Vec<_>>()
    };
    litter(&round.world);
    let time = round.time(&["sessions", "gc"]);
    let blobs = litter(&round.world);
    round.kill(round.spawn(&["sessions", "gc"]), 0, time);
    (1..blobs.len()).contains(&blobs.iter().filter(|blob| blob.exists()).count())
}
