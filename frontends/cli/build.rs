//! Notes the commit and the day of this build, and links a release so that it needs little memory.

use std::env::var;
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;

const LAYOUT: &str = "frontends/cli/layout.ld";

fn main() {
    note_origin();
    // The tests need to know which code the engine's own build script has chosen.
    println!("cargo::rustc-check-cfg=cfg(native_linux)");
    let is_linux = var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux");
    if is_linux && var("CARGO_FEATURE_PORTABLE").is_err() {
        println!("cargo::rustc-cfg=native_linux");
    }
    println!("cargo::rerun-if-changed={LAYOUT}");
    if var("PROFILE").as_deref() == Ok("release") && var("HOST") == var("TARGET") {
        let layout = Path::new(env!("CARGO_MANIFEST_DIR")).join(LAYOUT);
        let mut wishes = vec![format!("-T{}", layout.display())];
        // This shrinks a table that each start reads whole. It needs glibc 2.36, which the machine that
        // a package is installed on may lack.
        println!("cargo::rerun-if-env-changed=BIU_FOR_OLD_GLIBC");
        if var("BIU_FOR_OLD_GLIBC").is_err() {
            wishes.push("-Wl,-z,pack-relative-relocs".to_owned());
        }
        for argument in wishes.iter().filter(|argument| works(argument) == Some(true)) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// Not every linker, or every C library's loader, knows it.
fn works(link_argument: &str) -> Option<bool> {
    let program = Path::new(&var("OUT_DIR").ok()?).join("probe");
    let source = program.with_extension("rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(var("RUSTC").ok()?);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").ok()?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={link_argument}")).arg(source).arg("-o").arg(&program);
    Some(
        rustc.output().ok()?.status.success()
            && Command::new(program).output().ok()?.status.success(),
    )
}

fn note_origin() {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // Unpacked inside some other repository, the source has no commit of its own.
    let is_checkout = git(&["rev-parse", "--show-cdup"]).is_some_and(|way_up| way_up.is_empty());
    let commit = git(&["rev-parse", "--short=12", "HEAD"]).filter(|_| is_checkout);
    let fixed_time = var("SOURCE_DATE_EPOCH").ok().and_then(|text| text.parse().ok());
    let time = fixed_time.and_then(|seconds| Timestamp::from_second(seconds).ok());
    println!("cargo::rustc-env=BIU_COMMIT={}", commit.as_deref().unwrap_or("unknown"));
    println!(
        "cargo::rustc-env=BIU_BUILD_DATE={}",
        time.unwrap_or_else(Timestamp::now).strftime("%F")
    );
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    let moves = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    if let Some(moves) = moves.filter(|log| is_checkout && Path::new(log).exists()) {
        println!("cargo::rerun-if-changed={moves}");
    }
}
