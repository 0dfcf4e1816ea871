//! The paths in which two manifests differ.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use biu_events::{BlobId, FileState};

use super::manifest::{Manifests, Node, Stamp, find};

pub(in crate::workspace) struct Difference {
    pub(in crate::workspace) path: PathBuf,
    pub(in crate::workspace) before: FileState,
    pub(in crate::workspace) after: FileState,
}

pub(super) fn between(
    before: BlobId,
    after: BlobId,
    manifests: &Manifests,
) -> io::Result<Vec<Difference>> {
    let mut diff = Diff { manifests, found: Vec::new(), lost: HashSet::new(), arrived: Vec::new() };
    diff.folder(Path::new(""), Some(before), Some(after))?;
    // What was moved away from an uncaptured path cannot go back there, so undo must not delete it.
    let moved = diff.arrived.iter().filter(|(identity, _)| diff.lost.contains(identity));
    for (_, path) in moved {
        diff.found.retain(|found| found.path == *path || !found.path.starts_with(path));
        let itself = diff.found.iter_mut().filter(|found| found.path == *path);
        itself.for_each(|found| found.after = FileState::Uncaptured);
    }
    Ok(diff.found)
}

/// An inode, with a time that a move keeps, as a new file may get the inode of a deleted one.
type Identity = (u64, i64);

struct Diff<'a> {
    manifests: &'a Manifests,
    found: Vec<Difference>,
    /// Uncaptured things that are gone.
    lost: HashSet<Identity>,
    arrived: Vec<(Identity, PathBuf)>,
}

impl Diff<'_> {
    fn folder(
        &mut self,
        path: &Path,
        before: Option<BlobId>,
        after: Option<BlobId>,
    ) -> io::Result<()> {
        if before == after {
            return Ok(());
        }
        let listing =
            |id: Option<BlobId>| id.map_or(Ok(Default::default()), |id| self.manifests.get(id));
        let (before, after) = (listing(before)?, listing(after)?);
        for (name, old) in before.iter() {
            let new = find(&after, name);
            if new != Some(old) {
                self.entry(path.join(&**name), Some(old), new)?;
            }
        }
        let mut added = after.iter().filter(|(name, _)| find(&before, name).is_none());
        added.try_for_each(|(name, new)| self.entry(path.join(&**name), None, Some(new)))
    }

    fn entry(&mut self, path: PathBuf, old: Option<&Node>, new: Option<&Node>) -> io::Result<()> {
        let state = |node: Option<&Node>| node.map_or(FileState::Absent, Node::state);
        let (mut before, mut after) = (state(old), state(new));
        let (mut old_manifest, mut new_manifest) =
            (old.and_then(Node::manifest), new.and_then(Node::manifest));
        let is_changed = match (old, new) {
            (Some(&Node::Folder { mode: from, .. }), Some(&Node::Folder { mode: to, .. })) => {
                (before, after) =
                    (FileState::Directory { mode: from }, FileState::Directory { mode: to });
                // Not having looked into a folder is not the same as finding it empty.
                (old_manifest, new_manifest) = old_manifest.zip(new_manifest).unzip();
                from != to
            }
            (Some(Node::File { stamp: from, .. }), Some(Node::File { stamp: to, .. }))
                if [&before, &after].contains(&&FileState::Uncaptured) =>
            {
                Stamp { ctime: to.ctime, ..*from } != *to
            }
            _ => before != after,
        };
        if is_changed {
            self.lost.extend(
                old.and_then(identity).filter(|_| before == FileState::Uncaptured && new.is_none()),
            );
            self.arrived.extend(
                new.and_then(identity).filter(|_| old.is_none()).map(|id| (id, path.clone())),
            );
            self.found.push(Difference { path: path.clone(), before, after });
        }
        self.folder(&path, old_manifest, new_manifest)
    }
}

fn identity(node: &Node) -> Option<Identity> {
    match node {
        Node::File { stamp, .. } => Some((stamp.inode, stamp.mtime)),
        Node::Folder { inode, born, .. } => Some((*inode, *born)),
        _ => None,
    }
}
