//! Applies a bundle. Nothing is changed until all of it has been read and checked.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use biu_events::{
    BlobId, CommandOutput, Count, Entry, Event, FilePath, FileState, Head, LogReader, NewsTopic,
    Record, Seq, SessionId, SessionStore, real_path,
};
use biu_replay::{FileChange, one_line};
use jiff::Timestamp;

use super::exchanges::Exchanges;
use super::format::{BLOBS, Change, FORMAT, LOG, MANIFEST, Manifest};
use super::line_endings::LineEndings;
use super::local_work::{Incoming, LocalWork};
use super::portable::{images_of, limit_mode, objection_to_path, objection_to_state, strip};
use crate::app::archive::Archive;
use crate::app::archive::import::{Staging, header};
use crate::config::settings::GUARDED_NAMES;
use crate::git::Repository;
use crate::journal::{Journal, Resumed, Storage};
use crate::system::Environment;
use crate::workspace::Workspace;

const MAX_MANIFEST_BYTES: u64 = 64 << 20;
/// The most that a bundle may hold once it is unpacked.
const MAX_BYTES: u64 = 16 << 30;

/// Reads a bundle into a staging area.
struct Unpacker<'a> {
    env: &'a Environment,
    id: SessionId,
    head: Option<Head>,
    guarded: Vec<PathBuf>,
    /// The paths that do not fit this clone, each with the reason.
    skipped: BTreeMap<FilePath, &'static str>,
    incoming: Incoming,
    exchanges: Exchanges,
    /// The last record whose changes this clone has had from an earlier bundle.
    last_exchanged: Seq,
    named_blobs: HashSet<BlobId>,
    line_endings: LineEndings<'a>,
    last: Seq,
}

impl Archive {
    pub(in crate::app::archive) fn import_bundle(
        &mut self,
        path: &Path,
        force: bool,
    ) -> io::Result<CommandOutput> {
        let env = &self.env;
        if env.home().canonicalize().is_ok_and(|home| home.starts_with(env.root())) {
            return Err(io::Error::other(
                "this folder holds your home folder. Run this in the project",
            ));
        }
        let repository = Repository::around(env.root()).filter(|it| it.work_tree() == env.root());
        let mut staging = Staging::new(env)?;
        let mut unpacker = Unpacker {
            env,
            id: SessionId::generate(Timestamp::now()),
            head: repository.as_ref().and_then(Repository::head),
            guarded: guarded(repository.as_ref(), env),
            skipped: BTreeMap::new(),
            incoming: Incoming::default(),
            exchanges: Exchanges::default(),
            last_exchanged: Seq::default(),
            named_blobs: HashSet::new(),
            line_endings: LineEndings::new(staging.own_blobs(), repository.as_ref(), env),
            last: Seq::default(),
        };
        let mut manifest = unpacker.read(path, &mut staging, &mut self.notices)?;
        if !force {
            check_commit(&manifest, repository.as_ref(), env)?;
        }
        let exchanges = unpacker.exchanges;
        let mut local =
            LocalWork::new(exchanges.last_in_common(&manifest), repository.as_ref(), env);
        let changes = local.fit(&unpacker.incoming)?;
        for (path, why) in &unpacker.skipped {
            self.notices
                .push(one_line(&format!("{} is not imported: {why}", path.display()), 1000));
        }
        self.notices.extend(manifest.notices());
        manifest.left_out.extend(unpacker.skipped.keys().map(|path| (path.clone(), String::new())));
        let id = unpacker.id.clone();
        staging.append(&Record {
            seq: unpacker.last.next(),
            ts: Timestamp::now(),
            agent: None,
            event: news(&manifest, env),
        })?;

        let replaced = env.data_dir().join("replaced").join(id.as_str());
        let kept = local.keep_replaced(&replaced)?;
        let made = apply(changes, &mut staging, &id, env)
            .inspect_err(|_| local.drop_needless_copies(&replaced))?;
        for notice in [kept, local.leftovers()].into_iter().flatten() {
            self.notices.push(one_line(&notice, 2000));
        }
        exchanges.add(&manifest, unpacker.last, local.received(&unpacker.incoming));
        let is_folder = |state: &FileState| matches!(state, FileState::Directory { .. });
        let files =
            made.iter().filter(|change| !is_folder(&change.before) && !is_folder(&change.after));
        let count = Count::new(files.count(), "file", "files");
        Ok(CommandOutput::text(format!(
            "Imported the conversation, and changed {count}.\nGo on with: biu --resume {id}"
        )))
    }
}

/// Makes the changes and stores the log, or does neither. Returns the changes that were needed.
fn apply(
    changes: Vec<FileChange>,
    staging: &mut Staging,
    id: &SessionId,
    env: &Environment,
) -> io::Result<Vec<FileChange>> {
    // The merge has a log of its own, which is thrown away. Undo goes by the bundle's.
    let scratch = staging.own_blobs().overlay(staging.folder.join("merged"));
    let storage = Storage::lasting(SessionStore::new(staging.folder.join("sessions")), scratch);
    let journal =
        Journal::new(storage, env.project(), Resumed::default(), None, env.secrets().clone());
    let workspace = Workspace::new(env.clone(), journal);
    let made = workspace.merge_whole(changes)?;
    if let Err(cause) = staging.commit(&env.sessions().log_path(env.project(), id)) {
        workspace.take_back(&made)?;
        return Err(cause);
    }
    Ok(made)
}

impl Unpacker<'_> {
    fn read(
        &mut self,
        path: &Path,
        staging: &mut Staging,
        notices: &mut Vec<String>,
    ) -> io::Result<Manifest> {
        let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(path)?)?);
        let mut manifest = None;
        let mut held = HashSet::new();
        // The log's records can be placed only once the contents that follow it are known.
        let mut log = None;
        let mut total = 0u64;
        let mut name = "its start".to_owned();
        let damaged = |place: &str, cause: io::Error| io::Error::other(format!("{place}: {cause}"));
        // Raw entries are not joined with long names, which would be read into memory whatever their size.
        for entry in archive.entries()?.raw(true) {
            let mut entry = entry.map_err(|cause| {
                damaged(&format!("it is damaged or cut short after {name}"), cause)
            })?;
            name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let size = entry.size();
            total = total.saturating_add(size);
            if total > MAX_BYTES {
                return Err(io::Error::other(format!(
                    "with {name} it holds more than {} GiB",
                    MAX_BYTES >> 30
                )));
            }
            let read = match (name.as_str(), name.strip_prefix(BLOBS)) {
                (MANIFEST, _) if manifest.is_none() => {
                    read_manifest(&mut entry, size).and_then(|read| {
                        self.line_endings.learn_paths(&read);
                        self.admit_files(manifest.insert(read))
                    })
                }
                _ if manifest.is_none() => return Err(io::Error::other("it is no bundle")),
                (LOG, _) if log.is_none() => {
                    let spool = log.insert(tempfile::tempfile_in(&staging.folder)?);
                    io::copy(&mut entry, spool).and_then(|_| spool.rewind())
                }
                (_, Some(hash)) => staging.own_blobs().pack_file(&mut entry, size).and_then(|id| {
                    held.insert(id);
                    if id.to_string() == hash {
                        Ok(())
                    } else {
                        Err(io::Error::other("it is damaged or cut short"))
                    }
                }),
                _ => Err(io::Error::other("a bundle has no such entry")),
            };
            read.map_err(|cause| damaged(&name, cause))?;
        }
        // The checksum is at the very end.
        io::copy(&mut archive.into_inner().take(1 << 20), &mut io::sink())
            .map_err(|cause| damaged("its end is damaged", cause))?;
        self.convert_line_endings()?;
        if let Some(log) = log {
            self.read_log(log, staging, notices).map_err(|cause| damaged(LOG, cause))?;
        }
        let manifest = manifest
            .filter(|_| self.last >= Seq::FIRST)
            .ok_or_else(|| io::Error::other("it holds no conversation"))?;
        // A bundle must not be able to name contents that only this store has.
        match self.named_blobs.difference(&held).next() {
            Some(missing) => Err(io::Error::other(format!("{BLOBS}{missing} is missing"))),
            None => Ok(manifest),
        }
    }

    /// Takes the manifest's paths into [`Self::incoming`].
    fn admit_files(&mut self, manifest: &Manifest) -> io::Result<()> {
        self.exchanges = Exchanges::load(&manifest.conversation, self.env);
        if let Some(common) = self.exchanges.last_in_common(manifest) {
            self.last_exchanged = common.last_record;
        }
        for Change { mut path, mut before, mut after } in manifest.changes.iter().cloned() {
            if self.admit(&mut path, [&mut before, &mut after])? {
                self.incoming.changes.push(FileChange::unlogged(path, before, after));
            }
        }
        for (mut path, mut state) in manifest.settled.iter().cloned() {
            if self.admit(&mut path, [&mut state])? {
                self.incoming.settled.push((path, state));
            }
        }
        for mut path in manifest.edited.iter().cloned() {
            if self.admit(&mut path, [])? {
                self.incoming.edited.insert(path);
            }
        }
        Ok(())
    }

    fn convert_line_endings(&mut self) -> io::Result<()> {
        let Incoming { changes, settled, .. } = &mut self.incoming;
        for change in changes.iter_mut() {
            self.line_endings.convert_first(&change.path, &mut change.before)?;
            self.line_endings.convert(&change.path, &mut change.after)?;
        }
        for (path, state) in settled {
            let mut before = state.clone();
            self.line_endings.convert_first(path, &mut before)?;
            self.line_endings.convert(path, state)?;
            // New attributes can ask for other endings in a file that git counts as unchanged.
            if before != *state {
                changes.push(FileChange::unlogged(path.clone(), before, state.clone()));
            }
        }
        Ok(())
    }

    /// Checks a path and its states, and puts the path below the top of this project. Returns false if it is skipped.
    fn admit<'s>(
        &mut self,
        path: &mut FilePath,
        states: impl IntoIterator<Item = &'s mut FileState>,
    ) -> io::Result<bool> {
        let mut objection = objection_to_path(path);
        for state in states {
            limit_mode(state);
            objection = objection.or(objection_to_state(state, path));
            if let FileState::File { hash, .. } = state {
                self.named_blobs.insert(*hash);
            }
        }
        let here: PathBuf = self.env.root().join(&**path).components().collect();
        if self.guarded.iter().any(|guarded| here.starts_with(guarded)) {
            self.skipped
                .insert(path.clone(), "here it is a hook of git's, or one of an agent's settings");
        }
        if let Some(objection) = objection {
            return Err(io::Error::other(format!(
                "it would write {}, but {objection}",
                path.display()
            )));
        }
        let is_admitted = !self.skipped.contains_key(path);
        *path = here.into();
        Ok(is_admitted)
    }

    fn read_log(
        &mut self,
        entry: impl Read,
        staging: &mut Staging,
        notices: &mut Vec<String>,
    ) -> io::Result<()> {
        for entry in LogReader::new(LOG.as_ref(), BufReader::new(entry)) {
            let mut record = match entry.map_err(io::Error::other)? {
                Entry::Record(record) => record,
                Entry::Warning(warning) => {
                    notices.push(warning);
                    continue;
                }
            };
            if record.seq <= self.last || record.seq.0 > u64::from(u32::MAX) {
                return Err(io::Error::other(format!("record {} is out of order", record.seq)));
            }
            strip(&mut record.event);
            self.place(record.seq, &mut record.event)
                .map_err(|cause| io::Error::other(format!("record {}: {cause}", record.seq)))?;
            self.last = record.seq;
            staging.append(&record)?;
        }
        Ok(())
    }

    /// Returns whether git does not carry the file, this clone lacks it, and no record so far will make it.
    fn lacks_edited_file(&self, relative: &Path) -> bool {
        let path = FilePath::from(self.env.root().join(relative));
        let will_be_made = self.incoming.logged.get(&path).is_some_and(|changes| {
            changes[0].before == FileState::Absent
                || changes.iter().any(|it| it.seq > self.last_exchanged)
        });
        self.incoming.edited.contains(&path) && !will_be_made && path.symlink_metadata().is_err()
    }

    /// Makes an event one of this project's.
    fn place(&mut self, seq: Seq, event: &mut Event) -> io::Result<()> {
        // An image that is lost is merely left out of a request, but one that this store has must come along.
        let store = self.env.blobs();
        let images = images_of(event).into_iter().map(|image| image.blob);
        self.named_blobs.extend(images.filter(|id| store.read_pieces(*id, |_| Ok(())).is_ok()));
        match event {
            Event::SessionStarted { .. } if self.last < Seq::FIRST => {
                *event = header(&self.id, self.env)
            }
            Event::SessionStarted { .. } => *event = Event::RecordOmitted,
            // This clone's reflog knows nothing of the other's, so only moves from here on count.
            Event::HeadSeen { .. } => {
                let repository = self.env.root().into();
                *event = self
                    .head
                    .clone()
                    .map_or(Event::RecordOmitted, |head| Event::HeadSeen { repository, head });
            }
            Event::ChangesReviewed(mark) => {
                self.admit(&mut mark.path, [])?;
            }
            Event::FileChanged { path, before, after, moved_from, .. } => {
                if let Some(source) = moved_from
                    && !self.admit(source, [])?
                {
                    *moved_from = None;
                }
                let is_edit =
                    matches!((&*before, &*after), (FileState::File { .. }, FileState::File { .. }));
                if is_edit && seq > self.last_exchanged && self.lacks_edited_file(path) {
                    let why =
                        "the bundle has only the agent's changes to that file, and it is not here";
                    self.skipped.insert(path.clone(), why);
                }
                if self.admit(path, [&mut *before, &mut *after])? {
                    if self.incoming.logged.contains_key(path) {
                        self.line_endings.convert(path, before)?;
                    } else {
                        self.line_endings.convert_first(path, before)?;
                    }
                    self.line_endings.convert(path, after)?;
                    let mut change =
                        FileChange::unlogged(path.clone(), before.clone(), after.clone());
                    change.seq = seq;
                    self.incoming.logged.entry(path.clone()).or_default().push(change);
                } else {
                    *event = Event::RecordOmitted;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Returns where the project's guarded files and git's hooks really are. Links and git's config can put them anywhere.
fn guarded(repository: Option<&Repository>, env: &Environment) -> Vec<PathBuf> {
    let mut paths = vec![env.data_dir()];
    for folder in env.project_folders() {
        paths.extend(GUARDED_NAMES.map(|name| folder.join(name)));
    }
    if let Some(hooks) = repository.and_then(|repository| repository.hooks_path(env)) {
        // Husky's folder `_` runs the scripts beside it.
        paths.push(if hooks.ends_with("_") { hooks.with_file_name("") } else { hooks });
    }
    paths
        .iter()
        .filter_map(|path| real_path(path).ok())
        .filter(|path| !env.root().starts_with(path))
        .collect()
}

fn read_manifest(entry: impl Read, size: u64) -> io::Result<Manifest> {
    if size > MAX_MANIFEST_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            MAX_MANIFEST_BYTES >> 20
        )));
    }
    let text = io::read_to_string(entry)?;
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let Version { format } = serde_json::from_str(&text)?;
    if format > FORMAT {
        return Err(io::Error::other(format!(
            "the bundle has format {format}, and this biu reads up to {FORMAT}. Upgrade biu"
        )));
    }
    Ok(serde_json::from_str(&text)?)
}

/// Fails if the clone lacks committed work that the bundle builds on.
fn check_commit(
    manifest: &Manifest,
    repository: Option<&Repository>,
    env: &Environment,
) -> io::Result<()> {
    let Some(commit) = &manifest.commit else { return Ok(()) };
    if repository.is_some_and(|it| {
        it.object_id("HEAD^{tree}", env) == manifest.tree || it.has_checked_out(commit, env)
    }) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "it builds on the commit {commit:.12}, which is not checked out here. Fetch that and check it out, or add --force"
    )))
}

fn news(manifest: &Manifest, env: &Environment) -> Event {
    let mut text = format!(
        "The conversation has moved from {} to {}, with its uncommitted changes. Commands that were running have \
         ended, and ignored files such as dependencies may be missing.",
        manifest.folder,
        env.project().display()
    );
    if !manifest.left_out.is_empty() {
        let paths = manifest.left_out.iter().map(|(path, _)| &**path);
        text += &format!(
            " Changes to these did not come along: {}.",
            biu_replay::some_of(paths, 20, env.project())
        );
    }
    Event::NewsAdded { topic: NewsTopic::Imported, text }
}
