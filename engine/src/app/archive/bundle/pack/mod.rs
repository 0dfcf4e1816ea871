//! Makes a bundle. `changes` finds the uncommitted work, `leave_out` the paths that must stay behind, and `log`
//! copies the conversation.

mod changes;
mod leave_out;
mod log;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use biu_events::{
    BlobId, BlobStore, CallId, Chain, FileState, MessageId, Seq, copy_of, git_dir_of,
};
use biu_replay::{FileHistory, SessionState};
use tempfile::TempDir;

use super::exchanges::Exchanges;
use super::format::{BLOBS, FORMAT, LOG, MANIFEST, Manifest};
use super::portable::{limit_mode, objection_to_path};
use super::secrets::SecretFinder;
use crate::app::archive::moved::Origin;
use crate::git::{Repository, Tracked};
use crate::system::{Environment, WORKTREES};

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
    /// The ignored files that commands have written. They are a build's output as a rule, and stay behind.
    ignored_output: BTreeSet<PathBuf>,
    /// The commands that have written a secret file.
    secret_writers: HashSet<CallId>,
    /// The files in git's index.
    tracked: HashMap<PathBuf, Tracked>,
    /// Whether git has been told that the modes on disk mean nothing.
    ignores_modes: bool,
    exchanges: Exchanges,
    last_record: Seq,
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
        let conversation =
            history.messages().first().map(|it| it.uuid.to_string()).unwrap_or_default();
        let exchanges = Exchanges::load(&conversation, &env);
        let id = MessageId::generate().to_string();
        let follows = exchanges.ids();
        let mut bundle = Self {
            manifest: Manifest {
                format: FORMAT,
                id,
                conversation,
                follows,
                folder,
                ..Manifest::default()
            },
            log: tempfile::tempfile()?,
            wanted_blobs: HashSet::new(),
            secrets: SecretFinder::new(chain, &origin, blobs.clone(), &env)?,
            blobs,
            tops,
            left_out: BTreeMap::new(),
            logged: BTreeSet::new(),
            ignored_output: BTreeSet::new(),
            secret_writers: HashSet::new(),
            tracked: HashMap::new(),
            ignores_modes: false,
            exchanges,
            last_record: state.last_seq,
            _scratch: scratch,
        };
        let changes =
            if bundle.tops.is_empty() { Vec::new() } else { bundle.uncommitted(&history, &env)? };
        bundle.choose_what_to_leave_out(&changes, chain)?;
        for mut change in changes {
            if bundle.may_travel(&change.path) {
                bundle.include(&mut change.before);
                bundle.include(&mut change.after);
                bundle.manifest.changes.push(change);
            }
        }
        let mut edited = std::mem::take(&mut bundle.manifest.edited);
        edited.retain(|path| bundle.may_travel(path));
        bundle.manifest.edited = edited;
        bundle.copy_log(chain, &state, &env)?;
        bundle.add_settled_paths()?;
        if let Some(repository) = Repository::around(env.root()) {
            bundle.manifest.line_endings =
                repository.line_ending_rules(bundle.manifest.paths_for_git(), &env);
        }
        for (path, why) in &bundle.left_out {
            let name = bundle.secrets.masked_name(&path.to_string_lossy());
            bundle.manifest.left_out.push((PathBuf::from(name).into(), (*why).to_owned()));
        }
        for remark in &mut bundle.manifest.remarks {
            *remark = bundle.secrets.masked_name(remark);
        }
        notices.extend(bundle.manifest.notices());
        Ok(bundle)
    }

    /// Returns `path` from the top of the project, unless it lies outside, in a private copy, in another worktree
    /// or in git's files.
    fn relative(&self, path: &Path) -> Option<PathBuf> {
        let relative = self.tops.iter().find_map(|top| path.strip_prefix(top).ok())?;
        let is_own = !relative.as_os_str().is_empty()
            && git_dir_of(relative).is_none()
            && !relative.starts_with(WORKTREES)
            && copy_of(path).is_none();
        is_own.then(|| relative.to_owned())
    }

    fn may_travel(&self, path: &Path) -> bool {
        !self.left_out.contains_key(path)
            && !self.ignored_output.contains(path)
            && objection_to_path(path).is_none()
    }

    fn is_stored(&self, state: &FileState) -> bool {
        match state {
            FileState::File { hash, .. } => self.blobs.read_pieces(*hash, |_| Ok(())).is_ok(),
            other => *other != FileState::Uncaptured,
        }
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

    /// Notes that this clone has sent the bundle.
    pub(super) fn remember(self) {
        let files =
            self.manifest.changes.iter().map(|change| (change.path.clone(), change.after.clone()));
        self.exchanges.add(&self.manifest, self.last_record, files.collect());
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

fn hash_of(state: &FileState) -> Option<BlobId> {
    match state {
        FileState::File { hash, .. } => Some(*hash),
        _ => None,
    }
}
