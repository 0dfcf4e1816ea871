//! Finds the blobs that hold a secret.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::{fs, io};

use biu_events::{BlobForm, BlobId, BlobStore, StoredBlob};

use super::finder::Finder;

/// What a purge does to the blobs.
#[derive(Default)]
pub(super) struct BlobPlan {
    /// The stored files and images that are deleted. A file's copy is never masked, because an undo would
    /// then write the mask into the file.
    pub(super) lost: HashSet<BlobId>,
    /// The long outputs that are stored again with the secret masked, each with its new id.
    pub(super) replaced: HashMap<BlobId, BlobId>,
    /// The files to delete, in this order.
    pub(super) doomed: Vec<PathBuf>,
    pub(super) unfinished: Vec<PathBuf>,
    pub(super) searched: usize,
}

impl BlobPlan {
    pub(super) fn new(store: &BlobStore, finder: &Finder) -> io::Result<Self> {
        let mut plan = Self::default();
        let mut lists = Vec::new();
        for StoredBlob { path, form } in store.list()? {
            plan.searched += 1;
            match form {
                BlobForm::Plain(id) => {
                    let contents = fs::read(&path)?;
                    let is_text = !contents.contains(&0) && !contents.starts_with(b"%PDF");
                    if is_text && finder.is_in(&contents) {
                        plan.replaced.insert(id, BlobId::of(&finder.purged(&contents)));
                        plan.doomed.push(path);
                    } else if !finder.whole_in(&contents).is_empty() {
                        plan.lose(id, path);
                    }
                }
                BlobForm::Packed(id) => {
                    if !finder.whole_in(&store.salvage(id)?).is_empty() {
                        plan.lose(id, path);
                    }
                }
                BlobForm::Chunked(id, chunks) => lists.push((id, path, chunks)),
                BlobForm::Unfinished => plan.unfinished.push(path),
            }
        }
        plan.add_large_files(lists, store, finder)?;
        Ok(plan)
    }

    /// Adds the files that are stored in chunks, where the secret can also lie across the end of a chunk.
    fn add_large_files(
        &mut self,
        lists: Vec<(BlobId, PathBuf, Vec<BlobId>)>,
        store: &BlobStore,
        finder: &Finder,
    ) -> io::Result<()> {
        let mut with_a_part = HashSet::new();
        let mut still_needed = HashSet::new();
        let mut lost_lists = Vec::new();
        for (id, path, chunks) in lists {
            let mut is_lost = chunks.iter().any(|chunk| self.lost.contains(chunk));
            let mut previous: Option<(BlobId, Vec<u8>)> = None;
            for &chunk in &chunks {
                let contents = store.salvage(chunk)?;
                if let Some((earlier, before)) = previous {
                    let places = finder.whole_in(&[&before[..], &contents].concat());
                    if places
                        .iter()
                        .any(|place| place.start < before.len() && before.len() < place.end)
                    {
                        with_a_part.extend([earlier, chunk]);
                        is_lost = true;
                    }
                }
                previous = Some((chunk, contents));
            }
            if is_lost {
                lost_lists.push((id, path));
            } else {
                still_needed.extend(chunks);
            }
        }
        for &chunk in with_a_part.difference(&still_needed) {
            if !self.lost.contains(&chunk) {
                self.lose(chunk, store.packed_path(chunk));
            }
        }
        // A list goes last, since only it shows a second run which chunks belong together.
        for (id, path) in lost_lists {
            self.lose(id, path);
        }
        Ok(())
    }

    fn lose(&mut self, id: BlobId, path: PathBuf) {
        self.lost.insert(id);
        self.doomed.push(path);
    }

    pub(super) fn store_replacements(&self, store: &BlobStore, finder: &Finder) -> io::Result<()> {
        for &old in self.replaced.keys() {
            let new = store.put(&finder.purged(&fs::read(store.path(old))?))?;
            biu_events::plumbing::sync(&fs::File::open(store.path(new))?)?;
        }
        Ok(())
    }
}
