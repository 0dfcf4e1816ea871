//! The `apply_patch` tool, which takes the patch format that GPT models are trained on.

mod hunks;
mod placement;
mod syntax;

#[cfg(any(test, fuzzing))]
pub(crate) use hunks::fuzz_patch;

use std::path::Path;

use biu_events::{CallKind, JsonObject};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use syntax::{FilePatch, Hunk, Operation};

use super::draft::{Change, Rewritten, Step};
use super::rewrite::{self, target_of};
use super::write::replace_whole;
use crate::permissions::{Access, Action};
use crate::system::paths::ResolvedPath;
use crate::tools::arguments::Alias;
use crate::tools::attempt::Attempt;
use crate::tools::{CallContext, PreparedCall, Tool, ToolError, Toolbox, failed};

const MAX_FILES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ApplyPatch {
    pub(crate) input: String,
    /// The folder that the patch's paths start at.
    #[schemars(skip)]
    pub(crate) cwd: Option<String>,
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const KIND: CallKind = CallKind::Edit;
    const DESCRIPTION: &str = "Edit files, all or none. The input is:\n*** Begin Patch\n\
        *** Update File: path\n*** Move to: new path (optional)\n@@ an earlier line (optional)\n \
        context\n-old\n+new\n*** Add File: path\n+line\n*** Delete File: path\n*** End Patch";
    const ALIASES: &[Alias] = &[("input", "patch patchText"), ("cwd", "workdir")];
    const UNLISTED: &[&str] = &["cwd"];

    fn is_listed(tools: &Toolbox) -> bool {
        tools.edits_by_patches() || tools.is_chosen(Self::NAME) || !tools.may_use("Edit")
    }

    fn subject(&self) -> String {
        let files = syntax::parse(&self.input).unwrap_or_default();
        let mut paths: Vec<_> = files.iter().map(|file| self.locate(&file.path)).collect();
        paths.dedup();
        paths.join("\n")
    }

    fn prepare(self, cx: &CallContext) -> Result<PreparedCall<'_>, ToolError> {
        let files = syntax::parse(&self.input)
            .map_err(|problem| failed(format!("No file was changed: {problem}.")))?;
        if files.len() > MAX_FILES {
            return Err(failed(format!("No file was changed: a patch takes at most {MAX_FILES}.")));
        }
        if let Some(folder) = &self.cwd {
            cx.existing_folder(folder)?;
        }
        let mut steps = Vec::new();
        let mut parts = Vec::new();
        for FilePatch { path, operation } in files {
            let target = target_of(&self.locate(&path), cx)?;
            let mut step = |change| steps.push(Step { target: target.clone(), change });
            match operation {
                Operation::Add(content) => {
                    parts.push(as_write(&target, &content));
                    step(Change::Rewrite(Box::new(move |old| replace_whole(old, &content))));
                }
                Operation::Delete => {
                    parts.push(as_write(&target, ""));
                    step(Change::Remove);
                }
                Operation::Update { hunks, move_to } => {
                    parts.push(as_edit(&target, &hunks));
                    let mut moving = None;
                    if let Some(path) = move_to {
                        let destination = target_of(&self.locate(&path), cx)?;
                        parts.push(as_edit(&destination, &hunks));
                        moving = Some(Change::MoveTo(destination));
                    }
                    if !hunks.is_empty() {
                        step(update(hunks));
                    }
                    if let Some(moving) = moving {
                        step(moving);
                    }
                }
            }
        }
        Ok(PreparedCall { parts, ..rewrite::prepare(steps, cx) })
    }
}

impl ApplyPatch {
    fn locate(&self, path: &str) -> String {
        match &self.cwd {
            Some(cwd) if !path.starts_with("~/") => Path::new(cwd).join(path).display().to_string(),
            _ => path.to_owned(),
        }
    }
}

fn update(hunks: Vec<Hunk>) -> Change {
    Change::Rewrite(Box::new(move |old| {
        let contents = hunks::apply(&hunks, old)?;
        Ok(Rewritten { contents, summary: "Updated".to_owned(), shows_diff: false })
    }))
}

/// Describes a part of the patch as the call that the user's rules and hooks were written for.
fn as_call(tool: &'static str, target: &ResolvedPath, fields: &[(&str, String)]) -> Attempt {
    let mut input =
        JsonObject::from_iter([("file_path".to_owned(), json!(target.named.to_string_lossy()))]);
    for (name, value) in fields {
        input.insert((*name).to_owned(), json!(value));
    }
    Attempt::new(Action { tool: tool.into(), access: Access::Edit(target.clone()) }, input)
}

fn as_write(target: &ResolvedPath, content: &str) -> Attempt {
    as_call("Write", target, &[("content", content.to_owned())])
}

fn as_edit(target: &ResolvedPath, hunks: &[Hunk]) -> Attempt {
    let old: Vec<_> = hunks.iter().flat_map(Hunk::old_lines).collect();
    let new: Vec<_> = hunks.iter().flat_map(Hunk::new_lines).collect();
    as_call("Edit", target, &[("old_string", old.join("\n")), ("new_string", new.join("\n"))])
}
