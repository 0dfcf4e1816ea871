//! Compares a file before and after a change, for display to the user.

use std::time::Duration;

use biu_events::{Comparison, Refusal, RefusalKind};
use biu_replay::authorship::edits;

use super::text::{decode, is_binary};

const DIFF_TIME: Duration = Duration::from_millis(500);
const MAX_COMPARED_BYTES: usize = 2 << 20;

/// The contents of a file before and after a change. A side is `None` if the file does not exist on it.
pub(crate) struct FileVersions {
    pub(crate) old: Option<Vec<u8>>,
    pub(crate) new: Option<Vec<u8>>,
}

impl FileVersions {
    pub(crate) fn diff(&self) -> String {
        unified_diff(
            self.old.as_deref().unwrap_or_default(),
            self.new.as_deref().unwrap_or_default(),
        )
    }

    pub(crate) fn compare(&self) -> Result<Comparison, Refusal> {
        let text = |side: &Option<Vec<u8>>| match side {
            Some(bytes) if bytes.len() > MAX_COMPARED_BYTES || is_binary(bytes) => {
                Err(Refusal::new(RefusalKind::Failed, "only text of up to 2 MiB can be compared."))
            }
            _ => Ok(side.as_ref().map(|bytes| decode(bytes).into_owned())),
        };
        Ok(Comparison { before: text(&self.old)?, after: text(&self.new)?, diff: self.diff() })
    }
}

pub(super) fn unified_diff(old: &[u8], new: &[u8]) -> String {
    if is_binary(old) || is_binary(new) {
        return "[The file is binary.]\n".to_owned();
    }
    edits::unified(&decode(old), &decode(new), 3, DIFF_TIME)
}
