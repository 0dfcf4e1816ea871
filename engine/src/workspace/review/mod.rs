//! The agent's own changes to files, with everyone else's left out.
//!
//! Start at [`FileVersions`], which loads what the log and the disk have of one file. `outline` turns
//! those into what a review shows, `patch` into a patch for git, `revert` into the file without some
//! hunks, and `commit` into the file as it would be committed.

mod commit;
mod outline;
mod patch;
mod revert;
mod versions;

use std::path::Path;

use biu_events::{AgentId, FilePath, MessageId, git_dir_of};
use biu_replay::authorship::{Lineage, lineages};
use biu_replay::{FileHistory, Scope, net_changes, paths_in_words, shown};
pub(crate) use commit::{BUILDS_ON_YOURS, ToCommit};
pub(crate) use outline::Outline;
pub(crate) use revert::{PartialRevert, Revert};
pub(crate) use versions::FileVersions;

use crate::system::paths::as_logged;
use crate::system::{Environment, paths};

const MAX_NAMED_PATHS: usize = 5;

/// The changes that the arguments of a command name.
#[derive(Default)]
pub(crate) struct ChangeFilter {
    /// The message whose turn is meant, or `None` for the whole conversation.
    pub(crate) message: Option<MessageId>,
    /// The agent whose private copy is meant, or `None` for the user's files.
    pub(crate) attempt: Option<AgentId>,
    /// The files and folders, as the log names them. None stands for all.
    pub(crate) paths: Vec<FilePath>,
}

impl ChangeFilter {
    /// Reads `[<uuid>|<attempt>] [<path>…]`. A changed path wins over a uuid that starts with its name.
    pub(crate) fn parse(
        words: &[String],
        history: &FileHistory,
        env: &Environment,
    ) -> Result<Self, String> {
        if let Some((first, paths)) = words.split_first()
            && let attempt = AgentId::new(first)
        {
            if let Some(work) = history.of_copy(&attempt) {
                return Ok(Self {
                    attempt: Some(attempt),
                    ..Self::parse(paths, &work.history, env)?
                });
            } else if attempt.is_attempt() && !env.cwd().join(first).exists() {
                return Err(format!("there is no {first:.64}. /pick lists the attempts."));
            }
        }
        let changes = history.changes_within(&Scope::CONVERSATION);
        let mut filter = Self::default();
        for (index, word) in words.iter().enumerate() {
            let path = as_logged(&paths::expand(word, env), &env.cwd());
            if changes.iter().any(|change| change.path.starts_with(&*path)) {
                filter.paths.push(path);
                continue;
            }
            match history.message(word) {
                Ok(message) if index == 0 => filter.message = Some(message.uuid.clone()),
                Err(problem)
                    if index == 0
                        && path.symlink_metadata().is_err()
                        && !word.contains(['.', '/']) =>
                {
                    return Err(format!(
                        "{problem} Nor has the agent changed a file of that name."
                    ));
                }
                _ => return Err(no_changes_to(&path, &env.cwd())),
            }
        }
        Ok(filter)
    }

    pub(crate) fn scope(&self, history: &FileHistory) -> Result<Scope, String> {
        match &self.message {
            Some(uuid) => Ok(history.turn_of(history.message(uuid.as_str())?)),
            None => Ok(Scope::CONVERSATION),
        }
    }

    pub(crate) fn lineages(&self, history: &FileHistory) -> Result<Vec<Lineage>, String> {
        let in_copy = match &self.attempt {
            Some(id) => Some(history.of_copy(id).ok_or("this conversation has no such attempt.")?),
            None => None,
        };
        let history = in_copy.as_ref().map_or(history, |work| &work.history);
        let mut all = lineages(history, &self.scope(history)?);
        for lineage in &mut all {
            lineage.is_in_copy = self.attempt.is_some();
        }
        all.retain(|lineage| self.paths.is_empty() || lineage.is_within(&self.paths));
        Ok(all)
    }

    /// Names the changes that the lineages leave out because they may be somebody else's.
    pub(crate) fn unsure_notice(&self, history: &FileHistory, cwd: &Path) -> Option<String> {
        let mut changes = history.changes_within(&self.scope(history).ok()?);
        changes.retain(|change| {
            let is_named = self.paths.iter().any(|path| change.path.starts_with(&**path));
            change.flags.unsure
                && self.attempt.is_none()
                && git_dir_of(&change.path).is_none()
                && (is_named || self.paths.is_empty())
        });
        let paths = paths_in_words(&net_changes(changes), MAX_NAMED_PATHS, cwd);
        (!paths.is_empty())
            .then(|| format!("Left out, as they may be somebody else's: changes to {paths}."))
    }
}

pub(crate) fn no_changes_to(path: &Path, cwd: &Path) -> String {
    format!("{} has no changes by the agent. /changes lists the files that have.", shown(path, cwd))
}
