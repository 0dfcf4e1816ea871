//! Moves an attempt or a subagent into a private copy of the files, and merges its changes back.
//!
//! The log has all that an agent changes in its copy. So the copy can go as soon as the agent stops, and a
//! new one is made from the log if it goes on.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use biu_events::{AgentId, BlobStore, COPY_PREFIX, Event, FileState, NewsTopic, Refusal, TurnEnd};
use biu_replay::{FileChange, FileHistory, Scope, paths_in_words, shown};

use super::turn::Turn;
use super::{Session, Stop};
use crate::journal::Journal;
use crate::system::{MovedFolder, WORKTREES, blocking};
use crate::tools::Toolbox;
use crate::workspace::PrivateCopy;
use crate::workspace::restore::{Obstacle, OnConflict, RestorePlan};
use crate::workspace::review::{ChangeFilter, FileVersions};

pub(super) const MAX_NAMED_PATHS: usize = 20;
const MAX_NAMED_BY_PRODUCTS: usize = 5;
const MAX_PATCH_BYTES: usize = 40_000;
const MAX_TEXT_BYTES: usize = 1 << 20;

impl Turn {
    /// Works until the answer in a new private copy, and removes that.
    pub(super) async fn work_in_copy(&mut self) -> Result<(), Stop> {
        let copy = self.make_copy().await?;
        let outside = self.tools.clone();
        let worked = async {
            self.move_into(&copy).await?;
            self.bring_context_up_to_date().await?;
            self.run_until_answered().await
        };
        let worked = worked.await;
        let inside = std::mem::replace(&mut self.tools, outside);
        let stopped =
            if Arc::ptr_eq(&inside, &self.tools) { Ok(()) } else { inside.stop_processes().await };
        let back = MovedFolder::new([&*copy.folder], &copy.source, self.tools.env.home());
        self.answer = back.in_text(&self.answer);
        blocking(move || drop(copy)).await;
        worked.and(stopped.map_err(Stop::from))
    }

    async fn make_copy(&self) -> Result<PrivateCopy, Stop> {
        let waiting = self.cancel.run_until_cancelled(self.session.crew.copying.lock());
        let _only_one = waiting.await.ok_or(Stop::INTERRUPTED)?;
        let (env, cancel) = (self.tools.env.clone(), self.cancel.clone());
        let has_setup = self.tools.setup_command().is_some();
        self.tools.authority.sandbox.expect(&env.worktrees());
        match blocking(move || PrivateCopy::make(&env, has_setup, &cancel)).await {
            Ok(copy) => Ok(copy),
            Err(_) if self.cancel.is_cancelled() => Err(Stop::INTERRUPTED),
            Err(cause) => {
                Err(Stop::new(TurnEnd::Failed, format!("the project cannot be copied: {cause}.")))
            }
        }
    }

    /// Makes the copy this agent's working directory, with the changes from its last one if those wait.
    async fn move_into(&mut self, copy: &PrivateCopy) -> Result<(), Stop> {
        let journal = self.journal().clone();
        let id = journal.agent().expect("the main conversation has no copy");
        let known = journal.read(|state| {
            state.conversation.subagents.get(id).map(|it| (it.copies.clone(), it.is_unmerged))
        });
        let (earlier, goes_on) = known.unwrap_or_default();
        self.tools = Arc::new(self.tools.in_copy(copy, &earlier));
        self.session.crew.set_tools(id, self.tools.clone());
        let mut news = format!(
            "You work in a private copy of the project, at {}. Use the paths there. Only your changes to its files \
             count: not commits, nor what commands write to ignored paths. What lies beside the project is \
             beside $BIU_MAIN_CHECKOUT, and not here.",
            copy.cwd.display()
        );
        if goes_on {
            news += &self.bring_changes_along(id, copy).await?;
        }
        let (folder, source) = (copy.folder.clone().into(), copy.source.clone().into());
        self.commit(Event::CopyMade { folder, source, goes_on })?;
        if let Some(problem) = self.tools.run_setup(&self.cancel).await? {
            news += &format!("\n{problem}");
        }
        Ok(self.tell_model(NewsTopic::Copy, news)?)
    }

    /// Makes the agent's earlier changes in its new copy, and returns what it should know of that.
    async fn bring_changes_along(&self, id: &AgentId, copy: &PrivateCopy) -> Result<String, Stop> {
        let changes = self.session.changes_in_copy(id, &copy.folder).await?;
        let tools = self.tools.clone();
        let merging = move || {
            tools.workspace.merge(
                &changes,
                BTreeSet::new(),
                OnConflict::MergeTheRest,
                &tools.journal,
            )
        };
        let plan = blocking(merging).await?;
        let mut text =
            " It is a new copy with your earlier changes, and no process of yours runs any more."
                .to_owned();
        if plan.has_failures() {
            text += &format!(" Those to these paths are missing: {}.", conflicts(&plan, &copy.cwd));
        }
        Ok(text)
    }
}

impl Session {
    /// Returns what an agent has changed in its copies, oldest first, as if it had worked in `target`.
    async fn changes_in_copy(
        &self,
        id: &AgentId,
        target: &Path,
    ) -> Result<Vec<FileChange>, Refusal> {
        let (id, target) = (id.clone(), target.to_owned());
        let folders =
            self.journal.conversation(|main| Some(main.subagents.get(&id)?.copies.clone()));
        let folders = folders.unwrap_or_default();
        self.with_history(move |history, tools| {
            let Some(work) = history.of_copy(&id) else { return Ok(Vec::new()) };
            let moved = MovedFolder::new(folders.iter().map(|it| &**it), &target, tools.env.home());
            let top = tools.env.top();
            let mut changes = Vec::new();
            for change in work.history.changes_within(&Scope::CONVERSATION) {
                // The session may have moved since, and a resumed log may name any path.
                let inside = change.path.strip_prefix(&top).ok();
                let inside =
                    inside.filter(|inside| !inside.starts_with(WORKTREES)).ok_or_else(|| {
                        format!(
                            "{id} has changed {}, which is not in {}.",
                            change.path.display(),
                            top.display()
                        )
                    })?;
                let mut change = change.clone();
                change.path = target.join(inside).into();
                for state in [&mut change.before, &mut change.after] {
                    replace_folder_in(state, &moved, tools.journal.blobs())
                        .map_err(|cause| format!("a file of {id} cannot be stored: {cause}."))?;
                }
                changes.push(change);
            }
            Ok(changes)
        })
        .await
    }

    /// Names what the agent's commands have left in ignored paths of its copy, which is not merged.
    pub(super) async fn by_products_of(&self, id: &AgentId) -> Result<Option<String>, Refusal> {
        let id = id.clone();
        self.with_history(move |history, tools| {
            let left = history.of_copy(&id).map(|work| work.by_products).unwrap_or_default();
            let paths = paths_in_words(&left, MAX_NAMED_BY_PRODUCTS, &tools.env.cwd());
            Ok((!left.is_empty()).then(|| {
                format!("Left out, as commands wrote them and git ignores them: {paths}.")
            }))
        })
        .await
    }

    /// Merges the changes of the agent whose journal this is into the user's files.
    pub(super) async fn merge_copy(
        &self,
        journal: &Journal,
        kept: BTreeSet<PathBuf>,
        on_conflict: OnConflict,
    ) -> Result<RestorePlan, Stop> {
        let id = journal.agent().expect("the main conversation has no copy").clone();
        let changes = self.changes_in_copy(&id, &self.env.top()).await?;
        for change in &changes {
            self.authority.sandbox.expect(&change.path);
        }
        let (workspace, own) = (self.workspace.clone(), journal.clone());
        let plan = blocking(move || workspace.merge(&changes, kept, on_conflict, &own)).await?;
        if on_conflict == OnConflict::MergeTheRest || !plan.has_failures() {
            self.journal.commit(Event::CopyMerged { of: id })?;
        }
        Ok(plan)
    }

    /// Merges all of a subagent's changes that can be, and words the outcome. The model gets the others as a
    /// patch, as it can settle a conflict itself.
    pub(super) async fn merge_subagent(&self, journal: &Journal) -> Result<String, Stop> {
        let plan = self.merge_copy(journal, BTreeSet::new(), OnConflict::MergeTheRest).await?;
        let cwd = self.env.cwd();
        let mut text = match merged_paths(&plan, &cwd) {
            Some(paths) => format!("Merged from its copy: {paths}."),
            None => "Nothing was merged from its copy.".to_owned(),
        };
        let id = journal.agent().expect("the main conversation has no copy");
        if let Some(by_products) = self.by_products_of(id).await? {
            text += &format!(" {by_products}");
        }
        if plan.has_failures() {
            let paths = plan
                .left
                .iter()
                .filter(|left| left.why.is_failure())
                .map(|left| left.path.clone().into());
            let filter = ChangeFilter {
                attempt: journal.agent().cloned(),
                paths: paths.collect(),
                message: None,
            };
            let patch =
                self.with_history(move |history, tools| patch_of(&filter, history, tools)).await?;
            let message = format!(
                "not merged from a subagent's copy: {}. /changes {id} shows its work",
                conflicts(&plan, &cwd)
            );
            text += &format!(
                " Not merged: {}. These were its changes to them:\n{patch}",
                conflicts(&plan, &cwd)
            );
            journal.commit(Event::WarningRaised { message })?;
        }
        Ok(text)
    }
}

fn patch_of(
    filter: &ChangeFilter,
    history: &FileHistory,
    tools: &Toolbox,
) -> Result<String, String> {
    let mut patch = String::new();
    for lineage in
        filter.lineages(history)?.into_iter().filter(|it| !tools.gate.withholds(&it.path))
    {
        let name = shown(&lineage.path, &tools.env.cwd());
        match FileVersions::load(lineage, tools.journal.blobs()).patch(tools.env.root()) {
            Ok(own) if patch.len() + own.len() <= MAX_PATCH_BYTES => patch += &own,
            _ => {
                patch += &format!(
                    "[The change to {name} is too large to show. It must be made again.]\n"
                )
            }
        }
    }
    tools.journal.secrets().mask(&mut patch);
    Ok(patch)
}

/// Replaces the path of a copy in a link's target or in a text file, since the copy is about to go.
fn replace_folder_in(
    state: &mut FileState,
    moved: &MovedFolder,
    blobs: &BlobStore,
) -> io::Result<()> {
    match state {
        FileState::Symlink { target } => {
            if let Some(text) = target.to_str() {
                *target = Path::new(&moved.in_text(text)).into();
            }
        }
        FileState::File { hash, .. } => {
            let bytes = blobs.get_up_to(*hash, MAX_TEXT_BYTES).unwrap_or_default();
            if let Ok(text) = str::from_utf8(&bytes)
                && text.contains(COPY_PREFIX)
                && !text.contains('\0')
            {
                *hash = blobs.pack(moved.in_text(text).as_bytes())?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Names the files that a merge has changed, if any.
pub(super) fn merged_paths(plan: &RestorePlan, cwd: &Path) -> Option<String> {
    let files: Vec<_> = plan
        .steps
        .iter()
        .filter(|step| !matches!(step.target, FileState::Directory { .. }))
        .collect();
    (!files.is_empty()).then(|| paths_in_words(&files, MAX_NAMED_PATHS, cwd))
}

/// Names the paths that a merge could not change, each with the reason.
pub(super) fn conflicts(plan: &RestorePlan, cwd: &Path) -> String {
    let mut named = Vec::new();
    for left in plan.left.iter().filter(|left| left.why.is_failure()).take(MAX_NAMED_PATHS) {
        let why = match &left.why {
            Obstacle::Moved => "it was moved to a path that does not merge".to_owned(),
            other => other.to_string(),
        };
        named.push(format!("{} ({why})", shown(&left.path, cwd)));
    }
    named.join(", ")
}
