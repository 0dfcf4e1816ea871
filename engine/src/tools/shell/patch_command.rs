//! Recognises a shell command that hands a patch to `apply_patch`. Models write that although no such
//! program exists.

use std::path::Path;

use biu_events::JsonObject;
use futures::FutureExt;

use super::bash::Bash;
use crate::permissions::Action;
use crate::tools::attempt::Attempt;
use crate::tools::files::ApplyPatch;
use crate::tools::{PreparedCall, Tool, ToolError};

const PROGRAMS: [&str; 2] = ["apply_patch", "applypatch"];

/// A command that starts with a patch.
pub(super) struct PatchCommand {
    pub(super) patch: ApplyPatch,
    /// The commands on the lines after the patch.
    pub(super) rest: String,
}

impl PatchCommand {
    pub(super) fn parse(command: &str, cwd: Option<&str>) -> Option<Self> {
        let command = command.trim();
        if !command.contains("*** Begin Patch") {
            return None;
        }
        let (words, input, rest) = in_here_document(command).or_else(|| in_argument(command))?;
        let given = cwd.unwrap_or_default();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let cwd = match words[..] {
            [program] if PROGRAMS.contains(&program) => Path::new(given).to_owned(),
            ["cd", folder, "&&", program] if PROGRAMS.contains(&program) => {
                // Only a shell could tell where this leads.
                if folder.contains(['$', '`', '*', '?']) {
                    return None;
                }
                Path::new(if folder.starts_with('~') { "" } else { given }).join(folder)
            }
            _ => return None,
        };
        // Each further patch would have to be checked against the result of this one.
        if rest.contains("*** Begin Patch") {
            return None;
        }
        Some(Self { patch: ApplyPatch { input, cwd: Some(cwd.display().to_string()) }, rest })
    }
}

/// Joins a patch and the commands after it into one call. Hooks and the gate judge both before either
/// starts. `input` is what hooks see of the commands.
pub(super) fn one_after_the_other<'a>(
    mut patch: PreparedCall<'a>,
    command: PreparedCall<'a>,
    input: JsonObject,
) -> PreparedCall<'a> {
    patch
        .parts
        .push(Attempt::new(Action { tool: Bash::NAME.into(), access: command.access }, input));
    let (patching, running) = (patch.work, command.work);
    patch.work = async {
        let patched = patching.await?;
        let mut result = running.await;
        if let Ok(output) | Err(ToolError::Result(_, output)) = &mut result {
            output.text.insert_str(0, &format!("{}\n", patched.text));
            output.facts.diff = patched.facts.diff;
        }
        result
    }
    .boxed();
    patch
}

/// Splits `apply_patch <<'END'` and its lines into the words before `<<`, the patch, and what follows it.
fn in_here_document(command: &str) -> Option<(Vec<String>, String, String)> {
    let (first_line, rest) = command.split_once('\n')?;
    let (start, delimiter) = first_line.split_once("<<")?;
    let [delimiter] =
        <[String; 1]>::try_from(shlex::split(delimiter.trim_start_matches('-'))?).ok()?;
    let lines: Vec<_> = rest.split('\n').collect();
    let end = lines.iter().position(|line| line.trim_end() == delimiter)?;
    Some((shlex::split(start)?, lines[..end].join("\n"), lines[end + 1..].join("\n")))
}

/// Splits `apply_patch '…'` in the same way. Nothing may follow it.
fn in_argument(command: &str) -> Option<(Vec<String>, String, String)> {
    let mut words = shlex::split(command)?;
    let patch = words.pop()?;
    Some((words, patch, String::new()))
}

/// Reads the text as a command that applies a patch, and as a patch that git has printed.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_shell_patch(text: &str) {
    use super::patch_lines;
    PatchCommand::parse(text, Some("src"));
    let mut patch = patch_lines::FilePatch::default();
    for line in text.split_inclusive('\n') {
        if patch_lines::paths_in_first_line(line).is_some() || !patch.takes(line) {
            patch = patch_lines::FilePatch::default();
        }
    }
}
