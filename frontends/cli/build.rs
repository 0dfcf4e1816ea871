//! Notes the commit and the day of this build.

use std::process::Command;

use jiff::Timestamp;

fn main() {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // Unpacked inside some other repository, the source has no commit of its own.
    let is_checkout = git(&["rev-parse", "--show-cdup"]).is_some_and(|way_up| way_up.is_empty());
    let commit = git(&["rev-parse", "--short=12", "HEAD"]).filter(|_| is_checkout);
    let fixed_time = std::env::var("SOURCE_DATE_EPOCH").ok().and_then(|text| text.parse().ok());
    let time = fixed_time.and_then(|seconds| Timestamp::from_second(seconds).ok());
    println!("cargo::rustc-env=BIU_COMMIT={}", commit.as_deref().unwrap_or("unknown"));
    println!(
        "cargo::rustc-env=BIU_BUILD_DATE={}",
        time.unwrap_or_else(Timestamp::now).strftime("%F")
    );
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    let moves = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    if let Some(moves) = moves.filter(|log| is_checkout && std::path::Path::new(log).exists()) {
        println!("cargo::rerun-if-changed={moves}");
    }
}
