//! Set-up and diagnosis.

mod config;
mod doctor;
mod init;
mod reference;
mod reports;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

const SECRET: &str = "hunter2-must-stay-hidden";

fn config_of(world: &World) -> PathBuf {
    world.home.join(".biu/config.toml")
}

fn mode_of(file: &Path) -> u32 {
    file.metadata().unwrap().permissions().mode() & 0o777
}

/// It repeats the key that it refuses, as some servers do.
fn refusing_server() -> Server {
    Server::start(|asked| {
        let key = asked.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        Answer::new(401, format!("{} is wrong", key.unwrap_or_default()))
    })
}

/// Hangs up on every request. Unlike a closed port, it cannot become another test's server.
fn mute_server() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
}
