//! Finds the paths of which no version may travel.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, Chain, Event, FileState, Record};

use super::super::format::Change;
use super::super::masking::is_or_was_secret_file;
use super::super::portable::{objection_to_path, objection_to_state};
use super::{Bundle, hash_of};
use crate::system::files::read_small;
use crate::system::secrets::{files_below, has_secret_name, is_env_file, is_secret_file};

const SECRET: &str = "it holds a secret";
const MAX_SECRET_FILE_BYTES: usize = 1 << 20;

/// Holds every state that each path has in the bundle, the earliest first.
type Versions = BTreeMap<PathBuf, Vec<FileState>>;

impl Bundle {
    pub(super) fn choose_what_to_leave_out(
        &mut self,
        changes: &[Change],
        chain: &Chain,
    ) -> io::Result<()> {
        let mut versions = self.versions(changes, chain)?;
        // This says for each blob whether it holds a secret. A secret file may have been copied to a harmless name.
        let mut verdicts = HashMap::new();
        for hash in self.contents_of_secret_files(&versions) {
            verdicts.insert(hash, hash != BlobId::of(b""));
        }
        versions.retain(|path, _| !self.ignored_output.contains(path) || has_secret_name(path));
        // A token that a commit has, as in a test, is no news, even if its file has been renamed.
        let mut committed_tokens = HashSet::new();
        for change in changes {
            committed_tokens.extend(self.secrets.tokens_in(&change.before));
        }
        for (path, states) in &versions {
            let tokens: HashSet<_> =
                states.iter().flat_map(|state| self.secrets.tokens_in(state)).collect();
            if tokens.difference(&committed_tokens).any(|token| !self.secrets.was_committed(token))
            {
                self.left_out.insert(path.clone(), SECRET);
            }
            if self.secrets.is_in_names(path, states) {
                self.left_out.insert(path.clone(), "its name holds a secret");
            }
            let is_secret_file = self.is_secret_file(path, states);
            let has_secret =
                |hash| *verdicts.entry(hash).or_insert_with(|| self.secrets.has_secret(hash));
            let objection = objection_to_path(path)
                .or(states.iter().find_map(|state| objection_to_state(state, path)));
            let is_folder = states
                .iter()
                .all(|state| matches!(state, FileState::Directory { .. } | FileState::Absent));
            if is_secret_file || states.iter().filter_map(hash_of).any(has_secret) {
                self.left_out.insert(path.clone(), SECRET);
            } else if let Some(objection) = objection.filter(|_| !is_folder) {
                self.left_out.insert(path.clone(), objection);
            }
        }
        Ok(())
    }

    /// Gathers the versions. On the way, it notes [`Self::secret_writers`].
    fn versions(&mut self, changes: &[Change], chain: &Chain) -> io::Result<Versions> {
        let mut versions = Versions::new();
        for change in changes {
            versions.insert(
                change.path.to_path_buf(),
                vec![change.before.clone(), change.after.clone()],
            );
        }
        let mut secret_writers = HashSet::new();
        let note = |record: &Record| {
            if let Event::FileChanged {
                path, call: Some(call), after: FileState::File { .. }, ..
            } = &record.event
                && has_secret_name(path)
                && !is_env_file(path)
            {
                secret_writers.insert(call.clone());
            }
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
        self.secret_writers = secret_writers;
        Ok(versions)
    }

    fn is_secret_file(&self, path: &Path, states: &[FileState]) -> bool {
        let path = self.tops[0].join(path);
        let is_file = states.iter().any(|state| matches!(state, FileState::File { .. }));
        is_file && is_or_was_secret_file(&path)
    }

    /// Returns the hashes of all that the project's secret files hold or have held, and has that masked.
    fn contents_of_secret_files(&mut self, versions: &Versions) -> Vec<BlobId> {
        let mut hashes = Vec::new();
        let mut texts = Vec::new();
        for (path, states) in
            versions.iter().filter(|(path, states)| self.is_secret_file(path, states))
        {
            for hash in states.iter().filter_map(hash_of) {
                hashes.push(hash);
                if let Ok(contents) = self.blobs.get_up_to(hash, MAX_SECRET_FILE_BYTES) {
                    texts.push((path.clone(), String::from_utf8_lossy(&contents).into_owned()));
                }
            }
        }
        for file in self.tops.first().map_or(Vec::new(), |top| files_below(top, has_secret_name)) {
            if let Some(text) = read_small(&file).filter(|_| is_secret_file(&file)) {
                hashes.push(BlobId::of(text.as_bytes()));
                texts.push((file, text));
            }
        }
        // biu knows which values of a `.env` file are secret, and masks only those.
        for (_, text) in texts.iter().filter(|(path, _)| !is_env_file(path)) {
            self.secrets.learn_secret_file(text);
        }
        hashes
    }
}
