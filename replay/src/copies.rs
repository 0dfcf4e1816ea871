//! Keeps what agents change in their private copies apart from the changes to the user's files.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use biu_events::{
    AgentId, ChangeFlags, ChangeOrigin, Event, FilePath, FileState, Record, copy_of, git_dir_of,
};

use crate::{FileChange, FileHistory, Scope, net_changes};

#[derive(Debug, Default)]
pub(crate) struct Copies {
    /// The agent and the source of each copy that is in use, by its folder.
    open: HashMap<FilePath, (AgentId, FilePath)>,
    /// Each agent's records about files, under the paths that those have in the project.
    records: HashMap<AgentId, Vec<Record>>,
}

/// What an agent has done in its copy.
pub struct WorkInCopy {
    /// The changes that are to be merged.
    pub history: FileHistory,
    /// What its commands have left in ignored paths. That is the output of builds and tests, which would be
    /// stale beside the user's edits and may have the copy's path in it.
    pub by_products: Vec<FileChange>,
}

impl Copies {
    /// Returns whether the record is about a file in a copy, and so no other history's business.
    pub(crate) fn take(&mut self, record: &Record) -> bool {
        let path = match &record.event {
            Event::FileTouched { path, .. }
            | Event::FileUnchanged { path }
            | Event::FileChanged { path, .. }
            | Event::UncoveredChanged { path, .. }
            | Event::HeadSeen { repository: path, .. } => path,
            _ => {
                self.follow_agents(record);
                return false;
            }
        };
        let Some(folder) = copy_of(path) else { return false };
        if let Some((agent, source)) = self.open.get(&folder.into())
            && git_dir_of(path).is_none()
            && let Some(event) = in_project(record.event.clone(), folder, source)
        {
            let moved = Record { event, agent: None, ..*record };
            self.records.entry(agent.clone()).or_default().push(moved);
        }
        true
    }

    fn follow_agents(&mut self, record: &Record) {
        match (&record.event, &record.agent) {
            (Event::CopyMade { folder, source, goes_on }, Some(agent)) => {
                if !goes_on {
                    self.records.insert(agent.clone(), Vec::new());
                }
                self.open.insert(folder.clone(), (agent.clone(), source.clone()));
            }
            // A copy is removed after its agent's end or a crash, and that is no change of the agent's.
            (Event::AgentEnded { .. }, Some(agent)) => self.open.retain(|_, (own, _)| own != agent),
            (Event::SessionStarted { .. }, _) => self.open.clear(),
            (Event::ToolStarted { .. }, Some(agent)) => {
                if let Some(records) = self.records.get_mut(agent) {
                    records.push(record.clone());
                }
            }
            _ => {}
        }
    }

    /// Sorts the agent's changes. `is_the_users` tells those that a check or a set-up has made.
    pub(crate) fn work_of(
        &self,
        agent: &AgentId,
        is_the_users: impl Fn(&FileChange) -> bool,
    ) -> Option<WorkInCopy> {
        let records = self.records.get(agent)?;
        let everything = history_of(records.iter());
        let mut own = everything.changes_within(&Scope::CONVERSATION);
        own.retain(|change| !is_the_users(change));
        // All changes to such a path count, so that they lead from the user's version to the last one.
        let worked_on = paths_worked_on(&own);
        let history = history_of(records.iter().filter(|record| match &record.event {
            Event::FileChanged { path, .. } => worked_on.contains(path),
            _ => true,
        }));
        own.retain(|change| !worked_on.contains(&change.path));
        let by_products = net_changes(own).into_iter().cloned().collect();
        Some(WorkInCopy { history, by_products })
    }
}

fn history_of<'a>(records: impl Iterator<Item = &'a Record>) -> FileHistory {
    let mut history = FileHistory::default();
    for record in records {
        history.apply(record);
    }
    history
}

/// Returns the paths whose changes are the agent's work, and no by-product of it.
fn paths_worked_on<'a>(changes: &[&'a FileChange]) -> HashSet<&'a FilePath> {
    let mut worked_on = HashSet::new();
    let mut first_states = HashMap::new();
    for change in changes {
        first_states.entry(&change.path).or_insert(&change.before);
        let is_env_file = change
            .path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
        if change.origin == ChangeOrigin::Exact || !change.flags.ignored || is_env_file {
            worked_on.insert(&change.path);
        }
    }
    // One half of a move would lose the file.
    for change in changes {
        let Some(source) = &change.moved_from else { continue };
        let was_there = first_states.get(source).is_some_and(|state| **state != FileState::Absent);
        if was_there || worked_on.contains(source) {
            worked_on.extend([source, &change.path]);
        }
    }
    worked_on
}

/// Returns the event as if it had happened in `source`, or `None` if it is no change.
fn in_project(mut event: Event, folder: &Path, source: &Path) -> Option<Event> {
    let moved =
        |path: &FilePath| Some(FilePath::from(source.join(path.strip_prefix(folder).ok()?)));
    match &mut event {
        Event::FileChanged { path, moved_from, flags, .. } => {
            *path = moved(path)?;
            *moved_from = moved_from.as_ref().and_then(moved);
            // Nobody else works in the copy.
            *flags = ChangeFlags { unsure: false, ..*flags };
        }
        Event::UncoveredChanged { path, .. } => *path = moved(path)?,
        _ => return None,
    }
    Some(event)
}
