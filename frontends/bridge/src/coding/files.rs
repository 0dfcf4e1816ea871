//! The `fs.*` methods that read and change files. They all block, so they run on a blocking thread.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::ToolPolicy;
use biu_events::plumbing::PARTIAL_FILE_PREFIX;
use serde_json::{Value, json};

use super::{Outcome, Params, unknown};

const MAX_READ_BYTES: usize = 2 << 20;
/// This many bytes are read past the limit, so that a character which crosses it is decoded whole.
const LONGEST_CHARACTER: u64 = 4;
const UNDELETABLE: [&str; 2] = [".git", ".biu"];

pub(super) fn call(method: &str, params: &Params) -> Outcome {
    match method {
        "fs.read" => {
            let limit = params.count("max_bytes", MAX_READ_BYTES)?.min(MAX_READ_BYTES);
            at(&params.target()?, |path| read(path, limit))
        }
        "fs.list" => at(&params.target()?, list),
        "fs.write" => {
            let content: String = params.required("content")?;
            change(params, |path| replace(path, content.as_bytes()))
        }
        "fs.writeBytes" => {
            let data = BASE64_STANDARD.decode(params.required::<String>("data")?);
            let data = data.map_err(|error| format!("data is not base64: {error}"))?;
            change(params, |path| replace(path, &data))
        }
        "fs.createFile" => change(params, |path| File::create_new(path).map(drop)),
        "fs.createDirectory" => change(params, |path| fs::create_dir(path)),
        "fs.delete" => delete(params),
        _ => Err(unknown(method)),
    }
}

/// Runs `work` on `path`, and puts the path in front of any error.
fn at<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> Outcome<T> {
    work(path).map_err(|cause| format!("{}: {cause}", path.display()))
}

/// Checks that the target may be changed, creates its folder, and runs `work` on it.
fn change(params: &Params, work: impl FnOnce(&Path) -> io::Result<()>) -> Outcome {
    let path = params.ceiling.allow_changing(&params.target()?)?;
    at(&path, |path| {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        work(path)
    })?;
    Ok(json!({}))
}

fn require_regular(metadata: fs::Metadata) -> io::Result<fs::Metadata> {
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(metadata)
}

fn read(path: &Path, limit: usize) -> io::Result<Value> {
    let size = require_regular(path.metadata()?)?.len();
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + LONGEST_CHARACTER).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let is_cut = bytes.len() > limit;
    let content = if is_cut { &text[..text.floor_char_boundary(limit)] } else { &text };
    Ok(
        json!({"path": path.to_string_lossy(), "content": content, "size": size, "truncated": is_cut}),
    )
}

fn list(folder: &Path) -> io::Result<Value> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let size = entry.metadata().map_or(0, |metadata| metadata.len());
        entries.push((!entry.path().is_dir(), name, size));
    }
    // Folders come first, and then the names decide.
    entries.sort();
    let entries = entries
        .into_iter()
        .map(|(is_file, name, size)| json!({"name": name, "is_dir": !is_file, "size": size}));
    Ok(json!({"path": folder.to_string_lossy(), "entries": entries.collect::<Value>()}))
}

/// Replaces the file by renaming a temporary one over it, so that a failure leaves the old contents
/// intact.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let old = path.metadata().ok().map(require_regular).transpose()?;
    if old.is_some() {
        // A rename would replace even a read-only file, so check that it can be written.
        File::options().append(true).open(path)?;
    }
    let mut builder = tempfile::Builder::new();
    let mut temporary = builder
        .prefix(PARTIAL_FILE_PREFIX)
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    if let Some(old) = old {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(contents)?;
    biu_events::plumbing::sync(temporary.as_file())?;
    temporary.persist(path)?;
    Ok(())
}

fn delete(params: &Params) -> Outcome {
    let (root, path) = (params.folder("root")?, params.entry()?);
    let top = path.strip_prefix(&root).ok().and_then(|below| below.iter().next());
    if top.is_none_or(|top| UNDELETABLE.iter().any(|name| top.eq_ignore_ascii_case(name))) {
        return Err(format!(
            "{} is protected: root, its .git and its .biu cannot be deleted",
            path.display()
        ));
    }
    let is_link = path.is_symlink();
    // Deleting a link changes its folder, and not the file that it points to.
    let changed = match path.parent() {
        Some(folder) if is_link => folder,
        _ => path.as_path(),
    };
    params.ceiling.allow_changing(changed)?;
    if params.ceiling.policy < ToolPolicy::Full && !is_link {
        let within = ignore::WalkBuilder::new(&path).standard_filters(false).build().flatten();
        for entry in within.filter(|entry| !entry.path_is_symlink()) {
            params.ceiling.allow_changing(entry.path())?;
        }
    }
    at(&path, |path| {
        if path.is_dir() && !is_link { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    })?;
    Ok(json!({}))
}
