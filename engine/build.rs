//! Sets `cfg(native_linux)` where biu uses what only Linux has: on Linux, without the feature `portable`.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(native_linux)");
    let is_linux = var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux");
    if is_linux && var("CARGO_FEATURE_PORTABLE").is_err() {
        println!("cargo::rustc-cfg=native_linux");
    }
}
