//! Makes the changes from a private copy in other files, around whatever has changed there meanwhile.
//!
//! A restore takes a change from A to B out of a file. Given the change from B to A, it therefore puts the
//! first one in, by the same three-way merge and with the same care for a crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use biu_events::{ChangeOrigin, LogError};
use biu_replay::FileChange;
use tokio_util::sync::CancellationToken;

use super::{RestorePlan, RestoreSelection};
use crate::journal::Journal;
use crate::system::atomic_file::remove_partial_files_in;
use crate::workspace::Workspace;
use crate::workspace::record::note_head;

/// What becomes of the other paths if one does not merge.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnConflict {
    ChangeNothing,
    MergeTheRest,
}

impl Workspace {
    /// Makes `changes`, which are oldest first, apart from those in `kept`. They are logged in `journal`.
    /// No interrupt stops this, as half of a change is of no use.
    pub(crate) fn merge(
        &self,
        changes: &[FileChange],
        kept: BTreeSet<PathBuf>,
        on_conflict: OnConflict,
        journal: &Journal,
    ) -> Result<RestorePlan, LogError> {
        let changes: Vec<_> = changes.iter().rev().map(FileChange::inverted).collect();
        // A crash may have cut an earlier merge of these changes short.
        let folders: BTreeSet<&Path> =
            changes.iter().filter_map(|change| change.path.parent()).collect();
        for folder in folders {
            remove_partial_files_in(folder);
        }
        let never = CancellationToken::new();
        let mut restorer = self.restorer(&never)?;
        restorer.journal = journal.clone();
        restorer.origin = ChangeOrigin::Merged;
        let mut plan =
            restorer.plan(&RestoreSelection { changes, kept, ..RestoreSelection::default() });
        if on_conflict == OnConflict::ChangeNothing && plan.has_failures() {
            plan.steps.clear();
            return Ok(plan);
        }
        for step in &mut plan.steps {
            step.reverts.clear();
        }
        note_head(&self.journal, &self.cwd())?;
        restorer.apply(&mut plan)?;
        Ok(plan)
    }
}

impl RestorePlan {
    pub(crate) fn has_failures(&self) -> bool {
        self.left.iter().any(|left| left.why.is_failure())
    }
}
