//! Under default settings, no secret leaks and no guard fails open. All secrets here are made up.

#[cfg(native_linux)]
mod bridge;
mod budget;
mod guards;
mod masking;
#[cfg(native_linux)]
mod planted;
mod purge;
mod rules;
mod secret_files;

use crate::support::World;

/// Returns the results of the last request, joined.
fn results(world: &World) -> String {
    world.model.last().results().into_iter().map(|(text, _)| text + "\n").collect()
}

/// Returns the text of every file below `~/.biu` and `~/.biumind`, apart from the config and undo's
/// copies of files.
fn stored(world: &World) -> String {
    let mut text = String::new();
    let mut pending = vec![world.home.join(".biu"), world.home.join(".biumind")];
    while let Some(path) = pending.pop() {
        text += &format!("{}\n", path.display());
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.is_file()
            && !path.ends_with("config.toml")
            && path.extension().is_none_or(|it| it != "zst")
        {
            text += &String::from_utf8_lossy(&std::fs::read(path).unwrap());
        }
    }
    text
}

/// Returns what the replies streamed, over all logs.
fn streamed(world: &World) -> String {
    let records = ["text_streamed", "reasoning_streamed"].map(|kind| world.all_records(kind));
    records.concat().iter().map(|record| record["text"].as_str().unwrap()).collect()
}
