//! Works out in memory what a call makes of its files. Nothing is written until all of that has succeeded.

use std::path::PathBuf;

use biu_events::CallKind;
use biu_replay::masking::{KnownSecrets, UnknownMask, first_mask_in};

use super::near_paths::suggestions;
use super::notebook::is_notebook;
use super::text::{decode, editable, encoded_like};
use crate::system::paths::ResolvedPath;
use crate::tools::{CallContext, ToolError, failed};
use crate::workspace::{FileContents, MAX_EDITED_BYTES};

/// One thing that a call does to one file.
pub(super) struct Step {
    pub(super) target: ResolvedPath,
    pub(super) change: Change,
}

/// Computes a file's new contents. Its error completes a sentence about the file, for the model.
type Rewriter = dyn Fn(&OldFile) -> Result<Rewritten, String> + Send + Sync;

pub(super) enum Change {
    Rewrite(Box<Rewriter>),
    Remove,
    MoveTo(ResolvedPath),
}

pub(super) struct Rewritten {
    pub(super) contents: Vec<u8>,
    /// The words that start the result, such as "Replaced 1 occurrence in".
    pub(super) summary: String,
    /// Whether the model gets a diff. It needs none if its call shows the lines around the change.
    pub(super) shows_diff: bool,
}

/// The file that a step is about to change.
pub(super) struct OldFile<'a> {
    /// The contents in UTF-8 if they were UTF-16, or `None` if the file does not exist.
    pub(super) contents: Option<&'a [u8]>,
    pub(super) secrets: &'a KnownSecrets,
    draft: &'a Draft,
    cx: &'a CallContext,
}

/// One file before and after all steps so far.
pub(super) struct Draft {
    pub(super) path: PathBuf,
    /// The path as the model is shown it.
    pub(super) name: String,
    pub(super) old: Option<FileContents>,
    /// This is `None` if there is no file in the end.
    pub(super) new: Option<Vec<u8>>,
    pub(super) summary: String,
    pub(super) shows_diff: bool,
    /// The path and the mode of the file that has been moved here.
    pub(super) moved_from: Option<(PathBuf, u32)>,
}

/// Returns a draft for each file that the steps name.
pub(super) fn work_out(steps: &[Step], cx: &CallContext) -> Result<Vec<Draft>, ToolError> {
    let mut drafts = Vec::new();
    for Step { target, change } in steps {
        let name = cx.shown(&target.real);
        let others = if steps.len() > 1 { "No file was changed. " } else { "" };
        apply(target, change, &mut drafts, cx)
            .map_err(|cause| failed(format!("{others}{name} was not changed: {cause}")))?;
    }
    Ok(drafts)
}

fn apply(
    target: &ResolvedPath,
    change: &Change,
    drafts: &mut Vec<Draft>,
    cx: &CallContext,
) -> Result<(), String> {
    let index = open(target, drafts, cx)?;
    let draft = &mut drafts[index];
    match change {
        Change::Rewrite(rewrite) => draft.rewrite(rewrite, cx),
        _ if draft.new.is_none() => Err(draft.absence(cx)),
        // The target is what the link leads to, which the model does not mean.
        _ if target.named.is_symlink() => {
            Err("the path is a link. Use a command to remove or move it.".to_owned())
        }
        Change::Remove => {
            draft.new = None;
            draft.summary = "Deleted".to_owned();
            Ok(())
        }
        Change::MoveTo(destination) => {
            let contents = draft.new.take();
            let own = draft.old.as_ref().map(|old| (draft.path.clone(), old.mode));
            let source = draft.moved_from.take().or(own);
            let summary = format!("Moved {} to", draft.name);
            draft.summary.clear();
            let departure = draft.path.clone();
            let index = open(destination, drafts, cx)?;
            let arrival = &mut drafts[index];
            // On a file system that ignores case, a move from `a` to `A` opens the same draft and would
            // rename nothing. A move to exactly the same name is harmless, and some models write one.
            if arrival.path == departure
                && destination.named.file_name() != departure.file_name()
                && !destination.named.is_symlink()
            {
                return Err(format!("{} is the same file here. Rename it with mv.", arrival.name));
            }
            if arrival.new.is_some() {
                return Err(format!("{} exists. Delete it first, to replace it.", arrival.name));
            }
            arrival.new = contents;
            arrival.summary = summary;
            arrival.moved_from = source;
            Ok(())
        }
    }
}

/// Returns the index of the file's draft, which it adds if need be.
fn open(target: &ResolvedPath, drafts: &mut Vec<Draft>, cx: &CallContext) -> Result<usize, String> {
    let path = &target.real;
    if let Some(index) = drafts.iter().position(|draft| draft.path == *path) {
        return Ok(index);
    }
    let old = FileContents::take(path).map_err(|cause| format!("{cause}."))?;
    // A diff or a miss shows lines of the file, so an edit must be no way round a prompt for reading it.
    if let Some(old) = &old {
        let seen = cx.journal().conversation(|own| own.seen_files.get(path).map(|it| it.hash));
        if seen != Some(old.hash) && !cx.may_read_unasked(target) {
            return Err(read_first(seen.is_some()));
        }
    }
    drafts.push(Draft {
        path: path.clone(),
        name: cx.shown(path),
        new: old.as_ref().map(|old| old.contents.clone()),
        old,
        summary: String::new(),
        shows_diff: false,
        moved_from: None,
    });
    Ok(drafts.len() - 1)
}

fn read_first(has_read_earlier_version: bool) -> String {
    if has_read_earlier_version {
        "it has changed since you read it. Read it again.".to_owned()
    } else {
        "Read it first.".to_owned()
    }
}

impl Draft {
    pub(super) fn old_contents(&self) -> Option<&[u8]> {
        self.old.as_ref().map(|old| &*old.contents)
    }

    pub(super) fn is_changed(&self) -> bool {
        self.old_contents() != self.new.as_deref()
    }

    fn rewrite(
        &mut self,
        rewrite: impl Fn(&OldFile) -> Result<Rewritten, String>,
        cx: &CallContext,
    ) -> Result<(), String> {
        let text = self.new.as_deref().map(editable).transpose()?;
        let secrets = cx.journal().secrets();
        let old = OldFile { contents: text.as_deref(), secrets: &secrets, draft: self, cx };
        let Rewritten { contents, summary, shows_diff } = rewrite(&old)?;
        cx.refuse_omissions(old.contents.unwrap_or_default(), &contents)?;
        let contents = encoded_like(self.new.as_deref().unwrap_or_default(), contents);
        if contents.len() as u64 > MAX_EDITED_BYTES {
            return Err("it would be larger than 100 MB.".to_owned());
        }
        self.new = Some(contents);
        self.summary = summary;
        self.shows_diff = shows_diff;
        Ok(())
    }

    fn absence(&self, cx: &CallContext) -> String {
        format!("it does not exist.{}", suggestions(&self.path, cx))
    }
}

impl<'a> OldFile<'a> {
    /// Returns the contents of a file that must exist.
    pub(super) fn existing(&self) -> Result<&'a [u8], String> {
        self.contents.ok_or_else(|| self.draft.absence(self.cx))
    }

    /// Puts the file's own secrets back into the model's text, which has their masks. Any other mask is
    /// refused, so that none is ever written.
    pub(super) fn unmasked(&self, text: &str) -> Result<String, String> {
        if first_mask_in(text).is_none() {
            return Ok(text.to_owned());
        }
        let file = String::from_utf8_lossy(self.contents.unwrap_or_default());
        self.secrets.unmasked_for(text, &file).map_err(|UnknownMask(mask)| {
            format!(
                "{mask} is biu's mask for a secret that this file does not hold. Refer to its variable, \
                 or copy the value with a command."
            )
        })
    }

    /// Fails unless the model has read the file, at least in part, as it is now.
    pub(super) fn require_same_version(&self) -> Result<(), String> {
        let path = &self.draft.path;
        let seen = self.cx.journal().conversation(|own| own.seen_files.get(path).map(|it| it.hash));
        if seen == self.draft.old.as_ref().map(|old| old.hash) {
            Ok(())
        } else {
            Err(read_first(seen.is_some()))
        }
    }

    /// Fails unless the model has seen every line that replacing the whole file would take away.
    pub(super) fn require_all_seen(&self) -> Result<(), String> {
        let Some(old) = self.draft.old.as_ref().filter(|_| self.contents.is_some()) else {
            return Ok(());
        };
        let text = decode(&old.contents);
        let path = &self.draft.path;
        let seen = self.cx.journal().conversation(|own| own.seen_files.get(path).cloned());
        let is_same_version = seen.as_ref().is_some_and(|seen| seen.hash == old.hash);
        let first_unseen = seen.as_ref().and_then(|seen| seen.first_unseen());
        if text.trim().is_empty() || self.was_printed(&text) {
            return Ok(());
        }
        if is_same_version && first_unseen.is_none() {
            if seen.is_some_and(|seen| seen.is_news) {
                return Err(
                    "you wrote this before you saw the file. If it is right, send it again."
                        .to_owned(),
                );
            }
            return Ok(());
        }
        let Some(offset) = first_unseen.filter(|_| is_same_version) else {
            return Err(format!("{} Or change a part with Edit.", read_first(seen.is_some())));
        };
        if is_notebook(path) {
            return Err(
                "Read does not show all that a notebook holds. Use NotebookEdit.".to_owned()
            );
        }
        let line = text[..text.floor_char_boundary(offset)].matches('\n').count() + 1;
        Err(format!(
            "your context lacks a part of it, from line {line} on, which would be lost. Change a part \
             with Edit, or Read the rest first."
        ))
    }

    /// Returns whether a command that names the file, such as `cat`, has shown the model all of `text`.
    fn was_printed(&self, text: &str) -> bool {
        let name = self.draft.path.file_name().unwrap_or_default().to_string_lossy();
        let text = self.secrets.masked(text).replace("\r\n", "\n");
        self.cx.journal().conversation(|own| {
            // The model has yet to see the results of the last step, of which this call is a part.
            let steps = own.context.steps().rev().skip(1);
            let commands = steps.flat_map(|step| step.calls()).filter(|(call, _)| {
                call.label.kind == CallKind::Command && call.label.subject.contains(&*name)
            });
            // The file may have lost lines since, which the model would put back. So the output must be
            // the file and no more.
            commands.into_iter().any(|(_, result)| result.output.text.trim() == text.trim())
        })
    }
}
