//! The methods that read and change files. Each blocks on them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use biu_events::ToolPolicy;
use biu_events::plumbing::TWIN_PREFIX;
use serde_json::{Value, json};

use super::{Outcome, Params, unknown};

const MAX_READ_BYTES: usize = 2 << 20;
/// So that the last character is whole when the text is cut.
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

fn at<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> Outcome<T> {
    work(path).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn change(params: &Params, work: impl FnOnce(&Path) -> io::Result<()>) -> Outcome {
    let path = params.ceiling.allow_changing(&params.target()?)?;
    at(&path, |path| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| work(path)))?;
    Ok(json!({}))
}

fn regular(metadata: fs::Metadata) -> io::Result<fs::Metadata> {
    metadata
        .is_file()
        .then_some(metadata)
        .ok_or_else(|| io::Error::other("it is not a regular file"))
}

fn read(path: &Path, limit: usize) -> io::Result<Value> {
    let (size, mut bytes) = (regular(path.metadata()?)?.len(), Vec::new());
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
        let (name, size) = (
            entry.file_name().to_string_lossy().into_owned(),
            entry.metadata().map_or(0, |it| it.len()),
        );
        entries.push((!entry.path().is_dir(), name, size));
    }
    entries.sort();
    let entries = entries
        .into_iter()
        .map(|(is_file, name, size)| json!({"name": name, "is_dir": !is_file, "size": size}));
    Ok(json!({"path": folder.to_string_lossy(), "entries": entries.collect::<Value>()}))
}

/// A failure leaves the old contents whole.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let old = path.metadata().ok().map(regular).transpose()?;
    // A rename would pass over a file that is read-only.
    old.as_ref().map(|_| File::options().append(true).open(path)).transpose()?;
    let mut builder = tempfile::Builder::new();
    let mut twin = builder
        .prefix(TWIN_PREFIX)
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    old.map_or(Ok(()), |old| twin.as_file().set_permissions(old.permissions()))?;
    twin.write_all(contents).and_then(|()| twin.as_file().sync_data())?;
    Ok(twin.persist(path).map(drop)?)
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
    params.ceiling.allow_changing(path.parent().filter(|_| is_link).unwrap_or(&path))?;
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
