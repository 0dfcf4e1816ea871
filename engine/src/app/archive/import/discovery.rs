//! Finds the transcripts that other agents have written for a project.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use biu_replay::import::Format;
use serde_json::Value;

use super::source::{Lines, Source};
use crate::system::{Environment, claude_name_of};

/// Claude Code cuts a longer folder name, and adds a hash.
const MAX_CLAUDE_NAME: usize = 200;

/// Returns the transcripts that were written in the project, newest first. Codex keeps those of all projects
/// together, so only its newest `limit` are looked into.
pub(super) fn of_project(env: &Environment, limit: usize) -> Vec<Source> {
    let places = env.project_folders();
    let folders: Vec<_> = places.iter().flat_map(|place| folders_for(place, env)).collect();
    let mut paths: Vec<_> = folders.iter().flat_map(|folder| entries(folder)).collect();
    paths.retain(|path| is_transcript(path) && !file_name(path).starts_with("agent-"));
    paths.extend(rollouts(&env.codex_dir()).into_iter().take(limit));

    let mut threads = HashSet::new();
    let mut found = Vec::new();
    for source in paths.iter().filter_map(|path| Source::open(path).ok()) {
        let thread = &source.first["payload"];
        let is_here = source
            .cwd
            .as_ref()
            .is_some_and(|cwd| fs::canonicalize(cwd).is_ok_and(|cwd| places.contains(&&*cwd)));
        // After a rewind, a thread of Codex goes on in a newer file.
        let mut is_main = || {
            source.format != Format::Codex
                || thread["source"]["subagent"].is_null()
                    && threads.insert(thread["id"].to_string())
        };
        if is_here && is_main() {
            found.push(source);
        }
    }
    found.sort_by_key(|source| std::cmp::Reverse(source.written));
    found
}

/// Returns the folders in which Claude Code and pi keep what was begun in `folder`.
fn folders_for(folder: &Path, env: &Environment) -> Vec<PathBuf> {
    let project = folder.to_string_lossy();
    let name = claude_name_of(folder);
    let mut folders = vec![env.claude_dir().join("projects").join(&name)];
    if name.len() > MAX_CLAUDE_NAME {
        folders = entries(&env.claude_dir().join("projects"));
        folders.retain(|folder| file_name(folder).starts_with(&name[..MAX_CLAUDE_NAME]));
    }
    let name = format!("--{}--", project.trim_start_matches('/').replace(['/', '\\', ':'], "-"));
    folders.push(env.pi_dir().join("sessions").join(name));
    folders
}

/// Returns the files that hold a transcript, oldest first, each with the length of its part. A thread of Codex
/// may start with a part of another file.
pub(super) fn parts_of(
    source: &Source,
    env: &Environment,
    notices: &mut Vec<String>,
) -> Vec<(PathBuf, u64)> {
    // The agent may still be writing, and each pass must see the same lines.
    let is_packed = source.path.extension().is_some_and(|it| it == "zst");
    let mut parts = vec![(source.path.clone(), if is_packed { u64::MAX } else { source.bytes })];
    let mut base = source.first["payload"]["history_base"].clone();
    let mut candidates = Vec::new();
    if base.is_object() {
        candidates = entries(source.path.parent().unwrap_or(&source.path));
        candidates.extend(rollouts(&codex_dir_of(source, env)));
    }
    while let (Some(thread), Some(length)) =
        (base["thread_id"].as_str(), base["end_byte_offset"].as_u64())
    {
        let is_it = |path: &&PathBuf| {
            file_name(path).trim_end_matches(".zst").ends_with(&format!("{thread}.jsonl"))
                && parts.iter().all(|(part, _)| part != *path)
        };
        let Some(earlier) = candidates.iter().find(is_it).and_then(|path| Source::open(path).ok())
        else {
            notices.push(format!(
                "{}: its start is in the rollout {thread}, which is missing",
                source.path.display()
            ));
            break;
        };
        parts.push((earlier.path, length));
        base = earlier.first["payload"]["history_base"].clone();
    }
    parts.reverse();
    parts
}

/// Returns the name of a thread of Codex, which is kept apart from it.
pub(super) fn title_of(source: &Source, env: &Environment) -> Option<String> {
    let id = source.first["payload"]["id"].as_str()?;
    let mut lines =
        Lines::open(&codex_dir_of(source, env).join("session_index.jsonl"), u64::MAX).ok()?;
    let mut title = Value::Null;
    while lines.advance().ok()? {
        if let Some(mut line) = lines.parsed().filter(|line| line["id"] == id) {
            title = line["thread_name"].take();
        }
    }
    title.as_str().map(str::to_owned)
}

/// Returns Codex's folder that holds `source`, or else the user's.
fn codex_dir_of(source: &Source, env: &Environment) -> PathBuf {
    let mut folders = source.path.ancestors();
    let sessions = folders
        .find(|folder| folder.ends_with("sessions") || folder.ends_with("archived_sessions"));
    sessions.and_then(Path::parent).map_or_else(|| env.codex_dir(), Path::to_owned)
}

/// Returns all of Codex's transcripts, newest first. Their names start with their times.
fn rollouts(codex_dir: &Path) -> Vec<PathBuf> {
    let mut paths = vec![codex_dir.join("sessions")];
    for _level in ["year", "month", "day", "file"] {
        paths = paths.iter().flat_map(|folder| entries(folder)).collect();
    }
    paths.extend(entries(&codex_dir.join("archived_sessions")));
    paths.retain(|path| is_transcript(path));
    paths.sort_by(|a, b| b.file_name().cmp(&a.file_name()));
    paths
}

fn is_transcript(path: &Path) -> bool {
    file_name(path).trim_end_matches(".zst").ends_with(".jsonl")
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
