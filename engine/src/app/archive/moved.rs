//! Finds a conversation's project after its folder has been renamed, and carries the conversation over to it.

use std::io;
use std::path::{Path, PathBuf};

use biu_events::{
    Chain, CommandOutput, Entry, Event, FilePath, FileState, Head, LogFile, NewsTopic, Record, Seq,
    SessionId,
};
use biu_replay::{FileHistory, Scope, net_changes};
use jiff::Timestamp;

use super::Archive;
use super::bundle::strip;
use super::import::{Staging, header};
use crate::git::Repository;
use crate::journal::file_history;
use crate::system::Environment;
use crate::workspace::has_contents_of;

/// Where a conversation took place, by its logs.
pub(super) struct Origin<'a> {
    pub(super) folder: PathBuf,
    history: &'a FileHistory,
}

impl<'a> Origin<'a> {
    pub(super) fn of(
        chain: &Chain,
        history: &'a FileHistory,
        env: &Environment,
    ) -> io::Result<Self> {
        let tip = chain.tip().map(LogFile::open).transpose().map_err(io::Error::other)?;
        let folder = tip
            .and_then(|tip| tip.cwd)
            .map_or_else(|| env.project().to_owned(), |cwd| cwd.to_path_buf());
        Ok(Self { folder, history })
    }

    /// Returns the top that the project had.
    pub(super) fn top(&self) -> &Path {
        self.history
            .repositories()
            .filter(|top| self.folder.starts_with(top))
            .last()
            .unwrap_or(&self.folder)
    }

    /// Returns where the project's HEAD was when the conversation first saw it.
    pub(super) fn first_head(&self) -> Option<&Head> {
        self.history.first_head(self.top())
    }

    /// Returns whether `top` holds this project: it has a commit that the conversation saw, or a file as the agent
    /// left it. Returns `None` if the logs have nothing to go by.
    pub(super) fn is_at(&self, top: &Path, env: &Environment) -> Option<bool> {
        let head = self
            .history
            .head_before(self.top(), Seq(u64::MAX))
            .and_then(|head| head.commit.as_ref());
        if let Some((commit, repository)) = head.zip(Repository::around(top))
            && repository.has_commit(commit, env)
        {
            return Some(true);
        }
        let mut changes = net_changes(self.history.changes_within(&Scope::CONVERSATION));
        changes.retain(|change| {
            matches!(change.after, FileState::File { .. }) && change.path.starts_with(self.top())
        });
        let is_there = |change: &&biu_replay::FileChange| {
            has_contents_of(&moved(&change.path, self.top(), top), &change.after)
        };
        (head.is_some() || !changes.is_empty()).then(|| changes.iter().any(is_there))
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from)
        .map_or_else(|_| path.to_owned(), |inner| to.join(inner).components().collect())
}

impl Archive {
    /// Copies a conversation of this store into the project, with its paths moved. It changes no file.
    pub(super) fn import_session(
        &mut self,
        old: &SessionId,
        force: bool,
    ) -> io::Result<CommandOutput> {
        let env = &self.env;
        let chain = env.sessions().chain(old).map_err(io::Error::other)?;
        let history = file_history(&chain).map_err(io::Error::other)?;
        let origin = Origin::of(&chain, &history, env)?;
        if origin.is_at(env.root(), env) == Some(false) && !force {
            return Err(io::Error::other(format!(
                "it took place in {}, and this does not look like that project. If it is, add --force",
                origin.folder.display()
            )));
        }
        let id = SessionId::generate(Timestamp::now());
        let mut staging = Staging::new(env)?;
        let mut last = Seq::default();
        let move_path = |path: &mut FilePath| *path = moved(path, origin.top(), env.root()).into();
        for entry in chain.entries() {
            let mut record = match entry.map_err(io::Error::other)? {
                Entry::Record(record) => record,
                Entry::Warning(warning) => {
                    self.notices.push(warning);
                    continue;
                }
            };
            strip(&mut record.event);
            match &mut record.event {
                Event::SessionStarted { .. } if last < Seq::FIRST => {
                    record.event = header(&id, env)
                }
                Event::SessionStarted { .. } => record.event = Event::RecordOmitted,
                Event::HeadSeen { repository, .. } => move_path(repository),
                Event::ChangesReviewed(mark) => move_path(&mut mark.path),
                Event::FileChanged { path, moved_from, .. } => {
                    move_path(path);
                    if let Some(source) = moved_from {
                        move_path(source);
                    }
                }
                _ => {}
            }
            last = record.seq;
            staging.append(&record)?;
        }
        let text = format!(
            "The project has moved from {} to {}.",
            origin.top().display(),
            env.root().display()
        );
        let event = Event::NewsAdded { topic: NewsTopic::Imported, text };
        staging.append(&Record { seq: last.next(), ts: Timestamp::now(), agent: None, event })?;
        staging.commit(&env.sessions().log_path(env.project(), &id))?;
        Ok(CommandOutput::text(format!(
            "The conversation now belongs to this folder.\nGo on with: biu --resume {id}"
        )))
    }
}
