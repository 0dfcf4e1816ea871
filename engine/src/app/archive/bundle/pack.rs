//! Makes a bundle.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use biu_events::{
    AgentId, BlobId, BlobStore, Chain, ChangeFlags, ChangeOrigin, Entry, Event, FileState, Record,
    Seq, copy_of, git_dir_of,
};
use biu_replay::{FileHistory, Scope, SessionState};
use tempfile::TempDir;

use super::masking::{SecretCalls, mask_shapes};
use super::portable::{images_of, limit_mode, objection_to_path, objection_to_state, strip};
use super::secrets::SecretFinder;
use super::{BLOBS, Change, FORMAT, LOG, MANIFEST, Manifest, is_earlier_bundle};
use crate::app::archive::moved::Origin;
use crate::config::settings::Trust;
use crate::git::Repository;
use crate::system::Environment;
use crate::system::files::read_small;
use crate::system::secrets::{files_below, has_secret_name, is_secret_file};
use crate::workspace::{committed_states, present_state};

const SECRET: &str = "it holds a secret";

/// All that a bundle will hold.
pub(super) struct Bundle {
    manifest: Manifest,
    log: File,
    wanted_blobs: HashSet<BlobId>,
    blobs: BlobStore,
    secrets: SecretFinder,
    /// The top of the project as it is now, and then the place that it has been renamed from. It is empty if the
    /// project cannot be found.
    tops: Vec<PathBuf>,
    left_out: BTreeMap<PathBuf, &'static str>,
    /// The paths that the bundle's log changes.
    logged: BTreeSet<PathBuf>,
    /// Holds the present and the committed contents of the changed files.
    _scratch: TempDir,
}

impl Bundle {
    /// Gathers the conversation and the files.
    pub(super) fn gather(
        chain: &Chain,
        env: &Environment,
        notices: &mut Vec<String>,
    ) -> io::Result<Self> {
        let mut state = SessionState::default();
        let mut history = FileHistory::default();
        let warnings = chain.fold(|record| {
            state.apply_without_context(record);
            history.apply(record);
        });
        notices.extend(warnings.map_err(io::Error::other)?);
        let origin = Origin::of(chain, &history, env)?;
        let worktree = state.worktree.as_ref().and_then(|(path, _)| path.canonicalize().ok());
        let (env, tops) = match worktree {
            Some(worktree) => (env.clone().with_project(worktree.clone()), vec![worktree]),
            None => present_place(&origin, env, notices)?,
        };
        let scratch = tempfile::Builder::new().prefix("biu-bundle-").tempdir()?;
        let folder = origin.folder.display().to_string();
        let blobs = env.blobs().overlay(scratch.path().join("blobs"));
        let mut bundle = Self {
            manifest: Manifest { format: FORMAT, folder, ..Manifest::default() },
            log: tempfile::tempfile()?,
            wanted_blobs: HashSet::new(),
            secrets: SecretFinder::new(chain, &origin, blobs.clone(), &env)?,
            blobs,
            tops,
            left_out: BTreeMap::new(),
            logged: BTreeSet::new(),
            _scratch: scratch,
        };
        if env.root().join(".gitmodules").exists() {
            notices.push(
                "of the changes in submodules, only the agent's are in the bundle".to_owned(),
            );
        }
        let changes =
            if bundle.tops.is_empty() { Vec::new() } else { bundle.uncommitted(&history, &env)? };
        bundle.choose_what_to_leave_out(&changes, chain)?;
        for mut change in changes {
            if !bundle.left_out.contains_key(&*change.path) {
                bundle.include(&mut change.before);
                bundle.include(&mut change.after);
                bundle.manifest.changes.push(change);
            }
        }
        bundle.copy_log(chain, &state)?;
        bundle.add_settled_paths()?;
        if let Some(repository) = Repository::around(env.root()) {
            bundle.manifest.line_endings =
                repository.line_ending_rules(bundle.manifest.paths_for_git(), &env);
        }
        for (path, why) in &bundle.left_out {
            bundle
                .manifest
                .left_out
                .push((bundle.secrets.masked_path(path).into(), (*why).to_owned()));
        }
        notices.extend(bundle.manifest.notices());
        Ok(bundle)
    }

    /// Returns `path` from the top of the project, unless it lies outside, in a private copy or in git's files.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let relative = self.tops.iter().find_map(|top| path.strip_prefix(top).ok())?;
        let is_own = !relative.as_os_str().is_empty()
            && git_dir_of(relative).is_none()
            && copy_of(path).is_none();
        is_own.then(|| relative.to_owned())
    }

    /// Returns what git would commit, and the agent's own work on files that git does not see.
    fn uncommitted(&mut self, history: &FileHistory, env: &Environment) -> io::Result<Vec<Change>> {
        let top = env.root();
        let repository = Repository::around(top).filter(|repository| repository.work_tree() == top);
        let mut earlier = BTreeMap::new();
        let mut unseen = HashSet::new();
        let mut unwatched = HashSet::new();
        if let Some(repository) = &repository {
            if !repository.is_inert() && Trust::new(env).of_project().is_none() {
                return Err(io::Error::other(
                    "this repository's config can make git run programs. Trust the folder first: /trust here",
                ));
            }
            earlier = committed_states(top, repository, &self.blobs, env)?;
            unwatched = repository.unwatched(env);
            self.manifest.commit = repository.object_id("HEAD", env);
            self.manifest.tree = repository.object_id("HEAD^{tree}", env);
        }
        for change in history.changes_within(&Scope::CONVERSATION) {
            let Some(path) = self.relative(&change.path).map(|path| top.join(path)) else {
                continue;
            };
            let is_in_inner_repository =
                || path.ancestors().take_while(|it| *it != top).any(|it| it.join(".git").exists());
            // What commands write to ignored files is a build's output, as a rule.
            let is_unseen = change.flags.ignored && change.origin == ChangeOrigin::Exact
                || unwatched.contains(&path)
                || is_in_inner_repository();
            if is_unseen && !earlier.contains_key(&path) {
                unseen.insert(path.clone());
            }
            if repository.is_none() || is_unseen {
                earlier.entry(path).or_insert_with(|| change.before.clone());
            }
        }
        let mut changes = Vec::new();
        for (path, before) in earlier {
            let Some(relative) = self.relative(&path).filter(|_| !is_earlier_bundle(&path)) else {
                continue;
            };
            let after = present_state(&path, &self.blobs)?;
            if path.join(".git").exists() {
                self.left_out.insert(relative, "it is a repository of its own");
            } else if !self.is_stored(&before) || !self.is_stored(&after) {
                self.left_out
                    .insert(relative, "it is too large, or its earlier contents are not stored");
            } else if before != after {
                changes.push(Change {
                    path: relative.into(),
                    before,
                    after,
                    unseen: unseen.contains(&path),
                });
            }
        }
        Ok(changes)
    }

    /// Notes how the paths stand that were changed and are as committed again. A clone that has an earlier part of
    /// this work needs to know.
    fn add_settled_paths(&mut self) -> io::Result<()> {
        for change in &self.manifest.changes {
            self.logged.remove(&*change.path);
        }
        for path in std::mem::take(&mut self.logged) {
            let mut state = present_state(&self.tops[0].join(&path), &self.blobs)?;
            let is_secret = hash_of(&state).is_some_and(|hash| self.secrets.has_secret(hash));
            if !is_secret && self.is_stored(&state) && objection_to_state(&state, &path).is_none() {
                self.include(&mut state);
                self.manifest.settled.push((path.into(), state));
            }
        }
        Ok(())
    }

    fn is_stored(&self, state: &FileState) -> bool {
        match state {
            FileState::File { hash, .. } => self.blobs.read_pieces(*hash, |_| Ok(())).is_ok(),
            other => *other != FileState::Uncaptured,
        }
    }

    /// Finds the paths of which no version may travel.
    fn choose_what_to_leave_out(&mut self, changes: &[Change], chain: &Chain) -> io::Result<()> {
        let mut versions = BTreeMap::<PathBuf, Vec<FileState>>::new();
        for change in changes {
            versions.insert(
                change.path.to_path_buf(),
                vec![change.before.clone(), change.after.clone()],
            );
        }
        let note = |record: &Record| {
            let (path, states) = match &record.event {
                Event::FileChanged { path, before, after, .. } => {
                    (path, vec![before.clone(), after.clone()])
                }
                Event::FileTouched { path, before, .. } => (path, vec![before.clone()]),
                _ => return,
            };
            if let Some(path) = self.relative(path) {
                versions.entry(path).or_default().extend(states);
            }
        };
        chain.fold(note).map_err(io::Error::other)?;

        let is_secret = |path: &Path, states: &[FileState]| {
            let path = self.tops[0].join(path);
            let is_file = states.iter().any(|state| matches!(state, FileState::File { .. }));
            is_file && if path.exists() { is_secret_file(&path) } else { has_secret_name(&path) }
        };
        // A secret file may have been copied or moved to a harmless name.
        let mut verdicts = HashMap::new();
        for (_, states) in versions.iter().filter(|(path, states)| is_secret(path, states)) {
            verdicts.extend(
                states.iter().filter_map(hash_of).map(|hash| (hash, hash != BlobId::of(b""))),
            );
        }
        for file in self.tops.first().map_or(Vec::new(), |top| files_below(top, has_secret_name)) {
            let contents =
                read_small(&file).filter(|text| !text.is_empty() && is_secret_file(&file));
            verdicts.extend(contents.map(|text| (BlobId::of(text.as_bytes()), true)));
        }
        let mut left_out = BTreeMap::new();
        for (path, states) in &versions {
            // A token that was there from the start, as in a test, is no news.
            let has_token =
                |state: &FileState| hash_of(state).is_some_and(|hash| self.secrets.has_token(hash));
            if !has_token(&states[0]) && states[1..].iter().any(has_token) {
                left_out.insert(path.clone(), SECRET);
            }
            if self.secrets.is_in_names(path, states) {
                left_out.insert(path.clone(), "its name holds a secret");
            }
            let mut has_secret =
                |hash| *verdicts.entry(hash).or_insert_with(|| self.secrets.has_secret(hash));
            let objection = objection_to_path(path)
                .or(states.iter().find_map(|state| objection_to_state(state, path)));
            let is_folder = states
                .iter()
                .all(|state| matches!(state, FileState::Directory { .. } | FileState::Absent));
            if is_secret(path, states) || states.iter().filter_map(hash_of).any(&mut has_secret) {
                left_out.insert(path.clone(), SECRET);
            } else if let Some(objection) = objection.filter(|_| !is_folder) {
                left_out.insert(path.clone(), objection);
            }
        }
        self.left_out.extend(left_out);
        Ok(())
    }

    /// Adds the contents of `state` to the bundle, or makes it say that they are lost.
    fn include(&mut self, state: &mut FileState) {
        limit_mode(state);
        if let Some(hash) = hash_of(state) {
            if self.wanted_blobs.contains(&hash) || self.is_stored(state) {
                self.wanted_blobs.insert(hash);
            } else {
                *state = FileState::Uncaptured;
            }
        }
    }

    /// Writes the chain as one log, in which each record keeps its number.
    fn copy_log(&mut self, chain: &Chain, state: &SessionState) -> io::Result<()> {
        let mut out = BufWriter::new(self.log.try_clone()?);
        let stream_ends = stream_ends(chain)?;
        let mut secret_calls = SecretCalls::default();
        let mut streamed = HashMap::<Option<AgentId>, String>::new();
        let records = chain.entries().filter_map(|entry| match entry {
            Ok(Entry::Record(record)) => Some(Ok(record)),
            Ok(Entry::Warning(_)) => None,
            Err(cause) => Some(Err(io::Error::other(cause))),
        });
        let records =
            records.take_while(|record| !record.as_ref().is_ok_and(|it| it.seq > state.last_seq));
        for (index, record) in
            records.chain(self.changes_left_open(state)?.into_iter().map(Ok)).enumerate()
        {
            let mut record = record?;
            // Half a secret is not recognised, so the pieces of a reply are joined.
            if let Event::TextStreamed { text } = &record.event {
                let whole = streamed.entry(record.agent.clone()).or_default();
                whole.push_str(text);
                let is_whole = stream_ends.contains(&record.seq);
                record.event = if is_whole {
                    Event::TextStreamed { text: std::mem::take(whole) }
                } else {
                    Event::RecordOmitted
                };
            }
            if index > 0 && matches!(record.event, Event::SessionStarted { .. }) {
                record.event = Event::RecordOmitted;
            }
            strip(&mut record.event);
            secret_calls.hide(&mut record.event);
            if self.move_paths(&mut record.event).is_none() {
                record.event = Event::RecordOmitted;
            }
            self.wanted_blobs.extend(images_of(&record.event).iter().map(|image| image.blob));
            self.secrets.mask(&mut record.event);
            let mut line = serde_json::to_value(&record)?;
            if !matches!(
                record.event,
                Event::FileChanged { .. } | Event::ChangesReviewed(_) | Event::RecordOmitted
            ) {
                mask_shapes(&mut line);
            }
            writeln!(out, "{line}")?;
        }
        out.flush()
    }

    /// Returns a record for each path that a command was changing when the session crashed.
    fn changes_left_open(&mut self, state: &SessionState) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for (path, touch) in &state.touched {
            let Some(relative) = self.relative(path) else { continue };
            let after = present_state(&self.tops[0].join(&relative), &self.blobs)?;
            if hash_of(&after).is_some_and(|hash| self.secrets.has_secret(hash))
                || is_secret_file(&self.tops[0].join(&relative))
            {
                continue;
            }
            let event = Event::FileChanged {
                call: touch.call.clone(),
                origin: ChangeOrigin::Traced,
                path: path.clone(),
                before: touch.before.clone(),
                after,
                moved_from: None,
                reverts: Vec::new(),
                // The user may have changed it since.
                flags: ChangeFlags { unsure: true, ..ChangeFlags::default() },
            };
            let seq = Seq(state.last_seq.0 + records.len() as u64).next();
            records.push(Record { seq, ts: touch.ts, agent: touch.agent.clone(), event });
        }
        Ok(records)
    }

    /// Makes the event's paths relative. Returns `None` if it is about one that does not travel.
    fn move_paths(&mut self, event: &mut Event) -> Option<()> {
        let moved = |path: &Path| {
            self.relative(path).filter(|path| {
                !self.left_out.contains_key(path) && objection_to_path(path).is_none()
            })
        };
        match event {
            Event::SessionStarted { parent, alias, .. } => (*parent, *alias) = (None, None),
            Event::HeadSeen { repository, .. } => {
                self.tops.iter().find(|top| **top == **repository)?;
                *repository = Default::default();
            }
            Event::ChangesReviewed(mark) => mark.path = moved(&mark.path)?.into(),
            Event::FileChanged { path, before, after, moved_from, .. } => {
                *path = moved(path)?.into();
                *moved_from = moved_from.as_deref().and_then(moved).map(Into::into);
                if [&*before, &*after].iter().any(|state| objection_to_state(state, path).is_some())
                {
                    return None;
                }
                self.include(before);
                self.include(after);
                self.logged.insert(path.to_path_buf());
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        let mut archive = tar::Builder::new(encoder);
        // An entry starts with its length, so each is first written to a file.
        let mut append = |name: &str, mut file: &File| {
            let mut header = tar::Header::new_ustar();
            header.set_size(file.metadata()?.len());
            header.set_mode(0o600);
            file.rewind()?;
            archive.append_data(&mut header, name, file)
        };
        let mut spool = tempfile::tempfile()?;
        spool.write_all(&serde_json::to_vec(&self.manifest)?)?;
        append(MANIFEST, &spool)?;
        append(LOG, &self.log)?;
        for &id in &self.wanted_blobs {
            spool.set_len(0)?;
            spool.rewind()?;
            // Only an image can be missing here, and a request then says that it is.
            match self.blobs.read_pieces(id, |piece| spool.write_all(piece)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                read => read?,
            }
            append(&format!("{BLOBS}{id}"), &spool)?;
        }
        archive.into_inner()?.finish()?.flush()
    }
}

/// Returns the environment of the conversation's project as it is now, and [`Bundle::tops`]. If the project is not
/// in its old place, it may have been renamed to the folder that biu was started in.
fn present_place(
    origin: &Origin,
    env: &Environment,
    notices: &mut Vec<String>,
) -> io::Result<(Environment, Vec<PathBuf>)> {
    let old = origin.folder.canonicalize().ok().map(|folder| env.clone().with_project(folder));
    let is_here = origin.is_at(env.root(), env);
    match (old, is_here) {
        (Some(old), _)
            if is_here != Some(true) || origin.is_at(origin.top(), env) != Some(false) =>
        {
            let top = old.root().to_owned();
            Ok((old, vec![top]))
        }
        (_, Some(true)) => Ok((env.clone(), vec![env.root().to_owned(), origin.top().to_owned()])),
        (_, None) => {
            notices.push(format!(
                "{} is gone, so the bundle holds only the conversation",
                origin.folder.display()
            ));
            Ok((env.clone(), Vec::new()))
        }
        _ => Err(io::Error::other(format!(
            "{} is gone. If it was renamed, run this in its new place",
            origin.folder.display()
        ))),
    }
}

/// Returns the last record of each run of streamed text.
fn stream_ends(chain: &Chain) -> io::Result<HashSet<Seq>> {
    let mut open = HashMap::new();
    let mut ends = HashSet::new();
    let note = |record: &Record| match record.event {
        Event::TextStreamed { .. } => drop(open.insert(record.agent.clone(), record.seq)),
        Event::ModelRequested(_)
        | Event::ModelReplied { .. }
        | Event::RequestFailed { .. }
        | Event::TurnEnded { .. }
        | Event::AgentEnded { .. } => ends.extend(open.remove(&record.agent)),
        _ => {}
    };
    chain.fold(note).map_err(io::Error::other)?;
    ends.extend(open.into_values());
    Ok(ends)
}

fn hash_of(state: &FileState) -> Option<BlobId> {
    match state {
        FileState::File { hash, .. } => Some(*hash),
        _ => None,
    }
}
