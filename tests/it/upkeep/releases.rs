//! A release server on loopback.

use std::sync::{Arc, Mutex};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

pub(super) const NEW_BINARY: &str = "#!/bin/sh\necho biu 9.10.0\n";

pub(super) struct Releases {
    server: Server,
    shelf: Arc<Mutex<Shelf>>,
}

#[derive(Default)]
struct Shelf {
    manifest: String,
    signature: Option<String>,
    archive: Vec<u8>,
    asked: Vec<String>,
}

pub(super) fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, path, contents.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub(super) fn manifest(version: &str, archive: &[u8]) -> Value {
    let sha256 = format!("{:X}", Sha256::digest(archive));
    let assets = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"].map(|platform| {
        let package = json!({"url": "download", "sha256": sha256});
        json!({"platform": format!("biu-{platform}"), "url": "download", "sha256": sha256,
            "packages": {"npm": package, "deb": package}})
    });
    json!({"version": version, "assets": assets})
}

impl Releases {
    /// Offers 9.10.0, and is the world's `update.url`.
    pub(super) fn of(world: &World) -> Self {
        let shelf = Arc::new(Mutex::new(Shelf::default()));
        let served = shelf.clone();
        let server = Server::start(move |Asked { path, .. }| {
            let mut shelf = served.lock().unwrap();
            shelf.asked.push(path.clone());
            match path.split('?').next().unwrap() {
                "/latest" => Answer::new(302, "").header("location", "/files/manifest"),
                "/files/manifest" => Answer::new(200, shelf.manifest.clone()),
                "/latest.minisig" if let Some(it) = &shelf.signature => {
                    Answer::new(200, it.clone())
                }
                "/files/download" => Answer::new(307, "").header("location", "/archive"),
                "/archive" => Answer::new(200, shelf.archive.clone()),
                "/loop" => Answer::new(302, "").header("location", "/loop"),
                _ => Answer::new(404, ""),
            }
        });
        let releases = Self { server, shelf };
        releases.offer("v9.10.0");
        releases.point(world, "/latest");
        releases
    }

    pub(super) fn point(&self, world: &World, path: &str) {
        world.use_api(Api::Anthropic, &format!("[update]\nurl = '{}{path}'", self.server.url));
    }

    pub(super) fn offer(&self, version: &str) {
        let archive = archive(&[("README.md", "notes"), ("dist/biu", NEW_BINARY)]);
        self.serve(format!("\u{feff}{}", manifest(version, &archive)), archive);
    }

    pub(super) fn serve(&self, manifest: impl ToString, archive: Vec<u8>) {
        let mut shelf = self.shelf.lock().unwrap();
        (shelf.manifest, shelf.archive) = (manifest.to_string(), archive);
    }

    pub(super) fn sign(&self, signature: &str) {
        self.shelf.lock().unwrap().signature = Some(signature.to_owned());
    }

    pub(super) fn times_asked(&self, path: &str) -> usize {
        self.shelf.lock().unwrap().asked.iter().filter(|asked| *asked == path).count()
    }
}
