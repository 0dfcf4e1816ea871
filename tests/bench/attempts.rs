//! Eight attempts on a large project.

use std::time::Instant;

use crate::support::{ALLOW, Done, World, bash, wait_until};
use crate::{memory_mb, trees};

const FILES: usize = 20_000;
const ATTEMPTS: usize = 8;

pub(crate) fn run() {
    let world = trees::repository(World::new(), FILES, 20);
    // Each attempt waits in a command, so that all of them are at work at once.
    let command =
        format!("{}; echo >> ~/at-work; until test -e ~/go; do sleep 0.2; done", trees::WRITE);
    world.model.script(vec![bash(&command); ATTEMPTS]);
    let disk_used = || {
        let disk = rustix::fs::statvfs(&world.project).unwrap();
        ((disk.f_blocks - disk.f_bfree) * disk.f_frsize) as f64 / 1e6
    };
    let used_before = disk_used();
    let started = Instant::now();
    let mut command =
        world.command(&["-p", "Go.", ALLOW, &format!("--attempts={ATTEMPTS}"), "--until=true"]);
    let child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut times = Vec::new();
    for count in 1..=ATTEMPTS {
        wait_until("a first request", || world.model.sent().len() >= count);
        times.push(format!("{:.2}", started.elapsed().as_secs_f64()));
    }
    wait_until("all commands", || {
        std::fs::read(world.home.join("at-work")).is_ok_and(|lines| lines.len() == ATTEMPTS)
    });
    let (disk, memory) = (disk_used() - used_before, memory_mb(child.id(), "VmHWM"));
    let released = Instant::now();
    world.write(world.home.join("go"), "");
    Done::from(child.wait_with_output().unwrap()).exits(0);
    println!("\n{ATTEMPTS} attempts on {FILES} files: first requests after {} s", times.join(", "));
    println!("{disk:.0} MB of disk, {memory:.1} MB of memory at biu's peak");
    println!("{:.2} s to check, remove the copies and apply one", released.elapsed().as_secs_f64());
}
