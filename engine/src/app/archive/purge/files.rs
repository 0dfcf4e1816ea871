//! Finds a secret in biu's other files: the prompt history, plans, memory and the daemon's log.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::WalkBuilder;

use super::finder::Finder;
use crate::extensions::MemoryStore;
use crate::extensions::plans::Plans;
use crate::system::Environment;
use crate::system::atomic_file::replace_whole;

/// The files in the data folder that hold the user's own set-up. A secret is in them on purpose.
const SET_UP: [&str; 4] = ["auth.json", "config.toml", "device_token", "mcp-tokens.json"];

#[derive(Default)]
pub(super) struct FilePlan {
    pub(super) files: Vec<PathBuf>,
    /// The files of the set-up that hold the secret. They stay as they are.
    pub(super) set_up: Vec<PathBuf>,
    pub(super) searched: usize,
}

impl FilePlan {
    pub(super) fn new(env: &Environment, logs: &[PathBuf], finder: &Finder) -> io::Result<Self> {
        let data = env.data_dir();
        let mut paths = files_in(&data, &data.join("blobs"))?;
        paths.extend(files_in(MemoryStore::new(env).folder(), &data)?);
        paths.extend(Plans::new(env).all().into_iter().map(|plan| plan.path));
        paths.sort();
        paths.dedup();
        paths.retain(|path| logs.binary_search(path).is_err());
        let mut plan = Self { searched: paths.len(), ..Self::default() };
        for path in paths {
            let name = path.file_name().unwrap_or_default();
            if !finder.is_in(&fs::read(&path)?) && !finder.is_in(name.as_encoded_bytes()) {
                continue;
            }
            if SET_UP.iter().any(|own| path == data.join(own)) {
                plan.set_up.push(path);
            } else {
                plan.files.push(path);
            }
        }
        Ok(plan)
    }

    pub(super) fn apply(&self, finder: &Finder) -> io::Result<()> {
        for path in &self.files {
            let real = path.canonicalize()?;
            let modified = real.metadata()?.modified()?;
            replace_whole(&real, &finder.purged(&fs::read(&real)?), 0o600)?;
            fs::File::open(&real)?.set_modified(modified)?;
            // The memory's index has the file's name, masked in the same way.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let renamed = path.with_file_name(finder.purged_text(&name));
            if !renamed.exists() {
                fs::rename(path, renamed)?;
            }
        }
        Ok(())
    }
}

/// Lists the files below `folder`, without those below `skipped`.
fn files_in(folder: &Path, skipped: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if !folder.exists() {
        return Ok(files);
    }
    let skipped = skipped.to_owned();
    let mut walk = WalkBuilder::new(folder);
    let caches = folder.join("caches");
    walk.standard_filters(false).filter_entry(move |it| {
        // The kernel keeps this empty folder for the sandbox's overlay of a cache, and lets nobody read it.
        let is_kernels = it.path().starts_with(&caches) && it.path().ends_with("work/work");
        // People keep their memory in a repository, whose own files are git's business.
        it.path() != skipped && it.file_name() != ".git" && !is_kernels
    });
    for entry in walk.build() {
        let path = entry.map_err(io::Error::other)?.into_path();
        if path.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}
