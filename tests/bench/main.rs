//! The figures in the manual: `cargo bench`, or `cargo bench -- scan` for one group.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

mod archive;
mod attempts;
mod bill;
mod bridge;
mod calls;
mod gate;
mod masking;
mod review;
mod sandbox;
mod scan;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../it/support/mod.rs"]
mod support;
mod tracing;
mod trees;
mod tui;
mod turns;

use std::time::{Duration, Instant};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_wanted = |group: &str| wanted.is_empty() || wanted.iter().any(|word| word == group);
    if is_wanted("turns") {
        turns::run();
    }
    if is_wanted("bill") {
        bill::run();
    }
    if is_wanted("gate") {
        gate::run().await;
    }
    if is_wanted("sandbox") {
        sandbox::run().await;
    }
    if is_wanted("masking") {
        masking::run();
    }
    if is_wanted("archive") {
        archive::run();
    }
    if is_wanted("review") {
        review::run();
    }
    if is_wanted("attempts") {
        attempts::run();
    }
    if is_wanted("bridge") {
        bridge::run();
    }
    if is_wanted("tui") {
        tui::run();
    }
    if is_wanted("tracing") {
        tracing::tree_sizes().await;
    }
    if is_wanted("slowdown") {
        tracing::real_programs().await;
    }
    if is_wanted("scan") {
        scan::run().await;
    }
}

fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// In milliseconds.
fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[sorted.len() * percent / 100].as_secs_f64() * 1e3
}

fn median(times: &[Duration]) -> f64 {
    percentile(times, 50)
}

/// `field` is `VmRSS`, or `VmHWM` for its peak.
fn memory_mb(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
